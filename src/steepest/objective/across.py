"""Sparse features under many outputs. A pass holds each one's weights side by side, so that an entry reads vectors."""

from steepest import pool
from steepest.data import Block, Design
from steepest.native import Array, Kernel, SparseRows, address
from steepest.objective.sweep import aligned

_PREDICT, _GRADIENT, _TRANSPOSE = Kernel("across.predict"), Kernel("across.gradient"), Kernel("across.transpose")
MANY = 4  # outputs, from which they fill enough of a vector
_SHARED_FROM = 1 << 19  # weights that are worth a second thread


def padded(block: Block, design: Design, outputs: int) -> int:
    """The outputs in whole vectors; or zero, if they or the entries are too few to pay for turning the weights."""
    return (outputs + 7) & -8 if outputs >= MANY and 0 < design.sparse <= block.entries else 0


def prediction_stage(part: SparseRows, weights: Array, width: int) -> tuple[bytes, Array]:
    """For the sparse features' weights, and the copy of them that it reads."""
    transpose(weights, copy := aligned(weights.shape[1], width))
    return _PREDICT.stage(part, copy, width), copy


def summing_stages(part: SparseRows, sums: Array) -> bytes:
    """Into sums of (1 or 3, features, padded): the gradients, and then the first and second moments."""
    return b"".join(_GRADIENT.stage(part, own, own.shape[1], power) for power, own in enumerate(sums))


def transpose(source: Array, out: Array) -> None:
    """Into the top left of `out`."""
    (rows, columns), steps = source.shape, (source.strides[1], out.strides[1])
    if rows > out.shape[1] or columns > len(out) or (columns > 1 and steps[0] != 8) or steps[1] != 8:
        raise TypeError("a transpose needs room, and contiguous rows")
    parts = 1 + (source.size > _SHARED_FROM)

    def turn(index: int) -> None:
        half = slice(index * max(rows, columns) // parts, (index + 1) * max(rows, columns) // parts)
        own, into = (source[half], out[:, half]) if rows > columns else (source[:, half], out[half])
        _TRANSPOSE(address(own), *own.shape, own.strides[0] // 8, address(into), into.strides[0] // 8)

    pool.run_all(turn, parts)
