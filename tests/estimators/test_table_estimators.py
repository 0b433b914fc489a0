"""The five steps inside scikit-learn's own tools, on a frame as it comes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import steepest
from steepest import TableClassifier, TableRegressor
from steepest.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*training range")


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(0), 500
    size, town = random.uniform(0, 4, rows), random.choice(["north", "south", None], rows)
    notes = [" ".join(random.choice(["red", "old", "big", "oak", "door", "roof", "wall", "sea"], 5)) for _ in size]
    X = pd.DataFrame({"size": size, "town": town, "notes": notes, "idle": random.normal(size=rows)})
    X["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    X.loc[random.random(rows) < 0.1, "idle"] = np.nan
    y = 3 * np.abs(size - 2) + (town == "north") + X["notes"].str.contains("sea") + random.normal(0, 0.3, rows)
    return X.set_axis(random.permutation(rows)), y.to_numpy()


def test_it_is_steepest_fit_on_every_row(table):
    X, y = table
    estimator = TableRegressor(interactions=False).fit(X, y)
    model = steepest.fit(X.assign(y=y), "y", test_size=0, interactions=False)
    np.testing.assert_allclose(estimator.predict(X), model.predict(X))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(estimator)).predict(X[X.columns[::-1]]), model.predict(X))
    assert estimator.feature_names_in_.tolist() == list(X.columns) and "y" not in X
    assert next(iter(estimator.model_.importances)) == "size"


def test_cross_validation_and_searches(table):
    X, y = table
    assert cross_val_score(TableRegressor(), X, y, cv=3).min() > 0.93
    assert cross_val_score(TableClassifier(), X, y > 4, cv=3, scoring="roc_auc").min() > 0.95
    search = GridSearchCV(TableRegressor(), {"improve": [False, True]}, cv=2).fit(X, y)
    assert search.best_params_ == {"improve": True}


def test_stacking(table):
    X, y = table
    for stack, kind, labels in [(StackingRegressor, TableRegressor, y), (StackingClassifier, TableClassifier, y > 4)]:
        model = stack([("plain", kind(improve=False)), ("small", kind(max_terms=5))], cv=2).fit(X, labels)
        assert model.score(X, labels) > 0.88


def test_inspection(table):
    X, y = table
    estimator = TableRegressor().fit(X, y)
    found = permutation_importance(estimator, X, y, n_repeats=2, random_state=0).importances_mean
    assert X.columns[found.argmax()] == "size" and set(X.columns[found > 0.03]) == {"size", "town", "notes"}
    curve = partial_dependence(estimator, X, ["size"], grid_resolution=9)
    truth = 3 * np.abs(curve["grid_values"][0] - 2)
    np.testing.assert_allclose(curve["average"][0] - curve["average"].mean(), truth - truth.mean(), atol=0.35)


@pytest.mark.parametrize(
    "classes",
    [[0, 1], [10, 9, -1], [False, True], ["no", "yes"], ["a", "A"], ["NA", "EU", "none"], [1.0, 2.0], ["01", "1", ""]],
)
def test_every_class_comes_back_as_it_was_given(classes):
    codes = np.arange(120) % len(classes)
    X, y = (codes + np.random.default_rng(0).normal(0, 0.1, 120))[:, None], np.array(classes)[codes]
    estimator = TableClassifier().fit(X, y)
    assert estimator.classes_.tolist() == sorted(classes) and estimator.predict(X).dtype == y.dtype
    np.testing.assert_array_equal(estimator.predict(X), y)
    np.testing.assert_array_equal(estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], y)


def test_a_monotone_classifier_moves_the_second_class():
    x = np.random.default_rng(0).normal(size=(400, 1))
    y = np.where(x[:, 0] + np.random.default_rng(1).logistic(size=400) > -2, "b", "a")
    chances = TableClassifier(increasing="x0").fit(x, y).predict_proba([[-2], [2]])[:, 1]
    assert chances[1] > chances[0] + 0.2


def test_weights_and_a_label_named_like_a_column():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=50), random.uniform(0.1, 3, 50)
    y = 2 * x + random.normal(size=50)
    estimator = TableRegressor(improve=False).fit(pl.DataFrame({"Y": x}), pl.Series("y", y), weights)
    assert estimator.model_.coefficients["Y"] == pytest.approx(np.polyfit(x, y, 1, w=np.sqrt(weights))[0])


def test_mistakes_are_named(table):
    X, y = table
    assert clone(TableRegressor(increasing=["size"])).get_params()["increasing"] == ["size"]
    with pytest.raises(NotFittedError):
        TableRegressor().predict(X)
    with pytest.raises(TypeError, match="max_term"):
        TableRegressor(max_term=3)
    with pytest.raises(InputError, match="one class"):
        TableClassifier().fit(X, np.ones(len(X)))
    with pytest.raises(InputError, match="500"):
        TableRegressor().fit(X, y[:10])
    with pytest.raises(InputError, match="size"):
        TableRegressor(improve=False).fit(X, y).predict(X.drop(columns="size"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [TableRegressor, TableClassifier])
def test_scikit_learns_checks(kind):
    excused = {"check_sample_weight_equivalence_on_dense_data": "weights are relative, and no counts"}
    excused["check_fit2d_1sample"] = "the refusal speaks of rows"
    check_estimator(kind(), expected_failed_checks=excused, on_skip=None)
