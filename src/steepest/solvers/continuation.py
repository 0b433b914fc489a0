"""Losses that are reached through a sequence of smoother ones: those with a kink, and Huber's."""

import math
from dataclasses import dataclass, replace

import numpy as np

from steepest.kernels.block import Array
from steepest.solvers.approach import (
    STEP_LIMIT,
    Reached,
    Watch,
    curvature_floor,
    descend,
    first_guess,
    mean_error,
    opening,
)
from steepest.solvers.curvature import richest_plan
from steepest.solvers.newton import Tolerance
from steepest.solvers.problem import Problem

_STAGE_STEPS = 150  # Newton steps for one rounding, which takes about ten unless rounding errors have won


@dataclass
class _Stage:
    x: Array


def _label_sizes(problem: Problem) -> tuple[float, float]:
    """The labels' spread, and what rounding leaves of the errors of an exact fit."""
    if problem.loss.name == "hinge":
        return 1.0, 1e-12
    spread = mean_error(problem, problem.constant())
    return spread, 1e-12 * spread + 1e-15 * abs(problem.label_means[0])


def through_roundings(
    problem: Problem, start: Array | None, tolerance: Tolerance, limit: int, watch: Watch | None = None
) -> Reached:
    """For a loss with a kink: round it ever less, as an interior-point method does."""
    x = first_guess(problem) if start is None else start
    width = 1.0 if problem.loss.name == "hinge" else mean_error(problem, x)
    losses, rows = [problem.at(x).value], problem.source.shape.rows
    spread, negligible = _label_sizes(problem)
    width = max(width, 1e3 * negligible, losses[0] if start is not None and problem.loss.name != "hinge" else 0)
    floor, best, before = curvature_floor(problem, 1e-14 / max(width, spread, 1e-100)), x, None
    if watch is not None:
        watch(_Stage(x), 0, losses[0])
    for stage in range(1, min(limit, 16) + 1):
        rounded = replace(problem, loss=replace(problem.loss, scale=max(width, 1e-100)))
        near = Tolerance(0.0, max(0.02 * width / rows, 1e-11 * losses[-1], 1e-2 * negligible, 0.1 * tolerance.gain))
        reached = descend(rounded, x, near, _STAGE_STEPS if richest_plan(problem).whole else STEP_LIMIT, floor=floor)
        # The optimum moves along a line as the rounding shrinks, so the last two foretell the next.
        x = reached.x if before is None else _ahead(problem, reached.x, before, 0.1)
        limit_point = reached.x if before is None else _ahead(problem, reached.x, before, 1 / 9)
        before, width = reached.x, width / 10
        value, candidate = min((problem.at(c).value, i) for i, c in enumerate((reached.x, limit_point)))
        settled = abs(losses[-1] - value) <= max(2e-8 * value, tolerance.gain) and width < max(
            1e-2 * value, 10 * tolerance.gain
        )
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


def with_scale(problem: Problem, start: Array | None, tolerance: Tolerance, limit: int, watch: Watch | None) -> Reached:
    x, metric = opening(problem, start, 0.0)
    floor = 0.0 if metric is not None else curvature_floor(problem, 1e-9 / x[-1])
    plan = richest_plan(problem)
    patience = 30 if plan.whole and plan.cost <= 6 else 400  # steps without a fresh Hessian are many, and cheap
    reached = descend(problem, x, tolerance, min(limit, patience), metric, floor, watch)
    if reached.converged and reached.x[-1] > 1e-5 * reached.losses[-1] or len(reached.losses) > limit:
        return reached
    # Where many rows can fit exactly, the scale may collapse before the weights are right.
    searched = _through_scales(problem, x, tolerance)
    if searched.losses[-1] > reached.losses[-1]:
        return reached._replace(converged=searched.converged)
    if watch is not None:
        watch(_Stage(searched.x), len(reached.losses), searched.losses[-1])
    return searched._replace(losses=reached.losses + searched.losses[-1:])


def _through_scales(problem: Problem, x: Array, tolerance: Tolerance) -> Reached:
    """Huber's weights at one fixed scale after another. Their objective is convex in the scale."""
    spread, negligible = _label_sizes(problem)
    weights, scale, low, high, bound = x[:-1], max(float(x[-1]), 1e-100), 0.0, math.inf, math.inf
    floor, value = curvature_floor(problem, 1e-12 / max(spread, scale))[:-1], 0.0
    for _ in range(100):
        fixed = replace(problem, loss=replace(problem.loss, scale=scale))
        reached = descend(
            fixed, weights, Tolerance(0.0, max(tolerance.gain, 1e-10 * scale, 1e-12 * value)), _STAGE_STEPS, floor=floor
        )
        weights = reached.x
        point = problem.at(np.append(weights, scale))
        slope, value = point.gradient[-1], point.value
        low, high = (low, scale) if slope > 0 else (scale, high)
        # By convexity, at most the slope times the bracket is left to gain.
        left = abs(slope) * (high - low) if slope else 0.0
        bound = min(bound, left) if reached.converged else bound
        if left <= max(1e-10 * point.value, negligible, tolerance.gain):
            break
        scale = 3 * low if high == math.inf else (low + high) / 2 if low else high / 3
    return Reached(
        point.x,
        [point.value],
        reached.stepper,
        bool(min(bound, value) <= 1e-7 * value + 1e-9 * spread + 100 * negligible),
    )
