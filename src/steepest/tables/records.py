"""Splitting lines into cells one by one, for text that is not well-formed: stray quotes, odd rows."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from steepest.tables.plan import MAX_CELL

AreRows = Callable[[list[list[str]]], bool]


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
