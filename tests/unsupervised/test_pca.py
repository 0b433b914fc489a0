import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import decomposition

from steepest import PCA, InputError


def table(rows, columns, seed=0):
    rng, rank = np.random.default_rng(seed), min(columns, 12)
    signal = rng.normal(size=(rows, rank)) * 0.8 ** np.arange(rank) @ rng.normal(size=(rank, columns))
    return 2 + signal + 0.1 * rng.normal(size=(rows, columns))


def assert_is_the_svd(model, X, tolerance=1e-7):
    _, singular, vectors = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    count = min(model.n_components_, len(X) - 1)
    shares = singular**2 / (singular**2).sum()
    np.testing.assert_allclose(model.singular_values_[:count], singular[:count], rtol=tolerance)
    np.testing.assert_allclose(model.explained_variance_ratio_[:count], shares[:count], rtol=tolerance)
    np.testing.assert_allclose(np.abs(model.components_[:count] @ vectors[:count].T), np.eye(count), atol=1e-4)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(model.n_components_), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("rows", "columns", "wanted"),
    [(300, 7, None), (5, 9, None), (40, 300, None), (40, 700, 3), (700, 600, 5), (500, 450, 4), (30, 11_000, 0.9)],
)
def test_every_method_gives_the_singular_vectors(form, rows, columns, wanted):
    X = table(rows, columns)
    model = PCA(wanted).fit(form(X))
    assert_is_the_svd(model, X)
    np.testing.assert_allclose(model.transform(form(X)), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-8)


def test_a_flat_spectrum_is_all_but_captured_and_can_be_converged():
    X = np.random.default_rng(0).normal(size=(900, 600))
    converged = PCA(4, svd_solver="arpack").fit(X)
    assert_is_the_svd(converged, X)
    assert PCA(4).fit(X).explained_variance_.sum() > 0.995 * converged.explained_variance_.sum()


def test_signs_shares_and_likelihoods_are_scikit_learns():
    X = table(200, 9)
    ours, theirs = PCA(0.95, whiten=True).fit(X), decomposition.PCA(0.95, whiten=True).fit(X)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_)
    expected = stats.multivariate_normal(ours.mean_, ours.get_covariance()).logpdf(X)
    np.testing.assert_allclose(ours.score_samples(X), expected)


def test_a_component_that_the_user_flips_is_used():
    X = table(50, 3)
    model = PCA(2).fit(X)
    before = model.transform(X)
    model.components_[1] *= -1
    np.testing.assert_allclose(model.transform(X), before * [1, -1])


@pytest.mark.parametrize("seed", range(6))
def test_mle_finds_the_rank_that_scikit_learn_does(seed):
    X = table(60 + 40 * seed, 20, seed) + np.random.default_rng(9).normal(0, seed / 3, (60 + 40 * seed, 20))
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


def test_whitening_and_its_inverse():
    X = table(200, 6)
    model = PCA(whiten=True)
    white = model.fit_transform(X)
    np.testing.assert_allclose(np.cov(white.T), np.eye(6), atol=1e-9)
    np.testing.assert_allclose(model.inverse_transform(white), X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [5, 600])
def test_an_offset_changes_nothing(columns, form):
    far = table(700, columns) + 1e8
    model = PCA(3).fit(form(far))
    assert_is_the_svd(model, far - 1e8)
    np.testing.assert_allclose(model.transform(form(far)), PCA(3).fit_transform(far - 1e8), atol=1e-5)


def test_small_columns_keep_their_digits_beside_large_ones():
    X = table(60, 4) * [0.05, 5e8, 1, 1e4]
    with mpmath.workdps(60):
        centred = mpmath.matrix((X - X.mean(axis=0)).tolist())
        exact = sorted(map(float, mpmath.eigsy(centred.T * centred / 59, eigvals_only=True)), reverse=True)
    np.testing.assert_allclose(PCA().fit(X).explained_variance_, exact, rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_partial_fits_are_one_fit(form):
    X, model = table(300, 6) + 1e8, PCA(4)
    for part in np.split(X[np.argsort(X[:, 0])], [1, 3, 100]):
        model.partial_fit(form(part))
    assert_is_the_svd(model, X - 1e8, 1e-11)


def test_categories_are_their_one_hot_columns():
    frame = pd.DataFrame(table(90, 2), columns=["a", "b"]).assign(kind=list("xxyyyyyzz") * 10)
    assert_is_the_svd(PCA(3).fit(frame), pd.get_dummies(frame).to_numpy(float))


@pytest.mark.parametrize("wanted", [7, 0, 1.5, "many"])
def test_impossible_wishes_leave_the_model_as_it_was(wanted):
    X = table(50, 6)
    model = PCA(2).fit(X).set_params(n_components=wanted)
    for method in (model.fit, model.partial_fit):
        with pytest.raises(InputError, match="components"):
            method(X)
    assert (model.n_components_, model.n_samples_) == (2, 50)
