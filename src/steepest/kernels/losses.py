"""Every loss, written once.

A loss maps a prediction `z` and a label `y` to its value, slope and curvature in `z`. It is plain NumPy,
which the hot loops trace into vector code. Two classes are coded 0 and 1. `shape` is the loss's own
parameter (an epsilon, a quantile), and `scale` is Huber's scale or the width over which a kink is rounded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Derivatives = tuple[Any, Any, Any]


def squared(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    error = z - y
    return error * error, 2 * error, 2.0


def logistic(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    sign = 1 - 2 * y
    wrongness = sign * z
    odds = np.exp(-np.abs(z))
    likelier = 1 / (1 + odds)
    slope = sign * np.where(wrongness > 0, likelier, odds * likelier)
    return np.maximum(wrongness, 0.0) + np.log1p(odds), slope, odds * likelier * likelier


def poisson(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    """Half the deviance, with a log link."""
    mean = np.exp(z)
    return mean - y + y * (np.log(np.maximum(y, 1e-300)) - z), mean - y, mean


def huber(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    """Huber's loss with its concomitant scale, convex in both."""
    error = (z - y) / scale
    clipped = np.minimum(np.maximum(error, -shape), shape)
    curve = np.where(np.abs(error) <= shape, 2 / scale, 0.0)
    return scale * (1 + clipped * (2 * error - clipped)), 2 * clipped, curve


def fixed_huber(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    """Half the squared error up to an error of `shape`, and a straight line beyond."""
    error = z - y
    clipped = np.minimum(np.maximum(error, -shape), shape)
    return clipped * (error - 0.5 * clipped), clipped, np.where(np.abs(error) <= shape, 1.0, 0.0)


def _rounded_abs(x: Any, width: Any) -> Derivatives:
    """|x|, rounded as an interior-point barrier rounds it, which is what suits Newton's method."""
    width = np.maximum(width, 1e-150)
    size = np.sqrt(x * x + width * width)
    total = size + width
    return size - width * (1 + np.log(total / (2 * width))), x / total, width / (size * total)


def _rounded_positive(x: Any, width: Any) -> Derivatives:
    value, slope, curve = _rounded_abs(x, width)
    return 0.5 * (x + value), 0.5 * (1 + slope), 0.5 * curve


def quantile(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    value, slope, curve = _rounded_positive(z - y, scale)
    return value - shape * (z - y), slope - shape, curve


def epsilon_insensitive(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    over, under = _rounded_positive(z - y - shape, scale), _rounded_positive(y - z - shape, scale)
    return over[0] + under[0], over[1] - under[1], over[2] + under[2]


def squared_epsilon_insensitive(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    excess = z - y - np.minimum(np.maximum(z - y, -shape), shape)
    return excess * excess, 2 * excess, np.where(np.abs(z - y) > shape, 2.0, 0.0)


def hinge(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    sign = 1 - 2 * y
    value, slope, curve = _rounded_positive(1 + sign * z, scale)
    return value, sign * slope, curve


def squared_hinge(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    sign = 1 - 2 * y
    shortfall = np.maximum(1 + sign * z, 0.0)
    return shortfall * shortfall, 2 * sign * shortfall, np.where(shortfall > 0, 2.0, 0.0)


def modified_huber(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    sign = 1 - 2 * y
    value, slope, curve = fixed_huber(np.maximum(1 + sign * z, 0.0), 0.0, 2.0, scale)
    return 2 * value, 2 * sign * slope, np.where(slope > 0, 2 * curve, 0.0)


def perceptron(z: Any, y: Any, shape: Any, scale: Any) -> Derivatives:
    mistake = np.where(z >= 0, 1.0, 0.0) - y
    return mistake * z, mistake, 0.0


ROW_LOSSES: dict[str, Callable[[Any, Any, Any, Any], Derivatives]] = {
    loss.__name__: loss
    for loss in (
        squared,
        logistic,
        poisson,
        huber,
        fixed_huber,
        quantile,
        epsilon_insensitive,
        squared_epsilon_insensitive,
        hinge,
        squared_hinge,
        modified_huber,
        perceptron,
    )
}
KINKED = ("quantile", "epsilon_insensitive", "hinge")


@dataclass(frozen=True)
class Loss:
    """A row loss by name, or "softmax" over `outputs` classes, with its parameters."""

    name: str
    shape: float = 0.0
    scale: float = 0.0
    outputs: int = 1
    event: int = -1  # for one class against the rest: the class that counts as 1
