"""Where a table lies among the rows of a text file or a sheet: under titles and a header, over notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise, takewhile

from steepest.tables import cells, dates, numbers
from steepest.tables.names import fold
from steepest.tables.reading import ReadOptions
from steepest.text import shown

Row = Sequence[str]
EMPTY, NUMBER, DATE, WORD = "", "number", "date", "word"

_GAPS = frozenset(cells.NUMBER_GAPS)
_HEADER_ROWS = 4
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|[-–$€£%]?|°[cf]?|[cmk]?[mglsw][23²³]?(?:/[a-z0-9²³]+)?|years?|days?|usd|eur")
_RULER = re.compile(r"[-=:+| ]*(?:--|==)[-=:+| ]*")
_NOTE = re.compile(
    r"(?i)[#*%©†]|//|```|(?:data )?sources?\b|(?:foot)?notes?\b|copyright|data from|(?:last )?(?:updated|"
    r"generated|exported|downloaded|printed|created|extracted)\b|end of|"
    r"\(?\d+ (?:rows?|records?)\b|[-=_]{3,}$"
)
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|gesamt|average|mean)\b[^0-9]{0,12}")


def type_of(cell: str) -> str:
    if numbers.PLAIN["."].fullmatch(cell):
        return NUMBER
    if cell.strip(cells.PADDING).lower() in _GAPS or cell.strip() == ":":
        return EMPTY
    if len(cell) > 60 or not re.search(numbers.MAYBE, cell):
        return WORD
    return NUMBER if numbers.marks_of(cell.rstrip("*#")) else DATE if dates.is_date(cell) else WORD


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


@dataclass(frozen=True)
class Body:
    """What a table's ordinary rows look like."""

    width: int
    types: tuple[str, ...]  # of each column
    sample: Sequence[Row]  # some rows from well below any header
    rows: Sequence[Row]  # all the rows at hand that have the right width

    @staticmethod
    def of(rows: Sequence[Row], width: int, cells_to_judge: int) -> "Body":
        rows = [row for row in rows if len(row) == width and any(map(str.strip, row))]
        lower = rows[max(1, len(rows) // 3) if len(rows) > 1 else 0 :]
        sample = lower[:: max(1, len(lower) // max(3, cells_to_judge // width))]
        columns = zip(*sample, strict=True) if sample else [()] * width
        return Body(width, tuple(_column_type(list(map(type_of, column))) for column in columns), sample, rows)

    def judge(self, row: Row) -> tuple[int, int]:
        """In the columns of numbers and dates: how many of a row's cells fit, and how many do not."""
        typed = zip(row[:300], self.types, strict=False)
        pairs = [(type_of(cell), kind) for cell, kind in typed if kind in (NUMBER, DATE)]
        fits = sum(found == kind for found, kind in pairs)
        return fits, sum(found != EMPTY for found, _ in pairs) - fits

    def recurs(self, row: Row, kinds: Sequence[str] = (WORD,)) -> bool:
        """Whether one of a row's words turns up again in its column, as a name would not."""
        others = [other for other in self.rows if other is not row and other != row]
        return any(
            kind in kinds and type_of(cell) == WORD and any(other[place] == cell for other in others)
            for place, (cell, kind) in enumerate(zip(row[:200], self.types, strict=False))
        )


def _column_type(found: list[str]) -> str:
    present = len(found) - found.count(EMPTY)
    if not present:
        return EMPTY
    return NUMBER if 2 * found.count(NUMBER) >= present else DATE if 2 * found.count(DATE) >= present else WORD


def after_prose(rows: Sequence[Row], width: int) -> int:
    """Where to look for a table, under a long description of which some lines are as wide by chance."""
    written = [place for place, row in enumerate(rows) if len(row) > 1 or row[0].strip()]
    runs = [list(run) for is_even, run in groupby(written, lambda place: len(rows[place]) == width) if is_even]
    first = max(runs, key=len)[0] if runs else 0
    above = [place for place in written if place < first]
    odd = sum(len(rows[place]) != width for place in above)
    return above[-1] if odd >= 8 and odd >= 0.6 * len(above) else 0


def find_start(rows: Sequence[Row], body: Body, options: ReadOptions) -> tuple[int | None, int]:
    """The header's place among the rows, if there is one, and that of the first row of data."""
    # Rows of a header may repeat one another's words, so only those further down can show that a word recurs.
    first = next((place for place, row in enumerate(body.rows[: _HEADER_ROWS + 1]) if _is_data(row, body)), 0)
    body = replace(body, rows=body.rows[first:]) if first > 1 else body
    full = _full_rows(rows, body)
    header = None if options.header is False else _named_row(rows, body, options.expected)
    if header is None and full:
        header = _likely_header(rows, body, full)
        if options.by_position:
            header = _header_by_position(rows, body, full[0], header, options.expected)
        if options.header and header is None:
            header = full[0]
    if header is None or options.header is False:
        return None, _first_of_headless(rows, body, full, header)
    start = header + 1
    while start < min(header + _HEADER_ROWS, len(rows) - 1) and _is_subheading(rows[start], body, rows[header:start]):
        start += 1
    return header, start


def names_in(rows: Sequence[Row], header: int, start: int, body: Body) -> list[str]:
    """The header's cells. If they leave columns unnamed or alike, they are joined with those of a row beside it."""
    names = [cell.strip() for cell in rows[header]]

    def are_distinct(own: list[str]) -> bool:
        used = [name for place, name in enumerate(own) if name or (place and body.types[place : place + 1] != (EMPTY,))]
        return all(used) and len(set(used)) == len(used)

    for place in () if are_distinct(names) else (header - 1, header + 1):
        if 0 <= place < start and len(rows[place]) == len(names) and not _RULER.fullmatch("".join(rows[place])):
            upper, lower = ([cell.strip() for cell in rows[at]] for at in sorted((place, header)))
            # A name that spans several columns stands over the first.
            spread = list(accumulate(upper, lambda before, cell: cell or before, initial=""))[1:]
            counts = Counter(spread if place > header else lower)
            joined = [
                name if name and counts[name] == 1 else f"{top} {own}".strip() if own else alone
                for name, top, own, alone in zip(names, spread, lower, upper, strict=True)
            ]
            if are_distinct(joined) and filled(upper) > 1:
                names = joined
                break
    is_indexed = start - 1 > header and _names_index(rows[start - 1]) and not _UNIT.fullmatch(rows[start - 1][0])
    return [rows[start - 1][0], *names[1:]] if is_indexed else names


def _full_rows(rows: Sequence[Row], body: Body) -> list[int]:
    """The rows that are wide enough for a header, down to the first row of data."""
    counts = sorted(map(filled, body.sample))
    usual = counts[len(counts) // 2] if counts else body.width
    places = []
    for place, row in enumerate(rows):
        count = filled(row)
        if not count or len(row) < body.width - (body.width > 2) or filled(row[body.width :]):
            continue
        is_data = len(row) == body.width and _is_data(row, body)
        if is_data or 2 * (count + (not row[0].strip())) > usual + (body.width == 3 and len(row) == 2 == usual):
            places.append(place)
        if is_data or len(places) > 40:
            break
    return places


def is_comment(row: Row) -> bool:
    return row[0][:1] == "#" and row[0][1:2].isspace()


def _is_data(row: Row, body: Body) -> bool:
    fits, misfits = body.judge(row)
    return fits > misfits and not is_comment(row)


def _named_row(rows: Sequence[Row], body: Body, expected: Sequence[str]) -> int | None:
    """The first row with the most of the names that the caller expects. A position is not a name."""
    names = {fold(name) for name in expected[:50] if not (name.isdigit() and int(name) <= body.width + 1)}
    best, most = None, 0
    for place, row in enumerate(rows[:100] if names else []):
        if len(row) >= body.width - (body.width > 2) and 2 * filled(row) >= min(body.width, 4):
            hits = len(names.intersection(map(fold, row)))
            is_data = _is_data(row, body)
            if hits > most and not (is_data and (best is not None or body.recurs(row))):
                best, most = place, hits
            if is_data or most == len(names):
                break
    return best


def _header_by_position(
    rows: Sequence[Row], body: Body, first: int, likely: int | None, expected: Sequence[str]
) -> int | None:
    """Where columns are known as 1, 2, 3, a header holds those names, or words over numbers."""
    names = [cell.strip() for cell in rows[first]]
    is_numbered = all(map(str.isdecimal, names)) and len(set(names)) == len(names) and len(body.rows) > 1
    is_expected = len(set(expected) - set(names)) <= 1 and set(expected) & set(names)
    if is_numbered and is_expected and (len(names) > 2 or WORD in body.types):
        return first
    return likely if likely is not None and body.judge(rows[likely])[1] else None


def _likely_header(rows: Sequence[Row], body: Body, full: list[int]) -> int | None:
    if not _is_data(rows[full[-1]], body):
        first = next((place for place in full if not is_comment(rows[place])), full[0])
        return first if _could_be_names(rows[first], body) else None
    *above, data = full
    block = above[-1:]
    while len(block) < len(above) and above[-len(block) - 1] == block[0] - 1:
        block.insert(0, block[0] - 1)
    block = [place for place in block if not rows[place][0].startswith("#")] or block[-1:]
    header = max(block, key=lambda place: filled(rows[place]) + (not rows[place][0].strip()), default=None)
    outdone = header is None or filled(rows[header]) < filled(rows[data]) - 1 or block[-1] < data - 1
    if outdone and _is_numbered_header(rows[data], body):
        return data
    return header if header is not None and _could_be_names(rows[header], body) else None


def _could_be_names(row: Row, body: Body) -> bool:
    fits, misfits = body.judge(row)
    if misfits and not body.recurs(row, (NUMBER, DATE)):
        return True
    # Of the columns of numbers, only an index goes without a name.
    is_indexed = all(other[0].strip() for other in body.sample)
    if fits or any(kind in (NUMBER, DATE) for kind in body.types[is_indexed:]):
        return False
    return not body.recurs(row, (WORD, NUMBER, DATE)) and max(map(len, row)) <= 80


def _is_numbered_header(row: Row, body: Body) -> bool:
    """Whether a row that is mostly numbers names the columns: years, wavelengths, or 0, 1, 2."""
    if body.recurs(row, (WORD, NUMBER, DATE)):
        return False
    named = [cell for cell in row if cell.strip()]
    if body.judge(row)[1] and len(set(named)) == len(named) and _rising(row):
        return True
    others = [other for other in body.sample if other is not row]
    if _are_years(row) and len(named) == len(row) and WORD in body.types and len(others) > 3:
        return not any(map(_are_years, others))
    return bool(others) and _counts_up(row) and not any(map(_counts_up, others[:5]))


def _plain_numbers(row: Row) -> list[float]:
    return [float(cell) for cell in row if numbers.PLAIN["."].fullmatch(cell)]


def _rising(row: Row) -> bool:
    values = _plain_numbers(row)
    return values in (sorted(values), sorted(values, reverse=True))


def _are_years(row: Row) -> bool:
    values = _plain_numbers(row)
    return bool(values) and all(value.is_integer() and 1800 <= value <= 2100 for value in values)


def _counts_up(row: Row) -> bool:
    values = _plain_numbers(row)
    steps = {round(after - before, 6) for before, after in pairwise(values)}
    if not steps or 0 in steps:
        return False
    if _are_years(row):
        return _rising(row)
    return len(steps) == 1 and (len(values) >= 5 or [cell.strip() for cell in row if cell][:3] == ["0", "1", "2"])


def _first_of_headless(rows: Sequence[Row], body: Body, full: list[int], header: int | None) -> int:
    start = header if header is not None else full[0] if full else 0
    # A short row of numbers is a fault to report, not a title to skip.
    while start and len(row := rows[start - 1]) > 1 and type_of(row[0]) == body.types[0]:
        fits, misfits = body.judge(row)
        if misfits or not fits:
            break
        start -= 1
    return start


def _is_subheading(row: Row, body: Body, above: Sequence[Row]) -> bool:
    """Whether a row under the header's rows is a ruler, or holds units or further names."""
    if filled(row) and _RULER.fullmatch("".join(row)) and len("".join(row)) >= 3 * len(row):
        return True
    if filled(row) > 1 and set("".join(row)) <= set("-– ") and not any("-" in other for other in body.sample):
        return True
    fits, misfits = body.judge(row)
    if any(re.match(r"\s*(?:[<>≤≥] ?\.?\d|-?\d+[.,]\d\d?\b)", cell) for cell in row):
        return False  # limits and flagged numbers
    # Under a name that spans several columns stand the answers that those may hold.
    spans = any(cell and not name for name, cell in zip(above[0][1:], row[1:], strict=False))
    if fits or not misfits or body.recurs(row, (NUMBER, DATE) if spans else (WORD, NUMBER, DATE)):
        return False
    # One word among numbers is a bad cell, unless it is plainly a unit or a name.
    is_tall = len(above) > 1 or len(set(above[0])) < len(row)
    is_unit = all(_UNIT.fullmatch(cell.strip()) for cell in row)
    return misfits > 1 or spans or is_unit or (is_tall and _names_index(row))


def _names_index(row: Row) -> bool:
    """As pandas does in a row of its own, under a header of several rows."""
    return filled(row) == filled(row[:1]) == 1


def notes(file: str, rows: Sequence[Row], header: int | None, start: int, footer: Sequence[Row]) -> tuple[str, ...]:
    """Sentences on the lines that were left out."""
    skipped = {
        "above the table": rows[: start if header is None else header],
        "under the header": rows[start if header is None else header + 1 : start],
        "below the table": footer,
    }
    sentences = []
    for where, lines in skipped.items():
        if written := [" ".join(" ".join(row).split()) for row in lines if filled(row)]:
            count = f"{len(written)} lines" if written[1:] else "1 line"
            first = f"{', from' if written[1:] else ':'} {shown(written[0], 40)}"
            sentences.append(f"Skipped {count} {where} in {file}{first}.")
    return tuple(sentences)


def footer_length(rows: Sequence[Row], body: Body, ends_cleanly: bool = True) -> int:
    """How many of a table's last rows are notes or totals, counting the empty rows among them."""
    end = len(rows)
    for place in reversed(range(max(1, len(rows) - 30), len(rows))):
        row = rows[place]
        if not filled(row):
            continue
        between = takewhile(lambda above: len(above) != body.width or filled(above) < 2, rows[place - 1 :: -1])
        apart = any(not filled(above) or _NOTE.match(above[0]) for above in between)
        if not (_is_total(row, body, rows[:place]) or _is_note(row, body, apart, ends_cleanly)):
            break
        end = place
    return len(rows) - end


def _is_total(row: Row, body: Body, above: Sequence[Row]) -> bool:
    words = [cell.strip() for cell in row if type_of(cell) == WORD]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0]) or NUMBER not in body.types:
        return False
    if next(cell.strip() for cell in row if cell.strip()) != words[0]:
        return False
    # As a table's only word, "Average" may well be a grade.
    if words[0].lower().startswith(("av", "me")) and body.types[0] == WORD and body.types.count(WORD) == 1:
        return False
    return not any(words[0] in other for other in (*above, *body.rows) if other != row)


def _is_note(row: Row, body: Body, apart: bool, ends_cleanly: bool) -> bool:
    first = row[0].strip()
    if body.width == 1:
        return body.types[0] in (NUMBER, DATE) and type_of(first) == WORD and _NOTE.match(first) is not None
    if type_of(first) != WORD or (len(row) == body.width and body.judge(row)[0] and not first.endswith(":")):
        return False
    lone, short = filled(row) == 1, len(row) < body.width
    if _NOTE.match(first) and (lone or len(row) != body.width or body.judge(row)[1]):
        return True
    if body.types[0] in (NUMBER, DATE):
        return (lone or short) and (apart or " " in first or (not lone and set(map(type_of, row)) == {WORD}))
    return lone and (apart or (short and ends_cleanly and len(first.split()) > 2))
