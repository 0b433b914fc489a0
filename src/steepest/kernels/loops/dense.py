"""Stages over a tile's dense columns: predictions, gradients, Gram matrices and moments."""

from steepest.kernels.arguments import Tile
from steepest.kernels.loops import simd
from steepest.kernels.loops.compiler import helper
from steepest.kernels.loops.lanes import LANES
from steepest.kernels.loops.micro import PANEL, columns_to_rows, combine_one, combine_panel, dots_one, dots_panel
from steepest.kernels.loops.simd import at, load, spread, store, times_plus, total
from steepest.kernels.native import Floats

# Columns that stay in the second-level cache while all others pass by them.
_GRAM_BAND = 120


@helper
def _combine(columns: Floats, count: int, weights: Floats, width: int, out: Floats, outputs: int, tile: Tile) -> None:
    stride, output = tile.stride, 0
    while output < outputs:
        factors, whole = at(weights, output * width), output + PANEL <= outputs
        for row in range(0, tile.span, 4 * LANES):
            if whole:
                combine_panel(at(columns, row), stride, count, factors, width, at(out, output * stride + row))
            else:
                combine_one(at(columns, row), stride, count, factors, width, at(out, output * stride + row))
        output += PANEL if whole else 1


def predict(weights: Floats, width: int, tile: Tile) -> float:
    _combine(tile.values, 1 + tile.terms, weights, width, tile.predictions, tile.outputs, tile)
    return 0.0


def gradient(out: Floats, width: int, tile: Tile) -> float:
    stride, count = tile.stride, 1 + tile.terms
    for term in range(0, count, 4):
        columns, output = at(tile.values, term * stride), 0
        while output < tile.outputs:
            slopes, sums, left = (
                at(tile.slopes, output * stride),
                at(out, output * width + term),
                tile.outputs - output,
            )
            if left > 1:
                dots_panel(slopes, columns, stride, tile.span, sums, width, left, count - term)
            else:
                dots_one(slopes, columns, stride, tile.span, sums, width, 1, count - term)
            output += PANEL
    return 0.0


def gram(out: Floats, count: int, size: int, tile: Tile) -> float:
    """Add to the upper triangle of the first `count` columns' products, once per curve, in squares of `size`."""
    stride, span = tile.stride, tile.span
    for curve in range(max(tile.curve_count, 1)):
        curves, square = at(tile.curves, curve * stride), at(out, curve * size * size)
        for band in range(0, count, _GRAM_BAND):
            end = min(band + _GRAM_BAND, count)
            for i in range(0, end, PANEL):
                for row in range(0, span, LANES):
                    weight = load(curves, row)
                    for k in range(PANEL):
                        store(tile.spare, k * stride + row, weight * load(tile.values, (i + k) * stride + row))
                for j in range(max(i, band), end, 4):
                    columns, sums = at(tile.values, j * stride), at(square, i * size + j)
                    dots_panel(tile.spare, columns, stride, span, sums, size, end - i, end - j)
    return 0.0


def moments(out: Floats, count: int, width: int, tile: Tile) -> float:
    """Add each column's weighted sum and sum of squares, once per curve, to pairs of rows of `width`."""
    for curve in range(max(tile.curve_count, 1)):
        curves = at(tile.curves, curve * tile.stride)
        for j in range(count):
            column = at(tile.values, j * tile.stride)
            sums = squares = spread(0.0)
            for row in range(0, tile.span, LANES):
                values = load(column, row)
                weighted = values * load(curves, row)
                sums = sums + weighted
                squares = times_plus(weighted, values, squares)
            out[2 * curve * width + j] += total(sums)
            out[(2 * curve + 1) * width + j] += total(squares)
    return 0.0


def extremes(lowest: Floats, highest: Floats, tile: Tile) -> float:
    """Track each term's range, lane by lane. Returns NaN if a value is not finite."""
    check = spread(0.0)
    for j in range(tile.terms):
        column = at(tile.values, (1 + j) * tile.stride)
        low, high, zeros = load(lowest, 8 * j), load(highest, 8 * j), spread(0.0)
        for row in range(0, tile.span, LANES):
            values = load(column, row)
            low, high, zeros = simd.lesser(low, values), simd.greater(high, values), zeros + (values - values)
        store(lowest, 8 * j, low)
        store(highest, 8 * j, high)
        check = check + zeros
    return float(total(check))


def write_rows(out: Floats, width: int, first: int, count: int, tile: Tile) -> float:
    """Write `count` columns from `first` on into rows of `width`. Returns NaN if a value is not finite."""
    columns, check = at(tile.values, first * tile.stride), spread(0.0)
    rows = at(out, tile.start * width)
    for j in range(count):
        zeros = spread(0.0)
        for row in range(0, tile.span, LANES):
            values = load(columns, j * tile.stride + row)
            zeros = zeros + (values - values)
            if width == 1:
                simd.store_first(rows, row, tile.rows - row, values)
        check = check + zeros
    if width > 1:
        for row in range(0, tile.rows, LANES):
            for j in range(0, count, LANES):
                square = at(columns, j * tile.stride + row)
                columns_to_rows(square, tile.stride, at(rows, row * width + j), width, tile.rows - row, count - j)
    return float(total(check))


def to_residuals(leverage: Floats, tile: Tile) -> float:
    """Replace the labels by prediction minus label, and add up slope times residual."""
    sums = spread(0.0)
    for row in range(0, tile.span, LANES):
        residual = load(tile.predictions, row) - load(tile.labels, row)
        store(tile.labels, row, residual)
        sums = times_plus(residual, load(tile.slopes, row), sums)
    leverage[0] += total(sums)
    return 0.0


def mix_squares(shares: Floats, count: int, tile: Tile) -> float:
    """Square the predictions, and put `count` weighted sums of the squares in the slopes' columns."""
    stride = tile.stride
    for output in range(tile.outputs):
        for row in range(0, tile.span, LANES):
            values = load(tile.predictions, output * stride + row)
            store(tile.predictions, output * stride + row, values * values)
    _combine(tile.predictions, tile.outputs, shares, tile.outputs, tile.slopes, count, tile)
    return 0.0
