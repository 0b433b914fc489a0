"""What surrounds any run: where its rows live, where it may write, and what it warns of."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import combinations
from typing import Any

from steepest.data.dask import connected
from steepest.errors import InputError
from steepest.files import PathLike
from steepest.tables.formats import paths_of
from steepest.tables.read import Spread


class TableWarning(UserWarning):
    """Something about a table that its owner should know, such as a column that gives the label away."""


def warn(sentences: Iterable[str], category: type[Warning] = TableWarning) -> None:
    for sentence in sentences:
        warnings.warn(sentence, category, stacklevel=3)


@contextmanager
def cluster(scheduler: str | None) -> Iterator[Spread | None]:
    """What `read_table` needs to keep rows on a Dask cluster. Without a scheduler, they stay here."""
    with nullcontext() if scheduler is None else connected(scheduler) as spread:
        yield spread


def check_outputs(outputs: Mapping[str, PathLike | None], inputs: Iterable[Any]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input or one another.

    `outputs` has a path for each option. An input is anything that `read_table` takes.
    """
    paths = {option: os.fspath(path) for option, path in outputs.items() if path is not None}
    read = [path for table in inputs for path in paths_of(table) or ()] if paths else []
    for option, path in paths.items():
        if any(is_same(path, other) for other in read):
            raise InputError(f"{option} {path} would overwrite an input. Choose another name.")
        _check_writable(option, path)
    for one, other in combinations(paths, 2):
        if is_same(paths[one], paths[other]):
            raise InputError(f"{one} and {other} are both {paths[one]}. Give each its own file.")


def is_same(output: str, other: str) -> bool:
    try:
        # "-" is standard input, which the shell may have opened on the very file.
        found = os.fstat(0) if other == "-" else os.stat(other)
        return os.path.isfile(output) and os.path.samestat(os.stat(output), found)
    except OSError:
        return os.path.normcase(os.path.realpath(output)) == os.path.normcase(os.path.realpath(other))


def _check_writable(option: str, path: str) -> None:
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.basename(path) or os.path.isdir(path):
        raise InputError(f"Cannot write {path!r}: {option} takes the name of a file, not of a folder.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: the file is read-only.")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    if not os.path.isdir(folder):
        raise InputError(f"Cannot write {path}: there is no folder {os.path.dirname(path) or folder}.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
