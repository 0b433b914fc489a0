"""A Polars frame of floats and of cells as written becomes a batch's columns."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables import cells
from steepest.tables.batch import Column, Numbers, Words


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


def without(frame: pl.DataFrame, lines: Array | None, rows: Array) -> tuple[pl.DataFrame, Array | None]:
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
