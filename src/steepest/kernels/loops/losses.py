"""The losses as stages: from a tile's predictions to its slopes and curves. Each returns the weighted sum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.kernels.arguments import Tile
from steepest.kernels.loops import simd
from steepest.kernels.loops.lanes import LANES
from steepest.kernels.loops.simd import load, spread, store, total
from steepest.kernels.losses import ROW_LOSSES

_exp = simd.traced(lambda x: np.exp(x))
_log1p = simd.traced(lambda x: np.log1p(x))
_where_equal = simd.traced(lambda a, b, same, other: np.where(a == b, same, other))


def weighted(name: str) -> Any:
    """A loss's value, slope and curve times the row's weight, for loops to call."""

    def derivatives(z: Any, y: Any, weight: Any, shape: Any, scale: Any, event: Any) -> Any:
        y = np.where(event < 0, y, np.where(y == event, 1.0, 0.0))
        return tuple(weight * part for part in ROW_LOSSES[name](z, y, shape, scale))

    return simd.traced(derivatives, 3)


def _stage(name: str) -> Callable[[float, float, float, Tile], float]:
    derivatives = weighted(name)

    def stage(shape: float, scale: float, event: float, tile: Tile) -> float:
        sums = spread(0.0)
        for row in range(0, tile.span, LANES):
            z, y, weight = load(tile.predictions, row), load(tile.labels, row), load(tile.weights, row)
            value, slope, curve = derivatives(z, y, weight, shape, scale, event)
            sums = sums + value
            store(tile.slopes, row, slope)
            if tile.curve_count:
                store(tile.curves, row, curve)
        return float(total(sums))

    return stage


globals().update({name: _stage(name) for name in ROW_LOSSES})


def softmax(shape: float, scale: float, event: float, tile: Tile) -> float:
    """Curves come as each class with itself and then, if there is room, each pair of classes."""
    stride, classes, sums = tile.stride, tile.outputs, spread(0.0)
    for row in range(0, tile.span, LANES):
        z, odds = simd.at(tile.predictions, row), simd.at(tile.slopes, row)
        y, weight = load(tile.labels, row), load(tile.weights, row)
        top = chosen = load(z, 0)
        for k in range(1, classes):
            top = simd.greater(load(z, k * stride), top)
            chosen = _where_equal(y, k, load(z, k * stride), chosen)
        # The likeliest class's 1 is kept out of the sum, so that a tiny loss keeps its digits.
        others, ties = spread(0.0), spread(-1.0)
        for k in range(classes):
            own = _exp(load(z, k * stride) - top)
            store(odds, k * stride, own)
            others, ties = others + _where_equal(own, 1.0, 0.0, own), ties + _where_equal(own, 1.0, 1.0, 0.0)
        others = others + ties
        sums = sums + weight * (_log1p(others) + (top - chosen))
        share, pair = 1.0 / (others + 1.0), classes
        for k in range(classes):
            own = load(odds, k * stride)
            likely, unlikely = own * share, (others + (1.0 - own)) * share
            store(odds, k * stride, weight * _where_equal(y, k, 0.0 - unlikely, likely))
            if tile.curve_count:
                store(tile.curves, k * stride + row, weight * likely * unlikely)
            if tile.curve_count > classes:
                for other in range(k + 1, classes):
                    together = likely * share * load(odds, other * stride)
                    store(tile.curves, pair * stride + row, 0.0 - weight * together)
                    pair += 1
    return float(total(sums))
