"""Options that several commands share, and help that lists them under headings."""

import gc
import os
from collections.abc import Callable
from importlib import import_module
from itertools import groupby
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class Option(click.Option):
    heading = "Options"


class Command(click.Command):
    """The context's object says whether the command has the process to itself."""

    def invoke(self, ctx: click.Context) -> Any:
        if not ctx.obj:
            return super().invoke(ctx)
        if os.environ.get("STEEPEST_THREADS", "").isdigit():
            os.environ.setdefault("POLARS_MAX_THREADS", str(max(int(os.environ["STEEPEST_THREADS"]), 1)))
        # Modules live to the end, so collecting among them, as they load and at exit, only wastes time.
        gc.disable()
        import_module("steepest.api")
        gc.freeze()
        gc.enable()
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        every = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading, options in groupby(every, lambda each: getattr(each, "heading", "Help")):
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=34)


def option(names: str, help: str, metavar: str | None = None, **settings: Any) -> Option:
    """Left out, it is None, so that the library's own default holds. With no value to show, it is a flag."""
    if metavar is None and "type" not in settings:
        settings |= {"is_flag": True, "default": None}
    return Option(names.split(), help=help, metavar=metavar, **settings)


def choice(names: str, choices: str, help: str, metavar: str | None = None) -> Option:
    kind = click.Choice(choices.split(), case_sensitive=False)
    return option(names, help, metavar or choices.replace(" ", "|"), type=kind)


def under(heading: str, *options: Option) -> list[click.Parameter]:
    for each in options:
        each.heading = heading
    return list(options)


def table_argument() -> click.Argument:
    """Several, because a shell turns a glob into them."""
    return click.Argument(["table"], nargs=-1, required=True, metavar="TABLE")


def column_options() -> list[Option]:
    return [
        option("--features", "Use only these columns, with commas.", "COLUMNS", multiple=True),
        option("--ignore", "Leave out these columns.", "COLUMNS", multiple=True),
        option("--kind", "Read a column as number, category, text, date or ignored.", "COLUMN=KIND", multiple=True),
    ]


def reading_options() -> list[click.Parameter]:
    return under(
        "Reading the table",
        option("--missing", "One more spelling of a missing cell, such as -200.", "VALUE", multiple=True),
        choice("--bad-cells", "refuse missing", "What a word in a column of numbers is: an error, or a gap."),
        option("--sheet", "Which sheet of a workbook, by name or number.", "SHEET"),
        option("--header/--no-header", "Whether the first row holds names."),
        option("--separator", "One character, tab or space.", "CHARACTER"),
        option("--encoding", "Such as cp1252.", "NAME"),
        choice("--decimal", "point comma", "The decimal mark."),
        choice("--dates", "day-first month-first", "How to read 01/02/2024."),
        option("--scheduler", "Read and compute on this Dask cluster.", "ADDRESS"),
    )


def json_option() -> Option:
    return option("--json as_json", "Print one JSON object in place of the text.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, as the library's keywords."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def tables(paths: tuple[str, ...]) -> str | list[str]:
    return paths[0] if len(paths) == 1 else list(paths)
