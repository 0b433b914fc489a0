"""Numbers, names and tables as people like to read them."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

# Control characters, halves of surrogate pairs, and marks that end a line or reverse the text after them.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def number(value: float | None, digits: int = 4) -> str:
    """About `digits` figures, with no exponent at everyday sizes. Nothing for a number that is not known."""
    if value is None or math.isnan(value):
        return ""
    if 10**digits - 1 <= abs(value) < 1e12 or 1000 <= abs(value) < 10**digits:
        return f"{value:,.0f}"
    return f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(cell: object, most: int = 60) -> str:
    """A cell or name, quoted, short and safe to print."""
    text = str(cell)
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + rest


def called(column: str) -> str:
    """A table with no header has columns named 1, 2 and so on."""
    return f"column {column}" if column.isdigit() else column


def capital(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def cut(text: str, most: int, mark: str = "...") -> str:
    """A long text loses its middle, since names often differ only at their ends."""
    return text if len(text) <= most else text[: most - most // 2 - len(mark)] + mark + text[-(most // 2) :]


class Grid(NamedTuple):
    """A table of text, which the terminal, a notebook and the report each lay out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = "<"  # "<" or ">" for each column; those past its end go to the right


def aligned(grid: Grid) -> list[str]:
    """A table as plain lines, for a `repr`. Its first column is a name unless `align` says otherwise."""
    table = [list(map(safe, row)) for row in (grid.header, *grid.rows)]
    widths, sides = [max(map(len, column)) for column in zip(*table, strict=True)], grid.align.ljust(len(table[0]), ">")
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)) for row in table]


def notebook(*parts: str | Grid) -> str:
    """Paragraphs and tables as HTML."""
    from html import escape

    def line(tag: str, cells: Sequence[str]) -> str:
        first = f'<{tag} style="text-align: left">{escape(cells[0])}</{tag}>'
        return f"<tr>{first}{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells[1:])}</tr>"

    def table(grid: Grid) -> str:
        return f"<table>{line('th', grid.header)}{''.join(line('td', row) for row in grid.rows)}</table>"

    # Jupyter would read the text between two dollar signs as mathematics.
    body = "".join(f"<p>{escape(part)}</p>" if isinstance(part, str) else table(part) for part in parts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def safe(text: object) -> str:
    """Control characters, spelled out."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
