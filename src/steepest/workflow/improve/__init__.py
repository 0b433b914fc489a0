"""Step 5: cross-validation chooses a penalty, a label transform, curves and interactions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.models.recipe import Recipe
from steepest.sources.source import Shape, Source
from steepest.workflow.improve import folds, label
from steepest.workflow.improve.axes import Axes
from steepest.workflow.improve.fitting import Learner, Penalty
from steepest.workflow.improve.growth import Grower
from steepest.workflow.improve.label import LabelTransform
from steepest.workflow.improve.names import Names
from steepest.workflow.improve.result import Fixed, Improvement, Step
from steepest.workflow.improve.search import Attempt, Freedom, Search
from steepest.workflow.improve.trials import Judge, Trial

__all__ = ["Fixed", "Improvement", "LabelTransform", "Step", "improve"]

FEWEST_ROWS = 20
MOST_ROWS = 50_000
MOST_TERMS = 250
_MOST_CELLS = 4_000_000  # in the sample, which each fold copies
_MOST_CLASSES = 30  # for which terms are sought
_RESIDUALS = 1999
_MEASURES = {
    "squared": "mean squared error",
    "logistic": "log loss",
    "poisson": "half the Poisson deviance",
    "huber": "Huber loss",
    "quantile": "smoothed pinball loss",
}


def improve(
    source: Source[Block],
    recipe: Recipe,
    names: Sequence[str],
    columns: Sequence[str],
    fixed: Fixed,
    seed: int = 0,
    split: Literal["random", "group", "time"] = "random",
) -> Improvement:
    """Search for a better recipe than `recipe`, on a bounded sample of the training rows in `source`.

    `names` and `columns` give each feature's name and the table's column behind it, in a block's order:
    dense columns, levels, sparse columns. A level's name should stand alone, like "town=Ames".

    With a `split` by group or time, `Block.labels` has two columns: the label, and a number that is the
    row's group or its time. Folds then keep groups whole, or validate on later rows only.

    Unless `fixed.alpha`, the search chooses the penalty too. The recipe comes back as it was, with no
    steps, for a perceptron or Adaline, or if the rows are too few or too alike to cross-validate.
    """
    unchanged = Improvement(recipe, (), (), None, (), _MEASURES.get(recipe.loss, ""), 0.0, 0.0, 0, np.zeros(0))
    if recipe.model in ("perceptron", "adaline"):
        return unchanged
    sample, keys = _sample(source, recipe.classes, seed)
    labels = np.asarray(sample.labels)
    if len(sample) < FEWEST_ROWS or labels.min() == labels.max():
        return unchanged
    groups, splits = folds.make(sample, split, keys, recipe.classes > 0, seed)
    if not splits:
        return unchanged
    # A wild trial overflows, and then simply loses.
    with np.errstate(all="ignore"):
        learner = Learner(sample, recipe)
        judge, axes = Judge(splits, groups, learner), Axes(sample)
        freedom = _freedom(source, labels, recipe, fixed)
        shrinks = freedom.alpha and not recipe.l1_ratio
        strength = learner.usual_alpha * (1 if recipe.classes else 3) if shrinks else None
        start = judge.plain(Penalty(recipe.alpha, recipe.scale, strength))
        path = Search(judge, Grower(learner, axes, seed), freedom).run(start)
        naming = Names(names, columns, axes)
        steps = tuple(_step(attempt, path.trial, judge, naming) for attempt in path.attempts)
    best, terms = path.trial, path.trial.whole.terms
    chosen = learner.recipe_for(terms, best.penalty)
    if freedom.alpha and not recipe.summed and len(sample) < source.shape.rows:
        # Such an alpha is set against the mean loss, and more rows need less of it.
        share = len(sample) / source.shape.rows
        chosen = chosen.with_alpha(chosen.alpha * (share**0.5 if recipe.l1_ratio else share))
    return Improvement(
        chosen,
        *(naming.features(terms) if terms else ((), ())),
        best.transform,
        steps,
        unchanged.measure,
        start.loss,
        best.loss,
        len(sample),
        np.zeros(0) if recipe.classes else _residuals(best, judge),
    )


def _sample(source: Source[Block], classes: int, seed: int) -> tuple[Block, Array]:
    """As many rows as the search can afford, with plain float labels, and their groups or times."""
    shape = source.shape
    cells = 1 + shape.dense_width + 2 * shape.entries / max(shape.rows, 1)
    rows = max(min(MOST_ROWS * 2 // max(classes, 2), int(_MOST_CELLS / cells)), 300, 20 * classes)
    block = source.sample(rows, seed)
    block = (block if block.weights is None else block.pick(block.own(block.weights) > 0)).compact()
    labels = np.asarray(block.labels, np.float64).reshape(len(block), -1)
    weights = None if block.weights is None else block.weights.astype(np.float64)
    return replace(block, labels=labels[:, 0].copy(), weights=weights), labels[:, -1]


def _freedom(source: Source[Block], labels: Array, recipe: Recipe, fixed: Fixed) -> Freedom:
    alpha = not (fixed.alpha or (fixed.model and recipe.model == "linear"))
    bends = not fixed.degree and recipe.degree == 1
    if recipe.loss in ("logistic", "poisson") and not (alpha or recipe.alpha):
        bends = False  # a term that few rows reach often separates them, and then no optimum exists
    transforms = []
    if bends and recipe.loss == "squared" and not recipe.l1_ratio and label.is_skewed(labels):
        transforms = label.candidates(labels, source.reduce(label.span, label.merge_spans))
    return Freedom(
        alpha,
        recipe.model in ("ridge", "lasso", "elasticnet"),
        alpha and not fixed.scale,
        transforms,
        _most_terms(source.shape, len(labels), recipe.classes) if bends else 0,
    )


def _most_terms(shape: Shape, rows: int, classes: int) -> int:
    """Enough for most tables, and few enough that training on every row stays quick."""
    if classes > _MOST_CLASSES or not (shape.dense_width or shape.levels[1:]):
        return 0
    most = MOST_TERMS if shape.rows <= 1_000_000 else 100
    return min(most * 2 // max(classes + 1, 2), rows // 5)


def _step(attempt: Attempt, chosen: Trial, judge: Judge, naming: Names) -> Step:
    name, before, after, kept = attempt
    if name == "penalty":
        detail = f"alpha = {after.penalty.alpha:.3g}"
        detail += "" if judge.beats_constant(after) else ", with which the model is no better than a constant"
    elif name == "scaling":
        alpha, scale, _, columns = after.penalty
        detail = f"{scale}, with alpha = {alpha:.3g}"
        detail += f" and {columns:.4g} times that on numbers" if columns != 1 else ""
    elif after.transform and name == "label transform":
        detail = after.transform.formula
        if kept and after.loss >= before.loss:
            detail += ", which pays once curves are added"
        if kept and chosen.transform:
            detail += f"; predictions stop at {chosen.transform.invert(np.array(np.inf)):.4g}"
    else:
        detail = naming.summary(after.whole.terms[len(before.whole.terms) :])
        if kept and after.penalty.alpha != before.penalty.alpha:
            detail += f"; alpha = {after.penalty.alpha:.3g}"
    return Step(name, detail, after.loss, *judge.gain(before.losses, after.losses), bool(kept))


def _residuals(trial: Trial, judge: Judge) -> Array:
    labels = trial.transform.forward(judge.labels) if trial.transform else judge.labels
    errors = np.sort(labels - trial.decisions[:, 0])
    kept = min(len(errors), _RESIDUALS)
    return errors[(2 * np.arange(kept) + 1) * len(errors) // (2 * kept)]
