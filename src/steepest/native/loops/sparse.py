"""Stages over a tile's category codes and sparse rows. Their cost follows the stored entries."""

from typing import Any

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, given, helper, load, spread, store, times_plus
from steepest.native.loops.sweep import stored_row
from steepest.native.records import Floats, Indices, Integers, SparseRows, Tile

_AHEAD, _SQUARE = 24, 32  # entries, and the side of a square that is transposed in cache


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


def predict_across(part: SparseRows, weights: Floats, padded: int, tile: Tile) -> float:
    """For many outputs: `weights` has a row of them for each sparse feature, so that an entry reads whole vectors."""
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


def gradient_across(part: SparseRows, out: Floats, padded: int, power: int, tile: Tile) -> float:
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
