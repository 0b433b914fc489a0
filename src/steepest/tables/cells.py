"""How cells spell "missing", "true" and the same category."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from steepest.native import Array

PADDING = "\0 \t\r\n\u00a0\u2007\u2009\u202f\u3000\u200b\ufeff"
_SPREADSHEET_ERRORS = ("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
GAPS = ("", "?", "n/a", "nan", "-nan", "nat", "null", "(null)", "<na>", "\\n", *_SPREADSHEET_ERRORS)
# Among numbers and dates these are gaps too. In a category they may mean something, so they stay levels.
NUMBER_GAPS = (
    *GAPS,
    *("na", "n.a.", "n.a", "none", "nil", "missing", "unknown", "undefined", "not available", "no data"),
    *("nd", "n.d.", "n/d", "(blank)", "-", "--", "---", "–", "—", ".", "..", "...", "…", "*", "??"),
    *("#spill!", "#calc!", "#field!", "#blocked!", "#unknown!", "#busy!", "#connect!", "#getting_data", "#error!"),
    *("inf", "-inf", "+inf", "infinity", "-infinity", "∞", "-∞", "0000-00-00", "0000-00-00 00:00:00"),
)
SYMBOLS = r"^[-–—:.*?_/\\# ]+$"  # so is a cell of nothing but these, unless it is all there is
_PADDED_NUMBER = r"^[+-]?(?:0[0-9]+|[0-9]+\.(?:[0-9]*0)?|0[0-9]+\.[0-9]+)$|^\+[0-9]+$"
TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "ja", "oui"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "falsch", "faux", "falso", "nein", "non"), "false"),
}


def bare(cells: pl.Series) -> pl.Series:
    """Cells that may be numbers or dates, without padding and with full-width digits made ordinary."""
    cells = cells.str.strip_chars(PADDING)
    if cells.str.contains("[０-９]").any():
        return cells.str.replace_many(list("０１２３４５６７８９．，－／：％￥"), list("0123456789.,-/:%¥"))
    return cells


def keys(cells: pl.Series) -> pl.Series:
    """One spelling for all the cells that mean one level: case, padding and a number's zeros are folded."""
    folded = cells.str.to_lowercase()
    if not folded.str.contains(rf"^ | $|  |[^ -~]|{_PADDED_NUMBER}").any():
        return folded
    folded = folded.str.strip_chars(PADDING)
    if folded.str.contains("  |[^ -~]").any():
        folded = folded.str.normalize("NFKC").str.replace_all(r"\s+", " ")
        folded = folded.str.replace_many(list("‘’“”–"), list("''\"\"-"))
    if (padded := folded.str.contains(_PADDED_NUMBER)).any():
        plain = folded.str.replace(r"^\+?(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*[1-9])0*)?$", "${1}${2}${3}")
        folded = plain.zip_with(padded, folded)
    return folded


def among(keys: pl.Series, spellings: Collection[str]) -> Array:
    if len(keys) > 500:
        return keys.is_in(list(spellings)).to_numpy(writable=True)
    wanted = set(spellings)
    return np.array([key in wanted for key in keys.to_list()], bool)


def keys_of(spellings: Sequence[str]) -> list[str]:
    return keys(pl.Series(spellings, dtype=pl.String)).to_list() if spellings else []


def is_truth(levels: Collection[str]) -> bool:
    """Whether these keys are spellings of true and false, and both occur. In f, n, y they are codes."""
    meanings = {TRUTHS.get(level) for level in levels if level not in NUMBER_GAPS}
    letters = {level for level in levels if len(level) == 1 and level.isalpha()}
    return meanings == {"true", "false"} and (letters <= {"y", "n"} or letters <= {"t", "f"})
