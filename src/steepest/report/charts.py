"""The look of every chart, the charts of training and testing, and a chart as inline SVG. None touches pyplot."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator, ScalarFormatter

from steepest.linear import LinearModel
from steepest.native import Array
from steepest.report.colours import BLUE, FAINT, GREY, INK, ORANGE, colour
from steepest.report.page import short

SIZE = (3.7, 2.75)  # inches: at this size the text can be read on a phone
MOST_DOTS = 1200  # each takes about 130 bytes of a page
_MARKERS, _DASHES = "os^Dv", ("-", "--", ":", "-.")
_LOG_FROM = 30  # times its lowest value: ratios that span so much get a log scale
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))

Draw = Callable[[Axes], object]

# Matplotlib takes these only from its process-wide settings, so pages borrow those in turn.
_PAGE_SETTINGS: Any = {
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if not key.startswith("backend")},
    "svg.fonttype": "none",
    "font.family": "DejaVu Sans",
}
_SETTINGS_LOCK = threading.Lock()
_NEEDLESS = re.compile(r'(?<=<g) id="[^"]*"|<metadata>.*?</metadata>|<style.*?</style>|(?<=>)\n\s*(?=<)', re.DOTALL)
_MOST_POINTS = 400  # of a line
_LARGEST = 1e100  # Matplotlib's own sums overflow long before a float does
_DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3))}


class Chart(NamedTuple):
    """What the `charts` macro shows."""

    title: str
    caption: str
    svg: Markup


def chart(title: str, caption: str, draw: Draw) -> Chart:
    """Call `draw` on fresh axes. The caption says what to see, for those who cannot see it too."""
    stream = io.StringIO()
    settings = _PAGE_SETTINGS | {"svg.hashsalt": ascii(title + caption)}
    with _SETTINGS_LOCK, matplotlib.rc_context(settings), warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(SIZE)
        # Fixed margins take half the time of a layout engine, which draws everything twice.
        draw(styled(figure.add_axes((0.175, 0.165, 0.785, 0.775))))
        figure.savefig(stream, format="svg", transparent=True)
    inside = stream.getvalue().partition("<svg")[2].partition(">")[2]
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">').format(
        72 * SIZE[0], 72 * SIZE[1], short(f"{title}. {caption}", 600)
    )
    return Chart(title, caption, opening + Markup(_NEEDLESS.sub("", inside)))


class _Ticks(ScalarFormatter):
    """Writes 250000 as 250k, wherever that is both short and exact."""

    _compact = False

    def format_ticks(self, values: list[float]) -> list[str]:
        largest = max(map(abs, values), default=0)
        unit, letter = next((pair for pair in _UNITS if largest >= pair[0]), _UNITS[-1])
        labels = [self.fix_minus(f"{value / unit:.12g}{letter}") if value else "0" for value in values]
        self._compact = largest >= 1e4 and max(map(len, labels)) <= 6
        return labels if self._compact else super().format_ticks(values)

    def get_offset(self) -> str:
        return "" if self._compact else super().get_offset()


def styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#aab3bd")
    axes.tick_params(length=0, pad=4, labelsize=8.5, labelcolor=GREY, grid_color=FAINT, grid_linewidth=0.6)
    axes.grid(True)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3))
        axis.set_major_formatter(ticks := _Ticks(useMathText=False))
        ticks.set_powerlimits((-4, 5))
        axis.get_offset_text().set(size=8, color=GREY)
    return axes


def name_axes(axes: Axes, x: str, y: str) -> None:
    """A user's names are safe here: they are cut to fit, and `$` starts no formula."""
    axes.set_xlabel(short(x, 40), size=9, color=INK, parse_math=False)
    axes.set_ylabel(short(y, 32), size=9, color=INK, parse_math=False)


def legend(axes: Axes, handles: Sequence[Artist], names: Sequence[str], where: Any = "best") -> None:
    """Names are passed, not read from the artists, as Matplotlib would hide one that starts with `_`."""
    many = len(names) > 6
    spacing: Any = {"labelspacing": 0.25, "handlelength": 1.3, "handletextpad": 0.5, "columnspacing": 0.8}
    box = axes.legend(handles, [""] * len(names), loc=where, fontsize=8 - many, ncols=1 + many, **spacing)
    box.get_frame().set(facecolor="white", edgecolor="none", alpha=0.85)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=short(name, 14 if many else 28), color=INK, parse_math=False)


def evenly(count: int, most: int) -> Array:
    """At most `most` places from 0 to `count - 1`, both ends among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def dots(axes: Axes, x: Array, y: Array, group: int = 0, among: int | None = None) -> Artist:
    """A scatter plot in a group's own colour and shape. `among` counts the dots of all the groups."""
    among = among or len(x)
    shown = evenly(len(x), -(-len(x) * MOST_DOTS // max(among, 1)))
    size, opacity = (4.5, 0.8) if among <= 200 else (3.0, 0.45)
    marker = _MARKERS[group % len(_MARKERS)]
    return axes.plot(x[shown], y[shown], marker, color=colour(group), ms=size, alpha=opacity, mew=0)[0]


class Curve(NamedTuple):
    name: str
    values: Array
    colour: str = BLUE
    first: int = 0  # the epoch of the first value
    places: Array | None = None  # of the values, unless they are one epoch apart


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
        places = shown + line.first if line.places is None else line.places[shown]
        handles += axes.plot(places, values, color=line.colour, lw=1.6, marker=marker, ms=2.5)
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
    if past.rows is not None:
        _stream(axes, past.rows, past.loss, past.mistakes)
        return
    if past.mistakes is not None and len(past.mistakes):
        curves(axes, [Curve("", past.mistakes, first=1)], step, "mistakes")
        return
    lines = [Curve("training", past.loss, ORANGE if model.status == "diverged" else BLUE)]
    if past.validation_loss is not None:
        first = len(past.loss) - len(past.validation_loss)
        lines.append(Curve("validation", past.validation_loss, colour(2), first))
    curves(axes, lines, step, "loss")


def _stream(axes: Axes, rows: Array, loss: Array, mistakes: Array | None) -> None:
    if mistakes is None:
        curves(axes, [Curve("", loss, places=rows)], "rows", "loss")
        return
    # The epochs of an earlier fit add no rows, and each met them all.
    spans = np.diff(rows, prepend=0)
    shares = mistakes / np.where(spans > 0, spans, rows)[-len(mistakes) :]
    curves(axes, [Curve("", shares, places=rows[-len(mistakes) :])], "rows", "mistakes per row")


def draw_predictions(axes: Axes, actual: Array, predicted: Array, label: str) -> None:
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


def effect(
    axes: Axes, x: Array, lines: Array, names: Sequence[str], band: tuple[Array, Array] | None, labels: Sequence[str],
    ratios: bool,
) -> None:  # fmt: skip
    """A line for each column of `lines`, above a tick at each number of `x`, or over each of its levels."""
    axes.axhline(int(ratios), **_DASHED)
    if are_levels := x.dtype == object:
        axes.set_xticks(
            range(len(x)), [short(own, 48 // len(x) + 3) for own in x], parse_math=False, size=8 if len(x) < 7 else 6.5
        )
    if x.dtype.kind == "M":
        x = (x - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        _tick_dates(axes, 0)
    places = np.arange(len(x)) if are_levels else x
    styles: Any = [
        {"ls": _DASHES[at % len(_DASHES)], "marker": _MARKERS[at % 5] * are_levels} for at in range(lines.shape[1])
    ]
    drawn = [axes.plot(places, own, color=colour(at), lw=2, ms=4, **styles[at])[0] for at, own in enumerate(lines.T)]
    if band is not None:
        axes.fill_between(places, *band, color=BLUE, alpha=0.16, lw=0)
    if not are_levels:
        axes.plot(x, np.full(len(x), 0.02), "|", color=GREY, ms=6, mew=0.7, transform=axes.get_xaxis_transform())
    if ratios and lines.max() > _LOG_FROM * lines.min() > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(_power_of_ten))
        axes.yaxis.set_minor_locator(NullLocator())
    axes.margins(y=0.1)
    name_axes(axes, *labels)
    if names:
        legend(axes, drawn, names)


def _tick_dates(axes: Axes, origin: int) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda day, _: str(np.datetime64(origin + round(day), "D"))))


def forecast(axes: Axes, past: Array, ahead: Array, labels: Sequence[str], origin: int | None) -> None:
    """With an `origin`, times are days since that one."""
    times, actual, predicted, lower, upper, naive = ahead
    axes.fill_between(times, lower, upper, color=BLUE, alpha=0.16, lw=0)
    lines = axes.plot(np.append(past[0], times), np.append(past[1], actual), color=INK, lw=0.9)
    lines += axes.plot(times, predicted, color=BLUE, lw=1.8) + axes.plot(times, naive, color=ORANGE, lw=1.1, ls="--")
    axes.axvline(past[0, -1], **_DASHED)
    if origin is not None:
        _tick_dates(axes, origin)
    legend(axes, lines, ["actual", "forecast", "seasonal naive"])
    name_axes(axes, *labels)
