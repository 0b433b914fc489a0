import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import steepest
from steepest import InputError
from steepest.modelfile import schema
from steepest.tables.reading import Reading

X = np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture
def saved(tmp_path):
    steepest.LinearRegression().fit(X, X[:, 0] ** 3).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def edited(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    return path


def test_a_cut_file_is_refused_wherever_it_is_cut(saved):
    text = saved.read_bytes().rstrip()
    for length in range(0, len(text), 37):
        saved.write_bytes(text[:length])
        with pytest.raises(InputError, match="model.json is not a whole model file"):
            steepest.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=schema.VERSION + 1), "newer Steepest"),
        (lambda d: d.update(format="other"), "not a Steepest model"),
        (lambda d: d["model"].update(estimator="load"), "no estimator called"),
        (lambda d: d["model"]["state"]["model"].pop("weights"), "damaged.*weights"),
        (lambda d: d["model"]["state"]["model"]["weights"]["values"].pop(), "damaged"),
        (lambda d: d["model"]["state"]["model"]["weights"].update(shape=[3, 1]), "damaged"),
        (lambda d: d["model"]["state"]["model"]["weights"].update(values=[1, "nan", 2]), "damaged"),
        (lambda d: d["model"]["state"]["model"]["summary"].update(width=9), "damaged"),
        (lambda d: d["model"]["state"]["model"]["recipe"].update(loss="other"), "damaged"),
        (lambda d: d["model"]["parameters"].update(other=1), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(saved, change, message):
    with pytest.raises(InputError, match=message):
        steepest.load(edited(saved, change))


def test_an_online_state_of_the_wrong_size_is_refused(tmp_path):
    steepest.SGDRegressor().partial_fit(X, X[:, 0]).save(tmp_path / "model.json")
    short = {"type": "float64", "shape": [1], "values": [0.0]}
    with pytest.raises(InputError, match="damaged"):
        steepest.load(
            edited(tmp_path / "model.json", lambda d: d["model"]["state"]["model"]["streams"][0].update(means=short))
        )


def test_a_failed_save_names_the_file(tmp_path):
    with pytest.raises(InputError, match="Cannot write .*model.json"):
        steepest.Ridge().fit(X, X[:, 0]).save(tmp_path / "absent" / "model.json")


@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [-1, 1], [2.0, 5.0]])
def test_classes_levels_and_unusual_parameters_survive(classes, tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "size": pd.Categorical(np.arange(30) % 3), "kind": list("pq") * 15})
    y = np.array(classes)[np.arange(30) % 5 % 2]
    solver = steepest.GradientDescent(batch_size=4)
    model = steepest.LogisticRegression(C=np.inf, class_weight={classes[0]: 2}, solver=solver, degree=2).fit(frame, y)
    model.save(tmp_path / "model.json")
    loaded = steepest.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert loaded.classes_.dtype == y.dtype
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


def test_a_number_that_is_not_finite_opens_again(tmp_path):
    model = steepest.fit(pd.DataFrame({"x": X[:, 0], "y": X[:, 1]}), label="y")
    found = model.fitted.improvement
    model.fitted = replace(model.fitted, improvement=replace(found, start_loss=np.inf))
    model.save(tmp_path / "model.json")
    assert steepest.load(tmp_path / "model.json").fitted.improvement.start_loss == np.inf


def test_a_missing_key_is_named(saved):
    with pytest.raises(InputError, match="the key 'weights' is missing"):
        steepest.load(edited(saved, lambda document: document["model"]["state"]["model"].pop("weights")))


def test_a_key_that_is_left_out_comes_back_with_its_usual_value():
    assert Reading("number") == Reading("number", **schema.USUAL["Reading"])
