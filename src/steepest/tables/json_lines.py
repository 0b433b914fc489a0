"""JSON Lines, and JSON documents that hold a table."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.tables import frames
from steepest.tables.batch import Batch
from steepest.tables.names import fold
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import PIECE_BYTES, Lines, Plan, Span
from steepest.tables.text import checked

_COMMENTS = (b"#", b"//", b"```")
_MAX_DOCUMENT = 256 << 20


@dataclass(frozen=True)
class LinesPiece(Lines):
    def read(self, as_words: frozenset[str]) -> Batch:
        data = checked(self.span)
        lines = data.removesuffix(b"\n").split(b"\n")
        places = [place for place, line in enumerate(lines) if line.strip() and not line.startswith(_COMMENTS)]
        try:
            frame = pl.read_ndjson(data, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            frame = None
        if frame is None or frame.height != len(places) or _is_doubtful(frame):
            # Python's parser takes NaN, which Python also writes, and says where a fault is.
            frame = _frame_of([self._record(lines[place], place) for place in places])
        batch = frames.batch_of(frame, self.span.name, as_words)
        return replace(batch, unit="line", span=len(lines), lines=np.array(places, np.int64))

    def _record(self, line: bytes, place: int) -> dict[str, Any]:
        try:
            if isinstance(record := json.loads(line.rstrip(b", \r")), dict):
                return record
            fault = "each line must be a JSON object"
        except (ValueError, RecursionError) as error:
            fault = f"not valid JSON at character {getattr(error, 'colno', 1)}"
        raise InputError(f"{self.place(place)}: {fault}.")


@dataclass(frozen=True)
class DocumentPiece:
    span: Span
    size: int
    may_be_row: bool  # an object on one line, which is also JSON Lines
    expected: frozenset[str]  # folded names of columns

    def read(self, as_words: frozenset[str]) -> Batch:
        name = self.span.name
        with suppress(pl.exceptions.PolarsError):
            if self.span.part(0, 1).read() == b"[" and not _is_doubtful(
                frame := pl.read_json(checked(self.span), infer_schema_length=None)
            ):
                return frames.batch_of(frame, name, as_words)
        try:
            document = json.loads(checked(self.span))
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {error.lineno:,}: not valid JSON ({error.msg}).") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not JSON that can be read: {error}.") from error
        records = _records(document, self.expected) or [document] * self.may_be_row
        if not records:
            raise InputError(f"{name} is JSON, but not a table: it needs an object for each row.")
        return frames.batch_of(_frame_of(records), name, as_words)


def _is_doubtful(frame: pl.DataFrame) -> bool:
    return frame.is_empty() or bool(frames.doubtful(frame))


def _all_are(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _records(document: Any, expected: frozenset[str]) -> list[dict[str, Any]]:
    """The rows of an array of objects, bare or wrapped, or of the other layouts that pandas writes."""
    parts = list(document.values()) if isinstance(document, dict) else [document]
    if tables := [rows for rows in parts if _all_are(rows, dict)]:
        return list(max(tables, key=len))
    if not isinstance(document, dict):
        return []
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and _all_are(rows, list):
        if any(len(row) != len(names) for row in document["data"]):
            return []
        return [dict(zip(map(str, names), row, strict=True)) for row in document["data"]]
    if _all_are(parts, dict) and len(parts[0]) > 1 and all(part.keys() == parts[0].keys() for part in parts):
        if _are_rows(document, expected):
            return parts
        return [{name: column[row] for name, column in document.items()} for row in parts[0]]
    if _all_are(parts, list) and len(set(map(len, parts))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return []


def _are_rows(document: dict[str, dict[str, Any]], expected: frozenset[str]) -> bool:
    """Whether its objects are rows under their index, rather than columns under their names."""
    first = next(iter(document.values()))

    def like_names(keys: Collection[str]) -> tuple[int, bool, int]:
        return len(expected & set(map(fold, keys))), not all(key[:1].isdigit() for key in keys), -len(keys)

    return like_names(first) > like_names(document)


def _frame_of(records: list[dict[str, Any]]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {}

    def add(row: int, prefix: str, record: dict[str, Any]) -> None:
        for key, value in record.items():
            if isinstance(value, dict):
                add(row, f"{prefix}{key}.", value)
            elif value is not None and value == value:
                column = columns.get(prefix + key) or columns.setdefault(prefix + key, [None] * len(records))
                column[row] = json.dumps(value) if isinstance(value, list | bool) else value

    for row, record in enumerate(records):
        add(row, "", record)
    return pl.DataFrame({name: frames.series_of(values) for name, values in columns.items()}, height=len(records))


def plan(span: Span, head: bytes, options: ReadOptions) -> Plan:
    """`head` may end within a line."""
    first, _, rest = head.strip().partition(b"\n")
    is_one_line = not rest and first.startswith(b"{") and not span.name.endswith(("jsonl", "ndjson"))
    if is_one_line and len(head) < len(span):
        is_one_line = span.line_end(0) >= len(span) - 2
    if not (first.startswith(b"[") or first.strip() == b"{" or is_one_line):
        span = span.abridged() if options.abridged else span
        return Plan(span.name, [LinesPiece(piece, span) for piece in span.cut(PIECE_BYTES // 2)])
    if len(span) > _MAX_DOCUMENT:
        raise InputError(f"{span.name} is one JSON document of over {_MAX_DOCUMENT >> 20} MB. Save it as JSON Lines.")
    return Plan(span.name, [DocumentPiece(span, len(span), is_one_line, frozenset(map(fold, options.expected)))])
