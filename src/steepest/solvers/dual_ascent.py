"""Dual coordinate ascent, for: minimise the mean of a hinge or a squared hinge + sum(l2 * w**2) / 2.

The weights are a sum of the rows, each times its dual variable, and a step sets one row's to its best value (Hsieh and
others, 2008). It needs no rate, and the duality gap says what is left to gain. The intercept has no penalty, so the
duals must balance, which the method of multipliers sees to.
"""

import math
from dataclasses import replace

import numpy as np

from steepest.data import CSR, Block, Design, MemorySource
from steepest.native import Array, Kernel, Margins, inner
from steepest.objective import Problem, passes, require_finite
from steepest.solvers.result import CONVERGED, TINY, Outcome, Solution, Tolerance, iterate

_EPOCHS, _SQUARES = Kernel("margins.epochs"), Kernel("margins.squares")
_WIDE = 1000  # sparse features, from which it is faster than Newton's method
_MOST_ENTRIES = 1 << 27  # of a copy of the rows
_FOR_INTERCEPT = 0.01  # of a row's squares: as much as the intercept adds to them
_GAP = 3e-7  # of the objective, at the optimum
_FINEST = 1e-12  # the least that a tighter tolerance can make it
_DRIFT = 300  # times its latest moves, and at most a margin
_PATIENCE = 50  # steps
_LEAST_WORK = 100_000  # entries in a step, beside which Python's part of it is small


def suits(problem: Problem) -> bool:
    shape, penalty = problem.source.shape, problem.penalty
    if not problem.loss.hinge_power or problem.loss.scale or problem.prior or type(problem.source) is not MemorySource:
        return False
    is_affordable = shape.rows * problem.design.dense + shape.entries <= _MOST_ENTRIES
    return is_affordable and penalty.is_smooth and bool(penalty.l2[1:].all()) and problem.design.width > 1


def is_best(problem: Problem) -> bool:
    """Whether it suits, and the Hessian that other methods want is too dear."""
    design, rows = problem.design, problem.source.shape.rows
    is_wide = design.width > max(2 * rows, _WIDE / 2) and problem.loss.has_one_kink
    return (is_wide or design.sparse > _WIDE) and suits(problem)


def _as_sparse(block: Block, design: Design) -> CSR:
    """Every feature after the one, shifted."""
    if block.csr and not design.dense and not block.codes:
        return block.csr
    count, dense = len(block), passes.written_out(block, replace(design, sparse=0))
    places = np.tile(np.arange(design.dense, dtype=np.int32), count)
    if not design.sparse:
        return CSR(np.arange(count + 1) * design.dense, places, dense.ravel(), design.dense)
    rows, features, values = passes.sparse_entries(block)
    order = np.argsort(rows := np.append(np.repeat(np.arange(count), design.dense), rows), kind="stable")
    columns = np.append(places, features + design.dense).astype(np.int32)[order]
    return CSR(
        rows[order].searchsorted(np.arange(count + 1)), columns, np.append(dense, values)[order], design.width - 1
    )


class DualAscent:
    """A stepper whose step costs about an epoch: it goes round the rows that are still in doubt."""

    def __init__(self, problem: Problem, seed: int | None, least_work: int = 0) -> None:
        self.problem, self.seed, l2 = problem, seed, problem.penalty.l2
        self.block = block = problem.source.sample(problem.source.shape.rows)
        sparse, self.units = _as_sparse(block, problem.design), np.sqrt(np.append(1, l2[1] / l2[1:]))
        # In these units the penalty is the same for every feature.
        values = sparse.values if (self.units == 1).all() else sparse.values * self.units[1:][sparse.columns]
        _SQUARES(sparse.starts, values, len(block), squares := np.empty(len(block)))
        require_finite(squares)
        self.shares, self.is_squared = block.row_weights / problem.total_weight, problem.loss.hinge_power == 2
        for_intercept = max(_FOR_INTERCEPT * inner(self.shares, squares), l2[1]) / l2[1] * problem.intercept
        self.signs, self.rows = problem.loss.signs(block.y), np.zeros((len(block), 4))
        own = 0.5 / (self.shares + TINY) if self.is_squared else self.shares
        curvatures = squares / l2[1] + for_intercept + (own if self.is_squared else TINY)
        self.rows[:, 0], self.rows[:, 1], self.rows[:, 2] = self.signs, 1 / curvatures, own
        self.model = Margins(
            sparse.starts, sparse.columns, values, self.rows, self.is_squared, 1 / l2[1], for_intercept
        )
        self.x, self.moving, self.imbalance = np.zeros(len(l2)), np.zeros(len(l2)), np.zeros(1)
        self.loss, self.least, self.gaps = 1.0, 0.0, list[float]()
        self.doubted, self.intercepts = np.flatnonzero(self.shares), [1.0]
        self.budget = len(block) * max(least_work // (len(values) + 10 * len(block)), 1)

    def step(self) -> bool:
        seed = -1 if self.seed is None else (self.seed + 1000003 * len(self.gaps)) % (1 << 62)
        _EPOCHS(self.model, self.moving, self.doubted, len(self.doubted), seed, self.budget, self.imbalance)
        x, duals = self.moving * self.units, self.rows[:, 3].copy()
        shortfalls = 1 - self.signs * passes.predict(self.block, self.problem.design, x[None])[:, 0]
        losses, ridge = np.maximum(shortfalls, 0), self.problem.penalty.value(x)
        value = inner(self.shares, losses * losses if self.is_squared else losses) + ridge
        dual = duals.sum() - ridge - (inner(duals * duals, self.rows[:, 2]) / 2 if self.is_squared else 0.0)
        # Unbalanced duals bound the objective only at this intercept, so allow for how far it may still move.
        imbalance, self.intercepts = float(self.imbalance[0]) * self.problem.intercept, [*self.intercepts[-3:], x[0]]
        drift = min(_DRIFT * (max(self.intercepts) - min(self.intercepts)), 1.0)
        self.least = max(self.least, dual - imbalance * x[0] - abs(imbalance) * drift)
        if value < self.loss:
            self.x, self.loss = x, value
        self.gaps.append(max(self.loss - self.least, 0.0) / self.loss)
        pressed = np.where(duals == 0, -shortfalls, 0.0 if self.is_squared else shortfalls * (duals == self.shares))
        moves = np.abs(shortfalls - duals * self.rows[:, 2] * self.is_squared)[pressed <= 0]
        # A row that is pressed against a bound by more than the others are out of place is left alone for a step.
        reach = math.sqrt(inner(moves, moves) / max(len(moves), 1))
        self.doubted = np.flatnonzero((pressed <= reach) & (self.shares > 0))
        return False

    def crawls(self) -> bool:
        """Whether the last two thirds of the steps have not halved the gap, or too many have gone by."""
        steps = len(self.gaps)
        return steps > _PATIENCE and (self.gaps[-1] > self.gaps[steps // 3] / 2 or steps > 16 * _PATIENCE)


def solve(problem: Problem, tolerance: Tolerance, limit: int) -> Solution:
    """It gives up where it crawls, which columns of very different sizes or a faint penalty make it do."""
    ascent = DualAscent(problem, 0, _LEAST_WORK)
    share = max(min(tolerance.weights or _GAP, _GAP), _FINEST)

    def is_done(x: Array, steps: int, loss: float) -> bool:
        return bool(steps) and (ascent.gaps[-1] <= max(share, tolerance.gain / loss) or ascent.crawls())

    losses = iterate(ascent, limit, is_done)
    converged = ascent.gaps[-1] <= max(CONVERGED / 2, tolerance.gain / ascent.loss)
    return Solution.of(problem, ascent.x, Outcome.of(converged), losses, "dual ascent")
