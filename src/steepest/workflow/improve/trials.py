"""Trials: a model per fold, judged row by row on the rows that each fold left out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array
from steepest.solvers import HUGE, TINY
from steepest.workflow.improve.fitting import FoldFit, Learner, SampleFold, Tuning
from steepest.workflow.improve.label import LabelTransform

_STRIDE = math.sqrt(10)
_WEAKEST, _STRONGEST = 1e-6, 1e7  # penalties, as multiples of the usual one
_WEAKEST_OF_HUGE = 0.02  # a weaker one takes several times the steps, and changes hardly a prediction
_LEAST_GAIN = 0.003
_BROAD, _DECISIVE = 2.0, 0.4  # standard errors; and the share of the typical error
_CANCELLING = 3.0  # standard deviations of the predictions, for one of a column
_LATELY = 3.0  # times the loss
_DOUBT = 0.15  # rows
_WORTH_A_STRIDE = 2e-4  # of the loss
_WILD = 100.0  # times the loss before: a trial that is any worse has merely overflowed


@dataclass(frozen=True, eq=False)
class Trial:
    fits: tuple[FoldFit, ...]  # one per fold
    whole: FoldFit  # has the terms to hand back: chosen as the folds' were, but on all rows where those are few
    tuning: Tuning
    proposed: LabelTransform | None
    transform: LabelTransform | None  # the proposed one, calibrated on this trial's decisions
    decisions: Array  # of the rows that validate, fold after fold
    losses: Array  # of the same rows, in the label's own units, times their shares of the weight

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


class CrossValidation:
    """Makes trials on one set of folds, and compares them."""

    def __init__(
        self, folds: list[tuple[Array, Array]], clusters: Array | None, learner: Learner, in_time: bool
    ) -> None:
        self.in_time = in_time
        self.learner, sample, rows = learner, learner.sample, np.concatenate([valid for _, valid in folds])
        self.folds = [SampleFold(train, sample.pick(train).compact(), sample.pick(valid)) for train, valid in folds]
        self.all_rows = SampleFold(np.arange(len(sample)), sample, sample) if folds[1:] else None
        self.labels = sample.y[rows]
        weights = sample.row_weights[rows]
        self.shares = weights / weights.sum()
        self._rows = len(np.unique(rows))
        self._groups = np.unique(rows if clusters is None else clusters[rows], return_inverse=True)[1]

    def plain(self, tuning: Tuning, transform: LabelTransform | None = None) -> Trial:
        def fresh(fold: SampleFold) -> FoldFit:
            fold = replace(fold, train=transform.apply(fold.train)) if transform else fold
            return FoldFit(fold, (), self.learner.design)

        fits = tuple(map(fresh, self.folds))
        return self._judged(fits, fresh(self.all_rows) if self.all_rows else fits[0], tuning, transform)

    @cached_property
    def constant(self) -> Array:
        """The losses of a model with nothing but an intercept."""
        means = [self.learner.constant(fold) for fold in self.folds]
        decisions = np.repeat(means, [len(fold.valid) for fold in self.folds], axis=0)
        return self._losses(decisions)

    def under(self, trial: Trial, tuning: Tuning) -> Trial:
        if tuning == trial.tuning:
            return trial
        return self._judged(trial.fits, trial.whole, tuning, trial.proposed)

    def grown(self, trial: Trial, grow: Callable[[FoldFit], FoldFit]) -> Trial | None:
        """With more terms, which every fold chooses for itself. None if most of them found none."""
        fits = tuple(map(grow, trial.fits))
        if 2 * sum(new is not old for new, old in zip(fits, trial.fits, strict=True)) < len(fits):
            return None
        whole = grow(self.learner.refit(trial.whole, trial.tuning)) if self.all_rows else fits[0]
        return self._judged(fits, whole, trial.tuning, trial.proposed)

    def changed(
        self, trial: Trial, of_fold: Callable[[FoldFit], FoldFit], of_whole: Callable[[FoldFit], FoldFit]
    ) -> Trial:
        fits = tuple(map(of_fold, trial.fits))
        whole = of_whole(self.learner.refit(trial.whole, trial.tuning)) if self.all_rows else fits[0]
        return self._judged(fits, whole, trial.tuning, trial.proposed)

    def tuned(self, trial: Trial, field: str, strides: int = 20, factor: float = _STRIDE) -> Trial:
        """Walk one of the penalty's strengths up or down for as long as the loss falls."""
        is_huge = self.learner.design.width * self.learner.loss.outputs >= HUGE
        weakest = _WEAKEST_OF_HUGE if is_huge else _WEAKEST
        for stride in () if is_huge and factor < _STRIDE else (factor, 1 / factor):
            start = trial
            for _ in range(strides):
                value = getattr(trial.tuning, field) * stride
                if not weakest < value / (1 if field == "columns" else self.learner.usual_alpha) < _STRONGEST:
                    break
                other = self.under(trial, trial.tuning._replace(**{field: value}))
                if not self._risk(other) < self._risk(trial):
                    break
                trial, gain = other, 1 - other.loss / trial.loss
                if gain < _WORTH_A_STRIDE and stride < 1:
                    break
            if trial is not start:
                break
        return trial

    def beats_constant(self, trial: Trial) -> bool:
        gain, noise = self.gain(self.constant, trial.losses)
        return gain > 2.5 * noise

    def beats(self, before: Trial, after: Trial, errors: float) -> bool:
        """Whether a gain exceeds so many of its standard errors, and is large enough to mean something.

        Many things are tried, so the winner must also clearly beat a constant, which chance alone does not.
        """
        gain, noise = self.gain(before.losses, after.losses)
        # On few rows the standard error is itself unsure, so the likelihood has to rise enough as well.
        share_per_nat = (1 / max(before.loss, 1e-300) if self.learner.spec.classes else 2) / self._rows
        least = max(errors * noise, _LEAST_GAIN, (2 + 150 / self._rows) * share_per_nat)
        return (gain > least and self.beats_constant(after)) or (gain > 0 and self.holds_lately(before, after))

    def holds_lately(self, before: Trial, after: Trial) -> bool:
        """In time: whether the latest fold gains by far, and forecasts about as well as it fits.

        Earlier folds cannot learn a change that came after them. No fit to a wandering label forecasts that well.
        """
        fit, latest = after.fits[0], slice(len(self.folds[0].valid))
        if not self.in_time or not (loss := after.losses[latest].sum()) < before.losses[latest].sum() / _LATELY:
            return False
        decisions, rows = fit.decisions(fit.fold.train), self.folds[0].train
        own = self.learner.loss.at(after.transform.invert(decisions) if after.transform else decisions, rows.y)[0][:, 0]
        return bool(loss / self.shares[latest].sum() < _LATELY * np.average(own, weights=rows.row_weights))

    def is_broad(self, before: Trial, after: Trial, errors: float = _BROAD) -> bool:
        """Whether a gain is shared by enough rows to be expected on new ones.

        Where a few extreme rows make up the loss, any form that happens to suit them wins. They may carry the
        decision only if the typical error falls by far too.
        """
        gain, noise = self.gain(*(np.sqrt(trial.losses * self.shares) for trial in (before, after)))
        is_sure = self.surety(before.losses, after.losses) > errors
        return is_sure or gain - _BROAD * noise > _DECISIVE or self.holds_lately(before, after)

    def surety(self, before: Array, after: Array) -> float:
        """Student's paired t for a fall in the loss. One that comes from k rows or clusters has about the root of k."""
        falls = np.bincount(self._groups, (before - after) / max(before.max(), after.max(), TINY))
        return float(falls.mean() * math.sqrt(len(falls) - 1) / max(falls.std(), TINY))

    def cancels(self, trial: Trial) -> bool:
        """Whether some column moves the predictions far more than they vary, because a near twin moves them back."""
        sizes = self.learner.sizes["standard"]
        moves = [np.abs(cast(Array, fit.weights)[:, 1 : 1 + len(sizes)] * sizes).max(initial=0) for fit in trial.fits]
        return bool(np.median(moves) > _CANCELLING * trial.decisions.std(axis=0).max() > 0)

    def tamed(self, trial: Trial) -> Trial:
        """With as much more of a penalty as keeps its weights from cancelling."""
        while self.cancels(trial) and trial.tuning.alpha < self.learner.usual_alpha:
            trial = self.under(trial, trial.tuning._replace(alpha=trial.tuning.alpha * _STRIDE))
        return trial

    def _risk(self, trial: Trial) -> float:
        """The loss, plus a little for being sure: classes that no known row mixes up may still overlap."""
        if not self.learner.spec.classes:
            return trial.loss
        decisions = trial.decisions
        sureness = np.abs(decisions) if decisions.shape[1] == 1 else np.ptp(decisions, axis=1)
        return trial.loss + _DOUBT * float(sureness.mean()) / len(decisions)

    def gain(self, before: Array, after: Array) -> tuple[float, float]:
        """The share of a loss that is removed, and its standard error. A cluster's rows count as one."""
        total = before.sum()
        if not total > 0:
            return 0.0, 0.0
        old, new = (np.bincount(self._groups, losses / total) for losses in (before, after))
        if not (left := float(new.sum())) < _WILD:
            return 1 - _WILD, 0.0
        spread = float(np.std(new - min(left, 1.0) * old))
        return 1 - left, spread * len(new) / math.sqrt(max(len(new) - 1, 1))

    def _judged(
        self, fits: tuple[FoldFit, ...], whole: FoldFit, tuning: Tuning, proposed: LabelTransform | None
    ) -> Trial:
        fits = tuple(self.learner.refit(fit, tuning) for fit in fits)
        decisions = np.concatenate([fit.decisions(fit.fold.valid) for fit in fits])
        transform = proposed and proposed.calibrated(decisions[:, 0], self.labels, self.shares)
        losses = self._losses(transform.invert(decisions) if transform else decisions)
        return Trial(fits, whole if self.all_rows else fits[0], tuning, proposed, transform, decisions, losses)

    def _losses(self, decisions: Array) -> Array:
        losses = self.learner.loss.at(decisions, self.labels)[0][:, 0]
        return np.asarray(np.where(np.isfinite(losses), losses, 1e300) * self.shares)
