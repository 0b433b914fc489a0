"""Stages over a tile's dense columns: predictions, gradients, Gram matrices and moments."""

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.micro import (
    PANEL,
    SINGLE_PANEL,
    columns_to_rows,
    combine_one,
    combine_panel,
    dots_one,
    dots_panel,
    dots_single,
)
from steepest.native.loops.simd import at, helper, load, spread, store, times_plus, total
from steepest.native.records import Floats, Tile

# Columns that stay in the second-level cache while all others pass by them.
_GRAM_BAND = 120
_root = simd.traced(lambda x: np.sqrt(x))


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
            gradients, sums = at(tile.gradients, output * stride), at(out, output * width + term)
            if tile.outputs - output > 1:
                dots_panel(gradients, columns, stride, tile.span, sums, width, tile.outputs - output, count - term)
            else:
                dots_one(gradients, columns, stride, tile.span, sums, width, 1, count - term)
            output += PANEL
    return 0.0


def given_gradients(rows: Floats, width: int, tile: Tile) -> float:
    """In place of a loss's: a row of `width` for each output, padded with zeros to whole tiles."""
    for output in range(tile.outputs):
        for row in range(0, tile.span, LANES):
            store(tile.gradients, output * tile.stride + row, load(rows, output * width + tile.start + row))
    return 0.0


def gram(out: Floats, count: int, size: int, tile: Tile) -> float:
    """Add to the upper triangle of the first `count` columns' products, once per Hessian, in squares of `size`."""
    stride, span = tile.stride, tile.span
    for hessian in range(max(tile.hessian_count, 1)):
        hessians, square = at(tile.hessians, hessian * stride), at(out, hessian * size * size)
        for band in range(0, count, _GRAM_BAND):
            end = min(band + _GRAM_BAND, count)
            for i in range(0, end, PANEL):
                for row in range(0, span, LANES):
                    weight = load(hessians, row)
                    for k in range(PANEL):
                        store(tile.spare, k * stride + row, weight * load(tile.values, (i + k) * stride + row))
                for j in range(max(i, band), end, 4):
                    columns, sums = at(tile.values, j * stride), at(square, i * size + j)
                    dots_panel(tile.spare, columns, stride, span, sums, size, end - i, end - j)
    return 0.0


def gram_single(out: Floats, count: int, tile: Tile) -> float:
    """`gram` under the rows' weights, in float32. Each column is rounded into its own first half.

    No fit needs the products of different labels, so most are left out.
    """
    columns, stride = simd.float32_at(simd.address_of(tile.values)), 2 * tile.stride
    for row in range(0, tile.span, LANES):
        store(tile.weights, row, _root(load(tile.weights, row)))
    for j in range(count):
        for row in range(0, tile.span, LANES):
            store(columns, j * stride + row, load(tile.values, j * tile.stride + row) * load(tile.weights, row))
    for band in range(0, count, 2 * _GRAM_BAND):
        end = min(band + 2 * _GRAM_BAND, count)
        for i in range(0, end, SINGLE_PANEL):
            for j in range(max(i, band), end if i <= tile.terms else min(i + SINGLE_PANEL, end), 4):
                left, right, sums = at(columns, i * stride), at(columns, j * stride), at(out, i * count + j)
                dots_single(left, right, stride, tile.span, sums, count, end - i, end - j)
    for row in range(0, tile.span, LANES):
        store(tile.values, row, spread(1.0))
    return 0.0


def moments(out: Floats, count: int, width: int, tile: Tile) -> float:
    """Add each column's weighted sum and sum of squares, once per Hessian, to pairs of rows of `width`."""
    for hessian in range(max(tile.hessian_count, 1)):
        hessians = at(tile.hessians, hessian * tile.stride)
        for j in range(count):
            column = at(tile.values, j * tile.stride)
            sums = squares = spread(0.0)
            for row in range(0, tile.span, LANES):
                values = load(column, row)
                weighted = values * load(hessians, row)
                sums = sums + weighted
                squares = times_plus(weighted, values, squares)
            out[2 * hessian * width + j] += total(sums)
            out[(2 * hessian + 1) * width + j] += total(squares)
    return 0.0


def moments_across(out: Floats, count: int, width: int, tile: Tile) -> float:
    """The same for many Hessians, by register tiles."""
    stride, span = tile.stride, tile.span
    for j in range(0, count, 4):
        columns = at(tile.values, j * stride)
        for place in range(0, 4 * stride, LANES):
            store(tile.spare, place, load(columns, place) * load(columns, place))
        for hessian in range(0, tile.hessian_count, PANEL):
            hessians, left = at(tile.hessians, hessian * stride), tile.hessian_count - hessian
            for power in range(2):
                sums = at(out, (2 * hessian + power) * width + j)
                dots_panel(hessians, tile.spare if power else columns, stride, span, sums, 2 * width, left, count - j)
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


def to_residuals(gradient_dot_residual: Floats, tile: Tile) -> float:
    """Replace the labels by prediction minus label, and add up gradient times residual."""
    sums = spread(0.0)
    for row in range(0, tile.span, LANES):
        residual = load(tile.predictions, row) - load(tile.labels, row)
        store(tile.labels, row, residual)
        sums = times_plus(residual, load(tile.gradients, row), sums)
    gradient_dot_residual[0] += total(sums)
    return 0.0


def mix_squares(shares: Floats, count: int, tile: Tile) -> float:
    """Square the predictions, and put `count` weighted sums of the squares in the gradients' columns."""
    stride = tile.stride
    for output in range(tile.outputs):
        for row in range(0, tile.span, LANES):
            values = load(tile.predictions, output * stride + row)
            store(tile.predictions, output * stride + row, values * values)
    _combine(tile.predictions, tile.outputs, shares, tile.outputs, tile.gradients, count, tile)
    return 0.0
