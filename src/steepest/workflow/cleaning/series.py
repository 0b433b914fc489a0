"""Telling a series from a table that merely has dates: in a series, the label follows its neighbours in time."""

import re
from collections.abc import Iterator
from typing import cast

import numpy as np

from steepest.native import Array
from steepest.tables.batch import Batch
from steepest.tables.names import fold
from steepest.tables.table import Table
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.sides import TargetsOf, fingerprint

_ROWS, _RUN = 20_000, 100  # that are judged, in runs so that neighbours in the file stay neighbours
_FEWEST_TIMES = 12  # a fifth of any fewer is too little to test on
_FOLLOWS = 0.25  # the autocorrelation from which a random split flatters; a mild drift in prices stays below it
_BEYOND_CHANCE, _FAR_BEYOND = 2.5, 4.5  # standard errors
_MOST, _NEARLY_ALL = 0.7, 0.9
_ONCE_EACH = 0.99  # of the rows: those with a time of their own, in a series or in each of a panel's
_MOST_ENTITIES = 20  # columns that are tried as what tells a panel's series apart
_MOST_CLASSES = 10
_TIME = re.compile(
    r"(t|time|time_?stamp|step|tick|period|year|yr|quarter|month|week|day|hour)[ _]?(no|num|number|id|idx|index)?"
)


def time_column(table: Table, label: Label, targets: TargetsOf) -> str | None:
    """The column in whose order the label follows itself most closely, if it does in any.

    That is a date, or a number that is named like a time, runs in order, and is no other row's in its series.
    """
    readings = {name: own.reading for name, own in table.verdicts.items() if name != label.name and not own.doubt}
    numbers = [name for name, own in readings.items() if own.form == "number" and _TIME.fullmatch(fold(name))]
    if not (candidates := [name for name, own in readings.items() if own.form == "date"] + numbers):
        return None
    entities = [name for name, own in readings.items() if own.form in ("words", "number")][:_MOST_ENTITIES]

    # A time of day in a column of its own orders the rows of each date.
    clocks = [(name, 1) for name, own in readings.items() if own.form == "time"]
    clocks += [(name, 3600) for name in numbers if fold(name) == "hour"]

    def sampled(batch: Batch) -> tuple[Array, Array, Array]:
        rows = np.arange(batch.first_row, batch.first_row + batch.rows) // _RUN % stride == 0
        found = targets(few := batch if stride == 1 else batch.pick(np.flatnonzero(rows)))
        names = [*candidates, *(name for name, _ in clocks[:1])]
        times = np.array([readings[name].numbers(few.column(name))[0].values for name in names], np.float64)
        keys = np.array([fingerprint(few, name, readings[name]) for name in entities], np.uint64)
        usable = found.sides == 0
        return cast(Array, found.labels)[usable], times[:, usable], keys.reshape(len(entities), few.rows)[:, usable]

    stride = max(-(-table.rows // _ROWS), 1)
    labels, every_time, keys = (
        np.concatenate(own, axis=-1) for own in zip(*table.batches.gather(sampled), strict=True)
    )
    values, strengths = _comparable(labels, bool(label.classes)), {}
    of_day = np.nan_to_num(every_time[-1]) * clocks[0][1] if clocks else 0.0
    for name, times in zip(candidates, every_time, strict=False):
        known, is_date = ~np.isnan(times), name not in numbers
        times = times + of_day * is_date
        if known.sum() >= max(_NEARLY_ALL * len(times), _FEWEST_TIMES) and (is_date or _runs_in_order(times[known])):
            ways = _ways_to_divide(steps := np.unique(times[known], return_inverse=True)[1], keys[:, known], is_date)
            judged = values[:, known]
            if not (_runs_in_order(times[known]) or _are_regular(times[known])):
                judged = _less_trend(judged, steps)  # as age follows a date of birth, which makes no series
            strengths[name] = max((_autocorrelation(judged, steps, own) for own in ways), default=0.0)
    return max((name for name in strengths if strengths[name] >= _FOLLOWS), key=strengths.__getitem__, default=None)


def _comparable(labels: Array, are_classes: bool) -> Array:
    """A row of each common class's indicator, or one of the labels' ranks, which no outlier sways."""
    _, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if are_classes:
        return np.asarray(1.0 * (places == np.argsort(-counts, kind="stable")[:_MOST_CLASSES, None]))
    return np.asarray((counts.cumsum() - counts / 2)[None, places])


def _runs_in_order(times: Array) -> bool:
    steps = np.diff(times)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _NEARLY_ALL)


def _are_regular(times: Array) -> bool:
    """Whether most times are one step apart, give or take a short month, and have as many rows as each other."""
    ticks, rows = np.unique(times, return_counts=True)
    return len(ticks) > 1 and all(
        np.mean(abs(own / np.median(own) - 1) < 0.1) >= _MOST for own in (np.diff(ticks), rows)
    )


def _less_trend(values: Array, steps: Array) -> Array:
    """Each row of values less its straight line over the rows' ranks in time."""
    ranks = _comparable(steps, False)[0] - len(steps) / 2
    return np.asarray(values - np.outer(values @ ranks, ranks) / max(ranks @ ranks, 1))


def _ways_to_divide(steps: Array, keys: Array, is_date: bool) -> Iterator[Array]:
    """Each row's series: one for all, and if times repeat, each column that has a row for each time."""
    rows, times = len(steps), int(steps.max()) + 1
    if times < _FEWEST_TIMES:
        return
    if is_date or times >= _ONCE_EACH * rows:
        yield np.zeros(rows, np.intp)
    for own in keys if times < _ONCE_EACH * rows else ():
        names, series = np.unique(own, return_inverse=True)
        if len(names) * _FEWEST_TIMES / 2 <= rows and len(np.unique(series * times + steps)) >= _ONCE_EACH * rows:
            yield series


def _autocorrelation(values: Array, steps: Array, series: Array) -> float:
    """Between a row and one at the next time in its series, about that series' mean. Zero if it could be chance.

    Rows of one time are never paired, so neither copies nor the order within a day can pass for a series.
    """
    values = values - np.array([np.bincount(series, own) for own in values])[:, series] / np.bincount(series)[series]
    cells, places, counts = np.unique(series * len(steps) + steps, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(places, own) for own in values]) / counts
    paired = np.diff(cells // len(steps)) == 0
    products = (means[:, 1:] * means[:, :-1])[:, paired].sum(axis=0)
    # The first bound is safe for a rare class. The second lets one long run of such a class count as well.
    spreads = _BEYOND_CHANCE * products.std(), _FAR_BEYOND * np.square(means).sum(axis=0).mean()
    if not products.sum() > min(spreads) * np.sqrt(len(products)):
        return 0.0
    return float(products.mean() / np.square(values).sum(axis=0).mean())
