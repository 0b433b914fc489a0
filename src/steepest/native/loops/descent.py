"""Stochastic and mini-batch steps over rows in a given order."""

from typing import Any

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, given, helper, load, spread, store, times_plus, total
from steepest.native.loops.sparse import gather
from steepest.native.records import FLOAT64, DescentState, Floats, Integers, SparseRows, Stream, Tile

_AHEAD = 16  # rows: about as many as pass while one arrives from memory
shrunk = simd.traced(lambda x, amount: x - np.minimum(np.maximum(x, -amount), amount))
_power = simd.traced(lambda x, exponent: np.exp(exponent * np.log(x)))


@helper
def draw(seed: int, i: int) -> Any:
    """A place from 0 to i, from that number of the seed's SplitMix64 sequence."""
    state = np.uint64(seed) + np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(np.int64(bits >> np.uint64(11)) * 2.0**-53 * (i + 1))


def shuffle(order: Integers, count: int, seed: int) -> float:
    """Fill `order` with a random permutation (Fisher and Yates)."""
    for i in range(count):
        j = draw(seed, i)
        order[i] = order[j]
        order[j] = i
    return 0.0


_shuffle = helper(shuffle)


@helper
def read(rows: Stream, address: int, place: int) -> Any:
    """A vector of one dense row, with zeros past its end."""
    if rows.kind == FLOAT64:
        return simd.load_first(simd.float64_at(address), place, rows.terms - place)
    return simd.load_first(simd.float32_at(address), place, rows.terms - place)


@helper
def rate_after(rule: DescentState, steps: float) -> Any:
    return rule.rate * simd.lane(_power(1.0 + rule.decay * steps, -rule.power), 0) if rule.decay else rule.rate


@helper
def loss_tile(rows: Stream, stride: int, span: int) -> Tile:
    """A tile with no features, for the loss's stage: labels, weights, predictions, gradients."""
    predictions = at(rows.scratch, 2 * stride)
    gradients, unused = at(predictions, rows.outputs * stride), rows.scratch
    return Tile(
        0, span, span, stride, rows.order, 0, 1, rows.outputs, 0,
        unused, rows.scratch, at(rows.scratch, stride), predictions, gradients, unused, unused,
    )  # fmt: skip


@helper
def _prefetch(rows: Stream, part: SparseRows, position: int) -> None:
    stored = rows.order[position]
    address = rows.matrix + stored * rows.row_bytes
    for line in range(0, min(rows.terms * (8 if rows.kind == FLOAT64 else 4), 2048) + 63, 64):
        simd.prefetch(address + line)
    simd.prefetch(simd.address_of(at(rows.labels, stored)))
    simd.prefetch(simd.address_of(at(rows.weights, stored)))
    for category in range(part.categories):
        simd.prefetch(part.codes[2 * category] + 4 * stored)
    if given(part.starts):
        simd.prefetch(simd.address_of(at(part.starts, stored)))
        nearer = rows.order[position - _AHEAD // 2]
        for entry in range(part.starts[nearer], part.starts[nearer + 1] + 7, 8):
            simd.prefetch(simd.address_of(at(part.values, entry)))
            simd.prefetch(simd.address_of(at(part.columns, entry)))


@helper
def _put(column: Floats, row: int, value: float) -> None:
    # A whole vector, because the loss's load would stall on a narrower store.
    store(column, row, spread(value))


@helper
def _settle(rule: DescentState, rows: Stream, place: int, owed: float) -> None:
    """Apply the L1 shrinkage that a sparse column has missed since it last appeared."""
    for output in range(rows.outputs):
        own = output * rows.sparse + place
        amount = owed - rule.paid[place]
        rule.sparse[own] -= min(max(rule.sparse[own], -amount), amount)
    rule.paid[place] = owed


@helper
def _flush(rule: DescentState, rows: Stream, kept: float, owed: float) -> None:
    for place in range(rows.sparse):
        if given(rule.paid):
            _settle(rule, rows, place, owed)
            rule.paid[place] = 0.0
        for output in range(rows.outputs):
            rule.sparse[output * rows.sparse + place] *= kept


@helper
def _step_dense(
    rule: DescentState, rows: Stream, tile: Tile, batch: Floats, size: int, rate: float, steps: float
) -> None:
    for output in range(rows.outputs):
        gradients, first = at(tile.gradients, output * tile.stride), output * rows.padded
        for j in range(0, rows.padded, LANES):
            old = load(rule.dense, first + j)
            gradient = times_plus(old, load(rule.ridge, j), load(rule.full_gradient, first + j))
            for row in range(size):
                gradient = times_plus(load(batch, row * rows.padded + j), gradients[row], gradient)
            step = gradient * -rate
            if given(rule.velocity):
                step = times_plus(load(rule.velocity, first + j), rule.momentum, step)
                store(rule.velocity, first + j, step)
            new = old + step
            if given(rule.lasso):
                new = shrunk(new, load(rule.lasso, j) * rate)
            store(rule.dense, first + j, new)
            if given(rule.lag):
                store(rule.lag, first + j, times_plus(new - old, steps, load(rule.lag, first + j)))


@helper
def _step_svrg(rule: DescentState, rows: Stream, entry: int, output: int, gradient: float, share: float) -> None:
    """The pulls and penalties of a sparse column act only when it appears, and that much harder."""
    place = rows.entry_places[entry]
    own, rate = output * rows.sparse + place, rule.rate * rule.rates[place]
    pull = rule.sparse_full_gradient[own] + rule.sparse_ridge[place] * rule.sparse[own]
    new = rule.sparse[own] - rate * (gradient * rows.entry_values[entry] + share * pull)
    amount = rate * share * rule.sparse_lasso[place]
    rule.sparse[own] = new - min(max(new, -amount), amount)


def epoch(rows: Stream, part: SparseRows, rule: DescentState) -> float:
    """Step through the rows. With batches of one and no snapshot, returns their summed loss before each step.

    With a snapshot, each gradient is taken relative to the snapshot's, whose full gradient is known (SVRG), and each
    row's step is implicit, so that no row can overshoot.
    """
    reduces_variance, padded = given(rule.snapshot), rows.padded
    half = (rule.batch + LANES - 1) & -LANES
    stride = 2 * half + 2 * LANES
    tile = loss_tile(rows, stride, 2 * half + LANES if reduces_variance else half)
    half += LANES  # `_put` writes past its row
    norms = at(tile.gradients, rows.outputs * stride)
    ends, batch = simd.int64_at(simd.address_of(at(norms, stride))), at(norms, 2 * stride)
    # The sparse weights are `kept` times what is stored, and owe L1 shrinkage up to `owed`.
    steps, mistakes, summed, kept, owed = rule.counters[0], 0.0, 0.0, 1.0, 0.0
    start = 0
    while start < rows.rows:
        size, entries = min(rule.batch, rows.rows - start), 0
        for row in range(size):
            stored = start + row
            if given(rows.order):
                if stored + _AHEAD < rows.rows:
                    _prefetch(rows, part, stored + _AHEAD)
                stored = rows.order[stored]
            own, norm = at(batch, row * padded), spread(0.0)
            for j in range(0, padded, LANES):
                x = (read(rows, rows.matrix + stored * rows.row_bytes, j) - load(rule.shift, j)) * load(rule.scale, j)
                store(own, j, x)
                norm = times_plus(x, x, norm)
            first = entries
            entries += gather(part, stored, at(rows.entry_places, first), at(rows.entry_values, first))
            ends[row], squares = entries, total(norm)
            for entry in range(first, entries):
                if reduces_variance:
                    squares += rule.rates[rows.entry_places[entry]] * rows.entry_values[entry] ** 2
                elif given(rule.paid):
                    _settle(rule, rows, rows.entry_places[entry], owed)
            norms[row] = squares
            weight = rows.weights[stored] * rule.weight_unit if given(rows.weights) else 1.0
            for side in range(2 if reduces_variance else 1):
                dense, sparse = (rule.snapshot, rule.sparse_snapshot) if side else (rule.dense, rule.sparse)
                _put(tile.labels, side * half + row, rows.labels[stored])
                _put(tile.weights, side * half + row, weight)
                for output in range(rows.outputs):
                    sums, extra = spread(0.0), 0.0
                    for j in range(0, padded, LANES):
                        sums = times_plus(load(own, j), load(dense, output * padded + j), sums)
                    for entry in range(first, entries):
                        extra += sparse[output * rows.sparse + rows.entry_places[entry]] * rows.entry_values[entry]
                    _put(tile.predictions, output * stride + side * half + row, total(sums) + kept * extra)
        summed += simd.run_stage(rows.loss, tile) / LANES
        rate, share, moving = rate_after(rule, steps), 1.0 / size, rule.restless > 0
        for row in range(size):
            damping = share
            if reduces_variance:
                squared = along = 0.0
                for output in range(rows.outputs):
                    here = output * stride + row
                    tile.gradients[here] -= tile.gradients[here + half]
                    squared += tile.gradients[here] ** 2
                    along += tile.gradients[here] * (tile.predictions[here] - tile.predictions[here + half])
                if along > 0:
                    damping *= along / (along + rate * share * norms[row] * squared)
                norms[row] = damping
            for output in range(rows.outputs):
                tile.gradients[output * stride + row] *= damping
            mistakes += tile.gradients[row] != 0
            moving |= tile.gradients[row] != 0
        if moving:
            _step_dense(rule, rows, tile, batch, size, rate, steps)
            if rows.sparse and not reduces_variance:
                kept *= 1.0 - rate * rule.sparse_ridge[0] + 1e-100
                owed += rate * rule.sparse_lasso[0] / abs(kept)
            entry = 0
            for row in range(size if rows.sparse else 0):
                for output in range(rows.outputs):
                    gradient = tile.gradients[output * stride + row]
                    change = -rate * gradient / kept
                    for index in range(entry, ends[row]):
                        if reduces_variance:
                            _step_svrg(rule, rows, index, output, gradient, norms[row])
                            continue
                        place = output * rows.sparse + rows.entry_places[index]
                        rule.sparse[place] += change * rows.entry_values[index]
                        if given(rule.lag):
                            rule.sparse_lag[place] += steps * kept * change * rows.entry_values[index]
                entry = ends[row]
            if not 1e-3 < abs(kept) < 1e3:
                _flush(rule, rows, kept, owed)
                kept, owed = 1.0, 0.0
        start += size
        steps += 1
    if kept != 1 or owed:
        _flush(rule, rows, kept, owed)
    rule.counters[0] = steps
    rule.counters[1] += mistakes
    return summed


def epochs(stage: Integers, rows: Stream, rule: DescentState, seeds: Integers, count: int, out: Floats) -> float:
    """Run a stage that is an epoch of these rows, again and again. With `seeds`, each shuffles their order first.

    After each, `out` gets the one output's dense weights, velocity and lag, and the counters.
    """
    for index in range(count):
        if given(seeds):
            _shuffle(rows.order, rows.rows, seeds[index] + int(rule.counters[0]) + 1)
        rule.counters[1] = 0.0
        simd.run_stage(stage, loss_tile(rows, 0, 0))
        own = at(out, index * 4 * rows.padded)
        for place, part in enumerate((rule.dense, rule.velocity, rule.lag)):
            for j in range(rows.padded if given(part) else 0):
                own[place * rows.padded + j] = part[j]
        own[3 * rows.padded], own[3 * rows.padded + 1] = rule.counters[0], rule.counters[1]
    return 0.0
