"""Histograms from which the search scores many new terms at once."""

from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, load, store
from steepest.native.records import Floats, Indices


def add_up(
    rows: int,
    terms: Floats,
    width: int,
    factors: Floats,
    kinds: int,
    cells: Indices,
    columns: int,
    held: Floats,
    out: Floats,
) -> float:
    """Add each row's terms, times each of its factors, to its cell of every column.

    The first factor multiplies the terms' squares. `width` is a whole number of vectors.
    """
    size = kinds * width
    for row in range(rows):
        for place in range(0, width, LANES):
            values = load(terms, row * width + place)
            store(held, place, values * values * factors[row * kinds])
            for kind in range(1, kinds):
                store(held, kind * width + place, values * factors[row * kinds + kind])
        for column in range(columns):
            sums = at(out, cells[row * columns + column] * size)
            for place in range(0, size, LANES):
                store(sums, place, load(sums, place) + load(held, place))
    return 0.0
