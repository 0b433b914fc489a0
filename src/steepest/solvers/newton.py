"""Newton's method with a line search, for: minimise the mean of a smooth loss + sum(l2 * w**2) / 2.

Passes over the rows are the cost, so a Hessian is taken only when the steps that it would save cost more. In between,
the steps are L-BFGS, preconditioned by the last Hessian. With an L1 penalty or bounds, each step stays within one
orthant (OWL-QN).
"""

import math
from collections import deque
from itertools import pairwise

import numpy as np

from steepest.native import Array, inner
from steepest.objective import NO_PRODUCTS, Point, Problem, Products, require_finite
from steepest.solvers.preconditioner import Preconditioner, diagonal_plan, preconditioner_at, richest_plan
from steepest.solvers.result import TINY, Outcome, Solution, Tolerance

_MEMORY = 12  # pairs of L-BFGS
# In passes over the rows: a Hessian this cheap is taken at every step, for a smooth loss and for a patchy one.
_SMOOTH_HESSIAN, PATCHY_HESSIAN = 1.0, 6.0
_FIRST_HESSIAN, _FIRST_OF_LEVELS = 4, 12  # one this cheap is taken at the start; levels gain the most from it
_FREE_HESSIAN = 0.3  # one this cheap is taken even where a subsample's is at hand
_ARMIJO = 1e-4  # the share of the promised gain that a step must make: the usual one
_SLOWEST = 1e-3  # e-folds in each step: a floor, which keeps the estimate of the steps left finite
# These are shares of the objective.
_SUM_ERROR = 4e-15  # by which rounding in a pass can raise it
ROUNDING = 1e-16  # a smaller gain cannot be seen in a float
_NOTHING = 1e-20  # a smaller gain ends the search at once, with no second step to confirm it
NEAR = 1e-9  # a gain that may be left at convergence: with the weights' tolerance, it guards against flat directions
_QUADRATIC = 1e-7  # the same while each step squares the error
_EXACT_FIT = 1e-8  # of the first objective: what stands in for one that falls to zero
_DISTRUST = 0.02  # of the gain allowed: without a whole Hessian, a step's promise can be fifty times too small
_LONG_STEP = 1e-2  # of the first step: far more than is left near an optimum, whose gain goes as its square
_RUNAWAY = 1e-10  # of the first step's gain: if gains still shrink evenly by then, there is no optimum


def line_search(
    problem: Problem, point: Point, direction: Array, slope: float, products: Products,
    orthant: tuple[Array, Array] | None = None,
) -> tuple[Point, float] | None:  # fmt: skip
    """The first point along a direction that gains enough, and the share of the direction taken."""
    # No objective is negative, so a step that promises much more than is left must overshoot.
    length = min(1.0, 4 * point.value / -slope)
    if problem.fits_scale and direction[-1] < 0:
        length = min(length, 0.8 * point.x[-1] / -direction[-1])
    for _ in range(40):
        x = point.x + direction if length == 1 else point.x + length * direction
        trial = problem.at(x.clip(*orthant) if orthant else x, products)
        excess = trial.value - point.value - length * slope
        if excess <= -(1 - _ARMIJO) * length * slope + _SUM_ERROR * point.value:
            return trial, length
        shorter = -0.5 * slope * length / excess if math.isfinite(excess) else 0.0
        length *= min(max(shorter, 0.1), 0.6)
        if -slope * length < ROUNDING * point.value:
            break
    return None


def label_unit(problem: Problem, value: float) -> float:
    """The size of a prediction error, from the objective: weights count as standardised against it."""
    return float(value ** (1 / problem.loss.degree)) if problem.loss.degree else 1.0


class Newton:
    def __init__(
        self, problem: Problem, x: Array, tolerance: Tolerance, preconditioner: Preconditioner | None = None,
        floor: Array | float = 0.0,
    ) -> None:  # fmt: skip
        self.problem, self.tolerance, self.floor = problem, tolerance, floor
        self.plan = diagonal_plan(problem) if not problem.penalty.is_smooth else richest_plan(problem)
        cost, affordable = self.plan.cost, _FIRST_OF_LEVELS if problem.source.shape.levels else _FIRST_HESSIAN
        self.always = self.plan.whole and cost <= (PATCHY_HESSIAN if problem.loss.is_patchy else _SMOOTH_HESSIAN)
        if self.always and (preconditioner is None or cost < _FREE_HESSIAN):
            first = self.plan
        elif preconditioner is None:
            first = self.plan if cost <= affordable else diagonal_plan(problem)
        else:
            first, self.always = None, False
        self.point = problem.at(x, first.products if first else NO_PRODUCTS)
        require_finite(self.point.value)
        self.x, self.loss, self.first = x, self.point.value, self.point.value
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
        self.spread = np.zeros(len(x))
        self.scaling, self.age, self.gains, self.sizes = 1.0, 0, list[float](), list[float]()
        self.converged = self.unbounded = False
        self.rich = first is None or first is self.plan
        self.fresh = first is self.plan and self.plan.whole
        self._adopt((first is None and preconditioner) or preconditioner_at(problem, self.point, floor), True)

    def solution(self, losses: list[float]) -> Solution:
        outcome = Outcome("too_slow", "runaway") if self.unbounded else Outcome.of(self.converged)
        seen = self.preconditioner
        facts = {"moments": np.array([seen.means, seen.variances]), "singular": seen.nearly_singular}
        return Solution.of(self.problem, self.x, outcome, losses, "newton", **facts)

    def _adopt(self, preconditioner: Preconditioner, measure: bool) -> None:
        self.preconditioner, self.age, self.scaling = preconditioner, 0, 1.0
        if measure:
            spread = np.sqrt(preconditioner.variances)
            spread[0] = 1
            self.spread = np.maximum(self.spread, self.problem.per_unknown(spread))
            self.spread[self.problem.count :] = 1

    def _direction(self, gradient: Array) -> Array:
        if not self.pairs:
            return -self.preconditioner.solve(gradient)
        rest, amounts = gradient.copy(), []
        for step, change, curvature in reversed(self.pairs):
            amounts.append(inner(step, rest) / curvature)
            rest -= amounts[-1] * change
        direction = self.preconditioner.solve(rest) * self.scaling
        for (step, change, curvature), amount in zip(self.pairs, reversed(amounts), strict=True):
            direction += (amount - inner(change, direction) / curvature) * step
        return -direction

    def step(self) -> bool:
        problem, point = self.problem, self.point
        penalty, orthant = problem.x_penalty, None
        gradient = point.gradient if penalty.is_smooth else penalty.subgradient(point.x, point.gradient)
        direction = self._direction(gradient)
        if not penalty.is_smooth:
            direction[penalty.is_held(point.x) & (direction * gradient >= 0)] = 0
            orthant = penalty.orthant(np.where(point.x != 0, np.sign(point.x), -np.sign(gradient)))
        slope = inner(gradient, direction)
        self.gains.append(-slope / 2)
        size = float(np.abs(direction * self.spread).max())
        if self._is_done(size):
            self.x = np.clip(point.x + direction, *orthant) if orthant else point.x + direction
            if problem.fits_scale and self.x[-1] <= 0:
                self.x = point.x
            self.loss, self.converged = max(point.value + min(slope, 0) / 2, 0.0), True
            return True
        if self._runs_away(size):
            self.unbounded = True
            return True
        self.sizes.append(size)
        refresh = self.always or self._wants_hessian(size)
        found = line_search(problem, point, direction, slope, self.plan.products if refresh else NO_PRODUCTS, orthant)
        if found is None:
            return self._recover()
        self._move(*found, refresh)
        return False

    def _move(self, new: Point, length: float, refresh: bool) -> None:
        old, self.point = self.point, new
        self.x, self.loss, self.fresh = new.x, new.value, refresh and self.plan.whole
        self.age += 1 if length > 0.3 else 4
        if refresh:
            self._adopt(preconditioner_at(self.problem, new, self.floor), not self.always)
            self.rich = True
        if self.fresh:
            self.pairs.clear()
            return
        step, change = new.x - old.x, new.gradient - old.gradient
        if not self.problem.penalty.is_smooth:
            change *= step != 0
        if (curvature := inner(step, change)) > 0:
            self.pairs.append((step, change, curvature))
            self.scaling = curvature / max(inner(change, self.preconditioner.solve(change)), TINY)

    def _rate(self) -> float:
        """By what factor the distance to the optimum has lately shrunk in each step."""
        back = min(3, len(self.gains) - 1, max(self.age, 1))
        if not back or self.gains[-1 - back] <= 0:
            return 1.0
        return float(min(max(self.gains[-1] / self.gains[-1 - back], _NOTHING) ** (0.5 / back), 1.0))

    def _worth(self) -> float:
        """The objective's size. An exact fit has none, so it keeps a little of what it started with."""
        loss = self.problem.loss
        of_numbers = loss.degree or loss.has_log_link
        return max(self.point.value, _EXACT_FIT * self.first if of_numbers else 0.0)

    def _is_done(self, size: float) -> bool:
        gain, value = self.gains[-1], self._worth()
        trusted = self.fresh or (self.rich and self.plan.whole)
        # Rounding sets a floor, most of all along collinear columns, where it alone drives the steps.
        if len(self.gains) > 1 and max(self.gains[-2 if self.fresh else -12 :]) <= ROUNDING * value:
            return True
        is_enough = gain <= self.tolerance.gain * (1 if trusted else _DISTRUST) and (trusted or self.age)
        if is_enough or not gain > _NOTHING * value:
            return True
        allowed = self.tolerance.weights * label_unit(self.problem, value)
        if size * size > allowed * label_unit(self.problem, value) or gain > _QUADRATIC * value:
            return False
        if self.fresh and not self.problem.loss.is_patchy:
            # Each step squares the error, and the gain shows that the steps have begun to do so.
            return size * self._rate() <= allowed and self._rate() < 0.3
        # The last step is still taken, so what is left is the sum of those that would follow.
        rate = min(max(self._rate(), 0.02), 0.9)
        return 1.2 * size * rate / (1 - rate) <= allowed and gain <= NEAR * value

    def _runs_away(self, size: float) -> bool:
        """With no optimum, each step is as long as the last and gains a steady share of its gain, forever."""
        if not self.problem.loss.separation or len(self.gains) < 8:
            return False
        if self.problem.penalty.shrinks or self.gains[-1] > _RUNAWAY * self.gains[0]:
            return False
        steady = all(0.2 < after / before < 0.6 for before, after in pairwise(self.gains[-6:]))
        if steady and self.fresh and size > 0.85 * self.sizes[-1]:
            return True
        # The objective also vanishes at an exact fit, but there the steps vanish with it.
        return self.point.value < _EXACT_FIT * self.gains[0] and size > _LONG_STEP * self.sizes[0]

    def _wants_hessian(self, size: float) -> bool:
        if not self.plan.products.head:
            return self.age >= 4 + len(self.gains) // 3
        allowed = self.tolerance.weights * label_unit(self.problem, self._worth())
        left = math.log(max(size / max(allowed, TINY), 1.0)) / max(pace := -math.log(self._rate()), _SLOWEST)
        if self.tolerance.gain:
            left = min(left, math.log(max(self.gains[-1] / self.tolerance.gain, 1.0)) / max(2 * pace, _SLOWEST))
        if not self.plan.whole and self.rich:
            return self.age >= max(3 * self.plan.cost, len(self.gains) // 2) and left > 2 * self.plan.cost
        return self.age >= max(1, self.plan.cost / 3) and left > 3 + 1.5 * self.plan.cost

    def _recover(self) -> bool:
        """No gain along the direction: try once more from a fresh Hessian, then accept that this is the floor."""
        if self.fresh or (self.age == 0 and not self.pairs and self.point.products is self.plan.products):
            self.converged = self.gains[-1] <= max(NEAR * self.point.value, 100 * ROUNDING * self.first)
            return True
        self.point = self.problem.at(self.x, self.plan.products)
        self._adopt(preconditioner_at(self.problem, self.point, self.floor), True)
        self.pairs.clear()
        self.rich, self.fresh = True, self.plan.whole
        return False
