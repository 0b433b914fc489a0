"""Estimators in the model file: a class name, its parameters, its columns and its state."""

import math
from dataclasses import fields
from importlib import import_module
from typing import Any, cast

import numpy as np

from steepest.files import PathLike
from steepest.modelfile import file
from steepest.options.descent import GradientDescent
from steepest.tables.arrays import Columns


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


def save(path: PathLike, estimator: Any, state: Any) -> None:
    own: Any = next(cls for cls in type(estimator).__mro__ if cls.__module__.startswith("steepest."))
    parameters = {name: _plain(getattr(estimator, name)) for name in own._get_param_names()}
    content = {"estimator": own.__name__, "parameters": parameters, "columns": estimator._columns, "state": state}
    file.save(path, "estimator", content)


def restore(content: Any) -> Any:
    public, name = import_module("steepest"), content["estimator"]
    if not hasattr(cls := name in public.__all__ and getattr(public, name), "_state_type"):
        raise ValueError(f"there is no estimator called {name!r}")
    estimator = cast(Any, cls)(**{key: _revived(value) for key, value in content["parameters"].items()})
    estimator._restore(
        file.decode(content["columns"], Columns).check(), file.decode(content["state"], estimator._state_type)
    )
    return estimator
