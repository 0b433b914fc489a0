"""Folds with far more columns than rows, whose penalised fits need only a feature for each row."""

from dataclasses import replace

import numpy as np

from steepest.data import Block, Design, MemorySource, Term, Terms
from steepest.native import Array
from steepest.objective import Penalty, Problem, passes
from steepest.solvers.dual import RowSpan, mixed, products

_COLUMNS_AT_ONCE = 8192


def added_values(block: Block, terms: tuple[Term, ...]) -> Array:
    """The terms alone, without the cost of the plain features beside them."""
    if not terms:
        return np.zeros((len(block), 0))
    return passes.expand(block, Design.unshifted(len(terms), terms=Terms(terms)), check=False)


class FoldSpan:
    """Stands in for a fold's dense columns, under any L2 penalty that is even in these `units`."""

    def __init__(self, dense: Array, shift: Array, units: Array) -> None:
        self._dense, self._shift, self._units = dense, shift, units
        stretches = (slice(first, first + _COLUMNS_AT_ONCE) for first in range(0, len(shift), _COLUMNS_AT_ONCE))
        self._span = RowSpan(np.sum([products((dense[:, own] - shift[own]) / units[own]) for own in stretches], axis=0))

    def reduced(self, problem: Problem, train: Block, terms: tuple[Term, ...]) -> Problem:
        l2, dense = problem.penalty.l2, np.hstack([self._span.features, added_values(train, terms)])
        strengths = np.r_[0, np.full(len(train), l2[1] / self._units[0] ** 2), l2[1 + len(self._shift) :]]
        source = MemorySource.of(replace(train, dense=dense))
        design = Design.unshifted(dense.shape[1], problem.design.sparse)
        return replace(problem, source=source, design=design, penalty=Penalty(strengths))

    def restored(self, weights: Array) -> Array:
        """From the weights of a reduced problem to those of the whole."""
        mixes = self._span.mixes(weights[:, 1 : 1 + len(self._dense)])
        plain = (mixed(self._dense, mixes) - np.outer(mixes.sum(axis=1), self._shift)) / self._units**2
        return np.hstack([weights[:, :1], plain, weights[:, 1 + len(self._dense) :]])
