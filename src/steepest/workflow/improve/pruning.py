"""The few terms that come nearest to a larger model's predictions: forward selection, and then backward.

Those predictions hold far less noise than the labels do, so the choice among like terms is a steady one.
"""

from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np

from steepest.data import Term, fall, ramp
from steepest.linear import FOLD_DEPENDENT
from steepest.native import Array, Cholesky
from steepest.solvers import TINY
from steepest.workflow.improve.axes import Axis
from steepest.workflow.improve.fitting import FoldFit, Learner, newton_sums
from steepest.workflow.improve.growth import greedy
from steepest.workflow.improve.smoothing import spline

WIDE_RAMP_AXES = 20
_PIECES = 6  # between any two ends of which a wide ramp may run
_MOST_PLAIN = 400  # dense features, and as many sparse ones, that are candidates beyond those asked for
_NEGLIGIBLE = 1e-6  # of the predictions' variance


def wide_ramps(axes: Sequence[Axis]) -> list[Term]:
    """One of these can stand in for a whole curve."""
    found: list[Term] = []
    for axis in (axis for axis in axes if axis.is_curved and not axis.is_clock):
        pieces = [factor for (factor,) in spline(axis, _PIECES)]
        knots = [*(factor.low for factor in pieces), pieces[-1].high]
        found += [
            ((fall if low == knots[0] else ramp)(axis.place[1], low, high),) for low, high in combinations(knots, 2)
        ]
    return found


def pruned(learner: Learner, fit: FoldFit, further: Sequence[Term], most: int) -> FoldFit:
    """With at most so many weights that may be other than zero, for the fit's own features or `further` terms."""
    assert fit.weights is not None
    terms, train, plain = tuple(dict.fromkeys([*fit.terms, *further])), fit.fold.train, len(learner.plain)
    moves = np.abs(fit.weights).max(axis=0)
    dense = np.argsort(-moves[1 : 1 + plain] * learner.sizes["standard"], kind="stable")[: most + _MOST_PLAIN]
    sparse = np.argsort(-moves[1 + fit.design.dense :] * np.sqrt(learner.presence), kind="stable")[: most + _MOST_PLAIN]
    derivatives = learner.derivatives(fit)
    derivatives[:, 1:] = -derivatives[:, :1] * fit.decisions(train)
    hessian, sides = newton_sums(train, learner.narrowed(dense, terms), derivatives, sparse)
    places = np.r_[dense, plain : plain + len(terms), plain + len(terms) + sparse]
    shared = hessian[1:, :1] / np.sqrt(hessian[0, 0])
    pulls, signs = sides[:, 1:] - sides[:, :1] / np.sqrt(hessian[0, 0]) * shared.T, learner.signs(terms)[places]
    whole = float(
        (np.square(derivatives[:, 1:]) / derivatives[:, :1]).sum() - np.square(sides[:, 0]).sum() / hessian[0, 0]
    )
    picks = np.array(
        greedy(hessian[1:, 1:], shared, pulls, min(2 * most, len(places)), max(_NEGLIGIBLE * whole, TINY), signs),
        np.intp,
    )
    matrix = hessian[1:, 1:][np.ix_(picks, picks)] - shared[picks] * shared[picks].T
    kept = np.zeros(plain + len(terms) + fit.design.sparse, bool)
    kept[places[picks[_backward(matrix, pulls[:, picks], signs[picks], most)]]] = True
    added = slice(plain, plain + len(terms))
    terms = tuple(compress(terms, kept[added]))
    kept = np.r_[kept[:plain], np.ones(len(terms), bool), kept[added.stop :]]
    return FoldFit(fit.fold, terms, learner.design_with(terms), kept=kept)


def _backward(matrix: Array, pulls: Array, signs: Array, most: int) -> Array:
    """Which are left once those of the wrong sign, and then those that are missed least, have gone."""
    left = np.ones(len(matrix), bool)
    factor = Cholesky(matrix, FOLD_DEPENDENT) if len(matrix) else None
    inverse, weights = (factor.solve(np.eye(len(matrix))), factor.solve(pulls)) if factor else (matrix, pulls)
    while left.any():
        costs = np.square(weights).sum(axis=0) / np.maximum(inverse.diagonal(), TINY)
        costs = np.where(left, np.where(weights[0] * signs < 0, -costs, costs), np.inf)
        if costs[worst := costs.argmin()] > 0 and left.sum() <= most:
            break
        step = inverse[worst] / max(inverse[worst, worst], TINY)
        inverse, weights = inverse - np.outer(inverse[worst], step), weights - np.outer(weights[:, worst], step)
        left[worst] = False
    return left
