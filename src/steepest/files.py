"""Writing a file so that it is either whole or absent."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO, NamedTuple

from steepest.errors import InputError

PathLike = str | os.PathLike[str]


_pending: ContextVar[ExitStack | None] = ContextVar("pending", default=None)


class Stamp(NamedTuple):
    """Which file a path led to, and in what state."""

    path: str
    state: tuple[int, int, int]

    @staticmethod
    def of(path: PathLike) -> "Stamp | None":
        with suppress(OSError):
            found = os.stat(path)
            return Stamp(os.path.realpath(path), (found.st_ino, found.st_mtime_ns, found.st_size))
        return None


@contextmanager
def together() -> Iterator[None]:
    """Whatever is written within stays a draft until the block has finished, and is dropped if it fails."""
    with ExitStack() as drafts:
        token = _pending.set(drafts)
        try:
            yield
        finally:
            _pending.reset(token)


@contextmanager
def replacing(path: PathLike, unless_changed: Stamp | None = None) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, and rename it over `path` only if the block finishes.

    If `unless_changed` is of this path, it is an error that another program has written there since.
    """
    with _blaming(path), ExitStack() as steps:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device cannot be replaced, only written to.
            yield steps.enter_context(open(path, "wb"))
            return
        if unless_changed and unless_changed.path == os.path.realpath(path) and os.path.exists(path):
            _claim(steps.enter_context(open(path, "rb")), path, unless_changed)
        with open(steps.enter_context(_draft(path)), "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if drafts := _pending.get():
            drafts.push(steps.pop_all())


def _claim(opened: BinaryIO, path: PathLike, expected: Stamp) -> None:
    """Keep other such writers waiting until the file is closed."""
    if sys.platform == "win32":
        opened.close()  # which would stop the rename there
    else:
        import fcntl

        fcntl.flock(opened, fcntl.LOCK_EX)
    if Stamp.of(path) != expected:
        raise InputError(
            f"Cannot write {os.fspath(path)}: another run has changed it since it was read, and that change would be "
            "lost. Start again from the new file."
        )


@contextmanager
def _draft(path: PathLike) -> Iterator[str]:
    folder, name = os.path.split(target := os.path.realpath(path))
    draft = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        with _blaming(path):
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode & 0o777)
            os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
