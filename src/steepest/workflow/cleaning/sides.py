"""Finding which of a table's rows are independent, and placing each row in a unit accordingly."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from steepest.data import Independence, OrderedSplit, RandomSplit, lots
from steepest.native import Array
from steepest.tables.batch import Batch
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.workflow.cleaning.cleaning import Targets
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.rules import level_keys

_COPIES_SOUGHT = 1_000_000  # rows: among more, copies cannot flatter a linear model, and their search is dear
_SCREENED = 4  # columns: rows that differ in these are no copies, which settles most tables
_FEWEST_ORIGINALS = 50  # with fewer distinct rows, rows repeat because the columns have few values
_AGREEING = 0.9  # of the way from chance to always: how often rows that match in one respect do so in the other
_MANY_COPIES = 0.05  # of the rows: fewer make no interval more than a few percent too narrow
_ODD = np.uint64(0x9E3779B97F4A7C15)

Readings = Sequence[tuple[str, Reading]]
TargetsOf = Callable[[Batch], Targets]
UnitsOf = Callable[[Batch, Targets], Array]


def divide(
    table: Table, told: Independence, inputs: Readings, label: Label | None, targets: TargetsOf, share: float, seed: int
) -> tuple[Independence, UnitsOf]:
    """What is independent, given what the user `told`, and a function that gives a batch's rows their units."""
    if told.column is None:
        return _at_random(table, inputs, label, targets, share, seed)
    name, reading = told.column, table.reading(told.column)

    def values(batch: Batch) -> Array:
        if told.kind == "time":
            return reading.numbers(batch.column(name))[0].values.astype(np.float64)
        column = batch.column(name)
        words = (column if reading.form in ("words", "empty") else reading.numbers(column)[0]).words()
        return lots(level_keys(words, reading, False).to_list(), seed).take(words.codes)

    ordered = OrderedSplit.of(table.batches, lambda batch: values(batch)[targets(batch).sides == 0], share)
    return told, lambda batch, _: ordered.units(values(batch))


def _at_random(
    table: Table, features: Readings, label: Label | None, targets: TargetsOf, share: float, seed: int
) -> tuple[Independence, UnitsOf]:
    count = len(label.classes) if label else 0

    def classes(found: Targets) -> Array:
        """Of the usable rows. Without classes, all are of the first."""
        own = cast(Array, found.labels) if count else found.sides
        return own[found.sides == 0] if found.sides.any() else own

    counts = table.batches.gather(lambda batch: np.bincount(classes(targets(batch)), minlength=max(count, 1)))
    originals = _originals(table, features, targets) if label and table.rows <= _COPIES_SOUGHT else None
    split, placed, share_copied = RandomSplit.of(counts, share, seed), None, 0.0
    if originals is not None:
        every = np.concatenate(table.batches.gather(lambda batch: classes(targets(batch))))
        placed = np.split(split.units(0, every, originals), np.sum(counts, axis=1).cumsum())
        share_copied = float(np.mean(originals != np.arange(len(originals))))

    def units(batch: Batch, found: Targets) -> Array:
        own = np.zeros(batch.rows, np.int16)
        own[found.sides == 0] = split.units(batch.index, classes(found)) if placed is None else placed[batch.index]
        return own

    return Independence("copies" if share_copied >= _MANY_COPIES else "rows"), units


def _originals(table: Table, features: Readings, targets: TargetsOf) -> Array | None:
    """For each usable row, the first that has the same features and label. None unless some rows are copies.

    Rows that agree by chance, as they must where columns have few values, are no copies. They show themselves by
    sharing their features with rows of other labels, and their label with rows of other features.
    """
    for columns in [features[:_SCREENED]] * (len(features) > _SCREENED) + [features]:
        found = table.batches.gather(partial(_fingerprints, columns=columns, targets=targets))
        rows, labels = np.concatenate(found, axis=1)
        if not (matching := _pairs(both := rows ^ labels)):
            return None
    _, first, distinct = np.unique(both, return_index=True, return_inverse=True)
    pairs, every = (_pairs(rows), _pairs(labels)), len(rows) * (len(rows) - 1)
    copied = any(matching >= own * (_AGREEING + (1 - _AGREEING) * other / every) for own, other in (pairs, pairs[::-1]))
    return first[distinct] if copied and len(first) >= _FEWEST_ORIGINALS else None


def _pairs(values: Array) -> int:
    """How many ordered pairs of them are equal."""
    counts = np.diff(np.flatnonzero(np.r_[True, np.diff(np.sort(values)) > 0, True]))
    return int(counts @ (counts - 1))


def _fingerprints(batch: Batch, columns: Readings, targets: TargetsOf) -> Array:
    """Of each usable row's features, and of its label: (2, rows)."""
    found, mixed = targets(batch), np.zeros((2, batch.rows), np.uint64)

    def mix(into: Array, values: Array) -> None:
        into ^= values if values.dtype == np.uint64 else np.add(values, 0.0, dtype=np.float64).view(np.uint64)
        into ^= into >> np.uint64(32)
        into *= _ODD

    for name, reading in columns:
        if reading.form in ("words", "empty"):
            words = batch.column(name).words()
            mix(mixed[0], level_keys(words, reading, False).hash().to_numpy().take(words.codes))
        else:
            mix(mixed[0], np.nan_to_num(reading.numbers(batch.column(name))[0].values, nan=np.inf))
    if batch.csr:
        mix(mixed[0], np.bincount(batch.csr.owners, batch.csr.values * np.sin(batch.csr.columns + 1), batch.rows))
    mix(mixed[1], cast(Array, found.labels))
    mixed[1] *= _ODD  # or a feature that equals the label would cancel it
    return mixed[:, found.sides == 0]
