"""Some of a table's columns, kept one after another for coordinate descent."""

from steepest.native.loops.cholesky import dot
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, load, load_first, store_first
from steepest.native.records import Floats, Integers, Singles, Tile


def write(out: Floats, span: int, places: Integers, first_row: int, tile: Tile) -> float:
    """Copy each of the tile's terms to its place among columns of `span` rows."""
    for j in range(tile.terms):
        column, own = at(tile.values, (1 + j) * tile.stride), at(out, places[j] * span + first_row + tile.start)
        for row in range(0, tile.rows, LANES):
            store_first(own, row, tile.rows - row, load(column, row))
    return 0.0


def centre(
    columns: Floats,
    rounded: Singles,
    means: Floats,
    squares: Floats,
    places: Integers,
    count: int,
    span: int,
    shares: Floats,
    roots: Floats,
) -> float:
    """Take from each of some columns its mean under `shares`, multiply it by `roots`, and round a copy of it."""
    for index in range(count):
        place = places[index]
        column = at(columns, place * span)
        means[place] = mean = dot(column, shares, span)
        for row in range(0, span, LANES):
            values = (load_first(column, row, span - row) - mean) * load_first(roots, row, span - row)
            store_first(column, row, span - row, values)
            store_first(rounded, place * span + row, span - row, values)
        squares[place] = dot(column, column, span)
    return 0.0
