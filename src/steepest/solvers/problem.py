"""What a solver is asked for, and what it gives back."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.errors import NotFiniteError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.factor import inner
from steepest.kernels.losses import Loss
from steepest.kernels.passes import Products, Sums
from steepest.solvers.loop import History, Outcome
from steepest.sources.source import Source

NO_PRODUCTS = Products()


class Point(NamedTuple):
    """The objective at `x`: the outputs' weights end to end, then Huber's scale if it is being fitted."""

    x: Array
    value: float
    gradient: Array  # of all but the L1 penalty
    sums: Sums  # over the rows, not yet divided by their weight
    products: Products


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the weighted mean loss + sum(l2 * w**2) / 2 + sum(l1 * |w|) over a source's rows."""

    source: Source[Block]
    design: Design
    loss: Loss
    l2: Array  # per weight of one output; zero for the intercept
    l1: Array | None = None
    intercept: bool = True
    positive: bool = False
    summarised: ClassVar[bool] = False  # whether evaluating needs no pass over the rows

    @cached_property
    def total_weight(self) -> float:
        return self.source.shape.weight

    @cached_property
    def fits_scale(self) -> bool:
        """Huber's scale is an unknown unless the loss brings one."""
        return self.loss.name == "huber" and not self.loss.scale

    @cached_property
    def count(self) -> int:
        return self.loss.outputs * self.design.width

    @cached_property
    def kinked(self) -> bool:
        """Whether the penalty has a corner at zero."""
        return self.l1 is not None or self.positive

    @cached_property
    def penalised(self) -> bool:
        return self.l1 is not None or bool(self.l2.any())

    def per_unknown(self, per_feature: Array) -> Array:
        return np.concatenate([per_feature] * self.loss.outputs + [np.zeros(self.fits_scale * 1)])

    @cached_property
    def ridge(self) -> Array:
        return self.per_unknown(self.l2)

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """How steeply the penalty rises from zero, to the negative and to the positive side."""
        above = below = np.zeros(self.design.width) if self.l1 is None else self.l1
        if self.positive:
            below = np.concatenate([[0.0], np.full(self.design.width - 1, np.inf)])
        return self.per_unknown(below), self.per_unknown(above)

    def weights_of(self, x: Array) -> Array:
        return x[: self.count].reshape(self.loss.outputs, -1)

    def l1_penalty(self, x: Array) -> float:
        return 0.0 if self.l1 is None else inner(self.slopes[1], np.abs(x))

    def loss_at(self, x: Array) -> Loss:
        return replace(self.loss, scale=float(x[-1])) if self.fits_scale else self.loss

    def at(self, x: Array, products: Products = NO_PRODUCTS) -> Point:
        """One pass over the rows."""
        work = partial(
            passes.evaluate, design=self.design, loss=self.loss_at(x), weights=self.weights_of(x), products=products
        )
        return self.point(x, self.source.reduce(work), products)

    def point(self, x: Array, sums: Sums, products: Products = NO_PRODUCTS) -> Point:
        gradient = sums.gradient.ravel()
        if self.fits_scale:
            # The loss is homogeneous in the residual and the scale, so one derivative gives the other.
            gradient = np.append(gradient, (sums.value - sums.leverage[0]) / x[-1])
        pull = self.ridge * x
        gradient = gradient / self.total_weight + pull
        if not self.intercept:
            self.weights_of(gradient)[:, 0] = 0
        value = sums.value / self.total_weight + 0.5 * inner(pull, x) + self.l1_penalty(x)
        return Point(x, value, gradient, sums, products)

    @cached_property
    def label_means(self) -> Array:
        """The weighted mean of each target or, for classes, each one's share."""
        classes = self.loss.outputs if self.loss.name == "softmax" else 0
        sums: Array = self.source.reduce(partial(_label_sums, classes=classes, event=self.loss.event))
        return sums / self.total_weight

    def constant(self) -> Array:
        """Weights that predict one sensible value for every row."""
        weights = np.zeros((self.loss.outputs, self.design.width))
        if self.intercept:
            means = self.label_means
            if self.loss.name in ("poisson", "softmax", "logistic"):
                rest = 1 - means if self.loss.name == "logistic" else 1
                means = np.log(np.maximum(means, 1e-12) / np.maximum(rest, 1e-12))
            weights[:, 0] = means
        return weights.ravel()


def _label_sums(block: Block, classes: int, event: int) -> Array:
    assert block.labels is not None
    labels = block.own(block.labels)
    weights = None if block.weights is None else block.own(block.weights)
    if classes:
        return np.bincount(labels.astype(np.intp, copy=False).ravel(), weights, classes).astype(np.float64)
    labels = labels if event < 0 else labels == event
    if weights is None:
        return np.array(labels.sum(axis=0, dtype=np.float64), ndmin=1)
    return np.array(np.einsum("i,i...->...", weights, labels, dtype=np.float64), ndmin=1)


def require_finite(*values: Any) -> None:
    for value in values:
        if value is not None and not math.isfinite(value if isinstance(value, float) else value.sum()):
            raise NotFiniteError(passes.NOT_FINITE)


@dataclass(eq=False)
class Solution:
    weights: Array  # (outputs, width), for the problem's design
    outcome: Outcome
    history: History
    solver: str
    reason: str = ""  # why this solver
    low: Array | None = None  # further digits of the weights, where they are known
    scale: float = 0.0  # Huber's
    collinear: list[list[int]] = field(default_factory=list)
    design: Design | None = None  # if the weights belong to another one than the problem's
    learner: Any = None  # a descent's state, from which online steps can go on
    curvature: Array | None = None  # the summed Hessian, where a pass at the solution gave it
    moments: Array | None = None  # (2, width): rough means and variances of the features
