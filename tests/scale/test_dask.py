"""Dask arrays and frames give the models that the same rows give in memory."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline

import steepest as st
from steepest.errors import InputError

SIZES = (700, 0, 1, 1299, 0, 1000)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(sum(SIZES), 5)) * [1, 10, 0.1, 1, 1] + [0, 1e3, 0, 5, 0]
SIGNAL = (X - X.mean(axis=0)) @ [1, 0.1, 5, -1, 0] + RANDOM.normal(size=len(X))
LABELS = {
    "numbers": SIGNAL,
    "counts": RANDOM.poisson(np.exp(SIGNAL / 4)),
    "amounts": np.exp(SIGNAL / 2 + 7),
    "two": np.where(SIGNAL > 1, "yes", "no"),
    "three": np.digitize(SIGNAL, [-1, 1]) * 5,
    "targets": np.c_[SIGNAL, X[:, 0] ** 2],
}
WEIGHTS = RANDOM.integers(0, 4, len(X)).astype(float)


def chunked(values, sizes=SIZES):
    return da.from_array(values, chunks=(sizes, *values.shape[1:]))


def partitioned(frame, sizes=SIZES):
    edges = np.cumsum([0, *sizes])
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in zip(edges, edges[1:], strict=False)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


def assert_same(found, wanted, tolerance):
    units = np.append(X.std(axis=0), np.ones(wanted.coef_.shape[-1]))[: wanted.coef_.shape[-1]]
    assert_allclose(found.coef_ * units, wanted.coef_ * units, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("estimator", "kind", "tolerance"),
    [
        (st.LinearRegression(), "numbers", 1e-11),
        (st.Ridge(3.0), "targets", 1e-11),
        (st.Lasso(0.05), "numbers", 1e-6),
        (st.HuberRegressor(), "numbers", 1e-6),
        (st.PoissonRegressor(alpha=0.01), "counts", 1e-6),
        (st.GammaRegressor(alpha=0.01), "amounts", 1e-6),
        (st.TweedieRegressor(power=1.5, alpha=0), "counts", 1e-6),
        (st.LogisticRegression(class_weight="balanced"), "two", 1e-6),
        (st.LogisticRegression(), "three", 1e-6),
        (st.RidgeCV(), "numbers", 1e-11),
        (st.RidgeCV(cv=ShuffleSplit(2, random_state=0), scoring="neg_mean_absolute_error"), "numbers", 1e-11),
        (st.LassoCV(alphas=8, cv=3), "numbers", 1e-6),
        (st.LogisticRegressionCV(Cs=[0.001, 1], cv=2), "two", 1e-6),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else str(value),
)
def test_uneven_and_empty_partitions_change_nothing(anywhere, estimator, kind, tolerance):
    y = LABELS[kind]
    wanted = clone(estimator).fit(X, y, WEIGHTS)
    found = clone(estimator).fit(chunked(X), chunked(y), chunked(WEIGHTS))
    assert_same(found, wanted, tolerance)
    for name in ("best_score_", "mse_path_", "C_"):
        if hasattr(wanted, name):
            assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-6)
    assert found.score(chunked(X), chunked(y)) == pytest.approx(wanted.score(X, y), abs=1e-6)


def test_levels_and_classes_that_one_partition_holds(anywhere):
    frame = pd.DataFrame(X, columns=list("abcde")).assign(town=RANDOM.choice(["m", "z"], len(X)))
    frame.loc[690:700, "town"], frame.loc[2500:2600, "town"] = "a", "q"
    y = pd.Series(np.where(np.arange(len(X)) > 2900, "a late class", LABELS["two"]))
    wanted = st.LogisticRegression().fit(frame, y)
    found = st.LogisticRegression().fit(partitioned(frame), partitioned(y))
    assert_array_equal(found.classes_, wanted.classes_)
    assert_array_equal(found.terms_, wanted.terms_)
    assert_same(found, wanted, 1e-6)
    assert_array_equal(found.predict(partitioned(frame)).compute(), wanted.predict(frame))
    assert_allclose(found.predict_proba(partitioned(frame)).compute(), wanted.predict_proba(frame), atol=1e-6)


def test_labels_need_not_be_cut_as_the_rows_are(anywhere):
    wanted, frame = st.LinearRegression().fit(X, SIGNAL), partitioned(pd.DataFrame(X))
    as_many = partitioned(pd.Series(SIGNAL), SIZES[::-1])
    for rows, y in [
        (chunked(X), SIGNAL),
        (da.from_array(X, chunks=(1000, 2)), chunked(SIGNAL)),
        (frame, pd.Series(SIGNAL)),
        (frame, as_many),
        (frame.to_dask_array(), chunked(SIGNAL, (2999, 1))),
        (X, chunked(SIGNAL)),
    ]:
        assert_same(st.LinearRegression().fit(rows, y), wanted, 1e-11)
    with pytest.raises(InputError, match="3000 and 2999"):
        st.LinearRegression().fit(frame, SIGNAL[1:])


def test_many_partitions_merge_in_order(anywhere):
    wanted = st.LassoCV(alphas=3, cv=2).fit(X, SIGNAL)
    found = st.LassoCV(alphas=3, cv=2).fit(da.from_array(X, chunks=(45, 5)), SIGNAL)
    assert_allclose(found.mse_path_, wanted.mse_path_, rtol=1e-9)


def test_descent_trains_on_rows_sorted_by_class(anywhere):
    order = np.argsort(LABELS["two"], kind="stable")
    rows, y = X[order], LABELS["two"][order]
    best = st.LogisticRegression().fit(rows, y).history_.loss[-1]
    found = st.LogisticRegression(solver="sgd").fit(chunked(rows), chunked(y))
    assert found.status_ == "converged"
    assert found.history_.loss[-1] == pytest.approx(best, rel=1e-3)


def test_the_textbook_rule_takes_rows_in_their_order(anywhere):
    rule = st.GradientDescent(learning_rate=1e-3, batch_size=1, epochs=3, shuffle=False, tol=None)
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    wanted = st.LinearRegression(solver=rule).fit(rows, SIGNAL)
    assert_same(st.LinearRegression(solver=rule).fit(chunked(rows), SIGNAL), wanted, 1e-11)


def test_partial_fit_takes_new_levels(anywhere):
    frame = pd.DataFrame(X, columns=list("abcde")).assign(town=np.repeat(list("xyz"), 1000))
    found = st.Ridge().fit(frame[:1200], SIGNAL[:1200])
    found.partial_fit(partitioned(frame[1200:], (900, 0, 900)), SIGNAL[1200:])
    assert_same(found, st.Ridge().fit(frame, SIGNAL), 1e-10)


def test_prediction_is_lazy():
    def refuse(*arguments, **options):
        raise AssertionError("something was computed")

    linear, logistic = st.LinearRegression().fit(X, SIGNAL), st.LogisticRegression().fit(X, LABELS["three"])
    methods = [linear.predict, linear.predict_interval, logistic.predict, logistic.predict_proba]
    for method in [*methods, logistic.predict_log_proba, logistic.decision_function]:
        for rows in (chunked(X), partitioned(pd.DataFrame(X))):
            with dask.config.set(scheduler=refuse):
                lazy = method(rows)
            wanted = method(X)
            assert isinstance(lazy, da.Array)
            assert (lazy.dtype, lazy.shape[1:]) == (wanted.dtype, wanted.shape[1:])
            assert_allclose(lazy.compute(), wanted, atol=1e-12)
    with pytest.raises(InputError, match="X has 4 features"):
        linear.predict(chunked(X[:, :4]))


def test_a_bad_value_is_named_with_its_partition(anywhere):
    bad = X.copy()
    bad[2005, 3] = np.nan
    with pytest.raises(InputError, match=r"Column 3 has a missing value \(NaN\) in row 5\. .* partition 5"):
        st.LogisticRegression().fit(chunked(bad), LABELS["two"])
    with pytest.raises(InputError, match="in row 5. .* partition 5"):
        st.Ridge().fit(X, SIGNAL).predict(chunked(bad)).compute()
    with pytest.raises(InputError, match="sample_weight has a missing .* partition 5"):
        st.Ridge().fit(chunked(X), SIGNAL, bad[:, 3] ** 2)


@pytest.mark.parametrize(
    "transformer", [st.StandardScaler(), st.MinMaxScaler(), st.PolynomialFeatures(2), st.PCA(3)], ids=repr
)
def test_transformers_match_memory_and_stay_lazy(anywhere, transformer):
    wanted = clone(transformer).fit_transform(X)
    for rows in (chunked(X), partitioned(pd.DataFrame(X, columns=list("abcde")))):
        found = (fitted := clone(transformer)).fit_transform(rows)
        assert isinstance(found, da.Array)
        assert_allclose(found.compute(), wanted, rtol=1e-12, atol=1e-9)
        if hasattr(fitted, "inverse_transform"):
            back = clone(transformer).fit(X).inverse_transform(wanted)
            assert_allclose(fitted.inverse_transform(found).compute(), back, atol=1e-9)


def test_a_pipeline_passes_dask_rows_along(anywhere):
    pipeline, y = make_pipeline(st.StandardScaler(), st.LogisticRegression()), LABELS["two"]
    found = clone(pipeline).fit(partitioned(pd.DataFrame(X)), partitioned(pd.Series(y)))
    assert_allclose(found[-1].coef_, pipeline.fit(X, y)[-1].coef_, atol=1e-6)


def test_k_means_finds_clusters_that_lie_in_separate_partitions(anywhere):
    truth = np.repeat([0, 1, 2], 1000)
    rows = RANDOM.normal(size=(len(X), 2)) + 20 * truth[:, None]
    found = st.KMeans(3, random_state=0).fit(chunked(rows))
    assert_allclose(np.sort(found.cluster_centers_, axis=0), rows.reshape(3, -1, 2).mean(axis=1))
    assert_array_equal(found.predict(chunked(rows)).compute(), found.predict(rows))
    assert_array_equal(np.asarray(found.labels_), found.predict(rows))


@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        (st.QuantileRegressor(alpha=0), "numbers"),
        (st.Ridge(degree=2), "numbers"),
        (st.SGDRegressor(), "numbers"),
        (st.SGDClassifier(early_stopping=True, max_iter=10), "three"),
        (st.Adaline(), "two"),
        (st.Perceptron(epochs=5, average=True), "two"),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else str(value),
)
@pytest.mark.filterwarnings("ignore::steepest.errors.TrainingWarning")
def test_other_solvers_score_as_in_memory(anywhere, estimator, kind):
    y = LABELS[kind]
    wanted = clone(estimator).fit(X, y).score(X, y)
    assert clone(estimator).fit(chunked(X, (1400, 0, 1600)), y).score(X, y) == pytest.approx(wanted, abs=0.02)


def keyed_rows(rows=6000):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"key": rng.integers(0, 90, rows), "a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    y = 3 * frame.a - frame.b + frame.key / 30 + rng.normal(size=rows)
    return frame.assign(y=y, count=np.exp(y / 5).round(), high=y > 1, weight=np.exp(frame.a), group=frame.key % 7)


SHUFFLES = {
    "set_index": lambda table: table.set_index("key"),
    "shuffle": lambda table: table.shuffle("key"),
    "sort_values": lambda table: table.sort_values("key"),
    "merge": lambda table: table.merge(dd.from_pandas(pd.DataFrame({"key": range(90)}), 6), on="key", broadcast=False),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_shuffled_rows_keep_their_labels_weights_and_groups(anywhere, shuffle):
    frame, names = keyed_rows(), ["a", "b"]
    table = SHUFFLES[shuffle](dd.from_pandas(frame, 6))
    for model, label, extras in [
        (st.LinearRegression(), "y", {}),
        (st.PoissonRegressor(alpha=0.01), "count", {}),
        (st.LogisticRegression(), "high", {}),
        (st.RidgeCV(scoring="neg_mean_absolute_error"), "y", {"groups": "group"}),
        (st.LogisticRegressionCV(Cs=2, cv=2, scoring="roc_auc"), "high", {"groups": "group"}),
    ]:
        answers = []
        for rows in (frame, table):
            given = {name: rows[column] for name, column in extras.items()}
            model.fit(rows[names], rows[label], rows.weight, **given)
            score = model.score(rows[names], rows[label], rows.weight)
            answers.append([*model.coef_.ravel(), score, getattr(model, "best_score_", 0)])
        assert_allclose(*answers, rtol=1e-5)
    scaler = st.StandardScaler().fit(table[names], sample_weight=table.weight)
    assert_allclose(scaler.mean_, np.average(frame[names], axis=0, weights=frame.weight))


def test_rows_that_were_shuffled_apart_are_not_paired(anywhere):
    frame = keyed_rows()
    table = dd.from_pandas(frame, 6).set_index("key")
    for X, y in [(table[["a", "b"]], table.y.compute()), (table[["a", "b"]].values, table.y.values)]:
        with pytest.raises(InputError, match="same shuffle"):
            st.LinearRegression().fit(X, y)
    wanted, kept, both = np.polyfit(frame.a, frame.y, 1)[:1], table.persist(), table[["a", "y"]].values
    settled = dd.from_pandas(frame, 6).set_index("b")
    for X, y in [(kept[["a"]].values, kept.y.values), (both[:, :1], both[:, 1]), (settled[["a"]], settled.y.compute())]:
        assert_allclose(st.LinearRegression().fit(X, y).coef_, wanted)
    plain = dd.from_pandas(frame, 6)
    assert_allclose(st.LinearRegression().fit(plain[["a"]] / plain.key.nunique(), plain.y).coef_, 90 * wanted)


def test_collections_need_no_distributed():
    script = """
import sys
sys.modules["distributed"] = None
import dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, steepest
X = da.from_array(np.random.default_rng(0).normal(size=(90, 2)), chunks=30)
assert np.allclose(steepest.LinearRegression().fit(X, X @ np.array([2.0, 5])).coef_, [2, 5])
table = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "y": 4 * X[:, 0]}), 3)
assert np.isclose(steepest.fit(table, label="y", improve=False).coefficients["a"], 4)
assert np.isclose(steepest.LinearRegression().fit(table[["a"]], table.y).score(table[["a"]], table.y), 1)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
