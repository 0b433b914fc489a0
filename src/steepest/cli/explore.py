"""cluster and reduce: the commands for a table with no label."""

import sys
from typing import Any

import click

from steepest.cli import terminal
from steepest.cli.options import (
    Command,
    Option,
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


def _count_or_share(text: str) -> int | float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text) if "." in text else int(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a number of components nor a share, such as 90%") from None


def _parameters(count: Option, what: str) -> list[click.Parameter]:
    out = f"Write each row's {what} as CSV (- is standard output); a .json name gets the model. Repeatable."
    return [
        table_argument(),
        *under(
            "The model",
            count,
            choice("--scale", "standard minmax none", "How numbers are scaled: standard by default."),
            option("--seed", "Seeds every random choice: 0 by default.", "N", type=int),
        ),
        *under("Columns", *column_options()),
        *under(
            "Output",
            option("--out", out, "FILE", multiple=True),
            option("--keep", "Carry these columns into the CSV, with commas.", "COLUMNS", multiple=True),
            option("--report", "Write an HTML report here.", "PAGE"),
            json_option(),
        ),
        *reading_options(),
    ]


def _run(command: str, table: tuple[str, ...], out: tuple[str, ...], as_json: bool | None, **options: Any) -> None:
    from steepest.api import exploring
    from steepest.cli import explore_text, watch

    if as_json and "-" in out:
        raise InputError("--json and --out - would both write to standard output. Give --out a file.")
    outputs = [sys.stdout.buffer if each == "-" else each for each in out]
    with watch.watching():
        model = getattr(exploring, command)(tables(table), out=outputs, **given(options))
    if as_json:
        terminal.show_json(model.to_dict())
    elif "-" not in out:
        terminal.show([*explore_text.of(model.found), *explore_text.written(model.found, out, options["report"])])


def show(model: Any, everything: bool, as_json: bool) -> None:
    """`steepest show` for a model of either command."""
    from steepest.cli import explore_text

    if as_json:
        terminal.show_json(model.to_dict())
    else:
        terminal.show(explore_text.of(model.found, everything))


_CLUSTERS = option("--clusters -k", "How many. By default, the number that stand apart best.", "K", type=int)
_COMPONENTS = option(
    "--components -k", "How many, or the share of the variance to keep: 95% by default.", "K", type=_count_or_share
)


@click.command(cls=Command, params=_parameters(_CLUSTERS, "cluster"), short_help="Group a table's rows by k-means.")
def cluster(**options: Any) -> None:
    """Clean and scale TABLE, group its rows by k-means, and describe each cluster."""
    _run("cluster", **options)


@click.command(
    cls=Command, params=_parameters(_COMPONENTS, "components"), short_help="Find a table's principal components."
)
def reduce(**options: Any) -> None:
    """Clean and scale TABLE, and find the few directions along which its rows vary most."""
    _run("reduce", **options)
