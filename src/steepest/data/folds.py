"""Which rows are independent, and the folds and clusters that follow. The rows stay where they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple, cast

import numpy as np

from steepest.data.block import Block
from steepest.data.dask import beside
from steepest.data.labels import label_totals
from steepest.data.source import MemorySource, Source
from steepest.data.splits import UNITS
from steepest.native import Array

FOLDS = 5
_TIME_FOLDS = (1.0, 0.85, 0.7, 0.55)  # shares of the rows at which they end and begin: each trains on over half
_TIME_BLOCK = UNITS // 12  # so long that neighbouring blocks' errors differ, and few enough for Student's t

RowSet = list[range] | Array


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
