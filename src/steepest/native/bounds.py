"""The mode that checks bounds, for tests: set STEEPEST_CHECK_BOUNDS=1.

Each read and write of a loop must then lie within a live array whose address was taken. One that does not goes to a
harmless place instead, and the call raises. Loops run one at a time, and many times slower.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.native.records import Array

CHECKS_BOUNDS = os.environ.get("STEEPEST_CHECK_BOUNDS") == "1"
SYMBOL = "steepest_bounds"
# Places in the record that the loops share: the search's depth, the address of its table, the last stray access,
# and where such accesses go.
DEPTH, TABLE, STRAY, HARMLESS = range(4)
_record = np.zeros(HARMLESS + 8, np.int64)
_allowed: dict[int, tuple[int, int]] = {}
_lock = threading.Lock()


def link() -> None:
    import llvmlite.binding as llvm

    llvm.add_symbol(SYMBOL, _record.ctypes.data)


def allow(array: Array) -> None:
    if id(array) not in _allowed:
        _allowed[id(array)] = np.lib.array_utils.byte_bounds(array)
        weakref.finalize(array, _allowed.pop, id(array), None)


def run(name: str, entry: Callable[..., float], *arguments: Any) -> float:
    with _lock:
        # Rows of a start and the farthest end so far, filled up to a power of two for a binary search.
        spans = sorted([(0, 0), *_allowed.copy().values()])
        depth = len(spans).bit_length()
        table = np.maximum.accumulate(spans + spans[-1:] * ((1 << depth) - len(spans)))
        _record[:HARMLESS] = depth, table.ctypes.data, -1
        result = entry(*arguments)
        if _record[STRAY] != -1:
            raise IndexError(f"{name}, or a stage of it, reached outside its arrays, at {_record[STRAY]:#x}")
    return result
