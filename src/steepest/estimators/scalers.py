"""StandardScaler and MinMaxScaler."""

import math
from functools import partial
from typing import Any, Self

import numpy as np

from steepest.data import CSR, Block
from steepest.errors import InputError, require
from steepest.estimators.base import Transformer, parameters
from steepest.native import Array
from steepest.objective import Moments, require_finite
from steepest.tables.arrays import Columns, is_sparse
from steepest.unsupervised.scaling import UNBOUNDED, Ranges, rescale


class _Scaler(Transformer):
    """Learns a summary that merges, and maps each column from one origin and unit to another."""

    def _rule(self) -> Array:
        """Rows of the data's origins and units, then of the scaled units and origins."""
        raise NotImplementedError

    def _bounds(self) -> tuple[float, float]:
        return UNBOUNDED

    def _check(self, X: Any) -> None:
        """Refuse bad parameters."""
        raise NotImplementedError

    def _learn(self, X: Any, sample_weight: Any, known: Columns | None) -> Self:
        self._check(X)
        columns, rows = self._rows(X, sample_weight, known)
        self._require_numbers(columns)
        if known is not None and not rows.shape.weight:
            return self
        with self._working(columns, rows):
            summary = self._state_type.of(rows)  # type: ignore[attr-defined]
        self._adopt(columns, summary if known is None else self._state + summary)
        return self

    def _scaled(self, X: Any, rule: Array, bounds: tuple[float, float]) -> Any:
        if not is_sparse(X):
            return self._map_rows(X, partial(rescale, rule=rule, bounds=bounds))
        rows = X.tocsr()
        starts, columns, values, _ = self._map_rows(rows, partial(_scaled_entries, rule=rule, bounds=bounds))
        kind = np.float32 if X.dtype == np.float32 else np.float64
        places = columns.astype(rows.indices.dtype), starts.astype(rows.indptr.dtype)
        scaled = type(rows)((values.astype(kind, copy=False), *places), X.shape)
        return scaled.tocsc() if X.format == "csc" else scaled

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """The scaled columns, in new memory. float32 stays float32, and sparse stays sparse.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        copy : bool, optional
            Without effect.

        Returns
        -------
        ndarray or sparse matrix of shape (rows, columns)

        Examples
        --------
        >>> X = [[1, 10], [3, 30]]
        >>> steepest.StandardScaler().fit(X).transform([[2, 40]])
        array([[0., 2.]])
        """
        return self._scaled(X, self._rule(), self._bounds())

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Scaled columns in their own units again.

        Parameters
        ----------
        X : array or sparse matrix of shape (rows, columns)
            Scaled values.
        copy : bool, optional
            Without effect.

        Returns
        -------
        ndarray or sparse matrix of shape (rows, columns)

        Examples
        --------
        >>> X = [[1, 10], [3, 30]]
        >>> steepest.StandardScaler().fit(X).inverse_transform([[0, 2]])
        array([[ 2., 40.]])
        """
        return self._scaled(X, self._rule()[::-1], UNBOUNDED)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The output's names, which are the input's.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of X's columns. They must be those of the fit, if it had any.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> X = [[1, 10], [3, 30]]
        >>> steepest.MinMaxScaler().fit(X).get_feature_names_out().tolist()
        ['x0', 'x1']
        """
        return np.array(self._input_names(input_features), object)


def _scaled_entries(block: Block, rule: Array, bounds: tuple[float, float]) -> CSR:
    assert block.csr
    factors = rule[2] / rule[1]
    if (moved := rule[3] != rule[0] * factors).any():
        raise InputError(
            f"Cannot center sparse matrices: the zeros of column {moved.argmax()} would not stay zero. "
            "StandardScaler(with_mean=False) keeps X sparse."
        )
    require_finite(block.csr.values)
    values: Array = factors.take(block.csr.columns)
    values *= block.csr.values
    return block.csr._replace(values=values if bounds == UNBOUNDED else values.clip(*bounds, out=values))


@parameters
class StandardScaler(_Scaler):
    """Gives each column a mean of 0 and a standard deviation of 1. A constant column becomes 0.

    Parameters
    ----------
    with_mean : bool, default True
        Whether to subtract the mean. Sparse input needs False.
    with_std : bool, default True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (columns,) or None
        Each column's mean, variance and divisor.
    n_samples_seen_ : int or float
        The rows' total weight.

    Examples
    --------
    >>> X = [[1, 10], [3, 30]]
    >>> steepest.StandardScaler().fit_transform(X).tolist()
    [[-1.0, -1.0], [1.0, 1.0]]
    """

    copy: bool = True
    with_mean: bool = True
    with_std: bool = True

    _state_type = Moments

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags

    def _check(self, X: Any) -> None:
        self._switch("with_std")
        if self._switch("with_mean") and is_sparse(X):
            raise InputError("Cannot center sparse matrices without making them dense: pass with_mean=False.")

    def _adopt(self, columns: Columns, state: Moments) -> None:
        require(len(state.origins) == columns.count, "the means do not match the columns")
        super()._adopt(columns, state)
        self.mean_: Any = state.means if self.with_mean or self.with_std else None
        self.var_: Any = state.variances.copy() if self.with_std else None
        self.scale_: Any = state.units if self.with_std else None
        self.n_samples_seen_ = int(state.weight) if state.weight.is_integer() else state.weight

    def _rule(self) -> Array:
        self._fitted()
        rule = np.zeros((4, self.n_features_in_))
        rule[0], rule[1], rule[2] = (self.mean_ if self.with_mean else 0, self.scale_ if self.with_std else 1, 1)
        return rule

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each column's mean and standard deviation.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Numbers only. Or a Dask collection.
        y : ignored
            Pipelines pass it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[1, 10], [3, 30]]
        >>> steepest.StandardScaler().fit(X).mean_
        array([ 2., 20.])
        """
        return self._learn(X, sample_weight, None)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far. The result is that of one fit to them all.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Numbers only. Or a Dask collection.
        y : ignored
            Pipelines pass it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Examples
        --------
        >>> steepest.StandardScaler().partial_fit([[1]]).partial_fit([[3]]).mean_
        array([2.])
        """
        return self._learn(X, sample_weight, self._known_columns())


@parameters
class MinMaxScaler(_Scaler):
    """Maps each column's lowest and highest value to the ends of a range. A constant column gets the low end.

    Parameters
    ----------
    feature_range : pair of float, default (0, 1)
        The range's low and high end.
    clip : bool, default False
        Whether new values outside the range are moved to its nearer end.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (columns,)
        Each column's lowest and highest value, and their distance.
    scale_, min_ : ndarray of shape (columns,)
        The output is `X * scale_ + min_`.
    n_samples_seen_ : int
        The rows so far.

    Examples
    --------
    >>> X = [[1, 10], [3, 30]]
    >>> steepest.MinMaxScaler().fit(X).transform([[2, 15]])
    array([[0.5 , 0.25]])
    """

    feature_range: tuple[float, float] = (0, 1)
    copy: bool = True
    clip: bool = False

    _state_type = Ranges

    def _ends(self) -> tuple[float, float]:
        try:
            low, high = map(float, self.feature_range)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise InputError(f"feature_range must be two numbers, the smaller first, not {self.feature_range!r}.")
        return low, high

    def _check(self, X: Any) -> None:
        self._ends()
        self._switch("clip")

    def _adopt(self, columns: Columns, state: Ranges) -> None:
        require(len(state.lowest) == columns.count, "the ranges do not match the columns")
        low, high = self._ends()
        super()._adopt(columns, state)
        self.data_min_, self.data_max_ = state.lowest.copy(), state.highest.copy()
        self.data_range_, self.n_samples_seen_ = state.highest - state.lowest, state.rows
        self.scale_ = (high - low) / state.units
        self.min_ = low - state.lowest * self.scale_

    def _rule(self) -> Array:
        state, (low, high) = self._fitted(), self._ends()
        rule = np.empty((4, self.n_features_in_))
        rule[0], rule[1], rule[2], rule[3] = state.lowest, state.units, high - low, low
        return rule

    def _bounds(self) -> tuple[float, float]:
        return self._ends() if self.clip else UNBOUNDED

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's lowest and highest value.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Numbers only. Or a Dask collection.
        y : ignored
            Pipelines pass it.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[1, 10], [3, 30]]
        >>> steepest.MinMaxScaler().fit(X).data_max_
        array([ 3., 30.])
        """
        return self._learn(X, None, None)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add these rows to those seen so far. The result is that of one fit to them all.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Numbers only. Or a Dask collection.
        y : ignored
            Pipelines pass it.

        Returns
        -------
        self

        Examples
        --------
        >>> steepest.MinMaxScaler().partial_fit([[1]]).partial_fit([[3]]).data_range_
        array([2.])
        """
        return self._learn(X, None, self._known_columns())
