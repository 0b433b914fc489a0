"""The model that `steepest.fit` returns."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from steepest import progress
from steepest.api import record
from steepest.api.record import Result
from steepest.api.session import OnTables, Output, warn, write_rows
from steepest.errors import InputError, TrainingWarning
from steepest.files import PathLike
from steepest.linear import Summary, recorded
from steepest.modelfile import file
from steepest.native import Array
from steepest.options.commands import FormatOptions, PredictOptions
from steepest.options.declaration import spelt
from steepest.solvers import History
from steepest.tables.output import Cells
from steepest.text import counted, notebook
from steepest.workflow import training, wording
from steepest.workflow.cleaning import Cleaned
from steepest.workflow.explain import shares
from steepest.workflow.fitted import Fitted, Predicting

_TERMS_SHOWN = 10  # in a notebook


class Model(OnTables):
    """A table's cleaning, a linear model, and what testing found.

    Every method that takes a table takes what `steepest.fit` does, with its options for reading
    (`sheet`, `missing`, `bad_cells` and so on) and `scheduler`. Columns match by name.
    """

    def __init__(self, fitted: Fitted, inputs: Sequence[str] = ()) -> None:
        super().__init__(fitted.cleaning, inputs)
        self.fitted = fitted

    @property
    def task(self) -> str:
        return self.fitted.label.task

    @property
    def classes(self) -> Array | None:
        """In the order of `predict_proba`. Of two, the second is the positive one."""
        return self.fitted.label.values if self.fitted.label.classes else None

    @property
    def status(self) -> str:
        """One of "converged", "too_slow", "oscillating", "diverged" and "not_separable"."""
        return self.fitted.linear.status

    @property
    def diagnosis(self) -> str:
        return self.fitted.diagnosis

    @property
    def history(self) -> History:
        return self.fitted.linear.history

    @property
    def verdict(self) -> str:
        return self.fitted.verdict.text

    @property
    def coefficients(self) -> dict[str, Any]:
        """Each term's weight, in the data's units. With more than two classes, such a dict for each."""
        return record.coefficients(self.fitted)

    @property
    def intercept(self) -> Any:
        return record.intercept(self.fitted)

    @property
    def scores(self) -> Result | None:
        """The metrics on the held-out rows."""
        test = self.fitted.assessment.test
        return None if test is None else Result(test, self.fitted, self.fitted.origin.rows)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return record.of(self.fitted)

    def summary(self, table: Any = None, *, robust: bool = False, level: float = 0.95, **options: Any) -> Summary:
        """Standard errors, p-values and intervals. After a penalty or a search it refuses, and says why.

        Robust errors need `table`, which must hold just the rows that the model was trained on.
        """
        classical = self.fitted.summary(level)
        if not robust:
            if table is not None:
                raise InputError("summary reads a table only for robust errors: pass robust=True.")
            return classical
        if table is None:
            raise InputError("No model keeps its rows, so robust errors need them: summary(table, robust=True).")
        with self._labelled(table, options) as new:
            if new.rows.test != self.fitted.linear.rows:
                raise InputError(
                    f"Robust errors need just the {self.fitted.linear.rows:,} training rows, but "
                    f"{new.table.name} has {new.rows.test:,}. Fit with test_size=0 or refit=True."
                )
            return self.fitted.summary(level, new.labelled)

    def predict(self, table: Any, threshold: float | None = None, **options: Any) -> Array:
        """A number or a class for each row. `threshold` is the probability that makes a row positive."""
        work, raw = Predicting(self.fitted, threshold), self.fitted.predictor.raw
        values = self._gathered(lambda block: work.values(raw(block)), table, options)
        return values if self.classes is None else self.classes[values]

    def predict_proba(self, table: Any, **options: Any) -> Array:
        """(rows, classes)."""
        if self.classes is None:
            raise InputError("This model predicts a number, so it has no probabilities. Try predict_interval.")
        predictor = self.fitted.predictor
        return self._gathered(lambda block: predictor.probabilities(predictor.raw(block)), table, options)

    def predict_interval(self, table: Any, level: float = 0.95, **options: Any) -> Array:
        """For each row, the bounds that its label falls between with this chance: (rows, 2)."""
        return self._gathered(Predicting(self.fitted, level=level).bounds, table, options)

    def explain(self, table: Any, **options: Any) -> dict[str, Array]:
        """`base` and each `share_<column>`, which add up to the prediction or to its log odds."""
        work = partial(shares, predictor=self.fitted.predictor, features=self.fitted.features)
        found = self._gathered(work, table, options).T
        return dict(zip(Predicting(self.fitted, explained=True).names[-len(found) :], found, strict=True))

    def write_predictions(self, table: Any, out: Output, **options: Any) -> int:
        """Stream what `steepest predict` writes to a path or a binary file. Returns the number of rows."""
        wishes = PredictOptions.of(**options)
        work = Predicting(self.fitted, wishes.threshold, wishes.interval, wishes.explain)
        self._check_output(spelt("out"), out, table)
        with self._reading(table, wishes) as new:
            return write_rows(out, new.kept, work.names, _metered(new, work))

    def test(self, table: Any, **options: Any) -> Result:
        """The metrics on a table's labelled rows, as a dict with `intervals`, `baseline` and `verdict`."""
        with self._labelled(table, options) as new:
            warn(training.unknown_classes(self.fitted.cleaning, self.fitted.origin, new))
            return Result(training.scores_on(self.fitted, new), self.fitted, new.rows)

    def update(self, table: Any, **options: Any) -> Self:
        """Score the new rows, then learn from them: exactly for least squares, otherwise by online steps.

        The cleaning and the terms stay. `fitted.updates[-1]` has the scores, and says which way it went.
        """
        with self._labelled(table, options) as new:
            progress.announce("Training")
            self.fitted = training.update(self.fitted, new)
        if self.status != "converged":
            warn([self.diagnosis], TrainingWarning)
        return self

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `steepest.load` and the command."""
        self._check_output("The model", path)
        fitted = self.fitted
        linear = recorded(fitted.linear, fitted.features.names, fitted.label.classes)
        file.save(path, "table", replace(fitted, predictor=replace(fitted.predictor, linear=linear)))

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page about the five steps."""
        from steepest.report import model_page

        self._check_output("The report", path)
        model_page.write(self.fitted, path)

    def __repr__(self) -> str:
        fitted, metrics = self.fitted, list(self.fitted.assessment.best.values.items())[:3]
        scores = ", ".join(f"{wording.METRICS[name]} {wording.metric(name, value)}" for name, value in metrics)
        rows = "held-out" if self.scores else "cross-validated" if fitted.assessment.cross_validated else "training"
        form = counted(len(fitted.features.names), "term") + f", {self.status}" * (self.status != "converged")
        scored = counted(fitted.assessment.best.rows, f"{rows} row")
        return (
            f"<steepest.Model: {wording.model_name(fitted)} of {fitted.label.name!r} on {form}; {scores} on {scored}>"
        )

    def _repr_html_(self) -> str:
        fitted, label, linear = self.fitted, self.fitted.label, self.fitted.linear
        sentences = [wording.model_sentence(fitted), wording.rows_sentence(fitted)]
        sentences += [self.diagnosis] * (self.status != "converged")
        places = fitted.features.strongest(linear, _TERMS_SHOWN)
        weights = wording.weight_table(
            fitted.features.names, label.classes[:_TERMS_SHOWN], linear.in_data_units, places
        )
        tables = wording.score_table(label, wording.named_scores(fitted.assessment)), weights
        return notebook(self.verdict, " ".join(sentences), *tables)

    def _labelled(self, table: Any, options: dict[str, Any]) -> AbstractContextManager[Cleaned]:
        return self._reading(table, FormatOptions.of(**options), self.fitted.origin.independence)


def _metered(new: Cleaned, work: Predicting) -> Iterator[list[Cells]]:
    progress.announce("Predicting")
    done = 0
    for cells in new.parts.map(work.cells):
        yield cells
        done += len(cells[0])
        progress.rows(done, done, new.rows.read)


def restore(content: Any) -> Model:
    return Model(file.decode(content, Fitted))
