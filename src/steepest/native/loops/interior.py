"""Mehrotra's primal-dual interior-point method, for a sum of kinks plus a ridge. `solvers/interior.py` has the problem.

A row's error is `over - under`, and its slope lies `to_top` below its highest and `to_bottom` above its lowest. At the
optimum, over * to_top and under * to_bottom are zero, and their sum is the duality gap until then.
"""

from typing import Any, NamedTuple

from steepest.native.loops.cholesky import add_scaled, divide, dot, factorise
from steepest.native.loops.lanes import LANES
from steepest.native.loops.micro import PANEL, dots_panel
from steepest.native.loops.simd import at, greater, helper, lane, lesser, load, spread, store, times_plus
from steepest.native.records import Floats, Kinks

_BOUNDARY = 0.995  # of the way to it that a step goes
_STRETCH = 256  # rows whose products are summed at a time, in the first-level cache
_MET, _LOST = 1e-10, 1e-15  # what is as good as nothing of the first residuals, and of the objective
_DOUBT = 1e-7  # of the objective: what rounding in the slopes may hide of the gap
_SINGULAR, _DEPENDENT = 1e-9, 1e-15  # of a column's squares: at the start, and once a few rows outweigh the rest


class _Rows(NamedTuple):
    over: Floats
    under: Floats
    to_top: Floats
    to_bottom: Floats
    more_over: Floats  # the step
    more_under: Floats
    more_slope: Floats
    curvatures: Floats
    pulls: Floats
    moves: Floats


@helper
def _factor(model: Kinks, curvatures: Floats, spare: Floats, lower: Floats, stride: int, inverses: Floats) -> float:
    size, span = model.size, model.span
    for i in range(size):
        for j in range(i + PANEL):
            lower[i * stride + j] = 0.0
        lower[i * stride + i], inverses[i] = model.ridge[i], 0.0
    for first in range((span + _STRETCH - 1) // _STRETCH):
        rows, length = at(model.columns, first * _STRETCH), min(_STRETCH, span - first * _STRETCH)
        for i in range(0, size, PANEL):
            for k in range(PANEL):
                for row in range(0, length, LANES):
                    weighted = load(rows, (i + k) * span + row) * load(curvatures, first * _STRETCH + row)
                    store(spare, k * span + row, weighted)
            for j in range(0, min(i + PANEL, size), 4):
                dots_panel(
                    spare, at(rows, j * span), span, length, at(lower, i * stride + j), stride, size - i, size - j
                )
    smallest = factorise(lower, size, stride, _DEPENDENT, lower, stride, inverses)
    for i in range(size):
        smallest = smallest if inverses[i] else 0.0
    return smallest


@helper
def _direction(model: Kinks, rows: _Rows, target: float, residuals: Floats, factor: Any, step: Floats) -> float:
    """Newton's step to where each product is the `target`, less those of the last step. Returns how far it can go."""
    for i in range(0, model.span, LANES):
        over, under, slope = load(rows.over, i), load(rows.under, i), load(rows.more_slope, i)
        rise = times_plus(load(rows.more_over, i), slope, target) / load(rows.to_top, i) - over
        fall = (target - load(rows.more_under, i) * slope) / load(rows.to_bottom, i) - under
        store(rows.more_over, i, rise)
        store(rows.more_under, i, fall)
        store(rows.pulls, i, load(rows.curvatures, i) * (fall - rise))
        store(rows.moves, i, spread(0.0))
    for j in range(model.size):
        step[j] = -residuals[j] - dot(at(model.columns, j * model.span), rows.pulls, model.span)
    divide(factor[0], model.size, factor[1], factor[2], step, 1, 1)
    for j in range(model.size):
        add_scaled(rows.moves, at(model.columns, j * model.span), step[j], model.span)
    fastest = spread(_BOUNDARY)
    for i in range(0, model.span, LANES):
        over, under = load(rows.over, i), load(rows.under, i)
        slope = times_plus(load(rows.curvatures, i), load(rows.moves, i), load(rows.pulls, i))
        up, down = slope / load(rows.to_top, i), slope / load(rows.to_bottom, i)
        rise, fall = times_plus(over, up, load(rows.more_over, i)), load(rows.more_under, i) - under * down
        store(rows.more_over, i, rise)
        store(rows.more_under, i, fall)
        store(rows.more_slope, i, slope)
        fastest = greater(greater(fastest, greater(up, 0.0 - down)), 0.0 - lesser(rise / over, fall / under))
    most = 0.0
    for k in range(LANES):
        most = max(most, lane(fastest, k))
    return _BOUNDARY / most


def solve(
    model: Kinks, state: Floats, x: Floats, share: float, enough: float, values: Floats, limit: int, room: Floats
) -> float:
    """From `x` = 0, until the gap is that `share` of the objective, or that is low `enough`.

    Returns the steps, or zero if it got nowhere. `state` starts with four rows, in the order of `_Rows`, and has room
    for ten more. `values` gets each objective.
    """
    size, span, stride = model.size, model.span, (model.size + 15) & -8 | 8
    rows = _Rows(
        state, at(state, span), at(state, 2 * span), at(state, 3 * span), at(state, 4 * span), at(state, 5 * span),
        at(state, 6 * span), at(state, 7 * span), at(state, 8 * span), at(state, 9 * span),
    )  # fmt: skip
    residuals, step, inverses, lower = room, at(room, size), at(room, 2 * size), at(room, 3 * size)
    unmet = 1.0  # the share of the first residuals that is left
    for steps in range(limit + 1):
        gap = dot(rows.over, rows.to_top, 2 * span)
        value, doubt = dot(rows.over, model.slopes, 2 * span), 0.0
        for i in range(0, span, LANES):
            top, bottom = load(rows.to_top, i), load(rows.to_bottom, i)
            store(rows.curvatures, i, top * bottom / times_plus(load(rows.over, i), bottom, load(rows.under, i) * top))
            store(rows.pulls, i, bottom - load(model.slopes, span + i))
            for k in range(3):
                store(rows.more_over, k * span + i, spread(0.0))
        for j in range(size):
            residuals[j] = model.ridge[j] * x[j] + dot(at(model.columns, j * span), rows.pulls, span)
            value, doubt = value + model.ridge[j] * x[j] * x[j] / 2, doubt + abs(residuals[j] * x[j])
        values[steps] = value
        if value <= enough:
            return steps
        if gap <= share * value and unmet <= share * share + _MET and doubt <= max(share, _DOUBT) * value:
            return steps
        smallest = _factor(model, rows.curvatures, at(state, 10 * span), lower, stride, inverses)
        if not (steps or smallest > _SINGULAR) or not gap > _LOST * value:
            break
        length = target = 0.0
        for _ in range(2):
            length = _direction(model, rows, target, residuals, (lower, stride, inverses), step)
            second = dot(rows.more_slope, rows.more_under, span) - dot(rows.more_slope, rows.more_over, span)
            target = max(1 - length + length * length * second / gap, 0.0) ** 3 * gap / (2 * span)
        add_scaled(x, step, length, size)
        add_scaled(rows.over, rows.more_over, length, 2 * span)
        add_scaled(rows.to_top, rows.more_slope, -length, span)
        add_scaled(rows.to_bottom, rows.more_slope, length, span)
        unmet *= 1 - length
    return 0.0
