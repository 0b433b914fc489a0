"""What a column's cells look like: counts that merge, from which the whole column decides its kind."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables import cells, dates, numbers
from steepest.tables.batch import Column, Numbers, Words

MOST_STRAYS = 20
_NO_UNIT = frozenset([""])


@dataclass(slots=True)
class Profile:
    """Counts of cells. No spelling of "missing" counts anywhere but in `written`."""

    written: int = 0  # anything but an empty cell
    filled: int = 0
    numbers: int = 0
    ready: int = 0  # numbers that did not arrive as words
    point: int = 0  # numbers that need a decimal point: 1.5, 1,234,567
    comma: int = 0  # and a decimal comma
    either_point: int = 0  # 1.234
    either_comma: int = 0  # 1,234
    percents: int = 0
    day_first: int = 0  # dates, if the day comes first
    month_first: int = 0
    either_order: int = 0  # dates that are another date in the other order
    times: int = 0
    serials: int = 0  # numbers that could stand for dates, in a column named like one
    declared: int = 0  # cells whose type is a category
    variety: int = 0  # the most different numbers or dates among one batch's words
    strays: tuple[str, ...] = ()  # the first few keys that are neither numbers nor dates
    units: frozenset[str] = frozenset()  # that follow all of a batch's numbers; "" for none
    example: str = ""  # a cell that can be read in two ways

    def __add__(self, other: "Profile") -> "Profile":
        total = Profile(*(getattr(self, name) + getattr(other, name) for name in _COUNTS))
        total.variety = max(self.variety, other.variety)
        total.strays = tuple(dict.fromkeys(self.strays + other.strays))[: MOST_STRAYS + 1]
        total.units = self.units | other.units
        total.example = self.example or other.example
        return total

    @staticmethod
    def of(name: str, column: Column, missing: Sequence[str]) -> "Profile":
        """`missing` holds the keys of the user's own spellings of a gap."""
        profile = _of_words(column, missing) if isinstance(column, Words) else _of_numbers(column)
        if profile.numbers and dates.is_named_date(name):
            values = numbers.parse(column.values, ".") if isinstance(column, Words) else column.values
            profile.serials = profile.numbers * dates.are_plausible(values)
        return profile


_COUNTS = [field.name for field in fields(Profile)][:-4]


def _of_numbers(column: Numbers) -> Profile:
    count = len(column.values) - column.gaps
    if column.form == "date":
        return Profile(count, count, day_first=count, month_first=count)
    if column.form == "time":
        return Profile(count, count, times=count)
    return Profile(count, count, count, count, units=_NO_UNIT if count else frozenset())


def _of_words(column: Words, missing: Sequence[str]) -> Profile:
    profile, counts = Profile(), column.counts()
    known = column.values.str.contains("[0-9０-９]").to_numpy(writable=True)
    if missing:
        known &= ~cells.among(column.keys, missing)
    if len(places := np.flatnonzero(known)):
        texts = cells.bare(column.values.gather(places))
        known[places] = is_number = _count_numbers(profile, texts, counts[places])
        if not is_number.all():
            places = places[~is_number]
            known[places] = _count_dates(profile, texts.filter(~is_number), counts[places])
    others = np.flatnonzero(~known)
    keys = column.keys_at(others)
    gaps = cells.among(keys, (*cells.NUMBER_GAPS, *missing))
    profile.written = len(column.codes) - int(counts[others][cells.among(keys, [""])].sum())
    profile.filled = len(column.codes) - int(counts[others][gaps].sum())
    profile.variety = len(known) - len(others)
    strays = {keys[place] for place in np.flatnonzero(~gaps)[: 5 * MOST_STRAYS].tolist()}
    profile.strays = tuple(sorted(strays))[: MOST_STRAYS + 1]
    return profile


def _count_numbers(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    texts, unit = texts.str.to_lowercase(), numbers.unit_of(texts[0])
    if unit and texts.str.ends_with(unit).all():
        texts = numbers.without_unit(texts, unit)
    else:
        unit = ""
    point, comma, marked = numbers.Spelling.of(texts)
    is_number: Array = point | comma
    if not is_number.any():
        return is_number
    profile.numbers, profile.units = int(counts[is_number].sum()), frozenset([unit])
    profile.point = int(counts[point & ~comma].sum())
    profile.comma = int(counts[comma & ~point].sum())
    profile.percents = int(counts[is_number & texts.str.contains("%", literal=True).to_numpy()].sum())
    if (either := point & comma & marked).any():
        has_comma = texts.str.contains(",", literal=True).to_numpy()
        profile.either_comma = int(counts[either & has_comma].sum())
        profile.either_point = int(counts[either & ~has_comma].sum())
        profile.example = texts[int(either.argmax())]
    return is_number


def _count_dates(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    if not texts.str.contains(f"(?i){dates.LIKELY}|{dates.TIME}").any():
        return np.zeros(len(texts), bool)
    by_day = by_month = dates.parse(texts, day_first=True)
    if texts.str.contains(r"(?:^|\s)[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]").any():
        by_month = dates.parse(texts, day_first=False)
    is_time = texts.str.contains(f"(?i){dates.TIME}").to_numpy()
    profile.day_first = int(counts[~np.isnan(by_day)].sum())
    profile.month_first = int(counts[~np.isnan(by_month)].sum())
    profile.times = int(counts[is_time].sum())
    if (either := np.abs(by_day - by_month) > 0).any():
        profile.either_order = int(counts[either].sum())
        profile.example = texts[int(either.argmax())]
    return np.asarray(is_time | ~np.isnan(by_day) | ~np.isnan(by_month))
