"""What scaling does to the loss surface, and an outlier to scaling."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from steepest.lessons import marks
from steepest.lessons.board import Board, Control, Plot, Scene
from steepest.lessons.boards.descent import Descents
from steepest.lessons.marks import axis, span
from steepest.lessons.material import SCALINGS, Material
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.report import runs
from steepest.report.colours import ORANGE
from steepest.report.runs import EPOCHS
from steepest.text import capital

_FARS = (0, 1, 2, 4, 6, 10, 20, 40)  # standard deviations


def valley(material: Material) -> Board:
    descents = Descents(material)
    rates = {
        name: [*runs.three_rates(ModelSpec(), rows.block, EPOCHS).values()] for name, rows in descents.rows.items()
    }
    names = ["too low", "well chosen", "too high"]

    def scene(scaling: str, rate: str) -> Scene:
        own = descents.scene(chosen := rates[scaling][names.index(rate)], scaling)
        return replace(own, figures={"rate": f"{chosen:g}", **own.figures})

    return Board(
        {"scaling": Control("Scaling", list(SCALINGS), "none"), "rate": Control("Rate", names, names[1])}, scene
    )


def outlier_and_scaling(material: Material) -> Board:
    rows = material.line

    @cache
    def scaled(far: float) -> Any:
        return rows.run(f"""
            X[X.argmax()] += {far} * X.std()  # one wild value
            ordinary = X[:, 0].argsort()[:-1]
            min_max = steepest.MinMaxScaler().fit_transform(X)[:, 0]
            z_scores = steepest.StandardScaler().fit_transform(X)[:, 0]
            print(np.ptp(min_max[ordinary]), np.ptp(z_scores[ordinary]))
        """)

    keys = {"min-max": "min_max", "z-scores": "z_scores"}
    ranges = {
        name: np.array([np.ptp(scaled(far)[key][scaled(far)["ordinary"]]) for far in _FARS])
        for name, key in keys.items()
    }
    kept = {name: 100 * own / own[0] if own[0] else 100 + own for name, own in ranges.items()}

    def scene(far: float) -> Scene:
        script, place = scaled(far), _FARS.index(far)
        columns = {"as given": script["X"][:, 0]} | {name: script[key] for name, key in keys.items()}
        counts = np.histogram(columns["as given"], 30)[0]
        plots = [_histogram(name, rows.features[0], values, counts) for name, values in columns.items()]
        drawn, figures = [], dict[str, Any]()
        for group, name in enumerate(keys):
            drawn += [marks.series(_FARS, kept[name], name, group, 6), marks.rings([far], [kept[name][place]])]
            figures[f"{name}: the others' range"] = ranges[name][place]
            figures[f"{name}: the room that they keep"] = f"{kept[name][place]:.0f}%"
        plots.append(
            Plot("The room that the others keep", axis("the outlier", span(_FARS)), axis("%", [0, 108]), drawn)
        )
        return Scene(script, plots, figures)

    return Board({"far": Control("The outlier, in standard deviations", _FARS, 0)}, scene)


def _histogram(scaling: str, name: str, values: Array, counts: Array) -> Plot:
    edges = np.linspace(values.min(), values.max(), len(counts) + 1)
    bars = marks.bars(edges[:-1] + np.diff(edges) / 2, counts, width=edges[1] - edges[0])
    outlier = marks.point(values.max(), counts[-1] + 0.07 * counts.max(), "", "triangle-down", ORANGE)
    across, up = axis(f"{name} ({scaling})", span(values)), axis("rows", [0, 1.15 * counts.max()])
    return Plot(capital(scaling), across, up, [bars, outlier])
