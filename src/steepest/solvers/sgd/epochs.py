"""Running a descent: its epochs, when they stop, and what is kept."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest import pool, progress
from steepest.caching import cached_property
from steepest.data import hold_out
from steepest.errors import InputError
from steepest.native import Array, inner
from steepest.objective import Gram, Problem, require_finite
from steepest.options.descent import GradientDescent
from steepest.solvers import dual_ascent, interior, optimum
from steepest.solvers.dual_ascent import DualAscent
from steepest.solvers.result import CONVERGED, LEAST_SCALE, TINY, History, Outcome, Solution, Status, Tolerance, iterate
from steepest.solvers.sgd.diagnosis import DOUBT, Diagnosis, Least
from steepest.solvers.sgd.plain import PlainDescent, PlainRule
from steepest.solvers.sgd.svrg import ImplicitSVRG
from steepest.solvers.smooth import mean_error, with_first_scale

_SUMMARY_WIDTH = 160  # up to here, one Gram matrix costs less than a few passes for losses
_CRAWL = 5  # epochs: if so many do not halve what is left to gain, more are no way to reach the optimum
_OVERLAP = 1 << 21  # cells from which an epoch outlasts handing it to another thread
PATH_LIMIT = 64  # the most weights for which the history keeps their path
_FINEST_BATCH = 1e-9  # the least `tol` that batch descent can tell from rounding
_RUNAWAY = 1e8  # times the starting loss


class _FixedRate:
    """A stepper for the textbook rule."""

    def __init__(self, problem: Problem, settings: GradientDescent, state: PlainDescent) -> None:
        self.problem, self.settings, self.state, self.seeds = problem, settings, state, _seeds(settings)
        self.in_batches = settings.batch_size is not None or problem.loss.smoothness == "step"
        self.epochs_left, unit = settings.epochs, problem.source.shape.rows / problem.total_weight
        self.rule = PlainRule(problem.design, problem.loss, problem.penalty, problem.intercept, settings, unit)
        self.ahead: Any
        self.point: Any
        self._measure()
        require_finite(self.loss, self.point.gradient)
        self.best, self.lowest, self.first = state, self.loss, self.loss
        self.mistakes: list[int] = []
        self.moves: list[Array] = []
        self.stalled, self.diverged = 0, False

    def _next_epoch(self) -> PlainDescent:
        seed = None if self.seeds is None else int(self.seeds.integers(1 << 62))
        return self.rule.epoch(self.state, self.problem.source, seed)

    def _measure(self) -> None:
        self.x = self.state.unknowns(self.problem.design, self.settings.average)
        jobs = partial(self.problem.at, self.x), self._next_epoch
        # An epoch keeps only one thread busy, so the next one starts while this one's loss is measured.
        cells = self.problem.source.shape.rows * self.problem.source.shape.dense_width
        if self.in_batches and self.epochs_left and not self.problem.gram and cells > _OVERLAP:
            self.point, self.ahead = pool.run_all(lambda job: jobs[job](), 2)
        else:
            self.point, self.ahead = jobs[0](), None
        self.loss = self.point.value if math.isfinite(self.point.value) else math.inf

    def step(self) -> bool:
        problem, settings, before = self.problem, self.settings, self.state.weights
        self.epochs_left -= 1
        if not self.in_batches:
            point = problem.at(self.state.unknowns(problem.design)) if settings.average else self.point
            self.state = self.state.batch_step(problem, settings, point.gradient)
        else:
            self.state = self.ahead or self._next_epoch()
        self._measure()
        self.moves = [*self.moves[-1:], (self.state.weights - before).ravel()]
        if problem.loss.smoothness == "step":
            self.mistakes.append(int(self.state.counters[1]))
            # A few mistakes can linger long before a separation; many that stay mean that there is none.
            earlier, latest = self.mistakes[: -settings.patience], self.mistakes[-settings.patience :]
            stuck = bool(earlier) and min(latest) > max(0.97 * min(earlier), 0.05 * problem.source.shape.rows)
            return settings.tol is not None and (stuck or not self.mistakes[-1])
        unbounded = not problem.loss.bounded
        self.diverged = self.loss == math.inf or (unbounded and self.loss > _RUNAWAY * self.first > 0)
        rising = self.loss > self.first and unbounded
        self.stalled = 0 if rising or self.loss < self.lowest * (1 - (settings.tol or 0)) else self.stalled + 1
        if self.loss < self.lowest:
            self.best, self.lowest = self.state, self.loss
        return self.diverged or (settings.tol is not None and self.stalled >= settings.patience)

    @property
    def zigzags(self) -> bool:
        """Whether batch descent's last move mostly undid the one before."""
        if self.settings.batch_size is not None or len(self.moves) < 2:
            return False
        return inner(*self.moves) < -0.9 * inner(self.moves[0], self.moves[0])


class _Automatic:
    """A stepper around `ImplicitSVRG` that knows when it is close enough, and smooths a kinked loss ever less.

    Where the epochs only crawl, as they do at a kink, its last step is to the optimum that they were judged by.
    """

    def __init__(self, problem: Problem, settings: GradientDescent, start: Array | None) -> None:
        self.problem, self.settings, self.tolerance = problem, settings, _tolerance(settings)
        x, self.width = with_first_scale(problem, problem.constant()) if start is None else start, 0.0
        if problem.loss.smoothness == "kinked":
            self.width = max(0.3 * (1.0 if problem.loss.margin else mean_error(problem, x)), LEAST_SCALE)
        smoothed = problem.at_scale(self.width) if self.width else problem
        self.inner = ImplicitSVRG(smoothed, x, settings.batch_size or 1, _seeds(settings))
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


class _ByDuals:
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
        is_watched = self.settings.callback is not None or self.settings.validation_fraction is not None
        is_cheap = stops and not is_watched and interior.suits(self.problem)
        if self.end is None and (
            is_cheap or inner.crawls(_CRAWL if interior.suits(self.problem) else dual_ascent.CRAWL)
        ):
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


def _tolerance(settings: GradientDescent) -> float:
    """One that stands for convergence leaves room for the doubt about the least objective."""
    tolerance = CONVERGED if settings.tol is None else settings.tol
    return min(tolerance, CONVERGED / 2) if tolerance <= CONVERGED else tolerance


def _seeds(settings: GradientDescent) -> np.random.Generator | None:
    return np.random.default_rng(settings.random_state) if settings.shuffle else None


class _Run:
    """A descent's problem, and what happens after each epoch: the weights' path, validation, progress, the callback."""

    def __init__(self, problem: Problem, settings: GradientDescent, label_shift: Array) -> None:
        self.validation, design = None, problem.design
        if settings.validation_fraction is not None:
            kept, held_out = hold_out(problem.source, settings.validation_fraction, settings.random_state or 0)
            if not (kept.shape.weight and held_out.shape.weight):
                raise InputError(f"{problem.source.shape.rows} rows are too few to hold out a validation_fraction.")
            self.validation, problem = problem.unpenalised(source=held_out), replace(problem, source=kept)
        if problem.loss.is_quadratic and problem.loss.event < 0 and design.width <= _SUMMARY_WIDTH:
            problem = replace(problem, gram=Gram.of(problem.source, design, label_shift))
        self.problem, self.settings, self.overfitting = problem, settings, False
        self.path, self.validation_losses = list[Array](), list[float]()
        self.best: Array | None = None

    def __call__(self, x: Array, epoch: int, loss: float) -> bool:
        problem, settings = self.problem, self.settings
        if problem.count <= PATH_LIMIT:
            self.path.append(problem.weights_of(x))
        if self.validation is not None:
            self.validation_losses.append(self.validation.at(x).value)
            best = int(np.nanargmin(self.validation_losses))
            self.best = x.copy() if best == epoch else self.best
            self.overfitting = epoch - best >= settings.patience
        if not epoch:
            return False
        progress.epoch(epoch, settings.epochs, loss)
        return bool(settings.callback is not None and settings.callback(epoch, loss)) or self.overfitting

    def finish(self, found: Solution, mistakes: Sequence[int] = ()) -> Solution:
        path, (counts, held_out) = None, (np.array(own) if own else None for own in (mistakes, self.validation_losses))
        if self.path:
            path = self.problem.design.in_data_units(np.concatenate(self.path))
            path = np.roll(path, -1, axis=1).reshape(len(self.path), -1)
        found = replace(found, history=History(found.history.loss, path, counts, held_out), solver=self.settings.name)
        if self.best is None or found.status == "diverged":
            return found
        outcome = found.outcome if found.fell_short and not self.overfitting else Outcome("stopped_early", "validation")
        return replace(
            found, design=self.problem.design, weights=self.problem.weights_of(self.best), outcome=outcome, states=[]
        )


def perceptron_settings(settings: GradientDescent) -> GradientDescent:
    """The rate only rescales a perceptron that starts at zero, so "auto" is 1. It keeps its average, in case."""
    return settings if settings.fixed_rate else replace(settings, learning_rate=1.0, average=True)


@np.errstate(all="ignore")
def at_fixed_rate(
    problem: Problem, given: GradientDescent, state: PlainDescent, label_shift: Array, pace: float
) -> Solution:
    """Each step is `pace` times as long as the rate alone would make it."""
    if problem.penalty.bounds is not None:
        raise InputError('A hand-set learning_rate is the plain rule, which has no positive=True; use "auto".')
    if problem.fits_scale:
        # The plain rule has no step for the scale, so it is given the one that belongs to the optimum.
        problem = problem.at_scale(optimum.solve(problem, None, Tolerance()).scale)
    settings = perceptron_settings(given)
    settings = settings if pace == 1 else replace(settings, learning_rate=pace * float(settings.learning_rate))
    run = _Run(problem, settings, label_shift)
    stepper = _FixedRate(problem := run.problem, settings, state)
    losses, doctor = iterate(stepper, settings.epochs, run), Diagnosis(problem, settings, stepper.best)
    if stepper.mistakes:
        outcome = doctor.of_perceptron(stepper.mistakes[-1], stepper.x if given.average else None)
    else:
        outcome = doctor.diverged() if stepper.diverged else doctor.judge(losses, stepper.x, stepper.zigzags)
    outcome = outcome._replace(stable_rate=outcome.stable_rate and outcome.stable_rate / pace)
    state = stepper.best if outcome.status == "diverged" else stepper.state
    if stepper.mistakes[-1:] == [0] and not given.average:
        state.lag[:] = 0  # a perceptron that separates the classes has no need of its average
    design, history = problem.design.shifted_to(state.centres), History(np.minimum(losses, np.finfo(float).max))
    found = Solution(design, state.model(settings.average), outcome, history, "", problem.loss.scale, states=[state])
    return run.finish(found, stepper.mistakes)


@np.errstate(all="ignore")
def at_automatic_rate(problem: Problem, start: Array | None, settings: GradientDescent, label_shift: Array) -> Solution:
    problem = (run := _Run(problem, settings, label_shift)).problem
    if settings.batch_size is None:
        # With every row in each step, the best preconditioner is the Hessian.
        tolerance = Tolerance() if settings.tol is None else Tolerance(max(settings.tol, _FINEST_BATCH) / 10)
        return run.finish(optimum.identified(problem, optimum.solve(problem, start, tolerance, settings.epochs, run)))
    by_duals = settings.batch_size == 1 and start is None and dual_ascent.suits(problem)
    by_duals = by_duals and (interior.suits(problem) or dual_ascent.is_best(problem))
    stepper = _ByDuals(problem, settings) if by_duals else _Automatic(problem, settings, start)
    losses = iterate(stepper, settings.epochs, run)
    return run.finish(Solution.of(problem, stepper.x, stepper.outcome(), losses, "", moments=stepper.moments))
