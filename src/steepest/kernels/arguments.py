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
    """Some rows as float64 columns that fit in cache. Rows from `rows` to `span` are padding of weight 0."""

    start: int  # the first row's position in the block
    rows: int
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


class Matrix(NamedTuple):
    """Dense rows, each contiguous."""

    address: int
    row_bytes: int
    kind: int
    shift: Floats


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

    rows: int
    order: Integers  # the stored rows to visit, or all of them in order
    matrix: int  # the address of dense rows, each contiguous
    row_bytes: int
    kind: int
    terms: int
    padded: int  # the terms and the one after them, rounded up to whole vectors
    scattered: int
    labels: Floats
    weights: Floats
    outputs: int
    loss: Integers  # the loss as a stage
    entry_places: Integers  # room for one batch's scattered entries
    entry_values: Floats
    scratch: Floats


class Rule(NamedTuple):
    """A descent's weights and how it steps. Dense arrays have `padded` columns, the intercept after the terms."""

    batch: int
    rate: float  # divided by (1 + decay * steps) ** power
    decay: float
    power: float
    momentum: float
    weight_unit: float
    restless: int  # whether the weights move even when a batch's first slopes are zero
    counters: Floats  # steps so far, rows with a slope
    shift: Floats  # the rule sees (x - shift) * scale, where x is zero past the terms
    scale: Floats
    ridge: Floats
    lasso: Floats
    dense: Floats
    drift: Floats
    velocity: Floats
    lag: Floats  # for averaging: the sum of each change times the steps before it
    anchor: Floats
    scattered: Floats
    scattered_ridge: Floats  # one for all, or with an anchor one each
    scattered_lasso: Floats
    scattered_lag: Floats
    scattered_anchor: Floats
    scattered_drift: Floats
    rates: Floats  # with an anchor: each scattered column's share of the rate
    paid: Floats  # without one: the L1 shrinkage that each scattered column has had


class Follower(NamedTuple):
    """The state of online steps at the automatic rate. Dense arrays have `padded` columns."""

    intercept: float  # 1 or 0
    in_label_units: int
    tracks_scale: int  # Huber's
    penalised: int
    summed: int  # whether penalties are set against the sum of the losses, not their mean
    ridge: Floats  # the dense terms', then one for all scattered columns
    lasso: Floats
    counters: Floats  # rows, their weight, the recent loss, the recent squared slope, Huber's scale
    means: Floats
    variances: Floats
    streaks: Floats
    intercepts: Floats  # at the means: the current ones, then the averaged ones
    dense: Floats
    average: Floats
    scattered: Floats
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
