"""The commonest descent, at the pace of memory: dense rows, one at a time, one output.

Each loss gets its own copy of the loop with the loss inlined, and one pass over the weights both takes the
last row's step and predicts the next row. `descent.epoch` says what the steps are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.descent import rate_after, read
from steepest.native.loops.lanes import LANES
from steepest.native.loops.losses import weighted
from steepest.native.loops.simd import at, given, helper, lane, load, spread, store, times_plus, total
from steepest.native.records import FLOAT64, DescentState, SparseRows, Stream

_AHEAD_BYTES, _NEAR = 12_000, 512
_implicit = simd.traced(
    lambda gradient, gap, reach: np.where(gradient * gap > 0, gradient * gap / (gap + reach * gradient), gradient)
)


@helper
def _step_and_read(
    rows: Stream, rule: DescentState, address: int, ahead: int, change: Any, rate: float, steps: float,
    reduces_variance: bool, averaged: bool,
) -> Any:  # fmt: skip
    """Add `change` times the held row to the weights, then hold and predict the row at `address`."""
    own = snapshots = norms = spread(0.0)
    line = LANES * (8 if rows.kind == FLOAT64 else 4)
    # Within a long row, look only a little way ahead, so that what arrives is still in cache when its turn comes.
    following, turn = ahead, rows.padded - _NEAR
    if turn > 0:
        ahead = address + _NEAR * (line // LANES)
    for j in range(0, rows.padded, LANES):
        ahead = following if j == turn else ahead
        simd.prefetch(ahead)
        ahead += line
        old = load(rule.dense, j)
        pull = old * load(rule.ridge, j)
        new = times_plus(pull + load(rule.full_gradient, j) if reduces_variance else pull, -rate, old)
        new = times_plus(load(rows.scratch, j), change, new)
        store(rule.dense, j, new)
        if averaged:
            store(rule.lag, j, times_plus(new - old, steps, load(rule.lag, j)))
        x = (read(rows, address, j) - load(rule.shift, j)) * load(rule.scale, j)
        store(rows.scratch, j, x)
        own = times_plus(x, new, own)
        if reduces_variance:
            snapshots, norms = times_plus(x, load(rule.snapshot, j), snapshots), times_plus(x, x, norms)
    simd.prefetch(ahead)
    return total(own), total(snapshots), total(norms)


def epoch(formula: Callable[..., Any]) -> Callable[[Stream, SparseRows, DescentState], float]:
    derivatives = weighted(formula)

    def single(rows: Stream, part: SparseRows, rule: DescentState) -> float:
        parameters = simd.float64_at(simd.address_of(at(rows.loss, 2)))
        parameter, scale, event = parameters[0], parameters[1], parameters[2]
        steps, mistakes, summed = rule.counters[0], 0.0, 0.0
        change, rate, last = spread(0.0), 0.0, rows.rows - 1
        lead = min(24, 1 + _AHEAD_BYTES // (8 * rows.padded))
        for position in range(rows.rows + 1):
            stored, later = min(position, last), min(position + lead, last)
            if given(rows.order):
                stored, later = rows.order[stored], rows.order[later]
                simd.prefetch(simd.address_of(at(rows.labels, later)))
                if given(rows.weights):
                    simd.prefetch(simd.address_of(at(rows.weights, later)))
            address, ahead = rows.matrix + stored * rows.row_bytes, rows.matrix + later * rows.row_bytes
            if given(rule.snapshot):
                z, snapshot, norm = _step_and_read(rows, rule, address, ahead, change, rate, 0.0, True, False)
            elif given(rule.lag):
                z, snapshot, norm = _step_and_read(rows, rule, address, ahead, change, rate, steps - 1, False, True)
            else:
                z, snapshot, norm = _step_and_read(rows, rule, address, ahead, change, rate, 0.0, False, False)
            if position > last:
                break
            label = rows.labels[stored]
            weight = rows.weights[stored] * rule.weight_unit if given(rows.weights) else 1.0
            value, gradient, _ = derivatives(z, label, weight, parameter, scale, event)
            rate = rate_after(rule, steps)
            if given(rule.snapshot):
                gradient = gradient - derivatives(snapshot, label, weight, parameter, scale, event)[1]
                gradient = _implicit(gradient, z - snapshot, rate * norm)
            change = gradient * -rate
            steps, mistakes, summed = steps + 1, mistakes + (lane(gradient, 0) != 0), summed + lane(value, 0)
        rule.counters[0] = steps
        rule.counters[1] += mistakes
        return summed

    return single
