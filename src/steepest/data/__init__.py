"""Rows: blocks of them, how their columns become features, where they live, and how they are split."""

from steepest.data.block import CSR, LARGEST, Block
from steepest.data.design import Design
from steepest.data.folds import FOLDS, Fold, Independence, given_folds, hold_out
from steepest.data.labels import balanced_weights, codes_of, label_range, label_totals, weigh_classes
from steepest.data.source import MemorySource, Shape, Source, joined
from steepest.data.splits import UNITS, OrderedSplit, RandomSplit, lots
from steepest.data.terms import Factor, Term, Terms, column, fall, level, polynomial_terms, ramp

__all__ = [
    "Block", "CSR", "Design", "FOLDS", "Factor", "Fold", "Independence", "LARGEST", "MemorySource", "OrderedSplit",
    "RandomSplit", "Shape", "Source", "Term", "Terms", "UNITS", "balanced_weights", "codes_of", "column", "fall",
    "given_folds", "hold_out", "joined", "label_range", "label_totals", "level", "lots", "polynomial_terms", "ramp",
    "weigh_classes",
]  # fmt: skip
