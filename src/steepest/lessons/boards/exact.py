"""Least squares by its formula: the normal equation, what it costs, and polynomials."""

from dataclasses import replace
from functools import cache

import numpy as np

from steepest.lessons import marks, views
from steepest.lessons.board import Board, Control, Plot, Remark, Scene
from steepest.lessons.marks import axis, span
from steepest.lessons.material import NO_ROWS, Material, Script
from steepest.report.runs import TEST_SIZE
from steepest.text import Grid, number

_DEGREES = range(1, 16)
_FEATURES, _TIMED_ROWS = (50, 100, 200, 400, 800, 1200), 2500


def formula(material: Material) -> Board:
    line = material.line.near_zero()

    def scene(count: int) -> Scene:
        rows, name = line.first(count), line.features[0]
        script = rows.run("""
            A = np.c_[X, np.ones(len(X))]  # a column of ones gives the intercept
            by_formula = np.linalg.solve(A.T @ A, A.T @ y)
            model = steepest.LinearRegression(solver="exact").fit(X, y)
            print(by_formula, model.coef_, model.intercept_)
        """)
        ones, model = script["A"], script["model"]
        given = [[str(row + 1), *(f"{own:.8g}" for own in cells)] for row, cells in enumerate(np.c_[ones, rows.y])]
        sums = np.c_[ones.T @ ones, ones.T @ rows.y, script["by_formula"]]
        solved = [
            [term, *(f"{own:.6g}" for own in row[:3]), number(row[3])]
            for term, row in zip(("x", "1"), sums, strict=True)
        ]
        tables = {
            f"X and y: x is {name}, y is {rows.label}": Grid(["row", "x", "1", "y"], given),
            "Two equations in two unknowns": Grid(["", "XᵀX: x", "XᵀX: 1", "Xᵀy", "w"], solved),
        }
        plot = views.line_and_errors(rows, weights := [model.coef_[0], model.intercept_], model.predict(rows.X))
        return Scene(
            script,
            [plot],
            dict(zip(("weight", "intercept"), weights, strict=True)),
            [Remark.on(model, rows)],
            tables=tables,
        )

    return Board({"count": Control("Rows", range(2, 7), 3)}, scene)


def race(material: Material) -> Board:
    script = NO_ROWS.run(f"""
        from time import perf_counter

        random, equation, descent = np.random.default_rng(0), {{}}, {{}}
        for features in {_FEATURES} * 2:  # twice, since a first run loads code
            X = random.uniform(-1, 1, ({_TIMED_ROWS}, features))
            y = X.sum(axis=1) + random.normal(size={_TIMED_ROWS})
            start = perf_counter()
            exact = steepest.LinearRegression(solver="exact").fit(X, y)
            equation[features] = perf_counter() - start

            least, epochs = np.mean((exact.predict(X) - y) ** 2), descent.setdefault(features, [])

            def note(epoch, loss):  # the seconds so far, and the share of the optimum's gain
                epochs.append((perf_counter() - start, (y.var() - loss) / (y.var() - least)))
                return epochs[-1][1] >= 0.9999

            start = perf_counter()
            steepest.LinearRegression(solver=steepest.GradientDescent(0.5, tol=None, callback=note)).fit(X, y)
        print(equation)
    """)
    script = replace(script, printed="")  # which would differ at each run
    shares = {"90%": 0.9, "99%": 0.99, "99.99%": 0.9999}
    exact = 1000 * np.array([script["equation"][count] for count in _FEATURES])
    times = {
        name: 1000
        * np.array([min(took for took, gain in script["descent"][count] if gain >= share) for count in _FEATURES])
        for name, share in shares.items()
    }
    every = np.concatenate([exact, *times.values()])

    def scene(features: int, share: str) -> Scene:
        place = _FEATURES.index(features)
        drawn = [
            marks.series(_FEATURES, exact, "the normal equation", 0, 7),
            marks.series(_FEATURES, times[share], "descent", 1, 7),
        ]
        drawn.append(marks.rings([features] * 2, pair := [exact[place], times[share][place]]))
        x = axis("features", [0.8 * _FEATURES[0], 1.25 * _FEATURES[-1]], True)
        plot = Plot(
            f"Time to fit {_TIMED_ROWS:,} rows",
            x,
            axis("milliseconds", [every.min() / 1.5, 1.5 * every.max()], True),
            drawn,
        )
        winner = "The normal equation" if pair[0] <= pair[1] else "Descent"
        said = f"{winner} was {max(pair) / min(pair):.1f} times as fast, on the computer that wrote this page."
        said = said if max(pair) > 1.1 * min(pair) else "They took about the same time."
        figures = {"the normal equation": f"{number(pair[0], 3)} ms", "descent": f"{number(pair[1], 3)} ms"}
        return Scene(script, [plot], figures, [Remark("Measured", said)])

    closeness = Control("Descent stops at this share of the gain", list(shares), "99%")
    return Board({"features": Control("Features", _FEATURES, _FEATURES[-1]), "share": closeness}, scene)


def polynomials(material: Material) -> Board:
    rows = material.curve
    held, grid = max(1, round(TEST_SIZE * len(rows.y))), np.linspace(0, 1, 200)
    models = {"none": "LinearRegression(", "ridge": "Ridge(alpha=1e-4, "}

    @cache
    def fitted(degree: int, penalty: str) -> Script:
        return rows.run(f"""
            X = steepest.MinMaxScaler().fit_transform(X)  # so that no power is huge
            test, train = np.split(np.random.default_rng(0).permutation(len(y)), [{held}])
            model = steepest.{models[penalty]}degree={degree}).fit(X[train], y[train])
            errors = [np.sqrt(np.mean((model.predict(X[rows]) - y[rows]) ** 2)) for rows in (train, test)]
            print(*errors)
        """)

    def scene(degree: int, penalty: str) -> Scene:
        script = fitted(degree, penalty)
        errors = np.array([fitted(each, penalty)["errors"] for each in _DEGREES]).T
        ceiling = 2 * (max(fitted(1, "none")["errors"]) or rows.y.std())
        drawn, curves = [], []
        for group, (name, side) in enumerate((("training", script["train"]), ("test", script["test"]))):
            drawn.append(marks.dots(rows.x[side], rows.y[side], f"{name} rows", group))
            curves += [
                marks.series(_DEGREES, errors[group], name, group, 6),
                marks.rings([degree], [min(errors[group, degree - 1], ceiling)]),
            ]
        drawn.append(
            marks.line(rows.x.min() + grid * np.ptp(rows.x), script["model"].predict(grid[:, None]), f"degree {degree}")
        )
        plots = [
            views.on_rows("The rows and the curve", rows, drawn, span(rows.y, margin=0.2)),
            Plot(
                "Error by degree",
                axis("degree", span(_DEGREES, margin=0.04)),
                axis("RMSE", [0, 1.05 * ceiling]),
                curves,
            ),
        ]
        figures = {"training error": script["errors"][0], "test error": script["errors"][1]}
        return Scene(script, plots, figures | {"the degree that tests best": int(errors[1].argmin()) + 1})

    return Board({"degree": Control("Degree", _DEGREES, 1), "penalty": Control("Penalty", list(models), "none")}, scene)
