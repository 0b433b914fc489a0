"""Weighted sums of products, on the GPU's float64 matrix units where it has them."""

from functools import cache
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import cupy
import numpy as np

from steepest.kernels.block import Array
from steepest.kernels.device import launch
from steepest.kernels.device.launch import THREADS

_SIDE = 16  # of a square of sums, which belongs to one warp
_WARPS = THREADS // 32
_ONE_PANEL, _WIDEST_PANEL = 10, 8  # in squares: what a thread block's registers and shared memory can hold


class _Division(NamedTuple):
    """How a matrix's squares are dealt out to thread blocks."""

    jobs: Array
    panel: int  # columns
    held: int  # columns that a job reads
    padded: int  # the matrix's size, in whole panels
    squares: int  # for each warp


@cache
def _divided(size: int) -> _Division:
    bands = -(-size // _SIDE)
    panels = 1 if bands <= _ONE_PANEL else -(-bands // _WIDEST_PANEL)
    width = -(-bands // panels)
    squares = -(-(width * (width + 1) // 2 if panels == 1 else width * width) // _WARPS)
    pairs = list(combinations_with_replacement(range(0, panels * width, width), 2))
    jobs = np.full((len(pairs), 1 + _WARPS * squares, 2), -1, np.int32)
    for job, (first, second) in zip(jobs, pairs, strict=True):
        own = [
            (i, j + width * (panels > 1)) for i, j in product(range(width), repeat=2) if first + i <= second + j < bands
        ]
        job[: 1 + len(own)] = _SIDE * np.array([(first, second), *own])
    panel = width * _SIDE
    return _Division(jobs, panel, panel * min(panels, 2), panel * panels, squares)


def origins_of(shift: Array, label_shift: Array) -> Array:
    """What the kernels subtract from the one (which they read as zero), the columns and the labels."""
    return np.concatenate([[-1.0], shift, label_shift])


def gram(X: Any, origins: Array, labels: Any, curves: Any) -> Array:
    """(curves, size, size), for the one, the columns and the labels. With no `curves`, rows count once."""
    size, count = len(origins), 1 if curves is None else len(curves)
    jobs, panel, held, padded, squares = _divided(size)
    rows = 1 << (launch.HELD_NUMBERS // held).bit_length() - 1
    resident = 2 if squares <= 4 else 1  # thread blocks on each processor, as its registers allow
    places = resident * launch.processors(X.device.id)
    # Many jobs finish at different times, and only short ones fill the gaps.
    wanted = places if len(jobs) * count == 1 else 4 * places // (len(jobs) * count)
    stretches = max(1, min(-(-len(X) // (4 * rows)), wanted))
    partial = cupy.zeros((stretches, count, padded, padded))
    launch.run(
        "gram.gram", (len(jobs), stretches, count), X, np.pad(origins, (0, padded - size)), labels, curves,
        jobs, partial, TARGETS=size - 1 - X.shape[1], ROWS=rows, PANEL=panel, HELD=held, PADDED=padded,
        SQUARES=squares, RESIDENT=resident, MATRIX_UNITS=launch.has_matrix_units(X),
    )  # fmt: skip
    upper, index = partial.sum(axis=0)[:, :size, :size], cupy.arange(size)
    whole: Array = cupy.where(index[:, None] <= index, upper, upper.swapaxes(-1, -2)).get()
    return whole
