"""What every model of a table does alike: read new tables, write rows, and never overwrite an input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO

from steepest.api import options as keywords
from steepest.api.session import check_outputs, cluster, warn
from steepest.files import PathLike, replacing
from steepest.tables.output import Cells, write_csv
from steepest.workflow import progress
from steepest.workflow.cleaning import Cleaned, Cleaning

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
    def _reading(
        self, table: Any, options: dict[str, Any], labelled: bool = False, keep: Sequence[str] = ()
    ) -> Iterator[Cleaned]:
        given = keywords.tidied(options, also=("scheduler",))
        with cluster(given.get("scheduler")) as spread:
            reading, meter = keywords.reading(given), progress.meter("Reading")
            new = self._cleaning.read(table, reading, labelled=labelled, keep=keep, spread=spread, progress=meter)
            self._remember(new.table.paths)
            warn(new.warnings)
            yield new
