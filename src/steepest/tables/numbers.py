"""Numbers as people write them: `1,234.5`, `1.234,5`, `$ 12`, `58%`, `(300)`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables.cells import PADDING, bare

_SIGNS = "$€£¥₹₩₽₺₪₫₱₦฿¢"
_CODES = "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl|kr|zł|kč|(?:r|us|c|ca|a|au|nz|hk)\\$"
_DECORATION = f"{_SIGNS}{PADDING}()+-−–%abcdefghijklmnopqrstuvwxyzłč"
_SPACES = " \u00a0\u2009\u202f"
_GROUPERS = f"{_SPACES}'’"


def _pattern(mark: str, grouper: str) -> str:
    """A pattern for lower-case cells that both Python's and Polars' engines accept."""
    gap, sign, money = f"[{_SPACES}]*", "[-+−–]", f"(?:[{_SIGNS}]|{_CODES})"
    grouped = f"[1-9][0-9]{{0,2}}(?:[{grouper}][0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:[{_GROUPERS}][0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if grouper == "," else ""
    plain = f"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+−]?[0-9]+)?"
    digits = f"(?:(?:{grouped}{lakhs})(?:[{mark}][0-9]*)?|{plain})"
    after = f"(?:{gap}(?:%|{money}))?"
    before = f"(?:{money}{gap})?"
    signed = f"(?:{sign}{gap}{before}|{before}{sign}?){digits}{after}"
    return f"^(?:{signed}|{before}\\({gap}{before}{digits}{after}{gap}\\){after}|{before}{digits}-)$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
PLAIN = {mark: re.compile(rf" *[-+]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?") for mark in ".,"}


class Spelling(NamedTuple):
    """For each cell, whether it is a number with a decimal point, and whether with a decimal comma."""

    point: Array
    comma: Array
    marked: Array  # it holds a point or a comma

    @staticmethod
    def of(cells: pl.Series) -> "Spelling":
        """`cells` are in lower case and have no padding."""
        point = cells.str.contains(PATTERNS["."]).to_numpy()
        marked = cells.str.contains("[.,]").to_numpy()
        return Spelling(point, cells.str.contains(PATTERNS[","]).to_numpy() if marked.any() else point, marked)


def parse(cells: pl.Series, mark: str) -> Array:
    """Each cell's number, or NaN. `mark` settles the cells that could have either decimal mark."""
    cells = bare(cells)
    values = np.full(len(cells), np.nan)
    if mark == ".":
        values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    for choice in (mark, "," if mark == "." else "."):
        left = np.flatnonzero(np.isnan(values))
        if not len(left):
            break
        rest = cells.gather(left).str.to_lowercase()
        fits = rest.str.contains(PATTERNS[choice])
        if fits.any():
            values[left[fits.to_numpy()]] = _values(rest.filter(fits), choice)
    values[np.isinf(values)] = np.nan
    return values


def _values(cells: pl.Series, mark: str) -> Array:
    swaps = dict.fromkeys(_GROUPERS + ".,", "") | {mark: ".", "−": "-"}
    digits = cells.str.strip_chars(_DECORATION).str.replace_many(list(swaps), list(swaps.values()))
    size = digits.cast(pl.Float64).to_numpy()
    return np.where(cells.str.contains("^[^0-9]*[-−–(]|-$").to_numpy(), -size, size)


def unit_of(cell: str) -> str:
    """The unit after a number: "kg" for 12 kg."""
    found = re.fullmatch(r"[-+]?[0-9][0-9.,]*\s?([^\W\d_](?:[^\W\d_]|[/²³]){1,9}|[ghklmsvw]|°[cf]?)", cell.lower())
    return found[1] if found and not marks_of(cell) else ""


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    return bare(cells).str.to_lowercase().str.strip_suffix(unit).str.strip_chars(PADDING)


def marks_of(cell: str) -> str:
    """The decimal marks under which one cell is a number."""
    if PLAIN["."].fullmatch(cell) and ("." not in cell or cell[-4:-3] != "."):
        return "." if "." in cell else ".,"
    cell = cell.strip(PADDING).lower()
    if len(cell) > 60 or not re.search("[0-9]", cell):
        return ""
    return "".join(mark for mark, pattern in PATTERNS.items() if re.match(pattern, cell))


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell of a column of numbers needs."""
    found = set(map(marks_of, cells))
    return set() if "" in found else found - {".,"}
