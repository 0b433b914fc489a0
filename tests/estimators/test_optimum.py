"""Every loss and penalty reaches its optimum, judged by optimality conditions or a linear programme."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn import datasets, linear_model
from truth import flights, logistic_newton_step

import steepest
from steepest import InputError, LogisticRegression, TrainingWarning
from steepest.data.block import Block
from steepest.data.design import Design
from steepest.data.source import MemorySource
from steepest.objective.losses import Loss
from steepest.objective.penalty import Penalty
from steepest.objective.problem import Problem
from steepest.solvers import optimum
from steepest.solvers.result import Tolerance

pytestmark = pytest.mark.filterwarnings("error::steepest.TrainingWarning")


def awkward(rows, columns, seed=0, correlation=0.9):
    """Correlated columns of very different sizes, and a signal."""
    rng = np.random.default_rng(seed)
    X = (1 - correlation**2) ** 0.5 * rng.normal(size=(rows, columns)) + correlation * rng.normal(size=(rows, 1))
    z = X @ rng.normal(size=columns)
    return (X + 5 * rng.normal(size=columns)) * 10.0 ** rng.uniform(-2, 3, columns), 2 * z / z.std(), rng


def assert_stationary(X, slopes, coef, l1=0.0, l2=0.0, positive=False, within=2e-6):
    """The subgradient holds zero, in standardised columns. `slopes` are those of the mean loss."""
    X = X.toarray() if sparse.issparse(X) else X
    gradient = (X - X.mean(axis=0)).T @ slopes + l2 * coef
    at_zero = np.maximum((-gradient if positive else np.abs(gradient)) - l1, 0)
    spread = np.maximum(X.std(axis=0), 1e-3).reshape(-1, *[1] * (coef.ndim - 1))
    assert np.abs(np.where(coef == 0, at_zero, gradient + l1 * np.sign(coef)) / spread).max() < within
    assert np.abs(slopes.sum(axis=0)).max() < within


@pytest.mark.parametrize(
    ("rows", "columns"), [(60, 3), (3000, 40), (100_000, 12), (40_000, 150), (4000, 700), (80, 300)]
)
@pytest.mark.parametrize("seed", range(2))
def test_logistic(rows, columns, seed):
    X, z, rng = awkward(rows, columns, seed)
    y, weights = 1 * (z > rng.logistic(size=rows)), rng.random(rows) * 2 if seed else None
    assert logistic_newton_step(LogisticRegression().fit(X, y, weights), X, y, weights).max() < 1e-6


def test_raw_breast_cancer_converges():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    for C in (1.0, 1e4):
        assert logistic_newton_step(LogisticRegression(C=C).fit(X, y), X, y).max() < 1e-6


@pytest.mark.parametrize("hard", ["rare class", "rare column", "sorted", "wild rows"])
def test_logistic_where_a_sample_misleads(hard):
    X, z, rng = awkward(200_000, 6)
    y = 1 * (z - 11 * (hard == "rare class") > rng.logistic(size=len(z)))
    if hard == "rare column":
        X[:, 0] = np.arange(len(y)) % 40_000 == 7
    elif hard == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif hard == "wild rows":
        X[5::50_000] *= 1e4
    assert logistic_newton_step(LogisticRegression().fit(X, y), X, y).max() < 1e-6


@pytest.mark.parametrize(("rows", "columns", "classes"), [(150, 4, 3), (60_000, 10, 5), (3000, 400, 9)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_softmax(rows, columns, classes, l1_ratio):
    X, _, rng = awkward(rows, columns, correlation=0.5)
    y = (
        ((X - X.mean(axis=0)) / X.std(axis=0))[:, :4] @ rng.normal(size=(4, classes)) + rng.gumbel(size=(rows, classes))
    ).argmax(1)
    X = X if columns < 100 or not l1_ratio else X / X.std(axis=0)
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(X, y)
    chances = special.softmax(X @ model.coef_.T + model.intercept_, axis=1)
    assert_allclose(model.predict_proba(X), chances, atol=1e-10)
    slopes = (chances - np.eye(classes)[y]) / rows
    assert_stationary(X, slopes, model.coef_.T, 10 * l1_ratio / rows, 10 * (1 - l1_ratio) / rows)


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_without_a_penalty_say_so(classes):
    X, y = datasets.load_iris(return_X_y=True)
    with pytest.warns(TrainingWarning, match="separable"):
        model = LogisticRegression(penalty=None).fit(X[y < classes], y[y < classes])
    assert model.score(X[y == 0], y[y == 0]) == 1


@pytest.mark.parametrize(("rows", "columns"), [(100, 8), (20_000, 30), (3000, 400), (60, 900)])
@pytest.mark.parametrize(("l1_ratio", "positive"), [(1, False), (0.4, False), (1, True)])
@pytest.mark.parametrize("alpha", [0.3, 0.003])
def test_lasso_and_elastic_net(rows, columns, l1_ratio, positive, alpha):
    X, z, rng = awkward(rows, columns)
    y = z + rng.normal(size=rows)
    model = steepest.ElasticNet(alpha, l1_ratio=l1_ratio, positive=positive).fit(X, y)
    assert not positive or model.coef_.min() >= 0
    assert_stationary(X, (model.predict(X) - y) / rows, model.coef_, alpha * l1_ratio, alpha * (1 - l1_ratio), positive)


def test_non_negative_least_squares():
    X, z, _ = awkward(200, 10)
    model = steepest.LinearRegression(positive=True, fit_intercept=False).fit(X, z)
    assert_allclose(model.coef_, optimize.nnls(X, z)[0], rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("C", [0.3, 10])
def test_wide_sparse_logistic(l1_ratio, C):
    rng = np.random.default_rng(0)
    X = sparse.random_array((6000, 5000), density=0.004, rng=rng, format="csr")
    y = 1 * (X @ rng.normal(size=5000) > rng.logistic(size=6000))
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    slopes = (model.predict_proba(X)[:, 1] - y) / 6000
    assert_stationary(X, slopes, model.coef_[0], l1_ratio / C / 6000, (1 - l1_ratio) / C / 6000)


def test_millions_of_sparse_columns():
    rng = np.random.default_rng(0)
    X = sparse.csr_array((np.ones(20_000), rng.integers(0, 2_000_000, 20_000), np.arange(2001) * 10), (2000, 2_000_000))
    y = rng.normal(size=2000)
    model = steepest.Ridge().fit(X, y)
    assert_allclose(model.coef_, X.T @ (y - model.predict(X)), atol=2e-5)


@pytest.mark.parametrize(("rows", "columns"), [(50, 3), (2000, 30), (100_000, 8)])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_poisson(rows, columns, alpha):
    X, z, rng = awkward(rows, columns)
    y = rng.poisson(np.exp(z / 2 + 1))
    model = steepest.PoissonRegressor(alpha=alpha).fit(X, y)
    assert_stationary(X, (model.predict(X) - y) / rows, model.coef_, l2=alpha, within=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(30, 3), (2000, 30), (100_000, 8), (3000, 300)])
@pytest.mark.parametrize("epsilon", [1.1, 1.35, 3])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_huber(rows, columns, epsilon, unit):
    X, z, rng = awkward(rows, columns)
    y = (z + rng.standard_cauchy(rows)) * unit
    model = steepest.HuberRegressor(epsilon=epsilon).fit(X, y)
    clipped = np.clip((model.predict(X) - y) / model.scale_, -epsilon, epsilon)
    assert_stationary(X, 2 * clipped / rows, model.coef_, l2=2e-4 / rows, within=1e-5)
    assert np.mean(clipped**2) == pytest.approx(1, abs=1e-5)
    assert (model.outliers_ == (np.abs(clipped) == epsilon)).all()


def test_huber_when_most_rows_fit_exactly():
    X, z, _ = awkward(300, 4)
    y = z + 50 * (np.arange(300) % 10 == 0)
    assert_allclose(steepest.HuberRegressor().fit(X, y).predict(X), z, atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_quantile_matches_its_linear_programme(seed):
    rows, columns = [(25, 2), (400, 6), (150, 40), (20, 30)][seed % 4]
    X, z, rng = awkward(rows, columns, seed)
    y = (z + rng.standard_t(2, rows)) * 10.0 ** (seed % 5 - 2)
    y = np.round(y / y.std() * 2) if seed % 5 == 4 else y
    settings = {"quantile": [0.5, 0.9, 0.05][seed % 3], "alpha": [0, 0.01, 1][seed // 4], "fit_intercept": seed != 5}
    weights = rng.integers(0, 4, rows)

    def objective(model):
        errors = y - model.fit(X, y, weights).predict(X)
        pinball = np.maximum(model.quantile * errors, (model.quantile - 1) * errors)
        return np.average(pinball, weights=weights) + model.alpha * np.abs(model.coef_).sum()

    best = objective(linear_model.QuantileRegressor(**settings))
    assert objective(steepest.QuantileRegressor(**settings)) <= best * (1 + 1e-7) + 1e-10 * y.std()


@pytest.mark.parametrize("levels", [5, 300])
@pytest.mark.parametrize(
    "model",
    [steepest.LinearRegression(), steepest.Ridge(), steepest.Lasso(0.01), LogisticRegression(),
     steepest.PoissonRegressor(alpha=0.01), steepest.HuberRegressor(alpha=1.0)],
    ids=repr,
)  # fmt: skip
def test_categories_sparse_and_dense_forms_agree(model, levels):
    X, z, rng = awkward(5000, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=rng.choice(list("pqr"), 5000))
    frame["place"] = pd.Categorical(rng.integers(0, levels, 5000))
    y = rng.poisson(np.exp(z / 3 + (frame.kind == "q")))
    y = 1 * (y > 1) if isinstance(model, LogisticRegression) else y
    dense = pd.get_dummies(frame, dtype=float).to_numpy()
    expected = model.fit(dense, y).coef_ * dense.std(axis=0)
    for form in (frame, sparse.csc_array(dense)):
        assert_allclose(model.fit(form, y).coef_ * dense.std(axis=0), expected, atol=2e-6)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_flights_with_thousands_of_levels(alpha):
    table = flights().iloc[::4]
    X, y = table[["dep_delay", "distance", "carrier", "dest", "tailnum"]], table.arr_delay
    model = steepest.Ridge(alpha).fit(X, y)
    residuals, coef = y - model.predict(X), dict(zip(model.terms_, model.coef_, strict=True))
    for name in ("carrier", "dest", "tailnum"):
        sums = residuals.groupby(table[name]).sum()
        assert_allclose(sums, [alpha * coef[f"{name}={level}"] for level in sums.index], atol=2e-3)
    assert sum(value for term, value in coef.items() if term.startswith("dest=")) == pytest.approx(0, abs=1e-3)


def test_an_unseen_level_is_the_average_level():
    frame = pd.DataFrame({"kind": list("aabbbc")})
    model = steepest.LinearRegression().fit(frame, [1, 1, 2, 2, 2, 6])
    assert model.predict(pd.DataFrame({"kind": ["new", "c"]})) == pytest.approx([3, 6])


def test_class_weights_are_row_weights():
    X, z, rng = awkward(500, 3)
    y = np.where(z - 2 > rng.logistic(size=500), "yes", "no")
    weights = np.where(y == "yes", 250 / (y == "yes").sum(), 250 / (y == "no").sum())
    assert_allclose(
        LogisticRegression(class_weight="balanced").fit(X, y).coef_, LogisticRegression().fit(X, y, weights).coef_
    )


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (steepest.PoissonRegressor(), [1, -2, 3], None, "row 1 is -2"),
        (LogisticRegression(), [0.5, 1.5, 2.25], None, "continuous"),
        (LogisticRegression(), [1, 1, 1], None, "one class"),
        (LogisticRegression(), ["a", None, "b"], None, "missing value .* row 1"),
        (LogisticRegression(C=-1), [0, 1, 0], None, "C must be"),
        (steepest.Ridge(), [1, 2, 3], [1, 1, -1], "negative weight .* row 2"),
        (steepest.Lasso(solver="exact"), [1, 2, 3], None, "exact solver"),
        (steepest.QuantileRegressor(quantile=1), [1, 2, 3], None, "quantile must be"),
    ],
)
def test_bad_input_is_refused(model, y, weights, message):
    with pytest.raises(InputError, match=message):
        model.fit([[1.0], [2.0], [4.0]], y, weights)


@pytest.mark.parametrize("seed", range(6))
def test_collinear_columns_are_named_and_get_no_standard_error(seed):
    X, z, rng = awkward(3000, 4, seed)
    X = np.c_[X, X[:, 1], np.full(3000, 0.3)]
    model = LogisticRegression(penalty=None).fit(X, z > rng.logistic(size=3000))
    assert model.collinear_ == [["x1", "x4"], ["x5"]]
    assert model.coef_[0, 1] == pytest.approx(model.coef_[0, 4])
    assert list(np.isnan(model.summary().std_error[1:])) == [False, True, False, False, True, True]


@pytest.mark.parametrize("model", [steepest.QuantileRegressor(alpha=0), steepest.HuberRegressor(alpha=0)], ids=repr)
def test_an_exact_fit_ends_at_once(model):
    X, z, _ = awkward(600, 4)
    assert_allclose(model.fit(X, z).predict(X), z, atol=1e-9)
    assert model.n_iter_ < 50


def test_a_tiny_lasso_penalty_on_wide_data_interpolates_with_the_least_l1_norm():
    X, z, _ = awkward(30, 300)
    X, z = X - X.mean(axis=0), z - z.mean()
    least = optimize.linprog(np.ones(600), A_eq=np.c_[X, -X][1:], b_eq=z[1:]).fun
    assert np.abs(steepest.Lasso(1e-6).fit(X, z).coef_).sum() == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_huber_with_few_rows_for_each_column(seed):
    rows, columns = [(8, 3), (30, 20)][seed % 2]
    X, z, rng = awkward(rows, columns, seed)
    y = z + rng.normal(size=rows)
    model = steepest.HuberRegressor(alpha=0).fit(X, y)
    size = np.abs(model.predict(X) - y) / model.scale_
    value = model.scale_ * (1 + np.where(size <= 1.35, size**2, 2.7 * size - 1.35**2)).sum()
    # Any u with X'u = 0, |u| <= 2 epsilon and |u|^2 <= 4 rows bounds the optimum from below by u'y.
    A = np.c_[np.ones(rows), (X - X.mean(axis=0)) / X.std(axis=0)]
    limits = [{"type": "eq", "fun": lambda u: A.T @ u}, {"type": "ineq", "fun": lambda u: 4 * rows - u @ u}]
    dual = optimize.minimize(
        lambda u: -u @ y, np.zeros(rows), jac=lambda u: -y, bounds=[(-2.7, 2.7)] * rows, constraints=limits, tol=1e-12
    )
    assert value == pytest.approx(-dual.fun, rel=2e-7)


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_unused_sparse_columns_change_nothing(solver):
    X, z, rng = awkward(300, 6)
    y, places = np.digitize(z + rng.normal(size=300), [-1, 1]), np.array([3, 4, 900, 70_000, 70_001, 99_998])
    hashed = sparse.csr_array((X.ravel(), np.tile(places, 300), np.arange(301) * 6), (300, 100_000))
    model, plain = (LogisticRegression(solver=solver, warm_start=True) for _ in range(2))
    assert_allclose(model.fit(hashed, y).coef_[:, places], plain.fit(sparse.csr_array(X), y).coef_, atol=1e-6)
    assert np.count_nonzero(model.fit(hashed, y).partial_fit(hashed, y).coef_) == 18


@pytest.mark.parametrize("columns", [8, 300])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("l1", [0.0, 0.002])
def test_each_weight_keeps_within_bounds_of_its_own(columns, loss, l1):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(1000, columns)) + 0.5 * rng.normal(size=(1000, 1))
    y = 1.0 * (X @ rng.normal(size=columns) > rng.logistic(size=1000))
    bounds = rng.choice([0, 0.02, np.inf], (2, 1 + columns)) * [[-1], [1]]
    bounds[:, 0], penalised = (-np.inf, np.inf), np.arange(1 + columns) > 0
    penalty = Penalty(1e-3 * penalised, l1 * penalised if l1 else None, bounds)
    problem = Problem(MemorySource.of(Block(1000, X, labels=y)), Design.unshifted(columns), Loss.named(loss), penalty)
    (w,) = optimum.solve(problem, None, Tolerance()).weights
    z = w[0] + X @ w[1:]
    gradient = np.c_[np.ones(1000), X].T @ (2 * (z - y) if loss == "squared" else special.expit(z) - y) / 1000
    moved = w - gradient - 1e-3 * penalised * w
    # The optimum is where a proximal gradient step stands still.
    assert_allclose((np.sign(moved) * np.maximum(np.abs(moved) - l1 * penalised, 0)).clip(*bounds), w, atol=1e-6)
    assert (np.abs(w) == 0.02).any() and (bounds[0] <= w).all() and (w <= bounds[1]).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_softmax_too_large_for_its_hessian(intercept, form):
    rng = np.random.default_rng(0)
    y = rng.choice(25, 2500, p=(shares := 1 / np.arange(1, 26) ** 1.5) / shares.sum())
    X = (rng.normal(size=(2500, 130)) + 0.3 * rng.normal(size=(25, 130))[y]) / np.arange(1, 131) ** 0.5
    X = X @ np.linalg.qr(rng.normal(size=(130, 130)))[0]
    X[:, 0], X[1:, 1] = 0, 0
    model = LogisticRegression(fit_intercept=intercept).fit(form(X), y)
    slopes = (model.predict_proba(form(X)) - np.eye(25)[y]) / 2500
    assert np.abs(X.T @ slopes + model.coef_.T / 2500).max() < 1e-7 > np.abs(slopes.sum(axis=0)).max() * intercept
    assert model.n_iter_[0] < (40 if form is np.asarray else 150)


@pytest.mark.parametrize("hard", ["no", "twins", "huge", "tiny"])
def test_a_large_float32_table_keeps_six_digits(hard):
    rng = np.random.default_rng(0)
    X = rng.normal(7, 1, (11_000, 440))
    X[:, 0] = {"twins": X[:, 1] + 1e-3 * X[:, 0], "huge": 1e25 * X[:, 0], "tiny": 1e-24 * X[:, 0]}.get(hard, X[:, 0])
    X, y = X.astype(np.float32), X[:, 1:4] + rng.normal(size=(11_000, 3))
    units = X.std(axis=0, dtype=float)
    exact = np.linalg.lstsq((X - X.mean(axis=0, dtype=float)) / units, y)[0]
    assert np.abs(steepest.LinearRegression().fit(X, y).coef_ * units - exact.T).max() < 1e-6 * np.abs(exact).max()
