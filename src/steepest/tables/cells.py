"""How cells spell "missing", "true" and the same category."""

from collections.abc import Sequence

import polars as pl

PADDING = " \t\r\n\u00a0\u2007\u2009\u202f\u3000\u200b\ufeff"
_SPREADSHEET_ERRORS = ("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
GAPS = ("", "?", "n/a", "nan", "-nan", "nat", "null", "(null)", "<na>", "\\n", *_SPREADSHEET_ERRORS)
# Among numbers and dates these are gaps too. In a category they may mean something, so they stay levels.
NUMBER_GAPS = (
    *GAPS,
    *("na", "n.a.", "n.a", "none", "nil", "missing", "unknown", "undefined", "not available", "no data"),
    *("nd", "n.d.", "n/d", "(blank)", "-", "--", "---", "–", "—", ".", "..", "...", "…", "*", "??"),
    *("inf", "-inf", "+inf", "infinity", "-infinity", "∞", "-∞", "0000-00-00", "0000-00-00 00:00:00"),
)
TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "ja", "oui"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "falsch", "faux", "falso", "nein", "non"), "false"),
}


def keys(cells: pl.Series) -> pl.Series:
    """One spelling for all the cells that mean one level: case, padding and a number's zeros are folded."""
    folded = cells.str.strip_chars(PADDING).str.to_lowercase()
    if folded.str.contains(r"\s\s|[^ -~]").any():
        folded = folded.str.normalize("NFC").str.replace_all(r"\s+", " ")
    padded = folded.str.contains(r"^[+-]?(?:0[0-9]+|[0-9]+\.(?:[0-9]*0)?|0[0-9]+\.[0-9]+)$|^\+[0-9]+$")
    if padded.any():
        bare = folded.str.replace(r"^\+?(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*[1-9])0*)?$", "${1}${2}${3}")
        folded = bare.zip_with(padded, folded)
    return folded


def keys_of(spellings: Sequence[str]) -> list[str]:
    return keys(pl.Series(spellings, dtype=pl.String)).to_list() if spellings else []


def is_truth(levels: Sequence[str]) -> bool:
    """Whether these keys are all spellings of true and false, and both occur."""
    return {TRUTHS.get(level) for level in levels} == {"true", "false"}
