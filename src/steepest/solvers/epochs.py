"""Running a descent: its epochs, when they stop, and what is kept."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.kernels import pool
from steepest.kernels.block import Array, Block
from steepest.kernels.factor import inner
from steepest.kernels.losses import KINKED
from steepest.solvers import approach, diagnosis, loop, optimum
from steepest.solvers.descent import GradientDescent
from steepest.solvers.gram import Gram
from steepest.solvers.guarded import Guarded
from steepest.solvers.loop import History, Outcome
from steepest.solvers.newton import Tolerance
from steepest.solvers.problem import Problem, Solution, require_finite
from steepest.solvers.summarised import Summarised
from steepest.solvers.textbook import Textbook

_SUMMARY_WIDTH = 160  # up to here, one Gram matrix costs less than a few passes for losses
_CONVERGED = 1e-3  # how near the optimal loss the automatic rate must end, as a share of it
_OVERLAP = 1 << 21  # cells
_MARGINS = ("hinge", "squared_hinge", "modified_huber")
_RUNAWAY = 1e8  # times the starting loss


class _ByHand:
    """A stepper for the textbook rule."""

    def __init__(self, problem: Problem, settings: GradientDescent, state: Textbook) -> None:
        self.problem, self.settings, self.state, self.seeds = problem, settings, state, _seeds(settings)
        self.in_batches = settings.batch_size is not None or problem.loss.name == "perceptron"
        self.epochs_left = settings.epochs
        self.ahead: Any
        self.point: Any
        self._measure()
        require_finite(self.loss, self.point.gradient)
        self.best, self.lowest, self.first = state, self.loss, self.loss
        self.mistakes: list[int] = []
        self.moves: list[Array] = []
        self.stalled, self.diverged = 0, False

    def _next_epoch(self) -> Textbook:
        seed = None if self.seeds is None else int(self.seeds.integers(1 << 62))
        unit = self.problem.source.shape.rows / self.problem.total_weight
        return self.state.epoch(self.problem, self.settings, seed, unit)

    def _measure(self) -> None:
        self.x = self.state.unknowns(self.problem.design, self.settings.average)
        jobs = partial(self.problem.at, self.x), self._next_epoch
        # An epoch keeps only one thread busy, so the next one starts while this one's loss is measured.
        shape = self.problem.source.shape
        if (
            self.in_batches
            and self.epochs_left
            and not self.problem.summarised
            and shape.rows * shape.dense_width > _OVERLAP
        ):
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
        if problem.loss.name == "perceptron":
            self.mistakes.append(int(self.state.counters[1]))
            # A few mistakes can linger long before a separation; many that stay mean that there is none.
            earlier, latest = self.mistakes[: -settings.patience], self.mistakes[-settings.patience :]
            stuck = bool(earlier) and min(latest) > max(0.97 * min(earlier), 0.05 * problem.source.shape.rows)
            return settings.tol is not None and (stuck or not self.mistakes[-1])
        unbounded = problem.loss.name in diagnosis.UNBOUNDED_SLOPES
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
    """A stepper around `Guarded` that knows when it is close enough, and rounds a kinked loss ever less."""

    def __init__(self, problem: Problem, settings: GradientDescent, start: Array | None) -> None:
        self.problem, self.settings = problem, settings
        self.tolerance = _CONVERGED if settings.tol is None else settings.tol
        x = problem.constant() if start is None else start
        if problem.fits_scale and start is None:
            x = np.append(x, max(approach.mean_error(problem, x), 1e-100))
        self.rounding = 0.0
        if problem.loss.name in KINKED:
            self.rounding = 0.3 if problem.loss.name == "hinge" else max(0.3 * approach.mean_error(problem, x), 1e-100)
        self.inner = Guarded(self._rounded(), x, settings.batch_size or 1, _seeds(settings))
        self.x, self.loss = x, problem.at(x).value if self.rounding else self.inner.loss
        self.first, self.left = self.loss, list[float]()
        self.enough = 1 - diagnosis.ENOUGH if problem.loss.name in _MARGINS else _CONVERGED
        self.best: float | None = None

    def _rounded(self) -> Problem:
        return (
            replace(self.problem, loss=replace(self.problem.loss, scale=self.rounding))
            if self.rounding
            else self.problem
        )

    def optimum(self) -> float:
        if self.best is None:
            within = 0.3 * self.tolerance * self.loss
            if self.problem.loss.name in _MARGINS:  # their optimum is dear to find, and less is asked of them
                within = max(within, min(1e-4 * self.problem.count, 0.1) * self.enough * self.first)
            self.best = diagnosis.best_loss(self.problem, self.x.copy(), within)
        return self.best

    def gap(self) -> float:
        """How far the loss is above the optimum's, as a share of it; for a margin, of the first loss."""
        best = self.optimum()
        # On separable classes a margin's optimum is next to zero, and chasing a share of it buys nothing.
        least = self.first * (1.0 if self.problem.loss.name in _MARGINS else 1e-11)
        return max(self.loss - best, 0.0) / max(best, least, 1e-300)

    def step(self) -> bool:
        inner, before = self.inner, self.inner.loss
        inner.step()
        gained = before - inner.loss
        loss = self.problem.at(inner.x).value if self.rounding else inner.loss
        if loss <= self.loss:
            self.x, self.loss = inner.x, loss
        # Sharpen the kink only once its rounding, and not slow progress, is what keeps the loss up.
        if self.rounding and gained < 0.05 * (loss - inner.loss) and inner.loss < self.optimum():
            self.rounding /= 3
            inner.change_problem(self._rounded())
        slowing = gained <= 30 * self.tolerance * inner.loss or inner.epochs >= 6
        if not (slowing or self.problem.summarised or self.best is not None):
            return False
        if self.gap() <= self.tolerance:
            return self.settings.tol is not None
        left = self.loss - self.optimum()
        if gained < left:
            inner.struggle()
        self.left.append(left)
        crawling = len(self.left) > 10 and left > 0.6 * self.left[-11] and self.gap() <= 0.9 * self.enough
        return crawling and self.settings.tol is not None

    def outcome(self, epochs: int) -> Outcome:
        gap = self.gap()
        stands = f"After {epochs} epoch{'s' * (epochs != 1)} at the automatic rate, the loss is {self.loss:.6g}"
        stands += f" and the optimum's {min(self.optimum(), self.loss):.6g}"
        if gap <= max(self.tolerance, self.enough):
            return Outcome("converged", f"{stands}.")
        return Outcome("too_slow", f'{stands}: run more epochs, or use solver "auto".')


def _seeds(settings: GradientDescent) -> np.random.Generator | None:
    return np.random.default_rng(settings.random_state) if settings.shuffle else None


def _side(block: Block, fraction: float, seed: int, held_out: bool) -> Block:
    order = np.random.default_rng(seed).permutation(len(block))
    return block.pick((order < round(fraction * len(block))) == held_out)


class _Watch:
    """What happens after each epoch: the weights' path, validation, progress and the user's callback."""

    def __init__(self, problem: Problem, validation: Problem | None, settings: GradientDescent) -> None:
        self.problem, self.validation, self.settings = problem, validation, settings
        self.path: list[Array] = []
        self.validation_losses: list[float] = []
        self.best: Array | None = None
        self.overfitting = False

    def __call__(self, stepper: approach.Standing, epoch: int, loss: float) -> bool:
        problem, settings = self.problem, self.settings
        if problem.count <= loop.PATH_LIMIT:
            self.path.append(problem.weights_of(stepper.x))
        if self.validation is not None:
            self.validation_losses.append(self.validation.at(stepper.x).value)
            best = int(np.nanargmin(self.validation_losses))
            self.best = stepper.x.copy() if best == epoch else self.best
            self.overfitting = epoch - best >= settings.patience
        if not epoch:
            return False
        if (report := loop.progress.get()) is not None:
            report(epoch, settings.epochs, loss)
        return bool(settings.callback is not None and settings.callback(epoch, loss)) or self.overfitting

    def history(self, losses: list[float], mistakes: list[int] | None = None) -> History:
        path, (counts, held_out) = (None, (np.array(a) if a else None for a in (mistakes, self.validation_losses)))
        if self.path:
            with np.errstate(all="ignore"):
                weights = self.problem.design.in_data_units(np.concatenate(self.path))
            path = np.roll(weights, -1, axis=1).reshape(len(self.path), -1)
        return History(np.array(losses), path, counts, held_out)

    def finish(self, solution: Solution) -> Solution:
        if self.best is not None and solution.outcome.status != "diverged":
            solution.weights, solution.design, solution.learner = (self.problem.weights_of(self.best), None, None)
            if self.overfitting:
                best = int(np.nanargmin(self.validation_losses))
                sentence = f"The validation loss stopped falling, so the weights of epoch {best} were kept."
                solution.outcome = Outcome("converged", sentence)
        return solution


def _prepared(problem: Problem, settings: GradientDescent, label_shift: Array) -> tuple[Problem, _Watch]:
    validation = None
    if settings.validation_fraction is not None:
        side = partial(_side, fraction=settings.validation_fraction, seed=settings.random_state or 0)
        kept, held_out = (problem.source.map(partial(side, held_out=flag)) for flag in (False, True))
        if not (kept.shape.weight and held_out.shape.weight):
            raise InputError(f"{problem.source.shape.rows} rows are too few to hold out a validation_fraction.")
        validation = replace(problem, source=held_out, l2=np.zeros_like(problem.l2), l1=None)
        problem = replace(problem, source=kept)
    design = problem.design
    if problem.loss.name == "squared" and problem.loss.event < 0 and design.width <= _SUMMARY_WIDTH:
        problem = Summarised.of(problem, Gram.of(problem.source, design, label_shift))
    return problem, _Watch(problem, validation, settings)


def by_hand(
    problem: Problem, settings: GradientDescent, state: Textbook, label_shift: Array, names: Sequence[str]
) -> Solution:
    if problem.positive:
        raise InputError('A hand-set learning_rate is the plain rule, which has no positive=True; use "auto".')
    if problem.fits_scale:
        # The plain rule has no step for the scale, so it is given the one that belongs to the optimum.
        problem = replace(problem, loss=replace(problem.loss, scale=float(optimum.reach(problem).x[-1])))
    # An automatic perceptron steps at a rate of 1, and ends on its average if it finds no separation.
    steadied = not settings.by_hand and not settings.average
    if not settings.by_hand:
        settings = replace(settings, learning_rate=1.0, average=True)
    problem, watch = _prepared(problem, settings, label_shift)
    with np.errstate(all="ignore"):
        stepper = _ByHand(problem, settings, state)
        watch(stepper, 0, stepper.loss)
        losses = loop.iterate(stepper, settings.epochs, partial(watch, stepper))
        doctor = diagnosis.Diagnosis(problem, settings, stepper.best, names)
        if problem.loss.name == "perceptron":
            outcome = diagnosis.of_perceptron(stepper.mistakes)
        elif stepper.diverged:
            outcome = doctor.diverged(len(losses) - 1)
        else:
            outcome = doctor.judge(losses, stepper.x, stepper.zigzags)
    state = stepper.best if outcome.status == "diverged" else stepper.state
    if steadied and outcome.status == "converged":
        state.lag[:] = 0
    history = watch.history(np.minimum(losses, np.finfo(float).max).tolist(), stepper.mistakes)
    solution = Solution(state.model(settings.average), outcome, history, settings.name, scale=problem.loss.scale)
    solution.design, solution.learner = problem.design.shifted_to(state.centres), state
    return watch.finish(solution)


def automatic(problem: Problem, settings: GradientDescent, start: Array | None, label_shift: Array) -> Solution:
    problem, watch = _prepared(problem, settings, label_shift)
    if settings.batch_size is None:
        # With every row in each step, the best preconditioner is the Hessian.
        tolerance = Tolerance() if settings.tol is None else Tolerance(gain=0.0, weights=max(settings.tol, 1e-9) / 10)
        solution = optimum.minimise(problem, start, tolerance, settings.epochs, watch)
        solution.solver, solution.history = "batch", watch.history(solution.history.loss.tolist())
        return watch.finish(solution)
    with np.errstate(all="ignore"):
        stepper = _Automatic(problem, settings, start)
        watch(stepper, 0, stepper.loss)
        losses = loop.iterate(stepper, settings.epochs, partial(watch, stepper))
        outcome = stepper.outcome(len(losses) - 1)
    solution = Solution(problem.weights_of(stepper.x), outcome, watch.history(losses), settings.name)
    solution.scale = float(stepper.x[-1]) if problem.fits_scale else 0.0
    sums, squares = stepper.inner.first_moments / max(stepper.inner.first_moments[0, 0], 1e-300)
    solution.moments = np.array([sums, np.maximum(squares - sums**2, 0)])
    return watch.finish(solution)
