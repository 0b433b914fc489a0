"""The pictures that teach. Each trains on a few rows, and gives panels for a page or for `steepest.plots`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steepest.data import Block, MemorySource
from steepest.errors import InputError
from steepest.linear import LinearModel, ModelSpec, Setup, train
from steepest.native import Array
from steepest.options.descent import GradientDescent
from steepest.report import charts
from steepest.report.charts import BLUE, GREEN, INK, ORANGE, Curve, colour, legend, name_axes
from steepest.solvers import Diagnosis, PlainDescent

_GRID = 400  # points along each side of a map of decisions


class Panel(NamedTuple):
    title: str
    draw: charts.Draw


def descend(spec: ModelSpec, rows: Block, rate: float, epochs: int, batch: int | None = None) -> LinearModel:
    solver = GradientDescent(rate, batch, epochs, tol=None)
    return train(replace(spec, solver=solver), MemorySource.of(rows))


def stable_rate(spec: ModelSpec, rows: Block, batch: int | None = None) -> float:
    """The largest rate at which the textbook's rule settles."""
    settings = GradientDescent(1.0, batch)
    setup = Setup(replace(spec, solver=settings), MemorySource.of(rows))
    problem = setup.problem(spec.losses[0])
    state = PlainDescent.at(problem.design, problem.weights_of(np.zeros(problem.count)), *setup.scaling(spec.scale))
    if (rate := Diagnosis(problem, settings, state).stable_rate()) is None:
        raise InputError(f"The {spec.loss.name} loss has no largest stable rate on these rows.")
    return rate


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")


def rates(spec: ModelSpec, rows: Block, epochs: int, chosen: Sequence[float] | None = None) -> list[Curve]:
    """Batch descent at the chosen rates, or at one too low, one about right and one too high."""
    if chosen is not None:
        runs = [(rate, descend(spec, rows, rate, epochs)) for rate in chosen]
        return [
            Curve(f"{rate:g}: {run.status.replace('_', ' ')}", run.history.loss, colour(at))
            for at, (rate, run) in enumerate(runs)
        ]
    # A loss whose slope is bounded cannot explode, and takes a far higher rate to go visibly wrong.
    stable, excess = stable_rate(spec, rows), 30 if spec.loss.bounded else 1.1
    tried = [("too low", 0.005, BLUE), ("about right", 0.4, GREEN), ("too high", excess, ORANGE)]
    found = [(name, _rounded(share * stable), tone) for name, share, tone in tried]
    return [
        Curve(f"{rate:g}: {name}", descend(spec, rows, rate, epochs).history.loss, tone) for name, rate, tone in found
    ]


def variants(
    spec: ModelSpec, rows: Block, epochs: int, rate: float | None = None, batch: int | None = None
) -> tuple[float, list[Curve]]:
    """One rate, and the loss of batch, mini-batch and stochastic descent at it."""
    rate = _rounded(0.1 * stable_rate(spec, rows, 1)) if rate is None else rate
    batch = max(2, min(32, len(rows) // 5)) if batch is None else batch
    kinds = [("batch", None, BLUE), (f"mini-batches of {batch}", batch, GREEN), ("stochastic", 1, ORANGE)]
    return rate, [Curve(name, descend(spec, rows, rate, epochs, size).history.loss, tone) for name, size, tone in kinds]


def together(axes: Axes, lines: Sequence[Curve], among: Sequence[Curve] = ()) -> None:
    """Runs from one start, on a scale that suits all those `among` which they belong."""
    charts.curves(axes, lines, "epoch", "loss", 10 * lines[0].values[0], among)


def surfaces(
    x: Array, y: Array, names: Sequence[str], epochs: int, rate: float | None = None, path: Array | None = None
) -> list[Panel]:
    """Least squares on one or two columns, raw and standardised. `path` is a raw descent already made."""
    spec, spreads = ModelSpec(), x.std(axis=0)
    if not spreads.all():
        raise InputError(f"Column {names[int(spreads.argmin())]!r} is constant, so its weight has no best value.")
    panels = []
    for title, columns, share in (("Raw", x, 0.9), ("Standardised", (x - x.mean(axis=0)) / spreads, 0.35)):
        rows, title = Block(len(y), columns, labels=y), f"{title} column{'s' * (len(names) > 1)}"
        if path is None or columns is not x:
            own = _rounded(share * stable_rate(spec, rows)) if rate is None else rate
            path, title = descend(spec, rows, own, epochs).history.weights, f"{title}, rate {own:g}"
        assert path is not None
        draw = partial(_surface, x=columns, y=y, path=path[:, :2], names=names, to_scale=columns is not x)
        panels.append(Panel(title, draw))
    return panels


@np.errstate(over="ignore", invalid="ignore")
def _surface(axes: Axes, x: Array, y: Array, path: Array, names: Sequence[str], to_scale: bool) -> None:
    """Over a slope and the intercept, or over two slopes with the intercept at its best."""
    centred = x - x.mean(axis=0)
    best = np.linalg.lstsq(centred, y - y.mean())[0]
    if len(names) == 1:
        best, centred = np.append(best, y.mean() - x.mean() * best[0]), np.column_stack([x, np.ones(len(x))])
    # The contours are ellipses, drawn as such: a grid would miss a narrow valley.
    _, sizes, directions = np.linalg.svd(centred, full_matrices=False)
    angles = np.linspace(0, 2 * np.pi, 121)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) / np.maximum(sizes, 1e-15 * sizes[0]) @ directions
    start = np.linalg.norm(centred @ (path[0] - best)) or np.linalg.norm(y) or 1.0
    for share in (0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.3, 1.7):
        axes.plot(*(best + share * start * ring).T, color=BLUE, lw=0.7, alpha=0.45, scalex=False, scaley=False)
    seen = np.vstack([path[np.linalg.norm((path - best) @ centred.T, axis=1) <= 3 * start], best])
    low, high = seen.min(axis=0), seen.max(axis=0)
    margins = 0.3 * np.where(high > low, high - low, 1.0)
    axes.set(xlim=(low[0] - margins[0], high[0] + margins[0]), ylim=(low[1] - margins[1], high[1] + margins[1]))
    if to_scale:
        _to_scale(axes, (low + high) / 2, high - low + 2 * margins)
    steps = np.clip(np.nan_to_num(path[:400]), low - 1e4 * margins, high + 1e4 * margins)
    marks = axes.plot(*steps.T, "o-", color=ORANGE, lw=1, ms=2.5) + axes.plot(*path[0], "s", color=INK, ms=4.5)
    legend(axes, marks + axes.plot(*best, "*", color=INK, ms=9, mew=0), ["descent", "start", "optimum"])
    axes.grid(False)
    name_axes(axes, f"weight of {names[0]}", f"weight of {names[1]}" if names[1:] else "intercept")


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
