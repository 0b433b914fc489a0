"""Reaching the optimum of any loss and penalty: where to start, and which steps to take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from steepest.kernels import passes
from steepest.kernels.block import Array
from steepest.kernels.factor import Factor
from steepest.kernels.losses import KINKED, Loss
from steepest.kernels.passes import Products
from steepest.solvers import collinear, wide
from steepest.solvers.coordinate import ProximalNewton
from steepest.solvers.curvature import HEAD_LIMIT, Metric, hessian, metric_at, richest_plan
from steepest.solvers.gram import Gram
from steepest.solvers.loop import History, Outcome, iterate
from steepest.solvers.newton import PATCHY, Newton, Tolerance
from steepest.solvers.problem import Problem, Solution, require_finite

STEP_LIMIT = 2000
STANDARD_ERROR_LIMIT = 500  # features up to which a fit keeps the Hessian for its standard errors
_STAGE_STEPS = 150  # Newton steps for one rounding, which takes about ten unless rounding errors have won
_SAMPLE_SHARE, _SAMPLE_CELLS = 24, 1 << 23
_DEFAULT = Tolerance()


class Standing(Protocol):
    @property
    def x(self) -> Array: ...


# Told where the solver stands, its steps so far and its loss: at the start and after each step. May stop it.
Watch = Callable[[Standing, int, float], bool]


@dataclass
class _Stage:
    x: Array


class Reached(NamedTuple):
    x: Array
    losses: list[float]
    stepper: Newton | ProximalNewton
    converged: bool


def moments(problem: Problem) -> Array:
    """Each shifted feature's weighted mean and variance: (2, width)."""
    if problem.summarised:
        sums = problem.at(np.zeros(problem.count)).sums.moments[0] / (2 * problem.total_weight)
    else:
        work = partial(passes.add_up, design=problem.design, products=Products(moments=True))
        sums = problem.source.reduce(work).moments[0] / problem.total_weight
    require_finite(sums)
    return np.array([sums[0], np.maximum(sums[1] - sums[0] ** 2, 0)])


def _descend(
    problem: Problem, x: Array, tolerance: Tolerance, limit: int, metric: Metric | None = None,
    floor: Array | float = 0.0, watch: Watch | None = None,
) -> Reached:  # fmt: skip
    losses: list[float] = []

    def run(stepper: Newton | ProximalNewton) -> list[float]:
        if watch is None:
            return iterate(stepper, limit).losses
        if not losses:
            watch(stepper, 0, stepper.loss)
        done = max(len(losses) - 1, 0)
        return iterate(stepper, limit - done, lambda steps, loss: watch(stepper, done + steps, loss)).losses

    if problem.kinked:
        proximal = ProximalNewton(problem, x, tolerance, floor)
        losses = run(proximal)
        if not proximal.too_wide:
            return Reached(proximal.x, losses, proximal, proximal.converged)
        x = proximal.x
    newton = Newton(problem, x, tolerance, metric, floor)
    losses += run(newton)[bool(losses) :]
    return Reached(newton.x, losses, newton, newton.converged)


def _sampled(problem: Problem) -> Problem | None:
    """The problem on enough of its rows to give a good start and a good Hessian, if that is few of them."""
    shape = problem.source.shape
    if shape.rows < 20_000 or problem.summarised or problem.design.scattered or problem.count > HEAD_LIMIT:
        return None
    needed = 30.0 * problem.design.width
    if problem.loss.name in ("logistic", "softmax"):
        shares = problem.label_means
        needed /= max(min(shares.min(), 1 - shares.max()) * 2, 1e-12)
    rows = int(max(needed, min(shape.rows // _SAMPLE_SHARE, _SAMPLE_CELLS // max(shape.dense_width, 1))))
    if rows > shape.rows / 5 or richest_plan(problem).cost * rows / shape.rows > 5:
        return None
    part = replace(problem, source=problem.source.thinned(rows, run=16))
    return part if part.total_weight > 0 else None


def _opening(problem: Problem, start: Array | None, floor: Array | float) -> tuple[Array, Metric | None]:
    """A point near the optimum and a Hessian there, from a sample."""
    part = _sampled(problem)
    x = start if start is not None else _first_guess(part or problem)
    if part is None:
        return x, None
    if start is None:
        # Going on would fit the sample's noise.
        noise = 0.02 * problem.count * part.at(x).value / part.source.shape.rows
        if problem.loss.name == "huber":
            noise = min(noise, 0.02 * problem.count * x[-1] / part.source.shape.rows)
        x = _descend(part, x, Tolerance(1e-3, noise), 30, floor=floor).x
    if problem.kinked:
        return x, None
    metric = metric_at(part, part.at(x, richest_plan(part).products), floor)
    # A column that is constant in the sample may not be so in the rest.
    return x, metric if metric.variances[1:].all() else None


def _first_guess(problem: Problem) -> Array:
    """A constant, or for losses of the residual that are flat on most rows, a rough least-squares fit."""
    if problem.loss.name not in ("huber", "quantile", "fixed_huber", "epsilon_insensitive"):
        return problem.constant()
    squares = replace(problem, loss=Loss("squared"), l1=None)
    x = squares.constant()
    if problem.l1 is None and problem.source.shape.rows > 2 * problem.count:
        x = _descend(squares, x, Tolerance(1e-2), 10).x
    return np.append(x, max(mean_error(problem, x), 1e-100)) if problem.fits_scale else x


def mean_error(problem: Problem, x: Array) -> float:
    absolute = replace(problem, loss=Loss("quantile", 0.5), l1=None, l2=np.zeros_like(problem.l2))
    error = 2 * absolute.at(x[: problem.count]).value
    require_finite(error)
    return error


def _label_sizes(problem: Problem) -> tuple[float, float]:
    """The labels' spread, and what rounding leaves of the errors of an exact fit."""
    if problem.loss.name == "hinge":
        return 1.0, 1e-12
    spread = mean_error(problem, problem.constant())
    return spread, 1e-12 * spread + 1e-15 * abs(problem.label_means[0])


def _floor(problem: Problem, curvature: float) -> Array:
    """A little curvature for every unknown, in proportion to its feature's size."""
    means, variances = moments(problem)
    floor = problem.per_unknown(curvature * (variances + means**2))
    floor[problem.count :] = curvature
    return floor


def _through_roundings(
    problem: Problem, start: Array | None, tolerance: Tolerance, limit: int, watch: Watch | None = None
) -> Reached:
    """For a loss with a kink: round it ever less, as an interior-point method does."""
    x = _first_guess(problem) if start is None else start
    width = 1.0 if problem.loss.name == "hinge" else mean_error(problem, x)
    losses, rows = [problem.at(x).value], problem.source.shape.rows
    spread, negligible = _label_sizes(problem)
    width = max(width, 1e3 * negligible, losses[0] if start is not None and problem.loss.name != "hinge" else 0)
    floor, best, before = _floor(problem, 1e-14 / max(width, spread, 1e-100)), x, None
    if watch is not None:
        watch(_Stage(x), 0, losses[0])
    for stage in range(1, min(limit, 16) + 1):
        rounded = replace(problem, loss=replace(problem.loss, scale=max(width, 1e-100)))
        near = Tolerance(0.0, max(0.02 * width / rows, 1e-11 * losses[-1], 1e-2 * negligible, 0.1 * tolerance.gain))
        reached = _descend(rounded, x, near, _STAGE_STEPS if richest_plan(problem).whole else STEP_LIMIT, floor=floor)
        # The optimum moves along a line as the rounding shrinks, so the last two foretell the next.
        x = reached.x if before is None else _ahead(problem, reached.x, before, 0.1)
        limit_point = reached.x if before is None else _ahead(problem, reached.x, before, 1 / 9)
        before, width = reached.x, width / 10
        value, candidate = min((problem.at(c).value, i) for i, c in enumerate((reached.x, limit_point)))
        settled = abs(losses[-1] - value) <= max(2e-8 * value, tolerance.gain) and width < 1e-2 * value
        if value <= losses[-1]:
            best = (reached.x, limit_point)[candidate]
        losses.append(min(value, losses[-1]))
        if watch is not None and watch(_Stage(best), stage, losses[-1]):
            return Reached(best, losses, reached.stepper, False)
        if not reached.converged and value <= 1e-6 * spread:  # as near to an exact fit as rounding allows
            return Reached(best, losses, reached.stepper, True)
        if (settled and width * problem.count / rows < max(1e-6 * value, tolerance.gain)) or value <= negligible:
            return Reached(best, losses, reached.stepper, reached.converged or value <= negligible)
    return Reached(best, losses, reached.stepper, settled)


def _ahead(problem: Problem, x: Array, before: Array, share: float) -> Array:
    ahead = x + share * (x - before)
    below, above = problem.slopes
    return np.where((below + above > 0) & (ahead * x <= 0), 0.0, ahead)


def _huber(problem: Problem, start: Array | None, tolerance: Tolerance, limit: int, watch: Watch | None) -> Reached:
    x, metric = _opening(problem, start, 0.0)
    floor = 0.0 if metric is not None else _floor(problem, 1e-9 / x[-1])
    # A start that all but fits exactly leaves Newton's method nothing to measure a scale by.
    exact = watch is None and x[-1] < 1e-9 * abs(problem.weights_of(x)).max() and x[-1] < 1e3 * _label_sizes(problem)[1]
    reached = _descend(problem, x, tolerance, 0 if exact else min(limit, 150), metric, floor, watch)
    if watch is not None or (reached.converged and reached.x[-1] > 1e-5 * reached.losses[-1]):
        return reached
    # When enough rows fit exactly, the best scale is zero, and the loss is a multiple of the absolute error.
    ratio = 4 * problem.loss.shape
    absolute = replace(
        problem,
        loss=Loss("quantile", 0.5),
        l2=problem.l2 / ratio,
        l1=None if problem.l1 is None else problem.l1 / ratio,
    )
    other = _through_roundings(absolute, reached.x[:-1], tolerance, limit)
    value = ratio * other.losses[-1]
    if value > reached.losses[-1] + ratio * _label_sizes(absolute)[1] + 1e-7 * value:
        return reached
    x = np.append(other.x, max(1e-12 * value, 1e-100))
    return Reached(x, [*reached.losses, value], other.stepper, other.converged)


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
            return _through_roundings(problem, start, tolerance, limit, watch)
        if problem.fits_scale:
            return _huber(problem, start, tolerance, limit, watch)
        floor = _floor(problem, 1e-10) if problem.loss.name in PATCHY else 0.0
        x, metric = _opening(problem, start, floor)
        return _descend(problem, x, tolerance, limit, metric, floor, watch)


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
