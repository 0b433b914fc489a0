"""The leading eigenvalues of a covariance, largest first, with a row for each one's vector."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from steepest import pool
from steepest.native import Array

Spectrum = tuple[Array, Array]

_GRADED = 1e6  # the ratio of variances from which small ones would drown in the rounding of large ones
_SUBSET_FROM = 400  # columns
_RESIDUAL = 1e-8
_LEAST_PASSES, _MOST_PASSES, _SMALL_GAIN = 6, 500, 2e-3
_BASIS_BLOCKS = 10
_BLAS_LOCK = pool.fork_safe_lock()


def of_matrix(covariance: Array, count: int) -> Spectrum:
    """At least `count` of them."""
    variances, size = covariance.diagonal(), len(covariance)
    if variances.max() > _GRADED * variances.min(where=variances > 0, initial=np.inf):
        return _of_graded(covariance)
    if size >= _SUBSET_FROM and 4 * count < size:
        from scipy.linalg import eigh

        values, vectors = eigh(covariance, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values[::-1], 0), vectors.T[::-1]


def _of_graded(covariance: Array) -> Spectrum:
    """Through the matrix's square root, which has twice the range, made in units that suit every column."""
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 0))
    units = np.where(spreads > 0, spreads, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(units, units))
    order = np.argsort(-spreads, kind="stable")
    root = (vectors * np.sqrt(np.maximum(values, 0))).T * spreads
    _, singular, turned = np.linalg.svd(root[:, order])
    return singular**2, turned[:, np.argsort(order)]


def of_rows(rows: Array, count: int) -> Spectrum:
    """All the values and `count` vectors of rows.T @ rows, from the products of the rows, which are few."""
    values, mixes = np.linalg.eigh(rows @ rows.T)
    values, mixes = np.maximum(values[::-1], 0), mixes.T[::-1]
    real = min(count, len(rows) - 1)  # centred rows add up to nothing
    if not values[real - 1] > values[0] / _GRADED:
        _, singular, vectors = np.linalg.svd(rows, full_matrices=False)
        return singular**2, vectors
    vectors = (mixes[:real] / np.sqrt(values[:real, None])) @ rows
    if count > real:
        values[real:] = 0
        vectors = np.vstack([vectors, _beside(vectors, np.random.default_rng(0).normal(size=(1, rows.shape[1])))])
    return values, vectors


def likeliest_rank(values: Array, rows: int) -> int:
    """How many of a whole spectrum stand above even noise, by Minka's approximation of the evidence."""
    size, values = len(values), np.maximum(values / (values[0] or 1), 1e-15)
    if size < 2:
        return 1
    evidence, prior, gaps, inverse_gaps = [], 0.0, 0.0, 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for rank in range(1, size):
            kept, last, noise = values[:rank], values[rank - 1], values[rank:].mean()
            half, pairs = (size - rank + 1) / 2, rank * (2 * size - rank - 1) / 2
            prior += math.lgamma(half) - half * math.log(math.pi) - math.log(2)
            gaps += np.log(last - values[rank:]).sum()
            inverse_gaps += np.log(1 / last - 1 / kept[:-1]).sum()
            curvature = gaps + inverse_gaps + (size - rank) * np.log(1 / noise - 1 / kept).sum()
            fit = -rows / 2 * (np.log(kept).sum() + (size - rank) * math.log(noise))
            evidence.append(prior + fit + (pairs + rank) / 2 * math.log(2 * math.pi / rows) - curvature / 2)
    return 1 + int(np.where(np.isfinite(evidence), evidence, -np.inf).argmax())


def _beside(basis: Array, vectors: Array) -> Array:
    """Orthonormal rows for what the vectors add to the basis."""
    for _ in range(2):
        vectors = vectors - (vectors @ basis.T) @ basis
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        vectors = vectors / np.where(lengths > 0, lengths, 1)[:, None]
        values, mixes = np.linalg.eigh(vectors @ vectors.T)
        kept = values > 1e-10
        vectors = (mixes[:, kept] / np.sqrt(values[kept])).T @ vectors
    return vectors


@contextmanager
def _quiet_blas() -> Iterator[None]:
    """BLAS threads that have been woken go on spinning, beside those of the next pass."""
    with _BLAS_LOCK, pool.blas().limit(limits=1):
        yield


class _Subspace:
    """An orthonormal basis, its products with the matrix, and the best guesses at eigenvectors within it."""

    def __init__(self, size: int, block: int) -> None:
        self._block, self._used = block, 0
        self._basis, self._images = np.empty((2, min(size, _BASIS_BLOCKS * block) + block, size))
        self._small = np.zeros((len(self._basis),) * 2)

    def add(self, new: Array, images: Array) -> tuple[Array, Array, Array]:
        """The leading values, their vectors and their residuals."""
        added = slice(self._used, end := self._used + len(new))
        self._basis[added], self._images[added], self._used = new, images, end
        self._small[added, :end] = images @ self._basis[:end].T
        values, mixes = np.linalg.eigh(self._small[:end, :end])
        is_full, block = end >= _BASIS_BLOCKS * self._block, self._block
        best = np.ascontiguousarray(mixes.T[::-1][: 3 * block if is_full else block])
        values = np.maximum(values[::-1][: len(best)], 0)
        vectors, images = best @ self._basis[:end], best @ self._images[:end]
        if is_full:
            self._used = kept = len(best)
            self._basis[:kept], self._images[:kept], self._small[:kept, :kept] = (vectors, images, np.diag(values))
        return values[:block], vectors[:block], images[:block] - values[:block, None] * vectors[:block]

    def beyond(self, vectors: Array) -> Array:
        return _beside(self._basis[: self._used], vectors)


def of_operator(times: Callable[[Array], Array], size: int, count: int, seed: int, settle: bool) -> Spectrum:
    """`count` of them by block Lanczos, where `times` multiplies rows by the matrix in one pass.

    With `settle`, vectors whose values are all but equal may stay mixed, once they gain next to nothing.
    """
    block, captured = min(size, (count + 10) & -8), 0.0
    subspace, wanted = _Subspace(size, block), np.random.default_rng(seed).normal(size=(block, size))
    for passes in range(1, _MOST_PASSES + 1):
        with _quiet_blas():
            new = subspace.beyond(wanted)
        if not len(new):
            break
        images = times(new)
        with _quiet_blas():
            values, vectors, residuals = subspace.add(new, images)
        is_open = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) > _RESIDUAL * values + 1e-14 * values[0]
        gain, captured, wanted = values[:count].sum() - captured, values[:count].sum(), residuals[is_open]
        stalled = settle and passes >= _LEAST_PASSES and gain <= _SMALL_GAIN * count * values[count - 1]
        if stalled or not is_open[:count].any():
            break
    return values[:count], vectors[:count]
