"""Rows: blocks of them, how their columns become features, where they live, and how they are split."""

from steepest.data.block import CSR, LARGEST, MOST_ROWS, Block
from steepest.data.design import Design, Factor, Term, Terms, column, count_terms, fall, level, polynomial_terms, ramp
from steepest.data.folds import (
    FOLDS,
    UNITS,
    Fold,
    Independence,
    OrderedSplit,
    RandomSplit,
    given_folds,
    hold_out,
    lots,
    shuffled,
)
from steepest.data.labels import balanced_weights, codes_of, label_range, label_totals, weigh_classes
from steepest.data.source import Joined, MemorySource, Shape, Source, joined
