"""One pass over a block, for predictions, moments, a Gram matrix or a loss with its derivatives."""

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from steepest.errors import NotFiniteError
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.losses import Loss
from steepest.kernels.native import Kernel, kernel
from steepest.kernels.sweep import Sweep, float_columns

_PREDICT, _PREDICT_SCATTERED = Kernel("dense.predict"), Kernel("scattered.predict")
_GRADIENT, _GRADIENT_SCATTERED = Kernel("dense.gradient"), Kernel("scattered.gradient")
_PREDICT_DIRECT, _GRADIENT_DIRECT = Kernel("direct.predict"), Kernel("direct.gradient")
_PREDICT_COLUMNS, _MIX_SQUARES = Kernel("direct.predict_columns"), Kernel("dense.mix_squares")
_NO_TERMS, _LONG = Design(np.zeros(0)), 4096  # rows that make a column worth streaming
_GRAM, _GRAM_SCATTERED = Kernel("dense.gram"), Kernel("scattered.gram")
_MOMENTS, _MOMENTS_SCATTERED = Kernel("dense.moments"), Kernel("scattered.moments")
_WRITE_ROWS, _EXTREMES = Kernel("dense.write_rows"), Kernel("dense.extremes")
_TO_RESIDUALS, _MIRROR = Kernel("dense.to_residuals"), Kernel("factor.mirror")

NO_LABELS, RAW_LABEL = np.zeros(0), np.zeros(1)
NOT_FINITE = "The data holds a missing or infinite value, or numbers too large to multiply."


class Products(NamedTuple):
    """Which weighted sums of the features a pass adds up, once for each of `curves` weightings.

    The head is a square of all products among the one, the dense terms, the labels (with `labels`) and
    the scattered columns whose slot is below `head`. Slots from `head` on make the tail, whose columns
    are multiplied with the head's only. `moments` asks for every feature's sum and sum of squares.
    """

    head: int = 0
    tail: int = 0
    slots: Array | None = None  # int64 per scattered column; negative for none
    moments: bool = False
    curves: int = 1
    labels: bool = False

    @staticmethod
    def full(design: Design, targets: int = 0, curves: int = 1) -> "Products":
        dense = 1 + design.dense + targets
        slots = np.arange(dense, dense + design.scattered) if design.scattered else None
        return Products(dense + design.scattered, 0, slots, curves=curves, labels=targets > 0)


@dataclass
class Sums:
    """What a pass added up. Parts that were not asked for are None."""

    value: float = 0.0
    gradient: Any = None  # (outputs, width)
    head: Any = None  # (curves, head, head)
    tail: Any = None  # (curves, tail, head)
    moments: Any = None  # (curves, 2, width)
    leverage: Any = None  # (1,): the sum of slope times residual, for Huber's scale

    def __add__(self, other: "Sums") -> "Sums":
        """Adds in place: merges own their first argument."""
        self.value += other.value
        for name in ("gradient", "head", "tail", "moments", "leverage"):
            if (mine := getattr(self, name)) is not None:
                mine += getattr(other, name)
        return self


def loss_stage(loss: Loss) -> bytes:
    return kernel(f"losses.{loss.name}").stage(loss.shape, loss.scale, loss.event)


def prediction_stages(sweep: Sweep, design: Design, weights: Array, gradient_follows: bool = False) -> bytes:
    if weights.shape[1] != design.width:
        raise TypeError(f"{weights.shape[1]} weights for {design.width} features")
    if sweep.matrix is None:
        stages = _PREDICT.stage(weights, design.width)
    else:
        stages = _PREDICT_DIRECT.stage(sweep.matrix, weights, 1 + gradient_follows)
    return stages + _PREDICT_SCATTERED.stage(sweep.part, weights, design.width) if design.scattered else stages


def _write(sweep: Sweep, stages: bytes, out: Array, first: int, count: int, check: bool, cost: float = 1) -> None:
    stages += _WRITE_ROWS.stage(out, count, first, count)
    flag = sweep.reduce(lambda start, stop: sweep.run(stages, start, stop), operator.add, cost=cost)
    if check and not math.isfinite(flag):
        raise NotFiniteError(NOT_FINITE)


def predict(block: Block, design: Design, weights: Array, check: bool = True) -> Array:
    """Each row's features times each row of weights: (rows, outputs)."""
    dense = block.dense
    if (
        block.stored == 1
        and type(dense) is np.ndarray
        and len(block)
        and weights.shape[1] == 1 + dense.shape[1]
        and design.terms is None
    ):
        # For a single plain row, setting up a sweep would take several times as long as the sum.
        row: Array = np.einsum("ij,kj->ik", dense - design.shift, weights[:, 1:]) + weights[:, 0]
        if math.isfinite(sum(row[0].tolist())):
            return row
    if (
        len(weights) == 1
        and len(block) >= _LONG
        and design.dense >= 16
        and (table := float_columns(block, design)) is not None
    ):
        sweep, out = Sweep(Block(len(block)), _NO_TERMS, outputs=1, longest=_LONG), np.empty((len(block), 1))
        stages = _PREDICT_COLUMNS.stage(table, design.dense, design.shift, weights)
        _write(sweep, stages, out, sweep.first_prediction, 1, check, cost=1 + design.dense / 5)
        return out
    sweep = Sweep(block, design, outputs=len(weights), direct=len(weights) == 1)
    out = np.empty((len(block), len(weights)))
    _write(sweep, prediction_stages(sweep, design, weights), out, sweep.first_prediction, len(weights), check)
    return out


def mixed_squares(block: Block, design: Design, directions: Array, shares: Array) -> Array:
    """For each row of `shares`, its weighted sum of the squared predictions of `directions`: (rows, mixes)."""
    outputs = max(len(directions), len(shares))
    directions, shares = (
        np.pad(directions, ((0, outputs - len(directions)), (0, 0))),
        np.pad(shares, ((0, 0), (0, outputs - len(directions)))),
    )
    sweep, out = Sweep(block, design, outputs=outputs), np.empty((len(block), len(shares)))
    stages = prediction_stages(sweep, design, directions) + _MIX_SQUARES.stage(shares, len(shares))
    _write(sweep, stages, out, sweep.first_prediction + outputs, len(shares), True)
    return out


def expand(block: Block, design: Design, with_one: bool = False, check: bool = True) -> Array:
    """The shifted dense terms themselves: (rows, terms)."""
    out = np.empty((len(block), design.dense + with_one))
    _write(Sweep(block, design), b"", out, 1 - with_one, out.shape[1], check)
    return out


def extremes(block: Block, design: Design) -> Array:
    """The lowest and the highest value of each shifted dense term: (2, terms)."""
    sweep = Sweep(block, design)

    def piece(start: int, stop: int) -> Array:
        lowest, highest = np.full((design.dense, 8), np.inf), np.full((design.dense, 8), -np.inf)
        if not math.isfinite(sweep.run(_EXTREMES.stage(lowest, highest), start, stop)):
            raise NotFiniteError(NOT_FINITE)
        return np.array([reduce(np.minimum, lowest.T), reduce(np.maximum, highest.T)])

    return sweep.reduce(piece, merge_extremes, 16 * design.dense)


def merge_extremes(a: Array, b: Array) -> Array:
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


def longest_row(block: Block) -> int:
    """The most scattered entries that a row has."""
    return len(block.codes) + (int(np.diff(block.sparse.starts).max(initial=0)) if block.sparse else 0)


class Summing:
    """A pass that can be run again with other weights, without setting it up again."""

    def __init__(
        self, block: Block, design: Design, products: Products, outputs: int = 0, label_shift: Array = NO_LABELS
    ) -> None:
        self.design, self.products, self.outputs = design, products, outputs
        wanted = products.head > 0 or products.moments
        curves = products.curves if outputs and wanted else 0
        self.sweep = Sweep(
            block, design, label_shift, outputs, curves, products.head > 0, direct=outputs == 1 and not wanted
        )
        self.dense = 1 + design.dense + (len(label_shift) if products.labels else 0)
        self.entries = longest_row(block) if products.slots is not None else 0
        squares = products.head * (products.head + products.tail) + 2 * design.width * products.moments
        self.result_size = outputs * design.width + products.curves * squares

    def __call__(self, loss: Loss | None = None, weights: Array | None = None) -> Sums:
        opening = b""
        if loss is not None and weights is not None:
            opening = prediction_stages(self.sweep, self.design, weights, True) + loss_stage(loss)
        scaled = loss is not None and loss.name == "huber"

        def piece(start: int, stop: int) -> Sums:
            sums, held = Sums(), list[Array]()
            stages = opening + self._gradient_stages(sums, scaled) + self._product_stages(sums, held)
            sums.value = self.sweep.run(stages, start, stop)
            return sums

        sums: Sums = self.sweep.reduce(piece, operator.add, self.result_size)
        if sums.head is not None:
            _MIRROR(sums.head, len(sums.head), self.products.head, self.dense)
        return sums

    def _gradient_stages(self, sums: Sums, scaled: bool) -> bytes:
        if not self.outputs:
            return b""
        width = self.design.width
        sums.gradient = np.zeros((self.outputs, width))
        if self.sweep.matrix is None:
            stages = _GRADIENT.stage(sums.gradient, width)
        else:
            stages = _GRADIENT_DIRECT.stage(self.sweep.matrix, sums.gradient)
        if self.design.scattered:
            stages += _GRADIENT_SCATTERED.stage(self.sweep.part, sums.gradient, width)
        if scaled:
            sums.leverage = np.zeros(1)
            stages += _TO_RESIDUALS.stage(sums.leverage)
        return stages

    def _product_stages(self, sums: Sums, held: list[Array]) -> bytes:
        head, tail, slots, moments, curves, _ = self.products
        design, part, stages = self.design, self.sweep.part, b""
        if head:
            sums.head = np.zeros((curves, head, head))
            stages += _GRAM.stage(sums.head, self.dense, head)
        if slots is not None:
            sums.tail = np.zeros((curves, tail, head))
            held += np.empty(self.entries, np.int64), np.empty(self.entries), np.zeros(self.dense + 8)
            stages += _GRAM_SCATTERED.stage(part, slots, self.dense, head, sums.head, tail, sums.tail, *held)
        if moments:
            sums.moments = np.zeros((curves, 2, design.width))
            stages += _MOMENTS.stage(sums.moments, 1 + design.dense, design.width)
            if design.scattered:
                stages += _MOMENTS_SCATTERED.stage(part, sums.moments, design.width, 1 + design.dense)
        return stages


def add_up(block: Block, design: Design, products: Products, label_shift: Array = NO_LABELS) -> Sums:
    """Sums of products of the features, under the rows' weights."""
    return Summing(block, design, products, 0, label_shift)()


def evaluate(block: Block, design: Design, loss: Loss, weights: Array, products: Products) -> Sums:
    """The weighted sum of a loss, its gradient, and sums of products under its curvature."""
    # A solver comes back to the same block again and again, and on small ones the set-up is the cost.
    held = block.prepared.get(id(products))
    if held is None or held.design is not design or held.products is not products or held.outputs != loss.outputs:
        if len(block.prepared) > 3:
            block.prepared.clear()
        held = block.prepared[id(products)] = Summing(block, design, products, loss.outputs, RAW_LABEL)
    sums: Sums = held(loss, weights)
    return sums
