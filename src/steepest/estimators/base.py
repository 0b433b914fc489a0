"""What every estimator shares: its columns, its errors and saving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from steepest.errors import InputError, NotFiniteError
from steepest.estimators import saving
from steepest.estimators.inputs import Reader
from steepest.files import PathLike
from steepest.kernels import pool
from steepest.kernels.block import Array, Block
from steepest.sources.dask import in_partition, is_dask
from steepest.sources.source import Source
from steepest.tables.arrays import Columns

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False)
def parameters(cls: Class) -> Class:
    """Make a class's annotated attributes the parameters of its `__init__`, as scikit-learn expects."""
    dataclass(eq=False, repr=False)(cls)
    return cls


class Estimator(BaseEstimator):
    """Everything that a fit learns is `_columns` and one `_state`, of a type that the model file can hold."""

    _state_type: ClassVar[type]
    _columns: Columns
    _state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_columns" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Any:
        if "_columns" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._state

    def _adopt(self, columns: Columns, state: Any) -> None:
        """The only place where a fit changes the estimator, so that a failed one leaves it as it was."""
        self._columns, self._state, self.n_features_in_ = columns, state, columns.count
        if columns.names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_: Array = np.array(columns.names, object)

    def _rows(self, X: Any, sample_weight: Any = None, columns: Columns | None = None) -> tuple[Columns, Source[Block]]:
        """Unlabelled rows, wherever they live. With `columns`, the rows must have those."""
        return Reader(type(self).__name__, columns).rows(X, None, sample_weight)[:2]

    def _map_rows(self, X: Any, work: Callable[[Block], Any], degree: int = 1, columns: Columns | None = None) -> Any:
        """`work(block)`, an array with a row per row, lazily for Dask."""
        reader = Reader(type(self).__name__, columns or self._columns, degree)
        if type(X) is np.ndarray or not (is_dask(X) or isinstance(X, Source)):
            return reader.apply(work, X)
        if isinstance(X, Source):  # rows that were read already, as a scorer is given them
            return np.concatenate(X.reduce(partial(_listed, work)))
        from steepest.estimators import partitions

        return partitions.lazily(reader, work, X)

    @contextmanager
    def _working(self, columns: Columns, rows: Source[Block]) -> Iterator[None]:
        """Keep to `n_jobs`; and when a sum is not finite, look for the value at fault."""
        try:
            with pool.limit(getattr(self, "n_jobs", None)):
                yield
        except NotFiniteError as error:
            faults = rows.reduce(partial(_listed, columns.fault))
            place, fault = next(((i, fault) for i, fault in enumerate(faults) if fault), (0, None))
            if fault is not None and len(faults) > 1:
                fault = in_partition(fault, place)
            raise InputError(fault or str(error)) from None

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator as JSON, which `steepest.load` reads back."""
        saving.save(path, self, self._fitted())


def _listed(work: Callable[[Block], Any], block: Block) -> list[Any]:
    return [work(block)]
