"""Excel and OpenDocument workbooks."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables import layout, numbers
from steepest.tables.batch import Batch, columns_of, idle_rows, without_rows
from steepest.tables.layout import footer_length
from steepest.tables.names import by_position, distinct, fold
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import Plan, Span
from steepest.text import listed, shown

_ROWS = 300


@dataclass(frozen=True, eq=False)
class SheetPiece:
    cells: pl.DataFrame
    names: tuple[str, ...]
    numeric: frozenset[int]
    file: str
    size: int

    def read(self, as_words: frozenset[str]) -> Batch:
        frame, lines = without_rows(self.cells, None, idle_rows(self.cells))
        numeric = [place for place in self.numeric if fold(self.names[place]) not in as_words]
        columns = columns_of(frame, self.names, numeric, ".")
        return Batch(frame.height, columns, self.file, "row", self.cells.height, lines)


def plan(span: Span, options: ReadOptions) -> Plan:
    import fastexcel

    try:
        book = fastexcel.read_excel(span.read())
        sheet, cells, others = _choose_sheet(book, span.name, options)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise InputError(f"{span.name} is damaged, locked or not a workbook: {str(error).splitlines()[0]}") from error
    rows, body, header, start = _lay_out(cells, options)
    names = by_position(cells.width) if header is None else distinct(rows[header], span.name)
    cells = cells.slice(start)
    tail = cells.tail(_ROWS).fill_null("").rows()
    footer = tail[len(tail) - footer_length(tail, body) :]
    notes = layout.notes(span.name, rows, header, start, footer)
    if others:
        notes = (
            f"Read sheet {shown(sheet)} of {span.name}; {spelt('sheet', ...)} chooses among {listed(others)}.",
            *notes,
        )
    numeric = frozenset(place for place, kind in enumerate(body.types) if kind in (layout.NUMBER, layout.EMPTY))
    if options.mark == "," or any(numbers.marks_of(cell) == "," for row in body.sample for cell in row):
        # Beside text with decimal commas, only a cell that is stored as a number surely has a decimal point.
        stored = book.load_sheet(sheet, header_row=None, skip_rows=start, n_rows=min(cells.height - len(footer), 1000))
        typed = {column.name for column in stored.to_polars() if column.dtype.is_numeric()}
        numeric = frozenset(place for place in numeric if cells.columns[place] in typed)
    piece = SheetPiece(cells.head(cells.height - len(footer)), names, numeric, span.name, len(span))
    return Plan(span.name, [piece], names, start + 1, header is not None, notes)


def _lay_out(cells: pl.DataFrame, options: ReadOptions) -> tuple[list[tuple[str, ...]], layout.Body, int | None, int]:
    rows = cells.head(_ROWS).fill_null("").rows()
    body = layout.Body.of(rows, cells.width, 3000)
    return rows, body, *layout.find_start(rows, body, options)


def _choose_sheet(book: Any, file: str, options: ReadOptions) -> tuple[str, pl.DataFrame, list[str]]:
    """The sheet asked for; else the first with the expected columns; else the first that holds a table."""
    names: list[str] = book.sheet_names
    if options.sheet is not None:
        wanted = fold(options.sheet)
        name = next((name for name in names if fold(name) == wanted), None)
        if name is None and not (wanted.isdigit() and 1 <= int(wanted) <= len(names)):
            raise InputError(f"{file} has no sheet {shown(options.sheet)}. Its sheets are {listed(names)}.")
        name = name or names[int(wanted) - 1]
        if (cells := _cells(book, name)).is_empty():
            raise InputError(f"Sheet {shown(name)} of {file} is empty.")
        return name, cells, []
    heads = (
        {name: book.load_sheet(name, header_row=None, n_rows=30, dtypes="string") for name in names[:50]}
        if names[1:]
        else {}
    )
    expected = set(map(fold, options.expected))

    def merit(name: str) -> tuple[bool, bool, int, bool, bool]:
        head = heads[name].to_polars()
        hits = max((len(expected & set(map(fold, row))) for row in head.rows()), default=0)
        return head.height > 0, heads[name].visible == "visible", hits, head.width > 1, head.height >= 10

    name = max(heads, key=merit, default=names[0])
    if (cells := _cells(book, name)).is_empty():
        raise InputError(f"{file} is empty.")
    used = [name for name, head in heads.items() if head.total_height]
    return name, cells, used if used[1:] else []


def _cells(book: Any, name: str) -> pl.DataFrame:
    """A sheet as text, from its first row, with every digit of its numbers."""
    texts, floats = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_polars() for kind in ("string", "float")
    )
    columns = []
    for text, exact in zip(texts, floats, strict=True):
        if text.null_count() == len(text):
            continue
        # The text of a number is rounded. A cell that was text to begin with stays as it was typed.
        rounded = (
            text.cast(pl.Float64, strict=False).ne_missing(exact) & text.cast(pl.Float64, strict=False).is_not_null()
        )
        text = exact.cast(pl.String).zip_with(rounded & exact.is_not_null(), text)
        columns.append(text.str.replace(r"^1899-12-3[01] ", "").str.strip_suffix(" 00:00:00"))
    return pl.DataFrame(columns)
