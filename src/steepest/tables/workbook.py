"""Excel and OpenDocument workbooks."""

import datetime
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables import frames, layout
from steepest.tables.batch import Batch, idle_rows, without_rows
from steepest.tables.layout import footer_length
from steepest.tables.names import by_position, distinct, fold
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import Plan, Span
from steepest.text import listed, shown

_ROWS = 300


@dataclass(frozen=True, eq=False)
class SheetPiece:
    cells: pl.DataFrame
    file: str
    size: int

    def read(self, as_words: frozenset[str]) -> Batch:
        frame, lines = without_rows(self.cells, None, idle_rows(self.cells))
        return replace(frames.batch_of(frame, self.file, as_words), span=self.cells.height, lines=lines)


def plan(span: Span, options: ReadOptions) -> Plan:
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(span.read()))
        sheet, cells, others = _choose_sheet(book, span.name, options)
    except calamine.CalamineError as error:
        raise InputError(f"{span.name} is damaged, locked or not a workbook: {str(error).splitlines()[0]}") from error
    columns = [column for column in zip(*cells, strict=True) if column.count("") < len(column)]

    def texts(rows: slice) -> list[tuple[str, ...]]:
        return list(zip(*(map(frames.as_text, column[rows]) for column in columns), strict=True))

    body = layout.Body.of(rows := texts(slice(_ROWS)), len(columns), 3000)
    header, start = layout.find_start(rows, body, options)
    names = (
        by_position(len(columns)) if header is None else distinct(layout.names_in(rows, header, start, body), span.name)
    )
    tail = texts(slice(max(start, len(cells) - _ROWS), None))
    footer = tail[len(tail) - footer_length(tail, body) :]
    notes = layout.notes(span.name, rows, header, start, footer)
    if others:
        notes = (
            f"Read sheet {shown(sheet)} of {span.name}; {spelt('sheet', ...)} chooses among {listed(others)}.",
            *notes,
        )
    typed = [_series(column[start : len(cells) - len(footer)]) for column in columns]
    piece = SheetPiece(pl.DataFrame(dict(zip(names, typed, strict=True))), span.name, len(span))
    return Plan(span.name, [piece], names, start + 1, header is not None, notes)


def _series(column: Sequence[Any]) -> pl.Series:
    cells = [None if cell == "" else cell for cell in column]
    if set(map(type, cells)) - {type(None)} == {datetime.timedelta}:
        return pl.Series(cells, dtype=pl.Duration("us"))
    return frames.series_of(cells)


def _choose_sheet(book: Any, file: str, options: ReadOptions) -> tuple[str, list[list[Any]], list[str]]:
    """The sheet asked for; else one with the expected columns, the training table's, or the first with a table."""
    visible = {
        own.name: str(own.visible).endswith(".Visible")
        for own in book.sheets_metadata
        if str(own.typ).endswith("WorkSheet")
    }
    names = list(visible)

    known = {str(place): name for place, name in enumerate(names, 1)} | {fold(name): name for name in reversed(names)}

    if options.sheet is not None and fold(options.sheet) not in known:
        raise InputError(f"{file} has no sheet {shown(options.sheet)}. Its sheets are {listed(names)}.")
    among = names[:50] if options.sheet is None else [known[fold(options.sheet)]]
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in among}
    expected = set(map(fold, options.expected))
    usual = known.get(fold(options.usual.sheet)) if options.usual and options.usual.sheet else None

    def merit(name: str) -> tuple[bool, bool, int, bool, bool, bool]:
        head = sheets[name].to_python(nrows=30)
        hits = max((len(expected & {fold(frames.as_text(cell)) for cell in row}) for row in head), default=0)
        return bool(head), visible[name] or name == usual, hits, name == usual, sheets[name].width > 1, len(head) >= 10

    name = max(sheets, key=merit, default="")
    cells = sheets[name].to_python(skip_empty_area=False) if name else []
    if not any(cell != "" for row in cells for cell in row):
        raise InputError(f"{file} is empty." if options.sheet is None else f"Sheet {shown(name)} of {file} is empty.")
    used = [name for name, sheet in sheets.items() if sheet.height]
    return name, cells, used if used[1:] else []
