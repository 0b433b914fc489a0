"""Sparse columns that lie far from zero, such as times beside one-hot columns.

The kernels shift dense columns only, so these would lose their digits. They are stored in nearly every row,
so shifting them here takes next to no room.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from steepest.data import CSR, Block, Source
from steepest.native import Array
from steepest.objective import Moments

_FAR = 1e6  # a squared mean, in variances


def origins_for(source: Source[Block]) -> Array | None:
    """For each feature, its mean if it is such a column, or else zero. None if there is no such column."""
    shape = source.shape
    if shape.sparse_width == sum(shape.levels):
        return None
    moments = Moments.of(source)
    origins = np.where(moments.offsets**2 > _FAR * moments.variances, moments.offsets, 0.0)
    origins[: shape.dense_width + sum(shape.levels)] = 0
    return origins if origins.any() else None


def shifted_source(source: Source[Block], origins: Array) -> Source[Block]:
    return source.map(partial(shifted, origins=origins)).keep()


def shifted(block: Block, origins: Array) -> Block:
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
