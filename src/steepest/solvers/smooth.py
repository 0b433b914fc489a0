"""The optimum of a smooth loss plus a penalty: where to start, and which of Newton's methods to run.

On many rows, the start and the first Hessian come from a subsample, and all the rows decide convergence.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from steepest.native import Array
from steepest.objective import Gram, Problem, QuantileLoss, SquaredLoss, require_finite
from steepest.solvers import lasso
from steepest.solvers.coordinate import ProximalNewton
from steepest.solvers.lasso import LassoPath
from steepest.solvers.newton import Newton
from steepest.solvers.preconditioner import HEAD_LIMIT, Preconditioner, preconditioner_at, richest_plan
from steepest.solvers.quadratic import ONCE
from steepest.solvers.result import LEAST_SCALE, TINY, Outcome, Solution, Tolerance, Watch, iterate

_SUBSAMPLED_FROM = 20_000  # rows; on fewer, a pass costs little more than its set-up
_ROWS_PER_WEIGHT = 30  # at which a subsample's Hessian is within about a fifth of the true one
_SAMPLE_SHARE, _SAMPLE_CELLS = 24, 1 << 23  # a larger one still pays, up to a 24th of the rows and what fits in cache
_WORTH_IT = 5  # a subsample must have at most a fifth of the rows, and its Hessian cost at most five full passes
_NOISE = 0.02  # of the loss per row and weight: going on past this would fit the subsample's noise
_EXACT = 1e-17  # of what the best single feature gains
_ROUGH, _ROUGHER = 1e-3, 1e-2  # how near the optimal weights a start from a subsample, or from another loss, must be


def descend(
    problem: Problem, x: Array, tolerance: Tolerance, limit: int, preconditioner: Preconditioner | None = None,
    floor: Array | float = 0.0, watch: Watch | None = None,
) -> Solution:  # fmt: skip
    """`floor` is added to the Hessian's diagonal, for losses that are flat on most rows."""
    losses: list[float] = []
    if problem.gram and not problem.penalty.is_smooth and watch is None and (found := _from_summary(problem, x)):
        return found
    if lasso.suits(problem):
        losses = iterate(path := LassoPath(problem, x), limit, watch)
        gaps = tuple(gap() for gap in path.found.gaps)
        return Solution.of(problem, path.x, Outcome.of(path.converged), losses, "coordinate", gaps=gaps)
    if not problem.penalty.is_smooth:
        proximal = ProximalNewton(problem, x, tolerance, floor)
        losses, x = iterate(proximal, limit, watch), proximal.x
        if not proximal.too_wide:
            return Solution.of(problem, x, Outcome.of(proximal.converged), losses, "coordinate")
    newton = Newton(problem, x, tolerance, preconditioner, floor)
    return newton.solution(iterate(newton, limit, watch, losses))


def _from_summary(problem: Problem, given: Array) -> Solution | None:
    """With a Gram matrix, the quadratic model is the objective itself."""
    gram, start = cast(Gram, problem.gram), given if given[1:].any() else None
    products, sides = gram.high[:-1, :-1], gram.high[-1, :-1]
    (x,), settled = lasso.from_products(products, sides, problem.penalty, ONCE, problem.intercept, start, _EXACT, True)
    x[0] += gram.origins[-1]
    first = (gram.high[-1, -1] - sides[0] ** 2 * problem.intercept / gram.weight) / gram.weight
    losses = [max(first, 0.0) if start is None else problem.at(start).value, problem.at(x).value]
    require_finite(losses[1])
    return Solution.of(problem, x, Outcome.of(True), losses, "coordinate") if settled else None


def _subsampled(problem: Problem) -> Problem | None:
    """The problem on enough of its rows to give a good start and a good Hessian, if that is few of them."""
    shape = problem.source.shape
    if shape.rows < _SUBSAMPLED_FROM or problem.gram or problem.prior:
        return None
    if problem.design.sparse or problem.count > HEAD_LIMIT:
        return None
    needed = float(_ROWS_PER_WEIGHT * problem.design.width)
    if problem.loss.likelihood and problem.loss.probabilistic:  # the rarest class holds the information
        shares = problem.label_means
        needed = min(needed / max(min(shares.min(), 1 - shares.max()) * 2, TINY), shape.rows)
    rows = int(max(needed, min(shape.rows // _SAMPLE_SHARE, _SAMPLE_CELLS // max(shape.dense_width, 1))))
    if rows > shape.rows / _WORTH_IT or richest_plan(problem).cost * rows / shape.rows > _WORTH_IT:
        return None
    part = replace(problem, source=problem.source.thinned(rows, run=16).keep())
    return part if part.total_weight > 0 else None


def initialise(problem: Problem, start: Array | None, floor: Array | float) -> tuple[Array, Preconditioner | None]:
    """A point near the optimum and a Hessian there, from a subsample."""
    part = _subsampled(problem)
    x = start if start is not None else first_guess(part or problem)
    if part is None:
        return x, None
    if start is None:
        typical = min(part.at(x).value, x[-1] if problem.fits_scale else math.inf)
        near = Tolerance(_ROUGH, _NOISE * problem.count * typical / part.source.shape.rows)
        x = descend(part, x, near, 30, floor=floor).x
    if not problem.penalty.is_smooth:
        return x, None
    preconditioner = preconditioner_at(part, part.at(x, richest_plan(part).products), floor)
    # A column that is constant in the subsample may not be so in the rest.
    return x, preconditioner if preconditioner.variances[1:].all() else None


def first_guess(problem: Problem) -> Array:
    """A constant, or for a robust loss, which is flat on most rows, a rough least-squares fit."""
    if not problem.loss.is_robust:
        return problem.constant()
    squares = replace(problem, loss=SquaredLoss())
    x = squares.constant()
    if problem.penalty.l1 is None and problem.source.shape.rows > 2 * problem.count:
        x = descend(squares, x, Tolerance(_ROUGHER), 10).x
    return with_first_scale(problem, x)


def with_first_scale(problem: Problem, x: Array) -> Array:
    return np.append(x, max(mean_error(problem, x), LEAST_SCALE)) if problem.fits_scale else x


def mean_error(problem: Problem, x: Array) -> float:
    error = 2 * problem.unpenalised(loss=QuantileLoss(0.5)).at(x[: problem.count]).value
    require_finite(error)
    return error


def hessian_floor(problem: Problem, least: float) -> Array:
    """A little curvature for every unknown, in proportion to its feature's size."""
    means, variances = problem.moments()
    floor = problem.per_unknown(least * (variances + means**2))
    floor[problem.count :] = least
    return floor
