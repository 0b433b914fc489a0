"""fit, predict, test, update and show. Each hands its options to the library and prints what comes back."""

import re
import sys
from typing import Any

import click

from steepest.cli import explore, terminal
from steepest.cli.options import (
    Command,
    choice,
    column_options,
    given,
    json_option,
    option,
    reading_options,
    table_argument,
    tables,
    under,
)
from steepest.errors import InputError

DIVERGED = 1
_MODELS = "linear ridge lasso elasticnet huber quantile poisson logistic perceptron adaline"


def _rate(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a number nor auto") from None


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a share, such as 0.2 or 20%") from None


_FIT = [
    table_argument(),
    *under(
        "Columns",
        option("--label", "The column to predict. Without a header, columns are 1, 2, ...", "COLUMN"),
        *column_options(),
        option("--weight", "Take each row's weight from this column.", "COLUMN"),
        choice("--task", "regression classification", "By default, text or two values mean classification."),
        option("--classes", "Keep only the rows of these classes.", "A,B", multiple=True),
        option("--positive", "The class that is the event.", "CLASS"),
        option("--class-weight", "balanced, or pairs such as yes=5,no=1.", "WEIGHTS"),
    ),
    *under(
        "Output",
        option("--out", "Save the model here.", "MODEL"),
        option("--report", "Write an HTML report here.", "PAGE"),
        json_option(),
    ),
    *under(
        "The model (what you set, the search leaves alone)",
        choice("--model", _MODELS, f"{_MODELS.replace(' ', ', ')}.", "NAME"),
        option("--alpha", "The penalty; 1/C for logistic regression.", "NUMBER", type=float),
        option("--l1-ratio", "The L1 share of an elasticnet or logistic penalty.", "SHARE", type=_share),
        option("--quantile", "Which quantile to predict; 0.5 is the median.", "SHARE", type=_share),
        option("--degree", "Fit a polynomial of this degree.", "N", type=int),
        choice("--scale", "standard minmax none", "The scaling that descent and penalties see."),
        option("--no-improve", "Skip step 5, the search for a better model."),
        option("--self-train", "Let a classifier learn from rows with no label too."),
    ),
    *under(
        "The solver",
        choice("--solver", "auto exact batch minibatch sgd", "auto, exact, batch, minibatch or sgd.", "NAME"),
        option("--learning-rate", "auto, or a number for the textbook's rule, unscaled.", "RATE", type=_rate),
        option("--batch-size", "Rows in each step of descent.", "N", type=int),
        option("--epochs", "The most passes of descent over the rows.", "N", type=int),
    ),
    *under(
        "Testing",
        option("--test-size", "The share of rows to hold out: 0.2 by default, 0 for none.", "SHARE", type=_share),
        option("--test", "Test on this table instead.", "TABLE"),
        option("--split-by", "Hold out the latest rows by this date or number.", "COLUMN"),
        option("--group", "Keep rows that share this column's value on one side.", "COLUMN"),
        option("--seed", "Seeds the split and every shuffle: 0 by default.", "N", type=int),
        option("--refit", "After testing, train the saved model on every row."),
    ),
    *reading_options(),
]


@click.command(cls=Command, params=_FIT, short_help="Get, clean, train, test and improve a model of a table.")
def fit(table: tuple[str, ...], as_json: bool | None, **options: Any) -> int:
    """Get, clean, train, test and improve a model that predicts one column of TABLE.

    TABLE is delimited text, Parquet, Excel, JSON Lines or LIBSVM: a file, a glob, or - for standard input.
    """
    from steepest import api
    from steepest.cli import text, watch

    with watch.watching():
        model = api.fit(tables(table), **given(options))
    if as_json:
        terminal.show_json(model.to_dict())
    else:
        terminal.show([*text.of_fit(model.fitted), *text.written(model.status, options["out"], options["report"])])
    return DIVERGED if model.status == "diverged" else 0


def _load(path: str, command: str) -> Any:
    from steepest import api

    model = api.load(path)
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


_PREDICT = [
    click.Argument(["model"]),
    table_argument(),
    *under(
        "Output",
        option("--out", "Write the CSV here, not to standard output.", "FILE"),
        option("--keep", "Carry these columns along, with commas.", "COLUMNS", multiple=True),
        option("--threshold", "The probability from which a row is positive.", "SHARE", type=_share),
        option(
            "--interval",
            "Add lower and upper bounds that hold the label with this chance: 0.95 by default.",
            "[LEVEL]",
            type=_share,
        ),
        option("--explain", "Add a base and each column's share, which add up to the prediction."),
    ),
    *reading_options(),
]


class _Predict(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """--interval takes a level only if a number follows it, so that it may stand before a file's name."""
        bare = [
            word == "--interval" and not re.fullmatch(r"[\d.]+%?", following)
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, [word + "=0.95" * alone for word, alone in zip(args, bare, strict=True)])


@click.command(cls=_Predict, params=_PREDICT, short_help="Write a prediction for each row of a table, as CSV.")
def predict(model: str, table: tuple[str, ...], out: str | None, **options: Any) -> None:
    """Write MODEL's prediction for each row of TABLE, as CSV. A classifier adds each class's probability."""
    from steepest.api.session import check_outputs
    from steepest.cli import watch

    out = None if out == "-" else out
    loaded = _load(model, "predict")
    check_outputs({"--out": out}, [model])
    with watch.watching():
        rows = loaded.write_predictions(tables(table), sys.stdout.buffer if out is None else out, **given(options))
    if out is not None:
        terminal.say(f"Wrote {rows:,} prediction{'s' * (rows != 1)} to {out}.")


@click.command(
    cls=Command,
    params=[click.Argument(["model"]), table_argument(), *under("Output", json_option()), *reading_options()],
    short_help="Score a model on labelled rows.",
)
def test(model: str, table: tuple[str, ...], as_json: bool | None, **options: Any) -> None:
    """Score MODEL on the labelled rows of TABLE, beside a trivial baseline."""
    from steepest.cli import text, watch

    with watch.watching():
        result = _load(model, "test").test(tables(table), **given(options))
    if as_json:
        terminal.show_json(result.to_dict())
    else:
        terminal.show(text.of_test(result))


_UPDATE = [
    click.Argument(["model"]),
    table_argument(),
    *under(
        "Output", option("--out", "Save the new model here. It may be MODEL.", "MODEL", required=True), json_option()
    ),
    *reading_options(),
]


@click.command(cls=Command, params=_UPDATE, short_help="Go on training a model with new rows.")
def update(model: str, table: tuple[str, ...], out: str, as_json: bool | None, **options: Any) -> int:
    """Score MODEL on the rows of TABLE, then learn from them. The cleaning and the terms stay as they are.

    It is exact for least squares. Other models take online steps.
    """
    from steepest.api import record
    from steepest.api.session import check_outputs
    from steepest.cli import text, watch

    loaded = _load(model, "update")
    check_outputs({"--out": out}, [tables(table)])
    with watch.watching():
        loaded.update(tables(table), **given(options))
    if loaded.status != "diverged":
        loaded.save(out)
    if as_json:
        terminal.show_json(record.of_update(loaded.fitted))
    else:
        terminal.show([*text.of_update(loaded.fitted), *text.written(loaded.status, out, None)])
    return DIVERGED if loaded.status == "diverged" else 0


_SHOW = [
    click.Argument(["model"]),
    *under(
        "Output",
        option("--all everything", "List every column and weight, however many."),
        option("--report", "Also write the model's HTML report here.", "PAGE"),
        json_option(),
    ),
]


@click.command(cls=Command, params=_SHOW, short_help="Show a model's weights, intervals and training.")
def show(model: str, everything: bool | None, report: str | None, as_json: bool | None) -> None:
    """Show MODEL's weights in the data's units, their intervals and p-values, and how it was trained."""
    from steepest.api import record
    from steepest.api.session import check_outputs
    from steepest.cli import text, weights

    loaded = _load(model, "show")
    check_outputs({"--report": report}, [model])
    if report is not None:
        loaded.report(report)
    if hasattr(loaded, "estimator"):
        if as_json:
            terminal.show_json(loaded.to_dict())
        else:
            terminal.show(weights.of_estimator(loaded, bool(everything)))
    elif not hasattr(loaded, "fitted"):
        explore.show(loaded, bool(everything), bool(as_json))
    elif as_json:
        terminal.show_json({**loaded.to_dict(), "summary": record.inference(loaded.fitted)})
    else:
        terminal.show(text.of_model(loaded.fitted, bool(everything)))
