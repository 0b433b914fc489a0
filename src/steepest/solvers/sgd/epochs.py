"""Running a descent: its epochs, when they stop, and what is kept."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steepest import pool, progress
from steepest.data import Block, MemorySource, hold_out
from steepest.errors import InputError
from steepest.native import Array, inner
from steepest.objective import Gram, Point, Problem, require_finite
from steepest.options.descent import GradientDescent
from steepest.solvers import optimum
from steepest.solvers.result import History, Outcome, Solution, Tolerance, iterate
from steepest.solvers.sgd.automatic import seeds_of, stepper_for
from steepest.solvers.sgd.diagnosis import Diagnosis
from steepest.solvers.sgd.plain import PlainDescent, PlainRule

_SUMMARY_WIDTH = 160  # up to here, one Gram matrix costs less than a few passes for losses
_OVERLAP = 1 << 21  # cells from which an epoch outlasts handing it to another thread
_SMALL = 1 << 18  # cells up to which epochs run several at a time
PATH_LIMIT = 64  # the most weights for which the history keeps their path
_FINEST_BATCH = 1e-9  # the least `tol` that batch descent can tell from rounding
_RUNAWAY = 1e8  # times the starting loss


class _Epoch(NamedTuple):
    """Where one left the descent."""

    x: Array
    loss: float
    mistakes: float
    state: Callable[[], PlainDescent]


def _call(jobs: Sequence[Callable[[], Any]], index: int) -> Any:
    return jobs[index]()


def epoch_seeds(settings: GradientDescent) -> Callable[[int], Array | None]:
    """What gives the seeds of the next so many epochs' shuffles, if they are shuffled."""
    random = seeds_of(settings)
    return lambda count: None if random is None else random.integers(1 << 62, size=count)


class _FixedRate:
    """A stepper for the textbook rule."""

    def __init__(self, problem: Problem, settings: GradientDescent, state: PlainDescent) -> None:
        self.problem, self.settings, self.seeds, shape = problem, settings, epoch_seeds(settings), problem.source.shape
        self.rule = PlainRule.of(problem, settings)
        self.moves: list[Array] = []
        is_small = shape.rows * problem.design.width <= _SMALL and problem.count == 1 + problem.design.dense
        if settings.batch_size is None and problem.loss.smoothness != "step":
            self.epochs = self._of_all_rows(state)
        elif is_small and type(problem.source) is MemorySource and len(blocks := list(problem.source)) == 1:
            self.epochs = self._in_runs(state, blocks[0])
        else:
            self.epochs = self._one_by_one(state)
        self.latest = self.best = next(self.epochs)
        self.x, self.loss, self.first = self.latest.x, self.latest.loss, self.latest.loss
        self.mistakes: list[int] = []
        self.stalled, self.diverged = 0, False

    def _measured(self, state: PlainDescent, is_first: bool) -> tuple[_Epoch, Point]:
        point = self.problem.at(state.unknowns(self.problem.design, self.settings.average))
        if is_first:
            require_finite(point.value, point.gradient)
        return _Epoch(point.x, point.value, state.counters[1], lambda: state), point

    def _of_all_rows(self, state: PlainDescent) -> Iterator[_Epoch]:
        problem = self.problem
        while True:
            epoch, point = self._measured(before := state, not self.moves)
            yield epoch
            point = problem.at(state.unknowns(problem.design)) if self.settings.average else point
            state = state.batch_step(problem, self.settings, point.gradient)
            self.moves = [*self.moves[-1:], (state.weights - before.weights).ravel()]

    def _one_by_one(self, state: PlainDescent) -> Iterator[_Epoch]:
        shape, epochs = self.problem.source.shape, self.settings.epochs
        for done in range(epochs + 1):
            seed = None if (drawn := self.seeds(1)) is None else int(drawn[0])
            jobs: Any = (
                partial(self._measured, state, not done),
                partial(self.rule.epoch, state, self.problem.source, seed),
            )
            # An epoch keeps only one thread busy, so the next one starts while this one's loss is measured.
            if done < epochs and not self.problem.gram and shape.rows * shape.dense_width > _OVERLAP:
                (epoch, _), state = pool.run_all(partial(_call, jobs), 2)
                yield epoch
            else:
                yield jobs[0]()[0]
                state = jobs[1]()

    def _in_runs(self, state: PlainDescent, block: Block) -> Iterator[_Epoch]:
        """On a small table, Python's part of an epoch would cost far more than its steps."""
        yield self._measured(state, True)[0]
        for run in self.rule.runs(state, block, self.seeds):
            xs = run.unknowns(self.problem.design, self.settings.average).reshape(len(run.weights), -1)
            losses, mistakes = self.problem.values(block, xs).tolist(), run.counters[1, :, 0].tolist()
            yield from map(_Epoch, xs, losses, mistakes, (partial(run.after, epoch) for epoch in range(len(xs))))

    def step(self) -> bool:
        problem, settings = self.problem, self.settings
        self.latest = latest = next(self.epochs)
        self.x, self.loss = latest.x, latest.loss if math.isfinite(latest.loss) else math.inf
        if problem.loss.smoothness == "step":
            self.mistakes.append(int(latest.mistakes))
            # A few mistakes can linger long before a separation; many that stay mean that there is none.
            earlier, lately = self.mistakes[: -settings.patience], self.mistakes[-settings.patience :]
            stuck = bool(earlier) and min(lately) > max(0.97 * min(earlier), 0.05 * problem.source.shape.rows)
            return settings.tol is not None and (stuck or not self.mistakes[-1])
        unbounded = not problem.loss.bounded
        self.diverged = self.loss == math.inf or (unbounded and self.loss > _RUNAWAY * self.first > 0)
        rising = self.loss > self.first and unbounded
        self.stalled = 0 if rising or self.loss < self.best.loss * (1 - (settings.tol or 0)) else self.stalled + 1
        self.best = latest if self.loss < self.best.loss else self.best
        return self.diverged or (settings.tol is not None and self.stalled >= settings.patience)

    @property
    def zigzags(self) -> bool:
        """Whether batch descent's last move mostly undid the one before."""
        if len(self.moves) < 2:
            return False
        return inner(*self.moves) < -0.9 * inner(self.moves[0], self.moves[0])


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
            path = np.concatenate([path[:, 1:], path[:, :1]], axis=1).reshape(len(self.path), -1)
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


def for_plain_rule(problem: Problem, given: GradientDescent, pace: float) -> tuple[Problem, GradientDescent]:
    """With the scale and the rate that it runs at. Each step is `pace` times as long as the given rate makes it."""
    if problem.penalty.bounds is not None:
        raise InputError('A hand-set learning_rate is the plain rule, which has no positive=True; use "auto".')
    if problem.fits_scale:
        # The plain rule has no step for the scale, so it is given the one that belongs to the optimum.
        problem = problem.at_scale(optimum.solve(problem, None, Tolerance()).scale)
    settings = perceptron_settings(given)
    return problem, settings if pace == 1 else replace(settings, learning_rate=pace * float(settings.learning_rate))


@np.errstate(all="ignore")
def at_fixed_rate(
    problem: Problem, given: GradientDescent, state: PlainDescent, label_shift: Array, pace: float
) -> Solution:
    problem, settings = for_plain_rule(problem, given, pace)
    run = _Run(problem, settings, label_shift)
    stepper = _FixedRate(problem := run.problem, settings, state)
    losses, doctor = iterate(stepper, settings.epochs, run), Diagnosis(problem, settings, stepper.best.state())
    if stepper.mistakes:
        outcome = doctor.of_perceptron(stepper.mistakes[-1], stepper.x if given.average else None, not given.fixed_rate)
    else:
        outcome = doctor.diverged() if stepper.diverged else doctor.judge(losses, stepper.x, stepper.zigzags)
    outcome = outcome._replace(stable_rate=outcome.stable_rate and outcome.stable_rate / pace)
    state = (stepper.best if outcome.status == "diverged" else stepper.latest).state()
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
    stepper = stepper_for(problem, settings, start)
    losses = iterate(stepper, settings.epochs, run)
    return run.finish(Solution.of(problem, stepper.x, stepper.outcome(), losses, "", moments=stepper.moments))
