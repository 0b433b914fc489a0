"""Wide lassos, their paths and their duality gaps, judged by the optimality conditions and by exact arithmetic."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import steepest
from benchmarks import convergence
from steepest import ElasticNet, InputError, Lasso, enet_path, lasso_path

pytestmark = pytest.mark.filterwarnings("error::steepest.TrainingWarning")


def neighbours(rows, columns, seed=0):
    """Each column is correlated with the one before."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    for j in range(1, columns):
        X[:, j] = 0.7 * X[:, j - 1] + 0.7 * X[:, j]
    return X, X[:, :: columns // 8].sum(axis=1) + rng.normal(size=rows)


def violation(X, y, coef, alpha, l1_ratio, intercept=0.0, weights=None, positive=False):
    """Of the optimality conditions, as a share of alpha."""
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    gradient = X.T @ (shares * (X @ coef + intercept - y)) + alpha * (1 - l1_ratio) * coef
    at_zero = np.maximum((-gradient if positive else np.abs(gradient)) - alpha * l1_ratio, 0)
    return np.abs(np.where(coef == 0, at_zero, gradient + alpha * l1_ratio * np.sign(coef))).max() / alpha


def objective(X, y, coef, intercept, alpha, l1_ratio):
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef @ coef) / 2
    return np.mean((X @ coef + intercept - y) ** 2) / 2 + alpha * penalty


@pytest.mark.parametrize("seed", range(24))
def test_a_wide_fit_is_optimal_whatever_its_form(seed):
    rng = np.random.default_rng(seed)
    X, y = neighbours(*[(30, 400), (300, 700), (700, 1500)][seed % 3], seed)
    X[:, 5], X[:, 9], X[:, 11] = X[:, 0], 3.0, X[:, 11] + 1e4
    X = X.astype(np.float32).astype(float)
    form = [np.asarray, np.asfortranarray, pd.DataFrame, np.float32][seed % 4]
    alpha, l1_ratio, positive = rng.choice([0.3, 0.03, 0.004]), rng.choice([1, 0.5, 0.05]), seed % 5 == 0
    weights = rng.integers(0, 3, len(y)).astype(float) if seed % 2 else None
    model = ElasticNet(alpha, l1_ratio=l1_ratio, positive=positive).fit(form(X), y, weights)
    X[:, 11] -= 1e4
    intercept = model.intercept_ + 1e4 * model.coef_[11]
    assert violation(X, y, model.coef_, alpha, l1_ratio, intercept, weights, positive) < 1e-4
    assert 0 <= model.dual_gap_ < 1e-4 * model.history_.loss[-1]


@pytest.mark.parametrize("spread", [1e-2, 1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_nearly_constant_columns_of_every_size(spread, l1_ratio):
    rng = np.random.default_rng(3)
    X, y = (1 + spread * rng.normal(size=(5, 60))) * np.geomspace(1e-3, 1e7, 60), rng.normal(size=5)
    model = ElasticNet(2e-5, l1_ratio=l1_ratio, fit_intercept=False).fit(X, y)
    assert model.status_ == "converged" and model.n_iter_ < 50
    with mpmath.workdps(70):
        X, y = (np.array(mpmath.matrix(own.tolist()).tolist()) for own in (X, y))
        least = objective(X, y[:, 0], exact_net(X, y[:, 0], 2e-5 * l1_ratio, 2e-5 * (1 - l1_ratio)), 0, 2e-5, l1_ratio)
        assert 1 - 1e-12 <= objective(X, y[:, 0], model.coef_, 0, 2e-5, l1_ratio) / least < 1.001


def exact_net(X, y, l1, l2):
    """The active-set method, on arrays of many digits."""
    hessian, pulls = X.T @ X / len(y) + np.eye(X.shape[1]) * mpmath.mpf(l2 + 1e-40), X.T @ y / len(y)
    coef, signs = 0 * pulls, np.zeros(len(pulls))
    while (excess := abs(gradient := hessian @ coef - pulls) * (signs == 0)).max() > l1:
        signs[excess.argmax()] = -1 if gradient[excess.argmax()] > 0 else 1
        while True:
            free = np.flatnonzero(signs)
            sides = mpmath.matrix((pulls - l1 * signs)[free].tolist())
            goal = np.array(list(mpmath.lu_solve(mpmath.matrix(hessian[np.ix_(free, free)].tolist()), sides)))
            stops = [(coef[j] / (coef[j] - own), j) for j, own in zip(free, goal, strict=True) if own * signs[j] < 0]
            length, first = min(stops, default=(1, None))
            coef[free] += length * (goal - coef[free])
            if first is None:
                break
            coef[first] = signs[first] = 0
    return coef


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "columns"), [(200, 12), (40, 500)])
@pytest.mark.parametrize(("l1_ratio", "positive"), [(1.0, False), (0.3, False), (1.0, True)])
def test_every_point_of_a_path_is_optimal(form, rows, columns, l1_ratio, positive):
    X, y = neighbours(rows, columns)
    alphas, coefs, gaps = enet_path(form(X), y, l1_ratio=l1_ratio, alphas=25, eps=0.01, positive=positive)
    assert coefs.shape == (columns, 25) and np.abs(coefs[:, 0]).max() < 1e-12 < np.abs(coefs[:, 1]).max()
    assert alphas[-1] == pytest.approx(alphas[0] / 100) and 0 <= gaps.min() <= gaps.max() < 1e-6
    assert max(violation(X, y, *own, l1_ratio, positive=positive) for own in zip(coefs.T, alphas, strict=True)) < 1e-5


def test_a_path_is_scikit_learns():
    X, y = neighbours(60, 20)
    theirs = linear_model.lasso_path(X, y, alphas=[0.01, 1, 0.1], tol=1e-14, max_iter=100_000)
    *ours, steps = lasso_path(X, y, alphas=[0.01, 1, 0.1], tol=1e-3, return_n_iter=True)
    for own, other in zip(ours, theirs, strict=True):
        assert_allclose(own, other, atol=1e-8)
    assert len(steps) == 3 and len(lasso_path(X, y, n_alphas=7)[0]) == 7


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"y": np.ones((60, 2))}, "one target"),
        ({"X": np.full((60, 300), np.nan)}, "missing"),
        ({"alphas": [1, -1]}, "alphas"),
        ({"eps": 0}, "eps"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"fit_intercept": True}, "fit_intercept"),
    ],
)
def test_a_path_refuses_bad_input(change, words):
    with pytest.raises(InputError, match=words):
        enet_path(**dict(zip("Xy", neighbours(60, 300), strict=True)) | change)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_gap_bounds_what_a_fit_that_is_cut_short_has_left(l1_ratio, form):
    X, y = neighbours(250, 900)
    with pytest.warns(steepest.TrainingWarning, match="Stopped short"):
        short, whole = (ElasticNet(0.01, l1_ratio=l1_ratio, max_iter=most).fit(form(X), y) for most in (2, None))
    values = [objective(X, y, own.coef_, own.intercept_, 0.01, l1_ratio) for own in (short, whole)]
    assert whole.dual_gap_ < 1e-6 < values[0] - values[1] <= short.dual_gap_ < np.inf


def test_several_targets_have_a_gap_and_steps_each_and_keep_them_in_a_file(tmp_path):
    X, y = neighbours(100, 16)
    Lasso(0.1).fit(X, np.c_[y, -y, 0 * y]).save(tmp_path / "model.json")
    model = steepest.load(tmp_path / "model.json")
    assert model.dual_gap_.shape == (3,) and model.dual_gap_.max() < 1e-10 and len(model.n_iter_) == 3
    assert_array_equal(model.sparse_coef_.toarray(), model.coef_)
    assert model.sparse_coef_.nnz == np.count_nonzero(model.coef_) < model.coef_.size


def test_a_wide_search_is_that_of_separate_fits_on_any_number_of_threads():
    X, y = neighbours(450, 1500)
    search = steepest.LassoCV(alphas=12, eps=0.01, cv=3).fit(X, y)
    for place in (3, 11):
        alone = Lasso(search.alphas_[place]).fit(X[150:], y[150:])
        assert search.mse_path_[place, 0] == pytest.approx(np.mean((alone.predict(X[:150]) - y[:150]) ** 2), rel=2e-3)
    with threadpool_limits(1):
        assert_array_equal(steepest.LassoCV(alphas=12, eps=0.01, cv=3).fit(X, y).mse_path_, search.mse_path_)


def test_extrapolation_that_follows_rounding_astray_is_undone():
    _, model, X, y, _ = convergence.problem(401403)
    assert violation(X, y, model.fit(X, y).coef_, 1.0, 0.5, model.intercept_, positive=True) < 1e-9


@pytest.mark.parametrize("seed", range(60))
def test_a_path_leaves_zero_even_if_rounding_moved_a_weight_at_its_first_alpha(seed):
    rng = np.random.default_rng(seed)
    X, l1_ratio = rng.normal(size=(40, 150)) + 10 * rng.normal(size=(40, 1)), [1, 0.5, 0.1][seed % 3]
    y = X[:, :4].sum(axis=1) + rng.normal(size=40)
    alphas, coefs, _ = enet_path(X, y, l1_ratio=l1_ratio, alphas=5, eps=0.4)
    assert max(violation(X, y, *own, l1_ratio) for own in zip(coefs.T, alphas, strict=True)) < 1e-6


def test_a_support_smaller_than_the_moves_that_are_remembered():
    rng = np.random.default_rng(1002501)
    rows, columns = rng.integers(5, 80), rng.integers(81, 300)
    X = rng.normal(size=(rows, columns)) + rng.choice([0, 1, 10]) * rng.normal(size=(rows, 1))
    y = X[:, :4].sum(axis=1) + rng.normal(size=rows)
    alpha = steepest.LassoCV(alphas=8, eps=0.05, cv=2).fit(X, y).alphas_[1]
    model = Lasso(alpha).fit(X[34:], y[34:])
    assert violation(X[34:], y[34:], model.coef_, alpha, 1.0, model.intercept_) < 1e-9
