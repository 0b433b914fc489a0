"""Fitting one fold's model, again and again as its terms and penalties change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Design, MemorySource, Source, Term, Terms, column, polynomial_terms
from steepest.linear import ModelSpec, NormalEquation, Setup
from steepest.native import Array
from steepest.objective import Gram, HuberLoss, Loss, Moments, Penalty, Problem, Products, passes
from steepest.options.commands import Scale
from steepest.solvers import Tolerance, optimum
from steepest.workflow.improve.axes import height, place_of
from steepest.workflow.improve.constraints import FREE, Constraints, bounds_of
from steepest.workflow.improve.span import FoldSpan, added_values

WIDEST_GRAM = 600  # plain features
SCALES: tuple[Scale, ...] = ("standard", "minmax", "none")
_SPANNED = 10  # dense columns for each row, from which a fold is fitted in the span of its rows
_MOST_STEPS = 60
_ROUGH, _NEAR = Tolerance(1e-2), 1e-4  # how near the optimal weights: for Huber's scale alone, and for a fold's fit
_NOISE = 0.02  # of a typical loss per row: going on would gain far less than one term fitted to noise does
_LEAST_SCALE = 1e-3  # of the labels' spread: a smaller one of Huber's leaves the Hessian too few rows
_SMOOTHING = 0.05  # of Huber's scale: the width over which the quantile's kink is smoothed
_OF_TREND = 0.1  # of its rise
_NO_ALPHA = 1e-12  # of the usual one; the terms' penalty is stated as a multiple of alpha


class Tuning(NamedTuple):
    alpha: float  # the spec's
    scale: Scale
    # What alpha is to the plain features, this is to each added term's whole rise, so that terms which few
    # rows reach shrink the most. None treats added terms like any other feature.
    terms: float | None
    columns: float = 1.0  # how much harder than levels and words the dense columns are penalised


@dataclass(frozen=True, eq=False)
class SampleFold:
    rows: Array  # its training rows' places in the sample
    train: Block
    valid: Block

    @cached_property
    def source(self) -> Source[Block]:
        return MemorySource.of(self.train)


@dataclass(frozen=True, eq=False)
class FoldFit:
    fold: SampleFold
    terms: tuple[Term, ...]  # those added to the plain features
    design: Design
    weights: Array | None = None
    equation: NormalEquation | None = None
    strengths: Array | None = None  # each weight's own ridge penalty against the summed loss, in place of a tuning's
    kept: Array | None = None  # which features may have a weight, if not all

    def decisions(self, block: Block) -> Array:
        assert self.weights is not None
        plain, end = block.dense_width, self.design.dense
        if not (self.terms and end - len(self.terms) == plain > WIDEST_GRAM):
            return passes.predict(block, self.design, self.weights, check=False)
        # Plain columns cost far more as terms than as they are.
        added, design = slice(1 + plain, 1 + end), Design(self.design.shift[:plain], self.design.sparse)
        own = passes.predict(block, design, np.delete(self.weights, added, axis=1), check=False)
        return np.asarray(own + np.einsum("ij,kj->ik", added_values(block, self.terms), self.weights[:, added]))


class Learner:
    """What all of a search's fits share: the spec, its loss, and the plain features."""

    def __init__(
        self, sample: Block, spec: ModelSpec, clock: int | None = None, constraints: Constraints = FREE
    ) -> None:
        self.sample, self.spec, self.clock, self.constraints = sample, spec, clock, constraints
        polynomial = polynomial_terms(sample.dense_width, spec.degree) if spec.degree > 1 else None
        self._setup = Setup(replace(spec, terms=polynomial or None), MemorySource.of(sample))
        self.design = design = self._setup.design
        self.plain = polynomial.terms if polynomial else tuple((column(j),) for j in range(design.dense))
        self.sizes = {scale: self._setup.scaling(scale)[1] for scale in SCALES}
        moments = Moments.of(self._setup.source, design)
        self.presence = (moments.variances + moments.offsets**2)[design.dense :] * moments.weight  # of sparse features
        self.loss = self._smooth_loss()
        self.whole = design.width <= WIDEST_GRAM
        self.solves_directly = self.whole and self.loss.is_quadratic
        self._term_sizes: dict[Scale, dict[Term, float]] = {scale: {} for scale in SCALES}
        self._spans: dict[tuple[bytes, Scale], FoldSpan] = {}
        self._constant_losses: dict[SampleFold, float] = {}

    def _smooth_loss(self) -> Loss:
        """The spec's loss, with Huber's scale settled or the quantile's corner rounded."""
        loss = self.spec.losses[0]
        if not loss.is_robust:
            return loss
        problem = self._setup.problem(HuberLoss(HuberLoss.usual_parameter))
        scale = optimum.solve(replace(problem, penalty=Penalty(problem.penalty.l2)), None, _ROUGH, _MOST_STEPS).scale
        scale = max(scale, _LEAST_SCALE * float(self.sample.y.std()))
        return replace(loss, scale=scale if loss.has_scale else scale * _SMOOTHING)

    @cached_property
    def usual_alpha(self) -> float:
        """A mild penalty for these labels and weights, around which better ones are sought."""
        labels, weight = self.sample.y, self._setup.shape.weight
        if self.loss.has_log_link:
            return self.loss.usual_hessian(labels.mean()) / len(labels)
        if self.spec.reduction == "mean":
            return 0.01 * float(labels.std())
        return weight / len(labels) / (self.loss.scale or 1.0)

    def design_with(self, terms: tuple[Term, ...]) -> Design:
        shift = np.concatenate([self.design.shift, np.zeros(len(terms))])
        return Design(shift, self.design.sparse, Terms(self.plain + terms)) if terms else self.design

    def narrowed(self, dense: Array, terms: Sequence[Term]) -> Design:
        """With only these of the plain dense features."""
        shift = np.concatenate([self.design.shift[dense], np.zeros(len(terms))])
        return Design(shift, self.design.sparse, Terms([*(self.plain[place] for place in dense), *terms]))

    def moved(self, fit: FoldFit, terms: tuple[Term, ...]) -> FoldFit:
        """With these terms. Those that are new start at zero."""
        assert fit.weights is not None
        first, places = 1 + len(self.plain), {term: place for place, term in enumerate(fit.terms)}
        old = np.c_[fit.weights[:, first : 1 + fit.design.dense], np.zeros(len(fit.weights))]
        parts = (
            fit.weights[:, :first],
            old[:, [places.get(term, -1) for term in terms]],
            fit.weights[:, 1 + fit.design.dense :],
        )
        return FoldFit(fit.fold, terms, self.design_with(terms), np.hstack(parts))

    def signs(self, terms: Sequence[Term]) -> Array:
        """That which each feature's weight must have, or 0."""
        signs = np.zeros(self.design.width - 1 + len(terms), np.int64)
        if self.constraints.directions:
            signs[: len(self.plain) + len(terms)] = self.constraints.signs([*self.plain, *terms])
        return signs

    def _units(self, terms: Sequence[Term], scale: Scale) -> Array:
        """Those in which a model with this scale sees the plain dense terms and the added ones."""
        known = self._term_sizes[scale]
        if new := [term for term in terms if term not in known]:
            setup = Setup(replace(self.spec, terms=Terms(new)), self._setup.source)
            known.update(zip(new, setup.scaling(scale)[1].tolist(), strict=True))
        return np.append(self.sizes[scale], [known[term] for term in terms])

    def _rise(self, term: Term) -> float:
        """A change of trend is shrunk less, or it would be spread over later knots and bend the forecast."""
        return height(term) * (_OF_TREND if len(term) == 1 and place_of(term[0]) == (False, self.clock) else 1)

    def _tuned(self, terms: Sequence[Term], tuning: Tuning, units: Array, kept: Array | None) -> ModelSpec:
        spec = replace(self.spec, alpha=tuning.alpha, scale=tuning.scale, bounds=bounds_of(self.signs(terms), kept))
        if tuning.terms is None or not (terms or tuning.columns != 1):
            return spec
        alpha, plain = tuning.alpha or _NO_ALPHA * self.usual_alpha, len(self.plain)
        factors, rises = np.ones(self.design.width - 1 + len(terms)), list(map(self._rise, terms)) / units[plain:]
        factors[:plain], factors[plain : len(units)] = tuning.columns, rises**2 * tuning.terms / alpha
        return replace(spec, alpha=alpha, penalty_factors=factors)

    def penalty(self, fold: SampleFold, terms: Sequence[Term], tuning: Tuning, kept: Array | None = None) -> Penalty:
        # Where added terms are penalised by their rise, their own units cancel, and need not be measured.
        measured, scale = tuning.terms is None and tuning.alpha, tuning.scale
        units = self._units(terms, scale) if measured else np.append(self.sizes[scale], np.ones(len(terms)))
        spec = self._tuned(terms, tuning, units, kept)
        return spec.penalty(self.design.width + len(terms), fold.source.shape.weight, units)

    def final_spec(self, fit: FoldFit, tuning: Tuning) -> ModelSpec:
        """That which trains such a model."""
        terms, units = fit.terms, self._units(fit.terms, tuning.scale)
        spec = self._tuned(terms, tuning, units, fit.kept)
        if fit.strengths is not None:
            spec, weight = (
                replace(spec, alpha=tuning.alpha or self.usual_alpha, penalty_factors=None),
                self._setup.shape.weight,
            )
            even = spec.penalty(fit.design.width, weight, units).l2 * weight
            spec = replace(spec, penalty_factors=fit.strengths[1:] / even[1:])
        model = "ridge" if spec.model == "linear" and spec.alpha else spec.model
        return replace(spec, model=model, terms=self.design_with(terms).terms if terms else None)

    def refit(self, fit: FoldFit, tuning: Tuning) -> FoldFit:
        source, design, intercept = fit.fold.source, fit.design, self.spec.intercept
        penalty = self.penalty(fit.fold, fit.terms, tuning, fit.kept)
        penalty = penalty if fit.strengths is None else replace(penalty, l2=fit.strengths / source.shape.weight)
        fit = fit if fit.weights is None else replace(fit, weights=penalty.clip(fit.weights))
        if self.solves_directly:
            equation = fit.equation or NormalEquation.of(Gram.of(source, design, passes.RAW_LABEL).high, design.width)
            return replace(
                fit, weights=equation.path(penalty, np.ones(1), intercept, fit.weights)[0], equation=equation
            )
        problem = Problem(source, design, self.loss, penalty, intercept)
        tolerance = Tolerance(_NEAR, _NOISE * self._typical_loss(fit.fold) / len(fit.fold.train))
        if (
            penalty.is_smooth
            and penalty.l2[1]
            and fit.strengths is None
            and (span := self._span(fit.fold, tuning.scale))
        ):
            small = span.reduced(problem, fit.fold.train, fit.terms)
            return replace(fit, weights=span.restored(optimum.solve(small, None, tolerance, _MOST_STEPS).weights))
        start = problem.constant() if fit.weights is None else fit.weights.ravel()
        return replace(fit, weights=optimum.solve(problem, start, tolerance, _MOST_STEPS).weights)

    def _span(self, fold: SampleFold, scale: Scale) -> FoldSpan | None:
        dense, rows = fold.train.dense, len(fold.train)
        if isinstance(dense, tuple) or self.design.terms or self.design.dense < max(_SPANNED * rows, WIDEST_GRAM):
            return None
        if (key := (fold.rows.tobytes(), scale)) not in self._spans:
            self._spans[key] = FoldSpan(dense, self.design.shift, self.sizes[scale])
        return self._spans[key]

    def _typical_loss(self, fold: SampleFold) -> float:
        if not self.loss.dispersed:
            return self.loss.scale or self.loss.outputs
        if fold not in self._constant_losses:
            raw = np.full((len(fold.train), 1), self.constant(fold))
            self._constant_losses[fold] = float(self.loss.at(raw, fold.train.y)[0].mean())
        return self._constant_losses[fold] / 100  # a good model leaves little of a constant's loss

    def constant(self, fold: SampleFold) -> Array:
        """The best decisions that use no feature."""
        problem = Problem.featureless(fold.source, self.loss)
        return optimum.solve(problem, problem.constant(), Tolerance()).x if self.loss.is_robust else problem.constant()

    def derivatives(self, fit: FoldFit) -> Array:
        """Each training row's weighted Hessian, then its gradient in each output: (rows, 1 + outputs)."""
        train = fit.fold.train
        _, gradient, hessian = self.loss.at(fit.decisions(train), train.y)
        derivatives = np.empty((len(train), 1 + self.loss.outputs))
        derivatives[:, :1], derivatives[:, 1:] = hessian, gradient
        # A robust loss curves on few rows, and on other ones as soon as the weights move.
        usual = derivatives[:, 0].mean() + 1e-100
        derivatives[:, 0] = usual if self.loss.is_robust else np.maximum(derivatives[:, 0], 1e-6 * usual)
        return derivatives if train.weights is None else derivatives * train.weights[:, None]


def newton_sums(block: Block, design: Design, derivatives: Array, sparse: Array) -> tuple[Array, Array]:
    """The Hessian and the downhill gradients of the one, the dense terms and some sparse features."""
    hessians, outputs, dense = derivatives[:, 0].copy(), derivatives.shape[1] - 1, 1 + design.dense
    working = replace(
        block, labels=derivatives[:, 1:] / -np.where(hessians > 0, hessians, 1.0)[:, None], weights=hessians
    )
    slots, size = np.full(design.sparse, -1), dense + outputs + len(sparse)
    slots[sparse] = np.arange(dense + outputs, size)
    products = Products(size, 0, slots if len(sparse) else None, labels=True)
    head = passes.add_up(working, design, products, np.zeros(outputs)).head[0]
    features = np.r_[:dense, dense + outputs : size]
    head = head.take(features, axis=1)
    return head.take(features, axis=0), head[dense : dense + outputs]
