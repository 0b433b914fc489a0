"""Steps 3 to 5 on a cleaned table: improve, train, and test once at the end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from steepest.errors import InputError
from steepest.kernels.block import Array, Block
from steepest.models.metrics import ClassBaseline, RegressionBaseline
from steepest.models.recipe import Recipe
from steepest.sources.joined import joined
from steepest.sources.source import Source
from steepest.tables.names import shown
from steepest.workflow import bands, class_weights, scoring, split
from steepest.workflow.cleaning import Label, Prepared
from steepest.workflow.explain import Features
from steepest.workflow.fitted import Fitted, Origin
from steepest.workflow.improve import Fixed, Improvement, LabelTransform, improve
from steepest.workflow.options import TrainOptions
from steepest.workflow.predictor import Predictor
from steepest.workflow.progress import announce
from steepest.workflow.reporting import Sketch
from steepest.workflow.scoring import Assessment, Fold, Trial
from steepest.workflow.self_train import Learn, SelfTrainer

FOLDS = 5
SMALL_TABLE = 1000  # training rows, below which the held-out ones are too few to stand alone
_ROWS_PER_WEIGHT = 50  # from which training errors are all but those on new rows
_ENOUGH_ERRORS = 3000


@dataclass(frozen=True)
class Learner:
    """Trains one chosen recipe on any of a table's rows."""

    recipe: Recipe
    transform: LabelTransform | None
    class_weights: tuple[float, ...]
    names: list[str]  # of the features
    classes: tuple[str, ...]

    def __call__(self, rows: Source[Block]) -> Predictor:
        weighted = class_weights.weighted(rows, self.class_weights)
        return Predictor.trained(self.recipe, self.transform, weighted, self.names, self.classes)


def run(
    prepared: Prepared, options: TrainOptions, origin: Origin, test: Source[Block] | None = None
) -> Fitted:
    """`test` holds rows from another table, to take the place of the split's."""
    cleaning, train = prepared.cleaning, prepared.train.keep()
    assert cleaning.label
    recipe, search_alpha = options.recipe(cleaning, prepared.rows.train)
    _check(prepared, options, recipe, train)
    weights = class_weights.learn(options.class_weight, cleaning.label, train)
    baseline = scoring.learn_baseline(recipe, train, balanced=options.class_weight == "balanced")
    improvement = _improve(prepared, train, options, recipe, weights) if options.improves else None
    search_alpha = search_alpha and not (improvement and improvement.steps)
    if search_alpha:
        recipe = _with_best_alpha(prepared, train, recipe, weights)
    elif improvement:
        recipe = improvement.recipe
    names = list(improvement.names) if improvement and improvement.names else cleaning.feature_names
    transform = improvement.transform if improvement else None
    learn: Learn = Learner(recipe, transform, weights, names, cleaning.label.classes)
    self_training = None
    if options.self_train and isinstance(baseline, ClassBaseline):
        announce("Trying self-training")
        trainer = SelfTrainer(learn, prepared.unlabelled.keep(), baseline)
        self_training = trainer.check(list(_folds(prepared)))
        learn = trainer if self_training.kept else learn
    announce("Training")
    predictor = learn(train)
    announce("Testing")
    usable = predictor.linear.status != "diverged"
    # Terms that were chosen on all the training rows would flatter any folds of them.
    small = prepared.rows.train < SMALL_TABLE and not (improvement and improvement.names)
    folds = list(_trials(prepared, learn)) if usable and small else []
    held_out = test or (prepared.test if prepared.rows.test else None)
    assessment = Assessment.of(predictor, baseline, train, held_out, folds)
    band = None if recipe.classes else _band(prepared, train, learn, predictor, improvement, folds)
    if refitted := options.refit and usable and held_out is not None:
        announce("Training on every row")
        train = prepared.labelled if test is None else joined(train, test)
        predictor = learn(train)
    features = Features.of(cleaning, improvement, predictor, scoring.thinned(train))
    return Fitted(
        origin,
        cleaning,
        predictor,
        features,
        Sketch.of(train, cleaning, predictor.linear, features),
        assessment,
        baseline if isinstance(baseline, RegressionBaseline) else None,
        baseline if isinstance(baseline, ClassBaseline) else None,
        band,
        improvement,
        search_alpha,
        weights,
        self_training,
        refitted,
    )


def _check(prepared: Prepared, options: TrainOptions, recipe: Recipe, train: Source[Block]) -> None:
    assert prepared.cleaning.label
    label = shown(prepared.cleaning.label.name)
    if options.self_train and not recipe.classes:
        raise InputError(f"--self-train is for classification, but the label {label} is a number.")
    if recipe.classes and np.count_nonzero(scoring.class_totals(train, recipe.classes)) < 2:
        raise InputError(f"The training rows hold only one class of {label}. Split the table another way.")
    require_counts(recipe, train, prepared.cleaning.label)


def require_counts(recipe: Recipe, rows: Source[Block], label: Label) -> None:
    if recipe.loss == "poisson" and (lowest := rows.reduce(_lowest_label, min)) < 0:
        raise InputError(
            f"A Poisson model needs counts, but the label {shown(label.name)} is as low as {lowest:g}."
        )


def _lowest_label(block: Block) -> float:
    return float(scoring.labels_of(block).min(initial=0))


def _improve(
    prepared: Prepared,
    train: Source[Block],
    options: TrainOptions,
    recipe: Recipe,
    weights: tuple[float, ...],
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


def _folds(prepared: Prepared) -> Iterator[Fold]:
    """Those that have rows to validate on, and enough others to train on."""
    assert prepared.cleaning.label
    classes = len(prepared.cleaning.label.classes)
    for number in range(FOLDS):
        outside, inside = (side.keep() for side in prepared.fold(number, FOLDS))
        varied = np.count_nonzero(scoring.class_totals(outside, classes)) if classes else outside.shape.rows
        if inside.shape.rows and varied >= 2:
            yield outside, inside


def _trials(prepared: Prepared, learn: Learn) -> Iterator[Trial]:
    for outside, inside in _folds(prepared):
        if (predictor := learn(outside)).linear.status != "diverged":
            yield predictor, inside


def _with_best_alpha(
    prepared: Prepared, train: Source[Block], recipe: Recipe, weights: tuple[float, ...]
) -> Recipe:
    from steepest.models.search import choose_alpha

    announce("Choosing the penalty")
    weigh = partial(class_weights.weighted, weights=weights)
    folds = [(weigh(outside), weigh(inside)) for outside, inside in _folds(prepared)]
    if not folds:
        return recipe
    search = choose_alpha(replace(recipe, solver="auto"), weigh(train), folds, partition=len(folds) == FOLDS)
    return recipe.with_alpha(search.alpha)


def _band(
    prepared: Prepared,
    train: Source[Block],
    learn: Learn,
    predictor: Predictor,
    improvement: Improvement | None,
    folds: list[Trial],
) -> bands.Band:
    """From the best errors at hand. Held-out rows have no part in it."""
    linear, widening = predictor.linear, 1.0
    if linear.rows >= _ROWS_PER_WEIGHT * linear.design.width or linear.status == "diverged":
        folds, widening = [(predictor, train)], 1 + linear.design.width / linear.rows
    elif (
        improvement and improvement.changed and len(improvement.residuals) and linear.recipe.loss != "poisson"
    ):
        # The search's own folds had no part in choosing its terms, as these would have.
        return bands.Band.of(improvement.residuals)
    elif not folds:
        folds = list(islice(_trials(prepared, learn), -(-_ENOUGH_ERRORS * FOLDS // linear.rows)))
    if not folds:
        return bands.Band(np.zeros(0))
    return bands.Band.of(
        widening * bands.errors_of(predictor, *scoring.raw_pairs(folds, scoring.ENOUGH_ROWS))
    )
