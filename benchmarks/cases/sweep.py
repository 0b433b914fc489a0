"""Every estimator through every kind of input, from tiny to large. None may be slower than its fastest peer."""

from functools import lru_cache, partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model as sk
from sklearn import svm

import steepest
from benchmarks import data
from benchmarks.harness import OURS, Case, Race
from benchmarks.peers import peers

SMALL = [(100, 3), (100, 50), (100, 2000), (10_000, 3), (10_000, 50)]
# Each estimator meets each of these in two of the forms, and so each form once.
LARGE = [(10_000, 2000), (1_000_000, 3), (1_000_000, 50)]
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
    "LinearSVC": ("classes", {}, None),
    "RidgeClassifier": ("classes", {}, None),
    "RidgeClassifierCV": ("classes", {}, None),
    "RidgeCV": ("values", {}, None),
    "LassoCV": ("values", {}, None),
    "ElasticNetCV": ("values", {}, None),
    "LogisticRegressionCV": ("classes", {}, None),
}


@lru_cache(1)
def features(rows, columns):
    return data.features(rows, columns)


@lru_cache(1)
def in_form(rows, columns, form):
    return FORMS[form](features(rows, columns))


def race(name, rows, columns, form, predicting):
    kind, parameters, job = ESTIMATORS[name]
    y, X = data.labels(features(rows, columns), kind, used=20), in_form(rows, columns, form)
    namesake = getattr(svm if name == "LinearSVC" else sk, name)
    models = {OURS: getattr(steepest, name)(**parameters), "sklearn": namesake(**parameters)}
    if predicting:
        return Race({who: partial(model.fit(X[:100], y[:100]).predict, X) for who, model in models.items()})
    if job and form != "sparse":
        models |= peers(job, rows, without=("sklearn", "glum", "skglm"))
    jobs = {who: partial(model.fit, X, y) for who, model in models.items()}
    return Race(jobs, lambda model: 1 - model.score(X[:10_000], y[:10_000]))


def cases():
    for place, (rows, columns) in enumerate(LARGE + SMALL):
        for (turn, form), (number, name) in product(enumerate(FORMS), enumerate(ESTIMATORS)):
            if place < len(LARGE) and (turn + number) % len(LARGE) != place:
                continue
            # scikit-learn's linear programme would run for hours, and cannot be cut short.
            if name == "QuantileRegressor" and rows > 100 and (columns > 3 or rows > 10_000 or form != "C"):
                continue
            for method in ("", ".predict")[: 1 + (name in ("Ridge", "LogisticRegression"))]:
                make = partial(race, name, rows, columns, form, bool(method))
                yield Case(f"{name}{method} {rows} x {columns} {form}", 1, make, brief=True)
