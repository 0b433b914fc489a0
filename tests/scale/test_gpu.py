"""CuPy arrays give the results that the same numbers give on the CPU, or in exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import steepest as st
from steepest.errors import InputError
from steepest.kernels import passes, precise
from steepest.kernels.block import Block
from steepest.kernels.design import Design
from steepest.kernels.device.block import DeviceBlock
from steepest.kernels.losses import ROW_LOSSES, Loss
from steepest.kernels.passes import Products

cupy = pytest.importorskip("cupy", reason="needs a GPU and steepest[gpu]")
if not cupy.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)


def problem(rows, columns, order="C", kind="float64"):
    random = np.random.default_rng(rows + columns)
    X = random.normal(size=(rows, columns))
    signal = X @ random.normal(size=columns) / np.sqrt(columns) + random.normal(size=rows)
    return np.asarray(X * 3 + 20, kind, order), signal, random.integers(0, 3, rows) / 2


def assert_close(found, wanted, tolerance=1e-12):
    assert np.shape(found) == np.shape(wanted)
    assert_allclose(cupy.asnumpy(found), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def assert_same_sums(found, wanted):
    for name in ("value", "gradient", "head", "moments", "leverage"):
        if getattr(wanted, name) is not None:
            assert_close(getattr(found, name), getattr(wanted, name))


@pytest.mark.parametrize(
    ("rows", "columns", "order", "kind"),
    [
        (1, 1, "C", "float64"),
        (70_001, 3, "F", "int32"),
        (50_003, 30, "C", "float32"),
        (20_001, 101, "C", "float64"),
        (9001, 157, "F", "float64"),
        (5003, 300, "F", "float32"),
        (2001, 700, "C", "float64"),
    ],
)
def test_every_pass_matches_the_cpu(rows, columns, order, kind):
    X, signal, weights = problem(rows, columns, order, kind)
    classes, design = np.digitize(signal, [-1, 0, 1]), Design(np.full(columns, 19.7))
    here = Block(rows, X, labels=classes, weights=weights + 0.5)
    there = DeviceBlock(rows, cupy.asarray(X), labels=classes, weights=weights + 0.5)
    model = np.random.default_rng(0).normal(size=(14, design.width)) / design.width
    assert_close(passes.predict(there, design, model), passes.predict(here, design, model))
    assert_array_equal(passes.extremes(there, design), passes.extremes(here, design))
    everything, shift = Products.full(design, 1)._replace(moments=True), np.array([1.5])
    assert_same_sums(*(passes.add_up(own, design, everything, shift) for own in (there, here)))
    softmax = Loss("softmax", outputs=4)
    for loss, products in [
        (Loss("logistic", event=2), Products.full(design)),
        (softmax, Products.full(design, curves=10)),
        (softmax, Products(moments=True, curves=4)),
    ]:
        arguments = design, loss, model[: loss.outputs], products
        assert_same_sums(passes.evaluate(there, *arguments), passes.evaluate(here, *arguments))
    pair = model[:1], model[1:2] * 1e-17
    for work, more in [(precise.gram, ()), (precise.residual_products, (pair,))]:
        found, wanted = (work(own, design, shift, *more) for own in (there, here))
        assert np.abs((found[0] - wanted[0]) + (found[1] - wanted[1])).max() <= 1e-26 * np.abs(wanted[0]).max()


@pytest.mark.parametrize("name", ROW_LOSSES)
def test_every_loss_matches_its_numpy_form(name):
    X, signal, _ = problem(1000, 2)
    y, design, model = (signal > 0) * 1.0, Design(np.full(2, 20.0)), np.array([[0.1, 0.3, -0.2]])
    features = np.c_[np.ones(1000), X - 20]
    value, slope, curve = ROW_LOSSES[name](features @ model[0], y, 0.4, 0.7)
    block = DeviceBlock(1000, cupy.asarray(X), labels=y)
    sums = passes.evaluate(block, design, Loss(name, 0.4, 0.7), model, Products.full(design))
    assert_close(sums.value, value.sum())
    assert_close(sums.gradient[0], slope @ features)
    assert_close(sums.head[0], (features.T * curve) @ features)


def test_products_without_matrix_units(monkeypatch):
    monkeypatch.setattr("steepest.kernels.device.launch.has_matrix_units", lambda X: False)
    X, design = problem(3001, 40)[0], Design(np.full(40, 20.0))
    features = np.c_[np.ones(len(X)), X - 20]
    sums = passes.add_up(DeviceBlock(len(X), cupy.asarray(X)), design, Products.full(design))
    assert_close(sums.head[0], features.T @ features)


@pytest.mark.parametrize(("order", "kind"), [("C", "float64"), ("F", "float32")])
@pytest.mark.parametrize(
    ("estimator", "labels", "tolerance"),
    [
        (st.LinearRegression(), lambda signal: signal, 1e-11),
        (st.Ridge(5.0, fit_intercept=False), lambda signal: np.c_[signal, signal**2], 1e-11),
        (st.Lasso(0.1), lambda signal: signal, 1e-6),
        (st.HuberRegressor(), lambda signal: signal, 1e-5),
        (st.PoissonRegressor(), lambda signal: np.rint(np.exp(signal / 2)), 1e-5),
        (st.LogisticRegression(class_weight="balanced"), lambda signal: np.where(signal > 1, 7, -1), 1e-5),
        (st.LogisticRegression(), lambda signal: np.digitize(signal, [-1, 1]) * 2.0, 1e-5),
    ],
)
def test_models_match_the_cpu(estimator, labels, tolerance, order, kind):
    X, signal, weights = problem(60_000, 12, order, kind)
    y, rows = labels(signal), cupy.asarray(X)
    wanted = clone(estimator).fit(X, y, weights)
    found = clone(estimator).fit(rows, cupy.asarray(y), cupy.asarray(weights))
    assert found.status_ == "converged"
    assert_close(found.coef_, wanted.coef_, tolerance)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(found, method):
            result = getattr(found, method)(rows)
            assert isinstance(result, cupy.ndarray)
            assert_close(result, getattr(found, method)(X))
    assert found.score(rows, cupy.asarray(y)) == pytest.approx(wanted.score(X, y), abs=1e-4)


def test_views_and_labels_that_are_not_on_the_gpu():
    X, signal, weights = problem(4000, 12)
    y = np.where(signal > 0, "yes", "no")
    wanted = st.LogisticRegression().fit(X[::-2, 1::3], y[::2], weights[::2])
    rows = cupy.asarray(X)[::-2, 1::3]
    found = st.LogisticRegression().fit(rows, y[::2], weights[::2])
    assert_close(found.coef_, wanted.coef_, 1e-6)
    assert_array_equal(found.predict(rows), wanted.predict(X[::-2, 1::3]))


@pytest.mark.parametrize("degree", [3, 5, 7])
def test_ill_conditioned_columns_keep_their_digits(degree):
    """Whole numbers small enough to be exact, with residuals that no weights can explain."""
    x = np.repeat(np.arange(20, 45), 4000)
    X, exact = x[:, None] ** np.arange(1, degree + 1), 3 - np.arange(degree) % 5
    y = X @ exact + 11 + np.tile([1000, -1000], len(x) // 2)
    found = st.LinearRegression().fit(cupy.asarray(X, np.float64), cupy.asarray(y, np.float64))
    assert_allclose([found.intercept_, *found.coef_], [11, *exact], rtol=1e-9, atol=1e-9)


def test_collinear_columns_and_partial_fit():
    X, y, _ = problem(50_000, 12)
    X[:, 3], X[:, 5] = X[:, 0] - X[:, 1], 4.0
    wanted, rows = st.LinearRegression().fit(X, y), cupy.asarray(X)
    in_halves = st.LinearRegression().partial_fit(rows[:20_000], y[:20_000]).partial_fit(rows[20_000:], y[20_000:])
    for found in (st.LinearRegression().fit(rows, y), in_halves):
        assert found.collinear_ == wanted.collinear_ == [["x0", "x1", "x3"], ["x5"]]
        assert_close(found.coef_, wanted.coef_, 1e-10)


@pytest.mark.parametrize(("order", "kind"), [("C", "float32"), ("F", "float64")])
@pytest.mark.parametrize("scaler", [st.StandardScaler(), st.MinMaxScaler((-1, 2), clip=True)])
def test_scalers_match_the_cpu(scaler, order, kind):
    X = problem(30_001, 12, order, kind)[0]
    wanted, rows = clone(scaler).fit(X[:500]).transform(X), cupy.asarray(X)
    found = clone(scaler).fit(rows[:500]).transform(rows)
    assert isinstance(found, cupy.ndarray)
    assert found.dtype == kind
    assert_close(found, wanted, 1e-6 if kind == "float32" else 1e-13)
    assert_close(scaler.inverse_transform(scaler.fit_transform(rows)), X, 1e-6)


def test_bad_values_and_work_that_needs_the_cpu_are_named():
    X, y, _ = problem(60_000, 12)
    rows, bad = cupy.asarray(X), cupy.asarray(X)
    bad[41_234, 7] = np.nan
    for estimator in (st.Ridge(), st.LogisticRegression(), st.StandardScaler(), st.MinMaxScaler()):
        with pytest.raises(InputError, match=r"Column 7 has a missing value \(NaN\) in row 41234"):
            estimator.fit(bad, y > 0)
        estimator.fit(rows, y > 0)
        with pytest.raises(InputError, match="Column 7 has a missing value"):
            getattr(estimator, "predict", getattr(estimator, "transform", None))(bad)
    for estimator in (st.SGDRegressor(), st.RidgeCV(), st.Ridge(degree=2)):
        with pytest.raises(InputError, match=r"GPU.*X\.get\(\)"):
            estimator.fit(rows, y)
