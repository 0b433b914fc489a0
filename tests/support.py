"""What many test files share."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from steepest.data.folds import OrderedSplit, RandomSplit
from steepest.data.source import MemorySource

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(name):
    """The path of a real data file. They are not ours to ship, so a clone without them skips the test."""
    path = SHARED_DATA / name
    if not path.exists():
        if os.environ.get("CI") and SHARED_DATA.exists():
            pytest.fail(f"{name} is missing from ../shared/data")
        pytest.skip(f"needs ../shared/data/{name}")
    return path


def placed(block, keys=None, classes=0, seed=0):
    """With the units that a split would give it: by these times or groups' lots, or else at random."""
    if keys is not None:
        keys = np.asarray(keys, float)
        split = OrderedSplit.of(MemorySource([block]), lambda _: keys, 0)
        return replace(block, units=split.units(keys))
    codes = block.y.astype(np.int64) if classes else np.zeros(len(block), np.int64)
    return replace(block, units=RandomSplit.of([np.bincount(codes)], 0, seed).units(0, codes))
