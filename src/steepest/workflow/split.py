"""The held-out split. A row's place depends on the seed and the row, never on how rows are batched.

Each row gets a slot: `TEST`, or for a training row one of `SLOTS`, from which any number of folds follow.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from steepest.kernels.block import Array
from steepest.sources.source import Source

Part = TypeVar("Part")

SLOTS = 120  # divides evenly into 2, 3, 4, 5, 6, 8, 10, 12, 15 or 20 folds
TEST = -1
_LANDMARKS = 256
_ROUNDS = 4


def fold_of(slots: Array, folds: int) -> Array:
    """The fold, from 0, of each training row's slot."""
    return slots.astype(np.int16) * folds // SLOTS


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
    """Exact shares of each class, at random. Regression has one class."""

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

    def slots(self, batch: int, classes: Array) -> Array:
        if len(self.totals) == 1:
            return self._slots(batch, 0, len(classes))
        slots = np.empty(len(classes), np.int8)
        counts = np.bincount(classes).tolist()
        in_order = [self._slots(batch, kind, count) for kind, count in enumerate(counts) if count]
        slots[np.argsort(classes.astype(np.int16), kind="stable")] = np.concatenate([slots[:0], *in_order])
        return slots

    def _slots(self, batch: int, kind: int, count: int) -> Array:
        total, tests, first = int(self.totals[kind]), int(self.tests[kind]), int(self.earlier[batch, kind])
        places = shuffled(np.arange(first, first + count), total, f"{self.seed} {kind}")
        places -= tests
        slots = np.floor(places * (SLOTS / max(total - tests, 1)) + 1e-9)
        return np.maximum(slots, TEST, out=slots).astype(np.int8)


@dataclass(frozen=True)
class OrderedSplit:
    """The rows with the highest values are held out, and folds are runs of values.

    Equal values stay together. The values are times, or for a split by group the `lots` of the groups.
    """

    cut: float  # the lowest held-out value
    edges: Array  # between slots

    @staticmethod
    def of(parts: Source[Part], values: Callable[[Part], Array], share: float) -> "OrderedSplit":
        """`values` gives one for each row that is to be placed. Those with NaN go to training."""
        known = parts.map(values).map(_sorted_known).keep()
        marks = np.unique(np.concatenate(known.reduce(_landmarks)))
        if len(marks) < 2:
            return OrderedSplit(math.inf, np.zeros(0))
        below = known.reduce(partial(_below, marks=marks))

        def cuts_near(goals: Array) -> tuple[Array, Array]:
            """The values that have most nearly these numbers of rows below them, and how many they have."""
            crossed = np.minimum(np.searchsorted(below, goals, "right") - 1, len(marks) - 1)
            ends = np.append(marks, math.inf)
            near = known.reduce(partial(_between, lows=ends[crossed], highs=ends[crossed + 1]))
            cuts = np.unique(np.concatenate([*near, marks]))
            counts = known.reduce(partial(_below, marks=cuts))[:-1]
            nearest = np.searchsorted((counts[1:] + counts[:-1]) / 2, goals)
            return cuts[nearest], counts[nearest]

        cut, rows = math.inf, int(below[-1])
        if tests := held_out(rows, share):
            # However the values tie, both sides get rows.
            lowest = known.reduce(partial(_below, marks=np.nextafter(marks[:1], math.inf)))[0]
            (cut,), (rows,) = cuts_near(np.array([max(rows - tests, lowest)]))
        return OrderedSplit(cut, cuts_near(np.arange(1, SLOTS) * rows / SLOTS)[0])

    def slots(self, values: Array) -> Array:
        slots = np.searchsorted(self.edges, np.nan_to_num(values, nan=-math.inf), "right")
        return np.where(values >= self.cut, TEST, slots).astype(np.int8)


def lots(groups: Sequence[str], seed: int) -> Array:
    """A number in [0, 1) for each group, drawn by its name and the seed alone."""
    digests = (hashlib.blake2b(f"{seed} {group}".encode(), digest_size=8).digest() for group in groups)
    return np.asarray(np.frombuffer(b"".join(digests), "<u8") / 2.0**64)


def _sorted_known(values: Array) -> Array:
    return np.sort(values[~np.isnan(values)])


def _landmarks(values: Array) -> list[Array]:
    """Some of the sorted values, the ends among them. They narrow the search, but change no result."""
    return [np.append(values[:: max(1, len(values) // _LANDMARKS)], values[-1:])]


def _below(values: Array, marks: Array) -> Array:
    """How many of the sorted values lie below each mark, and last how many there are."""
    return np.append(np.searchsorted(values, marks), len(values))


def _between(values: Array, lows: Array, highs: Array) -> list[Array]:
    starts, ends = np.searchsorted(values, lows, "right"), np.searchsorted(values, highs)
    return [np.unique(np.concatenate([values[start:end] for start, end in zip(starts, ends, strict=True)]))]
