"""The page of a model from `steepest.fit`: the verdict, and then the five steps."""

from pathlib import PurePath
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.files import PathLike
from steepest.report import model_charts, page
from steepest.report.effects import Effects
from steepest.report.page import Bar, short
from steepest.text import Grid, capital
from steepest.workflow import wording
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing.metrics import Scores
from steepest.workflow.wording import metric

_VERDICTS = {
    "good": ("good", "It beats the baseline"),
    "overfits": ("fair", "It overfits"),
    "underfits": ("fair", "It underfits"),
    "untested": ("fair", "It is untested"),
    "no_better": ("bad", "It is no better than the baseline"),
    "diverged": ("bad", "It diverged"),
}
_MOST_TERMS = 200
_MOST_CLASSES = 10  # side by side


def write(fitted: Fitted, path: PathLike) -> None:
    usable, origin = fitted.linear.status != "diverged", fitted.origin
    context = {"table_name": PurePath(origin.table).name, "verdict": _VERDICTS[fitted.verdict.kind], "usable": usable}
    context |= {"training_charts": model_charts.of_training(fitted), **(_findings(fitted) if usable else {})}
    page.write(path, "model.html", fitted=fitted, wording=wording, command=origin.command, **context)


def _findings(fitted: Fitted) -> dict[str, Any]:
    (weights, weights_note), scores = _weights(fitted), fitted.assessment.best
    header, rows, _ = wording.score_table(fitted.label, wording.named_scores(fitted.assessment))
    confusion, headline = scores.confusion, sorted(scores.values, key=lambda name: name != "pinball")[:3]
    slips = () if confusion is None else wording.worst_slips(fitted.label.classes, confusion, 12)
    return {
        "headline": [_figure(name, scores) for name in headline],
        "scores": Grid(["Metric", *map(capital, header[1:])], [[capital(name), *cells] for name, *cells in rows]),
        "confusion": confusion if confusion is not None and len(confusion) <= _MOST_CLASSES else None,
        "slips": [Bar(f"{short(a, 26)} → {short(p, 26)}", weight, wording.amount(weight)) for a, p, weight in slips],
        "testing_charts": model_charts.of_testing(fitted),
        "improving_charts": model_charts.of_improving(fitted),
        "effects": Effects(fitted).cards(),
        "weights": weights,
        "weights_note": weights_note,
    }


def _figure(name: str, scores: Scores) -> tuple[str, str, str]:
    baseline = metric(name, scores.baseline.get(name))
    return capital(wording.METRICS[name]), metric(name, scores.values[name]), f"baseline {baseline}"


def _weights(fitted: Fitted) -> tuple[Grid, str]:
    """The strongest terms, with their errors where those are honest, and what to know when reading them."""
    linear, names = fitted.linear, fitted.features.names
    note = f"Weights are in the data's units, and add up to {wording.weight_unit(fitted)}."
    try:
        found = fitted.summary()
    except InputError as reason:
        note += f" These are the strongest {_MOST_TERMS} of {len(names):,}." * (len(names) > _MOST_TERMS)
        note += f" Only the first {_MOST_CLASSES} classes are shown." * (len(linear.weights) > _MOST_CLASSES)
        outputs, places = fitted.label.classes[:_MOST_CLASSES], fitted.features.strongest(linear, _MOST_TERMS)
        return wording.weight_table(names, outputs, linear.in_data_units, places), f"{note} {reason}"
    surest = [0, *(1 + np.argsort(found.p_value[1:], kind="stable")[:_MOST_TERMS])]
    note += f" These are the surest {_MOST_TERMS} of {len(found.term) - 1:,}." * (len(surest) < len(found.term))
    return wording.error_table(found, surest), note
