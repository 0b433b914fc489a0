"""The leading eigenvalues of a covariance, largest first, with a row for each one's vector."""

from collections.abc import Callable

import numpy as np

from steepest.kernels.block import Array

Spectrum = tuple[Array, Array]

_GRADED = 1e6  # the ratio of variances from which small ones would drown in the rounding of large ones
_SUBSET_FROM = 400  # columns
_RESIDUAL = 1e-8
_LEAST_PASSES, _MOST_PASSES, _SMALL_GAIN = 6, 500, 2e-3
_BASIS_BLOCKS = 10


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
    """Through a square root of the matrix, which has twice the range, made in units that suit every column."""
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
        vectors = np.vstack(
            [vectors, _beside(vectors, np.random.default_rng(0).normal(size=(1, rows.shape[1])))]
        )
    return values, vectors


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


def of_operator(times: Callable[[Array], Array], size: int, count: int, seed: int, settle: bool) -> Spectrum:
    """`count` of them by block Lanczos, where `times` multiplies rows by the matrix in one pass over the data.

    With `settle`, vectors whose values are all but equal may stay mixed, once they gain next to nothing.
    """
    block = min(size, (count + 7) & -4)
    basis, images, small = np.zeros((0, size)), np.zeros((0, size)), np.zeros((0, 0))
    new, captured = _beside(basis, np.random.default_rng(seed).normal(size=(block, size))), 0.0
    for passes in range(1, _MOST_PASSES + 1):
        known = len(basis)
        basis, images = np.vstack([basis, new]), np.vstack([images, times(new)])
        small = np.pad(small, (0, len(new)))
        small[known:] = images[known:] @ basis.T
        values, mixes = np.linalg.eigh(small)
        values, mixes = np.maximum(values[::-1], 0), np.ascontiguousarray(mixes.T[::-1])
        vectors = mixes[:block] @ basis
        residuals = mixes[:block] @ images - values[:block, None] * vectors
        allowed = _RESIDUAL * values[:block] + 1e-14 * values[0]
        open_ = np.sqrt(np.einsum("ij,ij->i", residuals, residuals)) > allowed
        gain, captured = values[:count].sum() - captured, values[:count].sum()
        stalled = settle and passes >= _LEAST_PASSES and gain <= _SMALL_GAIN * count * values[count - 1]
        if stalled or not open_[:count].any():
            break
        if len(basis) >= _BASIS_BLOCKS * block:
            best = mixes[: 3 * block]
            basis, images, small = best @ basis, best @ images, np.diag(values[: len(best)])
        if not len(new := _beside(basis, residuals[open_])):
            break
    return values[:count], vectors[:count]
