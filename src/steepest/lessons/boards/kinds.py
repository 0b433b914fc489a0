"""Kinds of learning: the five steps, and what experience buys."""

from functools import cache
from typing import Any

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Remark, Scene
from steepest.lessons.marks import axis, span
from steepest.lessons.material import Material, Script
from steepest.report.colours import GREEN, ORANGE
from steepest.text import Grid, number
from steepest.workflow import wording

_STAGES = ["1. Get", "2. Clean", "3. Train", "4. Test", "5. Improve", "Inference"]


def five_steps(material: Material) -> Board:
    tasks = {"regression": material.line, "classification": material.line.as_classes()}

    def scene(task: str) -> Scene:
        rows, name = tasks[task], material.line.features[0]
        count, gap, new = len(rows.y) * 3 // 4, 4, float(np.quantile(rows.x, 0.8, method="nearest"))
        script = rows.run(f"""
            X[{gap}] = np.nan  # real tables have gaps
            train = {{"feature": X[:{count}, 0], "label": y[:{count}]}}
            test = {{"feature": X[{count}:, 0], "label": y[{count}:]}}
            options = dict(label="label", features="feature", task="{task}", test=test, split="random")
            plain = steepest.fit(train, improve=False, **options)  # steps 1 to 4
            model = steepest.fit(train, **options)  # all five
            print(model.verdict)
            print(model.predict({{"feature": [{new!r}]}}))  # inference
        """)
        plain, model, grid = script["plain"], script["model"], np.linspace(rows.x.min(), rows.x.max(), 80)

        def heights(fitted: Any, x: Any) -> Any:
            return (
                fitted.predict({"feature": x}) if task == "regression" else fitted.predict_proba({"feature": x})[:, 1]
            )

        known, fill = np.arange(len(rows.y)) != gap, float(np.nanmean(script["X"][:count]))
        training, testing = known & (np.arange(len(rows.y)) < count), np.arange(len(rows.y)) >= count
        x, y, answer = rows.x[testing], rows.y[testing], heights(model, [new])[0]
        strokes = np.c_[x, x, np.nan * x].ravel(), np.c_[y, heights(plain, x), np.nan * x].ravel()
        drawn = [
            marks.dots(rows.x[known], rows.y[known], "examples").during([0, 1]),
            marks.point(fill, rows.y[gap], "the gap, filled", "diamond", GREEN).during([1]),
            marks.dots(rows.x[training], rows.y[training], "training rows", 0).during([2, 4]),
            marks.line(*strokes, "errors", ORANGE, 1).during([3]),
            marks.dots(x, y, "test rows", 1).during([3, 4]),
            marks.line(grid, heights(plain, grid), "the model").during([2, 3]),
            marks.line(grid, heights(model, grid), "the model").during([4, 5]),
            marks.point(new, answer, "a new example", "star", ORANGE).during([5]),
        ]
        label = f"chance of: {rows.classes[1]}" if task != "regression" else rows.label
        plot = Plot(
            "The table as a picture", axis(name, span(rows.x)), axis(label, span(rows.y, heights(model, grid))), drawn
        )
        kind = (
            "a number, so the task is regression" if task == "regression" else "a class, so the task is classification"
        )
        said = [
            f"Each of these {len(rows.y)} rows is an example. Its label is taken as {kind}.",
            f"One example has no {name}. It gets the mean of the training rows, {number(fill)}.",
            f"{wording.model_name(plain.fitted)} finds its weights from the {count} training rows alone.",
            plain.verdict,
            f"Curves and penalties are tried. {wording.improve_sentence(model.fitted)}",
            f"The weights no longer change. For a new example whose {name} is {new:g}, they give {number(answer)}.",
        ]
        labels = [rows.classes[int(own)] if task != "regression" else f"{own:g}" for own in rows.y[:7]]
        cells = [[str(row + 1), f"{rows.x[row]:g}" if row != gap else "(a gap)", own] for row, own in enumerate(labels)]
        table = Grid(["example", f"feature: {name}", f"label: {material.line.label}"], cells)
        return Scene(script, [plot], {}, [Remark(_STAGES, said)], _STAGES, {"The first examples": table})

    return Board(
        {"task": Control("Task", list(tasks), "classification" if material.line.classes else "regression")},
        scene,
        opens_at_end=False,
    )


def experience(material: Material) -> Board:
    rows = material.line
    most = len(rows.y) * 3 // 4
    counts = [count for count in (2, 3, 4, 6, 9, 14, 20, 30, 45) if count < most] + [most]

    @cache
    def learned(count: int) -> Script:
        return rows.run(f"""
            model = steepest.LinearRegression().fit(X[:{count}], y[:{count}])  # experience
            error = np.sqrt(np.mean((model.predict(X[{most}:]) - y[{most}:]) ** 2))  # performance
            print(error)
        """)

    def scene(count: int) -> Scene:
        script, errors = learned(count), [learned(each)["error"] for each in counts]
        fit = views.fitted(rows, [script["model"].coef_[0], script["model"].intercept_])
        x, y = rows.x[most:], rows.y[most:]
        drawn = [views.errors(x, y, fit), marks.dots(x, y, "test rows", 1), fit]
        curve = [marks.series(counts, errors, size=7), marks.rings([count], [script["error"]])]
        plots = [
            views.on_rows("The task", rows, [*drawn, marks.dots(rows.x[:count], rows.y[:count], "training rows", 0)]),
            Plot(
                "Performance against experience",
                axis("training rows", span(counts)),
                axis("error on the test rows (RMSE)", span(errors, 0)),
                curve,
            ),
        ]
        return Scene(script, plots, {"training rows": count, "error on the test rows": script["error"]})

    return Board({"count": Control("Training rows", counts, 2)}, scene)
