"""The command as a process of its own, short of memory, short of disk, or interrupted."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")

CAP = 600 << 20
ROWS, COLUMNS, COPIES = 100_000, 24, 40
WEIGHTS = np.linspace(-1, 1, COLUMNS)
OLD_MODEL = "the old model"


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """A folder of CSV files that are three times the cap together, and on disk are links to one."""
    folder, random = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    X, town = random.normal(size=(ROWS, COLUMNS)), random.choice(["north", "south", "west"], ROWS)
    signal = X @ WEIGHTS + 2 * (town == "west")
    pl.DataFrame(X, [f"x{place}" for place in range(COLUMNS)]).with_columns(
        town=town,
        price=signal + random.normal(size=ROWS),
        sold=np.where(signal > random.logistic(size=ROWS), "yes", "no"),
    ).write_csv(folder / "0.csv")
    for copy in range(1, COPIES):
        os.link(folder / "0.csv", folder / f"{copy}.csv")
    assert COPIES * (folder / "0.csv").stat().st_size > 3 * CAP
    return folder


@pytest.fixture
def start(tmp_path):
    """Starts `steepest fit` over an old model. Afterwards, nothing but a model may be left."""
    (spill := tmp_path / "spill").mkdir()
    (tmp_path / "m.json").write_text(OLD_MODEL)

    def start(table, options, limit=None):
        code = "import resource, runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        if limit:
            code += f"resource.setrlimit(resource.{limit[0]}, ({limit[1]},) * 2)\n"
        code += "runpy.run_module('steepest', run_name='__main__')"
        # Each thread's stack and buffers count against the cap, so it suits a set number of them.
        threads = dict.fromkeys(["STEEPEST_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"], "2")
        return subprocess.Popen(
            [sys.executable, "-c", code, "fit", table, *options.split(), "--no-improve", "--out", "m.json"],
            cwd=tmp_path,
            env=os.environ | threads | {"TMPDIR": str(spill)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    yield start
    assert sorted(path.name for path in tmp_path.rglob("*") if path.suffix != ".csv") == ["m.json", "spill"]


def refusal(process, tmp_path, status=2):
    message = " ".join(process.communicate(timeout=120)[1].split())
    assert process.returncode == status, message
    assert "Traceback" not in message
    assert (tmp_path / "m.json").read_text() == OLD_MODEL
    return message


@pytest.mark.parametrize("options", ["--label price --ignore sold", "--label sold --ignore price"])
def test_a_table_three_times_the_memory_cap_trains(start, parts, options):
    process = start(parts / "*.csv", f"{options} --scale none --json", ("RLIMIT_DATA", CAP))
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    record = json.loads(out)
    assert record["rows"]["read"] == ROWS * COPIES
    found = record["coefficients"]
    assert [found[f"x{place}"] for place in range(COLUMNS)] == pytest.approx(WEIGHTS, abs=0.05)
    assert found["town=west"] - found["town=north"] == pytest.approx(2, abs=0.1)


def test_a_disk_with_no_room(start, parts, tmp_path):
    process = start(parts / "*.csv", "--label price", ("RLIMIT_FSIZE", 30 << 20))
    message = refusal(process, tmp_path)
    assert "Cannot write temporary files" in message
    assert "TMPDIR" in message


def test_a_bad_row_after_spilling_has_begun(start, parts, tmp_path):
    for copy in range(8):
        os.link(parts / "0.csv", tmp_path / f"{copy}.csv")
    lines = (parts / "0.csv").read_text().splitlines(keepends=True)
    lines[90_000] = "1,2," + lines[90_000]
    (tmp_path / "8.csv").write_text("".join(lines))
    message = refusal(start("*.csv", "--label price"), tmp_path)
    assert "8.csv" in message
    assert "90001" in message.replace(",", "")


def test_ctrl_c_while_spilling(start, parts, tmp_path):
    process = start(parts / "*.csv", "--label price")
    while psutil.Process(process.pid).io_counters().write_chars < 20 << 20:
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert "nterrupted" in refusal(process, tmp_path, 130)
