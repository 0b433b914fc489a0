"""Polars after a fork. Its threads are not copied to the child, where most of its work would wait for them forever."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from steepest import pool
from steepest.errors import InputError

Result = TypeVar("Result")
_THREADS = Path("/proc/self/task")
_FORKED = 0x40  # Linux's flag for a process that was forked and has run no program since


def has_lost_polars() -> bool:
    return "polars" in sys.modules and _has_lost_threads(os.getpid())


@cache
def _has_lost_threads(process: int) -> bool:
    if not _THREADS.exists():
        return process != pool.FIRST_PROCESS
    flags = int((_THREADS / str(process) / "stat").read_bytes().rpartition(b")")[2].split()[6])
    if process == pool.FIRST_PROCESS and not flags & _FORKED:
        return False
    # If the parent only imported Polars, then asking for its threads starts them here, or they have been started.
    before = set(_THREADS.iterdir())
    sys.modules["polars"].thread_pool_size()
    return not any(thread not in before or _is_polars(thread) for thread in _THREADS.iterdir())


def _is_polars(thread: Path) -> bool:
    with suppress(OSError):  # it may have just ended
        return (thread / "comm").read_bytes().strip().removeprefix(b"polars-").isdigit()
    return False


def require_polars(work: str) -> None:
    if has_lost_polars():
        raise InputError(
            f"{work} needs Polars, whose threads were lost when this process was forked. Start workers with "
            'multiprocessing.get_context("spawn"), or fork them before any table is read. A forked worker can still '
            "predict from dicts, arrays, pandas frames and files."
        )


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if (library := type(value).__module__.partition(".")[0]) in ("polars", "dask"):
            require_polars(f"Reading a {library.capitalize()} {type(value).__name__}")
        return NotImplemented


def in_helper(work: Callable[..., Result], *arguments: Any) -> Result:
    """`work(*arguments)` in a new interpreter, where Polars works. It stays for the calls to come."""
    _Packer(packed := io.BytesIO()).dump((work, arguments))
    result, error = _HELPER.ask((os.getcwd(), packed.getvalue()))
    if error is not None:
        raise error
    return cast(Result, result)


def _answer(folder: str, packed: bytes) -> tuple[Any, Exception | None]:
    try:
        os.chdir(folder)
        work, arguments = pickle.loads(packed)
        return work(*arguments), None
    except Exception as error:
        return None, error


_HELPER = pool.Helper("steepest.tables.forks")

if __name__ == "__main__":
    pool.serve(_answer)
