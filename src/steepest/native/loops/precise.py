"""Stages and matrix steps in double-double. A tile's low parts lie `lows` columns after its high parts."""

from steepest.native import double_double
from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.simd import at, helper, lane, load, load_first, spread, store, store_first
from steepest.native.records import PRODUCT, Floats, Integers, Program, Tile

_two_sum = simd.traced(double_double.two_sum, 2)
_add = simd.traced(double_double.add, 2)
_multiply = simd.traced(double_double.multiply, 2)
_accumulate = simd.traced(double_double.accumulate, 2)
_divide = simd.traced(double_double.divide, 2)

# Sums are kept lane by lane, as eight high and eight low floats, whatever the vectors' width.
_SUM_SLOTS = 16


def make_polynomial(program: Program, first_input: int, first_node: int, lows: int, tile: Tile) -> float:
    """Products of centred columns, with none of their digits rounded away."""
    stride, steps, bounds, outputs = tile.stride, program.steps, program.bounds, program.outputs
    high, low = at(tile.values, first_node * stride), at(tile.values, (first_node + lows) * stride)
    for node in range(program.nodes):
        first, second = steps[3 * node + 1] * stride, steps[3 * node + 2] * stride
        for row in range(0, tile.span, LANES):
            if steps[3 * node] == PRODUCT:
                left = load(high, first + row), load(low, first + row)
                value = _multiply(left, (load(high, second + row), load(low, second + row)))
            else:
                value = _two_sum(load(tile.values, first_input * stride + first + row), -bounds[2 * node])
            store(high, node * stride + row, value[0])
            store(low, node * stride + row, value[1])
    for term in range(tile.terms):
        for row in range(0, tile.span, LANES):
            store(tile.values, (1 + term) * stride + row, load(high, outputs[term] * stride + row))
            store(tile.values, (1 + term + lows) * stride + row, load(low, outputs[term] * stride + row))
    return 0.0


def shift(origins: Floats, polynomial: int, lows: int, tile: Tile) -> float:
    """Subtract an origin from the one, each term and each label, exactly."""
    for j in range(1 + tile.terms + tile.targets):
        high, low = at(tile.values, j * tile.stride), at(tile.values, (j + lows) * tile.stride)
        for row in range(0, tile.span, LANES):
            value = _two_sum(load(high, row), -origins[j])
            if polynomial and 0 < j <= tile.terms:
                value = _two_sum(value[0], value[1] + load(low, row))
            store(high, row, value[0])
            store(low, row, value[1])
    return 0.0


@helper
def _add_products(sums: Floats, factor: Floats, first: int, count: int, lows: int, tile: Tile) -> None:
    """Add to a sum for each column its products with `factor`, whose low part is one column on."""
    for j in range(first, count):
        high, low = at(tile.values, j * tile.stride), at(tile.values, (j + lows) * tile.stride)
        total = spread(0.0), spread(0.0)
        for row in range(0, tile.span, LANES):
            left = load(factor, row), load(factor, tile.stride + row)
            total = _accumulate(total, left, (load(high, row), load(low, row)))
        held = at(sums, (j - first) * _SUM_SLOTS)
        total = _add(total, (load(held, 0), load(held, 8)))
        store(held, 0, total[0])
        store(held, 8, total[1])


def gram(high: Floats, low: Floats, count: int, sums: Floats, lows: int, tile: Tile) -> float:
    """Add the tile's weighted products to a symmetric matrix."""
    for i in range(count):
        for row in range(0, tile.span, LANES):
            own = load(tile.values, i * tile.stride + row), load(tile.values, (i + lows) * tile.stride + row)
            own = _multiply(own, (load(tile.weights, row), 0.0))
            store(tile.spare, row, own[0])
            store(tile.spare, tile.stride + row, own[1])
        for j in range(i, count):
            sums[(j - i) * _SUM_SLOTS], sums[(j - i) * _SUM_SLOTS + 8] = (high[i * count + j], low[i * count + j])
        _add_products(sums, tile.spare, i, count, lows, tile)
        for j in range(i, count):
            held, total = at(sums, (j - i) * _SUM_SLOTS), (spread(0.0), spread(0.0))
            for k in range(LANES):
                total = _add(total, (held[k], held[8 + k]))
                held[k] = held[8 + k] = 0.0
            high[i * count + j] = high[j * count + i] = lane(total[0], 0)
            low[i * count + j] = low[j * count + i] = lane(total[1], 0)
    return 0.0


def residual_products(high: Floats, low: Floats, width: int, sums: Floats, lows: int, tile: Tile) -> float:
    """Add each column's products with the weighted residuals, which are also left as the tile's gradients.

    The tile's predictions hold the sparse columns' part of each prediction.
    """
    stride, count = tile.stride, 1 + tile.terms
    for output in range(tile.outputs):
        first, second = at(tile.spare, 0), at(tile.spare, stride)
        for row in range(0, tile.span, LANES):
            label = (count + output) * stride + row
            sparse = 0.0 - load(tile.predictions, output * stride + row), 0.0
            residual = _add((load(tile.values, label), load(tile.values, label + lows * stride)), sparse)
            for j in range(count):
                value = load(tile.values, j * stride + row), load(tile.values, (j + lows) * stride + row)
                residual = _accumulate(residual, value, (-high[output * width + j], -low[output * width + j]))
            residual = _multiply(_two_sum(residual[0], residual[1]), (load(tile.weights, row), 0.0))
            store(first, row, residual[0])
            store(second, row, residual[1])
            store(tile.gradients, output * stride + row, residual[0])
        _add_products(at(sums, output * count * _SUM_SLOTS), tile.spare, 0, count, lows, tile)
    return 0.0


def sweep_out(
    high: Floats, low: Floats, size: int, order: Integers, count: int, noise: Floats, swept: Integers
) -> float:
    """Gauss-Jordan steps on a Gram matrix, for each column in `order` that is not a mix of earlier ones.

    Afterwards the swept rows hold the inverse and, in every other column, that column's regression weights.
    A column is a mix if what is left of it is within the `noise` of the columns involved.
    """
    for step in range(count):
        k = order[step]
        floor = noise[k]
        for i in range(size):
            floor += swept[i] * noise[i] * high[i * size + k] * high[i * size + k]
        if not high[k * size + k] > floor:
            continue
        swept[k] = 1
        pivot_high, pivot_low = at(high, k * size), at(low, k * size)
        inverse = _divide((1.0, 0.0), (pivot_high[k], pivot_low[k]))
        pivot_high[k], pivot_low[k] = 1.0, 0.0
        for j in range(0, size, LANES):
            value = _multiply((load_first(pivot_high, j, size - j), load_first(pivot_low, j, size - j)), inverse)
            store_first(pivot_high, j, size - j, value[0])
            store_first(pivot_low, j, size - j, value[1])
        for i in range(size):
            row_high, row_low = at(high, i * size), at(low, i * size)
            if i == k or row_high[k] == 0:
                continue
            factor = -row_high[k], -row_low[k]
            row_high[k] = row_low[k] = 0.0
            for j in range(0, size, LANES):
                left = size - j
                value = _multiply((load_first(pivot_high, j, left), load_first(pivot_low, j, left)), factor)
                value = _add(value, (load_first(row_high, j, left), load_first(row_low, j, left)))
                store_first(row_high, j, left, value[0])
                store_first(row_low, j, left, value[1])
    return 0.0


def unshift(high: Floats, low: Floats, outputs: int, width: int, shifts: Floats, terms: int) -> float:
    """Take each term's weight times its shift from the intercept, in every row of weights."""
    for output in range(outputs):
        first = output * width
        total = spread(high[first]), spread(low[first])
        for j in range(terms):
            total = _accumulate(total, (high[first + 1 + j], low[first + 1 + j]), (-shifts[j], 0.0))
        total = _two_sum(total[0], total[1])
        high[first], low[first] = lane(total[0], 0), lane(total[1], 0)
    return 0.0
