"""Ridge's leave-one-out errors for many alphas, from one eigendecomposition and one pass for leverages."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest import pool
from steepest.data import Block, Design
from steepest.linear.setup import Setup
from steepest.native import Array, Cholesky
from steepest.objective import EPSILON, Gram, passes
from steepest.solvers import dual, inverted

SIZE_LIMIT = 4000  # the lesser of rows and features
_CHUNK_CELLS = 1 << 16


class _Basis(NamedTuple):
    design: Design
    rotation: Array  # features to directions in which every alpha's matrix is diagonal
    leverages: Array  # (alphas, directions): each squared direction's part in a row's leverage
    weights: Array  # (alphas * targets, width)


def is_affordable(setup: Setup) -> bool:
    rows, features = setup.shape.rows, setup.design.width
    can_be_dense = rows * features <= 1 << 24 or not setup.design.sparse
    return features <= min(rows, SIZE_LIMIT) or (rows <= SIZE_LIMIT and can_be_dense)


def _basis(setup: Setup, alphas: Array) -> _Basis:
    gram, width = Gram.of(setup.source, setup.design, setup.label_shift), setup.design.width
    # Factoring with the weakest penalty first keeps columns of very different sizes from drowning each other.
    matrix, penalised = gram.high[:width, :width].copy(), np.arange(width) > 0
    matrix[penalised, penalised] += alphas.min()
    matrix[0, 0] *= setup.spec.intercept
    root = Cholesky(matrix).solve(np.eye(width), half=True).T
    sizes, vectors = np.linalg.eigh(root[:, 1:] @ root[:, 1:].T)
    rotation = np.ascontiguousarray(vectors.T @ root)
    shares = 1 / (1 + np.outer(alphas - alphas.min(), np.maximum(sizes, 0)))
    weights = ((gram.high[width:, :width] @ rotation.T)[None] * shares[:, None]) @ rotation
    weights[:, :, 0] += setup.label_shift
    return _Basis(setup.design, rotation, shares, weights.reshape(-1, width))


def _chunk_errors(rows: Block, basis: _Basis) -> Array:
    leverages = passes.mixed_squares(rows, basis.design, basis.rotation, basis.leverages)
    if rows.weights is not None:
        leverages *= rows.row_weights[:, None]
    errors = passes.predict(rows, basis.design, basis.weights).reshape(len(rows), len(basis.leverages), -1)
    np.subtract(rows.y.reshape(len(rows), 1, -1), errors, out=errors)
    errors /= np.maximum(1 - leverages, EPSILON / 2)[:, :, None]
    return errors


def _wide_errors(setup: Setup, alphas: Array) -> Array:
    problem = setup.problem(setup.spec.loss).unpenalised()
    rows, labels, shares, _, _ = dual.centred(problem)
    sizes, vectors = np.linalg.eigh(rows @ rows.T)
    left = 1 / (1 + np.outer(setup.shape.weight / alphas, np.maximum(sizes, 0)))
    roots = np.sqrt(shares)
    # The intercept takes the direction of the weights' roots whole, whatever the penalty.
    vectors -= np.outer(roots, roots @ vectors) * setup.spec.intercept
    residuals = np.einsum("ik,ak,kt->iat", vectors, left, vectors.T @ labels, optimize=True)
    divisors = (vectors**2 @ left.T) * roots[:, None]
    return np.asarray(residuals * inverted(divisors)[:, :, None])


def errors(setup: Setup, alphas: Array) -> Array:
    """Each row's label minus its prediction by the ridge fit without it: (rows, alphas, targets)."""
    return np.concatenate(_by_chunk(setup, alphas, lambda rows, errors: errors))


def mean_squared_errors(setup: Setup, alphas: Array) -> Array:
    """The mean over the rows of weight times squared error: (alphas, targets)."""
    sums = _by_chunk(setup, alphas, lambda rows, own: np.einsum("i,iat->at", rows.row_weights, np.square(own, out=own)))
    return np.asarray(sum(sums) / setup.shape.rows)


def _by_chunk(setup: Setup, alphas: Array, work: Callable[[Block, Array], Array]) -> list[Array]:
    """`work(rows, their errors)` for a few rows at a time."""
    if setup.shape.rows < setup.design.width:
        return [work(setup.source.sample(setup.shape.rows), _wide_errors(setup, alphas))]
    basis = _basis(setup, alphas)

    def of_block(block: Block) -> list[Array]:
        chunks = block.stretches(max(256, _CHUNK_CELLS // len(basis.weights))) if len(block) else []
        return list(pool.in_order(lambda rows: work(rows, _chunk_errors(rows, basis)), chunks))

    return setup.source.reduce(of_block)
