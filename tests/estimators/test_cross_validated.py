"""Searches are judged by refitting every fold with the plain estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

import steepest


def table(rows=120, columns=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 3
    return X, X[:, :3] @ [1, -2, 0.5] + 2 * rng.normal(size=rows)


@pytest.mark.parametrize(
    "cv", [4, KFold(3, shuffle=True, random_state=0), ShuffleSplit(3, random_state=0), TimeSeriesSplit(3)]
)
@pytest.mark.parametrize(
    ("columns", "form"), [(8, np.asarray), (200, np.asarray), (8, sparse.csr_array), (3000, np.asarray)]
)
def test_the_elastic_net_path_equals_refits(cv, columns, form):
    X, y = table(columns=columns)
    model = steepest.ElasticNetCV(l1_ratio=0.8, alphas=4, eps=0.02, cv=cv).fit(form(X), y)
    for alpha, errors in zip(model.alphas_, model.mse_path_, strict=True):
        scores = cross_val_score(
            steepest.ElasticNet(alpha, l1_ratio=0.8), X, y, cv=cv, scoring="neg_mean_squared_error"
        )
        assert_allclose(errors, -scores, rtol=1e-4)
    assert model.alpha_ == model.alphas_[model.mse_path_.mean(axis=1).argmin()]
    assert_allclose(model.coef_, steepest.ElasticNet(model.alpha_, l1_ratio=0.8).fit(X, y).coef_, atol=1e-7)


def test_the_lasso_search_is_scikit_learns():
    X, y = table()
    ours, theirs = steepest.LassoCV().fit(X, y), linear_model.LassoCV(tol=1e-10).fit(X, y)
    assert_allclose(ours.alphas_, theirs.alphas_)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize("columns", [5, 60])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_leave_one_out_equals_leaving_each_row_out(columns, intercept, weighted):
    X, y = table(30, columns)
    X = X * np.geomspace(1, 1e7 if columns == 5 else 10, columns)
    alphas, weights = [0.01, 3, 500], np.linspace(0.5, 2, 30) if weighted else np.ones(30)

    def error(alpha, row):
        kept = np.arange(30) != row
        model = steepest.Ridge(alpha, fit_intercept=intercept).fit(X[kept], y[kept], weights[kept])
        return weights[row] * (model.predict(X[[row]])[0] - y[row]) ** 2

    expected = np.array([[error(alpha, row) for alpha in alphas] for row in range(30)])
    model = steepest.RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(X, y, weights)
    assert_allclose(model.cv_results_, expected, rtol=1e-5)
    assert model.set_params(store_cv_results=False).fit(X, y, weights).best_score_ == pytest.approx(
        -expected.mean(axis=0).min()
    )


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_ridge_with_a_splitter_equals_a_grid_search(scoring):
    (X, y), alphas, groups = table(), [0.1, 10, 30, 1000], np.arange(120) % 7
    grid = GridSearchCV(steepest.Ridge(), {"alpha": alphas}, cv=GroupKFold(3), scoring=scoring).fit(X, y, groups=groups)
    model = steepest.RidgeCV(alphas, cv=GroupKFold(3), scoring=scoring).fit(X, y, groups=groups)
    assert (model.alpha_, model.best_score_) == (grid.best_params_["alpha"], pytest.approx(grid.best_score_))


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "f1_macro"])
@pytest.mark.parametrize("edges", [[-1], [-3, 0]])
def test_the_logistic_search_equals_a_grid_search(scoring, edges):
    X, y = table()
    y, Cs = np.digitize(y, edges), [0.001, 0.1, 10]
    grid = GridSearchCV(steepest.LogisticRegression(), {"C": Cs}, scoring=scoring).fit(X, y)
    model = steepest.LogisticRegressionCV(Cs=Cs, scoring=scoring).fit(X, y)
    assert_allclose(model.scores_[1].mean(axis=0), grid.cv_results_["mean_test_score"], atol=1e-6)
    assert_allclose(model.coef_, grid.best_estimator_.coef_, atol=1e-6)


def test_a_grid_search_reaches_into_the_solver_through_a_pipeline():
    pipeline = make_pipeline(
        steepest.StandardScaler(), steepest.Ridge(solver=steepest.GradientDescent(0.1, epochs=200))
    )
    with pytest.warns(steepest.TrainingWarning):
        grid = GridSearchCV(pipeline, {"ridge__solver__learning_rate": [1e-5, 0.1]}).fit(*table())
    assert grid.best_estimator_[-1].solver.learning_rate == 0.1


def test_classifiers_work_in_self_training():
    X, _ = table(400)
    y = 1 * (X[:, 0] > X[:, 1])
    model = SelfTrainingClassifier(steepest.LogisticRegression()).fit(X, np.where(np.arange(400) < 60, y, -1))
    assert model.score(X, y) > 0.85
    assert (model.transduction_ >= 0).sum() > 300


SEARCHES = [steepest.RidgeCV, steepest.LassoCV, steepest.ElasticNetCV, steepest.LogisticRegressionCV]


def grouped(search):
    X, y = table()
    return X, y > np.median(y) if search is steepest.LogisticRegressionCV else y, np.arange(len(y)) % 6


def judged(model):
    return next(getattr(model, name) for name in ("best_score_", "mse_path_", "scores_") if hasattr(model, name))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)], ids=str)
def test_groups_stay_whole(search, routing, cv):
    X, y, groups = grouped(search)
    splitter = StratifiedGroupKFold if y.dtype == bool else GroupKFold
    splits = list((cv if hasattr(cv, "split") else splitter(cv or 5)).split(X, y, groups))
    wanted, pipeline = judged(search(cv=splits).fit(X, y)), Pipeline([("model", search(cv=cv))])
    with config_context(enable_metadata_routing=routing):
        assert_equal(judged(search(cv=cv).fit(X, y, groups=groups)), wanted)
        assert_equal(judged(pipeline.fit(X, y, **{"groups" if routing else "model__groups": groups})[0]), wanted)


def test_nested_searches_are_routed_their_groups():
    X, y, groups = grouped(steepest.LassoCV)
    inner, outer = steepest.LassoCV(cv=GroupKFold(2)), GroupKFold(3)
    wanted = [inner.fit(X[a], y[a], groups=groups[a]).score(X[b], y[b]) for a, b in outer.split(X, y, groups)]
    with config_context(enable_metadata_routing=True):
        assert_allclose(cross_val_score(inner, X, y, cv=outer, params={"groups": groups}), wanted)
        assert np.isfinite(
            cross_val_score(steepest.LassoCV(cv=KFold()), X, y, cv=outer, params={"groups": groups})
        ).all()


WRONG = {
    "cv": ["five", 2.5, True, 1, [], [1, 2], [([0], [500])], KFold, object(), GroupKFold(2)],
    "alphas": ["many", "1", {"a": 1}, [[1, 2], [3]], [], [1, None], [1j], object()],
    "Cs": ["many", 0, -1, [0], {1}],
    "scoring": [3, "wrong", ["r2"], {"a": "r2"}, mean_squared_error, False],
}


@pytest.mark.parametrize("search", SEARCHES)
def test_a_wrong_type_is_refused_by_name(search):
    X, y, _ = grouped(search)
    for name in WRONG.keys() & search().get_params():
        for value in WRONG[name]:
            with pytest.raises(steepest.InputError, match=f"^{name} "):
                search(**{name: value}).fit(X, y)


@pytest.mark.parametrize("ratios", [None, [0, 0.5]])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_logistic_search_keeps_each_folds_weights_and_steps(ratios, classes):
    rng = np.random.default_rng(0)
    X, y, Cs = rng.normal(size=(90, 4)), np.arange(90) % classes, [1, 0.05, 10]
    folds, extra = [(np.arange(60), np.arange(60, 90)), (np.arange(30, 90), np.arange(30))], (2,) * bool(ratios)
    model = steepest.LogisticRegressionCV(Cs=Cs, l1_ratios=ratios, cv=folds).fit(X, y)
    alone = steepest.LogisticRegression(C=1, l1_ratio=ratios and 0.5).fit(X[30:], y[30:])
    assert model.n_iter_.shape == (1, 2, 3, *extra) and model.n_iter_.min() >= 1
    assert list(model.coefs_paths_) == ([1] if classes == 2 else [0, 1, 2])
    last = model.coefs_paths_[classes - 1]
    assert last.shape == (2, 3, *extra, 5)
    assert_allclose(last[1, 0].ravel()[-5:], np.r_[alone.coef_[-1], alone.intercept_[-1]], atol=1e-6)
    model.set_params(use_legacy_attributes=False)
    assert (
        model.coefs_paths_.shape
        == (*model.n_iter_.shape, len(model.coef_), 5)
        == (2, 1 + bool(ratios), 3, len(model.coef_), 5)
    )
