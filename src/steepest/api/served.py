"""A saved linear estimator, as `steepest predict` and `steepest show` use it: with no cleaning."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from steepest.api import record
from steepest.api.session import Output, check_outputs, cluster, warn, without_extras, write_rows
from steepest.data import Block, MemorySource, codes_of
from steepest.errors import InputError
from steepest.files import PathLike
from steepest.native import Array
from steepest.options.declaration import spelt
from steepest.tables import cells
from steepest.tables.arrays import Columns, Level
from steepest.tables.batch import Batch
from steepest.tables.output import Cells
from steepest.tables.read import read_table
from steepest.tables.reading import Reading, ReadOptions
from steepest.tables.table import Table
from steepest.text import shown
from steepest.workflow.cleaning.rules import read_numbers


class Served:
    def __init__(self, estimator: Any) -> None:
        self.estimator, self.name = estimator, type(estimator).__name__
        self.classes = [str(name) for name in getattr(estimator, "classes_", ())]
        self.weights = estimator._fitted().model.in_data_units
        count = len(self.weights)
        self.outputs = self.classes if len(self.classes) == count else [str(n + 1) for n in range(count)]

    def to_dict(self) -> dict[str, Any]:
        terms, by_output = self.estimator.terms_, partial(record.by_output, self.outputs)
        found = {
            "estimator": self.name,
            "task": "classification" if self.classes else "regression",
            "classes": self.classes or None,
            "status": self.estimator.status_,
            "diagnosis": self.estimator.diagnosis_,
            "solver": self.estimator.solver_,
            "intercept": by_output(self.weights[:, 0].tolist()),
            "coefficients": by_output([dict(zip(terms, row, strict=True)) for row in self.weights[:, 1:].tolist()]),
            "loss": self.estimator.history_.loss.tolist(),
            **record.inference(self.estimator),
        }
        return dict(record.strict(found))

    def report(self, path: PathLike) -> None:
        raise InputError(f"{spelt('report')} needs a model from `steepest fit`, not a saved {self.name}.")

    def write_predictions(self, table: Any, out: Output, **options: Any) -> int:
        wishes = without_extras(options, f"a saved {self.name}")
        check_outputs({spelt("out"): out if isinstance(out, str) else None}, [table])
        columns: Columns = self.estimator._columns
        kinds = ["category" if place in columns.levels else "number" for place in range(columns.count)]
        known = dict(zip(columns.names or (), kinds, strict=False))
        reading = ReadOptions.saved_as(wishes, wishes.keep, kind=known, expected=tuple(known))
        with cluster(wishes.scheduler) as spread:
            warn((new := read_table(table, reading, spread)).notes)
            kept = new.find_all(wishes.keep, spelt("keep"))
            readings = [(name, new.reading(name, kind)) for name, kind in zip(self._matched(new), kinds, strict=True)]
            work = partial(self._cells, readings=readings, kept=kept)
            # Every fault is found before any row is written.
            return write_rows(out, kept, self._names(), new.batches.map(work).keep())

    def _matched(self, table: Table) -> Sequence[str]:
        """The table's name for each of the estimator's columns."""
        columns: Columns = self.estimator._columns
        if columns.keys and table.has_header and all(map(table.finder.get, columns.keys)):
            return [table.find(key) for key in columns.keys]
        if columns.names is None and len(table.names) != columns.count:
            raise InputError(
                f"{table.name} has {len(table.names)} columns. This {self.name} was fitted without names, so it "
                f"needs just its {columns.count}, in the same order."
            )
        return [table.find(name, "the model needs it") for name in columns.names] if columns.names else table.names

    def _names(self) -> list[str]:
        if not self.classes and len(self.outputs) > 1:
            return [f"prediction_{output}" for output in self.outputs]
        likely = self.classes if hasattr(self.estimator, "predict_proba") else []
        return ["prediction", *(f"probability_{name}" for name in likely)]

    def _cells(self, batch: Batch, readings: list[tuple[str, Reading]], kept: list[str]) -> list[Cells]:
        columns: Columns = self.estimator._columns
        dense = tuple(_numbers(batch, *readings[place]) for place in columns.numeric)
        codes = tuple(_codes(batch, *readings[place], own) for place, own in columns.levels.items())
        rows = MemorySource.of(Block(batch.rows, dense, codes, columns.level_counts))
        values = self.estimator.predict(rows)
        found: list[Cells] = [batch.column(name).texts() for name in kept]
        if not self.classes:
            return found + list(values.reshape(batch.rows, -1).T)
        found.append(pl.Series(values.astype(str)))
        return found + (list(self.estimator.predict_proba(rows).T) if self._names()[1:] else [])


def _refuse_gaps(batch: Batch, name: str, gaps: Array) -> None:
    if gaps.any():
        raise InputError(
            f"{batch.place(int(gaps.argmax()))}, column {shown(name)}: the cell is missing, and only a model "
            "from `steepest fit` fills gaps."
        )


def _numbers(batch: Batch, name: str, reading: Reading) -> Array:
    values = read_numbers(batch, name, reading).values
    _refuse_gaps(batch, name, np.isnan(values))
    return values


def _codes(batch: Batch, name: str, reading: Reading, levels: Sequence[Level]) -> Array:
    """A level matches as it is spelled, or else folded. One that was never seen adds nothing."""
    words, spellings = batch.column(name).words(), [str(level) for level in levels]
    exact = codes_of(words.values, spellings)
    codes = np.where(exact < 0, codes_of(words.keys, cells.keys_of(spellings)), exact)
    _refuse_gaps(batch, name, (reading.gaps(words) & (codes < 0)).take(words.codes))
    return codes.take(words.codes)
