"""The model that `steepest.fit` returns."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from steepest import pool, progress
from steepest.api import record
from steepest.api.record import Result
from steepest.api.session import OnTables, Output, is_same, warn, write_rows
from steepest.errors import InputError, TrainingWarning
from steepest.files import PathLike, Stamp
from steepest.linear import Summary, recorded
from steepest.modelfile import file
from steepest.native import Array
from steepest.options.commands import FormatOptions, PredictOptions
from steepest.options.declaration import spelt, switch
from steepest.solvers import History
from steepest.tables.output import Cells
from steepest.text import counted, notebook
from steepest.workflow import training, wording
from steepest.workflow.cleaning import Cleaned
from steepest.workflow.effects.reading import Effect, Findings
from steepest.workflow.explain import shares
from steepest.workflow.fitted import Fitted, Predicting
from steepest.workflow.testing.metrics import METRICS

_TERMS_SHOWN = 10  # in a notebook
_updating = pool.fork_safe_lock()  # so that no thread starts from a model that another is about to replace


class Model(OnTables):
    """A table's cleaning, a linear model, and what testing found. `steepest.fit` and `steepest.load` make one.

    Attributes
    ----------
    task : str
        "regression" or "classification".
    classes : ndarray or None
        In the order of `predict_proba`. Of two, the second is the positive one.
    coefficients : dict
        Each term's weight, in the data's units. With more than two classes, such a dict for each.
    intercept : float or dict
        Likewise.
    importances : dict
        Each column's, the largest first: how far the squared error or log loss would rise if it were shuffled.
    scores : Result or None
        The metrics on the held-out rows.
    verdict : str
        Whether it beats the baseline, overfits or underfits, in a sentence or two.
    status : str
        "converged", or how else training ended, as for an estimator's `status_`.
    diagnosis : str
        One sentence on how training went, and what to do.
    history : History
        The objective at the start and after each epoch or iteration.

    Examples
    --------
    >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
    >>> model = steepest.fit(houses, label="price", test_size=0)
    >>> model.task, round(model.coefficients["size"], 2)
    ('regression', 3.0)
    """

    def __init__(self, fitted: Fitted, inputs: Sequence[str] = ()) -> None:
        super().__init__(fitted.cleaning, inputs)
        self.fitted = fitted
        self._read_from: Stamp | None = None
        self._is_updated = False

    @property
    def task(self) -> str:
        """ "regression" or "classification"."""
        return self.fitted.label.task

    @property
    def classes(self) -> Array | None:
        """In the order of `predict_proba`. Of two, the second is the positive one."""
        return self.fitted.label.values if self.fitted.label.classes else None

    @property
    def status(self) -> str:
        """How training ended: "converged", or one of an estimator's other statuses."""
        return self.fitted.linear.status

    @property
    def diagnosis(self) -> str:
        """One sentence on how training went, and what to do."""
        return self.fitted.diagnosis

    @property
    def history(self) -> History:
        """The objective at the start and after each epoch or iteration."""
        return self.fitted.linear.history

    @property
    def verdict(self) -> str:
        """Whether it beats the baseline, overfits or underfits."""
        return self.fitted.verdict.text

    @property
    def coefficients(self) -> dict[str, Any]:
        """Each term's weight, in the data's units. With more than two classes, such a dict for each."""
        return record.coefficients(self.fitted)

    @property
    def intercept(self) -> Any:
        """In the data's units. With more than two classes, a dict with one for each."""
        return record.intercept(self.fitted)

    @property
    def scores(self) -> Result | None:
        """The metrics on the held-out rows."""
        test = self.fitted.assessment.test
        return None if test is None else Result(test, self.fitted, self.fitted.origin.rows)

    @property
    def importances(self) -> dict[str, float]:
        """Each column's, the largest first: how far the squared error or log loss would rise if it were shuffled."""
        return Findings(self.fitted).importances

    def effects(self) -> dict[Any, Effect]:
        """How each column moves the prediction, and each pair of columns that interact.

        Returns
        -------
        dict
            From a column's name, the most important first, and then from a tuple of two names, to an `Effect`.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> steepest.fit(houses, label="price", test_size=0).effects()["size"].sentence
        'Rises from -7.50 at 1 to +7.50 at 6.'
        """
        return Findings(self.fitted).every()

    def to_dict(self) -> dict[str, Any]:
        """What `steepest fit --json` prints.

        Returns
        -------
        dict
            Of values that JSON can hold.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.to_dict()["rows"]["train"]
        6
        """
        return record.of(self.fitted)

    def summary(
        self,
        table: Any = None,
        *,
        robust: bool = False,
        level: float = 0.95,
        counts: bool | None = None,
        **options: Any,
    ) -> Summary:
        """Standard errors, p-values and intervals.

        After a split by group or time, or among many copies, the errors are clustered accordingly. Under relative
        weights, and for Poisson regression, they are robust. The summary's `note` says which.

        Parameters
        ----------
        table : path or frame, optional
            Just the rows that the model was trained on, which only robust errors need.
        robust : bool, default False
            Whether the errors allow for labels that vary more in some rows than in others.
        level : float, default 0.95
            Of the intervals.
        counts : bool, optional
            Whether the weights count identical rows. By default, as in the fit.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        Summary

        Raises
        ------
        InputError
            Where they would mislead, as after a penalty or a search. It says why.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.summary().std_error.round(3)
        array([0.093, 0.024])
        """
        usual = self.fitted.summary(level, None, None if counts is None else switch("counts", counts))
        if not switch("robust", robust):
            if table is not None:
                raise InputError("summary reads a table only for robust errors: pass robust=True.")
            return usual
        if table is None:
            raise InputError("No model keeps its rows, so robust errors need them: summary(table, robust=True).")
        with self._labelled(table, options) as new:
            return self.fitted.summary(level, new.labelled, counts)

    def predict(self, table: Any, threshold: float | None = None, **options: Any) -> Array:
        """A number or a class for each row.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        threshold : float, optional
            Of two classes: the probability from which a row is positive.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.predict({"size": [2.5]}).round(1)
        array([9.5])
        """
        work, raw = Predicting(self.fitted, threshold), self.fitted.predictor.raw
        values = self._gathered(lambda block: work.values(raw(block)), table, options)
        return values if self.classes is None else self.classes[values]

    def predict_proba(self, table: Any, **options: Any) -> Array:
        """A classifier's probability of each class.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes`.

        Examples
        --------
        >>> pets = {"kilos": [3, 4, 5, 6, 20, 25, 30, 35], "kind": ["cat"] * 4 + ["dog"] * 4}
        >>> model = steepest.fit(pets, label="kind", test_size=0)
        >>> model.classes[model.predict_proba({"kilos": [4, 30]}).argmax(axis=1)].tolist()
        ['cat', 'dog']
        """
        if self.classes is None:
            raise InputError("This model predicts a number, so it has no probabilities. Try predict_interval.")
        predictor = self.fitted.predictor
        return self._gathered(lambda block: predictor.probabilities(predictor.raw(block)), table, options)

    def predict_interval(self, table: Any, level: float = 0.95, **options: Any) -> Array:
        """Bounds that each row's label falls between.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        level : float, default 0.95
            The chance that it does.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bound.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.predict_interval({"size": [2.5]}).round(1)
        array([[9.2, 9.8]])
        """
        return self._gathered(Predicting(self.fitted, level=level).bounds, table, options)

    def explain(self, table: Any, **options: Any) -> dict[str, Array]:
        """Each column's share of each prediction.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        dict of ndarray
            `base` and each `share_<column>`, which add up to the prediction or to its log odds.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> {name: values.round(1).tolist() for name, values in model.explain({"size": [2.5]}).items()}
        {'base': [12.5], 'share_size': [-3.0]}
        """
        work = partial(shares, predictor=self.fitted.predictor, features=self.fitted.features)
        found = self._gathered(work, table, options).T
        return dict(zip(Predicting(self.fitted, explained=True).names[-len(found) :], found, strict=True))

    def write_predictions(self, table: Any, out: Output, **options: Any) -> int:
        """Stream what `steepest predict` writes, in bounded memory.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        out : path or binary file
            Where the CSV goes.
        **options
            `keep`, `threshold`, `interval` and `explain`, as for the command, and those that say how to read a table.

        Returns
        -------
        int
            The number of rows.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.write_predictions(houses, "prices.csv", keep="size", interval=0.9)
        6
        """
        wishes = PredictOptions(**options)
        work = Predicting(self.fitted, wishes.threshold, wishes.interval, wishes.explain)
        self._check_output(spelt("out"), out, table)
        with self._reading(table, wishes) as new:
            return write_rows(out, new.kept, work.names, _metered(new, work))

    def test(self, table: Any, **options: Any) -> Result:
        """Score the model on a table's labelled rows, beside the baseline.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        Result
            A dict of metrics, with their `intervals`, the `baseline` and a `verdict`.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> round(model.test({"size": [2, 4], "price": [9, 15]})["mae"], 1)
        1.0
        """
        with self._labelled(table, options) as new:
            warn(training.unknown_classes(self.fitted.cleaning, self.fitted.origin, new))
            return Result(training.scores_on(self.fitted, new), self.fitted, new.rows)

    def update(self, table: Any, **options: Any) -> Self:
        """Score the new rows, then learn from them: as one fit to all the rows would, or nearly so.

        The rows' order does not matter. The cleaning and the terms stay. `to_dict()["updates"]` has the scores.

        Parameters
        ----------
        table : path, glob, list of paths, or frame
            As for `steepest.fit`. Columns match by name.
        **options
            The options of `steepest.fit` that say how to read a table, such as `sheet`, `missing` and `scheduler`.

        Returns
        -------
        self

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.update({"size": [2, 4], "price": [9, 15]}).to_dict()["updates"][0]["exact"]
        True
        """
        with self._labelled(table, options) as new, _updating:
            progress.announce("Training")
            self.fitted, self._is_updated = training.update(self.fitted, new), True
        if self.fitted.linear.fell_short:
            warn([self.diagnosis], TrainingWarning)
        return self

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `steepest.load` and the command.

        An updated model is not written over the file that it came from if another run has changed that meanwhile.

        Parameters
        ----------
        path : str or path
            The file. It is written whole or not at all, and is never one of the model's tables.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.save("prices.json")
        >>> steepest.load("prices.json").task
        'regression'
        """
        self._check_output("The model", path)
        fitted = self.fitted
        linear = recorded(fitted.linear, fitted.features.names, fitted.label.classes)
        fitted = replace(fitted, predictor=replace(fitted.predictor, linear=linear))
        file.save(path, "table", fitted, self._read_from if self._is_updated else None)
        if self._read_from and is_same(os.fspath(path), self._read_from.path):
            self._read_from = Stamp.of(path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page about the five steps.

        Parameters
        ----------
        path : str or path
            The file. It is written whole or not at all, and is never one of the model's tables.

        Examples
        --------
        >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
        >>> model = steepest.fit(houses, label="price", test_size=0)
        >>> model.report("prices.html")
        """
        from steepest.report import model_page

        self._check_output("The report", path)
        model_page.write(self.fitted, path)

    def __repr__(self) -> str:
        fitted, metrics = self.fitted, list(self.fitted.assessment.best.values.items())[:3]
        scores = ", ".join(f"{METRICS[name]} {wording.metric(name, value)}" for name, value in metrics)
        rows = "held-out" if self.scores else "cross-validated" if fitted.assessment.cross_validated else "training"
        form = counted(len(fitted.features.names), "term") + f", {self.status}" * (self.status != "converged")
        scored = counted(fitted.assessment.best.rows, f"{rows} row")
        return (
            f"<steepest.Model: {wording.model_name(fitted)} of {fitted.label.name!r} on {form}; {scores} on {scored}>"
        )

    def _repr_html_(self) -> str:
        fitted, label = self.fitted, self.fitted.label
        sentences = [wording.model_sentence(fitted), wording.rows_sentence(fitted)]
        sentences += [self.diagnosis] * (self.status != "converged")
        weights = wording.listed_weights(fitted, _TERMS_SHOWN, _TERMS_SHOWN)[0]
        tables = wording.score_table(label, wording.named_scores(fitted.assessment)), weights
        return notebook(self.verdict, " ".join(sentences), *tables)

    def _labelled(self, table: Any, options: dict[str, Any]) -> AbstractContextManager[Cleaned]:
        return self._reading(table, FormatOptions(**options), self.fitted.origin.independence)


def _metered(new: Cleaned, work: Predicting) -> Iterator[list[Cells]]:
    progress.announce("Predicting")
    done = 0
    for cells in new.parts.map(work.cells):
        yield cells
        done += len(cells[0])
        progress.rows(done, done, new.rows.read)


def restore(content: Any) -> Model:
    return Model(file.decode(content, Fitted))
