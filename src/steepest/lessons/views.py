"""The views that many lessons share: rows under a line or a boundary, the loss surface, and the loss curve."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from steepest.lessons import marks
from steepest.lessons.board import Plot
from steepest.lessons.marks import Mark, axis, span, xy
from steepest.lessons.material import Examples
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.report import runs
from steepest.report.colours import INK, ORANGE
from steepest.report.runs import LossSurface

LOSS = "mean squared error"
TO_SCALE = {"scaleanchor": "x"}  # for the upright axis: a circle stays round
_DEEPEST = 1e-6  # of the first loss: where the curve of an exact fit leaves the chart
_OFF_THE_MAP = 1e4  # times a view's size


def fitted(rows: Examples, weights: Any, name: str = "the model", group: int | None = None) -> Mark:
    """A straight line for each frame's weight and intercept."""
    ends, weights = span(rows.x), np.atleast_2d(weights)
    heights = np.outer(weights[:, 0], ends) + weights[:, 1:]
    made = (
        marks.line(ends, heights[0], name) if group is None else marks.series(ends, heights[0], name, group, width=2.5)
    )
    return made.at(y=heights) if len(heights) > 1 else made


def errors(x: Array, y: Array, fit: Mark) -> Mark:
    return marks.line(x, y, "errors", ORANGE, 1).joined_to(fit)


def on_rows(title: str, rows: Examples, drawn: Sequence[Mark], *heights: Any) -> Plot:
    """The first feature against the label, with room for these heights too."""
    return Plot(title, axis(rows.features[0], span(rows.x)), axis(rows.label, span(rows.y, *heights)), drawn)


def line_and_errors(rows: Examples, weights: Any, *heights: Any) -> Plot:
    fit = fitted(rows, weights)
    drawn = [errors(rows.x, rows.y, fit), marks.dots(rows.x, rows.y, group=0), fit]
    return on_rows("The rows, the line and its errors", rows, drawn, *heights)


class Plane:
    """Rows over their two features. With one, the label spreads them out, and has no part in any boundary."""

    def __init__(self, rows: Examples) -> None:
        self.rows, self.points = rows, rows.X if rows.second_axis is None else np.c_[rows.X, rows.second_axis]
        self.ends = np.array([span(column) for column in self.points.T])

    def classes(self, size: float = 7) -> list[Mark]:
        return [
            marks.dots(*xy(self.points[self.rows.y == code]), name, code, size)
            for code, name in enumerate(self.rows.classes)
        ]

    def boundary(self, weights: Any, threshold: float = 0.0, name: str = "boundary") -> Mark:
        """Where each frame's weights, the intercept last, give the threshold. Weights of zero have no such line."""
        weights, middle, size = np.atleast_2d(weights), self.ends.mean(axis=1), np.ptp(self.ends, axis=1)
        slopes = np.pad(weights[:, :-1], [(0, 0), (0, 3 - weights.shape[1])])
        length = np.hypot(*(slopes * size).T)[:, None]
        normal = slopes * size / length
        nearest = normal * (threshold - weights[:, -1] - slopes @ middle)[:, None] / length
        along = normal[:, ::-1] * [1, -1]
        x, y = (middle + size * np.array([nearest - along, nearest + along])).T
        return marks.line(x[0], y[0], name).at(x, y)

    def plot(self, title: str, drawn: Sequence[Mark], to_scale: bool = False) -> Plot:
        names = *self.rows.features, self.rows.label
        return Plot(
            title, axis(names[0], self.ends[0]), axis(names[1], self.ends[1]) | (TO_SCALE if to_scale else {}), drawn
        )


class Map:
    """The loss surface of some rows, in a window that suits every run on them."""

    def __init__(self, rows: Examples, to_scale: bool, window: Array | None = None) -> None:
        self.surface, self.to_scale = LossSurface(rows.X, rows.y, rows.features), to_scale
        if window is None:
            boldest = runs.descend(ModelSpec(), rows.block, runs.rate_at(0.9, ModelSpec(), rows.block), runs.EPOCHS)
            window = self.surface.window(cast(Array, boldest.history.weights)[:, :2])
        self.window, self._has_intercept = window, len(rows.features) == 1
        self.contours = self.contours_from(np.zeros(2))

    def contours_from(self, start: Array) -> list[Mark]:
        return [
            *map(marks.contour, self.surface.rings(start)),
            marks.point(self.surface.best[0], self.surface.best[1], "optimum", "star"),
        ]

    def plot(self, title: str, drawn: Sequence[Mark], window: Array | None = None) -> Plot:
        across, up = (self.window if window is None else window).T
        x, y = axis(self.surface.axes[0], across, showgrid=False), axis(self.surface.axes[1], up, showgrid=False)
        if self._has_intercept:  # which mostly has the farther to go, and pictures are wider than high
            x, y, drawn = y, x, [mark.flipped() for mark in drawn]
        return Plot(title, x, y | (TO_SCALE if self.to_scale else {}), drawn)

    def with_path(self, weights: Array) -> Plot:
        return self.plot("The loss surface and the path so far", [*self.contours, *path(weights, self.window)])

    def curves(self, first: float, drawn: Sequence[Mark], last: float, clock: str = "epoch") -> Plot:
        """From a `first` loss, until the clock stands at `last`."""
        least = max(self.surface.least, _DEEPEST * first)
        floor = marks.guide([0, last], [least] * 2, "the least there is")
        return Plot(
            "The loss curve",
            axis(clock, span(0, last, margin=0.03)),
            axis(LOSS, [least / 1.6, 5 * first], True),
            [floor, *drawn],
        )

    def with_curve(self, losses: Array, last: int) -> Plot:
        return self.curves(losses[0], track(np.arange(len(losses)), np.minimum(losses, 1e6 * losses[0])), last)


def track(x: Any, y: Any, name: str = "") -> list[Mark]:
    """A line that grows by a point in each frame, and its head."""
    head = marks.point(x[0], y[0], tone=ORANGE).at(np.c_[x], np.c_[y])
    return [marks.series(x, y, name, 1, size=4, width=1.5).growing(), head]


def path(weights: Array, window: Array) -> list[Mark]:
    reach = _OFF_THE_MAP * np.ptp(window, axis=0)
    # Drawn in along their own direction, far points leave the visible part of the path as it is.
    steps = (
        weights[:, :2]
        / np.maximum(np.abs(weights[:, :2] / (np.abs(window).max(axis=0) + reach)).max(axis=1), 1)[:, None]
    )
    return [marks.dots(*xy(steps[:1]), "start", symbol="square", color=INK, size=9), *track(*xy(steps), "path")]
