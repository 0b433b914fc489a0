"""Newton's method with a line search, for: minimise the mean of a smooth loss + sum(l2 * w**2) / 2.

Passes over the rows are the cost, so a Hessian is taken only when the steps that it would save cost more. In between,
the steps are L-BFGS, preconditioned by the last Hessian. With an L1 penalty or bounds, each step stays within one
orthant (OWL-QN).
"""

import math
from collections import deque
from itertools import pairwise

import numpy as np

from steepest.data import Block
from steepest.native import Array, Kernel, address, inner
from steepest.objective import NO_PRODUCTS, Point, Problem, Products, passes, require_finite
from steepest.solvers.preconditioner import Preconditioner, diagonal_plan, preconditioner_at, richest_plan
from steepest.solvers.result import LEAST_SCALE, TINY, Outcome, Solution, Tolerance

_RECUR = Kernel("vectors.recur")
_MEMORY, _REMEMBERED = 12, 12_000_000  # pairs of L-BFGS, and the most unknowns in all of them
_EARLY = (2, 6)  # steps after which the cheapest preconditioner of a softmax is taken anew
# In passes over the rows: a Hessian this cheap is taken at every step, for a smooth loss and for a patchy one.
_SMOOTH_HESSIAN, PATCHY_HESSIAN = 1.0, 6.0
_FIRST_HESSIAN, _FIRST_OF_LEVELS = 4, 12  # one this cheap is taken at the start; levels gain the most from it
_FREE_HESSIAN = 0.3  # one this cheap is taken even where a subsample's is at hand
_ARMIJO = 1e-4  # the share of the promised gain that a step must make: the usual one
_RESOLUTION = 1e-14  # of a label: what rounding leaves in a prediction of it
_LEAST_ERROR = 100 * LEAST_SCALE  # where every label is zero, the scale's own floor is what is left
_FEW_STEPS = 8  # that most fits end within
_MOVED = 0.1  # in a raw prediction: steps that grow forever are about 1, and those that end at an optimum next to 0
_SHRINKING = 0.1  # of the last step: one so much shorter is closing in on an optimum
_RELAXATION = 100  # by which a floor that is in the way falls at each step
_SLOWEST = 1e-3  # e-folds in each step: a floor, which keeps the estimate of the steps left finite
# These are shares of the objective.
_SUM_ERROR = 4e-15  # by which rounding in a pass can raise it
ROUNDING = 1e-16  # a smaller gain cannot be seen in a float
_NOTHING = 1e-20  # a smaller gain ends the search at once, with no second step to confirm it
NEAR = 1e-9  # a gain that may be left at convergence: with the weights' tolerance, it guards against flat directions
_IN_SUMMARY = 1e-5  # the same where rounding in a Gram matrix hides a gain; its Hessian is exact, so the promise holds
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


def relaxed(floor: Array | float, direction: Array, slope: float, length: float) -> Array | float:
    """A lower floor under the Hessian, if that was what held a whole step back (as in Levenberg and Marquardt).

    It follows a column's size, which one extreme value can make far larger than the other rows' curvature.
    """
    if length == 1 and isinstance(floor, np.ndarray) and inner(floor * direction, direction) > -slope / 2:
        return floor / _RELAXATION
    return floor


def first_point(problem: Problem, x: Array, products: Products) -> Point:
    """At `x`; or under a log link at a constant, if that is better.

    Weights from other rows can blow up on one large value, and each step would win back only a factor of e.
    """
    point = problem.at(x, products)
    if problem.loss.has_log_link and x[1:].any() and not point.value <= problem.at_constant:
        point = problem.at(problem.constant(), products)
    require_finite(point.value, point.gradient)
    return point


def rounding_floor(problem: Problem, resolution: float = _RESOLUTION) -> float:
    """What rounding in the labels alone leaves of the objective of an exact fit."""
    loss, mean = problem.loss, np.abs(problem.label_means[:1, None])
    if loss.has_log_link:
        return float(loss.usual_hessian(mean.item())) * resolution**2
    return float(max(resolution * mean.item(), _LEAST_ERROR) ** loss.degree) if loss.degree else 0.0


def is_exact(problem: Problem, value: float, steps: int) -> bool:
    """Whether only rounding is left of an objective, which is never negative. Rows are asked only if steps go on."""
    if problem.gram:
        return value <= max(_SUM_ERROR * problem.at_constant, rounding_floor(problem))
    return steps > _FEW_STEPS and value <= rounding_floor(problem)


def worth(problem: Problem, value: float, first: float) -> float:
    """The objective's size. An exact fit has none, so it keeps a little of what it started with."""
    return max(value, _EXACT_FIT * first if problem.loss.degree or problem.loss.has_log_link else 0.0)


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
        self.point = first_point(problem, x, first.products if first else NO_PRODUCTS)
        self.x, self.loss, self.first = self.point.x, self.point.value, self.point.value
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=min(max(_REMEMBERED // len(x), 2), _MEMORY))
        self.spread = np.zeros(problem.design.width)
        self.scaling, self.age, self.gains, self.sizes = 1.0, 0, list[float](), list[float]()
        self.converged = self.unbounded = False
        self.rich = first is None or first is self.plan
        self.fresh = first is self.plan and self.plan.whole
        self._adopt((first is None and preconditioner) or preconditioner_at(problem, self.point, floor), True)

    def solution(self, losses: list[float]) -> Solution:
        outcome = Outcome("separable", "runaway") if self.unbounded else Outcome.of(self.converged)
        seen = self.preconditioner
        facts = {"moments": np.array([seen.means, seen.variances]), "singular": seen.nearly_singular}
        return Solution.of(self.problem, self.x, outcome, losses, "newton", **facts)

    def _adopt(self, preconditioner: Preconditioner, measure: bool) -> None:
        self.preconditioner, self.age, self.scaling = preconditioner, 0, 1.0
        if measure:
            spread = np.sqrt(preconditioner.variances)
            spread[0] = 1
            self.spread = np.maximum(self.spread, spread)

    def _direction(self, gradient: Array) -> Array:
        if not self.pairs:
            return -self.preconditioner.solve(gradient)
        steps, changes = np.array([(address(step), address(change)) for step, change, _ in self.pairs]).T.copy()
        terms = np.array([(0.0, 1 / curvature) for _, _, curvature in reversed(self.pairs)])
        direction = -gradient
        _RECUR(direction, len(direction), steps[::-1].copy(), changes[::-1].copy(), terms, len(terms))
        direction = self.preconditioner.solve(direction)
        direction *= self.scaling
        _RECUR(direction, len(direction), changes, steps, terms[::-1] * [-1, 1], len(terms))
        return direction

    def _size(self, direction: Array) -> float:
        """The largest change in a standardised weight."""
        own = self.problem.weights_of(direction)
        largest = np.abs(own[0]) if len(own) == 1 else np.maximum(own.max(axis=0), -own.min(axis=0))
        return max(float((largest * self.spread).max()), abs(float(direction[-1])) * self.problem.fits_scale)

    def step(self) -> bool:
        problem, point = self.problem, self.point
        penalty, orthant = problem.penalty if problem.penalty.is_smooth else problem.x_penalty, None
        gradient = point.gradient if penalty.is_smooth else penalty.subgradient(point.x, point.gradient)
        direction = self._direction(gradient)
        if not penalty.is_smooth:
            direction[penalty.is_held(point.x) & (direction * gradient >= 0)] = 0
            orthant = penalty.orthant(np.where(point.x != 0, np.sign(point.x), -np.sign(gradient)))
        slope = inner(gradient, direction)
        self.gains.append(-slope / 2)
        size = self._size(direction)
        if self._is_done(size):
            self.unbounded = self._still_moves(direction, size)
            self.x = np.clip(point.x + direction, *orthant) if orthant else point.x + direction
            # This step goes unseen, and from an exact fit it can throw Huber's scale anywhere.
            if problem.fits_scale and not 0 < self.x[-1] < 2 * point.x[-1]:
                self.x = point.x
            self.loss, self.converged = max(point.value + min(slope, 0) / 2, 0.0), True
            return True
        if self._runs_away(size):
            self.unbounded = True
            return True
        self.sizes.append(size)
        refresh = self.always or self._wants_hessian(size)
        products = self.plan.products if refresh else NO_PRODUCTS
        if not (refresh or self.rich) and problem.loss.outputs > 1 and len(self.gains) in _EARLY:
            products = diagonal_plan(problem).products
        found = line_search(problem, point, direction, slope, products, orthant)
        if found is None:
            stopped = self._recover()
            self.unbounded = stopped and self._still_moves(direction, size)
            return stopped
        self.floor = relaxed(self.floor, direction, slope, found[1])
        self._move(*found, refresh)
        return False

    def _move(self, new: Point, length: float, refresh: bool) -> None:
        old, self.point = self.point, new
        self.x, self.loss, self.fresh = new.x, new.value, refresh and self.plan.whole
        self.age += 1 if length > 0.3 else 4
        if refresh:
            self._adopt(preconditioner_at(self.problem, new, self.floor), not self.always)
            self.rich = True
        elif new.products is not NO_PRODUCTS and not self.problem.gram:
            self.preconditioner = preconditioner_at(self.problem, new, self.floor)
        new.sums.moments = None if self.problem.loss.outputs > 1 else new.sums.moments  # twice the unknowns' size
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
        return worth(self.problem, self.point.value, self.first)

    def _is_done(self, size: float) -> bool:
        gain, value = self.gains[-1], self._worth()
        trusted = self.fresh or (self.rich and self.plan.whole)
        # Rounding sets a floor, most of all along collinear columns, where it alone drives the steps.
        if len(self.gains) > 1 and max(self.gains[-2 if self.fresh else -12 :]) <= ROUNDING * value:
            return True
        if is_exact(self.problem, self.point.value, len(self.gains)):
            return True
        is_enough = gain <= self.tolerance.gain * (1 if trusted else _DISTRUST) and (trusted or self.age)
        if is_enough or not gain > _NOTHING * value or max(self.gains[-3:]) <= self.tolerance.share * value:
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
        if not self.problem.may_run_away or len(self.gains) < 8:
            return False
        first = min(self.gains[0], self.problem.at_constant)  # a poor start can promise far more than there is
        if self.gains[-1] > _RUNAWAY * first:
            return False
        steady = all(0.2 < after / before < 0.6 for before, after in pairwise(self.gains[-6:]))
        if steady and self.fresh and size > 0.85 * self.sizes[-1]:
            return True
        # The objective also vanishes at an exact fit, but there the steps vanish with it.
        return self.point.value < _EXACT_FIT * first and size > _LONG_STEP * self.sizes[0]

    def _still_moves(self, direction: Array, size: float) -> bool:
        """Whether a step that gains nothing still carries some rows far. Along collinear columns it carries none."""
        problem, gains = self.problem, self.gains[-1] > NEAR * self.loss + ROUNDING * self.first
        settles = size <= max([self.tolerance.weights, *(_SHRINKING * last for last in self.sizes[-1:])])
        if gains or settles or not problem.may_run_away:
            return False
        weights, design = problem.weights_of(direction), problem.design
        weights = weights - weights[0] * (len(weights) > 1)  # only their differences move a softmax

        def farthest(block: Block) -> float:
            return float(np.abs(passes.predict(block.counted(), design, weights, check=False)).max(initial=0))

        return problem.source.reduce(farthest, max) > _MOVED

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
            near = _IN_SUMMARY if self.problem.gram else NEAR
            self.converged = self.gains[-1] <= max(near * self.point.value, 100 * ROUNDING * self.first)
            self.converged |= self.point.value <= rounding_floor(self.problem)
            return True
        self.point = self.problem.at(self.x, self.plan.products)
        self._adopt(preconditioner_at(self.problem, self.point, self.floor), True)
        self.pairs.clear()
        self.rich, self.fresh = True, self.plan.whole
        return False
