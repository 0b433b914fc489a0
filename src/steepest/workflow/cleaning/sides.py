"""Finding which of a table's rows are independent, and placing each row in a unit accordingly."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import cast

import numpy as np
import polars as pl

from steepest.data import Independence, OrderedSplit, RandomSplit, lots
from steepest.native import Array
from steepest.tables.batch import Batch, Numbers
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.workflow.cleaning.cleaning import Targets, Weight
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.rules import level_keys

_COPIES_SOUGHT = 1_000_000  # rows: among more, copies cannot flatter a linear model, and their search is dear
_SCREENED = 4  # columns: rows that differ in these are no copies, which settles most tables
_FEWEST_ORIGINALS = 50  # with fewer distinct rows, rows may repeat because the columns have few values
_ROOM = 20  # but not if their values could combine in this many times as many ways
_DISTINCT = 0.9  # of the rows: a column of words with more values names them, and may tell copies apart
_AGREEING = 0.9  # of the way from chance to always: how often rows that match in one respect do so in the other
_MANY_COPIES = 0.05  # of the rows: fewer make no interval more than a few percent too narrow
_ROWS_COUNTED = 300_000  # that a table of frequencies may become
_SHARED = 0.75  # of its rows: at most so many differ in their features
_ODD = np.uint64(0x9E3779B97F4A7C15)

Readings = Sequence[tuple[str, Reading]]
TargetsOf = Callable[[Batch], Targets]
UnitsOf = Callable[[Batch, Targets], Array]


def divide(
    table: Table, told: Independence, inputs: Readings, label: Label | None, targets: TargetsOf, share: float, seed: int
) -> tuple[Independence, UnitsOf]:
    """What is independent, given what the user `told`, and a function that gives a batch's rows their units."""
    if told.column is None:
        many_copies, units = _at_random(table, inputs, label, targets, share, seed)
        return replace(told, kind="copies" if many_copies else "rows"), units
    name, reading = told.column, table.reading(told.column)

    def values(batch: Batch) -> Array:
        if told.kind == "time":
            return reading.numbers(batch.column(name))[0].values.astype(np.float64)
        column = batch.column(name)
        words = (column if reading.form in ("words", "empty") else reading.numbers(column)[0]).words()
        return lots(level_keys(words, reading, False).to_list(), seed).take(words.codes)

    ordered = OrderedSplit.of(table.batches, lambda batch: values(batch)[targets(batch).sides == 0], share)
    return told, lambda batch, _: ordered.units(values(batch))


def one_by_one(table: Table, weight: Weight, features: Readings, targets: TargetsOf) -> Table | None:
    """A table of frequencies as the rows that it counts, so that each cell is on every side. None for any other.

    Held out whole, a cell would take with it all that is known of its class or its level.
    """
    if table.rows > _ROWS_COUNTED:
        return None
    cells = np.concatenate(table.batches.gather(lambda batch: _fingerprints(batch, features, targets)[0]))
    are_levels = len(cells) < _FEWEST_ORIGINALS and all(reading.form == "words" for _, reading in features)
    if len(np.unique(cells)) > _SHARED * len(cells) and not are_levels:
        return None

    def counts(batch: Batch) -> Array:
        found = targets(batch)
        return np.where(found.sides == 0, cast(Array, found.weights), 0).astype(np.int64)

    # Past the limit, a row stands for several.
    size = max(-(-table.batches.reduce(lambda batch: int(counts(batch).sum())) // _ROWS_COUNTED), 1)
    firsts = list(
        accumulate(table.batches.gather(lambda own: int(np.maximum(-(-counts(own) // size), 1).sum())), initial=0)
    )

    def repeated(batch: Batch) -> Batch:
        copies = np.maximum(-(-(own := counts(batch)) // size), 1)
        shares = np.full(copies.sum(), float(size))
        shares[copies.cumsum() - 1] = np.where(own > 0, own - size * (copies - 1), cast(Array, targets(batch).weights))
        rows = batch.pick(np.repeat(np.arange(batch.rows), copies))
        return replace(rows, columns={**rows.columns, weight.name: Numbers(shares, 0)}, first_row=firsts[batch.index])

    return replace(table, rows=firsts[-1], batches=table.batches.map(repeated).keep())


def _at_random(
    table: Table, features: Readings, label: Label | None, targets: TargetsOf, share: float, seed: int
) -> tuple[bool, UnitsOf]:
    count = len(label.classes) if label else 0

    def classes(found: Targets) -> Array:
        """Of the usable rows. Without classes, all are of the first."""
        own = cast(Array, found.labels) if count else found.sides
        return own[found.sides == 0] if found.sides.any() else own

    counts = table.batches.gather(lambda batch: np.bincount(classes(targets(batch)), minlength=max(count, 1)))
    originals = (
        _originals(table, features, targets)
        if label and (features or table.sparse_width) and table.rows <= _COPIES_SOUGHT
        else None
    )
    split, placed, share_copied = RandomSplit.of(counts, share, seed), None, 0.0
    if originals is not None:
        every = np.concatenate(table.batches.gather(lambda batch: classes(targets(batch))))
        placed = np.split(split.units(0, every, originals), np.sum(counts, axis=1).cumsum())
        share_copied = float(np.mean(originals != np.arange(len(originals))))

    def units(batch: Batch, found: Targets) -> Array:
        own = np.zeros(batch.rows, np.int16)
        own[found.sides == 0] = split.units(batch.index, classes(found)) if placed is None else placed[batch.index]
        return own

    return share_copied >= _MANY_COPIES, units


def _originals(table: Table, features: Readings, targets: TargetsOf) -> Array | None:
    """For each usable row, the first that has the same features and label. None unless some rows are copies.

    Rows that agree by chance, as they must where columns have few values, are no copies. They show themselves by
    sharing their features with rows of other labels, and their label with rows of other features.
    """
    features = [(name, reading) for name, reading in features if not _names_rows(table, name, reading)]
    for columns in [features[:_SCREENED]] * (len(features) > _SCREENED) + [features]:
        found = table.batches.gather(partial(_fingerprints, columns=columns, targets=targets))
        rows, labels = np.concatenate(found, axis=1)
        if not (matching := _pairs(both := rows ^ labels)):
            return None
    _, first, distinct = np.unique(both, return_index=True, return_inverse=True)
    pairs, every = (_pairs(rows), _pairs(labels)), len(rows) * (len(rows) - 1)
    copied = any(matching >= own * (_AGREEING + (1 - _AGREEING) * other / every) for own, other in (pairs, pairs[::-1]))
    return first[distinct] if copied and _have_room(table, features, len(first)) else None


def _names_rows(table: Table, name: str, reading: Reading) -> bool:
    """Whether it is a column of codes, one for each row."""

    def codes(batch: Batch) -> int:
        values = batch.column(name).words().values
        return len(values) - int(values.str.contains(" ", literal=True).sum())

    enough = _DISTINCT * table.rows
    return reading.form == "words" and table.batches.reduce(codes) > enough and _values(table, name, reading) > enough


def _values(table: Table, name: str, reading: Reading) -> int:
    """How many different ones a column has."""
    return pl.Series(np.concatenate(table.batches.gather(partial(fingerprint, name=name, reading=reading)))).n_unique()


def _have_room(table: Table, features: Readings, distinct: int) -> bool:
    """Whether rows that repeat had others to be."""
    ways = accumulate((_values(table, *own) for own in features), operator.mul)
    return distinct >= _FEWEST_ORIGINALS or any(count >= _ROOM * distinct for count in ways)


def _pairs(values: Array) -> int:
    """How many ordered pairs of them are equal."""
    counts = np.diff(np.flatnonzero(np.r_[True, np.diff(np.sort(values)) > 0, True]))
    return int(counts @ (counts - 1))


def fingerprint(batch: Batch, name: str, reading: Reading) -> Array:
    """64 bits for each cell of a column, which are equal where the cells mean the same."""
    if reading.form in ("words", "empty"):
        words = batch.column(name).words()
        return level_keys(words, reading, False).hash().to_numpy().take(words.codes)
    return _bits(np.nan_to_num(reading.numbers(batch.column(name))[0].values, nan=np.inf))


def _bits(values: Array) -> Array:
    return values if values.dtype == np.uint64 else np.add(values, 0.0, dtype=np.float64).view(np.uint64)


def _fingerprints(batch: Batch, columns: Readings, targets: TargetsOf) -> Array:
    """Of each usable row's features, and of its label: (2, rows)."""
    found, mixed = targets(batch), np.zeros((2, batch.rows), np.uint64)

    def mix(into: Array, values: Array) -> None:
        into ^= _bits(values)
        into ^= into >> np.uint64(32)
        into *= _ODD

    for name, reading in columns:
        mix(mixed[0], fingerprint(batch, name, reading))
    if batch.csr:
        mix(mixed[0], np.bincount(batch.csr.owners, batch.csr.values * np.sin(batch.csr.columns + 1), batch.rows))
    mix(mixed[1], cast(Array, found.labels))
    mixed[1] *= _ODD  # or a feature that equals the label would cancel it
    return mixed[:, found.sides == 0]
