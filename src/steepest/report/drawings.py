"""Charts of training and testing. Each function draws on the axes that it is given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from steepest.linear import LinearModel
from steepest.native import Array
from steepest.report.charts import BLUE, GREY, ORANGE, colour, dots, evenly, legend, name_axes

_MOST_POINTS = 400  # of a line
_LARGEST = 1e100  # Matplotlib's own sums overflow long before a float does
_DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3))}


class Curve(NamedTuple):
    name: str
    values: Array
    colour: str = BLUE
    first: int = 0  # the epoch of the first value


def curves(
    axes: Axes, lines: Sequence[Curve], x: str, y: str, ceiling: float = _LARGEST, among: Sequence[Curve] = ()
) -> None:
    """Values by epoch, on a log scale if they, or those that they are `among`, span one.

    A line that passes `ceiling` leaves the chart.
    """
    handles = []
    for line in lines:
        shown = evenly(len(line.values), _MOST_POINTS)
        values = np.fmin(line.values[shown], 10 * _LARGEST)
        marker = "o" if len(shown) <= 31 else ""
        handles += axes.plot(shown + line.first, values, color=line.colour, lw=1.6, marker=marker, ms=2.5)
    every = np.fmin(np.concatenate([line.values for line in among or lines]), min(ceiling, _LARGEST))
    _value_scale(axes, float(every.min()), float(every.max()))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    name_axes(axes, x, y + " (log scale)" * (axes.get_yscale() == "log"))
    if len(lines) > 1:
        legend(axes, handles, [line.name for line in lines])


def _value_scale(axes: Axes, low: float, high: float) -> None:
    if low <= 0 or high < 30 * low:
        margin = 0.06 * (high - low) or 0.1 * abs(high) or 1.0
        axes.set_ylim(low - margin, high + margin)
        return
    start, end = np.log10([max(low, 1 / _LARGEST), max(high, 100 / _LARGEST)])
    margin = 0.06 * (end - start)
    axes.set_yscale("log")
    axes.set_ylim(10 ** (start - margin), 10 ** (end + margin))
    powers = np.arange(np.ceil(start - margin), end + margin, np.ceil((end - start) / 5))
    axes.yaxis.set_major_locator(FixedLocator((10**powers).tolist()))
    axes.yaxis.set_minor_locator(NullLocator())
    # Matplotlib's own labels are formulas, whose parser takes longer to start than a chart takes to draw.
    axes.yaxis.set_major_formatter(FuncFormatter(_power_of_ten))


def _power_of_ten(value: float, _place: int) -> str:
    return f"{value:g}" if 1e-3 <= value < 1e4 else f"1e{np.log10(value):.0f}"


def history(axes: Axes, model: LinearModel) -> None:
    """The loss as training went, or a perceptron's mistakes."""
    past, step = model.history, "iteration" if model.spec.descent is None else "epoch"
    if past.mistakes is not None and len(past.mistakes):
        curves(axes, [Curve("", past.mistakes, first=1)], step, "mistakes")
        return
    lines = [Curve("training", past.loss, ORANGE if model.status == "diverged" else BLUE)]
    if past.validation_loss is not None:
        first = len(past.loss) - len(past.validation_loss)
        lines.append(Curve("validation", past.validation_loss, colour(2), first))
    curves(axes, lines, step, "loss")


def predicted_against_actual(axes: Axes, actual: Array, predicted: Array, label: str) -> None:
    dots(axes, predicted, actual)
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    axes.plot(ends, ends, **_DASHED)
    name_axes(axes, "predicted", label)


def residuals(axes: Axes, actual: Array, predicted: Array) -> None:
    dots(axes, predicted, actual - predicted)
    axes.axhline(0, **_DASHED)
    name_axes(axes, "predicted", "actual − predicted")


def roc(axes: Axes, by_class: dict[int, Array], classes: Sequence[str]) -> None:
    _unit_square(axes)
    lines = [axes.plot(*curve, color=colour(at), lw=1.8)[0] for at, curve in enumerate(by_class.values())]
    name_axes(axes, "false positive rate", "true positive rate")
    if len(classes) > 2:
        legend(axes, lines, [classes[code] for code in by_class], "lower right")


def calibration(axes: Axes, bins: Array) -> None:
    claimed, observed, weights = bins
    _unit_square(axes)
    axes.plot(claimed, observed, color=BLUE, lw=1, alpha=0.5)
    axes.scatter(claimed, observed, 8 + 90 * weights / weights.max(), BLUE, linewidths=0, clip_on=False)
    name_axes(axes, "predicted probability", "share that came true")


def _unit_square(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], **_DASHED)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def effect(axes: Axes, x: Array, changes: Array, name: str, classes: Sequence[str]) -> None:
    """A line for each column of `changes`, above a tick at each `x`."""
    axes.axhline(0, **_DASHED)
    lines = [axes.plot(x, change, color=colour(at), lw=2)[0] for at, change in enumerate(changes.T)]
    floor = axes.get_xaxis_transform()
    axes.plot(x, np.full(len(x), 0.02), "|", color=GREY, ms=6, mew=0.7, transform=floor)
    axes.margins(y=0.1)
    name_axes(axes, name, "change from the average")
    if len(lines) > 1:
        legend(axes, lines, classes)
