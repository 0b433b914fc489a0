"""A batch: some rows of a table, as they were read, and how a Polars frame of cells becomes its columns."""

import copy
import math
import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import CSR
from steepest.native import Array
from steepest.tables import cells, zones

Form = Literal["number", "date", "time"]
WIDE = 500  # columns, past which an array for each costs more than a copy of them all
_FEW_ROWS = 5000


@dataclass(eq=False, slots=True)
class Numbers:
    """Cells that arrived as numbers. Dates and times are seconds. A gap is NaN, and nothing is infinite."""

    values: Array
    gaps: int
    form: Form = "number"
    ends: tuple[float, float] | None = None  # the lowest and the highest, if they have been found
    affixes: Array | None = None  # each row's place among its reading's, or -1
    zone: str = ""  # of dates that have one

    @staticmethod
    def of(values: Array, form: Form = "number") -> "Numbers":
        # The ends show whether all are finite, at no more cost than asking that.
        ends = (float(np.minimum.reduce(values)), float(np.maximum.reduce(values))) if len(values) else (0.0, 0.0)
        if math.isfinite(ends[0]) and math.isfinite(ends[1]):
            return Numbers(values, 0, form, ends)
        finite = np.isfinite(values)
        if np.isinf(values).any():
            values = np.where(finite, values, np.nan)
        return Numbers(values, len(values) - int(np.count_nonzero(finite)), form)

    @property
    def is_plain(self) -> bool:
        return self.form == "number" and self.affixes is None

    def extent(self) -> tuple[float, float]:
        """The lowest and the highest; NaN if all are gaps."""
        return self.ends or (float(np.fmin.reduce(self.values)), float(np.fmax.reduce(self.values)))

    def local(self, zone: str = "") -> Array:
        """Dates on the clock of a zone, or on their own. Those that have one are held as seconds in UTC."""
        return self.values + zones.offsets_in(zone or self.zone, self.values) if self.zone else self.values

    def texts(self) -> pl.Series:
        values = pl.Series(self.local(), nan_to_null=True)
        if self.form == "number":
            return values.cast(pl.String).str.strip_suffix(".0")
        moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        if self.form == "time":
            return moments.dt.to_string("%H:%M:%S%.f")
        return moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")

    def words(self) -> "Words":
        values = np.unique(self.values)
        return Words(
            np.searchsorted(values, self.values), Numbers(values, 0, self.form, zone=self.zone).texts().fill_null("")
        )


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


class Packed(Mapping[str, Column]):
    """The columns of a wide batch. Its numbers are one matrix, which costs far less to keep than an array each."""

    def __init__(self, names: tuple[str, ...], matrix: Array, others: Mapping[str, Column]) -> None:
        """`matrix` has a row for each name. Those of the `others` are not used."""
        self.names, self.matrix, self.others = names, matrix, others
        if np.isinf(matrix).any():
            self.matrix = np.where(np.isinf(matrix), np.nan, matrix)
        self.gaps = np.count_nonzero(np.isnan(self.matrix), axis=1)
        self._ends = np.array([own.reduce(self.matrix, axis=1, initial=np.nan) for own in (np.fmin, np.fmax)])

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name not in ("places", "_facts")}

    @staticmethod
    def if_wide(columns: Mapping[str, Column], rows: int) -> Mapping[str, Column]:
        if isinstance(columns, Packed) or len(columns) <= WIDE:
            return columns
        plain = {name: own.values for name, own in columns.items() if isinstance(own, Numbers) and own.is_plain}
        if 2 * len(plain) < len(columns) or rows > _FEW_ROWS:
            return columns
        unused = np.zeros(rows)
        matrix = np.array([plain.get(name, unused) for name in columns], np.float64)
        return Packed(tuple(columns), matrix, {name: own for name, own in columns.items() if name not in plain})

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _facts(self) -> list[list[Any]]:
        return [self.gaps.tolist(), *self._ends.tolist()]

    def __getitem__(self, name: str) -> Column:
        if name in self.others:
            return self.others[name]
        place, (gaps, lows, highs) = self.places[name], self._facts
        return Numbers(self.matrix[place], gaps[place], "number", (lows[place], highs[place]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", Packed.if_wide(self.columns, self.rows))

    def __len__(self) -> int:
        return self.rows

    def holds_packed(self, name: str) -> bool:
        return type(own := self.columns) is Packed and name not in own.others and name in own.places

    def with_columns(self, columns: Mapping[str, Column]) -> "Batch":
        """With these in place of its own."""
        if not (isinstance(own := self.columns, Packed) and columns.keys() <= own.places.keys()):
            return replace(self, columns={**own, **columns})
        packed = copy.copy(own)
        packed.others = {**own.others, **columns}
        return replace(self, columns=packed)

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
                else replace(Numbers.of(own.values[rows], own.form), zone=own.zone)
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
            floats, is_odd = plain_floats(series[place], mark)
            series[place] = series[place] if is_odd.any() or floats.null_count() == len(floats) else floats
    pairs = zip(names, series, strict=True)
    return {name: Words.of(own) if own.dtype == pl.String else Numbers.of(own.to_numpy()) for name, own in pairs}


def plain_floats(texts: pl.Series, mark: str) -> tuple[pl.Series, Array]:
    """The cells that are plain numbers as floats, and which of the others are no gaps either."""
    # With a decimal comma, a point must not pass for another.
    bare = texts.str.replace_many([".", ","], ["_", "."]) if mark == "," else texts
    floats = bare.cast(pl.Float64, strict=False)
    is_odd = np.zeros(len(texts), bool)
    if floats.null_count() > texts.null_count():
        left = (floats.is_null() & texts.is_not_null()).arg_true()
        padded = bare.gather(left).str.strip_chars(cells.PADDING).cast(pl.Float64, strict=False)
        are_gaps = texts.gather(left).str.strip_chars(cells.PADDING).str.to_lowercase().is_in(cells.NUMBER_GAPS)
        floats, is_odd[left.to_numpy()] = floats.scatter(left, padded), (padded.is_null() & ~are_gaps).to_numpy()
    return floats, is_odd
