"""A saved linear estimator, as `steepest predict` and `steepest show` use it: with no cleaning."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from steepest.api import record
from steepest.api.on_tables import Output, without_extras, write_rows
from steepest.api.session import check_outputs, cluster, warn
from steepest.data import Block, MemorySource, codes_of
from steepest.errors import InputError
from steepest.files import PathLike
from steepest.native import Array
from steepest.options.spelling import spelt
from steepest.tables import cells
from steepest.tables.arrays import Columns, Level
from steepest.tables.batch import Batch
from steepest.tables.options import ReadOptions
from steepest.tables.output import Cells
from steepest.tables.read import read_table
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.text import shown
from steepest.workflow.cleaning.rules import read_numbers


class Served:
    def __init__(self, estimator: Any) -> None:
        self.estimator, self.name = estimator, type(estimator).__name__
        self.classes = [str(name) for name in getattr(estimator, "classes_", ())]
        self.weights, self.intercepts = np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)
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
            "intercept": by_output(self.intercepts.tolist()),
            "coefficients": by_output([dict(zip(terms, row, strict=True)) for row in self.weights.tolist()]),
            "loss": self.estimator.history_.loss.tolist(),
            "summary": record.inference(self.estimator),
        }
        return dict(record.strict(found))

    def report(self, path: PathLike) -> None:
        raise InputError(f"{spelt('report')} needs a model from `steepest fit`, not a saved {self.name}.")

    def write_predictions(self, table: Any, out: Output, **options: Any) -> int:
        wishes = without_extras(options, f"a saved {self.name}")
        check_outputs({spelt("out"): out if isinstance(out, str) else None}, [table])
        columns: Columns = self.estimator._columns
        kinds = {
            name: "category" if place in columns.levels else "number" for place, name in enumerate(columns.names or ())
        }
        with cluster(wishes.scheduler) as spread:
            new = read_table(
                table, ReadOptions.saved_as(wishes, wishes.keep, kind=kinds, expected=tuple(kinds)), spread
            )
            warn(new.notes)
            kept = new.find_all(wishes.keep, spelt("keep"))
            work = partial(self._cells, readings=self._readings(new, columns), kept=kept)
            # Every fault is found before any row is written.
            return write_rows(out, kept, self._names(), new.batches.map(work).keep())

    def _readings(self, table: Table, columns: Columns) -> list[tuple[str, Reading]]:
        if columns.names is not None:
            names = [table.find(name, "the model needs it") for name in columns.names]
        elif len(names := list(table.names)) != columns.count:
            raise InputError(
                f"{table.name} has {len(names)} columns. This {self.name} was fitted without names, so it "
                f"needs just its {columns.count}, in the same order."
            )
        verdicts = [
            table.verdict_as(name, "category" if place in columns.levels else "number")
            for place, name in enumerate(names)
        ]
        for name, verdict in zip(names, verdicts, strict=True):
            if verdict.doubt:
                raise table.doubt(name, verdict)
        return [(name, verdict.reading) for name, verdict in zip(names, verdicts, strict=True)]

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
