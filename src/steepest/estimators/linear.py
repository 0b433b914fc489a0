"""scikit-learn's interface over a linear model, for regressors and classifiers alike."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steepest.errors import InputError, TrainingWarning
from steepest.estimators.base import Estimator
from steepest.estimators.inputs import LabelReader, Reader
from steepest.estimators.progress import progress_bar
from steepest.estimators.seeds import seed_of
from steepest.kernels.block import Array, Block
from steepest.models import inference, update
from steepest.models.contrasts import against_commonest
from steepest.models.linear import LinearModel
from steepest.models.recipe import Recipe
from steepest.models.relayout import for_block, widened
from steepest.models.row_learner import RowLearner
from steepest.models.train import train
from steepest.solvers.descent import NAMED_BATCHES, GradientDescent
from steepest.solvers.loop import History
from steepest.sources.dask import is_dask
from steepest.sources.memory import MemorySource
from steepest.sources.source import Source
from steepest.tables.arrays import Columns, Level

_SCIKIT_LEARN_SOLVERS = [
    "svd",
    "cholesky",
    "lsqr",
    "sparse_cg",
    "sag",
    "saga",
    "lbfgs",
    "liblinear",
    "newton-cg",
    "newton-cholesky",
    "highs",
    "highs-ds",
    "highs-ipm",
    "interior-point",
] + ["revised simplex"]


class FitWarning(TrainingWarning, ConvergenceWarning):
    """A TrainingWarning that filters for scikit-learn's ConvergenceWarning catch too."""


@dataclass(frozen=True, eq=False)
class Labels:
    """What the labels were."""

    classes: list[Level] = field(default_factory=list)
    type: str = "float64"  # NumPy's name for the classes' type
    matrix: bool = False  # whether a regressor's y had two dimensions


@dataclass(frozen=True, eq=False)
class Fitted:
    model: LinearModel
    labels: Labels
    search: dict[str, Array] = field(default_factory=dict)  # what a cross-validated estimator found


def _decided(model: LinearModel, columns: int, finish: Callable[[Recipe, Array], Array], block: Block) -> Array:
    model = for_block(model, block.dense_width, block.scattered_width, columns)
    return finish(model.recipe, model.decision(block))


def _grown(columns: Columns, X: Any) -> Columns:
    if not is_dask(X):
        return columns.grown(X)
    from steepest.estimators import partitions

    return partitions.grown(columns, X)


class LinearEstimator(Estimator):
    _state_type = Fitted
    _model_name: ClassVar[str]
    _state: Fitted
    _learner: RowLearner | None = None

    def _settings(self, classes: int) -> dict[str, Any]:
        """Arguments for `Recipe.named`, beyond those that parameters of the usual names give."""
        return {}

    def _label_reader(self) -> LabelReader:
        raise NotImplementedError

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        """The rows, whose labels count the `found` classes, with the model's codes and class weights."""
        raise NotImplementedError

    def _recipe(self, classes: int) -> Recipe:
        own = self.__dict__
        settings: dict[str, Any] = {
            name: own[name] for name in ("alpha", "l1_ratio", "degree", "max_iter", "tol") if name in own
        }
        for name, parameter in (("intercept", "fit_intercept"), ("positive", "positive")):
            if not isinstance(value := own.get(parameter, name == "intercept"), bool | np.bool_):
                raise InputError(f"{parameter} must be True or False, not {value!r}.")
            settings[name] = bool(value)
        solver = own.get("solver", "auto")
        settings["solver"] = "auto" if isinstance(solver, str) and solver in _SCIKIT_LEARN_SOLVERS else solver
        if isinstance(solver, str) and solver in NAMED_BATCHES:
            settings["seed"] = seed_of(own.get("random_state"))
        return Recipe.named(self._model_name, classes=classes, **settings | self._settings(classes))

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn; `solver__learning_rate` and its kin reach into a GradientDescent."""
        nested = {key[8:]: params.pop(key) for key in list(params) if key.startswith("solver__")}
        super().set_params(**params)
        if nested:
            if not isinstance(self.__dict__.get("solver"), GradientDescent):
                raise InputError(f"solver__{next(iter(nested))} needs solver=GradientDescent(...).")
            self.__dict__["solver"] = replace(self.__dict__["solver"], **nested)
        return self

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any, columns: Columns | None = None, known: Labels | None = None,
        online: bool = False,
    ) -> tuple[Columns, Source[Block], Labels]:  # fmt: skip
        degree = self._state.model.recipe.degree if columns is not None else self.__dict__.get("degree", 1)
        reader = Reader(type(self).__name__, columns, degree, self._label_reader())
        columns, rows, found = reader.rows(X, y, sample_weight)
        rows, labels = self._labelled(rows, found, known, online)
        return columns, rows, labels

    def _finish(self, columns: Columns, state: Fitted) -> Self:
        self._adopt(columns, state)
        if state.model.status != "converged":
            warnings.warn(state.model.diagnosis, FitWarning, stacklevel=3)
        return self

    def _adopt(self, columns: Columns, state: Fitted) -> None:
        super()._adopt(columns, state)
        self._learner, self._shown = None, state.model.in_data_units.copy()

    def _fitted(self) -> Fitted:
        """The state, with rows from `learn_one` and the user's own changes to `coef_` taken in."""
        state: Fitted = super()._fitted()
        model = state.model
        if self._shown.tobytes() != model.in_data_units.tobytes():
            self._adopt(self._columns, replace(state, model=model.with_coefficients(self._shown)))
        elif self._learner is not None and (model := self._learner.model()) is not state.model:
            self._state, self._shown = replace(state, model=model), model.in_data_units.copy()
        return self._state

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._fitted()
        return {name: value for name, value in super().__getstate__().items() if name != "_learner"}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone. A weight of k counts as k copies of a row."""
        columns, rows, labels = self._training_rows(X, y, sample_weight)
        recipe, start = self._recipe(len(labels.classes)), None
        if self.__dict__.get("warm_start") and self.__sklearn_is_fitted__():
            start = self._fitted().model
        with self._working(columns, rows):
            if recipe.descent is None:
                model = train(recipe, rows, start=start)
            else:
                with progress_bar():
                    model = train(
                        recipe,
                        rows,
                        [columns.name(place) for place in columns.numeric[: rows.shape.dense_width]],
                        start,
                    )
        return self._finish(columns, Fitted(model, labels))

    def _go_on(self, X: Any, y: Any, sample_weight: Any, known: Labels | None) -> Self:
        state, columns = None, None
        if self.__sklearn_is_fitted__():
            state, columns = self._fitted(), _grown(self._columns, X)
        columns, rows, labels = self._training_rows(
            X, y, sample_weight, columns, state.labels if state else known, True
        )
        with self._working(columns, rows):
            if state is None:
                model = update.begin(self._recipe(len(labels.classes)), rows)
            else:
                model = widened(state.model, self._columns.level_counts, columns.level_counts)
                if not state.search:
                    model = replace(model, recipe=self._changed_recipe(model.recipe))
                if rows.shape.targets * sum(loss.outputs for loss in model.recipe.losses()) != len(model.weights):
                    raise InputError(f"y has {rows.shape.targets} targets, but earlier rows had {len(model.weights)}.")
                model = for_block(model, rows.shape.dense_width, rows.shape.scattered_width, columns.count, True)
                columns = replace(columns, sparse=not rows.shape.dense_width and not columns.levels)
            model = update.update(model, rows)
        return self._finish(columns, Fitted(model, labels, state.search if state else {}))

    def _changed_recipe(self, old: Recipe) -> Recipe:
        """The rate and the penalty may be changed between calls; what shapes the weights may not."""
        new = self._recipe(old.classes)
        if (new.degree, new.intercept, new.loss) != (old.degree, old.intercept, old.loss):
            raise InputError("degree, fit_intercept and loss cannot change between calls of partial_fit.")
        return new

    def _decision(self, X: Any, finish: Callable[[Recipe, Array], Array]) -> Any:
        """`finish(recipe, raw predictions)`, as the kind of array that X is."""
        model = self._fitted().model
        return self._map_rows(X, partial(_decided, model, self._columns.count, finish), model.recipe.degree)

    def _feature_names(self) -> list[str]:
        columns, design = self._columns, self._fitted().model.design
        names = [columns.name(place) for place in columns.numeric]
        if design.terms is not None:
            names = design.terms.names(names)
        elif columns.sparse and design.scattered != columns.count:
            names = [f"term{index}" for index in range(design.scattered)]
        return names + columns.level_names()

    def summary(
        self, X: Any = None, y: Any = None, robust: bool = False, level: float = 0.95, sample_weight: Any = None
    ) -> inference.Summary:
        """Estimates, standard errors, p-values and intervals. Robust errors need the training rows again."""
        state, rows = self._fitted(), None
        contrasts = against_commonest(state.model, self._feature_names(), list(self._columns.levels.values()))
        if robust and X is not None:
            rows = self._training_rows(X, y, sample_weight, self._columns, state.labels)[1]
            rows = rows.map(contrasts.recoded) if contrasts.references else rows
        with self._working(self._columns, rows or MemorySource([Block(0)])):
            return inference.summarise(contrasts.model, contrasts.names, rows, robust, level)

    def _is_flat(self) -> bool:
        """Whether `coef_` has one dimension."""
        labels = self._fitted().labels
        return not labels.classes and not labels.matrix

    @property
    def coef_(self) -> Array:
        """A coefficient for each of `terms_`, in the data's units."""
        return self._shown[0, 1:] if self._is_flat() else self._shown[:, 1:]

    @coef_.setter
    def coef_(self, values: Any) -> None:
        self.coef_[...] = values

    @property
    def intercept_(self) -> Any:
        return self._shown[0, 0] if self._is_flat() else self._shown[:, 0]

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        self._fitted()
        self._shown[:, 0] = values

    @property
    def terms_(self) -> Array:
        """What each coefficient multiplies: numeric columns or their terms, then `column=level`."""
        return np.array(self._feature_names(), object)

    @property
    def collinear_(self) -> list[list[str]]:
        """Groups of terms that depend exactly on one another. A lone one is constant."""
        groups = self._fitted().model.collinear
        names: Sequence[str] = self._feature_names() if groups else ()
        return [[names[feature] for feature in group] for group in groups]

    @property
    def status_(self) -> str:
        return self._fitted().model.status

    @property
    def diagnosis_(self) -> str:
        diagnosis, groups = self._fitted().model.diagnosis, self.collinear_
        if not groups or self.status_ != "converged":
            return diagnosis
        shown = "; ".join(", ".join(group[:6]) + ", ..." * (len(group) > 6) for group in groups[:4])
        cause = "the least-norm weights for columns that are collinear or constant"
        return f"{diagnosis[:-1]}, with {cause}: {shown}."

    @property
    def history_(self) -> History:
        return self._fitted().model.history

    @property
    def solver_(self) -> str:
        return self._fitted().model.solver

    @property
    def n_iter_(self) -> Any:
        return max(1, len(self.history_.loss) - 1)

    def __dir__(self) -> list[str]:
        fitted = self.__sklearn_is_fitted__()
        return [
            name
            for name in super().__dir__()
            if fitted
            or not isinstance(getattr(type(self), name, None), property)
            or not name.endswith("_")
            or name.startswith("_")
        ]
