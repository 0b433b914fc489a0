"""Writing rows as CSV that is safe to open in a spreadsheet."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, BinaryIO

import polars as pl

from steepest.native import Array
from steepest.tables import numbers
from steepest.tables.forks import require_polars
from steepest.tables.names import distinct
from steepest.text import safe

Cells = Array | pl.Series


def write_csv(stream: BinaryIO, names: Sequence[str], parts: Iterable[Sequence[Cells]]) -> int:
    """Write a header and then each part's columns, as they come. Returns the number of rows.

    Floats keep every digit, and NaN is an empty cell. For a path, use `steepest.files.replacing`.
    """
    require_polars("Writing a table")
    encoded = partial(_encoded, on_terminal=stream.isatty())
    stream.write(encoded([pl.Series([name]) for name in distinct(names, "The output")]))
    rows = 0
    for part in parts:
        columns = [cells if isinstance(cells, pl.Series) else pl.Series(cells, nan_to_null=True) for cells in part]
        stream.write(encoded(columns))
        rows += len(columns[0])
    return rows


def _as_text(cells: pl.Series, is_first: bool, on_terminal: bool) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula. Numbers stay numbers."""
    if on_terminal:
        cells = pl.Series([cell and safe(cell) for cell in cells], dtype=pl.String)
    if not is_first:
        # A spreadsheet that splits at semicolons or tabs heeds a quote only where a line starts.
        cells = cells.str.replace_all(r'([;\t\n\r])([" ]*(?:[=@]|[-+][^;\t\n]*[^-+0-9.,;\s]))', "${1}'${2}")
    risky = cells.str.contains(r"^\s*[=@]|^[\t\r]|^\s*[-+].*[^-+]")
    if risky.any():
        bare = cells.str.strip_chars().str.to_lowercase()
        risky &= ~(bare.str.contains(numbers.PATTERNS["."]) | bare.str.contains(numbers.PATTERNS[","]))
        cells = ("'" + cells).zip_with(risky.fill_null(False), cells)
    return cells.replace("", None)


def _encoded(columns: Sequence[pl.Series], on_terminal: bool) -> bytes:
    safely = (_as_text(own, not at, on_terminal) if own.dtype == pl.String else own for at, own in enumerate(columns))
    frame = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(safely)])
    may_split = any(own.dtype == pl.String and own.str.contains("[;\t]").any() for own in frame)
    quoting: Any = "non_numeric" if may_split else "necessary"
    # A lone empty cell needs quotes, or its row would be a blank line.
    return frame.write_csv(
        include_header=False, quote_style=quoting, null_value='""' if frame.width == 1 else ""
    ).encode()
