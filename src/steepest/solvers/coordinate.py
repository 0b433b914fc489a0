"""L1 penalties and sign constraints: coordinate descent on the Hessian, finished exactly on the support."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest.kernels.block import Array
from steepest.kernels.design import Design
from steepest.kernels.factor import Factor, inner, times
from steepest.kernels.native import Kernel
from steepest.kernels.passes import Products
from steepest.kernels.terms import Terms
from steepest.solvers.curvature import DAMPING, hessian
from steepest.solvers.newton import Tolerance, label_unit, line_search, steepest_slope
from steepest.solvers.problem import NO_PRODUCTS, Problem, require_finite

_DESCEND = Kernel("coordinate.descend")
_ALL_AT_ONCE = 160  # with at most this many unknowns, there is no working set to choose
WORKING_LIMIT = 2000


class Quadratic(NamedTuple):
    """A quadratic with this Hessian, plus sum(ridge * x**2) / 2 and a corner at zero with these slopes."""

    hessian: Array
    ridge: Array
    below: Array
    above: Array

    def minimise(self, x: Array, gradient: Array, enough: float, exact: bool = True) -> bool:
        """Move `x`, and the Hessian's `gradient` there, until at most `enough` is left to gain, if that can be."""
        stalls = 0
        for _ in range(200):
            sweeps = 10 if exact else 8 + int(np.count_nonzero(x)) // 16
            gain = _DESCEND(self.hessian, len(x), gradient, x, self.ridge, self.below, self.above, enough, sweeps)
            # Coordinate steps crawl along correlated columns, so a small gain alone proves little.
            if gain <= enough and not exact:
                return True
            gained, whole = self._solve_support(x, gradient)
            # Among tied features, rounding alone can keep the weights moving.
            stalls += gain + gained <= 1e4 * enough and exact
            if (whole and max(gain, gained) <= enough) or stalls > 2:
                return True
        return False

    def _solve_support(self, x: Array, gradient: Array) -> tuple[float, bool]:
        """A Newton step on the non-zero unknowns, within their signs: its gain, and whether all stayed."""
        cornered = self.below + self.above > 0
        free = np.flatnonzero((x != 0) | ~cornered)
        own, rows = x[free], self.hessian[free]
        matrix = rows.take(free, axis=1)
        diagonal = np.einsum("ii->i", matrix)
        diagonal += DAMPING * diagonal + self.ridge[free]
        corner = np.where(own > 0, self.above[free], np.where(own < 0, -self.below[free], 0.0))
        slope = gradient[free] + self.ridge[free] * own + corner
        stops = _walk(Factor(matrix, 0.0), own, slope, cornered[free])
        # Rounding builds up along the walk, so look at a few of its stops rather than trust the last.
        stops = [stops[-1], *(stops[(1 << power) - 1] for power in range((len(stops) - 1).bit_length()))]
        gains = [-inner(new - own, slope + 0.5 * times(matrix, new - own)) for new in stops]
        if not max(gains) > 0:
            return 0.0, True
        x[free] = stops[int(np.nanargmax(gains))]
        gradient += times(rows.T, x[free] - own)
        return max(gains), len(stops) == 1


def _walk(factor: Factor, x: Array, slope: Array, cornered: Array) -> list[Array]:
    """Head for the optimum. Each unknown that reaches zero on the way stays there, and the rest turn anew."""
    step, stops = -factor.solve(slope), []
    held = np.empty((len(x), len(x)))  # the inverse's columns for the held unknowns, orthonormal under it
    for count in range(len(x) + 1):
        crossing = np.flatnonzero(cornered & ((x + step) * x < 0))
        if not len(crossing):
            break
        reach = -x[crossing] / step[crossing]
        first, length = crossing[reach.argmin()], reach.min()
        x, step = x + length * step, (1 - length) * step
        x[crossing[reach == length]] = 0
        stops.append(x)
        turn = factor.solve(np.arange(len(x)) == first) - times(held[:count].T, held[:count, first])
        if not turn[first] > 0:
            return stops
        held[count] = turn / math.sqrt(turn[first])
        step -= turn * (step[first] / turn[first])
        step[cornered & (x == 0)] = 0
    return [*stops, x + step]


class ProximalNewton:
    """A stepper: each step solves the penalised quadratic model on the features that could be non-zero."""

    def __init__(self, problem: Problem, x: Array, tolerance: Tolerance, floor: Array | float = 0.0) -> None:
        self.problem, self.tolerance, self.floor = problem, tolerance, floor + np.zeros(len(x))
        outputs = problem.loss.outputs
        self.whole = Products.full(problem.design, problem.fits_scale * 1, outputs * (outputs + 1) // 2)
        self.products = self.whole if problem.count <= _ALL_AT_ONCE or problem.summarised else NO_PRODUCTS
        self.point = problem.at(x, self.products)
        require_finite(self.point.value, self.point.gradient)
        self.x, self.loss = x, self.point.value
        self.converged, self.too_wide, self.rounds = False, False, 0
        self.solved: Array | None = None  # for a quadratic loss: features whose exact optimum this is

    def _working_set(self) -> tuple[Array, bool] | None:
        """The intercept, the support and the features that pull hardest; and whether none is left out.

        None means that the last set's optimum is the optimum.
        """
        problem, x = self.problem, self.point.x
        pull = np.abs(problem.weights_of(steepest_slope(problem, self.point))).max(axis=0)
        held = (problem.weights_of(x) != 0).any(axis=0)
        held[0] = True
        wanted, count = held | (pull > 0), int(held.sum())
        if self.solved is not None and self.solved[wanted].all():
            return None
        # Features that nearly pull hard enough come too: they are the ones that would cost another round.
        gradient, below, above = (problem.weights_of(a) for a in (self.point.gradient, *problem.slopes))
        urge = np.maximum(-gradient / (above + 1e-300), gradient / (below + 1e-300)).max(axis=0)
        urge[held] = np.inf
        limit, needed = WORKING_LIMIT // problem.loss.outputs, int(wanted.sum())
        room = min(max(5 * count // 2, 200), needed + 20 + needed // 8, limit, len(urge))
        self.too_wide = needed > limit and count > 0.8 * limit
        return np.sort(np.argpartition(-urge, room - 1)[:room]), needed <= room

    def _hessian_on(self, features: Array) -> Array:
        problem, design = self.problem, self.problem.design
        dense, scattered = features[1:][features[1:] <= design.dense], features[features > design.dense]
        terms = Terms.of_columns(dense - 1) if design.terms is None else Terms(design.terms.terms[j - 1] for j in dense)
        kept = np.concatenate([[0], dense, np.arange(1 + design.dense, design.width)])
        narrow = Design(design.shift[dense - 1], design.scattered, terms if design.dense else None)
        head = 1 + len(dense) + problem.fits_scale
        slots = np.full(design.scattered, -1)
        slots[scattered - 1 - design.dense] = head + np.arange(len(scattered))
        products = self.whole._replace(head=head + len(scattered), slots=slots if len(scattered) else None)
        part = replace(problem, design=narrow, l2=problem.l2[kept], l1=None)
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
            if problem.loss.name == "squared":
                self.solved = np.isin(np.arange(problem.design.width), features)
        require_finite(matrix.trace())
        spread = np.sqrt(matrix.diagonal() / max(matrix[0, 0], 1e-300))
        direction = np.zeros(len(point.x))
        best, exactly = self._target(matrix, unknowns, complete)
        direction[unknowns] = best - point.x[unknowns]
        target = point.x + direction
        slope = inner(point.gradient, direction) + problem.l1_penalty(target) - problem.l1_penalty(point.x)
        if exactly and problem.summarised:  # the model is the objective itself
            self.x, self.loss, self.converged = target, problem.at(target).value, True
            return True
        size = np.abs(direction[unknowns] * spread).max()
        close = size <= 10 * self.tolerance.weights * label_unit(problem, point.value) and -slope < 1e-9 * point.value
        if exactly and (close or -slope <= max(2 * self.tolerance.gain, 1e-16 * point.value)):
            self.x, self.loss, self.converged = target, point.value + min(slope, 0) / 2, True
            return True
        found = line_search(problem, point, direction, slope, self.products) if slope < 0 else None
        if found is None:
            self.converged = complete and -slope <= 1e-9 * point.value
            return True
        self.point = found[0]
        self.x, self.loss = self.point.x, self.point.value
        self.solved = self.solved if found[1] == 1 and exactly else None
        return False

    def _target(self, matrix: Array, unknowns: Array, complete: bool) -> tuple[Array, bool]:
        """The model's optimum, and whether it is exact. While features are still missing, a rough one will do."""
        problem, point = self.problem, self.point
        diagonal = np.einsum("ii->i", matrix)
        diagonal += self.floor[unknowns]
        if not problem.intercept:
            fixed = (unknowns < problem.count) & (unknowns % problem.design.width == 0)
            matrix[fixed] = matrix[:, fixed] = 0
        x, ridge = point.x[unknowns], problem.ridge[unknowns]
        quadratic = Quadratic(matrix, ridge, problem.slopes[0][unknowns], problem.slopes[1][unknowns])
        self.rounds += 1
        exact = complete or self.rounds > 6
        enough = (1e-17 if exact else 1e-5) * point.value
        return x, quadratic.minimise(x, point.gradient[unknowns] - ridge * x, enough, exact) and complete
