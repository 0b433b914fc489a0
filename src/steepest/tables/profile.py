"""What a column's cells look like: counts that merge, from which the whole column decides its kind."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from steepest.kernels.block import Array
from steepest.tables import cells, dates, numbers
from steepest.tables.batch import Column, Numbers, Words

MOST_STRAYS = 20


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
    variety: int = 0  # the most different numbers or dates among one batch's words
    strays: tuple[str, ...] = ()  # the first few keys that are neither numbers nor dates
    example: str = ""  # a cell that can be read in two ways

    def __add__(self, other: "Profile") -> "Profile":
        total = Profile(*(getattr(self, name) + getattr(other, name) for name in _COUNTS))
        total.variety = max(self.variety, other.variety)
        total.strays = tuple(dict.fromkeys(self.strays + other.strays))[: MOST_STRAYS + 1]
        total.example = self.example or other.example
        return total

    @staticmethod
    def of(column: Column, missing: Sequence[str]) -> "Profile":
        """`missing` holds the keys of the user's own spellings of a gap."""
        if isinstance(column, Words):
            return _of_words(column, missing)
        return _of_numbers(column)


_COUNTS = [field.name for field in fields(Profile)][:-3]


def _of_numbers(column: Numbers) -> Profile:
    count = len(column.values) - column.gaps
    if column.form == "date":
        return Profile(count, count, day_first=count, month_first=count)
    return (
        Profile(count, count, times=count) if column.form == "time" else Profile(count, count, count, count)
    )


def _of_words(column: Words, missing: Sequence[str]) -> Profile:
    counts, keys = column.counts(), column.keys
    filled = ~keys.is_in([*cells.NUMBER_GAPS, *missing]).to_numpy()
    profile = Profile(int(counts[(keys != "").to_numpy()].sum()), int(counts[filled].sum()))
    known = np.zeros(len(keys), bool)
    places = np.flatnonzero(filled & keys.str.contains("[0-9]").to_numpy())
    if len(places):
        texts = column.values.gather(places).str.strip_chars(cells.PADDING)
        known[places] = is_number = _count_numbers(profile, texts, counts[places])
        if not is_number.all():
            places = places[~is_number]
            known[places] = _count_dates(profile, texts.filter(~is_number), counts[places])
    profile.variety = int(known.sum())
    profile.strays = tuple(keys.gather(np.flatnonzero(filled & ~known)[: 5 * MOST_STRAYS]).sort())
    profile.strays = tuple(dict.fromkeys(profile.strays))[: MOST_STRAYS + 1]
    return profile


def _count_numbers(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    point, comma, marked = numbers.Spelling.of(texts.str.to_lowercase())
    is_number: Array = point | comma
    if not is_number.any():
        return is_number
    profile.numbers = int(counts[is_number].sum())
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
