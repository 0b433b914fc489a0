"""Bytes to text."""

import codecs
import io
import re
from functools import partial

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables.spans import Span, Spool
from steepest.text import shown

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WESTERN = "cp1252"
_PAGES = [_WESTERN, "cp1251", "gb18030", "cp932", "cp949"]
_WESTERN_LEAD = 0.01  # in confidence: a £ or an é among numbers is no evidence for any other script
_JUDGED = 16 << 20  # bytes
_CONTROLS = re.compile("[\x01-\x08\x0e-\x19]")
_WRAPPED = re.compile(rb'(?m)^"((?:[^"\n]|"")*+)"\r?$')
_HEAD = 1 << 16
_FORMATS = "delimited text, Parquet, Arrow, Excel, JSON, LIBSVM, Stata, SPSS or SAS"


def encoding_of(span: Span, usual: str | None) -> str:
    """`usual` is that of a model's training table, which holds for whatever is not Unicode."""
    if (data := span.part(0, _JUDGED).read()).isascii() and 0 not in data:
        return "utf-8"  # spares most runs the library's import
    import chardet

    pages = _UNICODE + ([usual] if usual else _PAGES)
    found = chardet.detect_all(data, True, max_bytes=_JUDGED, compat_names=False, include_encodings=pages)
    best = max(found, key=lambda own: own["confidence"] + _WESTERN_LEAD * (own["encoding"] == _WESTERN))
    return best["encoding"] or "utf-8"


def not_in_encoding(file: str, encoding: str, error: UnicodeDecodeError) -> InputError:
    near = shown(error.object[max(error.start - 20, 0) : error.end + 12].decode(encoding, "replace"))
    return InputError(
        f"{file} is binary, cut short, or not {encoding} text near {near}. "
        "Name its encoding with --encoding, which is encoding= in Python."
    )


def decoded(data: bytes, file: str) -> str:
    """Some whole lines of a file that `as_lines` gave."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise not_in_encoding(file, "utf-8", error) from error


def checked(span: Span) -> bytes:
    """The same, left as bytes."""
    if not (data := span.read()).isascii():
        decoded(data, span.name)
    return data


def as_lines(span: Span, encoding: str, spool: Spool) -> Span:
    """A text file as UTF-8 that can be cut at `\\n`, without a byte-order mark."""
    head = span.part(0, _HEAD).read()
    if not encoding.startswith("utf-8") or head.count(b"\r") > 2 * head.count(b"\n"):
        span = _rewritten(span, encoding, spool)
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


def _rewritten(span: Span, encoding: str, spool: Spool) -> Span:
    try:
        stream = io.TextIOWrapper(span.open(), encoding)
        return spool.copy(span.name, iter(lambda: stream.read(1 << 20).encode(), b""))
    except LookupError as error:
        raise InputError(f"{spelt('encoding')}: {encoding!r} is not the name of an encoding.") from error
    except UnicodeDecodeError as error:
        raise not_in_encoding(span.name, encoding, error) from error
    except UnicodeError as error:
        raise InputError(f"{span.name} is not {encoding} text: {error}.") from error
