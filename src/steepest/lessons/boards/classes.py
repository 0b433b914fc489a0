"""The perceptron beside Adaline."""

from functools import cache
from typing import Any

import numpy as np

import steepest
from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Remark, Scene, counting
from steepest.lessons.marks import axis, span, xy
from steepest.lessons.material import Examples, Material
from steepest.lessons.views import Map, Plane
from steepest.native import Array

_EPOCHS, _FIRST_MISTAKES = 20, 10
_RULES = {"perceptron": "Perceptron(", "Adaline": "Adaline(", "Adaline, row by row": "Adaline(batch_size=1, "}
_RATES = (2**-10, 2**-6, 2**-3, 2**-1)  # so that rounding cannot tell one perceptron from another
_CELLS = 41  # along each side of the map of mistakes


def rules(material: Material) -> Board:
    @cache
    def prepared(classes: str, scaling: str) -> tuple[Examples, Plane, Map]:
        rows = material.classes[classes].scaled(scaling)
        return rows, Plane(rows), Map(rows, scaling != "none")

    def scene(rule: str, classes: str, scaling: str, rate: float) -> Scene:
        rows, plane, land = prepared(classes, scaling)
        script = rows.run(f"""
            model = steepest.{_RULES[rule]}learning_rate={rate}, epochs={_EPOCHS}).fit(X, y)
            print(model.history_.weights[-1], model.status_)
        """)
        history, is_step = script["model"].history_, isinstance(script["model"], steepest.Perceptron)
        weights, threshold = history.weights, 0.0 if is_step else 0.5
        epochs, frames = list(range(len(weights))), counting("epoch", range(len(weights)))
        if is_step:
            weights, epochs, frames = _mistake_by_mistake(script["model"], rows)
        inputs = weights[:, :-1] @ rows.X.T + weights[:, -1:]
        wrong = (inputs >= threshold) != rows.y
        drawn = [
            *plane.classes(),
            marks.rings(*xy(plane.points), "wrong").where(wrong),
            plane.boundary(weights, threshold),
        ]
        plots = [plane.plot("The rows and the boundary", drawn), _activation(rows, inputs, is_step)]
        figures = {f"weight of {name}": own for name, own in zip(rows.features, weights.T, strict=False)}
        figures |= {"intercept": weights[:, -1], "rows on the wrong side": wrong.sum(axis=1)}
        if is_step:
            plots += [_map_of_mistakes(rows, weights, land), _mistakes(history.mistakes, epochs)]
        else:
            plots += [land.with_path(weights), land.with_curve(history.loss, _EPOCHS)]
            figures["loss"] = history.loss
        return Scene(script, plots, figures, [Remark.on(script["model"], rows)], frames)

    controls = {
        "rule": Control("Rule", list(_RULES), "perceptron"),
        "classes": Control("Classes", list(material.classes), next(iter(material.classes))),
        "scaling": Control("Scaling", ["none", "z-scores"], "z-scores"),
        "rate": Control("Learning rate", _RATES, 0.125),
    }
    return Board(controls, scene)


def _mistake_by_mistake(model: Any, rows: Examples) -> tuple[Array, list[int], list[str]]:
    """The weights after the first few mistakes and then after each epoch until none is left, with those epochs."""
    steps, history = steepest.trace(model, rows.X, rows.y, steps=len(rows.y)), model.history_
    first = steps.weights[np.ravel(steps.errors) != 0][:_FIRST_MISTAKES]
    epochs = range(1, 2 + np.append(history.mistakes[:-1], 0).argmin())
    weights = np.vstack([steps.start, first, history.weights[epochs]])
    frames = ["the start", *counting("mistake", range(1, len(first) + 1)), *counting("epoch", epochs)]
    return weights, [0] * (1 + len(first)) + list(epochs), frames


def _activation(rows: Examples, inputs: Array, is_step: bool) -> Plot:
    """Each row at its net input and its label, beside what the rule makes of that input."""
    ends = 1.05 * (np.abs(inputs).max() or 1.0) * np.array([-1, 1]) if is_step else np.array([-1.0, 2.0])
    output = marks.line([ends[0], 0, 0, ends[1]], [0, 0, 1, 1], "step") if is_step else marks.line(ends, ends, "linear")
    places = np.clip(inputs, *(2 * ends))
    drawn = [
        marks.dots(places[0, own := rows.y == code], rows.y[own], "", code).at(places[:, own], digits=3)
        for code in (0, 1)
    ]
    drawn += [] if is_step else [marks.guide([0.5, 0.5], ends, "threshold")]
    return Plot(
        "The activation", axis("net input, w · x + b", ends), axis("output and label", [-0.5, 1.5]), [output, *drawn]
    )


def _map_of_mistakes(rows: Examples, weights: Array, land: Map) -> Plot:
    """Flat terraces, on which no gradient could show the way. A third weight stays where the run left it."""
    window = np.column_stack([span(own, margin=0.4) for own in weights[:, :2].T])
    across, up = np.linspace(window[0], window[1], _CELLS).T
    columns = np.c_[rows.X, np.ones(len(rows.y))].T
    inputs = across[:, None] * columns[0] + up[:, None, None] * columns[1] + weights[-1, 2:] @ columns[2:]
    drawn = [marks.shades(across, up, ((inputs >= 0) != rows.y).sum(axis=2)), *views.path(weights, window)]
    title = "Rows on the wrong side" + ", at the last intercept" * (len(columns) > 2) + ": darker is fewer"
    x, y = (axis(name, ends, showgrid=False) for name, ends in zip(land.surface.axes, window.T, strict=True))
    return Plot(title, x, y, drawn)


def _mistakes(counts: Array, epochs: list[int]) -> Plot:
    drawn = marks.bars(np.arange(len(counts)) + 1, counts, 1).growing(epochs)
    return Plot(
        "Mistakes met in each epoch",
        axis("epoch", [0.3, _EPOCHS + 0.7]),
        axis("mistakes", [0, 1.1 * counts.max() + 1]),
        [drawn],
    )
