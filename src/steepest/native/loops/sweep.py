"""The one loop over a block's tiles, and the stages that fill a tile."""

from typing import Any

import numpy as np

from steepest.native import records
from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES
from steepest.native.loops.micro import rows_to_columns
from steepest.native.loops.simd import at, given, helper, load, spread, store
from steepest.native.records import FLOAT32, FLOAT64, INT32, INT64, Floats, Integers, Program, Tile

_PREFETCH_BYTES = 4096
_ramp = simd.traced(lambda x, low, high: np.minimum(np.maximum(x, low), high) - low)


def sweep(
    stages: Integers,
    slots: int,
    start: int,
    stop: int,
    picked: Integers,
    scratch: Floats,
    height: int,
    stride: int,
    terms: int,
    targets: int,
    outputs: int,
    hessian_count: int,
) -> float:
    """Run the stages on each tile of these rows, and add up what they return."""
    labels = at(scratch, (1 + terms) * stride)
    weights = at(labels, targets * stride)
    predictions = at(weights, stride)
    gradients = at(predictions, outputs * stride)
    hessians = at(gradients, outputs * stride)
    spare = at(hessians, hessian_count * stride)
    if hessian_count == 0:
        hessians = weights
    for row in range(0, height, LANES):
        store(scratch, row, spread(1.0))
    result = 0.0
    while start < stop:
        count = min(height, stop - start)
        span = (count + records.TILE_STEP - 1) & -records.TILE_STEP
        tile = Tile(
            start, count, span, stride, picked, terms, targets, outputs, hessian_count,
            scratch, labels, weights, predictions, gradients, hessians, spare,
        )  # fmt: skip
        slot = 0
        while slot < slots:
            result += simd.run_stage(at(stages, slot), tile)
            slot += 2 + stages[slot + 1]
        start += height
    return result


@helper
def stored_row(picked: Any, position: int) -> Any:
    return picked[position] if given(picked) else position


def load_rows(matrix: int, row_bytes: int, kind: int, width: int, shift: Floats, first: int, tile: Tile) -> float:
    """Fill the columns from `first` on from a matrix whose rows are contiguous."""
    offsets = simd.int64_at(simd.address_of(tile.spare))
    last = tile.start + tile.rows - 1
    for row in range(0, tile.span, LANES):
        position = tile.start + row
        if given(tile.picked) or position + LANES > last:
            for k in range(LANES):
                offsets[row + k] = stored_row(tile.picked, min(position + k, last)) * row_bytes
        else:
            for k in range(LANES):
                offsets[row + k] = (position + k) * row_bytes
    pace = LANES * (8 if kind == FLOAT64 else 4)
    lead = max(_PREFETCH_BYTES, LANES * row_bytes)
    for row in range(0, tile.span, LANES):
        out = at(tile.values, first * tile.stride + row)
        ahead = matrix + offsets[row] + lead
        if kind == FLOAT64:
            rows_to_columns(simd.float64_at(matrix), at(offsets, row), width, shift, out, tile.stride, ahead, pace)
        else:
            rows_to_columns(simd.float32_at(matrix), at(offsets, row), width, shift, out, tile.stride, ahead, pace)
    return 0.0


@helper
def _number_at(address: int, kind: int) -> float:
    if kind == FLOAT64:
        return float(simd.float64_at(address)[0])
    if kind == FLOAT32:
        return float(simd.float32_at(address)[0]) + 0.0
    if kind == INT64:
        return float(simd.int64_at(address)[0])
    return float(simd.int32_at(address)[0] if kind == INT32 else simd.uint8_at(address)[0])


def load_columns(columns: Integers, count: int, shift: Floats, first: int, tile: Tile) -> float:
    """Fill the columns from `first` on. Each stored column is an address, a step in bytes and a kind."""
    # Picked rows mostly come in runs, which can be read by the vector like any others.
    whole = tile.rows & -LANES
    for row in range(whole if given(tile.picked) else 0):
        if row % LANES and tile.picked[tile.start + row] != tile.picked[tile.start + row - 1] + 1:
            whole = row & -LANES
            break
    for j in range(count):
        address, step, kind = columns[3 * j], columns[3 * j + 1], columns[3 * j + 2]
        out, origin = at(tile.values, (first + j) * tile.stride), shift[j]
        row = 0
        if kind <= INT32 and step == (8 if kind in (FLOAT64, INT64) else 4):
            lead = columns[3 * min(j + 2, count - 1)] - address if given(tile.picked) else tile.span * step
            while row < whole:
                source = address + stored_row(tile.picked, tile.start + row) * step
                simd.prefetch(source + lead)
                if kind == FLOAT64:
                    values = load(simd.float64_at(source), 0)
                elif kind == FLOAT32:
                    values = load(simd.float32_at(source), 0)
                elif kind == INT64:
                    values = load(simd.int64_at(source), 0)
                else:
                    values = load(simd.int32_at(source), 0)
                store(out, row, values - origin)
                row += LANES
        if kind == FLOAT64 and given(tile.picked):
            while row < tile.rows:
                out[row] = simd.float64_at(address + tile.picked[tile.start + row] * step)[0] - origin
                row += 1
        while row < tile.span:
            position = tile.start + min(row, tile.rows - 1)
            out[row] = _number_at(address + stored_row(tile.picked, position) * step, kind) - origin
            row += 1
    return 0.0


def pad_weights(weighted: int, tile: Tile) -> float:
    """Give padding no weight, and unweighted rows a weight of one."""
    if not weighted:
        for row in range(0, tile.span, LANES):
            store(tile.weights, row, spread(1.0))
    for row in range(tile.rows, tile.span):
        tile.weights[row] = 0.0
    return 0.0


def make_terms(program: Program, codes: Integers, shift: Floats, inputs: int, first_node: int, tile: Tile) -> float:
    """Run a terms program on the columns from `inputs` on, and put its shifted outputs in the terms' columns."""
    stride, span, steps, bounds = tile.stride, tile.span, program.steps, program.bounds
    nodes = at(tile.values, first_node * stride)
    for node in range(program.nodes):
        kind, first, second = steps[3 * node], steps[3 * node + 1], steps[3 * node + 2]
        out, low, high = at(nodes, node * stride), bounds[2 * node], bounds[2 * node + 1]
        source = at(tile.values, (inputs + first) * stride)
        if kind == records.PRODUCT:
            for row in range(0, span, LANES):
                store(out, row, load(nodes, first * stride + row) * load(nodes, second * stride + row))
        elif kind == records.COLUMN:
            for row in range(0, span, LANES):
                store(out, row, load(source, row) - low)
        elif kind == records.FALL:
            for row in range(0, span, LANES):
                store(out, row, (high - low) - _ramp(load(source, row), low, high))
        elif kind == records.RAMP:
            for row in range(0, span, LANES):
                store(out, row, _ramp(load(source, row), low, high))
        else:
            levels = simd.int32_at(codes[2 * first])
            for row in range(span):
                out[row] = levels[stored_row(tile.picked, tile.start + min(row, tile.rows - 1))] == low
    for term in range(tile.terms):
        source, out = at(nodes, program.outputs[term] * stride), at(tile.values, (1 + term) * stride)
        for row in range(0, span, LANES):
            store(out, row, load(source, row) - shift[term])
    return 0.0
