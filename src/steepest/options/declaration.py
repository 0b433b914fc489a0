"""Declaring an option once. Its field gives the keyword, the command's flag, the checks, the help and its spelling."""

import inspect
import math
import operator
import os
import shlex
import sys
import typing
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, ClassVar, Literal, NamedTuple, ParamSpec, Self, TypeVar, cast, get_args, get_origin

from steepest.errors import InputError

# Whether messages name options as flags.
as_flags: ContextVar[bool] = ContextVar("as_flags", default=False)
Arguments = ParamSpec("Arguments")
Declared = TypeVar("Declared")
Returned = TypeVar("Returned")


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


class Limits(NamedTuple):
    """The numbers that a setting may be."""

    wanted: str
    low: float
    high: float = sys.float_info.max
    whole: bool = False

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain number."""
        if type(value) is not int and (type(value) is not float or self.whole):
            if isinstance(value, bool) or not isinstance(value, Integral if self.whole else Real):
                raise InputError(f"{name} must be {self.wanted}, not {value!r}.")
            value = operator.index(cast(Any, value)) if self.whole else float(value)
        if not self.low <= value <= self.high:
            raise InputError(f"{name} must be {self.wanted}, not {value!r}.")
        return value


BELOW_ONE = math.nextafter(1, 0)
COUNT = Limits("a whole number of at least 1", 1, whole=True)
POSITIVE = Limits("a positive number", 1e-300)
NOT_NEGATIVE = Limits("zero or a positive number", 0)
SHARE = Limits("from 0 to 1", 0, 1)
INNER_SHARE = Limits("between 0 and 1, exclusive", 1e-300, BELOW_ONE)
SEED = Limits("a whole number from 0 to 4294967295", 0, 2**32 - 1, whole=True)
_SPOKEN = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


@dataclass
class Option:
    """What is known of an option."""

    help: str
    metavar: str
    limits: Limits | None  # of a number
    tidy: Callable[[str, Any], Any] | None  # brings each form that users may give to one
    choices: tuple[str, ...]  # the words that it may be
    default: Any
    types: tuple[type, ...] = ()  # that it may have, besides those words
    heading: str = ""

    def completed(self, hint: Any, heading: str) -> Self:
        """With what its annotation and its own class say."""
        if not self.heading:
            members = get_args(hint) if get_origin(hint) in (typing.Union, UnionType) else (hint,)
            self.choices += tuple(word for each in members if get_origin(each) is Literal for word in get_args(each))
            types: Any = (object if each is Any else get_origin(each) or each for each in members)
            self.types = tuple(each for each in types if each is not Literal and not (each is str and self.choices))
            self.heading = heading
        return self

    def checked(self, name: str, value: Any) -> Any:
        if self.tidy:
            value = self.tidy(name, value)
        if isinstance(value, str) and value in self.choices:
            return value
        if self.limits:
            return self.limits.check(spelt(name), value)
        if isinstance(value := value.item() if hasattr(value, "item") and bool in self.types else value, self.types):
            return value
        kinds = (kind for kind in self.types if kind is not type(None) and not (kind is int and float in self.types))
        names = [*self.choices, *(_SPOKEN.get(kind, f"a {kind.__name__}") for kind in kinds)]
        wanted = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        raise InputError(f"{spelt(name)} takes {wanted}, not {value!r}.")


def option(
    default: Any = None, help: str = "", metavar: str = "", limits: Limits | None = None, *,
    tidy: Callable[[str, Any], Any] | None = None, choices: Iterable[str] = (),
) -> Any:  # fmt: skip
    known = Option(help, metavar, limits, tidy, tuple(choices), default)
    return field(default=default, metadata={"option": known})


@typing.dataclass_transform(frozen_default=True)
class Options:
    """A subclass is a frozen dataclass whose `option` fields are checked when it is made. None means the default.

    Its methods are written here, since generating them for every subclass would slow each command's start by a fifth.
    """

    declared: ClassVar[dict[str, Option]]
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls, heading: str = "") -> None:
        """The command's help lists the class's own options under the `heading`."""
        cls.__doc__ = cls.__doc__ or heading or "Options."  # or `dataclass` would take long to make one up
        made: Any = dataclass(init=False, eq=False, repr=False, match_args=False)(cls)
        known = [own for own in fields(made) if own.metadata]
        cls.declared = {own.name: own.metadata["option"].completed(own.type, heading) for own in known}
        cls.__signature__ = inspect.Signature(sorted(map(_parameter, fields(made)), key=lambda own: own.kind))

    _none_is_unset = True  # as it is for a flag that was left out

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        """A switch may be turned off as on the command line: `no_improve=True`."""
        for name in sorted(keywords.keys() - self.__signature__.parameters.keys()):
            if name[:3] != "no_" or name[3:] not in self.declared or not isinstance(keywords[name], bool):
                import difflib

                near = difflib.get_close_matches(name, self.declared, 1)
                raise InputError(f"There is no option {name!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
            keywords |= {name[3:]: False} if keywords.pop(name) else {}
        for name, value in self.__signature__.bind(*arguments, **keywords).arguments.items():
            known = self.declared.get(name)
            if known is None or (value is None and type(None) in known.types):
                vars(self)[name] = value
            elif value is not known.default and not (value is None and self._none_is_unset):
                vars(self)[name] = known.checked(name, value)
        self._check()

    def _check(self) -> None:
        """Refuse options that do not go together."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"{name} cannot be changed; use dataclasses.replace")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.given().items())})"

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self.given() == other.given()

    def __hash__(self) -> int:
        return hash(tuple(self.given()))

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {name: value for name, known in self.declared.items() if _is_set(value := getattr(self, name), known)}


def _parameter(own: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY if own.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    default = inspect.Parameter.empty if own.default is MISSING else own.default
    return inspect.Parameter(own.name, kind, default=default, annotation=own.type)


def _is_set(value: Any, known: Option) -> bool:
    return value is not known.default and not (isinstance(value, str | float | int | tuple) and value == known.default)


def takes(
    declared: Callable[Arguments, Declared],
) -> Callable[[Callable[[Declared], Returned]], Callable[Arguments, Returned]]:
    """Give a function of some options their keywords as its signature, and their help in place of "{options}"."""
    options: Any = declared

    def decorate(run: Callable[[Declared], Returned]) -> Callable[Arguments, Returned]:
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            return run(options(*arguments, **keywords))

        signature = inspect.signature(options).replace(return_annotation=run.__annotations__["return"])
        entries = [
            f"{name} : {inspect.formatannotation(each.annotation)}, default {each.default!r}\n    {known.help}"
            for name, each in signature.parameters.items()
            if (known := options.declared.get(name))
        ]
        call.__module__, call.__name__, call.__qualname__ = run.__module__, run.__name__, run.__qualname__
        call.__doc__ = inspect.cleandoc(run.__doc__ or "").replace("{options}", "\n".join(entries))
        vars(call)["__signature__"] = signature
        return call

    return decorate


def switch(name: str, value: Any) -> bool:
    """A setting that is True or False, checked."""
    if type(value).__name__ != "bool":  # NumPy's too
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
