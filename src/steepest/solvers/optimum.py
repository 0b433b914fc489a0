"""The optimum of any loss and penalty, with its outcome."""

import numpy as np

from steepest.kernels import passes
from steepest.kernels.block import Array
from steepest.kernels.factor import Factor
from steepest.kernels.losses import KINKED
from steepest.kernels.passes import Products
from steepest.solvers import collinear, wide
from steepest.solvers.approach import STEP_LIMIT, Reached, Watch, curvature_floor, descend, moments, opening
from steepest.solvers.continuation import through_roundings, with_scale
from steepest.solvers.curvature import HEAD_LIMIT, hessian
from steepest.solvers.gram import Gram
from steepest.solvers.loop import History, Outcome
from steepest.solvers.newton import PATCHY, Newton, Tolerance
from steepest.solvers.problem import Problem, Solution

STANDARD_ERROR_LIMIT = 500  # features up to which a fit keeps the Hessian for its standard errors
_DEFAULT = Tolerance()


def reach(
    problem: Problem,
    start: Array | None = None,
    tolerance: Tolerance = _DEFAULT,
    limit: int = STEP_LIMIT,
    watch: Watch | None = None,
) -> Reached:
    with np.errstate(all="ignore"):
        if watch is None and start is None and (spanned := wide.in_row_span(problem)) is not None:
            # Rounding in the rows' products can leave something to do, so this is only the start.
            start = spanned[1](reach(spanned[0], None, tolerance, limit).x)
        if problem.loss.name in KINKED and not problem.loss.scale:
            return through_roundings(problem, start, tolerance, limit, watch)
        if problem.fits_scale:
            return with_scale(problem, start, tolerance, limit, watch)
        floor = curvature_floor(problem, 1e-10) if problem.loss.name in PATCHY else 0.0
        x, metric = opening(problem, start, floor)
        return descend(problem, x, tolerance, limit, metric, floor, watch)


def minimise(
    problem: Problem,
    start: Array | None = None,
    tolerance: Tolerance = _DEFAULT,
    limit: int = STEP_LIMIT,
    watch: Watch | None = None,
) -> Solution:
    reached = reach(problem, start, tolerance, limit, watch)
    weights, stepper = problem.weights_of(reached.x).copy(), reached.stepper
    name = "newton" if isinstance(stepper, Newton) else "coordinate"
    solution = Solution(weights, _outcome(problem, reached), History(np.array(reached.losses)), name)
    solution.scale = float(reached.x[-1]) if problem.fits_scale else 0.0
    if isinstance(stepper, Newton):
        solution.moments = np.array([stepper.metric.means, stepper.metric.variances])
        if stepper.metric.nearly_singular and not problem.kinked:
            _settle_ties(problem, solution)
    if problem.loss.name == "softmax":
        weights = solution.weights
        if not problem.kinked:
            weights -= weights.mean(axis=0)
        weights[:, 0] -= problem.design.moved(weights, 0.0)[:, 0].mean()
    elif _has_standard_errors(problem, reached):
        solution.curvature = _curvature(problem, solution.weights.ravel())
    return solution


def _has_standard_errors(problem: Problem, reached: Reached) -> bool:
    unconstrained = not problem.penalised and not problem.positive and reached.converged
    return unconstrained and problem.loss.name in ("logistic", "poisson") and problem.count <= STANDARD_ERROR_LIMIT + 1


def _curvature(problem: Problem, x: Array) -> Array:
    return hessian(problem, problem.at(x, Products.full(problem.design))) * problem.total_weight


def _settle_ties(problem: Problem, solution: Solution) -> None:
    """Where features are exactly collinear, move to the least-norm weights, as the normal equation does."""
    design, source = problem.design, problem.source
    if design.width <= HEAD_LIMIT and source.shape.rows >= design.width // 4:
        gram = Gram.of(source, design, passes.NO_LABELS)
        gram.high[0, 0] *= problem.intercept
        null = collinear.null_of_factor(Factor(gram.high, 1e-12), gram.high, gram.data_noise())
        null = null[0 if problem.intercept else 1 :]
        if not len(null) or not collinear.holds_on_rows(null, gram, source, design):
            return
    elif problem.intercept and source.shape.levels:
        # Too wide to search. Each category's levels add up to the intercept, if every row has one.
        ends, counts = 1 + design.dense + np.cumsum(source.shape.levels), moments(problem)[0]
        null = np.zeros((len(ends), design.width))
        for vector, end, levels in zip(null, ends, source.shape.levels, strict=True):
            if abs(counts[end - levels : end].sum() - 1) < 1e-12:
                vector[0], vector[end - levels : end] = -1, counts[end - levels : end] > 0
    else:
        return
    if len(set(problem.l2[1:][null[:, 1:].any(axis=0)])) == 1:
        solution.weights += collinear.least_norm_step(solution.weights, null, design)
    solution.collinear = collinear.groups(null)


def _outcome(problem: Problem, reached: Reached) -> Outcome:
    steps = len(reached.losses) - 1
    if reached.converged:
        return Outcome("converged", f"Reached the optimum in {steps} iteration{'s' * (steps != 1)}.")
    if isinstance(reached.stepper, Newton) and reached.stepper.unbounded:
        if problem.loss.name == "poisson":
            cause = "Some rows with a count of zero are perfectly separable from the rest"
        elif reached.losses[-1] < 1e-6 * reached.losses[0]:
            cause = "The classes are perfectly separable"
        else:
            cause = "Some rows are perfectly separable from the other classes"
        remedy = "so without a penalty the weights grow forever and no optimum exists; add a penalty (C or alpha)."
        return Outcome("too_slow", f"{cause}, {remedy}")
    return Outcome("too_slow", f"Stopped short of the optimum after {steps} iterations; raise max_iter or the penalty.")
