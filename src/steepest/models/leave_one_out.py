"""Ridge's leave-one-out errors for many alphas, from one eigendecomposition and one pass for leverages."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.kernels import passes, pool
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.factor import Factor
from steepest.kernels.losses import Loss
from steepest.models.setup import Setup
from steepest.solvers import wide
from steepest.solvers.gram import Gram

SIZE_LIMIT = 4000  # the lesser of rows and features
_CHUNK_CELLS = 1 << 16


class _Basis(NamedTuple):
    design: Design
    rotation: Array  # features to directions in which every alpha's matrix is diagonal
    leverages: Array  # (alphas, directions): each squared direction's part in a row's leverage
    weights: Array  # (alphas * targets, width)


def is_affordable(setup: Setup) -> bool:
    rows, features = setup.shape.rows, setup.design.width
    return features <= min(rows, SIZE_LIMIT) or (
        rows <= SIZE_LIMIT and (rows * features <= 1 << 24 or not setup.design.scattered)
    )


def _basis(setup: Setup, alphas: Array) -> _Basis:
    gram, width = Gram.of(setup.source, setup.design, setup.label_shift), setup.design.width
    # Factoring with the weakest penalty first keeps columns of very different sizes from drowning each other.
    matrix, penalised = gram.high[:width, :width].copy(), np.arange(width) > 0
    matrix[penalised, penalised] += alphas.min()
    matrix[0, 0] *= setup.recipe.intercept
    root = Factor(matrix).solve(np.eye(width), half=True).T
    sizes, vectors = np.linalg.eigh(root[:, 1:] @ root[:, 1:].T)
    rotation = np.ascontiguousarray(vectors.T @ root)
    shares = 1 / (1 + np.outer(alphas - alphas.min(), np.maximum(sizes, 0)))
    weights = ((gram.high[width:, :width] @ rotation.T)[None] * shares[:, None]) @ rotation
    weights[:, :, 0] += setup.label_shift
    return _Basis(setup.design, rotation, shares, weights.reshape(-1, width))


def _chunk_errors(rows: Block, basis: _Basis) -> Array:
    assert rows.labels is not None
    leverages = passes.mixed_squares(rows, basis.design, basis.rotation, basis.leverages)
    if rows.weights is not None:
        leverages *= rows.own(rows.weights)[:, None]
    errors = passes.predict(rows, basis.design, basis.weights).reshape(len(rows), len(basis.leverages), -1)
    np.subtract(rows.own(rows.labels).reshape(len(rows), 1, -1), errors, out=errors)
    errors /= np.maximum(1 - leverages, 1e-16)[:, :, None]
    return errors


def _chunks(block: Block, basis: _Basis) -> Iterator[Block]:
    step = max(256, _CHUNK_CELLS // len(basis.weights))
    return (block.stretch(at, min(at + step, len(block))) for at in range(0, len(block), step))


def _summed(rows: Block, errors: Array) -> Array:
    weights = np.ones(len(rows)) if rows.weights is None else rows.own(rows.weights)
    return np.asarray(np.einsum("i,iat->at", weights, np.square(errors, out=errors)))


def _block_sums(block: Block, basis: _Basis) -> Array:
    sums = pool.in_order(lambda rows: _summed(rows, _chunk_errors(rows, basis)), _chunks(block, basis))
    return sum(sums, np.zeros((len(basis.leverages), block.targets)))


def _wide_errors(setup: Setup, alphas: Array) -> Array:
    problem = replace(setup.problem(Loss("squared")), l2=np.zeros(setup.design.width))
    rows, labels, shares, _, _ = wide.centred(problem)
    sizes, vectors = np.linalg.eigh(rows @ rows.T)
    left = 1 / (1 + np.outer(setup.shape.weight / alphas, np.maximum(sizes, 0)))
    roots = np.sqrt(shares)
    # The intercept takes the direction of the weights' roots whole, whatever the penalty.
    vectors -= np.outer(roots, roots @ vectors) * setup.recipe.intercept
    residuals = np.einsum("ik,ak,kt->iat", vectors, left, vectors.T @ labels, optimize=True)
    divisors = (vectors**2 @ left.T) * roots[:, None]
    return np.asarray(
        np.divide(residuals, divisors[:, :, None], out=np.zeros_like(residuals), where=divisors[:, :, None] > 0)
    )


def errors(setup: Setup, alphas: Array) -> Array:
    """Each row's label minus its prediction by the ridge fit without it: (rows, alphas, targets)."""
    if setup.shape.rows < setup.design.width:
        return _wide_errors(setup, alphas)
    basis = _basis(setup, alphas)
    return np.concatenate([_chunk_errors(rows, basis) for block in setup.source for rows in _chunks(block, basis)])


def mean_squared_errors(setup: Setup, alphas: Array) -> Array:
    """The mean over the rows of weight times squared error: (alphas, targets)."""
    if setup.shape.rows < setup.design.width:
        return _summed(setup.source.sample(setup.shape.rows), _wide_errors(setup, alphas)) / setup.shape.rows
    return setup.source.reduce(partial(_block_sums, basis=_basis(setup, alphas))) / setup.shape.rows
