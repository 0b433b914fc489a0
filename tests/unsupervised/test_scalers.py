from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import preprocessing

from steepest import InputError, MinMaxScaler, PolynomialFeatures, StandardScaler


def table(rows=200, columns=5, seed=0):
    return np.random.default_rng(seed).normal(3, 2, (rows, columns))


def exact_variance(column):
    values = [Fraction(value) for value in column]
    mean = sum(values) / len(values)
    return float(sum((value - mean) ** 2 for value in values) / len(values))


FORMS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (33, 8), (50, 21), (100_003, 7)])
def test_scalers_follow_the_textbook_in_every_form(form, shape):
    X = table(*shape)
    given, many = FORMS[form](X), len(X) > 1
    for scaler, expected in (
        (StandardScaler(), (X - X.mean(0)) / (X.std(0) if many else 1)),
        (MinMaxScaler((-1, 3)), (X - X.min(0)) / (np.ptp(X, axis=0) if many else 1) * 4 - 1),
    ):
        scaled = scaler.fit_transform(given)
        np.testing.assert_allclose(scaled, expected, atol=1e-11)
        np.testing.assert_allclose(scaler.inverse_transform(scaled), X, atol=1e-11)


def test_offsets_cost_no_digits_in_one_fit_or_in_many():
    X = 1e9 + table(600, 2) * [1, 1e-3]
    streamed = StandardScaler()
    for part in np.array_split(X[np.argsort(X[:, 0])], 40):
        streamed.partial_fit(part)
    from_sparse = StandardScaler(with_mean=False).fit(sparse.csr_array(X))
    for scaler in (StandardScaler().fit(X), streamed, from_sparse):
        np.testing.assert_allclose(scaler.var_, [exact_variance(column) for column in X.T], rtol=1e-12)
    assert streamed.n_samples_seen_ == 600


def test_constant_columns_become_zero_and_tiny_ones_do_not():
    X = np.column_stack([np.full(100, 1e9 + 0.1), np.zeros(100), 1e-30 * np.arange(100)])
    for scaler in (StandardScaler(), MinMaxScaler()):
        scaled = scaler.fit_transform(X)
        assert not scaled[:, :2].any()
        assert np.ptp(scaled[:, 2]) >= 1


def test_a_weight_counts_as_copies():
    X, weights = table(), np.random.default_rng(1).integers(0, 4, 200)
    scaler, copies = StandardScaler().fit(X, sample_weight=weights), X.repeat(weights, axis=0)
    np.testing.assert_allclose([scaler.mean_, scaler.var_], [copies.mean(0), copies.var(0)])


def test_range_ends_are_exact_and_clip_holds():
    X = table(columns=40)
    scaler = MinMaxScaler(clip=True).partial_fit(X[:50]).partial_fit(X[50:])
    assert (scaler.set_params(clip=False).transform(X).max(0) == 1).all()
    assert scaler.set_params(clip=True).transform(X * 9).max() == 1


def test_float32_and_integers():
    X = table().astype(np.float32)
    for given in (X, np.asfortranarray(X)):
        scaled = StandardScaler().fit_transform(given)
        assert scaled.dtype == np.float32
        np.testing.assert_allclose(scaled, (X - X.mean(0)) / X.std(0), atol=1e-5)
    assert MinMaxScaler().fit_transform([[1], [3], [5]]).tolist() == [[0], [0.5], [1]]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_stays_sparse(kind):
    X = np.where(table() > 4, table(seed=1) ** 2, 0)
    for scaler, expected in ((StandardScaler(with_mean=False), X / X.std(0)), (MinMaxScaler(), X / X.max(0))):
        scaled = scaler.fit_transform(kind(X))
        assert type(scaled) is kind
        np.testing.assert_allclose(scaled.toarray(), expected)
    with pytest.raises(InputError, match="with_mean=False"):
        StandardScaler().fit(kind(X))
    with pytest.raises(InputError, match="would not stay zero"):
        MinMaxScaler().fit_transform(kind(-X))


def test_frames_keep_their_names_and_index():
    frame = pd.DataFrame(table(5, 2), columns=["a", "b"], index=list("vwxyz"))
    scaler = StandardScaler().set_output(transform="pandas").fit(frame)
    pd.testing.assert_frame_equal(scaler.transform(frame[["b", "a"]]), (frame - frame.mean()) / frame.std(ddof=0))
    with pytest.raises(InputError, match="'c' is a category"):
        scaler.fit(frame.assign(c="x"))


@pytest.mark.parametrize("degree", [1, 3, (2, 3), 0])
@pytest.mark.parametrize("interaction_only", [False, True])
def test_polynomials_are_their_powers_in_scikit_learns_order(degree, interaction_only):
    X, settings = table(70, 4), {"degree": degree, "interaction_only": interaction_only}
    ours, theirs = PolynomialFeatures(**settings).fit(X), preprocessing.PolynomialFeatures(**settings).fit(X)
    np.testing.assert_array_equal(ours.powers_, theirs.powers_)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    expected = (X[:, None] ** ours.powers_).prod(axis=2)
    np.testing.assert_allclose(ours.transform(X), expected)
    np.testing.assert_allclose(ours.transform(sparse.csr_array(X)).toarray(), expected)


def test_a_polynomial_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="the limit is"):
        PolynomialFeatures(9).fit(table(3, 100))
