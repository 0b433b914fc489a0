"""Numbers, names and tables as people like to read them."""

import math
from collections.abc import Iterable, Sequence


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


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """For a notebook, with the first column to the left."""
    from html import escape

    def line(tag: str, cells: Sequence[str]) -> str:
        first = f'<{tag} style="text-align: left">{escape(cells[0])}</{tag}>'
        return f"<tr>{first}{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells[1:])}</tr>"

    # Jupyter would read the text between two dollar signs as mathematics.
    head = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", header)}</thead>'
    return f"{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
