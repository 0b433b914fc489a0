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


def near_zero(source: Source[Block]) -> tuple[Source[Block], Array]:
    """The rows with such columns less their means, and for each feature what was taken from it."""
    shape = source.shape
    origins = np.zeros(shape.dense_width + shape.sparse_width)
    if shape.sparse_width > sum(shape.levels):
        moments, stored = Moments.of(source), slice(shape.dense_width + sum(shape.levels), None)
        origins[stored] = np.where(moments.offsets**2 > _FAR * moments.variances, moments.offsets, 0.0)[stored]
    return source.map(partial(shifted, origins=origins)).keep() if origins.any() else source, origins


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
