"""Support vector machines and the ridge classifiers, and the solvers of a loss with a kink."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import datasets, linear_model, svm
from sklearn.model_selection import LeaveOneOut, cross_val_score
from truth import exact_ridge

import steepest
from steepest import InputError, LinearSVC, Ridge, RidgeClassifier, RidgeClassifierCV, RidgeCV, SGDClassifier

pytestmark = pytest.mark.filterwarnings("error::steepest.TrainingWarning")


def texts(rows, words, share=0.5, seed=0):
    """Rows of unit length whose words follow a power law."""
    rng = np.random.default_rng(seed)
    used = (words ** rng.random((rows, 12))).astype(np.int32) - 1
    X = sparse.csr_matrix((np.full(used.size, 12**-0.5), (np.repeat(np.arange(rows), 12), used.ravel())), (rows, words))
    scores = X @ rng.normal(size=words) + 0.3 * rng.normal(size=rows)
    return X, 1 * (scores > np.quantile(scores, 1 - share))


def objective(model, X, y, C, power=1, weights=1.0):
    shortfalls = np.maximum(
        1 - (2 * y - 1) * (X @ np.ravel(sparse.csr_matrix(model.coef_).toarray()) + model.intercept_), 0
    )
    return C * np.sum(weights * shortfalls**power) + np.sum(sparse.csr_matrix(model.coef_).data ** 2) / 2


def least(X, y, C, power, weights):
    """LIBSVM leaves the intercept free too. A squared hinge is a hard margin with a larger diagonal."""
    counted = weights > 0
    X, y, weights = X[counted], y[counted], weights[counted]
    kernel = sparse.csr_matrix(X @ X.T).toarray() + np.diag((power - 1) / (2 * C * weights))
    machine = svm.SVC(kernel="precomputed", C=C if power == 1 else 1e9, tol=1e-9).fit(kernel, y, weights)
    duals, rows = machine.dual_coef_[0], machine.support_
    return np.abs(duals).sum() - duals @ kernel[np.ix_(rows, rows)] @ duals / 2


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(
    ("share", "C", "weighted"), [(0.5, 1, False), (0.03, 1, True), (0.3, 20, False), (0.2, 1e-3, True)]
)
@pytest.mark.parametrize("words", [30, 3000])
def test_a_machine_closes_the_gap_to_the_dual(power, share, C, weighted, words):
    X, y = texts(900, words, share)
    weights = np.random.default_rng(1).integers(0, 4, 900).astype(float) if weighted else np.ones(900)
    model = LinearSVC(loss=["hinge", "squared_hinge"][power - 1], C=C).fit(X, y, weights)
    assert objective(model, X, y, C, power, weights) == pytest.approx(least(X, y, C, power, weights), rel=3e-6)
    assert model.solver_ == ("dual ascent" if words > 1000 else ["interior point", "newton"][power - 1])


def test_levels_beside_raw_numbers_still_reach_the_optimum():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(50, 20, 1500), "town": (np.arange(1500) % 1100).astype(str)})
    y = 1 * (frame["size"].to_numpy() + rng.normal(0, 15, 1500) > 60)
    X, model = pd.get_dummies(frame).to_numpy(float), LinearSVC(loss="hinge", C=0.1).fit(frame, y)
    assert objective(model, X, y, 0.1) == pytest.approx(least(X - X.mean(axis=0), y, 0.1, 1, np.ones(1500)), rel=1e-3)


@pytest.mark.parametrize("C", [0.01, 0.3])
def test_the_l1_hinge_is_its_linear_programme_with_exact_zeros(C):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model, signed = LinearSVC("l1", "hinge", C=C).fit(X, y), (2 * y - 1)[:, None] * np.c_[np.ones(569), X]
    costs = np.r_[0, np.ones(30), 0, np.ones(30), np.full(569, C)]
    exact = optimize.linprog(costs, -np.c_[signed, -signed, np.eye(569)], -np.ones(569)).x
    assert_allclose(model.coef_[0], coef := exact[1:31] - exact[32:62], atol=1e-6)
    assert_array_equal(model.coef_[0] == 0, coef == 0)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_descent_on_text_goes_by_duals_and_keeps_its_promises(loss):
    (X, y), seen, power = texts(1200, 4000), [], 1 + (loss != "hinge")
    best = least(X, y, 1.0, power, np.ones(1200))
    for tol, status in ((1e-4, "converged"), (0.2, "approximate")):
        model = SGDClassifier(loss, alpha=1 / 1200, tol=tol).fit(X, y)
        assert best <= objective(model, X, y, 1, power) <= best / (1 - tol) and model.status_ == status
        assert (np.diff(model.history_.loss) <= 0).all() and "at the automatic rate" in model.diagnosis_
    solver = steepest.GradientDescent(batch_size=1, epochs=40, tol=None, callback=lambda *own: seen.append(own))
    assert LinearSVC(loss=loss, solver=solver).fit(X, y).n_iter_ == len(seen) == 40
    with pytest.warns(steepest.TrainingWarning, match="more epochs"):
        SGDClassifier(loss, alpha=1e-5, max_iter=1).fit(X, y)


@pytest.mark.parametrize("table", ["iris", "digits"])
def test_each_class_is_set_against_the_rest(table):
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    assert_allclose(LinearSVC().fit(X, y).coef_[2], LinearSVC().fit(X, y == 2).coef_[0], atol=1e-6)
    assert not hasattr(LinearSVC(), "predict_proba") and not hasattr(RidgeClassifier(), "predict_proba")


@pytest.mark.parametrize("change", [{"loss": "log"}, {"penalty": None}, {"C": 0}, {"multi_class": "crammer_singer"}])
def test_a_machine_names_a_bad_parameter(change):
    with pytest.raises(InputError, match=next(iter(change))):
        LinearSVC(**change).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", ["auto", "batch"])
def test_a_ridge_classifier_is_ridge_on_signs(classes, solver):
    X, y = datasets.load_iris(return_X_y=True)
    y, weights = y % classes, np.where(y % classes == 1, 3, 1)
    model = RidgeClassifier(2, class_weight={1: 3}, solver=solver).fit(X, y)
    for row, event in enumerate(range(classes == 2, classes)):
        exact = exact_ridge(X, 2.0 * (y == event) - 1, 2, weights)
        assert_allclose(np.r_[model.intercept_[row], model.coef_[row]], exact, atol=1e-8)


def test_a_ridge_classifier_of_wide_text_iterates_to_the_same_weights():
    X, y = texts(1500, 3000)
    model, theirs = RidgeClassifier().fit(X, y), linear_model.RidgeClassifier().fit(X.toarray(), y)
    assert model.solver_ == "newton"
    assert_allclose(model.decision_function(X), theirs.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"store_cv_results": True},
        {"cv": 4},
        {"class_weight": {1: 2}},
    ],
)
def test_the_ridge_classifiers_search_is_scikit_learns(classes, settings):
    X, y = datasets.load_wine(return_X_y=True)
    makers = RidgeClassifierCV, linear_model.RidgeClassifierCV
    ours, theirs = (make([0.01, 3, 300], **settings).fit(X, y % classes) for make in makers)
    for name in ["alpha_", "best_score_", "intercept_"] + ["cv_results_"] * ("store_cv_results" in settings):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_ridge_classifiers_scorer_sees_each_row_left_out(classes):
    X, y = datasets.load_iris(return_X_y=True)
    left_out = cross_val_score(RidgeClassifier(3), X, y % classes, cv=LeaveOneOut()).mean()
    assert RidgeClassifierCV([3], scoring="accuracy").fit(X, y % classes).best_score_ == pytest.approx(left_out)


@pytest.mark.parametrize("shape", [(50, 4), (8, 12), (20, 130)])
def test_each_target_has_its_own_alpha(shape):
    rng, alphas = np.random.default_rng(0), [5.0, 0.1, 5.0]
    X, y = rng.integers(90, 110, shape).astype(float), rng.normal(size=(shape[0], 3))
    model = Ridge(alphas).fit(X, y)
    for target, alpha in enumerate(alphas):
        assert_allclose(model.coef_[target], Ridge(alpha).fit(X, y[:, target]).coef_, atol=1e-11)
    assert_allclose(model.predict(X), linear_model.Ridge(np.array(alphas)).fit(X, y).predict(X), atol=1e-8)
    assert model.n_iter_.shape == (3,)
    with pytest.raises(InputError, match="cannot go on learning"):
        model.partial_fit(X, y)
    with pytest.raises(InputError, match="alpha has 3 values, but y has 1 target"):
        model.fit(X, y[:, 0])


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_each_target_chooses_its_own_alpha(scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 8))
    y, alphas = X @ rng.normal(size=(8, 3)) + rng.normal(size=(60, 3)) * [0.01, 3, 100], [0.001, 5, 1000]
    model = RidgeCV(alphas, scoring=scoring, alpha_per_target=True).fit(X, y)
    alone = [RidgeCV(alphas, scoring=scoring).fit(X, own) for own in y.T]
    for name in ("alpha_", "best_score_", "coef_"):
        assert_allclose(getattr(model, name), [getattr(own, name) for own in alone])
    assert len(set(model.alpha_)) == 3
    with pytest.raises(InputError, match="alpha_per_target"):
        model.set_params(cv=3).fit(X, y)
