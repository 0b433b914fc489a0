"""What a solver is asked to minimise, and its value and derivatives at a point."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Design, Source, label_totals
from steepest.native import Array, Kernel, times
from steepest.objective import passes
from steepest.objective.gram import Gram
from steepest.objective.losses import Loss
from steepest.objective.moments import Moments
from steepest.objective.passes import Products, Sums
from steepest.objective.penalty import Penalty
from steepest.objective.prior import Prior

NO_PRODUCTS = Products()
_ROWS_PER_TERM = 8  # in a sample whose covariance preconditions nearly as well as all the rows' does
_PENALISE = Kernel("vectors.penalise")


class Point(NamedTuple):
    """The objective at `x`: the outputs' weights end to end, then Huber's scale if it is being fitted."""

    x: Array
    value: float
    gradient: Array  # of all but the L1 penalty
    sums: Sums  # over the rows, not yet divided by their weight
    products: Products


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the weighted mean loss over a source's rows, plus the penalty on each output's weights."""

    source: Source[Block]
    design: Design
    loss: Loss
    penalty: Penalty
    intercept: bool = True
    gram: Gram | None = None  # of a squared loss with one target: with it, evaluating needs no pass over the rows
    prior: Prior | None = None  # the summed loss of earlier rows, which is added to that of these
    offset: float = 0.0  # added to an objective that could be negative, which solvers take none to be

    @cached_property
    def total_weight(self) -> float:
        return self.gram.weight if self.gram else self.source.shape.weight

    @cached_property
    def fits_scale(self) -> bool:
        return self.loss.has_scale and not self.loss.scale

    @cached_property
    def count(self) -> int:
        """Of the weights."""
        return self.loss.outputs * self.design.width

    @cached_property
    def may_run_away(self) -> bool:
        """Whether some rows could leave it with no optimum."""
        return bool(self.loss.separation) and not self.penalty.shrinks

    def per_unknown(self, per_feature: Array) -> Array:
        return np.concatenate([per_feature] * self.loss.outputs + [np.zeros(self.fits_scale * 1, per_feature.dtype)])

    @cached_property
    def x_penalty(self) -> Penalty:
        """On each unknown. Huber's scale goes as free as the intercept."""
        if self.loss.outputs == 1 and not self.fits_scale:
            return self.penalty
        return self.penalty.take(self.per_unknown(np.arange(self.design.width)))

    def weights_of(self, x: Array) -> Array:
        return x[: self.count].reshape(self.loss.outputs, -1)

    def loss_at(self, x: Array) -> Loss:
        return replace(self.loss, scale=float(x[-1])) if self.fits_scale else self.loss

    @staticmethod
    def featureless(source: Source[Block], loss: Loss) -> "Problem":
        """That of the best constant."""
        return Problem(source.map(Block.without_features), Design.unshifted(0), loss, Penalty.none(1))

    def at_scale(self, scale: float) -> "Problem":
        """With Huber's scale fixed, or a kink smoothed over this width."""
        return replace(self, loss=replace(self.loss, scale=scale))

    def unpenalised(self, **changes: Any) -> "Problem":
        return replace(self, penalty=Penalty.none(self.design.width), prior=None, **changes)

    def at(self, x: Array, products: Products = NO_PRODUCTS) -> Point:
        """One pass over the rows."""
        if self.gram:
            sums, products = self.gram.sums_at(x), self._all_products
        else:
            design, loss, weights = self.design, self.loss_at(x), self.weights_of(x)
            sums = self.source.reduce(lambda block: passes.evaluate(block, design, loss, weights, products))
        gradient = sums.gradient.ravel()
        if self.fits_scale:
            # The loss is homogeneous in the residual and the scale, so one derivative gives the other.
            gradient = np.append(gradient, (sums.value - sums.gradient_dot_residual[0]) / x[-1])
        earlier, earlier_gradient = self.prior.at(x) if self.prior else (0.0, None)
        gradient = gradient if earlier_gradient is None else gradient + earlier_gradient
        gradient, sums.gradient, l2 = gradient if gradient.flags.writeable else gradient.copy(), None, self.penalty.l2
        if not len(l2) * self.loss.outputs == self.count <= len(x):
            raise TypeError("the unknowns do not match the penalty")
        ridge = _PENALISE(gradient, np.ascontiguousarray(x), l2, self.loss.outputs, len(l2), self.total_weight)
        gradient[self.count :] /= self.total_weight
        if not self.intercept:
            self.weights_of(gradient)[:, 0] = 0
        value = (sums.value + earlier) / self.total_weight + ridge
        value += 0.0 if self.penalty.l1 is None else self.x_penalty.l1_value(x)
        return Point(x, value + self.offset, gradient, sums, products)

    @cached_property
    def _all_products(self) -> Products:
        return Products.full(self.design)

    def values(self, block: Block, xs: Array) -> Array:
        """The objective at each of several points of one output, if the block is all the rows."""
        labels = block.y if self.loss.event < 0 else block.y == self.loss.event
        raw = passes.predict(block, self.design, xs, check=False)
        values = times(self.loss.at(raw, labels.astype(np.float64))[0].T, block.row_weights) / self.total_weight
        if self.penalty.shrinks:
            values += times(xs * xs, self.penalty.l2) / 2 + times(np.abs(xs), self.penalty.corners[0])
        return values

    def duality_gap(self, x: Array) -> float:
        """For a squared loss."""
        point, penalty = self.at(x), self.penalty
        return penalty.duality_gap(x, point.gradient - penalty.l2 * x, point.value - penalty.value(x))

    @cached_property
    def written_out(self) -> tuple[Block, Array]:
        """For a small table: the rows that count, and each of their features as a column, the one's first."""
        block = self.source.sample(self.source.shape.rows).counted()
        columns = np.ones((self.design.width, len(block)))
        columns[1:] = passes.written_out(block, self.design).T
        return block, columns

    @cached_property
    def covariance(self) -> Array:
        """Of the dense terms, from enough of the rows to precondition with."""
        rows = self.source.thinned(_ROWS_PER_TERM * self.design.dense + 1000, run=4)
        sums = rows.reduce(partial(passes.products_of, design=replace(self.design, sparse=0)))
        means = sums[0, 1:] / (total := max(sums[0, 0], 1e-300)) * self.intercept
        return np.asarray(sums[1:, 1:] / total - np.outer(means, means))

    @cached_property
    def label_means(self) -> Array:
        """The weighted mean of each target or, for classes, each one's share."""
        if self.gram:
            return np.asarray(self.gram.means + self.gram.origins)[self.gram.width :]
        classes = self.loss.outputs if self.loss.outputs > 1 else 0
        return label_totals(self.source, classes, self.loss.event) / self.total_weight

    def moments(self) -> Array:
        """Each shifted feature's weighted mean and variance, the one's first: (2, width)."""
        if self.gram:
            return np.array([self.gram.means, np.maximum(self.gram.covariance().diagonal(), 0)])[:, :-1]
        found = Moments.of(self.source, self.design)
        return np.column_stack([[1.0, 0.0], [found.offsets, found.variances]])

    def constant(self) -> Array:
        """Weights that predict one sensible value for every row."""
        weights = np.zeros((self.loss.outputs, self.design.width))
        if self.intercept:
            weights[:, 0] = self.loss.link.forward(self.label_means)
        return weights.ravel()

    @cached_property
    def at_constant(self) -> float:
        """The objective there, from the labels alone. For a likelihood, no constant does better."""
        if self.gram or self.prior:
            return self.at(self.constant()).value
        return Problem.featureless(self.source, self.loss).at(self.weights_of(self.constant())[:, 0].copy()).value
