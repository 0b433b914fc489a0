"""PCA."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from steepest.data import Block, Design
from steepest.errors import InputError, require
from steepest.estimators.base import Transformer, edited, parameters, seed_of
from steepest.estimators.inputs import here
from steepest.native import Array
from steepest.objective import passes
from steepest.tables.arrays import Columns
from steepest.unsupervised import components, distances
from steepest.unsupervised.components import Components

_METHODS = {"auto": "auto", "randomized": "truncated", "arpack": "converged"}
_METHODS |= dict.fromkeys(("full", "covariance_eigh"), "exact")
_TINY = float(np.finfo(np.float64).tiny)
_NO_SPREAD = 1e-15  # of the first component's, below which a component's is rounding


def _log_densities(block: Block, means: Array, vectors: Array, variances: Array, noise: float) -> Array:
    along, others = components.project(block, means, vectors) ** 2, len(means) - len(vectors)
    total: Array = (along / variances).sum(axis=1) + np.log(variances).sum() + len(means) * math.log(2 * math.pi)
    if others:
        whole = distances.squared_distances(block, Design.of(block), means[None])[:, 0]
        total += (whole - along.sum(axis=1)) / noise + others * math.log(noise)
    return -total / 2


@parameters
class PCA(Transformer):
    """The directions along which the rows vary most. Columns are centred, but not scaled.

    A frame's categories count as a 0-or-1 feature per level, after the numeric columns.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        How many to keep; or between 0 and 1, the share of the variance to keep. None keeps all, and "mle" those that
        stand above the noise.
    whiten : bool, default False
        Whether each component of the output has a variance of 1.
    svd_solver : str, default "auto"
        It matters only for a few components of 500 features or more, which are found by a truncated method. "full" and
        "covariance_eigh" decompose the whole matrix instead, and "arpack" runs the truncated method on even where
        components explain all but the same variance.
    tol, iterated_power, n_oversamples, power_iteration_normalizer
        Without effect, since the truncated method checks its own accuracy.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Orthonormal directions, each with its largest loading positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (components,)
        The variance along each, its share of the whole, and the centred rows' singular value.
    mean_ : ndarray of shape (features,)
        What is taken from each row.
    noise_variance_ : float
        The mean variance along the components that were left out.
    n_components_, n_samples_, n_samples_seen_ : int
        How many components were kept, and how many rows were seen.

    Examples
    --------
    >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
    >>> model = steepest.PCA(1).fit(X)
    >>> model.components_.round(6) + 0, model.explained_variance_ratio_
    (array([[1., 0.]]), array([0.8]))
    """

    n_components: int | float | str | None = None
    copy: bool = True
    whiten: bool = False
    svd_solver: str = "auto"
    tol: float = 0.0
    iterated_power: int | str = "auto"
    n_oversamples: int = 10
    power_iteration_normalizer: str = "auto"
    random_state: Any = None
    n_jobs: int | None = None

    _state_type = Components

    def _adopt(self, columns: Columns, state: Components) -> None:
        require(state.vectors.shape[1] == columns.features, "the components do not match the columns")
        super()._adopt(columns, state)
        kind = np.float32 if state.single else np.float64
        self.components_, self.mean_ = (state.vectors.astype(kind), state.moments.means.astype(kind))
        self.explained_variance_ = state.variances.astype(kind)
        self.explained_variance_ratio_ = state.shares.astype(kind)
        self.singular_values_ = np.sqrt(state.variances * (state.rows - 1)).astype(kind)
        self.n_components_, self.noise_variance_ = len(state.variances), state.noise_variance
        self.n_samples_ = self.n_samples_seen_ = state.rows

    def _fitted(self) -> Components:
        """The state, with the user's own changes to `components_`, such as a flipped sign, taken in."""
        state: Components = super()._fitted()
        if (changed := edited(self.components_, state.vectors)) is not None:
            self._adopt(self._columns, state := replace(state, vectors=changed))
        return state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of these rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : ignored
            Pipelines pass it.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> steepest.PCA(0.75).fit(X).n_components_
        1
        """
        self._switch("whiten")
        if not isinstance(self.svd_solver, str) or self.svd_solver not in _METHODS:
            raise InputError(f"svd_solver must be one of {', '.join(_METHODS)}, not {self.svd_solver!r}.")
        seed = seed_of(self.random_state)
        columns, rows = self._rows(X)
        with self._working(columns, rows):
            self._adopt(columns, components.fit(rows, self.n_components, _METHODS[self.svd_solver], seed))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add these rows to those seen so far. The result is that of one fit to them all.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : ignored
            Pipelines pass it.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> steepest.PCA(1).partial_fit(X[:2]).partial_fit(X[2:]).explained_variance_ratio_
        array([0.8])
        """
        known = self._known_columns()
        columns, rows = self._rows(X, None, known)
        with self._working(columns, rows):
            self._adopt(columns, components.update(self._state if known else None, rows, self.n_components))
        return self

    def _spreads(self, state: Components) -> Array:
        """What each component of the output is divided by: (components, 1)."""
        spreads = np.sqrt(state.variances)[:, None]
        return np.where(self.whiten & (spreads > _NO_SPREAD * spreads[0]), spreads, 1.0)

    def transform(self, X: Any) -> Any:
        """Each row's place along each component.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows, components)

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> model.transform([[3, 1]])
        array([[3.]])
        """
        means = (state := self._fitted()).moments.means
        vectors = state.vectors / self._spreads(state) if self.whiten else state.vectors
        return self._map_floats(X, lambda block: components.project(block, means, vectors))

    def inverse_transform(self, X: Any) -> Any:
        """The rows that these components stand for.

        Parameters
        ----------
        X : array of shape (rows, components)
            As `transform` gives.

        Returns
        -------
        ndarray of shape (rows, features)

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> model.inverse_transform([[3]])
        array([[3., 0.]])
        """
        state = self._fitted()
        weights = np.ascontiguousarray(np.vstack([state.moments.means, state.vectors * self._spreads(state)]).T)
        columns = Columns(len(state.vectors))
        return self._map_floats(X, lambda block: passes.predict(block, Design.of(block), weights), columns)

    def get_covariance(self) -> Array:
        """The features' covariance under probabilistic PCA: the components, and even noise beside them.

        Returns
        -------
        ndarray of shape (features, features)

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> model.get_covariance().diagonal().round(2)
        array([2.67, 0.67])
        """
        state = self._fitted()
        vectors, noise = state.vectors, state.noise_variance
        covariance: Array = (vectors.T * np.maximum(state.variances - noise, 0)) @ vectors
        return covariance + noise * np.eye(len(covariance))

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`.

        Returns
        -------
        ndarray of shape (features, features)

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> model.get_precision().diagonal().round(3)
        array([0.375, 1.5  ])
        """
        return np.asarray(np.linalg.inv(self.get_covariance()))

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under probabilistic PCA.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> model.score_samples([[0, 0], [0, 5]]).round(1)
        array([ -2.1, -20.9])
        """
        state = self._fitted()
        noise = max(state.noise_variance, state.total_variance * _NO_SPREAD**2, _TINY)
        model = state.moments.means, state.vectors, np.maximum(state.variances, noise), noise
        return self._map_rows(X, lambda block: _log_densities(block, *model))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        y : ignored
            Pipelines pass it.

        Returns
        -------
        float

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> round(model.score(X), 1)
        -2.9
        """
        return float(here(self.score_samples(X).mean()))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each component.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of X's columns. They must be those of the fit, if it had any.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
        >>> model = steepest.PCA(1).fit(X)
        >>> model.get_feature_names_out().tolist()
        ['pca0']
        """
        return self._numbered_names(input_features, len(self._fitted().variances))
