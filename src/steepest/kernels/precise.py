"""Passes in double-double, for the problems whose digits plain floats would lose."""

from dataclasses import replace

import numpy as np

from steepest.kernels import double_double, passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.double_double import Pair
from steepest.kernels.native import Kernel
from steepest.kernels.sweep import Sweep
from steepest.kernels.terms import COLUMN

_POLYNOMIAL, _SHIFT = Kernel("precise.make_polynomial"), Kernel("precise.shift")
_GRAM, _RESIDUAL_PRODUCTS = Kernel("precise.gram"), Kernel("precise.residual_products")
_SWEEP_OUT, _SCATTERED_GRADIENT = Kernel("precise.sweep_out"), Kernel("scattered.gradient")
_DENSE_CELLS = 1 << 20


class _PreciseSweep:
    """A sweep whose tiles hold exactly shifted terms and labels, as high and low parts."""

    def __init__(self, block: Block, design: Design, label_shift: Array, outputs: int = 0) -> None:
        terms = design.terms
        polynomial = terms is not None and all(f.kind == COLUMN for term in terms.terms for f in term)
        unshifted, zeros = design.shifted_to(np.zeros(design.dense)), np.zeros(len(label_shift))
        self.sweep = sweep = Sweep(block, unshifted, zeros, outputs, 0, not outputs, polynomial, doubled=True)
        self.origins = np.concatenate([[0.0], design.shift, label_shift])
        self.lows, self.stages = sweep.first_free, b""
        if terms is not None and polynomial:
            steps, bounds, places = terms.program
            first = sweep.first_input
            self.stages = _POLYNOMIAL.stage(
                steps, bounds, len(steps), places, first, first + block.dense_width, self.lows
            )
        self.stages += _SHIFT.stage(self.origins, polynomial, self.lows)


def gram(block: Block, design: Design, label_shift: Array) -> Pair:
    """Weighted products of the one, the dense terms, the scattered columns and the labels, in that order."""
    if design.scattered:
        step = max(1, _DENSE_CELLS // design.width)
        flat = Design(np.concatenate([design.shift, np.zeros(design.scattered)]))
        total: Pair = (np.zeros((design.width + len(label_shift),) * 2), 0.0)
        for start in range(0, max(len(block), 1), step):
            rows = block.stretch(start, min(start + step, len(block)))
            total = double_double.add(total, gram(written_out(rows, design), flat, label_shift))
        return total
    precise = _PreciseSweep(block, design, label_shift)
    size = len(precise.origins)

    def piece(start: int, stop: int) -> Pair:
        high, low, sums = np.zeros((size, size)), np.zeros((size, size)), np.zeros(16 * size)
        precise.sweep.run(precise.stages + _GRAM.stage(high, low, size, sums, precise.lows), start, stop)
        return high, low

    return precise.sweep.reduce(piece, double_double.add, 10 * size * size, cost=12)


def written_out(block: Block, design: Design) -> Block:
    """A small block with every feature, unshifted, as a dense column."""
    block = block.compact()
    dense = np.zeros((len(block), design.width - 1))
    dense[:, : design.dense] = passes.expand(block, design.shifted_to(np.zeros(design.dense)))
    place = design.dense
    for codes, levels in zip(block.codes, block.levels, strict=True):
        dense[codes >= 0, place + codes[codes >= 0]] = 1
        place += levels
    if block.sparse:
        starts, columns, values, _ = block.sparse
        rows, stored = np.repeat(np.arange(len(block)), np.diff(starts)), slice(starts[0], starts[-1])
        np.add.at(dense, (rows, place + columns[stored]), values[stored])
    return replace(block, dense=dense, codes=(), levels=(), sparse=None)


def residual_products(block: Block, design: Design, label_shift: Array, weights: Pair) -> Pair:
    """Each feature's weighted products with the residuals, label minus prediction: (targets, width)."""
    targets, dense = len(label_shift), 1 + design.dense
    precise = _PreciseSweep(block, design, label_shift, targets)
    scattered_weights = weights[0].copy()
    scattered_weights[:, :dense] = 0
    opening = precise.stages + passes.prediction_stages(precise.sweep, design, scattered_weights)

    def piece(start: int, stop: int) -> Pair:
        sums, high = np.zeros((targets, dense, 2, 8)), np.zeros((targets, design.width))
        stages = opening + _RESIDUAL_PRODUCTS.stage(*weights, design.width, sums, precise.lows)
        if design.scattered:
            stages += _SCATTERED_GRADIENT.stage(precise.sweep.part, high, design.width)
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
