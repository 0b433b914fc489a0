"""Columns in other units: each one's range, dense ones rescaled, and sparse ones that lie far from zero shifted.

The kernels shift dense columns only, so a far sparse one, such as a time beside one-hot columns, would lose its digits.
It is stored in nearly every row, so shifting it takes next to no room.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steepest import pool
from steepest.data import CSR, MOST_ROWS, Block, Design, Source
from steepest.errors import require
from steepest.native import Array, Kernel, address
from steepest.objective import Moments, passes, require_finite, spread_or_one

_FAR = 1e6  # a squared mean, in variances


@dataclass(frozen=True, eq=False)
class Ranges:
    rows: int
    lowest: Array
    highest: Array

    def __post_init__(self) -> None:
        if not self.lowest.shape == self.highest.shape == (self.lowest.size,):
            raise ValueError("the lowest and highest values do not match")
        require(0 < self.rows <= MOST_ROWS, "the count of rows is impossible")

    @staticmethod
    def of(source: Source[Block]) -> "Ranges":
        """Of the dense columns, or if there are none, of the sparse ones."""
        shape = source.shape
        dense = partial(passes.extremes, design=Design.unshifted(shape.dense_width))
        lowest, highest = source.reduce(dense if shape.dense_width else _sparse_extremes, passes.merge_extremes)
        with np.errstate(over="ignore"):
            require_finite(highest - lowest)
        return Ranges(shape.rows, lowest, highest)

    def __add__(self, other: "Ranges") -> "Ranges":
        ends = passes.merge_extremes((self.lowest, self.highest), (other.lowest, other.highest))
        return Ranges(self.rows + other.rows, *ends)

    @property
    def units(self) -> Array:
        return spread_or_one(self.highest - self.lowest, self.lowest)


def _sparse_extremes(block: Block) -> Array:
    _, columns, values, width = block.sparse_rows()
    require_finite(np.abs(values).max(initial=0))
    has_zeros = np.bincount(columns, minlength=width) < len(block)
    extremes = np.where(has_zeros, 0.0, [[np.inf], [-np.inf]])
    np.minimum.at(extremes[0], columns, values)
    np.maximum.at(extremes[1], columns, values)
    return extremes


_RUNS = Kernel("rescale.runs")
_WIDEST_VECTOR = 8
_PIECE = 1 << 18  # numbers
_MOST_PIECES = 16
UNBOUNDED = (-math.inf, math.inf)


def float_type(block: Block) -> Any:
    """float32 for rows that hold nothing else, otherwise float64."""
    columns = block.dense if isinstance(block.dense, tuple) else (block.dense,)
    single = len(columns) > 0 and all(column.dtype == np.float32 for column in columns)
    return np.float32 if single else np.float64


def rescale(block: Block, rule: Array, bounds: tuple[float, float] = UNBOUNDED) -> Array:
    """A new matrix of (x - rule[0]) / rule[1] * rule[2] + rule[3], clipped, in the block's own order."""
    dense, kind = block.compact().dense, float_type(block)
    rows, width = len(block), block.dense_width
    if rule.shape != (4, width):
        raise TypeError(f"a rule of shape {rule.shape} for {width} columns")
    by_rows = isinstance(dense, np.ndarray) and abs(dense.strides[1]) <= abs(dense.strides[0])
    out = np.empty((rows, width), kind, "C" if by_rows else "F")
    if not out.size:
        return out
    if by_rows:
        outs, length, period = np.array([address(out)]), out.size, width
        rules = rule.take(np.arange(width + _WIDEST_VECTOR), axis=1, mode="wrap")[None]
    else:
        outs, length, period = address(out) + np.arange(width) * (rows * out.itemsize), rows, 1
        rules = np.repeat(rule.T, _WIDEST_VECTOR).reshape(width, 4, -1)
    sources = _sources(dense, out, outs, by_rows)
    count = max(1, min(out.size // _PIECE, _MOST_PIECES))

    def piece(index: int) -> float:
        # Each thread writes one stretch of memory, so that no two fault in the same page.
        runs, start, stop = slice(None), 0, length
        if len(outs) >= count:
            runs = slice(len(outs) * index // count, len(outs) * (index + 1) // count)
        else:
            start, stop = (length // period * edge // count * period for edge in (index, index + 1))
        own = sources[runs]
        return _RUNS(
            own, outs[runs], len(own), start, stop, kind is np.float32, rules[runs], rules.shape[2], period, *bounds
        )

    require_finite(sum(pool.run_all(piece, count)))
    return out


def _sources(dense: Array | tuple[Array, ...], out: Array, outs: Array, by_rows: bool) -> Array:
    """The address of each run. Those of another type or with gaps are first copied into `out`."""
    if isinstance(dense, np.ndarray):
        if dense.dtype == out.dtype and (dense.flags.c_contiguous if by_rows else dense.flags.f_contiguous):
            return outs + (address(dense) - address(out))
        out[...] = dense
        return outs
    sources = outs.copy()
    for index, column in enumerate(dense):
        if column.dtype == out.dtype and column.flags.c_contiguous:
            sources[index] = address(column)
        else:
            out[:, index] = column
    return sources


def near_zero(source: Source[Block]) -> tuple[Source[Block], Array]:
    """The rows with such columns less their means, and for each feature what was taken from it."""
    shape = source.shape
    origins = np.zeros(shape.dense_width + shape.sparse_width)
    if shape.sparse_width > sum(shape.levels):
        moments, stored = Moments.of(source), slice(shape.dense_width + sum(shape.levels), None)
        origins[stored] = np.where(moments.offsets**2 > _FAR * moments.variances, moments.offsets, 0.0)[stored]
        source = source.map(partial(shift_sparse, origins=origins)).keep() if origins.any() else source
    return source, origins


def shift_sparse(block: Block, origins: Array) -> Block:
    """The rows less the origins. Each row's entries for the far columns come after its others."""
    block, rows = block.compact(), len(block)
    _, columns, values, width = csr = block.sparse_rows()
    far = np.flatnonzero(origins[-width:])
    owners, is_far = csr.owners, (origins[-width:] != 0)[columns]
    gaps = np.tile(-origins[-width:][far], (rows, 1))
    np.add.at(gaps, (owners[is_far], far.searchsorted(columns[is_far])), values[is_far])
    ends = np.bincount(owners[~is_far], minlength=rows).cumsum()
    places = ends.repeat(len(far))
    sparse = CSR(
        np.append(0, ends) + len(far) * np.arange(rows + 1),
        np.insert(columns[~is_far], places, np.tile(far, rows)),
        np.insert(values[~is_far], places, gaps.ravel()),
        width,
    )
    return replace(block, csr=sparse)
