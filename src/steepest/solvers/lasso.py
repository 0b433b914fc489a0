"""The lasso and the elastic net on a wide table in memory, under one penalty or along a path of them.

A working set holds the features that could be non-zero, as a copy of their columns. Several penalties are solved on it
at a time, and one pass over the table then checks that no other feature wants in (the KKT conditions). A weak penalty
is reached through stronger ones, which keeps the set small.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from steepest import objective, pool
from steepest.data import Design, MemorySource
from steepest.native import Array, Kernel, inner, times
from steepest.objective import Penalty, Problem, copy_columns, passes, require_finite
from steepest.solvers import dual
from steepest.solvers.newton import worth
from steepest.solvers.preconditioner import inverted
from steepest.solvers.quadratic import ONCE, Optima, Quadratic
from steepest.solvers.result import TINY

_CENTRE = Kernel("columns.centre")
_SHARED_FROM = 1 << 18  # cells that one thread copies at a time
_TALL, _MOST_ROWS = 3, 10_000  # rows for each feature and in all, past which copying columns does not pay
_FEW_CELLS = 1 << 16  # whose columns are used as they are, which keeps more digits than their products do
_WRITTEN_OUT = 1 << 21  # cells up to which sparse features and terms are first made plain columns
_STRIDE, _ROUGH_STRIDE = 0.6, 0.4  # the share of a penalty that one round may fall to, on a path and on the way to one
_NEARLY = 0.9  # of the pull that frees a weight: a feature that is foreseen to have as much joins the set
_GROWTH, _SPARE = 2, 150  # the set may be so many times the support, and so many more
_FULL = 0.92  # of the set: a support as large has surely left features out
_FEW, _MOST_ROUGH = 0.1, 8  # rough rounds end once less than this share of the set wants in, or after so many
_SLACK = 1e-9  # of the pull that frees a weight: what rounding may add
_SMALL = 400  # features in a set on which a Newton step costs little beside the sweeps
_SINGLE_RANGE = 1e50  # of the squares of columns that float32 holds to all its digits
_ROUGH = 1e-5  # of the objective: what a round on the way may leave to gain


class Accuracy(NamedTuple):
    """The share of the objective that a solve may leave to gain, on a small working set and on a large one."""

    small: float
    large: float
    confirmed: bool  # whether a Newton step must agree, on a small one


# Folds differ from one another by far more than a search leaves.
EXACT, SEARCH = Accuracy(1e-16, 1e-13, True), Accuracy(1e-12, 3e-8, False)


class Stretch(NamedTuple):
    """Optima under neighbouring penalties."""

    x: Array  # a row for each
    converged: bool
    gaps: Sequence[Callable[[], float]]  # what gives each one's duality gap


def from_products(
    products: Array, sides: Array, penalty: Penalty, factors: Array, intercept: bool, start: Array | None,
    share: float, exact: bool = False,
) -> tuple[Array, bool]:  # fmt: skip
    """The optima under the penalty times each factor, from a normal equation, and whether they were all reached.

    Each may leave a `share` of what the best single feature gains.
    """
    # Coordinate steps would crawl along the intercept, so it is eliminated.
    total = max(products[0, 0], TINY)
    means, label_mean = products[0, 1:] * (intercept / total), sides[0] * (intercept / total)
    hessian = (products[1:, 1:] - means[:, None] * means * total) * (2 / total)
    pulls = (sides[1:] - means * (label_mean * total)) * (2 / total)
    x = np.zeros(len(pulls)) if start is None else start[1:]
    most = (pulls * pulls * inverted(hessian.diagonal())).max(initial=0)
    quadratic = Quadratic(hessian, penalty.take(slice(1, None)))
    found, _, settled = quadratic.path(x, times(hessian, x) - pulls, factors, share * most, exact)
    return np.concatenate([label_mean - times(found, means)[:, None], found], axis=1), settled


def suits(problem: Problem) -> bool:
    """Whether it is a lasso or an elastic net that `LassoPath` is the best way to."""
    design, l1, source = problem.design, problem.penalty.l1, problem.source
    if l1 is None or not problem.loss.is_quadratic or problem.loss.event >= 0 or problem.gram or problem.prior:
        return False
    is_plain = (design.terms is None and not design.sparse) or source.shape.rows * design.width <= _WRITTEN_OUT
    is_wide = source.shape.rows <= min(_TALL * (design.width - 1), _MOST_ROWS)
    is_wide |= source.shape.rows * design.width <= _FEW_CELLS
    return is_plain and is_wide and isinstance(source, MemorySource) and bool(l1[1:].all())


class _WorkingSet:
    """Features as columns that are centred and weighted, so that the loss is half the squared norm of the residuals."""

    def __init__(self, problem: Problem, is_for_search: bool) -> None:
        self.is_for_search = is_for_search
        self.blocks, self.design = [block for block in problem.source if len(block)], problem.design
        if self.design.sparse or self.design.terms is not None:
            self.blocks = [passes.densified(block, self.design) for block in self.blocks]
            self.design = Design(self.design.origins)
        shares = np.concatenate([block.row_weights for block in self.blocks]) / problem.total_weight
        labels = np.concatenate([block.y.ravel() for block in self.blocks], dtype=np.float64)
        self.centring, self.roots = shares * problem.intercept, np.sqrt(2 * shares)
        self.spans = [slice(*ends) for ends in pairwise(accumulate(map(len, self.blocks), initial=0))]
        self.label_mean = inner(self.centring, labels)
        self.labels = (labels - self.label_mean) * self.roots
        # Only the part of these that is in use takes memory.
        width, self.features = problem.design.width - 1, np.zeros(0, np.int64)
        self._columns, self._rounded = np.empty((width, len(labels))), np.empty((width, len(labels)), np.float32)
        self._means, self._squares = np.empty((2, width))

    def hold(self, wanted: Array, replacing: bool) -> None:
        """Take in the features of this mask. With `replacing`, they first take the places of unwanted ones."""
        missing, before = wanted.copy(), len(self.features)
        missing[self.features] = False
        if not len(new := np.flatnonzero(missing)):
            return
        places = np.flatnonzero(~wanted[self.features])[: len(new) * replacing]
        places = np.append(places, np.arange(before, size := before + len(new) - len(places)))
        self.features, rows = np.resize(self.features, size), len(self.labels)
        self.features[places] = new

        def fill(own: Array) -> None:
            for block, span in zip(self.blocks, self.spans, strict=True):
                copy_columns(block, self.design, self.features[own], self._columns, own, span.start)
            kept = self._columns, self._rounded, self._means, self._squares
            _CENTRE(*kept, own, len(own), rows, self.centring, self.roots)

        shares = np.array_split(places, 1 + len(new) * rows // _SHARED_FROM)
        pool.run_all(lambda index: fill(shares[index]), len(shares))

    def residuals(self, weights: Array) -> Array:
        mixed = dual.mixed(self._columns[: len(weights)], weights[None])[0] if len(weights) else 0.0
        return np.asarray(mixed - self.labels)

    def optima(
        self, penalty: Penalty, x: Array, gradient: Array, residuals: Array, factors: Array, enough: float, exact: bool
    ) -> Optima:
        """From a point of all the features. The states are residuals."""
        features, size = self.features, len(self.features)
        columns, squares, penalty = self._columns[:size], self._squares[:size], penalty.take(features)
        asked = factors, enough, exact, size if size < _SPARE else int(_FULL * size)
        require_finite(squares)
        # The columns' products make sweeps shorter, if the columns are long and enough sweeps pay for them.
        if 0 < 2 * size < len(residuals) and (len(factors) > 1 or (exact and columns.size > _FEW_CELLS)):
            found = Quadratic(np.array(dual.products(columns)), penalty).path(x[features], gradient[features], *asked)
            return found._replace(states=dual.mixed(columns, found.x) - self.labels)
        rounds = not exact and size and np.abs(np.log(squares[squares > 0])).max(initial=0) < np.log(_SINGLE_RANGE)
        quadratic = Quadratic(
            columns, penalty, squares, self._rounded[:size] if rounds else None, self.is_for_search and size > _SMALL
        )
        return quadratic.path(x[features], residuals, *asked)

    def gradients(self, residuals: Array) -> Array:
        """For each row of residuals, of every feature."""
        weighted, parts = residuals * self.roots, zip(self.blocks, self.spans, strict=True)
        found: Array = reduce(np.add, (objective.pulls(block, self.design, weighted[:, span]) for block, span in parts))
        require_finite(found)
        return found

    def spread_out(self, weights: Array) -> Array:
        """Rows of weights on the set as the problem's unknowns."""
        x = np.zeros((len(weights), self.design.width))
        x[:, 0], x[:, 1 + self.features] = self.label_mean - times(weights, self._means[: weights.shape[1]]), weights
        return x


class LassoPath:
    """A stepper through the problem's penalty times each of some falling factors.

    `found` has the last step's optima.
    """

    def __init__(self, problem: Problem, x: Array, factors: Array = ONCE, accuracy: Accuracy = EXACT) -> None:
        self.problem, self.left, self.accuracy = problem, factors, accuracy
        self.penalty, self.set = problem.penalty.take(slice(1, None)), _WorkingSet(problem, not accuracy.confirmed)
        self.converged, self.is_retry, self.is_near, self.settled = False, False, False, True
        self.first, self.tries = inner(self.set.labels, self.set.labels) / 2, 0
        self.level: float
        self.set.hold(x[1:] != 0, False)
        residuals = self.set.residuals(weights := x[1 + self.set.features])
        self._move(weights, residuals, self.set.gradients(residuals[None])[0], factors[0])
        if not len(weights):
            self.level = max(float(self.penalty.urge(self.gradient).max()), self.level)
        self.earlier = 2 * self.level + 1, self.gradient
        self.foreseen = np.zeros(len(self.gradient))  # each feature's urge, where a round that failed has shown it

    def _move(self, weights: Array, residuals: Array, gradient: Array, level: float) -> None:
        """To weights that are about the optimum under the penalty times `level`."""
        self.x, self.residuals, self.gradient = self.set.spread_out(weights[None])[0], residuals, gradient
        self.level, self.error = level, inner(residuals, residuals) / 2
        self.loss = self.error + self.left[-1] * self.problem.penalty.value(self.x)

    def _gap(self, x: Array, residuals: Array, gradient: Array, factor: float) -> float:
        return self.penalty.times(factor).duality_gap(x[1:], gradient, inner(residuals, residuals) / 2)

    def _choose(self, factor: float) -> None:
        """Each gradient is taken to go on changing in step with the penalty."""
        level, gradient = self.earlier
        reach = min((self.level - factor) / (level - self.level), 3.0) if level > self.level else 0.0
        urge = self.penalty.urge(self.gradient + reach * (self.gradient - gradient)) / factor
        urge = np.maximum(self.foreseen, np.maximum(urge, self.penalty.urge(self.gradient) / self.level))
        urge[used := self.x[1:] != 0] = np.inf
        most = _GROWTH * int(np.count_nonzero(used)) + _SPARE
        if self.is_retry:
            urge[self.set.features], most = np.inf, max(most, len(self.set.features) * 5 // 4)
        wanted = ~(urge <= _NEARLY)
        if np.count_nonzero(wanted) > most:
            wanted[np.argpartition(-urge, most)[most:]] = False
        self.set.hold(wanted, not self.is_retry)

    def step(self) -> bool:
        held, target = self.set, self.left[0]
        is_rough = target < _ROUGH_STRIDE * self.level and self.error > EXACT.small * self.first
        factors = self.left[self.left >= min(_STRIDE * self.level, target)]
        factors = np.array([_ROUGH_STRIDE * self.level]) if is_rough else factors
        self._choose(factors[-1] + TINY)
        is_large = len(held.features) > _SMALL
        # While many features are still coming in, digits would be wasted.
        is_rough |= is_large and len(self.left) == 1 and not (self.is_near or self.is_retry)
        exact = self.accuracy.confirmed and not is_rough and not is_large
        share = _ROUGH if is_rough else self.accuracy.large if is_large else self.accuracy.small
        enough = share * worth(self.problem, self.error + self.level * self.problem.penalty.value(self.x), self.first)
        weights, residuals, settled = held.optima(
            self.penalty, self.x[1:], self.gradient, self.residuals, factors, enough, exact
        )
        gradients = held.gradients(residuals)
        urges = self.penalty.urge(gradients) / (factors[: len(weights), None] + TINY)
        urges[:, held.features] = 0
        done = 0 if is_rough else int(np.logical_and.accumulate(urges.max(axis=1) <= 1 + _SLACK).sum())
        self.tries += factors[0] == target
        is_short = np.count_nonzero(urges[-1] > 1) >= _FEW * len(held.features)
        self.is_near = factors[0] == target and (not is_short or self.tries > _MOST_ROUGH)
        self.is_retry, self.foreseen = not done and not is_rough, urges[done:].max(axis=0, initial=0)
        if factors[last := min(done, len(weights) - 1)] < self.level:
            self.earlier = self.level, self.gradient
        self._move(weights[last], residuals[last], gradients[last], factors[last])
        found, self.left = held.spread_out(weights[:done]), self.left[done:]
        gaps = [partial(self._gap, *own) for own in zip(found, residuals, gradients, factors, strict=False)]
        self.found = Stretch(found, settled, gaps)
        self.settled &= settled or not done
        self.converged = self.settled and not len(self.left)
        return not len(self.left)
