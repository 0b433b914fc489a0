"""Every estimator through every kind of input, from tiny to large. None may be slower than its fastest peer."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model as sk

import steepest
from benchmarks import data
from benchmarks.harness import OURS, Case, Race
from benchmarks.peers import peers

# A million rows of 2,000 columns would be 16 GB.
SHAPES = [(rows, columns) for rows in (100, 10_000, 1_000_000) for columns in (3, 50, 2000) if rows * columns < 1e9]
FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse": lambda X: sparse.csr_matrix(np.where(X > 1.3, X, 0)),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "polars": pl.DataFrame,
}
# Each one's labels, its parameters and ours alone, and the job for which other peers have an estimator.
ESTIMATORS = {
    "LinearRegression": ("values", {}, "linear"),
    "Ridge": ("values", {}, "ridge"),
    "Lasso": ("values", {"alpha": 0.05}, None),
    "ElasticNet": ("values", {"alpha": 0.05}, None),
    "HuberRegressor": ("wild", {}, None),
    "QuantileRegressor": ("wild", {"alpha": 0.02}, None),
    "PoissonRegressor": ("counts", {}, None),
    "GammaRegressor": ("amounts", {}, None),
    "TweedieRegressor": ("claims", {"power": 1.5}, None),
    "SGDRegressor": ("values", {}, None),
    "LogisticRegression": ("classes", {}, "wide logistic"),
    "Perceptron": ("classes", {}, None),
    "SGDClassifier": ("classes", {}, None),
    "RidgeCV": ("values", {}, None),
    "LassoCV": ("values", {}, None),
    "ElasticNetCV": ("values", {}, None),
    "LogisticRegressionCV": ("classes", {}, None),
}


def race(name, rows, columns, form, predicting):
    kind, parameters, job = ESTIMATORS[name]
    X = data.features(rows, columns)
    y, X = data.labels(X, kind, used=20), FORMS[form](X)
    models = {OURS: getattr(steepest, name)(**parameters), "sklearn": getattr(sk, name)(**parameters)}
    if predicting:
        return Race({who: partial(model.fit(X[:100], y[:100]).predict, X) for who, model in models.items()})
    if job and form != "sparse":
        models |= peers(job, rows, without=("sklearn", "glum", "skglm"))
    return Race({who: partial(model.fit, X, y) for who, model in models.items()}, lambda m: 1 - m.score(X, y))


def cases():
    for name in ESTIMATORS:
        for rows, columns in SHAPES:
            # scikit-learn's linear programme would run for hours.
            if name == "QuantileRegressor" and rows * columns > 200_000:
                continue
            for form in FORMS:
                yield Case(f"{name} {rows} x {columns} {form}", 1, partial(race, name, rows, columns, form, False))
                if name in ("Ridge", "LogisticRegression"):
                    yield Case(
                        f"{name}.predict {rows} x {columns} {form}", 1, partial(race, name, rows, columns, form, True)
                    )
