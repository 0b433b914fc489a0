"""Labels as the kernels take them: numbers, or classes counted from 0."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from steepest.data import balanced_weights, codes_of
from steepest.errors import InputError
from steepest.native import Array
from steepest.options.declaration import Limits
from steepest.tables.arrays import first_fault, is_sparse, numbers


def label_array(y: Any, rows: int, owner: str, several: bool = False) -> Array:
    if y is None:
        raise InputError(f"{owner} requires y to be passed, but the target y is None.")
    labels: Array = y.toarray() if is_sparse(y) else np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1 and not several:
        message = "A column-vector y was passed when a 1d array was expected; it is taken as one."
        warnings.warn(message, DataConversionWarning, stacklevel=8)
        labels = labels[:, 0]
    if labels.ndim not in ((1, 2) if several else (1,)) or 0 in labels.shape[1:]:
        raise InputError(f"y should be a 1d array, got an array of shape {labels.shape} instead.")
    if len(labels) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(labels)}.")
    return labels


def read_numbers(owner: str, several: bool, allowed: Limits, y: Any, rows: int) -> tuple[Array, None]:
    values = numbers(label_array(y, rows, owner, several), "y")
    if allowed.low > -math.inf and (least := float(values.min())) < allowed.low:
        raise InputError(f"{owner} needs each label y to be {allowed.wanted}, but row {values.argmin()} is {least:g}.")
    return values, None


def read_classes(owner: str, y: Any, rows: int) -> tuple[Array, Array]:
    classes, codes = find_classes(label_array(y, rows, owner))
    return codes, classes


def find_classes(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them."""
    if labels.dtype.kind in "fiub":
        return _numeric_classes(labels)
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    values = labels.tolist()
    distinct = dict.fromkeys(values)
    if not all(isinstance(value, str) for value in distinct):
        odd = next(value for value in distinct if not isinstance(value, str))
        if odd is None or not isinstance(odd, int | float | np.number) or odd != odd:
            raise InputError(f"The label y has a missing value ({odd}) in row {list(map(id, values)).index(id(odd))}.")
        if any(isinstance(value, str) for value in distinct):
            raise InputError("Unknown label type: y mixes text and numbers.")
        return _numeric_classes(np.array(values))
    return np.array(sorted(distinct), object), codes_of(values, sorted(distinct))


def _numeric_classes(labels: Array) -> tuple[Array, Array]:
    low, high = (labels.dtype.type(end.item()) for end in (labels.min(), labels.max()))
    if not np.isfinite([low, high]).all():
        row, what = first_fault(labels) or (0, "")
        raise InputError(f"The label y has {what} in row {row}.")
    events = labels == high
    if low < high and np.count_nonzero(events) + np.count_nonzero(labels == low) == len(labels):
        return np.array([low, high]), events.astype(np.int32)
    if labels.dtype.kind == "f" and (fractional := labels != np.rint(labels)).any():
        row = int(fractional.argmax())
        raise InputError(
            f"Unknown label type: y is continuous (row {row} is {float(labels[row]):g}), "
            "and a classifier needs classes. Use a regressor."
        )
    if labels.dtype.kind == "b" or not -(2**20) < int(low) <= int(high) < 2**20:
        return np.unique(labels, return_inverse=True)
    offsets = labels.astype(np.intp) - int(low)
    present = np.bincount(offsets) > 0
    codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    return (np.flatnonzero(present) + int(low)).astype(labels.dtype), codes


def unknown_class(value: Any, classes: Array) -> InputError:
    return InputError(
        f"The class {value!r} is not one of this model's classes, {classes.tolist()}. "
        "Name every class with classes= on the first call."
    )


def class_factors(class_weight: Any, classes: Array, totals: Array | None) -> Array:
    """What each class's rows are multiplied by. `totals` is each class's weight, if all rows are at hand."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        if totals is None:
            raise InputError('class_weight="balanced" needs all the rows at once; give online models a dict.')
        return balanced_weights(totals)
    if not isinstance(class_weight, dict):
        raise InputError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    known = classes.tolist()
    if any(value not in class_weight for value in known) and (unknown := [c for c in class_weight if c not in known]):
        raise InputError(f"class_weight names the class {unknown[0]!r}, which is not among {known}.")
    factors = np.array([class_weight.get(value, 1.0) for value in known], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise InputError(f"class_weight must hold finite weights of zero or more, not {class_weight!r}.")
    return factors
