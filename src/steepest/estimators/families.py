"""Regressors and classifiers: their labels and their predictions."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from steepest.data import LARGEST, Block, Source, balanced_weights, codes_of, label_totals, weigh_classes
from steepest.errors import InputError
from steepest.estimators.inputs import LabelReader
from steepest.estimators.linear import Labels, LinearEstimator, LinearState
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.objective import LOSSES
from steepest.options.declaration import Limits
from steepest.tables.arrays import first_fault, is_sparse, numbers

CLASS_LIMIT = 2000


def label_array(y: Any, rows: int, owner: str, several: bool = False) -> Array:
    if y is None:
        raise InputError(f"{owner} requires y to be passed, but the target y is None.")
    labels: Array = y.toarray() if is_sparse(y) else np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1 and not several:
        message = "A column-vector y was passed when a 1d array was expected; it is taken as one."
        warnings.warn(message, DataConversionWarning, stacklevel=8)
        labels = labels[:, 0]
    if labels.ndim not in ((1, 2) if several else (1,)) or 0 in labels.shape[1:]:
        raise InputError(f"y should be a 1d array, got an array of shape {labels.shape} instead.")
    if len(labels) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(labels)}.")
    return labels


def read_numbers(owner: str, several: bool, allowed: Limits, y: Any, rows: int) -> tuple[Array, None]:
    values = numbers(label_array(y, rows, owner, several), "y")
    if allowed.low > -math.inf and (least := float(values.min())) < allowed.low:
        raise InputError(f"{owner} needs each label y to be {allowed.wanted}, but row {values.argmin()} is {least:g}.")
    return values, None


def read_classes(owner: str, y: Any, rows: int) -> tuple[Array, Array]:
    classes, codes = find_classes(label_array(y, rows, owner))
    return codes, classes


def find_classes(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them."""
    if labels.dtype.kind in "fiub":
        return _numeric_classes(labels)
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    values = labels.tolist()
    distinct = dict.fromkeys(values)
    if not all(isinstance(value, str) for value in distinct):
        odd = next(value for value in distinct if not isinstance(value, str))
        if odd is None or not isinstance(odd, int | float | np.number) or odd != odd:
            raise InputError(f"The label y has a missing value ({odd}) in row {list(map(id, values)).index(id(odd))}.")
        if any(isinstance(value, str) for value in distinct):
            raise InputError("Unknown label type: y mixes text and numbers.")
        return _numeric_classes(np.array(values))
    return np.array(sorted(distinct), object), codes_of(values, sorted(distinct))


def _numeric_classes(labels: Array) -> tuple[Array, Array]:
    low, high = (labels.dtype.type(end.item()) for end in (labels.min(), labels.max()))
    if not np.isfinite([low, high]).all():
        row, what = first_fault(labels) or (0, "")
        raise InputError(f"The label y has {what} in row {row}.")
    events = labels == high
    if low < high and np.count_nonzero(events) + np.count_nonzero(labels == low) == len(labels):
        return np.array([low, high]), events.astype(np.int32)
    if labels.dtype.kind == "f" and (fractional := labels != np.rint(labels)).any():
        row = int(fractional.argmax())
        raise InputError(
            f"Unknown label type: y is continuous (row {row} is {float(labels[row]):g}), "
            "and a classifier needs classes. Use a regressor."
        )
    if labels.dtype.kind == "b" or not -(2**20) < int(low) <= int(high) < 2**20:
        return np.unique(labels, return_inverse=True)
    offsets = labels.astype(np.intp) - int(low)
    present = np.bincount(offsets) > 0
    codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    return (np.flatnonzero(present) + int(low)).astype(labels.dtype), codes


def unknown_class(value: Any, classes: Array) -> InputError:
    return InputError(
        f"The class {value!r} is not one of this model's classes, {classes.tolist()}. "
        "Name every class with classes= on the first call."
    )


def class_factors(class_weight: Any, classes: Array, totals: Array | None) -> Array:
    """What each class's rows are multiplied by. `totals` is each class's weight, if all rows are at hand."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        if totals is None:
            raise InputError('class_weight="balanced" needs all the rows at once; give online models a dict.')
        return balanced_weights(totals)
    if not isinstance(class_weight, dict):
        raise InputError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}.')
    known = classes.tolist()
    if any(value not in class_weight for value in known) and (unknown := [c for c in class_weight if c not in known]):
        raise InputError(f"class_weight names the class {unknown[0]!r}, which is not among {known}.")
    factors = np.array([class_weight.get(value, 1.0) for value in known], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise InputError(f"class_weight must hold finite weights of zero or more, not {class_weight!r}.")
    return factors


class Regressor(RegressorMixin, LinearEstimator):
    _several_targets: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._several_targets
        with suppress(InputError):  # which the fit will raise
            tags.target_tags.positive_only = self._loss().labels.low >= 0
        return tags

    def _label_reader(self) -> LabelReader:
        return partial(read_numbers, type(self).__name__, self._several_targets, self._loss().labels)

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
        """The expected label of each row, or for a quantile model that quantile.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            Lazy, for a Dask collection.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> steepest.LinearRegression().fit(X, y).predict([[10]])
        array([21.])
        """
        if self._fitted().labels.matrix:
            return self._decision(X, lambda spec, raw: spec.loss.link.inverse(raw))
        return self._decision(X, ModelSpec.predictions)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance that the model explains.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        y : array of shape (rows,) or (rows, targets)
            The labels.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        float
            1 at best, and 0 for the labels' own mean.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> round(steepest.Ridge(alpha=5).fit(X, y).score(X, y), 2)
        0.75
        """
        with self._scoring(X, y, sample_weight) as (X, y, weights):
            return float(r2_score(y, self.predict(X), sample_weight=weights))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on from what was learned. Least squares does so exactly, other fits nearly so, and streams by steps.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : array of shape (rows,) or (rows, targets)
            The labels.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> steepest.LinearRegression().partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:]).coef_
        array([2.])
        """
        return self._go_on(X, y, sample_weight, None)

    def learn_one(self, x: Any, y: float, sample_weight: float = 1.0) -> Self:
        """`partial_fit` for one row.

        Parameters
        ----------
        x : dict or 1-D array
            One row. In a dict, text values are categories.
        y : float
            Its label.
        sample_weight : float, default 1
            How many rows it counts as.

        Returns
        -------
        self

        Examples
        --------
        >>> model = steepest.LinearRegression()
        >>> for size, price in [(1, 5), (2, 8), (3, 11)]:
        ...     model = model.learn_one({"size": size}, price)
        >>> model.coef_
        array([3.])
        """
        return self._learn_one(x, y, sample_weight, None)

    def predict_one(self, x: Any) -> Any:
        """The prediction for one row.

        Parameters
        ----------
        x : dict or 1-D array
            One row. In a dict, text values are categories.

        Returns
        -------
        float
            0 before anything has been learned.

        Examples
        --------
        >>> model = steepest.LinearRegression()
        >>> for size, price in [(1, 5), (2, 8), (3, 11)]:
        ...     model = model.learn_one({"size": size}, price)
        >>> round(model.predict_one({"size": 10}))
        32
        """
        return self._predict_one(x).tolist()[0] if "_columns" in self.__dict__ else 0.0


def _has_probabilities(classifier: "Classifier") -> bool:
    return LOSSES[classifier._loss_name()].probabilistic


class Classifier(ClassifierMixin, LinearEstimator):
    """A linear model of classes.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        What each class's rows count as. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        In sorted order.
    """

    classes_: Array

    def _adopt(self, columns: Any, state: LinearState) -> None:
        super()._adopt(columns, state)
        self.classes_ = np.array(state.labels.classes, state.labels.type)
        self._class_codes = {value: code for code, value in enumerate(state.labels.classes)}

    def _label_reader(self) -> LabelReader:
        return partial(read_classes, type(self).__name__)

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        assert found is not None
        classes = found
        if known is not None:
            classes = np.array(known.classes, known.type)
            if found.tolist() != known.classes:
                if (codes := codes_of(found.tolist(), known.classes)).min() < 0:
                    raise unknown_class(found.tolist()[codes.argmin()], classes)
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
            rows = weigh_classes(rows, class_factors(class_weight, classes, totals))
        return rows, known

    def _label_of(self, y: Any) -> tuple[float, float]:
        code = self._class_codes.get(y)
        if code is None:
            raise unknown_class(y, self.classes_)
        wish = self.__dict__.get("class_weight")
        return code, 1.0 if wish is None else class_factors(wish, self.classes_, None)[code]

    def _told(self, classes: Any) -> Labels | None:
        if classes is None:
            return None
        told = _described(find_classes(np.asarray(list(classes)))[0])
        if self.__sklearn_is_fitted__() and told.classes != self._state.labels.classes:
            raise InputError(
                f"classes={told.classes} is not the same as on the first call, {self._state.labels.classes}."
            )
        return told

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on from what was learned: after `fit` nearly as one fit to all the rows would, and else by online steps.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : array of shape (rows,)
            The classes: numbers or text.
        classes : sequence, optional
            Every class that may come. The first call needs it.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> steepest.LogisticRegression().partial_fit(X[:2], y[:2], classes=["no", "yes"]).classes_.tolist()
        ['no', 'yes']
        """
        return self._go_on(X, y, sample_weight, self._told(classes))

    def learn_one(self, x: Any, y: Any, classes: Any = None, sample_weight: float = 1.0) -> Self:
        """`partial_fit` for one row.

        Parameters
        ----------
        x : dict or 1-D array
            One row. In a dict, text values are categories.
        y : number or str
            Its class.
        classes : sequence, optional
            Every class that may come. The first call needs it.
        sample_weight : float, default 1
            How many rows it counts as.

        Returns
        -------
        self

        Examples
        --------
        >>> model = steepest.Perceptron(learning_rate=1)
        >>> for size, kind in [(-2, "small"), (3, "large")] * 3:
        ...     model = model.learn_one({"size": size}, kind, classes=["small", "large"])
        >>> model.terms_.tolist()
        ['size']
        """
        same = type(classes) is list and "_state" in self.__dict__ and classes == self._state.labels.classes
        return self._learn_one(x, y, sample_weight, None if same or classes is None else self._told(classes))

    def decision_function(self, X: Any) -> Any:
        """Each row's raw scores.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
            Of two classes, a positive score means the second. Of more, the highest wins.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = steepest.LogisticRegression().fit(X, y)
        >>> model.decision_function([[0], [3]]).round(2)
        array([-1.44,  1.44])
        """
        return self._decision(X, _scores)

    def predict(self, X: Any) -> Any:
        """The class of each row.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,)
            Lazy, for a Dask collection.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = steepest.LogisticRegression().fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        self._fitted()
        classes = self.classes_
        return self._decision(X, lambda spec, raw: classes.take(spec.predictions(raw)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        y : array of shape (rows,)
            The classes: numbers or text.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        float

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = steepest.LogisticRegression().fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        with self._scoring(X, y, sample_weight) as (X, y, weights):
            return float(accuracy_score(y, self.predict(X), sample_weight=weights))

    def predict_one(self, x: Any) -> Any:
        """The class of one row.

        Parameters
        ----------
        x : dict or 1-D array
            One row. In a dict, text values are categories.

        Returns
        -------
        number or str
            None before anything has been learned.

        Examples
        --------
        >>> model = steepest.Perceptron(learning_rate=1)
        >>> for size, kind in [(-2, "small"), (3, "large")] * 3:
        ...     model = model.learn_one({"size": size}, kind, classes=["small", "large"])
        >>> model.predict_one({"size": 4})
        'large'
        """
        return self._state.labels.classes[self._predict_one(x)[0]] if "_columns" in self.__dict__ else None

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, for a loss that gives any.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = steepest.LogisticRegression().fit(X, y)
        >>> model.predict_proba([[3]]).round(2)
        array([[0.19, 0.81]])
        """
        return self._decision(X, ModelSpec.probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows, classes)

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = steepest.LogisticRegression().fit(X, y)
        >>> model.predict_log_proba([[3]]).round(2)
        array([[-1.65, -0.21]])
        """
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
