"""`steepest.fit`, which takes a table through the five steps, and `steepest.load`, which opens any saved model."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, cast

from steepest import progress
from steepest.api.model import Model
from steepest.api.session import check_outputs, cluster, is_same, warn
from steepest.errors import InputError, TrainingWarning
from steepest.files import PathLike, Stamp
from steepest.modelfile import file
from steepest.options.commands import FitOptions
from steepest.options.declaration import command_line, spelt, takes
from steepest.tables.read import Spread, read_table
from steepest.tables.reading import ReadOptions
from steepest.tables.table import Table
from steepest.text import listed
from steepest.workflow import training
from steepest.workflow.cleaning import Label, Prepared, prepare, read_new
from steepest.workflow.cleaning.apply import followed_by
from steepest.workflow.cleaning.cleaning import Cleaned
from steepest.workflow.fitted import Origin

# For each kind of model file, the module whose `restore(content)` opens it. Each is imported only
# when it is needed, because scikit-learn takes a second.
RESTORERS = {
    "table": "steepest.api.model",
    "unlabelled table": "steepest.api.exploring",
    "estimator": "steepest.estimators.saving",
}
Again = Callable[[Cleaned | None], Prepared]  # step 2 on every row, those of a test table too


@takes(FitOptions)
def fit(options: FitOptions) -> Model:
    """Get, clean, train, test and improve: the best explainable linear model for a table.

    The keywords are the options of `steepest fit`, with underscores. What you set, the search leaves alone. Where
    one names several columns, it takes a list, or one string with commas. `kind` and `class_weight` take dicts.

    Parameters
    ----------
    table : path, glob, list of paths, or frame
        Delimited text, Parquet, Excel, JSON, LIBSVM, Stata, SPSS or SAS; or a pandas, Polars, Arrow or Dask frame.
    {options}

    Returns
    -------
    Model
        A run that diverged returns one too, but saves none.

    Raises
    ------
    InputError
        For bad input or options. A fit that did not converge gives a `TrainingWarning`.

    Examples
    --------
    >>> houses = {"size": list(range(50)), "price": [3 * size + size % 2 for size in range(50)]}
    >>> model = steepest.fit(houses, label="price", improve=False)
    >>> round(model.coefficients["size"], 1), model.scores["r2"] > 0.99
    (3.0, True)
    """
    check_outputs({spelt("out"): options.out, spelt("report"): options.report}, [options.table, options.test])
    with cluster(options.scheduler) as spread:
        prepared, name, inputs, again = _prepared(options, spread)
        told = command_line("fit", options), prepared.rows, prepared.independence, _task_reason(prepared, options)
        origin, new = Origin(name, *told, prepared.warnings, bool(options.classes)), None
        if options.test is not None:
            new = read_new(prepared.cleaning, options.test, options, (), spread, prepared.independence)
            shared = [path for path in new.table.paths if any(is_same(path, own) for own in inputs)]
            more = [f"{spelt('test', own)} was trained on too, so the scores flatter the model." for own in shared[:1]]
            more += training.unknown_classes(prepared.cleaning, origin, new)
            origin = replace(origin, warnings=(*origin.warnings, *more)).tested_on(new)
            inputs += new.table.paths
        warn(origin.warnings)
        refit = partial(again, new) if again and origin.rows.test else None
        model = Model(training.run(prepared, options, origin, new, refit), inputs)
    if options.report is not None:
        model.report(options.report)
    if options.out is not None and model.status != "diverged":
        model.save(options.out)
    if model.fitted.linear.fell_short:
        warn([model.diagnosis], TrainingWarning)
    return model


def _prepared(options: FitOptions, spread: Spread | None) -> tuple[Prepared, str, tuple[str, ...], Again | None]:
    """Steps 1 and 2, with the table's name and files. Unless a refit needs them, its rows are freed."""
    table = read_table(options.table, ReadOptions.saved_as(options).expecting(options), spread)
    if (label := table.label if options.label is None else options.label) is None:
        raise InputError(
            f"Say which column to predict with {spelt('label', ...)}. {table.name} has {listed(table.names, 30)}."
        )
    progress.announce("Cleaning")
    share = options.test_size if options.test is None else 0
    settled = replace(options, label=label, task=options.settled_task, test_size=share)
    prepared = prepare(table, settled)
    refits = prepared.independence.inferred and options.test is None if options.refit is None else options.refit
    return prepared, table.name, table.paths, partial(_every_row, table, settled, prepared) if refits else None


def _every_row(table: Table, options: FitOptions, tested: Prepared, test: Cleaned | None) -> Prepared:
    """Step 2 again with none held out, and the same task and units of evidence."""
    if test is not None:
        # A column that was of no use may be absent there, and must not come back as a flag for that table's rows.
        unused = {rule.name for rule in tested.cleaning.rules} - {rule.name for rule in tested.cleaning.used}
        unused -= {role.name for role in (tested.cleaning.label, tested.cleaning.weight) if role}
        unused -= set(table.find_all(options.features, spelt("features")))
        absent = [name for name in unused if not test.table.finder.get(name)]
        table, options = (
            followed_by(table, tested.cleaning, test.table),
            replace(options, ignore=(*options.ignore, *absent)),
        )
    is_series = tested.independence.inferred
    split = {"split_by": tested.independence.column} if is_series else {} if options.split_by else {"split": "random"}
    return prepare(table, replace(options, test_size=0, task=cast(Label, tested.cleaning.label).task, **split))


def _task_reason(prepared: Prepared, options: FitOptions) -> str:
    classes = len(cast(Label, prepared.cleaning.label).classes)
    found = {0: "holds numbers", 2: "has two values"}.get(classes, "holds text")
    return "as asked" if options.settled_task else f"because the label {found}"


def load(path: PathLike) -> Any:
    """Open the model that `save` or `--out` wrote. The file is JSON, and opening it runs no code from it.

    Parameters
    ----------
    path : str or path
        From this release or any earlier one.

    Returns
    -------
    Model, ClusterModel, ComponentModel or estimator
        Whichever was saved.

    Raises
    ------
    InputError
        If the file is damaged, no model, or from a newer release.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> steepest.Ridge(alpha=5).fit(X, y).save("ridge.json")
    >>> steepest.load("ridge.json")
    Ridge(alpha=5)
    """
    stamp, (kind, content) = Stamp.of(path), file.read(path)
    if kind not in RESTORERS:
        raise InputError(f"{os.fspath(path)} holds a model of kind {kind!r}, which this Steepest does not know.")
    restore = import_module(RESTORERS[kind]).restore
    with file.checking(path):
        model = restore(content)
    if isinstance(model, Model):
        model._read_from = stamp
    return model
