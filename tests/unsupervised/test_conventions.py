"""What the shared suite leaves out: other settings, output names, and streams that resume."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import estimator_checks

import steepest
from steepest import pool


@pytest.mark.parametrize(
    "estimator",
    [steepest.StandardScaler(with_mean=False), steepest.PCA(2, whiten=True), steepest.KMeans(3, batch_size=16)],
    ids=repr,
)
def test_scikit_learns_checks_with_other_settings(estimator):
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": "the random starts depend on the rows"
        for form in ("dense", "sparse")
        if isinstance(estimator, steepest.KMeans)
    }
    estimator_checks.check_estimator(estimator, expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "PolynomialFeatures", "PCA", "KMeans"])
def test_outputs_are_named(name):
    estimator = getattr(steepest, name)()
    estimator_checks.check_set_output_transform_pandas(name, estimator)
    estimator_checks.check_transformer_get_feature_names_out(name, estimator)
    estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "PCA", "KMeans"])
def test_a_stream_goes_on_exactly_after_saving_and_after_a_bad_chunk(name, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
    model, bad = getattr(steepest, name)().partial_fit(X), X + 1
    model.save(tmp_path / "model.json")
    bad.loc[299, "c"] = np.nan
    with pytest.raises(steepest.InputError, match=r"Column 'c' has .* in row 299"):
        model.partial_fit(bad)
    resumed = steepest.load(tmp_path / "model.json").partial_fit(X + 1)
    np.testing.assert_array_equal(resumed.transform(X), model.partial_fit(X + 1).transform(X))


def test_the_thread_count_changes_no_bit_of_the_truncated_method():
    X = np.random.default_rng(0).normal(size=(3000, 700))
    with pool.limit(1):
        alone = steepest.PCA(3).fit(X).components_
    assert np.array_equal(steepest.PCA(3).fit(X).components_, alone)
