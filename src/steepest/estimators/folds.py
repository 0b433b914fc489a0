"""scikit-learn's `cv` as folds of a source, whose rows stay where they are."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from steepest.errors import InputError
from steepest.kernels.block import Array, Block
from steepest.models.search import Fold
from steepest.sources.dask import beside
from steepest.sources.memory import MemorySource
from steepest.sources.source import Source

Rows = list[range] | Array


class Division(NamedTuple):
    folds: list[Fold]
    validation_rows: Sequence[range | Array]
    is_partition: bool  # whether the validation sets divide the rows, and each fold trains on the others


def _targets(block: Block) -> list[Block]:
    return [Block(block.stored, labels=block.labels, weights=block.weights, picked=block.picked).compact()]


def targets(rows: Source[Block]) -> Block:
    """Every row's label and weight, here."""
    return Block.stack(rows.reduce(_targets))


def divide(rows: Source[Block], cv: Any, classes: bool, groups: Any) -> Division:
    edges = np.cumsum([0, *rows.reduce(_length)]).tolist()
    count = edges[-1]
    if (cv is None or isinstance(cv, Integral)) and not classes and groups is None:
        return _stretches(rows, edges, 5 if cv is None else int(cv))
    labels = targets(rows).labels
    splitter = check_cv(cv, labels, classifier=classes)
    sides = [np.asarray(side) for pair in splitter.split(np.empty((count, 0)), labels, groups) for side in pair]
    sides = [np.flatnonzero(side) if side.dtype == bool else side for side in sides]
    times, complete = np.zeros(count, np.int32), True
    for training, validation in zip(sides[::2], sides[1::2], strict=True):
        times[validation] += 1
        seen = np.zeros(count, bool)
        seen[training] = seen[validation] = True
        complete &= len(training) + len(validation) == count and bool(seen.all())
    if len(edges) > 2:
        sides = [np.sort(side) for side in sides]
    return Division(_folds(rows, edges, sides), sides[1::2], complete and bool((times == 1).all()))


def _stretches(rows: Source[Block], edges: list[int], count: int) -> Division:
    """The folds of an unshuffled KFold, as slices that cost nothing to make."""
    total = edges[-1]
    if not 2 <= count <= total:
        raise InputError(f"cv must be from 2 folds up to the number of rows (n_samples={total}), not {count}.")
    cuts = np.cumsum([0] + [total // count + (fold < total % count) for fold in range(count)]).tolist()
    held_out = [range(*stretch) for stretch in pairwise(cuts)]
    sides = [side for own in held_out for side in ([range(own.start), range(own.stop, total)], [own])]
    return Division(_folds(rows, edges, sides), held_out, True)


def _length(block: Block) -> list[int]:
    return [len(block)]


def _folds(rows: Source[Block], edges: list[int], sides: Sequence[Rows]) -> list[Fold]:
    """From training and validation rows in turn. `edges` are the rows at which the source's parts meet."""
    sources: list[Source[Block]]
    if len(edges) == 2 and isinstance(rows, MemorySource):
        (block,) = rows
        sources = [MemorySource(_pieces(block, side)) for side in sides]
    else:
        paired = beside(rows, [[_within(side, *part) for side in sides] for part in pairwise(edges)])
        sources = [paired.map(partial(_taken, index)) for index in range(len(sides))]
    return list(zip(sources[::2], sources[1::2], strict=True))


def _pieces(block: Block, rows: Rows) -> list[Block]:
    return [block.stretch(own.start, own.stop) for own in rows] if isinstance(rows, list) else [block.pick(rows)]


def _within(rows: Rows, start: int, stop: int) -> Rows:
    """Those of some ordered rows that one part has, counted from its first."""
    if isinstance(rows, list):
        clipped = (range(max(own.start, start) - start, min(own.stop, stop) - start) for own in rows)
        return [own for own in clipped if own] or [range(0)]
    first, last = np.searchsorted(rows, [start, stop])
    return (rows[first:last] - start).astype(np.min_scalar_type(stop - start))


def _taken(index: int, paired: tuple[Block, Sequence[Rows]]) -> Block:
    block, rows = paired[0], paired[1][index]
    if isinstance(rows, list) and len(rows) > 1:
        rows = np.concatenate([np.arange(own.start, own.stop) for own in rows])
    return _pieces(block, rows)[0]
