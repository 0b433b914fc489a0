import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_digits

import steepest


def with_few_labels(columns, labels, count):
    """A table in which only the first rows have labels, and another to test on."""
    table = pl.DataFrame(columns).with_columns(y=labels)
    half = len(table) // 2
    return table[:half].with_columns(pl.when(pl.int_range(half) < count).then("y")), table[half:]


def both(train, test):
    options = {"label": "y", "task": "classification", "test": test, "improve": False}
    return steepest.fit(train, **options), steepest.fit(train, self_train=True, **options)


@pytest.mark.filterwarnings("ignore::steepest.api.session.TableWarning")
def test_classes_that_form_clusters_gain():
    digits, order = load_digits(), np.random.default_rng(0).permutation(1797)
    plain, taught = both(*with_few_labels(digits.data[order], digits.target[order], 60))
    assert taught.to_dict()["self_training"]["kept"]
    assert taught.scores["accuracy"] > plain.scores["accuracy"] + 0.01
    assert taught.to_dict()["rows"] == plain.to_dict()["rows"]


@pytest.mark.filterwarnings("ignore::steepest.api.session.TableWarning")
def test_guesses_that_harm_are_dropped():
    random = np.random.default_rng(0)
    columns = random.normal(size=(6000, 3))
    plain, taught = both(*with_few_labels(columns, columns[:, 0] + random.logistic(size=6000) > 0, 500))
    assert not taught.to_dict()["self_training"]["kept"]
    assert taught.coefficients == plain.coefficients


def test_test_rows_are_truly_labelled_and_a_full_table_has_nothing_to_try():
    random = np.random.default_rng(1)
    columns = random.normal(size=(1000, 2))
    train, full = with_few_labels(columns, columns.sum(axis=1) + random.normal(size=1000) > 0, 100)
    rows = steepest.fit(train, label="y", self_train=True).to_dict()["rows"]
    assert (rows["train"], rows["test"], rows["unlabelled"]) == (80, 20, 400)
    assert steepest.fit(full, label="y", self_train=True).to_dict()["self_training"]["guessed"] == 0
