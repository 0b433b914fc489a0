"""Numbers as people like to read them."""

import math


def number(value: float | None, digits: int = 4) -> str:
    """About `digits` figures, with no exponent at everyday sizes. Nothing for a number that is not known."""
    if value is None or math.isnan(value):
        return ""
    if 10**digits - 1 <= abs(value) < 1e12 or 1000 <= abs(value) < 10**digits:
        return f"{value:,.0f}"
    return f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"
