"""The steps of the search, in order. Each is kept only if it beats the noise."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.data import Block, Term
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.workflow.improve import pruning, smoothing
from steepest.workflow.improve.fitting import SCALES, FoldFit
from steepest.workflow.improve.growth import ForwardSelection
from steepest.workflow.improve.label import LabelTransform
from steepest.workflow.improve.trials import CrossValidation, Trial

# Standard errors that a gain must exceed. Terms are the best of several rounds, and complicate the model.
_FOR_TERMS, _FOR_SETTINGS, _FOR_CANCELLING = 1.5, 1.0, 2.5
_FOR_SMOOTHING, _ONCE_SEARCHED = 0.8, -1.0  # to give up the plain model and its p-values; and where that has been done
_BESIDE_SMOOTHING = 1.3  # times the picked terms' penalty, since the splines and grids now share their work
_FOR_PENALTY, _BY_FAR = 1.3, 0.5  # a paired t that one lucky row cannot reach; and a gain that needs none
_CURVE_ROUNDS, _INTERACTION_ROUNDS = 4, 14
_WORTH_A_ROUND = 0.002  # of the loss
_IDLE_ROUNDS = 2
_MANY_LEVELS = 20
_EXACT_FIT = 1e-18  # of a constant's loss: all that is left to fit is rounding


class SearchSpace(NamedTuple):
    """What the search may change."""

    alpha: bool
    needs_alpha: bool  # whether the spec's own is a mere placeholder
    scale: bool = False
    transforms: Sequence[LabelTransform] = ()
    terms: int = 0  # the most that it may add


class Attempt(NamedTuple):
    name: str
    before: Trial
    after: Trial
    kept: bool


@dataclass(frozen=True)
class SearchPath:
    """Where a line of steps has led."""

    trial: Trial
    attempts: tuple[Attempt, ...] = ()

    def then(self, name: str, after: Trial, kept: bool) -> "SearchPath":
        return SearchPath(after if kept else self.trial, (*self.attempts, Attempt(name, self.trial, after, kept)))


class Search:
    def __init__(self, validation: CrossValidation, selection: ForwardSelection, space: SearchSpace) -> None:
        self.validation, self.learner, self.selection, self.space = validation, validation.learner, selection, space

    def run(self, start: Trial) -> SearchPath:
        path = SearchPath(start)
        if start.loss > _EXACT_FIT * self.validation.constant.sum():
            path = self._smoothing(self._one_by_one(path))
        most = self.learner.constraints.max_terms
        return path if most is None else self._pruning(path, most)

    def _one_by_one(self, path: SearchPath) -> SearchPath:
        if self.space.alpha:
            path = self._penalty(path)
        if self.space.scale and path.trial.tuning.alpha and self.learner.plain:
            path = self._scaling(path)
        straight, path = path, self._label(path)
        if self.space.terms and self.learner.constraints.interactions:
            path = self._terms(path, "interactions", self.selection.interactions, _INTERACTION_ROUNDS)
        if path.trial is straight.trial or self.validation.is_broad(straight.trial, path.trial):
            return path
        undone = (attempt._replace(kept=False) for attempt in path.attempts[len(straight.attempts) :])
        return SearchPath(straight.trial, (*straight.attempts, *undone))

    def _smoothing(self, path: SearchPath) -> SearchPath:
        learner, before = self.learner, path.trial
        if (
            not (self.space.terms and self.space.scale and before.tuning.terms)
            or learner.design.width > smoothing.WIDEST
        ):
            return path

        def smooth(fit: FoldFit, others: Sequence[FoldFit]) -> FoldFit:
            axes = self.selection.strongest(fit, smoothing.CURVE_AXES, drawn=False)
            paired = self.selection.strongest(fit, smoothing.PAIR_AXES, drawn=False) * learner.constraints.interactions
            splines, grids = smoothing.curves(axes, len(fit.fold.train)), smoothing.pairs(learner, fit, paired)
            splines += smoothing.fine_curves(learner, fit, axes)
            return smoothing.smoothed(learner, fit, self._pooled([fit, *others], before), splines, grids)

        # Earlier folds of a series have chosen terms for a past that is over.
        others = () if self.validation.in_time else before.fits
        after = self.validation.changed(before, partial(smooth, others=()), partial(smooth, others=others))
        is_plain = not any(attempt.kept for attempt in path.attempts)
        if is_plain or self.validation.in_time:
            kept = self.validation.beats(before, after, _FOR_SMOOTHING) and self.validation.is_broad(
                before, after, _FOR_SMOOTHING
            )
        else:
            gain, noise = self.validation.gain(before.losses, after.losses)
            kept = gain > _ONCE_SEARCHED * noise and self.validation.beats_constant(after)
        return path.then("smoothing", after, kept)

    def _pooled(self, fits: Sequence[FoldFit], trial: Trial) -> dict[Term, float]:
        """The terms that any of the fits picked, each with its penalty: the fewer picked it, the stronger.

        That does what averaging the fits would, and is still one model that can be trained on any rows.
        """
        votes, fold = Counter(term for fit in fits for term in fit.terms), fits[0].fold
        terms = [term for term, _ in votes.most_common(len(fits[0].terms) + self.space.terms)]
        first, penalty = 1 + len(self.learner.plain), self.learner.penalty(fold, terms, trial.tuning)
        strengths = penalty.l2[first : first + len(terms)] * (_BESIDE_SMOOTHING * fold.source.shape.weight * len(fits))
        return {term: strength / votes[term] for term, strength in zip(terms, strengths.tolist(), strict=True)}

    def _pruning(self, path: SearchPath, most: int) -> SearchPath:
        if path.trial.whole.design.width - 1 <= most:
            return path

        def prune(fit: FoldFit) -> FoldFit:
            axes = self.selection.strongest(fit, pruning.WIDE_RAMP_AXES, drawn=False) * bool(fit.terms)
            return pruning.pruned(self.learner, fit, pruning.wide_ramps(axes), most)

        after = self.validation.changed(path.trial, prune, prune)
        return path.then("fewer terms", self._shrunk(self._best_alpha(after), 4) if self.space.alpha else after, True)

    def _penalty(self, path: SearchPath) -> SearchPath:
        usual = path.trial.tuning._replace(alpha=self.learner.usual_alpha)
        best = self._best_alpha(self.validation.under(path.trial, usual))
        best = self.validation.tuned(best, "alpha", 1, 10**0.25)
        gain, noise = self.validation.gain(path.trial.losses, best.losses)
        # A penalty adds nothing to a model, so a large gain needs less proof.
        least = 0.0 if self.space.needs_alpha else min(max(2 * noise, 0.005), max(0.015, noise))
        if least and gain < _BY_FAR and self.validation.surety(path.trial.losses, best.losses) < _FOR_PENALTY:
            least = gain
        # A wide fit is stopped early here, which hides how badly it would do with no penalty at all.
        unsafe = not path.trial.tuning.alpha and (self.space.needs_alpha or not self.learner.whole)
        if self.validation.cancels(path.trial):
            # No fold shows what such weights do once their columns part, so they must prove that they are needed.
            tame = self.validation.tamed(best)
            if self.validation.surety(tame.losses, path.trial.losses) < _FOR_CANCELLING:
                return path.then("penalty", tame, True)
        return path.then("penalty", best, gain > least or unsafe)

    def _scaling(self, path: SearchPath) -> SearchPath:
        tuned, sizes = path.attempts[-1].after, self.learner.sizes
        tuning = tuned.tuning
        others = [balanced] if (balanced := self._balanced(tuned)) is not tuned else []
        for scale in (scale for scale in SCALES if scale != tuning.scale):
            ratio = np.clip(np.median(sizes[tuning.scale] / sizes[scale]) ** 2, 1e-4, 1e4)
            alike = tuning._replace(alpha=tuning.alpha * float(ratio), scale=scale)
            others.append(self._best_alpha(self.validation.under(tuned, alike)))
        best = min(others, key=lambda trial: trial.loss)
        kept = all(self.validation.beats(rival, best, _FOR_SETTINGS) for rival in (tuned, path.trial))
        return path.then("scaling", best, kept)

    def _label(self, path: SearchPath) -> SearchPath:
        """A transform may pay only once the columns can bend, so each is judged with its own curves."""
        untransformed, branches = self._single_columns(path), []
        for transform in self.space.transforms:
            trial = self.validation.plain(path.trial.tuning, transform)
            trial = self._best_alpha(trial) if trial.tuning.alpha else trial
            branches.append(self._single_columns(path.then("label transform", trial, True)))
        if not branches:
            return untransformed
        best = min(branches, key=lambda branch: branch.trial.loss)
        if self.validation.beats(untransformed.trial, best.trial, _FOR_SETTINGS):
            return best
        return untransformed.then("label transform", best.trial, False)

    def _single_columns(self, path: SearchPath) -> SearchPath:
        if not (self.space.terms and self.learner.plain):
            return path
        codes = partial(self.selection.codes, tuning=path.trial.tuning, count=self.space.terms // 2)
        if coded := self.validation.grown(path.trial, codes):
            path = self._with_terms(path, "codes as categories", self._shrunk(coded, 3))
        return self._terms(path, "curves", self.selection.curves, _CURVE_ROUNDS)

    def _terms(self, path: SearchPath, name: str, grow: Callable[..., FoldFit], rounds: int) -> SearchPath:
        """Add terms in ever larger rounds, and go back to the round that validated best."""
        trial, best, idle, settled = path.trial, None, 0, False
        for _ in range(rounds):
            size, rows = len(trial.fits[0].terms), len(trial.fits[0].fold.train)
            count = min(max(4, int(0.35 * size), rows // 1000), self.space.terms - size)
            grown = self.validation.grown(trial, partial(grow, tuning=trial.tuning, count=count))
            if grown is None:
                break
            # Once the terms' penalty has settled, every other round is often enough to check it.
            trial = grown if settled else self._shrunk(grown, 1)
            settled = not settled and trial is grown
            record = min(path.trial.loss, (best or path.trial).loss)
            idle = 0 if trial.loss < (1 - _WORTH_A_ROUND) * record else idle + 1
            if best is None or trial.loss < (1 - _WORTH_A_ROUND / 2) * best.loss:
                best = trial
            if idle == _IDLE_ROUNDS:
                break
        if best is None:
            return path.then(name, path.trial, False)
        if best.loss < path.trial.loss:
            best = self._shrunk(self._balanced(self._best_alpha(best)), 2)
        return self._with_terms(path, name, best)

    def _with_terms(self, path: SearchPath, name: str, trial: Trial) -> SearchPath:
        added = len(trial.whole.terms) > len(path.trial.whole.terms)
        return path.then(name, trial, added and self.validation.beats(path.trial, trial, _FOR_TERMS))

    def _best_alpha(self, trial: Trial) -> Trial:
        if not self.space.alpha:
            return trial
        if not trial.tuning.alpha:
            trial = self.validation.under(trial, trial.tuning._replace(alpha=self.learner.usual_alpha))
        return self.validation.tuned(trial, "alpha")

    def _shrunk(self, trial: Trial, strides: int) -> Trial:
        return self.validation.tuned(trial, "terms", strides) if trial.tuning.terms else trial

    def _balanced(self, trial: Trial) -> Trial:
        """Dense columns may want another penalty than many levels or words do."""
        mixed = self.learner.plain and self.learner.design.sparse >= _MANY_LEVELS
        if not (mixed and self.space.scale and trial.tuning.terms):
            return trial
        for _ in range(2):
            other = self.validation.tuned(trial, "columns", 3)
            if other is trial:
                break
            trial = self.validation.tuned(other, "alpha")
        return trial


@dataclass(frozen=True)
class Step:
    """One thing that was tried, judged on rows that had no part in choosing or fitting it."""

    name: str  # as docs/improve.md lists them
    detail: str  # what was tried, for people: "alpha = 3.2", "12 terms in age, income"
    loss: float  # the cross-validated loss with this step
    gain: float  # the share of the loss before it that the step removes; negative if it adds some
    noise: float  # the standard error of `gain`
    kept: bool


class Validated(NamedTuple):
    """Rows, with the raw predictions of a model that did not learn from them."""

    rows: Block
    raw: Array
    end: float  # for a series: the latest time that it did learn from


@dataclass(frozen=True, eq=False)
class Improvement:
    """Train `spec` on the training rows, mapped through `transform.apply` if there is a transform."""

    spec: ModelSpec
    # These two follow the model's coefficients: dense terms, levels, sparse columns. Both are empty when
    # the search added no terms, so that the spec's features are the ones that it came with.
    names: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]  # the table's columns that each feature is made of
    transform: LabelTransform | None
    steps: tuple[Step, ...]
    measure: str  # what the losses are: "mean squared error", "log loss", ...
    start_loss: float  # the cross-validated loss of the spec as it was given
    loss: float  # and of the chosen one
    rows: int  # how many rows the search used
    validated: tuple[Validated, ...] = ()  # for prediction intervals. A model keeps no such rows

    @property
    def changed(self) -> bool:
        """Whether the labels shaped the spec, after which p-values would mislead."""
        return any(step.kept for step in self.steps)
