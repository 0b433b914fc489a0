"""More features than rows: working with the products of the rows instead."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steepest.kernels import passes, precise
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.factor import Factor, times
from steepest.kernels.passes import Products
from steepest.solvers.gram import EPSILON
from steepest.solvers.loop import History, Outcome
from steepest.solvers.problem import Problem, Solution, require_finite
from steepest.sources.memory import MemorySource
from steepest.sources.source import Source

_SPAN_CELLS = 1 << 22


def _all_rows(problem: Problem) -> tuple[Block, Array]:
    """The rows, and their shifted features as a matrix of our own."""
    design, block = problem.design, problem.source.sample(problem.source.shape.rows)
    if not design.scattered:
        return block, passes.expand(block, design)
    rows = np.asarray(precise.written_out(block, design).dense)
    rows[:, : design.dense] -= design.shift
    return block, rows


def _products(rows: Array) -> Array:
    """Of every two rows."""
    design = Design.unshifted(len(rows))
    kernel: Array = passes.add_up(Block(rows.shape[1], rows.T), design, Products.full(design)).head[0, 1:, 1:]
    require_finite(kernel.trace())
    return kernel


def _mixed(rows: Array, mixes: Array) -> Array:
    """For each row of `mixes`, that weighted sum of the rows."""
    weights = np.column_stack([np.zeros(len(mixes)), mixes])
    return passes.predict(Block(rows.shape[1], rows.T), Design.unshifted(len(rows)), weights).T.copy()


def in_row_span(problem: Problem) -> tuple[Problem, Callable[[Array], Array]] | None:
    """Under an even L2 penalty the optimum is a mix of the rows, so a feature for each row is enough.

    Gives that smaller problem and the way back from its unknowns, where this is worth a copy of the rows.
    """
    count, width, l2 = problem.source.shape.rows, problem.design.width, problem.l2
    if (
        problem.kinked
        or problem.summarised
        or width < max(3 * count, 200)
        or count * width > _SPAN_CELLS
        or count > 400
    ):
        return None
    if not l2[1] or (l2[1:] != l2[1]).any():
        return None
    block, rows = _all_rows(problem)
    kernel = _products(rows)
    factor = Factor(kernel)
    features = factor.solve(kernel, half=True)
    source: Source[Block] = MemorySource([Block(count, features, labels=block.labels, weights=block.weights)])
    small = replace(problem, source=source, design=Design.unshifted(count), l2=l2[: 1 + count])

    def back(x: Array) -> Array:
        weights = small.weights_of(x)
        mixes = factor.solve(np.einsum("ij,kj->ki", features, weights[:, 1:]))
        return np.append(np.column_stack([weights[:, 0], _mixed(rows, mixes)]), x[small.count :])

    return small, back


def centred(problem: Problem) -> tuple[Array, Array, Array, Array, Array]:
    """Features and labels minus their means, times the root of each row's share; the shares; the means."""
    block, rows = _all_rows(problem)
    assert block.labels is not None
    labels = block.labels.reshape(len(block), -1).astype(np.float64)
    shares = np.ones(len(block)) if block.weights is None else block.weights.astype(np.float64)
    shares /= shares.sum()
    row_means, label_means = (times(a.T, shares) * problem.intercept for a in (rows, labels))
    rows -= row_means
    labels = (labels - label_means) * np.sqrt(shares)[:, None]
    rows *= np.sqrt(shares)[:, None]
    require_finite(labels)
    return rows, labels, shares, row_means, label_means


def solve(problem: Problem) -> Solution:
    """The problem's penalty must be zero or cover every feature."""
    design = problem.design
    rows, labels, shares, row_means, label_means = centred(problem)
    # In these units the penalty is the same for every feature.
    ridge = float(problem.l2.max() / 2)
    units = np.sqrt(2 * ridge / problem.l2[1:]) if ridge else np.ones(design.width - 1)
    if (units != 1).any():
        rows *= units
    slopes = _smallest(rows, labels, ridge, np.sqrt(shares) * problem.intercept)
    residuals = labels.T - [times(rows, own) for own in slopes]
    losses = np.array([(labels**2).sum(), (residuals**2).sum() + ridge * (slopes**2).sum()])
    slopes *= units
    weights = np.column_stack([label_means - times(slopes, row_means), slopes])
    sentence = "The normal equation gave the exact optimum."
    if not problem.penalised:
        sentence = "There are more features than rows, so many fits are equally good; this is the least-norm one."
    return Solution(weights, Outcome("converged", sentence), History(losses), "exact")


def _smallest(rows: Array, labels: Array, ridge: float, centring: Array) -> Array:
    """For each column of labels, the smallest w that minimises |rows w - label|^2 + ridge |w|^2."""
    kernel = _products(rows)
    # Centred rows add up to nothing. The labels have no part in that direction, so any value can fill it.
    kernel = kernel + np.outer(centring, centring * kernel.diagonal().mean()) + ridge * np.eye(len(rows))
    factor = Factor(kernel)
    if not len(factor.dependent) and factor.inverse_norm(kernel.diagonal()) < 1e5:
        return _mixed(rows, factor.solve(labels.T))
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > sizes[0] * EPSILON * 8 * np.sqrt(max(rows.shape))
    slopes: Array = (labels.T @ left[:, kept]) * (sizes[kept] / (sizes[kept] ** 2 + ridge)) @ right[kept]
    return slopes
