"""Choosing a penalty by cross-validation, from per-fold summaries or warm-started paths."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.kernels.factor import Factor
from steepest.models.linear import LinearModel
from steepest.models.recipe import Recipe
from steepest.models.setup import Setup, penalties
from steepest.models.train import CROSSOVER, from_summary, train
from steepest.solvers.coordinate import Quadratic
from steepest.solvers.gram import Gram
from steepest.solvers.problem import Problem, require_finite
from steepest.sources.source import Source

Fold = tuple[Source[Block], Source[Block]]  # training rows, validation rows


class Search(NamedTuple):
    alphas: Array
    losses: Array  # (alphas, folds): the mean validation loss

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.losses.mean(axis=1).argmin()])


def validation_loss(model: LinearModel, rows: Source[Block]) -> float:
    total, zeros = 0.0, np.zeros(model.design.width)
    losses = model.recipe.losses()
    for loss, weights in zip(losses, np.split(model.weights, len(losses)), strict=True):
        total += Problem(rows, model.design, replace(loss, scale=model.scale), zeros).at(weights.ravel()).value
    return total


def path(recipe: Recipe, rows: Source[Block], alphas: Sequence[float]) -> Iterator[LinearModel]:
    """A model for each alpha, each starting from the one before."""
    model = None
    for alpha in alphas:
        model = train(recipe.with_alpha(alpha), rows, start=model)
        yield model


class Folds:
    """A recipe's folds. For a squared loss, one pass over the rows pays for every fit that follows."""

    def __init__(self, recipe: Recipe, rows: Source[Block], folds: Sequence[Fold], partition: bool) -> None:
        """`partition` says that the validation sets divide the rows, and each fold trains on the others."""
        self.recipe, self.rows, self.folds = recipe, rows, folds
        self.setup = setup = Setup(recipe, rows)
        self.summaries: list[tuple[Array, Gram]] = []
        self.whole: Gram | None = None
        width, one_fit = setup.design.width, len(recipe.losses()) == 1
        if recipe.loss != "squared" or recipe.descent is not None or not one_fit or width > CROSSOVER + 1:
            return
        if len(folds) * width * width > 1 << 26:
            return

        def summary(source: Source[Block]) -> Gram:
            return Gram.of(source, setup.design, setup.label_shift)

        held_out = [summary(validation) for _, validation in folds]
        self.whole = Gram.pooled(held_out) if partition else summary(rows)
        for (training, _), own in zip(folds, held_out, strict=True):
            self.summaries.append((self.whole.high - own.high if partition else summary(training).high, own))

    def strongest_alpha(self, l1_ratio: float) -> float:
        """The least alpha at which an L1 penalty of this share leaves every weight at zero."""
        recipe = replace(self.recipe, alpha=1.0, l1_ratio=max(l1_ratio, 1e-3))
        if self.whole is not None:
            matrix = self.whole.covariance() if recipe.intercept else self.whole.high / self.whole.weight
            pulls = 2 * matrix[self.whole.width :, : self.whole.width]
        else:
            problem = self.setup.problem(recipe.losses()[0])
            problem = replace(problem, l1=None, loss=replace(problem.loss, scale=float(recipe.loss == "huber")))
            pulls = problem.weights_of(problem.at(problem.constant()).gradient)
        slopes = penalties(recipe, self.setup.design.width, self.setup.shape.weight, self.setup.units)[1]
        assert slopes is not None
        pulls = np.maximum(pulls, 0) if recipe.positive and self.whole is not None else np.abs(pulls)
        require_finite(pulls)
        return max(float((pulls[:, slopes > 0] / slopes[slopes > 0]).max(initial=0)), 1e-15)

    def search(
        self, alphas: Array, l1_ratio: float, judge: Callable[[LinearModel, int], float] | None = None
    ) -> Search:
        """Validation losses for alphas given from strong to weak; or `judge(model, fold)`'s, if given."""
        recipe, losses = replace(self.recipe, l1_ratio=l1_ratio), np.empty((len(alphas), len(self.folds)))
        for fold, (training, validation) in enumerate(self.folds):
            if self.summaries and judge is None:
                losses[:, fold] = self._summary_losses(recipe, alphas, fold).sum(axis=1)
                continue
            for index, model in enumerate(path(recipe, training, alphas.tolist())):
                losses[index, fold] = judge(model, fold) if judge else validation_loss(model, validation)
        return Search(alphas, losses)

    def r2_scores(self, alphas: Array) -> Array:
        """(alphas, folds), averaged over the targets. Needs summaries."""
        scores = []
        for fold, (_, own) in enumerate(self.summaries):
            spreads = np.maximum(own.covariance().diagonal()[own.width :], 1e-300)
            scores.append((1 - self._summary_losses(self.recipe, alphas, fold) / spreads).mean(axis=1))
        return np.array(scores).T

    def _summary_losses(self, recipe: Recipe, alphas: Array, fold: int) -> Array:
        """Mean squared errors: (alphas, targets)."""
        matrix, own = self.summaries[fold]
        weights = _summary_path(recipe, matrix, own.width, alphas, self.setup.units)
        return np.array([own.squared_errors(step) / max(own.weight, 1e-300) for step in weights])

    def refit(self, recipe: Recipe) -> LinearModel:
        """The model for all the rows."""
        if self.whole is not None and not recipe.is_least_squares and self.setup.shape.targets == 1:
            self.setup.recipe = recipe
            return from_summary(self.setup, self.whole)
        return train(recipe, self.rows)


def _summary_path(recipe: Recipe, sums: Array, width: int, alphas: Array, units: Array | None) -> Array:
    """Weights from a Gram matrix: (alphas, targets, width)."""
    total = max(sums[0, 0], 1e-300)
    means = sums[0] / total * recipe.intercept
    centred = 2 * (sums / total - np.outer(means, means))
    hessian, pulls = centred[1:width, 1:width].copy(), centred[width:, 1:width]
    l2, l1 = penalties(recipe.with_alpha(1.0), width, total, units)
    weights, squares = np.zeros((len(alphas), len(pulls), width)), hessian.diagonal().copy()
    if l1 is None and not recipe.positive:
        for step, alpha in zip(weights, alphas, strict=True):
            np.fill_diagonal(hessian, squares + alpha * l2[1:])
            step[:, 1:] = Factor(hessian).solve(pulls)
    else:
        for target, pull in enumerate(pulls):
            x, gradient, enough = np.zeros(width - 1), -pull, 1e-12 * centred[width + target, width + target]
            for step, alpha in zip(weights, alphas, strict=True):
                above = np.zeros(width - 1) if l1 is None else alpha * l1[1:]
                below = np.full(width - 1, np.inf) if recipe.positive else above
                Quadratic(hessian, alpha * l2[1:], below, above).minimise(x, gradient, enough, exact=False)
                step[target, 1:] = x
    weights[:, :, 0] = means[width:] - np.einsum("atj,j->at", weights, means[:width])
    return weights


def choose_alpha(recipe: Recipe, rows: Source[Block], folds: Sequence[Fold], partition: bool = False) -> Search:
    """Search a range of alphas that suits the recipe and its rows."""
    prepared = Folds(recipe, rows, folds, partition)
    count = 40 if prepared.summaries else 12
    if recipe.l1_ratio:
        return prepared.search(
            prepared.strongest_alpha(recipe.l1_ratio) * np.geomspace(1, 1e-4, count), recipe.l1_ratio
        )
    weight = rows.shape.weight
    return prepared.search(np.geomspace(10 * weight, 1e-3, count) / (1 if recipe.summed else weight), 0.0)
