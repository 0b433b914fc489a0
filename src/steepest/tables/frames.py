"""Tables whose columns have types already: pandas, Polars and Arrow frames, and Parquet and Arrow files."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.tables.batch import Batch, Column, Numbers, Words
from steepest.tables.names import by_position, distinct, fold
from steepest.tables.spans import PIECE_CELLS, Plan, Span
from steepest.text import shown

NAME = "the table"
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
        frame = frame.rename_columns(list(distinct(frame.column_names, NAME)))
    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        return pl.DataFrame(dict(zip(by_position(frame.shape[1]), frame.T, strict=True)))
    is_arrow = hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "dtype")
    if not (isinstance(frame, Mapping | list) or is_arrow):
        raise InputError(f"A table is a path, a glob or a pandas, Polars or Arrow frame, not a {type(frame).__name__}.")
    try:
        return pl.DataFrame(frame, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the {type(frame).__name__} as a table: {error}") from error


def _from_pandas(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_localize(None)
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
    texts = pl.Series([*map(str, values), None], dtype=pl.String)
    return (texts.cast(pl.Categorical) if column.dtype.name == "category" else texts).gather(codes)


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
    if kind.is_numeric() and not (as_written and kind.is_integer()):
        return Numbers.of((series if kind in _AS_THEY_ARE else series.cast(pl.Float64)).to_numpy())
    if kind == pl.Time:
        return Numbers.of(series.to_physical().to_numpy() / 1e9, "time")
    if kind == pl.Duration:
        return Numbers.of(series.dt.total_microseconds().to_numpy() / 1e6)
    if kind.is_temporal():
        local = series.dt.replace_time_zone(None) if getattr(kind, "time_zone", None) else series
        return Numbers.of(local.cast(pl.Datetime("us")).to_physical().to_numpy() / 1e6, "date")
    if kind.is_nested() or kind == pl.Object:
        return Words.of(pl.Series([None if cell is None else str(cell) for cell in series.to_list()], dtype=pl.String))
    try:
        return Words.of(series.cast(pl.String))
    except pl.exceptions.PolarsError as error:
        if kind != pl.Binary:
            raise InputError(f"In {file}, column {shown(series.name)} has a type that is not read: {kind}.") from error
        return Words.of(series.bin.encode("hex").str.head(64))


@dataclass(frozen=True, eq=False)
class FramePiece:
    frame: Any
    size: int = 0

    def read(self, as_words: frozenset[str]) -> Batch:
        return batch_of(to_polars(self.frame), NAME, as_words)


def _stretches(rows: int, width: int) -> list[tuple[int, int]]:
    count = max(1, -(-rows // max(1000, PIECE_CELLS // max(width, 8))))
    return [(rows * place // count, rows * (place + 1) // count - rows * place // count) for place in range(count)]


def plan(table: Any) -> Plan:
    frame = to_polars(table)
    pieces = [FramePiece(frame.slice(*stretch)) for stretch in _stretches(frame.height, frame.width)]
    return Plan(NAME, pieces, has_header=not isinstance(table, np.ndarray))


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
        store = self.span.store
        source = store if isinstance(store, str) else io.BytesIO(self.span.read())
        return pl.scan_parquet(source, glob=False) if self.is_parquet else pl.scan_ipc(source, glob=False)

    def read(self, as_words: frozenset[str]) -> Batch:
        with _unless_damaged(self.span.name):
            rows = self.scan().slice(self.first, self.rows)
            names = rows.collect_schema().names()
            # Polars fetches a whole row group of each column that is asked for, however few the rows.
            step = max(3, len(names) // 8) if self.rows < self.of_rows else len(names)
            parts = [rows.select(pl.nth(range(len(names))[at : at + step])) for at in range(0, len(names), step)]
            frame = pl.DataFrame([column for part in parts for column in part.collect()])
        return batch_of(frame, self.span.name, as_words)


def plan_file(span: Span, is_parquet: bool) -> Plan:
    with _unless_damaged(span.name):
        scan = FilePiece(span, is_parquet).scan()
        names = distinct(flattened(pl.DataFrame(schema=scan.collect_schema())).columns, span.name)
        rows = scan.select(pl.len()).collect().item()
    stretches = _stretches(rows, len(names))
    pieces = [FilePiece(span, is_parquet, *stretch, rows, len(span) // len(stretches)) for stretch in stretches]
    return Plan(span.name, pieces, names)
