"""Stages over category codes and sparse rows for many outputs, whose weights for one feature lie side by side."""

from typing import Any

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, given, helper, load, spread, store, times_plus
from steepest.native.loops.sweep import stored_row
from steepest.native.records import Floats, SparseRows, Tile

_AHEAD, _SQUARE = 24, 32  # entries, and the side of a square that is transposed in cache


@helper
def _entry(part: SparseRows, stored: int, index: int, rows: Floats, padded: int) -> Any:
    """A row's entries count from minus its categories: the outputs' row for one of them, and its value."""
    if index >= 0:
        entry = part.starts[stored] + index
        later = at(rows, (part.sparse_place + part.columns[min(entry + _AHEAD, part.entries - 1)]) * padded)
        for line in range(3):
            simd.prefetch(simd.address_of(later) + 64 * line)
        return at(rows, (part.sparse_place + part.columns[entry]) * padded), part.values[entry]
    code = simd.int32_at(part.codes[2 * (index + part.categories)])[stored]
    return at(rows, (part.codes[2 * (index + part.categories) + 1] + max(code, 0)) * padded), 1.0 * (code >= 0)


def predict(part: SparseRows, weights: Floats, padded: int, tile: Tile) -> float:
    """`weights` has a row of outputs for each sparse feature, so that an entry reads whole vectors."""
    for row in range(tile.rows):
        stored = stored_row(tile.picked, tile.start + row)
        entries = part.starts[stored + 1] - part.starts[stored] if given(part.starts) else 0
        for first in range(0, padded, 4 * LANES):
            a = b = c = d = spread(0.0)
            for index in range(-part.categories, entries):
                own, value = _entry(part, stored, index, at(weights, first), padded)
                a = times_plus(load(own, 0), value, a)
                b = times_plus(load(own, LANES), value, b) if first + LANES < padded else b
                c = times_plus(load(own, 2 * LANES), value, c) if first + 2 * LANES < padded else c
                d = times_plus(load(own, 3 * LANES), value, d) if first + 3 * LANES < padded else d
            for k, sums in enumerate((a, b, c, d)):
                store(tile.spare, k * LANES, sums)
            for k in range(min(4 * LANES, tile.outputs - first)):
                tile.predictions[(first + k) * tile.stride + row] += tile.spare[k]
    return 0.0


def gradient(part: SparseRows, out: Floats, padded: int, power: int, tile: Tile) -> float:
    """Likewise into a row for each feature. With a `power`, it sums the Hessians times the entries to that power."""
    held, columns = tile.spare, tile.hessians if power else tile.gradients
    for row in range(tile.rows):
        stored = stored_row(tile.picked, tile.start + row)
        entries = part.starts[stored + 1] - part.starts[stored] if given(part.starts) else 0
        for first in range(0, padded, 4 * LANES):
            for k in range(4 * LANES):
                held[k] = columns[(first + k) * tile.stride + row] if first + k < tile.outputs else 0.0
            factors = load(held, 0), load(held, LANES), load(held, 2 * LANES), load(held, 3 * LANES)
            for index in range(-part.categories, entries):
                own, value = _entry(part, stored, index, at(out, first), padded)
                value = value * value if power == 2 else value
                for k in range(4):
                    if first + k * LANES < padded:
                        store(own, k * LANES, times_plus(factors[k], value, load(own, k * LANES)))
    return 0.0


def transpose(source: Floats, rows: int, columns: int, source_stride: int, out: Floats, stride: int) -> float:
    """out[j, i] = source[i, j]."""
    for left in range(0, columns, _SQUARE):
        for top in range(0, rows, _SQUARE):
            for j in range(left, min(left + _SQUARE, columns)):
                for i in range(top, min(top + _SQUARE, rows)):
                    out[j * stride + i] = source[i * source_stride + j]
    return 0.0
