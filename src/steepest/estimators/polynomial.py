"""PolynomialFeatures."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from steepest.data import Block, Design, Terms, polynomial_terms
from steepest.errors import InputError, require
from steepest.estimators.base import Transformer, parameters
from steepest.estimators.inputs import sparse_expansion
from steepest.native import Array
from steepest.objective import passes, require_finite
from steepest.options.declaration import Limits
from steepest.tables.arrays import Columns, canonical, is_sparse
from steepest.unsupervised.scaling import Ranges, float_type


@dataclass(frozen=True)
class Expansion:
    columns: int
    lowest: int
    highest: int
    interaction_only: bool
    bias: bool

    def __post_init__(self) -> None:
        require(0 <= self.lowest <= self.highest, "the degrees do not rise from zero or more")

    def for_sparse(self) -> Any:
        return sparse_expansion(self.columns, self.lowest, self.highest, self.interaction_only, self.bias)

    def count(self, sparse: bool) -> int:
        return self.for_sparse().n_output_features_ if sparse else self.bias + len(_terms(self))


@lru_cache(maxsize=8)
def _terms(expansion: Expansion) -> Terms:
    every = polynomial_terms(expansion.columns, expansion.highest, None, expansion.interaction_only)
    return Terms(term for term in every.terms if len(term) >= expansion.lowest)


def _expanded(block: Block, expansion: Expansion, order: Any) -> Array:
    terms = _terms(expansion)
    if len(terms):
        values = passes.expand(block, Design.unshifted(block.dense_width, 0, terms), expansion.bias)
    else:
        values = np.ones((len(block), 1))
    return values.astype(float_type(block), order, copy=False)


@parameters
class PolynomialFeatures(Transformer):
    """All products of the columns up to a degree. A model's own `degree=` fits them without storing them.

    Parameters
    ----------
    degree : int or pair of int, default 2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default False
        Whether to leave out the terms that hold a column twice.
    include_bias : bool, default True
        Whether a column of ones comes first.
    order : "C" or "F", default "C"
        The memory order of dense output.

    Attributes
    ----------
    n_output_features_ : int
        The number of terms.
    powers_ : ndarray of shape (terms, columns)
        Each column's power in each term.

    Examples
    --------
    >>> steepest.PolynomialFeatures(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    degree: int | tuple[int, int] = 2
    interaction_only: bool = False
    include_bias: bool = True
    order: str = "C"

    _state_type = Expansion

    def _degrees(self) -> tuple[int, int]:
        pair: Any = self.degree if np.shape(self.degree) == (2,) else (0, self.degree)
        limits = Limits("a whole number from 0, or a rising pair of them", 0, whole=True)
        return limits.check("degree", pair[0]), limits._replace(low=pair[0]).check("degree", pair[1])

    def _adopt(self, columns: Columns, state: Expansion) -> None:
        require(state.columns == columns.count and not columns.levels, "the terms do not match the columns")
        if not state.count(columns.sparse):
            raise InputError(f"A degree of {self.degree} makes no terms here, and include_bias is False.")
        super()._adopt(columns, state)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the columns, and check them.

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
        >>> steepest.PolynomialFeatures(3).fit([[2, 3]]).n_output_features_
        10
        """
        if self.order not in ("C", "F"):
            raise InputError(f"order must be 'C' or 'F', not {self.order!r}.")
        columns, rows = self._rows(X)
        self._require_numbers(columns)
        switches = self._switch("interaction_only"), self._switch("include_bias")
        expansion = Expansion(columns.count, *self._degrees(), *switches)
        with self._working(columns, rows):
            Ranges.of(rows)  # refuses what is not finite
        self._adopt(columns, expansion)
        return self

    def transform(self, X: Any) -> Any:
        """The terms, by degree and then in dictionary order.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray or sparse matrix of shape (rows, terms)

        Examples
        --------
        >>> steepest.PolynomialFeatures(3).fit([[0]]).transform([[2]])
        array([[1., 2., 4., 8.]])
        """
        expansion = self._fitted()
        if not is_sparse(X):
            return self._map_rows(X, partial(_expanded, expansion=expansion, order=self.order))
        self._map_rows(X, lambda block: require_finite(block.csr and block.csr.values))
        return expansion.for_sparse().transform(canonical(X))

    @property
    def n_output_features_(self) -> int:
        """The number of terms."""
        return int(self._fitted().count(self._columns.sparse))

    @property
    def powers_(self) -> Array:
        """Each column's power in each term: (terms, columns)."""
        expansion = self._fitted()
        terms = [()] * expansion.bias + list(_terms(expansion).terms)
        places = (np.array([factor.place for factor in term], np.intp) for term in terms)
        return np.array([np.bincount(own, minlength=expansion.columns) for own in places])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each term's name.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of X's columns. They must be those of the fit, if it had any.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> steepest.PolynomialFeatures(2).fit([[2, 3]]).get_feature_names_out(["a", "b"]).tolist()
        ['1', 'a', 'b', 'a^2', 'a b', 'b^2']
        """
        names, expansion = self._input_names(input_features), self._fitted()
        return np.array(["1"] * expansion.bias + _terms(expansion).names(names), object)
