"""The pictures that teach. Each trains on a few rows, and gives panels for a page or for `steepest.plots`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steepest.data import Block, MemorySource
from steepest.errors import InputError
from steepest.linear import ModelSpec, train
from steepest.native import Array
from steepest.options.commands import Scale
from steepest.report import charts, runs
from steepest.report.charts import Curve, legend, name_axes
from steepest.report.colours import BLUE, GREEN, INK, ORANGE, colour
from steepest.report.runs import LossSurface, descend

_GRID = 400  # points along each side of a map of decisions


class Panel(NamedTuple):
    title: str
    draw: charts.Draw


def rates(spec: ModelSpec, rows: Block, epochs: int, chosen: Sequence[float] | None = None) -> list[Curve]:
    """Batch descent at the chosen rates, or at one too low, one about right and one too high."""
    if chosen is not None:
        tried = [(rate, descend(spec, rows, rate, epochs)) for rate in chosen]
        return [
            Curve(f"{rate:g}: {run.status.replace('_', ' ')}", run.history.loss, colour(at))
            for at, (rate, run) in enumerate(tried)
        ]
    named = zip(runs.three_rates(spec, rows, epochs).items(), (BLUE, GREEN, ORANGE), strict=True)
    return [
        Curve(f"{rate:g}: {name}", descend(spec, rows, rate, epochs).history.loss, tone) for (name, rate), tone in named
    ]


def variants(
    spec: ModelSpec, rows: Block, epochs: int, rate: float | None = None, batch: int | None = None
) -> tuple[float, list[Curve]]:
    """One rate, and the loss of batch, mini-batch and stochastic descent at it."""
    rate = runs.rate_at(0.1, spec, rows, 1) if rate is None else rate
    batch = max(2, min(32, len(rows) // 5)) if batch is None else batch
    kinds = [("batch", None, BLUE), (f"mini-batches of {batch}", batch, GREEN), ("stochastic", 1, ORANGE)]
    return rate, [Curve(name, descend(spec, rows, rate, epochs, size).history.loss, tone) for name, size, tone in kinds]


def together(axes: Axes, lines: Sequence[Curve], among: Sequence[Curve] = ()) -> None:
    """Runs from one start, on a scale that suits all those `among` which they belong."""
    charts.curves(axes, lines, "epoch", "loss", 10 * lines[0].values[0], among)


def surfaces(
    x: Array, y: Array, names: Sequence[str], epochs: int, rate: float | None = None, scale: Scale = "none"
) -> list[Panel]:
    """Batch descent on least squares of one or two columns: in this scaling, and standardised."""
    LossSurface(x, y, names)  # refuses a constant column before it is divided by
    if scale == "minmax":
        x = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    panels = []
    for columns, share in ((x, 0.9), ((x - x.mean(axis=0)) / x.std(axis=0), 0.35)):
        rows = Block(len(y), columns, labels=y)
        own = runs.rate_at(share, ModelSpec(), rows) if rate is None else rate
        panel = surface(columns, y, names, cast(Array, descend(ModelSpec(), rows, own, epochs).history.weights))
        panels.append(panel._replace(title=f"{panel.title}, rate {own:g}"))
    return panels


def surface(x: Array, y: Array, names: Sequence[str], path: Array) -> Panel:
    """A path on the loss of these columns, under a title that says what scaling they are seen to have."""
    columns = "column" + "s" * (len(names) > 1)
    if is_standard := np.allclose([x.mean(axis=0), x.std(axis=0)], [[0], [1]], atol=1e-6):
        title = f"Standardised {columns}"
    elif np.allclose([x.min(axis=0), x.max(axis=0)], [[0], [1]], atol=1e-6):
        title = f"Min-max scaled {columns}"
    else:
        title = f"{columns.capitalize()} as given"
    return Panel(title, partial(_surface, found=LossSurface(x, y, names), path=path[:, :2], to_scale=is_standard))


def _surface(axes: Axes, found: LossSurface, path: Array, to_scale: bool) -> None:
    for ring in found.rings(path[0]):
        axes.plot(*ring.T, color=BLUE, lw=0.7, alpha=0.45, scalex=False, scaley=False)
    low, high = found.window(path)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if to_scale:
        _to_scale(axes, (low + high) / 2, high - low)
    steps = np.clip(np.nan_to_num(path[:400]), low - 1e4 * (high - low), high + 1e4 * (high - low))
    marks = axes.plot(*steps.T, "o-", color=ORANGE, lw=1, ms=2.5) + axes.plot(*path[0], "s", color=INK, ms=4.5)
    legend(axes, marks + axes.plot(*found.best, "*", color=INK, ms=9, mew=0), ["descent", "start", "optimum"])
    axes.grid(False)
    name_axes(axes, *found.axes)


def _to_scale(axes: Axes, middle: Array, spans: Array) -> None:
    """Widen the view until a circle looks round."""
    box = np.array([axes.bbox.width, axes.bbox.height])
    low, high = middle + np.outer([-0.5, 0.5], box * (spans / box).max())
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")


def regions(
    axes: Axes, predict: Callable[[Array], Array], x: Array, codes: Array, names: Sequence[str], classes: Sequence[str]
) -> None:
    """Rows of two columns, over the class that `predict` gives each point, as a code."""
    low, high = x.min(axis=0), x.max(axis=0)
    margins = 0.07 * np.where(high > low, high - low, 1.0)
    across, up = np.meshgrid(*np.linspace(low - margins, high + margins, _GRID).T)
    found = predict(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    for code in np.unique(found).tolist():
        axes.contourf(across, up, found == code, [0.5, 1.5], colors=[colour(code)], alpha=0.14)
    marks = [charts.dots(axes, x[codes == code, 0], x[codes == code, 1], code, len(x)) for code in range(len(classes))]
    axes.grid(False)
    legend(axes, marks, classes)
    name_axes(axes, *names)


class Polynomials:
    """Least squares of each degree on some rows of one column, judged on the others."""

    def __init__(self, x: Array, y: Array, highest: int, test_size: float, order: Array) -> None:
        """The rows that come first in the `order` are held out."""
        held = max(1, round(test_size * len(x)))
        if len(x) - held < 2:
            raise InputError(f"{len(x)} rows are too few to train on some and test on the others.")
        self.x, self.y, self.sides = x, y, (order[held:], order[:held])
        rows = MemorySource.of(replace(self._block(x), labels=y).pick(np.sort(self.sides[0])))
        self.models = [train(ModelSpec(degree=degree), rows) for degree in range(1, highest + 1)]

    def _block(self, x: Array) -> Block:
        """Scaled to the rows' range, so that no power overflows."""
        return Block(len(x), ((x - self.x.min()) / (np.ptp(self.x) or 1.0))[:, None])

    def _predict(self, degree: int, x: Array) -> Array:
        return self.models[degree - 1].predict(self._block(x))

    def fits(self, axes: Axes, degrees: Sequence[int], names: Sequence[str]) -> None:
        marks = []
        for side, face in zip(self.sides, (INK, "white"), strict=True):
            shown = side[charts.evenly(len(side), 300)]
            marks += axes.plot(self.x[shown], self.y[shown], "o", ms=3, mew=0.6, mec=INK, mfc=face, alpha=0.45)
        axes.margins(y=0.15)
        axes.set_ylim(axes.get_ylim())
        grid = np.linspace(self.x.min(), self.x.max(), 300)
        for at, degree in enumerate(degrees):
            marks += axes.plot(grid, self._predict(degree, grid), color=colour(at), lw=1.6)
        legend(axes, marks, ["training", "test", *(f"degree {degree}" for degree in degrees)])
        name_axes(axes, *names)

    def errors(self, axes: Axes) -> None:
        predictions = np.array([self._predict(at + 1, self.x) for at in range(len(self.models))])
        training, test = (np.sqrt(((predictions - self.y)[:, side] ** 2).mean(axis=1)) for side in self.sides)
        lines = [Curve("training", training, BLUE, 1), Curve("test", test, ORANGE, 1)]
        charts.curves(axes, lines, "degree", "RMSE", 3 * max(training[0], test[0]))
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
