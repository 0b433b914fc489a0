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
    n_clusters : how many centres. None is 8, or as many as there are distinct rows if those are fewer.
    init : "k-means++", "random", the starting centres, or a function of (X, n_clusters, random_state).
    n_init : how many starts to keep the best of. "auto" is 10 for "random", otherwise 1.
    max_iter : the most iterations, or with `batch_size` the most rounds of 50 batches or more.
    tol : stop when the centres' squared moves add up to this share of the features' mean variance; with
        `batch_size`, when a round gains this share of the inertia.
    batch_size : learn from mini-batches of this many rows. None uses every row in every iteration.
    random_state : seeds the starts. None is 0.
    n_jobs : the most threads.
    verbose, copy_x, algorithm : accepted, for scikit-learn's sake. X is never changed.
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
        self._learn(X, sample_weight, None)
        if not self._state.converged and self.max_iter >= KMeans.max_iter:
            message = f"The centres were still moving after {self.max_iter} iterations: raise max_iter or tol."
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """The first call is a fit. Later ones move each centre to the mean of all the rows it has won."""
        return self._learn(X, sample_weight, self._known_columns())

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre."""
        model = self._fitted()
        return self._map_rows(X, lambda block: model.nearest(block).labels)

    def transform(self, X: Any) -> Any:
        """Each row's distance to each centre."""
        return self._map_floats(X, self._fitted().distances)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        model = self._fitted()
        columns, rows = self._rows(X, sample_weight, self._columns)
        with self._working(columns, rows):
            return -rows.reduce(lambda block: model.nearest(block).inertia)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return self._numbered_names(input_features, len(self._fitted().centres))
