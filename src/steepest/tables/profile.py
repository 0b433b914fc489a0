"""What a column's cells look like: counts that merge, from which the whole column decides its kind."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables import affixes, cells, dates, numbers, sentinels, zones
from steepest.tables.affixes import Affixed
from steepest.tables.batch import Column, Numbers, Words

MOST_STRAYS = 20
_TRIED, _AFFIXED = 300, 0.1  # cells, and the share of them that must be numbers with an affix
_CLOCK, _FEW_CLOCKS = "^(?:[01][0-9]|2[0-4])[0-5][0-9]$", 24  # 0930 in a timetable is no code
_MOST_LISTS = 5000  # different cells among which lists of ticked boxes are sought


@dataclass(slots=True, eq=False)
class Profile:
    """Counts of cells. No spelling of "missing" counts anywhere but in `written`."""

    written: int = 0  # anything but an empty cell
    filled: int = 0
    numbers: int = 0
    ready: int = 0  # numbers that did not arrive as words
    suspects: int = 0  # batches that may hold a gap in disguise
    point: int = 0  # numbers that need a decimal point: 1.5, 1,234,567
    comma: int = 0  # and a decimal comma
    either_point: int = 0  # 1.234
    either_comma: int = 0  # 1,234
    percents: int = 0
    millions: int = 0  # numbers whose M or B surely is a magnitude
    codes: int = 0  # whole numbers with a leading zero, or too long for a float
    ticked: int = 0  # lists such as 1,3
    dates: int = 0
    day_first: int = 0  # those that are dates if the day comes first
    month_first: int = 0
    either_order: int = 0  # dates that are another date in the other order
    times: int = 0
    pairs: int = 0  # those that have only two parts
    serials: int = 0  # numbers that could stand for dates, in a column named like one
    declared: int = 0  # cells whose type is a category
    variety: int = 0  # the most different numbers or dates among one batch's words
    strays: tuple[str, ...] = ()  # the first few keys that are neither numbers nor dates
    symbols: tuple[str, ...] = ()  # the same for gaps such as ":"
    example: str = ""  # a cell that can be read in two ways
    affixed: Mapping[tuple[str, str], int] = field(default_factory=dict)  # numbers, by their word and marks
    widths: Mapping[int, int] = field(default_factory=dict)  # whole numbers among words, by their digits
    years: Mapping[int, int] = field(default_factory=dict)  # dates, by a year of two digits
    zones: Mapping[str, int] = field(default_factory=dict)  # dates, by each zone that they could be in

    @property
    def is_plain(self) -> bool:
        return self.written == self.ready and not self.serials + self.declared

    def __add__(self, other: "Profile") -> "Profile":
        if self.is_plain and other.is_plain:
            return _plain(self.ready + other.ready, bool(self.suspects or other.suspects))
        total = Profile(*map(operator.add, _counts(self), _counts(other)))
        total.variety, total.example = max(self.variety, other.variety), self.example or other.example
        for name in ("strays", "symbols"):
            keys = dict.fromkeys(getattr(self, name) + getattr(other, name))
            setattr(total, name, tuple(keys)[: MOST_STRAYS + 1])
        for name in ("affixed", "widths", "years", "zones"):
            setattr(total, name, Counter(getattr(self, name)) + Counter(getattr(other, name)))
        return total

    @staticmethod
    def of(name: str, column: Column, missing: Sequence[str]) -> "Profile":
        """`missing` holds the keys of the user's own spellings of a gap."""
        profile = _of_words(column, missing) if isinstance(column, Words) else _of_numbers(column)
        if profile.numbers and dates.is_named_date(name):
            values = numbers.parse(column.values, ".") if isinstance(column, Words) else column.values
            return replace(profile, serials=profile.numbers * dates.are_plausible(values))
        return profile


_counts = operator.attrgetter(*takewhile(lambda name: name != "variety", (own.name for own in fields(Profile))))


def _of_numbers(column: Numbers) -> Profile:
    count = len(column.values) - column.gaps
    suspects = count and column.form != "time" and sentinels.may_hide(column.values, column.extent(), column.form)
    if column.form == "date":
        found = {column.zone: count} if column.zone else {}
        return Profile(count, count, 0, 0, suspects, dates=count, day_first=count, month_first=count, zones=found)
    return Profile(count, count, times=count) if column.form == "time" else _plain(count, bool(suspects))


@lru_cache(maxsize=4096)
def _plain(count: int, is_suspect: bool) -> Profile:
    """Columns of nothing but numbers share theirs, so that a wide table's are judged once."""
    return Profile(count, count, count, count, is_suspect)


def _of_words(column: Words, missing: Sequence[str]) -> Profile:
    profile, counts = Profile(), column.counts()
    known = column.values.str.contains(numbers.MAYBE).to_numpy(writable=True)
    if missing:
        known &= ~cells.among(column.keys, missing)
    places = np.flatnonzero(known)
    texts = cells.bare(column.values.gather(places))
    for count in (_count_plain, _count_dates, _count_affixed):
        if len(places):
            known[places] = found = count(profile, texts, counts[places])
            places, texts = places[~found], texts.filter(~found)
    others = np.flatnonzero(~known)
    keys = column.keys_at(others)
    gaps = cells.among(keys, (*cells.NUMBER_GAPS, *missing))
    symbols = keys.str.contains(cells.SYMBOLS).to_numpy()
    profile.written = len(column.codes) - int(counts[others][cells.among(keys, [""])].sum())
    profile.filled = len(column.codes) - int(counts[others][gaps | symbols].sum())
    profile.variety = len(known) - len(others)
    profile.strays, profile.symbols = (
        tuple(sorted({keys[place] for place in np.flatnonzero(own)[: 5 * MOST_STRAYS].tolist()}))[: MOST_STRAYS + 1]
        for own in (~gaps & ~symbols, symbols)
    )
    return profile


def _tally(values: Array, counts: Array) -> dict[Any, int]:
    found, places = np.unique(values, return_inverse=True)
    return dict(zip(found.tolist(), np.bincount(places, counts).astype(np.int64).tolist(), strict=True))


def _count_plain(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    is_number = _count_numbers(profile, texts.str.to_lowercase(), counts)
    if is_number.any() and (whole := texts.str.contains("^[0-9]+$").to_numpy()).any():
        widths = texts.str.len_bytes().to_numpy()
        profile.widths = _tally(np.minimum(widths[whole], numbers.LONG), counts[whole])
        is_code = (widths >= numbers.LONG) | ((widths > 1) & texts.str.starts_with("0").to_numpy())
        if is_code.any() and not (len(texts) > _FEW_CLOCKS and texts.filter(whole).str.contains(_CLOCK).all()):
            profile.codes = int(counts[whole & is_code].sum())
    if profile.comma and len(texts) <= _MOST_LISTS and numbers.are_ticked(texts.to_list()):
        profile.ticked = profile.comma
    return is_number


def _count_numbers(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    point, comma, marked = numbers.Spelling.of(texts)
    is_number: Array = point | comma
    if not is_number.any():
        return is_number
    profile.numbers += int(counts[is_number].sum())
    profile.point += int(counts[point & ~comma].sum())
    profile.comma += int(counts[comma & ~point].sum())
    profile.percents += int(counts[is_number & texts.str.contains("%", literal=True).to_numpy()].sum())
    if (either := point & comma & marked).any():
        has_comma = texts.str.contains(",", literal=True).to_numpy()
        profile.either_comma += int(counts[either & has_comma].sum())
        profile.either_point += int(counts[either & ~has_comma].sum())
        profile.example = texts[int(either.argmax())]
    if (suspect := texts.str.contains(sentinels.SPELT)).any():
        few = texts.filter(suspect).append(texts.gather_every(1 + len(texts) // sentinels.SAMPLED))
        marks = "." if profile.point else "," if profile.comma else ".,"
        profile.suspects |= any(_may_hide(numbers.parse(few, mark), "number") for mark in marks)
    return is_number


def _may_hide(values: Array, form: str) -> bool:
    return sentinels.may_hide(values, (np.fmin.reduce(values), np.fmax.reduce(values)), form)


def _count_affixed(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    # Taking cells apart is slow, so a few of many must first show that it is worth it.
    step = len(texts) // _TRIED
    is_tried = step < 4 or _count_affixed(Profile(), texts.gather_every(step), counts[::step]).mean() > _AFFIXED
    if not (is_tried and texts.str.contains(affixes.START).any()):
        return np.zeros(len(texts), bool)
    cores, words, marks = Affixed.of(texts.str.to_lowercase())
    kinds = Words.coded(words + "\n" + marks)
    if len(kinds.values) > affixes.MOST_AFFIXES + 1:
        return np.zeros(len(texts), bool)
    is_number = _count_numbers(profile, cores.zip_with(words + marks != "", texts), counts)
    found = _tally(kinds.codes[is_number], counts[is_number])
    profile.affixed = {tuple(kinds.values[code].split("\n")): count for code, count in found.items()}
    profile.millions = texts.str.contains(affixes.MILLIONS).any()
    return is_number


def _count_dates(profile: Profile, texts: pl.Series, counts: Array) -> Array:
    if not texts.str.contains(f"(?i){dates.LIKELY}|{dates.TIME}").any():
        return np.zeros(len(texts), bool)
    by_day = by_month = dates.parse(texts, day_first=True)
    if texts.str.contains(r"(?:^|\s)[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]").any():
        by_month = dates.parse(texts, day_first=False)
    if (is_time := texts.str.contains(f"(?i){dates.TIME}").to_numpy()).any():
        is_time = dates.parse_times(texts) <= dates.DAY  # any longer is a duration
    is_date = ~np.isnan(seconds := np.fmin(by_day, by_month))
    profile.dates, profile.times = int(counts[is_date].sum()), int(counts[is_time].sum())
    if profile.times:
        profile.pairs = int(counts[is_time & texts.str.contains("^[0-9]+:[0-9]+$").to_numpy()].sum())
    profile.day_first = int(counts[~np.isnan(by_day)].sum())
    profile.month_first = int(counts[~np.isnan(by_month)].sum())
    if (either := np.abs(by_day - by_month) > 0).any():
        profile.either_order = int(counts[either].sum())
        profile.example = texts[int(either.argmax())]
    if profile.dates:
        profile.suspects |= _may_hide(seconds, "date")
        short = is_date & ~texts.str.contains("^[^:]*[0-9]{4}| [0-9]{4}$").to_numpy()
        profile.years = _tally(
            (seconds[short].astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970) % 100, counts[short]
        )
        if texts.str.contains(zones.WRITTEN).any():
            zoned = is_date & ~np.isnan(offsets := zones.written(texts))
            profile.zones = zones.agreeing(seconds[zoned], offsets[zoned], counts[zoned])
    return np.asarray(is_time | is_date)
