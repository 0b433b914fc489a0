"""Means of per-row quantities that merge, and 95% confidence intervals for what is made of them."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.data import UNITS
from steepest.linear import critical_value, independent_blocks, serial_inflation
from steepest.native import Array

Z = 1.959963984540054
FEWEST_UNITS = 1.5  # that have a spread: two, of which neither has four fifths of the weight
# Losses have long tails, so their variance is known less well than Student's t assumes. Past a few degrees of freedom,
# it takes this many units to add one.
_STEADY, _UNITS_PER_FREEDOM = 6, 4
Interval = tuple[float, float]
UNKNOWN: Interval = (math.nan, math.nan)


class Evidence(NamedTuple):
    """How much some rows tell, beyond their weights."""

    clusters: Array | None = None  # a number below `2 * UNITS` that rows share if their errors may
    in_time: bool = False  # whether the clusters are blocks of time, in their order
    counts: bool = False  # whether a weight counts identical rows

    def squares(self, weights: Array) -> Array:
        """What each row adds to the variance of a weighted sum."""
        return weights if self.counts else weights**2


SEPARATE_ROWS = Evidence()


@dataclass(frozen=True)
class Means:
    """Weighted means of a few quantities, with the covariance of those means."""

    sums: Array  # of weight times [1, quantities]: a column for each cluster, or one for all if there are none
    products: Array  # the summed outer products of the same, row by row
    in_time: bool = False

    @staticmethod
    def of(quantities: list[Array], weights: Array, evidence: Evidence) -> "Means":
        clusters, weighted = evidence.clusters, np.empty((1 + len(quantities), len(weights)))
        weighted[0] = weights
        for place, quantity in enumerate(quantities, 1):
            np.multiply(quantity, weights, out=weighted[place])
        sums = [[own.sum()] if clusters is None else np.bincount(clusters, own, 2 * UNITS) for own in weighted]
        return Means(
            np.array(sums), (weighted / weights if evidence.counts else weighted) @ weighted.T, evidence.in_time
        )

    def __add__(self, other: "Means") -> "Means":
        return Means(self.sums + other.sums, self.products + other.products, self.in_time)

    @property
    def values(self) -> Array:
        return np.asarray(self.sums[1:].sum(axis=1) / self.sums[0].sum())

    def margin(self, slopes: dict[int, float], by_row: bool = False, follows: int | None = None) -> float:
        """Half the interval of a function of the means, given its slope in those that it depends on.

        In time, it is taken to be at least as persistent as the quantity that it `follows`.
        """
        products = self.products if by_row or self.sums.shape[1] == 1 else self.sums @ self.sums.T
        # How many independent units of equal weight would tell as much.
        if not (units := self.sums[0].sum() ** 2 / products[0, 0]) >= FEWEST_UNITS:
            return math.nan
        direction = np.zeros(len(self.sums))
        direction[[place + 1 for place in slopes]] = list(slopes.values())
        direction[0] = -direction[1:] @ self.values
        variance = direction @ products @ direction / products[0, 0] / (units - 1)
        if self.in_time and products is not self.products:
            blocks = self.sums[:, self.sums[0] > 0]
            series = [direction @ blocks, *([] if follows is None else [blocks[1 + follows] / blocks[0]])]
            inflation = float(serial_inflation(np.transpose(series)).max())
            variance, units = variance * inflation, independent_blocks(units, inflation)
        margin = _student(max(min(round(units) - 1, _STEADY), round(units / _UNITS_PER_FREEDOM))) * math.sqrt(
            max(variance, 0.0)
        )
        # A few clusters can agree by luck, but they never tell more than their rows would alone.
        return margin if products is self.products else max(margin, self.margin(slopes, by_row=True))

    @cached_property
    def design_effect(self) -> float:
        """How many rows tell as much as one independent row, for the quantity that clusters affect most."""
        if self.sums.shape[1] == 1:
            return 1.0
        margins = np.array([[self.margin({at: 1.0}, own) for at in range(len(self.values))] for own in (False, True)])
        return float(np.max(np.square(margins[0] / margins[1]), where=margins[1] > 0, initial=1.0))

    @property
    def rows(self) -> float:
        """How many independent rows of equal weight would tell as much."""
        return float(self.sums[0].sum() ** 2 / self.products[0, 0] / self.design_effect)

    def positive(self, place: int, follows: int | None = None) -> Interval:
        """The interval of a mean that cannot be negative, such as a loss."""
        return around_positive(self.values[place], self.margin({place: 1.0}, follows=follows))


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
