"""The gradient of one weight, step by step."""

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Remark, Scene, counting
from steepest.lessons.marks import axis, span
from steepest.lessons.material import Material
from steepest.lessons.views import LOSS
from steepest.report.colours import GREEN
from steepest.report.runs import LossSurface
from steepest.text import Grid, number

_ROUNDING = 1e-12  # of a gradient's usual size
_STEPS = 10  # down the parabola


def parabola(material: Material) -> Board:
    rows = material.line.scaled("z-scores")
    rows = rows.then("y = y - y.mean()  # so that no intercept is needed", label=f"{rows.label} less its mean")
    best, reach = LossSurface(rows.X, rows.y, rows.features).best[0], 1.5 * rows.y.std()
    starts = {name: float(f"{best + share * reach:.3g}") for name, share in (("left", -1), ("near", 0.3), ("right", 1))}
    grid = np.linspace(best - 1.4 * reach, best + 1.4 * reach, 81)
    heights = np.mean((np.outer(grid, rows.x) - rows.y) ** 2, axis=1)

    def scene(start: str, rate: float) -> Scene:
        script = rows.run(f"""
            descent = steepest.GradientDescent({rate}, epochs={_STEPS}, tol=None)
            model = steepest.LinearRegression(solver=descent, fit_intercept=False, warm_start=True).fit(X, y)
            model.coef_ = [{starts[start]}]  # where it starts
            steps = steepest.trace(model, X, y, steps={_STEPS})
            print(steps.gradient[:3, 0], steps.weights[:3, 0])
        """)
        steps = script["steps"]
        slopes, after, losses = steps.gradient[:, 0], steps.weights[:, 0], steps.loss
        slopes = np.where(np.abs(slopes) > _ROUNDING * reach, slopes, 0)
        before, sides = np.append(steps.start[0], after[:-1]), np.array([-0.3, 0.3]) * reach
        tip = {"mode": "lines+markers", "marker": {"symbol": "arrow", "angleref": "previous", "size": [0, 13]}}
        drawn = [
            marks.series(grid, heights),
            marks.line(sides, sides, "slope", GREEN, dash="dash").at(
                before[:, None] + sides, losses[:, None] + np.outer(slopes, sides)
            ),
            marks.Mark(marks.line(sides, sides, "next step").trace | tip).at(
                np.c_[before, after], np.c_[losses, losses]
            ),
            *views.track(before, losses),
        ]
        sizes = marks.bars(steps.step, slopes, 2).growing()
        plots = [
            views.line_and_errors(rows, np.c_[before, 0 * before]),
            Plot(
                "The loss of each weight", axis("weight", span(grid, margin=0.01)), axis(LOSS, span(heights, 0)), drawn
            ),
            Plot(
                "The gradient at each step",
                axis("step", [0.3, _STEPS + 0.7]),
                axis("gradient", span(slopes, -slopes)),
                [sizes],
            ),
        ]
        columns = {
            "weight": before,
            "gradient": slopes,
            "− rate × gradient": -rate * slopes,
            "new weight": after,
        }
        cells = [[str(step), *map(number, row)] for step, *row in zip(steps.step, *columns.values(), strict=True)]
        said = Remark("This step", [_of_slope(slope, rate * slope) for slope in slopes])
        remarks = [said, Remark.on(script["model"].fit(rows.X, rows.y), rows)]
        figures = {"loss": losses, "weight": before, "gradient": slopes, "new weight": after}
        return Scene(
            script,
            plots,
            figures,
            remarks,
            counting("step", steps.step),
            {"Every step": Grid(["step", *columns], cells)},
        )

    rates = Control("Learning rate", (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0, 1.1), 0.2)
    return Board({"start": Control("Start", list(starts), "left"), "rate": rates}, scene, opens_at_end=False)


def _of_slope(slope: float, move: float) -> str:
    if not slope:
        return "The gradient is zero. This is the bottom, so the weight stays where it is."
    sign, falls, goes = ("negative", "right", "up") if slope < 0 else ("positive", "left", "down")
    return (
        f"The gradient is {sign}, so the loss falls to the {falls}, and the weight goes {goes} by {number(abs(move))}."
    )
