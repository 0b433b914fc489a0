"""Ordinary scikit-learn scripts give the same results with only the import changed.

Each script takes its estimators from `m`. Where scikit-learn stops short of the optimum by default, the
script tightens `tol`, as a user who wanted those digits would.
"""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, datasets, decomposition, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline

import steepest

SCIKIT_LEARN = SimpleNamespace(**vars(cluster) | vars(decomposition) | vars(preprocessing) | vars(linear_model))
TIGHT = {"tol": 1e-10, "max_iter": 20_000}
SCRIPTS = []


def script(function):
    SCRIPTS.append(function)
    return function


def diabetes():
    X, y = datasets.load_diabetes(return_X_y=True)
    return X / X.std(axis=0), y


def classes(load=datasets.load_wine):
    X, y = load(return_X_y=True)
    return preprocessing.scale(X), y


@script
def polynomial_pipeline(m):
    X, y = diabetes()
    model = make_pipeline(m.MinMaxScaler(), m.PolynomialFeatures(2), m.Ridge(0.5, solver="cholesky"))
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    return model.predict(X), model.score(X, y), model[-1].coef_, model[:-1].get_feature_names_out()


@script
def column_transformer(m):
    X, y = diabetes()
    frame = pd.DataFrame({"bmi": X[:, 2], "pressure": X[:, 3], "age": pd.qcut(X[:, 0], 3, list("abc"))})
    frame.loc[::9, "bmi"] = np.nan
    numbers = make_pipeline(SimpleImputer(), m.StandardScaler())
    levels = preprocessing.OneHotEncoder(sparse_output=False)
    columns = ColumnTransformer([("numbers", numbers, ["bmi", "pressure"]), ("levels", levels, ["age"])])
    model = make_pipeline(columns, m.LogisticRegression(class_weight="balanced", **TIGHT))
    model.set_output(transform="pandas").fit(frame, np.where(y > 200, "high", "low"))
    return model.predict(frame), model.predict_proba(frame), model.classes_, model[-1].feature_names_in_


@script
def grid_search(m):
    X, y = datasets.load_wine(return_X_y=True)
    model = make_pipeline(m.StandardScaler(), m.PCA(), m.LogisticRegression(**TIGHT))
    grid = {"pca__n_components": [2, 6], "logisticregression__C": [0.1, 10]}
    search = GridSearchCV(model, grid, cv=3, scoring="neg_log_loss").fit(X, y)
    return search.best_index_, search.cv_results_["mean_test_score"], search.predict(X)


@script
def cross_validation(m):
    X, y = diabetes()
    folds = KFold(4, shuffle=True, random_state=1)
    return (
        cross_val_score(m.LinearRegression(), X, y, cv=folds),
        cross_val_score(m.PoissonRegressor(alpha=0.1, solver="newton-cholesky", **TIGHT), X, y),
        cross_val_predict(m.ElasticNet(alpha=0.3, l1_ratio=0.7, **TIGHT), X, y, cv=folds),
    )


@script
def one_against_the_rest(m):
    X, y = classes()
    model = OneVsRestClassifier(m.LogisticRegression(C=0.5, **TIGHT)).fit(X, y)
    return model.predict(X), model.predict_proba(X), model.decision_function(X)


@script
def calibration(m):
    X, y = classes(datasets.load_breast_cancer)
    return (CalibratedClassifierCV(m.LogisticRegression(C=0.01, **TIGHT), cv=3).fit(X, y).predict_proba(X),)


@script
def feature_selection(m):
    X, y = diabetes()
    chosen = SelectFromModel(m.Lasso(alpha=4, **TIGHT)).fit(X, y)
    searched = SelectFromModel(m.LassoCV(cv=3, **TIGHT)).fit(X, y)
    ranked = RFE(m.LogisticRegression(**TIGHT), n_features_to_select=4).fit(*classes())
    return chosen.get_support(), chosen.threshold_, searched.get_support(), ranked.ranking_


@script
def transformed_target(m):
    X, y = diabetes()
    logged = TransformedTargetRegressor(m.RidgeCV(np.logspace(-2, 3, 9)), func=np.log, inverse_func=np.exp)
    scaled = TransformedTargetRegressor(m.Lasso(0.05, **TIGHT), transformer=m.StandardScaler())
    return logged.fit(X, y).predict(X), logged.regressor_.alpha_, scaled.fit(X, y).predict(X)


@script
def sparse_text(m):
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 200)
    texts = [" ".join(f"word{n}" for n in random.integers(20 * k, 20 * k + 60, 8)) for k in y]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), m.LogisticRegression(C=5, **TIGHT))
    return model.fit(texts, y).predict_log_proba(texts), model[-1].coef_, model[-1].n_features_in_


@script
def warm_started_path(m):
    X, y = diabetes()
    model = m.Lasso(warm_start=True, positive=True, selection="random", random_state=0, **TIGHT)
    return [model.set_params(alpha=alpha).fit(X, y).coef_.copy() for alpha in (20, 5, 1, 0.1)]


@script
def chunks_at_a_constant_rate(m):
    X, y = classes(datasets.load_breast_cancer)
    rate = {"learning_rate": "constant", "eta0": 0.01, "shuffle": False, "penalty": None}
    scaler, line, classifier = m.StandardScaler(), m.SGDRegressor(**rate), m.SGDClassifier("log_loss", **rate)
    for rows in np.array_split(np.arange(len(y)), 5):
        scaled = scaler.partial_fit(X[rows]).transform(X[rows])
        line.partial_fit(scaled, y[rows])
        classifier.partial_fit(scaled, y[rows], classes=[0, 1])
    return scaler.var_, scaler.n_samples_seen_, line.coef_, line.intercept_, classifier.predict_proba(X)


@script
def weights_and_several_targets(m):
    X, y = diabetes()
    Y, weights = np.c_[y, np.sqrt(y)], np.arange(len(y)) % 3 + 0.5
    plain = m.LinearRegression(copy_X=True, n_jobs=-1).fit(X, Y, sample_weight=weights)
    medians = MultiOutputRegressor(m.QuantileRegressor(alpha=0.01, solver="highs")).fit(X[:101], Y[:101])
    return plain.coef_, plain.intercept_, plain.rank_, plain.score(X, Y, weights), medians.predict(X)


@script
def label_as_a_frame_of_one_column(m):
    X, y = diabetes()
    models = [model.fit(X, pd.DataFrame({"y": y})) for model in (m.LinearRegression(), m.Ridge(), m.Lasso(**TIGHT))]
    return [result for model in models for result in (model.predict(X), model.coef_)]


@script
def searches_for_the_penalty(m):
    net = m.ElasticNetCV(l1_ratio=[0.5, 0.9], alphas=12, cv=3, **TIGHT).fit(*diabetes())
    logistic = m.LogisticRegressionCV(Cs=[0.01, 1], cv=3, scoring="neg_log_loss", **TIGHT).fit(*classes())
    return net.alpha_, net.l1_ratio_, net.alphas_, net.mse_path_, net.coef_, logistic.coef_


@script
def ensembles(m):
    X, y = diabetes()
    parts = [("ridge", m.Ridge(30)), ("lasso", m.Lasso(5, **TIGHT))]
    stack = StackingRegressor(parts, final_estimator=m.LinearRegression(positive=True)).fit(X, y)
    return stack.predict(X), BaggingRegressor(m.Ridge(), 4, random_state=0).fit(X, y).predict(X)


@script
def components_and_clusters(m):
    X, _ = classes()
    pca = m.PCA(n_components=0.8)
    scores = pca.fit_transform(X)
    kmeans = m.KMeans(n_clusters=3, n_init=1, random_state=0).fit(scores)
    return scores, pca.explained_variance_ratio_, kmeans.labels_, kmeans.cluster_centers_, kmeans.inertia_


@pytest.mark.parametrize("run", SCRIPTS, ids=lambda run: run.__name__)
@pytest.mark.filterwarnings("ignore::FutureWarning", "error::steepest.errors.TrainingWarning")
def test_only_the_import_changes(run):
    for place, (found, expected) in enumerate(zip(run(steepest), run(SCIKIT_LEARN), strict=True)):
        found, expected, message = np.asarray(found), np.asarray(expected), f"result {place}"
        assert found.shape == expected.shape, message
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, rtol=0, atol=2e-5 * np.abs(expected).max(), err_msg=message)
        else:
            assert_array_equal(found, expected, err_msg=message)
