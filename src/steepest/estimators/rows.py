"""One row, as a dict or a 1-D array, on its way to a row learner."""

import math
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from steepest.data import LARGEST, Block
from steepest.errors import InputError
from steepest.tables.arrays import Columns, first_fault


class RowReader:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._keys = keys = columns.names or columns.keys or range(columns.count)
        numeric = [keys[place] for place in columns.numeric]
        self._numbers = itemgetter(*numeric) if len(numeric) > 1 else lambda row: [row[key] for key in numeric]

    def numbers(self, x: Any) -> Sequence[float]:
        """The row's numeric values, all finite."""
        columns = self.columns
        try:
            if type(x) is not dict or columns.keys:
                x = as_row(x, columns)
            values = x.tolist() if type(x) is np.ndarray else self._numbers(x)
            if len(x) == columns.count and math.hypot(*values) < LARGEST:
                return values
        except (KeyError, TypeError, IndexError):
            pass
        raise self._fault(x)

    def levels(self, x: Any) -> dict[int, Any]:
        x = as_row(x, self.columns)
        for place in self.columns.levels:
            level = x.get(self._keys[place])
            if not isinstance(level, str | int | float) or level != level:
                raise InputError(f"Column {self.columns.name(place)!r} has a missing value ({level}).")
        return {place: x[self._keys[place]] for place in self.columns.levels}

    def codes(self, x: Any) -> list[int]:
        return [self.columns.codes[place].get(level, -1) for place, level in self.levels(x).items()]

    def block(self, x: Any) -> Block:
        values, codes = self.numbers(x), np.array(self.codes(x) if self.columns.levels else [], np.int32)
        return Block(1, np.array([values], np.float64), tuple(codes[:, None]), self.columns.level_counts)

    def _fault(self, x: Any) -> InputError:
        if not isinstance(x, Mapping):
            if np.shape(x) != (self.columns.count,):
                return InputError(f"The row has shape {np.shape(x)}, but the model has {self.columns.count} features.")
            x = dict(zip(self._keys, x, strict=True))
        if missing := [key for key in self._keys if key not in x]:
            return InputError(f"The row lacks the column {missing[0]!r}.")
        if extra := [key for key in x if key not in self._keys]:
            return InputError(f"The row has a column {extra[0]!r} that the model's first rows did not.")
        for key in (self._keys[place] for place in self.columns.numeric):
            if not isinstance(x[key], int | float | np.number | np.bool_):
                return InputError(f"Column {key!r} needs a number, not {x[key]!r}.")
            if (found := first_fault(np.array([x[key]], np.float64))) is not None:
                return InputError(f"Column {key!r} has {found[1]}.")
        return InputError("The row's values are too large to square.")


def as_row(x: Any, columns: Columns | None) -> Any:
    """A dict, or a 1-D array."""
    if hasattr(x, "to_dict") and hasattr(x, "index") and (columns is None or _has_names(x, columns)):
        x = x.to_dict()
    if isinstance(x, Mapping):
        return {str(key): value for key, value in x.items()} if columns is not None and columns.keys else x
    if columns is not None and columns.levels:
        return dict(zip(columns.names or columns.keys or range(columns.count), x, strict=False))
    return np.asarray(x)


def _has_names(series: Any, columns: Columns) -> bool:
    return columns.names is not None or columns.places_among(list(series.index)) is not None


def first_columns(x: Any) -> Columns:
    """The columns of a stream, from its first row. Text values make categories."""
    x = as_row(x, None)
    if not len(np.atleast_1d(x)) or (isinstance(x, Mapping) and not x):
        raise InputError("The row has no columns.")
    if not isinstance(x, Mapping):
        return Columns(x.size)
    names: list[Any] = sorted(x) if x.keys() == set(range(len(x))) else list(x)
    return Columns.named(names, {place: [x[name]] for place, name in enumerate(names) if isinstance(x[name], str)})
