"""What surrounds any run on tables: where its rows live, where it may write, and what it warns of."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import combinations
from typing import Any, BinaryIO

import numpy as np

from steepest.data import Block, Independence
from steepest.data.dask import connected
from steepest.errors import InputError
from steepest.files import PathLike, replacing
from steepest.native import Array
from steepest.options.commands import FormatOptions, KeepOptions, PredictOptions
from steepest.options.declaration import spelt
from steepest.tables.formats import paths_of
from steepest.tables.output import Cells, write_csv
from steepest.tables.read import Spread
from steepest.workflow.cleaning import Cleaned, Cleaning, read_new

Output = PathLike | BinaryIO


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


def write_rows(out: Output, kept: Sequence[str], own: Sequence[str], parts: Iterable[Sequence[Cells]]) -> int:
    """The kept columns, then the model's own, which keep their names whatever the kept ones are called."""
    names = [*(f"{name} (input)" if name in own else name for name in kept), *own]
    with replacing(out) if isinstance(out, str | os.PathLike) else nullcontext(out) as stream:
        return write_csv(stream, names, parts)


class OnTables:
    def __init__(self, cleaning: Cleaning, inputs: Sequence[str]) -> None:
        self._cleaning, self._inputs = cleaning, set[str]()
        self._remember(inputs)

    def _remember(self, inputs: Sequence[str]) -> None:
        self._inputs |= {os.path.abspath(path) for path in inputs if path != "-"}

    def _check_output(self, what: str, out: Output, table: Any = None) -> None:
        if isinstance(out, str | os.PathLike):
            check_outputs({what: out}, [table, *filter(os.path.isfile, self._inputs)])

    @contextmanager
    def _reading(self, table: Any, options: FormatOptions, labelled: Independence | None = None) -> Iterator[Cleaned]:
        with cluster(options.scheduler) as spread:
            new = read_new(self._cleaning, table, options, getattr(options, "keep", ()), spread, labelled)
            self._remember(new.table.paths)
            warn(new.warnings)
            yield new

    def _gathered(self, work: Callable[[Block], Any], table: Any, options: dict[str, Any]) -> Array:
        """What the work makes of each block of a table, row after row."""
        with self._reading(table, FormatOptions(**options)) as new:
            return np.concatenate(list(new.parts.map(lambda part: work(part.block))))


def without_extras(options: dict[str, Any], model: str) -> KeepOptions:
    """The options of `predict`, for a model that is not from `steepest fit`."""
    wishes = PredictOptions(**options)
    for name in wishes.given().keys() - KeepOptions.declared:
        raise InputError(f"{spelt(name)} needs a model from `steepest fit`, not {model}.")
    return wishes
