"""Gamma and Tweedie regression, against their optimality conditions, scikit-learn and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone

import steepest
from steepest import GammaRegressor, InputError, TrainingWarning, TweedieRegressor

POWERS = ["gamma", -1, 0, 1, 1.3, 1.9, 2, 3]
UNITS, ORIGINS = np.array([1, 1e3, 1e-2, 1]), np.array([0, 1e6, 5, 2000])


def model_of(power, library=steepest, **parameters):
    if power == "gamma":
        return library.GammaRegressor(**parameters)
    return library.TweedieRegressor(power=power, link="log", **parameters)


def table(power, rows=3000, seed=0):
    """Standard columns, and labels with zeros where the power allows them."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    means = np.exp(X @ [0.5, -0.3, 0.1, 0])
    shapes = 2 * random.poisson(1.5, rows) if power != "gamma" and 1 <= power < 2 else 3
    return X, random.gamma(shapes, means / 3), random


def gradient(model, X, y, weights, power):
    """Of the stated objective, as a share of the terms that cancel in it."""
    means, A = model.predict(X), np.c_[np.ones(len(X)), X - X.mean(axis=0)]
    factors = weights / weights.sum() * means ** (1 - (2 if power == "gamma" else power))
    return (A.T @ (factors * (means - y)) + model.alpha * np.r_[0, model.coef_]) / (np.abs(A).T @ (factors * y))


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize(("rows", "unit", "alpha"), [(60, 1, 0.1), (3000, 1e6, 0), (3000, 1e-6, 0), (60_000, 50, 1)])
def test_raw_columns_and_labels_in_any_units_reach_the_optimum(power, rows, unit, alpha):
    X, y, random = table(power, rows)
    X, y, weights = X * UNITS + ORIGINS, y * unit, random.random(rows)
    model = model_of(power, alpha=alpha).fit(X, y, weights)
    assert model.status_ == "converged"
    assert np.abs(gradient(model, X, y, weights, power)).max() < 1e-5


@pytest.mark.parametrize("power", [*POWERS, "identity"])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.01, "fit_intercept": False}])
def test_they_match_scikit_learn(power, settings):
    X, y, random = table(0 if power == "identity" else power)
    weights, tight = random.random(len(y)), {"tol": 1e-12, "max_iter": 1000, **settings}
    ours, theirs = (
        (library.TweedieRegressor(**tight) if power == "identity" else model_of(power, library, **tight))
        for library in (steepest, linear_model)
    )
    ours.fit(X, y, weights), theirs.fit(X, y, weights)
    assert_allclose(np.r_[ours.intercept_, ours.coef_], np.r_[theirs.intercept_, theirs.coef_], atol=2e-6)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-5)


@pytest.mark.parametrize("power", ["gamma", 1.3, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "batch", "minibatch", "sgd", steepest.GradientDescent(0.1, epochs=800)])
def test_every_solver_reaches_the_optimum(power, form, solver):
    X, y, _ = table(power)
    best = model_of(power, alpha=0.01).fit(X, y).history_.loss[-1]
    model = model_of(power, alpha=0.01, solver=solver, random_state=0).fit(form(X), y)
    assert model.history_.loss[-1] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("power", ["gamma", 1.3])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_they_learn_online_by_batch_or_by_row(power, unit):
    X, y, _ = table(power)
    X, y, model = X * UNITS + ORIGINS, y * unit, model_of(power, alpha=0)
    by_batch, by_row = clone(model).partial_fit(X[:7], y[:7]).partial_fit(X[7:], y[7:]), clone(model)
    for row, label in zip(X, y, strict=True):
        by_row.learn_one(row, label)
    assert_allclose(by_row.predict(X), by_batch.predict(X), rtol=1e-6)
    assert by_batch.score(X, y) > model.fit(X, y).score(X, y) - 0.01


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("power", ["gamma", 0, 1, 1.3, 3])
@pytest.mark.parametrize("counted", [False, True])
def test_standard_errors_match_statsmodels(power, counted):
    X, y, random = table(power, 300)
    X, y, weights = X * [1, 50, 0.1, 1] + 3, y * 1000, random.integers(1, 4, 300) if counted else None
    family = sm.families.Tweedie(sm.families.links.Log(), 2 if power == "gamma" else power)
    wanted = sm.GLM(y, sm.add_constant(X), family, freq_weights=weights).fit(
        tol=1e-13, tol_criterion="params", use_t=True
    )
    summary = model_of(power, alpha=0).fit(X, y, weights).summary(counts=counted)
    assert_allclose(summary.std_error, wanted.bse, rtol=1e-5)
    assert_allclose(np.c_[summary.lower, summary.upper], wanted.conf_int(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("power", ["gamma", 1.5])
def test_robust_intervals_cover_the_truth_when_the_variance_is_not_the_models(power):
    covered = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        X = random.uniform(-1, 1, (600, 1))
        shapes = 2 / (0.05 + X[:, 0] ** 4)
        y = random.gamma(shapes, np.exp(0.5 * X[:, 0]) / shapes)
        model = model_of(power, alpha=0).fit(X, y)
        covered.append([own.lower[1] < 0.5 < own.upper[1] for own in (model.summary(), model.summary(X, y, True))])
    classic, robust = np.mean(covered, axis=0)
    assert classic < 0.9 < 0.92 < robust < 0.98


def test_a_level_with_only_zeros_is_said_to_have_no_optimum():
    frame, y = pd.DataFrame({"kind": ["a", "b", "c"] * 20}), np.tile([1.0, 0, 2], 20) * np.arange(60)
    with pytest.warns(TrainingWarning, match="no positive label are perfectly separable"):
        TweedieRegressor(power=1.5, alpha=0).fit(frame, y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (GammaRegressor(), [1, 0, 3], "a positive number, but row 1 is 0"),
        (TweedieRegressor(power=2.5), [1, 0, 3], "a positive number, but row 1 is 0"),
        (TweedieRegressor(power=1.5), [1, 2, -3], "zero or a positive number, but row 2 is -3"),
        (TweedieRegressor(power="2"), [1, 2, 3], "power must be"),
        (TweedieRegressor(link="inverse"), [1, 2, 3], "link must be"),
        (TweedieRegressor(power=2, link="identity"), [1, 2, 3], 'Pass link="log"'),
        (GammaRegressor(solver="exact"), [1, 2, 3], "cannot fit this gamma model"),
    ],
)
def test_bad_labels_and_parameters_are_named(model, y, message):
    with pytest.raises(InputError, match=message):
        model.fit([[0], [1], [2]], y)


@pytest.mark.parametrize(
    "model", [steepest.PoissonRegressor(), GammaRegressor(), TweedieRegressor(power=1.5)], ids=repr
)
@pytest.mark.parametrize("columns", [3, 19, 25, 200])
@pytest.mark.parametrize("mean", [20, 1e6])
def test_a_fit_that_matches_every_label_has_converged(model, columns, mean):
    random = np.random.default_rng(columns)
    X = random.normal(size=(20, columns))
    y = random.poisson(mean, 20) if columns > 3 else mean * np.exp(X[:, 0])
    model.set_params(alpha=0).fit(X, y)
    assert model.status_ == "converged" and model.n_iter_ < 30
    assert_allclose(model.predict(X), y, rtol=1e-7)


@pytest.mark.parametrize(
    "model", [steepest.PoissonRegressor(), GammaRegressor(), TweedieRegressor(power=1.5)], ids=repr
)
def test_first_rows_that_are_all_but_alike_do_not_throw_a_stream_off(model):
    for seed in range(20):
        X, y, random = table("gamma", 2000, seed)
        X[1] = X[0] + 1e-4 * random.normal(size=4)
        assert clone(model).set_params(alpha=0).partial_fit(X, y).score(X, y) > 0.3


def test_a_power_between_0_and_1_has_a_score():
    X, y, _ = table(0)
    ours, theirs = (model_of(0.5, library, tol=1e-10).fit(X, y).score(X, y) for library in (steepest, linear_model))
    assert ours == pytest.approx(theirs, abs=1e-6)
