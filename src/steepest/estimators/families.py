"""Regressors and classifiers: their labels and their predictions."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from steepest.data import LARGEST, Block, Source, codes_of, label_totals, weigh_classes
from steepest.errors import InputError, require
from steepest.estimators import labels as label_reading
from steepest.estimators.inputs import LabelReader, here
from steepest.estimators.linear import Labels, LinearEstimator, LinearState
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.objective import LOSSES, Loss

CLASS_LIMIT = 2000


class Regressor(RegressorMixin, LinearEstimator):
    _several_targets: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._several_targets
        with suppress(InputError):  # which the fit will raise
            tags.target_tags.positive_only = self._spec(0).loss.labels.low >= 0
        return tags

    def _label_reader(self) -> LabelReader:
        allowed = Loss.labels if self._several_targets else self._spec(0).loss.labels
        return partial(label_reading.read_numbers, type(self).__name__, self._several_targets, allowed)

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        # As in scikit-learn, only LinearRegression keeps the second dimension of a one-column y.
        plain = self._model_name == "linear" and self._several_targets
        is_column = plain and any(rows.gather(lambda block: np.ndim(cast(Array, block.labels)) == 2))
        return rows, known or Labels(matrix=rows.shape.targets > 1 or is_column)

    def _label_of(self, y: Any) -> tuple[float, float]:
        allowed = self._state.model.spec.loss.labels
        try:
            if math.fabs(y) < LARGEST and y >= allowed.low:
                return y, 1.0
        except TypeError:
            pass
        raise InputError(f"The label y must be {allowed.wanted}, not {y!r} (or NaN).")

    def predict(self, X: Any) -> Any:
        if self._fitted().labels.matrix:
            return self._decision(X, lambda spec, raw: spec.loss.link.inverse(raw))
        return self._decision(X, ModelSpec.predictions)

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
        return self._predict_one(x).tolist()[0] if "_columns" in self.__dict__ else 0.0


def _has_probabilities(classifier: "Classifier") -> bool:
    return LOSSES[classifier._loss_name()].probabilistic


class Classifier(ClassifierMixin, LinearEstimator):
    classes_: Array

    def _adopt(self, columns: Any, state: LinearState) -> None:
        require(len(state.labels.classes) == state.model.spec.classes, "the classes do not match the weights")
        super()._adopt(columns, state)
        self.classes_ = np.array(state.labels.classes, state.labels.type)
        self._class_codes = {value: code for code, value in enumerate(state.labels.classes)}

    def _label_reader(self) -> LabelReader:
        return partial(label_reading.read_classes, type(self).__name__)

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        assert found is not None
        classes = found
        if known is not None:
            classes = np.array(known.classes, known.type)
            if found.tolist() != known.classes:
                if (codes := codes_of(found.tolist(), known.classes)).min() < 0:
                    raise label_reading.unknown_class(found.tolist()[codes.argmin()], classes)
                rows = rows.map(lambda block: replace(block, labels=codes.take(cast(Array, block.labels)))).keep()
        elif online:
            raise InputError("classes must be passed on the first call to partial_fit or learn_one.")
        else:
            known = _described(classes)
        class_weight, totals = self.__dict__.get("class_weight"), None
        if not online and (class_weight is not None or rows.shape.weighted_rows < rows.shape.rows):
            totals = label_totals(rows, len(classes))
            if np.count_nonzero(totals) == 1:
                raise InputError("Only one class has rows of positive weight, and a classifier needs two.")
        if class_weight is not None:
            rows = weigh_classes(rows, label_reading.class_factors(class_weight, classes, totals))
        return rows, known

    def _label_of(self, y: Any) -> tuple[float, float]:
        code = self._class_codes.get(y)
        if code is None:
            raise label_reading.unknown_class(y, self.classes_)
        wish = self.__dict__.get("class_weight")
        return code, 1.0 if wish is None else label_reading.class_factors(wish, self.classes_, None)[code]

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
        same = type(classes) is list and "_state" in self.__dict__ and classes == self._state.labels.classes
        return self._learn_one(x, y, sample_weight, None if same or classes is None else self._told(classes))

    def decision_function(self, X: Any) -> Any:
        """Positive for the second of two classes; with more, a score for each."""
        return self._decision(X, _scores)

    def predict(self, X: Any) -> Any:
        self._fitted()
        classes = self.classes_
        return self._decision(X, lambda spec, raw: classes.take(spec.predictions(raw)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        return float(accuracy_score(here(y), here(self.predict(X)), sample_weight=here(sample_weight)))

    def predict_one(self, x: Any) -> Any:
        """The class of one row; None before anything has been learned."""
        return self._state.labels.classes[self._predict_one(x)[0]] if "_columns" in self.__dict__ else None

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        return self._decision(X, ModelSpec.probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        return np.log(np.maximum(self.predict_proba(X), 1e-308))


def _scores(spec: ModelSpec, raw: Array) -> Array:
    if spec.loss.threshold:
        raw -= spec.loss.threshold
    return raw[:, 0] if raw.shape[1] == 1 else raw


def _described(classes: Array) -> Labels:
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()}, and a classifier needs at least two.")
    if len(classes) > CLASS_LIMIT:
        raise InputError(
            f"y has {len(classes):,} classes and the limit is {CLASS_LIMIT:,}. If it is continuous, use a regressor."
        )
    return Labels(classes.tolist(), classes.dtype.str)
