"""What estimators share: their columns, their errors and saving; and what those that need no labels add."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from steepest import pool
from steepest.data import Block, Source
from steepest.data.dask import in_partition, is_dask
from steepest.errors import InputError, NotFiniteError, TrainingWarning
from steepest.estimators import saving
from steepest.estimators.inputs import Reader, lazily, read_rows
from steepest.files import PathLike
from steepest.native import Array
from steepest.options.declaration import SEED, switch
from steepest.options.descent import GradientDescent
from steepest.tables.arrays import Columns
from steepest.unsupervised.scaling import float_type

Class = TypeVar("Class", bound=type)
# Held while lone rows change a model in place, and while it is read. All share it, so that each can still be copied.
LEARNING = pool.fork_safe_lock()
_OWN_HELP: dict[type, str] = {}
# What courses and other libraries call a setting of descent. An estimator may know it by another of these names.
_SYNONYMS = (
    ("learning_rate", "lr", "eta", "eta0", "rate", "step_size"),
    ("epochs", "max_iter", "n_iter", "n_iters", "n_epochs", "iterations"),
)


class UnknownParameter(InputError, TypeError):
    """Python raises a TypeError for such a keyword, and scikit-learn's `set_params` a ValueError."""


def refuse_unknown(cls: type, given: dict[str, Any]) -> None:
    """For the first keyword that an estimator does not take, say what does its job."""
    known = inspect.signature(cls).parameters
    for name in (name for name in given if name.partition("__")[0] not in known):
        names = next((own for own in _SYNONYMS if name in own), (name,))
        near = [own for own in names if own in known] or difflib.get_close_matches(name, known, 1, 0.75)
        advice = f"Did you mean {near[0]!r}?" if near else f"It takes {', '.join(known)}."
        if "solver" in known and names[0] in GradientDescent.declared:
            solver = f"solver=steepest.GradientDescent({names[0]}={given[name]!r})"
            advice = f"That is a setting of gradient descent: write {cls.__name__}({solver})."
        raise UnknownParameter(f"{cls.__name__} has no parameter {name!r}. {advice}") from None


def _explaining(init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def explained(self: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            init(self, *arguments, **keywords)
        except TypeError:
            refuse_unknown(type(self), keywords)
            raise

    return explained


@dataclass_transform(eq_default=False)
def parameters(cls: Class) -> Class:
    """Make a class's annotated attributes the parameters of its `__init__`, as scikit-learn expects.

    A parameter or attribute is described once, by the class that brings it, and the help of a public one has them all.
    """
    _OWN_HELP[cls] = text = inspect.cleandoc(cls.__doc__ or "")
    made: Any = dataclass(eq=False, repr=False)(cls)
    made.__init__ = _explaining(made.__init__)
    ours = (each for each in cls.__mro__ if each.__module__.startswith("steepest."))
    texts = [_OWN_HELP.get(each, inspect.cleandoc(each.__doc__ or "")) for each in ours]
    given = _entries(texts, "Parameters")
    sections = {
        "Parameters": [given[name] for name in inspect.signature(cls).parameters if name in given],
        "Attributes": list(_entries(texts, "Attributes").values()),
    }
    listed = (f"{title}\n----------\n" + "\n".join(dict.fromkeys(own)) for title, own in sections.items())
    opening, *examples = re.split(r"\n\n(?=Examples\n-)", text)
    cls.__doc__ = "\n\n".join([re.split(r"\n\n\w+\n-", opening)[0], *listed, *examples])
    return cls


def _entries(texts: list[str], title: str) -> dict[str, str]:
    """Those of one section of some NumPy-style docstrings, by name. Of two for one name, the first stands."""
    sections = (own for text in texts for own in re.findall(rf"(?s)\n{title}\n-+\n(.*?)(?:\n\n|$)", text))
    found: dict[str, str] = {}
    for entry in (entry for section in sections for entry in re.split(r"\n(?=\S)", section)):
        found |= {name: entry for name in re.split(r" :|\n", entry)[0].split(", ") if name not in found}
    return found


def positive_numbers(name: str, values: Any, low: float = 0.0) -> Array:
    with suppress(TypeError, ValueError):
        given = np.atleast_1d(values)
        if given.dtype.kind in "fiuO" and given.ndim == 1 and len(given) and (given.astype(np.float64) >= low).all():
            return given.astype(np.float64)
    raise InputError(f"{name} must be one or more positive numbers, not {values!r}.")


def seed_of(random_state: Any) -> int:
    """With no `random_state`, runs repeat."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return int(SEED.check("random_state", random_state or 0))


class FitWarning(TrainingWarning, ConvergenceWarning):
    """A TrainingWarning that filters for scikit-learn's ConvergenceWarning catch too."""


class Estimator(BaseEstimator):
    """Everything that a fit learns is `_columns` and one `_state`, of a type that the model file can hold.

    Parameters
    ----------
    random_state : int, optional
        Seeds every random choice. With none, runs still repeat.
    n_jobs : int, optional
        The most threads; all by default.
    copy : bool
        Without effect, since X is never changed.
    copy_X : bool
        Without effect, since X is never changed.
    verbose : int
        Without effect.

    Attributes
    ----------
    n_features_in_ : int
        The columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a frame whose names are all text.
    """

    _state_type: ClassVar[type]
    _columns: Columns
    _state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_columns" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Any:
        if "_columns" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._state

    def _saved_state(self) -> Any:
        return self._fitted()

    def _switch(self, name: str, usual: bool = False) -> bool:
        return switch(name, self.__dict__.get(name, usual))

    def _adopt(self, columns: Columns, state: Any) -> None:
        """The only place where a fit changes the estimator, so that a failed one leaves it as it was."""
        self._columns, self._state, self.n_features_in_ = columns, state, columns.count
        if columns.names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_: Array = np.array(columns.names, object)

    def _restore(self, columns: Columns, state: Any) -> None:
        """Adopt what a file held. Checks that are too dear for every fit go here."""
        self._adopt(columns, state)

    def _rows(self, X: Any, sample_weight: Any = None, columns: Columns | None = None) -> tuple[Columns, Source[Block]]:
        """Unlabelled rows, wherever they live. With `columns`, the rows must have those."""
        return read_rows(Reader(type(self).__name__, columns), X, None, sample_weight)[:2]

    def _map_rows(self, X: Any, work: Callable[[Block], Any], columns: Columns | None = None, degree: int = 1) -> Any:
        """`work(block)`, an array with a row per row, lazily for Dask."""
        reader = Reader(type(self).__name__, columns or self._columns, degree)
        if type(X) is np.ndarray or not (is_dask(X) or isinstance(X, Source)):
            return reader.apply(work, X)
        if isinstance(X, Source):  # rows that were read already, as a scorer is given them
            return np.concatenate(X.gather(work))
        return lazily(reader, work, X)

    @contextmanager
    def _working(self, columns: Columns, rows: Source[Block]) -> Iterator[None]:
        """Keep to `n_jobs`; and when a sum is not finite, look for the value at fault."""
        if not isinstance(n_jobs := getattr(self, "n_jobs", None), int | np.integer | None):
            raise InputError(f"n_jobs must be a whole number or None, not {n_jobs!r}.")
        try:
            with pool.limit(int(n_jobs or 0)):
                yield
        except NotFiniteError as error:
            faults = rows.gather(columns.fault)
            place, fault = next(((i, fault) for i, fault in enumerate(faults) if fault), (0, None))
            if fault is not None and len(faults) > 1:
                fault = in_partition(fault, place)
            raise InputError(fault or str(error)) from None

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator as JSON, which `steepest.load` reads back.

        Parameters
        ----------
        path : str or path
            The file. It is written whole or not at all.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> steepest.LinearRegression().fit(X, y).save("line.json")
        >>> steepest.load("line.json").coef_
        array([2.])
        """
        saving.save(path, self, self._saved_state())


def edited(shown: Any, held: Array) -> Array | None:
    """A public attribute as float64, if the user has changed it from what the state holds."""
    shown = np.asarray(shown)
    return None if np.array_equal(shown, held.astype(shown.dtype, copy=False)) else shown.astype(np.float64)


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _map_floats(self, X: Any, work: Callable[[Block], Array], columns: Columns | None = None) -> Any:
        """float32 stays float32."""
        return self._map_rows(X, lambda block: work(block).astype(float_type(block), copy=False), columns)

    def _known_columns(self) -> Columns | None:
        return self._columns if self.__sklearn_is_fitted__() else None

    def _require_numbers(self, columns: Columns) -> None:
        if columns.levels:
            raise InputError(
                f"Column {columns.name(next(iter(columns.levels)))!r} is a category, and "
                f"{type(self).__name__} takes only numbers. Choose its columns with a ColumnTransformer."
            )

    def _input_names(self, given: Any) -> list[str]:
        """The columns' names for `get_feature_names_out`."""
        self._fitted()
        columns = self._columns
        if given is None:
            return [columns.name(place) for place in range(columns.count)]
        if columns.names is not None and list(given) != columns.names:
            raise InputError("input_features is not equal to feature_names_in_.")
        if len(given) != columns.count:
            raise InputError(
                f"input_features should have length equal to number of features ({columns.count}), got {len(given)}."
            )
        return list(given)

    def _numbered_names(self, given: Any, count: int) -> Array:
        self._input_names(given)
        return np.array([f"{type(self).__name__.lower()}{index}" for index in range(count)], object)
