"""Reading a piece of a delimited file: by Polars, or line by line if it is not well-formed."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.options.declaration import spelt
from steepest.tables import layout, wide
from steepest.tables.batch import Batch, Column, Numbers, Packed, columns_of, idle_rows, repeats_of, without_rows
from steepest.tables.names import fold, is_unnamed
from steepest.tables.numbers import LONG
from steepest.tables.spans import MAX_CELL, BadPiece, Lines
from steepest.tables.text import checked
from steepest.text import shown

AreRows = Callable[[list[list[str]]], bool]
Rows = tuple[pl.DataFrame, Array | None]  # and the line of each, unless they are 0, 1, 2...


class Record(NamedTuple):
    line: int  # the first, counted from 0
    cells: list[str]
    unclosed: bool = False  # it opens a quote that is still open where the text ends


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    def records(
        self, lines: Sequence[str], width: int | None = None, are_rows: AreRows | None = None
    ) -> Iterator[Record]:
        """A quote that does not close properly is an ordinary character.

        So is one that would swallow lines which `are_rows` takes for rows of their own.
        """
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        place = 0
        while place < len(lines):
            if self.quote not in lines[place]:
                record, used = Record(place, lines[place].split(self.separator)), 1
            else:
                record, used = self._quoted(lines, place, width, are_rows)
            yield record
            place += used

    def _quoted(
        self, lines: Sequence[str], place: int, width: int | None, are_rows: AreRows | None
    ) -> tuple[Record, int]:
        line = lines[place]
        reader = self._reader((lines[index] + "\n" for index in range(place, len(lines))), strict=True)
        cells, unclosed = None, False
        try:
            cells = next(reader)
        except csv.Error as error:
            unclosed = "end of data" in str(error)
        used = reader.line_num
        swallows = used > 1 and are_rows and are_rows(list(map(self._bare, lines[place : place + used])))
        if cells is not None and width in (None, len(cells)) and not swallows:
            return Record(place, cells), used
        choices = [self._bare(line), self._lenient(line)]
        if "\\" + self.quote in line:
            choices.insert(0, self._lenient(line, escape="\\"))
        if width is None:
            return Record(place, choices[0 if unclosed or len(choices) > 2 else -1], unclosed), 1
        if (fitting := next((choice for choice in choices if len(choice) == width), None)) is not None:
            return Record(place, fitting, unclosed), 1
        return (Record(place, choices[-1], unclosed), 1) if cells is None else (Record(place, cells), used)

    def _reader(self, lines: Iterator[str], strict: bool, escape: str | None = None) -> Any:
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote, escapechar=escape, strict=strict,
            skipinitialspace=True,
        )  # fmt: skip

    def _lenient(self, line: str, escape: str | None = None) -> list[str]:
        try:
            return list(next(self._reader(iter([line.replace("\r", " ")]), False, escape)))
        except csv.Error:
            return line.split(self.separator)

    def _bare(self, line: str) -> list[str]:
        quoted = re.compile(f" *{self.quote}(.*){self.quote} *")
        return [found[1] if (found := quoted.fullmatch(cell)) else cell for cell in line.split(self.separator)]


def lines_of(text: str) -> list[str]:
    lines = text.replace("\r\n", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


@dataclass(frozen=True)
class Scheme:
    """How a file is written. What is said of its numbers is a guess, which affects only the speed."""

    names: tuple[str, ...]
    header: tuple[str, ...]
    separator: str  # spaces stand for runs of them; NUL if there is one column
    quote: str
    mark: str
    floats: tuple[int, ...]  # the columns that Polars can probably parse as floats
    numeric: tuple[int, ...]  # those that are probably plain numbers and gaps
    quantities: tuple[int, ...]  # those that are mostly numbers, however spelt
    gap: str  # how `floats` spell a gap
    lenient: bool  # whether a short row ends in gaps
    widths: Mapping[int, int]  # the columns whose numbers all seem to have so many digits

    @property
    def dialect(self) -> Dialect:
        return Dialect("\t" if " " in self.separator else self.separator, self.quote)


def tabbed(data: bytes, separator: str, quote: str) -> bytes:
    """Lines whose cells are set apart by runs of at least `separator`'s spaces, with one tab for each run."""
    text = pl.Series([data]).cast(pl.String).str.replace_all(r"(?m)^[ \t]+|[ \t\r]+$", "")
    if b"#" in data:
        text = text.str.replace_all(r"(?m)^#[ \t]+", "#\u00a0")
    if separator == "  ":
        text = text.str.replace_all(r"[ \t]{2,}", "\t")
    elif quote.encode() in data:
        cell = rf"{quote}(?:[^{quote}\n]|{quote}{quote})*{quote}|[^ \t\n]+"
        text = text.str.replace_all(rf"({cell})(?:[ \t]+|(\n|$))", "${1}\t${2}")
        text = text.str.replace_all(r"(?m)\t$", "")
    else:
        text = text.str.replace_all(r"[ \t]+", "\t")
    return bytes(text.cast(pl.Binary)[0])


def _count(data: bytes, character: str) -> int:
    # NumPy counts several times as fast as `bytes.count`, and lets other threads run.
    view = np.frombuffer(data, np.uint8)
    step = 1 << 18
    return sum(int(np.count_nonzero(view[at : at + step] == ord(character))) for at in range(0, len(view), step))


def _count_in_cells(frame: pl.DataFrame, character: str) -> Array:
    counts = np.zeros(frame.height, np.int64)
    for column in frame:
        if column.dtype == pl.String:
            counts += column.str.count_matches(character, literal=True).fill_null(0).to_numpy()
    return counts


@dataclass(frozen=True)
class TextPiece(Lines):
    lines_above: int  # the titles and the header
    scheme: Scheme
    careful: bool  # it was cut outside any quotes

    def read(self, as_words: frozenset[str]) -> Batch:
        scheme = self.scheme
        data = checked(self.span)
        if " " in scheme.separator:
            data = tabbed(data, scheme.separator, scheme.quote)
        worded = {place for place, name in enumerate(scheme.names) if as_words and fold(name) in as_words}
        batch = self._wide_batch(data, set(scheme.numeric) - worded) or self._batch(data, worded)
        codes = self._codes(batch.columns, data) - as_words
        return self.read(as_words | codes) if codes else batch

    def _wide_batch(self, data: bytes, numeric: set[int]) -> Batch | None:
        names, (separator, quote) = self.scheme.names, self.scheme.dialect
        if len(numeric) < wide.LEAST_WIDTH or (quote.encode() in data and self._has_odd_quotes(data)):
            return None
        if not (found := wide.parse(data, names, separator, quote, numeric, self.scheme.mark)):
            return None
        columns, lines = found
        self._check_sizes({name: own.texts() for name, own in columns.others.items()}, lines, data)
        return Batch(len(lines), columns, self.span.name, "line", _count(data, "\n"), lines)

    def _batch(self, data: bytes, worded: set[int]) -> Batch:
        scheme, skipped = self.scheme, Counter[str]()
        floats = [place for place in scheme.floats if place not in worded]
        frame, lines = (floats and self._parse(data, floats)) or self._parse(data, []) or self._repair(data, skipped)
        span = frame.height if lines is None else _count(data, "\n")
        if len(repeats := repeats_of(scheme.header, frame)):
            skipped["repeated header"] += len(repeats)
        frame, lines = without_rows(frame, lines, np.append(idle_rows(frame), repeats))
        self._check_sizes(dict(zip(scheme.names, frame, strict=True)), lines, data)
        columns = columns_of(frame, scheme.names, set(scheme.numeric) - worded, scheme.mark)
        return Batch(frame.height, columns, self.span.name, "line", span, lines, skipped=skipped)

    def _codes(self, columns: Mapping[str, Column], data: bytes) -> set[str]:
        """The columns that were taken for numbers on sight, and may have lost leading zeros or last digits."""
        found = set()
        holds = cache(lambda pattern: re.search(pattern.encode(), b"\n" + data))
        names = self.scheme.names
        are_short = isinstance(columns, Packed) and not (columns.matrix >= 2**53).any()
        for place in self.scheme.widths if are_short else range(len(names)):
            if isinstance(column := columns[name := names[place]], Numbers) and column.gaps < len(column.values):
                (low, high), width = column.extent(), self.scheme.widths.get(place, 0)
                if width and 0 <= low < 10 ** (width - 1):
                    start = re.escape(self.scheme.dialect.separator) if place else "\n"
                    found |= {fold(name)} if holds(f'{start} ?"?0[0-9]{{{width - 1}}}') else set()
                elif high >= 2**53 and holds(f"[^.0-9][0-9]{{{LONG}}}"):
                    found.add(fold(name))
        return found

    def _parse(self, data: bytes, floats: list[int]) -> Rows | None:
        """The rows, if Polars reads them and nothing suggests that it has misread them."""
        scheme, separator = self.scheme, self.scheme.dialect.separator
        quoted = scheme.quote.encode() in data
        if quoted and self._has_odd_quotes(data):
            return None
        schema: dict[str, type[pl.DataType]] = dict.fromkeys(map(str, range(len(scheme.names))), pl.String)
        schema.update(dict.fromkeys(map(str, floats), pl.Float64))
        has_gaps = bool(floats) and scheme.gap[:1].encode() in data
        # Polars takes text that starts with x^ for compressed, but not after a byte-order mark.
        source = codecs.BOM_UTF8 + data if data[:1] == b"x" else data
        try:
            frame = pl.read_csv(
                source, has_header=False, schema=schema, separator=separator,
                quote_char=scheme.quote if quoted else None, decimal_comma=scheme.mark == ",",
                null_values=dict.fromkeys(map(str, floats), scheme.gap) if has_gaps else None,
            )  # fmt: skip
        except pl.exceptions.PolarsError:
            return None
        # With a decimal comma, Polars would take the point in 1.234 for another.
        if floats and scheme.mark == "," and b"." in data and _count(data, ".") != _count_in_cells(frame, ".").sum():
            return None
        if has_gaps and len(idle_rows(frame)) and scheme.gap.encode() in data:
            return None
        lines = None
        if quoted and frame.height != _count(data, "\n") + (not data.endswith(b"\n")):
            breaks = _count_in_cells(frame, "\n")
            if ((breaks > 0) & (_count_in_cells(frame, separator) >= breaks * (frame.width - 1))).any():
                return None
            lines = np.arange(frame.height) + np.cumsum(breaks) - breaks
        return None if self._has_short_rows(frame, data, quoted) else (frame, lines)

    def _has_odd_quotes(self, data: bytes) -> bool:
        """Whether a quote is unpaired, escaped by a backslash, or opens a cell after a space."""
        quote = self.scheme.quote
        spaced = f"{re.escape(self.scheme.dialect.separator)} {quote}(?!{quote})".encode()
        escaped = b"\\" in data and f"\\{quote}".encode() in data
        return bool(_count(data, quote) % 2 or escaped or re.search(spaced, data[: 1 << 16]))

    def _has_short_rows(self, frame: pl.DataFrame, data: bytes, quoted: bool) -> bool:
        """Polars fills a short row with gaps, so count the separators."""
        if frame.width == 1 or not frame.to_series(frame.width - 1).null_count():
            return False
        separator = self.scheme.dialect.separator
        found = _count(data, separator) - (_count_in_cells(frame, separator).sum() if quoted else 0)
        if found == frame.height * (frame.width - 1):
            return False
        lengths = np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), prepend=-1)
        blank = np.count_nonzero(lengths == 1 + (b"\r\n" in data[: 1 << 16]))
        return bool(found != (frame.height - blank) * (frame.width - 1))

    def _repair(self, data: bytes, skipped: Counter[str]) -> Rows:
        lines, width = lines_of(data.decode()), len(self.scheme.names)
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        frames, rows, places = [], [], []
        for record in self._rows(lines, data.endswith(b"\n"), skipped):
            rows.append(record.cells)
            places.append(record.line)
            if len(rows) * width > 200_000:
                frames.append(pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col"))
                rows.clear()
        frames.append(pl.DataFrame(list(zip(*rows, strict=True)) or None, schema, orient="col"))
        return pl.concat(frames), np.array(places, np.int64)

    def _rows(self, lines: list[str], ends_cleanly: bool, skipped: Counter[str]) -> Iterator[Record]:
        names = self.scheme.names
        width, is_last = len(names), self.span.end == self.whole.end
        needed = max((place + 1 for place, name in enumerate(names) if not is_unnamed(name)), default=1)
        for record in self.scheme.dialect.records(lines, width, self._are_rows):
            line, cells, unclosed = record
            at_cut = is_last and line == len(lines) - 1 and not ends_cleanly
            if unclosed and (not (is_last or self.careful) or (at_cut and not self._has_strays(lines))):
                raise self._fault(line, "a quote is never closed. The file may have been cut short")
            if len(cells) == width:
                yield record
            elif not layout.filled(cells):
                continue
            elif cells[0].lstrip().startswith(("#", "//", "%")):
                skipped["comment line"] += 1
            elif len(cells) > width and self._ends_in_remark(cells):
                skipped["trailing remark"] += 1
                yield Record(line, cells[:width])
            elif len(cells) > width and layout.filled(cells[width:]):
                fault = f"{len(cells)} cells, not {width}: {shown(cells[width])} has no column"
                raise self._fault(line, f"{fault}. A cell that holds the separator needs quotes around it")
            elif len(cells) < needed and not self.scheme.lenient:
                fault = f"{len(cells)} of {width} cells: column {shown(names[len(cells)])} has none"
                advice = f"If the rest are gaps, pass {spelt('bad_cells', 'missing')}"
                raise self._fault(line, f"{fault}. {'The file may have been cut short' if at_cut else advice}")
            else:
                yield Record(line, (cells + [""] * width)[:width])

    def _ends_in_remark(self, row: list[str]) -> bool:
        """Whether words follow a last column of numbers, and every number is in its place, so that none has slipped."""
        places, width = self.scheme.quantities, len(self.scheme.names)
        fits = all(layout.type_of(row[place]) in (layout.NUMBER, layout.EMPTY) for place in places)
        is_last = width - 1 in (*places, *self.scheme.numeric)
        return is_last and fits and next(filter(None, map(layout.type_of, row[width:])), "") == layout.WORD

    def _has_strays(self, lines: list[str]) -> bool:
        return any(line.count(self.scheme.quote) % 2 for line in lines[:-1]) and self.scheme.separator == "\t"

    def _are_rows(self, lines: list[list[str]]) -> bool:
        """Whether the lines inside two quotes are plainly rows of their own, and the quotes strays."""
        scheme = self.scheme
        if any(len(cells) != len(scheme.names) for cells in lines):
            return False
        found = [layout.type_of(cells[place]) for cells in lines for place in scheme.floats]
        is_plain = scheme.separator == "\t" or found.count(layout.NUMBER) > 2
        return is_plain and set(found) <= {layout.NUMBER, layout.EMPTY}

    def _check_sizes(self, columns: Mapping[str, pl.Series], lines: Array | None, data: bytes) -> None:
        for name, column in columns.items() if len(data) > MAX_CELL else ():
            if column.dtype == pl.String and (large := column.str.len_bytes() > MAX_CELL).any():
                row = large.arg_max() or 0
                line = row if lines is None else int(lines[row])
                raise self._fault(line, f"the cell in column {shown(name)} is over the limit of {MAX_CELL:,} bytes")

    def _fault(self, line: int, what: str) -> BadPiece:
        return BadPiece(f"{self.place(self.lines_above + line)}: {what}.")
