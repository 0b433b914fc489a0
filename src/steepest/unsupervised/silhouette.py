"""How well clusters stand apart, and the number of clusters that stand apart best."""

import numpy as np

from steepest.data import Block, Design, MemorySource, Source
from steepest.errors import InputError
from steepest.native import Array
from steepest.objective import centred_design, passes
from steepest.options.declaration import spelt
from steepest.unsupervised import components, kmeans, seeding
from steepest.unsupervised import distances as kernels
from steepest.unsupervised.kmeans import Clusters

_JUDGED_ROWS, _JUDGED_VALUES, _FEWEST_JUDGED = 1500, 4_000_000, 100
_SEARCH_ROWS, _SEARCH_TRIES = 10_000, 5
_SHAPED_AXES, _EVEN_AXES = 20, 60
_ALWAYS_TRIED, _TRIED_PAST_BEST, MOST_TRIED = 10, 4, 30


class Silhouette:
    """Rousseeuw's silhouette on a sample: 1 where rows lie far nearer their own cluster than the next."""

    def __init__(self, source: Source[Block], seed: int) -> None:
        features = source.shape.dense_width + source.shape.sparse_width
        self._rows = source.sample(max(_FEWEST_JUDGED, min(_JUDGED_ROWS, _JUDGED_VALUES // features)), seed)
        design, step = Design.of(self._rows), max(1, _JUDGED_VALUES // features)
        others = (self._rows.stretch(at, min(at + step, len(self._rows))) for at in range(0, len(self._rows), step))
        squares = [kernels.squared_distances(self._rows, design, passes.written_out(some, design)) for some in others]
        self._distances = np.sqrt(np.hstack(squares))

    def __call__(self, model: Clusters) -> float:
        _, labels, sizes = np.unique(model.nearest(self._rows).labels, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return 0.0
        rows = np.arange(len(labels))
        totals = np.array([self._distances[labels == cluster].sum(axis=0) for cluster in range(len(sizes))])
        own, means = totals[labels, rows] / np.maximum(sizes[labels] - 1, 1), totals / sizes[:, None]
        means[labels, rows] = np.inf
        other = means.min(axis=0)
        return float(np.mean((sizes[labels] > 1) * (other - own) / np.maximum(np.maximum(own, other), 1e-300)))


def without_groups(source: Source[Block], clusters: int, seed: int) -> float:
    """The silhouette that k-means finds in evenly spread rows with the same principal variances.

    It is well above 0 in few dimensions, so a silhouette means little without it.
    """
    rows = source.sample(_JUDGED_ROWS, seed)
    features = rows.dense_width + rows.sparse_width
    found = components.fit(MemorySource.of(rows), min(_SHAPED_AXES, features, len(rows)), "truncated", seed)
    others = min(_EVEN_AXES, features - len(found.variances))
    rest = max(found.total_variance - found.variances.sum(), 0)
    spreads = np.sqrt(np.append(found.variances, [rest / max(others, 1)] * others))
    if not spreads.any():
        return 1.0
    cloud = np.random.default_rng(seed).random((max(len(rows), clusters), len(spreads))) * spreads
    even = MemorySource.of(Block(len(cloud), cloud))
    return Silhouette(even, seed)(kmeans.fit(even, kmeans.Settings(clusters, tries=_SEARCH_TRIES))[0])


def search(source: Source[Block], judge: Silhouette, seed: int) -> tuple[Array, dict[int, float]]:
    """The best centres for a sample, and the silhouette of each number of clusters that was tried."""
    sample = MemorySource.of(source.sample(_SEARCH_ROWS, seed))
    distinct = seeding.distinct_rows(sample, centred_design(sample), MOST_TRIED)
    if distinct < 2:
        raise InputError(
            f"Nearly all the rows are alike, so the number of clusters cannot be chosen: pass {spelt('clusters', ...)}."
        )
    scores: dict[int, float] = {}
    best = np.zeros((0, 0))
    for count in range(2, distinct + 1):
        if count > max(_ALWAYS_TRIED, len(best) + _TRIED_PAST_BEST):
            break
        settings = kmeans.Settings(count, tries=_SEARCH_TRIES, seed=seed)
        model = kmeans.fit(sample, settings)[0]
        scores[count] = judge(model)
        if scores[count] > scores.get(len(best), -np.inf):
            best = model.centres
    return best, scores
