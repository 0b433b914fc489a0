"""What is minimised: losses, links and the penalty, and the passes over rows that evaluate them."""

from steepest.objective.columns import copy_columns, pulls
from steepest.objective.gram import EPSILON, SINGLE_EPSILON, Gram, residual_products, sweep_out
from steepest.objective.losses import (
    IDENTITY,
    LOSSES,
    HingeLoss,
    HuberLoss,
    LogisticLoss,
    Loss,
    QuantileLoss,
    SoftmaxLoss,
    SquaredLoss,
)
from steepest.objective.moments import Moments, centred_design, glimpse, middle, spread_or_one, term_values
from steepest.objective.passes import Products, Sums, require_finite
from steepest.objective.penalty import Penalty
from steepest.objective.prior import EarlierRows, MeanRows, Prior, triangles
from steepest.objective.problem import NO_PRODUCTS, Point, Problem
from steepest.objective.streams import RowView, from_kernel, to_kernel
from steepest.objective.sweep import Sweep, aligned, has_contiguous_rows, sparse_part
