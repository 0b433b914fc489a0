"""The held-out split. A row's place depends on the seed and the row, never on how rows are batched.

Each row gets a slot: `TEST`, or for a training row one of `SLOTS`, from which any number of folds follow.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from steepest.kernels.block import Array
from steepest.sources.source import Source

Part = TypeVar("Part")

SLOTS = 120  # divides evenly into 2, 3, 4, 5, 6, 8, 10, 12, 15 or 20 folds
TEST = -1
_BINS = 1 << 16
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
    """The rows with the highest values are held out, and folds are runs of values. Equal values stay together.

    The values are times, or for a split by group the `lots` of the groups.
    """

    cut: float  # the lowest held-out value
    edges: Array  # between slots

    @staticmethod
    def of(parts: Source[Part], values: Callable[[Part], Array], share: float) -> "OrderedSplit":
        """`values` gives one for each row that is to be placed. Those with NaN go to training."""
        low, high, rows = parts.reduce(partial(_extent, values=values), _widest)
        if not low < high:
            return OrderedSplit(math.inf, np.zeros(0))
        bins = partial(_bin_of, low=low, high=high)
        counts, least = parts.reduce(partial(_histogram, values=values, bins=bins), _merge_histograms)
        below = np.cumsum(counts) - counts
        goal = counts.sum() - held_out(rows, share)
        cut = math.inf
        if goal < counts.sum():
            crossed = int(np.searchsorted(below + counts, max(goal, 0), "right"))
            found, repeats = parts.reduce(
                partial(_tally, values=values, bins=bins, only=crossed), _merge_tallies
            )
            cuts = np.append(found, least[crossed + 1 :].min(initial=math.inf))
            trained = below[crossed] + np.append(0, np.cumsum(repeats))
            usable = (cuts > low) & (cuts <= high)
            best = np.flatnonzero(usable)[np.abs(trained - goal)[usable].argmin()]
            cut, goal = float(cuts[best]), trained[best]
        used = counts > 0
        # A bin's slot is that of its middle row, so that a few large groups still fall in different folds.
        slots = (below + counts / 2)[used] * SLOTS / goal
        firsts = np.searchsorted(slots, np.arange(1, SLOTS))
        return OrderedSplit(cut, np.append(least[used], math.inf)[firsts])

    def slots(self, values: Array) -> Array:
        slots = np.searchsorted(self.edges, np.nan_to_num(values, nan=-math.inf), "right")
        return np.where(values >= self.cut, TEST, slots).astype(np.int8)


def lots(groups: Sequence[str], seed: int) -> Array:
    """A number in [0, 1) for each group, drawn by its name and the seed alone."""
    digests = (hashlib.blake2b(f"{seed} {group}".encode(), digest_size=8).digest() for group in groups)
    return np.frombuffer(b"".join(digests), "<u8") / 2.0**64


def _extent(part: Any, values: Callable[[Any], Array]) -> tuple[float, float, int]:
    found = values(part)
    return np.fmin.reduce(found, initial=math.inf), np.fmax.reduce(found, initial=-math.inf), len(found)


def _widest(one: tuple[float, float, int], other: tuple[float, float, int]) -> tuple[float, float, int]:
    return min(one[0], other[0]), max(one[1], other[1]), one[2] + other[2]


def _bin_of(values: Array, low: float, high: float) -> Array:
    return ((values / 2 - low / 2) / (high / 2 - low / 2) * (_BINS - 1)).astype(np.int64)


def _known(values: Array) -> Array:
    return values[~np.isnan(values)]


def _histogram(
    part: Any, values: Callable[[Any], Array], bins: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Each bin's count and least value."""
    found = _known(values(part))
    places, least = bins(found), np.full(_BINS, math.inf)
    np.minimum.at(least, places, found)
    return np.bincount(places, minlength=_BINS), least


def _merge_histograms(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    return one[0] + other[0], np.minimum(one[1], other[1])


def _tally(
    part: Any, values: Callable[[Any], Array], bins: Callable[[Array], Array], only: int
) -> tuple[Array, Array]:
    found = _known(values(part))
    return np.unique(found[bins(found) == only], return_counts=True)


def _merge_tallies(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    found, places = np.unique(np.append(one[0], other[0]), return_inverse=True)
    return found, np.bincount(places, np.append(one[1], other[1]), len(found))
