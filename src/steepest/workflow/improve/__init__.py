"""Step 5: cross-validation chooses a penalty, a label transform, curves and interactions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steepest.data import Block, Independence, MemorySource, Shape, Source, Terms, label_range
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.options.commands import TrainOptions
from steepest.workflow.improve import label
from steepest.workflow.improve.axes import Axes, Names
from steepest.workflow.improve.constraints import FREE, Constraints, bounds_of
from steepest.workflow.improve.fitting import Learner, Tuning
from steepest.workflow.improve.growth import ForwardSelection
from steepest.workflow.improve.label import LabelTransform
from steepest.workflow.improve.search import Attempt, Improvement, Search, SearchSpace, Step, Validated
from steepest.workflow.improve.smoothing import smooth_fit
from steepest.workflow.improve.trials import CrossValidation, Trial

__all__ = ["Constraints", "Improvement", "LabelTransform", "Step", "Validated", "bounds_of", "improve", "smooth_fit"]

FEWEST_ROWS = 20
MOST_ROWS = 50_000
MOST_TERMS = 250
_MOST_CELLS = 4_000_000  # in the sample, which each fold copies, and in all the folds together
_FEWEST_EVENTS = 15  # rows outside the commonest class: any curve can be drawn around fewer
_MOST_CLASSES = 30  # for which terms are sought
_DEALT_TWICE = 300  # rows; on fewer, much depends on which of them share a fold
_ENOUGH_TO_VALIDATE = 3000  # rows; past them, more folds add cost and little certainty


def improve(
    source: Source[Block], spec: ModelSpec, names: Sequence[str], columns: Sequence[str], options: TrainOptions,
    independence: Independence, needs_alpha: bool = False, seed: int = 0, dates: Collection[int] = (),
    constraints: Constraints = FREE,
) -> Improvement:  # fmt: skip
    """Search for a better model than `spec`, on a bounded sample of the training rows in `source`.

    `names` and `columns` give each feature's name and the table's column behind it, in a block's order. The search
    leaves alone what the `options` set, and the solver always. `needs_alpha` says that the given one is a placeholder:
    that much is searched without `options.improve` too, and on however few rows. `dates` are dense columns.
    """
    unchanged = Improvement(spec, (), (), None, (), spec.loss.title, 0.0, 0.0, 0)
    if spec.kind.solver != "auto":
        return unchanged
    sample = _sample(source, spec.classes, seed)
    in_full = options.improve and len(sample) >= FEWEST_ROWS
    folds = (
        _folds(sample, independence) if (in_full or needs_alpha or constraints.max_terms) and np.ptp(sample.y) else []
    )
    if not folds and not constraints.max_terms:
        return unchanged
    if not folds:  # the model must be made small even so
        folds, in_full, needs_alpha = [(np.arange(len(sample)),) * 2], False, False
    # A wild trial overflows, and then simply loses.
    with np.errstate(all="ignore"):
        clock = (
            columns.index(by)
            if independence.kind == "time" and (by := independence.column) in columns[: sample.dense_width]
            else None
        )
        learner, axes = Learner(sample, spec, clock, constraints), Axes(sample, clock)
        validation = CrossValidation(folds, independence.clusters(sample), learner, independence.kind == "time")
        space, times = SearchSpace(needs_alpha, needs_alpha), {*dates, *[clock] * (clock is not None)}
        if in_full:
            space = _search_space(source, sample, spec, options, needs_alpha, None if constraints.directions else times)
        strength = learner.usual_alpha * (1 if spec.classes else 3) if space.alpha and not spec.l1_ratio else None
        start = validation.plain(Tuning(spec.alpha, spec.scale, strength))
        path = Search(validation, ForwardSelection(learner, axes, seed), space).run(start)
        naming = Names(names, columns, axes)
        steps = tuple(_step(attempt, path.trial, validation, naming) for attempt in path.attempts)
    best, terms = path.trial, path.trial.whole.terms
    chosen = learner.final_spec(best.whole, best.tuning)
    chosen = replace(chosen, terms=chosen.terms and Terms(map(axes.carried_on, chosen.terms.terms)))
    if space.alpha and spec.reduction == "mean" and (share := len(sample) / source.shape.rows) < 1:
        # Such an alpha is set against the mean loss, and more rows need less of it.
        chosen = chosen.with_alpha(chosen.alpha * (share**0.5 if spec.l1_ratio else share))
    named, owners = naming.features(list(map(axes.carried_on, terms))) if terms else ((), ())
    title, validated = spec.loss.title, _validated(best, validation)
    return Improvement(
        chosen, named, owners, best.transform, steps, title, start.loss, best.loss, len(sample), validated
    )


def _sample(source: Source[Block], classes: int, seed: int) -> Block:
    """As many rows as the search can afford, with plain float labels."""
    shape = source.shape
    cells = 1 + shape.dense_width + 2 * shape.entries / max(shape.rows, 1)
    rows = max(min(MOST_ROWS * 2 // max(classes, 2), int(_MOST_CELLS / cells)), 300, 20 * classes)
    block = source.sample(rows, seed).counted().compact()
    return replace(
        block, labels=block.y.astype(np.float64), weights=None if block.weights is None else block.row_weights
    )


def _folds(sample: Block, independence: Independence) -> list[tuple[Array, Array]]:
    """The training and validation rows of as many folds as are worth their cost."""
    dealt = independence.deal(MemorySource.of(sample), twice=sample.dense_width < len(sample) < _DEALT_TWICE)
    folds = [(np.flatnonzero(train[sample.units]), np.flatnonzero(valid[sample.units])) for train, valid in dealt]
    enough = 1 + int(np.cumsum([len(valid) for _, valid in folds]).searchsorted(_ENOUGH_TO_VALIDATE))
    return folds[: min(enough, max(2, _MOST_CELLS // (len(sample) * max(sample.dense_width, 1))))]


def _search_space(
    source: Source[Block],
    sample: Block,
    spec: ModelSpec,
    options: TrainOptions,
    needs_alpha: bool,
    times: Collection[Any] | None,
) -> SearchSpace:
    alpha = options.alpha is None and spec.kind.tunes_alpha != "never" and options.model != "linear"
    # Without a penalty, a term that few rows reach often separates them, and then no optimum exists.
    bends = options.degree is None and not (spec.loss.separation and not (alpha or spec.alpha))
    transforms = []
    if bends and spec.loss.is_quadratic and not spec.l1_ratio and label.is_skewed(sample.y):
        transforms = label.candidates(sample, label_range(source), times)
    if spec.classes and len(sample) - np.bincount(sample.y.astype(np.intp)).max() < _FEWEST_EVENTS:
        bends = False
    terms = _most_terms(source.shape, len(sample), spec.classes) if bends else 0
    return SearchSpace(alpha, needs_alpha, alpha and options.scale is None, transforms, terms)


def _most_terms(shape: Shape, rows: int, classes: int) -> int:
    """Enough for most tables, and few enough that training on every row stays quick."""
    if classes > _MOST_CLASSES or not (shape.dense_width or shape.levels[1:]):
        return 0
    most = MOST_TERMS if shape.rows <= 1_000_000 else 100
    return min(most * 2 // max(classes + 1, 2), rows // 5)


def _step(attempt: Attempt, chosen: Trial, validation: CrossValidation, naming: Names) -> Step:
    name, before, after, kept = attempt
    if name == "penalty":
        detail = f"alpha = {after.tuning.alpha:.3g}"
        detail += "" if validation.beats_constant(after) else ", with which the model is no better than a constant"
    elif name == "scaling":
        alpha, scale, _, columns = after.tuning
        detail = f"{scale}, with alpha = {alpha:.3g}"
        detail += f" and {columns:.4g} times that on numbers" if columns != 1 else ""
    elif after.transform and name == "label transform":
        detail = after.transform.formula
        if kept and after.loss >= before.loss:
            detail += ", which pays once curves are added"
        if kept and chosen.transform and chosen.transform.stops:
            detail += f"; predictions stop at {chosen.transform.invert(np.array(np.inf)):.4g}"
    elif after.whole.kept is not None:
        detail = f"{after.whole.kept.sum():,} of {before.whole.design.width - 1:,}, as asked"
    else:
        known = set(before.whole.terms)
        detail = naming.summary([term for term in after.whole.terms if term not in known])
        detail += "; a penalty for each column" * (after.whole.strengths is not None)
        if kept and after.tuning.alpha != before.tuning.alpha:
            detail += f"; alpha = {after.tuning.alpha:.3g}"
    return Step(name, detail, after.loss, *validation.gain(before.losses, after.losses), bool(kept))


def _validated(trial: Trial, validation: CrossValidation) -> tuple[Validated, ...]:
    clock, decisions = (
        validation.learner.clock,
        trial.transform.tamed(trial.decisions) if trial.transform else trial.decisions,
    )
    parts = np.split(decisions, np.cumsum([len(fold.valid) for fold in validation.folds])[:-1])
    ends = [0.0 if clock is None else float(fold.train.column(clock).max()) for fold in validation.folds]
    return tuple(map(Validated, (fold.valid for fold in validation.folds), parts, ends))
