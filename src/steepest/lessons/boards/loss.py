"""What a loss is, and how the usual ones meet an outlier."""

import math
from functools import cache

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Scene
from steepest.lessons.marks import axis, span
from steepest.lessons.material import Material, Script
from steepest.lessons.views import Map
from steepest.objective import Loss
from steepest.report.colours import ORANGE
from steepest.report.runs import LossSurface

_FEW = 12  # rows: each one's error can be seen
_NOTCHES = 8  # of a slider, on either side of the best value
_HUBER = 1.35  # the estimator's own epsilon


def _notches(best: float, reach: float) -> list[float]:
    """Round values on either side of the best one."""
    unit = 10.0 ** math.floor(math.log10(reach / _NOTCHES))
    step = min((size * unit for size in (1, 2, 5, 10)), key=lambda size: abs(math.log(size * _NOTCHES / reach)))
    return [float(f"{(round(best / step) + notch) * step:.12g}") for notch in range(-_NOTCHES, _NOTCHES + 1)]


def by_hand(material: Material) -> Board:
    rows = material.line.first(_FEW).near_zero()
    best, spread = LossSurface(rows.X, rows.y, rows.features).best, rows.y.std()
    weights = _notches(best[0], spread / rows.x.std())
    biases = _notches(best[1], spread * max(1.5, abs(rows.x.mean()) / rows.x.std()))
    land = Map(rows, False, np.c_[span(weights), span(biases)])
    contours = land.contours_from(np.array([best[0], biases[-1]]))
    order, start = rows.x.argsort(), (weights[_NOTCHES - 4], biases[_NOTCHES])
    ceiling = 1.1 * ((start[0] * rows.x + start[1] - rows.y) ** 2).max()

    def scene(weight: float, bias: float) -> Scene:
        script = rows.run(f"""
            model = steepest.LinearRegression().fit(X, y)
            least = np.mean((model.predict(X) - y) ** 2)
            model.coef_, model.intercept_ = [{weight}], {bias}  # your own line
            squared_errors = (model.predict(X) - y) ** 2
            print(squared_errors.mean(), least)
        """)
        squares, loss = script["squared_errors"], script["squared_errors"].mean()
        drawn = [
            marks.bars(np.arange(len(order)) + 1, squares[order], 1),
            marks.line([0, len(order) + 1], [loss] * 2, "their mean: the loss"),
        ]
        top = ceiling * 4 ** max(math.ceil(math.log(max(squares.max() / ceiling, 1), 4)), 0)
        plots = [
            views.line_and_errors(rows, [weight, bias], rows.y - spread, rows.y + spread),
            Plot(
                "Each error, squared",
                axis("rows, from left to right", [0.3, len(order) + 0.7]),
                axis("squared error", [0, top]),
                drawn,
            ),
            land.plot("The loss of every line", [*contours, marks.point(weight, bias, "your line", tone=ORANGE)]),
        ]
        return Scene(script, plots, {"loss": loss, "the least there is": script["least"]})

    return Board(
        {"weight": Control("Weight", weights, start[0]), "bias": Control("Bias (intercept)", biases, start[1])}, scene
    )


def other_losses(material: Material) -> Board:
    rows, sizes, errors = material.line.first(20), (0, 1, 2, 3, 4, 6, 8, 10), np.linspace(-3, 3, 61)
    losses = {
        "squared": (Loss.named("squared"), 1),
        "absolute": (Loss.named("quantile"), 2),
        "Huber": (Loss.named("fixed_huber", _HUBER), 2),
    }
    shapes = [
        marks.series(errors, factor * loss.at(errors[:, None], 0 * errors)[0][:, 0], name, group)
        for group, (name, (loss, factor)) in enumerate(losses.items())
    ]

    @cache
    def fitted(size: int) -> Script:
        return rows.run(f"""
            y[X.argmin()] += {size} * y.std()  # one wild label
            squared = steepest.LinearRegression().fit(X, y)
            absolute = steepest.QuantileRegressor(alpha=0).fit(X, y)
            huber = steepest.HuberRegressor(alpha=0).fit(X, y)
            print(squared.coef_, absolute.coef_, huber.coef_)
        """)

    def scene(size: int) -> Scene:
        script, wild = fitted(size), rows.x.argmin()
        lines, drifts, figures, every = [], [], {}, list[float]()
        for group, name in enumerate(losses):
            model, slopes = script[name.lower()], [fitted(each)[name.lower()].coef_[0] for each in sizes]
            lines.append(views.fitted(rows, [model.coef_[0], model.intercept_], name, group))
            drifts += [marks.series(sizes, slopes, name, group, 6), marks.rings([size], model.coef_)]
            figures[f"weight, {name}"], every = model.coef_[0], every + slopes
        drawn = [marks.dots(rows.x, script["y"]), marks.rings([rows.x[wild]], [script["y"][wild]]), *lines]
        plots = [
            views.on_rows("The best line under each loss", rows, drawn, fitted(sizes[-1])["y"]),
            Plot("What an error costs", axis("error", span(errors, margin=0.01)), axis("loss", [0, 9]), shapes),
            Plot("How far the outlier pulls", axis("the outlier", span(sizes)), axis("weight", span(every)), drifts),
        ]
        return Scene(script, plots, figures)

    return Board({"size": Control("The outlier, in standard deviations", sizes, 6)}, scene)
