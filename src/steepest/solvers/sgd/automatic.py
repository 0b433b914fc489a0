"""The steppers of descent at the automatic rate, which know how near the optimum they are."""

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array
from steepest.objective import Problem
from steepest.options.descent import GradientDescent
from steepest.solvers import dual_ascent, interior, optimum
from steepest.solvers.dual_ascent import DualAscent
from steepest.solvers.result import CONVERGED, LEAST_SCALE, TINY, Outcome, Solution, Status, Tolerance
from steepest.solvers.sgd.diagnosis import DOUBT, Least
from steepest.solvers.sgd.svrg import ImplicitSVRG
from steepest.solvers.smooth import mean_error, with_first_scale

_CRAWL = 5  # epochs: if so many do not halve what is left to gain, more are no way to reach the optimum


class ByVarianceReduction:
    """A stepper around `ImplicitSVRG` that knows when it is close enough, and smooths a kinked loss ever less.

    Where the epochs only crawl, as they do at a kink, its last step is to the optimum that they were judged by.
    """

    def __init__(self, problem: Problem, settings: GradientDescent, start: Array | None) -> None:
        self.problem, self.settings, self.tolerance = problem, settings, _tolerance(settings)
        x, self.width = with_first_scale(problem, problem.constant()) if start is None else start, 0.0
        if problem.loss.smoothness == "kinked":
            self.width = max(0.3 * (1.0 if problem.loss.margin else mean_error(problem, x)), LEAST_SCALE)
        smoothed = problem.at_scale(self.width) if self.width else problem
        self.inner = ImplicitSVRG(smoothed, x, settings.batch_size or 1, seeds_of(settings))
        self.x, self.loss = self.inner.x, problem.at(x).value if self.width else self.inner.loss
        self.left, self.judged, self.finished = list[float](), False, False

    @cached_property
    def least(self) -> Least:
        return Least(self.problem, self.x.copy(), self.loss, DOUBT * self.tolerance)

    def step(self) -> bool:
        inner, before, stops = self.inner, self.inner.loss, self.settings.tol is not None
        inner.step()
        gained = before - inner.loss
        loss = self.problem.at(inner.x).value if self.width else inner.loss
        if loss <= self.loss:
            self.x, self.loss = inner.x, loss
        # Sharpen the kink only once its smoothing, and not slow progress, is what keeps the loss up.
        if self.width and gained < 0.05 * (loss - inner.loss) and inner.loss < self.least.value:
            self.width /= 3
            inner.change_problem(self.problem.at_scale(self.width))
        self.judged |= gained <= 30 * self.tolerance * inner.loss or inner.epochs >= 6 or bool(self.problem.gram)
        if not self.judged:
            return False
        if self.least.gap(self.loss) <= self.tolerance:
            return stops
        self.left.append(left := self.loss - self.least.value)
        if gained < left:
            inner.struggle()
        if not self.finished and len(self.left) > _CRAWL and left > self.left[-1 - _CRAWL] / 2:
            self._finish()
        return self.finished and stops

    @property
    def moments(self) -> Array:
        sums, squares = self.inner.first_moments / max(self.inner.first_moments[0, 0], TINY)
        return np.array([sums, np.maximum(squares - sums**2, 0)])

    def _finish(self) -> None:
        end, self.finished = self.problem.at(self.least.solution.x), True
        if not self.least.gap(end.value) <= self.tolerance:
            # A rough search takes its last step unseen, and one extreme row can spoil that.
            end = self.problem.at(optimum.solve(self.problem, None, Tolerance()).x)
        if end.value < self.loss:
            self.x, self.loss = end.x, end.value

    def outcome(self) -> Outcome:
        least = self.least
        if least.is_endless:
            return least.solution.outcome
        near = least.solution.converged and least.gap(self.loss) <= self.tolerance
        status: Status = "converged" if least.confirms(self.loss) else "approximate" if near else "too_slow"
        return Outcome(status, "finished" if self.finished else "automatic", min(least.value, self.loss))


class ByDuals:
    """A stepper around `DualAscent`, which needs no search for the optimum to know how near it is.

    Its last step is to the optimum too: where the epochs crawl, or where that step costs less than a few more would.
    """

    def __init__(self, problem: Problem, settings: GradientDescent) -> None:
        self.problem, self.settings, self.tolerance = problem, settings, _tolerance(settings)
        self.inner = DualAscent(problem, (settings.random_state or 0) if settings.shuffle else None)
        self.x, self.loss = self.inner.x, self.inner.loss
        self.moments: Array | None = None
        self.end: Solution | None = None

    def step(self) -> bool:
        inner, stops = self.inner, self.settings.tol is not None
        inner.step()
        if inner.loss < self.loss:
            self.x, self.loss = inner.x, inner.loss
        if inner.gaps[-1] <= self.tolerance:
            return stops
        if self.end is None and (_ends_at_once(self.problem, self.settings) or inner.crawls()):
            self.end = optimum.solve(self.problem, None, Tolerance())
            if self.end.loss < self.loss:
                self.x, self.loss, self.moments = self.end.x, self.end.loss, self.end.moments
        return self.end is not None and stops

    def outcome(self) -> Outcome:
        if self.end is not None and self.end.converged:
            return Outcome("converged", "finished", self.loss)
        gap = 1 - self.inner.least / self.loss
        status: Status = "converged" if gap <= CONVERGED / 2 else "approximate" if gap <= self.tolerance else "too_slow"
        return Outcome(status, "automatic" if self.end is None else "finished", self.inner.least)


def _ends_at_once(problem: Problem, settings: GradientDescent) -> bool:
    """Whether the optimum costs less than a few epochs, and nobody has asked to see or judge those."""
    is_watched = settings.callback is not None or settings.validation_fraction is not None
    return settings.tol is not None and not is_watched and interior.suits(problem)


def _tolerance(settings: GradientDescent) -> float:
    """One that stands for convergence leaves room for the doubt about the least objective."""
    tolerance = CONVERGED if settings.tol is None else settings.tol
    return min(tolerance, CONVERGED / 2) if tolerance <= CONVERGED else tolerance


def seeds_of(settings: GradientDescent) -> np.random.Generator | None:
    return np.random.default_rng(settings.random_state) if settings.shuffle else None


def stepper_for(problem: Problem, settings: GradientDescent, start: Array | None) -> ByDuals | ByVarianceReduction:
    suits = settings.batch_size == 1 and start is None and dual_ascent.suits(problem)
    if suits and (_ends_at_once(problem, settings) or dual_ascent.is_best(problem)):
        return ByDuals(problem, settings)
    return ByVarianceReduction(problem, settings, start)
