"""The optimum of any loss plus any penalty: the choice of method, and of the weights among equally good ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from steepest.data import CSR, Block
from steepest.native import Array, Cholesky
from steepest.objective import Gram, Problem, passes
from steepest.solvers import collinear, dual, dual_ascent, interior
from steepest.solvers.collinear import DEPENDENT
from steepest.solvers.preconditioner import HEAD_LIMIT
from steepest.solvers.result import STEP_LIMIT, Solution, Tolerance, Watch
from steepest.solvers.smooth import descend, hessian_floor, initialise
from steepest.solvers.smoothing import smoothing_continuation, widened_start, with_scale

_FLAT_FLOOR = 1e-10  # curvature that keeps the Hessian of a patchy loss invertible where no row gives it any
_CONFIRMED = 1e-6  # of the objective: how well the rows must agree with a fit in their span
_WIDE = 50_000  # sparse columns from which the weights, not the rows, can be the cost of a step
_EVERY_ROW = 1e-12  # how near to one the shares of a category's levels must add up if every row has a level


@np.errstate(all="ignore")
def solve(
    problem: Problem, start: Array | None, tolerance: Tolerance, limit: int = STEP_LIMIT, watch: Watch | None = None
) -> Solution:
    stalled = dual_ascent.solve(problem, tolerance, limit) if not watch and dual_ascent.is_best(problem) else None
    if stalled and (stalled.converged or len(stalled.history.loss) > limit):
        return stalled
    if watch is None and (spanned := dual.in_row_span(problem, start)) is not None:
        # Rounding in the rows' products can leave something to do, so this is only the start.
        start = spanned[2]((small := solve(spanned[0], spanned[1], tolerance, limit)).x)
        # Where Newton's method has no good Hessian, it could not improve on a start that the rows confirm.
        if problem.loss.is_patchy and small.converged and problem.at(start).value <= small.loss * (1 + _CONFIRMED):
            return Solution.of(problem, start, small.outcome, small.history.loss.tolist(), small.solver)
    if watch is None and interior.suits(problem) and (found := interior.solve(problem, limit)):
        return found
    start = stalled.x if start is None and stalled else start
    if problem.loss.smoothness == "kinked" and not problem.loss.scale:
        return smoothing_continuation(problem, start, tolerance, limit, watch)
    if problem.fits_scale:
        return with_scale(problem, start, tolerance, limit, watch)
    floor = hessian_floor(problem, _FLAT_FLOOR) if problem.loss.is_patchy else 0.0
    if problem.loss.is_robust and not problem.loss.scale:
        start = widened_start(problem, start, floor)
    x, preconditioner = initialise(problem, start, floor)
    return descend(problem, x, tolerance, limit, preconditioner, floor, watch)


def identified(problem: Problem, solution: Solution) -> Solution:
    """Of weights that predict alike, those that the normal equation would give, and for a softmax centred ones."""
    if not solution.singular and problem.loss.outputs == 1:
        return solution
    weights, groups, is_smooth = solution.weights.copy(), [], problem.penalty.is_smooth
    if solution.singular and is_smooth and len(null := _null_vectors(problem)):
        if len(set(problem.penalty.l2[1:][null[:, 1:].any(axis=0)])) == 1:
            weights += collinear.least_norm_step(weights, null, problem.design)
        groups = collinear.groups(null)
    if problem.loss.outputs > 1:
        weights -= weights.mean(axis=0) * is_smooth
        weights[:, 0] -= problem.design.moved(weights, 0.0)[:, 0].mean()
    return replace(solution, weights=weights, collinear=groups)


def _null_vectors(problem: Problem) -> Array:
    design, source = problem.design, problem.source
    if design.width <= HEAD_LIMIT and source.shape.rows >= design.width // 4:
        gram = Gram.of(source, design, passes.NO_LABELS)
        gram.high[0, 0] *= problem.intercept
        null = collinear.null_of_factor(Cholesky(gram.high, DEPENDENT), gram.high, gram.data_noise())
        null = null[0 if problem.intercept else 1 :]
        return null if len(null) and collinear.holds_on_rows(null, gram, source, design) else null[:0]
    # Too wide to search. Each category's levels add up to the intercept, if every row has one.
    levels = source.shape.levels * problem.intercept
    null, shares = np.zeros((len(levels), design.width)), problem.moments()[0]
    for vector, own in zip(null, design.level_places(levels), strict=True):
        if abs(shares[own].sum() - 1) < _EVERY_ROW:
            vector[0], vector[own] = -1, shares[own] > 0
    return null


def on_used_columns(
    problem: Problem, start: Array | None, run: Callable[[Problem, Array | None], Solution]
) -> Solution:
    """`run(problem, start)` without the sparse columns that no row uses, which hashing makes by the million."""
    shape, design = problem.source.shape, problem.design
    width = shape.sparse_width - sum(shape.levels)
    if width < _WIDE or shape.entries > 5 * width:
        return run(problem, start)
    used = problem.source.reduce(lambda block: np.bincount(cast(CSR, block.csr).columns, minlength=width)) > 0
    if not 0 < used.mean() < 0.5:
        return run(problem, start)
    kept = np.flatnonzero(np.concatenate([np.ones(design.width - width, bool), used]))
    rows = problem.source.map(partial(_renumbered, places=np.cumsum(used, dtype=np.int32) - 1)).keep()
    narrow = replace(design, sparse=len(kept) - 1 - design.dense)
    start = None if start is None else np.append(problem.weights_of(start)[:, kept], start[problem.count :])
    found = run(Problem(rows, narrow, problem.loss, problem.penalty.take(kept), problem.intercept), start)

    def widened(values: Array) -> Array:
        wide = np.zeros((len(values), design.width))
        wide[:, kept] = values
        return wide

    return replace(
        found,
        design=design,
        weights=widened(found.weights),
        moments=None if found.moments is None else widened(found.moments),
        collinear=[(kept[np.add(group, 1)] - 1).tolist() for group in found.collinear],
        history=replace(found.history, weights=None),
    )


def _renumbered(block: Block, places: Array) -> Block:
    assert block.csr is not None
    return replace(block, csr=block.csr._replace(columns=places[block.csr.columns], width=int(places[-1]) + 1))
