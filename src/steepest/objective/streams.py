"""Handing a block's rows, shuffled or in order, to the loops that take them one at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steepest import pool
from steepest.data import Block, Design
from steepest.native import FLOAT32, KINDS, Array, DescentState, Kernel, SparseRows, Stream, address, kernel
from steepest.objective import passes
from steepest.objective.losses import Loss
from steepest.objective.sweep import aligned, has_contiguous_rows, sparse_part

_SHUFFLE = kernel("descent.shuffle")

_WINDOW_CELLS = 1 << 19  # also short enough a call for Ctrl-C to be heard promptly
_RUN = 32  # neighbouring rows that enter a window together, so that columns are read by the cache line


def padded(terms: int) -> int:
    return (terms + 8) & -8


def to_kernel(values: Array, terms: int) -> Array:
    """The dense part of per-feature values as the row loops hold it: the terms, the intercept, zeros."""
    laid_out = aligned(*values.shape[:-1], padded(terms))
    laid_out[..., :terms], laid_out[..., terms] = values[..., 1 : 1 + terms], values[..., 0]
    return laid_out


def from_kernel(dense: Array, terms: int, sparse: Array) -> Array:
    return np.hstack([dense[:, terms : terms + 1], dense[:, :terms], sparse])


def permutation(count: int, seed: int) -> Array:
    order = np.empty(count, np.int64)
    _SHUFFLE(order, count, seed)
    return order


class Feed(NamedTuple):
    """Rows as the loops take them, with whatever must stay alive meanwhile."""

    rows: Stream
    part: SparseRows
    held: Any


def feed(block: Block, loss: Loss, batch: int = 1, entries: int | None = None) -> Feed:
    """All stored rows of a block whose dense part is a matrix with contiguous rows, or empty."""
    dense = block.dense if isinstance(block.dense, np.ndarray) and block.dense_width else np.zeros((1, 0))
    terms, room = dense.shape[1], batch * (passes.longest_row(block) if entries is None else entries) + 1
    columns = (4 + 2 * loss.outputs) * (2 * batch + 32)
    labels, weights = (a if a is None else np.ascontiguousarray(a, np.float64) for a in (block.labels, block.weights))
    rows = Stream(
        block.stored, None, address(dense), dense.strides[0] if terms else 0, KINDS[dense.dtype], terms,
        padded(terms), block.sparse_width, labels, weights, loss.outputs,
        np.frombuffer(bytearray(passes.loss_stage(loss)), np.int64), np.empty(room, np.int64), np.empty(room),
        aligned(columns + (batch + 2) * padded(terms)),
    )  # fmt: skip
    return Feed(rows, sparse_part(block), (dense, block))


def epoch_kernel(rows: Stream, rule: DescentState, loss: Loss) -> Kernel:
    plain = rule.velocity is None and rule.lasso is None and not rows.sparse
    return (
        kernel("single.epoch", loss.formula) if plain and rule.batch == loss.outputs == 1 else kernel("descent.epoch")
    )


def run_epoch(block: Block, view: "RowView", loss: Loss, rule: DescentState, seed: int | None) -> None:
    """Step the rule, in place, through a block's rows. Each block of an epoch gets an order of its own."""
    for rows, part, _held in feeds(block, view, loss, rule.batch, _after(seed, rule.counters[0])):
        epoch_kernel(rows, rule, loss)(rows, part, rule)


def epoch_order(block: Block, view: "RowView", batch: int, seed: int | None, steps: float) -> Array:
    """The order in which `run_epoch` takes a block's rows, after so many steps."""
    return np.concatenate([rows[order] for rows, order in _windows(len(block), view, batch, _after(seed, steps))])


def _after(seed: int | None, steps: float) -> int | None:
    return None if seed is None else seed + int(steps)


class RowView(NamedTuple):
    """What the loops see of a block: its unshifted terms, or the design's features times a matrix."""

    design: Design
    whitening: Array | None = None  # square, over the one and the dense terms, or over all features
    written_out: bool = False  # sparse columns as dense ones

    def is_direct(self, block: Block) -> bool:
        if self.whitening is not None or self.written_out or self.design.terms is not None:
            return False
        dense = block.dense
        if isinstance(dense, np.ndarray) and dense.shape[1] == 1:
            return KINDS[dense.dtype] <= FLOAT32
        return not block.dense_width or has_contiguous_rows(dense)

    def window(self, block: Block) -> Block:
        design = replace(self.design, sparse=0)
        if self.written_out:
            return passes.densified(block, self.design)
        if self.whitening is not None and len(self.whitening) == self.design.width:
            dense = passes.predict(block, self.design, self.whitening)
            block = replace(block, codes=(), levels=(), csr=None)
        elif self.whitening is not None:
            dense = passes.predict(block, design, self.whitening)
        else:
            dense = passes.expand(block, design.at_zero)
        return replace(replace(block, dense=()).compact(), dense=dense)


def _windows(count: int, view: RowView, batch: int, seed: int | None) -> Iterator[tuple[Array, Array]]:
    """Groups of rows that fit in cache, each with the order to take it in. The layout of X plays no part."""
    width = 1 + (view.design.width if view.written_out else view.design.dense)
    size = max(_WINDOW_CELLS // (width if view.whitening is None else len(view.whitening)), 512)
    run = _RUN if size >= 256 * _RUN else _RUN // 4
    size = -(-size // (unit := math.lcm(batch, run))) * unit
    runs, within = np.arange(-(-count // run)), np.arange(run)
    if seed is not None and count > size:
        runs[: count // run] = permutation(count // run, seed)
    for start in range(0, count, size):
        rows = (runs[start // run : (start + size) // run, None] * run + within).ravel()[: count - start]
        yield rows, np.arange(len(rows)) if seed is None else permutation(len(rows), seed + 1 + start)


def feeds(block: Block, view: RowView, loss: Loss, batch: int, seed: int | None) -> Iterator[Feed]:
    """Every row once, in whole batches but for the last: shuffled by the seed, or in order without one."""
    count, batch = len(block), max(1, min(batch, len(block)))
    windows = _windows(count, view, batch, seed)
    if view.is_direct(block):
        whole = feed(block, loss, batch)
        for rows, order in windows:
            order = (rows if block.picked is None else block.picked[rows]).take(order)
            yield whole._replace(rows=whole.rows._replace(rows=len(order), order=order))
        return

    def prepare(window: tuple[Array, Array]) -> Feed:
        made = feed(view.window(block.pick(window[0])), loss, batch)
        return made._replace(rows=made.rows._replace(order=window[1]))

    yield from pool.in_order(prepare, windows, ahead=0)
