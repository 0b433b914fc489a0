import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.preprocessing import PolynomialFeatures
from truth import NIST_DEGREES, digits, exact_ridge, nist, weights_of

from steepest import InputError, LinearRegression, Ridge


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows) + 3


@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_certified_values(name):
    X, y, parameters, estimates, errors = nist(name)
    model = LinearRegression(**parameters).fit(X, y)
    assert digits(weights_of(model), estimates) >= 13
    assert digits(model.summary().std_error, errors) >= 10


@pytest.mark.parametrize("name", NIST_DEGREES)
@pytest.mark.parametrize("rows", [30_000, 2_000_000])
def test_nist_repeated_and_shuffled(name, rows):
    X, y, parameters, estimates, _ = nist(name)
    order = np.random.default_rng(0).permutation(len(y) * (rows // len(y))) % len(y)
    assert digits(weights_of(LinearRegression(**parameters).fit(X[order], y[order])), estimates) >= 10.5


@pytest.mark.parametrize("name", NIST_DEGREES)
@pytest.mark.parametrize(("copies", "chunk"), [(1, 1), (1, 7), (3000, 20_000)])
def test_nist_in_chunks(name, copies, chunk):
    X, y, parameters, estimates, _ = nist(name)
    X, y, model = np.repeat(X, copies, axis=0), np.repeat(y, copies), LinearRegression(**parameters)
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
    assert digits(weights_of(model), estimates) >= (12 if copies == 1 else 10)


@pytest.mark.parametrize("copies", [1, 500])
def test_filip_with_powers_already_rounded(copies):
    X, y, _, estimates, _ = nist("Filip")
    powers = X ** np.arange(1, 11)
    model = LinearRegression().fit(np.tile(powers, (copies, 1)), np.tile(y, copies))
    assert digits(weights_of(model), exact_ridge(powers, y)) >= 11
    assert digits(weights_of(model), estimates) >= 7


@pytest.mark.parametrize("rows", [300, 100_000])
def test_a_tiny_column_beside_a_huge_one_and_unix_times(rows):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(5e8, 1e8, rows), rng.normal(0.05, 0.01, rows), 1.7e9 + 60 * rng.random(rows)]
    y = 1e-8 * X[:, 0] + 150 * X[:, 1] + 0.5 * (X[:, 2] - 1.7e9)
    model = LinearRegression().fit(X, y)
    assert_allclose(model.coef_, [1e-8, 150, 0.5], rtol=1e-11)
    assert_allclose(model.predict(X), y, rtol=1e-12)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([12, 40]), st.booleans(), st.booleans(), st.sampled_from([0, 0.5]))
def test_against_exact_arithmetic(seed, rows, weighted, intercept, alpha):
    rng = np.random.default_rng(seed)
    X, y = table(rows, 4, seed)
    X = (X + 10.0 ** rng.integers(-1, 7, 4)) * 10.0 ** rng.integers(-8, 9, 4)
    weights = rng.random(rows) * 3 if weighted else None
    truth = exact_ridge(X, y, alpha, weights, intercept)
    assert_allclose(weights_of(Ridge(alpha, fit_intercept=intercept).fit(X, y, weights)), truth, rtol=1e-12)
    shares = (np.ones(rows) if weights is None else weights) / 512
    large = Ridge(alpha, fit_intercept=intercept).fit(np.tile(X, (512, 1)), np.tile(y, 512), np.tile(shares, 512))
    assert_allclose(weights_of(large), truth, rtol=1e-9)


@pytest.mark.parametrize(("rows", "degree"), [(50, 1), (40_000, 1), (200, 3), (40_000, 3)])
def test_units_and_offsets_change_no_prediction(rows, degree):
    X, y = table(rows, 3)
    X = np.round(X * 64) / 64
    moved = X * [2.0**-40, 1, 2.0**30] + [0, 1.7e9, -(2.0**50)]
    expected = LinearRegression(degree=degree).fit(X, y).predict(X)
    assert_allclose(LinearRegression(degree=degree).fit(moved, y).predict(moved), expected, atol=1e-10)


@pytest.mark.parametrize("rows", [30, 20_000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_collinear_columns_get_the_least_norm_fit_and_are_named(rows, dtype):
    X, y = table(rows, 3)
    full = np.c_[X, X[:, 0] + 2 * X[:, 1], np.full(rows, 0.1)]
    model = LinearRegression().fit(pd.DataFrame(full.astype(dtype), columns=list("abcde")), y)
    expected = np.linalg.pinv(full - full.mean(axis=0), 1e-10) @ (y - y.mean())
    assert_allclose(model.coef_, expected, atol=1e-11 if dtype is np.float64 else 1e-5)
    assert model.collinear_ == [["a", "b", "d"], ["e"]]
    assert "a, b, d" in model.diagnosis_
    assert model.rank_ == 3


def test_a_tiny_column_does_not_upset_the_least_norm_fit():
    X, y = table(20_000, 2)
    model = LinearRegression().fit(np.c_[X[:, 0] * 1e9, X[:, 0] * 1e9, X[:, 1] * 1e-7], y)
    first, second = LinearRegression().fit(X, y).coef_
    assert_allclose(model.coef_, [first / 2e9, first / 2e9, second * 1e7], rtol=1e-11)


@pytest.mark.parametrize(("rows", "columns"), [(5, 12), (40, 90), (30, 400), (50, 3000)])
@pytest.mark.parametrize("alpha", [0, 2.0])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_more_columns_than_rows(rows, columns, alpha, form):
    X, y = table(rows, columns)
    X[1] = X[0]
    centred = X - X.mean(axis=0)
    expected = centred.T @ np.linalg.pinv(centred @ centred.T + alpha * np.eye(rows), 1e-11) @ (y - y.mean())
    assert_allclose(Ridge(alpha).fit(form(X), y).coef_, expected, atol=1e-9)


def test_many_columns_iterate_to_the_same_optimum():
    X, y = table(4000, 2600)
    auto, exact = Ridge(5.0).fit(X, y), Ridge(5.0, solver="exact").fit(X, y)
    assert (auto.solver_, exact.solver_) == ("newton", "exact")
    assert_allclose(auto.coef_, exact.coef_, atol=1e-6 * y.std())


@pytest.mark.parametrize("rows", [40, 30_000])
def test_several_targets_are_separate_fits(rows):
    X, y = table(rows, 5)
    Y = np.c_[y, y**2, -y]
    model = Ridge().fit(X, Y)
    assert model.predict(X).shape == Y.shape
    for target, labels in enumerate(Y.T):
        assert_allclose(model.coef_[target], Ridge().fit(X, labels).coef_, rtol=1e-11)


@pytest.mark.parametrize("alpha", [0, 1.0])
@pytest.mark.parametrize("offset", [0, 30])
def test_degree_orders_its_coefficients_as_polynomial_features(alpha, offset):
    X, y = table(60, 3)
    X = np.round(X * 32) / 32 + offset
    terms = PolynomialFeatures(3, include_bias=False).fit(X)
    model = Ridge(alpha, degree=3).fit(X, y)
    assert_allclose(weights_of(model), exact_ridge(terms.transform(X), y, alpha), rtol=1e-11)
    assert list(model.terms_) == list(terms.get_feature_names_out())


def test_partial_fit_follows_a_stream_that_drifts_and_gains_levels():
    X, y = table(60_000, 3)
    frame = pd.DataFrame(X + [0, 1e7, 0] * (np.arange(60_000) > 100)[:, None], columns=list("abc"))
    frame["kind"] = np.repeat(list("pqr"), 20_000)
    model = LinearRegression()
    for rows in np.split(np.arange(60_000), [3, 100, 25_000]):
        model.partial_fit(frame.iloc[rows], y[rows])
    assert_allclose(weights_of(model), weights_of(LinearRegression().fit(frame, y)), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("order", "CF")
def test_a_large_table_is_not_copied(order):
    X, y = table(400_000, 25)
    X = np.asarray(X, np.float32, order)
    LinearRegression().fit(X, y)
    tracemalloc.start()
    LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * X.nbytes


@pytest.mark.parametrize(("scale", "message"), [(1e200, "too large"), (1e-200, "too little")])
def test_magnitudes_that_cannot_be_squared_are_refused(scale, message):
    X, y = table(50, 2)
    with pytest.raises(InputError, match=message):
        LinearRegression().fit(X * [1, scale], y)


def test_a_degree_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(InputError, match="96,560,645 terms.*limit is 50,000"):
        Ridge(degree=5).fit(*table(10, 100))


def test_coefficients_set_by_hand_are_used():
    X, y = table(50, 2)
    model = LinearRegression().fit(X, y)
    model.coef_[0], model.intercept_ = 0.0, 7.0
    assert_allclose(model.predict(X), X[:, 1] * model.coef_[1] + 7)


@pytest.mark.parametrize("rows", [200, 50_000])
def test_a_float32_column_does_not_coarsen_the_others(rows):
    X, _ = table(rows, 2)
    steps = np.float32(4e6 + np.arange(rows) % 3)
    frame = pd.DataFrame({"a": np.float32(X[:, 0]), "time": 1.7e9 + 10 * X[:, 1], "step": steps})
    y = 2.0 * frame.a.astype(float) + 0.5 * (frame.time - 1.7e9) + (steps - 4e6)
    assert_allclose(LinearRegression().fit(frame, y).coef_, [2, 0.5, 1], rtol=1e-10)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("fitted_on", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("asked_of", [np.asarray, sparse.csr_array])
def test_intervals_for_dense_and_sparse_rows(degree, fitted_on, asked_of):
    rng = np.random.default_rng(0)
    x, y = rng.normal(20, 1, (40, 1)), rng.normal(size=40)
    A = (x - 20) ** np.arange(degree + 1)
    hat, freedom = A @ np.linalg.pinv(A), 39 - degree
    margin = stats.t.ppf(0.975, freedom) * np.sqrt(((y - hat @ y) ** 2).sum() / freedom * (1 + hat.diagonal()))
    found = LinearRegression(degree=degree).fit(fitted_on(x), y).predict_interval(asked_of(x))
    assert_allclose(found, np.c_[hat @ y - margin, hat @ y + margin], atol=1e-6)


@pytest.mark.parametrize("rows", [20, 200, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_a_higher_degree_never_fits_a_skewed_column_worse(rows, seed):
    random = np.random.default_rng(seed)
    x, y = np.exp(2 * random.normal(size=(rows, 1))).round(1 + 9 * (seed % 2)), random.normal(size=rows)
    losses = [np.mean((LinearRegression(degree=own).fit(x, y).predict(x) - y) ** 2) for own in range(1, 21)]
    assert (losses - np.minimum.accumulate(losses)).max() < 0.01 * y.var()
