"""Keywords, which are the command's options: sorting them by step, and spelling them as a command again."""

import difflib
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from steepest.errors import InputError
from steepest.solvers.descent import GradientDescent
from steepest.tables.names import shown
from steepest.tables.options import ReadOptions
from steepest.workflow.options import flag

Options = TypeVar("Options")

READING = ("sheet", "missing", "kind", "header", "separator", "encoding", "decimal", "dates", "bad_cells")
_LISTS = ("features", "ignore", "classes", "missing", "keep")
_NAMES = ("label", "weight", "split_by", "group", "positive")


def tidied(options: Mapping[str, Any], *kinds: Any, also: Iterable[str] = ()) -> dict[str, Any]:
    """The options that are set, each in one form. They must be for reading, or fields of the dataclasses."""
    known = {*READING, *also, *(field.name for kind in kinds for field in fields(kind))}
    given = {name: value for name, value in options.items() if value is not None}
    if "improve" in known and given.pop("no_improve", False):
        given["improve"] = False
    for name in given.keys() - known:
        near = difflib.get_close_matches(name, sorted(known), 1)
        raise InputError(f"There is no option {name!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
    given |= {name: tuple(map(str, several(given[name]))) for name in _LISTS if name in given}
    given |= {name: _name(name, given[name]) for name in _NAMES if name in given}
    if "kind" in given:
        given["kind"] = _kinds(given["kind"])
    return {name: value for name, value in given.items() if not _is_idle(name, value)}


def _name(option: str, value: Any) -> str:
    if isinstance(value, tuple):  # a column of a pandas MultiIndex
        return " ".join(map(str, value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InputError(
            f"{flag(option)} takes one name from the table, not a {type(value).__name__}. "
            "Values that are held apart must first be added to the table as a column."
        )
    return str(value)


def _is_idle(name: str, value: Any) -> bool:
    """Whether the option says nothing: an empty list, or a switch in its usual position."""
    if isinstance(value, bool):
        return name != "header" and value == (name == "improve")
    return isinstance(value, tuple) and not value


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _kinds(kinds: Any) -> dict[str, str]:
    if isinstance(kinds, Mapping):
        return {str(name): kind for name, kind in kinds.items()}
    pairs = [str(entry).rpartition("=") for entry in several(kinds)]
    for name, _, kind in pairs:
        if not name:
            raise InputError(f"--kind takes COLUMN=KIND, such as zip=category, not {shown(kind)}.")
    return {name: kind.strip().lower() for name, _, kind in pairs}


def picked(kind: type[Options], options: Mapping[str, Any]) -> Options:
    """A dataclass of options, from those of the tidied ones that are its fields."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in options.items() if name in names})


def reading(options: Mapping[str, Any]) -> ReadOptions:
    return picked(ReadOptions, {**options, "kinds": options.get("kind", {})})


def command_line(command: str, table: Any, options: Mapping[str, Any]) -> str:
    """The command that does the same. A frame has no name, so TABLE stands for it."""
    words = ["steepest", command, *_paths(table)]
    for name, value in options.items():
        words += _words(name, value)
    return shlex.join(words)


def _paths(table: Any) -> list[str]:
    tables = table if isinstance(table, list | tuple) else [table]
    return [os.fspath(path) for path in tables if isinstance(path, str | os.PathLike)] or ["TABLE"]


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, GradientDescent):
        names = ["learning_rate", "epochs"] + ["batch_size"] * (value.name == "minibatch")
        return ["--solver", value.name, *(word for each in names for word in _words(each, getattr(value, each)))]
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if isinstance(value, Mapping):
        pairs = [f"{key}={each}" for key, each in value.items()]
        value = pairs if name == "kind" else ",".join(pairs)
    values = _paths(value) if name == "test" else map(str, several(value))
    return [word for each in values for word in ([f"{flag(name)}={each}"] if each[:1] == "-" else [flag(name), each])]
