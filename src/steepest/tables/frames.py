"""Tables whose columns have types already: pandas, Polars and Arrow frames, and Parquet and Arrow files."""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, cast
from urllib.parse import unquote

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.native import Array
from steepest.tables import numbers
from steepest.tables.batch import Batch, Column, Numbers, Words
from steepest.tables.names import by_position, distinct, fold, split_names
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import PIECE_CELLS, Plan, Span
from steepest.text import shown

NAME = "the table"
_NO_PARTITION, _STORED_INDEX = "__HIVE_DEFAULT_PARTITION__", r"__index_level_\d+__|__null_dask_index__"
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
# As a unit of NumPy's, how many of those, and where the first starts.
_PERIODS = {"A": ("Y", 1, 0), "Q": ("M", 3, 0), "W": ("D", 7, -10), "H": ("h", 1, 0), "min": ("m", 1, 0)}
_EXCERPT_ROWS = 10_000  # of an abridged table
_AS_THEY_ARE = (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.UInt8)


def to_polars(frame: Any) -> pl.DataFrame:
    """Any frame, matrix, dict of columns or list of rows as a Polars frame, sharing its numbers if it can."""
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if isinstance(frame, pl.DataFrame):
        return frame
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        names = distinct([" ".join(map(str, own)) if isinstance(own, tuple) else own for own in frame.columns], NAME)
        return pl.DataFrame(dict(zip(names, (_from_pandas(column) for _, column in frame.items()), strict=True)))
    if hasattr(frame, "iloc") and all(isinstance(name, str) for name in frame.index):
        return to_polars(frame.to_frame().T.infer_objects())  # one row of a pandas frame
    if hasattr(frame, "column_names") and hasattr(frame, "rename_columns"):
        _allow_fixed_offsets()
        frame = frame.rename_columns(list(distinct(frame.column_names, NAME)))
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        return pl.DataFrame(dict(zip(by_position(frame.shape[1]), frame.T, strict=True)))
    is_arrow = hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype")
    if not (isinstance(frame, Mapping | list) or is_arrow):
        raise InputError(f"A table is a path, a glob or a pandas, Polars or Arrow frame, not a {type(frame).__name__}.")
    try:
        found = pl.DataFrame(frame, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the {type(frame).__name__} as a table: {error}") from error
    for name in () if is_arrow else doubtful(found):
        if isinstance(frame, list) and isinstance(frame[0], Mapping):
            found = found.with_columns(series_of([row.get(name) for row in frame]).alias(name))
        elif isinstance(frame, Mapping) and isinstance(frame[name], list | tuple):
            found = found.with_columns(series_of(frame[name]).alias(name))
    return found


def doubtful(frame: pl.DataFrame) -> list[str]:
    """Polars turns numbers into text in a column that has any, where 1.125 could then be read as over a thousand."""
    return [own.name for own in frame if own.dtype == pl.String and own.str.contains(numbers.EITHER).any()]


def _from_pandas(column: Any) -> pl.Series:
    if (zone := getattr(column.dtype, "tz", None)) is not None:
        name = getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC" * (str(zone) == "UTC")
        if name:  # any other is a fixed offset, which Polars has no type for, and goes as text
            return _from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC").dt.convert_time_zone(name)
    kind = column.dtype.kind
    if isinstance(column.dtype, np.dtype) and kind in "fiubMm":
        return pl.Series(column.to_numpy(f"{kind}8[us]" if kind in "Mm" else None))
    if hasattr(column.array, "__arrow_array__") and getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    if kind == "f":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan))
    try:
        codes, values = column.factorize()
    except TypeError:  # lists and the like have no hash
        codes, values = column.map(str, na_action="ignore").factorize()
    texts = pl.Series([*map(as_text, values), None], dtype=pl.String)
    return (texts.cast(pl.Categorical) if column.dtype.name == "category" else texts).gather(codes)


def as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return numbers.spelled(cell) if isinstance(cell, float) else str(cell)


def series_of(cells: Sequence[Any]) -> pl.Series:
    """Cells that each have a type, or are None. Numbers become text only beside something else."""
    kinds = set(map(type, cells)) - {type(None)}
    if float in kinds and kinds <= {int, float}:
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    return pl.Series([None if cell is None else as_text(cell) for cell in cells], dtype=pl.String)


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested fields as columns of their own, named `outer.inner`."""
    if not any(isinstance(kind, pl.Struct) for kind in frame.dtypes):
        return frame
    columns = []
    for column in frame:
        fields = column.struct.unnest() if column.dtype == pl.Struct else None
        columns += [column] if fields is None else [field.alias(f"{column.name}.{field.name}") for field in fields]
    names = distinct([column.name for column in columns], NAME)
    return flattened(pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)]))


def batch_of(frame: pl.DataFrame, file: str, as_words: frozenset[str]) -> Batch:
    frame = flattened(frame)
    names = distinct(frame.columns, file)
    columns = {
        name: _column(series, file, bool(as_words) and fold(name) in as_words)
        for name, series in zip(names, frame, strict=True)
    }
    kinds = zip(names, frame.dtypes, strict=True)
    categories = frozenset(name for name, kind in kinds if isinstance(kind, pl.Categorical | pl.Enum))
    return Batch(frame.height, columns, file, "row", frame.height, categories=categories)


def _column(series: pl.Series, file: str, as_written: bool) -> Column:
    kind = series.dtype
    if isinstance(kind, pl.Extension):
        return _column(
            _periods(series) if kind.ext_name() == "pandas.period" else series.ext.storage(), file, as_written
        )
    if kind.is_numeric() and not (kind.is_integer() and (as_written or cast(int, series.max() or 0) >= 2**53)):
        return Numbers.of((series if kind in _AS_THEY_ARE else series.cast(pl.Float64)).to_numpy())
    if kind == pl.Time:
        return Numbers.of(series.to_physical().to_numpy() / 1e9, "time")
    if kind == pl.Duration:
        return Numbers.of(series.dt.total_microseconds().to_numpy() / 1e6)
    if kind.is_temporal():
        moments = series if kind == pl.Datetime else series.cast(pl.Datetime("us"))
        seconds = moments.to_physical().to_numpy() / _PER_SECOND[cast(pl.Datetime, moments.dtype).time_unit]
        return replace(Numbers.of(seconds, "date"), zone=getattr(kind, "time_zone", None) or "")
    if kind.is_nested() or kind == pl.Object:
        return Words.of(pl.Series([None if cell is None else str(cell) for cell in series.to_list()], dtype=pl.String))
    try:
        return Words.of(series.cast(pl.String))
    except pl.exceptions.PolarsError as error:
        if kind != pl.Binary:
            raise InputError(f"In {file}, column {shown(series.name)} has a type that is not read: {kind}.") from error
        return Words.of(series.bin.encode("hex").str.head(64))


def _periods(series: pl.Series) -> pl.Series:
    """The start of each of pandas' periods, which are stored as counts from 1970."""
    unit = json.loads(cast(Any, series.dtype).ext_metadata())["freq"].partition("-")[0]
    counts, known = series.ext.storage().fill_null(0).to_numpy(), series.ext.storage().is_not_null()
    unit, size, start = _PERIODS.get(unit, (unit, 1, 0))
    if unit not in ("Y", "M", "D", "h", "m", "s", "ms", "us", "ns"):
        return series.ext.storage()
    return pl.Series((counts * size + start).astype(f"M8[{unit}]").astype("M8[us]")).zip_with(
        known, pl.Series([None], dtype=pl.Datetime("us"))
    )


@dataclass(frozen=True, eq=False)
class FramePiece:
    frame: Any
    size: int = 0
    name: str = NAME

    def read(self, as_words: frozenset[str]) -> Batch:
        return batch_of(to_polars(self.frame), self.name, as_words)


def _stretches(rows: int, width: int) -> list[tuple[int, int]]:
    count = max(1, -(-rows // max(1000, PIECE_CELLS // max(width, 8))))
    return [(rows * place // count, rows * (place + 1) // count - rows * place // count) for place in range(count)]


def _excerpt(rows: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, _EXCERPT_ROWS), replace=False))


def plan(table: Any, name: str = NAME, abridged: bool = False) -> Plan:
    if abridged and hasattr(table, "iloc") and hasattr(table, "columns"):
        frame = to_polars(table.iloc[_excerpt(len(table))])  # converting all of pandas' text would be slow
    else:
        frame = to_polars(table)
        frame = frame[_excerpt(frame.height)] if abridged else frame
    pieces = [FramePiece(frame.slice(*stretch), 0, name) for stretch in _stretches(frame.height, frame.width)]
    return Plan(name, pieces, has_header=not isinstance(table, np.ndarray))


def _allow_fixed_offsets() -> None:
    """Polars refuses a whole file for one column in a zone such as +05:30, unless it is told this."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


@contextmanager
def _unless_damaged(file: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{file} is cut short or damaged: {str(error).splitlines()[0]}") from error


@dataclass(frozen=True)
class FilePiece:
    """Rows of a Parquet or Arrow file."""

    span: Span
    is_parquet: bool
    first: int = 0
    rows: int = 0
    of_rows: int = 0  # in the file
    size: int = 0

    def scan(self) -> pl.LazyFrame:
        _allow_fixed_offsets()
        store = self.span.store
        source = store if isinstance(store, str) else io.BytesIO(self.span.read())
        rows = (pl.scan_parquet if self.is_parquet else pl.scan_ipc)(source, glob=False, hive_partitioning=False)
        names = rows.collect_schema().names()
        # Folders such as region=north hold the columns that a table was partitioned by.
        folders = (part.partition("=") for part in PurePath(self.span.name).parent.parts if "=" in part)
        cells = {unquote(name): unquote(cell) for name, _, cell in folders if unquote(name) not in names}
        added = (pl.lit(None if cell == _NO_PARTITION else cell, pl.String).alias(name) for name, cell in cells.items())
        return rows.with_columns(added).drop([name for name in names if re.fullmatch(_STORED_INDEX, name)], strict=True)

    def read(self, as_words: frozenset[str]) -> Batch:
        with _unless_damaged(self.span.name):
            rows = self.scan().slice(self.first, self.rows)
            names = rows.collect_schema().names()
            # Polars fetches a whole row group of each column that is asked for, however few the rows.
            step = max(3, len(names) // 8) if self.rows < self.of_rows else len(names)
            parts = [rows.select(pl.nth(range(len(names))[at : at + step])) for at in range(0, len(names), step)]
            frame = pl.DataFrame([column for part in parts for column in part.collect()])
        return batch_of(frame, self.span.name, as_words)


def plan_file(span: Span, is_parquet: bool, options: ReadOptions) -> Plan:
    with _unless_damaged(span.name):
        scan = FilePiece(span, is_parquet).scan()
        names = distinct(flattened(pl.DataFrame(schema=scan.collect_schema())).columns, span.name)
        rows = scan.select(pl.len()).collect().item()
        if options.abridged:
            stored = list(map(fold, scan.collect_schema().names()))
            wanted = set(map(fold, split_names(options.expected)))
            has_all = wanted and wanted <= set(stored)
            needed = [place for place, name in enumerate(stored) if name in wanted or not has_all]
            return plan(scan.select(pl.nth(needed).gather(_excerpt(rows))).collect(), span.name)
    stretches = _stretches(rows, len(names))
    pieces = [FilePiece(span, is_parquet, *stretch, rows, len(span) // len(stretches)) for stretch in stretches]
    return Plan(span.name, pieces, names)
