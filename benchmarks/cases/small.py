"""Small work, where the time is all overhead."""

from functools import partial

from sklearn import linear_model as sk
from sklearn.datasets import load_iris

import steepest
from benchmarks.harness import OURS, Case, Race


def iris(name, one_row=False, frame=False):
    X, y = load_iris(return_X_y=True, as_frame=frame)
    models = {OURS: getattr(steepest, name)(), "sklearn": getattr(sk, name)()}
    if one_row:
        return Race({who: partial(model.fit(X, y).predict, X[:1]) for who, model in models.items()})
    return Race({who: partial(model.fit, X, y) for who, model in models.items()}, lambda model: 1 - model.score(X, y))


def cases():
    yield Case("iris LinearRegression.fit", 2, partial(iris, "LinearRegression"))
    yield Case("iris LogisticRegression.fit", 10, partial(iris, "LogisticRegression"))
    yield Case("iris one-row predict", 5, partial(iris, "LinearRegression", one_row=True))
    yield Case("iris one-row predict, classifier", 5, partial(iris, "LogisticRegression", one_row=True))
    yield Case("iris LinearRegression.fit, pandas", 2, partial(iris, "LinearRegression", frame=True))
