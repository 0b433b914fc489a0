"""The dual (kernel) form, for more features than rows.

Under an even L2 penalty the optimum is a mix of the rows, w = X'a. For least squares, a solves (X X' + ridge) a = y.
Other losses are minimised over a Cholesky factor of X X', which has a feature for each row.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steepest.data import Block, Design, MemorySource
from steepest.native import Array, Cholesky, times
from steepest.objective import EPSILON, Penalty, Problem, passes, require_finite
from steepest.solvers.result import History, Outcome, Solution

_SPAN_CELLS, _SPAN_ROWS = 1 << 22, 400  # past these, a copy of the rows or their products cost more than they save
_FAR_WIDER = 100  # features for each row, at which a larger copy pays
_WELL_CONDITIONED = 1e5  # up to this condition number of X X', Cholesky keeps ten digits; past it the SVD is needed


def _all_rows(problem: Problem) -> tuple[Block, Array]:
    """The rows, and their shifted features as a matrix of our own."""
    block = problem.source.sample(problem.source.shape.rows)
    return block, (passes.written_out if problem.design.sparse else passes.expand)(block, problem.design)


def products(rows: Array) -> Array:
    """Of every two rows."""
    kernel = passes.products_of(Block(rows.shape[1], rows.T), Design.unshifted(len(rows)))[1:, 1:]
    require_finite(kernel.trace())
    return kernel


def mixed(rows: Array, mixes: Array) -> Array:
    """For each row of `mixes`, that weighted sum of the rows."""
    return passes.times_rows(rows.T, mixes).T.copy()


class RowSpan:
    """Features, one for each row, that have the same products as the rows themselves."""

    def __init__(self, kernel: Array) -> None:
        self._factor = Cholesky(kernel)
        self.features = self._factor.solve(kernel, half=True)

    def weights(self, predictions: Array) -> Array:
        """Of the features, for each row of what a mix of the rows predicts."""
        return self._factor.solve(predictions, half=True)

    def mixes(self, weights: Array) -> Array:
        """The weighted sums of the rows that predict as these weights of the features do."""
        return self._factor.solve(np.einsum("ij,kj->ki", self.features, weights))


def in_row_span(problem: Problem, start: Array | None) -> tuple[Problem, Array | None, Callable[[Array], Array]] | None:
    """Under an L2 penalty the optimum is a mix of the rows, so a feature for each row is enough.

    Gives that smaller problem, its start and the way back from its unknowns, where this is worth a copy of the rows.
    """
    count, width, l2 = problem.source.shape.rows, problem.design.width, problem.penalty.l2
    most_cells = _SPAN_CELLS * (4 if width > _FAR_WIDER * count else 1)
    if width < max(3 * count, 200) or count * width > most_cells or count > _SPAN_ROWS or problem.gram or problem.prior:
        return None
    if not (problem.penalty.is_smooth and l2[1:width].all()):
        return None
    # In these units the penalty is the same for every feature.
    (block, rows), units = _all_rows(problem), np.sqrt(l2[1] / l2[1:width])
    rows *= units
    span = RowSpan(products(rows))
    source = MemorySource.of(Block(count, span.features, labels=block.labels, weights=block.weights))
    small = replace(problem, source=source, design=Design.unshifted(count), penalty=Penalty(np.r_[0, [l2[1]] * count]))

    def back(x: Array) -> Array:
        weights = small.weights_of(x)
        mixes = span.mixes(weights[:, 1:])
        return np.append(np.column_stack([weights[:, 0], mixed(rows, mixes) * units]), x[small.count :])

    if start is not None:
        weights = problem.weights_of(start)
        own = span.weights(passes.times_rows(rows, weights[:, 1:] / units).T)
        start = np.append(np.column_stack([weights[:, 0], own]), start[problem.count :])
    return small, start, back


def centred(problem: Problem) -> tuple[Array, Array, Array, Array, Array]:
    """Features and labels minus their means, times the root of each row's share; the shares; the means."""
    block, rows = _all_rows(problem)
    labels, shares = block.y.reshape(len(block), -1).astype(np.float64), block.row_weights / block.row_weights.sum()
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
    ridge = float(problem.penalty.l2.max() / 2)
    units = np.sqrt(2 * ridge / problem.penalty.l2[1:]) if ridge else np.ones(design.width - 1)
    if (units != 1).any():
        rows *= units
    coefficients = _smallest(rows, labels, ridge, np.sqrt(shares) * problem.intercept)
    residuals = labels.T - [times(rows, own) for own in coefficients]
    losses = np.array([(labels**2).sum(), (residuals**2).sum() + ridge * (coefficients**2).sum()])
    coefficients *= units
    weights = np.column_stack([label_means - times(coefficients, row_means), coefficients])
    return Solution(design, weights, Outcome("converged", "dual"), History(losses), "exact")


def _smallest(rows: Array, labels: Array, ridge: float, centring: Array) -> Array:
    """For each column of labels, the smallest w that minimises |rows w - label|^2 + ridge |w|^2."""
    kernel = products(rows)
    # Centred rows add up to nothing. The labels have no part in that direction, so any value can fill it.
    kernel = kernel + np.outer(centring, centring * kernel.diagonal().mean()) + ridge * np.eye(len(rows))
    factor = Cholesky(kernel)
    if not len(factor.dependent) and factor.inverse_norm(kernel.diagonal()) < _WELL_CONDITIONED:
        return mixed(rows, factor.solve(labels.T))
    left, sizes, right = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > sizes[0] * EPSILON * 8 * np.sqrt(max(rows.shape))
    return np.asarray((labels.T @ left[:, kept]) * (sizes[kept] / (sizes[kept] ** 2 + ridge)) @ right[kept])
