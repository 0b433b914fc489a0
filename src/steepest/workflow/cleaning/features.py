"""What cleaning makes of a column, described for people and for the steps that follow."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from steepest.data import CSR
from steepest.native import Array


class Feature(NamedTuple):
    """One dense column of a block, with its range and mean over the training rows."""

    name: str
    column: str  # that it came from
    role: Literal["number", "flag", "trend"]  # a flag is 1 where the column has a gap
    low: float
    high: float
    mean: float


class Levels(NamedTuple):
    """One category of a block. Code i is `levels[i]`, and its feature is called `name=level`."""

    name: str
    column: str
    levels: tuple[str, ...]


class ColumnReport(NamedTuple):
    name: str
    kind: str  # number, category, text, date or ignored; for the label, number or category
    missing: int  # in all the rows that were read
    done: str  # what was done, as a phrase


class Entries(NamedTuple):
    """Sparse features, in order of row."""

    rows: Array
    columns: Array
    values: Array


@dataclass
class FeatureBuilder:
    """The features of one batch, as each column's rule adds its own."""

    rows: int
    refuse: bool  # whether a bad cell is an error, or a gap
    watch: bool  # whether to count what training never saw
    dense: list[Array] = field(default_factory=list)
    codes: list[Array] = field(default_factory=list)
    entries: list[Entries] = field(default_factory=list)
    width: int = 0  # of the sparse features so far
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and by field of `Checks`

    def count(self, column: str, what: str, rows: Array | int) -> None:
        if found := rows if isinstance(rows, int) else int(np.count_nonzero(rows)):
            self.counts[column, what] += found

    def add_sparse(self, entries: Entries, width: int) -> None:
        self.entries.append(entries._replace(columns=entries.columns + self.width))
        self.width += width

    def sparse(self) -> CSR | None:
        if not self.entries:
            return None
        rows, columns, values = map(np.concatenate, zip(*self.entries, strict=True))
        order = np.argsort(rows, kind="stable") if self.entries[1:] else slice(None)
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=self.rows)))
        return CSR(starts, columns[order].astype(np.int32), values[order].astype(np.float64), self.width)
