"""How a descent at a fixed rate went: how near it came to the optimum, and the largest rate that would be stable.

That rate is two over the curvature: the Hessian's largest eigenvalue, by power iteration, plus its trace over the
batch size.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array, inner
from steepest.objective import Problem
from steepest.options.descent import GradientDescent
from steepest.solvers import optimum
from steepest.solvers.result import TINY, Imbalance, Outcome, Status, Tolerance
from steepest.solvers.sgd.plain import PlainDescent

ENOUGH = 0.99  # of what the optimum gains over a constant prediction
JUDGING_STEPS = 200  # that the search for the optimum may take, when it only serves to judge a descent
_UNEVEN = 30.0  # columns that differ in size by this factor are to blame for a slow descent
_PROBE = 1e-6  # a move in the raw predictions too short to change the Hessian, and long enough to outweigh rounding
_SETTLED = 1e-5  # the change in the eigenvalue at which power iteration stops; three digits are shown
_ACCURACY = 1e-3  # of the gain over a constant: how well the optimum must be known for a share with one decimal
_NO_GAIN = 1e-12  # of a constant's loss: an optimum that gains less is that constant


def constant_loss(problem: Problem) -> float:
    """The objective of the best prediction that ignores the features."""
    if problem.gram and problem.intercept:
        return problem.at(problem.constant()).value
    bare = Problem.featureless(problem.source, problem.loss)
    if problem.loss.likelihood:
        return bare.at(bare.constant()).value
    return optimum.solve(bare, None, Tolerance(_ACCURACY / 10)).loss


class Diagnosis:
    def __init__(self, problem: Problem, settings: GradientDescent, state: PlainDescent) -> None:
        self.problem, self.settings, self.state = problem, settings, state

    def _curvatures(self) -> tuple[float, float]:
        """The Hessian's largest eigenvalue and its trace, in the rule's units, at a constant prediction."""
        problem, state = self.problem, self.state
        x = problem.constant() if problem.loss.has_log_link else np.zeros(problem.count)
        base, sizes = problem.at(x).gradient if self.settings.batch_size != 1 else x, np.hypot(*self._moments)
        probe, largest = (replace(state, weights=np.cos(np.arange(problem.count)).reshape(state.weights.shape)), 0.0)
        probe.weights[:, 0] *= problem.intercept
        # Exact for least squares at any length; other losses need a move too short to change the curvature.
        length = 1.0 if problem.loss.is_quadratic else _PROBE / sizes.max()
        # One row at a time, only the trace matters.
        for _ in range(0 if self.settings.batch_size == 1 else 200 if problem.gram else 20):
            probe.weights *= length / max(float(np.linalg.norm(probe.weights)), TINY)
            change = state.gradient(problem, problem.at(x + probe.unknowns(problem.design)).gradient - base) / length
            before, largest = largest, math.sqrt(inner(change.ravel(), change.ravel()))
            probe.weights = change
            if abs(largest - before) <= _SETTLED * largest:
                break
        per_row = problem.loss.usual_hessian(problem.label_means[0])
        return largest, max(float(per_row * (sizes**2).sum()), largest)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each feature's mean and standard deviation, as the rule sees it."""
        means, variances = self.problem.moments()
        means[1 : 1 + len(self.state.centres)] += self.problem.design.shift - self.state.centres
        units = self.state.feature_units()
        return means / units, np.sqrt(variances) / units

    def stable_rate(self) -> float | None:
        if self.problem.loss.is_patchy and self.problem.loss.bounded:
            return None
        largest, trace = self._curvatures()
        batch = self.settings.batch_size or math.inf
        curvature = largest * (1 - 1 / batch) / (1 + self.settings.momentum)
        curvature += trace / batch / (1 - self.settings.momentum)
        return 2 / curvature if 0 < curvature < math.inf else None

    def _imbalance(self) -> Imbalance | None:
        means, deviations = (values[1 : 1 + self.problem.design.dense] for values in self._moments)
        varying, sizes = np.flatnonzero(deviations > 0), np.hypot(means, deviations)
        if not len(varying):
            return None
        large, small = int(sizes.argmax()), int(varying[deviations[varying].argmin()])
        uneven = max(sizes[large], 1) >= _UNEVEN * min(deviations[small], 1)
        return Imbalance(large, means[large], sizes[large], small, deviations[small]) if uneven else None

    def diverged(self) -> Outcome:
        return Outcome("diverged", "fixed", stable_rate=self.stable_rate(), imbalance=self._imbalance())

    def judge(self, losses: Sequence[float], x: Array, zigzags: bool) -> Outcome:
        problem, rate, batch = self.problem, float(self.settings.learning_rate), self.settings.batch_size
        constant, end = constant_loss(problem), losses[-1]
        start = x if end < constant and not problem.loss.scale else None
        within = Tolerance(gain=_ACCURACY * max(constant - end, _ACCURACY * constant))
        best = min(optimum.solve(problem, start, within, JUDGING_STEPS).loss, end, constant)
        gains = constant - best > _NO_GAIN * constant
        share = (constant - end) / (constant - best) if gains else float(end <= constant + _ACCURACY / 10 * losses[0])
        if share >= ENOUGH:
            return Outcome("converged", "fixed", best, share)
        stable = self.stable_rate()
        if not problem.loss.bounded and end > losses[-2]:
            unstable = batch is None and stable is not None and rate > stable * (1 + _ACCURACY)
            if (unstable and problem.loss.is_quadratic) or end > 100 * max(losses[0], constant):
                return self.diverged()
        rises = (np.diff(losses[len(losses) // 2 - 1 :]) > _ACCURACY * (end - best)).mean() >= 0.2
        # At a constant rate, batches leave noise of about this size however long they go on.
        noisy = batch is not None and stable is not None and end - best < 3 * best * rate / stable
        status: Status = "oscillating" if rises or zigzags or noisy else "too_slow"
        return Outcome(status, "fixed", best, share, stable, self._imbalance())
