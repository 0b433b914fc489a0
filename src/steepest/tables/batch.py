"""A batch: some rows of a table, as they were read."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import CSR
from steepest.native import Array
from steepest.tables import cells

Form = Literal["number", "date", "time"]


@dataclass(eq=False, slots=True)
class Numbers:
    """Cells that arrived as numbers. Dates and times are seconds. A gap is NaN, and nothing is infinite."""

    values: Array
    gaps: int
    form: Form = "number"

    @staticmethod
    def of(values: Array, form: Form = "number") -> "Numbers":
        if values.dtype.kind != "f" or (finite := np.isfinite(values)).all():
            return Numbers(values, 0, form)
        if np.isinf(values).any():
            values = np.where(finite, values, np.nan)
        return Numbers(values, len(values) - int(np.count_nonzero(finite)), form)

    def texts(self) -> pl.Series:
        values = pl.Series(self.values, nan_to_null=True)
        if self.form == "number":
            return values.cast(pl.String).str.strip_suffix(".0")
        moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        if self.form == "time":
            return moments.dt.to_string("%H:%M:%S%.f")
        return moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")

    def words(self) -> "Words":
        values = np.unique(self.values)
        return Words(np.searchsorted(values, self.values), Numbers(values, 0, self.form).texts().fill_null(""))


class Words:
    """Cells as written: row i holds `values[codes[i]]`. Parsers work on `values`, which seldom repeat."""

    def __init__(self, codes: Array, values: pl.Series | Array) -> None:
        self.codes = codes
        self._values = values

    def __reduce__(self) -> tuple[Any, ...]:
        # As an array, the text is stored once however often it is kept, and unpacked only if it is needed.
        values = self._values
        packed = values if isinstance(values, np.ndarray) else np.frombuffer(pickle.dumps(values), np.uint8)
        return Words, (self.codes, packed)

    @cached_property
    def values(self) -> pl.Series:
        """An empty cell is an empty string, never null."""
        values = self._values
        return values if isinstance(values, pl.Series) else cast(pl.Series, pickle.loads(values.data))

    @staticmethod
    def of(texts: pl.Series) -> "Words":
        texts = texts.fill_null("")
        if len(texts) > 2000 and texts.head(2000).n_unique() > 1990:
            return Words(np.arange(len(texts), dtype=np.int32), texts)
        return Words.coded(texts)

    @staticmethod
    def coded(texts: pl.Series) -> "Words":
        """With no value repeated."""
        categories = pl.Categories.random()
        coded = texts.cast(pl.Categorical(categories))
        values = categories.to_series()
        narrow = np.uint8 if len(values) <= 256 else np.uint16 if len(values) <= 65_536 else np.int32
        return Words(coded.to_physical().to_numpy().astype(narrow), values.fill_null(""))

    @cached_property
    def keys(self) -> pl.Series:
        """Each value's level: see `cells.keys`."""
        return cells.keys(self.values)

    def keys_at(self, places: Array) -> pl.Series:
        """Some values' keys, without the cost of them all if there are many."""
        if len(places) == len(self.values):
            return self.keys
        return self.keys.gather(places) if len(self.values) < 1000 else cells.keys(self.values.gather(places))

    def counts(self, rows: Array | None = None) -> Array:
        """How many of the rows hold each value."""
        return np.bincount(self.codes if rows is None else self.codes.take(rows), minlength=len(self.values))

    def texts(self) -> pl.Series:
        return self.values.gather(self.codes)

    def words(self) -> "Words":
        return self


Column = Numbers | Words


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of one file. A column may be `Numbers` in one batch and `Words` in the next."""

    rows: int
    columns: Mapping[str, Column]
    file: str
    unit: str = "line"  # what a place in the file is called
    span: int = 0  # how many lines the batch covers, empty ones included
    lines: Array | None = None  # each row's line within the batch, unless they are 0, 1, 2...
    csr: CSR | None = None  # the entries of a LIBSVM file
    skipped: Mapping[str, int] = field(default_factory=dict)  # lines that are not rows, by what they are
    categories: frozenset[str] = frozenset()  # the columns whose type says that they are
    index: int = 0  # the batch's place in the table
    first_row: int = 0  # in the whole table, counted from 0
    first_line: int = 1  # in the file

    def __len__(self) -> int:
        return self.rows

    def column(self, name: str) -> Column:
        """The column; all gaps if this batch lacks it, as a stretch of JSON Lines may."""
        return self.columns.get(name) or Numbers(np.full(self.rows, np.nan), self.rows)

    def line(self, row: int) -> int:
        return self.first_line + (row if self.lines is None else int(self.lines[row]))

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.file}, {self.unit} {self.line(row):,}"

    def cell(self, name: str, row: int) -> str:
        return str(self.column(name).texts()[row])
