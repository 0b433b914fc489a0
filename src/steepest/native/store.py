"""Each loop's object code: from the cache on disk, or else from the compiler, which runs in processes of its own.

There Numba sees none of the settings that were meant for other code, and leaves none of ours behind.
"""

import hashlib
import os
import shutil
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from steepest import pool, progress
from steepest.errors import InputError
from steepest.files import replacing
from steepest.native.bounds import CHECKS_BOUNDS
from steepest.native.target import LoopName, processor

_HERE = Path(__file__).parent
_UNUSED_SECONDS = 30 * 86400  # after which another version's or another processor's folder is removed
_HONOURED = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")
_MOST_COMPILERS = 4
_COMPILERS = [
    pool.Helper(f"{__package__}.compiler", lambda name: not name.startswith("NUMBA_") or name in _HONOURED)
    for _ in range(_MOST_COMPILERS)
]
# What nearly every fit needs. One loop is asked for at a time, so other cores can help only by looking ahead.
_USUAL = "sweep.load_columns cholesky.cholesky dense.gram sweep.pad_weights sweep.sweep cholesky.mirror cholesky.solve"
FOR_TABLES = "dense.write_rows dense.moments dense.extremes dense.predict histograms.add_up sweep.make_terms"
_Code = tuple[bytes, bytes]


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:20]


@cache
def _source(module: str) -> bytes:
    found: Any = find_spec(module)
    # Importing Numba to ask its version would cost what the cache saves.
    return (Path(found.origin).with_name("_version.py") if module == "numba" else Path(found.origin)).read_bytes()


@cache
def cache_folder() -> Path:
    """A folder for this processor, these compilers and these very sources."""
    import llvmlite
    from platformdirs import user_cache_dir

    root = os.environ.get("STEEPEST_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    setting = repr((processor(), llvmlite.__version__, sys.platform, CHECKS_BOUNDS)).encode()
    key = _digest(setting, _source("numba"), *map(Path.read_bytes, sorted(_HERE.rglob("*.py"))))
    folder = Path(root or user_cache_dir("steepest", appauthor=False)) / f"kernels-{key}"
    with suppress(OSError):
        os.utime(folder)
    return folder


def _path(loop: LoopName) -> Path:
    traced = f"-{loop.traced_name}-{_digest(_source(loop.traced_module))}" if loop.traced_name else ""
    return cache_folder() / (loop.name + traced)


def object_code(loop: LoopName) -> tuple[list[str], bytes]:
    """The kinds of a loop's argument slots, and its code."""
    with suppress(OSError, ValueError):
        digest, slots, code = _path(loop).read_bytes().split(b"\n", 2)
        if digest.decode() == _digest(slots, code):
            return slots.decode().split(), code
    progress.compiling()
    slots, code = _queue(os.getpid()).compiled(loop)
    return slots.decode().split(), code


def expect(names: str) -> None:
    """Have these loops compiled in the background, if the cache lacks the last. They are soon to be needed.

    A name has the parts of a `LoopName`, with colons between them.
    """
    if not _path(LoopName(*names.split()[-1].split(":"))).exists():
        _queue(os.getpid()).expect(f"{_USUAL} {names}")


class _Queue:
    """Loops to compile, and a thread for each compiler that has work. Those that are needed now go first."""

    def __init__(self) -> None:
        self._lock, self._idle = threading.Lock(), _COMPILERS[: pool.thread_count()]
        self._waiting, self._jobs = list[LoopName](), dict[LoopName, Future[_Code]]()
        self._is_new = True

    def expect(self, names: str) -> None:
        with self._lock:
            for loop in (LoopName(*name.split(":")) for name in names.split()):
                if loop not in self._jobs and not _path(loop).exists():
                    self._add(loop, len(self._waiting))

    def compiled(self, loop: LoopName) -> _Code:
        with self._lock:
            if loop in self._waiting:
                self._waiting.insert(0, self._waiting.pop(self._waiting.index(loop)))
            elif loop not in self._jobs:
                self._add(loop, 0)
            job, looks_ahead, self._is_new = self._jobs[loop], self._is_new and self._idle, False
        if looks_ahead:
            self.expect(_USUAL)
        try:
            return job.result()
        finally:
            if job.done() and job.exception():  # so that it is tried again
                self._jobs.pop(loop, None)

    def _add(self, loop: LoopName, place: int) -> None:
        self._jobs[loop] = Future()
        self._waiting.insert(place, loop)
        if self._idle:
            threading.Thread(target=self._work, args=[self._idle.pop()], daemon=True).start()

    def _work(self, compiler: pool.Helper) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    return self._idle.append(compiler)
                job = self._jobs[loop := self._waiting.pop(0)]
            try:
                _keep(loop, *(code := compiler.ask(tuple(loop))))
                job.set_result(code)
            except Exception as error:
                job.set_exception(error)


@cache
def _queue(process: int) -> _Queue:
    """A fork has none of its parent's threads."""
    return _Queue()


def _keep(loop: LoopName, slots: bytes, code: bytes) -> None:
    # With nowhere to write, the code still serves this process.
    with suppress(OSError, InputError):
        (path := _path(loop)).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(b"\n".join([_digest(slots, code).encode(), slots, code]))
        for other in path.parent.parent.glob("kernels-" + "[0-9a-f]" * 20):
            if other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(other)
