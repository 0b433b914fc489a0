"""A rule for each kind of column: what was learned about it, and how its cells become features."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import CSR, codes_of
from steepest.errors import InputError, require
from steepest.native import Array
from steepest.options.declaration import spelt
from steepest.tables import cells, libsvm, sentinels
from steepest.tables.affixes import PAIR
from steepest.tables.batch import Batch, Numbers, Words
from steepest.tables.dates import DAY
from steepest.tables.reading import Reading
from steepest.text import counted, listed, shown
from steepest.workflow.cleaning import features
from steepest.workflow.cleaning.features import Entries, Feature, FeatureBuilder, Levels

GAP, RARE = "(missing)", "(other)"
_NOUNS = {"date": "a date", "time": "a time of day"}


def read_numbers(batch: Batch, name: str, reading: Reading, builder: FeatureBuilder | None = None) -> Numbers:
    """A column's numbers or seconds. Any other cell is an error, unless `builder` takes it for a gap."""
    column, bad = reading.numbers(batch.column(name))
    if bad is None:
        return column
    if builder and not builder.refuse:
        builder.count(name, "bad_cells", bad)
        return column
    row = int(bad.argmax())
    raise InputError(
        f"{batch.place(row)}, column {shown(name)}: {shown(batch.cell(name, row))} is not "
        f"{_NOUNS.get(reading.form, 'a number')}. To read such cells as gaps, pass {spelt('bad_cells', 'missing')}."
    )


def level_keys(column: Words, reading: Reading, is_truth: bool) -> pl.Series:
    """The level of each of a category's values; "" for a gap."""
    keys = column.keys.replace(cells.TRUTHS) if is_truth else column.keys
    gaps = reading.gaps(column)
    return keys.clone().scatter(np.flatnonzero(gaps), "") if gaps.any() else keys


@lru_cache(maxsize=16)
def _enum(known: tuple[str, ...]) -> pl.Enum:
    return pl.Enum(known)


def places_in(known: tuple[str, ...], keys: pl.Series) -> Array:
    """Each key's place among the known ones, or -1."""
    if len(keys) > 200 or len(known) > 200:
        return keys.cast(_enum(known), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
    return codes_of(keys.to_list(), known)


class Rule(msgspec.Struct, frozen=True):
    kind: ClassVar[str]
    name: str
    missing: int  # in all the rows that were read

    def require(self, condition: bool, what: str) -> None:
        require(condition, "" if condition else f"column {shown(self.name)}: {what}")

    def done(self) -> str:
        raise NotImplementedError

    def dense(self) -> list[Feature]:
        return []

    def categories(self) -> list[Levels]:
        return []

    def sparse(self) -> list[str]:
        return []

    def make(self, batch: Batch, builder: FeatureBuilder) -> None:
        """Add the batch's features, in the order of the three methods above."""


class Ignored(Rule, frozen=True):
    kind: ClassVar[str] = "ignored"
    reason: str

    def done(self) -> str:
        return self.reason


class Affix(NamedTuple):
    """A word or mark on some of a column's numbers. It gets a flag, and if those numbers vary, a slope of its own."""

    name: str
    share: float  # of the training rows
    mean: float | None  # of the numbers that have it, counting the others as zero; None for no slope


class Number(Rule, frozen=True):
    kind: ClassVar[str] = "number"
    reading: Reading
    low: float
    high: float
    mean: float  # fills the gaps
    gap_share: float = 0.0  # of the training rows; if there were gaps, a flag marks them
    affixes: tuple[Affix, ...] = ()

    def __post_init__(self) -> None:
        self.require(-math.inf < self.low <= self.mean <= self.high < math.inf, "its mean is outside its range")
        self.require(all(own.name in self.reading.affixes for own in self.affixes), "an affix is never read")

    def done(self) -> str:
        reading = self.reading
        unit = reading.unit or next((word for word, size in reading.factors.items() if size == 1), "")
        unit = "%" if reading.percent else {"cr": "", PAIR: "minutes or seconds"}.get(unit, unit)
        steps = [f"in {unit}"] * bool(unit) + ["units converted"] * bool(reading.factors and not reading.unit)
        steps += ["decimal commas"] * (reading.mark == ",") + self._disguises()
        if reading.affixes:
            steps.append(f"{listed(reading.affixes, 5)} {'told apart' if self.affixes else 'dropped from the numbers'}")
        if self.gap_share:
            steps.append(f"gaps filled with {self.mean:.4g} and flagged" if self.low < self.high else "gaps flagged")
        elif self.missing:
            steps.append("no gaps in the training rows")
        return "; ".join(steps) or "used as it is"

    @property
    def untold(self) -> list[str]:
        """Other units, which too few training rows had to tell them from the column's own."""
        told = {own.name for own in self.affixes}
        return [name for name in self.reading.affixes if self.reading.unit and name.isalpha() and name not in told]

    def _disguises(self) -> list[str]:
        found = [*self.reading.spelled_sentinels, *self.reading.missing] if self.missing else []
        return [f"{listed(found, 4)} read as missing"] * bool(found)

    def dense(self) -> list[Feature]:
        flag = Feature(f"{self.name} {GAP}", self.name, "flag", 0, 1, self.gap_share)
        found = [self._feature()] * (self.low < self.high) + [flag] * (self.gap_share > 0)
        for name, share, mean in self.affixes:
            found.append(Feature(f"{self.name} ({name})", self.name, "affix", 0, 1, share))
            if mean is not None:
                ends = min(self.low, 0), max(self.high, 0)
                found.append(Feature(f"{self.name} (slope of {name})", self.name, "slope", *ends, mean))
        return found

    def _feature(self) -> Feature:
        return Feature(self.name, self.name, "number", self.low, self.high, self.mean)

    def make(self, batch: Batch, builder: FeatureBuilder) -> None:
        self._fill(column := self._read(batch, builder, self.low, self.high), builder)
        if builder.watch and column.affixes is not None and self.untold:
            places = list(map(self.reading.affixes.index, self.untold))
            builder.count(self.name, "unseen_levels", np.isin(column.affixes, places))
        for name, _, mean in self.affixes:
            has = (column.affixes == self.reading.affixes.index(name)) & ~np.isnan(column.values)
            builder.dense += [has] if mean is None else [has, np.where(has, column.values, 0.0)]

    def _read(self, batch: Batch, builder: FeatureBuilder, low: float, high: float) -> Numbers:
        """A new table's values that plainly stand for gaps are gaps, even if training had none like them."""
        column = read_numbers(batch, self.name, self.reading, builder)
        if builder.watch and self.reading.wary and not low <= (ends := column.extent())[0] <= ends[1] <= high:
            disguised = sentinels.are_plain(column.values, low, high, column.form)
            return replace(Numbers.of(np.where(disguised, np.nan, column.values), column.form), affixes=column.affixes)
        return column

    def _fill(self, column: Numbers, builder: FeatureBuilder) -> None:
        values = column.values
        if builder.watch:
            builder.count(self.name, "out_of_range", (values < self.low) | (values > self.high))
            builder.count(self.name, "new_gaps", 0 if self.gap_share else column.gaps)
        gaps = np.isnan(values) if column.gaps else None
        if self.low < self.high:
            builder.dense.append(values if gaps is None else np.where(gaps, np.float64(self.mean), values))
        if self.gap_share:
            builder.dense.append(np.zeros(len(values), bool) if gaps is None else gaps)


class Date(Number, frozen=True):
    """Its range and mean are those of the trend: days since `origin`, or for a time of day the hour."""

    kind: ClassVar[str] = "date"
    origin: int = 0  # days since 1970
    calendar: dict[str, tuple[int, ...]] = {}  # the values that training saw

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.reading.form in ("date", "time") and abs(self.origin) < 1e8, "it is not a date")
        for term, seen in self.calendar.items():
            self.require(
                set() < set(seen) <= set(range(len(features.CALENDAR.get(term, ())))), f"there is no such {term}"
            )

    def done(self) -> str:
        steps = [", ".join(["trend", *self.calendar]), *[f"in zone {self.reading.zone}"] * bool(self.reading.zone)]
        return "; ".join([*steps, *self._disguises(), *["gaps filled and flagged"] * (self.gap_share > 0)])

    def _feature(self) -> Feature:
        unit = "hours" if self.reading.form == "time" else f"days since {np.datetime64(self.origin, 'D')}"
        return Feature(f"{self.name} ({unit})", self.name, "trend", self.low, self.high, self.mean)

    def categories(self) -> list[Levels]:
        return [
            Levels(f"{self.name} {term}", self.name, tuple(features.CALENDAR[term][value] for value in seen))
            for term, seen in self.calendar.items()
        ]

    def make(self, batch: Batch, builder: FeatureBuilder) -> None:
        column = self._read(batch, builder, (self.origin + self.low) * DAY, (self.origin + self.high) * DAY)
        self._fill(Numbers(features.trend(column.values, self.reading, self.origin), column.gaps), builder)
        for term, seen in self.calendar.items():
            codes = np.full(len(features.CALENDAR[term]) + 1, -1, np.int32)
            codes[list(seen)] = np.arange(len(seen))
            builder.codes.append(codes.take(features.calendar_values(term, column)))


class Category(Rule, frozen=True):
    kind: ClassVar[str] = "category"
    reading: Reading
    keys: tuple[str, ...]  # "" is the level of the gaps
    levels: tuple[str, ...]  # as the table spelt them
    pooled: int = 0  # how many rare levels share one more, last, level with any new ones
    is_truth: bool = False

    def __post_init__(self) -> None:
        self.require(0 < len(self.levels) == len(self.keys) == len(set(self.keys)), "its levels and keys differ")

    def done(self) -> str:
        pooled = f"; {self.pooled:,} rare ones pooled" if self.pooled else ""
        count = len(self.keys) - ("" in self.keys)
        return f"{counted(count, 'level')}{pooled}" + "; gaps are a level" * ("" in self.keys)

    def categories(self) -> list[Levels]:
        return [Levels(self.name, self.name, self.levels + (RARE,) * (self.pooled > 0))]

    def make(self, batch: Batch, builder: FeatureBuilder) -> None:
        column = batch.column(self.name).words()
        keys = level_keys(column, self.reading, self.is_truth)
        codes = places_in(self.keys, keys)
        if (unknown := codes < 0).any():
            gaps = self.reading.gaps(column)
            if builder.watch:
                counts = column.counts()
                builder.count(self.name, "unseen_levels", int(counts[unknown & ~gaps].sum()))
                builder.count(self.name, "new_gaps", int(counts[unknown & gaps].sum()))
            codes[unknown] = len(self.keys) if self.pooled else -1
        builder.codes.append(codes.take(column.codes))


class Text(Rule, frozen=True):
    kind: ClassVar[str] = "text"
    reading: Reading
    words: tuple[str, ...]
    separator: str = ""  # between the items of a list, which are then its words
    pools: int = 0  # features that the `rare` words share, dealt out in turn
    rare: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        every = self.words + self.rare
        self.require(0 < len(every) == len(set(every)), "its words repeat")
        self.require(bool(self.rare) <= self.pools <= len(self.rare), "its rare words do not match their pools")

    def done(self) -> str:
        own = f"{counted(len(self.words + self.rare), 'item' if self.separator else 'word')}, each present or not"
        return own + f"; the rarest {len(self.rare):,} share {self.pools:,} terms" * bool(self.rare)

    def sparse(self) -> list[str]:
        pools = (f"{word} and its pool" for word in self.rare[: self.pools])
        return [f"{self.name}: {word}" for word in (*self.words, *pools)]

    def make(self, batch: Batch, builder: FeatureBuilder) -> None:
        column = batch.column(self.name).words()
        if builder.watch and not self.missing:
            builder.count(self.name, "new_gaps", self.reading.count_gaps(column))
        own, width = len(self.words), len(self.words) + self.pools
        terms = np.r_[:own, own + np.arange(len(self.rare)) % max(self.pools, 1), -1]
        pairs = [
            features.once_each(owners, terms[places_in(self.words + self.rare, found)], width)
            for owners, found in features.split_words(column, self.reading, self.separator)
        ]
        owners, places = map(np.concatenate, zip(*pairs, strict=True))
        starts = np.append(0, np.cumsum(np.bincount(owners, minlength=len(column.values))))
        by_row = CSR(starts, places, np.ones(len(places)), width).take(column.codes.astype(np.int64))
        builder.add_sparse(Entries(by_row.owners, by_row.columns, by_row.values), width)


class Pairs(Rule, frozen=True, dict=True):
    """The columns of a wide LIBSVM file, which stay sparse."""

    kind: ClassVar[str] = "number"
    indices: tuple[int, ...]  # those that the training rows use

    def __post_init__(self) -> None:
        steps = np.diff([-1, *self.indices, libsvm.MAX_INDEX + 1])
        self.require(len(self.indices) > 0 and bool((steps > 0).all()), "its indices are not in order")

    def done(self) -> str:
        return f"{len(self.indices):,} sparse columns, used as they are"

    def sparse(self) -> list[str]:
        return [libsvm.name_of(index) for index in self.indices]

    def make(self, batch: Batch, builder: FeatureBuilder) -> None:
        if batch.csr is None:
            raise InputError(f"{batch.file} is not a LIBSVM file, as the model's table was.")
        rows, columns, values = batch.csr.owners, batch.csr.columns, batch.csr.values
        places = self._places.take(columns, mode="clip")
        known = places >= 0
        builder.add_sparse(Entries(rows[known], places[known], values[known]), len(self.indices))

    @cached_property
    def _places(self) -> Array:
        places = np.full(self.indices[-1] + 2, -1, np.int32)
        places[np.array(self.indices)] = np.arange(len(self.indices))
        return places


AnyRule = Ignored | Number | Date | Category | Text | Pairs
