"""Choosing what to train, from the training rows alone: by the improve step, or by a penalty search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.models.recipe import Recipe
from steepest.sources.source import Source
from steepest.workflow import class_weights, scoring, split
from steepest.workflow.cleaning import Cleaning, Prepared
from steepest.workflow.improve import Fixed, Improvement, improve
from steepest.workflow.options import TrainOptions
from steepest.workflow.predictor import Predictor
from steepest.workflow.progress import announce
from steepest.workflow.scoring import Fold

FOLDS = 5


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    cleaning: Cleaning
    class_weights: tuple[float, ...]
    improvement: Improvement | None
    alpha_searched: bool  # outside the improve step

    def learn(self, rows: Source[Block]) -> Predictor:
        """Train what was chosen on any of the table's rows."""
        assert self.cleaning.label
        found, rows = self.improvement, class_weights.weighted(rows, self.class_weights)
        names = found.names if found and found.names else self.cleaning.feature_names
        transform = found.transform if found else None
        return Predictor.trained(self.recipe, transform, rows, names, self.cleaning.label.classes)


def choose(
    prepared: Prepared, train: Source[Block], options: TrainOptions, recipe: Recipe, needs_alpha: bool
) -> Choice:
    assert prepared.cleaning.label
    weights = class_weights.learn(options.class_weight, prepared.cleaning.label, train)
    improvement = _improve(prepared, train, options, recipe, weights) if options.improves else None
    if improvement and improvement.steps:
        return Choice(improvement.recipe, prepared.cleaning, weights, improvement, False)
    alpha = _best_alpha(prepared, train, recipe, weights) if needs_alpha else None
    recipe = recipe if alpha is None else recipe.with_alpha(alpha)
    return Choice(recipe, prepared.cleaning, weights, improvement, alpha is not None)


def _improve(
    prepared: Prepared, train: Source[Block], options: TrainOptions, recipe: Recipe, weights: tuple[float, ...]
) -> Improvement:
    announce("Searching for a better model")
    fixed = Fixed(
        model=options.model is not None or options.quantile is not None,
        alpha=options.alpha is not None or recipe.model == "quantile",
        scale=options.scale is not None,
        degree=options.degree is not None,
    )
    cleaning = prepared.cleaning
    ask = recipe, cleaning.feature_names, cleaning.feature_columns, fixed, options.seed
    if prepared.split not in ("group", "time"):
        return improve(class_weights.weighted(train, weights), *ask)
    keyed = prepared.folded(split.SLOTS).map(partial(_with_slots, weights=weights))
    return improve(keyed, *ask, "group" if prepared.split == "group" else "time")


def _with_slots(folded: tuple[Block, Array], weights: tuple[float, ...]) -> Block:
    """The block with each row's slot in the split as a second label."""
    block, slots = folded
    block = class_weights.weigh(block, weights).compact()
    return replace(block, labels=np.column_stack([scoring.labels_of(block), slots]).astype(np.float64))


def usable_folds(prepared: Prepared) -> Iterator[Fold]:
    """Those that have rows to validate on, and enough others to train on."""
    assert prepared.cleaning.label
    classes = len(prepared.cleaning.label.classes)
    for number in range(FOLDS):
        outside, inside = (side.keep() for side in prepared.fold(number, FOLDS))
        varied = np.count_nonzero(scoring.class_totals(outside, classes)) if classes else outside.shape.rows
        if inside.shape.rows and varied >= 2:
            yield outside, inside


def _best_alpha(prepared: Prepared, train: Source[Block], recipe: Recipe, weights: tuple[float, ...]) -> float | None:
    from steepest.models.search import choose_alpha

    announce("Choosing the penalty")
    weigh = partial(class_weights.weighted, weights=weights)
    folds = [(weigh(outside), weigh(inside)) for outside, inside in usable_folds(prepared)]
    if not folds:
        return None
    return choose_alpha(replace(recipe, solver="auto"), weigh(train), folds, len(folds) == FOLDS).alpha
