"""A forked worker answers as its parent does, or says at once why it cannot."""

import io
import multiprocessing
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import steepest
from steepest import InputError

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
]
ROW = {"size": "1,5", "town": " North", "day": "2021-03-04"}


def forked(work):
    """What the work returns or raises in a child."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def run():
        try:
            theirs.send(work())
        except Exception as error:
            theirs.send(error)

    (child := context.Process(target=run)).start()
    try:
        assert ours.poll(60), "the child hangs"
        return ours.recv()
    finally:
        child.kill()


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    size, town, days = rng.uniform(1, 3, 200), rng.choice(["north", "south"], 200), rng.integers(0, 900, 200)
    day = (np.datetime64("2020-01-01") + days).astype(str)
    price = 5 * size + 2 * (town == "north") + days / 300 + rng.normal(size=200)
    return pd.DataFrame({"size": size, "town": town, "day": day, "price": price, "dear": price > 12})


@pytest.fixture(scope="module")
def model(houses):
    return steepest.fit(houses, label="price", ignore="dear", improve=False)


def test_table_models_predict(houses, model, tmp_path):
    houses.to_csv(path := tmp_path / "houses.csv", index=False)
    classifier = steepest.fit(houses, label="dear", ignore="price", improve=False)
    classifier.save(tmp_path / "dear.json")
    clusters = steepest.cluster(houses[["size", "town"]])

    def answers():
        loaded = steepest.load(tmp_path / "dear.json")
        values = [model.predict(rows) for rows in (ROW, [ROW, ROW], houses, houses.iloc[3], path)]
        more = model.predict_interval(ROW), model.explain(ROW)["share_town"], clusters.predict(ROW)
        return [*values, *more, loaded.predict(ROW), loaded.predict_proba(ROW)]

    for found, wanted in zip(forked(answers), answers(), strict=True):
        assert_array_equal(found, wanted)


def test_a_bad_row_gets_its_own_message(model):
    error = forked(lambda: model.predict({"size": 1, "town": "north"}))
    assert isinstance(error, InputError) and "'day'" in str(error)


def test_estimators_predict_and_fit(houses, model):
    X, numbers = houses[["size", "town"]], pl.DataFrame({"size": houses["size"].to_numpy(), "n": range(200)})
    ridge, rows = steepest.Ridge().fit(X, houses.price), da.from_array(numbers.to_numpy(), chunks=50)

    def answers():
        fits = [steepest.Ridge().fit(own, houses.price).coef_ for own in (numbers, rows)]
        return [ridge.predict_one({"size": 2.0, "town": "north"}), ridge.predict(X), *fits]

    wanted = answers()
    for found, own in zip(forked(answers), wanted, strict=True):
        assert_array_equal(found, own)


def test_what_needs_polars_is_refused(houses, model):
    frame = pl.DataFrame({name: houses[name].tolist() for name in houses})
    for work in [
        lambda: steepest.fit(houses, label="price"),
        lambda: model.test(houses),
        lambda: model.predict(frame),
        lambda: model.write_predictions(houses, io.BytesIO()),
        lambda: steepest.Ridge().fit(frame[["size", "town"]], houses.price),
    ]:
        error = forked(work)
        assert isinstance(error, InputError) and "forked" in str(error)


def test_the_parents_dask_client_is_refused(client):
    X = da.ones((10, 2), chunks=5)
    steepest.Ridge().fit(X, X[:, 0])
    error = forked(lambda: steepest.Ridge().fit(X, X[:, 0]))
    assert isinstance(error, InputError) and "Connect a new Client" in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether the parent started Polars' threads")
def test_a_worker_that_is_forked_before_any_table_is_read_can_fit():
    script = """
import os, polars, steepest.tables.read
if not os.fork():
    os._exit(round(steepest.fit({"a": range(30), "y": range(0, 90, 3)}, label="y", improve=False).coefficients["a"]))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
