"""A model as plain data: what `--json` prints."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from steepest.errors import InputError
from steepest.linear import COLUMNS, reason
from steepest.workflow.cleaning import Cleaning, Label, Rows
from steepest.workflow.effects.reading import Findings
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing import Scores, against_baseline

_SPLITS = {"time": "time", "groups": "group"}


def of(fitted: Fitted) -> dict[str, Any]:
    origin, linear, assessment = fitted.origin, fitted.linear, fitted.assessment
    transform, folds, forecast = fitted.predictor.transform, assessment.cross_validated, assessment.forecast
    at_random = "stratified" if fitted.label.classes else "random"
    record = {
        "task": fitted.label.task,
        "status": linear.status,
        "diagnosis": fitted.diagnosis,
        "verdict": fitted.verdict.text,
        "label": fitted.label.name,
        "classes": list(fitted.label.classes) or None,
        "model": linear.spec.model,
        "alpha": linear.spec.alpha,
        "solver": linear.solver,
        "solver_reason": reason(linear),
        "rows": of_rows(origin.rows),
        "split": "table" if origin.test_table else _SPLITS.get(origin.independence.kind, at_random),
        "split_column": origin.independence.column,
        "columns": of_columns(fitted.cleaning),
        "label_transform": transform and transform.name,
        "intercept": intercept(fitted),
        "coefficients": coefficients(fitted),
        "collinear": fitted.collinear,
        **of_scores(assessment.test, fitted.label),
        "coverage": assessment.coverage,
        "forecast": forecast and {"rmse": forecast.rmse, "naive_rmse": forecast.naive_rmse, "season": forecast.season},
        "importances": Findings(fitted).importances,
        "train": assessment.train.values,
        "cross_validation": folds and {"folds": assessment.folds, **folds.values},
        "improve": fitted.improvement and [asdict(step) for step in fitted.improvement.steps],
        "self_training": fitted.self_training and asdict(fitted.self_training),
        "refit": fitted.refitted,
        "updates": [
            {"table": each.table, "rows": each.rows.test, "exact": each.exact, "before": each.before.values}
            for each in fitted.updates
        ],
        "loss": linear.history.loss.tolist(),
        "warnings": list(origin.warnings),
        "command": origin.command,
    }
    return dict(strict(record))


def of_update(fitted: Fitted) -> dict[str, Any]:
    """The model after its latest update. `rows` and `test` are the new rows', scored beforehand."""
    update = fitted.updates[-1]
    rows = {**of_rows(update.rows), "train": update.rows.test}
    return {**of(fitted), "rows": rows, "exact": update.exact, **strict(of_scores(update.before, fitted.label))}


def of_columns(cleaning: Cleaning) -> dict[str, Any]:
    return {name: {"kind": kind, "missing": missing, "done": done} for name, kind, missing, done in cleaning.columns}


def of_rows(rows: Rows) -> dict[str, Any]:
    counts = {"read": rows.read, "train": rows.train, "test": rows.test, "unlabelled": rows.unlabelled}
    return {**counts, "set_aside": dict(rows.set_aside)}


def of_scores(scores: Scores | None, label: Label) -> dict[str, Any]:
    record: dict[str, Any] = dict.fromkeys(("test", "baseline", "intervals"))
    if scores is not None:
        unknown = dict.fromkeys(("accuracy", "log_loss", "auc") if label.classes else ("r2", "rmse", "mae"))
        record = {name: unknown | values for name, values in (("test", scores.values), ("baseline", scores.baseline))}
        record["intervals"] = scores.intervals
    if label.classes:
        record["confusion"] = None if scores is None or scores.confusion is None else _whole(scores.confusion)
    return record


def _whole(weights: Any) -> Any:
    return (weights if (weights % 1).any() else weights.astype(int)).tolist()


def inference(fitted: Any) -> dict[str, Any]:
    """Each term's standard error, p-value and 95% interval, of a `Fitted` or an estimator, if honest."""
    try:
        summary = fitted.summary()
    except InputError:
        return {"summary": None, "errors": None}
    rows = [{name: strict(float(summary[name][row])) for name in COLUMNS} for row in range(len(summary.term))]
    errors = {"kind": summary.errors, "rows": summary.rows, "note": summary.note}
    return {"summary": dict(zip(summary.term, rows, strict=True)), "errors": errors}


def by_output(names: Sequence[str], values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else dict(zip(names, values, strict=True))


def intercept(fitted: Fitted) -> Any:
    return by_output(fitted.label.classes, fitted.linear.intercepts.tolist())


def coefficients(fitted: Fitted) -> dict[str, Any]:
    rows = fitted.linear.coefficients.tolist()
    return dict(by_output(fitted.label.classes, [dict(zip(fitted.features.names, row, strict=True)) for row in rows]))


def strict(value: Any) -> Any:
    """The same with None for NaN and infinities, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Result(dict[str, float]):
    """Metrics by name, as a dict. `Model.scores` and `Model.test` give one.

    Attributes
    ----------
    intervals : dict
        Each metric's 95% interval, for other rows like these.
    baseline : dict
        The metrics of always predicting the training rows' mean, or their classes' shares.
    verdict : str
        Whether the model beats that.
    confusion : ndarray of shape (classes, classes) or None
        The rows' weight, by actual class and then by predicted class.
    rows : Rows
        How many were `read`, how many were scored (`test`), and how many were `set_aside`.

    Examples
    --------
    >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
    >>> model = steepest.fit(houses, label="price", test_size=0)
    >>> result = model.test({"size": [2, 4, 5], "price": [9, 15, 18]})
    >>> round(result["mae"], 1), round(result.baseline["mae"], 1)
    (1.0, 3.8)
    """

    def __init__(self, scores: Scores, fitted: Fitted, rows: Rows) -> None:
        super().__init__(scores.values)
        self.scores, self.label, self.rows = scores, fitted.label, rows
        self.intervals, self.baseline, self.confusion = scores.intervals, scores.baseline, scores.confusion
        self.verdict = against_baseline(scores, fitted.baseline, "On these rows").text

    def to_dict(self) -> dict[str, Any]:
        """What `steepest test --json` prints.

        Returns
        -------
        dict
            Of values that JSON can hold.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> result = model.test({"size": [2, 4, 5], "price": [9, 15, 18]})
        >>> result.to_dict()["rows"]["test"]
        3
        """
        found: dict[str, Any] = {"task": self.label.task, "verdict": self.verdict, "rows": of_rows(self.rows)}
        found |= {"classes": list(self.label.classes) or None, **of_scores(self.scores, self.label)}
        return dict(strict(found))
