"""Numbers as people write them: `1,234.5`, `1.234,5`, `$ 12`, `58%`, `(300)`."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables.cells import PADDING, bare

_SIGNS = "$€£¥₹₩₽₺₪₫₱₦฿¢"
CURRENCIES = "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl|rs\\.?|kr|zł|kč|(?:r|us|c|ca|a|au|nz|hk)\\$"
_DECORATION = f"{_SIGNS}{PADDING}()+-−–%abcdefghijklmnopqrstuvwxyzłč"
_SPACES = " \u00a0\u2009\u202f"
_GROUPERS = f"{_SPACES}'’"


def _pattern(mark: str, grouper: str) -> str:
    """A pattern for lower-case cells that both Python's and Polars' engines accept."""
    gap, sign, money = f"[{_SPACES}]*", "[-+−–]", f"(?:[{_SIGNS}]|{CURRENCIES})"
    grouped = f"[1-9][0-9]{{0,2}}(?:[{grouper}][0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:[{_GROUPERS}][0-9]{{3}})+"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if grouper == "," else ""
    plain = f"(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+−]?[0-9]+)?"
    digits = f"(?:(?:{grouped}{lakhs})(?:[{mark}][0-9]*)?|{plain})"
    after = f"(?:{gap}(?:%|{money}))?"
    before = f"(?:{money}{gap})?"
    signed = f"(?:{sign}{gap}{before}|{before}{sign}?){digits}{after}"
    bracketed = f"{before}\\({gap}{before}{digits}{after}{gap}\\){after}"
    return f"^(?:{signed}|{bracketed}|{before}{digits}-|{money}{gap}{sign}|{sign}{gap}{money})$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
MAYBE = f"[0-9０-９{_SIGNS}]"  # what any number holds
EITHER = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"  # a float's own text that has two meanings
LONG = 16  # digits from which whole numbers do not fit a float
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
    digits = cells.str.replace("rs.", "", literal=True).str.strip_chars(_DECORATION)
    # Accountants write a dash for zero.
    size = digits.str.replace_many(list(swaps), list(swaps.values())).replace("", "0").cast(pl.Float64).to_numpy()
    return np.where(cells.str.contains("^[^0-9]*[-−–(]|-$").to_numpy(), 0 - size, size)


def marks_of(cell: str) -> str:
    """The decimal marks under which one cell is a number."""
    if PLAIN["."].fullmatch(cell) and ("." not in cell or cell[-4:-3] != "."):
        return "." if "." in cell else ".,"
    cell = cell.strip(PADDING).lower()
    if len(cell) > 60 or not re.search(MAYBE, cell):
        return ""
    return "".join(mark for mark, pattern in PATTERNS.items() if re.match(pattern, cell))


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell of a column of numbers needs."""
    found = set(map(marks_of, cells := set(cells)))
    return set() if "" in found or are_ticked(cells) else found - {".,"}


def are_ticked(cells: Collection[str]) -> bool:
    """Whether these different cells list the boxes that were ticked, such as 1, 2, `1,2` and `1,3`."""
    if not any("," in cell for cell in cells) or not all(re.fullmatch(r"\d\d?(, ?\d\d?)*", cell) for cell in cells):
        return False
    lists = [list(map(int, cell.split(","))) for cell in cells]
    several, alone = [own for own in lists if own[1:]], {own[0] for own in lists if not own[1:]}
    if any(own != sorted(set(own)) for own in several):
        return False
    could_be_decimals = all(own[1] == 5 for own in several) or len({own[0] for own in several}) == 1
    return any(own[2:] for own in several) or (not could_be_decimals and set().union(*several) <= alone)


def spelled(value: float) -> str:
    """A stored number as text that is that number under either decimal mark: 1.125 could be over a thousand."""
    text = repr(float(value)).removesuffix(".0")
    return text + "0" * bool(re.match(EITHER, text))
