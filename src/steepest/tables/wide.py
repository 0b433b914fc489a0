"""Parsing lines of thousands of cells. Polars spends more on each column than on its few cells, so they go as one."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables.batch import Packed, Words, plain_floats

LEAST_WIDTH = 2000
_END, _UNUSED = "\x1e", "\x1f"  # ASCII's own separators of records and of cells
_CELLS_AT_ONCE = 1 << 19


def parse(
    data: bytes, names: Sequence[str], separator: str, quote: str, numeric: Collection[int], mark: str
) -> tuple[Packed, Array] | None:
    """The columns and each row's line, if every line that is not empty is one whole row."""
    idle, width = f"{separator} \t\r".encode(), len(names)
    lines = {place: line.rstrip(b"\r") for place, line in enumerate(data.split(b"\n")) if line.strip(idle)}
    rows, step = list(lines.values()), max(_CELLS_AT_ONCE // width, 1)
    stretches = [slice(first, first + step) for first in range(0, len(rows), step)]
    matrix, are_numbers = np.empty((width, len(rows))), np.isin(np.arange(width), list(numeric))
    for stretch in stretches:
        if (cells := _cells(rows[stretch], width, separator, quote)) is None:
            return None
        floats, is_odd = plain_floats(cells, mark)
        matrix[:, stretch] = floats.to_numpy().reshape(-1, width + 1)[:, :-1].T
        are_numbers &= ~is_odd.reshape(-1, width + 1)[:, :-1].any(axis=0)
    worded = np.flatnonzero(~are_numbers)
    if not rows or 2 * np.count_nonzero(are_numbers) < len(numeric):  # as where the header comes again
        return None
    texts = pl.Series(dtype=pl.String)
    for stretch in stretches if len(worded) else ():
        cells = _cells(rows[stretch], width, separator, quote)
        assert cells is not None
        texts.append(cells.gather(np.add.outer(np.arange(0, len(cells), width + 1), worded).ravel()))
    others = {names[place]: Words.of(texts.gather_every(len(worded), at)) for at, place in enumerate(worded.tolist())}
    return Packed(tuple(names), matrix, others), np.array(list(lines), np.int64)


def _cells(rows: list[bytes], width: int, separator: str, quote: str) -> pl.Series | None:
    """Each row's cells and then an end mark, all in one column."""
    text = f"{separator}{_END}{separator}".encode().join([_END.encode(), *rows, b""])
    try:
        frame = pl.read_csv(
            text, has_header=False, schema={"": pl.String}, separator=_UNUSED, eol_char=separator, quote_char=quote
        )
    except pl.exceptions.PolarsError:
        return None
    cells = frame.to_series().slice(2)
    is_whole = len(cells) == len(rows) * (width + 1) and cells.gather_every(width + 1, width).eq_missing(_END).all()
    return cells if is_whole else None
