"""An interior-point method, for: minimise the mean of a loss with one kink + sum(l2 * w**2) / 2 + sum(l1 * |w|).

It serves tables that fit in cache, where a whole solve in one loop costs less than one step of smoothing does. Each L1
term is one more row with a kink. The duality gap proves the optimum.
"""

import numpy as np

from steepest.native import Kernel, Kinks, inner, times
from steepest.objective import Problem, aligned
from steepest.solvers.result import Outcome, Solution

_SOLVE = Kernel("interior.solve")
_MOST_CELLS, _MOST_WIDTH = 1 << 19, 420
_MOST_STEPS = 80  # it takes about twenty
_GAP, _AGREED = 1e-10, 1e-8  # of the objective: what is left to gain, and how well a pass over the rows must confirm it


def suits(problem: Problem) -> bool:
    width, rows = problem.design.width, problem.source.shape.rows
    is_plain = problem.loss.has_one_kink and not problem.loss.scale and problem.penalty.bounds is None
    return is_plain and not problem.prior and width <= _MOST_WIDTH and rows * width <= _MOST_CELLS


def solve(problem: Problem, limit: int = _MOST_STEPS, gap: float = _GAP, enough: float = 0.0) -> Solution | None:
    """To within this share of the optimum, or until the objective is low `enough`.

    None where it cannot prove its answer, as with collinear columns or an exact fit.
    """
    (block, columns), penalty, first = problem.written_out, problem.penalty, 1 - problem.intercept
    count, size = len(block), problem.design.width - first
    held = np.zeros(0, np.int64) if penalty.l1 is None else np.flatnonzero(penalty.l1[first:])
    span, shares = (count + len(held) + 7) & -8 | 8, block.row_weights / problem.total_weight
    table, state, slopes = aligned(size + 4, span), aligned(14, span), np.empty((2, span))
    table[:size, :count] = columns[first:]
    points, slopes[0, :count], slopes[1, :count] = problem.loss.kink(block.y.astype(np.float64))
    centre = inner(shares, points) * problem.intercept
    slopes[:, :count] *= shares
    state[1, :count] = points - centre
    spread = inner(shares, np.abs(state[1, :count]))
    # Rows of zeros fill the last vector. An L1 term's row is scaled to have slopes like the others'.
    slopes[:, count:] = 1 / count
    if len(held):
        table[held, count + np.arange(len(held))] = penalty.corners[0][first + held] * count
    state[0] = np.maximum(-state[1], 0) + spread
    state[1] += state[0]
    state[2] = state[3] = slopes.sum(axis=0) / 2
    x, values = np.zeros(problem.design.width), np.empty(_MOST_STEPS + 1)
    model, room = Kinks(table, size, span, slopes, penalty.l2[first:]), np.empty((size + 24) * (size + 12))
    if not (steps := int(_SOLVE(model, state, x[first:], gap, enough, values, min(limit, _MOST_STEPS), room))):
        return None
    if len(held):  # a weight is at its kink if its slope is farther from both ends than the weight is from zero
        own = state[:4, count : count + len(held)]
        x[first + held] *= (own[0] + own[1]) / values[steps] > own[2:].min(axis=0) * count
    x[0] += centre
    if not (value := problem.at(x).value) <= values[steps] * (1 + _AGREED):
        return None
    means = times(columns, shares)
    moments = np.array([means, np.maximum(times(columns * columns, shares) - means**2, 0)])
    return Solution.of(problem, x, Outcome.of(True), [*values[:steps], value], "interior point", moments=moments)
