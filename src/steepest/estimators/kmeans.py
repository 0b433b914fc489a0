"""KMeans."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from steepest.data import Block, Source
from steepest.data.dask import is_dask
from steepest.errors import InputError, require
from steepest.estimators.base import FitWarning, Transformer, edited, parameters, seed_of
from steepest.estimators.inputs import here
from steepest.native import Array
from steepest.objective import centred_design
from steepest.options.declaration import COUNT, NOT_NEGATIVE
from steepest.tables.arrays import Columns, is_sparse, numbers
from steepest.unsupervised import kmeans, seeding
from steepest.unsupervised.kmeans import Clusters, Settings

_USUAL_CLUSTERS, _RANDOM_TRIES = 8, 10


@parameters
class KMeans(ClusterMixin, Transformer):
    """Centres that minimise the squared distance from each row to its nearest one.

    A frame's categories count as a 0-or-1 feature per level, after the numeric columns.

    Parameters
    ----------
    n_clusters : int, optional
        How many centres. None is 8, or as many as there are distinct rows if those are fewer.
    init : str, array or callable, default "k-means++"
        Or "random", the starting centres, or a function of (X, n_clusters, random_state).
    n_init : int or "auto", default "auto"
        How many starts to keep the best of. "auto" is 10 for "random", otherwise 1.
    max_iter : int, default 300
        The most iterations, or with `batch_size` the most rounds of 50 batches or more.
    tol : float, default 1e-4
        Stop when the centres' squared moves add up to this share of the features' mean variance; with `batch_size`,
        when a round gains this share of the inertia.
    batch_size : int, optional
        Learn from mini-batches of this many rows. None uses every row in every iteration.
    copy_x, algorithm
        Without effect: X is never changed, and Steepest picks the method.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (clusters, features)
        They may be changed by hand.
    labels_ : ndarray of shape (rows,)
        The cluster of each of the latest rows.
    inertia_ : float
        Their weighted sum of squared distances from their centres.
    n_iter_ : int
        The iterations of the best start.

    Examples
    --------
    >>> X = [[0], [2], [10], [12]]
    >>> sorted(steepest.KMeans(2).fit(X).cluster_centers_.ravel().tolist())
    [1.0, 11.0]
    """

    n_clusters: int | None = None
    init: Any = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    verbose: int = 0
    random_state: Any = None
    copy_x: bool = True
    algorithm: str = "lloyd"
    batch_size: int | None = None
    n_jobs: int | None = None

    _state_type = Clusters

    def _count(self, rows: Source[Block]) -> int:
        if self.n_clusters is not None:
            return self.n_clusters
        if not isinstance(self.init, str) and np.ndim(self.init):
            return int(np.shape(self.init)[0])
        return seeding.distinct_rows(rows, centred_design(rows), _USUAL_CLUSTERS)

    def _settings(self, X: Any, clusters: int) -> Settings:
        counts = {"n_clusters": clusters, "max_iter": self.max_iter}
        counts |= {} if self.batch_size is None else {"batch_size": self.batch_size}
        tries: Any = self.n_init
        start, given = self.init, self.random_state
        seed = given if isinstance(given, np.random.RandomState) else seed_of(given)
        if tries == "auto":
            tries = _RANDOM_TRIES if isinstance(start, str) and start == "random" else 1
        for name, value in (counts | {"n_init": tries}).items():
            COUNT.check(name, value)
        NOT_NEGATIVE.check("tol", self.tol)
        if callable(start):
            start = start(X, clusters, random_state=Settings(1, seed=seed).random)
        if not isinstance(start, str):
            start = numbers(start.toarray() if is_sparse(start) else here(start), "init").astype(np.float64)
        elif start not in ("k-means++", "random"):
            raise InputError(f"init must be 'k-means++', 'random' or the centres, not {start!r}.")
        return Settings(int(clusters), start, tries, self.max_iter, self.tol, self.batch_size, seed)

    def _adopt(self, columns: Columns, state: Clusters) -> None:
        require(state.centres.shape[1] == columns.features, "the centres do not match the columns")
        super()._adopt(columns, state)
        self.cluster_centers_ = state.centres.astype(np.float32 if state.single else np.float64)
        self.inertia_, self.n_iter_ = state.inertia, state.iterations

    def _fitted(self) -> Clusters:
        """The state, with the user's own changes to `cluster_centers_` taken in."""
        state: Clusters = super()._fitted()
        if (changed := edited(self.cluster_centers_, state.centres)) is not None:
            state = replace(state, centres=changed, weights=np.resize(state.weights, len(changed)))
            self._adopt(self._columns, state)
        return state

    def _learn(self, X: Any, sample_weight: Any, known: Columns | None) -> Self:
        columns, rows = self._rows(X, sample_weight, known)
        local = not is_dask(X)
        with self._working(columns, rows):
            if known is None:
                state, labels = kmeans.fit(rows, self._settings(X, self._count(rows)), local)
            else:
                state, labels = kmeans.update(self._fitted(), rows, local)
        self._adopt(columns, state)
        self.labels_ = labels if local else self.predict(X)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of these rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : ignored
            Pipelines pass it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> model = steepest.KMeans(2, init=[[0], [12]]).fit(X)
        >>> model.inertia_
        4.0
        """
        self._learn(X, sample_weight, None)
        if not self._state.converged and self.max_iter >= KMeans.max_iter:
            message = f"The centres were still moving after {self.max_iter} iterations: raise max_iter or tol."
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """The first call is a fit. Later ones move each centre to the mean of all the rows it has won.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : ignored
            Pipelines pass it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> model = steepest.KMeans(2, init=[[0], [12]]).fit(X)
        >>> model.partial_fit([[4]]).cluster_centers_.ravel()
        array([ 2., 11.])
        """
        return self._learn(X, sample_weight, self._known_columns())

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, and then each row's cluster.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : ignored
            Pipelines pass it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> steepest.KMeans(2, init=[[0], [12]]).fit_predict(X).tolist()
        [0, 0, 1, 1]
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,)
            Counted from 0.

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> model = steepest.KMeans(2, init=[[0], [12]]).fit(X)
        >>> model.predict([[3], [9]]).tolist()
        [0, 1]
        """
        model = self._fitted()
        return self._map_rows(X, lambda block: model.nearest(block).labels)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows, clusters)

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> model = steepest.KMeans(2, init=[[0], [12]]).fit(X)
        >>> model.transform([[3]])
        array([[2., 8.]])
        """
        return self._map_floats(X, self._fitted().distances)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        y : ignored
            Pipelines pass it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        float

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> model = steepest.KMeans(2, init=[[0], [12]]).fit(X)
        >>> model.score([[3]])
        -4.0
        """
        model = self._fitted()
        columns, rows = self._rows(X, sample_weight, self._columns)
        with self._working(columns, rows):
            return -rows.reduce(lambda block: model.nearest(block).inertia)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each column of `transform`.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of X's columns. They must be those of the fit, if it had any.

        Returns
        -------
        ndarray of str

        Examples
        --------
        >>> X = [[0], [2], [10], [12]]
        >>> model = steepest.KMeans(2, init=[[0], [12]]).fit(X)
        >>> model.get_feature_names_out().tolist()
        ['kmeans0', 'kmeans1']
        """
        return self._numbered_names(input_features, len(self._fitted().centres))
