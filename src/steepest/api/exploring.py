"""`steepest.cluster` and `steepest.reduce`, and the models that they return."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from steepest import progress
from steepest.api import record, session
from steepest.api.session import OnTables, Output, without_extras, write_rows
from steepest.data import Block, Source
from steepest.errors import require
from steepest.files import PathLike
from steepest.modelfile import file
from steepest.native import Array
from steepest.options.commands import ClusterOptions, ReduceOptions, SpaceOptions
from steepest.options.declaration import command_line, spelt, takes
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions
from steepest.tables.table import Table
from steepest.workflow.cleaning import CleanOptions, Part, prepare
from steepest.workflow.explore import Clustering, Projection, Reduction, Space

Found = TypeVar("Found", Clustering, Reduction)


def is_model_file(out: Output) -> bool:
    return isinstance(out, str | os.PathLike) and os.fspath(out).lower().endswith(".json")


class TableModel(OnTables, Generic[Found]):
    """A table's cleaning and scaling, and what was found in it. Tables are as for `steepest.fit`."""

    _command: ClassVar[str]
    _count: ClassVar[str]  # the option that says how many to find

    def __init__(self, found: Found, view: Projection | None = None, inputs: Sequence[str] = ()) -> None:
        super().__init__(found.space.cleaning, inputs)
        self.found: Found = found
        self._view = view

    @classmethod
    def _run(cls, options: SpaceOptions, find: Callable[[Space, Source[Block], Any, int], Found]) -> Self:
        paths = [path for path in options.out if isinstance(path, str | os.PathLike)]
        outputs = {spelt("out") + " (again)" * index: path for index, path in enumerate(paths)}
        session.check_outputs({**outputs, spelt("report"): options.report}, [options.table])
        wishes = CleanOptions(features=options.features, ignore=options.ignore, test_size=0, seed=options.seed)
        with session.cluster(options.scheduler) as spread:
            reading: ReadOptions = ReadOptions.saved_as(options, options.keep).expecting(wishes)
            read: Table = read_table(options.table, reading, spread)
            progress.announce("Cleaning")
            # A LIBSVM file's first field is its label, and no part of the rows.
            ignored = (*options.ignore, *filter(None, [read.label]))
            prepared = prepare(read, replace(wishes, ignore=ignored), options.keep)
            name, inputs, kept = read.name, read.paths, read.find_all(options.keep, spelt("keep"))
            del read
            space = Space.of(prepared, name, command_line(cls._command, options), options.scale)
            session.warn(space.warnings)
            found = find(space, points := space.points(prepared.train), getattr(options, cls._count), options.seed)
            model = cls(found, found.view(points, options.seed), inputs)
            for each in options.out:
                if is_model_file(each):
                    model.save(each)
                else:
                    model._write(prepared.parts, kept, each)
        if options.report is not None:
            model.report(options.report)
        return model

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        space = self.found.space
        shared = {"rows": record.of_rows(space.rows), "columns": record.of_columns(space.cleaning)}
        closing = {"scale": space.scale, "warnings": list(space.warnings), "command": space.command}
        return dict(record.strict(self.found.record() | shared | closing))

    def write_predictions(self, table: Any, out: Output, **options: Any) -> int:
        """Stream what `steepest predict` writes to a path or a binary file. Returns the number of rows."""
        wishes = without_extras(options, f"one from `steepest {self._command}`")
        self._check_output(spelt("out"), out, table)
        with self._reading(table, wishes) as new:
            return self._write(new.parts, new.kept, out)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `steepest.load` and the command."""
        self._check_output("The model", path)
        file.save(path, "unlabelled table", {self._count: self.found})

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        self._check_output("The report", path)
        from steepest.report import explore_page

        explore_page.write(self.found, self._view, path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.found.space.table}. {self.found.choice}>"

    def _write(self, parts: Source[Part], kept: Sequence[str], out: Output) -> int:
        found: Found = self.found
        return write_rows(out, kept, found.outputs, parts.map(lambda part: [*part.kept, *found.columns(part.block)]))


class ClusterModel(TableModel[Clustering]):
    _command, _count = "cluster", "clusters"

    @property
    def clusters(self) -> list[dict[str, Any]]:
        """Each one's rows, description, typical values and centre, in the columns' own units."""
        return list(self.to_dict()["clusters"])

    def predict(self, table: Any, **options: Any) -> Array:
        """Each row's cluster."""
        found = self.found
        return self._gathered(lambda block: found.columns(block)[0], table, options)


class ComponentModel(TableModel[Reduction]):
    _command, _count = "reduce", "components"

    @property
    def explained_variance_ratio(self) -> Array:
        return self.found.model.shares

    @property
    def loadings(self) -> dict[str, dict[str, float]]:
        """What each component multiplies each scaled feature by."""
        return dict(self.found.record()["loadings"])

    def transform(self, table: Any, **options: Any) -> Array:
        """(rows, components)."""
        found = self.found
        return self._gathered(lambda block: np.transpose(found.columns(block)), table, options)

    predict = transform


@takes(ClusterOptions)
def cluster(options: ClusterOptions) -> ClusterModel:
    """Clean and scale a table, and group its rows by k-means.

    Parameters
    ----------
    table : path, glob, list of paths, or frame
        As for `steepest.fit`.
    {options}

    Returns
    -------
    ClusterModel

    Examples
    --------
    >>> model = steepest.cluster(houses, 2)
    >>> sum(each["rows"] for each in model.clusters)
    200
    """
    return ClusterModel._run(options, Clustering.of)


@takes(ReduceOptions)
def reduce(options: ReduceOptions) -> ComponentModel:
    """Clean and scale a table, and find its principal components.

    Parameters
    ----------
    table : path, glob, list of paths, or frame
        As for `steepest.fit`.
    {options}

    Returns
    -------
    ComponentModel

    Examples
    --------
    >>> steepest.reduce(houses, 2).transform(houses).shape
    (200, 2)
    """
    return ComponentModel._run(options, Reduction.of)


def restore(content: Any) -> ClusterModel | ComponentModel:
    if content.get("clusters") is not None:
        return ClusterModel(file.decode(content["clusters"], Clustering))
    require(content.get("components") is not None, "it holds neither clusters nor components")
    return ComponentModel(file.decode(content["components"], Reduction))
