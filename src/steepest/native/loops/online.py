"""Online steps that need no rate: the scaling follows the stream, and no row can overshoot."""

from typing import Any

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.descent import loss_tile, read, shrunk
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, given, load, root, spread, store, times_plus, total
from steepest.native.loops.sparse import gather
from steepest.native.records import OnlineState, SparseRows, Stream, Tile

_WILD = 8.0  # standard deviations
_WARM_UP = 20.0  # rows before any value counts as wild
_NO_MEAN = -200.0  # the intercept of a log link until a label is positive
_MEAN_ALONE = 8.0  # rows in which a log link learns no slope: a column's spread may still look far too small
_STEEPEST = 1e3  # times the recent squared gradient: the most that one row of a log link adds to it
_CALM = 4.0  # the variance of label / mean above which a log link's steps shrink, since its noise is multiplied


def _follow(x: Any, mean: Any, variance: Any, streak: Any, share: Any, reach: Any, centre: Any) -> Any:
    """A column's new mean, variance and streak of wild values, and what is left of its weights.

    A lone wild value counts as a merely large one. Several in a row mean that the scale has changed,
    and weights that were learned at the old scale say little about the new one.
    """
    offset, limit = x - mean, reach * np.sqrt(variance)
    wild = np.where(variance > 0, np.where(np.abs(offset) > limit, 1.0, 0.0), 0.0)
    streak = 0.9 * streak + wild
    changed = wild * streak > 2.5
    counted = np.where(wild > 0, np.where(changed, offset, np.minimum(np.maximum(offset, -limit), limit)), offset)
    new = (1 - share) * variance + share * (1 - share * centre) * counted * counted
    left = np.where(changed, limit / np.abs(offset), 1.0)
    new = np.where(changed, np.maximum(new, offset * offset / (_WILD * _WILD)), new)
    return mean + centre * share * counted, new, streak, left


_followed = simd.traced(_follow, 4)
_inverse = simd.traced(lambda variance: np.where(variance > 0, 1 / variance, 0.0))
_logs = simd.traced(lambda x: np.log(np.maximum(x, 1e-300)))
_exps = simd.traced(lambda x: np.exp(x))


@simd.helper
def _log_stride(state: OnlineState, tile: Tile, label: float, share: float) -> float:
    """How far a step may move a log link's prediction, whose intercept is first brought near the labels' size.

    That takes the place of a step at first, and for any label that alone would double the mean.
    """
    if state.intercept and state.counters[0] == 1:
        state.intercepts[0] = state.intercepts[1] = tile.predictions[0] = _NO_MEAN
    size, z, centre = total(_logs(label)) / LANES, tile.predictions[0], state.intercepts[0]
    pull = share * total(_exps(size - max(z, centre))) / LANES if label > 0 else 0.0
    if state.intercept and (state.counters[0] <= _MEAN_ALONE or pull > 1 or centre <= _NO_MEAN):
        move = max(total(_logs(1 - share + pull)) / LANES, _NO_MEAN - centre)
        state.intercepts[0] += move
        state.intercepts[1] += move
        store(tile.predictions, 0, spread(z + move))
        return 0.0
    return max(size - z, z - max(size, centre), 1.0) if state.counters[0] > _MEAN_ALONE else 0.0


def follow(rows: Stream, part: SparseRows, state: OnlineState) -> float:
    """Learn from each row in order. Returns their summed loss, each taken before its own step."""
    padded, counters, outputs = rows.padded, state.counters, rows.outputs
    tile = loss_tile(rows, LANES, LANES)
    centred = at(tile.gradients, outputs * LANES)
    precisions, summed = at(centred, padded), 0.0
    for position in range(rows.rows):
        stored = rows.order[position] if given(rows.order) else position
        weight = rows.weights[stored] if given(rows.weights) else 1.0
        if weight <= 0:
            continue
        counters[0] += 1
        counters[1] += weight
        seen, share = counters[0], weight / counters[1]
        reach, norm = _WILD if seen > _WARM_UP else 1e150, spread(0.0)
        for output in range(outputs):
            store(tile.predictions, output * LANES, spread(0.0))
            store(tile.gradients, output * LANES, spread(0.0))
        for j in range(0, padded, LANES):
            x, old = read(rows, rows.matrix + stored * rows.row_bytes, j), load(state.means, j)
            mean, variance, streak, left = _followed(
                x, old, load(state.variances, j), load(state.streaks, j), share, reach, state.intercept
            )
            store(state.means, j, mean)
            store(state.variances, j, variance)
            store(state.streaks, j, streak)
            store(centred, j, x - mean)
            store(precisions, j, _inverse(variance))
            norm = times_plus((x - mean) * (x - mean), load(precisions, j), norm)
            # The intercepts belong to the mean, so they move with it. The tile holds these moves for now.
            for output in range(outputs):
                for weights, moves in ((state.dense, tile.predictions), (state.average, tile.gradients)):
                    own = load(weights, output * padded + j) * left
                    store(weights, output * padded + j, own)
                    store(moves, output * LANES, times_plus(own, mean - old, load(moves, output * LANES)))
        entries, squares = (gather(part, stored, rows.entry_places, rows.entry_values), total(norm) + state.intercept)
        for entry in range(entries):
            place, size = rows.entry_places[entry], abs(rows.entry_values[entry])
            if size > 4 * state.largest[place]:
                for output in range(outputs):
                    state.sparse[output * rows.sparse + place] *= 4 * state.largest[place] / size
            state.largest[place] = max(state.largest[place], size, 1e-150)
            state.appearances[place] += 1
            squares += (size / state.largest[place]) ** 2
        for output in range(outputs):
            state.intercepts[output] += total(load(tile.predictions, output * LANES))
            state.intercepts[outputs + output] += total(load(tile.gradients, output * LANES))
            sums, z = spread(0.0), state.intercepts[output]
            for j in range(0, padded, LANES):
                sums = times_plus(load(centred, j), load(state.dense, output * padded + j), sums)
            for entry in range(entries):
                z += state.sparse[output * rows.sparse + rows.entry_places[entry]] * rows.entry_values[entry]
            store(tile.predictions, output * LANES, spread(z + total(sums)))
        if state.tracks_scale:
            error = abs(tile.predictions[0] - rows.labels[stored])
            huber_scale = at(simd.float64_at(simd.address_of(rows.loss)), 3)
            counters[4] += max(1 / seen, 0.01) * (min(0.8 * error, 3 * counters[4] or error) - counters[4])
            huber_scale[0] = max(counters[4], 1e-100)
        stride = _log_stride(state, tile, rows.labels[stored], share) if state.log_link else 0.0
        store(tile.labels, 0, spread(rows.labels[stored]))
        store(tile.weights, 0, spread(1.0))
        value, steepness = simd.run_stage(rows.loss, tile) / LANES, 0.0
        summed += weight * value
        if state.log_link and not stride:  # what was known of the loss's size no longer holds
            counters[2] = counters[3] = 0.0
            continue
        for output in range(outputs):
            steepness += tile.gradients[output * LANES] ** 2

        # Twice the loss over the squared gradient is one over the curvature, whatever the loss and its units.
        typical = 2 * counters[2] / counters[3] if counters[3] > 0 else 2 * value / max(steepness, 1e-300)
        memory = max(1 / seen, 0.01) if counters[3] > 0 else 1.0
        trust = min(1.0, 10 * counters[2] / value) if value > 0 and counters[2] > 0 else 1.0
        if state.log_link and trust * steepness > _STEEPEST * counters[3] > 0:
            trust = _STEEPEST * counters[3] / steepness
        counters[2] += memory * (trust * value - counters[2])
        counters[3] += memory * (trust * steepness - counters[3])
        features = rows.terms + entries + 1
        full = 0.5 * min(typical, 1e3 * value / max(steepness, 1e-300) + 1e-300) * share * seen / features
        slowing = root(1 + seen / (50.0 * features))
        if state.log_link:
            calming = max(counters[3] * typical * typical / _CALM, 1.0)
            typical, full = typical / calming, full / calming
            full = min(full, slowing * stride / max(root(steepness) * squares, 1e-300))
        elif steepness * squares > 0:
            full = min(full, 2 * value / (steepness * squares))
        rate = full / slowing
        # Penalties do not depend on the row, so neither does their rate.
        pressure = 0.5 * typical / features / slowing
        pressure *= (seen if state.per_row else 1.0) / counters[1] if state.summed else 1.0
        blend = 5 / (seen + 4)
        for output in range(outputs):
            gradient = tile.gradients[output * LANES]
            if seen == 1 and state.in_label_units and state.intercept:
                state.intercepts[output], counters[3] = rows.labels[stored], 0.0
            else:
                state.intercepts[output] -= rate * gradient * state.intercept
            averaged = state.intercepts[outputs + output]
            state.intercepts[outputs + output] += blend * (state.intercepts[output] - averaged)
            for j in range(0, padded, LANES):
                place, precision = output * padded + j, load(precisions, j)
                new = load(state.dense, place) - load(centred, j) * precision * (rate * gradient)
                if state.penalised:
                    new = shrunk(new, load(state.lasso, j) * precision * pressure)
                    new = new / times_plus(load(state.ridge, j) * precision, pressure, 1.0)
                store(state.dense, place, new)
                average = load(state.average, place)
                store(state.average, place, times_plus(new - average, blend, average))
            for entry in range(entries if seen > 1 else 0):
                # A sparse column is not averaged; it slows down by its own count instead.
                column = rows.entry_places[entry]
                place, appearances = output * rows.sparse + column, state.appearances[column]
                own = 1 / (state.largest[column] ** 2 * (1 + appearances / (2.0 * features)) ** 0.7)
                moved = state.sparse[place] - full * own * gradient * rows.entry_values[entry]
                force = pressure * slowing * own * seen / appearances
                amount = force * state.lasso[padded]
                state.sparse[place] = (moved - min(max(moved, -amount), amount)) / (1 + force * state.ridge[padded])
    return summed
