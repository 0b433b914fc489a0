"""Student's t, the normal distribution, and how much evidence some values hold.

SciPy has the distributions, but importing it costs more than a small fit.
"""

import math
from statistics import NormalDist

import numpy as np

from steepest.native import Array, inner

_MOST_PERSISTENT = 0.8  # the autocorrelation of a dozen blocks of a random walk
_FEWEST_BLOCKS = 3  # independent ones that a series counts as, if it has so many


def two_sided_tail(statistic: float, freedom: float = math.inf) -> float:
    """The chance of a statistic at least this far from zero. Infinite degrees of freedom mean the normal."""
    if math.isnan(statistic) or math.isinf(statistic):
        return math.nan if math.isnan(statistic) else 0.0
    if freedom > 1e9:
        return math.erfc(abs(statistic) / math.sqrt(2))
    ratio = statistic * statistic / freedom
    if ratio == 0:
        return 1.0
    # The regularised incomplete beta function at 1 / (1 + ratio), from whichever end converges.
    a, b = freedom / 2, 0.5
    gammas = math.lgamma(a + b) - math.lgamma(a) if a < 1000 else math.log(a) / 2 - 1 / (8 * a) + 1 / (192 * a**3)
    front = math.exp(gammas - math.lgamma(b) - (a + b) * math.log1p(ratio) + b * math.log(ratio))
    if 1 / (1 + ratio) < (a + 1) / (a + b + 2):
        return front * _beta_fraction(a, b, 1 / (1 + ratio)) / a
    return 1 - front * _beta_fraction(b, a, ratio / (1 + ratio)) / b


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta function's continued fraction, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 20_000):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        upper, lower = (1 + term / upper) or 1e-300, 1 / ((1 + term * lower) or 1e-300)
        value *= upper * lower
        if step % 2 and abs(upper * lower - 1) < 1e-15:
            break
    return 1 / value


def critical_value(level: float, freedom: float = math.inf) -> float:
    """How many standard errors to each side hold this share of the distribution."""
    low = high = NormalDist().inv_cdf((1 + level) / 2)
    if freedom > 1e9:
        return low
    while two_sided_tail(high, freedom) > 1 - level:
        low, high = high, high * (1 + 4 / math.sqrt(freedom))
    while high - low > 1e-13 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided_tail(middle, freedom) > 1 - level else (low, middle)
    return high


def effective_count(weights: Array) -> float:
    """How many rows of equal weight would tell as much (Kish)."""
    weights = weights / weights.max()
    return float(weights.sum() ** 2 / inner(weights, weights))


def evenly_weighted(values: Array, weights: Array, most: int) -> Array:
    """Sorted values of equal weight that are distributed as these are, and are no more than tell as much."""
    order = np.argsort(values)
    shares = weights[order] / weights.sum()
    count = min(round(effective_count(weights)), most)
    return np.asarray(np.interp((np.arange(count) + 0.5) / count, shares.cumsum() - shares / 2, values[order]))


@np.errstate(all="ignore")
def serial_inflation(blocks: Array) -> Array:
    """By what factor the variance of a sum grows because each of its blocks of time follows the last.

    `blocks` has a row for each, and a column for each sum. They are taken as a first-order autoregression, whose
    coefficient few blocks understate by about (1 + 3 rho) / blocks (Kendall, 1954).
    """
    blocks = blocks - blocks.mean(axis=0)
    seen = np.nan_to_num((blocks[1:] * blocks[:-1]).sum(axis=0) / np.square(blocks).sum(axis=0))
    rho = np.clip(seen + (1 + 3 * seen) / len(blocks), 0, _MOST_PERSISTENT)
    return np.asarray((1 + rho) / (1 - rho))


def independent_blocks(blocks: float, inflation: float) -> float:
    """How many independent ones they are worth, for Student's t."""
    return max(blocks / inflation, min(blocks, _FEWEST_BLOCKS))
