"""Smooth losses: Newton's method, which between fresh Hessians turns into L-BFGS on top of the last one.

Passes over the rows are the cost. A Hessian is taken only when the steps that it would save cost more.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest.kernels.block import Array
from steepest.kernels.factor import inner
from steepest.kernels.passes import Products
from steepest.solvers.curvature import Metric, diagonal_plan, metric_at, richest_plan
from steepest.solvers.problem import NO_PRODUCTS, Point, Problem, require_finite

_MEMORY = 12
_CHEAP = 1.0  # a Hessian that costs at most this many passes is taken at every step
# Losses whose curvature comes from a few rows, and changes quickly.
PATCHY = ("huber", "fixed_huber", "quantile", "epsilon_insensitive", "hinge", "squared_hinge", "modified_huber",
          "squared_epsilon_insensitive")  # fmt: skip
_IN_LABEL_UNITS = {"squared": 0.5, "squared_epsilon_insensitive": 0.5, "fixed_huber": 0.5, "huber": 1.0}


class Tolerance(NamedTuple):
    """Stop when standardised weights are within `weights` of the optimum, or the objective within `gain`."""

    weights: float = 3e-7
    gain: float = 0.0


def line_search(
    problem: Problem, point: Point, direction: Array, slope: float, products: Products,
    project: Callable[[Array], Array] | None = None,
) -> tuple[Point, float] | None:  # fmt: skip
    """The first point along a direction that gains enough, and the share of the direction taken."""
    # No objective is negative, so a step that promises much more than is left must overshoot.
    length = min(1.0, 4 * point.value / -slope)
    if problem.fits_scale and direction[-1] < 0:
        length = min(length, 0.8 * point.x[-1] / -direction[-1])
    for _ in range(40):
        x = point.x + direction if length == 1 else point.x + length * direction
        trial = problem.at(project(x) if project else x, products)
        excess = trial.value - point.value - length * slope
        if excess <= -(1 - 1e-4) * length * slope + 4e-15 * point.value:
            return trial, length
        shorter = -0.5 * slope * length / excess if math.isfinite(excess) else 0.0
        length *= min(max(shorter, 0.1), 0.6)
        if -slope * length < 1e-16 * point.value:
            break
    return None


def label_unit(problem: Problem, value: float) -> float:
    """The size of a prediction error, from the objective: weights count as standardised against it."""
    power = _IN_LABEL_UNITS.get(problem.loss.name)
    return 1.0 if power is None else float(value**power)


def steepest_slope(problem: Problem, point: Point) -> Array:
    """The gradient with an L1 penalty's part, which at zero is whatever cancels the most of it."""
    below, above = problem.slopes
    rising, falling = point.gradient + above, point.gradient - below
    at_zero = np.minimum(rising, 0) + np.maximum(falling, 0)
    return np.where(point.x > 0, rising, np.where(point.x < 0, falling, at_zero))


class Newton:
    """A stepper. With an L1 penalty or a sign constraint it keeps each step within one orthant."""

    def __init__(
        self, problem: Problem, x: Array, tolerance: Tolerance, metric: Metric | None = None,
        floor: Array | float = 0.0,
    ) -> None:  # fmt: skip
        self.problem, self.tolerance, self.floor = problem, tolerance, floor
        self.plan = diagonal_plan(problem) if problem.kinked else richest_plan(problem)
        self.always = self.plan.whole and self.plan.cost <= (_CHEAP if problem.loss.name not in PATCHY else 6)
        if self.always and (metric is None or self.plan.cost < 0.3):
            first = self.plan
        elif metric is None:
            first = (
                self.plan if self.plan.cost <= (12 if problem.source.shape.levels else 4) else diagonal_plan(problem)
            )
        else:
            first, self.always = None, False
        self.point = problem.at(x, first.products if first else NO_PRODUCTS)
        require_finite(self.point.value)
        self.x, self.loss, self.first = x, self.point.value, self.point.value
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
        self.spread = np.zeros(len(x))
        self.scaling, self.age, self.gains = 1.0, 0, list[float]()
        self.converged = self.unbounded = False
        self.rich = first is None or first is self.plan
        self.fresh = first is self.plan and self.plan.whole
        self._adopt(metric if first is None and metric else metric_at(problem, self.point, floor), True)

    def _adopt(self, metric: Metric, measure: bool) -> None:
        self.metric, self.age, self.scaling = metric, 0, 1.0
        if measure:
            spread = np.sqrt(metric.variances)
            spread[0] = 1
            self.spread = np.maximum(self.spread, self.problem.per_unknown(spread))
            self.spread[self.problem.count :] = 1

    def _direction(self, gradient: Array) -> Array:
        if not self.pairs:
            return -self.metric.solve(gradient)
        rest, amounts = gradient.copy(), []
        for step, change, curvature in reversed(self.pairs):
            amounts.append(inner(step, rest) / curvature)
            rest -= amounts[-1] * change
        direction = self.metric.solve(rest) * self.scaling
        for (step, change, curvature), amount in zip(self.pairs, reversed(amounts), strict=True):
            direction += (amount - inner(change, direction) / curvature) * step
        return -direction

    def step(self) -> bool:
        problem, point = self.problem, self.point
        gradient, project = point.gradient, None
        if problem.kinked:
            gradient = steepest_slope(problem, point)
        direction = self._direction(gradient)
        if problem.kinked:
            direction, project = _within_orthant(problem, point.x, gradient, direction)
        slope = inner(gradient, direction)
        self.gains.append(-slope / 2)
        size = float(np.abs(direction * self.spread).max())
        if self._is_done(size):
            self.x = project(point.x + direction) if project else point.x + direction
            if problem.fits_scale and self.x[-1] <= 0:
                self.x = point.x
            self.loss, self.converged = max(point.value + min(slope, 0) / 2, 0.0), True
            return True
        if self._runs_away():
            self.unbounded = True
            return True
        refresh = self.always or self._wants_hessian(size)
        found = line_search(problem, point, direction, slope, self.plan.products if refresh else NO_PRODUCTS, project)
        if found is None:
            return self._recover()
        self._move(*found, refresh)
        return False

    def _move(self, new: Point, length: float, refresh: bool) -> None:
        old, self.point = self.point, new
        self.x, self.loss, self.fresh = new.x, new.value, refresh and self.plan.whole
        self.age += 1 if length > 0.3 else 4
        if refresh:
            self._adopt(metric_at(self.problem, new, self.floor), not self.always)
            self.rich = True
        if self.fresh:
            self.pairs.clear()
            return
        step, change = new.x - old.x, new.gradient - old.gradient
        if self.problem.kinked:
            change *= step != 0
        if (curvature := inner(step, change)) > 0:
            self.pairs.append((step, change, curvature))
            self.scaling = curvature / max(inner(change, self.metric.solve(change)), 1e-300)

    def _rate(self) -> float:
        """By what factor the distance to the optimum has lately shrunk in each step."""
        back = min(3, len(self.gains) - 1, max(self.age, 1))
        if not back or self.gains[-1 - back] <= 0:
            return 1.0
        return float(min(max(self.gains[-1] / self.gains[-1 - back], 1e-20) ** (0.5 / back), 1.0))

    def _worth(self) -> float:
        """The objective's size. An exact fit has none, so it keeps a little of what it started with."""
        return max(self.point.value, 1e-8 * self.first if self.problem.loss.name in _IN_LABEL_UNITS else 0.0)

    def _is_done(self, size: float) -> bool:
        gain, value = self.gains[-1], self._worth()
        trusted = self.fresh or (self.rich and self.plan.whole)
        # Rounding sets a floor, most of all along collinear columns, where it alone drives the steps.
        if len(self.gains) > 1 and max(self.gains[-2 if self.fresh else -12 :]) <= 1e-16 * value:
            return True
        if not gain > 1e-20 * value or (
            gain <= self.tolerance.gain * (1 if trusted else 0.02) and (trusted or self.age)
        ):
            return True
        allowed = self.tolerance.weights * label_unit(self.problem, value)
        if size * size > allowed * label_unit(self.problem, value) or gain > 1e-7 * value:
            return False
        if self.fresh and self.problem.loss.name not in PATCHY:
            # Each step squares the error, and the gain shows that the steps have begun to do so.
            return size * self._rate() <= allowed and self._rate() < 0.3
        # The last step is still taken, so what is left is the sum of those that would follow.
        rate = min(max(self._rate(), 0.02), 0.9)
        return 1.2 * size * rate / (1 - rate) <= allowed and gain <= 1e-9 * value

    def _runs_away(self) -> bool:
        """With no optimum, each step gains a steady share of the last one's gain, forever."""
        if self.problem.loss.name not in ("logistic", "softmax", "poisson") or len(self.gains) < 8:
            return False
        if self.problem.penalised or self.gains[-1] > 1e-10 * self.gains[0]:
            return False
        recent = self.gains[-6:]
        steady = all(0.2 < after / before < 0.6 for before, after in zip(recent, recent[1:], strict=False))
        return (steady and self.fresh) or self.point.value < 1e-8 * self.gains[0]

    def _wants_hessian(self, size: float) -> bool:
        if not self.plan.products.head:
            return self.age >= 4 + len(self.gains) // 3
        allowed = self.tolerance.weights * label_unit(self.problem, self._worth())
        left = math.log(max(size / max(allowed, 1e-300), 1.0)) / max(-math.log(self._rate()), 1e-3)
        if self.tolerance.gain:
            left = min(
                left, math.log(max(self.gains[-1] / self.tolerance.gain, 1.0)) / max(-2 * math.log(self._rate()), 1e-3)
            )
        if not self.plan.whole and self.rich:
            return self.age >= max(3 * self.plan.cost, len(self.gains) // 2) and left > 2 * self.plan.cost
        return self.age >= max(1, self.plan.cost / 3) and left > 3 + 1.5 * self.plan.cost

    def _recover(self) -> bool:
        """No gain along the direction: try once more from a fresh Hessian, then accept that this is the floor."""
        if self.fresh or (self.age == 0 and not self.pairs and self.point.products is self.plan.products):
            self.converged = self.gains[-1] <= max(1e-9 * self.point.value, 1e-14 * self.first)
            return True
        self.point = self.problem.at(self.x, self.plan.products)
        self._adopt(metric_at(self.problem, self.point, self.floor), True)
        self.pairs.clear()
        self.rich, self.fresh = True, self.plan.whole
        return False


def _within_orthant(
    problem: Problem, x: Array, gradient: Array, direction: Array
) -> tuple[Array, Callable[[Array], Array]]:
    below, above = problem.slopes
    cornered = below + above > 0
    signs = np.where(x != 0, np.sign(x), -np.sign(gradient))
    direction = np.where(cornered & (x == 0) & (direction * signs <= 0), 0.0, direction)
    return direction, lambda moved: np.where(cornered & (moved * signs < 0), 0.0, moved)
