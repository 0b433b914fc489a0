"""Approaching the optimum of a smooth loss: where to start, and which stepper to run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from steepest.kernels import passes
from steepest.kernels.block import Array
from steepest.kernels.losses import Loss
from steepest.kernels.passes import Products
from steepest.solvers.coordinate import ProximalNewton
from steepest.solvers.curvature import HEAD_LIMIT, Metric, metric_at, richest_plan
from steepest.solvers.loop import iterate
from steepest.solvers.newton import Newton, Tolerance
from steepest.solvers.problem import Problem, require_finite

STEP_LIMIT = 2000
_SAMPLE_SHARE, _SAMPLE_CELLS = 24, 1 << 23


class Standing(Protocol):
    @property
    def x(self) -> Array: ...


# Told where the solver stands, its steps so far and its loss: at the start and after each step. May stop it.
Watch = Callable[[Standing, int, float], bool]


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


def descend(
    problem: Problem, x: Array, tolerance: Tolerance, limit: int, metric: Metric | None = None,
    floor: Array | float = 0.0, watch: Watch | None = None,
) -> Reached:  # fmt: skip
    losses: list[float] = []

    def run(stepper: Newton | ProximalNewton) -> list[float]:
        if watch is None:
            return iterate(stepper, limit)
        if not losses:
            watch(stepper, 0, stepper.loss)
        done = max(len(losses) - 1, 0)
        return iterate(stepper, limit - done, lambda steps, loss: watch(stepper, done + steps, loss))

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


def opening(problem: Problem, start: Array | None, floor: Array | float) -> tuple[Array, Metric | None]:
    """A point near the optimum and a Hessian there, from a sample."""
    part = _sampled(problem)
    x = start if start is not None else first_guess(part or problem)
    if part is None:
        return x, None
    if start is None:
        # Going on would fit the sample's noise.
        noise = 0.02 * problem.count * part.at(x).value / part.source.shape.rows
        if problem.loss.name == "huber":
            noise = min(noise, 0.02 * problem.count * x[-1] / part.source.shape.rows)
        x = descend(part, x, Tolerance(1e-3, noise), 30, floor=floor).x
    if problem.kinked:
        return x, None
    metric = metric_at(part, part.at(x, richest_plan(part).products), floor)
    # A column that is constant in the sample may not be so in the rest.
    return x, metric if metric.variances[1:].all() else None


def first_guess(problem: Problem) -> Array:
    """A constant, or for losses of the residual that are flat on most rows, a rough least-squares fit."""
    if problem.loss.name not in ("huber", "quantile", "fixed_huber", "epsilon_insensitive"):
        return problem.constant()
    squares = replace(problem, loss=Loss("squared"), l1=None)
    x = squares.constant()
    if problem.l1 is None and problem.source.shape.rows > 2 * problem.count:
        x = descend(squares, x, Tolerance(1e-2), 10).x
    return np.append(x, max(mean_error(problem, x), 1e-100)) if problem.fits_scale else x


def mean_error(problem: Problem, x: Array) -> float:
    absolute = replace(problem, loss=Loss("quantile", 0.5), l1=None, l2=np.zeros_like(problem.l2))
    error = 2 * absolute.at(x[: problem.count]).value
    require_finite(error)
    return error


def curvature_floor(problem: Problem, curvature: float) -> Array:
    """A little curvature for every unknown, in proportion to its feature's size."""
    means, variances = moments(problem)
    floor = problem.per_unknown(curvature * (variances + means**2))
    floor[problem.count :] = curvature
    return floor
