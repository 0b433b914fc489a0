"""Each loop's object code: from the cache on disk, or else from the compiler, which runs in a process of its own.

There Numba sees none of the settings that were meant for other code, and leaves none of ours behind.
"""

import hashlib
import os
import shutil
import sys
import time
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
_COMPILER = pool.Helper(f"{__package__}.compiler", lambda name: not name.startswith("NUMBA_") or name in _HONOURED)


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


def object_code(loop: LoopName) -> tuple[list[str], bytes]:
    """The kinds of a loop's argument slots, and its code."""
    traced = f"-{loop.traced_name}-{_digest(_source(loop.traced_module))}" if loop.traced_name else ""
    path = cache_folder() / (loop.name + traced)
    with suppress(OSError, ValueError):
        digest, slots, code = path.read_bytes().split(b"\n", 2)
        if digest.decode() == _digest(slots, code):
            return slots.decode().split(), code
    slots, code = _compiled(loop)
    # With nowhere to write, the code still serves this process.
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as stream:
            stream.write(b"\n".join([_digest(slots, code).encode(), slots, code]))
        for other in path.parent.parent.glob("kernels-" + "[0-9a-f]" * 20):
            if other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(other)
    return slots.decode().split(), code


def _compiled(loop: LoopName) -> tuple[bytes, bytes]:
    progress.compiling()
    answer: tuple[bytes, bytes] = _COMPILER.ask(tuple(loop))
    return answer
