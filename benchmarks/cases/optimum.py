"""Estimators that are solved to their optimum."""

from functools import partial

import numpy as np
from sklearn import linear_model as sk
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_tweedie_deviance
from sklearn.pipeline import make_pipeline

import steepest
from benchmarks import data
from benchmarks.harness import OURS, Case, Race
from benchmarks.peers import deviance_peers, peers

MILD = {"alpha": 1e-4, "tol": 1e-6}


def fits(ours, others, X, y, error):
    return Race({name: partial(model.fit, X, y) for name, model in {OURS: ours, **others}.items()}, error)


def least_squares(rows, columns, order):
    X = data.features(rows, columns, order)
    y = data.labels(X, "values")
    return fits(steepest.LinearRegression(), peers("linear"), X, y, data.squared_objective(X, y))


def predict(rows, columns, order):
    X = data.features(rows, columns, order)
    models = {OURS: steepest.Ridge(), "sklearn": sk.Ridge()}
    return Race({name: partial(model.fit(X[:2000], X[:2000, 0]).predict, X) for name, model in models.items()})


def crossover(rows, columns):
    """The normal equation against iterating, on columns that are strongly correlated."""
    X = data.features(rows, columns, correlation=0.8)
    y = data.labels(X, "values")
    others = {"steepest exact": steepest.Ridge(solver="exact"), "steepest batch": steepest.Ridge(solver="batch")}
    return fits(steepest.Ridge(), others, X, y, data.squared_objective(X, y, 1 / rows))


def logistic(rows, columns, classes=2, job="logistic"):
    X = data.features(rows, columns)
    y = data.labels(X, "classes", outputs=1 if classes == 2 else classes)
    return fits(steepest.LogisticRegression(), peers(job, rows), X, y, data.logistic_objective(X, y))


def sparse_logistic():
    X = data.sparse_features(500_000, 50_000, 50)
    y = data.labels(X, "classes")
    return fits(steepest.LogisticRegression(), peers("sparse logistic"), X, y, data.logistic_objective(X, y))


def flights(job, tailnum):
    table, numbers = data.flights(), ["dep_delay", "distance", "air_time", "hour", "month", "day"]
    categories = ["carrier", "origin", "dest"] + ["tailnum"] * tailnum
    X = table[numbers + categories].astype(dict.fromkeys(categories, "category"))
    y = table.arr_delay.to_numpy() if job == "ridge" else 1 * (table.arr_delay.to_numpy() > 15)
    # scikit-learn needs scaled columns to converge, so all get them and the penalty is the same.
    X[numbers] = (X[numbers] - X[numbers].mean()) / X[numbers].std()
    coder = make_column_transformer(("passthrough", numbers), (preprocessing.OneHotEncoder(), categories))
    coded = coder.fit_transform(X)
    if job == "ridge":
        ours, last = steepest.Ridge(), sk.Ridge(tol=1e-6)
        objective = data.squared_objective(coded, y, 1 / len(y))
    else:
        ours, last = steepest.LogisticRegression(), sk.LogisticRegression(tol=1e-6, max_iter=2000)
        objective = data.logistic_objective(coded, y)
    others = {"sklearn pipeline": make_pipeline(coder, last)} | ({} if tailnum else peers(f"categories {job}", len(y)))
    return fits(ours, others, X, y, lambda model: objective(model[-1] if hasattr(model, "steps") else model))


def lasso(rows, columns, used):
    X = data.features(rows, columns)
    y = data.labels(X, "values", used=used)
    alpha = 0.05 * np.abs(X.T @ (y - y.mean())).max() / rows
    others = {
        name: model for name, model in peers("lasso", alpha=alpha).items() if rows > columns or "Gram" not in name
    }
    return fits(steepest.Lasso(alpha), others, X, y, data.squared_objective(X, y, l1=2 * alpha))


def namesake(name, rows, columns, kind, error, **parameters):
    X = data.features(rows, columns)
    y = data.labels(X, kind, used=20)
    ours, theirs = (getattr(module, name)(**parameters) for module in (steepest, sk))
    others = {"sklearn": theirs} if rows <= 5000 or name != "QuantileRegressor" else {}
    return fits(ours, others | deviance_peers(theirs), X, y, partial(error, X, y))


def squared_error(X, y, model):
    return data.squared_objective(X, y)(model)


def huber_objective(X, y, model):
    size = np.abs(data.raw(model, X) - y) / model.scale_
    losses = model.scale_ * (1 + np.where(size <= 1.35, size**2, 2.7 * size - 1.35**2))
    return losses.mean() + 1e-4 * np.sum(model.coef_**2) / len(y)


def tweedie_objective(power, X, y, model):
    deviance = mean_tweedie_deviance(y, np.exp(data.raw(model, X)), power=power)
    return (deviance + model.alpha * np.sum(model.coef_**2)) / 2


def absolute_error(X, y, model):
    return np.abs(data.raw(model, X) - y).mean()


def cubic():
    X = data.features(500_000, 10)
    y = data.labels(X, "values") + X[:, 0] ** 3
    pipeline = make_pipeline(preprocessing.PolynomialFeatures(3, include_bias=False), sk.Ridge())
    return fits(steepest.Ridge(degree=3), {"sklearn": pipeline}, X, y, lambda m: np.mean((m.predict(X) - y) ** 2))


def standard_errors():
    import statsmodels.api as sm

    X = data.features(500_000, 20)
    y, with_ones = data.labels(X, "values"), sm.add_constant(X)
    jobs = {
        OURS: lambda: steepest.LinearRegression().fit(X, y).summary().std_error,
        "statsmodels": lambda: sm.OLS(y, with_ones).fit().bse,
    }
    return Race(jobs, np.sum)


def cases():
    yield Case("standard errors 500000 x 20", 20, standard_errors)
    tall = [(5_000_000, 5), (2_000_000, 20), (700_000, 37), (1_000_000, 100)]
    for rows, columns in [*tall, (50_000, 1000)]:
        for order in "CF":
            shape = f"{rows} x {columns} {order}"
            yield Case(
                f"least squares {shape}", 2 if columns < 1000 else 1.2, partial(least_squares, rows, columns, order)
            )
            yield Case(f"predict {shape}", 2, partial(predict, rows, columns, order))
    for columns in (500, 1000, 2000, 3000, 4000):
        yield Case(f"crossover 20000 x {columns}", None, partial(crossover, 20_000, columns))
    for rows, columns in [(2_000_000, 20), (500_000, 100)]:
        yield Case(f"logistic {rows} x {columns}", 4, partial(logistic, rows, columns))
    yield Case("logistic 50000 x 1000", 2, partial(logistic, 50_000, 1000, job="wide logistic"))
    for rows, columns, classes in [(500_000, 20, 5), (200_000, 50, 10)]:
        yield Case(
            f"softmax {rows} x {columns}, {classes} classes",
            3,
            partial(logistic, rows, columns, classes, "wide logistic"),
        )
    yield Case("sparse logistic 500000 x 50000", 3, sparse_logistic)
    for job in ("ridge", "logistic"):
        for tailnum in (False, True):
            yield Case(f"flights {job}{' with tailnum' * tailnum}", 5, partial(flights, job, tailnum))
    for rows, columns, used in [(500_000, 100, 20), (20_000, 1000, 50), (1000, 5000, 30)]:
        yield Case(f"lasso {rows} x {columns}", 3, partial(lasso, rows, columns, used))
    for name, target, rows, columns, kind, error, parameters in [
        ("LassoCV", 20, 200_000, 100, "values", squared_error, {}),
        ("RidgeCV", 10, 200_000, 100, "values", squared_error, {"alphas": np.logspace(-3, 3, 13)}),
        ("RidgeCV", 10, 200_000, 50, "values", squared_error, {"cv": 5}),
        ("HuberRegressor", 4, 500_000, 20, "wild", huber_objective, {}),
        ("PoissonRegressor", 3, 1_000_000, 20, "counts", partial(tweedie_objective, 1), MILD),
        ("GammaRegressor", 2, 1_000_000, 20, "amounts", partial(tweedie_objective, 2), MILD),
        ("TweedieRegressor", 2, 1_000_000, 20, "claims", partial(tweedie_objective, 1.5), MILD | {"power": 1.5}),
        ("QuantileRegressor", 50, 5000, 10, "wild", absolute_error, {"alpha": 0}),
        ("QuantileRegressor", None, 1_000_000, 20, "wild", absolute_error, {"alpha": 0}),
    ]:
        make = partial(namesake, name, rows, columns, kind, error, **parameters)
        yield Case(f"{name} {rows} x {columns}{', 5 folds' * ('cv' in parameters)}", target, make)
    yield Case("cubic 500000 x 10", 3, cubic)
