"""scikit-learn's interface over a linear model, for regressors and classifiers alike."""

import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier

from steepest import progress
from steepest.data import LARGEST, MOST_ROWS, Block, Design, MemorySource, Source, count_terms
from steepest.data.dask import is_dask
from steepest.errors import InputError, require
from steepest.estimators.base import LEARNING, Estimator, FitWarning, refuse_unknown, seed_of
from steepest.estimators.inputs import SPARSE_TERM_LIMIT, LabelReader, Reader, here, read_rows, with_new_levels
from steepest.estimators.rows import RowReader, first_columns
from steepest.linear import (
    LinearModel,
    ModelSpec,
    OnlineLearner,
    can_resume,
    diagnosis,
    inference,
    recorded,
    resumed,
    train,
    untrained,
)
from steepest.native import Array
from steepest.objective import LOSSES, Loss
from steepest.options.commands import MODELS
from steepest.options.declaration import switch
from steepest.options.descent import NAMED_BATCHES, GradientDescent
from steepest.solvers import History
from steepest.tables.arrays import Columns, Level
from steepest.text import counted

_BATCH = 32  # rows: fewer are a stream, on which a solve for each call would be too slow
_SCIKIT_LEARN_SOLVERS = re.compile(
    "svd|cholesky|lsqr|sparse_cg|saga?|lbfgs|liblinear|newton-(cg|cholesky)|"
    "highs(-ds|-ipm)?|interior-point|revised simplex"
)
_LONGEST_CLASS = 1 << 16  # bytes in the type of a class's name


@dataclass(frozen=True, eq=False)
class Labels:
    """What the labels were."""

    classes: list[Level] = field(default_factory=list)
    type: str = "float64"  # NumPy's name for the classes' type
    matrix: bool = False  # whether a regressor's y had two dimensions


@dataclass(frozen=True, eq=False)
class LinearState:
    model: LinearModel
    labels: Labels
    search: dict[str, Array] = field(default_factory=dict)  # what a cross-validated estimator found

    def check(self, columns: Columns) -> None:
        """Refuse counts and classes that no fit to these columns could give, as in a damaged file."""
        model, classes, kind = self.model, self.labels.classes, np.dtype(self.labels.type)
        require(columns.count and self._is_for(columns), "the weights do not match the columns")
        counts = model.rows, *(() if model.summary is None else (model.summary.rows,))
        require(all(0 <= count <= MOST_ROWS for count in counts), "a count of rows is impossible")
        require(
            all(0 <= own < math.inf for own in (model.total_weight, *(model.pearson or ())[1:])),
            "the rows' total weight is impossible",
        )
        features = (feature for group in model.collinear for feature in group)
        require(all(0 <= own < model.design.width - 1 for own in features), "a collinear term is not among the terms")
        require(len(set(classes)) == len(classes) == model.spec.classes != 1, "the classes do not match the weights")
        is_typed = kind.itemsize <= _LONGEST_CLASS and np.array(classes, kind).tolist() == classes
        require(is_typed, "the classes are not of their type")

    def _is_for(self, columns: Columns) -> bool:
        design, degree, numeric = self.model.design, self.model.spec.degree, len(columns.numeric)
        terms = numeric if degree == 1 else count_terms(numeric, degree, False, SPARSE_TERM_LIMIT)
        if (design.dense, design.sparse) not in [(terms, sum(columns.level_counts)), (0, terms) * columns.sparse]:
            return False
        if design.terms is None:
            return degree == 1 or not design.dense
        return (len(design.terms), *design.terms.inputs) == (terms, numeric, 0)


def _decided(model: LinearModel, columns: int, block: Block) -> Array:
    return model.for_rows(block.dense_width, block.sparse_width, columns).decision(block)


def feature_names(columns: Columns, design: Design) -> list[str]:
    names = [columns.name(place) for place in columns.numeric]
    if design.terms is not None:
        names = design.terms.names(names)
    elif columns.sparse and design.sparse != columns.count:
        names = [f"term{index}" for index in range(design.sparse)]
    return names + columns.level_names()


class LinearEstimator(Estimator):
    """A linear model behind scikit-learn's interface.

    Parameters
    ----------
    fit_intercept : bool, default True
        Whether there is one. It has no penalty.
    degree : int, default 1
        Fit a polynomial in the numeric columns, without storing its terms.
    warm_start : bool, default False
        Whether `fit` starts from the last fit's weights.

    Attributes
    ----------
    coef_ : ndarray of shape (terms,) or (outputs, terms)
        In the data's units. It may be changed by hand.
    intercept_ : float or ndarray of shape (outputs,)
        Likewise.
    terms_ : ndarray of shape (terms,)
        What each coefficient multiplies: the numeric columns or their polynomial, then each `column=level`.
    status_ : str
        "converged" is within 0.1% of the least objective. "learning" follows online steps, "stopped_early" a choice
        by validation, and "approximate" a hand-set rate or a loose `tol`. "separable", "too_slow", "not_separable",
        "oscillating" and "diverged" give a `TrainingWarning`.
    diagnosis_ : str
        One sentence on how training went, and what to do.
    history_ : History
        Its `loss` is the objective at the start and after each epoch or iteration.
    collinear_ : list of lists of str
        Groups of terms that depend exactly on one another. They get the least-norm weights.
    solver_ : str
        Which solver ran.
    n_iter_ : int
        Its steps or epochs.
    """

    _state_type = LinearState
    _model_name: ClassVar[str]
    _state: LinearState
    _learner: OnlineLearner | None = None
    _reader: RowReader | None = None
    _editable: Array  # what `intercept_` and `coef_` show, and users may change

    def _settings(self, classes: int) -> dict[str, Any]:
        """Arguments for `ModelSpec.named`, beyond those that parameters of the usual names give."""
        return {}

    def _loss_name(self) -> str:
        return MODELS[self._model_name].loss

    def _loss(self) -> Loss:
        kind = LOSSES[self._loss_name()]
        return kind.of(self.__dict__.get(kind.parameter_name, kind.usual_parameter))

    def _label_reader(self) -> LabelReader:
        raise NotImplementedError

    def _labelled(
        self, rows: Source[Block], found: Array | None, known: Labels | None, online: bool
    ) -> tuple[Source[Block], Labels]:
        """The rows, whose labels count the `found` classes, with the model's codes and class weights."""
        raise NotImplementedError

    def _spec(self, classes: int) -> ModelSpec:
        own = self.__dict__
        settings = {name: own[name] for name in own.keys() & {"alpha", "l1_ratio", "degree", "max_iter", "tol"}}
        for name in own.keys() & {"alpha", "degree", "solver"}:
            if own[name] is None:  # which a spec would take for its default
                raise InputError(f"{name} must have a value, not None.")
        settings |= {"intercept": self._switch("fit_intercept", True), "positive": self._switch("positive")}
        if not (isinstance(solver := own.get("solver", "auto"), str) and _SCIKIT_LEARN_SOLVERS.fullmatch(solver)):
            settings["solver"] = solver
        if isinstance(solver, str) and solver in NAMED_BATCHES:
            settings["seed"] = seed_of(own.get("random_state"))
        return ModelSpec.named(
            self._model_name, loss=self._loss(), classes=classes, **settings | self._settings(classes)
        )

    def set_params(self, **params: Any) -> Self:
        """Change parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            By name. `solver__learning_rate` and its kin reach into a `GradientDescent`.

        Returns
        -------
        self

        Examples
        --------
        >>> model = steepest.Ridge(solver=steepest.GradientDescent())
        >>> model.set_params(alpha=0.5, solver__epochs=20).solver.epochs
        20
        """
        refuse_unknown(type(self), params)
        nested = {key[8:]: params.pop(key) for key in list(params) if key.startswith("solver__")}
        self._settle()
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
        columns, rows, found, _ = read_rows(self._training_reader(columns), X, y, sample_weight)
        return columns, *self._labelled(rows, found, known, online)

    def _training_reader(self, columns: Columns | None = None) -> Reader:
        degree = self._state.model.spec.degree if columns is not None else self.__dict__.get("degree", 1)
        return Reader(type(self).__name__, columns, degree, self._label_reader())

    @contextmanager
    def _scoring(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Any, Any, Any]]:
        """X as `predict` takes it, with its labels and weights here and in the order of its predictions."""
        if not is_dask(X):
            yield X, here(y), here(sample_weight)
            return
        degree = self._fitted().model.spec.degree
        rows = read_rows(Reader(type(self).__name__, self._columns, degree, keeps_given=True), X, y, sample_weight)
        with self._working(rows.columns, rows.source):
            yield rows.source, rows.given[0], rows.given[1]

    def _finish(self, columns: Columns, state: LinearState) -> Self:
        self._adopt(columns, state)
        if state.model.fell_short:
            warnings.warn(self.diagnosis_, FitWarning, stacklevel=3)
        return self

    def _adopt(self, columns: Columns, state: LinearState) -> None:
        with LEARNING:
            super()._adopt(columns, state)
            self._learner, self._reader, self._editable = None, None, state.model.in_data_units.copy()

    def _fitted(self) -> LinearState:
        """The state, with rows from `learn_one` and the user's own changes to `coef_` taken in."""
        state: LinearState = super()._fitted()
        if self._learner is None and not self._is_edited(state):
            return state
        with LEARNING:
            if self._is_edited(state := self._state):
                self._state, self._learner = replace(state, model=state.model.with_coefficients(self._editable)), None
            elif self._learner is not None and (model := self._learner.model) is not state.model:
                self._state, self._editable = replace(state, model=model), model.in_data_units.copy()
            return self._state

    def _is_edited(self, state: LinearState) -> bool:
        return self._editable.tobytes() != state.model.in_data_units.tobytes()

    def _settle(self) -> None:
        """Take in all that the learner has, so that it can go. A new one follows the parameters as they are then."""
        with LEARNING:
            if self.__sklearn_is_fitted__():
                self._fitted()
                self._learner = self._reader = None

    def _restore(self, columns: Columns, state: LinearState) -> None:
        state.check(columns)
        require(bool(state.labels.classes) == is_classifier(self), "only a classifier has classes, and it must")
        self._adopt(columns, state)

    def _saved_state(self) -> LinearState:
        state = self._fitted()
        return replace(state, model=recorded(state.model, self._names_to_blame(), state.labels.classes))

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._fitted()
        return {name: value for name, value in super().__getstate__().items() if name not in ("_learner", "_reader")}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : array of shape (rows,) or (rows, targets)
            Numbers, or a classifier's classes.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        self

        Raises
        ------
        InputError
            For a bad value or parameter, which it names.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
        >>> steepest.LinearRegression().fit(X, y).coef_
        array([2.])
        """
        columns, rows, labels = self._training_rows(X, y, sample_weight)
        spec, start = self._spec(len(labels.classes)), self._warm_start()
        display = progress.displayed("Training", in_logs=False) if spec.descent else nullcontext()
        with self._working(columns, rows), display:
            state = self._trained(spec, rows, start, labels)
        return self._finish(columns, state)

    def _warm_start(self) -> LinearModel | None:
        return self._fitted().model if self._switch("warm_start") and self.__sklearn_is_fitted__() else None

    def _trained(self, spec: ModelSpec, rows: Source[Block], start: LinearModel | None, labels: Labels) -> LinearState:
        return LinearState(train(spec, rows, start), labels)

    def _go_on(self, X: Any, y: Any, sample_weight: Any, known: Labels | None) -> Self:
        columns = None
        if self.__sklearn_is_fitted__():
            known, columns = self._fitted().labels, with_new_levels(self._columns, X)
        return self._learn_rows(*self._training_rows(X, y, sample_weight, columns, known, True))

    def _learn_rows(self, columns: Columns, rows: Source[Block], labels: Labels, batch_size: int | None = None) -> Self:
        with self._working(columns, rows):
            shape, search = rows.shape, self._state.search if self.__sklearn_is_fitted__() else {}
            if self.__sklearn_is_fitted__():
                learner = self._new_learner(columns, shape.dense_width, shape.sparse_width, shape.targets)
                columns = replace(columns, sparse=not shape.dense_width and not columns.levels)
            else:
                learner = OnlineLearner(untrained(self._spec(len(labels.classes)), rows))
            # Online steps would follow the order of a batch, where a fit to the optimum can go on to the next one.
            model, is_batch = learner.model, shape.rows >= _BATCH or bool(learner.model.earlier)
            resumes = is_batch and model.spec.descent is None and model.solver != "online" and can_resume(model)
            model = resumed(model, rows) if resumes else learner.learn(rows, batch_size)
        return self._finish(columns, LinearState(model, labels, search))

    def _new_learner(self, columns: Columns, dense: int, sparse: int, targets: int) -> OnlineLearner:
        """For rows of this shape. The rate and the penalty may have changed; what shapes the weights may not."""
        state = self._fitted()
        if np.ndim(state.search.get("alpha", self.__dict__.get("alpha", 0))):
            raise InputError("With an alpha for each target, a model cannot go on learning: fit all the rows again.")
        model = state.model.widened(self._columns.level_counts, columns.level_counts)
        if not state.search:
            old, new = model.spec, self._spec(model.spec.classes)
            if (new.degree, new.intercept, type(new.loss)) != (old.degree, old.intercept, type(old.loss)):
                raise InputError("degree, fit_intercept and loss cannot change while a model goes on learning.")
            model = replace(model, spec=new)
        if targets * model.spec.outputs != len(model.weights):
            raise InputError(f"y has {counted(targets, 'target')}, but earlier rows had {len(model.weights)}.")
        return OnlineLearner(model.for_rows(dense, sparse, columns.count, learning=True), columns.level_counts)

    def _label_of(self, y: Any) -> tuple[float, float]:
        """One label's code or value, and its class's weight."""
        raise NotImplementedError

    def _row_reader(self) -> RowReader:
        self._reader = self._reader or RowReader(self._columns)
        return self._reader

    def _learn_one(self, x: Any, y: Any, weight: float, known: Labels | None) -> Self:
        if not 0 <= weight < LARGEST:
            raise InputError(f"sample_weight must be finite and zero or more, not {weight!r}.")
        with LEARNING:
            if "_columns" not in self.__dict__:
                return self._learn_first(x, y, weight, known)
            reader, learner = self._reader or self._row_reader(), self._learner
            values, (label, factor), columns = reader.numbers(x), self._label_of(y), reader.columns
            codes = reader.codes(x) if columns.levels else ()
            if learner is None or -1 in codes:
                columns = columns.with_levels({place: [level] for place, level in reader.levels(x).items()})
                learner = self._new_learner(columns, len(values), sum(columns.level_counts), 1)
                self._adopt(replace(columns, sparse=False), replace(self._state, model=learner.model))
                self._learner, codes = learner, self._row_reader().codes(x)
            if not learner.learn_row(values, codes, label, weight * factor):
                self._settle()
                warnings.warn(self.diagnosis_, FitWarning, stacklevel=3)
        return self

    def _learn_first(self, x: Any, y: Any, weight: float, known: Labels | None) -> Self:
        columns, (values, found) = first_columns(x), self._label_reader()(np.array([y]), 1)
        block = replace(RowReader(columns).block(x), labels=values, weights=np.array([weight], np.float64))
        return self._learn_rows(columns, *self._labelled(MemorySource.of(block), found, known, True), batch_size=1)

    def _predict_one(self, x: Any) -> Array:
        with LEARNING:
            reader, raw = self._row_reader(), None
            if (learner := self._learner) is not None:
                raw = learner.decide_row(reader.numbers(x), reader.codes(x) if reader.columns.levels else ())
            model = (self._fitted() if raw is None else self._state).model
        return model.spec.predictions(_decided(model, reader.columns.count, reader.block(x)) if raw is None else raw)

    def _decision(self, X: Any, finish: Callable[[ModelSpec, Array], Array]) -> Any:
        """`finish(spec, raw predictions)`, as the kind of array that X is."""
        with LEARNING:  # a new level changes both
            model, columns = self._fitted().model, self._columns
        count, degree = columns.count, model.spec.degree
        return self._map_rows(X, lambda rows: finish(model.spec, _decided(model, count, rows)), columns, degree)

    def _names_to_blame(self) -> list[str]:
        """The features' names, if the diagnosis has a use for them: there may be millions."""
        model = self._fitted().model
        return self._feature_names() if model.collinear or model.outcome.imbalance else []

    def _feature_names(self) -> list[str]:
        return feature_names(self._columns, self._fitted().model.design)

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        robust: bool = False,
        level: float = 0.95,
        sample_weight: Any = None,
        counts: bool = False,
    ) -> inference.Summary:
        """Estimates, standard errors, p-values and intervals, for an unpenalised fit that converged.

        Parameters
        ----------
        X, y, sample_weight : optional
            The training rows again, which only robust errors need.
        robust : bool, default False
            Whether the errors allow for labels that vary more in some rows than in others.
        level : float, default 0.95
            Of the intervals.
        counts : bool, default False
            Whether the weights count identical rows. If not, they are relative, and their unit changes no error.

        Returns
        -------
        Summary

        Raises
        ------
        InputError
            Where they would mislead, as after a penalty. It says why.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3], [4]], [1.1, 2.9, 5.2, 6.8, 9.0]
        >>> steepest.LinearRegression().fit(X, y).summary().std_error.round(3)
        array([0.135, 0.055])
        """
        state, scatter, counts = self._fitted(), None, switch("counts", counts)
        if self.__dict__.get("class_weight") is not None:
            raise InputError("No standard errors: class_weight changes what the rows stand for.")
        if switch("robust", robust) and inference.why_no_inference(state.model) is None:
            if X is None:
                raise InputError("No model keeps its rows, so robust errors need them: summary(X, y, robust=True).")
            rows = self._training_rows(X, y, sample_weight, self._columns, state.labels)[1]
            with self._working(self._columns, rows):
                scatter = inference.Scatter.of_rows(
                    state.model, inference.as_trained(state.model, rows, counts), counts
                )
        categories = list(self._columns.levels.values())
        return inference.summarise(state.model, self._feature_names(), categories, level, scatter, counts)

    def _is_flat(self) -> bool:
        """Whether `coef_` has one dimension."""
        labels = self._fitted().labels
        return not labels.classes and not labels.matrix

    @property
    def coef_(self) -> Array:
        """A coefficient for each of `terms_`, in the data's units."""
        return self._editable[0, 1:] if self._is_flat() else self._editable[:, 1:]

    @coef_.setter
    def coef_(self, values: Any) -> None:
        self.coef_[...] = values

    @property
    def intercept_(self) -> Any:
        """The prediction where every term is zero, before any link."""
        return self._editable[0, 0] if self._is_flat() else self._editable[:, 0]

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        self._fitted()
        self._editable[:, 0] = values

    @property
    def terms_(self) -> Array:
        """What each coefficient multiplies: numeric columns or their terms, then `column=level`."""
        return np.array(self._feature_names(), object)

    @property
    def collinear_(self) -> list[list[str]]:
        """Groups of terms that depend exactly on one another. A lone one is constant."""
        names = self._names_to_blame()
        return [[names[feature] for feature in group] for group in self._state.model.collinear]

    @property
    def status_(self) -> str:
        """How training ended, in a word. The class's help lists them."""
        return self._fitted().model.status

    @property
    def diagnosis_(self) -> str:
        """One sentence on how training went, and what to do."""
        groups, state = self.collinear_, self._state
        sentence = diagnosis(state.model, self._names_to_blame(), state.labels.classes)
        if not groups or self.status_ != "converged":
            return sentence
        shown = "; ".join(", ".join(group[:6]) + ", ..." * (len(group) > 6) for group in groups[:4])
        cause = "the least-norm weights for columns that are collinear or constant"
        return f"{sentence[:-1]}, with {cause}: {shown}."

    @property
    def history_(self) -> History:
        """The objective at the start and after each epoch or iteration."""
        return self._fitted().model.history

    @property
    def solver_(self) -> str:
        """Which solver ran."""
        return self._fitted().model.solver

    @property
    def n_iter_(self) -> Any:
        """The solver's steps or epochs."""
        return max(self._steps())

    def _steps(self) -> list[int]:
        """Those for each row of `coef_`."""
        model = self._fitted().model
        return [max(1, own) for own in model.steps or [len(model.history.loss) - 1] * len(model.weights)]

    def __dir__(self) -> list[str]:
        """Before a fit, without the properties that need one."""
        properties = (name for name in dir(type(self)) if isinstance(getattr(type(self), name, None), property))
        absent = {name for name in properties if re.fullmatch(r"[^_].*_", name) and not self.__sklearn_is_fitted__()}
        return sorted(set(super().__dir__()) - absent)
