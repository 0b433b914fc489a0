"""`steepest.cluster` and `steepest.reduce`, and the models that they return."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
import numpy as np

from steepest.api import options as keywords
from steepest.api import record, session
from steepest.api.on_tables import OnTables, Output, write_rows
from steepest.errors import InputError
from steepest.files import PathLike
from steepest.kernels.block import Array
from steepest.models import file
from steepest.models.recipe import require
from steepest.sources.source import Source
from steepest.tables.names import split_names
from steepest.tables.output import Cells
from steepest.tables.read import read_table
from steepest.tables.table import Table
from steepest.workflow import progress
from steepest.workflow.cleaning import CleanOptions, Part, prepare
from steepest.workflow.explore import Clustering, Reduction, Space, View

Found = TypeVar("Found", Clustering, Reduction)
_OPTIONS = ("features", "ignore", "keep", "scale", "seed", "scheduler")


KIND = "unlabelled table"


class _Saved(msgspec.Struct):
    clusters: Clustering | None = None
    components: Reduction | None = None


def is_model_file(out: Output) -> bool:
    return _is_path(out) and os.fspath(out).lower().endswith(".json")  # type: ignore[arg-type]


def _is_path(out: Any) -> bool:
    return isinstance(out, str | os.PathLike)


def _cells(part: Part, found: Clustering | Reduction) -> list[Cells]:
    return [*part.kept, *found.columns(part.block)]


class TableModel(OnTables, Generic[Found]):
    """A table's cleaning and scaling, and what was found in it. Tables are as for `steepest.fit`."""

    _found_type: ClassVar[Any]
    _command: ClassVar[str]
    _count: ClassVar[str]  # the option that says how many to find

    def __init__(self, found: Found, view: View | None = None, inputs: Sequence[str] = ()) -> None:
        super().__init__(found.space.cleaning, inputs)
        self.found: Found = found
        self._view = view

    @classmethod
    def _run(cls, table: Any, count: Any, out: Any, report: PathLike | None, options: dict[str, Any]) -> Self:
        given = keywords.tidied({cls._count: count, **options}, also=(cls._count, *_OPTIONS))
        outs = list(out) if isinstance(out, list | tuple) else [] if out is None else [out]
        paths = {"--out" + " (again)" * index: path for index, path in enumerate(filter(_is_path, outs))}
        session.check_outputs({**paths, "--report": report}, [table])
        seed: int = given.get("seed", 0)
        keep: tuple[str, ...] = given.get("keep", ())
        require("--seed", seed, "a whole number from 0 to 2**32 - 1", 0, 2**32 - 1, whole=True)
        cleaning: CleanOptions = replace(keywords.picked(CleanOptions, given), test_size=0)
        reading = replace(cleaning.for_reading(keywords.reading(given)), verbatim=(*keep, *split_names(keep)))
        with session.cluster(given.get("scheduler")) as spread:
            read: Table = read_table(table, reading, spread, progress.meter("Reading"))
            progress.announce("Cleaning")
            # A LIBSVM file's first field is its label, and no part of the rows.
            ignored = (*cleaning.ignore, *filter(None, [read.label]))
            prepared = prepare(read, replace(cleaning, ignore=ignored), keep)
            name, inputs, kept = read.name, read.paths, read.find_all(keep, "--keep")
            del read
            command = keywords.command_line(cls._command, table, given)
            space = Space.of(prepared, name, command, given.get("scale", "standard"))
            session.warn(space.warnings)
            points = space.points(prepared.train)
            found = cls._found_type.of(space, points, count, seed)
            model = cls(found, found.view(points, seed), inputs)
            for each in outs:
                if is_model_file(each):
                    model.save(each)
                else:
                    model._write(prepared.parts, kept, each)
        if report is not None:
            model.report(report)
        return model

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        space = self.found.space
        columns = {
            name: {"kind": kind, "missing": missing, "done": done}
            for name, kind, missing, done in space.cleaning.columns
        }
        shared = {"rows": record.of_rows(space.rows), "columns": columns, "scale": space.scale}
        closing = {"warnings": list(space.warnings), "command": space.command}
        return dict(record.strict(self.found.record() | shared | closing))

    def write_predictions(self, table: Any, out: Output, *, keep: str | Sequence[str] = (), **options: Any) -> int:
        """Stream what `steepest predict` writes to a path or a binary file. Returns the number of rows."""
        for name in options.keys() & {"threshold", "interval", "explain"}:
            raise InputError(f"--{name} is for a model from `steepest fit`, not from `steepest {self._command}`.")
        self._check_output("--out", out, table)
        with self._reading(table, options, keep=keywords.several(keep)) as new:
            return self._write(new.parts, new.kept, out)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `steepest.load` and the command."""
        self._check_output("The model", path)
        file.save(path, KIND, {self._count: self.found})

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        self._check_output("The report", path)
        from steepest.report import explore_page

        explore_page.write(self.found, self._view, path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.found.space.table}. {self.found.choice}>"

    def _write(self, parts: Source[Part], kept: Sequence[str], out: Output) -> int:
        return write_rows(out, kept, self.found.outputs, parts.map(partial(_cells, found=self.found)))

    def _columns(self, table: Any, options: dict[str, Any]) -> list[Array]:
        with self._reading(table, options) as new:
            return [np.concatenate(parts) for parts in zip(*new.blocks.map(self.found.columns), strict=True)]


class ClusterModel(TableModel[Clustering]):
    _found_type, _command, _count = Clustering, "cluster", "clusters"

    @property
    def clusters(self) -> list[dict[str, Any]]:
        """Each one's rows, description, typical values and centre, in the columns' own units."""
        return list(self.to_dict()["clusters"])

    def predict(self, table: Any, **options: Any) -> Array:
        """Each row's cluster."""
        return self._columns(table, options)[0]


class ComponentModel(TableModel[Reduction]):
    _found_type, _command, _count = Reduction, "reduce", "components"

    @property
    def explained_variance_ratio(self) -> Array:
        return self.found.model.shares

    @property
    def loadings(self) -> dict[str, dict[str, float]]:
        """What each component multiplies each scaled feature by."""
        return dict(self.found.record()["loadings"])

    def transform(self, table: Any, **options: Any) -> Array:
        """(rows, components)."""
        return np.column_stack(self._columns(table, options))

    predict = transform


def cluster(
    table: Any,
    clusters: int | None = None,
    *,
    out: Output | Sequence[Output] | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> ClusterModel:
    """Clean and scale a table, and group its rows by k-means.

    Parameters
    ----------
    table : anything that `steepest.fit` takes.
    clusters : how many. By default, the number with the highest silhouette.
    out : where to write each row's cluster as CSV or, for a name that ends in .json, the model. Or a list.
    report : where to write an HTML report.
    **options : features, ignore, keep, scale, seed, scheduler, and `steepest.fit`'s options for reading.
    """
    return ClusterModel._run(table, clusters, out, report, options)


def reduce(
    table: Any,
    components: int | float | None = None,
    *,
    out: Output | Sequence[Output] | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> ComponentModel:
    """Clean and scale a table, and find its principal components.

    `components` is how many to keep, or the share of the variance to keep: 0.95 by default. The other
    parameters are those of `steepest.cluster`.
    """
    return ComponentModel._run(table, components, out, report, options)


def restore(payload: Any, path: PathLike) -> ClusterModel | ComponentModel:
    saved = file.decode(payload, _Saved, path)
    if saved.clusters is not None:
        return ClusterModel(saved.clusters)
    if saved.components is None:
        raise InputError(f"The model file {path} is damaged: it holds neither clusters nor components.")
    return ComponentModel(saved.components)
