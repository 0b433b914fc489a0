"""Calling a compiled loop: its object code is linked into this process, which never imports Numba.

Importing and warming Numba costs half a second even when its own cache hits, and the loops need nothing from it at
run time.
"""

import ctypes
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from steepest import pool
from steepest.native import bounds
from steepest.native.bounds import CHECKS_BOUNDS
from steepest.native.records import Array
from steepest.native.store import object_code
from steepest.native.target import LoopName, target_machine

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_char_p, ctypes.c_void_p)
_word_at, _DATA = ctypes.c_size_t.from_address, object.__basicsize__
_lock = pool.fork_safe_lock()


def address(array: Array) -> int:
    """Where an array's data starts: the first field of NumPy's C struct, read far faster than `.ctypes`."""
    if CHECKS_BOUNDS:
        bounds.allow(array)
    return _word_at(id(array) + _DATA).value


class Kernel:
    """A function of `steepest.native.loops`, named "module.function". It runs without the GIL.

    With `traced`, that function makes the loop, and is given this one to inline. It must be NumPy code that calls
    nothing of ours outside its own module.
    """

    def __init__(self, name: str, traced: Callable[..., Any] | None = None) -> None:
        self._loop = LoopName(name, *((traced.__module__, traced.__qualname__) if traced else ()))
        self._entry: Any = None

    def _load(self) -> None:
        with _lock:
            slots, start = _linked(self._loop)
        self._pointers = [(i, np.dtype(kind)) for i, kind in enumerate(slots) if kind not in ("int", "float")]
        self._pack = struct.Struct("".join("d" if kind == "float" else "q" for kind in slots)).pack
        self._header = struct.pack("qq", start, len(slots))
        self._entry = partial(bounds.run, self._loop.name, _ENTRY(start)) if CHECKS_BOUNDS else _ENTRY(start)

    def pack(self, *arguments: Any) -> bytes:
        """The arguments as the loop reads them. The caller keeps their arrays alive."""
        if self._entry is None:
            self._load()
        values: list[Any] = []
        for argument in arguments:
            if isinstance(argument, tuple):
                values += argument
            else:
                values.append(argument)
        for place, dtype in self._pointers:
            value = values[place]
            if value is None:
                values[place] = 0
            elif type(value) is not int:
                if (value.dtype is not dtype and value.dtype != dtype) or not value.flags.c_contiguous:
                    raise TypeError(f"argument {place} of {self._loop.name} must be contiguous {dtype}")
                values[place] = address(value) if CHECKS_BOUNDS else _word_at(id(value) + _DATA).value
        return self._pack(*values)

    def stage(self, *arguments: Any) -> bytes:
        """This loop as a stage that another loop runs on each of its tiles."""
        packed = self.pack(*arguments)
        return self._header + packed

    def run(self, packed: bytes) -> float:
        result: float = self._entry(packed, None)
        return result

    def __call__(self, *arguments: Any) -> float:
        return self.run(self.pack(*arguments))


kernel = cache(Kernel)  # one instance for each loop, for callers that name it anew each time


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    if address(probe := np.zeros(1)) != probe.ctypes.data:
        raise RuntimeError(f"Steepest cannot find the data of NumPy {np.__version__}'s arrays.")
    bounds.link()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


@cache
def _linked(loop: LoopName) -> tuple[list[str], int]:
    """The kinds of a loop's argument slots, and its address."""
    import llvmlite.binding as llvm

    slots, code = object_code(loop)
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return slots, _engine().get_function_address(loop.symbol)
