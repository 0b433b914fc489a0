"""Losses that are not smooth enough for Newton's method, reached through a sequence of ones that are.

A kink, as in the quantile loss or the hinge, takes smoothing continuation: minimise with the kink smoothed over a
width, shrink the width, and start from the last optimum, as an interior-point method follows its central path.
Huber's loss is minimised jointly in the weights and the scale; where that jams, the scale is found by bisection.
"""

import math
from dataclasses import replace

import numpy as np

from steepest.native import Array
from steepest.objective import Problem, QuantileLoss
from steepest.solvers import interior
from steepest.solvers.newton import PATCHY_HESSIAN, rounding_floor
from steepest.solvers.preconditioner import richest_plan
from steepest.solvers.result import LEAST_SCALE, STEP_LIMIT, History, Outcome, Solution, Tolerance, Watch
from steepest.solvers.smooth import descend, first_guess, hessian_floor, initialise, mean_error

_STAGES, _SHRINK = 16, 10  # widths, each a tenth of the last: together they span a float's digits
_NARROWING = 3  # from one quadratic zone to the next, so that enough rows stay within it
_STAGE_STEPS = 150  # Newton steps for one width, which takes about ten unless rounding errors have won
_STAGE_GAIN = 0.02  # of the width per row: solving a stage more finely than the smoothing's own error gains nothing
_FINEST_GAIN = 1e-11  # of the objective: about what rounding leaves of a sum over many rows
_SETTLED = 2e-8  # of the objective: a stage that changes it less has found the limit
_NARROW = 1e-2  # of the objective: under a wider smoothing, two stages can agree by chance
_BIAS = 1e-6  # of the objective: the most that the rows within the width, one for each weight, may add to it
# Widths by which smoothing can take a loss of the residual below zero. A margin's has no such limit: it is left to
# stop there, or without a penalty its weights would grow forever.
_DIP = 20
_NEARLY_EXACT = 1e-10  # of the labels' spread: on so good a fit, rounding stops Newton's method
_OF_SPREAD = 1e-12  # of the labels' spread: what rounding in a solve leaves of an exact fit
_KINK_FLOOR = 1e-14  # curvature that keeps the Hessian invertible when no row is near the kink, per unit of width
_JOINT_FLOOR, _FIXED_FLOOR = 1e-9, 1e-12  # the same for Huber's loss, per unit of a scale that moves or is fixed
_COLLAPSED = 1e-5  # of the objective: a smaller scale may have fallen before the weights were right
_NEXT_TO_NONE = 1e-7  # of the objective: the scale that stands for zero
_BRACKETED = 1e-10  # of the objective: the gain left within the scale's bracket at which bisection ends
_CLOSE_ENOUGH = 1e-5  # of the objective: the same gain at which it still counts as converged


def _label_sizes(problem: Problem) -> tuple[float, float]:
    """The labels' spread, and what rounding leaves of the errors of an exact fit."""
    spread = 1.0 if problem.loss.margin else mean_error(problem, problem.constant())
    return spread, _OF_SPREAD * spread + rounding_floor(problem)


def smoothing_continuation(
    problem: Problem, start: Array | None, tolerance: Tolerance, limit: int, watch: Watch | None = None
) -> Solution:
    x, is_margin = first_guess(problem) if start is None else start, problem.loss.margin
    width = 1.0 if is_margin else mean_error(problem, x)
    losses, rows = [problem.at(x).value], problem.source.shape.rows
    spread, negligible = _label_sizes(problem)
    width = max(width, 1e3 * negligible, losses[0] if start is not None and not is_margin else 0)
    floor, best, before = hessian_floor(problem, _KINK_FLOOR / max(width, spread, LEAST_SCALE)), x, None
    # Newton's decrement says what is left only within a smoothing's own error. L-BFGS has a test of its own.
    steps, enough = (_STAGE_STEPS, 0.0) if richest_plan(problem).whole else (STEP_LIMIT, tolerance.gain / _SHRINK)
    if watch is not None:
        watch(x, 0, losses[0])
    for stage in range(1, min(limit, _STAGES) + 1):
        gain = max(_STAGE_GAIN * width / rows, _FINEST_GAIN * losses[-1], negligible / 100, enough)
        smoothed = replace(problem.at_scale(max(width, LEAST_SCALE)), offset=0.0 if is_margin else _DIP * width)
        found = descend(smoothed, x, Tolerance(0.0, gain), steps, floor=floor)
        # The optimum moves along a line as the width shrinks, so the last two foretell the next, and the limit.
        x, limit_point = (_ahead(problem, found.x, before, share) for share in (1 / _SHRINK, 1 / (_SHRINK - 1)))
        before, width = found.x, width / _SHRINK
        value, candidate = min((problem.at(own).value, place) for place, own in enumerate((before, limit_point)))
        converged = abs(losses[-1] - value) <= max(_SETTLED * value, tolerance.gain)
        converged &= width < max(_NARROW * value, _SHRINK * tolerance.gain)
        best = (before, limit_point)[candidate] if value <= losses[-1] else best
        losses.append(min(value, losses[-1]))
        if watch is not None and watch(best, stage, losses[-1]):
            converged = False
            break
        if value <= (negligible if found.converged else max(_NEARLY_EXACT * spread, negligible)):
            converged = True
            break
        if converged and width * problem.count / rows < max(_BIAS * value, tolerance.gain):
            converged = found.converged
            break
    return _carried(found, problem, best, converged, losses)


def _ahead(problem: Problem, x: Array, before: Array | None, share: float) -> Array:
    if before is None:
        return x
    penalty = problem.x_penalty
    return np.where(penalty.is_held(x), x, np.clip(x + share * (x - before), *penalty.orthant(np.sign(x))))


def _carried(stage: Solution, problem: Problem, x: Array, converged: bool, losses: list[float]) -> Solution:
    """The whole problem's solution, with what its last stage found out about the features."""
    outcome = Outcome.of(converged)
    return Solution.of(problem, x, outcome, losses, stage.solver, moments=stage.moments, singular=stage.singular)


def widened_start(problem: Problem, start: Array | None, floor: Array | float) -> Array | None:
    """For a loss that is quadratic only within its parameter: the optimum for ever narrower ones, down to near that.

    If the errors are far larger, it is all but a kink, and hardly a row gives Newton's method any curvature.
    """
    x, narrowest = problem.constant() if start is None else start, problem.loss.parameter
    width = mean_error(problem, x)
    if not 0 < _SHRINK * narrowest < width:
        return start
    while width > narrowest:
        wider = replace(problem.loss, parameter=width)
        stage = replace(problem, loss=wider, penalty=problem.penalty.times(width / narrowest))
        near = Tolerance(0.0, _STAGE_GAIN * width**2 / problem.source.shape.rows)
        x, width = descend(stage, x, near, _STAGE_STEPS, floor=floor).x, width / _NARROWING
    return x


def with_scale(
    problem: Problem, start: Array | None, tolerance: Tolerance, limit: int, watch: Watch | None
) -> Solution:
    if watch is None and problem.source.shape.rows < 2 * problem.count and (found := _collapsed(problem, tolerance)):
        return found
    x, preconditioner = initialise(problem, start, 0.0)
    floor = 0.0 if preconditioner is not None else hessian_floor(problem, _JOINT_FLOOR / x[-1])
    plan = richest_plan(problem)
    patience = 30 if plan.whole and plan.cost <= PATCHY_HESSIAN else 400  # steps without a fresh Hessian are cheap
    joint = descend(problem, x, tolerance, min(limit, patience), preconditioner, floor, watch)
    if joint.converged and joint.scale > _COLLAPSED * joint.loss or len(joint.history.loss) > limit:
        return joint
    # A start's own scale may have collapsed, and no step can be taken at such a one.
    searched = _bisect_scale(problem, np.append(x[:-1], max(x[-1], joint.loss)), tolerance)
    if searched.loss > joint.loss:
        return replace(joint, outcome=searched.outcome)
    if watch is not None:
        watch(searched.x, len(joint.history.loss), searched.loss)
    return replace(searched, history=History(np.append(joint.history.loss, searched.loss)))


def _collapsed(problem: Problem, tolerance: Tolerance) -> Solution | None:
    """The optimum, if its scale is zero, as where most rows can be fitted exactly. The loss is then an absolute one."""
    absolute = replace(problem, loss=QuantileLoss(0.5), penalty=problem.penalty.times(0.25 / problem.loss.parameter))
    if not interior.suits(absolute) or not (limit := interior.solve(absolute)):
        return None
    found = _bisect_scale(problem, np.append(limit.x, _NEXT_TO_NONE * limit.loss), tolerance, 1)
    return found if found.converged else None


def _bisect_scale(problem: Problem, x: Array, tolerance: Tolerance, steps: int = 100) -> Solution:
    """Huber's weights at one fixed scale after another. Their objective is convex in the scale."""
    spread, negligible = _label_sizes(problem)
    weights, scale, low, high = x[:-1], max(float(x[-1]), LEAST_SCALE), 0.0, math.inf
    best, lowest, bound = x, math.inf, 0.0  # the least objective lies between the last two
    floor, value = hessian_floor(problem, _FIXED_FLOOR / max(spread, scale))[:-1], 0.0
    for _ in range(steps):
        near = Tolerance(0.0, max(tolerance.gain / _SHRINK, _BRACKETED * scale, _FINEST_GAIN * value, negligible / 100))
        found = descend(problem.at_scale(scale), weights, near, _STAGE_STEPS, floor=floor)
        point = problem.at(np.append(weights := found.x, scale))
        gradient, value = point.gradient[-1], point.value
        low, high = (low, scale) if gradient > 0 else (scale, high)
        # By convexity, at most the gradient times the bracket is left to gain.
        left = abs(gradient) * (high - low) if gradient else 0.0
        bound = max(bound, value - left) if found.converged else bound
        best, lowest = (point.x, value) if value <= lowest else (best, lowest)
        if left <= max(_BRACKETED * value, negligible, tolerance.gain):
            break
        scale = 3 * low if high == math.inf else (low + high) / 2 if low else high / 3
    converged = lowest - bound <= max(_CLOSE_ENOUGH * lowest + 100 * negligible, tolerance.gain)
    return _carried(found, problem, best, converged, [lowest])
