"""Student's t and the normal distribution. SciPy has them, but importing it costs more than a small fit."""

import math
from statistics import NormalDist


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
