"""Stretches of a file's bytes, on disk, compressed or piped; and plans for reading a file piece by piece, anywhere."""

import importlib
import io
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any, Protocol

from steepest.data.spill import temporary_space
from steepest.errors import InputError
from steepest.tables.batch import Batch

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\x00": "lzma"}
_STEP = 1 << 16
PIECE_BYTES = 8 << 20
PIECE_CELLS = 1_000_000
_EXCERPTS, _EXCERPT_BYTES = 200, 4096  # of an abridged file
MAX_CELL = 1 << 20  # characters


class Spool:
    """Unpacked bytes: in memory at first, then in a temporary file that has no name."""

    def __init__(self) -> None:
        self._stream = tempfile.SpooledTemporaryFile(PIECE_BYTES, prefix="steepest-")  # noqa: SIM115
        self._lock = threading.Lock()
        self._end = 0
        weakref.finalize(self, self._stream.close)

    def write(self, data: bytes) -> None:
        with self._lock, temporary_space():
            self._stream.seek(self._end)
            self._end += self._stream.write(data)
            self._stream.flush()

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(size)

    def copy(self, name: str, chunks: Iterator[bytes]) -> "Span":
        start = self._end
        for chunk in chunks:
            self.write(chunk)
        return Span(name, self, start, self._end)


@dataclass(frozen=True)
class Span:
    name: str  # the file, as the user wrote it
    store: str | Spool | bytes  # an absolute path, or where the bytes were unpacked to
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.store, str):
            return Span, (self.name, self.store, self.start, self.end)
        return Span, (self.name, self.read(), 0, len(self))

    def part(self, start: int, end: int | None = None) -> "Span":
        stop = self.end if end is None else min(self.end, self.start + end)
        return replace(self, start=min(self.start + start, stop), end=stop)

    def read(self) -> bytes:
        if isinstance(self.store, bytes):
            return self.store[self.start : self.end]
        if isinstance(self.store, Spool):
            return self.store.read(self.start, len(self))
        with _reading(self.name), open(self.store, "rb") as stream:
            stream.seek(self.start)
            data = stream.read(len(self))
        if len(data) != len(self):
            raise InputError(f"{self.name} changed while it was being read.")
        return data

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Stream(self), 1 << 20)

    def line_end(self, place: int) -> int:
        """Just past the first line break at or after `place`, or the end."""
        while chunk := self.part(place, place + _STEP).read():
            if (found := chunk.find(b"\n")) >= 0:
                return place + found + 1
            place += len(chunk)
        return len(self)

    def abridged(self) -> "Span":
        """Its first and last lines, and runs of others from all over it. All of it, if a cell may hold a line break."""
        if len(self) < 4 * _EXCERPTS * _EXCERPT_BYTES:
            return self
        marks = (len(self) * place // _EXCERPTS for place in range(1, _EXCERPTS + 1))
        runs, end = [self.part(0, self.line_end(_STEP)).read()], 0
        for mark in marks:
            start = max(self.line_end(mark - _EXCERPT_BYTES), end or len(runs[0]))
            runs.append(self.part(start, end := max(self.line_end(mark), start)).read())
        data = b"".join(runs)
        is_cut_safely = not any(line.count(b'"') % 2 for line in data.split(b"\n"))
        return Span(self.name, data, 0, len(data)) if is_cut_safely else self

    def cut(self, size: int, quote: bytes | None = None) -> "list[Span]":
        """Even pieces of up to about `size` bytes, cut at line breaks that are outside any `quote`."""
        size = -(-len(self) // max(1, -(-len(self) // size)))
        pieces: list[Span] = []
        start = 0
        while start < len(self) or not pieces:
            end = self.line_end(start + size)
            if quote and self.part(start, end).read().count(quote) % 2:
                end += _to_closing_line(self.part(end, end + (4 << 20)).read(), quote)
            pieces.append(self.part(start, end))
            start = end
        return pieces


@dataclass(frozen=True)
class Lines:
    """Some whole lines of a text file."""

    span: Span
    whole: Span  # all the file's rows

    @property
    def size(self) -> int:
        return len(self.span)

    def place(self, line: int) -> str:
        """Where a line is, counted from 0 here. It takes a pass over all the lines before."""
        before = self.whole.part(0, self.span.start - self.whole.start)
        starts = range(0, len(before), PIECE_BYTES)
        line += sum(before.part(start, start + PIECE_BYTES).read().count(b"\n") for start in starts)
        return f"{self.span.name}, line {line + 1:,}"


def _to_closing_line(data: bytes, quote: bytes) -> int:
    """Bytes to the end of the line that closes an open quote. If none does, it was a stray."""
    size = 0
    for line in io.BytesIO(data):
        size += len(line)
        if line.count(quote) % 2 and line.endswith(b"\n"):
            return size
    return 0


class _Stream(io.RawIOBase):
    def __init__(self, span: Span) -> None:
        self._span, self._place = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = max(0, (0, self._place, len(self._span))[whence] + offset)
        return self._place

    def readinto(self, buffer: Any) -> int:
        data = self._span.part(self._place, self._place + len(buffer)).read()
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


def open_span(path: str, spool: Spool) -> Span:
    """A file's bytes, unpacked if it is compressed. "-" is standard input."""
    with _reading(path):
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("'-' reads a table from standard input, but nothing is piped to it.")
            span = spool.copy("standard input", _chunks(sys.stdin.buffer))
        elif os.path.isfile(path):
            span = Span(path, os.path.abspath(path), 0, os.path.getsize(path))
        else:
            with open(path, "rb") as stream:
                span = spool.copy(path, _chunks(stream))
    magic = span.part(0, 10).read()
    for start, module in _COMPRESSED.items():
        if magic.startswith(start) and (module != "bz2" or magic[4:] == b"1AY&SY"):
            return unpacked(span.name, importlib.import_module(module).open(span.open()), spool)
    return span


def unpacked(name: str, stream: IO[bytes], spool: Spool) -> Span:
    import lzma
    import zipfile
    import zlib

    try:
        return spool.copy(name, _chunks(stream))
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is cut short or damaged: {error}.") from error


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(1 << 20), b"")


class Piece(Protocol):
    """Picklable."""

    @property
    def size(self) -> int:
        """Bytes, for showing progress."""

    def read(self, as_words: frozenset[str]) -> Batch:
        """`as_words` holds the folded names of the columns that must stay as they are written."""


class BadPiece(InputError):
    """A piece of text that does not parse. It may only have been cut inside a quoted cell."""


@dataclass(frozen=True)
class Plan:
    file: str
    pieces: Sequence[Piece]
    names: tuple[str, ...] | None = None  # None if only the rows can tell
    first_line: int = 1
    has_header: bool = True
    notes: tuple[str, ...] = ()
    quick_mark: str | None = None  # the decimal mark by which text is taken for numbers on sight
    marks: frozenset[str] = frozenset()  # the decimal marks that the first rows need
    separator: str | None = None
    label: str | None = None  # if the format has one
    codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # numbers that its labels show to be gaps
