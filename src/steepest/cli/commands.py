"""The commands. Each hands its options to the library and prints what comes back."""

import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from steepest import files
from steepest.cli import terminal
from steepest.cli.options import JSON, Command, command, flag_for
from steepest.errors import InputError
from steepest.options.commands import (
    ClusterOptions,
    FitOptions,
    FormatOptions,
    PredictOptions,
    ReduceOptions,
    SampleOptions,
)
from steepest.options.declaration import flag
from steepest.text import counted, safe

DIVERGED = 1
LESSONS_FOLDER = "steepest-lessons"


@contextmanager
def _saving_last() -> Iterator[None]:
    """Put files in place once nothing else can fail, so that a run which ends in an error has changed none."""
    with files.together():
        yield
        sys.stdout.flush()
        for number in (signal.SIGINT, signal.SIGTERM) if click.get_current_context().obj else ():
            signal.signal(number, signal.SIG_IGN)


@command("Get, clean, train, test and improve a model of a table.", "table", FitOptions, JSON)
def fit(as_json: bool = False, **options: Any) -> int:
    """Get, clean, train, test and improve a model that predicts one column of TABLE.

    TABLE is delimited text, Parquet, Excel, JSON, LIBSVM, Stata, SPSS or SAS: a file, a glob, or - for standard input.
    """
    from steepest import native

    native.expect(native.FOR_TABLES)  # on a first run, compiling goes on beside the imports and the reading
    from steepest import api
    from steepest.cli import text

    with _saving_last():
        model = api.fit(**options)
        written = text.written(model.status, options.get("out"), options.get("report"))
        terminal.show(model.to_dict() if as_json else [*text.of_fit(model.fitted), *written])
    return DIVERGED if model.status == "diverged" else 0


def _load(path: str, command: str, **outputs: str | None) -> Any:
    from steepest import api
    from steepest.api.session import check_outputs

    model = api.load(path)
    check_outputs({flag(name): out for name, out in outputs.items()}, [path])
    only_reads = command in ("predict", "show")
    if only_reads and hasattr(model, "terms_"):
        from steepest.api.served import Served

        return Served(model)
    if not ((only_reads and hasattr(model, "write_predictions")) or isinstance(model, api.Model)):
        raise InputError(
            f"{path} holds a {type(model).__name__}, but `steepest {command}` takes a model from "
            "`steepest fit`. Open it in Python with steepest.load."
        )
    return model


class _Predict(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """--interval takes a level only if a number follows it, so that it may stand before a file's name."""
        bare = [
            word == "--interval" and not re.fullmatch(r"[\d.]+%?", following)
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, [word + "=0.95" * alone for word, alone in zip(args, bare, strict=True)])


_OUT = flag_for("--out", "Write the CSV here, not to standard output.", metavar="FILE")


@command("Write a prediction for each row of a table, as CSV.", "model", "table", _OUT, PredictOptions, cls=_Predict)
def predict(model: str, table: Any, out: str = "-", **options: Any) -> None:
    """Write MODEL's prediction for each row of TABLE, as CSV. A classifier adds each class's probability."""
    loaded = _load(model, "predict", out=None if out == "-" else out)
    rows = loaded.write_predictions(table, sys.stdout.buffer if out == "-" else out, **options)
    if out != "-":
        terminal.say(f"Wrote {counted(rows, 'prediction')} to {out}.")


@command("Score a model on labelled rows.", "model", "table", JSON, FormatOptions)
def test(model: str, table: Any, as_json: bool = False, **options: Any) -> None:
    """Score MODEL on the labelled rows of TABLE, beside a trivial baseline."""
    from steepest.cli import text

    result = _load(model, "test").test(table, **options)
    terminal.show(result.to_dict() if as_json else text.of_test(result))


_NEW_MODEL = flag_for("--out", "Save the new model here. It may be MODEL.", metavar="MODEL", required=True)


@command("Go on training a model with new rows.", "model", "table", _NEW_MODEL, JSON, FormatOptions)
def update(model: str, table: Any, out: str, as_json: bool = False, **options: Any) -> int:
    """Score MODEL on the rows of TABLE, then learn from them. The cleaning and the terms stay as they are.

    It is exact for least squares, and for other losses close to one fit to all the rows, in whatever order.
    """
    from steepest.api import record
    from steepest.api.session import check_outputs
    from steepest.cli import text

    loaded = _load(model, "update")
    check_outputs({"--out": out}, [table])
    with _saving_last():
        if loaded.update(table, **options).status != "diverged":
            loaded.save(out)
        written = text.written(loaded.status, out, None)
        terminal.show(record.of_update(loaded.fitted) if as_json else [*text.of_update(loaded.fitted), *written])
    return DIVERGED if loaded.status == "diverged" else 0


_ALL = flag_for("--all everything", "List every column and weight, however many.")
_REPORT = flag_for("--report", "Also write the model's HTML report here.", metavar="PAGE")


@command("Show a model's weights, intervals and training.", "model", _ALL, _REPORT, JSON)
def show(model: str, everything: bool = False, report: str | None = None, as_json: bool = False) -> None:
    """Show MODEL's weights in the data's units, their intervals and p-values, and how it was trained."""
    from steepest.api import record
    from steepest.cli import text

    loaded = _load(model, "show", report=report)
    if report is not None:
        loaded.report(report)
    if fitted := getattr(loaded, "fitted", None):
        facts = as_json and loaded.to_dict() | record.inference(fitted)
        terminal.show(facts or text.of_model(fitted, everything))
    elif as_json:
        terminal.show(loaded.to_dict())
    elif hasattr(loaded, "found"):
        from steepest.cli import explore_text

        terminal.show(explore_text.of(loaded.found, everything))
    else:
        terminal.show(text.of_estimator(loaded, everything))


def _explore(name: str, out: tuple[str, ...] = (), as_json: bool = False, **options: Any) -> None:
    from steepest.api import exploring
    from steepest.cli import explore_text

    if as_json and "-" in out:
        raise InputError("--json and --out - would both write to standard output. Give --out a file.")
    with _saving_last():
        model = getattr(exploring, name)(out=[sys.stdout.buffer if each == "-" else each for each in out], **options)
        if "-" not in out:
            written = explore_text.written(model.found, out, options.get("report"))
            terminal.show(model.to_dict() if as_json else [*explore_text.of(model.found), *written])


@command("Group a table's rows by k-means.", "table", ClusterOptions, JSON)
def cluster(**options: Any) -> None:
    """Clean and scale TABLE, group its rows by k-means, and describe each cluster."""
    _explore("cluster", **options)


@command("Find a table's principal components.", "table", ReduceOptions, JSON)
def reduce(**options: Any) -> None:
    """Clean and scale TABLE, and find the few directions along which its rows vary most."""
    _explore("reduce", **options)


_FOLDER = flag_for("--out", f"Write them to this folder: {LESSONS_FOLDER} by default.", metavar="FOLDER")
_LIST = flag_for("--list listing", "Name the lessons, and write nothing.")
_NO_OPEN = flag_for("--no-open", "Open no browser.")


@command(
    "Write lessons on gradient descent, with pictures to steer.", "[lesson]", _FOLDER, _LIST, _NO_OPEN, SampleOptions
)
def learn(
    lesson: str = "index", out: str = LESSONS_FOLDER, listing: bool = False, no_open: bool = False, **options: Any
) -> None:
    """Write a small site of lessons, which needs no server and no network. In a terminal, open it at LESSON.

    It replaces only pages that it wrote itself and that nobody has changed.
    """
    from steepest.lessons import catalogue

    if listing:
        terminal.show(
            terminal.grid(("lesson", "about"), [(own.name, own.summary) for own in catalogue.chapters()[1:]], "<<")
        )
        return
    page, wishes = Path(out, catalogue.find(lesson).file), SampleOptions(**options)
    import_module("steepest.lessons.loops").expect()  # on a first run, compiling goes on beside the imports
    import_module("steepest.lessons.site").write(out, wishes)
    terminal.show([safe(f"Wrote the lessons to {out}. Open {page} in a browser.")])
    if sys.stdout.isatty() and not no_open:
        import_module("webbrowser").open(page.resolve().as_uri())


@command("Write example tables, models and reports in a new folder here.")
def demo() -> None:
    """Write example tables, models and reports in a new folder here. It overwrites nothing."""
    import_module("steepest.cli.demo").run()
