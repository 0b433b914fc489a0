"""The page of a model from `steepest.fit`: the verdict, and then the five steps."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any, cast

import numpy as np

from steepest.data import Block
from steepest.errors import InputError
from steepest.files import PathLike
from steepest.native import Array
from steepest.report import charts, effects, page, pictures, runs
from steepest.report.charts import Chart, chart
from steepest.report.page import Bar, short
from steepest.text import Grid, called, capital, counted
from steepest.workflow import wording
from steepest.workflow.effects.reading import Findings
from steepest.workflow.explain import matrix
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing import Scores
from steepest.workflow.testing.metrics import METRICS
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
_MOST_EPOCHS = 200  # of the runs made for comparison
_DEGREES = 9
_ENOUGH_ROWS = 15  # to try every degree on


def write(fitted: Fitted, path: PathLike) -> None:
    usable, origin = fitted.linear.status != "diverged", fitted.origin
    context = {"table_name": PurePath(origin.table).name, "verdict": _VERDICTS[fitted.verdict.kind], "usable": usable}
    context |= {"training_charts": _training_charts(fitted), **(_findings(fitted) if usable else {})}
    page.write(path, "model.html", fitted=fitted, wording=wording, command=origin.command, **context)


def _findings(fitted: Fitted) -> dict[str, Any]:
    (weights, weights_note), scores = _weights(fitted), fitted.assessment.best
    findings = Findings(fitted)
    header, rows, _ = wording.score_table(fitted.label, wording.named_scores(fitted.assessment))
    confusion, headline = scores.confusion, sorted(scores.values, key=lambda name: name != "pinball")[:3]
    slips = () if confusion is None else wording.worst_slips(fitted.label.classes, confusion, 12)
    return {
        "headline": [_figure(name, scores) for name in headline],
        "scores": Grid(["Metric", *map(capital, header[1:])], [[capital(name), *cells] for name, *cells in rows]),
        "confusion": confusion if confusion is not None and len(confusion) <= _MOST_CLASSES else None,
        "slips": [Bar(f"{short(a, 26)} → {short(p, 26)}", weight, wording.amount(weight)) for a, p, weight in slips],
        "testing_charts": [*(_of_classes if fitted.label.classes else _of_numbers)(fitted), *_regions(fitted)],
        "improving_charts": list(_if_possible(_polynomials(fitted))),
        "effects": list(effects.cards(findings)),
        "effects_notes": findings.notes,
        "weights": weights,
        "weights_note": weights_note,
    }


def _figure(name: str, scores: Scores) -> tuple[str, str, str]:
    baseline = metric(name, scores.baseline.get(name))
    return capital(METRICS[name]), metric(name, scores.values[name]), f"baseline {baseline}"


def _weights(fitted: Fitted) -> tuple[Grid, str]:
    """The strongest terms, with their errors where those are honest, and what to know when reading them."""
    linear, names = fitted.linear, fitted.features.names
    note = wording.weights_sentence(fitted)
    try:
        found = fitted.summary()
    except InputError as reason:
        note += f" These are the strongest {_MOST_TERMS} of {len(names):,}." * (len(names) > _MOST_TERMS)
        note += f" Only the first {_MOST_CLASSES} classes are shown." * (len(linear.weights) > _MOST_CLASSES)
        outputs, places = fitted.label.classes[:_MOST_CLASSES], fitted.features.strongest(linear, _MOST_TERMS)
        places = places if linear.spec.bounds is None else places[linear.coefficients[:, places].any(axis=0)]
        return wording.weight_table(names, outputs, linear.in_data_units, places), f"{note} {reason}"
    surest = [0, *(1 + np.argsort(found.p_value[1:], kind="stable")[:_MOST_TERMS])]
    note += f" {found.note}"
    note += f" These are the surest {_MOST_TERMS} of {len(found.term) - 1:,}." * (len(surest) < len(found.term))
    return wording.error_table(found, surest), note


def _training_charts(fitted: Fitted) -> list[Chart]:
    linear, found = fitted.linear, []
    if not fitted.updates and (len(linear.history.loss) > 2 or linear.spec.descent):
        counted = "Loss" if linear.history.mistakes is None else "Mistakes"
        title = f"{counted} by {'iteration' if linear.spec.descent is None else 'epoch'}"
        caption = f"Status: {linear.status.replace('_', ' ')}."
        found.append(chart(title, caption, partial(charts.history, model=linear)))
    if (rows := _rows(fitted)) is not None and linear.spec.descent and rows.dense_width:
        found += [*_if_possible(_comparisons(fitted, rows)), *_if_possible(_surfaces(fitted, rows))]
    return found


def _if_possible(charts: Iterator[Chart]) -> Iterator[Chart]:
    """A sample of the rows may not suit a lesson, which is no reason to go without the page."""
    with suppress(InputError):
        yield from charts


def _rows(fitted: Fitted, columns: tuple[int, ...] = ()) -> Block | None:
    """Training rows, if any are at hand, and if they are made of one of these counts of numbers alone."""
    rows = None if fitted.updates else fitted.sketch.rows
    if rows is None or (columns and (rows.sparse_width or rows.dense_width not in columns)):
        return None
    return rows


def _names(fitted: Fitted) -> list[str]:
    return [called(feature.name) for feature in fitted.cleaning.dense]


def _epochs(fitted: Fitted) -> int:
    descent = fitted.linear.spec.descent
    return min(max(descent.epochs, 10), _MOST_EPOCHS) if descent and descent.fixed_rate else runs.EPOCHS


def _comparisons(fitted: Fitted, rows: Block) -> Iterator[Chart]:
    spec, epochs = fitted.linear.spec, min(_epochs(fitted), 50)
    sample = counted(len(rows), "training row")
    if spec.descent and spec.descent.fixed_rate:
        lines = pictures.rates(spec, rows, epochs)
        caption = f"Batch descent on {sample}, with the columns scaled as in this run."
        yield chart("Other learning rates", caption, partial(pictures.together, lines=lines))
    rate, lines = pictures.variants(replace(spec, scale="standard"), rows, epochs)
    caption = f"On {sample}, standardised, at a rate of {rate:g}. Small batches take more, noisier steps."
    yield chart("Batch, mini-batch and stochastic", caption, partial(pictures.together, lines=lines))


def _surfaces(fitted: Fitted, rows: Block) -> Iterator[Chart]:
    linear, spec, x = fitted.linear, fitted.linear.spec, matrix(rows)
    plain = spec.loss.is_quadratic and not spec.alpha and spec.degree == 1 and spec.classes <= 2
    if not plain or _rows(fitted, (1, 2)) is None or rows.weights is not None:
        return
    own = spec.scale == "none" and spec.descent is not None and spec.descent.fixed_rate
    labels, names = rows.y.astype(np.float64), _names(fitted)
    raw, scaled = pictures.surfaces(x, labels, names, _epochs(fitted), scale=spec.scale)
    raw = pictures.surface(x, labels, names, cast(Array, linear.history.weights)) if own else raw
    rings = "Each ring joins weights of equal loss" + ", at their best intercept" * (x.shape[1] == 2)
    yield chart(raw.title, f"{rings}. The path is {'this run' if own else 'batch descent'}.", raw.draw)
    yield chart(scaled.title, "The rounder the rings, the straighter the way to the optimum.", scaled.draw)


def _polynomials(fitted: Fitted) -> Iterator[Chart]:
    rows = _rows(fitted, columns=(1,))
    if rows is None or fitted.label.classes or len(rows) < _ENOUGH_ROWS:
        return
    fits = pictures.Polynomials(
        matrix(rows)[:, 0], rows.y.astype(np.float64), _DEGREES, runs.TEST_SIZE, np.argsort(-cast(Array, rows.units))
    )
    yield chart(
        "Polynomials, for comparison",
        f"Fitted to 70% of {counted(len(rows), 'training row')}, and tested on the rest.",
        partial(fits.fits, degrees=(1, 3, _DEGREES), names=(*_names(fitted), called(fitted.label.name))),
    )
    yield chart("Error by degree", "Training error always falls. Where test error rises, it overfits.", fits.errors)


def _of_numbers(fitted: Fitted) -> Iterator[Chart]:
    assessment = fitted.assessment
    finite = np.isfinite(assessment.predicted)
    if not finite.any():
        return
    if (ahead := assessment.forecast) and (time := fitted.origin.independence.column):
        draw = partial(charts.forecast, past=ahead.past, ahead=ahead.ahead, origin=fitted.cleaning.origin_of(time))
        caption = (
            "Right of the dashed line, the held-out rows, with the forecast's 95% band. "
            + wording.interval_sentences(fitted)[-1]
        )
        yield chart("The forecast", caption, partial(draw, labels=(called(time), called(fitted.label.name))))
    actual, predicted = assessment.actual[finite], assessment.predicted[finite]
    yield chart(
        "Predicted against actual",
        "Each dot is a row. A perfect model would put them all on the dashed line.",
        partial(charts.draw_predictions, label=called(fitted.label.name), actual=actual, predicted=predicted),
    )
    yield chart(
        "Residuals",
        "An even band is healthy. A bend means a missing curve, and a fan means uneven errors.",
        partial(charts.residuals, actual=actual, predicted=predicted),
    )


def _of_classes(fitted: Fitted) -> Iterator[Chart]:
    scores, classes = fitted.assessment.best, fitted.label.classes
    if scores.roc:
        which = f"Finding {classes[1]}, at every threshold" if len(classes) == 2 else "Each class against the rest"
        caption = f"{which}. Nearer the top left is better; the dashed line is chance."
        yield chart("ROC curve", caption, partial(charts.roc, by_class=scores.roc, classes=classes))
    if scores.calibration is not None and scores.calibration.size:
        which = classes[1] if len(classes) == 2 else "the predicted class"
        caption = f"Honest probabilities of {which} lie on the dashed line. Larger dots hold more rows."
        yield chart("Calibration", caption, partial(charts.calibration, bins=scores.calibration))


def _regions(fitted: Fitted) -> Iterator[Chart]:
    rows, classes = _rows(fitted, columns=(2,)), fitted.label.classes
    if rows is None or not 2 <= len(classes) <= 12:
        return

    def predict(points: Array) -> Array:
        return fitted.linear.predict(Block(len(points), points))

    draw = partial(
        pictures.regions, predict=predict, x=matrix(rows), codes=rows.y, names=_names(fitted), classes=classes
    )
    yield chart("Decision regions", "The class that the model gives each point, under training rows.", draw)
