"""What is drawn: Plotly's traces, each with a rule that says which of its values a frame shows."""

import html
import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from steepest.native import Array
from steepest.report.colours import GREY, INK, colour

# Colour is never the only thing that tells two series apart.
_SYMBOLS = ("circle", "square", "triangle-up", "diamond", "cross")
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_FARTHEST = 1e150  # Plotly's own products must not overflow


def numbers(values: Any, digits: int = 6) -> Any:
    """Nested lists, with so many digits beyond those that all the values share. JSON has null for NaN, a gap."""
    array = np.clip(np.asarray(values, np.float64), -_FARTHEST, _FARTHEST)
    known = array[~np.isnan(array)]
    spread = np.ptp(known) if known.size else 0
    shared = max(math.log10(np.abs(known).max()) - math.log10(spread), 0) if spread else 17
    form = f"{{:.{min(digits + int(shared), 17)}g}}".format
    return np.reshape([float(form(value)) for value in array.ravel().tolist()], array.shape).tolist()


def as_text(text: str) -> str:
    """Plotly reads a few tags in any text, and the entities for these three characters."""
    return html.escape(text, quote=False)


@dataclass(frozen=True, eq=False)
class Mark:
    """The keys of `motion` are those that player.js knows."""

    trace: dict[str, Any]
    motion: dict[str, Any] = field(default_factory=dict)

    def _moving(self, **more: Any) -> Self:
        return replace(self, motion=self.motion | more)

    def at(self, x: Any = None, y: Any = None, digits: int = 6) -> Self:
        """With these places, a row for each frame, instead of its own."""
        return self._moving(**{key: numbers(own, digits) for key, own in (("x", x), ("y", y)) if own is not None})

    def growing(self, counts: Any = None, latest: int | None = None) -> Self:
        """Each frame shows its first so many points, by default one more each time; or only the `latest` of those."""
        counts = range(1, len(self.trace["x"]) + 1) if counts is None else counts
        return self._moving(upto=list(map(int, counts)), latest=latest)

    def where(self, masks: Any) -> Self:
        """Each frame shows the points that its mask picks."""
        return self._moving(picked=[np.flatnonzero(mask).tolist() for mask in masks])

    def during(self, frames: Any) -> Self:
        return self._moving(during=list(frames))

    def flipped(self) -> Self:
        """With its axes exchanged. A heat map's values are not."""
        other = {"x": "y", "y": "x"}
        trace, motion = ({other.get(key, key): own for key, own in part.items()} for part in (self.trace, self.motion))
        return replace(self, trace=trace, motion=motion)

    def joined_to(self, line: "Mark") -> Self:
        """Each point becomes a stroke, straight up or down to a straight line."""
        return self._moving(line={"x": line.trace["x"], "y": line.motion.get("y", [line.trace["y"]])})


def xy(points: Array) -> tuple[Array, Array]:
    return points[:, 0], points[:, 1]


def _mark(x: Any, y: Any, name: str, **style: Any) -> Mark:
    return Mark({"x": numbers(x), "y": numbers(y), "name": as_text(name), "showlegend": bool(name), **style})


def dots(x: Any, y: Any, name: str = "", group: int | None = None, size: float = 7, **marker: Any) -> Mark:
    """In a group's own colour and shape, or else grey."""
    look = {"color": GREY} if group is None else {"color": colour(group), "symbol": _SYMBOLS[group]}
    return _mark(x, y, name, mode="markers", marker={"size": size, "opacity": 0.8, **look, **marker})


def rings(x: Any, y: Any, name: str = "") -> Mark:
    """Around points that are drawn already."""
    return dots(x, y, name, size=13, symbol="circle-open", color=INK)


def point(x: float, y: float, name: str = "", symbol: str = "circle", tone: str = INK) -> Mark:
    outline = {"color": "white", "width": 1}
    return dots([x], [y], name, size=13, symbol=symbol, color=tone, opacity=1, line=outline)


def line(x: Any, y: Any, name: str = "", tone: str = INK, width: float = 2.5, dash: str = "solid") -> Mark:
    return _mark(x, y, name, mode="lines", line={"color": tone, "width": width, "dash": dash})


def series(x: Any, y: Any, name: str = "", group: int = 0, size: float = 0, width: float = 2) -> Mark:
    """A line in a group's own colour, and its own dashes or, at a `size`, its own points."""
    made = line(x, y, name, colour(group), width, "solid" if size else _DASHES[group])
    points = {"mode": "lines+markers", "marker": {"symbol": _SYMBOLS[group], "size": size}} if size else {}
    return Mark(made.trace | points)


def guide(x: Any, y: Any, name: str = "") -> Mark:
    return line(x, y, name, GREY, 1.2, "dash")


def bars(x: Any, y: Any, group: int = 0, **style: Any) -> Mark:
    return _mark(x, y, "", type="bar", marker={"color": colour(group)}, **style)


def contour(ring: Array) -> Mark:
    """Its wash adds to that of the rings around it, so the bottom of a bowl is darkest."""
    return Mark(line(*xy(ring), "", "rgba(11,111,184,.4)", 0.8).trace | {"fill": "toself", "fillcolor": "#0b6fb811"})


def shades(x: Array, y: Array, values: Array) -> Mark:
    """A map of whole numbers that is darkest where they are least, as a bowl is."""
    scale = [[0, "#7fb3d9"], [0.2, "#c5dcee"], [1, "#ffffff"]]
    return _mark(x, y, "", type="heatmap", z=values.tolist(), colorscale=scale, showscale=False)


def span(*values: Any, margin: float = 0.08) -> Array:
    """From a little below the lowest of all these to a little above the highest."""
    every = np.concatenate([np.ravel(own) for own in values]).astype(np.float64)
    low, high = every[np.isfinite(every)].min(), every[np.isfinite(every)].max()
    room = margin * (high - low) or 0.1 * abs(high) or 1.0
    return np.array([low - room, high + room])


def axis(title: str, ends: Any, log: bool = False, **more: Any) -> dict[str, Any]:
    """Its ends are fixed, so that nothing jumps while a run plays."""
    ends = np.log10(ends) if log else ends
    kind = {"type": "log", "dtick": max(1, round((ends[1] - ends[0]) / 5))} if log else {"type": "linear"}
    kind |= {"dtick": "D2", "minorloglabels": "complete"} if log and ends[1] - ends[0] < 2 else {}
    return {"title": {"text": as_text(title + " (log scale)" * log)}, "range": numbers(ends), **kind, **more}
