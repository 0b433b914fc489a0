"""Passes in double-double, for the problems whose digits plain floats would lose."""

from functools import reduce

import numpy as np

from steepest.data import Block, Design
from steepest.native import COLUMN, Array, Kernel, Pair, double_double
from steepest.objective import passes
from steepest.objective.sweep import Sweep

_POLYNOMIAL, _SHIFT = Kernel("precise.make_polynomial"), Kernel("precise.shift")
_GRAM, _RESIDUAL_PRODUCTS = Kernel("precise.gram"), Kernel("precise.residual_products")
_SWEEP_OUT, _SPARSE_GRADIENT = Kernel("precise.sweep_out"), Kernel("sparse.gradient")
_DENSE_CELLS = 1 << 20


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


def gram(block: Block, design: Design, label_shift: Array) -> Pair:
    """Weighted products of the one, the dense terms, the sparse columns and the labels, in that order."""
    if design.sparse:
        parts, flat = block.stretches(max(1, _DENSE_CELLS // design.width)), Design(design.origins)
        return reduce(double_double.add, (gram(passes.densified(rows, design), flat, label_shift) for rows in parts))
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
    opening = precise.stages + passes.prediction_stages(precise.sweep, design, sparse_weights)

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
