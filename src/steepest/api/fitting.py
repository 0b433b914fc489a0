"""`steepest.fit`: a table through the five steps."""

from dataclasses import replace
from typing import Any

from steepest.api import options as keywords
from steepest.api.model import Model
from steepest.api.session import check_outputs, cluster, is_same, warn
from steepest.errors import InputError, TrainingWarning
from steepest.files import PathLike
from steepest.tables.names import listed
from steepest.tables.options import ReadOptions
from steepest.tables.read import Spread, read_table
from steepest.workflow import progress, steps, updating
from steepest.workflow.cleaning import CleanOptions, Label, Prepared, prepare
from steepest.workflow.fitted import Origin
from steepest.workflow.options import TrainOptions

_FOR_CLASSES = {"classes", "positive", "class_weight", "self_train"}


def fit(
    table: Any,
    label: str | int | None = None,
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    **options: Any,
) -> Model:
    """Get, clean, train, test and improve: the best explainable linear model for a table.

    Parameters
    ----------
    table : a path, a glob, a list of paths, or a pandas, Polars, Arrow or Dask frame
    label : the column to predict. A LIBSVM file needs none.
    out, report : where to write the model and its HTML report. A run that diverged writes no model.
    **options : those of `steepest fit`, with underscores. docs/command-line.md describes them.

        Reading: sheet, missing, kind (a dict), header, separator, encoding, decimal, dates, bad_cells.
        Columns: features, ignore, weight, task, classes, positive, class_weight.
        Model: model, alpha, l1_ratio, quantile, degree, scale, improve, self_train.
        Solver: solver, learning_rate, batch_size, epochs, scheduler.
        Testing: test_size, test (another table), split_by, group, seed, refit.

    Bad input raises `InputError`, a `ValueError`. A fit that did not converge gives a `TrainingWarning`.
    """
    given = keywords.tidied({"label": label, **options}, CleanOptions, TrainOptions, also=("test", "scheduler"))
    training, test = keywords.picked(TrainOptions, given), given.get("test")
    cleaning = _clean_options(given, training)
    reading = keywords.reading(given)
    check_outputs({"--out": out, "--report": report}, [table, test])
    with cluster(given.get("scheduler")) as spread:
        prepared, name, inputs = _prepared(table, reading, cleaning, spread)
        origin = Origin(
            name,
            keywords.command_line("fit", table, given),
            prepared.rows,
            prepared.split,
            prepared.split_column,
            None,
            _task_reason(prepared, given),
            prepared.warnings,
            bool(cleaning.classes),
        )
        held_out = None
        if test is not None:
            meter = progress.meter("Reading the test table")
            new = prepared.cleaning.read(test, reading, labelled=True, spread=spread, progress=meter)
            if shared := [path for path in new.table.paths if any(is_same(path, own) for own in inputs)]:
                flattery = f"--test {shared[0]} was trained on too, so the scores flatter the model."
                origin = replace(origin, warnings=(*origin.warnings, flattery))
            if fault := updating.unknown_classes(prepared.cleaning, origin, new):
                origin = replace(origin, warnings=(*origin.warnings, f"{fault} {updating.LEFT_OUT}"))
            held_out, inputs, origin = new.labelled, inputs + new.table.paths, origin.tested_on(new)
        warn(origin.warnings)
        model = Model(steps.run(prepared, training, origin, held_out), inputs)
    if report is not None:
        model.report(report)
    if out is not None and model.status != "diverged":
        model.save(out)
    if model.status != "converged":
        warn([model.diagnosis], TrainingWarning)
    return model


def _clean_options(given: dict[str, Any], training: TrainOptions) -> CleanOptions:
    options = keywords.picked(CleanOptions, given)
    wants_classes = given.keys() & _FOR_CLASSES
    options = replace(options, task=training.task(options.task or ("classification" if wants_classes else None)))
    if "test" not in given:
        return options
    if given.get("test_size"):
        raise InputError("Pass --test or --test-size, not both.")
    return replace(options, test_size=0)


def _prepared(
    source: Any, reading: ReadOptions, options: CleanOptions, spread: Spread | None
) -> tuple[Prepared, str, tuple[str, ...]]:
    """Steps 1 and 2, with the table's name and files. The table itself is dropped, which frees its rows."""
    table = read_table(source, options.for_reading(reading), spread, progress.meter("Reading"))
    if options.label is None and table.label is None:
        raise InputError(f"Say which column to predict with --label. {table.name} has {listed(table.names, 30)}.")
    progress.announce("Cleaning")
    label = table.label if options.label is None else options.label
    return prepare(table, replace(options, label=label)), table.name, table.paths


def _task_reason(prepared: Prepared, given: dict[str, Any]) -> str:
    label: Label | None = prepared.cleaning.label
    assert label
    if given.keys() & {"task", "model", "quantile", *_FOR_CLASSES}:
        return "as asked"
    if not label.classes:
        return "because the label holds numbers"
    return "because the label has two values" if len(label.classes) == 2 else "because the label holds text"
