"""How a column is read: what its user says, what a model remembers, and from its cells to its values."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import codes_of
from steepest.native import Array
from steepest.options.commands import CleanOptions, FormatOptions
from steepest.tables import affixes, cells, dates, numbers, zones
from steepest.tables.affixes import Affixed
from steepest.tables.batch import Column, Form, Numbers, Words
from steepest.tables.names import split_names


class Saved(msgspec.Struct, frozen=True):
    """How a training table was saved. A new one is read likewise, wherever it could be read in more ways than one."""

    encoding: str | None = None
    mark: Literal[".", ","] | None = None  # if the table or an option showed it
    overruled: bool = False  # whether an option set that mark against some cells, so that no cell may overrule it
    separator: str | None = None
    sheet: str | None = None
    short_rows: bool = False  # whether they were allowed


class ReadOptions(FormatOptions):
    """Columns match whatever their case."""

    _: KW_ONLY
    expected: tuple[str, ...] = ()  # columns that the caller will ask for, which helps to find the header
    label: str | None = None  # checked against the header at once, not after a long read
    by_position: bool = False  # `expected` come from a table that had no header
    verbatim: tuple[str, ...] = ()  # columns to hold exactly as written
    sparse: bool | None = None  # whether a LIBSVM file stays sparse; by default its width decides
    usual: Saved | None = None  # for a model's new table
    abridged: bool = False  # whether rows from all over a large table will do, whose places are then not the file's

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
        insisted = self.usual.mark if self.usual and self.usual.overruled else None
        return {"point": ".", "comma": ",", None: insisted}[self.decimal]

    def usual_mark(self, separator: str | None) -> str | None:
        """The decimal mark where no cell shows it: the training table's, unless the separator tells of another kind."""
        if self.usual and self.usual.mark and (separator == self.usual.separator or separator not in (",", ";")):
            return self.usual.mark
        return None if separator == ";" else "."


class Reading(msgspec.Struct, frozen=True):
    """How to read a column's cells. A model saves it, to read new tables by."""

    form: Literal["number", "date", "time", "words", "empty"]
    mark: Literal[".", ","] = "."  # settles 1,234
    day_first: bool | None = None  # settles 01/02/2024; None if no cell raised the question
    percent: bool = False  # the numbers had percent signs
    scale: float = 1.0  # turns a new table's percentages into fractions, or back
    unit: str = ""  # the word that follows most numbers
    forgiving: bool = False  # the column held all sorts of words among its numbers, so any word is a gap
    missing: tuple[str, ...] = ()  # keys that mean a gap here, beyond the usual
    factors: dict[str, float] = {}  # that convert the words after numbers to one unit
    affixes: tuple[str, ...] = ()  # other words and marks that numbers had. Any others make a bad cell
    sentinels: tuple[float, ...] = ()  # values that stand for a gap
    wary: bool = False  # whether a new table may have others
    first_year: int = dates.FIRST_YEAR  # settles 01/02/45
    zone: str = ""  # on whose clock dates are put; without one, each keeps its own

    @property
    def is_plain(self) -> bool:
        """Whether it leaves stored numbers as they are."""
        return self.form == "number" and not (self.missing or self.sentinels or self.affixes) and self.scale == 1

    def numbers(self, column: Column) -> tuple[Numbers, Array | None]:
        """A column as numbers or seconds, and which rows hold something else, if any do. Those are gaps."""
        form: Form = self.form if self.form in ("date", "time") else "number"
        found, bad = self._converted(column, form) if isinstance(column, Numbers) else self._read(column, form)
        if self.sentinels and (disguised := np.isin(found.values, self.sentinels)).any():
            found = replace(Numbers.of(np.where(disguised, np.nan, found.values), form), affixes=found.affixes)
        return found if self.scale == 1 else replace(found, values=found.values * self.scale, ends=None), bad

    def _read(self, column: Words, form: Form) -> tuple[Numbers, Array | None]:
        values, codes = self._parsed(column.values, form)
        if self.missing:
            values[cells.among(column.keys, self.missing) | self._is_code(values)] = np.nan
        unread = np.flatnonzero(np.isnan(values))
        keys = column.keys_at(unread)
        is_bad = ~cells.among(keys, (*cells.NUMBER_GAPS, *self.missing))
        if is_bad.any():
            is_bad &= ~keys.str.contains(cells.SYMBOLS).to_numpy()
        if self.missing and is_bad.any():
            is_bad &= np.isnan(self._parsed(column.values.gather(unread), form)[0])
        bad = unread[is_bad]
        if form == "number" and 0 < len(bad) < 50 and np.isin(np.nan_to_num(values), (0, 1)).all():
            truths = [cells.TRUTHS.get(key) for key in keys.filter(is_bad)]
            if all(truths):
                values[bad], bad = [truth == "true" for truth in truths], bad[:0]
        rows = np.isin(column.codes, bad) if len(bad) and not self.forgiving else None
        found = Numbers.of(values.take(column.codes), form)
        return found if codes is None else replace(found, affixes=codes.take(column.codes)), rows

    @property
    def spelled_sentinels(self) -> list[str]:
        if self.form == "date":
            return [str(np.datetime64(int(value // dates.DAY), "D")) for value in self.sentinels]
        return [f"{round(value, 3):.15g}" for value in self.sentinels]

    def gaps(self, column: Words) -> Array:
        """Which values of a category are gaps."""
        return cells.among(column.keys, (*cells.GAPS, *self.missing))

    def count_gaps(self, column: Words) -> int:
        return int(column.counts()[gaps].sum()) if (gaps := self.gaps(column)).any() else 0

    def _parsed(self, texts: pl.Series, form: Form) -> tuple[Array, Array | None]:
        """Each text's value, and its place among the affixes if there are any."""
        if form == "number":
            return self._with_affixes(texts, numbers.parse(texts, self.mark))
        if form == "time":
            return dates.parse_times(texts), None
        values = dates.parse(texts, self.day_first is not False, self.first_year)
        if np.isnan(values).all():
            return dates.from_numbers(numbers.parse(texts, self.mark)), None
        return zones.moved(values, zones.written(cells.bare(texts)), self.zone) if self.zone else values, None

    def _with_affixes(self, texts: pl.Series, values: Array) -> tuple[Array, Array | None]:
        codes = np.full(len(values), -1, np.int8)
        if (self.unit or self.factors or self.affixes) and len(left := np.flatnonzero(np.isnan(values))):
            cores, words, marks = Affixed.of(cells.bare(texts.gather(left)).str.to_lowercase())
            kinds = Words.coded(words + "\n" + marks)
            pairs = [kind.split("\n") for kind in kinds.values]
            names = [affixes.name_of(word, own, {self.unit, *self.factors}) for word, own in pairs]
            places = codes_of(names, ("", *self.affixes))
            sizes = np.where(places < 0, np.nan, [self.factors.get(word, 1.0) for word, _ in pairs])
            values[left] = numbers.parse(cores, self.mark) * sizes[kinds.codes]
            codes[left] = np.maximum(places - 1, -1)[kinds.codes]
        return values, codes if self.affixes else None

    def _is_code(self, values: Array) -> Array:
        """Which values are numbers that stand for a gap, such as -200."""
        if not self.missing:
            return np.zeros(len(values), bool)
        codes = numbers.parse(pl.Series(self.missing), self.mark)
        return np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)

    def _converted(self, column: Numbers, form: Form) -> tuple[Numbers, Array | None]:
        if column.zone:
            column = Numbers(column.local(self.zone), column.gaps, column.form)
        if self.missing and (coded := self._is_code(column.values)).any():
            column = replace(Numbers.of(np.where(coded, np.nan, column.values), column.form), affixes=column.affixes)
        if column.form == form:
            return column, None
        if (column.form, form) == ("number", "date"):
            values = dates.from_numbers(column.values)
        elif (column.form, form) == ("date", "time"):
            values = column.values % dates.DAY
        elif (column.form, form) == ("time", "number") and (self.unit == "s" or "s" in self.factors):
            values = column.values * self.factors.get("s", 1.0)
        else:
            values = np.full(len(column.values), np.nan)
        bad = np.isnan(values) & ~np.isnan(column.values)
        return Numbers.of(values, form), bad if bad.any() else None
