"""Gaps in disguise: a code such as -999, or a date such as 9999-12-31, far outside the rest of its column."""

import math
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from steepest.native import Array
from steepest.tables.dates import DAY

_NINES = [float("9" * whole + "." + "9" * more) for whole in range(1, 13) for more in range(4)]
_REFUSALS = [float(own) for run in range(2, 9) for own in ("9" * run + "8", "9" * run + "7", "88" + "8" * run)]
_LIMITS = [2.0**bits - less for bits in (15, 31) for less in (0, 1)] + [1e20, 1e30, 9.969209968386869e36]
_SIZES = np.array(_NINES + _REFUSALS + _LIMITS)
_SIZES = np.concatenate([_SIZES, _SIZES[(_SIZES < 1e4) | (_SIZES >= 1e20)].astype(np.float32)])  # none rounds to 10000
_FILLS = frozenset([*_SIZES[_SIZES > 10].tolist(), *(-_SIZES).tolist(), -0.99])  # a 9 is too often real
_SORTED = np.sort(list(_FILLS))
SPELT = r"(?:^|[^0-9.,])(?:-9|9[., ]?9|888)[7-9., ]*0*(?:$|[^0-9])|^-[0-9]{3,}(?:[.,]0*)?$"  # text that may hold one
SAMPLED = 200
_OWN_CODE = -100  # a whole number up to this may be a table's own code
_PLAIN = -999  # a fill up to this is no real value, even once
_PRICED = 0.3  # of the other numbers: if as many end in 99, so may a real one
_YEAR = 365.25 * DAY
_FAR_DATE, _NO_DATE = 25 * _YEAR, 400 * _YEAR  # from the other dates: for one that repeats, and for any


def may_hide(values: Array, ends: tuple[float, float], form: str) -> bool:
    """Whether some of a column's values could hold any. What is near a few of the others is near them all."""
    low, high = ends
    if form == "number" and not (low in _FILLS or high in _FILLS or (low <= _OWN_CODE and low % 1 == 0)):
        return False
    few = Sentinels.of(np.append(values[:: 1 + len(values) // SAMPLED], ends), form)
    return any(not few.low < few.high or _is_far(value, few.low, few.high, form) for value in few.counts)


def _are_fills(values: Array, form: str) -> Array:
    if form == "number":
        return np.asarray(_SORTED.take(_SORTED.searchsorted(values), mode="clip") == values)
    days = np.floor(np.nan_to_num(values) / DAY).astype("M8[D]") + 2  # the turn of a year, and Excel's day zero
    return np.asarray((days - days.astype("M8[Y]") <= np.timedelta64(2)) & ~np.isnan(values))


def _is_far(value: Any, low: float, high: float, form: str) -> Any:
    distance = np.maximum(low - value, value - high)
    if form == "date":
        return distance > max(_FAR_DATE, (high - low) / 2)
    spans = np.where(value <= _PLAIN, 1, np.where(value >= -_PLAIN, 2, 3))  # the more it looks the part, the fewer
    return (distance > spans * (high - low)) | ((value < 0) & (low >= 0))


def are_plain(values: Array, low: float, high: float, form: str) -> Array:
    """Which values stand for gaps even if they occur once, given the range of the real ones."""
    is_absurd = np.maximum(low - values, values - high) > _NO_DATE if form == "date" else values <= _PLAIN
    if (found := np.asarray(is_absurd & _is_far(values, low, high, form) & (low < high))).any():
        found[found] = _are_fills(values[found], form)
    return found


class Sentinels(NamedTuple):
    """How often each suspect value occurs in a column, and what its other values are like."""

    form: str
    counts: Counter[float]
    low: float
    high: float
    priced: float  # those that end in 99, beyond the share at which they are prices

    @staticmethod
    def of(values: Array, form: str) -> "Sentinels":
        values = values[~np.isnan(values)].astype(np.float64)
        suspects, lowest = _are_fills(values, form), values.min(initial=0)
        if form == "number" and lowest <= _OWN_CODE:
            suspects |= values == lowest
        found, counts = np.unique(values[suspects], return_counts=True)
        rest = values[~suspects]
        ends = np.where(rest % 1, np.round(100 * rest), rest)[rest > 0] % 100
        counted = Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        priced = np.count_nonzero(ends == 99) - _PRICED * len(ends)
        return Sentinels(form, counted, rest.min(initial=math.inf), rest.max(initial=-math.inf), priced)

    def merged(self, other: "Sentinels") -> "Sentinels":
        ends = min(self.low, other.low), max(self.high, other.high)
        return Sentinels(self.form, self.counts + other.counts, *ends, self.priced + other.priced)

    def far(self) -> list[float]:
        """Those that could stand for gaps. The nearer ones that could not are real, and widen the range."""
        form, counts, low, high, priced = self
        found = []
        for value in sorted(counts, key=lambda value: max(low - value, value - high)) if low < high else ():
            if not _is_far(value, low, high, form) or (form == "number" and value > 0 and priced > 0):
                low, high = min(low, value), max(high, value)
            elif counts[value] > 1 or are_plain(np.array([value]), low, high, form)[0]:
                found.append(value)
        return sorted(found)


def found_in(columns: Collection[Sentinels]) -> list[tuple[float, ...]]:
    """Each column's. A value that is no usual fill must stand apart in two columns, as one could be a real floor."""
    far = [column.far() for column in columns]
    seen = Counter(value for own in far for value in own)
    return [
        tuple(value for value in own if column.form == "date" or value in _FILLS or seen[value] > 1)
        for column, own in zip(columns, far, strict=True)
    ]
