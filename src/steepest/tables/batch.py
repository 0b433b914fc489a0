"""A batch: some rows of a table, as they were read, and how a Polars frame of cells becomes its columns."""

import pickle
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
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

    def pick(self, rows: Array) -> "Batch":
        """Some of the rows, with only the words that they use."""
        columns: dict[str, Column] = {}
        for name, own in self.columns.items():
            columns[name] = (
                Words.coded(own.values.gather(own.codes[rows]))
                if isinstance(own, Words)
                else Numbers.of(own.values[rows], own.form)
            )
        lines = rows if self.lines is None else self.lines[rows]
        return replace(self, rows=len(rows), columns=columns, lines=lines, csr=self.csr and self.csr.take(rows))

    def line(self, row: int) -> int:
        return self.first_line + (row if self.lines is None else int(self.lines[row]))

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.file}, {self.unit} {self.line(row):,}"

    def cell(self, name: str, row: int) -> str:
        return str(self.column(name).texts()[row])


def idle_rows(frame: pl.DataFrame) -> Array:
    """The rows in which every cell is empty."""
    rows = np.arange(frame.height)
    gaps = frame.null_count().row(0)
    for place in sorted(range(frame.width), key=lambda place: (frame.to_series(place).dtype == pl.String, gaps[place])):
        column = frame.to_series(place)
        if column.dtype != pl.String and not gaps[place]:
            return rows[:0]
        column = column if len(rows) == frame.height else column.gather(rows)
        column = column.str.strip_chars(cells.PADDING).replace("", None) if column.dtype == pl.String else column
        rows = rows[column.is_null().to_numpy()]
        if not len(rows):
            break
    return rows


def repeats_of(header: Sequence[str], frame: pl.DataFrame) -> Array:
    """The rows that repeat the header, as where files were joined end to end."""
    rows = np.arange(frame.height if len(header) > 1 and set(frame.dtypes) == {pl.String} else 0)
    for name, column in zip(reversed(header), reversed(frame.get_columns()), strict=False):
        if not len(rows):
            break
        column = column if len(rows) == frame.height else column.gather(rows)
        rows = rows[(column.fill_null("").str.strip_chars("\ufeff") == name).to_numpy()]
    return rows


def without_rows(frame: pl.DataFrame, lines: Array | None, rows: Array) -> tuple[pl.DataFrame, Array | None]:
    """A frame less some rows, and the line of each row that is left."""
    if not len(rows):
        return frame, lines
    kept = np.ones(frame.height, bool)
    kept[rows] = False
    return frame.filter(kept), np.flatnonzero(kept) if lines is None else lines[kept]


def columns_of(frame: pl.DataFrame, names: Sequence[str], numeric: Collection[int], mark: str) -> dict[str, Column]:
    """Text in the `numeric` places becomes numbers at once, if all of it is plain numbers and gaps."""
    series = frame.get_columns()
    for place in numeric:
        if series[place].dtype == pl.String:
            series[place] = _floats_if_plain(series[place], mark)
    floats = [place for place, column in enumerate(series) if column.dtype != pl.String]
    ready = dict(zip(floats, numbers_of([series[place] for place in floats]), strict=True))
    return {name: ready.get(place) or Words.of(series[place]) for place, name in enumerate(names)}


def numbers_of(series: Sequence[pl.Series]) -> list[Numbers]:
    """Float columns. Short ones are checked together, as a call for each would cost more than its work."""
    if len(series) < 50 or len(series[0]) > 5000:
        return [Numbers.of(column.to_numpy()) for column in series]
    matrix = np.array([column.to_numpy() for column in series])
    whole = np.isfinite(matrix).all(axis=1).tolist()
    return [Numbers(row, 0) if is_whole else Numbers.of(row) for row, is_whole in zip(matrix, whole, strict=True)]


def _floats_if_plain(texts: pl.Series, mark: str) -> pl.Series:
    bare = texts
    if mark == ",":
        if texts.str.contains(".", literal=True).any():
            return texts
        bare = texts.str.replace(",", ".", literal=True)
    floats = bare.cast(pl.Float64, strict=False)
    if floats.null_count() == texts.null_count():
        return floats
    bare = bare.str.strip_chars(cells.PADDING)
    floats = bare.cast(pl.Float64, strict=False)
    rest = bare.filter(floats.is_null()).drop_nulls()
    plain = floats.null_count() < len(floats) and rest.str.to_lowercase().is_in(cells.NUMBER_GAPS).all()
    return floats if plain else texts
