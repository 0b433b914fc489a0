"""Bytes to text."""

import codecs
import io
import re
from functools import partial

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables.spans import Span, Spool

# Given a free choice, a Western file with one accented letter comes out as Baltic or Chinese. So other
# scripts are candidates only where whole words are outside ASCII.
_WESTERN = ["utf_8", "cp1252", "latin_1"]
_EASTERN = ["utf_8", "cp1251", "gb18030", "cp932", "cp949", "cp1252"]
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{4}")
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_CONTROLS = re.compile("[\x01-\x08\x0e-\x19]")
_WRAPPED = re.compile(rb'(?m)^"((?:[^"\n]|"")*+)"\r?$')
_HEAD = 1 << 16
_FORMATS = "delimited text, Parquet, Arrow, Excel, JSON Lines or LIBSVM"


def _encoding(data: bytes, candidates: list[str]) -> str | None:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, threshold=100.0, cp_isolation=candidates, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    best = matches.best()
    return "utf_8" if "utf_8" in possible else best.encoding if best else None


def utf8(data: bytes) -> bytes:
    """Whole lines of an ASCII-based encoding, in UTF-8."""
    if data.isascii():
        return data
    encoding = _encoding(data, _EASTERN if _FOREIGN_WORD.search(data, 0, _HEAD) else _WESTERN) or "latin_1"
    return data if encoding == "utf_8" else data.decode(encoding).encode()


def as_lines(span: Span, encoding: str | None, spool: Spool) -> Span:
    """A text file as bytes that can be cut at `\\n`, without a byte-order mark."""
    head = span.part(0, _HEAD).read()
    if encoding is None and (
        head[:400].count(b"\0") > len(head[:400]) // 3 or head[:2] in (codecs.BOM_LE, codecs.BOM_BE)
    ):
        # Stopping before a line break keeps a pair of surrogates whole.
        encoding = _encoding(head[: max(head.rfind(b"\n") // 4 * 4, 4)], _WIDE)
    if encoding is None and head.count(b"\r") > 2 * head.count(b"\n"):
        span = _rewritten(span, "latin_1", "latin_1", spool)
    elif encoding is not None:
        span = _rewritten(span, encoding, "utf_8", spool)
    head = span.part(0, 4096).read()
    if len(_CONTROLS.findall(head.decode("latin_1"))) > len(head) // 100 or 2 * head.count(0) > len(head):
        raise InputError(f"{span.name} is a binary file, not a table that Steepest reads: {_FORMATS}.")
    if head.startswith(codecs.BOM_UTF8):
        span, head = span.part(len(codecs.BOM_UTF8)), head[len(codecs.BOM_UTF8) :]
    if not _is_wrapped(head):
        return span
    bare = partial(_WRAPPED.sub, lambda line: line[1].replace(b'""', b'"'))
    return spool.copy(span.name, (bare(piece.read()) for piece in span.cut(1 << 20)))


def _is_wrapped(head: bytes) -> bool:
    """Whether each line is one quoted cell, as a spreadsheet that expects semicolons leaves a CSV."""
    lines = head.splitlines()[:-1]
    if len(lines) < 2 or not all(map(_WRAPPED.fullmatch, lines)):
        return False
    bare = [re.sub(rb'""[^"]*""', b"", line[1:-1]) for line in lines]
    return any(len({line.count(mark) for line in bare}) == 1 and mark in bare[0] for mark in b",;\t")


def _rewritten(span: Span, encoding: str, target: str, spool: Spool) -> Span:
    try:
        stream = io.TextIOWrapper(span.open(), encoding)
        return spool.copy(span.name, iter(lambda: stream.read(1 << 20).encode(target), b""))
    except LookupError as error:
        raise InputError(f"{spelt('encoding')}: {encoding!r} is not the name of an encoding.") from error
    except UnicodeError as error:
        raise InputError(f"{span.name} is binary, cut short, or not {encoding} text: {error}.") from error
