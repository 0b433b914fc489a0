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
from steepest.report import runs
from steepest.report.colours import ORANGE
from steepest.report.runs import EPOCHS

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

    def scene(far: float) -> Scene:
        script, name = scaled(far), rows.features[0]
        keys = {"Min-max": "min_max", "Z-scores": "z_scores"}
        columns = {"As given": script["X"][:, 0]} | {title: script[key] for title, key in keys.items()}
        counts, plots = np.histogram(columns["As given"], 30)[0], []
        for title, values in columns.items():
            edges = np.linspace(values.min(), values.max(), len(counts) + 1)
            drawn = [marks.bars(edges[:-1] + np.diff(edges) / 2, counts, width=edges[1] - edges[0])]
            drawn += [marks.point(values.max(), counts[-1] + 0.07 * counts.max(), "", "triangle-down", ORANGE)]
            ends = span(values, *(own[keys[title]] for own in (scaled(0), scaled(_FARS[-1])) if title in keys))
            plots.append(Plot(title, axis(name, ends), axis("rows", [0, 1.15 * counts.max()]), drawn))
        figures: dict[str, Any] = {}
        for title, key in keys.items():
            room, usual = (np.ptp(own[key][own["ordinary"]]) for own in (script, scaled(0)))
            figures |= {
                f"{title}: the others' range": room,
                f"{title}: the room that they keep": f"{room / usual if usual else 1:.0%}",
            }
        return Scene(script, plots, figures)

    return Board({"far": Control("The outlier, in standard deviations", _FARS, 0)}, scene)
