"""How a descent at a hand-set rate went, in one sentence that says what to do."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.caching import cached_property
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.factor import inner
from steepest.kernels.losses import KINKED
from steepest.solvers import approach, optimum
from steepest.solvers.descent import GradientDescent
from steepest.solvers.loop import Outcome
from steepest.solvers.newton import Tolerance
from steepest.solvers.problem import Problem
from steepest.solvers.textbook import Textbook

ENOUGH = 0.99  # of what the optimum gains over a constant prediction
_UNEVEN = 30.0  # columns that differ in size by this factor are to blame for a slow descent
UNBOUNDED_SLOPES = ("squared", "poisson", "squared_hinge", "squared_epsilon_insensitive")


def _labels_only(block: Block) -> Block:
    return replace(block, dense=(), codes=(), levels=(), sparse=None)


def constant_loss(problem: Problem) -> float:
    """The objective of the best prediction that ignores the features."""
    if problem.summarised and problem.intercept:
        return problem.at(problem.constant()).value
    bare = Problem(problem.source.map(_labels_only), Design(np.zeros(0)), problem.loss, np.zeros(1))
    if problem.loss.name in ("squared", "logistic", "softmax", "poisson"):
        return bare.at(bare.constant()).value
    return optimum.reach(bare, None, Tolerance(1e-4)).losses[-1]


def best_loss(problem: Problem, x: Array | None, within: float) -> float:
    """The optimal objective, to about `within`."""
    return optimum.reach(problem, x, Tolerance(gain=within), 200).losses[-1]


def _rounded_down(value: float) -> str:
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return f"{math.floor(value / unit) * unit:.3g}"


def _percent(share: float) -> str:
    return f"{math.floor(max(share, 0) * 1000 + 1e-6) / 10:g}%"


class Diagnosis:
    def __init__(self, problem: Problem, settings: GradientDescent, state: Textbook, names: Sequence[str]) -> None:
        self.problem, self.settings, self.state, self.names = problem, settings, state, names
        self.rate = float(settings.learning_rate)

    def _curvatures(self) -> tuple[float, float]:
        """The Hessian's largest eigenvalue and its trace, in the rule's units, at a constant prediction."""
        problem, state = self.problem, self.state
        x = problem.constant() if problem.loss.name == "poisson" else np.zeros(problem.count)
        base, sizes = problem.at(x).gradient if self.settings.batch_size != 1 else x, self._sizes()
        probe, largest = (replace(state, weights=np.cos(np.arange(problem.count)).reshape(state.weights.shape)), 0.0)
        probe.weights[:, 0] *= problem.intercept
        # Exact for least squares at any length; other losses need a move too short to change the curvature.
        length = 1.0 if problem.loss.name == "squared" else 1e-6 / sizes.max()
        # One row at a time, only the trace matters.
        for _ in range(0 if self.settings.batch_size == 1 else 200 if problem.summarised else 20):
            probe.weights *= length / max(float(np.linalg.norm(probe.weights)), 1e-300)
            change = state.gradient(problem, problem.at(x + probe.unknowns(problem.design)).gradient - base) / length
            before, largest = largest, math.sqrt(inner(change.ravel(), change.ravel()))
            probe.weights = change
            if abs(largest - before) <= 1e-5 * largest:
                break
        per_row = {"logistic": 0.25, "softmax": 0.5, "poisson": problem.label_means[0]}.get(problem.loss.name, 2.0)
        return largest, max(float(per_row * (sizes**2).sum()), largest)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each feature's mean and standard deviation, as the rule sees it."""
        means, variances = approach.moments(self.problem)
        means[1 : 1 + len(self.state.centres)] += self.problem.design.shift - self.state.centres
        units = self.state.feature_units()
        return means / units, np.sqrt(variances) / units

    def _sizes(self) -> Array:
        sizes: Array = np.hypot(*self._moments)
        return sizes

    def stable_rate(self) -> float | None:
        if self.problem.loss.name in KINKED or "huber" in self.problem.loss.name:
            return None
        largest, trace = self._curvatures()
        batch = self.settings.batch_size or math.inf
        curvature = largest * (1 - 1 / batch) / (1 + self.settings.momentum)
        curvature += trace / batch / (1 - self.settings.momentum)
        return 2 / curvature if 0 < curvature < math.inf else None

    def _scales_at_fault(self) -> str:
        means, deviations = (values[1 : 1 + self.problem.design.dense] for values in self._moments)
        varying, sizes = np.flatnonzero(deviations > 0), np.hypot(means, deviations)
        if not len(varying):
            return ""
        large, small = int(sizes.argmax()), int(varying[deviations[varying].argmin()])
        if max(sizes[large], 1) < _UNEVEN * min(deviations[small], 1):
            return ""
        if large == small:
            cause = f"column {self.names[large]!r} lies near {means[large]:.3g} and varies by {deviations[large]:.3g}"
        else:
            cause = (
                f"column {self.names[large]!r} has values near {sizes[large]:.3g} "
                f"while {self.names[small]!r} varies by {deviations[small]:.3g}"
            )
        return f"; {cause}, so standardise the columns"

    def _advice(self, stable: float | None, change: str) -> str:
        limit = f" (the largest stable rate is about {_rounded_down(stable)})" if stable else ""
        return f'{change}{limit} or use learning rate "auto"{self._scales_at_fault()}.'

    def diverged(self, epochs: int) -> Outcome:
        opening = f"At a rate of {self.rate:g} the loss grew without bound by epoch {epochs}"
        return Outcome("diverged", f"{opening}: {self._advice(self.stable_rate(), 'lower the rate')}")

    def judge(self, losses: Sequence[float], x: Array, zigzags: bool) -> Outcome:
        problem, end, epochs = self.problem, losses[-1], len(losses) - 1
        constant = constant_loss(problem)
        start = x if end < constant and not problem.loss.scale else None
        best = min(best_loss(problem, start, 1e-3 * max(constant - end, 1e-3 * constant)), end, constant)
        worth = constant - best
        share = (constant - end) / worth if worth > 1e-12 * constant else float(end <= constant + 1e-4 * losses[0])
        reached = f"{_percent(share)} of what the optimum gains over a constant prediction"
        opening = f"After {epochs} epoch{'s' * (epochs != 1)} at a rate of {self.rate:g}"
        if share >= ENOUGH:
            return Outcome("converged", f"{opening} the model has {reached}.")
        stable, batch = self.stable_rate(), self.settings.batch_size
        if problem.loss.name in UNBOUNDED_SLOPES and end > losses[-2]:
            unstable = batch is None and stable is not None and self.rate > stable * 1.001
            if (unstable and problem.loss.name == "squared") or end > 100 * max(losses[0], constant):
                return self.diverged(epochs)
        late = np.diff(losses[len(losses) // 2 - 1 :])
        rises = (late > 1e-3 * (end - best)).mean() >= 0.2
        # At a constant rate, batches leave noise of about this size however long they go on.
        noisy = batch is not None and stable is not None and end - best < 3 * best * self.rate / stable
        if rises or zigzags or noisy:
            change = "lower the rate or let it decay" if batch else "lower the rate"
            return Outcome(
                "oscillating", f"{opening} the weights bounce around, with {reached}: {self._advice(stable, change)}"
            )
        change = "run more epochs" if stable and self.rate > stable / 3 else "raise the rate, run more epochs"
        return Outcome("too_slow", f"{opening} the model has only {reached}: {self._advice(stable, change)}")


def of_perceptron(mistakes: Sequence[int]) -> Outcome:
    epochs = len(mistakes)
    if mistakes[-1] == 0:
        return Outcome("converged", f"The perceptron made no mistakes in epoch {mistakes.index(0) + 1}.")
    return Outcome(
        "not_separable",
        f"The perceptron found no separation in {epochs} epoch{'s' * (epochs != 1)}, and made {mistakes[-1]} "
        f"mistake{'s' * (mistakes[-1] != 1)} in the last: the classes may overlap, so use logistic regression, "
        "or try more epochs.",
    )
