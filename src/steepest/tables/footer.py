"""Notes and totals under a table."""

import re
from collections.abc import Sequence
from itertools import takewhile

from steepest.tables.layout import DATE, NUMBER, WORD, Body, Row, filled, type_of

_NOTE = re.compile(
    r"(?i)[#*%©†]|//|```|(?:data )?sources?\b|(?:foot)?notes?\b|copyright|data from|(?:last )?(?:updated|"
    r"generated|exported|downloaded|printed|created|extracted)\b|end of|"
    r"\(?\d+ (?:rows?|records?)\b|[-=_]{3,}$"
)
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum|summe|gesamt|average|mean)\b[^0-9]{0,12}")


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
        return (lone or short) and (apart or " " in first)
    return lone and (apart or (short and ends_cleanly and len(first.split()) > 2))
