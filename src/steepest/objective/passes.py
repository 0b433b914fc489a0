"""One pass over a block, for predictions, moments, a Gram matrix or a loss with its derivatives."""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, cast

import numpy as np

from steepest.data import Block, Design, Source
from steepest.errors import NotFiniteError
from steepest.native import Array, Kernel, Pair, kernel
from steepest.objective import across
from steepest.objective.losses import Loss
from steepest.objective.sweep import Sweep, aligned, float_columns

_PREDICT, _PREDICT_SPARSE = Kernel("dense.predict"), Kernel("sparse.predict")
_GRADIENT, _GRADIENT_SPARSE = Kernel("dense.gradient"), Kernel("sparse.gradient")
_PREDICT_DIRECT, _GRADIENT_DIRECT = Kernel("direct.predict"), Kernel("direct.gradient")
_PREDICT_COLUMNS, _MIX_SQUARES = Kernel("direct.predict_columns"), Kernel("dense.mix_squares")
_NO_TERMS, _LONG = Design(np.zeros(0)), 4096  # rows that make a column worth streaming
_GRAM, _GRAM_SPARSE = Kernel("dense.gram"), Kernel("sparse.gram")
_MOMENTS, _MOMENTS_SPARSE = Kernel("dense.moments"), Kernel("sparse.moments")
_WRITE_ROWS, _EXTREMES = Kernel("dense.write_rows"), Kernel("dense.extremes")
_TO_RESIDUALS, _MIRROR = Kernel("dense.to_residuals"), Kernel("cholesky.mirror")
_GRAM_SINGLE, _MOMENTS_ACROSS = Kernel("dense.gram_single"), Kernel("dense.moments_across")
_SINGLE_ROWS = 512  # in a tile of float32 products

NO_LABELS, RAW_LABEL = np.zeros(0), np.zeros(1)
NOT_FINITE = "The data holds a missing or infinite value, or numbers too large to multiply."


def require_finite(*values: Any) -> None:
    for value in values:
        if value is not None and not math.isfinite(value if isinstance(value, float) else value.sum()):
            raise NotFiniteError(NOT_FINITE)


class Products(NamedTuple):
    """Which weighted sums of the features a pass adds up, once for each of `hessians` weightings.

    The head is a square of all products among the one, the dense terms, the labels (with `labels`) and
    the sparse columns whose slot is below `head`. Slots from `head` on make the tail, whose columns
    are multiplied with the head's only. `moments` asks for every feature's sum and sum of squares.
    """

    head: int = 0
    tail: int = 0
    slots: Array | None = None  # int64 per sparse column; negative for none
    moments: bool = False
    hessians: int = 1
    labels: bool = False
    single: bool = False  # whether a head of dense terms alone is multiplied in float32

    @staticmethod
    def full(design: Design, targets: int = 0, hessians: int = 1) -> "Products":
        dense = 1 + design.dense + targets
        slots = np.arange(dense, dense + design.sparse) if design.sparse else None
        return Products(dense + design.sparse, 0, slots, hessians=hessians, labels=targets > 0)


@dataclass
class Sums:
    """What a pass added up. Parts that were not asked for are None."""

    value: float = 0.0
    gradient: Any = None  # (outputs, width)
    head: Any = None  # (hessians, head, head)
    tail: Any = None  # (hessians, tail, head)
    moments: Any = None  # (hessians, 2, width)
    gradient_dot_residual: Any = None  # (1,), for Huber's scale
    across: Any = None  # within a pass: the sparse features' gradients and moments, as (1 or 3, sparse, padded)

    def __add__(self, other: "Sums") -> "Sums":
        """Adds in place: merges own their first argument."""
        self.value += other.value
        for name in ("gradient", "head", "tail", "moments", "gradient_dot_residual", "across"):
            if (mine := getattr(self, name)) is not None:
                mine += getattr(other, name)
        return self


def loss_stage(loss: Loss) -> bytes:
    loop = kernel("losses.softmax") if loss.outputs > 1 else kernel("losses.pointwise", loss.formula)
    return loop.stage(loss.parameter, loss.scale, loss.event)


def prediction_stages(
    sweep: Sweep, design: Design, weights: Array, gradient_follows: bool = False, padded: int = 0
) -> tuple[bytes, Array | None]:
    """With any copy of the weights that they read, which the caller must hold."""
    if weights.shape[1] != design.width:
        raise TypeError(f"{weights.shape[1]} weights for {design.width} features")
    if sweep.matrix is None:
        stages = _PREDICT.stage(weights, design.width)
    else:
        stages = _PREDICT_DIRECT.stage(sweep.matrix, weights, 1 + gradient_follows)
    if padded:
        stage, copy = across.prediction_stage(sweep.part, weights[:, 1 + design.dense :], padded)
        return stages + stage, copy
    return stages + _PREDICT_SPARSE.stage(sweep.part, weights, design.width) if design.sparse else stages, None


def _write(sweep: Sweep, stages: bytes, out: Array, first: int, count: int, check: bool, cost: float = 1) -> None:
    stages += _WRITE_ROWS.stage(out, count, first, count)
    flag = sweep.reduce(lambda start, stop: sweep.run(stages, start, stop), operator.add, cost=cost)
    require_finite(flag if check else None)


def predict(block: Block, design: Design, weights: Array, check: bool = True) -> Array:
    """Each row's features times each row of weights: (rows, outputs)."""
    dense = block.dense
    is_lone = block.stored == 1 == len(block) and design.terms is None
    if is_lone and type(dense) is np.ndarray and weights.shape[1] == 1 + dense.shape[1]:
        # For a single plain row, setting up a sweep would take several times as long as the sum.
        row: Array = np.einsum("ij,kj->ik", dense - design.shift, weights[:, 1:]) + weights[:, 0]
        if math.isfinite(sum(row[0].tolist())):
            return row
    is_large = len(block) >= _LONG and design.dense >= 16
    if is_large and len(weights) == 1 and (table := float_columns(block, design)) is not None:
        sweep, out = Sweep(Block(len(block)), _NO_TERMS, outputs=1, longest=_LONG), np.empty((len(block), 1))
        stages = _PREDICT_COLUMNS.stage(table, design.dense, design.shift, weights)
        _write(sweep, stages, out, sweep.first_prediction, 1, check, cost=1 + design.dense / 5)
        return out
    sweep = Sweep(block, design, outputs=len(weights), direct=len(weights) == 1)
    out = np.empty((len(block), len(weights)))
    padded = across.padded(block, design, len(weights))
    stages, _held = prediction_stages(sweep, design, weights, padded=padded)
    _write(sweep, stages, out, sweep.first_prediction, len(weights), check)
    return out


def times_rows(matrix: Array, vectors: Array) -> Array:
    """Each row of a matrix times each of some vectors: (rows, vectors)."""
    weights = np.ascontiguousarray(np.column_stack([np.zeros(len(vectors)), vectors]))
    return predict(Block(len(matrix), matrix), Design.unshifted(matrix.shape[1]), weights)


def gradient_stage(sweep: Sweep, out: Array) -> bytes:
    return _GRADIENT.stage(out, out.shape[1]) if sweep.matrix is None else _GRADIENT_DIRECT.stage(sweep.matrix, out)


def mixed_squares(block: Block, design: Design, directions: Array, shares: Array) -> Array:
    """For each row of `shares`, its weighted sum of the squared predictions of `directions`: (rows, mixes)."""
    outputs = max(len(directions), len(shares))
    if missing := outputs - len(directions):
        directions, shares = np.pad(directions, ((0, missing), (0, 0))), np.pad(shares, ((0, 0), (0, missing)))
    sweep, out = Sweep(block, design, outputs=outputs), np.empty((len(block), len(shares)))
    stages = prediction_stages(sweep, design, directions)[0] + _MIX_SQUARES.stage(shares, len(shares))
    _write(sweep, stages, out, sweep.first_prediction + outputs, len(shares), True)
    return out


def expand(block: Block, design: Design, with_one: bool = False, check: bool = True) -> Array:
    """The shifted dense terms themselves: (rows, terms)."""
    out = np.empty((len(block), design.dense + with_one))
    _write(Sweep(block, design), b"", out, 1 - with_one, out.shape[1], check)
    return out


def written_out(block: Block, design: Design) -> Array:
    """Every feature of a few rows, shifted, as a dense column: (rows, features)."""
    if isinstance(block.dense, np.ndarray) and design.terms is None:
        dense = np.asarray(block.own(block.dense) - design.shift, order="C")
    else:
        dense = expand(block, design) if design.dense else np.zeros((len(block), 0))
    if not design.sparse:
        return dense
    out = np.hstack([dense, np.zeros((len(block), design.sparse))])
    rows, features, values = sparse_entries(block)
    np.add.at(out, (rows, design.dense + features), values)
    return out


def sparse_entries(block: Block) -> tuple[Array, Array, Array]:
    """For each level or sparse entry that a row has: the row, its place among those features, and its value."""
    found, place = [], 0
    for codes, levels in zip(map(block.own, block.codes), block.levels, strict=True):
        known = np.flatnonzero(codes >= 0)
        found.append((known, place + codes[known], np.ones(len(known))))
        place += levels
    if block.csr:
        own = block.sparse_rows()
        found.append((own.owners, place + own.columns, own.values))
    rows, features, values = map(np.concatenate, zip(*found, strict=True))
    return rows, features, values


def densified(block: Block, design: Design) -> Block:
    """A small block with every feature, unshifted, as a dense column."""
    return replace(block.without_features().compact(), dense=written_out(block, design.at_zero))


def extremes(block: Block, design: Design) -> Array:
    """The lowest and the highest value of each shifted dense term: (2, terms)."""
    sweep = Sweep(block, design)

    def piece(start: int, stop: int) -> Array:
        lowest, highest = np.full((design.dense, 8), np.inf), np.full((design.dense, 8), -np.inf)
        require_finite(sweep.run(_EXTREMES.stage(lowest, highest), start, stop))
        return np.array([reduce(np.minimum, lowest.T), reduce(np.maximum, highest.T)])

    return sweep.reduce(piece, merge_extremes, 16 * design.dense)


def merge_extremes(a: Array | Pair, b: Array | Pair) -> Array:
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


def ranges(source: Source[Block], design: Design) -> Array:
    """The `extremes` over a whole source."""
    return source.reduce(partial(extremes, design=design), merge_extremes)


def longest_row(block: Block) -> int:
    """The most sparse entries that a row has."""
    return len(block.codes) + (int(np.diff(block.csr.starts).max(initial=0)) if block.csr else 0)


class Summing:
    """A pass that can be run again with other weights, without setting it up again."""

    def __init__(
        self, block: Block, design: Design, products: Products, outputs: int = 0, label_shift: Array = NO_LABELS
    ) -> None:
        self.design, self.products, self.outputs = design, products, outputs
        wanted = products.head > 0 or products.moments
        hessians = products.hessians if outputs and wanted else 0
        direct, longest = outputs == 1 and not wanted, _SINGLE_ROWS * products.single
        self.sweep = Sweep(
            block, design, label_shift, outputs, hessians, products.head > 0, direct=direct, longest=longest
        )
        self.dense = 1 + design.dense + (len(label_shift) if products.labels else 0)
        self.entries = longest_row(block) if products.slots is not None else 0
        squares = products.head * (products.head + products.tail) + 2 * design.width * products.moments
        self.result_size = outputs * design.width + products.hessians * squares
        is_each = products.hessians == outputs or not products.moments
        self.padded = across.padded(block, design, outputs) if is_each else 0
        self.width = 1 + design.dense if self.padded else design.width  # of the sums that are held output by output

    def __call__(self, loss: Loss | None = None, weights: Array | None = None) -> Sums:
        opening, copy = b"", None
        if loss is not None and weights is not None:
            opening, copy = prediction_stages(self.sweep, self.design, weights, True, self.padded)
            opening += loss_stage(loss)
        scaled = loss is not None and loss.has_scale

        def piece(start: int, stop: int) -> Sums:
            sums, held = Sums(), list[Array]()
            stages = opening + self._gradient_stages(sums, scaled) + self._product_stages(sums, held)
            sums.value = self.sweep.run(stages, start, stop)
            return sums

        sums: Sums = self.sweep.reduce(piece, operator.add, self.result_size)
        if sums.head is not None:
            _MIRROR(sums.head, len(sums.head), self.products.head, self.dense)
        del copy  # which may be as large as what follows
        if self.padded:
            self._put_together(sums)
        return sums

    def _put_together(self, sums: Sums) -> None:
        found, sums.across, dense = sums.across[:, :, : self.outputs], None, self.width
        sums.gradient, own = np.empty((self.outputs, self.design.width)), sums.gradient
        sums.gradient[:, :dense] = own
        across.transpose(found[0], sums.gradient[:, dense:])
        if sums.moments is not None:
            sums.moments, own = np.empty((self.outputs, 2, self.design.width)), sums.moments
            sums.moments[:, :, :dense] = own
            for power in (1, 2):
                across.transpose(found[power], sums.moments[:, power - 1, dense:])

    def _gradient_stages(self, sums: Sums, scaled: bool) -> bytes:
        if not self.outputs:
            return b""
        width = self.width
        sums.gradient = np.zeros((self.outputs, width))
        stages = gradient_stage(self.sweep, sums.gradient)
        if self.padded:
            sums.across = aligned(1 + 2 * self.products.moments, self.design.sparse, self.padded)
            stages += across.summing_stages(self.sweep.part, sums.across)
        elif self.design.sparse:
            stages += _GRADIENT_SPARSE.stage(self.sweep.part, sums.gradient, width)
        if scaled:
            sums.gradient_dot_residual = np.zeros(1)
            stages += _TO_RESIDUALS.stage(sums.gradient_dot_residual)
        return stages

    def _product_stages(self, sums: Sums, held: list[Array]) -> bytes:
        head, tail, slots, moments, hessians, _, single = self.products
        design, part, stages = self.design, self.sweep.part, b""
        if head:
            sums.head = np.zeros((hessians, head, head))
            stages += _GRAM_SINGLE.stage(sums.head, head) if single else _GRAM.stage(sums.head, self.dense, head)
        if slots is not None:
            sums.tail = np.zeros((hessians, tail, head))
            held += np.empty(self.entries, np.int64), np.empty(self.entries), np.zeros(self.dense + 8)
            stages += _GRAM_SPARSE.stage(part, slots, self.dense, head, sums.head, tail, sums.tail, *held)
        if moments:
            sums.moments = np.zeros((hessians, 2, self.width))
            loop = _MOMENTS_ACROSS if self.outputs and hessians >= across.MANY else _MOMENTS
            stages += loop.stage(sums.moments, 1 + design.dense, self.width)
            if design.sparse and not self.padded:
                stages += _MOMENTS_SPARSE.stage(part, sums.moments, design.width, 1 + design.dense)
        return stages


def add_up(block: Block, design: Design, products: Products, label_shift: Array = NO_LABELS) -> Sums:
    """Sums of products of the features, under the rows' weights."""
    return Summing(block, design, products, 0, label_shift)()


def products_of(block: Block, design: Design) -> Array:
    """The weighted sums of all the features' products, the one's first."""
    return np.asarray(add_up(block, design, Products.full(design)).head[0])


def evaluate(block: Block, design: Design, loss: Loss, weights: Array, products: Products) -> Sums:
    """The weighted sum of a loss, its gradient, and sums of products under its curvature."""
    # A solver comes back to the same block again and again, and on small ones the set-up is the cost.
    held = block.prepared.get(id(products))
    if held is None or held.design is not design or held.products is not products or held.outputs != loss.outputs:
        if len(block.prepared) > 3:
            block.prepared.clear()
        held = block.prepared[id(products)] = Summing(block, design, products, loss.outputs, RAW_LABEL)
    return cast(Sums, held(loss, weights))
