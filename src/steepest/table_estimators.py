"""The five steps as scikit-learn estimators, which take a frame as it is: with gaps, dates, categories and text."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from steepest import api
from steepest.errors import InputError
from steepest.estimators.base import refuse_unknown
from steepest.estimators.families import class_factors, find_classes, label_array
from steepest.native import Array
from steepest.options.commands import FitOptions
from steepest.tables import cells
from steepest.tables.arrays import check_shape, is_sparse, numbers
from steepest.tables.forks import require_polars
from steepest.tables.frames import to_polars
from steepest.tables.names import fold

_SETTLED = "label task test test_size refit out report scheduler sheet header separator encoding classes self_train"
_FOR_CLASSES = "positive class_weight"
_ATTRIBUTES = """model_ : Model
    The fitted model, with its `effects()`, `report` and `save`.
n_features_in_ : int
    The columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X was a frame whose names are all text."""


class _OnTables(BaseEstimator):
    _task: ClassVar[Literal["regression", "classification"]]
    model_: api.Model

    def __init_subclass__(cls, without: str = "", **more: Any) -> None:
        """Its parameters, and their help, are those options of `steepest.fit` that leave a choice."""
        super().__init_subclass__(**more)
        if "_task" not in vars(cls):
            return
        known = {name: own for name, own in FitOptions.declared.items() if name not in f"{_SETTLED} {without}".split()}

        def __init__(self: Any, **options: Any) -> None:
            if options.keys() - known.keys():
                refuse_unknown(cls, options)
            vars(self).update({name: own.default for name, own in known.items()} | options)

        listed = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=own.default) for name, own in known.items()
        ]
        vars(__init__)["__signature__"] = inspect.Signature(
            [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *listed]
        )
        entries = "\n".join(f"{name} : default {own.default!r}\n    {own.help}" for name, own in known.items())
        cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").format(options=entries, attributes=_ATTRIBUTES)
        cls.__init__ = __init__  # type: ignore[method-assign]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _frame(self, X: Any) -> pl.DataFrame:
        require_polars(f"Reading a table for {type(self).__name__}")
        if is_sparse(X):
            raise InputError(f"{type(self).__name__} takes no sparse matrix. Use one of the linear estimators.")
        if hasattr(X, "columns") or isinstance(X, Mapping) or hasattr(X, "__arrow_c_stream__"):
            return to_polars(X)
        check_shape(rows := np.asarray(X))
        rows = numbers(rows, "X") if rows.dtype.kind in "fc" else rows
        columns = [own.tolist() if own.dtype == object else own for own in rows.T]
        return to_polars({f"x{place}": own for place, own in enumerate(columns)})

    def _new(self, X: Any) -> Any:
        """Columns that have no names are those of the fit, in their order."""
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        if hasattr(X, "columns") and self._were_named or isinstance(X, Mapping):
            return X
        frame = self._frame(X)
        if frame.width != self.n_features_in_:
            expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
            raise InputError(f"X has {frame.width} features, but {expected}.")
        return frame.rename(dict(zip(frame.columns, self._names, strict=True)))

    def _fit(self, X: Any, frame: pl.DataFrame, name: Any, labels: Any, weights: Any, **settled: Any) -> api.Model:
        options, taken, added = self.get_params(deep=False) | settled, set(map(fold, frame.columns)), {}
        if weights is not None and options["weight"] is not None:
            raise InputError("Pass sample_weight or weight, not both.")
        columns = [("label", name if isinstance(name, str) and name.strip() else "y", labels)]
        if weights is not None:
            if not (weights := numbers(label_array(weights, frame.height, "fit"), "sample_weight")).any():
                raise InputError("Every sample_weight is zero.")
            columns.append(("weight", "sample_weight", weights))
        for option, own, values in columns:
            while fold(own) in taken:
                own += "_"
            options[option], added[own] = own, pl.Series(values)
        model = api.fit(frame.with_columns(**added), task=self._task, test_size=0, **options)
        self._names, self.n_features_in_ = frame.columns, frame.width
        self._were_named = hasattr(X, "columns") or isinstance(X, Mapping)
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(own, str) for own in X.columns):
            self.feature_names_in_ = np.array(X.columns, object)
        return model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Clean, train and improve on all of these rows.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            With any gaps, categories, dates and text.
        y : array of shape (rows,)
            Numbers, or a classifier's classes.
        sample_weight : array of shape (rows,), optional
            Relative weights.

        Returns
        -------
        self

        Examples
        --------
        >>> X = {"size": [1, 2, None, 4, 5, 6], "town": ["a", "b", "a", "b", "a", "b"]}
        >>> steepest.TableRegressor().fit(X, [5, 8, 11, 14, 17, 20]).model_.task
        'regression'
        """
        frame = self._frame(X)
        self._learn(
            X, frame, getattr(y, "name", None), label_array(y, frame.height, type(self).__name__), sample_weight
        )
        return self

    def _learn(self, X: Any, frame: pl.DataFrame, name: Any, y: Array, weights: Any) -> None:
        raise NotImplementedError


class TableRegressor(RegressorMixin, _OnTables, without=_FOR_CLASSES):
    """Cleaning, training and step 5 of `steepest.fit` as one regressor. It holds no rows out.

    Parameters
    ----------
    {options}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> X, y = steepest.examples.flats(as_frame=True)
    >>> bool(cross_val_score(steepest.TableRegressor(increasing="area"), X, y).mean() > 0.9)
    True
    """

    _task = "regression"

    def _learn(self, X: Any, frame: pl.DataFrame, name: Any, y: Array, weights: Any) -> None:
        self.model_ = self._fit(X, frame, name, numbers(y, "y"), weights)

    def predict(self, X: Any) -> Array:
        """The expected label of each row.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> steepest.TableRegressor().fit([[1], [2], [4], [7]], [3, 5, 9, 15]).predict([[3]]).round(6)
        array([7.])
        """
        rows = self._new(X)
        return self.model_.predict(rows)


class TableClassifier(ClassifierMixin, _OnTables, without="quantile power"):
    """Cleaning, training and step 5 of `steepest.fit` as one classifier. It holds no rows out.

    Of two classes, the positive one is the second of `classes_` unless `positive` names the other.

    Parameters
    ----------
    {options}

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        In sorted order.
    {attributes}

    Examples
    --------
    >>> X, y = steepest.examples.flowers(("versicolor", "virginica"), as_frame=True)
    >>> steepest.TableClassifier(max_terms=2).fit(X, y).score(X, y) > 0.9
    True
    """

    _task = "classification"

    def _learn(self, X: Any, frame: pl.DataFrame, name: Any, y: Array, weights: Any) -> None:
        (classes, codes), settled = find_classes(y), dict[str, Any]()
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes.tolist()}, and a classifier needs at least two.")
        # A table's reader takes "a" and "A" for one class, and "NA" for none. Here each value is its own.
        names = [str(own) for own in classes.tolist()]
        keys = [cells.TRUTHS.get(key, key) for key in cells.keys_of(names)]
        is_read_alike = classes.dtype.kind in "iub" or all(
            own.replace("_", "").replace(" ", "").isalpha() for own in names
        )
        if not is_read_alike or len(set(keys)) < len(keys) or {*keys} & {"na", *cells.GAPS}:
            names = [f"{own} (class {code})" for code, own in enumerate(names)]
        positive, wish = vars(self)["positive"], vars(self)["class_weight"]
        if positive is not None and (len(classes) > 2 or positive not in classes.tolist()):
            raise InputError(f"positive must be one of two classes, and y has {classes.tolist()}.")
        if len(classes) == 2:
            settled["positive"] = names[1 if positive is None else classes.tolist().index(positive)]
        if isinstance(wish, dict):
            settled["class_weight"] = dict(zip(names, class_factors(wish, classes, None).tolist(), strict=True))
        self.model_ = self._fit(X, frame, name, pl.Series(names).gather(codes), weights, **settled)
        known = cells.keys_of(self.model_.fitted.label.classes)
        self.classes_, self._order = classes, [known.index(key) for key in cells.keys_of(names)]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> X, y = steepest.examples.flowers(("versicolor", "virginica"))
        >>> steepest.TableClassifier().fit(X, y).predict_proba(X[:1]).round()
        array([[1., 0.]])
        """
        rows = self._new(X)
        return self.model_.predict_proba(rows)[:, self._order]

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            With the columns of the fit. A frame's match by name.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> X, y = steepest.examples.flowers(("versicolor", "virginica"))
        >>> steepest.TableClassifier().fit(X, y).predict(X[:1]).tolist()
        ['versicolor']
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
