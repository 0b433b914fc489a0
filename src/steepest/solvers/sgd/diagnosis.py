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
from steepest.objective import HingeLoss, LogisticLoss, Loss, Penalty, Problem, QuantileLoss
from steepest.options.descent import GradientDescent
from steepest.solvers import interior, optimum
from steepest.solvers.newton import rounding_floor
from steepest.solvers.result import CONVERGED, EXACT_FIT, TINY, Imbalance, Outcome, Solution, Status, Tolerance
from steepest.solvers.sgd.plain import PlainDescent

ENOUGH = 0.99  # of what the optimum gains over a constant prediction
_BY_HAND = 0.01  # of the least objective: what a fixed rate may leave, once it has all but 0.1% of that gain
DOUBT = 0.2  # of the gap that is allowed: how well the least objective must be known
_NEAR_WEIGHTS = 1e-5  # how near the optimal standardised weights that search must end, at least
_STEPS_ROUNDING = 3e-13  # of a label: what the rounding of many small steps leaves in a prediction of it
_ASKED_AGAIN = 1.5  # times the accuracy wanted: the least objective was far lower than thought, so its search goes on
_FEW_MISTAKES = 0.1  # of the rows: a perceptron that ends with more is taken at its word that the classes overlap
_SEPARATING_STEPS = 30  # in which logistic regression separates classes that a line can separate
_ROUGH_GAP = 0.01  # of the least hinge loss: enough to show that it is not zero
_STRETCH = 1e6  # after which a line that separates the classes leaves every row outside the margin
_UNEVEN = 30.0  # columns that differ in size by this factor are to blame for a slow descent
_PROBE = 1e-6  # a move in the raw predictions too short to change the Hessian, and long enough to outweigh rounding
_SETTLED = 1e-5  # the change in the eigenvalue at which power iteration stops; three digits are shown
_ACCURACY = 1e-3  # of the gain over a constant: how well the optimum must be known for a share with one decimal
_JITTER = 0.05  # of the way that is left: batches' rises of the loss that are smaller are not what holds a run back
_AT_OPTIMUM = 1e-5  # of the least objective: a smaller gap is none, however little there was to gain
_NO_GAIN = 1e-12  # of a constant's loss: an optimum that gains less is that constant


def constant_loss(problem: Problem) -> float:
    """The objective of the best prediction that ignores the features."""
    if problem.loss.likelihood or not problem.intercept:
        return problem.at_constant
    return optimum.solve(Problem.featureless(problem.source, problem.loss), None, Tolerance(_ACCURACY / 10)).loss


class Least:
    """A problem's least objective, found no more closely than it takes to judge a descent by it."""

    def __init__(self, problem: Problem, start: Array | None, loss: float, share: float) -> None:
        """To within this `share` of itself, given a `loss` that has been reached."""
        self.floor = EXACT_FIT * replace(problem, loss=_unscaled(problem.loss)).at_constant
        self.rounding = rounding_floor(problem, _STEPS_ROUNDING)
        # That the weights grow forever shows only in a whole run of steps.
        self.value, start = loss, None if problem.may_run_away else start
        # Under other losses one extreme row can fill the Hessian, and a step then promises far less than is left.
        trusts_gain = problem.loss.smoothness in ("quadratic", "kinked")
        while True:
            self.doubt = share * self.size * trusts_gain
            self.solution = optimum.solve(problem, start, Tolerance(min(share, _NEAR_WEIGHTS), self.doubt))
            self.value = min(loss, self.solution.loss)
            if self.doubt <= _ASKED_AGAIN * share * self.size or not self.solution.converged:
                break

    @property
    def size(self) -> float:
        return max(self.value, self.floor, self.rounding, TINY)

    def gap(self, loss: float) -> float:
        """How far a loss is above it, as a share of it."""
        return max(loss - self.value - self.rounding, 0.0) / self.size

    def confirms(self, loss: float, within: float = CONVERGED) -> bool:
        """Whether that loss has converged, even if the least one is as low as it may be."""
        return self.solution.converged and self.gap(loss + self.doubt) <= within

    @property
    def is_endless(self) -> bool:
        """Whether there is none, since the weights can grow forever."""
        return self.solution.status == "separable"


def _unscaled(loss: Loss) -> Loss:
    """With a scale that is to be fitted, the absolute error stands in."""
    return QuantileLoss(0.5) if loss.has_scale and not loss.scale else loss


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
        # Least squares is exact at any length that huge labels do not round away. Other losses need a move too short
        # to change the curvature.
        length = 1 + np.abs(base).max() / sizes.max() ** 2 if problem.loss.is_quadratic else _PROBE / sizes.max()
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

    def of_perceptron(self, mistakes: int, average: Array | None, is_scaled: bool) -> Outcome:
        """From the last epoch's mistakes, and the mean of the weights if that is the model.

        On columns that it has not scaled, it may make many mistakes on classes that a line separates.
        """
        problem = self.problem.unpenalised()
        if not mistakes:
            errs = average is not None and problem.at(average).value
            return Outcome("approximate" if errs else "converged", "mistakes")
        # A narrow margin takes the rule very long, and Newton's method a few steps.
        smooth, hinge = (replace(problem, loss=kind(event=problem.loss.event)) for kind in (LogisticLoss, HingeLoss))
        are_many = mistakes > max(_FEW_MISTAKES * problem.source.shape.rows, 2 * problem.count)
        if are_many and (is_scaled or not interior.suits(hinge)):
            return Outcome("not_separable", "mistakes")
        found = interior.suits(hinge) and self._by_interior_point(hinge)
        line = (found or optimum.solve(smooth, None, Tolerance(gain=EXACT_FIT), _SEPARATING_STEPS)).x
        return Outcome("not_separable" if hinge.at(_STRETCH * line).value else "too_slow", "mistakes")

    def _by_interior_point(self, hinge: Problem) -> Solution | None:
        """Less than one row's loss proves a separation, and a rough optimum that has more disproves it."""
        block, columns = hinge.written_out
        # A constant column needs some curvature.
        ridge = np.where(columns.any(axis=1), 0.0, 1.0)
        least = block.row_weights.min() / hinge.total_weight
        return interior.solve(replace(hinge, penalty=Penalty(ridge)), gap=_ROUGH_GAP, enough=least / 2)

    def judge(self, losses: Sequence[float], x: Array, zigzags: bool) -> Outcome:
        problem, rate, batch = self.problem, float(self.settings.learning_rate), self.settings.batch_size
        constant, end = constant_loss(problem), losses[-1]
        start = x if end < constant and not problem.loss.scale else None
        gained = max(constant - end, _ACCURACY * constant) / max(min(end, constant), TINY)
        least = Least(problem, start, min(end, constant), min(_ACCURACY * gained, DOUBT * CONVERGED))
        if least.is_endless and end < constant:
            return least.solution.outcome
        best = least.value
        gains = constant - best > _NO_GAIN * constant
        share = (constant - end) / (constant - best) if gains else float(end <= constant + _ACCURACY / 10 * losses[0])
        if share >= ENOUGH or least.gap(end) <= _AT_OPTIMUM:
            # A run that is set by hand ends where its user said, so it is measured by the way that it has come too.
            arrived = least.confirms(end) or (share >= 1 - CONVERGED and least.confirms(end, _BY_HAND))
            return Outcome("converged" if arrived else "approximate", "fixed", best, share)
        stable = self.stable_rate()
        if not problem.loss.bounded:
            unstable = batch is None and stable is not None and rate > stable * (1 + _ACCURACY) and end > losses[-2]
            if (unstable and problem.loss.is_quadratic) or end > 100 * max(losses[0], constant):
                return self.diverged()
        jitter = _ACCURACY if batch is None else _JITTER
        rises = (np.diff(losses[len(losses) // 2 - 1 :]) > jitter * (end - best)).mean() >= 0.2
        # At a constant rate, batches leave noise of about this size however long they go on.
        noisy = batch is not None and stable is not None and end - best < 3 * best * rate / stable
        status: Status = "oscillating" if rises or zigzags or noisy else "too_slow"
        return Outcome(status, "fixed", best, share, stable, self._imbalance())
