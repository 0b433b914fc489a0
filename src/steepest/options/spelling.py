"""Options as their user would type them: as keywords in Python, and as flags on the command line."""

import os
import shlex
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

# Whether messages name options as flags.
as_flags: ContextVar[bool] = ContextVar("as_flags", default=False)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelt(name: str, value: Any = None) -> str:
    """An option as this user would type it: alone, or with a value, for which `...` stands for any."""
    if not as_flags.get():
        return name if value is None else f"{name}={'...' if value is ... else repr(value)}"
    if isinstance(value, Mapping):
        value = shlex.quote(",".join(f"{key}={each}" for key, each in value.items()))
    is_bare = isinstance(value, bool | None) or value is ...
    return flag("no_" * (value is False) + name) + ("" if is_bare else f" {value}")


def command_line(command: str, options: Any) -> str:
    """The command that does the same, but for its outputs. A frame has no name, so TABLE stands for it."""
    given = {name: value for name, value in options.given().items() if name not in ("out", "report")}
    words = [word for name, value in given.items() for word in _words(name, value)]
    return shlex.join(["steepest", command, *_paths(vars(options)["table"]), *words])


def _paths(table: Any) -> list[str]:
    tables = table if isinstance(table, list | tuple) else [table]
    return [os.fspath(path) for path in tables if isinstance(path, str | os.PathLike)] or ["TABLE"]


def _words(name: str, value: Any) -> list[str]:
    if name == "solver" and not isinstance(value, str):
        own = ["learning_rate", "epochs"] + ["batch_size"] * ((solver := value.name) == "minibatch")
        return ["--solver", solver, *(word for each in own for word in _words(each, getattr(value, each)))]
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if isinstance(value, Mapping):
        pairs = tuple(f"{key}={each}" for key, each in value.items())
        value = pairs if name == "kind" else ",".join(pairs)
    values = _paths(value) if name == "test" else map(str, value if isinstance(value, tuple) else [value])
    return [word for each in values for word in ([f"{flag(name)}={each}"] if each[:1] == "-" else [flag(name), each])]
