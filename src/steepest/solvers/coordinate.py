"""Proximal Newton, for: minimise the mean of a smooth loss + sum(l2 * w**2) / 2 + sum(l1 * |w|), within bounds.

Each step minimises the quadratic model on a working set of features.
"""

from dataclasses import replace

import numpy as np

from steepest.data import Design, Terms
from steepest.native import Array, inner
from steepest.objective import NO_PRODUCTS, Penalty, Problem, Products, require_finite
from steepest.solvers.newton import NEAR, ROUNDING, first_point, is_exact, label_unit, line_search, relaxed, worth
from steepest.solvers.preconditioner import hessian
from steepest.solvers.quadratic import ONCE, Quadratic
from steepest.solvers.result import TINY, Tolerance

_ALL_AT_ONCE = 160  # with at most this many unknowns, there is no working set to choose
WORKING_LIMIT = 2000  # unknowns, past which the working set's Hessian costs more than OWL-QN's passes
_EXACT, _ROUGH = 1e-17, 1e-5  # of the objective: what a step may leave of its model's gain, with all features or not


class ProximalNewton:
    """A stepper: each step solves the penalised quadratic model on the features that could be non-zero."""

    def __init__(self, problem: Problem, x: Array, tolerance: Tolerance, floor: Array | float = 0.0) -> None:
        self.problem, self.tolerance, self.floor = problem, tolerance, floor
        outputs = problem.loss.outputs
        self.whole = Products.full(problem.design, problem.fits_scale * 1, outputs * (outputs + 1) // 2)
        self.products = self.whole if problem.count <= _ALL_AT_ONCE or problem.gram else NO_PRODUCTS
        self.point = first_point(problem, x, self.products)
        self.x, self.loss, self.first = self.point.x, self.point.value, self.point.value
        self.converged, self.too_wide, self.rounds = False, False, 0
        self.solved: Array | None = None  # for a quadratic loss: features whose exact optimum this is

    def _working_set(self) -> tuple[Array, bool] | None:
        """The intercept, the support and the features that pull hardest; and whether none is left out.

        None means that the last set's optimum is the optimum.
        """
        problem, x = self.problem, self.point.x
        pull = np.abs(problem.weights_of(problem.x_penalty.subgradient(x, self.point.gradient))).max(axis=0)
        held = (problem.weights_of(x) != 0).any(axis=0)
        held[0] = True
        wanted, count = held | (pull > 0), int(held.sum())
        if self.solved is not None and self.solved[wanted].all():
            return None
        # Features that nearly pull hard enough come too: they are the ones that would cost another round.
        urge = problem.penalty.urge(problem.weights_of(self.point.gradient)).max(axis=0)
        urge[held] = np.inf
        limit, needed = WORKING_LIMIT // problem.loss.outputs, int(wanted.sum())
        room = min(max(5 * count // 2, 200), needed + 20 + needed // 8, limit, len(urge))
        self.too_wide = needed > limit and count > 0.8 * limit
        return np.sort(np.argpartition(-urge, room - 1)[:room]), needed <= room

    def _hessian_on(self, features: Array) -> Array:
        problem, design = self.problem, self.problem.design
        dense, sparse = features[1:][features[1:] <= design.dense], features[features > design.dense]
        terms = Terms.of_columns(dense - 1) if design.terms is None else Terms(design.terms.terms[j - 1] for j in dense)
        kept = np.concatenate([[0], dense, np.arange(1 + design.dense, design.width)])
        narrow = Design(design.shift[dense - 1], design.sparse, terms if design.dense else None)
        head = 1 + len(dense) + problem.fits_scale
        slots = np.full(design.sparse, -1)
        slots[sparse - 1 - design.dense] = head + np.arange(len(sparse))
        products = self.whole._replace(head=head + len(sparse), slots=slots if len(sparse) else None)
        part = replace(problem, design=narrow, penalty=Penalty.none(len(kept)), prior=None)
        x = np.append(problem.weights_of(self.x)[:, kept], self.x[problem.count :])
        return hessian(part, part.at(x, products))

    def step(self) -> bool:
        problem, point = self.problem, self.point
        unknowns, complete = np.arange(len(point.x)), True
        if self.products is self.whole:
            matrix = hessian(problem, point)
        else:
            chosen = self._working_set()
            if chosen is None or self.too_wide:
                self.converged = chosen is None
                return True
            features, complete = chosen
            unknowns = np.append(problem.weights_of(unknowns)[:, features], unknowns[problem.count :])
            matrix = self._hessian_on(features)
            if problem.prior:
                matrix += problem.prior.hessian(point.x, unknowns) / problem.total_weight
            if problem.loss.is_quadratic:
                self.solved = np.isin(np.arange(problem.design.width), features)
        require_finite(matrix.trace())
        spread = np.sqrt(matrix.diagonal() / max(matrix[0, 0], TINY))
        direction = np.zeros(len(point.x))
        best, exactly = self._target(matrix, unknowns, complete)
        direction[unknowns] = best - point.x[unknowns]
        target = (penalty := problem.x_penalty).clip(point.x + direction)
        slope = inner(point.gradient, direction) + penalty.l1_value(target) - penalty.l1_value(point.x)
        if exactly and problem.gram:  # the model is the objective itself
            self.x, self.loss, self.converged = target, problem.at(target).value, True
            return True
        size, value = np.abs(direction[unknowns] * spread).max(), worth(problem, point.value, self.first)
        close = size <= 10 * self.tolerance.weights * label_unit(problem, value) and -slope < NEAR * value
        close |= is_exact(problem, point.value, self.rounds)
        if exactly and (close or -slope <= max(2 * self.tolerance.gain, ROUNDING * value)):
            self.x, self.loss, self.converged = target, point.value + min(slope, 0) / 2, True
            return True
        found = line_search(problem, point, direction, slope, self.products) if slope < 0 else None
        if found is None:
            self.converged = complete and -slope <= NEAR * value
            return True
        self.point, self.floor = found[0], relaxed(self.floor, direction, slope, found[1])
        self.x, self.loss = self.point.x, self.point.value
        self.solved = self.solved if found[1] == 1 and exactly else None
        return False

    def _target(self, matrix: Array, unknowns: Array, complete: bool) -> tuple[Array, bool]:
        """The model's optimum, and whether it is exact. While features are still missing, a rough one will do."""
        problem, point = self.problem, self.point
        diagonal = np.einsum("ii->i", matrix)
        diagonal += self.floor[unknowns] if isinstance(self.floor, np.ndarray) else self.floor
        if not problem.intercept:
            fixed = (unknowns < problem.count) & (unknowns % problem.design.width == 0)
            matrix[fixed] = matrix[:, fixed] = 0
        x, penalty = point.x[unknowns], problem.x_penalty
        quadratic = Quadratic(matrix, penalty.take(unknowns) if len(x) < len(point.x) else penalty)
        self.rounds += 1
        exact = complete or self.rounds > 6
        enough = (_EXACT if exact else _ROUGH) * worth(problem, point.value, self.first)
        found, _, settled = quadratic.path(x, point.gradient[unknowns] - quadratic.penalty.l2 * x, ONCE, enough, exact)
        return found[0], settled and complete
