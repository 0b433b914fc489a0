"""Writing rows as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import polars as pl

from steepest.native import Array
from steepest.tables import numbers
from steepest.tables.forks import require_polars
from steepest.tables.names import distinct

Cells = Array | pl.Series


def write_csv(stream: BinaryIO, names: Sequence[str], parts: Iterable[Sequence[Cells]]) -> int:
    """Write a header and then each part's columns, as they come. Returns the number of rows.

    Floats keep every digit, and NaN is an empty cell. For a path, use `steepest.files.replacing`.
    """
    require_polars("Writing a table")
    header = _as_text(pl.Series(distinct(names, "The output"), dtype=pl.String))
    stream.write(_encoded([header.slice(place, 1) for place in range(len(header))]))
    rows = 0
    for part in parts:
        columns = [cells if isinstance(cells, pl.Series) else pl.Series(cells, nan_to_null=True) for cells in part]
        stream.write(_encoded([_as_text(column) if column.dtype == pl.String else column for column in columns]))
        rows += len(columns[0])
    return rows


def _as_text(cells: pl.Series) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula. Numbers stay numbers."""
    risky = cells.str.contains(r"^\s*[=@]|^[\t\r]|^\s*[-+].*[^-+]")
    if risky.any():
        bare = cells.str.strip_chars().str.to_lowercase()
        risky &= ~(bare.str.contains(numbers.PATTERNS["."]) | bare.str.contains(numbers.PATTERNS[","]))
        cells = ("'" + cells).zip_with(risky.fill_null(False), cells)
    return cells.replace("", None)


def _encoded(columns: Sequence[pl.Series]) -> bytes:
    frame = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
    # A lone empty cell needs quotes, or its row would be a blank line.
    return frame.write_csv(include_header=False, null_value='""' if frame.width == 1 else "").encode()
