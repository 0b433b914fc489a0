"""Steps 3 to 5 on a cleaned table: improve, train, and test once at the end. Then learning from new rows."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from steepest import data, native, progress
from steepest.data import Block, Fold, Shape, Source, balanced_weights, codes_of, label_totals, weigh_classes
from steepest.errors import InputError
from steepest.linear import (
    ModelSpec,
    OnlineLearner,
    Scatter,
    can_resume,
    in_fixed_order,
    rank,
    resumed,
    with_earlier_rows,
)
from steepest.objective import LOSSES
from steepest.options.commands import MODELS, FitOptions
from steepest.options.declaration import POSITIVE, spelt
from steepest.options.descent import GradientDescent
from steepest.tables import cells
from steepest.text import called, listed, shown
from steepest.workflow import calibration
from steepest.workflow.cleaning import Cleaned, Cleaning, Label, Prepared
from steepest.workflow.cleaning.rules import Text
from steepest.workflow.constraining import constraints_of, with_bounds
from steepest.workflow.effects import Sketch
from steepest.workflow.effects.measure import sketched
from steepest.workflow.explain import Features
from steepest.workflow.fitted import Fitted, Origin, Update
from steepest.workflow.improve import Improvement, improve
from steepest.workflow.improve.label import LabelTransform
from steepest.workflow.predictor import Predictor
from steepest.workflow.self_train import Learn, SelfTrainer, SelfTraining
from steepest.workflow.testing import Assessment, ClassBaseline, ConformalInterval, Scores, scoring
from steepest.workflow.testing.metrics import Baseline
from steepest.workflow.testing.verdict import WEAK_GAIN

SMALL_TABLE = 1000  # training rows, below which the held-out ones are too few to stand alone
_FOR_LEAST_SQUARES = "precise.sweep_out precise.shift precise.gram precise.unshift"  # loops to compile ahead
_FOR_NEWTON = "dense.gradient vectors.penalise"
_TRIED_ROWS = 2000  # on which a freer model is tried: enough to show a gain that is worth naming


class _Trained(NamedTuple):
    """Steps 3 and 5 on a table's training rows."""

    prepared: Prepared
    rows: Source[Block]
    predictor: Predictor
    learn: Learn  # trains the same model on other rows
    baseline: Baseline
    found: Improvement | None  # by step 5, or by the search for alpha alone
    class_weights: tuple[float, ...]
    self_training: SelfTraining | None

    def folds(self) -> Iterator[tuple[Predictor, Fold]]:
        folds = self.prepared.independence.folds(self.rows, self.predictor.linear.spec.classes)
        every = ((self.learn(fold.training), fold) for fold in folds)
        return (each for each in every if each[0].linear.status != "diverged")


def run(
    prepared: Prepared, options: FitOptions, origin: Origin, test: Cleaned | None = None,
    every_row: Callable[[], Prepared] | None = None,
) -> Fitted:  # fmt: skip
    """`test` holds rows from another table, to take the place of the split's. `every_row` prepares a refit."""
    trained = _train(prepared, options)
    progress.announce("Testing")
    usable, found = trained.predictor.linear.status != "diverged", trained.found
    # Terms that were chosen on all the training rows would flatter any folds of them.
    folds = (
        list(trained.folds()) if usable and prepared.rows.train < SMALL_TABLE and not (found and found.names) else []
    )
    held_out = test.labelled if test else prepared.test if prepared.rows.test else None
    kinds, predictor = (prepared.independence, (test or prepared).independence), trained.predictor
    tested_on = (predictor, held_out) if held_out else None
    assessment = Assessment.of((predictor, trained.rows), tested_on, folds, trained.baseline, kinds)
    if usable and (held_out or folds) and (assessment.train.gain or 0) < WEAK_GAIN:
        assessment = replace(assessment, headroom=_headroom(trained, options))
    conformal, improvement = _conformal(trained, options, folds), _improvement(trained, options)
    if usable and conformal and held_out:
        model = (
            conformal,
            predictor,
            bool(improvement and improvement.changed),
            prepared.cleaning,
            prepared.independence,
        )
        assessment = calibration.with_intervals_tested(assessment, *model, trained.rows, held_out)
    if not (usable and every_row):
        return _fitted(trained, options, origin, assessment, conformal)
    progress.announce("Learning from every row")
    final = _train(every_row(), options)
    tested, known = (cells.keys_of(cast(Label, own.prepared.cleaning.label).classes) for own in (trained, final))
    assessment = assessment if tested == known else assessment.recoded(codes_of(tested, known), len(known))
    return replace(_fitted(final, options, origin, assessment, _conformal(final, options, [])), refitted=True)


def _train(prepared: Prepared, options: FitOptions) -> _Trained:
    cleaning, train, independence = prepared.cleaning, prepared.train.keep(), prepared.independence
    label = cast(Label, cleaning.label)
    spec, needs_alpha = _spec(options, cleaning, train.shape)
    native.expect(f"{native.FOR_TABLES} {_FOR_LEAST_SQUARES if spec.is_least_squares else _FOR_NEWTON}")
    _check_labels(spec, train, label)
    baseline = scoring.learn_baseline(spec, train, balanced=options.class_weight == "balanced")
    if isinstance(baseline, ClassBaseline) and np.count_nonzero(baseline.shares) < 2:
        how = (
            f"The table is a series; pass {spelt('split', 'random')}"
            if independence.inferred
            else "Split the table another way"
        )
        raise InputError(f"The training rows hold only one class of {shown(label.name)}. {how}.")
    weights, found, self_training = _class_weights(options.class_weight, label, train), None, None
    constraints = constraints_of(options, cleaning)
    spec = with_bounds(spec, constraints, cleaning)
    if options.improves or needs_alpha or constraints.max_terms:
        progress.announce("Searching for a better model" if options.improves else "Choosing the penalty")
        found = _search(
            prepared, weigh_classes(train, weights), spec, replace(options, improve=options.improves), needs_alpha
        )
        spec = found.spec

    def learn_plainly(rows: Source[Block]) -> Predictor:
        return Predictor.trained(spec, found.transform if found else None, weigh_classes(rows, weights))

    learn: Learn = learn_plainly
    if options.self_train and isinstance(baseline, ClassBaseline):
        progress.announce("Trying self-training")
        trainer = SelfTrainer(learn, prepared.unlabelled.keep(), baseline, independence)
        self_training = trainer.check(list(independence.folds(train, spec.classes)))
        learn = trainer if self_training.kept else learn
    progress.announce("Training")
    return _Trained(prepared, train, learn(train), learn, baseline, found, weights, self_training)


def _search(
    prepared: Prepared, rows: Source[Block], spec: ModelSpec, options: FitOptions, needs_alpha: bool
) -> Improvement:
    cleaning = prepared.cleaning
    dates = [place for place, feature in enumerate(cleaning.dense) if feature.role == "trend"]
    names = cleaning.feature_names, cleaning.feature_columns
    constraints = constraints_of(options, cleaning)
    return improve(rows, spec, *names, options, prepared.independence, needs_alpha, options.seed, dates, constraints)


def _headroom(trained: _Trained, options: FitOptions) -> float:
    """The share of the loss that step 5 would remove by freeing the model, if the options held it back.

    A small gain alone is no sign of underfitting: the true model of a noisy label has one too.
    """
    spec, found = trained.predictor.linear.spec, trained.found
    is_free = options.improves and options.alpha is None and options.degree is None
    if is_free or spec.is_bounded or (found and (found.names or found.transform)):
        return 0.0
    rows = weigh_classes(trained.rows.thinned(_TRIED_ROWS).keep(), trained.class_weights)
    if spec.reduction == "sum":
        spec = spec.with_alpha(spec.alpha * rows.shape.rows / trained.rows.shape.rows)
    freer = _search(
        trained.prepared, rows, spec, FitOptions(None, seed=options.seed, interactions=options.interactions), False
    )
    return (
        1 - freer.loss / freer.start_loss if freer.changed and (freer.names or freer.spec.alpha < spec.alpha) else 0.0
    )


def _fitted(
    trained: _Trained, options: FitOptions, origin: Origin, assessment: Assessment, conformal: ConformalInterval | None
) -> Fitted:
    """With all that a model keeps of its training rows."""
    prepared, train, predictor, _, baseline, found, weights, self_training = trained
    cleaning, independence = prepared.cleaning, prepared.independence
    learned = weigh_classes(train, weights)
    linear = with_earlier_rows(
        predictor.linear, learned.map(predictor.transform.apply) if predictor.transform else learned
    )
    predictor = replace(predictor, linear=linear)
    improvement = (own := _improvement(trained, options)) and replace(own, validated=())
    features = Features.of(cleaning, improvement, linear, train.thinned(scoring.ENOUGH_ROWS).keep())
    sketch = sketched(learned, cleaning, predictor, features, independence)
    searched = bool(found and found.steps and not improvement)
    history = improvement, searched, weights, self_training
    fitted = Fitted(origin, cleaning, predictor, features, sketch, assessment, baseline, conformal, *history)
    fitted = replace(fitted, latest=scoring.latest_baseline(linear.spec, train, baseline, independence))
    if fitted.why_no_inference or linear.rows <= rank(linear) + linear.spec.intercept:
        return fitted
    if independence.kind != "rows":
        return replace(fitted, scatter=Scatter.of_clusters(linear, train, independence))
    # Classic errors take relative weights for precisions, and trust the variance of counts to follow their mean.
    if (cleaning.weight and not independence.counts) or (linear.pearson and not linear.spec.loss.dispersed):
        return replace(fitted, scatter=Scatter.of_rows(linear, train, independence.counts, cautious=True))
    return fitted


def _spec(options: FitOptions, cleaning: Cleaning, shape: Shape) -> tuple[ModelSpec, bool]:
    """What to train on such rows, and whether its alpha is a mere placeholder."""
    classes, alpha = len(cast(Label, cleaning.label).classes), options.alpha
    # Without a penalty, such a model can fit every training row and tell nothing about new ones.
    too_free = (
        any(isinstance(rule, Text) and not rule.separator for rule in cleaning.used)
        or len(cleaning.feature_names) >= shape.rows
    )
    too_free = too_free and not options.fixed_rate
    model = options.named_model or (
        "logistic" if classes else "ridge" if alpha or (too_free and alpha is None) else "linear"
    )
    kind, scale = MODELS[model], options.scale or ("none" if options.fixed_rate else "standard")
    own = {name: getattr(options, name) for name in ("l1_ratio", "degree", "solver", "seed")}
    # A penalty that is set against a sum must not depend on the unit of relative weights.
    usual = kind.alpha * (shape.weight / shape.rows if kind.reduction == "sum" and not options.counts else 1)
    own |= {"classes": classes, "alpha": usual if alpha is None else alpha, "scale": scale}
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


def _conformal(trained: _Trained, options: FitOptions, folds: list[tuple[Predictor, Fold]]) -> ConformalInterval | None:
    """`folds` have been trained already, if there are any."""
    if trained.predictor.linear.spec.classes:
        return None
    cleaning, independence = trained.prepared.cleaning, trained.prepared.independence
    clock, found = calibration.clock_of(cleaning, independence), _improvement(trained, options)
    return calibration.calibrated(trained.predictor, trained.rows, independence, clock, found, folds or trained.folds())


def _improvement(trained: _Trained, options: FitOptions) -> Improvement | None:
    """None if no more than alpha was sought."""
    return trained.found if options.improves or options.max_terms else None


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
    return scoring.score([(fitted.predictor, new.labelled)], fitted.baseline, new.independence, [fitted.latest])


def update(fitted: Fitted, new: Cleaned) -> Fitted:
    """The model after these rows too, in whatever order, with the cleaning and the terms that it had."""
    predictor, linear, learner = fitted.predictor, fitted.linear, OnlineLearner(fitted.linear)
    for fault in unknown_classes(fitted.cleaning, fitted.origin, new, "Fit it again on all the rows."):
        raise InputError(fault)
    _check_labels(linear.spec, new.labelled, fitted.label)
    record = Update(
        new.table.name, new.rows, scores_on(fitted, new), learner.is_exact, not (learner.is_exact or can_resume(linear))
    )
    rows, transform, scatter = weigh_classes(new.labelled, fitted.class_weights), predictor.transform, fitted.scatter
    if transform:
        transform = _covering(transform, rows, fitted.label)
        rows = rows.map(transform.apply).keep()
    if record.online:
        for some in in_fixed_order(rows, linear.design):
            linear = learner.learn(some)
    else:
        linear = learner.learn(rows) if record.exact else resumed(linear, rows)
    if scatter and not scatter.clusters and record.exact:
        scatter = scatter._replace(
            matrix=scatter.matrix + Scatter.of_rows(linear, rows, new.independence.counts).matrix
        )
    means = fitted.features.means + (predictor.linear.design.origins - linear.design.origins)
    latest = scoring.latest_baseline(linear.spec, new.labelled, fitted.baseline, new.independence) or fitted.latest
    predictor, features = replace(predictor, linear=linear, transform=transform), replace(fitted.features, means=means)
    changes: Any = {"updates": (*fitted.updates, record), "scatter": scatter, "latest": latest}
    if linear.design.terms is None:  # its weights show its effects as they are now
        changes["sketch"] = Sketch()
    if fitted.conformal:
        changes["conformal"] = calibration.updated(fitted.conformal, predictor, new.labelled)
    return replace(fitted, predictor=predictor, features=features, **changes)


def _covering(transform: LabelTransform, rows: Source[Block], label: Label) -> LabelTransform:
    lowest, highest = data.label_range(rows)
    if lowest < 0 or (transform.name == "log" and lowest + transform.shift <= 0):
        raise InputError(
            f"The model learns {transform.formula.replace('label', called(label.name))}, but the new rows' label is as "
            f"low as {lowest:g}. Fit it again on all the rows."
        )
    return transform.covering(highest)
