"""Working out, from its first and last lines, how a delimited file is laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables import layout, numbers
from steepest.tables.delimited import Dialect, Record, Scheme, TextPiece, lines_of, tabbed
from steepest.tables.layout import Body, Row, footer_length
from steepest.tables.names import by_position, check_width, distinct, fold
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import MAX_CELL, PIECE_BYTES, Plan, Span
from steepest.tables.text import decoded

# In order of preference. One space stands for any run of spaces and tabs, and two for any longer run.
_SEPARATORS = ("\t", ";", "|", ",", " ", "  ")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_LINES = 300
_CODE = re.compile(rf"(?m)^ *(?:0[0-9]+|[0-9]{{{numbers.LONG},}}) *$")  # a whole number that a float would not keep
_POSTCODE = 4  # digits: numbers that all have as many may be codes, of which later ones start with a zero
_MAX_LINE = 64 << 20


def head_of(span: Span) -> bytes:
    """Whole lines from the start: enough to judge by, however long they are."""
    size = 1 << 16
    while (data := span.part(0, size).read()).count(b"\n") < 8 and size < len(span):
        if size >= _MAX_LINE:
            raise InputError(f"{span.name} has lines of many megabytes. A cell may hold {MAX_CELL:,} bytes.")
        size *= 4
    return data if size >= len(span) else data[: data.rindex(b"\n") + 1]


def plan(span: Span, head: bytes, options: ReadOptions, careful: bool) -> Plan:
    count = _LINES + head.lower().count(b"@attribute")
    raw = head.split(b"\n", count)[:count]
    lines = lines_of(decoded(b"\n".join(raw), span.name))
    separator = _NAMED.get(options.separator or "", options.separator)
    if declared := re.fullmatch(r'(?i)"?sep=(.)"?[,;\t]*', lines[0]):
        separator, lines[0] = separator or declared[1], ""
    if arff := _arff_header(lines):
        separator, lines[: len(arff)] = separator or ",", arff
        options = replace(options, header=True)
    usual = options.usual.separator if options.usual else None
    if usual and usual not in _SEPARATORS and usual in "".join(lines[:20]):
        separator = separator or usual
    quote = _quote(lines[len(arff) :])
    separator = separator or ("\0" if _names_one_column(lines, options) else _separator(lines, quote))
    records = _records(lines, separator, quote)
    rows = [record.cells for record in records]
    check_width(width := _width(rows), span.name)
    prose = layout.after_prose(rows, width)
    if " " in separator and len(rows[prose]) == width + 1 and rows[prose][0].endswith(":"):
        del rows[prose][0]  # a caption before the names
    body = Body.of(rows[prose:], width, 1500 if len(span) < PIECE_BYTES // 8 else 10_000)
    header, start = layout.find_start([[""]] * prose + rows[prose:], body, options)
    if header is not None and not options.header and layout.is_comment(rows[header]):
        header = header if len(rows[header]) == body.width else None  # else its words only hint at the columns
    if header is None and options.header is None and " " not in separator:
        _refuse_odd_header(span.name, records[: start + 1], body)
    names = (
        by_position(body.width)
        if header is None
        else _names(span.name, records[header]._replace(cells=layout.names_in(rows, header, start, body)), body)
    )
    first_line = records[start].line if start < len(records) else len(lines)
    data = span.part(sum(len(line) + 1 for line in raw[:first_line]))
    data, footer = _without_footer(data, body, separator, quote)
    marks = _marks(body)
    scheme = _scheme(names, () if header is None else rows[header], body, Dialect(separator, quote), marks, options)
    multiline = any(after.line - before.line > 1 for before, after in pairwise(records[start:]))
    # Each column costs a little time in each piece, and text takes more memory to parse than numbers do.
    is_light = len(scheme.floats) == body.width and " " not in separator
    size = PIECE_BYTES * min(1 + is_light + body.width // 250, 4)
    spans = data.cut(size, quote.encode() if careful or multiline else None)
    pieces = [TextPiece(piece, data, first_line, scheme, careful) for piece in spans]
    notes = layout.notes(span.name, rows, header, start, footer)
    return Plan(span.name, pieces, names, first_line + 1, header is not None, notes, scheme.mark, marks, separator)


def _arff_header(lines: Sequence[str]) -> list[str]:
    """In place of a Weka file's declarations, empty lines and a header."""
    end = next((place for place, line in enumerate(lines) if line.strip().lower() == "@data"), 0)
    found = re.findall(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", "\n".join(lines[:end]))
    return [*[""] * end, ",".join("".join(name).replace(",", " ") for name in found)] if found else []


def _quote(lines: Sequence[str]) -> str:
    if "'" not in (text := "\n".join(lines[:30])):
        return '"'
    quoted = len(re.findall(r"(?m)(?:^|(?<=[,;\t|])) ?'[^'\n]*'(?=$|[,;\t|])", text))
    return "'" if quoted >= 2 and 2 * quoted >= 0.9 * text.count("'") and text.count('"') < quoted else '"'


def _records(lines: Sequence[str], separator: str, quote: str) -> list[Record]:
    if " " in separator:
        lines, separator = lines_of(tabbed("\n".join([*lines, ""]).encode(), separator, quote).decode()), "\t"
    return list(Dialect(separator, quote).records(lines))


def _width(rows: Sequence[Row]) -> int:
    """The commonest number of cells. Rows like the one before count for more, and comments for little."""
    votes: dict[int, float] = {}
    before = 0
    for row in rows:
        if len(row) > 1 or row[0].strip():
            weight = 0.01 if len(row) == 1 else 0.1 if row[0].startswith(("#", "%")) else 1
            is_numeric = layout.type_of(row[-1]) == layout.NUMBER == layout.type_of(row[0])
            votes[len(row)] = votes.get(len(row), 0) + weight * (2 + 4 * is_numeric if len(row) == before else 1)
            before = len(row)
    return max(votes, key=votes.__getitem__, default=1)


def _names_one_column(lines: Sequence[str], options: ReadOptions) -> bool:
    """Whether the first line is an expected name and no title, so that commas below belong to cells."""
    name = fold(lines[0][:200])
    is_expected = name in map(fold, options.expected[:2]) and not name.isdigit()
    return is_expected and not any(name in map(fold, re.split(r'[,;\t|"]', line)) for line in lines[1:10])


def _separator(lines: Sequence[str], quote: str) -> str:
    """The separator that leaves the fewest odd rows, and among equals gives the most numbers."""
    lines = [line for line in lines if line.strip()]
    lines = lines[: max(12, 50_000 // max(map(len, lines), default=1))]
    if len(lines) > 1 and all(map(numbers.marks_of, lines[1:])) and not re.search("[,;\t|]", lines[0]):
        is_spaced = all(re.fullmatch(r"\s*\S+\s+\S+\s*", line) for line in lines)
        return " " if is_spaced else "\0"
    text = "".join(lines)
    scores: dict[str, tuple[int, float]] = {}
    for separator in (candidate for candidate in _SEPARATORS if candidate in text):
        is_settled = "\t" not in text and any(odd == 0 for odd, _ in scores.values())
        if not (" " in separator and is_settled) and (score := _score(lines, separator, quote)):
            scores[separator] = score
    return max(scores, key=scores.__getitem__, default="\0")


def _score(lines: Sequence[str], separator: str, quote: str) -> tuple[int, float] | None:
    rows = [record.cells for record in _records(lines, separator, quote)]
    width = _width(rows)
    even = [row for row in rows if len(row) == width]
    if width < 2:
        return None
    tail = [cell for row in even[-5:] for cell in row[:100]]
    share = sum(layout.type_of(cell) == layout.NUMBER and not cell.endswith(",") for cell in tail) / len(tail)
    below = rows[max(layout.after_prose(rows, width), rows.index(even[0])) :]
    is_steady = sum(len(row) == width for row in below) >= 0.7 * len(below)
    if " " in separator:
        listing = sum(cell.endswith((",", ";")) or "," in cell.strip("0123456789,.-") for cell in tail)
        is_plain = share > 0 or len(even) == len(rows) > 3
        likely = is_steady and is_plain and 3 * listing < len(tail) and (width > 2 or len(rows[0]) > 1)
        share -= 0.5  # any text has spaces
    else:
        likely = is_steady or len(rows[0]) > 1
    return (len(even) - len(rows), share) if likely else None


def _refuse_odd_header(file: str, records: Sequence[Record], body: Body) -> None:
    """A row of names right over the data, but of another width, must not pass for a title."""
    if len(records) < 2:
        return
    line, cells, _ = records[-2]
    if layout.filled(cells) > max(1, body.width // 2) and len(cells) != body.width and cells[0][:1] not in "#@%":
        raise InputError(
            f"{file}, line {line + 1}: the header has {len(cells)} cells, but the rows under it have "
            f"{body.width}. If that line is a title, pass {spelt('header', False)}."
        )


def _names(file: str, header: Record, body: Body) -> tuple[str, ...]:
    cells = list(header.cells[: body.width])
    if len(cells) < body.width:
        # R writes no name over its row names; other programs end only the rows with a separator.
        if not any(row[-1].strip() for row in body.rows):
            cells.append("")
        elif len({row[0] for row in body.rows}) == len(body.rows):
            cells.insert(0, "")
        else:
            _refuse_odd_header(file, [header, header], body)
            cells.append("")
    cells[0] = re.sub(r"^#\s+(?!of\b)(?=\S)", "", cells[0])
    if all(re.fullmatch("'.*'", cell) for cell in cells):
        cells = [cell[1:-1] for cell in cells]
    return distinct(cells, file)


def _without_footer(data: Span, body: Body, separator: str, quote: str) -> tuple[Span, list[Row]]:
    start = data.line_end(len(data) - 8192) if len(data) > 8192 else 0
    tail = data.part(start).read().rstrip(b"\0\x1a")
    raw = tail.split(b"\n")
    records = _records(lines_of(decoded(tail, data.name)), separator, quote)
    rows = [record.cells for record in records]
    count = footer_length(rows, body, tail.endswith(b"\n"))
    size = sum(len(line) + 1 for line in raw[: records[-count].line]) if count else len(tail)
    # The tail may have begun inside a quoted cell, whose last lines are then no notes.
    if tail[size:].count(quote.encode()) % 2:
        count, size = 0, len(tail)
    return data.part(0, start + size), list(rows[len(rows) - count :])


def _marks(body: Body) -> frozenset[str]:
    columns = islice(zip(*body.sample, strict=True), 100)
    marks = (
        numbers.proven_marks(cell for cell in column if layout.type_of(cell) != layout.EMPTY)
        for column, kind in zip(columns, body.types, strict=False)
        if kind == layout.NUMBER
    )
    return frozenset().union(*marks)


def _scheme(
    names: tuple[str, ...], header: Row, body: Body, dialect: Dialect, marks: frozenset[str], options: ReadOptions
) -> Scheme:
    mark = options.mark or ("," if marks == {","} else ".")
    # In a file of semicolons 1.234 may be a thousand and more, so only the whole column can tell.
    unsure = options.usual_mark(dialect.separator) != "." and not marks and not options.mark
    plain = numbers.PLAIN[mark].fullmatch
    floats, numeric, gaps, widths = [], [], Counter[str](), {}
    for place, column in enumerate(zip(*body.sample, strict=True)):
        if body.types[place] in (layout.WORD, layout.DATE) or (unsure and "." in "".join(column)):
            continue
        if _CODE.search(joined := "\n".join(column)) or ("," in joined and numbers.are_ticked(set(column) - {""})):
            continue
        if len(column[0]) >= _POSTCODE and column[0].strip().isdigit() and len(set(map(len, column)) - {0}) == 1:
            widths[place] = len(column[0].strip())
        odd = [cell for cell in column if not plain(cell) and cell.strip(" ")]
        spelt = {cell for cell in odd if layout.type_of(cell) == layout.EMPTY}
        if body.types[place] == layout.NUMBER and len(spelt) < 2 and spelt.issuperset(odd):
            floats.append(place)
            gaps.update(spelt)
        if all(plain(cell.strip()) for cell in odd if cell not in spelt):
            numeric.append(place)
    gap = max(gaps, key=gaps.__getitem__, default="NA")
    lenient = options.bad_cells == "missing" or bool(options.usual and options.usual.short_rows)
    quantities = tuple(place for place, kind in enumerate(body.types) if kind == layout.NUMBER)
    return Scheme(names, tuple(header), *dialect, mark, tuple(floats), tuple(numeric), quantities, gap, lenient, widths)
