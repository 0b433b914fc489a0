"""How a column is read: what its user says, the decision that its whole profile leads to, and its values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.native import Array
from steepest.options.commands import CleanOptions, FormatOptions
from steepest.options.declaration import spelt
from steepest.tables import cells, dates, numbers
from steepest.tables.batch import Column, Form, Numbers, Words
from steepest.tables.names import split_names
from steepest.tables.profile import MOST_STRAYS, Profile
from steepest.text import listed, shown

STRAY_SHARE = 0.1  # of a column's cells may be words, and it is still a column of numbers or dates


class ReadOptions(FormatOptions):
    """Columns match whatever their case."""

    _: KW_ONLY
    expected: tuple[str, ...] = ()  # columns that the caller will ask for, which helps to find the header
    label: str | None = None  # checked against the header at once, not after a long read
    by_position: bool = False  # `expected` come from a table that had no header
    verbatim: tuple[str, ...] = ()  # columns to hold exactly as written
    sparse: bool | None = None  # whether a LIBSVM file stays sparse; by default its width decides

    @staticmethod
    def saved_as(options: FormatOptions, keep: Sequence[str] = (), **known: Any) -> "ReadOptions":
        """`keep` names columns to carry along as they were written."""
        given = {name: getattr(options, name) for name in FormatOptions.declared}
        return ReadOptions(**given | known, verbatim=(*keep, *split_names(keep)))

    def expecting(self, options: CleanOptions) -> "ReadOptions":
        """With help to find the header which holds these columns."""
        named = options.label, options.weight, options.split_by, options.group, *options.features, *options.ignore
        expected = tuple(str(name) for name in (*named, *self.kinds) if name is not None)
        return replace(self, expected=expected, label=None if options.label is None else str(options.label))

    @property
    def kinds(self) -> Mapping[str, str]:
        return self.kind or {}

    @cached_property
    def missing_keys(self) -> tuple[str, ...]:
        return tuple(cells.keys_of(list(self.missing)))

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the user gave one."""
        return {"point": ".", "comma": ",", None: None}[self.decimal]


class Reading(msgspec.Struct, frozen=True):
    """How to read a column's cells. A model saves it, to read new tables by."""

    form: Literal["number", "date", "time", "words", "empty"]
    mark: Literal[".", ","] = "."  # settles 1,234
    day_first: bool | None = None  # settles 01/02/2024; None if no cell raised the question
    percent: bool = False  # the numbers had percent signs
    scale: float = 1.0  # turns a new table's percentages into fractions, or back
    unit: str = ""  # that followed every number
    forgiving: bool = False  # the column held all sorts of words among its numbers, so any word is a gap
    missing: tuple[str, ...] = ()  # keys that mean a gap here, beyond the usual

    def numbers(self, column: Column) -> tuple[Numbers, Array | None]:
        """A column as numbers or seconds, and which rows hold something else, if any do. Those are gaps."""
        form: Form = self.form if self.form in ("date", "time") else "number"
        found, bad = self._converted(column, form) if isinstance(column, Numbers) else self._read(column, form)
        return found if self.scale == 1 else Numbers(found.values * self.scale, found.gaps), bad

    def _read(self, column: Words, form: Form) -> tuple[Numbers, Array | None]:
        values = self._parsed(column.values, form)
        if self.missing:
            values[cells.among(column.keys, self.missing) | self._is_code(values)] = np.nan
        unread = np.flatnonzero(np.isnan(values))
        keys = column.keys_at(unread)
        is_bad = ~cells.among(keys, (*cells.NUMBER_GAPS, *self.missing))
        if self.missing and is_bad.any():
            is_bad &= np.isnan(self._parsed(column.values.gather(unread), form))
        bad = unread[is_bad]
        if form == "number" and 0 < len(bad) < 50 and np.isin(np.nan_to_num(values), (0, 1)).all():
            truths = [cells.TRUTHS.get(key) for key in keys.filter(is_bad)]
            if all(truths):
                values[bad], bad = [truth == "true" for truth in truths], bad[:0]
        rows = np.isin(column.codes, bad) if len(bad) and not self.forgiving else None
        return Numbers.of(values.take(column.codes), form), rows

    def gaps(self, column: Words) -> Array:
        """Which values of a category are gaps."""
        return cells.among(column.keys, (*cells.GAPS, *self.missing))

    def count_gaps(self, column: Words) -> int:
        return int(column.counts()[gaps].sum()) if (gaps := self.gaps(column)).any() else 0

    def _parsed(self, texts: pl.Series, form: Form) -> Array:
        if form == "number":
            return numbers.parse(numbers.without_unit(texts, self.unit) if self.unit else texts, self.mark)
        values = dates.parse(texts, self.day_first is not False) if form == "date" else dates.parse_times(texts)
        if form == "date" and np.isnan(values).all():
            return dates.from_numbers(numbers.parse(texts, self.mark))
        return values

    def _is_code(self, values: Array) -> Array:
        """Which values are numbers that stand for a gap, such as -200."""
        if not self.missing:
            return np.zeros(len(values), bool)
        codes = numbers.parse(pl.Series(self.missing), self.mark)
        return np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)

    def _converted(self, column: Numbers, form: Form) -> tuple[Numbers, Array | None]:
        if self.missing and (coded := self._is_code(column.values)).any():
            column = Numbers.of(np.where(coded, np.nan, column.values), column.form)
        if column.form == form:
            return column, None
        if (column.form, form) == ("number", "date"):
            values = dates.from_numbers(column.values)
        elif (column.form, form) == ("date", "time"):
            values = column.values % dates.DAY
        else:
            values = np.full(len(column.values), np.nan)
        bad = np.isnan(values) & ~np.isnan(column.values)
        return Numbers.of(values, form), bad if bad.any() else None


class Judgement(NamedTuple):
    """A column's reading, with what a user should hear if the column is used."""

    reading: Reading
    doubt: str = ""  # why the cells can be read in two ways; the reading is then only a guess
    remark: str = ""
    proven: bool = False  # the table's own cells, or an option, settled the decimal mark


class Habits(NamedTuple):
    """What a table as a whole shows about its spelling."""

    marks: frozenset[str]  # the decimal marks that some column needs
    orders: frozenset[bool]  # likewise for whether the day comes first
    usual_mark: str | None  # the mark that its format implies

    @staticmethod
    def of(profiles: Mapping[str, Profile], marks: frozenset[str], usual_mark: str | None) -> "Habits":
        found, orders = set(marks), set()
        for profile in profiles.values():
            if profile.numbers > profile.ready and _is_most(profile.numbers, profile):
                found |= _marks(profile)
            if profile.day_first != profile.month_first and _form(profile) == "date":
                orders.add(profile.day_first > profile.month_first)
        return Habits(frozenset(found), frozenset(orders), usual_mark)


def decide(profile: Profile, habits: Habits, options: ReadOptions, kind: str | None = None) -> Judgement:
    """Read a column as `kind`, or as its cells suggest."""
    form, missing = _form(profile), options.missing_keys
    if kind == "date":
        form = "time" if profile.times > max(profile.day_first, profile.month_first) else "date"
    elif kind in ("number", "category", "text"):
        form = "number" if kind == "number" else "words"
    strays = listed(profile.strays[:3]) if profile.strays and not kind else ""
    if form in ("words", "empty"):
        is_close = strays and profile.numbers >= 0.8 * profile.filled and profile.variety > 20
        remark = f"is mostly numbers, but holds {strays} too, so it was not read as numbers" if is_close else ""
        return Judgement(Reading(form, missing=missing), remark=remark)
    forgiving = bool(strays) and len(profile.strays) > MOST_STRAYS
    mark, doubt = _mark(profile, habits, options) if form == "number" else (".", "")
    day_first, doubt = _order(profile, habits, options) if form == "date" else (None, doubt)
    reading = Reading(
        form,
        "," if mark == "," else ".",
        day_first,
        percent=2 * profile.percents > profile.filled,
        unit=min(profile.units, default="") if form == "number" else "",
        forgiving=forgiving,
        missing=missing + profile.strays * (bool(strays) and not forgiving),
    )
    remark = strays and f"holds {strays} among its {form}s; such cells were read as missing"
    return Judgement(reading, doubt, remark, bool(options.mark or habits.marks or _marks(profile)))


def _is_most(count: int, profile: Profile) -> bool:
    strays = profile.filled - count
    # A few different numbers beside a word, as in 0, 1, 2, 3+, are a category.
    varied = profile.variety > min(20, count // 2) or profile.point + profile.comma > 0
    few = strays <= max(STRAY_SHARE * profile.filled, count >= 5) and bool(profile.strays)
    return count > 0 and (not strays or (few and varied))


def _form(profile: Profile) -> Literal["number", "date", "time", "words", "empty"]:
    if not profile.filled:
        return "words" if profile.written else "empty"
    if _is_most(profile.numbers, profile) and profile.declared:
        return "words"
    if _is_most(profile.numbers, profile) and len(profile.units) == 1:
        return "date" if profile.serials == profile.numbers else "number"
    as_dates = max(profile.day_first, profile.month_first)
    if _is_most(max(as_dates, profile.times), profile):
        return "date" if as_dates >= profile.times else "time"
    return "words"


def _marks(profile: Profile) -> set[str]:
    return {mark for mark, count in ((".", profile.point), (",", profile.comma)) if count}


def _mark(profile: Profile, habits: Habits, options: ReadOptions) -> tuple[str, str]:
    if options.mark:
        return options.mark, ""
    own = _marks(profile)
    if len(marks := own or set(habits.marks)) == 1:
        return marks.pop(), ""
    settled = habits.usual_mark or (habits.marks and not profile.either_comma)
    if not profile.either_point + profile.either_comma or (settled and not own):
        return ".", ""
    return ".", (
        f"holds numbers such as {shown(profile.example)}, whose mark could stand for decimals or for "
        f"thousands. Pass {spelt('decimal', 'point')} or {spelt('decimal', 'comma')}"
    )


def _order(profile: Profile, habits: Habits, options: ReadOptions) -> tuple[bool | None, str]:
    if options.dates:
        return options.dates == "day-first", ""
    if profile.day_first != profile.month_first:
        return profile.day_first > profile.month_first, ""
    if not profile.either_order:
        return None, ""
    if len(habits.orders) == 1:
        return True in habits.orders, ""
    if re.search(r"^\D*\d+\.", profile.example):  # nobody who writes dates with points puts the month first
        return True, ""
    return None, (
        f"holds dates such as {shown(profile.example)}, where the day or the month could come first. "
        f"Pass {spelt('dates', 'day-first')} or {spelt('dates', 'month-first')}"
    )
