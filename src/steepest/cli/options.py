"""The commands' flags, made from the options' declarations, and help that lists them under headings."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import starmap
from typing import Any

import click

from steepest.options.declaration import Option, Options, flag

_YOUNG_OBJECTS = 200_000  # between collections: a wide table has a few for each column, and none is garbage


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
        gc.set_threshold(_YOUNG_OBJECTS)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        every = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading in dict.fromkeys(headings := [getattr(each, "heading", "Help") for each in every]):
            records = [each.get_help_record(ctx) for each, own in zip(every, headings, strict=True) if own == heading]
            with formatter.section(heading):
                formatter.write_dl(list(filter(None, records)), col_max=34)


def flag_for(names: str, help: str, heading: str = "Output", **settings: Any) -> click.Option:
    """Left out, it is None, so that the library's own default holds. With no value to show, it is a switch."""
    settings |= {} if "metavar" in settings else {"is_flag": True, "default": None}
    vars(made := click.Option(names.split(), help=help, **settings))["heading"] = heading
    return made


def _number(text: str) -> Any:
    """Anything else is left for the option's own check to refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text[:-1]) / 100 if text.endswith("%") else kind(text)
    return text


def _declared(name: str, known: Option) -> click.Option:
    names = f"{flag(name)} {name}" + " -k" * (known.metavar == "K")
    settings: dict[str, Any] = {"metavar": known.metavar or "|".join(known.choices)}
    if bool in known.types:
        if known.default:
            return flag_for(f"{flag('no_' + name)} no_{name}", f"Skip {known.help.lower()}", known.heading)
        names, settings = flag(name) + f"/{flag('no_' + name)}" * (known.default is None), {}
    elif known.limits or float in known.types:
        settings["type"] = _number
    elif known.choices:
        settings["type"] = click.Choice(known.choices, case_sensitive=False)
    repeatable = known.default == () or "=" in known.metavar
    return flag_for(names, known.help, known.heading, multiple=repeatable, **settings)


def command(
    short_help: str, *parameters: str | click.Option | type[Options], cls: type[Command] = Command
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a function a command, of arguments by name or [name], flags and declared options. It gets those given."""
    made: list[click.Parameter] = []
    for each in parameters:
        if isinstance(each, str):  # a table may be several, because a shell turns a glob into them
            count, name = -1 if each == "table" else 1, each.strip("[]")
            made.append(click.Argument([name], nargs=count, required=name == each, metavar=each.upper()))
        else:
            made += [each] if isinstance(each, click.Option) else starmap(_declared, each.declared.items())

    def decorate(run: Callable[..., Any]) -> click.Command:
        def call(**values: Any) -> Any:
            values |= {"table": values["table"][0]} if "table" in parameters and len(values["table"]) == 1 else {}
            return run(**{name: value for name, value in values.items() if value is not None and value != ()})

        return cls(run.__name__, callback=call, params=made, help=run.__doc__, short_help=short_help)

    return decorate


JSON = flag_for("--json as_json", "Print one JSON object in place of the text.")
