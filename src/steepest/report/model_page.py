"""The page of a model from `steepest.fit`: the verdict, and then the five steps."""

from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from steepest.errors import InputError
from steepest.files import PathLike
from steepest.native import Array
from steepest.report import model_charts, page
from steepest.report.effects import Effects
from steepest.text import number
from steepest.workflow import wording
from steepest.workflow.fitted import Fitted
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


class PageTable(NamedTuple):
    """The arguments of the `table` macro."""

    name: str
    header: list[str]
    rows: list[list[str]]
    align: str


def write(fitted: Fitted, path: PathLike) -> None:
    usable = fitted.linear.status != "diverged"
    findings: dict[str, Any] = _findings(fitted) if usable else {}
    page.write(
        path,
        "model.html",
        fitted=fitted,
        wording=wording,
        command=fitted.origin.command,
        table_name=PurePath(fitted.origin.table).name,
        verdict=_VERDICTS[fitted.verdict.kind],
        usable=usable,
        training_charts=model_charts.of_training(fitted),
        **findings,
    )


def _findings(fitted: Fitted) -> dict[str, Any]:
    weights, weights_note = _weights(fitted)
    confusion = fitted.assessment.best.confusion
    return {
        "headline": _headline(fitted),
        "scores": _scores(fitted),
        "confusion": confusion if confusion is not None and len(confusion) <= _MOST_CLASSES else None,
        "slips": None if confusion is None else _slips(fitted.label.classes, confusion),
        "testing_charts": model_charts.of_testing(fitted),
        "improving_charts": model_charts.of_improving(fitted),
        "effects": Effects(fitted).cards(),
        "weights": weights,
        "weights_note": weights_note,
    }


def _capital(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def _headline(fitted: Fitted) -> list[tuple[str, str, str]]:
    scores = fitted.assessment.best
    names = sorted(scores.values, key=lambda name: name != "pinball")[:3]
    return [
        (
            _capital(wording.METRICS[name]),
            metric(name, scores.values[name]),
            f"baseline {metric(name, scores.baseline.get(name))}",
        )
        for name in names
    ]


def _scores(fitted: Fitted) -> PageTable:
    header, *rows = wording.score_table(fitted.label, wording.named_scores(fitted.assessment))
    rows = [[_capital(name), *cells] for name, *cells in rows]
    return PageTable("Scores", ["Metric", *map(_capital, header[1:])], rows, "<" + ">" * len(header))


def _slips(classes: tuple[str, ...], confusion: Array) -> list[page.Bar]:
    """The commonest mistakes."""
    wrong = confusion - np.diag(confusion.diagonal())
    worst = np.argsort(-wrong, axis=None, kind="stable")[: min(12, np.count_nonzero(wrong))]
    return [
        page.Bar(
            f"{page.short(classes[a], 26)} → {page.short(classes[p], 26)}", wrong[a, p], wording.amount(wrong[a, p])
        )
        for a, p in zip(*np.unravel_index(worst, wrong.shape), strict=True)
    ]


def _weights(fitted: Fitted) -> tuple[PageTable, str]:
    """The strongest terms, with their errors where those are honest, and what to know when reading them."""
    linear, names = fitted.linear, ("intercept", *fitted.features.names)
    places = [0, *(1 + np.argsort(-fitted.features.influence(linear), kind="stable")[:_MOST_TERMS])]
    note = f"Weights are in the data's units, and add up to {wording.weight_unit(fitted)}."
    try:
        found = fitted.summary()
    except InputError as reason:
        note += f" These are the strongest {_MOST_TERMS} of {len(names) - 1:,}." * (len(places) < len(names))
        outputs = list(fitted.label.classes[:_MOST_CLASSES]) if len(linear.weights) > 1 else ["Weight"]
        note += f" Only the first {_MOST_CLASSES} classes are shown." * (len(outputs) < len(linear.weights))
        rows = [[names[at], *map(number, linear.in_data_units[: len(outputs), at])] for at in places]
        return PageTable("Weights", ["Term", *outputs], rows, "<" + ">" * len(outputs)), f"{note} {reason}"
    places = [0, *(1 + np.argsort(found.p_value[1:], kind="stable")[:_MOST_TERMS])]
    note += f" These are the surest {_MOST_TERMS} of {len(found.term) - 1:,}." * (len(places) < len(found.term))
    rows = [
        [
            str(found.term[at]),
            number(found.estimate[at]),
            " to ".join(filter(None, map(number, (found.lower[at], found.upper[at])))),
            wording.p_value(found.p_value[at]),
        ]
        for at in places
    ]
    return PageTable("Weights", ["Term", "Weight", "95% interval", "p-value"], rows, "<>>>"), note
