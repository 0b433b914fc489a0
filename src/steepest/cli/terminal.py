"""Text for a terminal: coloured there, plain when piped. Users' text can never act as an escape code."""

import json
import math
import os
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import click

from steepest import progress
from steepest.text import cut, safe

MOST_WIDTH = 110


def width() -> int:
    columns = shutil.get_terminal_size((MOST_WIDTH, 24)).columns if sys.stdout.isatty() else MOST_WIDTH
    return max(40, min(columns, MOST_WIDTH))


def heading(text: str) -> list[str]:
    return ["", click.style(safe(text), bold=True)]


def paragraph(text: str, colour: str | None = None) -> list[str]:
    lines = textwrap.wrap(safe(text), width() - 2, break_long_words=False, break_on_hyphens=False)
    return [click.style(f"  {line}", fg=colour) if colour else f"  {line}" for line in lines]


def grid(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "<", most: int = 48) -> list[str]:
    """A `Grid` as aligned columns. Cells are cut to `most`, but the last may wrap."""
    align = align.ljust(len(header), ">")
    table = [[cut(safe(cell), most) for cell in row[:-1]] + [safe(row[-1])] for row in (header, *rows)]
    widths = [max(map(_cells, column)) for column in zip(*table, strict=True)]
    room = max(width() - sum(widths[:-1]) - 2 * len(widths), 30)
    lines = []
    for *cells, last in table:
        for piece in textwrap.wrap(last, room) if align[-1] == "<" and len(last) > room else [last]:
            lines.append(("  " + "  ".join(map(_padded, (*cells, piece), widths, align))).rstrip())
            cells = [""] * len(cells)
    return [click.style(lines[0], dim=True), *lines[1:]]


def _cells(text: str) -> int:
    """How much of a line the text takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _padded(text: str, size: int, side: str) -> str:
    padding = " " * (size - _cells(text))
    return text + padding if side == "<" else padding + text


def curve(values: Sequence[float], name: str = "loss", first_epoch: int = 0, height: int = 8) -> list[str]:
    """Values against epoch, on a log scale if they span more than a hundredfold."""
    finite = [value for value in values if math.isfinite(value)]
    if len(finite) < 2:
        return []
    low, high = min(finite), max(finite)
    logarithmic = low > 0 and high > 100 * low
    heights = [math.log(value) for value in finite] if logarithmic else finite
    floor, span = min(heights), max(heights) - min(heights) or 1.0
    columns = min(60, width() - 20)
    rows = [[" "] * columns for _ in range(height)]
    marks = '_-"' if not _can_print("▁─▔") else "▁─▔"
    for column in range(columns):
        epoch, part = divmod(column * (len(heights) - 1) / (columns - 1), 1)
        value = heights[int(epoch)] * (1 - part) + heights[math.ceil(epoch + part)] * part
        row, third = divmod(round(min(max((value - floor) / span, 0), 1) * (3 * height - 1)), 3)
        rows[height - 1 - row][column] = marks[third]
    labels = [f"{high:.4g}", *[""] * (height - 2), f"{low:.4g}"]
    labels[height // 2 - 1] = name
    last = f"epoch {first_epoch + len(finite) - 1:,}"
    drawn = (click.style("".join(row).rstrip(), fg="cyan") for row in rows)
    return [
        *(f"  {label:>10} |{row}" for label, row in zip(labels, drawn, strict=True)),
        f"  {'':>10} +{'-' * columns}",
        f"  {'':>10}  {first_epoch}{'(log scale)' * logarithmic:^{columns - 1 - len(last)}}{last}",
    ]


def bar(share: float, size: int = 12) -> str:
    return ("■" if _can_print("■") else "#") * round(size * share)


def _can_print(text: str) -> bool:
    return b"?" not in text.encode(sys.stdout.encoding or "ascii", "replace")


def show(result: list[str] | dict[str, Any]) -> None:
    """Lines for people, or one JSON object."""
    progress.clear()
    text = json.dumps(result, indent=2, allow_nan=False) if isinstance(result, dict) else "\n".join(result).strip("\n")
    click.echo(text if _can_print("²") else text.replace("R²", "R2"), color=_colour())


def _colour() -> bool | None:
    """None leaves it to Click, which colours terminals only."""
    return False if os.environ.get("NO_COLOR") else None


def say(text: str, prefix: str = "", colour: str | None = None) -> None:
    """A message on standard error."""
    progress.clear()
    opening = click.style(f"{prefix}: ", fg=colour, bold=True) if prefix else ""
    click.echo(opening + safe(text), err=True, color=_colour())
