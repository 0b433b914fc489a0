"""A fitted model in sentences and numbers for people. The terminal, notebooks and the report share them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from steepest.linear import Summary, reason
from steepest.native import Array
from steepest.objective import IDENTITY
from steepest.options.declaration import spelt
from steepest.text import Grid, called, counted, listed, number, shown
from steepest.workflow.cleaning import Label, Rows
from steepest.workflow.fitted import Fitted, Update
from steepest.workflow.self_train import SelfTraining
from steepest.workflow.testing import Assessment, Scores
from steepest.workflow.testing.metrics import METRICS

_SOLVERS = {
    "newton": "Newton's method",
    "coordinate": "coordinate descent",
    "interior point": "Newton's method on interior points",
    "batch": "batch gradient descent",
    "minibatch": "mini-batch gradient descent",
    "sgd": "stochastic gradient descent (sgd)",
    "online": "online steps",
}
_SCALES = {"standard": "standardised columns", "minmax": "min-max scaled columns", "none": "columns as given"}


def metric(name: str, value: float | None) -> str:
    if value is None:
        return ""
    if name in ("accuracy", "precision", "recall"):
        return f"{value:.1%}"
    return f"{round(value, 3) + 0.0:.3f}" if name in ("r2", "auc") and value > -100 else number(value)


def set_aside(rows: Rows) -> list[str]:
    return [f"{count:,} set aside ({reason})" for reason, count in rows.set_aside.items()]


def rows_sentence(fitted: Fitted) -> str:
    origin, rows = fitted.origin, fitted.origin.rows
    kind, how = origin.independence.kind, "at random" + " within each class" * bool(fitted.label.classes)
    others = {"time": f"as the latest by {origin.independence.column}", "groups": f"in whole {origin.independence}"}
    how = others.get(kind, how + " with their copies" * (kind == "copies"))
    tested = f"{rows.test:,} held out {how}" if rows.test else "none held out"
    if origin.test_table:
        tested = f"{rows.test:,} to test on from {origin.test_table}"
    parts = [f"{rows.train:,} to train on", tested, *set_aside(rows)]
    sentence = f"{counted(rows.read, 'row')}: {', '.join(parts)}."
    if not origin.independence.inferred:
        return sentence
    series = f"the label follows its neighbours in {shown(origin.independence.column)}"
    return f"{sentence} The table is taken as a series, because {series}; {spelt('split', 'random')} overrules that."


def refit_sentence(fitted: Fitted) -> str:
    return "After this test, the cleaning and the model were learned again from every row." * fitted.refitted


def interval_sentences(fitted: Fitted) -> list[str]:
    """How the prediction intervals did, and a series' forecast."""
    coverage, forecast, interval, found = fitted.assessment.coverage, fitted.assessment.forecast, fitted.conformal, []
    if coverage is not None and interval:
        ways = ["where errors were larger"] * bool(interval.scale) + ["with the time ahead"] * bool(interval.horizon)
        widen = f" They widen {' and '.join(ways)}." * bool(ways)
        found.append(f"The 95% prediction intervals held {coverage:.1%} of the held-out rows.{widen}")
    if forecast:
        naive = f"repeating the last {forecast.season} has {number(forecast.naive_rmse)}"
        found.append(f"As a forecast of the mean at each time, its RMSE is {number(forecast.rmse)}, and {naive}.")
    return found


def task_sentence(fitted: Fitted) -> str:
    classes = fitted.label.classes
    sentence = f"The task is {fitted.label.task}, {fitted.origin.task_reason}."
    if len(classes) == 2:
        return f"{sentence} The positive class is {classes[1]}, against {classes[0]}."
    return f"{sentence} There are {len(classes)} classes." if classes else sentence


def model_name(fitted: Fitted) -> str:
    spec = fitted.linear.spec
    name, value = spec.loss.parameter_name, f"{spec.loss.parameter:g}"
    setting = f" at {value}" if spec.loss.metric == "pinball" else f" ({name} {value})"
    return spec.kind.title + setting * (name in spec.kind.options)


def model_sentence(fitted: Fitted) -> str:
    spec = fitted.linear.spec
    sentence = f"{model_name(fitted)} of {target(fitted)} on {counted(len(fitted.features.names), 'term')}"
    if spec.bounds is not None and (zeros := np.count_nonzero(~fitted.linear.coefficients.any(axis=0))):
        sentence += f", {zeros:,} of them held at zero"
    if spec.alpha:
        sentence += f", with alpha = {spec.alpha:.3g}"
        sentence += f" on {_SCALES[spec.scale]}" * (fitted.linear.design.dense > 0)
        sentence += ", chosen by cross-validation" * fitted.alpha_searched
    if spec.alpha and spec.degree > 1:
        hidden = f"The penalty hides any overfitting of a polynomial of degree {spec.degree}"
        sentence += f". {hidden}; to see it, pass {spelt('alpha', 0)}"
    if fitted.class_weights:
        weights = zip(fitted.label.classes[:8], fitted.class_weights, strict=False)
        sentence += f". Class weights: {', '.join(f'{name} {weight:.3g}' for name, weight in weights)}"
    return sentence + "."


def target(fitted: Fitted) -> str:
    """The label as the model is trained on it."""
    name, transform = called(fitted.label.name), fitted.predictor.transform
    return transform.formula.replace("label", name) if transform else name


def weight_unit(fitted: Fitted) -> str:
    """What the weights add up to."""
    spec, classes = fitted.linear.spec, fitted.label.classes
    if len(classes) > 2:
        return "each class's score"
    if classes:
        return spec.loss.link.formula.format(f"{'the score of ' * (spec.loss.link is IDENTITY)}class {classes[1]}")
    return spec.loss.link.formula.format(target(fitted))


def weights_sentence(fitted: Fitted) -> str:
    return f"Weights are in the data's units, and add up to {weight_unit(fitted)}."


def solver_sentence(fitted: Fitted) -> str:
    linear = fitted.linear
    return f"Solver: {_SOLVERS.get(linear.solver, linear.solver)}, because {reason(linear)}."


def update_sentence(update: Update) -> str:
    how = "The earlier rows were kept as a summary, so the weights are close to those of one fit to all the rows."
    if update.exact:
        how = "The update is exact: with this cleaning, one fit to all the rows would give these weights."
    elif update.online:
        how = "It took online steps, so the weights are not exactly those of one fit to all the rows."
    aside = "".join(f", {phrase}" for phrase in set_aside(update.rows))
    return f"Learned from {counted(update.rows.test, 'row')} of {update.table}{aside}. {how}"


def self_training_sentence(found: SelfTraining) -> str:
    if found.accuracy is None or found.log_loss is None:
        return "Self-training was not tried: it needs rows with no label, and enough labelled ones to check it."
    outcome = "kept" if found.kept else "not kept"
    return (
        f"Self-training on about {counted(found.guessed, 'guessed label')} was {outcome}: in "
        f"cross-validation, accuracy went from {found.accuracy[0]:.1%} to {found.accuracy[1]:.1%} and log "
        f"loss from {number(found.log_loss[0])} to {number(found.log_loss[1])}."
    )


def named_scores(assessment: Assessment) -> dict[str, Scores]:
    """Under a title for their rows, those that say most about new rows first."""
    named = {"held out": assessment.test, f"{assessment.folds}-fold": assessment.cross_validated}
    return {title: scores for title, scores in (*named.items(), ("training", assessment.train)) if scores}


def score_table(label: Label, named: dict[str, Scores]) -> Grid:
    """A row for each metric. The first scores get their interval and their baseline."""
    (title, first), *others = named.items()
    of_what = f" of {label.classes[1]}" if len(label.classes) == 2 else " (class mean)"
    rows = [
        [
            METRICS[name] + of_what * (name in ("precision", "recall")),
            metric(name, value),
            " to ".join(metric(name, end) for end in first.intervals.get(name, ())),
            metric(name, first.baseline.get(name)),
            *(metric(name, other.values.get(name)) for _, other in others),
        ]
        for name, value in first.values.items()
    ]
    return Grid(["", title, "95% interval", "baseline", *(name for name, _ in others)], rows)


def listed_weights(fitted: Fitted, most: int, outputs: int | None = None) -> tuple[Grid, Array]:
    """Every term in its own order, or of too many the strongest first; and their influence."""
    names, weights, influence = fitted.coded
    places = (
        np.flatnonzero(weights[:, 1:].any(axis=0)) if fitted.linear.spec.bounds is not None else np.arange(len(names))
    )
    places = places if len(places) <= most else places[np.argsort(-influence[places], kind="stable")[:most]]
    return weight_table(names, fitted.label.classes[:outputs], weights, places), influence[places]


def weight_table(names: Sequence[str], outputs: Sequence[str], weights: Array, places: Iterable[int]) -> Grid:
    """The intercept and the terms at these places. `weights` has a row for each output, the intercept first."""
    outputs = outputs if len(weights) > 1 else ["weight"]
    terms = [("intercept", 0), *((names[place], place + 1) for place in places)]
    return Grid(["term", *outputs], [[name, *map(number, weights[: len(outputs), at])] for name, at in terms])


def error_table(found: Summary, places: Iterable[int]) -> Grid:
    def row(at: int) -> list[str]:
        interval, p = " to ".join(filter(None, map(number, (found.lower[at], found.upper[at])))), found.p_value[at]
        chance = "" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"
        return [found.term[at], number(found.estimate[at], 6), number(found.std_error[at]), interval, chance]

    return Grid(["term", "weight", "std. error", "95% interval", "p-value"], list(map(row, places)))


def worst_slips(classes: Sequence[str], confusion: Array, most: int) -> list[tuple[str, str, float]]:
    """The commonest mistakes: the actual class, the predicted one, and the rows' weight."""
    wrong = confusion - np.diag(confusion.diagonal())
    worst = np.argsort(-wrong, axis=None, kind="stable")[: min(most, np.count_nonzero(wrong))]
    return [(classes[at // len(wrong)], classes[at % len(wrong)], wrong.flat[at]) for at in worst]


def improve_sentence(fitted: Fitted) -> str:
    if (found := fitted.improvement) is None:
        return "Skipped."
    if not found.steps:
        return "There was nothing to try: the rows are too few, or the options settle the model."
    opening = f"Cross-validation on {counted(found.rows, 'training row')}"
    if fitted.refitted:
        opening = f"For the saved model, cross-validation on {counted(found.rows, 'row')}"
    if not found.changed:
        return f"{opening} found no gain beyond noise."
    return f"{opening} took the {found.measure} from {number(found.start_loss)} to {number(found.loss)}."


def amount(weight: float) -> str:
    """A count of rows, or their weight."""
    return f"{weight:,.0f}" if weight % 1 == 0 and weight < 1e12 else number(weight, 3)


def collinear_sentences(groups: list[list[str]], most: int) -> list[str]:
    tied = "Collinear: {}. The rows cannot tell their weights apart."
    constant = "The term {} is constant, so it has no weight of its own."
    sentences = [(tied if group[1:] else constant).format(listed(group, 6)) for group in groups[:most]]
    return sentences + [f"And {counted(len(groups) - most, 'more such group')}."] * (len(groups) > most)
