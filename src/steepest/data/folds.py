"""Which rows are independent, and the split, folds and clusters that follow. The rows stay where they are.

A split places each row in a unit: training rows fill units 0 to `UNITS - 1` evenly, and held-out rows as many more.
Rows that belong together share a unit, and if they have an order, the units keep it. A row's place depends on the seed
and the row, never on how rows are batched.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from steepest.data.block import Block
from steepest.data.dask import beside
from steepest.data.labels import label_totals
from steepest.data.source import MemorySource, Source
from steepest.native import Array

Part = TypeVar("Part")

UNITS = 1200  # on each side: so many that each row of a small table has its own
_LANDMARKS = 256
_ROUNDS = 4
FOLDS = 5
_TIME_FOLDS = (1.0, 0.85, 0.7, 0.55)  # shares of the rows at which they end and begin: each trains on over half
_TIME_BLOCK = UNITS // 12  # so long that neighbouring blocks' errors differ, and few enough for Student's t

_LATEST, _FEWEST_LATEST = 0.02, 5  # the share, and the rows, that stand for where a series has got to
RowSet = list[range] | Array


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


class Fold(NamedTuple):
    training: Source[Block]
    validation: Source[Block]


@dataclass(frozen=True)
class Independence:
    """What counts as one piece of evidence: a row, a row with its copies, a group, or a block of time.

    The held-out split gives each row its unit accordingly. Every fold, standard error and interval comes from those.
    """

    kind: Literal["rows", "copies", "groups", "time"] = "rows"
    column: str | None = None  # that holds the groups or the times
    inferred: bool = False  # whether the table itself showed that it is a series
    counts: bool = False  # whether a weight counts identical rows, each of which is evidence

    def __str__(self) -> str:
        return {"groups": f"groups of {self.column}", "time": f"blocks of {self.column}"}.get(self.kind, self.kind)

    def clusters(self, block: Block) -> Array | None:
        """A number below `2 * UNITS` that rows share if their errors may. None if each row stands alone."""
        if self.kind == "rows" or block.units is None:
            return None
        return block.own(block.units) // (_TIME_BLOCK if self.kind == "time" else 1)

    def deal(self, rows: Source[Block], twice: bool = False) -> list[tuple[Array, Array]]:
        """For each fold, whether it trains on each unit, and whether it validates on it.

        In time, a fold trains on all that came before it, and the latest comes first. Other folds divide the rows,
        with `twice` in two unrelated ways.
        """
        counts, places = _unit_places(rows)
        if self.kind == "time":
            sides = [(places < start, (start <= places) & (places < end)) for end, start in pairwise(_TIME_FOLDS)]
        else:
            deals = [(places * FOLDS).astype(np.intp), np.cumsum(counts > 0) % FOLDS][: 1 + twice]
            sides = [(folds != fold, folds == fold) for folds in deals for fold in range(FOLDS)]
        return [(train, valid) for train, valid in sides if counts[train].sum() > 1 and counts[valid].any()]

    def folds(self, rows: Source[Block], classes: int = 0) -> Iterator[Fold]:
        """Those whose training rows hold at least two of the `classes`, if there are any."""
        for sides in self.deal(rows):
            fold = Fold(*(_in_units(rows, side).keep() for side in sides))
            if not classes or np.count_nonzero(label_totals(fold.training, classes)) > 1:
                yield fold

    def latest(self, rows: Source[Block]) -> Source[Block]:
        """The last few of a series' rows."""
        counts = _unit_places(rows)[0]
        after = counts.sum() - counts.cumsum()
        return _in_units(rows, after < max(_LATEST * counts.sum(), _FEWEST_LATEST))

    def no_later(self, others: Source[Block], rows: Source[Block]) -> Source[Block]:
        """Those of some other rows of the table that a model of `rows` may see."""
        if self.kind != "time":
            return others
        return _in_units(others, np.arange(2 * UNITS) <= np.flatnonzero(_unit_places(rows)[0])[-1])


def _unit_places(rows: Source[Block]) -> tuple[Array, Array]:
    """Each unit's count of rows, and the share of all the rows that lie before its middle."""
    counts = rows.reduce(lambda block: np.bincount(block.own(cast(Array, block.units)), minlength=2 * UNITS))
    return counts, (counts.cumsum() - counts / 2) / max(counts.sum(), 1)


def _in_units(rows: Source[Block], chosen: Array) -> Source[Block]:
    return rows.map(lambda block: block.pick(chosen[block.own(cast(Array, block.units))]))


def hold_out(rows: Source[Block], share: float, seed: int) -> Fold:
    """One fold that validates on a share of the rows: the last units, or without units, rows at random."""
    if all(rows.gather(lambda block: block.units is not None)):
        last = _unit_places(rows)[1] > 1 - share
        return Fold(_in_units(rows, ~last), _in_units(rows, last))

    def side(held: bool, block: Block) -> Block:
        return block.pick((np.random.default_rng(seed).permutation(len(block)) < round(share * len(block))) == held)

    return Fold(rows.map(partial(side, False)), rows.map(partial(side, True)))


def given_folds(rows: Source[Block], sides: Sequence[RowSet]) -> list[Fold]:
    """From a caller's own training and validation rows in turn, by ascending position."""
    edges = np.cumsum([0, *rows.gather(len)]).tolist()
    if len(edges) == 2 and isinstance(rows, MemorySource):
        (block,) = rows
        sources: list[Source[Block]] = [MemorySource(_pieces(block, side)) for side in sides]
    else:
        paired = beside(rows, [[_within(side, *part) for side in sides] for part in pairwise(edges)])
        sources = [paired.map(partial(_taken, index)) for index in range(len(sides))]
    return list(map(Fold, sources[::2], sources[1::2]))


def _pieces(block: Block, rows: RowSet) -> list[Block]:
    return [block.stretch(own.start, own.stop) for own in rows] if isinstance(rows, list) else [block.pick(rows)]


def _within(rows: RowSet, start: int, stop: int) -> RowSet:
    """Those of some ordered rows that one part has, counted from its first."""
    if isinstance(rows, list):
        clipped = (range(max(own.start, start) - start, min(own.stop, stop) - start) for own in rows)
        return [own for own in clipped if own] or [range(0)]
    first, last = np.searchsorted(rows, [start, stop])
    return (rows[first:last] - start).astype(np.min_scalar_type(stop - start))


def _taken(index: int, paired: tuple[Block, Sequence[RowSet]]) -> Block:
    block, rows = paired[0], paired[1][index]
    if isinstance(rows, list) and len(rows) > 1:
        rows = np.concatenate([np.arange(own.start, own.stop) for own in rows])
    return _pieces(block, rows)[0]
