"""The compile cache, in processes of their own."""

import os
import subprocess
import sys

import pytest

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
