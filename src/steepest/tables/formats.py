"""Finding a table's files, and telling their format from what they hold."""

import glob
import os
import re
from dataclasses import dataclass, replace
from typing import Any

from steepest.errors import InputError
from steepest.tables import frames, json_lines, libsvm, sniff, statistical, text, workbook
from steepest.tables.batch import Batch
from steepest.tables.names import fold, is_unnamed
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import Piece, Plan, Span, Spool, open_span, unpacked
from steepest.text import listed

_START = 1 << 16  # bytes that tell a format
_PARQUET, _ARROW, _ZIP, _OLD_EXCEL = b"PAR1", b"ARROW1\0\0", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def paths_of(table: Any) -> list[str] | None:
    """The files that a path, a glob, a folder or a list of them stands for. None for anything else."""
    patterns = table if isinstance(table, list | tuple) and table else [table]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return None
    return [path for pattern in patterns for path in _matches(os.fspath(pattern))]


def _matches(pattern: str) -> list[str]:
    if re.match(r"[a-z][a-z0-9]+://", pattern):
        raise InputError(f"{pattern} is an address. Download the file, or pipe it to standard input and pass '-'.")
    if pattern == "-" or (os.path.exists(pattern) and not os.path.isdir(pattern)):
        return [pattern]
    full = os.path.expanduser(pattern)
    if os.path.isdir(full):
        full = os.path.join(glob.escape(full), "**", "*.parquet")
        fault = f"{pattern} is a folder. Name a file in it, or several with a pattern such as '*.csv'."
    else:
        fault = f"No file matches {pattern}." if glob.escape(full) != full else f"There is no file {pattern}."
    if not (paths := [path for path in glob.glob(full, recursive=True) if os.path.isfile(path)]):
        raise InputError(fault)
    # part-2 comes before part-10.
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path))


def open_all(paths: list[str], options: ReadOptions) -> tuple[list[Span], str | None]:
    """Each file's bytes, unpacked, and any encoding but Unicode. Among several, empty files are passed over."""
    spool = Spool()
    spans, encodings = zip(*(_opened(path, options, spool) for path in paths), strict=True)
    if not (filled := [span for span in spans if len(span) > 4096 or span.read().strip()]):
        raise InputError(f"{spans[0].name} is empty.")
    return filled, next((own for own in encodings if not own.startswith("utf")), None)


def _opened(path: str, options: ReadOptions, spool: Spool) -> tuple[Span, str]:
    span = open_span(path, spool)
    if span.part(0, 4).read() == _ZIP:
        span = _only_member(span, spool)
    if _binary_format(span) or statistical.reader_of(span.part(0, 32).read()):
        return span, "utf-8"
    encoding = options.encoding or text.encoding_of(span, options.usual.encoding if options.usual else None)
    return text.as_lines(span, encoding, spool), encoding


def _binary_format(span: Span) -> bytes | None:
    magic = span.part(0, 8).read()
    if magic.startswith(_PARQUET) and magic[4:].decode("latin_1").isprintable() and magic[4:]:
        return None  # a first column named PAR1
    return next((start for start in (_PARQUET, _ARROW, _ZIP, _OLD_EXCEL) if magic.startswith(start)), None)


def _only_member(span: Span, spool: Spool) -> Span:
    """The one file in a zip archive. A workbook is an archive too, and stays whole."""
    import zipfile

    try:
        archive = zipfile.ZipFile(span.open())
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
        if {"[Content_Types].xml", "content.xml"} & set(names):
            return span
        if len(names) != 1:
            raise InputError(
                f"{span.name} is an archive of {listed(names) or 'nothing'}. Unpack it, and name one file."
            )
        return unpacked(span.name, archive.open(names[0]), spool)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{span.name} is cut short or damaged: {error}.") from error


def plan_all(files: list[Span], options: ReadOptions, careful: bool) -> list[Plan]:
    """A plan for each file. With `careful`, text is cut only outside quotes, which takes a pass over it."""
    plans = [_plan(files[0], options, careful)]
    if plans[0].has_header and plans[0].names:
        options = replace(options, expected=plans[0].names)
    return plans + [_like(plans[0], _plan(span, options, careful)) for span in files[1:]]


def _plan(span: Span, options: ReadOptions, careful: bool) -> Plan:
    magic = _binary_format(span)
    if magic in (_ZIP, _OLD_EXCEL):
        return workbook.plan(span, options)
    if magic:
        return frames.plan_file(span, magic == _PARQUET, options)
    if reader := statistical.reader_of((head := span.part(0, _START).read())[:32]):
        return statistical.plan(span, reader, options)
    if re.match(rb'(?:\s*(?:#|//|```).*\n)*\s*(?:\{\s*["}]|\[\s*[{\]])', head):
        return json_lines.plan(span, head, options)
    head = sniff.head_of(span := span.abridged() if options.abridged else span)
    if re.match(rb"(?i)\s*<(?:!doctype|html|\?xml|table)", head):
        raise InputError(f"{span.name} is a web page or XML, not a table. Save the table itself as CSV.")
    if options.separator is None and libsvm.is_libsvm(head):
        return libsvm.plan(span)
    return sniff.plan(span, head, options, careful)


def _like(first: Plan, plan: Plan) -> Plan:
    """A later file under the first one's names. Its columns may come in any order and case."""
    if first.names is None or plan.names is None or plan.names == first.names:
        return plan
    known = {fold(name): name for name in first.names}
    names = tuple(known.get(fold(name), name) for name in plan.names)
    if not plan.has_header and len(names) == len(first.names):
        names = first.names
    if odd := [name for name in sorted(set(names) ^ set(first.names)) if not is_unnamed(name)]:
        raise InputError(f"{plan.file} and {first.file} have different columns: only one has {listed(odd)}.")
    return replace(plan, pieces=[_Renamed(piece, names) for piece in plan.pieces], names=names)


@dataclass(frozen=True)
class _Renamed:
    piece: Piece
    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return self.piece.size

    def read(self, as_words: frozenset[str]) -> Batch:
        # A file with no header knows its columns by position.
        places = (str(place + 1) for place, name in enumerate(self.names) if fold(name) in as_words)
        batch = self.piece.read(as_words.union(places))
        return replace(batch, columns=dict(zip(self.names, batch.columns.values(), strict=True)))
