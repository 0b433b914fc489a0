"""What every estimator promises. They are found by their base class, so a new one joins by being exported."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import steepest
from steepest import InputError

pytestmark = pytest.mark.filterwarnings("ignore::steepest.TrainingWarning")

NAMES = [
    name
    for name in steepest.__all__
    if isinstance(cls := getattr(steepest, name), type) and issubclass(cls, BaseEstimator) and hasattr(cls, "fit")
    if not name.startswith("Table")  # which take gaps and text, and have tests of their own
]
ROW_ORDER_MATTERS = {"SGDRegressor", "SGDClassifier", "Perceptron", "KMeans"}
FOLDS_MATTER = {name for name in NAMES if name.endswith("CV")}
STREAMS_EXACTLY = ["LinearRegression", "Ridge", "Lasso", "ElasticNet", "StandardScaler", "MinMaxScaler", "PCA"]
every = pytest.mark.parametrize("name", NAMES)


def make(name):
    model = getattr(steepest, name)()
    wanted = {"random_state": 0, "alpha": 0.01, "Cs": 2, "epochs": 3}
    return model.set_params(**{key: value for key, value in wanted.items() if key in model.get_params()})


def table(name, rows=400, columns=5):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(rows, columns)) * 64) / 64 * np.arange(1, columns + 1)
    y = rng.poisson(np.exp(X[:, :2].sum(axis=1) / 4)).astype(float) + (name == "GammaRegressor")
    return X, np.minimum(y, 2).astype(int) if is_classifier(make(name)) else y


def output(model, X):
    method = next(name for name in ("decision_function", "transform", "predict") if hasattr(model, name))
    values = getattr(model, method)(X)
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def fitted_output(name, rows=400, columns=5):
    X, y = table(name, rows, columns)
    return output(make(name).fit(X, y), X[:50])


@every
def test_scikit_learns_checks(name):
    excused = {}
    if name in ROW_ORDER_MATTERS:
        excused = {f"check_sample_weight_equivalence_on_{form}_data": "row order" for form in ("dense", "sparse")}
    check_estimator(getattr(steepest, name)(), expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize("name", sorted(set(NAMES) - ROW_ORDER_MATTERS - FOLDS_MATTER))
def test_a_weight_of_k_is_k_copies(name):
    X, y = table(name)
    if "sample_weight" not in make(name).fit.__code__.co_varnames:
        pytest.skip("takes no weights")
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    copied = make(name).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(output(make(name).fit(X, y, sample_weight=counts), X), output(copied, X), atol=1e-6)


@pytest.mark.parametrize("name", STREAMS_EXACTLY)
def test_chunking_changes_nothing(name):
    (X, y), model = table(name), make(name)
    for rows in np.split(np.arange(len(y)), [7, 8, 150]):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(output(model, X[:50]), fitted_output(name), atol=1e-9)


@every
def test_the_form_of_x_changes_nothing_and_x_is_not_changed(name):
    X, y = table(name)
    expected, names = fitted_output(name), list("abcde")
    frozen = X.copy()
    frozen.flags.writeable = y.flags.writeable = False
    strided = np.repeat(np.repeat(X[::-1], 2, axis=0), 2, axis=1)[::-2, ::2]
    frames = (pd.DataFrame(X, columns=names), pl.DataFrame(X, names), pa.table(dict(zip(names, X.T, strict=True))))
    for form in (frozen, np.asfortranarray(X), strided, X.tolist(), X.astype(np.float32), *frames):
        single = getattr(form, "dtype", None) == np.float32
        assert_allclose(output(make(name).fit(form, y), form)[:50], expected, atol=1e-4 if single else 1e-9)
    assert_array_equal(frozen, X)


@every
def test_the_thread_count_changes_no_bit(name):
    with threadpool_limits(1):
        alone = fitted_output(name, 70_000, 20)
    assert_array_equal(fitted_output(name, 70_000, 20), alone)


@every
def test_save_pickle_and_clone_round_trip(name, tmp_path):
    X, y = table(name)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = make(name).fit(frame, y)
    model.save(tmp_path / "model.json")
    for other in (
        steepest.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(frame, y),
    ):
        assert type(other) is type(model)
        assert other.get_params() == model.get_params()
        assert list(other.feature_names_in_) == list("abcde")
        assert_array_equal(output(other, frame), output(model, frame))


@every
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_missing_or_infinite_value_is_named_and_the_model_survives(name, bad):
    X, y = table(name)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = make(name).fit(frame, y)
    before, broken = output(model, frame), frame.copy()
    broken.loc[77, "d"] = bad
    for call in (lambda: model.fit(broken, y), lambda: output(model, broken)):
        with pytest.raises(InputError, match="'d' has a.* row 77"):
            call()
    assert_array_equal(output(model, frame), before)


def all_outputs(_=None):
    return [fitted_output(name, 70_000 if name == "Ridge" else 400, 20) for name in NAMES]


def in_threads():
    with ThreadPoolExecutor(3) as threads:
        return list(threads.map(all_outputs, range(3)))


def after_a_fork():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("no fork on this system")
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe()
    child = context.Process(target=lambda: writer.send(all_outputs()), daemon=True)
    child.start()
    assert reader.poll(120), "the forked fit hung"
    return [reader.recv()]


def in_joblib_workers():
    def fit(model, X, y):
        return model.fit(X, y)

    tables = [table(name, 70_000 if name == "Ridge" else 400, 20) for name in NAMES]
    jobs = (joblib.delayed(fit)(make(name), *rows) for name, rows in zip(NAMES, tables, strict=True))
    return [[output(model, X[:50]) for model, (X, _) in zip(joblib.Parallel(2)(jobs), tables, strict=True)]]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("elsewhere", [in_threads, after_a_fork, in_joblib_workers])
def test_fits_work_elsewhere(elsewhere):
    expected = all_outputs()
    for outputs in elsewhere():
        for found, wanted in zip(outputs, expected, strict=True):
            assert_allclose(found, wanted, atol=1e-10)


@every
def test_a_parameter_of_the_wrong_type_is_named(name):
    wrong = dict.fromkeys(["alpha", "epsilon", "quantile", "power", "degree", "solver", "epochs", "learning_rate"])
    wrong |= {"n_jobs": "two"} | ({} if name in FOLDS_MATTER else {"warm_start": "no"})
    for parameter in wrong.keys() & make(name).get_params():
        with pytest.raises(InputError, match=parameter):
            make(name).set_params(**{parameter: wrong[parameter]}).fit(*table(name))


def jumbled(X, repeats):
    """A sparse X with each row's entries backwards, and with `repeats`, each in two parts."""
    rows, columns = np.nonzero(X[:, ::-1])
    columns, parts = X.shape[1] - 1 - columns, np.array([0.25, 0.75] if repeats else [1.0])
    starts = np.searchsorted(rows, np.arange(len(X) + 1)) * len(parts)
    return sparse.csr_array((np.outer(X[rows, columns], parts).ravel(), columns.repeat(len(parts)), starts), X.shape)


@every
@pytest.mark.parametrize("form", ["unsorted", "repeated", "repeated by column"])
def test_sparse_entries_may_come_in_any_order_and_add_up(name, form):
    (X, y), model = table(name), make(name)
    X = np.maximum(X, 0)
    changes = {"with_mean": False, "degree": 2}
    model.set_params(**{key: value for key, value in changes.items() if key in model.get_params()})
    given = jumbled(X.T, True).T if "column" in form else jumbled(X, form == "repeated")
    before, tidy = (given.indices.copy(), given.data.copy()), sparse.csr_array(X)
    assert_array_equal(given.toarray(), X)
    assert_allclose(output(clone(model).fit(given, y), given), output(model.fit(tidy, y), tidy), atol=1e-8)
    assert_array_equal((given.indices, given.data), before)


@every
@pytest.mark.parametrize("names", [["a", "b", 0, 1.5, ("c", 1)], [0, 1, 2, 3, 4], [7, 5, 3, 2, 1]], ids=str)
def test_names_of_any_type_match(name, names, tmp_path):
    X, y = table(name)
    frame = pd.DataFrame(X, columns=names)
    (model := make(name).fit(frame, y)).save(tmp_path / "model.json")
    assert not hasattr(model, "feature_names_in_")
    for own in (model, steepest.load(tmp_path / "model.json")):
        assert_allclose(output(own, frame.iloc[:, ::-1]), output(model, X), atol=1e-10)
    assert_allclose(output(model, pd.DataFrame(X)), output(model, X), atol=1e-10)


def test_a_row_matches_by_names_of_any_type():
    rows = [{"size": size, 0: other, 1: town} for size in (1.0, 2, 4) for other in (0.0, 3) for town in "ab"]
    labels = [2 * row["size"] - row[0] + 5 * (row[1] == "a") for row in rows]
    fitted, stream = steepest.LinearRegression().fit(pd.DataFrame(rows), labels), steepest.LinearRegression()
    for row, label in zip(rows, labels, strict=True):
        stream.learn_one(row, label)
    row = {1: "a", 0: 1.0, "size": 10.0}
    assert_allclose([model.predict_one(own) for model in (fitted, stream) for own in (row, pd.Series(row))], 24)
    with pytest.raises(InputError, match="lacks the column 'size'"):
        fitted.predict(pd.DataFrame([row]).rename(columns={"size": "area"}))
