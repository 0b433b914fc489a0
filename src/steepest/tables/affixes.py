"""A number with something attached: `74 bhp`, `<0.5`, `12*`, `1.2M`, `300 DR`, `1h 20m`.

Every such cell is a number, a word and some marks. Words of one known family are converted to a common unit. Any other
word or mark is an affix, which a model takes as a category with a slope of its own.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import polars as pl

from steepest.tables import numbers

MOST_AFFIXES = 24  # in one column: with more, they are no units or flags
_MARKS = "<>≤≥~≈=*#+†‡!?"
_LIMITS = r"(?:less|more) than|under|over|up to|about|approx\.?|ca\."
START = rf"(?i)^(?:{_LIMITS}|{numbers.CURRENCIES}|pt?|[^a-z])*[0-9]"
_CELL = (
    rf"^([{_MARKS.replace('#', '').replace('+', '')}]{{1,2}}|{_LIMITS})? ?(.{{0,40}}[0-9](?: ?%|\))?)\s*"
    rf"([^0-9\s{_MARKS}]{{0,12}}(?: [^0-9\s{_MARKS}]{{1,6}})?) ?([{_MARKS}]{{0,3}})$"
)


def _family(**sizes: float) -> dict[str, float]:
    return {word: size for words, size in sizes.items() for word in words.split("_")}


_MAGNITUDES = _family(k_thousand=1e3, lac_lacs_lakh_lakhs=1e5, m_mn_mio_million=1e6, cr_crore=1e7, b_bn_billion=1e9)
_SIGNS = _family(cr=1, dr=-1)
_SECONDS = _family(ms=1e-3, s_sec_secs_second_seconds=1, min_m_mins_minute_minutes=60, h_hr_hrs_hour_hours=3600)
_SECONDS |= _family(d_day_days=86_400, week_weeks=604_800, month_months=2_629_800, year_years_yr_yrs=31_557_600)
PAIR = "m:s"  # the word of a clock with two parts, which are hours and minutes unless others have three
_SECONDS[PAIR] = 60
_RAISED = {"m2": "m²", "m3": "m³", "ft2": "ft²", "/100k": "/¹⁰⁰k"}  # digits that belong to a unit
_INCHES = {"in": 1.0, '"': 1.0, "inches": 1.0, "ft": 12.0, "'": 12.0, "feet": 12.0}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+|['\"]),? ?"
_CLOCK = r"([0-9]+):([0-5][0-9])(?::([0-5][0-9]))?(\.[0-9]+)?"
_SHORT = r"([0-9]+ ?['h] ?[0-9]{1,2})"  # as 5'11 and 1h30 leave out their last unit
_COMPOUND = rf"^-?(?:pt?(?:[0-9.]+[a-z]+)+|(?:{_PART}){{2,}}|{_SHORT}|(?:{_PART})?\+?{_CLOCK})$"
# What tells millions from metres: a capital, or money.
MILLIONS = r"[0-9][MB]\b|[$€£].*[0-9] ?[mbMB]\b"


class Affixed(NamedTuple):
    """Each cell's parts. They are empty where it has no number."""

    numbers: pl.Series
    words: pl.Series
    marks: pl.Series

    @staticmethod
    def of(cells: pl.Series) -> "Affixed":
        """`cells` are in lower case and have no padding."""
        if len(compound := cells.str.contains(_COMPOUND).arg_true()):
            cells = cells.clone().scatter(compound, list(map(_added_up, cells.gather(compound))))
        cells = cells.str.replace_many(list(_RAISED), list(_RAISED.values()))
        before, numbers, words, after = (own.fill_null("") for own in cells.str.extract_groups(_CELL).struct.unnest())
        return Affixed(numbers, words.str.strip_suffix("."), before + after)


def _added_up(cell: str) -> str:
    """A duration or a height in several units, in the smallest of them."""
    if pair := re.fullmatch(r"(-?)([0-9]+):([0-9]{2})", cell):
        return f"{pair[1]}{60 * int(pair[2]) + int(pair[3])} {PAIR}"
    last = ("min" if "h" in cell else "in") if re.fullmatch(f"-?{_SHORT}", cell) else ""
    parts = re.findall(_PART, re.sub(_CLOCK, "", cell.replace("dt", "d")) + last)
    if clock := re.search(_CLOCK, cell):
        first, second, third, fraction = clock.groups("")
        units = ("h", "min", "s") if third else ("min", "s") if fraction else ("h", "min")
        parts += [*zip([*filter(None, (first, second, third))], units, strict=True), ("0" + fraction, "s")]
    for family in (_SECONDS, _INCHES):
        if parts and all(word in family for _, word in parts):
            sizes = [float(number) * family[word] for number, word in parts]
            sizes[0] *= -1 if cell[0] == "-" and "+" in cell else 1  # as pandas writes a negative duration
            least = min(family[word] for _, word in parts)
            total = sum(sizes) / least * (-1 if cell[0] == "-" and "+" not in cell else 1)
            return f"{numbers.spelled(total)} {next(word for word in family if family[word] == least)}"
    return cell


def factors(words: Mapping[str, int], millions: bool) -> dict[str, float]:
    """What converts the words of a column to one unit, if they are all of one family. `words` counts "" too.

    Lone letters beside bare numbers are more often flags or metres, so they need further evidence.
    """
    named, is_bare = set(words) - {""}, words.get("", 0) > sum(words.values()) / 10
    if "dr" in named and named <= set(_SIGNS):
        return _SIGNS
    is_plain = millions or named - {"m", "b", "cr"} or (len(named) > 1 and not is_bare)
    if named and named <= set(_MAGNITUDES) and is_plain:
        return _in_least(_MAGNITUDES, named) if len(words) == 1 else _MAGNITUDES
    for family in (_SECONDS | {PAIR: 1} if "s" in named else _SECONDS, _INCHES):
        if named <= set(family) and named not in (set(), {"m"}) and not is_bare:
            return _in_least(family, named)
    return {}


def _in_least(family: Mapping[str, float], words: Collection[str]) -> dict[str, float]:
    least = min(family[word] for word in words)
    return {word: size / least for word, size in family.items()}


def is_unit(word: str) -> bool:
    """Whether it is a known one, and so no mere flag."""
    return word in _MAGNITUDES or word in _SIGNS or (len(word) > 1 and word in _SECONDS)


def name_of(word: str, marks: str, plain: Collection[str]) -> str:
    """A cell's affix, or "" for none. The `plain` words are the column's unit and those that convert to it."""
    return f"{marks} {'' if word in plain else word}".strip()
