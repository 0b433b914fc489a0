"""Each feature's mean and variance, from one pass, and the origins that keep their digits."""

import math
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np

from steepest.data import Block, Design, Source, Terms
from steepest.errors import InputError, require
from steepest.native import Array
from steepest.objective import passes
from steepest.objective.passes import Products, require_finite

_GLIMPSE = 15  # rows of each part, from which a middling value is taken
_CANCELLING = 1e3  # a sparse column's squared mean, in variances, from which its plain sums lose digits


def glimpse(source: Source[Block]) -> Block:
    """A few rows that count, from all over the source."""
    if not source.shape.weight > 0:
        raise InputError("The rows' weights are all zero." if source.shape.rows else "There are no rows to learn from.")
    return Block.stack(source.gather(lambda block: block.counted().spaced(_GLIMPSE)))


def middle(values: Array) -> Array:
    """A median that is one of the values, so that a constant column minus it is exactly zero."""
    return np.sort(values, axis=0)[len(values) // 2].astype(np.float64) if len(values) else np.zeros(values.shape[1:])


def term_values(rows: Block, terms: Terms | None) -> Array:
    if terms is None and isinstance(rows.dense, np.ndarray):
        return rows.dense
    return passes.expand(rows, Design.unshifted(rows.dense_width, 0, terms), check=False)


def centred_design(source: Source[Block]) -> Design:
    """Every feature of the rows, the dense ones shifted by a middling value."""
    rows = glimpse(source)
    return Design(middle(term_values(rows, None)) if rows.dense_width else np.zeros(0), source.shape.sparse_width)


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted means and variances. A mean is an origin and an offset, so that merges lose no digits."""

    weight: float
    origins: Array
    offsets: Array
    variances: Array

    def __post_init__(self) -> None:
        if not self.origins.shape == self.offsets.shape == self.variances.shape == (self.origins.size,):
            raise ValueError("the means and variances do not match")
        require(0 < self.weight < math.inf, "the rows' total weight is impossible")

    @staticmethod
    def of(source: Source[Block], design: Design | None = None) -> "Moments":
        design, weight = design or centred_design(source), source.shape.weight
        sums = source.reduce(partial(passes.add_up, design=design, products=Products(moments=True)))
        require_finite(sums.moments)
        offsets, squares = sums.moments[0, :, 1:] / weight
        variances = np.maximum(squares - offsets**2, 0)
        stored = slice(design.dense + sum(source.shape.levels), None)
        if design.sparse and (far := offsets[stored] ** 2 > _CANCELLING * variances[stored]).any():
            again = source.reduce(partial(_sparse_deviations, means=offsets[stored])) / weight
            variances[stored][far] = np.maximum(again[1] - again[0] ** 2, 0)[far]
            offsets[stored][far] += again[0][far]
        return Moments(weight, design.origins, offsets, variances)

    def moved(self, step: Array) -> "Moments":
        return Moments(self.weight, self.origins + step, self.offsets, self.variances)

    def gap_to(self, other: "Moments") -> Array:
        """The other means less these."""
        return np.asarray((other.origins - self.origins) + (other.offsets - self.offsets))

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, gap = other.weight / weight, self.gap_to(other)
        variances = (1 - share) * (self.variances + share * gap**2) + share * other.variances
        return Moments(weight, self.origins, self.offsets + share * gap, variances)

    @property
    def means(self) -> Array:
        return np.asarray(self.origins + self.offsets)

    @property
    def units(self) -> Array:
        """Standard deviations; 1 for a feature that varies by no more than its rounding."""
        return spread_or_one(np.sqrt(self.variances), self.means)


def spread_or_one(spreads: Array, sizes: Array) -> Array:
    return np.where(spreads > 2 * sys.float_info.epsilon * np.abs(sizes), spreads, 1.0)


def _sparse_deviations(block: Block, means: Array) -> Array:
    """Each sparse column's weighted sums of deviations from these means, and of their squares."""
    (starts, columns, values, width), own = block.sparse_rows(), block.row_weights
    weights, gaps = np.repeat(own, np.diff(starts)), values - means[columns]
    is_full = np.bincount(columns, minlength=width) == len(block)
    zeros = np.where(is_full, 0, own.sum() - np.bincount(columns, weights, width))
    return np.array(
        [np.bincount(columns, weights * gaps**power, width) + zeros * (-means) ** power for power in (1, 2)]
    )
