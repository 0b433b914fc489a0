"""Which charts a fitted model's page shows, and what it says of each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from steepest.data import Block
from steepest.errors import InputError
from steepest.native import Array
from steepest.report import drawings, lessons
from steepest.report.charts import Chart, chart
from steepest.text import called, counted
from steepest.workflow.fitted import Fitted
from steepest.workflow.reporting import matrix

_MOST_EPOCHS = 200  # of the runs made for comparison
_DEGREES = 9
_ENOUGH_ROWS = 15  # to try every degree on


def of_training(fitted: Fitted) -> list[Chart]:
    linear, found = fitted.linear, []
    if not fitted.updates and (len(linear.history.loss) > 2 or linear.spec.descent):
        counted = "Loss" if linear.history.mistakes is None else "Mistakes"
        title = f"{counted} by {'iteration' if linear.spec.descent is None else 'epoch'}"
        caption = f"Status: {linear.status.replace('_', ' ')}."
        found.append(chart(title, caption, partial(drawings.history, model=linear)))
    if (rows := _rows(fitted)) is not None and linear.spec.descent and rows.dense_width:
        found += [*_if_possible(_comparisons(fitted, rows)), *_if_possible(_surfaces(fitted, rows))]
    return found


def of_testing(fitted: Fitted) -> list[Chart]:
    return [*(_of_classes(fitted) if fitted.label.classes else _of_numbers(fitted)), *_regions(fitted)]


def of_improving(fitted: Fitted) -> list[Chart]:
    return list(_if_possible(_polynomials(fitted)))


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
    return min(max(descent.epochs, 10), _MOST_EPOCHS) if descent and descent.fixed_rate else 30


def _comparisons(fitted: Fitted, rows: Block) -> Iterator[Chart]:
    spec, epochs = fitted.linear.spec, min(_epochs(fitted), 50)
    sample = counted(len(rows), "training row")
    if spec.descent and spec.descent.fixed_rate:
        lines = lessons.rates(spec, rows, epochs)
        caption = f"Batch descent on {sample}, with the columns scaled as in this run."
        yield chart("Other learning rates", caption, partial(lessons.together, lines=lines))
    rate, lines = lessons.variants(replace(spec, scale="standard"), rows, epochs)
    caption = f"On {sample}, standardised, at a rate of {rate:g}. Small batches take more, noisier steps."
    yield chart("Batch, mini-batch and stochastic", caption, partial(lessons.together, lines=lines))


def _surfaces(fitted: Fitted, rows: Block) -> Iterator[Chart]:
    linear, spec, x = fitted.linear, fitted.linear.spec, matrix(rows)
    plain = spec.loss.is_quadratic and not spec.alpha and spec.degree == 1 and spec.classes <= 2
    if not plain or _rows(fitted, (1, 2)) is None or rows.weights is not None:
        return
    own = spec.scale == "none" and spec.descent is not None and spec.descent.fixed_rate
    path, labels = linear.history.weights if own else None, rows.y.astype(np.float64)
    raw, scaled = lessons.surfaces(x, labels, _names(fitted), _epochs(fitted), path=path)
    rings = "Each ring joins weights of equal loss" + ", at their best intercept" * (x.shape[1] == 2)
    yield chart(raw.title, f"{rings}. The path is {'this run' if own else 'batch descent'}.", raw.draw)
    yield chart(scaled.title, "The rounder the rings, the straighter the way to the optimum.", scaled.draw)


def _polynomials(fitted: Fitted) -> Iterator[Chart]:
    rows = _rows(fitted, columns=(1,))
    if rows is None or fitted.label.classes or len(rows) < _ENOUGH_ROWS:
        return
    fits = lessons.Polynomials(
        matrix(rows)[:, 0], rows.y.astype(np.float64), _DEGREES, 0.3, np.argsort(-cast(Array, rows.units))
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
    actual, predicted = assessment.actual[finite], assessment.predicted[finite]
    yield chart(
        "Predicted against actual",
        "Each dot is a row. A perfect model would put them all on the dashed line.",
        partial(drawings.predicted_against_actual, label=called(fitted.label.name), actual=actual, predicted=predicted),
    )
    yield chart(
        "Residuals",
        "An even band is healthy. A bend means a missing curve, and a fan means uneven errors.",
        partial(drawings.residuals, actual=actual, predicted=predicted),
    )


def _of_classes(fitted: Fitted) -> Iterator[Chart]:
    scores, classes = fitted.assessment.best, fitted.label.classes
    if scores.roc:
        which = f"Finding {classes[1]}, at every threshold" if len(classes) == 2 else "Each class against the rest"
        caption = f"{which}. Nearer the top left is better; the dashed line is chance."
        yield chart("ROC curve", caption, partial(drawings.roc, by_class=scores.roc, classes=classes))
    if scores.calibration is not None and scores.calibration.size:
        which = classes[1] if len(classes) == 2 else "the predicted class"
        caption = f"Honest probabilities of {which} lie on the dashed line. Larger dots hold more rows."
        yield chart("Calibration", caption, partial(drawings.calibration, bins=scores.calibration))


def _regions(fitted: Fitted) -> Iterator[Chart]:
    rows, classes = _rows(fitted, columns=(2,)), fitted.label.classes
    if rows is None or not 2 <= len(classes) <= 12:
        return

    def predict(points: Array) -> Array:
        return fitted.linear.predict(Block(len(points), points))

    draw = partial(
        lessons.regions, predict=predict, x=matrix(rows), codes=rows.y, names=_names(fitted), classes=classes
    )
    yield chart("Decision regions", "The class that the model gives each point, under training rows.", draw)
