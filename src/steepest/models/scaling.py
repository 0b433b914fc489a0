"""Each feature's mean, variance and range, from one pass. Both summaries merge."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steepest.errors import InputError, NotFiniteError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block, Sparse
from steepest.kernels.design import Design
from steepest.kernels.passes import Products
from steepest.models.setup import glimpse, middle, term_values
from steepest.solvers.problem import require_finite
from steepest.sources.source import Source

_EPSILON = 2.0**-52
_CANCELLING = 1e3  # a sparse column's squared mean, in variances, from which its plain sums lose digits


def centred_design(source: Source[Block]) -> Design:
    """Every feature of the rows, the dense ones shifted by a middling value."""
    shape = source.shape
    if not shape.weight > 0:
        raise InputError("The rows' weights are all zero." if shape.rows else "There are no rows to learn from.")
    shift = middle(term_values(glimpse(source), None)) if shape.dense_width else np.zeros(0)
    return Design(shift, shape.scattered_width)


def origins_of(design: Design) -> Array:
    """What each feature is measured from."""
    return np.concatenate([design.shift, np.zeros(design.scattered)])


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

    @staticmethod
    def of(source: Source[Block], design: Design | None = None) -> "Moments":
        design, weight = design or centred_design(source), source.shape.weight
        sums = source.reduce(partial(passes.add_up, design=design, products=Products(moments=True)))
        require_finite(sums.moments)
        offsets, squares = sums.moments[0, :, 1:] / weight
        variances = np.maximum(squares - offsets**2, 0)
        sparse = slice(design.dense + sum(source.shape.levels), None)
        if design.scattered and (far := offsets[sparse] ** 2 > _CANCELLING * variances[sparse]).any():
            again = source.reduce(partial(_sparse_deviations, means=offsets[sparse])) / weight
            variances[sparse][far] = np.maximum(again[1] - again[0] ** 2, 0)[far]
            offsets[sparse][far] += again[0][far]
        return Moments(weight, origins_of(design), offsets, variances)

    def moved(self, step: Array) -> "Moments":
        return Moments(self.weight, self.origins + step, self.offsets, self.variances)

    def gap_to(self, other: "Moments") -> Array:
        """The other means less these."""
        gap: Array = (other.origins - self.origins) + (other.offsets - self.offsets)
        return gap

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, gap = other.weight / weight, self.gap_to(other)
        variances = (1 - share) * (self.variances + share * gap**2) + share * other.variances
        return Moments(weight, self.origins, self.offsets + share * gap, variances)

    @property
    def means(self) -> Array:
        means: Array = self.origins + self.offsets
        return means

    @property
    def units(self) -> Array:
        """Standard deviations; 1 for a feature that varies by no more than its rounding."""
        return _or_one(np.sqrt(self.variances), self.means)


@dataclass(frozen=True, eq=False)
class Ranges:
    rows: int
    lowest: Array
    highest: Array

    def __post_init__(self) -> None:
        if not self.lowest.shape == self.highest.shape == (self.lowest.size,):
            raise ValueError("the lowest and highest values do not match")

    @staticmethod
    def of(source: Source[Block]) -> "Ranges":
        """Of the dense columns, or if there are none, of the sparse ones."""
        shape = source.shape
        dense = partial(passes.extremes, design=Design.unshifted(shape.dense_width))
        lowest, highest = source.reduce(dense if shape.dense_width else _sparse_extremes, passes.merge_extremes)
        with np.errstate(over="ignore"):
            require_finite(highest - lowest)
        return Ranges(shape.rows, lowest, highest)

    def __add__(self, other: "Ranges") -> "Ranges":
        return Ranges(
            self.rows + other.rows, np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest)
        )

    @property
    def units(self) -> Array:
        return _or_one(self.highest - self.lowest, self.lowest)


def _or_one(spreads: Array, sizes: Array) -> Array:
    return np.where(spreads > 2 * _EPSILON * np.abs(sizes), spreads, 1.0)


def _own_sparse(block: Block) -> Sparse:
    sparse = block.compact().sparse
    assert sparse
    return sparse


def _sparse_deviations(block: Block, means: Array) -> Array:
    """Each sparse column's weighted sums of deviations from these means, and of their squares."""
    starts, columns, values, width = _own_sparse(block)
    own = np.ones(len(block)) if block.weights is None else block.own(block.weights)
    weights, gaps = np.repeat(own, np.diff(starts)), values - means[columns]
    is_full = np.bincount(columns, minlength=width) == len(block)
    zeros = np.where(is_full, 0, own.sum() - np.bincount(columns, weights, width))
    return np.array(
        [np.bincount(columns, weights * gaps**power, width) + zeros * (-means) ** power for power in (1, 2)]
    )


def _sparse_extremes(block: Block) -> Array:
    _, columns, values, width = _own_sparse(block)
    if not np.isfinite(values).all():
        raise NotFiniteError(passes.NOT_FINITE)
    has_zeros = np.bincount(columns, minlength=width) < len(block)
    extremes = np.where(has_zeros, 0.0, [[np.inf], [-np.inf]])
    np.minimum.at(extremes[0], columns, values)
    np.maximum.at(extremes[1], columns, values)
    return extremes
