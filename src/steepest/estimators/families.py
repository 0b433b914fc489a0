"""Regressors and classifiers: their labels, their predictions, and learning online."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from steepest.errors import InputError
from steepest.estimators import labels as label_reading
from steepest.estimators.inputs import LabelReader, here
from steepest.estimators.linear import Fitted, FitWarning, Labels, LinearEstimator
from steepest.estimators.rows import RowReader, first_columns
from steepest.kernels.block import Array, Block
from steepest.models import linear, update
from steepest.models.recipe import Recipe
from steepest.models.relayout import for_block, widened
from steepest.models.row_learner import RowLearner
from steepest.sources.memory import MemorySource
from steepest.sources.source import Source

CLASS_LIMIT = 2000


class _RowByRow(LinearEstimator):
    _reader: RowReader | None = None

    def _label_of(self, y: Any) -> tuple[float, float]:
        """One label's code or value, and its class's weight."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_reader"}

    def _row_reader(self) -> RowReader:
        if self._reader is None or self._reader.columns is not self._columns:
            self._reader = RowReader(self._columns)
        return self._reader

    def _learn_one(self, x: Any, y: Any, weight: float, known: Labels | None) -> Self:
        if not 0 <= weight < 1e140:
            raise InputError(f"sample_weight must be finite and zero or more, not {weight!r}.")
        if "_columns" not in self.__dict__:
            return self._learn_first(x, y, weight, known)
        reader = self._row_reader()
        values, (label, factor) = reader.numbers(x), self._label_of(y)
        codes = reader.codes(x) if reader.columns.levels else ()
        if -1 in codes:
            state, old = self._fitted(), reader.columns
            columns = old.with_levels({place: [level] for place, level in reader.levels(x).items()})
            self._adopt(columns, replace(state, model=widened(state.model, old.level_counts, columns.level_counts)))
            codes = self._row_reader().codes(x)
        learner = self._learner or self._start_learner(len(values))
        if not learner.learn(values, codes, label, weight * factor):
            warnings.warn(self._fitted().model.diagnosis, FitWarning, stacklevel=3)
            self._learner = None
        return self

    def _start_learner(self, width: int) -> RowLearner:
        state, levels = self._fitted(), self._columns.level_counts
        if len(state.model.weights) > 1 and not state.labels.classes:
            raise InputError("learn_one takes one target; use partial_fit for several.")
        model = for_block(state.model, width, sum(levels), self._columns.count, True)
        self._learner = RowLearner(model, width, levels)
        return self._learner

    def _learn_first(self, x: Any, y: Any, weight: float, known: Labels | None) -> Self:
        columns = first_columns(x)
        values, found = self._label_reader()(np.array([y]), 1)
        block = replace(RowReader(columns).block(x), labels=values, weights=np.array([weight], np.float64))
        rows, labels = self._labelled(MemorySource([block]), found, known, True)
        with self._working(columns, rows):
            model = update.update(update.begin(self._recipe(len(labels.classes)), rows), rows, row_by_row=True)
        return self._finish(columns, Fitted(model, labels))

    def _decision_one(self, x: Any) -> Array:
        if self._learner is not None:
            reader = self._row_reader()
            raw = self._learner.decision(reader.numbers(x), reader.codes(x) if reader.columns.levels else ())
            if raw is not None:
                return np.array([raw])
        model, block = self._fitted().model, self._row_reader().block(x)
        return for_block(model, block.dense_width, block.scattered_width, self._columns.count).decision(block)


class Regressor(RegressorMixin, _RowByRow):
    _several_targets: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._several_targets
        tags.target_tags.positive_only = self._model_name == "poisson"
        return tags

    def _label_reader(self) -> LabelReader:
        counts = self._model_name == "poisson"
        return partial(label_reading.read_numbers, type(self).__name__, self._several_targets, counts)

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        # As in scikit-learn, only LinearRegression keeps the second dimension of a one-column y.
        plain = self._model_name == "linear" and self._several_targets
        matrix = rows.shape.targets > 1 or (plain and rows.reduce(_has_label_matrix, max))
        return rows, known or Labels(matrix=matrix)

    def _label_of(self, y: Any) -> tuple[float, float]:
        try:
            if math.fabs(y) < 1e140 and (y >= 0 or self._model_name != "poisson"):
                return y, 1.0
        except TypeError:
            pass
        raise InputError(
            f"The label y must be a finite {'count' if self._model_name == 'poisson' else 'number'}, "
            f"not {y!r} (or NaN)."
        )

    def predict(self, X: Any) -> Any:
        return self._decision(X, _columns_of_values if self._fitted().labels.matrix else linear.from_raw)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance that the model explains."""
        return float(r2_score(here(y), here(self.predict(X)), sample_weight=here(sample_weight)))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on from what was learned. Least squares does so exactly; other models take online steps."""
        return self._go_on(X, y, sample_weight, None)

    def learn_one(self, x: Any, y: float, sample_weight: float = 1.0) -> Self:
        """`partial_fit` for one row: a dict or a 1-D array."""
        return self._learn_one(x, y, sample_weight, None)

    def predict_one(self, x: Any) -> Any:
        """The prediction for one row; 0 before anything has been learned."""
        if "_columns" not in self.__dict__:
            return 0.0
        return linear.from_raw(self._state.model.recipe, self._decision_one(x)).tolist()[0]


class Classifier(ClassifierMixin, _RowByRow):
    classes_: Array

    def _adopt(self, columns: Any, state: Fitted) -> None:
        if len(state.labels.classes) != state.model.recipe.classes:
            raise ValueError("the classes do not match the weights")
        super()._adopt(columns, state)
        self.classes_ = np.array(state.labels.classes, state.labels.type)
        self._class_codes = {value: code for code, value in enumerate(state.labels.classes)}

    def _label_reader(self) -> LabelReader:
        return partial(label_reading.read_classes, type(self).__name__)

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        assert found is not None
        classes, given = found, rows
        if known is not None:
            classes = np.array(known.classes, known.type)
            if found.tolist() != known.classes:
                rows = rows.map(partial(label_reading.recoded, label_reading.places_among(found, classes)))
        elif online:
            raise InputError("classes must be passed on the first call to partial_fit or learn_one.")
        else:
            known = _described(classes)
        class_weight, totals = self.__dict__.get("class_weight"), None
        if not online and (class_weight is not None or rows.shape.weighted_rows < rows.shape.rows):
            totals = rows.reduce(partial(label_reading.class_totals, len(classes)))
            if np.count_nonzero(totals) == 1:
                raise InputError("Only one class has rows of positive weight, and a classifier needs two.")
        if class_weight is not None:
            factors = label_reading.class_factors(class_weight, classes, totals)
            rows = rows.map(partial(label_reading.weighted, factors))
        return rows if rows is given else rows.keep(), known

    def _label_of(self, y: Any) -> tuple[float, float]:
        code = self._class_codes.get(y)
        if code is None:
            raise label_reading.unknown_class(y, self.classes_)
        class_weight = self.__dict__.get("class_weight")
        return code, 1.0 if class_weight is None else label_reading.class_factors(class_weight, self.classes_, None)[
            code
        ]

    def _told(self, classes: Any) -> Labels | None:
        if classes is None:
            return None
        told = _described(label_reading.find_classes(np.asarray(list(classes)))[0])
        if self.__sklearn_is_fitted__() and told.classes != self._state.labels.classes:
            raise InputError(
                f"classes={told.classes} is not the same as on the first call, {self._state.labels.classes}."
            )
        return told

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on from what was learned, by online steps. The first call names every class."""
        return self._go_on(X, y, sample_weight, self._told(classes))

    def learn_one(self, x: Any, y: Any, classes: Any = None, sample_weight: float = 1.0) -> Self:
        """`partial_fit` for one row: a dict or a 1-D array."""
        same = classes is None or (
            type(classes) is list and "_state" in self.__dict__ and classes == self._state.labels.classes
        )
        return self._learn_one(x, y, sample_weight, None if same else self._told(classes))

    def decision_function(self, X: Any) -> Any:
        """Positive for the second of two classes; with more, a score for each."""
        return self._decision(X, _scores)

    def predict(self, X: Any) -> Any:
        self._fitted()
        return self._decision(X, partial(_classes_of, self.classes_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        return float(accuracy_score(here(y), here(self.predict(X)), sample_weight=here(sample_weight)))

    def predict_one(self, x: Any) -> Any:
        """The class of one row; None before anything has been learned."""
        if "_columns" not in self.__dict__:
            return None
        return self._state.labels.classes[linear.from_raw(self._state.model.recipe, self._decision_one(x))[0]]

    def _probabilities(self, X: Any) -> Any:
        return self._decision(X, linear.probabilities)

    def _log_probabilities(self, X: Any) -> Any:
        return np.log(np.maximum(self._probabilities(X), 1e-308))


def _has_label_matrix(block: Block) -> bool:
    return block.labels is not None and block.labels.ndim == 2


def _columns_of_values(recipe: Recipe, raw: Array) -> Array:
    return linear.from_raw(recipe, raw).reshape(len(raw), -1)


def _scores(recipe: Recipe, raw: Array) -> Array:
    if recipe.threshold:
        raw -= recipe.threshold
    return raw[:, 0] if raw.shape[1] == 1 else raw


def _classes_of(classes: Array, recipe: Recipe, raw: Array) -> Array:
    return classes.take(linear.from_raw(recipe, raw))


def _described(classes: Array) -> Labels:
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()}, and a classifier needs at least two.")
    if len(classes) > CLASS_LIMIT:
        raise InputError(
            f"y has {len(classes):,} classes and the limit is {CLASS_LIMIT:,}. If it is continuous, use a regressor."
        )
    return Labels(classes.tolist(), classes.dtype.str)
