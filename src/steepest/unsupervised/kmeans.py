"""k-means over any source: Lloyd's iterations, mini-batches, and updates with new rows."""

import secrets
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.data import MOST_ROWS, Block, Design, MemorySource, Source
from steepest.errors import InputError, require
from steepest.native import Array
from steepest.objective import Moments, centred_design, passes, require_finite
from steepest.text import counted
from steepest.unsupervised import distances as kernels
from steepest.unsupervised import seeding
from steepest.unsupervised.distances import Assignment, Totals
from steepest.unsupervised.scaling import near_zero, shift_sparse

CENTRE_LIMIT = 200_000_000  # values
_SAMPLE, _SAMPLE_PER_CLUSTER = 4096, 32
_SAMPLES_SEEDED_WHOLE = 8  # the rows of a source up to this many samples long are all candidates
_REHEARSALS, _REHEARSAL_ITERATIONS = 3, 20
_BATCHES_PER_ROUND = 50


@dataclass(frozen=True, eq=False)
class Clusters:
    centres: Array  # (clusters, features), in the data's units
    weights: Array  # of the rows that each centre is the mean of
    inertia: float  # the weighted sum of squared distances from the latest rows to their centres
    iterations: int
    converged: bool = True
    single: bool = False  # whether the rows were float32
    origins: Array | None = None  # of sparse columns that lie far from zero

    def __post_init__(self) -> None:
        if self.centres.ndim != 2 or self.weights.shape != self.centres.shape[:1] or not len(self.centres):
            raise ValueError("the centres and their weights do not match")
        if self.origins is not None and self.origins.shape != self.centres.shape[1:]:
            raise ValueError("the centres and their origins do not match")
        require(0 <= self.iterations <= MOST_ROWS and self.weights.min() >= 0, "a count is impossible")

    def _beside(self, block: Block) -> tuple[Block, Design, Array]:
        """Rows and centres whose distances keep their digits."""
        if self.origins is None or block.csr is None:
            return block, Design.of(block), self.centres
        return (shift_sparse(block, self.origins), Design.of(block), self.centres - self.origins)

    def nearest(self, block: Block, with_distances: bool = False) -> kernels.Nearest:
        return kernels.nearest(*self._beside(block), with_distances)

    def distances(self, block: Block) -> Array:
        """From each row to each centre."""
        squares = kernels.squared_distances(*self._beside(block))
        return np.sqrt(squares, out=squares)

    def moved(self, step: Array, origins: Array | None) -> "Clusters":
        return replace(self, centres=self.centres + step, origins=origins)


@dataclass(frozen=True, eq=False)
class Settings:
    clusters: int
    start: Any = "k-means++"  # or "random", or the centres themselves
    tries: int = 1
    max_iter: int = 300
    tol: float = 1e-4  # on the centres' squared moves, as a share of the features' mean variance
    batch_size: int | None = None
    seed: int | np.random.RandomState = 0

    @cached_property
    def random(self) -> np.random.RandomState:
        """A seed gives the starts that it gives in scikit-learn, on rows that are seeded whole."""
        return self.seed if isinstance(self.seed, np.random.RandomState) else np.random.RandomState(self.seed)


class _Centres(NamedTuple):
    centres: Array  # shifted
    weights: Array
    iterations: int
    converged: bool


def fit(source: Source[Block], settings: Settings, labels: bool = False) -> tuple[Clusters, Array]:
    """The best of the tries; and with `labels`, each row's cluster."""
    _check(source, settings)
    source, origins = near_zero(source)
    design = centred_design(source)
    variances = Moments.of(source, design).variances
    tolerance = settings.tol * float(variances.sum()) / len(variances)
    best, drawn = None, isinstance(settings.start, str)
    for _ in range(settings.tries if drawn else 1):
        start = _start(source, design, settings, tolerance) if drawn else settings.start - origins - design.origins
        if settings.batch_size is None or settings.batch_size >= source.shape.rows:
            run = _lloyd(source, design, start, settings.max_iter, tolerance)
        else:
            run = _in_batches(source, design, start, settings, tolerance)
        found = _measured(source, design, run, labels)
        # Tries that end alike differ by rounding, and the first of them stands.
        if best is None or found[0].inertia < best[0].inertia * (1 - 1e-12):
            best = found
    assert best
    return best[0].moved(origins, origins) if origins.any() else best[0], best[1]


def update(model: Clusters, source: Source[Block], labels: bool = False) -> tuple[Clusters, Array]:
    """Move each centre to the mean of its earlier rows and the new ones nearest to it."""
    if (origins := model.origins) is not None and source.shape.sparse_width:
        near = source.map(partial(shift_sparse, origins=origins)).keep()
        model, found = update(model.moved(-origins, None), near, labels)
        return model.moved(origins, origins), found
    if not source.shape.weight:
        return _measured(source, None, _Centres(model.centres, model.weights, model.iterations, True), labels)
    design = centred_design(source)
    centres = model.centres - design.origins
    totals = source.reduce(partial(_totals, design=design, centres=centres))
    require_finite(totals.sums)
    run = _Centres(*_absorbed(centres, model.weights, totals), model.iterations + 1, True)
    return _measured(source, design, run, labels)


def _check(source: Source[Block], settings: Settings) -> None:
    shape = source.shape
    clusters, rows, features = (settings.clusters, shape.weighted_rows, shape.dense_width + shape.sparse_width)
    if shape.rows and not rows:
        raise InputError("The rows' weights are all zero.")
    if clusters > rows:
        raise InputError(f"Cannot make {clusters:,} clusters of {counted(rows, 'sample')}.")
    if clusters * features > CENTRE_LIMIT:
        raise InputError(
            f"{clusters:,} centres of {features:,} features are too large for memory; "
            f"the limit is {CENTRE_LIMIT:,} values."
        )
    start = settings.start
    if not isinstance(start, str) and (start.shape != (clusters, features) or not np.isfinite(start).all()):
        raise InputError(f"init must be {clusters} rows of {features} finite numbers; its shape is {start.shape}.")


def _start(source: Source[Block], design: Design, settings: Settings, tolerance: float) -> Array:
    clusters, random = settings.clusters, settings.random
    size = max(_SAMPLE, _SAMPLE_PER_CLUSTER * clusters)
    choose = seeding.at_random if settings.start == "random" else seeding.plus_plus
    if source.shape.rows <= _SAMPLES_SEEDED_WHOLE * size:
        return choose(source.sample(source.shape.rows), design, clusters, random)
    seed = int(random.randint(2**31))
    if source.shape.weighted_rows == source.shape.rows:
        sample = source.sample(size, seed)
    else:
        sample = seeding.coreset(source, design, np.zeros((1, design.width - 1)), size, seed)
    rough = choose(sample, design, clusters, random)
    if settings.start == "random":
        return rough
    return _rehearsed(seeding.coreset(source, design, rough, size, seed), design, settings, tolerance)


def _rehearsed(rows: Block, design: Design, settings: Settings, tolerance: float) -> Array:
    """The best of a few short runs on a coreset. Beside one pass over all the rows they cost little."""
    source, clusters = MemorySource.of(rows), settings.clusters
    ends = [seeding.plus_plus(rows, design, clusters, settings.random) for _ in range(_REHEARSALS)]
    if seeding.distinct_rows(source, design, clusters) == clusters:
        ends = [_lloyd(source, design, start, _REHEARSAL_ITERATIONS, tolerance).centres for start in ends]
    return min(ends, key=lambda centres: kernels.nearest(rows, design, centres).inertia)


def _totals(block: Block, design: Design, centres: Array, run: int | None = None) -> Totals:
    """Within one `run`, a block that stays in memory keeps its assignment from one iteration to the next."""
    held = block.prepared.pop(id(Assignment), None)
    if held is None or held[0] != run:
        held = run, Assignment(block, design, len(centres))
    totals: Totals = held[1].totals(centres)
    if run is not None:
        block.prepared[id(Assignment)] = held
    return totals


def _lloyd(source: Source[Block], design: Design, centres: Array, limit: int, tolerance: float) -> _Centres:
    run, iterations, settled = secrets.randbits(64), 0, False
    while iterations < limit and not settled:
        totals = source.reduce(partial(_totals, design=design, centres=centres, run=run))
        sums, whole = totals.sums, bool(totals.counts.all() and totals.sums[:, 0].min() > 0)
        if not whole:
            sums, run = _mended(source, design, centres, totals), secrets.randbits(64)
        moved = np.divide(sums[:, 1:], sums[:, :1], out=centres.copy(), where=sums[:, :1] > 0)
        settled = whole and np.square(moved - centres).sum() <= tolerance
        centres, iterations = moved, iterations + 1
    return _Centres(centres, np.maximum(sums[:, 0], 0), iterations, bool(settled))


def _require_distinct(source: Source[Block], design: Design, clusters: int) -> None:
    if (distinct := seeding.distinct_rows(source, design, clusters)) < clusters:
        raise InputError(
            f"Cannot make {clusters:,} clusters: there {'are' if distinct > 1 else 'is'} only {distinct:,} "
            f"distinct row{'s' * (distinct > 1)}."
        )


def _mended(source: Source[Block], design: Design, centres: Array, totals: Totals) -> Array:
    """The sums after each empty cluster has taken one of the rows that lie farthest from their centres."""
    _require_distinct(source, design, len(centres))
    sums, counts = totals.sums.copy(), totals.counts.copy()
    empty = np.flatnonzero((counts == 0) | (sums[:, 0] <= 0))
    work = partial(_farthest, design=design, centres=centres, count=len(empty))
    farthest = np.concatenate(source.gather(work))
    for cluster, row in zip(empty, farthest[np.argsort(-farthest[:, 0], kind="stable")], strict=False):
        old = int(row[1])
        counts[old] -= 1
        sums[old] = (sums[old] - row[2:]) * (counts[old] > 0)
        sums[cluster] = row[2:]
    return sums


def _farthest(block: Block, design: Design, centres: Array, count: int) -> Array:
    """Each of the farthest rows' squared distance, cluster, weight and weighted features."""
    block = block.counted()
    _, labels, distances = kernels.nearest(block, design, centres, with_distances=True)
    rows = np.argpartition(-distances, count)[:count] if len(block) > count else np.arange(len(block))
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    far = block.pick(rows)
    weights = far.row_weights[:, None]
    return np.column_stack([distances[rows], labels[rows], weights, weights * passes.written_out(far, design)])


def _absorbed(centres: Array, weights: Array, totals: Totals) -> tuple[Array, Array]:
    added = totals.sums[:, :1]
    weights = weights + added[:, 0]
    steps = (totals.sums[:, 1:] - added * centres) / np.where(weights > 0, weights, 1)[:, None]
    return centres + steps, weights


def _in_batches(
    source: Source[Block], design: Design, centres: Array, settings: Settings, tolerance: float
) -> _Centres:
    """Rounds of batches from all over the source. A centre is the running mean of the rows that it wins."""
    size, weights, rounds, settled = settings.batch_size or 1, np.zeros(len(centres)), 0, False

    def draw() -> Block:
        rows = source.sample(max(size * _BATCHES_PER_ROUND, _SAMPLE), int(settings.random.randint(2**31)))
        return rows.pick(settings.random.permutation(len(rows)))

    rows = draw()
    while rounds < settings.max_iter and not settled:
        before, weights = centres, weights / 2  # early wins fade
        for start in range(0, len(rows), size):
            totals = _totals(rows.stretch(start, start + size), design, centres)
            centres, weights = _absorbed(centres, weights, totals)
        if not weights.all():
            centres = _lloyd(source, design, centres, 1, tolerance).centres
        # A round always gains on its own rows, so the next one's judge it.
        rows = draw()
        old, new = (kernels.nearest(rows, design, each).inertia for each in (before, centres))
        settled, rounds = old - new <= settings.tol * new, rounds + 1
    weights = weights * (source.shape.weight / (weights.sum() or 1))
    return _Centres(centres, weights, rounds, settled)


def _nearest(block: Block, centres: Array, labels: bool) -> tuple[float, Array]:
    block.prepared.pop(id(Assignment), None)
    found = kernels.nearest(block, Design.of(block), centres)
    return found.inertia, found.labels if labels else np.zeros(0, np.int32)


def _measured(source: Source[Block], design: Design | None, run: _Centres, labels: bool) -> tuple[Clusters, Array]:
    centres = run.centres if design is None else run.centres + design.origins
    inertias, parts = zip(*source.gather(partial(_nearest, centres=centres, labels=labels)), strict=True)
    model = Clusters(centres, run.weights, sum(inertias), run.iterations, run.converged, source.shape.single)
    return model, parts[0] if len(parts) == 1 else np.concatenate(parts)


def by_size(model: Clusters, source: Source[Block]) -> tuple[Clusters, Array]:
    """The model with its largest cluster first, and the mean of the rows that are nearest to each centre."""
    design = centred_design(source)
    origins = design.origins
    sums = source.reduce(partial(_totals, design=design, centres=model.centres - origins)).sums
    order = np.argsort(-sums[:, 0], kind="stable")
    centres, weights = model.centres[order], sums[order, :1]
    means = np.where(weights > 0, origins + sums[order, 1:] / np.where(weights > 0, weights, 1), centres)
    return replace(model, centres=centres, weights=weights[:, 0]), means
