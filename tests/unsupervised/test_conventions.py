"""What every estimator without labels must do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks

import steepest
from steepest.kernels import pool

ESTIMATORS = [
    steepest.StandardScaler(),
    steepest.StandardScaler(with_mean=False),
    steepest.MinMaxScaler(),
    steepest.PolynomialFeatures(),
    steepest.PCA(),
    steepest.PCA(2, whiten=True),
    steepest.KMeans(3),
    steepest.KMeans(3, batch_size=16),
]
each = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def frame(rows=300):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 4)), columns=list("abcd"))


@each
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator):
    name = type(estimator).__name__
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": "the random starts depend on the rows"
        for form in ("dense", "sparse")
        if name == "KMeans"
    }
    estimator_checks.check_estimator(estimator, expected_failed_checks=excused)
    estimator_checks.check_set_output_transform_pandas(name, estimator)
    estimator_checks.check_transformer_get_feature_names_out(name, estimator)
    estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)


@each
def test_a_saved_model_transforms_and_goes_on_alike(estimator, tmp_path):
    X, fitted = frame(), clone(estimator).fit(frame())
    fitted.save(tmp_path / "model.json")
    for copy in (steepest.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.transform(X), fitted.transform(X))
        if hasattr(fitted, "partial_fit"):
            expected = pickle.loads(pickle.dumps(fitted)).partial_fit(X + 1).transform(X)
            np.testing.assert_array_equal(copy.partial_fit(X + 1).transform(X), expected)


@each
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_values_are_named_and_change_nothing(estimator, value):
    X, fitted = frame(), clone(estimator).fit(frame())
    before, bad = fitted.transform(X), X + 1
    bad.loc[299, "c"] = value
    for method in {"fit", "partial_fit", "transform"} & set(dir(fitted)):
        with pytest.raises(steepest.InputError, match=r"Column 'c' has .* in row 299"):
            getattr(fitted, method)(bad)
    np.testing.assert_array_equal(fitted.transform(X), before)


@each
def test_the_thread_count_changes_no_bit(estimator):
    X = np.random.default_rng(0).normal(size=(300_000, 6))
    with pool.limit(1):
        alone = clone(estimator).fit_transform(X)
    assert np.array_equal(clone(estimator).fit_transform(X), alone)
