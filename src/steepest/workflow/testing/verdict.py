"""Scores in words: whether a model beats the baseline, overfits or underfits."""

from typing import NamedTuple

import numpy as np

from steepest.linear import LinearModel
from steepest.options.declaration import spelt
from steepest.text import counted, number
from steepest.workflow.testing.intervals import Interval, around_positive
from steepest.workflow.testing.metrics import Baseline, ClassBaseline, Scores
from steepest.workflow.testing.scoring import Assessment

OVERFIT_GAP = 0.1  # of the baseline's loss, between training rows and others, beyond noise
UNDERFIT_GAIN = 0.2  # on the training rows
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
        advice = f"More rows, fewer columns or a larger {spelt('alpha')} would help."
        return Verdict(
            "overfits", f"{text} It overfits: it removes {_share(train.gain)} on training rows{also}. {advice}"
        )
    if linear.status == "too_slow":
        text += " It underfits, because training stopped short of the optimum."
    elif train.gain < UNDERFIT_GAIN:
        advice = "It needs columns that say more about the label" + (
            "." if searched else f", or curves: try {spelt('degree', 2)}, or the improve step."
        )
        text += f" It underfits: even on training rows it removes only {_share(max(train.gain, 0))}. {advice}"
    else:
        return Verdict(kind, text)
    return Verdict("underfits" if kind == "good" else kind, text)


def against_baseline(scores: Scores, baseline: Baseline, where: str) -> Verdict:
    """`where` opens the sentence."""
    loss, guess = _terms(baseline)
    if scores.gain is None or scores.gain <= _ROUNDING:
        return Verdict("no_better", f"{where} the model does not beat the baseline of {guess}.")
    removes = f"removes {_share(scores.gain)} of the {loss} of {guess}"
    if scores.gain_margin is None:
        alone = "one row, group or period makes up nearly all of the evidence, so others may not agree"
        return Verdict("no_better", f"{where} the model {removes}. But {alone}.")
    if _loss_left(scores.gain, scores.gain_margin)[1] >= 1:
        doubt = f"which on {counted(scores.rows, 'row')} could be chance"
        return Verdict(
            "no_better",
            f"{where} the model does not beat the baseline beyond doubt: it {removes}, {doubt}.",
        )
    return Verdict("good", f"{where} the model beats the baseline: {_plainly(scores, baseline)}it {removes}.")


def _plainly(scores: Scores, baseline: Baseline) -> str:
    """The metric that needs no explaining, unless the model was asked to aim at something else."""
    if isinstance(baseline, ClassBaseline):
        own, trivial = scores.values["accuracy"], scores.baseline["accuracy"]
        return f"it is right {own:.1%} of the time against {trivial:.1%}, and " * (not baseline.balanced)
    own, trivial = scores.values["mae"], scores.baseline["mae"]
    return f"it is off by {number(own)} on average against {number(trivial)}, and " * (baseline.quantile is None)


def _overfits(training_gain: float, unseen: Scores) -> bool:
    if unseen.gain is None or unseen.gain_margin is None:
        return False
    return _loss_left(unseen.gain, unseen.gain_margin)[0] > 1 - training_gain + OVERFIT_GAP


@np.errstate(over="ignore")
def _loss_left(gain: float, margin: float) -> Interval:
    """The 95% interval of the share of the baseline's loss that remains, drawn as that of R² is."""
    return around_positive(1 - gain, margin)


def _terms(baseline: Baseline) -> tuple[str, str]:
    """The loss that the gain is measured in, and what the baseline does."""
    if isinstance(baseline, ClassBaseline):
        if baseline.balanced:
            return "class-balanced error", "always guessing one class"
        return "log loss", "guessing by the classes' shares"
    if baseline.quantile is not None:
        return "pinball loss", f"always predicting the {baseline.quantile:g} quantile"
    return "absolute error" if baseline.robust else "squared error", "always predicting the mean"


def _share(share: float) -> str:
    if 0.9995 <= share < 1 - 1e-12:
        return "over 99.9%"
    return f"{share:.1%}" if 0.99 < share < 1 - 1e-12 or 0 < share < 0.1 else f"{share:.0%}"
