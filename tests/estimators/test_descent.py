import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from support import shared
from truth import exact_ridge, flights, textbook, weights_of

import steepest
from steepest import Adaline, GradientDescent, InputError, LinearRegression, Perceptron, TrainingWarning

quietly = pytest.mark.filterwarnings("ignore::steepest.TrainingWarning")
VARIANTS = ["batch", "minibatch", "sgd"]


def table(rows=103, columns=11, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.4)
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows) + 1


def weights(model):
    return np.r_[np.ravel(model.coef_), model.intercept_]


def iris(first, second):
    X, y = load_iris(return_X_y=True)
    kept = (y == first) | (y == second)
    return X[kept][:, [0, 2]], np.array(["setosa", "versicolor", "virginica"])[y[kept]]


@quietly
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("batch", [None, 1, 10])
@pytest.mark.parametrize("extras", [{}, {"momentum": 0.8}, {"decay": 0.05}])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.5, 0), (0.05, 0.6)])
def test_a_numeric_rate_is_the_textbook_rule(form, batch, extras, alpha, l1_ratio):
    X, y = table()
    solver = GradientDescent(0.01, batch, 7, shuffle=False, tol=None, **extras)
    model = steepest.ElasticNet(alpha, l1_ratio=l1_ratio, solver=solver).fit(form(X), y)
    l2, l1 = 2 * alpha * (1 - l1_ratio), 2 * alpha * l1_ratio
    expected = textbook(X, y, 0.01, batch or len(y), 7, l2=l2, l1=l1, **extras)
    assert_allclose(weights(model), expected, atol=1e-12)
    assert_allclose(model.history_.weights[-1], expected, atol=1e-12)
    penalty = l2 * np.sum(model.coef_**2) / 2 + l1 * np.abs(model.coef_).sum()
    assert_allclose(model.history_.loss[[0, 7]], [np.mean(y**2), np.mean((model.predict(X) - y) ** 2) + penalty])


@quietly
@pytest.mark.parametrize("batch", [None, 1, 16])
def test_the_rule_holds_for_other_losses_and_polynomial_terms(batch):
    X, y = table(columns=2)
    solver = GradientDescent(0.1, batch, 4, shuffle=False, tol=None)
    model = steepest.LogisticRegression(penalty=None, solver=solver, degree=2).fit(X, y > 1)
    terms = np.c_[X, X[:, 0] ** 2, X.prod(axis=1), X[:, 1] ** 2]
    assert_allclose(
        weights(model), textbook(terms, y > 1, 0.1, batch or 103, 4, lambda z, y: special.expit(z) - y), atol=1e-12
    )


@quietly
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray])
def test_a_shuffled_epoch_takes_each_row_once_and_changes_with_the_seed(form):
    X, y = np.zeros((70_001, 20)), np.arange(70_001.0)
    # With so small a rate the steps add up, whatever their order.
    fits = [
        LinearRegression(solver=GradientDescent(rate, 1, 1, random_state=seed)).fit(form(X), y)
        for rate, seed in ((1e-16, 0), (0.1, 0), (0.1, 1))
    ]
    assert fits[0].intercept_ == pytest.approx(2e-16 * y.sum(), rel=1e-9)
    assert fits[1].intercept_ != fits[2].intercept_


@quietly
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("average", [False, True])
def test_the_perceptron_is_rosenblatts_rule(form, average):
    X, y = table()
    w, seen, mistakes = np.zeros(12), [], np.zeros(6)
    for epoch in range(6):
        for row, label in zip(np.c_[X, np.ones(len(X))], 1 * (y > 1), strict=True):
            error = label - (row @ w >= 0)
            w, mistakes[epoch] = w + 0.1 * error * row, mistakes[epoch] + (error != 0)
            seen.append(w)
    model = Perceptron(0.1, 6, shuffle=False, average=average).fit(form(X), y > 1)
    assert_allclose(weights(model), np.mean(seen, axis=0) if average else w, atol=1e-12)
    assert list(model.history_.mistakes) == list(mistakes)


def test_the_perceptron_on_iris():
    X, y = iris(0, 1)
    for model in (Perceptron(0.1, 10, shuffle=False), Perceptron()):
        assert (model.fit(X, y).history_.mistakes[-1], model.status_, model.score(X, y)) == (0, "converged", 1)
    with pytest.warns(TrainingWarning, match="no separation"):
        model = Perceptron().fit(*iris(1, 2))
    assert model.status_ == "not_separable"
    assert model.score(*iris(1, 2)) > 0.9


def test_adaline_on_iris():
    X, y = iris(0, 1)
    with pytest.warns(TrainingWarning, match="largest stable rate"):
        model = Adaline(0.1, 15).fit(X, y)
    A = np.c_[X, np.ones(100)]
    quoted = float(re.search(r"about ([\d.]+)", model.diagnosis_)[1])
    assert quoted == pytest.approx(100 / np.linalg.eigvalsh(A.T @ A)[-1], rel=0.01)
    assert model.status_ == "diverged"
    assert np.mean((model.decision_function(X) + 0.5 - (y == "versicolor")) ** 2) == model.history_.loss.min()
    with pytest.warns(TrainingWarning, match="% of what the optimum gains"):
        assert Adaline(0.0001, 15).fit(X, y).status_ == "too_slow"
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    model = Adaline(0.5, 20).fit(standardised, y)
    assert (model.status_, len(model.history_.loss), model.score(standardised, y)) == ("converged", 21, 1)


@quietly
def test_the_diagnosis_tells_the_troubles_apart():
    X, y = table(400, 3)
    edge = 400 / np.linalg.eigvalsh(np.c_[X, np.ones(400)].T @ np.c_[X, np.ones(400)])[-1]

    def fit(rate, batch=None, rows=X):
        return LinearRegression(solver=GradientDescent(rate, batch, 40, tol=None)).fit(rows, y)

    assert [fit(edge * share).status_ for share in (0.001, 0.5, 0.995, 1.01, 5)] == [
        "too_slow", "converged", "oscillating", "diverged", "diverged",
    ]  # fmt: skip
    assert [fit(rate, 1).status_ for rate in (1e-6, 1e-3, 0.15, 2)] == [
        "too_slow",
        "converged",
        "oscillating",
        "diverged",
    ]
    model = fit(1e-8, rows=pd.DataFrame(X * [5000, 1, 0.01], columns=["area", "rooms", "rate"]))
    assert "'area'" in model.diagnosis_
    assert "'rate'" in model.diagnosis_


def hard_table(kind):
    if kind == "flights":
        rows = flights()
        return rows[["dep_delay", "distance", "air_time", "hour", "sched_dep_time", "year"]].to_numpy(
            float
        ), rows.arr_delay
    if kind in ("housing.csv", "winequality-red.csv"):
        rows = pd.read_csv(shared(f"classic/{kind}"), sep=None, engine="python").dropna()
        return rows, rows.pop("quality" if "wine" in kind else "median_house_value")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 200 if "wide" in kind else 8))
    if "correlated" in kind:
        X = X[:, :1] + 1e-4 * X
    if kind == "late":
        X[:-20, 0] = 5
    y = (X - X[:, :1] * ("correlated" in kind)) @ rng.normal(size=X.shape[1])
    y += 0.3 * y.std() * rng.normal(size=6000)
    if "wild" in kind:
        X[::2000] *= 1e6
        y[7] = 500
    order = np.argsort(y) if kind == "sorted" else np.arange(6000)
    return X[order] * (np.geomspace(1e-6, 1e9, 8) if kind == "scales" else 1), y[order]


@pytest.mark.parametrize(
    "kind",
    ["flights", "housing.csv", "winequality-red.csv", "scales", "correlated", "wild", "sorted", "late",
     "wide correlated", "wide wild"],
)  # fmt: skip
def test_defaults_reach_the_least_squares_loss_on_raw_tables(kind):
    X, y = hard_table(kind)
    best = np.mean((LinearRegression().fit(X, y).predict(X) - y) ** 2)
    for variant in VARIANTS:
        model = LinearRegression(solver=variant).fit(X, y)
        assert np.mean((model.predict(X) - y) ** 2) <= 1.001 * best
        assert (model.status_, model.n_iter_ < 150) == ("converged", True)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 9), st.sampled_from(VARIANTS), st.integers(0, 4))
def test_the_automatic_rate_never_diverges(seed, rows, columns, variant, kind):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((rows, columns)) ** rng.integers(0, 4, columns) * 10.0 ** rng.integers(-30, 30, columns)
    y = np.abs(rng.standard_cauchy(rows)) * 10.0 ** rng.integers(-9, 9)
    names = ["LinearRegression", "LogisticRegression", "PoissonRegressor", "HuberRegressor", "Lasso"]
    model = getattr(steepest, names[kind])(solver=variant, max_iter=15)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", TrainingWarning)
        model.fit(sparse.csr_array(X) if seed % 4 == 0 else X, np.arange(rows) % 2 if kind == 1 else y)
    losses = model.history_.loss
    assert model.status_ != "diverged"
    assert np.isfinite(model.coef_).all()
    assert (np.diff(losses) <= 1e-9 * losses[0]).all()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "name", ["Lasso", "HuberRegressor", "QuantileRegressor", "PoissonRegressor", "LogisticRegression"]
)
def test_every_loss_descends_to_its_optimum(name, form, variant):
    X, y = table(2000, 6)
    X, y = form(X * [1, 100, 0.1, 1, 1, 1]), np.digitize(y, [0, 1, 2])
    model = getattr(steepest, name)(**{} if name == "LogisticRegression" else {"alpha": 0.01})
    best = model.fit(X, y).history_.loss[-1]
    assert model.set_params(solver=variant).fit(X, y).history_.loss[-1] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("scaled", [1, 100])
def test_the_hinge_loss_reaches_the_support_vector_machine(scaled):
    from sklearn.svm import SVC

    X, y = table(600, 5)
    signs = np.where(y > 1, 1, -1)

    def objective(model, unit):
        margins = signs * model.fit(X * unit, signs).decision_function(X * unit)
        return np.maximum(1 - margins, 0).mean() + 0.005 * np.sum((model.coef_ * unit) ** 2)

    best = objective(SVC(kernel="linear", C=1 / 6, tol=1e-8), 1)
    assert objective(steepest.SGDClassifier(alpha=0.01 * scaled**2), scaled) <= 1.001 * best


@quietly
def test_a_callback_sees_each_epoch_and_can_stop():
    seen = []
    solver = GradientDescent(0.01, 8, callback=lambda epoch, loss: seen.append(loss) or epoch == 3)
    assert list(LinearRegression(solver=solver).fit(*table()).history_.loss[1:]) == seen
    assert len(seen) == 3


def test_validation_stops_a_descent_that_overfits():
    X, _ = table(60, 40)
    solver = GradientDescent(0.02, 4, 500, tol=None, validation_fraction=0.3)
    model = LinearRegression(solver=solver).fit(X, np.random.default_rng(5).normal(size=60) + 1)
    best = model.history_.validation_loss.argmin()
    assert model.n_iter_ == best + 5 < 500
    assert_allclose(weights(model), model.history_.weights[best])


@pytest.mark.parametrize(
    "bad", [{"learning_rate": -1}, {"batch_size": 0}, {"epochs": 1.5}, {"momentum": 1}, {"learning_rate": "fast"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        GradientDescent(**bad)


@pytest.mark.filterwarnings("error")
def test_the_hinge_loss_stops_on_separable_classes():
    X, y = load_digits(return_X_y=True)
    model = steepest.SGDClassifier().fit(X, y == 0)
    assert (model.score(X, y == 0), model.n_iter_ < 100) == (1, True)


@quietly
def test_sgd_multiplies_each_rows_loss_by_its_weight():
    X, y = table(4000, 3)
    weight = np.random.default_rng(1).uniform(0, 9, len(y))
    best = exact_ridge(X[:200], y[:200], 0.5 * 200, weight[:200])
    model = steepest.SGDRegressor(alpha=0.5, tol=1e-9).fit(X[:200], y[:200], weight[:200])
    assert_allclose(weights_of(model), best, atol=1e-3)
    stream = steepest.SGDRegressor(alpha=0.5)
    for _ in range(5):
        stream.partial_fit(X, y, weight)
    assert_allclose(stream.coef_, steepest.Ridge(0.5 * len(y)).fit(X, y, weight).coef_, atol=0.05)

    w, A = np.zeros(4), np.c_[X, np.ones(len(y))]
    for row, label, own in zip(A, y, weight, strict=True):
        w -= 0.001 * (own * (row @ w - label) * row + 0.5 * w * [1, 1, 1, 0])
    by_hand = steepest.SGDRegressor(alpha=0.5, learning_rate="constant", eta0=0.001, max_iter=1, shuffle=False)
    assert_allclose(weights(clone(by_hand).fit(X, y, weight)), w)
    assert_allclose(weights(by_hand.partial_fit(X, y, weight)), w)


@pytest.mark.parametrize(
    ("estimator", "keyword", "advice"),
    [
        (
            steepest.LinearRegression,
            "learning_rate",
            "LinearRegression(solver=steepest.GradientDescent(learning_rate=2))",
        ),
        (steepest.LogisticRegression, "n_iter", "LogisticRegression(solver=steepest.GradientDescent(epochs=2))"),
        (steepest.Adaline, "eta", "Did you mean 'learning_rate'?"),
        (steepest.SGDRegressor, "epochs", "Did you mean 'max_iter'?"),
        (steepest.Ridge, "alhpa", "Did you mean 'alpha'?"),
        (steepest.Perceptron, "colour", "It takes learning_rate, epochs"),
    ],
)
def test_an_unknown_parameter_is_told_what_does_its_job(estimator, keyword, advice):
    for make, kind in ((estimator, TypeError), (estimator().set_params, ValueError)):
        with pytest.raises(steepest.InputError, match=f"has no parameter '{keyword}'") as caught:
            make(**{keyword: 2})
        assert isinstance(caught.value, kind) and advice in str(caught.value)


def test_batch_descent_says_when_it_preconditions():
    x, y = [[0], [1], [2], [3]], [1, 3, 4, 7]
    assert "preconditions" in steepest.LinearRegression(solver="batch").fit(x, y).diagnosis_
    assert "preconditions" not in steepest.LinearRegression(solver=steepest.GradientDescent(0.1)).fit(x, y).diagnosis_
