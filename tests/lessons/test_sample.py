"""The rows that the lessons take from a user's table."""

import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from steepest import InputError, examples
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions

ROWS = 200_000
SORTED = pl.DataFrame({"x": np.arange(ROWS), "town": ["Bern", "Chur, GR"] * (ROWS // 2), "y": 3.5 * np.arange(ROWS)})
SAVED = {
    "csv": SORTED.write_csv,
    "titled.csv": lambda path: path.write_text("Flats\n\n" + SORTED.write_csv(separator=";", decimal_comma=True)),
    "jsonl": SORTED.write_ndjson,
    "parquet": SORTED.write_parquet,
    "arrow": SORTED.write_ipc,
}


@pytest.mark.parametrize("kind", [*SAVED, "polars", "pandas"])
def test_a_large_sorted_table_is_sampled_from_end_to_end_and_mostly_left_unread(kind, tmp_path):
    table = {"polars": SORTED, "pandas": pd.DataFrame(SORTED.to_dict(as_series=False))}.get(
        kind, tmp_path / f"t.{kind}"
    )
    if kind in SAVED:
        SAVED[kind](table)
    assert read_table(table, ReadOptions(abridged=True)).rows < ROWS / 4
    X, y = examples.sample(table, "Y", "x")
    assert X.shape == (100, 1) and len(set(y)) == 100 and (y == 3.5 * X[:, 0]).all()
    assert np.histogram(X, 4, (0, ROWS))[0].min() > 12


def test_what_only_the_whole_of_a_large_file_shows_is_found(tmp_path):
    rare = SORTED.with_columns(y=(pl.col("x") // 4 == 30_100).cast(int))
    rare.write_csv(tmp_path / "rare.csv")
    assert examples.sample(tmp_path / "rare.csv", "y", "x")[1].sum() == 4
    SORTED.with_columns(town=pl.lit('one\n7,"two",7\nthree')).write_csv(tmp_path / "lines.csv")
    X, y = examples.sample(tmp_path / "lines.csv", "y", "x")
    assert (y == 3.5 * X[:, 0]).all()
    (tmp_path / "bad.csv").write_text(SORTED.write_csv().replace("\n199990,Bern,", "\n199990,"))
    with pytest.raises(InputError, match="line 199,992"):
        examples.sample(tmp_path / "bad.csv", "y", "x")


def test_gaps_are_left_out_and_a_rare_class_gets_its_share(monkeypatch):
    x = np.where(np.arange(3000) % 3, np.arange(3000), np.nan)
    table = pl.DataFrame({"x": x, "y": np.where(np.arange(3000) < 60, "sold", "kept")}).fill_nan(None)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table.write_csv().encode())))
    X, y = examples.sample("-", "y", "x", as_frame=True)
    assert (X["x"] % 3 != 0).all() and (y == (X["x"] < 60)).all() and y.sum() == 20 and y.name == "y"


TABLE = {
    "x": np.arange(30), "y": np.arange(30) ** 2, "same": [1] * 30, "word": ["a", "b", "c"] * 10, "none": [None] * 30,
    "day": np.arange(30).astype("M8[D]"), "few": [1, 2, 3] + [None] * 27, "huge": 1e40 * np.arange(30),
    "lone": ["a"] * 29 + ["b"],
}  # fmt: skip


@pytest.mark.parametrize(
    ("label", "feature", "message"),
    [
        ("y", "xx", "no column 'xx' .feature.. Did you mean 'x'"),
        ("y", "word", "'word' holds text"),
        ("y", "day", "'day' holds dates"),
        ("y", "none", "'none' is empty"),
        ("y", "same", "'same' is the same in every"),
        ("same", "x", "'same' is the same in every"),
        ("y", "few", "3 rows with no gap in 'few', 'y'"),
        ("y", "huge", "'huge' runs from 0 to 2.9e.41"),
        ("y", "Y", "cannot be both"),
        ("y", "x,few,huge", "one or two columns"),
        ("word", "x", "has 3 classes.*Choose two of 'a', 'b', 'c' with classes="),
        ("lone", "x", "class 'b' of 'lone' has 1 complete row"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(label, feature, message):
    with pytest.raises(InputError, match=message):
        examples.sample(TABLE, label, feature)


def test_two_of_several_classes_can_be_chosen():
    X, y = examples.sample(TABLE, "word", "x,y", classes="a,c")
    assert X.shape == (20, 2) and (X[:, 0] % 3 == 2 * y).all()
    with pytest.raises(InputError, match="species must be among"):
        examples.flowers("rose")
