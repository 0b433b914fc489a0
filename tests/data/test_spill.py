import errno
import gc
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from steepest.data import spill
from steepest.data.block import Block
from steepest.data.spill import SpillSource
from steepest.errors import InputError

SIZE = 5000


def sorted_block(place):
    rows = np.arange(place * SIZE, (place + 1) * SIZE, dtype=float)
    return Block(SIZE, (rows, rows[::-1]), (np.zeros(SIZE, np.int32),), (1,), labels=rows >= 10 * SIZE)


def is_spilled(array):
    return isinstance(spill._owner(array), spill._Mapping)


def test_parts_past_the_budget_are_spilled_and_come_back_the_same():
    gc.collect()
    budget = sum(spill._held.values()) + 500_000
    kept = SpillSource(range(20), budget=budget).map(sorted_block).keep()
    assert 2 <= sum(not is_spilled(block.dense[0]) for block in kept) <= 5
    for place, block in enumerate(kept):
        np.testing.assert_array_equal(block.dense, sorted_block(place).dense)
        assert block.dense[0].flags.aligned
    del kept, block
    gc.collect()
    assert sum(spill._held.values()) <= budget - 500_000


def test_a_stored_array_is_not_stored_again():
    first = SpillSource(range(4), budget=0).map(sorted_block).keep()
    second = first.map(lambda block: (block.dense[0][100:], block.dense[0] + 1, np.zeros(0))).keep()
    file = spill._owner(next(iter(first)).dense[0]).region.file
    del first
    for place, (old, new, _) in enumerate(second):
        assert spill._owner(old).region.file is file
        assert spill._owner(new).region.file is not file
        assert (old[0], new[0]) == (place * SIZE + 100, place * SIZE + 1)


def test_a_seeded_scan_mixes_sorted_rows_and_sees_each_once():
    source = SpillSource(range(20), budget=0).map(sorted_block).keep()

    def steps(seed):
        return source.scan(lambda seen, block: [*seen, block.compact()], [], seed)

    assert all(0.2 < block.labels.mean() < 0.8 for block in steps(1))
    rows = [np.concatenate([block.dense[0] for block in steps(seed)]) for seed in (None, 1, 1, 2)]
    assert (rows[0] == np.arange(20 * SIZE)).all()
    assert (np.sort(rows[1]) == rows[0]).all()
    assert (rows[1] == rows[2]).all()
    assert (rows[1] != rows[3]).any()


def test_a_full_disk_is_named(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(InputError, match="disk is full.*TMPDIR"):
        SpillSource(range(4), budget=0).map(sorted_block).keep()


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_leaves_no_file(tmp_path):
    script = (
        "import os, signal, numpy; from steepest.data.spill import SpillSource;"
        "kept = SpillSource([9999] * 3, budget=0).map(numpy.ones).keep();"
        "os.kill(os.getpid(), signal.SIGKILL)"
    )
    done = subprocess.run([sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.returncode == -signal.SIGKILL
    assert not list(tmp_path.iterdir())
