"""Estimators that choose their penalty by cross-validation. They take scikit-learn's `cv` and `scoring`."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, replace
from functools import partial
from inspect import isfunction
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing

from steepest.data import Block, given_folds
from steepest.data.dask import is_dask
from steepest.errors import InputError
from steepest.estimators.base import parameters, positive_numbers
from steepest.estimators.families import Regressor
from steepest.estimators.inputs import here, read_rows
from steepest.estimators.linear import Labels, LinearEstimator, LinearState
from steepest.estimators.logistic import Logistic, alpha_of, l1_share
from steepest.estimators.margins import OnSigns
from steepest.estimators.paths import alpha_grid
from steepest.estimators.regressors import Solved, Sparsening
from steepest.linear import LeaveOneOut, LinearModel, PenaltySearch, Setup, as_signs, train, train_each, validation_loss
from steepest.native import Array
from steepest.options.declaration import COUNT
from steepest.solvers import TINY
from steepest.tables.arrays import is_sparse

_FOLDS = 5
_MOST_SAVED = 1_000_000  # numbers in a path of coefficients, which is fifty times the model
_BAD_CV = "cv must be a number of folds, a splitter, or pairs of training and held-out rows, not {!r:.80}."


def _found(name: str) -> Any:
    """A fitted attribute that the search found."""

    def read(self: LinearEstimator) -> Any:
        search = self._fitted().search
        if name not in search:
            raise AttributeError(f"This {type(self).__name__} has no {name}_.")
        return search[name][()]

    return property(read, doc="What the search for the penalty found. The class's help describes it.")


def _scorer(scoring: Any) -> Any:
    is_metric = getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and isfunction(scoring)
    if is_metric or not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
        raise InputError(
            "scoring must be one of sklearn.metrics.get_scorer_names(), a metric wrapped by make_scorer, or a function "
            f"of (model, X, y), not {scoring!r}."
        )
    return get_scorer(scoring)


def _sides(splits: Iterable[Any], rows: int, cv: Any) -> list[Array]:
    """The training rows and then the held-out rows of each split."""
    places, sides = np.arange(rows), list[Array]()
    for split in splits:
        try:
            training, held_out = (np.sort(places[side], axis=0) for side in split)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(_BAD_CV.format(cv)) from error
        sides += training, held_out
    if not sides or not all(side.ndim == 1 and len(side) for side in sides):
        raise InputError(_BAD_CV.format(cv))
    return sides


class _SearchRows:
    """One call of `fit`: its rows, and their folds."""

    def __init__(self, estimator: "_CrossValidated", X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self.estimator, self.X = estimator, X
        if (scoring := vars(estimator).get("scoring")) is not None:
            _scorer(scoring)
        keeps = "scoring" in vars(estimator) or groups is not None  # only a scorer and a splitter need them here
        read = read_rows(estimator._training_reader()._replace(keeps_given=keeps), X, y, sample_weight, groups)
        self.columns, (self.y, self.sample_weight, self.groups) = read.columns, read.given or (None,) * 3
        self.rows, self.labels = estimator._labelled(read.source, read.classes, None, False)
        if groups is not None and np.shape(self.groups) != (rows := self.rows.shape.rows,):
            raise InputError(f"groups has shape {np.shape(self.groups)}, but X has {rows} rows.")
        self.spec = estimator._spec(len(self.labels.classes)).with_alpha(1.0)

    def targets(self) -> Block:
        """Every row's label and weight, here."""
        return self.rows.map(Block.without_features).sample(self.rows.shape.rows)

    def search(self, cv: Any) -> PenaltySearch:
        """On the folds that scikit-learn's `cv` stands for."""
        total, classes = self.rows.shape.rows, bool(self.labels.classes)
        self.sides: list[Any]
        count = self._count(cv) if cv is None or isinstance(cv, Integral) else 0
        if count and not classes and self.groups is None:
            # Those of an unshuffled KFold, as slices that cost nothing to make.
            cuts = accumulate((total // count + (fold < total % count) for fold in range(count)), initial=0)
            self.sides = [side for a, b in pairwise(cuts) for side in ([range(a), range(b, total)], [range(a, b)])]
            partition = True
        else:
            self.sides = _sides(self._splits(count or cv), total, cv)
            sets = [self.sides[1::2], *zip(self.sides[::2], self.sides[1::2], strict=True)]
            partition = all((np.bincount(np.concatenate(own), minlength=total) == 1).all() for own in sets)
        self.folds = given_folds(self.rows, self.sides)
        return PenaltySearch(self.spec, self.rows, self.folds, partition)

    def _count(self, cv: Any) -> int:
        """Of the folds, where `cv` gives no more than that."""
        most, what = self.rows.shape.rows, "rows (n_samples={})"
        if self.groups is not None:
            most, what = len(set(np.asarray(self.groups).tolist())), "groups ({})"
        count = int(cv) if cv is not None else _FOLDS if self.groups is None else min(_FOLDS, most)
        if not 2 <= count <= most:
            raise InputError(f"cv must be from 2 folds up to the number of {what.format(most)}, not {count}.")
        return count

    def _splits(self, cv: Any) -> Iterable[Any]:
        if isinstance(cv, int):  # of classes or of groups
            grouped = StratifiedGroupKFold if self.labels.classes else GroupKFold
            cv = (StratifiedKFold if self.groups is None else grouped)(cv)
        if isinstance(cv, str | bytes | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
            raise InputError(_BAD_CV.format(cv))
        if not hasattr(cv, "split"):
            return cast(Iterable[Any], cv)
        try:
            return list(cv.split(np.empty((self.rows.shape.rows, 0)), self.targets().labels, self.groups))
        except (TypeError, ValueError) as error:
            raise InputError(f"cv cannot split these rows and groups: {error}") from error

    def judge(self, scoring: Any) -> Callable[[LinearModel, int], float]:
        """Minus a scorer's score on a fold's held-out rows."""
        scorer, candidate, X = _scorer(scoring), type(self.estimator)(), self.X
        X = X.tocsr() if is_sparse(X) else X if hasattr(X, "shape") else np.asarray(X)
        y, all_weights = np.asarray(self.y), self.sample_weight

        def judge(model: LinearModel, fold: int) -> float:
            rows = np.ravel(self.sides[2 * fold + 1])
            candidate._adopt(self.columns, LinearState(model, self.labels))
            weights = {} if all_weights is None else {"sample_weight": np.asarray(all_weights)[rows]}
            own = self.folds[fold].validation if is_dask(X) else _safe_indexing(X, rows)
            return -float(scorer(candidate, own, y[rows], **weights))

        return judge


class _CrossValidated(LinearEstimator):
    """An estimator that chooses its own penalty.

    Parameters
    ----------
    cv : int, splitter or iterable of splits, optional
        As in scikit-learn; 5 folds by default. With `groups`, a number of folds keeps each group whole.
    """

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's routing sends to each method. `fit` asks for `groups` unless its splitter does not.

        Returns
        -------
        MetadataRequest

        Examples
        --------
        >>> steepest.RidgeCV().get_metadata_routing().fit.requests["groups"]
        True
        """
        request, cv = copy.deepcopy(super().get_metadata_routing()), vars(self)["cv"]
        if request.fit.requests.get("groups") is None:
            wish = cv is None or isinstance(cv, Integral)
            if hasattr(cv, "get_metadata_routing") and not isinstance(cv, type):
                wish = cv.get_metadata_routing().split.requests.get("groups") or False
            request.fit.add_request(param="groups", alias=wish)
        return request

    def _search(self, job: _SearchRows) -> tuple[LinearModel, dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, then fit every row with it.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            Or a Dask collection. A frame's text columns are categories.
        y : array of shape (rows,)
            Numbers, or a classifier's classes.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.
        groups : array of shape (rows,), optional
            Rows of one group stay in one fold, unless `cv` is a splitter that ignores groups.

        Returns
        -------
        self

        Examples
        --------
        >>> X, y = [[row] for row in range(20)], [2 * row + row % 3 for row in range(20)]
        >>> float(steepest.RidgeCV(alphas=[0.1, 100]).fit(X, y).alpha_)
        0.1
        """
        job = _SearchRows(self, X, y, sample_weight, groups)
        with self._working(job.columns, job.rows):
            model, found = self._search(job)
        return self._finish(job.columns, LinearState(model, job.labels, {k: np.asarray(v) for k, v in found.items()}))

    def _go_on(self, X: Any, y: Any, sample_weight: Any, known: Labels | None) -> Self:
        """The first rows choose the penalty, and later ones keep it."""
        if self.__sklearn_is_fitted__():
            return super()._go_on(X, y, sample_weight, known)
        if known is not None and set(known.classes) != set(np.asarray(here(y)).ravel().tolist()):
            raise InputError(f"The first rows choose the penalty, so they need all the classes, {known.classes}.")
        return self.fit(X, y, sample_weight)

    def _learn_first(self, *arguments: Any) -> Any:
        raise InputError("One row cannot choose a penalty: call fit or partial_fit first.")


class _Given(RegressorMixin, BaseEstimator):
    """Lets a scorer score predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


class _GivenScores(ClassifierMixin, BaseEstimator):
    """The same for a classifier's raw scores. Its classes are their codes."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.classes_ = np.arange(classes)

    def decision_function(self, scores: Array) -> Array:
        return scores

    def predict(self, scores: Array) -> Array:
        return scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > 0)


@parameters
class _RidgeSearch(Solved, _CrossValidated):
    """A ridge with the best of `alphas`.

    Parameters
    ----------
    alphas : sequence of float, default (0.1, 1, 10)
        The strengths to try.
    cv : int, splitter or iterable of splits, optional
        Folds, judged by R² or accuracy. By default each row is left out in turn, exactly and at little cost.
    scoring : str or callable, optional
        One of scikit-learn's scorers, to judge by.
    store_cv_results : bool, default False
        Keep `cv_results_`, when rows are left out in turn.

    Attributes
    ----------
    alpha_ : float
        The chosen strength.
    best_score_ : float
        Its score. By default, minus its mean squared error.
    cv_results_ : ndarray of shape (rows, alphas) or (rows, targets, alphas)
        Each row's squared error, or with `scoring` its prediction.
    """

    _model_name = "ridge"

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    store_cv_results: bool = False

    alpha_, best_score_, cv_results_ = _found("alpha"), _found("best_score"), _found("cv_results")

    def _search(self, job: _SearchRows) -> tuple[LinearModel, dict[str, Any]]:
        alphas, found = positive_numbers("alphas", self.alphas, 1e-300 if self.cv is None else 0), {}
        leaving = LeaveOneOut(Setup(*as_signs(job.spec, job.rows)) if job.spec.classes else Setup(job.spec, job.rows))
        for_each = self._switch("alpha_per_target") and job.rows.shape.targets > 1
        if self.cv is not None or job.groups is not None or not leaving.is_affordable:
            if for_each:
                raise InputError("alpha_per_target needs rows that are left out in turn: no cv, and no groups.")
            folds = job.search(self.cv)
            if self.scoring is None and folds.summaries:
                scores = folds.r2_scores(alphas).mean(axis=1)
            else:
                judge = job.judge(self.scoring or ("accuracy" if job.spec.classes else "r2"))
                scores = -folds.losses(alphas, 0.0, judge).mean(axis=1)
        else:
            if self.scoring is None and not self.store_cv_results:
                scores = -leaving.mean_squared_errors(alphas)
            else:
                scores, found["cv_results"] = self._row_by_row(job, leaving, alphas, for_each)
            scores = scores if for_each else scores.mean(axis=1)
        best = np.fmax(scores, -np.inf).argmax(axis=0)
        found = (found if self.store_cv_results else {}) | {"alpha": alphas[best], "best_score": np.fmax.reduce(scores)}
        if for_each:
            return train_each(job.spec, job.rows, alphas[best]), found
        return train(job.spec.with_alpha(alphas[best]), job.rows), found

    def _row_by_row(self, job: _SearchRows, leaving: LeaveOneOut, alphas: Array, for_each: bool) -> tuple[Array, Array]:
        """Scores of (alphas, targets or 1), and the results of each row."""
        block, results, classes = job.targets(), leaving.errors(alphas).transpose(0, 2, 1), job.spec.classes
        if self.scoring is None:
            results = (results.T**2 * block.row_weights).T
            return -results.mean(axis=0).T, results if job.labels.matrix or classes else results[:, 0]
        labels = np.array([loss.signs(block.y) for loss in job.spec.losses]).T if classes else block.y
        results, scorer = labels.reshape(len(block), -1, 1) - results, _scorer(self.scoring)
        weights = {} if block.weights is None else {"sample_weight": block.weights}
        score = partial(scorer, _GivenScores(classes) if classes else _Given(), **weights)
        scores = [
            list(map(score, own.T, labels.T)) if for_each else [score(own if own.shape[1] > 1 else own[:, 0], block.y)]
            for own in np.moveaxis(results, -1, 0)
        ]
        return np.array(scores), results if job.labels.matrix or classes else results[:, 0]


@parameters
class RidgeCV(_RidgeSearch, Regressor):
    """Ridge with the best of `alphas`.

    Parameters
    ----------
    alpha_per_target : bool, default False
        Choose for each target apart, by leaving rows out in turn. `alpha_` and `best_score_` are then arrays.
    gcv_mode
        Without effect, since Steepest picks the solver.

    Examples
    --------
    >>> X, y = [[row] for row in range(20)], [2 * row + row % 3 for row in range(20)]
    >>> model = steepest.RidgeCV(alphas=[0.1, 100]).fit(X, y)
    >>> float(model.alpha_), model.coef_.round(1)
    (0.1, array([2.]))
    """

    _several_targets = True

    _: KW_ONLY
    gcv_mode: Any = None
    alpha_per_target: bool = False


@parameters
class RidgeClassifierCV(_RidgeSearch, OnSigns):
    """`RidgeClassifier` with the best of `alphas`.

    Examples
    --------
    >>> X, y = [[row] for row in range(20)], [row >= 8 for row in range(20)]
    >>> float(steepest.RidgeClassifierCV(alphas=[0.1, 1e4]).fit(X, y).alpha_)
    0.1
    """


@parameters
class LassoCV(Solved, Sparsening, _CrossValidated, Regressor):
    """The lasso with the alpha of least validation error.

    Parameters
    ----------
    alphas : int or sequence of float, default 100
        The strengths to try, or how many, down from the least that makes every coefficient zero.
    eps : float, default 0.001
        The ratio of the weakest of those to the strongest.
    positive : bool, default False
        Keep the coefficients from going below zero.
    n_alphas : int, optional
        Another name for a count of `alphas`.
    precompute, selection
        Without effect, since Steepest picks the solver.

    Attributes
    ----------
    alpha_ : float
        The chosen strength.
    alphas_ : ndarray
        Those that were tried, the strongest first.
    mse_path_ : ndarray of shape (alphas, folds)
        The mean squared error of each in each fold.

    Examples
    --------
    >>> X, y = [[row] for row in range(20)], [2 * row + row % 3 for row in range(20)]
    >>> steepest.LassoCV(cv=4).fit(X, y).coef_.round(1)
    array([2.])
    """

    _model_name = "lasso"

    _: KW_ONLY
    alphas: Any = 100
    eps: float = 1e-3
    cv: Any = None
    positive: bool = False
    n_alphas: int | None = None
    precompute: Any = "auto"
    copy_X: bool = True
    selection: str = "cyclic"
    verbose: int = 0

    alpha_, alphas_, mse_path_ = _found("alpha"), _found("alphas"), _found("mse_path")

    def _settings(self, classes: int) -> dict[str, Any]:
        return {"l1_ratio": 1.0}

    def _search(self, job: _SearchRows) -> tuple[LinearModel, dict[str, Any]]:
        ratios, folds = positive_numbers("l1_ratio", self.__dict__.get("l1_ratio", 1.0)), job.search(self.cv)
        given = not (self.alphas is None or isinstance(self.alphas, Integral))
        wish = self.n_alphas or self.alphas if not given else self.alphas
        grids = [alpha_grid(wish, self.eps, folds.setup, ratio, folds.whole) for ratio in ratios.tolist()]
        losses = np.array(list(map(folds.losses, grids, ratios.tolist())))
        best, place = np.unravel_index(losses.mean(axis=2).argmin(), losses.shape[:2])
        alpha, ratio, tried = (
            float(grids[best][place]),
            float(ratios[best]),
            grids[0] if given or not grids[1:] else grids,
        )
        found = {"alpha": alpha, "l1_ratio": ratio, "alphas": tried, "mse_path": np.squeeze(losses)}
        return folds.refit(alpha, ratio), found


@parameters
class ElasticNetCV(LassoCV):
    """The elastic net with the alpha, and of several given the `l1_ratio`, of least validation error.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default 0.5
        The L1 share of the penalty, or several to try. Several give `mse_path_` a first axis.

    Attributes
    ----------
    l1_ratio_ : float
        The chosen share.

    Examples
    --------
    >>> X, y = [[row] for row in range(20)], [2 * row + row % 3 for row in range(20)]
    >>> float(steepest.ElasticNetCV(l1_ratio=[0.1, 1], cv=4).fit(X, y).l1_ratio_)
    1.0
    """

    _model_name = "elasticnet"

    _: KW_ONLY
    l1_ratio: Any = 0.5

    l1_ratio_ = _found("l1_ratio")


@parameters
class LogisticRegressionCV(_CrossValidated, Logistic):
    """Logistic regression with the `C`, and the one of `l1_ratios`, that scores best on stratified folds.

    Parameters
    ----------
    Cs : int or sequence of float, default 10
        The inverse strengths to try, or how many from 1e-4 to 1e4.
    l1_ratios : sequence of float, optional
        The L1 shares to try; 0 by default.
    penalty : str or None, default "auto"
        "l1" or "l2" overrides the L1 share, and None is no penalty. "auto" and "elasticnet" leave it as given.
    scoring : str or callable, optional
        One of scikit-learn's scorers; accuracy by default.
    refit : bool
        Without effect: it always fits every row again.
    use_legacy_attributes : bool, default True
        Whether `C_` and `l1_ratio_` have an entry, and `scores_` a key, for each row of `coef_`.

    Attributes
    ----------
    C_, l1_ratio_ : ndarray or float
        The chosen values.
    Cs_, l1_ratios_ : ndarray
        Those that were tried.
    scores_ : dict or ndarray
        Each fold's score for each of them.
    coefs_paths_ : dict or ndarray
        Each fold's coefficients and then its intercept, for each of them. A model file keeps at most a million.
    n_iter_ : ndarray
        Each fold's steps for each of them.

    Examples
    --------
    >>> X, y = [[row] for row in range(20)], [row >= 8 for row in range(20)]
    >>> steepest.LogisticRegressionCV(Cs=[1e-6, 1], cv=4).fit(X, y).C_
    array([1.])
    """

    _: KW_ONLY
    Cs: Any = 10
    l1_ratios: Any = None
    penalty: str | None = "auto"
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = True

    Cs_, l1_ratios_ = _found("Cs"), _found("l1_ratios")

    def _search(self, job: _SearchRows) -> tuple[LinearModel, dict[str, Any]]:
        is_count = isinstance(self.Cs, Integral)
        Cs = np.logspace(-4, 4, COUNT.check("Cs", self.Cs)) if is_count else positive_numbers("Cs", self.Cs, TINY)
        given = positive_numbers("l1_ratios", 0.0 if self.l1_ratios is None else self.l1_ratios)
        ratios = list(dict.fromkeys(l1_share(self.penalty, ratio) for ratio in given.tolist()))
        folds, order = job.search(self.cv), np.argsort(Cs, kind="stable")
        alphas = np.array([alpha_of(C) for C in Cs[order]])
        scores = np.empty((len(job.folds), len(Cs), len(ratios)))
        judge, models = self._judge(job), list[tuple[Array, int]]()

        def noting(model: LinearModel, fold: int) -> float:
            weights = np.roll(model.in_data_units, -1, axis=1) if model.spec.intercept else model.coefficients
            models.append((weights, max(len(model.history.loss) - 1, 1)))
            return judge(model, fold)

        for index, ratio in enumerate(ratios):
            scores[:, order, index] = -folds.losses(alphas, ratio, noting).T
        # As (folds, l1_ratios, Cs).
        places = np.arange(len(models)).reshape(len(ratios), len(job.folds), -1).swapaxes(0, 1)[:, :, order.argsort()]
        paths, steps = (np.array([own[place] for place in places.flat]) for own in zip(*models, strict=True))
        ratio_place, C_place = np.unravel_index(scores.sum(axis=0).T.argmax(), scores.shape[:0:-1])
        C, ratio = float(Cs[C_place]), ratios[ratio_place]
        found = {"C": C, "l1_ratio": ratio, "Cs": Cs, "l1_ratios": ratios, "scores": scores}
        found |= {"coefs_paths": paths.reshape(places.shape + paths.shape[1:]), "n_iter": steps.reshape(places.shape)}
        return folds.refit(alpha_of(C), ratio), found

    def _saved_state(self) -> LinearState:
        state = super()._saved_state()
        return replace(state, search={name: own for name, own in state.search.items() if own.size <= _MOST_SAVED})

    def _judge(self, job: _SearchRows) -> Callable[[LinearModel, int], float]:
        if self.class_weight is not None or self.scoring not in (None, "accuracy", "neg_log_loss"):
            return job.judge(self.scoring or "accuracy")
        if self.scoring == "neg_log_loss":
            return lambda model, fold: validation_loss(model, job.folds[fold].validation)

        def mistakes(model: LinearModel, fold: int) -> float:
            rows = job.folds[fold].validation
            hits = rows.reduce(lambda block: float(block.row_weights[model.predict(block) == block.y].sum()))
            return -hits / rows.shape.weight

        return mistakes

    def _per_class(self, name: str) -> Any:
        value = self._fitted().search[name][()]
        return np.full(len(self.coef_), value) if self.use_legacy_attributes else value

    @property
    def C_(self) -> Any:
        """The chosen inverse strength."""
        return self._per_class("C")

    @property
    def l1_ratio_(self) -> Any:
        """The chosen L1 share."""
        return self._per_class("l1_ratio")

    @property
    def scores_(self) -> Any:
        """Each fold's score for each setting."""
        scores = self._fitted().search["scores"]
        if not self.use_legacy_attributes:
            return scores.transpose(0, 2, 1)
        return dict.fromkeys(self.classes_[-len(self.coef_) :], scores[:, :, 0] if self.l1_ratios is None else scores)

    def _as_legacy(self, values: Array) -> Array:
        """From (folds, l1_ratios, Cs, ...)."""
        return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

    @property
    def coefs_paths_(self) -> Any:
        """Each fold's weights for each setting."""
        paths = _found("coefs_paths").fget(self)
        if not self.use_legacy_attributes:
            return paths
        return dict(zip(self.classes_[-len(self.coef_) :], np.moveaxis(self._as_legacy(paths), -2, 0), strict=True))

    @property
    def n_iter_(self) -> Any:
        """Each fold's steps for each setting."""
        if (steps := self._fitted().search.get("n_iter")) is None:
            return super().n_iter_
        return self._as_legacy(steps)[None] if self.use_legacy_attributes else steps

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score by `scoring`, as the search judged.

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
        >>> X, y = [[row] for row in range(20)], [row >= 8 for row in range(20)]
        >>> steepest.LogisticRegressionCV(Cs=[1], cv=4, scoring="roc_auc").fit(X, y).score(X, y)
        1.0
        """
        with self._scoring(X, y, sample_weight) as (X, y, sample_weight):
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            return float(_scorer(self.scoring or "accuracy")(self, X, y, **weights))
