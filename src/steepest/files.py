"""Writing a file so that it is either whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from steepest.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, and rename it over `path` only if the block finishes."""
    folder, name = os.path.split(target := os.path.realpath(path))
    draft = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.part")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device cannot be replaced, only written to.
            with open(path, "wb") as stream:
                yield stream
            return
        try:
            with open(draft, "xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode & 0o777)
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
