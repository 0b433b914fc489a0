"""A picture to steer: its controls, a scene for each setting of them, and all that as the data that a page holds."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import msgspec
import numpy as np

from steepest.lessons.marks import Mark
from steepest.lessons.material import Examples, Script
from steepest.linear import diagnosis
from steepest.text import Grid, number

_LONGEST = 1e7  # a longer figure would not fit its tile
Words = str | Sequence[str]  # the same in every frame, or those of each


class Control(NamedTuple):
    """Numbers get a slider, and words get buttons."""

    title: str
    values: Sequence[Any]
    start: Any

    @property
    def is_slider(self) -> bool:
        return not isinstance(self.start, str)

    @property
    def labels(self) -> list[str]:
        return [f"{value:.10g}" if self.is_slider else value for value in self.values]


class Plot(NamedTuple):
    title: str
    x: dict[str, Any]
    y: dict[str, Any]
    marks: Sequence[Mark]


class Remark(NamedTuple):
    """The engine's diagnosis, or else what there is to notice."""

    heading: Words
    text: Words
    tone: str = "plain"  # or a verdict's: "good", "fair" or "bad"

    @staticmethod
    def on(estimator: Any, rows: Examples, whose: str = "Diagnosis") -> "Remark":
        """It calls the columns by their names, which an estimator of arrays does not know."""
        model = estimator._fitted().model
        tone = "bad" if model.status == "diverged" else "fair" if model.fell_short else "good"
        gone = " The run has left the pictures." * (model.status == "diverged")
        return Remark(f"{whose}: {model.status.replace('_', ' ')}", diagnosis(model, rows.features) + gone, tone)


@dataclass(frozen=True, eq=False)
class Scene:
    """What one setting of the controls shows."""

    script: Script
    plots: Sequence[Plot]
    figures: Mapping[str, Any]  # numbers or words, by name
    remarks: Sequence[Remark] = ()
    frames: Sequence[str] = ()  # their names, if it plays
    tables: Mapping[str, Grid] = field(default_factory=dict)  # a row of one that has as many follows the frames


class Board(NamedTuple):
    controls: Mapping[str, Control]  # by the keyword that `scene` takes
    scene: Callable[..., Scene]
    opens_at_end: bool = True  # whether the whole run shows before it is played


def counting(noun: str, counts: Any) -> list[str]:
    return [f"{noun} {count:,}" for count in counts]


def _words(value: Any) -> Words:
    if isinstance(value, str):
        return value
    if np.ndim(value):
        return [str(_words(each)) for each in value]
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if abs(value) >= sys.float_info.max:
        return "overflow"
    return f"{value:.3e}" if abs(value) >= _LONGEST else number(float(value)) or "none"


def packed(board: Board) -> dict[str, Any]:
    """The scenes, with the last control changing fastest. What several have in common is held once, among `parts`."""
    parts: dict[bytes, int] = {}

    def place(part: Any) -> int:
        return parts.setdefault(msgspec.json.encode(part, enc_hook=float), len(parts))

    def of_mark(mark: Mark) -> list[int]:
        own = {key: mark.trace[key] for key in "xy"}
        return [place({key: mark.trace[key] for key in mark.trace if key not in own}), place(own), place(mark.motion)]

    def of_plot(plot: Plot) -> int:
        return place({"title": plot.title, "axes": place([plot.x, plot.y]), "marks": list(map(of_mark, plot.marks))})

    def of_scene(scene: Scene) -> dict[str, Any]:
        return {
            "plots": list(map(of_plot, scene.plots)),
            "figures": place([[name, _words(value)] for name, value in scene.figures.items()]),
            "remarks": place(scene.remarks),
            "frames": place(scene.frames),
            "tables": place(list(scene.tables.items())),
            "code": list(map(place, scene.script.code.split("\n"))),
            "printed": place(scene.script.printed),
        }

    settings = product(*(control.values for control in board.controls.values()))
    scenes = [of_scene(board.scene(**dict(zip(board.controls, own, strict=True)))) for own in settings]
    sizes = [len(control.values) for control in board.controls.values()]
    return {"sizes": sizes, "opensAtEnd": board.opens_at_end, "scenes": scenes, "parts": list(map(msgspec.Raw, parts))}
