"""Regressors and classifiers: their labels, their predictions, and learning online."""

import math
import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from steepest.errors import InputError
from steepest.estimators import labels as label_reading
from steepest.estimators.linear import Fitted, FitWarning, Labels, LinearEstimator
from steepest.estimators.rows import RowReader, first_columns
from steepest.kernels.block import Array, Block
from steepest.models import linear, update
from steepest.models.relayout import for_block, widened
from steepest.models.row_learner import RowLearner
from steepest.sources.memory import MemorySource
from steepest.tables.arrays import numbers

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
            self._adopt(
                columns, replace(state, model=widened(state.model, old.level_counts, columns.level_counts))
            )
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
        block = replace(RowReader(columns).block(x), weights=np.array([weight], np.float64))
        block, labels = self._labelled(block, np.array([y]), known, True)
        rows: Any = MemorySource([block])
        with self._working(columns, rows):
            model = update.update(
                update.begin(self._recipe(len(labels.classes)), rows), rows, row_by_row=True
            )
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

    def _labelled(self, block: Block, y: Any, known: Labels | None, online: bool) -> tuple[Block, Labels]:
        values = numbers(
            label_reading.label_array(y, len(block), type(self).__name__, self._several_targets), "y"
        )
        if self._model_name == "poisson" and values.min() < 0:
            raise InputError(
                f"Poisson labels are counts, so none can be negative; row {values.argmin()} is {values.min():g}."
            )
        return replace(block, labels=values), known or Labels(matrix=values.ndim == 2)

    def _label_of(self, y: Any) -> tuple[float, float]:
        try:
            if math.fabs(y) < 1e140 and (y >= 0 or self._model_name != "poisson"):
                return y, 1.0
        except TypeError:
            pass
        raise InputError(
            f"The label y must be a finite {'count' if self._model_name == 'poisson' else 'number'}, not {y!r} (or NaN)."
        )

    def predict(self, X: Any) -> Array:
        values = linear.from_raw(self._fitted().model.recipe, self._decision(X))
        return values.reshape(len(values), -1) if self._state.labels.matrix else values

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

    def _labelled(self, block: Block, y: Any, known: Labels | None, online: bool) -> tuple[Block, Labels]:
        values = label_reading.label_array(y, len(block), type(self).__name__)
        if known is not None:
            classes = np.array(known.classes, known.type)
            codes = label_reading.code_classes(values, classes)
        elif online:
            raise InputError("classes must be passed on the first call to partial_fit or learn_one.")
        else:
            classes, codes = label_reading.find_classes(values)
            known = _described(classes)
        weights, class_weight = block.weights, self.__dict__.get("class_weight")
        if class_weight is not None or (weights is not None and not online):
            totals = None if online else np.bincount(codes, weights, len(classes))
            if totals is not None and np.count_nonzero(totals) == 1:
                raise InputError("Only one class has rows of positive weight, and a classifier needs two.")
            if class_weight is not None:
                weights = label_reading.class_factors(class_weight, classes, totals)[codes] * (
                    1 if weights is None else weights
                )
        return replace(block, labels=codes, weights=weights), known

    def _label_of(self, y: Any) -> tuple[float, float]:
        code = self._class_codes.get(y)
        if code is None:
            raise label_reading.unknown_class(y, self.classes_)
        class_weight = self.__dict__.get("class_weight")
        return code, 1.0 if class_weight is None else label_reading.class_factors(
            class_weight, self.classes_, None
        )[code]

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

    def decision_function(self, X: Any) -> Array:
        """Positive for the second of two classes; with more, a score for each."""
        raw = self._decision(X)
        if threshold := self._state.model.recipe.threshold:
            raw -= threshold
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def predict(self, X: Any) -> Array:
        codes = linear.from_raw(self._fitted().model.recipe, self._decision(X))
        return self.classes_.take(codes)

    def predict_one(self, x: Any) -> Any:
        """The class of one row; None before anything has been learned."""
        if "_columns" not in self.__dict__:
            return None
        return self._state.labels.classes[linear.from_raw(self._state.model.recipe, self._decision_one(x))[0]]

    def _probabilities(self, X: Any) -> Array:
        return linear.probabilities(self._fitted().model.recipe, self._decision(X))


def _described(classes: Array) -> Labels:
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()}, and a classifier needs at least two.")
    if len(classes) > CLASS_LIMIT:
        raise InputError(
            f"y has {len(classes):,} classes and the limit is {CLASS_LIMIT:,}. If it is continuous, use a regressor."
        )
    return Labels(classes.tolist(), classes.dtype.str)
