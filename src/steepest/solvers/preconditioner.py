"""Preconditioners for Newton's method: the Hessian, or as much of it as is affordable, as something to solve with.

Up to `HEAD_LIMIT` unknowns it is a Cholesky factor. Past that, the levels of the largest category, whose own block is
diagonal, are eliminated by a Schur complement, and other sparse features get their diagonal alone. A softmax starts
from one covariance for all its classes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from steepest.data import Block, Design
from steepest.native import DAMPING, Array, Cholesky, Kernel, inner, times
from steepest.objective import Point, Problem, Products, passes, require_finite
from steepest.solvers.result import TINY

HEAD_LIMIT = 3000  # the most unknowns in a matrix that is factored
_TAIL_FROM = 96  # a category with this many levels is cheaper to eliminate than to factor
_TAIL_CELLS = 1 << 24
_SINGULAR = 1e-9  # of a column's diagonal: if the others leave less, look for exact collinearity afterwards
_ALIKE, _FAINTEST = 3, 1e-3  # the ratio of curvatures that share a factor, and the least share that gets its own
_FLATTEST = 1e-12  # of a feature's mean curvature over the classes
_PRECONDITION = Kernel("vectors.precondition")
LEAST_VARIANCE = 1e-14  # of a feature's mean square: what subtracting its squared mean may have lost


class HessianPlan(NamedTuple):
    """Which sums to take, whether they make the whole Hessian, and their cost in gradient passes."""

    products: Products
    whole: bool
    cost: float


def diagonal_plan(problem: Problem) -> HessianPlan:
    return HessianPlan(Products(moments=True, hessians=problem.loss.outputs), False, 0.7)


def richest_plan(problem: Problem) -> HessianPlan:
    design, shape, outputs = problem.design, problem.source.shape, problem.loss.outputs
    dense = 1 + design.dense + problem.fits_scale
    largest = max(shape.levels, default=0)
    if problem.count <= HEAD_LIMIT and (outputs > 1 or largest < _TAIL_FROM or problem.prior):
        products = Products.full(design, problem.fits_scale * 1, outputs * (outputs + 1) // 2)
        return HessianPlan(products, True, _cost(problem, products, problem.count**3))
    if dense > HEAD_LIMIT or outputs * dense**2 > _TAIL_CELLS or not (design.dense or shape.levels):
        return diagonal_plan(problem)
    # Small categories join the dense terms in the head, and the largest one is the tail.
    slots, head, tail = np.full(design.sparse, -1), dense, 0
    starts, order = np.cumsum([0, *shape.levels]), np.argsort(shape.levels, kind="stable")
    for category in order:
        count = shape.levels[category]
        if category == order[-1] and count >= _TAIL_FROM and outputs * count * head <= _TAIL_CELLS:
            tail = count
        elif head + count > max(dense, HEAD_LIMIT // 3) or outputs * largest * (head + count) > _TAIL_CELLS:
            continue
        slots[starts[category] : starts[category] + count] = np.arange(head, head + count)
        head += 0 if tail else count
    left_out = bool((slots < 0).any())
    linked = slots if (slots >= 0).any() else None
    products = Products(head, tail, linked, left_out or tail > 0, outputs, problem.fits_scale)
    cost = _cost(problem, products, outputs * head**2 * (head + 3 * tail))
    return HessianPlan(products, outputs == 1 and not (left_out or problem.prior), cost)


def _cost(problem: Problem, products: Products, factoring: float) -> float:
    """From rough timings, in the time that reading one number takes."""
    if problem.gram:
        return 0.0
    shape, dense, outputs = problem.source.shape, problem.design.dense, problem.loss.outputs
    entries = shape.entries / max(shape.rows, 1)
    gradient = shape.rows * (dense * (1 + outputs / 8) + (3 * entries + 5) * outputs) + 200_000
    linked = entries if products.slots is not None else 0
    sums = shape.rows * products.hessians * (dense * (dense + 12) / 55 + linked * (10 + dense / 2 + 3 * linked))
    return (sums + factoring / 30) / gradient


@cache
def _pair_places(outputs: int) -> Array:
    """Which of softmax's Hessians belongs to each two classes."""
    places = np.diag(np.arange(outputs))
    first, second = np.triu_indices(outputs, 1)
    places[first, second] = places[second, first] = outputs + np.arange(len(first))
    return places


def hessian(problem: Problem, point: Point) -> Array:
    """The mean loss's Hessian, from sums that have a head only: output by output, then Huber's scale."""
    head, outputs = point.sums.head, problem.loss.outputs
    size = head.shape[1]
    if outputs > 1:
        head = head[_pair_places(outputs)].transpose(0, 2, 1, 3)
    matrix: Array = head.reshape(outputs * size, -1) / problem.total_weight
    if problem.fits_scale:
        place = size - 1 if point.products.slots is None else size - 1 - int((point.products.slots >= 0).sum())
        order = np.r_[:place, place + 1 : size, place]
        signs = np.append(np.ones(size - 1), -1 / point.x[-1])
        matrix = matrix[np.ix_(order, order)] * np.outer(signs, signs)
    return matrix + problem.prior.hessian(point.x) / problem.total_weight if problem.prior else matrix


class Preconditioner:
    """Solves with an approximate Hessian. `means` and `variances` describe the features that it saw."""

    means: Array
    variances: Array
    nearly_singular = False

    def solve(self, gradient: Array) -> Array:
        raise NotImplementedError

    def _note(self, factor: Cholesky, fixed: int) -> None:
        dependent = factor.size - int(np.count_nonzero(factor.inverses))
        self.nearly_singular |= factor.smallest_share < _SINGULAR or dependent > fixed

    def _describe(self, sums: Array, squares: Array) -> None:
        require_finite(squares)
        total = max(sums[0], TINY)
        self.means = sums / total
        self.variances = np.maximum(squares / total - self.means**2, LEAST_VARIANCE * self.means**2)


def preconditioner_at(problem: Problem, point: Point, floor: Array | float = 0.0) -> Preconditioner:
    """`floor` is added to the diagonal of the unknowns, for losses that are flat on most rows."""
    products, outputs = point.products, problem.loss.outputs
    if products.head and not products.moments and products.hessians == outputs * (outputs + 1) // 2:
        return CholeskyPreconditioner(problem, point, floor)
    if outputs > 1 and not products.head:
        return SharedCovariance(problem, point, floor)
    return SchurComplement(problem, point, floor)


class CholeskyPreconditioner(Preconditioner):
    def __init__(self, problem: Problem, point: Point, floor: Array | float) -> None:
        matrix, width = hessian(problem, point), problem.design.width
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        self._describe(matrix[0, :width], diagonal[:width])
        diagonal *= 1 + DAMPING
        diagonal += problem.x_penalty.l2 + floor
        if not problem.intercept:
            diagonal[: problem.count : width] = 0
        elif problem.loss.outputs > 1 and not problem.prior:
            # Raising every class's intercept alike changes nothing; this pins that direction.
            matrix[::width, ::width] += diagonal[0]
        self._factor = Cholesky(matrix, 0.0)
        self._note(self._factor, 0 if problem.intercept else problem.loss.outputs)

    def solve(self, gradient: Array) -> Array:
        return self._factor.solve(gradient)


class SchurComplement(Preconditioner):
    """For each output apart: the head exactly, the tail by elimination, and the rest by their variances."""

    def __init__(self, problem: Problem, point: Point, floor: Array | float) -> None:
        self._problem, products, width = problem, point.products, problem.design.width
        unknowns = len(point.x) // problem.loss.outputs
        floor = floor + problem.prior.diagonal / problem.total_weight if problem.prior else floor
        self._extra = (problem.x_penalty.l2 + floor).reshape(-1, unknowns)
        dense = 1 + problem.design.dense
        head = np.arange(dense if products.head else 1)
        if products.labels:
            head = np.append(head, width)
        tail = head[:0]
        if products.slots is not None:
            linked = np.flatnonzero(products.slots >= 0)
            linked = dense + linked[np.argsort(products.slots[linked])]
            head, tail = np.split(np.concatenate([head, linked]), [products.head])
        self._head, self._tail = head, tail
        self._rest = np.ones(unknowns, bool)
        self._rest[head] = self._rest[tail] = False
        self._parts = [self._prepare(point, output) for output in range(problem.loss.outputs)]

    def _prepare(self, point: Point, output: int) -> tuple[Cholesky, Array, Array, Array, Array]:
        problem, sums, extra = self._problem, point.sums, self._extra[output]
        total = problem.total_weight
        if sums.moments is not None:
            first, second = sums.moments[output] / total
        else:
            first, second = np.zeros((2, len(extra)))
            first[self._head], second[self._head] = (sums.head[output, 0] / total, sums.head[output].diagonal() / total)
        self._describe(first[: problem.design.width], second[: problem.design.width])
        matrix = sums.head[output] / total if sums.head is not None else np.array([[first[0]]])
        cross = sums.tail[output] / total if len(self._tail) else np.zeros((0, len(matrix)))
        if point.products.labels:
            signs = np.where(self._head == problem.design.width, -1 / point.x[-1], 1.0)
            matrix, cross = matrix * np.outer(signs, signs), cross * signs
        diagonal = np.einsum("ii->i", matrix)
        diagonal += DAMPING * diagonal + extra[self._head]
        levels = inverted(second[self._tail] * (1 + DAMPING) + extra[self._tail])
        if len(cross):
            rows = Block(len(cross), cross, weights=levels)
            matrix -= passes.products_of(rows, Design.of(rows))[1:, 1:]
        diagonal[0] *= problem.intercept
        factor = Cholesky(matrix, 0.0)
        self._note(factor, not problem.intercept)
        means, spreads = np.zeros((2, len(extra)))
        means[: len(self.means)] = self.means * problem.intercept
        spreads[: len(self.means)] = (self.variances * first[0]) if problem.intercept else second[: len(self.means)]
        if problem.fits_scale and self._rest[-1]:
            spreads[-1] = 1 / point.x[-1]
        return factor, cross, levels, means * self._rest, inverted(spreads + extra) * self._rest

    def solve(self, gradient: Array) -> Array:
        gradients = gradient.reshape(len(self._parts), -1)
        steps = np.empty_like(gradients)
        for step, own, (factor, cross, levels, means, rest) in zip(steps, gradients, self._parts, strict=True):
            # The rest move as if centred, which the intercept makes up for.
            np.multiply(own - means * own[0], rest, out=step)
            made_up = inner(means, step)
            pulls = own[self._tail] * levels
            head = factor.solve(own[self._head] - times(cross.T, pulls))
            step[self._head], step[self._tail] = head, pulls - levels * times(cross, head)
            step[0] -= made_up
        if len(steps) > 1 and self._problem.penalty.is_smooth:
            steps -= steps.mean(axis=0)  # softmax's optimum has weights that sum to zero over the classes
        return steps.ravel()


class SharedCovariance(Preconditioner):
    """For a softmax. Each class has its own means, and its own variances of the sparse features.

    The dense terms' block is their one covariance times the class's curvature, as in a Kronecker product. Classes of
    about the same curvature share a factor.
    """

    def __init__(self, problem: Problem, point: Point, floor: Array | float) -> None:
        self._problem, moments, total = problem, point.sums.moments, problem.total_weight
        self._describe(*moments.sum(axis=0))
        floor = floor + problem.prior.diagonal / total if problem.prior else floor
        floors = problem.weights_of(floor) if isinstance(floor, np.ndarray) else np.full(len(moments), floor)
        l2 = problem.penalty.l2
        curvatures = np.maximum(moments[:, 0, 0] / total, TINY)
        usual = (self.variances + self.means**2 * (not problem.intercept)) * curvatures.mean()
        self._units = inverted(np.sqrt(usual + (extra := l2 + np.mean(floors, axis=0))))
        self._units[0] *= problem.intercept
        self._means, self._inverses = np.empty((2, len(moments), len(l2)), np.float32)
        for output, ((sums, squares), curvature) in enumerate(zip(moments, curvatures, strict=True)):
            means = sums * (problem.intercept / (curvature * total))
            means[0] = 0
            spreads = np.maximum(squares - means * sums, LEAST_VARIANCE * squares) / total + l2 + floors[output]
            self._means[output] = means * self._units
            self._inverses[output] = 1 / np.maximum(spreads * self._units**2, _FLATTEST)
        self._groups: list[tuple[Array, Cholesky]] = []
        self._dense = dense = slice(1, 1 + problem.design.dense)
        if problem.penalty.is_smooth and 1 < problem.design.dense <= HEAD_LIMIT:
            self._inverses[:, dense] = 0
            levels = np.round(np.log(np.maximum(curvatures / curvatures.max(), _FAINTEST)) / np.log(_ALIKE))
            for level in np.unique(levels):
                group = np.flatnonzero(levels == level)
                matrix = problem.covariance * (curvature := np.exp(np.log(curvatures[group]).mean()))
                diagonal = np.einsum("ii->i", matrix)
                # The sample may have missed all that varies in a column.
                np.maximum(diagonal, curvature * self.variances[dense] / 2, out=diagonal)
                diagonal += DAMPING * diagonal + extra[dense]
                self._groups.append((group, Cholesky(matrix, 0.0)))
                self._note(self._groups[-1][1], 0)

    def solve(self, gradient: Array) -> Array:
        gradients, dense = self._problem.weights_of(gradient), self._dense
        steps = np.empty(gradients.shape)
        _PRECONDITION(gradient, self._means, self._inverses, self._units, *steps.shape, steps)
        for group, factor in self._groups:
            means = self._means[group, dense] * inverted(self._units[dense])
            steps[group, dense] = own = factor.solve(gradients[group, dense] - means * gradients[group, :1])
            steps[group, 0] -= np.einsum("ij,ij->i", means, own)
        if self._problem.penalty.is_smooth:
            steps -= steps.mean(axis=0)  # softmax's optimum has weights that sum to zero over the classes
        return steps.ravel()


def inverted(values: Array) -> Array:
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values > TINY))
