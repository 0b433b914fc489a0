"""What the training rows hold, column by column, in summaries that merge."""

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from steepest.native import Array
from steepest.tables.batch import Batch, Numbers, Words
from steepest.tables.reading import Reading
from steepest.workflow.cleaning import calendar, words
from steepest.workflow.cleaning.rules import level_keys
from steepest.workflow.cleaning.tally import Tally


class Extent(NamedTuple):
    """Of numbers or dates. Only `missing` counts any rows but the training rows."""

    missing: int
    count: int  # type: ignore[assignment]
    total: float
    low: float
    high: float
    calendar: Array | int = 0  # rows of each month, weekday and hour

    @staticmethod
    def of(column: Numbers, train: Array | None) -> "Extent":
        values = column.values if train is None else column.values.take(train, mode="wrap")
        if column.gaps:
            values = values[~np.isnan(values)]
        if not len(values):
            return Extent(column.gaps, 0, 0.0, math.inf, -math.inf)
        total = float(np.einsum("i->", values, dtype=np.float64))
        extent = Extent(column.gaps, len(values), total, np.minimum.reduce(values), np.maximum.reduce(values))
        if column.form == "number":
            return extent
        seen = [np.bincount(calendar.values(term, Numbers(values, 0)), minlength=24) for term in calendar.NAMES]
        return extent._replace(calendar=np.array(seen))

    def __add__(self, other: "Extent") -> "Extent":  # type: ignore[override]
        low, high = min(self.low, other.low), max(self.high, other.high)
        counts = self.missing + other.missing, self.count + other.count
        return Extent(*counts, self.total + other.total, low, high, self.calendar + other.calendar)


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
        lengths = np.maximum(keys.str.count_matches(" ", literal=True).to_numpy() + 1, words.unspaced(keys) // 2)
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
    for owners, found in words.split(column, reading):
        coded = Words.coded(found)
        owners, places = words.once_each(owners, coded.codes, max(len(coded.values), 1))
        counts = np.bincount(places, rows[owners], len(coded.values)).astype(np.int64)
        tallies.append(Tally.of(coded.values, coded.values, counts))
    return reduce(operator.add, tallies)
