"""Steps 3 to 5 on a cleaned table: improve, train, and test once at the end."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from steepest.errors import InputError
from steepest.kernels.block import Block
from steepest.models.metrics import ClassBaseline, RegressionBaseline
from steepest.models.recipe import Recipe
from steepest.sources.joined import joined
from steepest.sources.source import Source
from steepest.tables.names import shown
from steepest.workflow import bands, scoring
from steepest.workflow.choosing import FOLDS, choose, usable_folds
from steepest.workflow.cleaning import Label, Prepared
from steepest.workflow.explain import Features
from steepest.workflow.fitted import Fitted, Origin
from steepest.workflow.improve import Improvement
from steepest.workflow.options import TrainOptions
from steepest.workflow.predictor import Predictor
from steepest.workflow.progress import announce
from steepest.workflow.reporting import Sketch
from steepest.workflow.scoring import Assessment, Trial
from steepest.workflow.self_train import Learn, SelfTrainer

SMALL_TABLE = 1000  # training rows, below which the held-out ones are too few to stand alone
_ROWS_PER_WEIGHT = 50  # from which training errors are all but those on new rows
_ENOUGH_ERRORS = 2000


def run(prepared: Prepared, options: TrainOptions, origin: Origin, test: Source[Block] | None = None) -> Fitted:
    """`test` holds rows from another table, to take the place of the split's."""
    cleaning, train = prepared.cleaning, prepared.train.keep()
    assert cleaning.label
    recipe, search_alpha = options.recipe(cleaning, prepared.rows.train)
    _check(prepared, options, recipe, train)
    baseline = scoring.learn_baseline(recipe, train, balanced=options.class_weight == "balanced")
    choice = choose(prepared, train, options, recipe, search_alpha)
    improvement = choice.improvement
    learn: Learn = choice.learn
    self_training = None
    if options.self_train and isinstance(baseline, ClassBaseline):
        announce("Trying self-training")
        trainer = SelfTrainer(learn, prepared.unlabelled.keep(), baseline)
        self_training = trainer.check(list(usable_folds(prepared)))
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
        choice.alpha_searched,
        choice.class_weights,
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
        raise InputError(f"A Poisson model needs counts, but the label {shown(label.name)} is as low as {lowest:g}.")


def _lowest_label(block: Block) -> float:
    return float(scoring.labels_of(block).min(initial=0))


def _trials(prepared: Prepared, learn: Learn) -> Iterator[Trial]:
    for outside, inside in usable_folds(prepared):
        if (predictor := learn(outside)).linear.status != "diverged":
            yield predictor, inside


def _band(
    prepared: Prepared,
    train: Source[Block],
    learn: Learn,
    predictor: Predictor,
    improvement: Improvement | None,
    folds: list[Trial],
) -> bands.Band:
    """From the best errors that are at hand, or failing those from folds."""
    linear, widening = predictor.linear, 1.0
    if linear.rows >= _ROWS_PER_WEIGHT * linear.design.width or linear.status == "diverged":
        folds, widening = [(predictor, train)], 1 + linear.design.width / linear.rows
    elif prepared.rows.test >= _ENOUGH_ERRORS:
        folds = [(predictor, prepared.test)]
    elif improvement and improvement.changed and len(improvement.residuals) and linear.recipe.loss != "poisson":
        # The search's own folds had no part in choosing its terms, as these would have.
        return bands.Band.of(improvement.residuals)
    elif not folds:
        folds = list(islice(_trials(prepared, learn), -(-_ENOUGH_ERRORS * FOLDS // linear.rows)))
    if not folds:
        return bands.Band(np.zeros(0))
    return bands.Band.of(widening * bands.errors_of(predictor, *scoring.raw_pairs(folds, scoring.ENOUGH_ROWS)))
