"""`status_` is true. The least objectives come from the benchmark's own solver, which shares no code with ours."""

import importlib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import steepest
from steepest import GradientDescent, TrainingWarning

pytestmark = pytest.mark.filterwarnings("error::steepest.TrainingWarning")


@pytest.fixture
def convergence(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.convergence")


@pytest.fixture
def excess(convergence):
    """Of a fit's objective over the least, as a share of that."""

    def of(model, X, y, weights=None):
        objective = convergence.objective_of(model, X, y, weights)
        return objective.value(model.coef_, model.intercept_, getattr(model, "scale_", 0)) / objective.least() - 1

    return of


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng


@pytest.mark.parametrize("share", range(4))
def test_every_estimator_on_every_shape_of_problem(convergence, share):
    trials = map(convergence.trial, range(share, 13 * 24, 4))
    assert [trial for trial in trials if trial.fault] == []


def test_the_reference_agrees_with_a_linear_programme(convergence):
    X, rng = table(50, 4)
    y, both = X[:, 0] + rng.standard_t(2, 50), np.c_[X, -X, np.ones(50), -np.ones(50), np.eye(50), -np.eye(50)]
    costs = np.repeat([0.05, 0, 0.8 / 50, 0.2 / 50], [8, 2, 50, 50])
    objective = convergence.objective_of(steepest.QuantileRegressor(quantile=0.8, alpha=0.05), X, y, None)
    assert objective.least() == pytest.approx(optimize.linprog(costs, A_eq=both, b_eq=y).fun, rel=1e-7)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "modified_huber"])
def test_a_margin_reaches_an_optimum_that_is_next_to_zero(excess, loss):
    X, _ = table(30, 80)
    model = steepest.SGDClassifier(loss).fit(X, y := (X[:, 1] > 0) * 1)
    assert model.status_ == "converged" and abs(excess(model, X, y)) < 1e-3


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("slope", [0, 2])
@pytest.mark.parametrize("level", [0, 0.1, 1e6])
def test_an_exact_huber_fit(solver, slope, level):
    X, _ = table(25, 2)
    model = steepest.HuberRegressor(alpha=0, solver=solver).fit(X, level + slope * X[:, 0])
    assert model.status_ == "converged"
    assert_allclose(model.coef_, [slope, 0], atol=1e-7 + 1e-12 * level)


def test_an_exact_huber_fit_keeps_its_scale_next_to_zero():
    for seed in range(150):
        X, rng = table(70, 11, seed)
        assert steepest.HuberRegressor(alpha=0).fit(X, 50 + X @ rng.normal(size=11)).scale_ < 1e-10


def test_huber_with_far_more_columns_than_rows(excess):
    X, rng = table(30, 400)
    model = steepest.HuberRegressor().fit(X, y := X[:, 0] + rng.normal(size=30))
    assert model.status_ == "converged" and abs(excess(model, X, y)) < 1e-6


@pytest.mark.parametrize("solver", ["auto", "batch", "sgd", GradientDescent(0.1)], ids=str)
def test_no_optimum_is_called_separable(solver):
    X, rng = table(80, 2)
    flagged, counts = np.c_[X, X[:, 0] > 1], rng.poisson(3, 80) * (X[:, 0] <= 1)
    for model, rows, y in [
        (steepest.LogisticRegression(C=np.inf), X, X[:, 0] > 0),
        (steepest.LogisticRegression(C=np.inf), X, np.digitize(X[:, 0], [-0.5, 0.5])),
        (steepest.LogisticRegression(C=np.inf), flagged, counts > 2),
        (steepest.PoissonRegressor(alpha=0), flagged, counts),
    ]:
        for _ in range(2):
            with pytest.warns(TrainingWarning, match="no optimum exists"):
                assert model.set_params(solver=solver, warm_start=True).fit(rows, y).status_ == "separable"


@pytest.mark.parametrize("form", ["dense", "sparse", "levels"])
def test_one_rare_level_without_events_among_many_rows(form):
    X, rng = table(30_000, 12)
    level = np.where(np.arange(len(X)) % 6000 == 7, 9, rng.integers(0, 9, len(X)))
    counts, flags = rng.poisson(np.exp(X[:, 0] / 2)), np.c_[X, np.eye(10)[level]]
    frame = pd.DataFrame(X).add_prefix("x").assign(level=level.astype(str))
    rows = {"dense": flags, "sparse": sparse.csr_array(flags), "levels": frame}[form]
    for model, y in [(steepest.LogisticRegression(C=np.inf), counts > 0), (steepest.PoissonRegressor(alpha=0), counts)]:
        assert model.fit(rows, y).status_ == "converged"
        with pytest.warns(TrainingWarning, match="no optimum exists"):
            assert model.fit(rows, y * (level != 9)).status_ == "separable"


def test_one_huge_cell_is_not_taken_for_separation():
    for seed in range(20):
        X, rng = table(25_000, 3, seed)
        y = np.digitize(X[:, 1] + rng.normal(size=len(X)), [-0.5, 0.5])
        X[9, 0] = 1e6
        assert steepest.LogisticRegression(C=np.inf).fit(X, y).status_ == "converged"


def test_errors_far_beyond_a_fixed_huber_zone(excess):
    X, rng = table(250, 10)
    model = steepest.SGDRegressor("huber").fit(X := X * 100, y := 80 * X[:, 0] + 1e4 * rng.normal(size=250))
    assert model.status_ == "converged" and abs(excess(model, X, y)) < 1e-3


@pytest.mark.parametrize("cell", [-1e6, 600, 1e5])
@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_one_huge_cell_among_many_rows(excess, power, cell):
    X, rng = table(40_000, 3)
    y = 1.0 + rng.poisson(np.exp(X[:, 0] + 0.3 * X[:, 1]))
    X[77, 1] = cell
    model = steepest.TweedieRegressor(power=power, alpha=0.01).fit(X, y)
    assert model.status_ == "converged" and abs(excess(model, X, y)) < 1e-8


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge", "modified_huber"])
def test_one_huge_cell_does_not_fool_or_stall_a_descent(excess, loss):
    for seed in range(12):
        X, rng = table(150, 1 + seed % 3, seed)
        y = (X[:, 0] + 0.1 * rng.normal(size=150) > 0) * 1
        X[0, -1] = (-1) ** seed * 3e6
        model = steepest.SGDClassifier(loss, alpha=0.01).fit(X, y)
        assert model.status_ == "converged" and abs(excess(model, X, y)) < 1e-3


def test_a_fixed_rate_that_explains_nearly_all_has_not_converged(excess):
    X, rng = table(200, 2)
    y = X @ [3, -2] + 0.05 * rng.normal(size=200)
    near, there = (steepest.LinearRegression(solver=GradientDescent(0.1, epochs=n)).fit(X, y) for n in (15, 200))
    assert near.status_ == "approximate" and excess(near, X, y) > 1
    assert there.status_ == "converged" and excess(there, X, y) < 1e-3


def test_a_loose_tol_and_early_stopping_say_so(excess):
    X, rng = table(300, 40)
    y = X[:, 0] + rng.normal(size=300)
    loose, early = steepest.SGDRegressor(tol=0.5).fit(X, y), steepest.SGDRegressor(early_stopping=True).fit(X, y)
    assert (loose.status_, early.status_) == ("approximate", "stopped_early")
    assert 1e-3 < excess(loose, X, y) < 0.5 and excess(early, X, y) > 1e-3


def test_a_perceptron_that_ran_out_of_epochs_does_not_blame_the_classes():
    X, _ = table(2000, 5)
    with pytest.warns(TrainingWarning, match="A line separates the classes"):
        assert steepest.Perceptron(epochs=5).fit(X, X.sum(axis=1) > 0).status_ == "too_slow"
    with pytest.warns(TrainingWarning, match="may overlap"):
        assert steepest.Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).status_ == "not_separable"


def test_a_hand_set_descent_is_told_its_real_trouble():
    warnings.simplefilter("ignore", steepest.TrainingWarning)
    X, y = steepest.examples.flats()

    def fitted(x, rate, batch=None):
        return steepest.LinearRegression(solver=steepest.GradientDescent(rate, batch, 30, tol=None)).fit(x, y)

    # Along a valley the jitter of batches is nothing beside the way that is left.
    assert {fitted(X, 1.7e-5, batch).status_ for batch in (None, 8, 1)} == {"too_slow"}
    scaled = (X - X.mean()) / X.std()
    assert (
        "0% of what the optimum gains over a constant prediction, though its loss has fallen"
        in fitted(scaled, 0.005).diagnosis_
    )
    wild = fitted(scaled, 0.5, 1)
    assert wild.history_.loss[-1] > 1000 * wild.history_.loss[0] and wild.status_ == "diverged"
    slow = steepest.Perceptron(learning_rate=1, epochs=5).fit(X, X[:, 0] > 70)
    assert slow.history_.mistakes[-1] > 10 and slow.status_ == "too_slow"
