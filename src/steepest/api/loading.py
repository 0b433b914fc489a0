"""`steepest.load`: any saved model."""

import os
from importlib import import_module
from typing import Any

from steepest.errors import InputError
from steepest.files import PathLike
from steepest.modelfile import file

# For each kind of model file, the module whose `restore(content)` opens it. Each is imported only
# when it is needed, because scikit-learn takes a second.
RESTORERS = {
    "table": "steepest.api.model",
    "unlabelled table": "steepest.api.exploring",
    "estimator": "steepest.estimators.saving",
}


def load(path: PathLike) -> Any:
    """The model that `save` or `--out` wrote. The file is JSON, and opening it runs no code from it."""
    kind, content = file.read(path)
    if kind not in RESTORERS:
        raise InputError(f"{os.fspath(path)} holds a model of kind {kind!r}, which this Steepest does not know.")
    restore = import_module(RESTORERS[kind]).restore
    with file.checking(path):
        return restore(content)
