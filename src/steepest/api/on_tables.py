"""What every model of a table does alike: read new tables, write rows, and never overwrite an input."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO

from steepest.api.session import check_outputs, cluster, warn
from steepest.data import Block, Independence
from steepest.errors import InputError
from steepest.files import PathLike, replacing
from steepest.options.commands import FormatOptions, KeepOptions, PredictOptions
from steepest.options.spelling import spelt
from steepest.tables.output import Cells, write_csv
from steepest.workflow.cleaning import Cleaned, Cleaning
from steepest.workflow.cleaning.apply import read_new

Output = PathLike | BinaryIO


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

    def _gathered(self, work: Callable[[Block], Any], table: Any, options: dict[str, Any]) -> list[Any]:
        """What the work makes of each block of a table."""
        with self._reading(table, FormatOptions.of(**options)) as new:
            return list(new.parts.map(lambda part: work(part.block)))


def without_extras(options: dict[str, Any], model: str) -> KeepOptions:
    """The options of `predict`, for a model that is not from `steepest fit`."""
    wishes = PredictOptions.of(**options)
    for name in wishes.given().keys() - KeepOptions.declared:
        raise InputError(f"{spelt(name)} needs a model from `steepest fit`, not {model}.")
    return wishes
