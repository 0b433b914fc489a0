"""What the estimators that learn without labels share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from steepest.data import Block
from steepest.errors import InputError
from steepest.estimators.base import Estimator
from steepest.native import Array
from steepest.tables.arrays import Columns
from steepest.unsupervised.scaling import float_type


def edited(shown: Any, held: Array) -> Array | None:
    """A public attribute as float64, if the user has changed it from what the state holds."""
    shown = np.asarray(shown)
    return None if np.array_equal(shown, held.astype(shown.dtype, copy=False)) else shown.astype(np.float64)


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _map_floats(self, X: Any, work: Callable[[Block], Array], columns: Columns | None = None) -> Any:
        """float32 stays float32."""
        return self._map_rows(X, lambda block: work(block).astype(float_type(block), copy=False), columns)

    def _known_columns(self) -> Columns | None:
        return self._columns if self.__sklearn_is_fitted__() else None

    def _require_numbers(self, columns: Columns) -> None:
        if columns.levels:
            raise InputError(
                f"Column {columns.name(next(iter(columns.levels)))!r} is a category, and "
                f"{type(self).__name__} takes only numbers. Choose its columns with a ColumnTransformer."
            )

    def _input_names(self, given: Any) -> list[str]:
        """The columns' names for `get_feature_names_out`."""
        self._fitted()
        columns = self._columns
        if given is None:
            return [columns.name(place) for place in range(columns.count)]
        if columns.names is not None and list(given) != columns.names:
            raise InputError("input_features is not equal to feature_names_in_.")
        if len(given) != columns.count:
            raise InputError(
                f"input_features should have length equal to number of features ({columns.count}), got {len(given)}."
            )
        return list(given)

    def _numbered_names(self, given: Any, count: int) -> Array:
        self._input_names(given)
        return np.array([f"{type(self).__name__.lower()}{index}" for index in range(count)], object)
