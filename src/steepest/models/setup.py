"""From a recipe and its rows to the problems that solvers take."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from steepest.caching import cached_property
from steepest.errors import InputError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.losses import Loss
from steepest.kernels.terms import Terms
from steepest.models.recipe import Recipe
from steepest.solvers import approach
from steepest.solvers.problem import Problem
from steepest.sources.source import Source

TERM_LIMIT = 50_000
_GLIMPSE = 15


def _glimpse(block: Block) -> list[Block]:
    if block.weights is not None and not block.own(block.weights).all():
        block = block.pick(block.own(block.weights) > 0)
    return [block.spaced(_GLIMPSE)]


def glimpse(source: Source[Block]) -> Block:
    """A few rows that count, from all over the source."""
    return Block.stack(source.reduce(_glimpse))


def middle(values: Array) -> Array:
    """A median that is one of the values, so that a constant column minus it is exactly zero."""
    return np.sort(values, axis=0)[len(values) // 2].astype(np.float64) if len(values) else np.zeros(values.shape[1:])


def term_values(rows: Block, terms: Terms | None) -> Array:
    if terms is None and isinstance(rows.dense, np.ndarray):
        return rows.dense
    return passes.expand(rows, Design.unshifted(rows.dense_width, 0, terms), check=False)


def polynomial_terms(columns: int, degree: int, centres: Array | None = None, interaction_only: bool = False) -> Terms:
    if interaction_only:
        count = sum(math.comb(columns, size) for size in range(1, min(degree, columns) + 1))
    else:
        count = math.comb(columns + degree, degree) - 1
    if count > TERM_LIMIT or degree > 100:
        raise InputError(
            f"A degree of {degree} on {columns} columns makes {count:,} terms, too many for memory; "
            f"the limit is {TERM_LIMIT:,} terms and a degree of 100."
        )
    return Terms.polynomial(np.zeros(columns) if centres is None else centres, degree, interaction_only)


class Setup:
    """A recipe's design, penalties and problems on a source."""

    def __init__(self, recipe: Recipe, source: Source[Block], design: Design | None = None) -> None:
        """With a `design`, keep its terms."""
        self.recipe, self.source, self.shape = recipe, source, source.shape
        if not self.shape.weight > 0:
            raise InputError(
                "The rows' weights are all zero." if self.shape.rows else "There are no rows to learn from."
            )
        self.rows = glimpse(source)
        terms = self._terms() if design is None else design.terms
        self.design = Design.unshifted(self.shape.dense_width, self.shape.scattered_width, terms)
        self.label_shift = np.zeros(self.shape.targets)
        if recipe.intercept:
            self.design = self.design.shifted_to(middle(term_values(self.rows, terms)))
            if self.rows.labels is not None:
                self.label_shift = middle(self.rows.labels.reshape(len(self.rows), -1))

    def _terms(self) -> Terms | None:
        recipe, columns = self.recipe, self.shape.dense_width
        if recipe.terms is not None or recipe.degree == 1 or not columns:
            return recipe.terms
        centres, descent = None, recipe.descent
        by_hand = recipe.loss == "perceptron" or (descent is not None and descent.by_hand)
        if recipe.intercept and not (recipe.alpha or recipe.positive or by_hand):
            # Powers of a column far from zero are all but collinear. Without a penalty, any origin fits alike.
            values = term_values(self.rows, None)
            centres = middle(values)
            centres[~(np.abs(centres) > values.max(axis=0) - values.min(axis=0).astype(float))] = 0
        return polynomial_terms(columns, recipe.degree, centres)

    def scaling(self, scale: str) -> tuple[Array, Array]:
        """Each dense term's centre and unit."""
        design, dense = self.design, slice(1, 1 + self.design.dense)
        if scale == "none" or not design.dense:
            return np.zeros(design.dense), np.ones(design.dense)
        if scale == "standard":
            means, variances = approach.moments(Problem(self.source, design, Loss("squared"), np.zeros(0)))
            centres, units = means[dense], np.sqrt(variances[dense])
        else:
            centres, highest = self.source.reduce(partial(passes.extremes, design=design), passes.merge_extremes)
            units = highest - centres
        return (design.shift + centres) * self.recipe.intercept, np.where(units > 0, units, 1.0)

    @cached_property
    def units(self) -> Array | None:
        """Each dense term's unit, as the penalty sees it."""
        return self.scaling(self.recipe.scale)[1] if self.recipe.scale != "none" else None

    def problem(self, loss: Loss, source: Source[Block] | None = None) -> Problem:
        recipe = self.recipe
        l2, l1 = penalties(recipe, self.design.width, self.shape.weight, self.units if recipe.alpha else None)
        return Problem(source or self.source, self.design, loss, l2, l1, recipe.intercept, recipe.positive)

    def names(self, given: Sequence[str] | None) -> Sequence[str]:
        """A name for each dense term."""
        if given is not None and len(given) == self.design.width - 1:
            return given
        columns = [f"x{j}" for j in range(self.shape.dense_width)] if given is None else given
        return columns if self.design.terms is None else self.design.terms.names(columns)


def penalties(recipe: Recipe, width: int, total_weight: float, units: Array | None) -> tuple[Array, Array | None]:
    """Each weight's L2 and L1 strength against the mean loss."""
    strengths = np.full(width, recipe.alpha * recipe.alpha_unit / (total_weight if recipe.summed else 1))
    strengths[0] = 0
    if recipe.penalty_factors is not None:
        strengths[1:] *= recipe.penalty_factors
    l2, l1 = strengths * (1 - recipe.l1_ratio), None
    if recipe.alpha and recipe.l1_ratio:
        l1 = strengths * recipe.l1_ratio
    if units is not None:
        l2[1 : 1 + len(units)] *= units**2
        if l1 is not None:
            l1[1 : 1 + len(units)] *= units
    return l2, l1


def separate_fits(recipe: Recipe, source: Source[Block]) -> list[tuple[Loss, Source[Block]]]:
    """A loss and its rows for each target, or for each class that is fitted against the rest."""
    losses, targets = recipe.losses(), source.shape.targets
    if targets > 1:
        return [(losses[0], source.map(partial(_one_target, target=target))) for target in range(targets)]
    return [(loss, source) for loss in losses]


def _one_target(block: Block, target: int) -> Block:
    assert block.labels is not None
    return replace(block, labels=block.labels[:, target])
