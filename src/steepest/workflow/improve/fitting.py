"""Fitting one fold's model, again and again as its terms and penalties change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.factor import Factor
from steepest.kernels.losses import ROW_LOSSES, Loss
from steepest.kernels.passes import Products
from steepest.kernels.terms import Term, Terms, column
from steepest.models.recipe import Recipe, Scale
from steepest.models.setup import Setup, penalties, polynomial_terms
from steepest.solvers.newton import Tolerance
from steepest.solvers.optimum import reach
from steepest.solvers.problem import Problem
from steepest.sources.memory import MemorySource
from steepest.workflow.improve.axes import height

WIDEST_GRAM = 600  # plain features
SCALES: tuple[Scale, ...] = ("standard", "minmax", "none")
_MOST_STEPS = 60
_NO_ALPHA = 1e-12  # of the usual one; the terms' penalty is stated as a multiple of alpha
_ROBUST = ("huber", "quantile")


class Penalty(NamedTuple):
    alpha: float  # the recipe's
    scale: Scale
    # What alpha is to the plain features, this is to each added term's whole rise, so that terms which few
    # rows reach shrink the most. None treats added terms like any other feature.
    terms: float | None
    columns: float = 1.0  # how much harder than levels and words the dense columns are penalised


@dataclass(frozen=True, eq=False)
class Fold:
    rows: Array  # its training rows' places in the sample
    train: Block
    valid: Block

    @cached_property
    def source(self) -> MemorySource[Block]:
        return MemorySource([self.train])


@dataclass(frozen=True, eq=False)
class Fit:
    fold: Fold
    terms: tuple[Term, ...]  # those added to the plain features
    design: Design
    weights: Array | None = None
    normal: tuple[Array, Array] | None = None  # for least squares: the Hessian, and what the weights solve

    def decisions(self, block: Block) -> Array:
        assert self.weights is not None
        return passes.predict(block, self.design, self.weights, check=False)


class Learner:
    """What all of a search's fits share: the recipe, its loss, and the plain features."""

    def __init__(self, sample: Block, recipe: Recipe) -> None:
        self.sample, self.recipe = sample, recipe
        polynomial = polynomial_terms(sample.dense_width, recipe.degree) if recipe.degree > 1 else None
        self._setup = Setup(replace(recipe, terms=polynomial or None), MemorySource([sample]))
        self.design = design = self._setup.design
        self.plain = polynomial.terms if polynomial else tuple((column(j),) for j in range(design.dense))
        self.sizes = {scale: self._setup.scaling(scale)[1] for scale in SCALES}
        moments = passes.add_up(sample, design, Products(moments=True)).moments[0]
        self.presence = moments[1, 1 + design.dense :]  # of each level and sparse column
        self.loss = self._smooth_loss()
        self.whole = design.width <= WIDEST_GRAM
        self.solves_directly = self.whole and self.loss.name == "squared" and not recipe.l1_ratio
        self._term_sizes: dict[Scale, dict[Term, float]] = {scale: {} for scale in SCALES}

    def _smooth_loss(self) -> Loss:
        """The recipe's loss, with Huber's scale settled or the quantile's corner rounded."""
        loss = self.recipe.losses()[0]
        if loss.name not in _ROBUST:
            return loss
        problem = replace(self._setup.problem(Loss("huber", 1.35)), l1=None)
        scale = reach(problem, None, Tolerance(1e-2), _MOST_STEPS).x[-1]
        scale = max(scale, 1e-3 * np.std(np.asarray(self.sample.labels)))
        return replace(loss, scale=float(scale) * (1.0 if loss.name == "huber" else 0.05))

    @cached_property
    def usual_alpha(self) -> float:
        """A mild penalty for these labels and weights, around which better ones are sought."""
        labels, weight = np.asarray(self.sample.labels), self._setup.shape.weight
        if self.loss.name == "poisson":
            return float(labels.mean()) / len(labels)
        if not self.recipe.summed:
            return 0.01 * float(labels.std())
        return weight / len(labels) / (self.loss.scale or 1.0)

    def design_with(self, terms: tuple[Term, ...]) -> Design:
        shift = np.concatenate([self.design.shift, np.zeros(len(terms))])
        return Design(shift, self.design.scattered, Terms(self.plain + terms)) if terms else self.design

    def term_sizes(self, terms: Sequence[Term], scale: Scale) -> Array:
        """The units in which a recipe with this scale sees added terms."""
        known = self._term_sizes[scale]
        if new := [term for term in terms if term not in known]:
            setup = Setup(replace(self.recipe, terms=Terms(new)), self._setup.source)
            known.update(zip(new, setup.scaling(scale)[1].tolist(), strict=True))
        return np.array([known[term] for term in terms])

    def strengths(self, fold: Fold, terms: Sequence[Term], penalty: Penalty) -> tuple[Array, Array | None]:
        """Each weight's L2 and L1 strength against the mean loss."""
        alpha = penalty.alpha
        if penalty.terms is None:
            added = self.term_sizes(terms, penalty.scale) if alpha else np.ones(len(terms))
        else:
            alpha = alpha or _NO_ALPHA * self.usual_alpha
            added = np.array([height(term) for term in terms]) * math.sqrt(penalty.terms / alpha)
        units = np.concatenate([self.sizes[penalty.scale] * math.sqrt(penalty.columns), added])
        width = self.design.width + len(terms)
        return penalties(self.recipe.with_alpha(alpha), width, fold.source.shape.weight, units)

    def recipe_for(self, terms: tuple[Term, ...], penalty: Penalty) -> Recipe:
        """The recipe that trains such a model."""
        recipe = replace(self.recipe, alpha=penalty.alpha, scale=penalty.scale)
        if penalty.terms is not None and (terms or penalty.columns != 1):
            recipe = recipe.with_alpha(penalty.alpha or _NO_ALPHA * self.usual_alpha)
            rises = np.array([height(term) for term in terms]) / self.term_sizes(terms, penalty.scale)
            factors = np.ones(self.design.width - 1 + len(terms))
            factors[: len(self.plain)] = penalty.columns
            factors[len(self.plain) :][: len(terms)] = rises**2 * penalty.terms / recipe.alpha
            recipe = replace(recipe, penalty_factors=factors)
        model = "ridge" if recipe.model == "linear" and recipe.alpha else recipe.model
        return replace(recipe, model=model, terms=self.design_with(terms).terms if terms else None)

    def refit(self, fit: Fit, penalty: Penalty) -> Fit:
        source, intercept = fit.fold.source, self.recipe.intercept
        l2, l1 = self.strengths(fit.fold, fit.terms, penalty)
        if self.solves_directly:
            normal = fit.normal or self._normal(fit)
            matrix = normal[0] + np.diag(l2 * source.shape.weight)
            matrix[0, 0] *= intercept
            return replace(fit, weights=Factor(matrix, 1e-11).solve(normal[1]), normal=normal)
        problem = Problem(source, fit.design, self.loss, l2, l1, intercept)
        start = problem.constant() if fit.weights is None else fit.weights.ravel()
        # Going on would gain far less than one term fitted to noise does.
        tolerance = Tolerance(1e-4, 0.02 * self._typical_loss(fit) / len(fit.fold.train))
        return replace(fit, weights=problem.weights_of(reach(problem, start, tolerance, _MOST_STEPS).x))

    def _typical_loss(self, fit: Fit) -> float:
        if self.loss.name == "squared":
            return 0.01 * float(np.var(np.asarray(fit.fold.train.labels)))
        return self.loss.scale or self.loss.outputs

    def constant(self, fold: Fold) -> Array:
        """The best decisions that use no feature."""
        bare = Block(len(fold.train), labels=fold.train.labels, weights=fold.train.weights)
        problem = Problem(MemorySource([bare]), Design.unshifted(0), self.loss, np.zeros(1))
        return reach(problem, problem.constant()).x if self.loss.name in _ROBUST else problem.constant()

    def _normal(self, fit: Fit) -> tuple[Array, Array]:
        train = fit.fold.train
        weights = np.ones(len(train)) if train.weights is None else train.weights
        slopes = np.column_stack([2 * weights, -2 * weights * np.asarray(train.labels)])
        return newton_sums(train, fit.design, slopes, np.arange(fit.design.scattered))

    def slopes(self, fit: Fit) -> Array:
        """Each training row's weighted curvature, then its slope in each output: (rows, 1 + outputs)."""
        train = fit.fold.train
        _, slope, curve = derivatives(self.loss, fit.decisions(train), np.asarray(train.labels))
        slopes = np.empty((len(train), 1 + self.loss.outputs))
        slopes[:, :1], slopes[:, 1:] = curve, slope
        # A robust loss curves on few rows, and on other ones as soon as the weights move.
        usual = slopes[:, 0].mean() + 1e-100
        slopes[:, 0] = usual if self.loss.name in _ROBUST else np.maximum(slopes[:, 0], 1e-6 * usual)
        return slopes if train.weights is None else slopes * train.weights[:, None]


def derivatives(loss: Loss, decisions: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Each row's loss, slopes and curvature. Several classes share one curvature, the mean of theirs."""
    if loss.name != "softmax":
        value, slope, curve = ROW_LOSSES[loss.name](decisions, labels[:, None], loss.shape, loss.scale)
        return value[:, 0], slope, curve
    own = np.arange(len(labels)), labels.astype(np.intp)
    lowered = decisions - decisions.max(axis=1, keepdims=True)
    shares = np.exp(lowered)
    totals = shares.sum(axis=1)
    shares /= totals[:, None]
    curve = (shares * (1 - shares)).sum(axis=1, keepdims=True) / (loss.outputs - 1)
    shares[own] -= 1
    return np.log(totals) - lowered[own], shares, curve


def newton_sums(block: Block, design: Design, slopes: Array, scattered: Array) -> tuple[Array, Array]:
    """The Hessian and the downhill gradients of the one, the dense terms and some scattered features."""
    curves, outputs, dense = slopes[:, 0].copy(), slopes.shape[1] - 1, 1 + design.dense
    working = replace(block, labels=slopes[:, 1:] / -np.where(curves > 0, curves, 1.0)[:, None], weights=curves)
    slots, size = np.full(design.scattered, -1), dense + outputs + len(scattered)
    slots[scattered] = np.arange(dense + outputs, size)
    products = Products(size, 0, slots if len(scattered) else None, labels=True)
    head = passes.add_up(working, design, products, np.zeros(outputs)).head[0]
    features = np.r_[:dense, dense + outputs : size]
    head = head.take(features, axis=1)
    return head.take(features, axis=0), head[dense : dense + outputs]
