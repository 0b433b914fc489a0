"""Batch, mini-batch and stochastic descent, reading the rows at one pace."""

import math
from typing import Any

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Remark, Scene
from steepest.lessons.marks import span, xy
from steepest.lessons.material import Material
from steepest.lessons.views import Map
from steepest.text import counted

_ROWS, _HANDFUL, _PASSES = 40, 8, 6


def three_paths(material: Material) -> Board:
    shuffled = material.line.first(_ROWS).scaled("z-scores")
    orders = {"shuffled": shuffled, "sorted by label": shuffled.then("X, y = X[y.argsort()], np.sort(y)")}
    land, count = Map(shuffled, True), len(shuffled.y)
    names, read = ["batch", "mini-batch", "stochastic"], np.arange(_PASSES * count + 1)
    sizes = [(size, _PASSES * math.ceil(count / (size or count))) for size in (None, _HANDFUL, 1)]
    near = np.clip(1.3 * np.sqrt(land.surface.least), 1e-3 * (far := np.hypot(*land.surface.best) or 1.0), far / 4)
    way = np.column_stack([span(0, own - far / 3, own + far / 3) for own in land.surface.best])
    close_up, bottom = land.surface.best + [[-near], [near]], land.contours_from(land.surface.best + near / 2)

    def scene(rate: float, order: str, decay: str) -> Scene:
        settings = f"shuffle={order == 'shuffled'}, decay={0.05 * (decay == 'on'):g}"
        script = orders[order].run(f"""
            paths, models = [], []
            for size, steps in {sizes}:
                descent = steepest.GradientDescent({rate}, size, epochs={_PASSES}, tol=None, {settings})
                models.append(model := steepest.LinearRegression(solver=descent).fit(X, y))
                paths.append(steepest.trace(model, X, y, steps))
                print(size, paths[-1].weights[-1], model.history_.loss[-1])
        """)
        lines: list[Any] = []
        trails, curves, figures = [], [], {}
        for group, (name, steps) in enumerate(zip(names, script["paths"], strict=True)):
            weights, when = np.vstack([steps.start, steps.weights]), np.cumsum([0, *map(len, steps.rows)])
            losses = np.mean((np.outer(weights[:, 0], shuffled.x) + weights[:, 1:] - shuffled.y) ** 2, axis=1)
            taken = np.searchsorted(when, read, side="right")
            size = (8, 6, 3)[group]
            lines.append(views.fitted(shuffled, weights[taken - 1], name, group))
            trails.append(marks.series(*xy(weights), name, group, size, 1.2).growing(taken))
            curves.append(marks.series(when / count, losses, name, group, size, 1.2).growing(taken))
            figures[f"loss, {name}"] = losses[taken - 1]
        plots = [
            views.on_rows("The rows and three lines", shuffled, [marks.dots(shuffled.x, shuffled.y), *lines], 0),
            land.plot("Three paths on one map", [*land.contours, *trails[::-1]], way),
            land.plot("Close to the optimum", [*bottom, *trails[::-1]], close_up),
            land.curves(losses[0], curves[::-1], _PASSES),
        ]
        remarks = [
            Remark.on(model, shuffled, name.capitalize()) for name, model in zip(names, script["models"], strict=True)
        ]
        return Scene(script, plots, figures, remarks, [counted(rows, "row") for rows in range(len(read))])

    controls = {
        "rate": Control("Learning rate", (0.01, 0.05, 0.15), 0.05),
        "order": Control("Order of the rows", list(orders), "shuffled"),
        "decay": Control("Decay", ["off", "on"], "off"),
    }
    return Board(controls, scene)
