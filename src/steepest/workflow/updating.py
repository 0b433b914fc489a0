"""Testing a saved model on new rows, and learning from them."""

from dataclasses import replace

from steepest.errors import InputError
from steepest.models import update as learning
from steepest.models.metrics import Scores
from steepest.tables.names import listed, shown
from steepest.workflow import class_weights, scoring
from steepest.workflow.cleaning import Cleaned, Cleaning
from steepest.workflow.fitted import Fitted, Origin, Update
from steepest.workflow.steps import require_counts

LEFT_OUT = "Those rows are left out of the scores."


def unknown_classes(cleaning: Cleaning, origin: Origin, new: Cleaned) -> str | None:
    """A sentence about the rows whose class the model has never been told of, if there are any."""
    count, label = new.rows.set_aside.get("another class"), cleaning.label
    if not count or label is None or origin.only_classes:
        return None
    return (
        f"In {new.table.name}, {count:,} of the rows have a class of {shown(label.name)} that the model does "
        f"not know. It knows {listed(label.classes)}."
    )


def scores_on(fitted: Fitted, new: Cleaned) -> Scores:
    return scoring.score([(fitted.predictor, new.labelled)], fitted.baseline)


def update(fitted: Fitted, new: Cleaned) -> Fitted:
    """The model after these rows too, with the cleaning and the terms that it had."""
    predictor, label = fitted.predictor, fitted.label
    if fault := unknown_classes(fitted.cleaning, fitted.origin, new):
        raise InputError(f"{fault} Fit it again on all the rows.")
    require_counts(predictor.linear.recipe, new.labelled, label)
    record = Update(new.table.name, new.rows, scores_on(fitted, new), learning.is_exact(predictor.linear))
    rows = class_weights.weighted(new.labelled, fitted.class_weights)
    linear = learning.update(predictor.linear, rows.map(predictor.transform.apply) if predictor.transform else rows)
    means = fitted.features.means.copy()
    means[: linear.design.dense] += predictor.linear.design.shift - linear.design.shift
    return replace(
        fitted,
        predictor=replace(predictor, linear=linear),
        features=replace(fitted.features, means=means),
        updates=(*fitted.updates, record),
    )
