"""Steps 3 to 5 on a cleaned table: improve, train, and test once at the end. Then learning from new rows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np

from steepest import data, progress
from steepest.data import Block, Source, balanced_weights, codes_of, label_totals, weigh_classes
from steepest.errors import InputError
from steepest.linear import ModelSpec, OnlineLearner, Scatter
from steepest.objective import LOSSES
from steepest.options.commands import MODELS, FitOptions
from steepest.options.declaration import POSITIVE, spelt
from steepest.options.descent import GradientDescent
from steepest.tables import cells
from steepest.text import listed, shown
from steepest.workflow.cleaning import Cleaned, Cleaning, Label, Prepared
from steepest.workflow.explain import Features, Sketch
from steepest.workflow.fitted import Fitted, Origin, Update
from steepest.workflow.improve import Improvement, improve
from steepest.workflow.predictor import Predictor
from steepest.workflow.self_train import Learn, SelfTrainer
from steepest.workflow.testing import Assessment, ClassBaseline, ConformalInterval, Run, Scores, errors_of, scoring

SMALL_TABLE = 1000  # training rows, below which the held-out ones are too few to stand alone
_ROWS_PER_WEIGHT = 50  # from which training errors are all but those on new rows
_ENOUGH_ERRORS = 2000  # to place the ends of a 95% interval within a few percent


def run(prepared: Prepared, options: FitOptions, origin: Origin, test: Cleaned | None = None) -> Fitted:
    """`test` holds rows from another table, to take the place of the split's."""
    cleaning, train, independence = prepared.cleaning, prepared.train.keep(), prepared.independence
    label = cast(Label, cleaning.label)
    spec, needs_alpha = _spec(options, cleaning, prepared.rows.train)
    _check_labels(spec, train, label)
    baseline = scoring.learn_baseline(spec, train, balanced=options.class_weight == "balanced")
    if isinstance(baseline, ClassBaseline) and np.count_nonzero(baseline.shares) < 2:
        raise InputError(f"The training rows hold only one class of {shown(label.name)}. Split the table another way.")
    weights, improves = _class_weights(options.class_weight, label, train), options.improve and not options.fixed_rate
    found = None
    if improves or needs_alpha:
        progress.announce("Searching for a better model" if improves else "Choosing the penalty")
        names, wishes = (cleaning.feature_names, cleaning.feature_columns), replace(options, improve=improves)
        found = improve(weigh_classes(train, weights), spec, *names, wishes, independence, needs_alpha, options.seed)
        spec = found.spec
    improvement, self_training = found if improves else None, None

    def learn_plainly(rows: Source[Block]) -> Predictor:
        return Predictor.trained(spec, found.transform if found else None, weigh_classes(rows, weights))

    learn: Learn = learn_plainly
    if options.self_train and isinstance(baseline, ClassBaseline):
        progress.announce("Trying self-training")
        trainer = SelfTrainer(learn, prepared.unlabelled.keep(), baseline, independence)
        self_training = trainer.check(list(independence.folds(train, spec.classes)))
        learn = trainer if self_training.kept else learn
    progress.announce("Training")
    predictor = learn(train)
    progress.announce("Testing")
    usable = predictor.linear.status != "diverged"
    every_fold = ((learn(training), validation) for training, validation in independence.folds(train, spec.classes))
    runs = (each for each in every_fold if each[0].linear.status != "diverged")
    # Terms that were chosen on all the training rows would flatter any folds of them.
    folds = list(runs) if usable and prepared.rows.train < SMALL_TABLE and not (found and found.names) else []
    held_out = test.labelled if test else prepared.test if prepared.rows.test else None
    kinds = independence, (test or prepared).independence
    assessment = Assessment.of((predictor, train), (predictor, held_out) if held_out else None, folds, baseline, kinds)
    conformal = None if spec.classes else _conformal(prepared, (predictor, train), improvement, folds or runs)
    if refitted := options.refit and usable and held_out is not None:
        progress.announce("Training on every row")
        predictor = learn(train := prepared.labelled if test is None else data.joined(train, test.labelled))
    features = Features.of(cleaning, improvement, predictor, train.thinned(scoring.ENOUGH_ROWS).keep())
    sketch, searched = Sketch.of(train, cleaning, predictor.linear, features), bool(found and found.steps)
    history = improvement, searched and not improves, weights, self_training, refitted
    fitted = Fitted(origin, cleaning, predictor, features, sketch, assessment, baseline, conformal, *history)
    if independence.kind == "rows" or fitted.why_no_inference:
        return fitted
    return replace(fitted, scatter=Scatter.of_clusters(predictor.linear, train, independence))


def _spec(options: FitOptions, cleaning: Cleaning, rows: int) -> tuple[ModelSpec, bool]:
    """What to train on so many rows, and whether its alpha is a mere placeholder."""
    classes, alpha = len(cast(Label, cleaning.label).classes), options.alpha
    # Without a penalty, such a model can fit every training row and tell nothing about new ones.
    too_free = any(rule.kind == "text" for rule in cleaning.used) or len(cleaning.feature_names) >= rows
    too_free = too_free and not options.fixed_rate
    model = options.named_model or (
        "logistic" if classes else "ridge" if alpha or (too_free and alpha is None) else "linear"
    )
    kind, scale = MODELS[model], options.scale or ("none" if options.fixed_rate else "standard")
    own = {name: getattr(options, name) for name in ("l1_ratio", "degree", "solver", "seed")}
    own |= {"classes": classes, "alpha": kind.alpha if alpha is None else alpha, "scale": scale}
    spec = ModelSpec.named(model, options.given().get(LOSSES[kind.loss].parameter_name), **own)
    if options.descent_settings:
        descent = spec.descent or cast(GradientDescent, replace(spec, solver="batch").descent)
        # Someone who sets both the rate and the epochs expects to get every one of them.
        tol = None if options.fixed_rate and options.epochs and isinstance(options.solver, str) else descent.tol
        spec = replace(spec, solver=replace(descent, tol=tol, **options.descent_settings))
    return spec, alpha is None and (kind.tunes_alpha == "always" or (too_free and kind.tunes_alpha == "if too free"))


def _check_labels(spec: ModelSpec, rows: Source[Block], label: Label) -> None:
    if (allowed := spec.loss.labels).low > -math.inf and (lowest := data.label_range(rows)[0]) < allowed.low:
        raise InputError(
            f"{spec.kind.title} needs each label to be {allowed.wanted}, "
            f"but {shown(label.name)} is as low as {lowest:g}."
        )


def _class_weights(wish: str | Mapping[Any, float] | None, label: Label, train: Source[Block]) -> tuple[float, ...]:
    """A weight for each class from "balanced", "A=2,B=1" or a mapping. Empty if there is no wish."""
    option = spelt("class_weight")
    if wish is None or wish == "balanced":
        return tuple(balanced_weights(label_totals(train, len(label.classes))).tolist()) if wish else ()
    if isinstance(wish, str):
        try:
            wish = {name: float(weight) for name, weight in (pair.rsplit("=", 1) for pair in wish.split(","))}
        except ValueError:
            raise InputError(f"{option} takes balanced, or pairs such as yes=5,no=1, not {shown(wish)}.") from None
    codes = codes_of(cells.keys_of(list(map(str, wish))), cells.keys_of(label.classes))
    weights = [1.0] * len(label.classes)
    for code, (name, weight) in zip(codes, wish.items(), strict=True):
        if code < 0:
            raise InputError(f"{option}: there is no class {shown(name)}, only {listed(label.classes)}.")
        weights[code] = float(POSITIVE.check(f"{option} for {shown(name)}", weight))
    return tuple(weights)


def _conformal(prepared: Prepared, trained: Run, found: Improvement | None, folds: Iterable[Run]) -> ConformalInterval:
    """From the best errors that are at hand, or failing those from folds."""
    predictor, linear, widening = trained[0], trained[0].linear, 1.0
    if linear.rows >= _ROWS_PER_WEIGHT * linear.design.width or linear.status == "diverged":
        folds, widening = [trained], 1 + linear.design.width / linear.rows
    elif prepared.rows.test >= _ENOUGH_ERRORS:
        folds = [(predictor, prepared.test)]
    elif found and found.changed and len(found.residuals):
        # The search's own folds had no part in choosing its terms, as these would have.
        return ConformalInterval.of(found.residuals)
    if not (runs := list(islice(folds, -(-_ENOUGH_ERRORS * data.FOLDS // linear.rows)))):
        return ConformalInterval(np.zeros(0))
    return ConformalInterval.of(widening * errors_of(predictor, *scoring.raw_pairs(runs, scoring.ENOUGH_ROWS)))


def unknown_classes(
    cleaning: Cleaning, origin: Origin, new: Cleaned, then: str = "Those rows are left out of the scores."
) -> list[str]:
    """A sentence about the rows whose class the model has never been told of, if there are any."""
    count, label = new.rows.set_aside.get("another class"), cleaning.label
    if not count or label is None or origin.only_classes:
        return []
    return [
        f"In {new.table.name}, {count:,} of the rows have a class of {shown(label.name)} that the model does "
        f"not know. It knows {listed(label.classes)}. {then}"
    ]


def scores_on(fitted: Fitted, new: Cleaned) -> Scores:
    return scoring.score([(fitted.predictor, new.labelled)], fitted.baseline, new.independence)


def update(fitted: Fitted, new: Cleaned) -> Fitted:
    """The model after these rows too, with the cleaning and the terms that it had."""
    predictor, learner = fitted.predictor, OnlineLearner(fitted.linear)
    for fault in unknown_classes(fitted.cleaning, fitted.origin, new, "Fit it again on all the rows."):
        raise InputError(fault)
    _check_labels(predictor.linear.spec, new.labelled, fitted.label)
    record = Update(new.table.name, new.rows, scores_on(fitted, new), learner.is_exact)
    rows = weigh_classes(new.labelled, fitted.class_weights)
    linear = learner.learn(rows.map(predictor.transform.apply) if predictor.transform else rows)
    means = fitted.features.means + (predictor.linear.design.origins - linear.design.origins)
    predictor, features = replace(predictor, linear=linear), replace(fitted.features, means=means)
    return replace(fitted, predictor=predictor, features=features, updates=(*fitted.updates, record))
