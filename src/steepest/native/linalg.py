"""Solving with a symmetric matrix that may be singular, to the same bits on any number of threads."""

import numpy as np

from steepest import pool
from steepest.native.loader import Kernel
from steepest.native.records import Array

_CHOLESKY, _SOLVE = Kernel("cholesky.cholesky"), Kernel("cholesky.solve")
_SHARED_FROM, _PARTS = 1 << 23, 8  # multiplications from which threads share the right-hand sides, and in how many lots


class Cholesky:
    """A Cholesky factor. Columns of which earlier ones leave at most `floor` get no weight in solutions."""

    def __init__(self, matrix: Array, floor: float = 1e-13, size: int | None = None) -> None:
        """Factor the matrix, or its leading `size` rows and columns."""
        self.size = size = len(matrix) if size is None else size
        self._stride = (size + 15) & -8 | 8  # whole cache lines, and never a power of two
        self._lower = np.zeros((size + 6, self._stride))
        self.inverses = np.zeros(size)  # of the pivots' roots
        matrix = np.ascontiguousarray(matrix)
        self.smallest_share = _CHOLESKY(matrix, size, len(matrix), floor, self._lower, self._stride, self.inverses)

    @property
    def dependent(self) -> Array:
        return np.flatnonzero(self.inverses == 0)

    def solve(self, sides: Array, half: bool = False) -> Array:
        """The solution for a right-hand side, or for each row of several. `half` divides by the factor only."""
        out = np.array(sides, np.float64, order="C")
        if out.shape[-1] != self.size:
            raise TypeError(f"a right-hand side of {out.shape[-1]} for a factor of {self.size}")
        factor = self._lower, self.size, self._stride, self.inverses
        if out.ndim == 1 or out.size * self.size < _SHARED_FROM:
            _SOLVE(*factor, out, out.size // max(self.size, 1), not half)
        else:
            parts = np.array_split(out.reshape(-1, self.size), min(len(out), _PARTS))
            pool.run_all(lambda index: _SOLVE(*factor, parts[index], len(parts[index]), not half), len(parts))
        return out

    def inverse_norm(self, diagonal: Array) -> float:
        """About the largest eigenvalue of the inverse, once the matrix is scaled to a unit `diagonal`."""
        scale = np.sqrt(diagonal)
        probe, norm = np.cos(np.arange(self.size) ** 2.0), 1.0
        for _ in range(3):
            probe = self.solve(probe * (scale / max(np.sqrt(inner(probe, probe)), 1e-300))) * scale
            norm = np.sqrt(inner(probe, probe))
        return max(float(norm), 1 / self.smallest_share)


def inner(a: Array, b: Array) -> float:
    """A dot product that never wakes the BLAS threads, which would go on spinning beside ours."""
    return float(a.dot(b) if len(a) < 4096 else np.einsum("i,i", a, b))


def times(matrix: Array, vector: Array) -> Array:
    """A matrix times a vector, likewise."""
    return np.asarray(matrix.dot(vector) if matrix.size < 4096 else np.einsum("ij,j->i", matrix, vector))
