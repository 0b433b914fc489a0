"""The compile cache, in processes of their own."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from steepest.native import store
from steepest.native.target import processor

SCRIPT = """
import sys
import numpy as np
from steepest import progress
from steepest.data import Block, Design
from steepest.objective import passes
compiled = []
progress.compiling = lambda: compiled.append(True)
X = np.arange(1.0, 66).reshape(5, 13)
head = passes.add_up(Block(5, X), Design(np.zeros(13)), passes.Products(14)).head[0]
assert (head[1:, 1:] == X.T @ X).all()
assert "numba" not in sys.modules
print("compiled" if compiled else "loaded")
"""


def start(cache, **variables):
    environment = os.environ | {"STEEPEST_CACHE_DIR": str(cache)} | variables
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    printed = process.communicate()[0].strip()
    assert process.returncode == 0
    return printed


def test_first_runs_at_once_then_no_more_compiling_unless_a_file_is_damaged(tmp_path):
    assert "compiled" in [finish(process) for process in [start(tmp_path), start(tmp_path)]]
    assert finish(start(tmp_path)) == "loaded"
    (path,) = tmp_path.glob("*/dense.gram")
    path.write_bytes(path.read_bytes()[:-50])
    assert [finish(start(tmp_path)), finish(start(tmp_path))] == ["compiled", "loaded"]


def test_with_nowhere_to_write_and_no_vector_extensions(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(tmp_path / "file" / "cache", NUMBA_CPU_NAME="generic")) == "compiled"


@pytest.mark.parametrize(
    "setting", ["NUMBA_DISABLE_JIT=1", "NUMBA_OPT=0", "NUMBA_BOUNDSCHECK=1", "NUMBA_DEBUGINFO=1", "NUMBA_DUMP_IR=1"]
)
def test_numbas_variables_for_other_code_do_no_harm(tmp_path, setting):
    assert finish(start(tmp_path, **dict([setting.split("=")]))) == "compiled"
    assert finish(start(tmp_path)) == "loaded"


def test_only_cache_folders_that_have_long_been_unused_are_pruned(tmp_path):
    old, recent, others = (tmp_path / name for name in ("kernels-" + "a" * 20, "kernels-" + "b" * 20, "kernels-mine"))
    for folder, days in ((old, 40), (recent, 20), (others, 40)):
        folder.mkdir()
        (folder / "file").touch()
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    assert finish(start(tmp_path)) == "compiled"
    assert (old.exists(), recent.exists(), others.exists()) == (False, True, True)


def test_the_cache_follows_numbas_version_and_every_source(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "_HERE", Path(shutil.copytree(store._HERE, tmp_path / "native")))
    folders = [store.cache_folder.__wrapped__()]
    (tmp_path / "native" / "loops" / "new.py").write_text("LIMIT = 1")
    folders.append(store.cache_folder.__wrapped__())
    assert numba.__version__.encode() in store._source("numba")
    monkeypatch.setattr(store, "_source", lambda name: b"another release")
    assert len({*folders, store.cache_folder.__wrapped__()}) == 3


OVERRUN = """
import numpy as np
from steepest.native import Kernel
Kernel("cholesky.mirror")(np.zeros((4, 4)), 1, 4, 4)
np.testing.assert_raises(IndexError, Kernel("cholesky.mirror"), np.zeros((4, 4)), 1, 5, 5)
solve, lower = Kernel("cholesky.solve"), np.zeros((20, 24))
solve(lower, 20, 24, np.ones(20), np.ones(20), 1, 1)
np.testing.assert_raises(IndexError, solve, lower[:19].copy(), 20, 24, np.ones(20), np.ones(20), 1, 1)
"""


def test_the_mode_that_checks_bounds_catches_a_number_and_a_vector_past_the_end():
    checked = os.environ | {"STEEPEST_CHECK_BOUNDS": "1"}
    assert subprocess.run([sys.executable, "-c", OVERRUN], env=checked).returncode == 0


@pytest.mark.skipif("+avx512f" not in processor()[1], reason="the other tests already use four lanes here")
def test_the_passes_with_four_lanes(tmp_path):
    narrow = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "STEEPEST_CACHE_DIR": str(tmp_path)}
    tests = os.path.join(os.path.dirname(__file__), "test_passes.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        tests,
        "-k",
        "numpy or factor or softmax",
    ]
    result = subprocess.run(command, env=os.environ | narrow, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
