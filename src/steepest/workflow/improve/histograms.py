"""Weighted sums of terms in each bin of some columns."""

import numpy as np

from steepest import pool
from steepest.data import Block, Design, Term, Terms
from steepest.native import Array, Kernel
from steepest.objective import passes

_ADD_UP = Kernel("histograms.add_up")
_WIDEST_VECTOR = 8
_ROWS_AT_ONCE = 2048


def histograms(block: Block, terms: list[Term], factors: Array, bins: Array, size: int) -> Array:
    """Sums of (columns, size, factors, 1 + terms), where term 0 is a one.

    `bins` is (rows, columns), each below `size`, and `factors` is (rows, factors). The first factor
    multiplies a term's square, and each other one the term itself.
    """
    rows, columns = bins.shape
    kinds, count = factors.shape[1], 1 + len(terms)
    width = count + -count % _WIDEST_VECTOR
    design = Design.unshifted(0, 0, Terms(terms + terms[:1] * (width - count))) if terms else None
    offsets = np.arange(columns, dtype=np.int32) * size

    def half(index: int) -> Array:
        out, held = np.zeros((columns, size, kinds, width)), np.empty(kinds * width)
        for start in range(index * _ROWS_AT_ONCE, rows, 2 * _ROWS_AT_ONCE):
            part = slice(start, min(start + _ROWS_AT_ONCE, rows))
            length = part.stop - start
            if design is None:
                values = np.ones((length, width))
            else:
                values = passes.expand(block.pick(np.arange(start, part.stop)), design, True, False)
            _ADD_UP(length, values, width, factors[part], kinds, bins[part] + offsets, columns, held, out)
        return out

    first, *others = pool.run_all(half, 1 + (rows > _ROWS_AT_ONCE))
    return sum(others, first)[..., :count]
