"""Double-double arithmetic: a number as an unevaluated sum of two floats, good to about 32 digits.

These functions serve NumPy arrays, and the hot loops trace them into vector code.
"""

from typing import Any

import numpy as np

Pair = tuple[Any, Any]


def two_sum(a: Any, b: Any) -> Pair:
    """a + b, exactly."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: Any, b: Any) -> Pair:
    """a * b, exactly."""
    product = a * b
    if hasattr(product, "fused_error"):
        return product, product.fused_error(a, b)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: Any) -> Pair:
    spread = a * 134217729.0  # 2**27 + 1
    high = spread - (spread - a)
    return high, a - high


def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return two_sum(total, error + (a[1] + b[1]))


def subtract(a: Pair, b: Pair) -> Pair:
    return add(a, (-b[0], -b[1]))


def multiply(a: Pair, b: Pair) -> Pair:
    """The product, with a low part that may exceed half an ulp of the high one."""
    product, error = two_product(a[0], b[0])
    return product, error + (a[0] * b[1] + a[1] * b[0])


def accumulate(total: Pair, a: Pair, b: Pair) -> Pair:
    """total + a * b, leaving the normalisation to the end of the sum."""
    product, low = multiply(a, b)
    high, error = two_sum(total[0], product)
    return high, total[1] + (error + low)


def divide(a: Pair, b: Pair) -> Pair:
    rough = a[0] / b[0]
    remainder = subtract(a, multiply((rough, 0.0), b))
    return two_sum(rough, remainder[0] / b[0])


def total(a: Pair) -> Pair:
    """The sum of arrays along their last axis."""
    running = np.cumsum(a[0], axis=-1)
    errors = two_sum(running[..., :-1], a[0][..., 1:])[1]
    return two_sum(running[..., -1], errors.sum(axis=-1) + a[1].sum(axis=-1))
