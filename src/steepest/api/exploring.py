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
        """What `--json` prints.

        Returns
        -------
        dict
            Of values that JSON can hold.

        Examples
        --------
        >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
        >>> model = steepest.cluster(shoppers, 2)
        >>> model.to_dict()["k"]
        2
        """
        space = self.found.space
        shared = {"rows": record.of_rows(space.rows), "columns": record.of_columns(space.cleaning)}
        closing = {"scale": space.scale, "warnings": list(space.warnings), "command": space.command}
        return dict(record.strict(self.found.record() | shared | closing))

    def write_predictions(self, table: Any, out: Output, **options: Any) -> int:
        """Stream what `steepest predict` writes, in bounded memory.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        out : path or binary file
            Where the CSV goes.
        **options
            `keep`, as for the command, and those that say how to read a table.

        Returns
        -------
        int
            The number of rows.

        Examples
        --------
        >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
        >>> model = steepest.cluster(shoppers, 2)
        >>> model.write_predictions(shoppers, "clusters.csv", keep="visits")
        6
        """
        wishes = without_extras(options, f"one from `steepest {self._command}`")
        self._check_output(spelt("out"), out, table)
        with self._reading(table, wishes) as new:
            return self._write(new.parts, new.kept, out)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `steepest.load` and the command.

        Parameters
        ----------
        path : str or path
            The file. It is written whole or not at all, and is never one of the model's tables.

        Examples
        --------
        >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
        >>> model = steepest.cluster(shoppers, 2)
        >>> model.save("shoppers.json")
        >>> len(steepest.load("shoppers.json").clusters)
        2
        """
        self._check_output("The model", path)
        file.save(path, "unlabelled table", {self._count: self.found})

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page.

        Parameters
        ----------
        path : str or path
            The file. It is written whole or not at all, and is never one of the model's tables.

        Examples
        --------
        >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
        >>> model = steepest.cluster(shoppers, 2)
        >>> model.report("shoppers.html")
        """
        self._check_output("The report", path)
        from steepest.report import explore_page

        explore_page.write(self.found, self._view, path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.found.space.table}. {self.found.choice}>"

    def _write(self, parts: Source[Part], kept: Sequence[str], out: Output) -> int:
        found: Found = self.found
        return write_rows(out, kept, found.outputs, parts.map(lambda part: [*part.kept, *found.columns(part.block)]))


class ClusterModel(TableModel[Clustering]):
    """A table's cleaning, its scaling and its k-means centres. `steepest.cluster` and `steepest.load` make one.

    Attributes
    ----------
    clusters : list of dict
        Each one's `rows`, `description`, `typical` values and `centre`, in the columns' own units. The largest is
        first.

    Examples
    --------
    >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
    >>> model = steepest.cluster(shoppers, 2)
    >>> sorted(round(each["typical"]["visits"]) for each in model.clusters)
    [2, 21]
    """

    _command, _count = "cluster", "clusters"

    @property
    def clusters(self) -> list[dict[str, Any]]:
        """Each one's rows, description, typical values and centre, in the columns' own units."""
        return list(self.to_dict()["clusters"])

    def predict(self, table: Any, **options: Any) -> Array:
        """Each row's cluster.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        ndarray of shape (rows,)
            Places in `clusters`.

        Examples
        --------
        >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
        >>> model = steepest.cluster(shoppers, 2)
        >>> len(set(model.predict(shoppers)[:3]))
        1
        """
        found = self.found
        return self._gathered(lambda block: found.columns(block)[0], table, options)


class ComponentModel(TableModel[Reduction]):
    """A table's cleaning, its scaling and its principal components. `steepest.reduce` and `steepest.load` make one.

    Attributes
    ----------
    explained_variance_ratio : ndarray of shape (components,)
        Each component's share of the variance.
    loadings : dict of dict
        What each component multiplies each scaled feature by.

    Examples
    --------
    >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
    >>> model = steepest.reduce(shoppers, 1)
    >>> round(model.loadings["component_1"]["visits"], 2)
    0.71
    """

    _command, _count = "reduce", "components"

    @property
    def explained_variance_ratio(self) -> Array:
        """Each component's share of the variance."""
        return self.found.model.shares

    @property
    def loadings(self) -> dict[str, dict[str, float]]:
        """What each component multiplies each scaled feature by."""
        return dict(self.found.record()["loadings"])

    def transform(self, table: Any, **options: Any) -> Array:
        """Each row's place along each component. `predict` is another name for it.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        ndarray of shape (rows, components)

        Examples
        --------
        >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
        >>> model = steepest.reduce(shoppers, 1)
        >>> model.transform(shoppers).shape
        (6, 1)
        """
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
    >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
    >>> model = steepest.cluster(shoppers, 2)
    >>> [each["rows"] for each in model.clusters]
    [3, 3]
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
    >>> shoppers = {"visits": [1, 2, 3, 20, 21, 22], "spent": [9, 14, 10, 80, 95, 85]}
    >>> model = steepest.reduce(shoppers, 1)
    >>> model.explained_variance_ratio.round(2)
    array([1.])
    """
    return ComponentModel._run(options, Reduction.of)


def restore(content: Any) -> ClusterModel | ComponentModel:
    if content.get("clusters") is not None:
        return ClusterModel(file.decode(content["clusters"], Clustering))
    require(content.get("components") is not None, "it holds neither clusters nor components")
    return ComponentModel(file.decode(content["components"], Reduction))
