"""`predict` and `show` on a model that an estimator saved."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import steepest

FEATURES = ["size", "age", "town"]


def column(ran, name):
    return np.array([float(row[name]) for row in ran.rows])


@pytest.mark.parametrize("estimator", [steepest.LinearRegression(degree=2), steepest.LassoCV()], ids=repr)
def test_a_regressor_predicts_by_name_as_it_does_in_python(run, houses, estimator):
    estimator.fit(houses[FEATURES], houses["price"]).save("model.json")
    new = houses.with_columns(pl.col("town").replace("west", "moon"))
    new.select(reversed(new.columns)).write_csv("new.csv", separator=";", decimal_comma=True)
    ran = run("predict model.json new.csv --keep id")
    np.testing.assert_allclose(column(ran, "prediction"), estimator.predict(new[FEATURES]), rtol=1e-12)
    assert column(ran, "id").tolist() == list(range(300))
    shown = run("show model.json --json").json
    assert shown["coefficients"] == dict(zip(estimator.terms_, estimator.coef_, strict=True))
    assert "town=north" in run("show model.json").out


@pytest.mark.parametrize("label", ["sold", "town"])
@pytest.mark.parametrize("name", ["LogisticRegression", "SGDClassifier"])
def test_a_classifier_gives_classes_and_any_probabilities(run, houses, name, label):
    X = houses["size", "age"]
    estimator = getattr(steepest, name)(random_state=0).fit(X, houses[label])
    estimator.save("model.json")
    ran = run("predict model.json houses.csv")
    assert [row["prediction"] for row in ran.rows] == estimator.predict(X).tolist()
    if name == "LogisticRegression":
        found = [column(ran, f"probability_{each}") for each in estimator.classes_]
        np.testing.assert_allclose(np.transpose(found), estimator.predict_proba(X), rtol=1e-12)
    assert run("show model.json --json").json["classes"] == estimator.classes_.tolist()
    assert "intercept" in run("show model.json").out


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_without_names_columns_go_by_position(run, houses, form):
    X = houses["size", "age"].to_numpy()
    estimator = steepest.Ridge().fit(form(X), houses["price"].to_numpy())
    estimator.save("model.json")
    np.savetxt("new.csv", X, delimiter=",")
    np.testing.assert_allclose(column(run("predict model.json new.csv"), "prediction"), estimator.predict(X))
    assert "needs just its 2" in run("predict model.json houses.csv", status=2).err


def test_each_target_gets_a_column(run, houses):
    estimator = steepest.Ridge().fit(houses[FEATURES], houses["price", "id"].to_numpy())
    estimator.save("model.json")
    found = column(run("predict model.json houses.csv"), "prediction_2")
    np.testing.assert_allclose(found, estimator.predict(houses[FEATURES])[:, 1])


@pytest.mark.parametrize("name", ["age", "town"])
def test_a_gap_is_refused_with_its_place(run, houses, name):
    steepest.Ridge().fit(houses[FEATURES], houses["price"]).save("model.json")
    houses.with_columns(pl.when(pl.col("id") != 5).then(name).alias(name)).write_csv("new.csv")
    ran = run("predict model.json new.csv", status=2)
    assert f"new.csv, line 7, column '{name}'" in ran.err
    assert not ran.out


def test_what_needs_the_five_steps_is_refused(run, houses):
    steepest.Ridge().fit(houses[FEATURES], houses["price"]).save("model.json")
    for command in ("predict model.json houses.csv --explain", "show model.json --report page.html"):
        assert "needs a model from `steepest fit`" in run(command, status=2).err
    assert "overwrite" in run("predict model.json houses.csv --out houses.csv", status=2).err
