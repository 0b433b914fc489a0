"""Estimators in the model file: a class name, its parameters, its columns and its state."""

import math
from dataclasses import fields
from importlib import import_module
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from steepest.errors import InputError
from steepest.files import PathLike
from steepest.models import file
from steepest.solvers.descent import GradientDescent
from steepest.tables.arrays import Columns

State = TypeVar("State")


class _Named(msgspec.Struct):
    estimator: str


class _Saved(_Named, Generic[State]):
    parameters: dict[str, Any]
    columns: Columns
    state: State


def _plain(value: Any) -> Any:
    """A parameter as JSON. Code and generators (a splitter, a scorer, a callback) are left out."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, GradientDescent):
        return {"descent": {field.name: _plain(getattr(value, field.name)) for field in fields(value)}}
    if isinstance(value, dict):
        return {"dict": [_plain(list(pair)) for pair in value.items()]}
    if isinstance(value, np.ndarray | tuple):
        return {"tuple": _plain(list(value))} if isinstance(value, tuple) else {"array": _plain(value.tolist())}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float) else None


def _revived(value: Any) -> Any:
    if isinstance(value, list):
        return [_revived(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "descent":
        return GradientDescent(**content)
    makers: dict[str, Any] = {"float": float, "dict": dict, "tuple": tuple, "array": np.array}
    return makers[kind](_revived(content))


def _public_classes() -> Any:
    return import_module("steepest")


def save(path: PathLike, estimator: Any, state: Any) -> None:
    own = next(cls for cls in type(estimator).__mro__ if cls.__module__.startswith("steepest."))
    parameters = {name: _plain(getattr(estimator, name)) for name in own._get_param_names()}  # type: ignore[attr-defined]
    file.save(path, "estimator", _Saved(own.__name__, parameters, estimator._columns, state))


def restore(payload: Any, path: PathLike) -> Any:
    name = file.decode(payload, _Named, path).estimator
    cls: Any = getattr(_public_classes(), name, None) if name in _public_classes().__all__ else None
    if not hasattr(cls, "_state_type"):
        raise InputError(f"The model file {path} is damaged: there is no estimator called {name!r}.")
    holder: Any = _Saved
    saved = file.decode(payload, holder[cls._state_type], path)
    try:
        estimator = cls(**{key: _revived(value) for key, value in saved.parameters.items()})
        estimator._adopt(saved.columns, saved.state)
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"The model file {path} is damaged: {error}.") from error
    return estimator
