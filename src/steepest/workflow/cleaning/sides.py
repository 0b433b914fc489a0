"""Which split a table gets, and what the split needs to know of its rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from steepest.kernels.block import Array
from steepest.tables.batch import Batch
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.workflow import split
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.options import CleanOptions
from steepest.workflow.cleaning.rows import Targets
from steepest.workflow.cleaning.rules import level_keys

TargetsOf = Callable[[Batch], Targets]
Slots = Callable[[Batch, Targets, Array | slice], Array]


def choose_split(
    table: Table, options: CleanOptions, label: Label | None, targets: TargetsOf
) -> tuple[str, str | None, Slots]:
    """The kind of split, the column that it goes by, and a function that gives usable rows their slots."""
    if (wanted := options.split_by or options.group) is None:
        classes = len(label.classes) if label else 0
        counts = table.batches.reduce(partial(_count_classes, targets=targets, classes=classes))
        random = split.RandomSplit.of(counts, options.test_size, options.seed)
        return "stratified" if classes else "random", None, partial(_random_slots, random=random)
    name = table.find(wanted, "--group" if options.group else "--split-by")
    reading = table.reading(name)
    by_group = bool(options.group) or reading.form in ("words", "empty")
    values = partial(_lots, seed=options.seed) if by_group else _times
    of_batch = partial(values, name=name, reading=reading)
    ordered = split.OrderedSplit.of(
        table.batches, partial(_of_usable, values=of_batch, targets=targets), options.test_size
    )
    return "group" if by_group else "time", name, partial(_ordered_slots, ordered=ordered, values=of_batch)


def _count_classes(batch: Batch, targets: TargetsOf, classes: int) -> list[Array]:
    labels, _, slots = targets(batch)
    if not classes or labels is None:
        return [np.array([len(slots) - np.count_nonzero(slots)])]
    return [np.bincount(labels[slots == 0], minlength=classes)]


def _random_slots(batch: Batch, targets: Targets, usable: Array | slice, random: split.RandomSplit) -> Array:
    return random.slots(batch.index, (targets.slots if targets.labels is None else targets.labels)[usable])


def _ordered_slots(
    batch: Batch, targets: Targets, usable: Array | slice, ordered: split.OrderedSplit, values: Callable[[Batch], Array]
) -> Array:
    return ordered.slots(values(batch)[usable])


def _of_usable(batch: Batch, values: Callable[[Batch], Array], targets: TargetsOf) -> Array:
    return np.asarray(values(batch)[targets(batch).slots == 0])


def _times(batch: Batch, name: str, reading: Reading) -> Array:
    return reading.numbers(batch.column(name))[0].values.astype(np.float64)


def _lots(batch: Batch, name: str, reading: Reading, seed: int) -> Array:
    column = batch.column(name)
    words = (column if reading.form in ("words", "empty") else reading.numbers(column)[0]).words()
    return split.lots(level_keys(words, reading, False).to_list(), seed).take(words.codes)
