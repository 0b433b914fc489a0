"""Machine code for the hot loops: compiled by Numba once, kept on disk, and called without Numba.

Importing and warming Numba costs every process half a second even when its own cache hits. The loops
need nothing from it at run time, so their object code is loaded directly instead.
"""

import ctypes
import hashlib
import json
import os
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from steepest.errors import InputError
from steepest.files import replacing
from steepest.kernels.block import Array

# What a loop's arguments may be, besides int, float and named tuples of all these. The caller passes a
# contiguous array, an address or None; the loop sees a pointer.
Floats = Annotated[Any, "float64"]
Integers = Annotated[Any, "int64"]
Indices = Annotated[Any, "int32"]

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_char_p, ctypes.c_void_p)
_word_at = ctypes.c_size_t.from_address
_lock = threading.RLock()

# Called before each compilation, so that the command can say why it is slow this once.
on_compile: list[Callable[[], None]] = []


def address(array: Array) -> int:
    """Where an array's data starts: the first field of NumPy's C struct, read far faster than `.ctypes`."""
    return _word_at(id(array) + object.__basicsize__).value


class Kernel:
    """A function of `steepest.kernels.loops`, named "module.function". It runs without the GIL."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._entry: Any = None

    def _load(self) -> None:
        with _lock:
            if self._entry is not None:
                return
            fields, code = _cached(self.name)
            self.address = _link(self.name, code)
            self._pointers = [(i, np.dtype(f)) for i, f in enumerate(fields) if f not in ("int", "float")]
            self._pack = struct.Struct("".join("d" if f == "float" else "q" for f in fields)).pack
            self._header = struct.pack("qq", self.address, len(fields))
            self._entry = _ENTRY(self.address)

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
                if value.dtype != dtype or not value.flags.c_contiguous:
                    raise TypeError(f"argument {place} of {self.name} must be contiguous {dtype}")
                values[place] = address(value)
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


kernel = cache(Kernel)  # one instance for each name, so that each is loaded once


@cache
def processor() -> tuple[str, str]:
    """The CPU's name and features, which Numba's own variables override."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else None)
    if features is None:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system
            features = ""
    return name, features


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, 2, relocation, "jitdefault", jit=True)


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    machine = target_machine()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def _link(name: str, code: bytes) -> int:
    import llvmlite.binding as llvm

    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return int(_engine().get_function_address(symbol(name)))


def symbol(name: str) -> str:
    return "steepest_" + name.replace(".", "_")


@cache
def cache_folder() -> Path:
    """A folder for this CPU, this compiler and these very sources."""
    import llvmlite

    root = os.environ.get("STEEPEST_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    if not root:
        from platformdirs import user_cache_dir

        root = user_cache_dir("steepest", appauthor=False)
    key = hashlib.sha256(repr((processor(), llvmlite.__version__, sys.platform)).encode())
    here = Path(__file__).parent
    shared = [here / f"{name}.py" for name in ("native", "arguments", "losses", "double_double", "terms")]
    for source in shared + sorted(here.glob("loops/*.py")):
        key.update(source.read_bytes())
    return Path(root) / f"kernels-{key.hexdigest()[:20]}"


def _cached(name: str) -> tuple[list[str], bytes]:
    path = cache_folder() / name
    with suppress(OSError, ValueError):
        digest, body = path.read_bytes().split(b"\n", 1)
        if digest == _digest(body):
            header, code = body.split(b"\n", 1)
            return json.loads(header), code
    for announce in on_compile:
        announce()
    from steepest.kernels.loops.compiler import compile_kernel

    fields, code = compile_kernel(name)
    body = json.dumps(fields).encode() + b"\n" + code
    # With nowhere to write, the code still serves this process.
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(_digest(body) + b"\n" + body)
    return fields, code


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
