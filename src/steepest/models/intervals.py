"""Means of per-row quantities that merge, and 95% confidence intervals for what is made of them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from steepest.kernels.block import Array
from steepest.models.distributions import critical_value

Z = 1.959963984540054
Interval = tuple[float, float]
UNKNOWN: Interval = (math.nan, math.nan)


@dataclass(frozen=True)
class Means:
    """Weighted means of a few quantities, with the covariance of those means."""

    sums: Array  # of weight times [1, quantities]
    products: Array  # of the outer products of the same

    @staticmethod
    def of(quantities: list[Array], weights: Array) -> "Means":
        weighted = np.empty((1 + len(quantities), len(weights)))
        weighted[0] = weights
        for place, quantity in enumerate(quantities, 1):
            np.multiply(quantity, weights, out=weighted[place])
        return Means(weighted.sum(axis=1), weighted @ weighted.T)

    def __add__(self, other: "Means") -> "Means":
        return Means(self.sums + other.sums, self.products + other.products)

    @property
    def values(self) -> Array:
        values: Array = self.sums[1:] / self.sums[0]
        return values

    @property
    def rows(self) -> float:
        """How many rows of equal weight would tell as much."""
        return float(self.sums[0] ** 2 / self.products[0, 0])

    def margin(self, slopes: dict[int, float]) -> float:
        """Half the interval of a function of the means, given its slope in those that it depends on."""
        if not self.rows >= 2:
            return math.nan
        direction = np.zeros(len(self.sums))
        direction[[place + 1 for place in slopes]] = list(slopes.values())
        direction[0] = -direction[1:] @ self.values
        variance = direction @ self.products @ direction / self.sums[0] ** 2 * self.rows / (self.rows - 1)
        return _student(round(self.rows) - 1) * math.sqrt(max(variance, 0.0))

    def positive(self, place: int) -> Interval:
        """The interval of a mean that cannot be negative, such as a loss."""
        return around_positive(self.values[place], self.margin({place: 1.0}))


@lru_cache
def _student(freedom: int) -> float:
    return critical_value(0.95, freedom if freedom < 2000 else math.inf)


def around_positive(value: float, margin: float) -> Interval:
    """Even on a log scale, because the sampling error of a loss is skewed."""
    factor = np.exp(margin / value) if value > 0 else 1.0
    return float(value / factor), float(value * factor)


def around_share(share: float, rows: float) -> Interval:
    """Wilson's interval."""
    if not rows > 0 or math.isnan(share):
        return UNKNOWN
    pull = Z * Z / rows
    margin = math.sqrt(max(pull * share * (1 - share), 0.0) + pull * pull / 4)
    lower, upper = ((share + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1))
    return max(min(lower, share), 0.0), min(max(upper, share), 1.0)


def around_mean_share(share: float, variance: float, fewest_rows: float) -> Interval:
    """Wilson's interval for a share whose variance is known, or is zero only for want of rows."""
    spread = share * (1 - share)
    return around_share(share, spread / variance if variance > 0 and spread > 1e-12 else fewest_rows)
