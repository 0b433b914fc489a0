"""Stages over a tile's category codes and sparse rows. Their cost follows the stored entries."""

from typing import Any

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, given, helper
from steepest.native.loops.sweep import stored_row
from steepest.native.records import Floats, Indices, Integers, SparseRows, Tile


def predict(part: SparseRows, weights: Floats, width: int, tile: Tile) -> float:
    for output in range(tile.outputs):
        own, out = at(weights, output * width + 1 + tile.terms), at(tile.predictions, output * tile.stride)
        for category in range(part.categories):
            codes, levels = simd.int32_at(part.codes[2 * category]), at(own, part.codes[2 * category + 1])
            for row in range(tile.rows):
                code = codes[stored_row(tile.picked, tile.start + row)]
                if code >= 0:
                    out[row] += levels[code]
        if given(part.starts):
            own = at(own, part.sparse_place)
            for row in range(tile.rows):
                stored = stored_row(tile.picked, tile.start + row)
                entry, end = part.starts[stored], part.starts[stored + 1]
                even = odd = 0.0
                while entry + 1 < end:
                    even += part.values[entry] * own[part.columns[entry]]
                    odd += part.values[entry + 1] * own[part.columns[entry + 1]]
                    entry += 2
                if entry < end:
                    even += part.values[entry] * own[part.columns[entry]]
                out[row] += even + odd
    return 0.0


def gradient(part: SparseRows, out: Floats, width: int, tile: Tile) -> float:
    for output in range(tile.outputs):
        own, gradients = at(out, output * width + 1 + tile.terms), at(tile.gradients, output * tile.stride)
        for category in range(part.categories):
            codes, levels = simd.int32_at(part.codes[2 * category]), at(own, part.codes[2 * category + 1])
            for row in range(tile.rows):
                code = codes[stored_row(tile.picked, tile.start + row)]
                if code >= 0:
                    levels[code] += gradients[row]
        if given(part.starts):
            own = at(own, part.sparse_place)
            for row in range(tile.rows):
                stored, gradient = stored_row(tile.picked, tile.start + row), gradients[row]
                for entry in range(part.starts[stored], part.starts[stored + 1]):
                    own[part.columns[entry]] += gradient * part.values[entry]
    return 0.0


@helper
def gather(part: SparseRows, stored: int, places: Any, values: Any) -> int:
    """List one row's entries, and return how many there are."""
    count = 0
    for category in range(part.categories):
        code = simd.int32_at(part.codes[2 * category])[stored]
        if code >= 0:
            places[count], values[count] = part.codes[2 * category + 1] + code, 1.0
            count += 1
    if given(part.starts):
        for entry in range(part.starts[stored], part.starts[stored + 1]):
            places[count], values[count] = part.sparse_place + part.columns[entry], part.values[entry]
            count += 1
    return count


def moments(part: SparseRows, out: Floats, width: int, first: int, tile: Tile) -> float:
    """As for the dense columns, into the places from `first` on."""
    for hessian in range(max(tile.hessian_count, 1)):
        hessians, sums = at(tile.hessians, hessian * tile.stride), at(out, 2 * hessian * width + first)
        squares = at(sums, width)
        for row in range(tile.rows):
            stored, weight = stored_row(tile.picked, tile.start + row), hessians[row]
            for category in range(part.categories):
                code = simd.int32_at(part.codes[2 * category])[stored]
                if code >= 0:
                    sums[part.codes[2 * category + 1] + code] += weight
                    squares[part.codes[2 * category + 1] + code] += weight
            if given(part.starts):
                for entry in range(part.starts[stored], part.starts[stored + 1]):
                    place, value = part.sparse_place + part.columns[entry], part.values[entry]
                    sums[place] += weight * value
                    squares[place] += weight * value * value
    return 0.0


def gram(
    part: SparseRows,
    slots: Integers,
    dense: int,
    size: int,
    head: Floats,
    tail_count: int,
    tail: Floats,
    places: Integers,
    values: Floats,
    dense_row: Floats,
    tile: Tile,
) -> float:
    """Add each entry's products with the dense columns and the head's entries to its slot's row.

    Slots from `dense` to `size` are rows of the head's squares, of which the lower triangle is filled.
    Slots from `size` on are rows of the tail. A negative slot is left out.
    """
    for row in range(tile.rows):
        count = 0
        for entry in range(gather(part, stored_row(tile.picked, tile.start + row), places, values)):
            if slots[places[entry]] >= 0:
                places[count], values[count] = slots[places[entry]], values[entry]
                count += 1
        for j in range(dense):
            dense_row[j] = tile.values[j * tile.stride + row]
        for hessian in range(max(tile.hessian_count, 1)):
            weight = tile.hessians[hessian * tile.stride + row]
            for entry in range(count):
                slot, factor = places[entry], weight * values[entry]
                out = at(head, (hessian * size + slot) * size)
                if slot >= size:
                    out = at(tail, (hessian * tail_count + slot - size) * size)
                for j in range(0, dense, LANES):
                    simd.add_first(out, j, dense - j, simd.load(dense_row, j) * factor)
                for other in range(count):
                    if places[other] <= min(slot, size - 1):
                        out[places[other]] += factor * values[other]
    return 0.0


def has_repeats(starts: Integers, columns: Indices, rows: int, seen: Indices) -> float:
    """Whether a row has two entries for one column. `seen` is a zero for each column."""
    for row in range(rows):
        for entry in range(starts[row], starts[row + 1]):
            if seen[columns[entry]] == row + 1:
                return 1.0
            seen[columns[entry]] = row + 1
    return 0.0
