"""Moving numbers from one origin and unit to another, straight from memory to memory."""

from typing import Any

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import helper, load, spread, store, total
from steepest.native.records import Floats, Integers

_moved = simd.traced(
    lambda x, rule, low, high: np.minimum(np.maximum((x - rule[0]) / rule[1] * rule[2] + rule[3], low), high)
)


@helper
def _rule(rules: Any, place: int, size: int) -> Any:
    return (load(rules, place), load(rules, size + place), load(rules, 2 * size + place), load(rules, 3 * size + place))


@helper
def _run(source: Any, out: Any, count: int, rules: Any, size: int, period: int, low: float, high: float) -> float:
    check, place, step, whole = spread(0.0), 0, LANES % period, count & -LANES
    for index in range(0, whole, LANES):
        values = load(source, index)
        check = check + (values - values)
        store(out, index, _moved(values, _rule(rules, place, size), low, high))
        place += step
        if place >= period:
            place -= period
    values = simd.load_first(source, whole, count - whole)
    simd.store_first(out, whole, count - whole, _moved(values, _rule(rules, place, size), low, high))
    return float(total(check + (values - values)))


def runs(
    sources: Integers,
    outs: Integers,
    count: int,
    start: int,
    stop: int,
    single: int,
    rules: Floats,
    size: int,
    period: int,
    low: float,
    high: float,
) -> float:
    """Rescale and clip a stretch of each of `count` runs of numbers. Returns NaN if one is not finite.

    A run's rule is four rows of `size`: the old origins and units, then the new units and origins. They
    repeat with the `period`, and go on for a vector past it.
    """
    check = 0.0
    for run in range(count):
        own, length = simd.at(rules, 4 * size * run), stop - start
        if single:
            narrow = simd.float32_at(sources[run] + 4 * start), simd.float32_at(outs[run] + 4 * start)
            check += _run(narrow[0], narrow[1], length, own, size, period, low, high)
        else:
            wide = simd.float64_at(sources[run] + 8 * start), simd.float64_at(outs[run] + 8 * start)
            check += _run(wide[0], wide[1], length, own, size, period, low, high)
    return check
