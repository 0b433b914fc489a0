"""Gradient descent and online learning."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import linear_model as sk
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steepest
from benchmarks import data
from benchmarks.cases.optimum import fits
from benchmarks.harness import OURS, Case, Race


def epochs(rows, columns, rate, order="C"):
    X = data.features(rows, columns, order)
    y = data.labels(X, "values")
    settings = {"max_iter": 5, "tol": None, "random_state": 0}
    if rate != "auto":
        settings |= {"learning_rate": "constant", "eta0": 0.01 / columns}
    theirs = sk.SGDRegressor(**{"eta0": min(0.01, 1 / columns)} | settings)
    return fits(steepest.SGDRegressor(**settings), {"sklearn": theirs}, X, y, data.squared_objective(X, y))


def perceptron(rows, columns):
    X = data.features(rows, columns)
    y = data.labels(X, "classes")
    theirs = {"sklearn": sk.Perceptron(max_iter=5, tol=None)}
    return fits(steepest.Perceptron(1.0, 5), theirs, X, y, lambda model: 1 - model.score(X, y))


def to_one_percent(rows, columns):
    """Raw columns. The peer gets the fewest epochs that bring it within 1% of the optimum."""
    X = data.features(rows, columns)
    y = data.labels(X, "values")
    X = X * np.geomspace(0.01, 1000, columns) + 50

    def error(model):
        return np.mean((model.predict(X) - y) ** 2)

    best = error(steepest.LinearRegression().fit(X, y))
    for count in range(1, 20):
        pipeline = make_pipeline(StandardScaler(), sk.SGDRegressor(max_iter=count, tol=None, random_state=0))
        if error(pipeline.fit(X, y)) <= 1.01 * best:
            break
    ours = steepest.LinearRegression(solver=steepest.GradientDescent(batch_size=1, tol=0.01))
    return fits(ours, {f"sklearn, {count} epochs": pipeline}, X, y, lambda model: error(model) / best - 1)


def learn_one(columns, predicting):
    from river import linear_model, preprocessing

    X = data.features(5000, columns)
    y = data.labels(X, "values")
    rows = [
        ({f"c{j}": value for j, value in enumerate(row)}, label)
        for row, label in zip(X.tolist(), y.tolist(), strict=True)
    ]

    def stream(make):
        model = make()
        for row, label in rows:
            if predicting:
                model.predict_one(row)
            model.learn_one(row, label)
        return model

    makers = {
        OURS: steepest.SGDRegressor,
        "river": lambda: preprocessing.StandardScaler() | linear_model.LinearRegression(),
    }
    jobs = {name: partial(stream, make) for name, make in makers.items()}
    return Race(jobs, lambda model: np.mean([(model.predict_one(row) - label) ** 2 for row, label in rows]))


def file_pass(rows, columns):
    """One epoch from a text file, each contender reading its own format."""
    import polars as pl
    import vowpalwabbit

    X = data.features(rows, columns).round(4)
    frame = pl.DataFrame(X).with_columns(y=data.labels(X, "values").round(4))
    folder = tempfile.TemporaryDirectory()
    table, text = Path(folder.name, "rows.csv"), Path(folder.name, "rows.vw")
    frame.write_csv(table)
    cells = [pl.format(f"{j}:{{}}", name) for j, name in enumerate(frame.columns[:-1])]
    frame.select(pl.concat_str("y", pl.lit("|"), *cells, separator=" ")).write_csv(text, include_header=False)

    def ours(_keep=folder):
        return steepest.fit(table, label="y", solver="sgd", epochs=1, improve=False, test_size=0)

    def theirs():
        workspace = vowpalwabbit.Workspace(arg_list=["--data", str(text), "--quiet"])
        workspace.finish()

    return Race({OURS: ours, "vowpal wabbit": theirs})


def cases():
    for rows, columns, target in [(2_000_000, 20, 6), (1_000_000, 100, 6), (50_000, 1000, 3)]:
        for rate in ("auto", "constant"):
            yield Case(f"5 epochs {rows} x {columns}, {rate} rate", target, partial(epochs, rows, columns, rate))
        yield Case(f"perceptron {rows} x {columns}", min(target, 5), partial(perceptron, rows, columns))
    yield Case("5 epochs 1000000 x 30 F, auto rate", 6, partial(epochs, 1_000_000, 30, "auto", "F"))
    yield Case("to within 1% 2000000 x 20", 10, partial(to_one_percent, 2_000_000, 20))
    for columns in (20, 40):
        yield Case(f"learn_one 5000 x {columns}", 3, partial(learn_one, columns, False))
    yield Case("predict_one and learn_one 5000 x 30", None, partial(learn_one, 30, True))
    yield Case("file pass 1000000 x 20", None, partial(file_pass, 1_000_000, 20))
