import numpy as np
import polars as pl
import pytest

import steepest

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$"


@pytest.fixture
def table():
    random, group = np.random.default_rng(0), np.arange(3000) % 3
    columns = {name: 9 * (group == index) + random.normal(size=3000) for index, name in enumerate([HOSTILE, "b", "c"])}
    return pl.DataFrame({**columns, "kind": np.array([HOSTILE, "y", "z"])[group]})


@pytest.mark.parametrize(("command", "chart"), [("cluster", "How many clusters"), ("reduce", "Explained variance")])
def test_the_page_shows_the_rows_and_keeps_names_as_text(view, table, tmp_path, command, chart):
    getattr(steepest, command)(table, report=tmp_path / "page.html", out=tmp_path / "model.json")
    text = view(tmp_path / "page.html").inner_text("body")
    assert all(part in text for part in (HOSTILE, chart, "The rows in two dimensions"))
    steepest.load(tmp_path / "model.json").report(tmp_path / "again.html")
    text = view(tmp_path / "again.html").inner_text("body")
    assert chart in text
    assert "two dimensions" not in text
