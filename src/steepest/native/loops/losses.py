"""The losses as stages: from a tile's predictions to its gradients and Hessians. Each returns the weighted sum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import load, spread, store, total
from steepest.native.records import Tile

_exp = simd.traced(lambda x: np.exp(x))
_log1p = simd.traced(lambda x: np.log1p(x))
_where_equal = simd.traced(lambda a, b, same, other: np.where(a == b, same, other))


def weighted(formula: Callable[..., Any]) -> Any:
    """A loss's value, gradient and Hessian times the row's weight, for loops to call."""

    def derivatives(z: Any, y: Any, weight: Any, parameter: Any, scale: Any, event: Any) -> Any:
        y = np.where(event < 0, y, np.where(y == event, 1.0, 0.0))
        return tuple(weight * part for part in formula(z, y, parameter, scale))

    return simd.traced(derivatives, 3)


def pointwise(formula: Callable[..., Any]) -> Callable[[float, float, float, Tile], float]:
    derivatives = weighted(formula)

    def stage(parameter: float, scale: float, event: float, tile: Tile) -> float:
        sums = spread(0.0)
        for row in range(0, tile.span, LANES):
            z, y, weight = load(tile.predictions, row), load(tile.labels, row), load(tile.weights, row)
            value, gradient, hessian = derivatives(z, y, weight, parameter, scale, event)
            sums = sums + value
            store(tile.gradients, row, gradient)
            if tile.hessian_count:
                store(tile.hessians, row, hessian)
        return float(total(sums))

    return stage


def softmax(parameter: float, scale: float, event: float, tile: Tile) -> float:
    """Hessians come as each class with itself and then, if there is room, each pair of classes."""
    stride, classes, sums = tile.stride, tile.outputs, spread(0.0)
    for row in range(0, tile.span, LANES):
        z, odds = simd.at(tile.predictions, row), simd.at(tile.gradients, row)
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
            if tile.hessian_count:
                store(tile.hessians, k * stride + row, weight * likely * unlikely)
            if tile.hessian_count > classes:
                for other in range(k + 1, classes):
                    together = likely * share * load(odds, other * stride)
                    store(tile.hessians, pair * stride + row, 0.0 - weight * together)
                    pair += 1
    return float(total(sums))
