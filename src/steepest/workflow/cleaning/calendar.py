"""A date's calendar terms."""

import numpy as np

from steepest.native import Array
from steepest.tables.batch import Numbers
from steepest.tables.dates import DAY

NAMES = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
}
# A term is told from the trend only if the dates cover about this many seconds.
LEAST_SPAN = {"month": 180 * DAY, "weekday": 13 * DAY, "hour": 0}
ROWS_PER_LEVEL = 5


def values(term: str, column: Numbers) -> Array:
    """Each date's month, weekday or hour, from 0. A gap gets the number after the last."""
    seconds = np.nan_to_num(column.values) if column.gaps else column.values
    whole = np.floor(seconds / (3600 if term == "hour" else DAY)).astype(np.int64)
    first, last = int(whole.min(initial=0)), int(whole.max(initial=0))
    # Looking up is far quicker than working out, and there are seldom more days than rows.
    found = _of(term, np.arange(first, last + 1)).take(whole - first) if last - first < len(whole) else _of(term, whole)
    if column.gaps:
        found[np.isnan(column.values)] = len(NAMES[term])
    return found


def _of(term: str, whole: Array) -> Array:
    count = whole.view("M8[D]").astype("M8[M]").view(np.int64) if term == "month" else whole + 3 * (term == "weekday")
    size = len(NAMES[term])
    return np.asarray(count - count // size * size)
