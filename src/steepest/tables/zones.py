"""Time zones. A model sees one clock, that of its training table, so an instant is the same wherever it was written."""

import numpy as np
import polars as pl

from steepest.native import Array

# In hours. Where a name has several meanings, as CST has, it is the American or European one.
_NAMED = dict.fromkeys(("z", "utc", "gmt"), 0) | {
    "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "bst": 1, "cet": 1,
    "cest": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11,
}  # fmt: skip
WRITTEN = (
    r"(?i):[0-9]{2}(?:[.,][0-9]+)?(?: ?[ap]m)? ?"
    rf"(?:({'|'.join(_NAMED)})(?: [0-9]{{4}})?$|(?:utc|gmt)? ?([+-])([0-9]{{2}}):?([0-9]{{2}})?\b)"
)
# A zone for each common rule of summer time, under its offset in winter, in hours.
_WITH_SUMMER = {
    -9: "America/Anchorage", -8: "America/Los_Angeles", -7: "America/Denver", -6: "America/Chicago",
    -5: "America/New_York", -4: "America/Halifax", 0: "Europe/London", 1: "Europe/Berlin", 2: "Europe/Helsinki",
    9.5: "Australia/Adelaide", 10: "Australia/Sydney", 12: "Pacific/Auckland",
}  # fmt: skip


def written(cells: pl.Series) -> Array:
    """The seconds by which each cell says that its clock is ahead of UTC, or NaN."""
    # Nearly all such columns are written in one of two ways, which are far quicker to take apart.
    if cells.str.ends_with("Z").all():
        return np.zeros(len(cells))
    if cells.str.contains(":[0-9.]+[+-][0-9]{2}:[0-9]{2}$").all():
        return _offsets(*(cells.str.slice(*at) for at in ((-6, 1), (-5, 2), (-2, 2))))
    names, *parts = cells.str.extract_groups(WRITTEN).struct.unnest()
    hours = names.str.to_lowercase().replace_strict(_NAMED, default=None, return_dtype=pl.Float64)
    return np.asarray(np.fmin(3600 * hours.to_numpy(), _offsets(*parts)))


def _offsets(signs: pl.Series, hours: pl.Series, minutes: pl.Series) -> Array:
    size = 3600 * hours.cast(pl.Float64) + 60 * minutes.cast(pl.Float64).fill_null(0)
    return ((signs + "1").cast(pl.Float64) * size).to_numpy()


def agreeing(clocks: Array, offsets: Array, counts: Array) -> dict[str, int]:
    """For each zone that some local times could be in, how many rows have its offset. `counts` are their rows."""
    seen = np.unique(offsets).tolist()
    fixed = [f"{'-' if own < 0 else '+'}{abs(own) // 3600:02.0f}:{abs(own) % 3600 // 60:02.0f}" for own in seen]
    named = [zone for hours, zone in _WITH_SUMMER.items() if {3600 * hours, 3600 * (hours + 1)}.intersection(seen)]
    return {zone: int(counts[offsets_in(zone, clocks - offsets) == offsets].sum()) for zone in fixed + named}


def offsets_in(zone: str, instants: Array) -> Array:
    """The offsets of a zone, which is a name such as Asia/Tokyo or an offset such as +05:30, at seconds in UTC."""
    if zone[0] in "+-":
        return np.repeat(written(pl.Series([f":00{zone}"])), len(instants))
    moments = (pl.Series(instants, nan_to_null=True) * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    local = moments.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return np.asarray((local.to_physical() - moments.to_physical()).to_numpy() / 1000)


def moved(clocks: Array, offsets: Array, zone: str) -> Array:
    """Local times on the clock of a zone. Those with no offset are taken to be on it already."""
    instants = clocks - offsets
    return np.where(np.isnan(offsets), clocks, instants + offsets_in(zone, instants))
