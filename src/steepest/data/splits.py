"""Placing rows in units. A row's place depends on the seed and the row, never on how rows are batched.

Training rows fill units 0 to `UNITS - 1` evenly, and held-out rows as many more. Rows that belong together share a
unit, and if they have an order, the units keep it. `Independence` makes folds and clusters of them.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from steepest.data.source import Source
from steepest.native import Array

Part = TypeVar("Part")

UNITS = 1200  # on each side: so many that each row of a small table has its own
_LANDMARKS = 256
_ROUNDS = 4


def held_out(rows: int, share: float) -> int:
    """How many rows to test on: the share, rounded up, if two are left to train on."""
    return max(0, min(math.ceil(round(rows * share, 6)), rows - 2))


def shuffled(ranks: Array, count: int, key: str) -> Array:
    """Where a permutation of 0..count-1, chosen by `key`, sends each rank. It needs no table."""
    bits = max(4, (count - 1).bit_length())
    kind = np.uint32 if bits <= 32 else np.uint64
    mask = kind((1 << bits) - 1)
    keys = np.frombuffer(hashlib.blake2b(key.encode()).digest(), "<u8").astype(kind).reshape(_ROUNDS, 2)

    def scramble(values: Array) -> Array:
        # Each step is one-to-one on numbers of `bits` bits.
        for factor, offset in keys:
            values *= factor | kind(1)
            values += offset
            values &= mask
            values ^= values >> kind(bits // 2)
        return values

    places = scramble(ranks.astype(kind))
    outside = np.flatnonzero(places >= count)
    while len(outside):
        places[outside] = again = scramble(places[outside])
        outside = outside[again >= count]
    return places.astype(np.int64)


@dataclass(frozen=True)
class RandomSplit:
    """Exact shares of each class, at random, but for copies that follow their original. Regression has one class."""

    seed: int
    totals: Array  # rows of each class
    tests: Array
    earlier: Array  # for each batch, the rows of each class in the batches before it

    @staticmethod
    def of(counts: Sequence[Array], share: float, seed: int) -> "RandomSplit":
        """`counts` has the rows of each class, for each batch."""
        running = np.cumsum(counts, axis=0)
        totals = running[-1]
        wanted = held_out(int(totals.sum()), share)
        exact = totals * (wanted / max(totals.sum(), 1))
        tests = np.floor(exact + 1e-9).astype(np.int64)
        # The largest remainders get the odd rows, but every class keeps a row to train on.
        turns = [kind for kind in np.argsort(tests - exact, kind="stable") if tests[kind] < totals[kind] - 1]
        tests[turns[: wanted - tests.sum()]] += 1
        return RandomSplit(seed, totals, tests, running - np.array(counts))

    def units(self, batch: int, classes: Array, originals: Array | None = None) -> Array:
        """`originals` gives the first row that each row is a copy of, if the batch is the whole table."""
        units = np.empty(len(classes), np.int16)
        order = np.argsort(classes.astype(np.int16), kind="stable") if len(self.totals) > 1 else None
        sets: Any = [slice(None)] if order is None else np.split(order, np.bincount(classes).cumsum()[:-1])
        for kind, rows in enumerate(sets):
            total, tests, first = int(self.totals[kind]), int(self.tests[kind]), int(self.earlier[batch, kind])
            places = shuffled(np.arange(first, first + len(units[rows])), total, f"{self.seed} {kind}")
            if originals is not None:
                places = places[np.arange(len(classes))[rows].searchsorted(originals[rows])]
                places = np.sort(places).searchsorted(places)
            training = (places + (0.5 - tests)) * (UNITS / max(total - tests, 1))
            units[rows] = np.where(places < tests, UNITS + places * (UNITS / max(tests, 1)), training)
        return units


@dataclass(frozen=True)
class OrderedSplit:
    """The rows with the highest values are held out, and folds are runs of values.

    Equal values stay together. The values are times, or for a split by group the `lots` of the groups.
    """

    edges: Array  # between units

    @staticmethod
    def of(parts: Source[Part], values: Callable[[Part], Array], share: float) -> "OrderedSplit":
        """`values` gives one for each row that is to be placed. Those with NaN go to training."""
        known = parts.map(values).map(lambda own: np.sort(own[~np.isnan(own)])).keep()
        marks = np.unique(np.concatenate(known.gather(_landmarks)))
        if len(marks) < 2:
            return OrderedSplit(np.zeros(0))
        below = known.reduce(partial(_below, marks=marks))

        def cuts_near(goals: Array) -> tuple[Array, Array]:
            """The values that have most nearly these numbers of rows below them, and how many they have."""
            crossed = np.unique(np.minimum(np.searchsorted(below, goals, "right") - 1, len(marks) - 1))
            ends = np.append(marks, math.inf)
            near = known.gather(partial(_between, lows=ends[crossed], highs=ends[crossed + 1]))
            cuts = np.unique(np.concatenate([*near, marks]))
            counts = known.reduce(partial(_below, marks=cuts))[:-1]
            nearest = np.searchsorted((counts[1:] + counts[:-1]) / 2, goals)
            return cuts[nearest], counts[nearest]

        cut, rows = math.inf, int(below[-1])
        if tests := held_out(rows, share):
            # However the values tie, both sides get rows.
            lowest = known.reduce(partial(_below, marks=np.nextafter(marks[:1], math.inf)))[0]
            (cut,), (rows,) = cuts_near(np.array([max(rows - tests, lowest)]))
        shares = np.arange(1, UNITS) / UNITS
        training, test = np.split(cuts_near(np.append(shares * rows, rows + shares * (below[-1] - rows)))[0], 2)
        return OrderedSplit(np.r_[training, cut, np.maximum(test, cut)])

    def units(self, values: Array) -> Array:
        return np.searchsorted(self.edges, np.nan_to_num(values, nan=-math.inf), "right").astype(np.int16)


def lots(groups: Sequence[str], seed: int) -> Array:
    """A number in [0, 1) for each group, drawn by its name and the seed alone."""
    digests = (hashlib.blake2b(f"{seed} {group}".encode(), digest_size=8).digest() for group in groups)
    return np.asarray(np.frombuffer(b"".join(digests), "<u8") / 2.0**64)


def _landmarks(values: Array) -> Array:
    """Some of the sorted values, the ends among them. They narrow the search, but change no result."""
    return np.append(values[:: max(1, len(values) // _LANDMARKS)], values[-1:])


def _below(values: Array, marks: Array) -> Array:
    """How many of the sorted values lie below each mark, and last how many there are."""
    return np.append(np.searchsorted(values, marks), len(values))


def _between(values: Array, lows: Array, highs: Array) -> Array:
    starts, ends = np.searchsorted(values, lows, "right"), np.searchsorted(values, highs)
    return np.unique(np.concatenate([values[start:end] for start, end in zip(starts, ends, strict=True)]))
