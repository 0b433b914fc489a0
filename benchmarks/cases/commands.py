"""The command as a whole process, against scripts for the same work. The error is the held-out RMSE.

Each contender draws its own held-out rows, so errors agree only to within sampling noise.
STEEPEST_BENCHMARK_SIZE=0.05 shrinks the generated tables to that share of their rows.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes

import steepest
from benchmarks.harness import OURS, Case, Race
from steepest.tables.read import read_table
from steepest.workflow.cleaning import CleanOptions, prepare

BENCHMARKS = Path(__file__).resolve().parents[1]
HOUSING = BENCHMARKS.parents[1] / "shared" / "data" / "classic" / "housing.csv"
SIZE = float(os.environ.get("STEEPEST_BENCHMARK_SIZE", "1"))
CHUNK = 250_000  # rows made at a time


@cache
def folder():
    """Removed when Python exits."""
    compileall.compile_dir(Path(steepest.__file__).parent, quiet=1)  # as an installed package is, and the peers are
    return tempfile.TemporaryDirectory(prefix="steepest-benchmark-")


def written(name, chunks):
    path = Path(folder().name) / name
    with path.open("wb") as stream:
        for number, chunk in enumerate(chunks):
            chunk.write_csv(stream, include_header=number == 0, float_precision=6)
        stream.flush()
        os.fsync(stream.fileno())  # or the first contender would share the machine with the write-back
    return path


def generated(name, rows, make):
    rng, rows = np.random.default_rng(0), int(rows * SIZE)
    return written(name, (make(rng, min(CHUNK, rows - start)) for start in range(0, rows, CHUNK)))


def numeric_rows(rng, rows):
    X = rng.standard_normal((rows, 20))
    y = X @ np.linspace(-1, 1, 20) + rng.standard_normal(rows)
    return pl.DataFrame(X, [f"x{j}" for j in range(20)]).with_columns(y=y)


def mixed_rows(rng, rows):
    """Six columns of decimals, two of them with gaps, two of integers, and four categories."""
    X, counts = rng.standard_normal((rows, 6)), rng.poisson([3, 40], (rows, 2))
    y = X @ np.linspace(-1, 1, 6) + counts @ [0.2, 0.05] + rng.standard_normal(rows)
    X[:, :2][rng.random((rows, 2)) < 0.05] = np.nan
    columns = {f"x{j}": pl.Series(X[:, j], nan_to_null=True) for j in range(6)}
    columns |= {"visits": counts[:, 0], "age": counts[:, 1]}
    for name, levels in {"plan": 3, "region": 12, "job": 40, "town": 200}.items():
        codes = rng.integers(0, levels, rows)
        columns[name] = pl.Series([f"{name}_{level}" for level in range(levels)]).gather(codes)
        y += np.sin(codes)
    return pl.DataFrame(columns).with_columns(y=y)


@cache
def numeric():
    return generated("numeric.csv", 5_000_000, numeric_rows)  # 1 GB


@cache
def mixed():
    return generated("mixed.csv", 5_000_000, mixed_rows)


@cache
def small():
    table = load_diabetes(scaled=False)
    return written("diabetes.csv", [pl.DataFrame(table.data, table.feature_names).with_columns(y=table.target)])


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout


def fit(path, label, *options, **environment):
    return python("-m", "steepest", "fit", path, "--label", label, "--json", *options, **environment)


def first_fit(path, label):
    with tempfile.TemporaryDirectory() as empty:
        return fit(path, label, STEEPEST_CACHE_DIR=empty)


def script(name, *arguments):
    return partial(python, BENCHMARKS / "scripts" / f"{name}.py", *arguments)


def rmse(output):
    return json.loads(output)["test"]["rmse"]


def against_pipeline(table, *options, ours=fit, label="y", search=()):
    path = table()
    peer = script("pandas_ridge", path, label, *search)
    return Race({OURS: partial(ours, path, label, *options), "pandas + sklearn": peer}, rmse)


def against_least_work(*options):
    peers = {f"{name} + sklearn": script("numeric_ridge", name, numeric(), "y") for name in ("polars", "pandas")}
    return Race({OURS: partial(fit, numeric(), "y", *options), **peers}, rmse)


def alone(job):
    return Race({OURS: job})


def five_steps_in_bounded_memory():
    return Race({OURS: partial(fit, numeric(), "y")}, rmse)


def cleaning():
    """In this process, so that start-up hides none of the cost."""
    path, options = numeric(), CleanOptions(label="y")
    return Race(
        {OURS: lambda: prepare(read_table(path), options).rows, "the bare parse": lambda: read_table(path).rows}
    )


def cases():
    yield Case("small table, five steps against one ridge", 1, partial(against_pipeline, small))
    yield Case("--help", None, partial(alone, partial(python, "-m", "steepest", "--help")))
    yield Case("small table, first run, which compiles", 1 / 2.1, partial(against_pipeline, small, ours=first_fit))
    if HOUSING.exists():
        housing = partial(against_pipeline, lambda: HOUSING, label="median_house_value", search=["search"])
        yield Case("California housing, five steps against a ridge grid search", 1, housing)
    yield Case("1 GB numeric CSV, steps 1 to 4", 2, partial(against_least_work, "--no-improve"))
    yield Case("1 GB numeric CSV, five steps (aim: under 700 MB)", None, five_steps_in_bounded_memory)
    yield Case("1 GB numeric CSV, reading and cleaning against the bare parse", 1 / 1.25, cleaning)
    steps = partial(against_pipeline, mixed, "--no-improve")
    yield Case("5M-row mixed table, steps 1 to 4 (aim: a third of the memory)", 3, steps)
