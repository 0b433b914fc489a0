"""The records that Python and the hot loops hand to each other."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# What a loop's arguments may be, besides int, float and named tuples of all these. The caller passes a
# contiguous array, an address or None; the loop sees a pointer.
Floats = Annotated[Any, "float64"]
Integers = Annotated[Any, "int64"]
Singles = Annotated[Any, "float32"]
Indices = Annotated[Any, "int32"]
# The steps that make a term.
COLUMN, RAMP, LEVEL, PRODUCT, FALL = range(5)

# How a stored number is read.
FLOAT64, FLOAT32, INT64, INT32, UINT8 = range(5)

KINDS = {np.dtype(name): kind for kind, name in enumerate(["f8", "f4", "i8", "i4", "u1"])} | {np.dtype("?"): UINT8}
# A tile's height is a multiple of this, which is four of the widest vectors.
TILE_STEP = 32
# Columns after a tile's own, which register tiles may read past the end and stages may use as scratch.
SPARE_COLUMNS = 8
# Added to a Hessian's diagonal, as a share of it, so that collinear columns leave it regular. It slows nothing else.
DAMPING = 1e-13
CONJUGATE_MOVES = 5  # that coordinate descent extrapolates from


class Tile(NamedTuple):
    """Some rows as float64 columns that fit in cache. Rows from `rows` to `span` are padding of weight 0."""

    start: int  # the first row's position in the block
    rows: int
    span: int
    stride: int  # from one column to the next
    picked: Integers  # the block's selection of stored rows, if any
    terms: int
    targets: int
    outputs: int
    hessian_count: int
    values: Floats  # a column of ones, the shifted terms, then the labels
    labels: Floats
    weights: Floats
    predictions: Floats  # a column per output
    gradients: Floats  # the loss's weighted first derivatives, per output
    hessians: Floats  # its weighted second derivatives; the weights, where there is no loss
    spare: Floats


class Matrix(NamedTuple):
    """Dense rows, each contiguous."""

    address: int
    row_bytes: int
    kind: int
    shift: Floats


class SparseRows(NamedTuple):
    """A block's category codes and sparse rows."""

    categories: int
    codes: Integers  # per category: the codes' address, and the place of its first level
    starts: Integers
    columns: Indices
    values: Floats
    sparse_place: int  # the place of the first sparse column
    entries: int


class Program(NamedTuple):
    """Terms as steps. Step i makes node i, so that shared products are made once."""

    steps: Integers  # (nodes, 3): kind and two operands (a place, or two earlier nodes)
    bounds: Floats  # (nodes, 2): the factor's low and high
    nodes: int
    outputs: Integers  # the node of each term


class QuadraticModel(NamedTuple):
    """A quadratic, and each unknown's penalties and bounds.

    A unit move of an unknown adds its row to the state. That is the gradient, and the rows are the Hessian's; or if
    the model is `factored` it is the residuals, of which the quadratic is half the squared norm.
    """

    rows: Floats
    rounded: Singles  # optional: the same in half the bytes, which is what a sweep's time goes by
    trusted: int  # whether those are near enough for the answer too
    size: int
    span: int  # of a row
    factored: int
    most_free: int  # unknowns that a Newton step has room for
    diagonal: Floats  # the Hessian's
    ridge: Floats
    lasso: Floats
    lower: Floats
    upper: Floats


class Kinks(NamedTuple):
    """Rows whose loss is a slope times how far their prediction is over a point, or another times how far under."""

    columns: Floats  # followed by four spare ones
    size: int
    span: int  # the rows, in whole vectors
    slopes: Floats  # each row's over, then each row's under
    ridge: Floats


class Margins(NamedTuple):
    """Sparse rows with a hinge each, and their dual variables."""

    starts: Integers
    columns: Indices
    values: Floats
    rows: Floats  # (rows, 4): the sign, the dual's curvature, its share of it or upper bound, and the dual itself
    squared: int
    unit: float  # the inverse of the penalty
    intercept_unit: float


class Stream(NamedTuple):
    """Rows for the loops that take them one at a time."""

    rows: int
    order: Integers  # the stored rows to visit, or all of them in order
    matrix: int  # the address of dense rows, each contiguous
    row_bytes: int
    kind: int
    terms: int
    padded: int  # the terms and the one after them, rounded up to whole vectors
    sparse: int
    labels: Floats
    weights: Floats
    outputs: int
    loss: Integers  # the loss as a stage
    entry_places: Integers  # room for one batch's sparse entries
    entry_values: Floats
    scratch: Floats


class DescentState(NamedTuple):
    """A descent's weights and how it steps. Dense arrays have `padded` columns, the intercept after the terms."""

    batch: int
    rate: float  # divided by (1 + decay * steps) ** power
    weight_unit: float
    counters: Floats  # steps so far, rows with a gradient
    shift: Floats  # the rule sees (x - shift) * scale, where x is zero past the terms
    scale: Floats
    ridge: Floats
    lasso: Floats
    dense: Floats
    full_gradient: Floats
    sparse: Floats
    sparse_ridge: Floats  # one for all, or with a snapshot one each
    sparse_lasso: Floats
    restless: int = True  # whether the weights move even when a batch's first gradients are zero
    decay: float = 0.0
    power: float = 0.0
    momentum: float = 0.0
    velocity: Floats = None
    lag: Floats = None  # for averaging: the sum of each change times the steps before it
    sparse_lag: Floats = None
    paid: Floats = None  # without a snapshot: the L1 shrinkage that each sparse column has had
    snapshot: Floats = None  # SVRG's: the weights at which the full gradient was taken
    sparse_snapshot: Floats = None
    sparse_full_gradient: Floats = None
    rates: Floats = None  # with a snapshot: each sparse column's share of the rate


class OnlineState(NamedTuple):
    """The state of online steps at the automatic rate. Dense arrays have `padded` columns."""

    intercept: float  # 1 or 0
    in_label_units: int
    log_link: int
    tracks_scale: int  # Huber's
    penalised: int
    summed: int  # whether penalties are set against the sum of the losses, not their mean
    per_row: int  # whether each row then brings them anew
    ridge: Floats  # the dense terms', then one for all sparse columns
    lasso: Floats
    counters: Floats  # rows, their weight, the recent loss, the recent squared gradient, Huber's scale
    means: Floats
    variances: Floats
    streaks: Floats
    intercepts: Floats  # at the means: the current ones, then the averaged ones
    dense: Floats
    average: Floats
    sparse: Floats
    largest: Floats
    appearances: Floats


class Arms(NamedTuple):
    """A bandit's sums over `size` columns, the features and then the reward: per action, then for all."""

    actions: int
    size: int
    stride: int  # of a factor's rows, of which six are spare
    forgetting: float
    weights: Floats
    means: Floats
    scatters: Floats
    ridge: Floats
    memories: Floats
    factors: Floats  # per action: the Cholesky factor of its scatter plus the ridge
    inverses: Floats  # of their pivots' roots
    row: Floats  # this round's
    scratch: Floats  # a square
