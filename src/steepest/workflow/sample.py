"""A few complete rows of a label and one or two features, from a table of any size."""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest.errors import InputError
from steepest.native import Array
from steepest.options.commands import CleanOptions, SampleOptions
from steepest.options.declaration import spelt
from steepest.tables.batch import Batch
from steepest.tables.formats import paths_of
from steepest.tables.names import AbsentColumn
from steepest.tables.read import read_table
from steepest.tables.reading import Reading, ReadOptions
from steepest.tables.table import Table
from steepest.text import counted, listed, shown
from steepest.workflow.cleaning.features import FeatureBuilder
from steepest.workflow.cleaning.label import Label, learn_label
from steepest.workflow.cleaning.rules import read_numbers

ROWS, FEWEST_ROWS = 100, 12
_OF_EACH_CLASS, _FEWEST_OF_A_CLASS = ROWS // 5, 3
_WIDEST = 1e30  # and its inverse the narrowest spread: descent at a hand-set rate meets their squares
_HOLDS = {"words": "holds text", "date": "holds dates", "time": "holds times", "empty": "is empty in every row"}


class Sample(NamedTuple):
    """Every column varies within the first few rows, so that any leading share of them can be fitted."""

    table: str
    columns: dict[str, Array]  # the features, and then the label
    classes: tuple[str, ...]  # that the label's 0 and 1 stand for, if it is no number


def draw(options: SampleOptions) -> Sample:
    wishes = CleanOptions(options.label, features=options.feature, classes=options.classes)
    reading, paths = ReadOptions.saved_as(options).expecting(wishes), paths_of(options.table)
    if all(map(os.path.isfile, paths or ())):  # a pipe can be read only once
        # Only the whole table can name the line of a bad cell, or show that a column never varies.
        try:
            return _drawn(read_table(options.table, replace(reading, abridged=True)), wishes)
        except AbsentColumn:
            raise
        except InputError:
            pass
    return _drawn(read_table(options.table, reading), wishes)


def _drawn(table: Table, wishes: CleanOptions) -> Sample:
    names = list(dict.fromkeys(table.find_all(wishes.features, spelt("feature"))))
    if len(names) not in (1, 2):
        raise InputError(f"{spelt('feature')} takes one or two columns, not {len(names)}.")
    if (name := table.find(wishes.label, spelt("label"))) in names:
        raise InputError(f"Column {shown(name)} cannot be both {spelt('label')} and {spelt('feature')}.")
    label, readings = learn_label(table, wishes)[0], {name: _reading(table, name) for name in names}
    if len(label.classes) > 2:
        raise InputError(
            f"In {table.name}, the label {shown(label.name)} has {len(label.classes):,} classes, and the lessons take "
            f"numbers or two classes. Choose two of {listed(label.classes, 6)} with {spelt('classes', ...)}."
        )
    refuse = table.options.bad_cells == "refuse"
    rows = np.concatenate(table.batches.gather(lambda batch: _complete(batch, readings, label, refuse)))
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    _check(table.name, [*names, label.name], rows, label.classes)
    return Sample(table.name, dict(zip([*names, label.name], _chosen(rows, label).T, strict=True)), label.classes)


def _reading(table: Table, name: str) -> Reading:
    if (reading := table.reading(name)).form != "number":
        raise InputError(f"In {table.name}, column {shown(name)} {_HOLDS[reading.form]}. A feature must be numbers.")
    return reading


def _complete(batch: Batch, readings: dict[str, Reading], label: Label, refuse: bool) -> Array:
    """The features and the label of the rows that have them all. A number in another unit counts as a gap."""
    builder = FeatureBuilder(batch.rows, refuse, watch=False)
    features = [read_numbers(batch, name, reading, builder) for name, reading in readings.items()]
    labels, sides = label.encode(batch, builder)
    rows = np.column_stack([*(own.values for own in features), labels]).astype(np.float64)
    kept = np.isfinite(rows).all(axis=1) & (sides is None or sides == 0)
    for own in features:
        kept &= own.affixes is None or own.affixes < 0
    return np.asarray(rows[kept])


def _check(table: str, names: list[str], rows: Array, classes: tuple[str, ...]) -> None:
    if len(rows) < FEWEST_ROWS:
        has = f"{counted(len(rows), 'row')} with no gap in {listed(names)}"
        raise InputError(f"{table} has {has}, and the lessons need {FEWEST_ROWS}.")
    for name, count in zip(classes, np.bincount(rows[:, -1] > 0, minlength=2).tolist(), strict=False):
        if count < _FEWEST_OF_A_CLASS:
            has = f"the class {shown(name)} of {shown(names[-1])} has {counted(count, 'complete row')}"
            raise InputError(f"In {table}, {has}, and the lessons need {_FEWEST_OF_A_CLASS}.")
    for name, values in zip(names, rows.T, strict=True):
        if not np.ptp(values):
            raise InputError(f"In {table}, column {shown(name)} is the same in every complete row.")
        if np.abs(values).max() > _WIDEST or np.ptp(values) < 1 / _WIDEST:
            sizes = f"runs from {values.min():g} to {values.max():g}"
            raise InputError(f"In {table}, column {shown(name)} {sizes}. Put it in a unit that brings it nearer 1.")


def _chosen(rows: Array, label: Label) -> Array:
    """From shuffled rows."""
    varied = [0, *(rows != rows[0]).argmax(axis=0)]
    wanted = [row for code in range(len(label.classes)) for row in np.flatnonzero(rows[:, -1] == code)[:_OF_EACH_CLASS]]
    chosen = list(dict.fromkeys([*varied, *wanted, *range(min(ROWS, len(rows)))]))[:ROWS]
    leading = len(set(varied))
    return rows[[*chosen[:leading], *np.random.default_rng(0).permutation(chosen[leading:])]]
