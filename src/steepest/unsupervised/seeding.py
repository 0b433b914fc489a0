"""Where k-means starts: k-means++, and a coreset, which is a few weighted rows that stand for many."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from steepest.data import Block, Design, Source
from steepest.native import Array
from steepest.objective import passes
from steepest.unsupervised import distances as kernels

_FIRST_LOOK = 4096  # rows


def _drawn(chances: Array, shares: Array) -> Array:
    """The rows that lie at these shares of the running total."""
    running = chances.cumsum()
    return np.asarray(np.minimum(running.searchsorted(shares * running[-1], "right"), len(chances) - 1))


def plus_plus(rows: Block, design: Design, clusters: int, random: np.random.RandomState) -> Array:
    """Greedy k-means++: each centre is the best of a few rows, drawn by squared distance from the others."""
    weights, trials = rows.row_weights, 2 + int(math.log(clusters))
    centres, measure = [], kernels.Candidates(rows, design, trials)
    chances, draws = weights, 1
    for _ in range(clusters):
        candidates = passes.written_out(rows.pick(_drawn(chances, random.random_sample(draws))), design)
        distances = measure(candidates)[:draws]
        best = np.einsum("ij,j->i", distances, weights).argmin()
        centres.append(candidates[best])
        measure.least[:] = distances[best]
        chances, draws = measure.least if rows.weights is None else weights * measure.least, trials
    return np.array(centres)


def at_random(rows: Block, design: Design, clusters: int, random: np.random.RandomState) -> Array:
    weights = rows.row_weights
    chosen = random.choice(len(rows), clusters, int(np.count_nonzero(weights)) < clusters, weights / weights.sum())
    return passes.written_out(rows.pick(chosen), design)


def coreset(source: Source[Block], design: Design, centres: Array, size: int, seed: int) -> Block:
    """About `size` rows, weighted to stand for all.

    Those far from the centres are the likelier to be among them: a plain sample would
    miss a small cluster that lies far out.
    """
    share = size / source.shape.rows
    return Block.stack(source.reduce(lambda block: _coreset_rows(block, design, centres, share, seed)))


def _coreset_rows(block: Block, design: Design, centres: Array, share: float, seed: int) -> list[Block]:
    total = len(block) if block.weights is None else block.row_weights.sum()
    if not total:
        return []
    inertia, _, chances = kernels.nearest(block, design, centres, with_distances=True)
    chances += inertia / total or 1.0
    if block.weights is not None:
        chances *= block.row_weights
    count = math.ceil(share * len(block))
    shares = (np.arange(count) + np.random.default_rng(seed).random(count)) / count
    rows, times = np.unique(_drawn(chances, shares), return_counts=True)
    drawn = block.pick(rows).compact()
    return [replace(drawn, weights=drawn.row_weights * times * (chances.sum() / count) / chances[rows])]


def distinct_rows(source: Source[Block], design: Design, most: int) -> int:
    """How many different rows have any weight, counting up to `most`."""
    return min(most, len(source.reduce(partial(_fingerprints, design=design, most=most), np.union1d)))


def _fingerprints(block: Block, design: Design, most: int) -> Array:
    """Two random projections of a row, as a complex number, tell it from all others."""
    mixes = np.random.default_rng(0).uniform(1, 2, (2, design.width))
    mixes[:, 0] = 0
    block = block.counted()
    for rows in (block.stretch(0, min(len(block), _FIRST_LOOK)), block):
        found = np.unique(passes.predict(rows, design, mixes).view(np.complex128))
        if len(found) >= most:
            break
    return found[:most]
