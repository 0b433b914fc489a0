"""Predictions and gradients for one output, straight from contiguous rows or columns.

Copying them into a tile would cost more than the arithmetic. The two stages for rows fetch the next tile as they
go, each its own share of it, so that memory is never idle.
"""

from typing import Any

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, helper, load, load_first, spread, store, times_plus, total
from steepest.native.loops.sweep import stored_row
from steepest.native.records import FLOAT64, Floats, Integers, Matrix, Tile


@helper
def _four_rows(matrix: Matrix, row: int, tile: Tile) -> Any:
    last = tile.start + tile.rows - 1
    return (
        matrix.address + stored_row(tile.picked, min(tile.start + row, last)) * matrix.row_bytes,
        matrix.address + stored_row(tile.picked, min(tile.start + row + 1, last)) * matrix.row_bytes,
        matrix.address + stored_row(tile.picked, min(tile.start + row + 2, last)) * matrix.row_bytes,
        matrix.address + stored_row(tile.picked, min(tile.start + row + 3, last)) * matrix.row_bytes,
    )


@helper
def _shifted(first: Any, rows: Any, j: int, left: int, origin: Any) -> Any:
    return (
        load_first(first, j, left) - origin,
        load_first(simd.like(first, rows[1]), j, left) - origin,
        load_first(simd.like(first, rows[2]), j, left) - origin,
        load_first(simd.like(first, rows[3]), j, left) - origin,
    )


@helper
def _read(matrix: Matrix, rows: Any, j: int, left: int, ahead: int, pace: int) -> Any:
    """A shifted vector from each of four rows."""
    simd.prefetch(ahead)
    simd.prefetch(ahead + pace // 2)
    if pace > 128:
        simd.prefetch(ahead + 64)
        simd.prefetch(ahead + 192)
    origin = load_first(matrix.shift, j, left)
    if matrix.kind == FLOAT64:
        return _shifted(simd.float64_at(rows[0]), rows, j, left, origin)
    return _shifted(simd.float32_at(rows[0]), rows, j, left, origin)


@helper
def _predict_step(
    matrix: Matrix, rows: Any, j: int, left: int, ahead: int, pace: int, weights: Floats, sums: Any
) -> Any:
    x, weight = _read(matrix, rows, j, left, ahead, pace), load_first(weights, 1 + j, left)
    return (
        times_plus(x[0], weight, sums[0]), times_plus(x[1], weight, sums[1]),
        times_plus(x[2], weight, sums[2]), times_plus(x[3], weight, sums[3]),
    )  # fmt: skip


def predict(matrix: Matrix, weights: Floats, stages: int, tile: Tile) -> float:
    """`stages` is 2 if the gradient follows, and shares the fetching."""
    pace = 4 * LANES * (8 if matrix.kind == FLOAT64 else 4) // stages
    following = matrix.address + (stored_row(tile.picked, tile.start) + tile.span) * matrix.row_bytes
    for row in range(0, tile.span, 4):
        rows, ahead = _four_rows(matrix, row, tile), following + row * matrix.row_bytes // stages
        sums, j = (spread(0.0), spread(0.0), spread(0.0), spread(0.0)), 0
        while j + LANES <= tile.terms:
            sums = _predict_step(matrix, rows, j, LANES, ahead, pace, weights, sums)
            j, ahead = j + LANES, ahead + pace
        sums = _predict_step(matrix, rows, j, tile.terms - j, ahead, pace, weights, sums)
        for k in range(4):
            tile.predictions[row + k] = weights[0] + total(sums[k])
    return 0.0


@helper
def _gradient_step(
    matrix: Matrix, rows: Any, j: int, left: int, ahead: int, pace: int, gradients: Any, out: Floats
) -> None:
    x = _read(matrix, rows, j, left, ahead, pace)
    sums = times_plus(x[0], gradients[0], x[1] * gradients[1]) + times_plus(x[2], gradients[2], x[3] * gradients[3])
    simd.add_first(out, 1 + j, left, sums)


def gradient(matrix: Matrix, out: Floats, tile: Tile) -> float:
    pace = 2 * LANES * (8 if matrix.kind == FLOAT64 else 4)
    following = matrix.address + (stored_row(tile.picked, tile.start) + tile.span + tile.span // 2) * matrix.row_bytes
    sums = spread(0.0)
    for row in range(0, tile.span, LANES):
        sums = sums + load(tile.gradients, row)
    out[0] += total(sums)
    for row in range(0, tile.span, 4):
        rows, ahead = _four_rows(matrix, row, tile), following + row * matrix.row_bytes // 2
        own = at(tile.gradients, row)
        gradients, j = (own[0], own[1], own[2], own[3]), 0
        while j + LANES <= tile.terms:
            _gradient_step(matrix, rows, j, LANES, ahead, pace, gradients, out)
            j, ahead = j + LANES, ahead + pace
        _gradient_step(matrix, rows, j, tile.terms - j, ahead, pace, gradients, out)
    return 0.0


@helper
def _column_term(columns: Integers, j: int, weight: float, origin: float, row: int, left: int, sums: Any) -> Any:
    if columns[2] == FLOAT64:
        values = load_first(simd.float64_at(columns[3 * j]), row, left)
    else:
        values = load_first(simd.float32_at(columns[3 * j]), row, left)
    return times_plus(values - origin, weight, sums)


def predict_columns(columns: Integers, count: int, shift: Floats, weights: Floats, tile: Tile) -> float:
    """From contiguous columns of one float type, four streams at a time. The tile holds no terms."""
    for row in range(0, tile.span, LANES):
        store(tile.predictions, row, spread(weights[0]))
    for a in range(0, count, 4):
        b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
        factors = weights[1 + a], weights[1 + b] * (b > a), weights[1 + c] * (c > b), weights[1 + d] * (d > c)
        origins = shift[a], shift[b], shift[c], shift[d]
        for row in range(0, tile.rows, LANES):
            stored, left, sums = tile.start + row, tile.rows - row, load(tile.predictions, row)
            sums = _column_term(columns, a, factors[0], origins[0], stored, left, sums)
            sums = _column_term(columns, b, factors[1], origins[1], stored, left, sums)
            sums = _column_term(columns, c, factors[2], origins[2], stored, left, sums)
            store(tile.predictions, row, _column_term(columns, d, factors[3], origins[3], stored, left, sums))
    return 0.0
