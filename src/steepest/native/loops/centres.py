"""Stages for k-means and principal components: distances, nearest centres and weighted projections."""

from typing import Any

import numpy as np

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.micro import PANEL, columns_to_rows, gaps_one, gaps_panel
from steepest.native.loops.simd import at, given, helper, load, spread, store, times_plus, total
from steepest.native.loops.sweep import stored_row
from steepest.native.records import Floats, Indices, Integers, SparseRows, Tile


def distances(centres: Floats, width: int, tile: Tile) -> float:
    """Squared distances over the dense terms, as predictions. Differences come first, so nothing cancels."""
    stride = tile.stride
    for row in range(0, tile.span, 4 * LANES):
        columns, output = at(tile.values, stride + row), 0
        while output < tile.outputs:
            own, out = at(centres, output * width), at(tile.predictions, output * stride + row)
            if output + PANEL <= tile.outputs:
                gaps_panel(columns, stride, tile.terms, own, width, out)
                output += PANEL
            else:
                gaps_one(columns, stride, tile.terms, own, width, out)
                output += 1
    return 0.0


@helper
def _products(part: SparseRows, stored: int, table: Any, size: int) -> Any:
    """A row's sparse entries times a vector of `table`'s columns, and the entries' squared length."""
    products, length = spread(0.0), 0.0
    for category in range(part.categories):
        code = simd.int32_at(part.codes[2 * category])[stored]
        if code >= 0:
            products = products + load(table, (part.codes[2 * category + 1] + code) * size)
            length += 1.0
    if given(part.starts):
        for entry in range(part.starts[stored], part.starts[stored + 1]):
            value, place = part.values[entry], part.sparse_place + part.columns[entry]
            products = times_plus(load(table, place * size), value, products)
            length += value * value
    return products, length


def add_sparse(part: SparseRows, table: Floats, size: int, norms: Floats, tile: Tile) -> float:
    """Add to the predictions the sparse columns' products with `table`, a row of `size` for each.

    Given the squared `norms` of the table's columns, add the squared distances from them instead.
    """
    for row in range(tile.rows):
        stored = stored_row(tile.picked, tile.start + row)
        for first in range(0, tile.outputs, LANES):
            values, length = _products(part, stored, at(table, first), size)
            if given(norms):
                values = simd.greater(load(norms, first) + length - 2.0 * values, 0.0)
            store(tile.spare, 0, values)
            for k in range(min(LANES, tile.outputs - first)):
                tile.predictions[(first + k) * tile.stride + row] += tile.spare[k]
    return 0.0


_rank = simd.traced(
    lambda distance, number, best, second, label: (
        np.minimum(best, distance),
        np.minimum(second, np.maximum(best, distance)),
        np.where(distance < best, number, label),
    ),
    3,
)
# A hair short, so that rounding never hides a change of centre.
_lead = simd.traced(lambda best, second: np.sqrt(second) * (1 - 1e-9) - np.sqrt(best))


def nearest(tile: Tile) -> float:
    """Put each row's nearest centre in the first spare column, and the two least squared distances after it.

    Returns the weighted sum of the least.
    """
    stride, inertia = tile.stride, spread(0.0)
    for row in range(0, tile.span, 2 * LANES):
        one = load(tile.predictions, row), spread(np.inf), spread(0.0)
        two = load(tile.predictions, row + LANES), spread(np.inf), spread(0.0)
        for centre in range(1, tile.outputs):
            column = at(tile.predictions, centre * stride + row)
            one = _rank(load(column, 0), centre, one[0], one[1], one[2])
            two = _rank(load(column, LANES), centre, two[0], two[1], two[2])
        for place, found in ((row, one), (row + LANES, two)):
            store(tile.spare, place, found[2])
            store(tile.spare, stride + place, found[0])
            store(tile.spare, 2 * stride + place, found[1])
            inertia = times_plus(found[0], load(tile.weights, place), inertia)
    return float(total(inertia))


def write_nearest(labels: Indices, least: Floats, tile: Tile) -> float:
    for row in range(tile.rows):
        labels[tile.start + row] = np.int32(tile.spare[row])
    for row in range(0, tile.rows if given(least) else 0, LANES):
        simd.store_first(least, tile.start + row, tile.rows - row, load(tile.spare, tile.stride + row))
    return 0.0


@helper
def _add_entries(part: SparseRows, stored: int, weight: float, sums: Any) -> None:
    for category in range(part.categories):
        code = simd.int32_at(part.codes[2 * category])[stored]
        if code >= 0:
            sums[part.codes[2 * category + 1] + code] += weight
    if given(part.starts):
        for entry in range(part.starts[stored], part.starts[stored + 1]):
            sums[part.sparse_place + part.columns[entry]] += weight * part.values[entry]


def write_closer(least: Floats, out: Floats, rows: int, tile: Tile) -> float:
    """Write each centre's distances as a row of `out`, but none above the least so far."""
    for centre in range(tile.outputs):
        for row in range(0, tile.rows, LANES):
            known = simd.load_first(least, tile.start + row, tile.rows - row)
            closer = simd.lesser(load(tile.predictions, centre * tile.stride + row), known)
            simd.store_first(out, centre * rows + tile.start + row, tile.rows - row, closer)
    return 0.0


@helper
def _record(places: Any, labels: Any, leads: Any, changed: Any, olds: Any, tile: Tile) -> int:
    """Store each row's centre and lead. List and count the rows whose centre changed, with their old ones."""
    own = at(tile.spare, 2 * tile.stride)
    for row in range(0, tile.span, LANES):
        store(own, row, _lead(load(tile.spare, tile.stride + row), load(own, row)))
    count = 0
    for row in range(tile.rows):
        place, label = stored_row(places, tile.start + row), np.int32(tile.spare[row])
        old = labels[place]
        changed[count], olds[count], labels[place], leads[place] = row, old, label, own[row]
        count += (old != label) & (tile.weights[row] > 0)
    return count


def reassign(
    part: SparseRows,
    places: Integers,
    labels: Indices,
    leads: Floats,
    sums: Floats,
    width: int,
    counts: Floats,
    tile: Tile,
) -> float:
    """Record each row's centre and its lead over the next, and move its features if the centre changed.

    A label of -1 is no centre yet. `sums` has rows of `width`, with eight spare places after the dense ones.
    """
    stride, dense = tile.stride, 1 + tile.terms
    changed = simd.int64_at(simd.address_of(at(tile.spare, 3 * stride)))
    olds, news, square = at(changed, stride), at(changed, 2 * stride), at(tile.spare, 6 * stride)
    count = _record(places, labels, leads, changed, olds, tile)
    for k in range(count):
        news[k] = int(tile.spare[changed[k]])
        counts[news[k]] += 1
        if olds[k] >= 0:
            counts[olds[k]] -= 1
    first = 0
    while first < count:
        top, end = changed[first] & -LANES, first + 1
        while end < count and changed[end] < top + LANES:
            end += 1
        for j in range(0, dense, LANES):
            columns_to_rows(at(tile.values, j * stride + top), stride, square, LANES, LANES, LANES)
            for k in range(first, end):
                values = load(square, (changed[k] - top) * LANES) * tile.weights[changed[k]]
                store(sums, news[k] * width + j, load(sums, news[k] * width + j) + values)
                if olds[k] >= 0:
                    store(sums, olds[k] * width + j, load(sums, olds[k] * width + j) - values)
        first = end
    for k in range(count if width > dense + 8 else 0):
        stored, weight = stored_row(tile.picked, tile.start + changed[k]), tile.weights[changed[k]]
        _add_entries(part, stored, weight, at(sums, news[k] * width + dense + 8))
        if olds[k] >= 0:
            _add_entries(part, stored, -weight, at(sums, olds[k] * width + dense + 8))
    return 0.0


def fetch_ahead(matrix: int, row_bytes: int, length: int, stop: int, tile: Tile) -> float:
    """Ask memory for the first `length` bytes of the next tile's picked rows."""
    for position in range(tile.start + tile.rows, min(tile.start + 2 * tile.rows, stop)):
        start = matrix + tile.picked[position] * row_bytes
        for offset in range(0, length, 64):
            simd.prefetch(start + offset)
        simd.prefetch(start + length - 1)
    return 0.0


def in_doubt(labels: Indices, leads: Floats, losses: Floats, start: int, stop: int, out: Integers) -> float:
    """Take from each row's lead what its centre may have lost. List and count the rows with none left."""
    count = 0
    for row in range(start, stop):
        lead = leads[row] - losses[labels[row]]
        leads[row], out[count] = lead, row
        count += not lead > 0
    return float(count)


def weigh_predictions(tile: Tile) -> float:
    """Make the weighted predictions the gradients, so that the gradient is the Gram matrix times the weights."""
    for output in range(tile.outputs):
        for row in range(0, tile.span, LANES):
            place = output * tile.stride + row
            store(tile.gradients, place, load(tile.predictions, place) * load(tile.weights, row))
    return 0.0


def sparse_gradient(part: SparseRows, table: Floats, size: int, tile: Tile) -> float:
    """Add each entry times its row's gradients to its column's row of `table`, for all outputs at once."""
    for row in range(tile.rows):
        stored = stored_row(tile.picked, tile.start + row)
        for first in range(0, tile.outputs, LANES):
            for k in range(LANES):
                tile.spare[k] = tile.gradients[min(first + k, tile.outputs - 1) * tile.stride + row]
            gradients, sums = load(tile.spare, 0), at(table, first)
            for category in range(part.categories):
                code = simd.int32_at(part.codes[2 * category])[stored]
                if code >= 0:
                    place = (part.codes[2 * category + 1] + code) * size
                    store(sums, place, load(sums, place) + gradients)
            if given(part.starts):
                for entry in range(part.starts[stored], part.starts[stored + 1]):
                    place = (part.sparse_place + part.columns[entry]) * size
                    store(sums, place, times_plus(gradients, part.values[entry], load(sums, place)))
    return 0.0
