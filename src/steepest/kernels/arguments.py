"""The records that Python and the hot loops hand to each other."""

from typing import NamedTuple

from steepest.kernels.native import Floats, Indices, Integers

# How a stored number is read.
FLOAT64, FLOAT32, INT64, INT32, UINT8 = range(5)

# A tile's height is a multiple of this, which is four of the widest vectors.
TILE_STEP = 32
# Columns after a tile's own, which register tiles may read past the end and stages may use as scratch.
SPARE_COLUMNS = 8


class Tile(NamedTuple):
    """Some rows as float64 columns that fit in cache. Rows from `count` to `span` are padding of weight 0."""

    start: int  # the first row's position in the block
    count: int
    span: int
    stride: int  # from one column to the next
    picked: Integers  # the block's selection of stored rows, if any
    terms: int
    targets: int
    outputs: int
    curve_count: int
    values: Floats  # a column of ones, the shifted terms, then the labels
    labels: Floats
    weights: Floats
    predictions: Floats  # a column per output
    slopes: Floats  # the loss's weighted first derivatives, per output
    curves: Floats  # its weighted second derivatives; the weights, where there is no loss
    spare: Floats


class Scattered(NamedTuple):
    """A block's category codes and sparse rows."""

    categories: int
    codes: Integers  # per category: the codes' address, and the place of its first level
    starts: Integers
    columns: Indices
    values: Floats
    sparse_place: int  # the place of the first sparse column


class Stream(NamedTuple):
    """Rows for the loops that take them one at a time."""

    count: int
    order: Integers  # the stored rows to visit, or all of them in order
    matrix: int  # the address of dense rows, each contiguous
    row_bytes: int
    kind: int
    terms: int
    labels: Floats
    weights: Floats
    outputs: int
    width: int  # weights per output: the intercept, the terms, the scattered columns
    loss: Integers  # the loss as a stage
    entry_places: Integers  # room for one batch's scattered entries
    entry_values: Floats
    scratch: Floats
