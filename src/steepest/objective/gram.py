"""The Gram summary, in floats or in double-double: all that least squares needs of its rows. Summaries merge."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Design, Source, Terms
from steepest.errors import require
from steepest.native import COLUMN, LEVEL, Array, Kernel, Pair, double_double, inner, times
from steepest.objective import passes
from steepest.objective.passes import Products, Sums, require_finite
from steepest.objective.sweep import Sweep

EPSILON, SINGLE_EPSILON = 2.0**-52, 2.0**-24
# How far rounding in the data may have moved a value, as a share of it.
_FLOAT64_RESOLUTION, _FLOAT32_RESOLUTION = 4 * EPSILON, SINGLE_EPSILON
_POLYNOMIAL, _SHIFT = Kernel("precise.make_polynomial"), Kernel("precise.shift")
_GRAM, _RESIDUAL_PRODUCTS = Kernel("precise.gram"), Kernel("precise.residual_products")
_SWEEP_OUT, _SPARSE_GRADIENT = Kernel("precise.sweep_out"), Kernel("sparse.gradient")
_BY_TILES_FROM = 200_000  # multiplications
_DENSE_CELLS = 1 << 20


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

    def __post_init__(self) -> None:
        size, shapes = len(self.origins), {self.high.shape, self.rough.shape + self.resolution.shape}
        shapes |= set() if self.low is None else {self.low.shape}
        require(0 < self.width <= size and shapes == {(size, size)}, "the summary's parts differ in size")

    @staticmethod
    def of(
        source: Source[Block], design: Design, label_shift: Array, exact: bool = False, single: bool = False
    ) -> "Gram":
        """One pass: in plain floats, `exact`ly in double-double, or for dense terms with `single` products."""
        origins = np.concatenate([[0.0], design.origins, label_shift])
        low, shape = None, source.shape
        with np.errstate(all="ignore"):
            if exact:
                high, low = source.reduce(lambda block: precise_gram(block, design, label_shift), double_double.add)
            else:
                products = Products.full(design, len(label_shift))._replace(single=single)
                sums = source.reduce(partial(passes.add_up, design=design, products=products, label_shift=label_shift))
                high = _labels_last(sums.head[0], design, len(label_shift))
            require_finite(high.trace() * 1e12)
        resolution = np.full(len(origins), _FLOAT64_RESOLUTION)
        if singles := set(source.shape.singles):
            terms = design.terms or Terms.of_columns(np.arange(design.dense))
            coarse = [any(f.kind != LEVEL and f.place in singles for f in term) for term in terms.terms]
            resolution[1 : 1 + design.dense][coarse] = _FLOAT32_RESOLUTION
        rough = np.zeros(len(origins)) if exact else high.diagonal() * (SINGLE_EPSILON / EPSILON / 8 if single else 1)
        return Gram(high, low, origins, resolution, rough, design.width, shape.weighted_rows)

    @property
    def weight(self) -> float:
        return float(self.high[0, 0])

    @property
    def pair(self) -> Pair:
        return self.high, np.zeros_like(self.high) if self.low is None else self.low

    @property
    def means(self) -> Array:
        """Of the columns minus their origins."""
        return np.asarray(self.high[0] / self.weight)

    def covariance(self) -> Array:
        return np.asarray(self.high / self.weight - np.outer(self.means, self.means))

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
        resolution = np.maximum(self.resolution, other.resolution)
        rough, rows = self.rough + other.rough, self.rows + other.rows
        return Gram(high, low, self.origins, resolution, rough, self.width, rows)

    @staticmethod
    def pooled(parts: "list[Gram]") -> "Gram":
        """Summaries in plain floats about the same origins, added in plain floats."""
        sums: Any = {name: sum(getattr(part, name) for part in parts) for name in ("high", "rough", "rows")}
        return replace(parts[0], **sums)

    def squared_errors(self, weights: Array) -> Array:
        """The weighted sum of squared residuals of weights of (..., targets, width), about these origins."""
        width = self.width
        matrix, pulls = self.high[:width, :width], self.high[width:, :width]
        # Along a lasso's path, few features are used.
        if width > 100 and 4 * len(used := np.flatnonzero(weights.reshape(-1, width).any(axis=0))) < width:
            matrix, pulls, weights = matrix[np.ix_(used, used)], pulls[:, used], weights[..., used]
        if weights.size * len(matrix) < _BY_TILES_FROM:
            fitted = np.einsum("ij,...j->...i", matrix, weights) - 2 * pulls
        else:
            fitted = passes.times_rows(weights.reshape(-1, len(matrix)), matrix).reshape(weights.shape) - 2 * pulls
        return np.asarray(np.maximum(self.high.diagonal()[width:] + (fitted * weights).sum(axis=-1), 0))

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

    def relaid(self, places: Array, targets: Array | slice = slice(None)) -> "Gram":
        """With the features at these places, in this order. A place of -1 is a new one that has been zero so far."""
        width, places = len(places), np.append(places, np.arange(self.width, len(self.origins))[targets])
        arrays = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        moved: Any = {name: np.pad(part, (0, 1))[np.ix_(*[places] * part.ndim)] for name, part in arrays.items()}
        return replace(self, width=width, **moved)


def _labels_last(head: Array, design: Design, targets: int) -> Array:
    if not design.sparse or not targets:
        return head
    dense = 1 + design.dense
    order = np.r_[:dense, dense + targets : len(head), dense : dense + targets]
    return np.asarray(head[np.ix_(order, order)])


class _PreciseSweep:
    """A sweep whose tiles hold exactly shifted terms and labels, as high and low parts."""

    def __init__(self, block: Block, design: Design, label_shift: Array, outputs: int = 0) -> None:
        terms = design.terms
        polynomial = terms is not None and all(f.kind == COLUMN for term in terms.terms for f in term)
        unshifted, zeros = design.at_zero, np.zeros(len(label_shift))
        self.sweep = sweep = Sweep(block, unshifted, zeros, outputs, 0, not outputs, polynomial, doubled=True)
        self.origins = np.concatenate([[0.0], design.shift, label_shift])
        self.lows, self.stages = sweep.first_free, b""
        if terms is not None and polynomial:
            first = sweep.first_input
            self.stages = _POLYNOMIAL.stage(terms.program, first, first + block.dense_width, self.lows)
        self.stages += _SHIFT.stage(self.origins, polynomial, self.lows)


def precise_gram(block: Block, design: Design, label_shift: Array) -> Pair:
    """Weighted products of the one, the dense terms, the sparse columns and the labels, in that order."""
    if design.sparse:
        parts, flat = block.stretches(max(1, _DENSE_CELLS // design.width)), Design(design.origins)
        return reduce(
            double_double.add, (precise_gram(passes.densified(rows, design), flat, label_shift) for rows in parts)
        )
    precise = _PreciseSweep(block, design, label_shift)
    size = len(precise.origins)

    def piece(start: int, stop: int) -> Pair:
        high, low, sums = np.zeros((size, size)), np.zeros((size, size)), np.zeros(16 * size)
        precise.sweep.run(precise.stages + _GRAM.stage(high, low, size, sums, precise.lows), start, stop)
        return high, low

    return precise.sweep.reduce(piece, double_double.add, 10 * size * size, cost=12)


def residual_products(block: Block, design: Design, label_shift: Array, weights: Pair) -> Pair:
    """Each feature's weighted products with the residuals, label minus prediction: (targets, width)."""
    targets, dense = len(label_shift), 1 + design.dense
    precise = _PreciseSweep(block, design, label_shift, targets)
    sparse_weights = weights[0].copy()
    sparse_weights[:, :dense] = 0
    opening = precise.stages + passes.prediction_stages(precise.sweep, design, sparse_weights)[0]

    def piece(start: int, stop: int) -> Pair:
        sums, high = np.zeros((targets, dense, 2, 8)), np.zeros((targets, design.width))
        stages = opening + _RESIDUAL_PRODUCTS.stage(*weights, design.width, sums, precise.lows)
        if design.sparse:
            stages += _SPARSE_GRADIENT.stage(precise.sweep.part, high, design.width)
        precise.sweep.run(stages, start, stop)
        low = np.zeros_like(high)
        high[:, :dense], low[:, :dense] = double_double.total((sums[:, :, 0], sums[:, :, 1]))
        return high, low

    return precise.sweep.reduce(piece, double_double.add, 100 * targets * dense + design.width, cost=3)


def sweep_out(matrix: Pair, columns: Array, noise: Array) -> Array:
    """Regress every column of a Gram matrix on the given ones, in place. Returns which were independent."""
    swept = np.zeros(len(noise), np.int64)
    _SWEEP_OUT(*matrix, len(noise), columns, len(columns), noise, swept)
    return swept > 0
