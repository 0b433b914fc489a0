"""What the training rows hold, column by column, in summaries that merge."""

import math
import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables.affixes import MOST_AFFIXES
from steepest.tables.batch import Batch, Numbers, Packed, Words
from steepest.tables.reading import Reading
from steepest.workflow.cleaning.features import CALENDAR, calendar_values, once_each, split_words, unspaced
from steepest.workflow.cleaning.rules import level_keys

MOST_SPELLINGS = 300_000  # different spellings
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Tally:
    """How many rows have each key in each spelling. Past its limits, it forgets the rarest."""

    keys: pl.Series
    spellings: pl.Series
    counts: Array
    size: int  # bytes of spellings
    is_whole: bool = True
    settled: int = 0  # its size when equal spellings were last added up

    @staticmethod
    def of(keys: pl.Series, spellings: pl.Series, counts: Array) -> "Tally":
        if not (used := counts > 0).all():
            keys, spellings, counts = keys.filter(used), spellings.filter(used), counts[used]
        return Tally(keys, spellings, counts, _size(spellings))

    def __add__(self, other: "Tally") -> "Tally":
        keys, spellings = pl.concat([self.keys, other.keys]), pl.concat([self.spellings, other.spellings])
        counts, is_whole = np.append(self.counts, other.counts), self.is_whole and other.is_whole
        joined = Tally(keys, spellings, counts, self.size + other.size, is_whole, self.settled)
        return joined.added_up() if joined.size > 1.5 * self.settled + 100_000 else joined

    def added_up(self) -> "Tally":
        frame = pl.DataFrame({"key": self.keys, "spelling": self.spellings, "count": self.counts})
        frame = frame.group_by("spelling").agg(pl.col("key").first(), pl.col("count").sum())
        room = min(MOST_SPELLINGS, frame.height * _MOST_BYTES // max(_size(frame["spelling"]), 1))
        is_whole = self.is_whole and frame.height <= room
        if frame.height > room:
            frame = frame.filter(pl.col("count") > frame["count"].top_k(room // 2 + 1).min())
        size = _size(frame["spelling"])
        return Tally(frame["key"], frame["spelling"], frame["count"].to_numpy(), size, is_whole, size)

    def by_key(self, aliases: Mapping[str, str] | None = None) -> dict[str, tuple[int, str]]:
        """Each key's count and its commonest spelling. `aliases` make one key of several."""
        whole = self.added_up() if len(self.keys) > 1000 else self
        spelt, keys = Counter[tuple[str, str]](), whole.keys.replace(aliases) if aliases else whole.keys
        for key, spelling, count in zip(keys.to_list(), whole.spellings.to_list(), whole.counts.tolist(), strict=True):
            spelt[key, " ".join(spelling.split())] += count
        found: dict[str, tuple[int, str]] = {}
        for (key, spelling), count in sorted(spelt.items(), key=lambda item: (-item[1], item[0])):
            total, usual = found.get(key, (0, spelling))
            found[key] = total + count, usual
        return found


def _size(spellings: pl.Series) -> int:
    return int(spellings.str.len_bytes().to_numpy().sum()) + len(spellings)


class Extent(NamedTuple):
    """Of numbers or dates. Only `missing` counts any rows but the training rows."""

    missing: int
    count: int  # type: ignore[assignment]
    total: float
    low: float
    high: float
    calendar: Array | int = 0  # rows of each month, weekday and hour
    affixes: Array | int = 0  # for each: its rows, and the sums of their numbers and of those squared

    @staticmethod
    def of(column: Numbers, train: Array | None) -> "Extent":
        values = column.values if train is None else column.values.take(train, mode="wrap")
        if column.gaps:
            values = values[~np.isnan(values)]
        if not len(values):
            return Extent(column.gaps, 0, 0.0, math.inf, -math.inf)
        total = float(np.einsum("i->", values, dtype=np.float64))
        extent = Extent(column.gaps, len(values), total, np.minimum.reduce(values), np.maximum.reduce(values))
        if column.affixes is not None:
            codes = (column.affixes if train is None else column.affixes[train]) + 1
            codes = codes[~np.isnan(column.values if train is None else column.values[train])]
            sums = [np.bincount(codes, values**power, 1 + MOST_AFFIXES)[1:] for power in range(3)]
            return extent._replace(affixes=np.transpose(sums))
        if column.form == "number":
            return extent
        seen = [np.bincount(calendar_values(term, Numbers(values, 0)), minlength=24) for term in CALENDAR]
        return extent._replace(calendar=np.array(seen))

    @staticmethod
    def of_each(columns: Packed, train: Array | None) -> list["Extent"]:
        """The same for all the rows of a wide batch's matrix at once."""
        values = columns.matrix if train is None else columns.matrix[:, train]
        counts = np.count_nonzero(known := ~np.isnan(values), axis=1)
        ends = np.fmin.reduce(values, 1, initial=math.inf), np.fmax.reduce(values, 1, initial=-math.inf)
        return list(map(Extent, *(own.tolist() for own in (columns.gaps, counts, values.sum(1, where=known), *ends))))

    def __add__(self, other: "Extent") -> "Extent":  # type: ignore[override]
        low, high = min(self.low, other.low), max(self.high, other.high)
        counts = self.missing + other.missing, self.count + other.count
        return Extent(
            *counts, self.total + other.total, low, high, self.calendar + other.calendar, self.affixes + other.affixes
        )


@dataclass(frozen=True)
class Variety:
    """Of a category or text."""

    missing: int
    filled: int  # training rows
    words: int  # in those rows
    tally: Tally

    @staticmethod
    def of(batch: Batch, name: str, reading: Reading, train: Array | None) -> "Variety":
        column = batch.column(name).words()
        keys, counts = level_keys(column, reading, False), column.counts(train)
        lengths = np.maximum(keys.str.count_matches(" ", literal=True).to_numpy() + 1, unspaced(keys) // 2)
        filled = counts * ~reading.gaps(column)
        tally = Tally.of(keys, column.values, counts)
        return Variety(reading.count_gaps(column), int(filled.sum()), int(filled @ lengths), tally)

    def __add__(self, other: "Variety") -> "Variety":
        counts = self.missing + other.missing, self.filled + other.filled, self.words + other.words
        # Once there are too many levels to count, all that matters is that there are.
        return Variety(*counts, self.tally + other.tally if self.tally.is_whole else self.tally)


def count_words(batch: Batch, name: str, reading: Reading, train: Array | None) -> Tally:
    """How many training rows hold each word."""
    column = batch.column(name).words()
    rows, tallies = column.counts(train), []
    for owners, found in split_words(column, reading):
        coded = Words.coded(found)
        owners, places = once_each(owners, coded.codes, max(len(coded.values), 1))
        counts = np.bincount(places, rows[owners], len(coded.values)).astype(np.int64)
        tallies.append(Tally.of(coded.values, coded.values, counts))
    return reduce(operator.add, tallies)
