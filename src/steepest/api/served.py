"""A saved linear estimator, as `steepest predict` and `steepest show` use it: with no cleaning."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from steepest.api import options as keywords
from steepest.api import record
from steepest.api.on_tables import Output, write_rows
from steepest.api.session import check_outputs, cluster, warn
from steepest.errors import InputError
from steepest.files import PathLike
from steepest.kernels.block import Array, Block
from steepest.sources.memory import MemorySource
from steepest.tables import cells
from steepest.tables.arrays import Columns, Level
from steepest.tables.batch import Batch
from steepest.tables.names import shown, split_names
from steepest.tables.output import Cells
from steepest.tables.read import read_table
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.workflow.cleaning.rules import read_numbers
from steepest.workflow.options import flag


class Served:
    def __init__(self, estimator: Any) -> None:
        self.estimator, self.name = estimator, type(estimator).__name__
        self.classes = [str(name) for name in getattr(estimator, "classes_", ())]
        self.weights, self.intercepts = np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)
        count = len(self.weights)
        self.outputs = self.classes if len(self.classes) == count else [str(n + 1) for n in range(count)]

    def to_dict(self) -> dict[str, Any]:
        def by_output(values: list[Any]) -> Any:
            return values[0] if len(values) == 1 else dict(zip(self.outputs, values, strict=True))

        terms = self.estimator.terms_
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
        raise self._lacks("report")

    def write_predictions(self, table: Any, out: Output, keep: Sequence[str] = (), **options: Any) -> int:
        for name in options.keys() & {"threshold", "interval", "explain"}:
            raise self._lacks(name)
        check_outputs({"--out": out if isinstance(out, str) else None}, [table])
        columns: Columns = self.estimator._columns
        given = keywords.tidied(options, also=("scheduler",))
        kinds = {
            name: "category" if place in columns.levels else "number" for place, name in enumerate(columns.names or ())
        }
        reading = replace(
            keywords.reading(given), kinds=kinds, expected=tuple(kinds), verbatim=(*keep, *split_names(keep))
        )
        with cluster(given.get("scheduler")) as spread:
            new = read_table(table, reading, spread)
            warn(new.notes)
            kept = new.find_all(keep, "--keep")
            work = partial(self._cells, readings=self._readings(new, columns), kept=kept)
            # Every fault is found before any row is written.
            return write_rows(out, kept, self._names(), new.batches.map(work).keep())

    def _lacks(self, option: str) -> InputError:
        return InputError(f"{flag(option)} needs a model from `steepest fit`, not a saved {self.name}.")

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
        rows = MemorySource[Block]([Block(batch.rows, dense, codes, columns.level_counts)])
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
    exact, folded = ({key: code for code, key in enumerate(own)} for own in (spellings, cells.keys_of(spellings)))
    pairs = zip(words.values, words.keys, strict=True)
    codes = np.array([exact.get(word, folded.get(key, -1)) for word, key in pairs], np.int32)
    _refuse_gaps(batch, name, (reading.gaps(words) & (codes < 0)).take(words.codes))
    return codes.take(words.codes)
