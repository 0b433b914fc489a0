"""What `Model.test` returns."""

from typing import Any

from steepest.api import record
from steepest.models.metrics import Scores
from steepest.workflow.cleaning import Rows
from steepest.workflow.fitted import Fitted
from steepest.workflow.verdict import against_baseline


class Result(dict[str, float]):
    """Metrics by name, with their 95% `intervals`, the `baseline`'s metrics, a `verdict` and the `rows`."""

    def __init__(self, scores: Scores, fitted: Fitted, rows: Rows) -> None:
        super().__init__(scores.values)
        self.scores, self.label, self.rows = scores, fitted.label, rows
        self.intervals, self.baseline, self.confusion = scores.intervals, scores.baseline, scores.confusion
        self.verdict = against_baseline(scores, fitted.baseline, "On these rows").text

    def to_dict(self) -> dict[str, Any]:
        """What `steepest test --json` prints."""
        found: dict[str, Any] = {"task": self.label.task, "verdict": self.verdict, "rows": record.of_rows(self.rows)}
        found |= {"classes": list(self.label.classes) or None, **record.of_scores(self.scores, self.label)}
        return dict(record.strict(found))
