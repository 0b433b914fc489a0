"""Validation losses as the penalty changes: from folds' normal equations, warm-started paths, or leaving one out.

Ridge's leave-one-out errors take one eigendecomposition, and one pass for leverages, for any number of alphas.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest import pool
from steepest.data import Block, Fold, Source
from steepest.linear.model import LinearModel
from steepest.linear.spec import ModelSpec
from steepest.linear.training import CROSSOVER, Setup, to_optimum, train
from steepest.native import Array, Cholesky
from steepest.objective import EPSILON, Gram, Penalty, Problem, passes, require_finite
from steepest.solvers import TINY, dual, inverted, lasso

_SUMMARY_CELLS = 1 << 26  # in all the folds' Gram matrices together
FOLD_DEPENDENT = 1e-11  # of a column's sum of squares: a fold's sums are differences, and so a digit less exact
_ENOUGH = 1e-12  # of the labels' variance: what a fold's fit may leave to gain, far less than folds differ by
_ALIKE = 10  # neighbours on a path, which use nearly the same features and are judged together
_LEAST_L1_RATIO = 1e-3  # no alpha zeroes the weights of a ridge, so its grid starts where this share's would
SIZE_LIMIT = 4000  # the lesser of rows and features
_CHUNK_CELLS = 1 << 16
_NARROW = 300  # features whose products cost less than choosing among them


class NormalEquation(NamedTuple):
    """All that least squares needs of a fold's training rows."""

    products: Array  # (width, width): the weighted sums of the features' products
    sides: Array  # (targets, width): and of the features times the labels

    @staticmethod
    def of(sums: Array, width: int) -> "NormalEquation":
        """From a Gram matrix of `width` features and then the labels."""
        return NormalEquation(sums[:width, :width], sums[width:, :width])

    def path(self, penalty: Penalty, factors: Array, intercept: bool, start: Array | None = None) -> Array:
        """The weights under the penalty times each factor in turn: (factors, targets, width)."""
        total, path = max(self.products[0, 0], TINY), np.empty((len(factors), *self.sides.shape))
        if penalty.is_smooth:
            for weights, factor in zip(path, factors, strict=True):
                matrix = self.products + np.diag(penalty.l2 * (factor * total / 2))
                matrix[0, 0] *= intercept
                weights[:] = Cholesky(matrix, FOLD_DEPENDENT).solve(self.sides)
            return path
        for target, sides in enumerate(self.sides):
            own = None if start is None else start[target]
            path[:, target] = lasso.from_products(self.products, sides, penalty, factors, intercept, own, _ENOUGH)[0]
        return path


def along_path(spec: ModelSpec, problem: Problem, factors: Array, accuracy: lasso.Accuracy) -> Iterator[lasso.Stretch]:
    """The optima under the problem's penalty times each of some falling factors, a few of them at a time."""
    x = problem.constant()
    if lasso.suits(problem):
        path = lasso.LassoPath(problem, x, factors, accuracy)
        while len(path.left):
            with np.errstate(all="ignore"):
                path.step()
            if len(path.found.x):
                yield path.found
        return
    for factor in factors.tolist():
        found = to_optimum(spec, own := replace(problem, penalty=problem.penalty.times(factor)), x)
        yield lasso.Stretch((x := found.x)[None], found.converged, [partial(own.duality_gap, x)])


def strongest_alpha(setup: Setup, l1_ratio: float, gram: Gram | None) -> float:
    """The least alpha at which an L1 penalty of this share leaves every weight at zero."""
    spec = replace(setup.spec, alpha=1.0, l1_ratio=max(l1_ratio, _LEAST_L1_RATIO))
    problem = setup.problem(spec.loss).unpenalised(gram=gram)
    require_finite(gradient := problem.at(problem.constant()).gradient)
    penalty = spec.penalty(setup.design.width, setup.shape.weight, setup.units)
    return max(float(penalty.urge(gradient)[penalty.corners[0] > 0].max(initial=0)), 1e-15)


def validation_loss(model: LinearModel, rows: Source[Block]) -> float:
    """The mean loss, added up over the separate fits."""
    losses, none = model.spec.losses, Penalty.none(model.design.width)
    fits = zip(losses, np.split(model.weights, len(losses)), strict=True)
    return sum(
        Problem(rows, model.design, loss, none).at_scale(model.scale).at(own.ravel()).value for loss, own in fits
    )


class PenaltySearch:
    """A model's folds. For a squared loss, one pass over the rows pays for every fit that follows."""

    def __init__(self, spec: ModelSpec, rows: Source[Block], folds: Sequence[Fold], partition: bool) -> None:
        """`partition` says that the validation sets divide the rows, and each fold trains on the others."""
        self.spec, self.rows, self.folds = spec, rows, folds
        self.setup = setup = Setup(spec.with_alpha(1.0), rows)
        self.summaries: list[tuple[NormalEquation, Gram]] = []
        self.whole: Gram | None = None
        width, direct = setup.design.width, spec.loss.is_quadratic and spec.descent is None and len(spec.losses) == 1
        self.is_direct = direct
        is_wide = spec.l1_ratio and width > max(_NARROW, setup.shape.rows) and lasso.suits(setup.problem(spec.loss))
        if direct and not is_wide and width <= CROSSOVER + 1 and len(folds) * width * width <= _SUMMARY_CELLS:
            summary = partial(Gram.of, design=setup.design, label_shift=setup.label_shift)
            held_out = [summary(fold.validation) for fold in folds]
            self.whole = Gram.pooled(held_out) if partition else summary(rows)
            for fold, own in zip(folds, held_out, strict=True):
                sums = self.whole.high - own.high if partition else summary(fold.training).high
                self.summaries.append((NormalEquation.of(sums, width), own))

    def losses(self, alphas: Array, l1_ratio: float, judge: Callable[[LinearModel, int], float] | None = None) -> Array:
        """(alphas, folds), for alphas from strong to weak: the mean validation loss, or `judge(model, fold)`."""
        spec, losses = replace(self.spec, l1_ratio=l1_ratio), np.empty((len(alphas), len(self.folds)))
        if judge is None and self.is_direct:
            work = self._squared_errors if self.summaries else self._errors_along_path
            return np.column_stack(
                [own.sum(axis=1) for own in pool.run_all(partial(work, spec, alphas), len(losses.T))]
            )
        for fold, (training, validation) in enumerate(self.folds):
            model = None
            for index, alpha in enumerate(alphas):
                model = train(spec.with_alpha(alpha), training, start=model, rough=True)
                losses[index, fold] = judge(model, fold) if judge else validation_loss(model, validation)
        return losses

    def r2_scores(self, alphas: Array) -> Array:
        """(alphas, folds), averaged over the targets. Needs summaries."""
        scores = []
        for fold, (_, own) in enumerate(self.summaries):
            spreads = np.maximum(own.covariance().diagonal()[own.width :], TINY)
            scores.append((1 - self._squared_errors(self.spec, alphas, fold) / spreads).mean(axis=1))
        return np.array(scores).T

    def _squared_errors(self, spec: ModelSpec, alphas: Array, fold: int) -> Array:
        """Their means: (alphas, targets)."""
        equation, own = self.summaries[fold]
        unit = spec.with_alpha(1.0).penalty(own.width, max(equation.products[0, 0], TINY), self.setup.units)
        stretches = np.array_split(equation.path(unit, alphas, spec.intercept), 1 + len(alphas) // _ALIKE)
        return np.concatenate([own.squared_errors(weights) / max(own.weight, TINY) for weights in stretches])

    def _errors_along_path(self, spec: ModelSpec, alphas: Array, fold: int) -> Array:
        """The same from the rows, for one target."""
        training, validation = self.folds[fold]
        setup = Setup(spec.with_alpha(1.0), training)

        def summed(block: Block, weights: Array) -> Array:
            errors = passes.predict(block, setup.design, weights) - block.y.reshape(-1, 1)
            return np.asarray(np.einsum("i,ij,ij->j", block.row_weights, errors, errors))

        stretches = along_path(spec, setup.problem(spec.loss), alphas, lasso.SEARCH)
        sums = [validation.reduce(partial(summed, weights=stretch.x)) for stretch in stretches]
        return np.asarray(np.concatenate(sums)[:, None] / max(validation.shape.weight, TINY))

    def refit(self, alpha: float, l1_ratio: float) -> LinearModel:
        """The model for all the rows."""
        return train(replace(self.spec, alpha=float(alpha), l1_ratio=float(l1_ratio)), self.rows, gram=self.whole)


class LeaveOneOut:
    """Ridge's errors on each row, of the fit without that row."""

    def __init__(self, setup: Setup) -> None:
        self.setup, rows, features = setup, setup.shape.rows, setup.design.width
        can_be_dense = rows * features <= 1 << 24 or not setup.design.sparse
        self.is_affordable = features <= min(rows, SIZE_LIMIT) or (rows <= SIZE_LIMIT and can_be_dense)

    def errors(self, alphas: Array) -> Array:
        """Each row's label minus its prediction: (rows, alphas, targets)."""
        return np.concatenate(self._by_chunk(alphas, lambda rows, errors: errors))

    def mean_squared_errors(self, alphas: Array) -> Array:
        """The mean over the rows of weight times squared error: (alphas, targets)."""
        sums = self._by_chunk(alphas, lambda rows, own: np.einsum("i,iat->at", rows.row_weights, np.square(own, own)))
        return np.asarray(sum(sums) / self.setup.shape.rows)

    def _by_chunk(self, alphas: Array, work: Callable[[Block, Array], Array]) -> list[Array]:
        """`work(rows, their errors)` for a few rows at a time."""
        setup, design, width = self.setup, self.setup.design, self.setup.design.width
        if setup.shape.rows < width:
            return [work(setup.source.sample(setup.shape.rows), _wide_errors(setup, alphas))]
        sums = Gram.of(setup.source, design, setup.label_shift).high
        # Factoring with the weakest penalty first keeps columns of very different sizes from drowning each other.
        matrix, penalised = sums[:width, :width].copy(), np.arange(width) > 0
        matrix[penalised, penalised] += alphas.min()
        matrix[0, 0] *= setup.spec.intercept
        root = Cholesky(matrix).solve(np.eye(width), half=True).T
        sizes, vectors = np.linalg.eigh(root[:, 1:] @ root[:, 1:].T)
        # In these directions every alpha's matrix is diagonal, and each has this share in a row's leverage.
        rotation = np.ascontiguousarray(vectors.T @ root)
        shares = 1 / (1 + np.outer(alphas - alphas.min(), np.maximum(sizes, 0)))
        weights = (((sums[width:, :width] @ rotation.T)[None] * shares[:, None]) @ rotation).reshape(-1, width)
        weights[:, 0] += np.tile(setup.label_shift, len(alphas))

        def of_chunk(rows: Block) -> Array:
            leverages = passes.mixed_squares(rows, design, rotation, shares)
            if rows.weights is not None:
                leverages *= rows.row_weights[:, None]
            errors = passes.predict(rows, design, weights).reshape(len(rows), len(shares), -1)
            np.subtract(rows.y.reshape(len(rows), 1, -1), errors, out=errors)
            errors /= np.maximum(1 - leverages, EPSILON / 2)[:, :, None]
            return work(rows, errors)

        size = max(256, _CHUNK_CELLS // len(weights))
        return setup.source.reduce(lambda own: list(pool.in_order(of_chunk, own.stretches(size) if len(own) else [])))


def _wide_errors(setup: Setup, alphas: Array) -> Array:
    problem = setup.problem(setup.spec.loss).unpenalised()
    rows, labels, shares, _, _ = dual.centred(problem)
    sizes, vectors = np.linalg.eigh(rows @ rows.T)
    left = 1 / (1 + np.outer(setup.shape.weight / alphas, np.maximum(sizes, 0)))
    roots = np.sqrt(shares)
    # The intercept takes the direction of the weights' roots whole, whatever the penalty.
    vectors -= np.outer(roots, roots @ vectors) * setup.spec.intercept
    residuals = np.einsum("ik,ak,kt->iat", vectors, left, vectors.T @ labels, optimize=True)
    divisors = (vectors**2 @ left.T) * roots[:, None]
    return np.asarray(residuals * inverted(divisors)[:, :, None])
