"""Least squares and ridge with more features than rows: the normal equation of the rows."""

import numpy as np

from steepest.kernels import passes, precise
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.factor import Factor, times
from steepest.kernels.passes import Products
from steepest.solvers.gram import EPSILON
from steepest.solvers.loop import History, Outcome
from steepest.solvers.problem import Problem, Solution, require_finite


def centred(problem: Problem) -> tuple[Array, Array, Array, Array, Array]:
    """Features and labels minus their means, times the root of each row's share; the shares; the means."""
    design, block = problem.design, problem.source.sample(problem.source.shape.rows)
    assert block.labels is not None
    if design.scattered:
        rows = np.asarray(precise.written_out(block, design).dense)
        rows[:, : design.dense] -= design.shift
    else:
        rows = passes.expand(block, design)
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
    # In these units the penalty is the plain sum of squares.
    units = np.sqrt(2 / problem.l2[1:]) if problem.penalised else np.ones(design.width - 1)
    rows *= units
    slopes = _smallest(rows, labels, float(problem.penalised), np.sqrt(shares) * problem.intercept)
    residuals = labels.T - [times(rows, own) for own in slopes]
    losses = np.array([(labels**2).sum(), (residuals**2).sum() + problem.penalised * (slopes**2).sum()])
    slopes *= units
    weights = np.column_stack([label_means - times(slopes, row_means), slopes])
    sentence = "The normal equation gave the exact optimum."
    if not problem.penalised:
        sentence = (
            "There are more features than rows, so many fits are equally good; this is the least-norm one."
        )
    return Solution(weights, Outcome("converged", sentence), History(losses), "exact")


def _smallest(rows: Array, labels: Array, ridge: float, centring: Array) -> Array:
    """For each column of labels, the smallest w that minimises |rows w - label|^2 + ridge |w|^2."""
    columns, design = Block(rows.shape[1], rows.T), Design.unshifted(len(rows))
    kernel = passes.add_up(columns, design, Products.full(design)).head[0, 1:, 1:]
    require_finite(kernel.trace())
    # Centred rows add up to nothing. The labels have no part in that direction, so any value can fill it.
    kernel = kernel + np.outer(centring, centring * kernel.diagonal().mean()) + ridge * np.eye(len(rows))
    factor = Factor(kernel)
    if not len(factor.dependent) and factor.inverse_norm(kernel.diagonal()) < 1e5:
        mixes = factor.solve(labels.T)
        return passes.predict(columns, design, np.column_stack([np.zeros(len(mixes)), mixes])).T.copy()
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > sizes[0] * EPSILON * 8 * np.sqrt(max(rows.shape))
    slopes: Array = (labels.T @ left[:, kept]) * (sizes[kept] / (sizes[kept] ** 2 + ridge)) @ right[kept]
    return slopes
