"""The Gram summary: all that least squares needs to know of its rows. Summaries merge."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Design, Source, Terms
from steepest.errors import require
from steepest.native import LEVEL, Array, Pair, double_double, inner, times
from steepest.objective import passes, precise
from steepest.objective.passes import Products, Sums, require_finite

EPSILON = 2.0**-52
# How far rounding in the data may have moved a value, as a share of it.
_FLOAT64_RESOLUTION, _FLOAT32_RESOLUTION = 4 * EPSILON, 2.0**-24


@dataclass(frozen=True, eq=False)
class Gram:
    """Weighted sums of products among the features and then the labels, each minus its origin."""

    high: Array
    low: Array | None  # further digits, if there are any
    origins: Array  # zero for the one and for sparse columns
    resolution: Array  # per column: the relative rounding of the data
    rough: Array  # per column: the squares that were summed in plain floats, which bound the sums' error
    width: int  # how many of the columns are features
    rows: int  # those of positive weight
    counts: bool  # whether every weight is a whole number

    def __post_init__(self) -> None:
        size, shapes = len(self.origins), {self.high.shape, self.rough.shape + self.resolution.shape}
        shapes |= set() if self.low is None else {self.low.shape}
        require(self.width <= size and shapes == {(size, size)}, "the summary's parts differ in size")

    @staticmethod
    def of(source: Source[Block], design: Design, label_shift: Array, exact: bool = False) -> "Gram":
        """One pass, in plain floats or `exact`ly in double-double."""
        origins = np.concatenate([[0.0], design.origins, label_shift])
        low, shape = None, source.shape
        with np.errstate(all="ignore"):
            if exact:
                high, low = source.reduce(lambda block: precise.gram(block, design, label_shift), double_double.add)
            else:
                products = Products.full(design, len(label_shift))
                sums = source.reduce(partial(passes.add_up, design=design, products=products, label_shift=label_shift))
                high = _labels_last(sums.head[0], design, len(label_shift))
            require_finite(high.trace() * 1e12)
        resolution = np.full(len(origins), _FLOAT64_RESOLUTION)
        if singles := set(source.shape.singles):
            terms = design.terms or Terms.of_columns(np.arange(design.dense))
            coarse = [any(f.kind != LEVEL and f.place in singles for f in term) for term in terms.terms]
            resolution[1 : 1 + design.dense][coarse] = _FLOAT32_RESOLUTION
        rough = np.zeros(len(origins)) if exact else high.diagonal().copy()
        return Gram(high, low, origins, resolution, rough, design.width, shape.weighted_rows, shape.counts)

    @property
    def weight(self) -> float:
        return float(self.high[0, 0])

    @property
    def pair(self) -> Pair:
        return self.high, np.zeros_like(self.high) if self.low is None else self.low

    @property
    def means(self) -> Array:
        """Of the columns minus their origins."""
        means: Array = self.high[0] / self.weight
        return means

    def covariance(self) -> Array:
        covariance: Array = self.high / self.weight - np.outer(self.means, self.means)
        return covariance

    def data_noise(self) -> Array:
        """Per column: the sum of squares that rounding in the data alone could account for."""
        noise: Array = self.resolution**2 * (self.high.diagonal() + self.weight * self.origins**2)
        noise[0] = 0
        return noise

    def about(self, origins: Array) -> "Gram":
        """The same rows, summed about other origins, with no loss of digits."""
        if np.array_equal(origins, self.origins):
            return self
        add, multiply = double_double.add, double_double.multiply
        matrix, step = self.pair, double_double.two_sum(self.origins, -origins)
        sums = matrix[0][0], matrix[1][0]
        new_sums = add(sums, multiply(step, (sums[0][0], sums[1][0])))
        for left, right in ((step, sums), (new_sums, step)):
            matrix = add(matrix, multiply((left[0][:, None], left[1][:, None]), right))
        # The rough sums' error is carried along by the step, and grows only in proportion to it.
        return replace(self, high=matrix[0], low=matrix[1], origins=origins)

    def __add__(self, other: "Gram") -> "Gram":
        """Both sets of rows, about this summary's origins."""
        high, low = double_double.add(self.pair, other.about(self.origins).pair)
        resolution, counts = np.maximum(self.resolution, other.resolution), self.counts and other.counts
        rough, rows = self.rough + other.rough, self.rows + other.rows
        return Gram(high, low, self.origins, resolution, rough, self.width, rows, counts)

    @staticmethod
    def pooled(parts: "list[Gram]") -> "Gram":
        """Summaries in plain floats about the same origins, added in plain floats."""
        sums: Any = {name: sum(getattr(part, name) for part in parts) for name in ("high", "rough", "rows")}
        return replace(parts[0], counts=all(part.counts for part in parts), **sums)

    def squared_errors(self, weights: Array) -> Array:
        """The weighted sum of squared residuals of each target's weights, about this summary's origins."""
        width = self.width
        matrix, pulls = self.high[:width, :width], self.high[width:, :width]
        if width > 100 and 4 * len(used := np.flatnonzero(weights.any(axis=0))) < width:  # as along a lasso's path
            matrix, pulls, weights = matrix[np.ix_(used, used)], pulls[:, used], weights[:, used]
        fitted = np.einsum("ij,kj->ki", matrix, weights) - 2 * pulls
        errors: Array = np.maximum(self.high.diagonal()[width:] + (fitted * weights).sum(axis=1), 0)
        return errors

    @cached_property
    def _second_order(self) -> tuple[Array, Array]:
        head = 2 * self.high[None, :-1, :-1]
        return head, np.array([[head[0, 0], head[0].diagonal()]])

    def sums_at(self, weights: Array) -> Sums:
        """What a pass of the squared loss over the rows would add up, for one target."""
        residual = np.append(weights, -1.0)
        residual[0] -= self.origins[-1]
        pulls, (head, moments) = times(self.high, residual), self._second_order
        return Sums(max(inner(pulls, residual), 0.0), 2 * pulls[None, :-1], head, None, moments)

    def relaid(self, places: Array) -> "Gram":
        """With the features at these places, in this order. A place of -1 is a new one that has been zero so far."""
        width, places = len(places), np.append(places, np.arange(self.width, len(self.origins)))
        arrays = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        moved: Any = {name: np.pad(part, (0, 1))[np.ix_(*[places] * part.ndim)] for name, part in arrays.items()}
        return replace(self, width=width, **moved)


def _labels_last(head: Array, design: Design, targets: int) -> Array:
    if not design.sparse or not targets:
        return head
    dense = 1 + design.dense
    order = np.r_[:dense, dense + targets : len(head), dense : dense + targets]
    return np.asarray(head[np.ix_(order, order)])
