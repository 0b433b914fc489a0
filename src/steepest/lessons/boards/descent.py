"""The three linked views of descent on a straight line: the playground, and the learning rate."""

from dataclasses import replace
from functools import cache

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Remark, Scene, counting
from steepest.lessons.marks import axis, span
from steepest.lessons.material import SCALINGS, Material
from steepest.lessons.views import Map
from steepest.linear import ModelSpec
from steepest.report import runs
from steepest.report.runs import EPOCHS

# For scaled columns. With z-scores, 0.5 lands on the optimum and 1 is the edge of stability.
_RATES = (0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.5, 0.7, 0.9, 1.0, 1.1)
_PATIENCE = 500  # epochs


class Descents:
    """The three linked views of descent on one line, in each scaling."""

    def __init__(self, material: Material) -> None:
        self.rows = {scaling: material.line.scaled(scaling) for scaling in SCALINGS}
        self.maps = {scaling: Map(rows, scaling != "none") for scaling, rows in self.rows.items()}

    def scene(self, rate: float, scaling: str, batch: int | None = None, more: str = "") -> Scene:
        rows, land = self.rows[scaling], self.maps[scaling]
        script = rows.run(f"""
            descent = steepest.GradientDescent({rate}, batch_size={batch}, epochs={EPOCHS}, tol=None)
            model = steepest.LinearRegression(solver=descent).fit(X, y)
            print(model.history_.weights[-1], model.history_.loss[-1], model.status_){more}
        """)
        weights, losses = script["model"].history_.weights, script["model"].history_.loss
        plots = [views.line_and_errors(rows, weights, 0), land.with_path(weights), land.with_curve(losses, EPOCHS)]
        figures = {"weight": weights[:, 0], "intercept": weights[:, 1], "loss": losses}
        return Scene(script, plots, figures, [Remark.on(script["model"], rows)], counting("epoch", range(len(losses))))


def playground(material: Material) -> Board:
    descents = Descents(material)
    unscaled = [runs.rate_at(share, ModelSpec(), material.line.block) for share in (0.1, 0.5, 0.9, 1.1)]
    batches = {"all rows": None, "8 rows": 8, "1 row": 1}
    controls = {
        "rate": Control("Learning rate", sorted({*unscaled, *_RATES}), 0.1),
        "batch": Control("Batch size", list(batches), "all rows"),
        "scaling": Control("Scaling", list(SCALINGS), "z-scores"),
    }
    return Board(controls, lambda rate, batch, scaling: descents.scene(rate, scaling, batches[batch]))


def learning_rate(material: Material) -> Board:
    descents = Descents(material)

    @cache
    def played(rate: float, scaling: str) -> Scene:
        more = f"""

            least = np.mean((steepest.LinearRegression().fit(X, y).predict(X) - y) ** 2)
            enough = max(1.001 * least, 1e-10 * y.var())
            stop = lambda epoch, loss: loss <= enough
            patient = steepest.GradientDescent({rate}, epochs={_PATIENCE}, tol=None, callback=stop)
            losses = steepest.LinearRegression(solver=patient).fit(X, y).history_.loss
            needed = len(losses) - 1 if losses[-1] <= enough else None
            print("epochs to converge:", needed)"""
        return descents.scene(rate, scaling, more=more)

    def scene(rate: float, scaling: str) -> Scene:
        own, needed = (
            played(rate, scaling),
            np.array([played(each, scaling).script["needed"] for each in _RATES], float),
        )
        rates, heights = np.array(_RATES), np.nan_to_num(needed, nan=_PATIENCE)
        drawn = [
            marks.series(rates, needed, size=7),
            marks.dots(rates[np.isnan(needed)], heights[np.isnan(needed)], f"not in {_PATIENCE}", symbol="x", size=9),
            marks.rings([rate], [heights[_RATES.index(rate)]], "this rate"),
        ]
        plot = Plot(
            "Epochs to converge", axis("learning rate", span(rates)), axis("epochs", [0.7, 2 * _PATIENCE], True), drawn
        )
        figures = {**own.figures, "epochs to converge": own.script["needed"] or f"not in {_PATIENCE}"}
        return replace(own, plots=[*own.plots, plot], figures=figures)

    scalings = Control("Scaling", ["z-scores", "min-max"], "z-scores")
    return Board({"rate": Control("Learning rate", _RATES, 0.02), "scaling": scalings}, scene)
