"""What the commands print and write is so."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest


def started(line, folder, **options):
    return subprocess.Popen([sys.executable, "-m", "steepest", *line.split()], cwd=folder, text=True, **options)


def test_updates_at_once_lose_nothing(run, houses, tmp_path):
    run("fit houses.csv --label price --out m.json")
    runs = [started("update m.json houses.csv --out m.json", tmp_path, stderr=subprocess.PIPE) for _ in range(3)]
    ends = [(own.communicate()[1], own.returncode) for own in runs]
    assert len(run("show m.json --json").json["updates"]) == [status for _, status in ends].count(0) > 0
    assert all("another run has changed it" in message for message, status in ends if status)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "line",
    [
        "fit houses.csv --label price --out m.json",
        "update m.json houses.csv --out m.json",
        "cluster houses.csv --clusters 2 --out m.json",
    ],
)
def test_only_status_0_writes_a_model(line, run, houses, tmp_path):
    run("fit houses.csv --label sold --out m.json")
    before = Path("m.json").read_bytes()
    with open("/dev/full", "w") as full:
        assert started(line, tmp_path, stdout=full).wait() == 2
    assert Path("m.json").read_bytes() == before
    assert sorted(os.listdir()) == ["houses.csv", "m.json"]


@pytest.mark.parametrize("options", ["--label price", "--label sold --alpha 0", "--label sold"])
def test_fit_and_show_code_levels_alike(run, houses, options):
    fitted = run("fit houses.csv --features size,town --no-improve --out m.json", options).out

    def levels(text):
        lines = [line.split("  ")[1:] for line in text.splitlines() if line.startswith("  town=")]
        return {cells[0]: float(next(filter(None, cells[1:]))) for cells in lines}

    assert levels(fitted) == pytest.approx(levels(run("show m.json").out), rel=1e-3)
    assert len(levels(fitted)) == (3 if options == "--label sold" else 2)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ("", "classic", "rest on 240 rows. The errors are classic."),
        ("--weight w", "robust", "rest on 240 rows with relative weights. The errors are robust"),
        ("--weight w --counts --test-size 0", "classic", "rest on 300 rows, which count as 600."),
        ("--group age --test-size 0", "clustered", "The errors are clustered by groups of age."),
    ],
)
def test_a_table_of_errors_says_what_it_rests_on(run, houses, options, kind, words):
    gaps = np.where(np.arange(300) % 10 == 0, np.nan, houses["size"])
    houses.with_columns(size=gaps, w=pl.col("id") % 3 + 1).fill_nan(None).write_csv("houses.csv")
    run(f"fit houses.csv --label price --features size,town --no-improve --out m.json {options}".strip())
    shown = run("show m.json --report m.html").text
    assert words in shown and "Gaps in 'size' were filled with the mean" in shown
    assert words in " ".join(Path("m.html").read_text("utf-8").split())
    assert run("show m.json --json").json["errors"]["kind"] == kind


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("origin rows read", 7),
        ("origin rows train", -5),
        ("predictor linear rows", 10**15),
        ("predictor linear rows", 10**30),
        ("predictor linear weights shape", [-1, 6]),
        ("predictor linear earlier 0 gradient", {"type": "float64", "shape": [1], "values": [0]}),
        ("assessment folds", -1),
        ("baseline event", 9),
        ("features names", ["size"] * 5),
        ("features columns 0", ["colour"]),
        ("cleaning rules 0 missing", -3),
    ],
)
def test_a_model_file_with_impossible_counts_or_names_is_refused(run, houses, keys, value):
    run("fit houses.csv --label sold --features size,age,town --no-improve --out m.json")
    saved = json.loads(Path("m.json").read_text())
    *path, last = (int(key) if key.isdigit() else key for key in keys.split())
    part = saved["model"]
    for key in path:
        part = part[key]
    part[last] = value
    Path("m.json").write_text(json.dumps(saved))
    assert "m.json is damaged" in run("predict m.json houses.csv", status=2).err
