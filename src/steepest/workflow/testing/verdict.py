"""Scores in words: whether a model beats the baseline, overfits or underfits."""

from typing import NamedTuple

import numpy as np

from steepest.linear import LinearModel
from steepest.options.declaration import spelt
from steepest.text import counted, number
from steepest.workflow.testing.intervals import Interval, around_positive
from steepest.workflow.testing.metrics import METRICS, Baseline, ClassBaseline, Scores
from steepest.workflow.testing.scoring import Assessment

OVERFIT_GAP = 0.1  # of the baseline's loss, between training rows and others, beyond noise
WEAK_GAIN = 0.2  # on the training rows: below it, a freer model is tried
UNDERFIT_GAP = 0.05  # of the loss, which that model must remove
_SLIGHT = 1e-3  # a smaller gain is that of a model which is all but the baseline
_PLAIN = 0.95  # a gain that luck does not give a wandering label
_ROUNDING = 1e-6  # a smaller gain is no more than the error that solvers stop at


class Verdict(NamedTuple):
    # The first of these that holds: "diverged", "untested", "overfits", "no_better", "underfits", "good".
    kind: str
    text: str


def judge(assessment: Assessment, baseline: Baseline, linear: LinearModel, searched: bool) -> Verdict:
    """`searched` says whether the improve step has had its turn."""
    if linear.status == "diverged":
        return Verdict("diverged", "Training diverged, so there is no model to use.")
    train, unseen = assessment.train, assessment.test or assessment.cross_validated
    if unseen is None:
        guide = " The improve step's cross-validation is a fairer guide." * searched
        return Verdict("untested", f"No rows were held out, so these scores flatter the model.{guide}")
    where = "On held-out rows" if assessment.test else "In cross-validation"
    kind, text = against_baseline(unseen, baseline, where)
    if train.gain is None:
        return Verdict(kind, text)
    overfits = [each for each in (unseen, assessment.cross_validated) if each and _overfits(train.gain, each)]
    if overfits:
        also = "" if overfits[0] is unseen else f" and {_share(overfits[0].gain or 0)} in cross-validation"
        fault, advice = "It overfits", f" More rows, fewer columns or a larger {spelt('alpha')} would help."
        if overfits[0].over_latest:
            fault, advice = "It overfits, or the series has changed", ""
        return Verdict("overfits", f"{text} {fault}: it removes {_share(train.gain)} on training rows{also}.{advice}")
    if linear.status == "too_slow":
        text += " It underfits, because training stopped short of the optimum."
    elif assessment.headroom >= UNDERFIT_GAP:
        freedom = (
            f"Leave out {spelt('improve', False)}, {spelt('alpha')} and {spelt('degree')} to let step 5 find them."
        )
        text += (
            f" It underfits: in cross-validation, curves or a weaker penalty remove {_share(assessment.headroom)} "
            f"of its loss. {freedom}"
        )
    else:
        return Verdict(kind, text)
    return Verdict("underfits" if kind == "good" else kind, text)


def against_baseline(scores: Scores, baseline: Baseline, where: str) -> Verdict:
    """`where` opens the sentence."""
    metric, loss, guess = _terms(baseline)
    figures = ""
    if metric in scores.values and metric in scores.baseline:
        figures = f"its {METRICS[metric]} is {number(scores.values[metric])} against {number(scores.baseline[metric])}"
    if scores.gain is None or scores.gain <= _ROUNDING:
        text = f"{where} the model does not beat the baseline of {guess}"
        return Verdict("no_better", ": ".join(filter(None, [text, figures])) + ".")
    removes = ", so ".join(filter(None, [figures, f"it removes {_share(scores.gain)} of the {loss} of {guess}"]))
    if scores.gain < _SLIGHT:
        return Verdict("no_better", f"{where} the model does not beat the baseline of {guess} by as much as 0.1%.")
    if scores.gain_margin is None:
        alone = "one row, group or period makes up nearly all of the evidence, so others may not agree"
        return Verdict("no_better", f"{where} {removes}. But {alone}.")
    if not _is_sure(scores.gain, scores.gain_margin, bool(scores.over_latest)):
        doubt = f"which on {counted(scores.rows, 'row')}{' of a series' * bool(scores.over_latest)} could be chance"
        return Verdict("no_better", f"{where} the model does not beat the baseline beyond doubt: {removes}, {doubt}.")
    if scores.over_latest and not _is_sure(*scores.over_latest, True):
        gain = scores.over_latest[0]
        lead = (
            f"it removes {_share(gain)} of that one's loss, which could be chance" if gain >= _SLIGHT else "it does not"
        )
        held = "But a series must also beat a baseline from the latest training rows alone"
        return Verdict("no_better", f"{where} {removes}. {held}, and {lead}.")
    return Verdict("good", f"{where} the model beats the baseline: {removes}.")


def _is_sure(gain: float, margin: float | None, in_time: bool) -> bool:
    """A baseline that falls ever further behind a trend gives a wide interval, however plain the gain."""
    return margin is not None and (_loss_left(gain, margin)[1] < 1 or (in_time and gain > _PLAIN))


def _overfits(training_gain: float, unseen: Scores) -> bool:
    if unseen.gain is None or unseen.gain_margin is None:
        return False
    return _loss_left(unseen.gain, unseen.gain_margin)[0] > 1 - training_gain + OVERFIT_GAP


@np.errstate(over="ignore")
def _loss_left(gain: float, margin: float) -> Interval:
    """The 95% interval of the share of the baseline's loss that remains, drawn as that of R² is."""
    return around_positive(1 - gain, margin)


def _terms(baseline: Baseline) -> tuple[str, str, str]:
    """The metric that the gain rests on, its loss, and what the baseline does."""
    if isinstance(baseline, ClassBaseline):
        if baseline.balanced:
            return "", "class-balanced error", "always guessing one class"
        return "log_loss", "log loss", "guessing by the classes' shares"
    if baseline.quantile is not None:
        return "pinball", "pinball loss", f"always predicting the {baseline.quantile:g} quantile"
    metric, loss = ("mae", "absolute error") if baseline.robust else ("rmse", "squared error")
    return metric, loss, "always predicting the mean"


def _share(share: float) -> str:
    if share < 0:
        return "none"
    if 0.9995 <= share < 1 - 1e-12:
        return "over 99.9%"
    return f"{share:.1%}" if 0.99 < share < 1 - 1e-12 or 0 < share < 0.1 else f"{share:.0%}"
