"""The normal equation, for: minimise sum(weight * (y - X w)**2) + sum(ridge * w**2).

It pays for more digits only where they are in doubt. Small problems are summed and solved in double-double. Others
are summed in floats and solved by Cholesky, whose factor gives an estimate of the error. If that is too large,
iterative refinement with double-double residuals mends the weights, and where even that cannot work, the rows are
summed again in double-double. Large float32 tables first try float32 products.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.data import Design
from steepest.errors import InputError, NotFiniteError
from steepest.native import Array, Cholesky, Pair, double_double
from steepest.objective import EPSILON, SINGLE_EPSILON, Gram, Problem, passes, residual_products, sweep_out
from steepest.solvers import collinear
from steepest.solvers.collinear import DEPENDENT
from steepest.solvers.result import History, Outcome, Solution

_ALWAYS_PRECISE = 300_000  # rows times columns squared
_GOOD_ENOUGH = 1e-13  # the relative error in standardised weights that needs no refinement
_REFINABLE = 1e-4  # the most such error that six rounds of refinement remove
_REFINED = 1e-18  # the error at which they stop: two digits past a float's, which the intercept may need
_MERE_ROUNDING = 1e-2  # of what the others leave of a column: if the data's rounding is as large, floats cannot tell
_SINGLE_WIDTH, _SINGLE_WORK = 400, 2e9  # float32 columns, and rows times their square, past which products are the cost
_SINGLE_ENOUGH = 1e-5  # the estimate of their error that is accepted; the error itself is about a tenth of it
_SINGLE_UNDERFLOW = 1e-25  # a mean square whose float32 products may have vanished
_UNDERFLOW = 1e-130  # a column that varies by less has squares that vanish


class Answer(NamedTuple):
    weights: Pair  # (targets, width), for the labels minus their origins
    null: Array | None  # weights that predict nothing


class _FloatSolve:
    """The normal equation in floats, with an estimate of how wrong it is."""

    def __init__(self, gram: Gram, ridge: Array, intercept: bool) -> None:
        matrix, width = gram.high, gram.width
        squares = matrix.diagonal()[:width].copy()
        # The matrix can be large, so it is penalised in place and put back.
        diagonal = np.einsum("ii->i", matrix)[:width]
        diagonal += ridge
        diagonal[0] *= intercept
        try:
            self.factor = factor = Cholesky(matrix, DEPENDENT, width)
        finally:
            diagonal[:] = squares
        self.weights = factor.solve(matrix[width:, :width])
        self.error = EPSILON * factor.inverse_norm(squares + ridge)
        noise = gram.data_noise()[:width]
        if (noise * factor.inverses**2).max() * width > _MERE_ROUNDING:
            self.error = np.inf  # a column may be nothing but rounding, which takes more digits to tell
        self.null = None
        if len(factor.dependent) > (not intercept):
            self.null = collinear.null_of_factor(factor, matrix, noise)[0 if intercept else 1 :]


def regress(gram: Gram, ridge: Array, intercept: bool) -> tuple[Pair, Array, Array]:
    """The summary with its features swept out in double-double, which were independent, and its noise."""
    high, low = gram.high.copy(), gram.pair[1].copy()
    if ridge.any():
        places = np.arange(gram.width)
        penalised = double_double.add((high[places, places], low[places, places]), (ridge, 0.0))
        high[places, places], low[places, places] = penalised
    noise = gram.data_noise() + 8 * EPSILON * gram.rough
    swept = sweep_out((high, low), np.arange(0 if intercept else 1, gram.width), noise)
    return (high, low), swept[: gram.width], noise[: gram.width]


def _precise_solve(gram: Gram, ridge: Array, intercept: bool) -> Answer:
    (high, low), swept, noise = regress(gram, ridge, intercept)
    width = gram.width
    weights = high[:width, width:].T * swept, low[:width, width:].T * swept
    if swept[1:].all():
        return Answer(weights, None)
    dependent = 1 + np.flatnonzero(~swept[1:])
    regressions = high[:width, dependent].T * swept
    return Answer(weights, collinear.null_vectors(dependent, regressions, gram.high.diagonal()[:width], noise))


def _refined(problem: Problem, gram: Gram, rough: _FloatSolve, ridge: Array) -> Pair:
    weights: Pair = rough.weights, np.zeros_like(rough.weights)
    scale, label_shift = np.sqrt(gram.high.diagonal()[: gram.width]), gram.origins[gram.width :]
    for _ in range(6):
        work = partial(residual_products, design=problem.design, label_shift=label_shift, weights=weights)
        products = problem.source.reduce(work, double_double.add)
        pull = double_double.subtract(products, double_double.multiply(weights, (ridge, 0.0)))
        step = rough.factor.solve(pull[0])
        weights = double_double.add(weights, (step, 0.0))
        if rough.error * np.abs(step * scale).max() <= _REFINED * np.abs(weights[0] * scale).max():
            break
    return weights


def solve(problem: Problem, label_shift: Array) -> Solution:
    source, design = problem.source, problem.design
    ridge = problem.penalty.l2 * (problem.total_weight / 2)
    is_single = len(source.shape.singles) == design.width - 1 and design.terms is None
    is_large = is_single and design.width > _SINGLE_WIDTH and source.shape.rows * design.width**2 > _SINGLE_WORK
    if is_large and (found := _in_single(problem, label_shift, ridge)):
        return found
    if not _is_small(problem):
        gram = Gram.of(source, design, label_shift)
        rough = _FloatSolve(gram, ridge, problem.intercept)
        null = rough.null
        if rough.error < _REFINABLE and (null is None or collinear.holds_on_rows(null, gram, source, design)):
            weights = rough.weights, np.zeros_like(rough.weights)
            if rough.error > (_SINGLE_ENOUGH / 1e4 if is_large else _GOOD_ENOUGH):
                weights = _refined(problem, gram, rough, ridge)
            return _solution(Answer(weights, rough.null), gram, problem)
    gram = Gram.of(source, design, label_shift, exact=True)
    return _solution(_precise_solve(gram, ridge, problem.intercept), gram, problem)


def _in_single(problem: Problem, label_shift: Array, ridge: Array) -> Solution | None:
    """From float32 products, which take half the time, if they leave the weights about the digits that the data has."""
    try:
        gram = Gram.of(problem.source, problem.design, label_shift, single=True)
    except NotFiniteError:
        return None
    rough = _FloatSolve(gram, ridge, problem.intercept)
    is_in_range = gram.high.diagonal().min() > _SINGLE_UNDERFLOW * problem.source.shape.rows
    if rough.null is not None or not (is_in_range and rough.error * SINGLE_EPSILON / EPSILON <= _SINGLE_ENOUGH):
        return None
    return _solution(Answer((rough.weights, np.zeros_like(rough.weights)), None), gram, problem)


def _is_small(problem: Problem) -> bool:
    width = problem.design.width + 1
    return max(problem.source.shape.rows, 2 * width) * width * width <= _ALWAYS_PRECISE


def absorb(problem: Problem, label_shift: Array, earlier: Gram | None) -> Gram:
    """Add the problem's rows to a summary. They will not come again, so decide now how many digits they need."""
    design = problem.design

    def merged(exact: bool) -> Gram:
        new = Gram.of(problem.source, design, label_shift, exact)
        total = new if earlier is None else earlier + new
        return total.about(_centres(total, design)) if problem.intercept and total.weight else total

    if not _is_small(problem):
        gram = merged(exact=False)
        rough = _FloatSolve(gram, problem.penalty.l2 * (problem.total_weight / 2), problem.intercept)
        # Levels always add up to the intercept, and their counts are exact; other dependence needs digits.
        dependent = rough.factor.dependent
        doubtful = (dependent > 0) & (dependent <= design.dense) & (gram.high.diagonal()[dependent] > 0)
        if rough.error <= _GOOD_ENOUGH * (1e3 if design.sparse else 1) and not doubtful.any():
            return gram
    return merged(exact=True)


def _centres(gram: Gram, design: Design) -> Array:
    """Origins that follow the stream: a column moves to its mean once that is far from where it was."""
    means = gram.means
    far = 2 * means**2 > gram.high.diagonal() / gram.weight
    far[0] = far[1 + design.dense : gram.width] = False
    return np.where(far, gram.origins + means, gram.origins)


def solve_summary(gram: Gram, problem: Problem) -> Solution:
    """The solution from a summary alone. The problem gives the design and the penalty on the mean loss."""
    ridge = problem.penalty.l2 * (gram.weight / 2)
    if gram.width > 64:
        rough = _FloatSolve(gram, ridge, problem.intercept)
        if rough.error <= _GOOD_ENOUGH and rough.null is None:
            return _solution(Answer((rough.weights, np.zeros_like(rough.weights)), None), gram, problem)
    return _solution(_precise_solve(gram, ridge, problem.intercept), gram, problem)


def _solution(answer: Answer, gram: Gram, problem: Problem) -> Solution:
    (high, low), null = answer
    groups: list[list[int]] = []
    if null is not None:
        _refuse_underflow(gram, problem)
        step = collinear.least_norm_step(high, null, problem.design)
        step[collinear.spoils_fit(step, gram)] = 0
        high, low = double_double.add((high, low), (step, 0.0))
        groups = collinear.groups(null)
    # At the optimum, what the weights gain is their product with the right-hand sides.
    gained = np.einsum("ij,ij->i", high, gram.high[gram.width :, : gram.width])
    end = np.maximum(gram.high.diagonal()[gram.width :] - gained, 0).sum()
    squares, sums = gram.high.diagonal()[gram.width :], gram.high[0, gram.width :]
    start = (squares - sums * sums * (problem.intercept / gram.weight)).sum()
    high, low = np.ascontiguousarray(high), np.ascontiguousarray(low)
    high[:, 0], error = double_double.two_sum(high[:, 0], gram.origins[gram.width :])
    low[:, 0] += error
    history = History(np.array([start, end]) / gram.weight)
    return Solution(
        problem.design, high, Outcome("converged", "normal"), history, "exact", low=low, collinear=groups, summary=gram
    )


def _refuse_underflow(gram: Gram, problem: Problem) -> None:
    """A column whose squares vanish would pass for a constant one."""
    design: Design = problem.design
    vanishing = gram.high.diagonal()[1 : 1 + design.dense] < (_UNDERFLOW / 1e10) ** 2
    if vanishing.any() and problem.source.shape.rows:
        low, high = passes.ranges(problem.source, design)
        tiny = np.flatnonzero(vanishing & (high > low) & (high - low < _UNDERFLOW))
        if len(tiny):
            raise InputError(f"Feature {tiny[0]} varies by less than {_UNDERFLOW:g}, too little to square. Rescale it.")
