"""Exactly collinear features: naming them, and picking the least-norm weights among equal fits."""

import math

import numpy as np

from steepest.data import Block, Design, Source
from steepest.native import Array, Cholesky, double_double, inner
from steepest.objective import EPSILON, Gram, passes

DEPENDENT = 1e-12  # of a column's sum of squares: if earlier columns leave no more, floats cannot tell it from a mix
_NEGLIGIBLE = 1e-20  # of a null vector's squared length: a feature with a smaller part in it has none
_UNSEEN = 1e-12  # of the labels' sum of squares: what a choice among equal fits may add to the errors'
_NOTHING = 1e-26  # of its features' sums of squares: what double rounding leaves of a null vector's predictions


def null_vectors(dependent: Array, regressions: Array, squares: Array, noise: Array) -> Array:
    """Weights that predict nothing, from each dependent feature's regression on the others.

    Entries that are only rounding become zero. On a column of tiny values they would be large numbers,
    and the least-norm fit would chase them.
    """
    null = -regressions
    null[np.arange(len(dependent)), dependent] = 1
    parts = null**2 * squares
    rounding = np.maximum(_NEGLIGIBLE * parts.sum(axis=1), 100 * (null**2 * noise).sum(axis=1))
    negligible = parts <= rounding[:, None]
    negligible[:, 0] = negligible[np.arange(len(dependent)), dependent] = False
    null[negligible] = 0
    return null


def null_of_factor(factor: Cholesky, matrix: Array, noise: Array) -> Array:
    dependent, size = factor.dependent, factor.size
    regressions = factor.solve(matrix[dependent, :size])
    return null_vectors(dependent, regressions, matrix.diagonal()[:size], noise[:size])


def holds_on_rows(null: Array, gram: Gram, source: Source[Block], design: Design) -> bool:
    """Whether these weights really predict nothing. A Gram matrix in floats shows only half the digits."""
    squares, noise = gram.high.diagonal()[: gram.width], gram.data_noise()[: gram.width]
    allowed = (null**2 * (_NOTHING * squares + noise)).sum(axis=1)
    if not (null**2 * squares).any():
        return True
    # One irregular mix of them stands for all.
    mix = (1.5 + np.cos(np.arange(len(null)) ** 2.0)) / np.sqrt(np.where(allowed > 0, allowed, 1))
    weights = np.einsum("i,ij->j", mix, null)[None]
    squared = source.reduce(lambda block: inner(passes.predict(block, design, weights)[:, 0] ** 2, block.row_weights))
    return squared <= 6 * len(null)


def least_norm_step(weights: Array, null: Array, design: Design) -> Array:
    """The move along the null vectors that leaves the smallest coefficients in the data's units."""
    directions = design.in_data_units(null)[:, 1:]
    involved = directions.any(axis=0)
    lengths = np.sqrt((directions**2).sum(axis=1))
    moving = lengths > 0
    if not moving.any():
        return np.zeros_like(weights)
    basis = directions[moving][:, involved] / lengths[moving, None]
    amounts = np.linalg.lstsq(basis.T, design.in_data_units(weights)[:, 1:][:, involved].T)[0]
    return np.asarray(-np.einsum("ik,ij->kj", amounts / lengths[moving, None], null[moving]))


def spoils_fit(steps: Array, gram: Gram) -> Array:
    """For each target, whether its step changes the predictions after all.

    High powers of a skewed column depend on one another only to within rounding, which a long step magnifies.
    """
    width, squares = gram.width, gram.high.diagonal()
    allowed, sizes = _UNSEEN * squares[width:], (np.abs(steps) @ np.sqrt(squares[:width])) ** 2
    spoils = (_NEGLIGIBLE * width * sizes > allowed) & (gram.low is not None)
    for target in np.flatnonzero(spoils):
        step, pulls = steps[target], (np.zeros(width), np.zeros(width))
        for place in np.flatnonzero(step):
            row = gram.high[place, :width], gram.pair[1][place, :width]
            pulls = double_double.add(pulls, double_double.multiply(row, (step[place], 0.0)))
        moved = math.fsum(np.concatenate(double_double.multiply(pulls, (step, 0.0))))
        spoils[target] = moved + EPSILON**2 * sizes[target] > allowed[target]
    return np.asarray(spoils)


def groups(null: Array) -> list[list[int]]:
    """Sets of features, counted from 0, that depend on one another. A lone one is constant."""
    found: list[set[int]] = []
    for vector in null:
        group = set(np.flatnonzero(vector[1:]).tolist())
        touching = [other for other in found if other & group]
        found = [other for other in found if not other & group] + [group.union(*touching)]
    return sorted(sorted(group) for group in found if group)
