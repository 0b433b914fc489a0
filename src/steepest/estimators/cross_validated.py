"""Estimators that choose their penalty by cross-validation. They take scikit-learn's `cv` and `scoring`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from steepest.errors import InputError
from steepest.estimators import folds as folding
from steepest.estimators.base import parameters
from steepest.estimators.families import Regressor
from steepest.estimators.inputs import here
from steepest.estimators.linear import Fitted, Labels, LinearEstimator
from steepest.estimators.logistic import Logistic, alpha_of, l1_share
from steepest.estimators.regressors import Solved
from steepest.kernels.block import Array, Block
from steepest.models import leave_one_out
from steepest.models.linear import LinearModel
from steepest.models.recipe import require
from steepest.models.search import Folds, validation_loss
from steepest.models.setup import Setup
from steepest.models.train import train
from steepest.sources.dask import is_dask
from steepest.tables.arrays import is_sparse


def _found(name: str) -> Any:
    """A fitted attribute that the search found."""

    def read(self: LinearEstimator) -> Any:
        search = self._fitted().search
        if name not in search:
            raise AttributeError(f"This {type(self).__name__} has no {name}_.")
        return search[name][()]

    return property(read)


def _positive_numbers(name: str, values: Any, low: float = 0.0) -> Array:
    numbers = np.atleast_1d(np.asarray(values, np.float64))
    if numbers.ndim > 1 or not len(numbers) or not (numbers >= low).all():
        raise InputError(f"{name} must be one or more positive numbers, not {values!r}.")
    return numbers


class _Job:
    """One call of `fit`: its rows, and their folds."""

    def __init__(self, estimator: "_CrossValidated", X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self.estimator, self.X, self.y, self.sample_weight, self.groups = (estimator, X, y, sample_weight, groups)
        self.columns, self.rows, self.labels = estimator._training_rows(X, y, sample_weight)
        self.recipe = estimator._recipe(len(self.labels.classes))
        self.held_out: folding.Division

    def folds(self, cv: Any) -> Folds:
        self.held_out = folding.divide(self.rows, cv, bool(self.labels.classes), here(self.groups))
        return Folds(self.recipe, self.rows, self.held_out.folds, self.held_out.is_partition)

    def judge(self, scoring: Any) -> Callable[[LinearModel, int], float]:
        """Minus a scorer's score on a fold's held-out rows."""
        scorer, stand_in = get_scorer(scoring), type(self.estimator)()
        X = (
            self.X.tocsr()
            if is_sparse(self.X)
            else self.X
            if hasattr(self.X, "ndim") or hasattr(self.X, "shape")
            else np.asarray(self.X)
        )
        y, all_weights = np.asarray(here(self.y)), here(self.sample_weight)

        def judge(model: LinearModel, fold: int) -> float:
            rows = np.asarray(self.held_out.validation_rows[fold])
            stand_in._adopt(self.columns, Fitted(model, self.labels))
            weights = {} if all_weights is None else {"sample_weight": np.asarray(all_weights)[rows]}
            own = self.held_out.folds[fold][1] if is_dask(X) else _safe_indexing(X, rows)
            return -float(scorer(stand_in, own, y[rows], **weights))

        return judge


class _CrossValidated(LinearEstimator):
    def _search(self, job: _Job) -> tuple[LinearModel, dict[str, Any]]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, then fit every row with it. `groups` goes to the splitter."""
        job = _Job(self, X, y, sample_weight, groups)
        with self._working(job.columns, job.rows):
            model, found = self._search(job)
        return self._finish(job.columns, Fitted(model, job.labels, {k: np.asarray(v) for k, v in found.items()}))

    def _go_on(self, X: Any, y: Any, sample_weight: Any, known: Labels | None) -> Self:
        """The first rows choose the penalty, and later ones keep it."""
        if self.__sklearn_is_fitted__():
            return super()._go_on(X, y, sample_weight, known)
        if known is not None and set(known.classes) != set(np.asarray(here(y)).ravel().tolist()):
            raise InputError(f"The first rows choose the penalty, so they need all the classes, {known.classes}.")
        return self.fit(X, y, sample_weight)

    def _learn_first(self, *arguments: Any) -> Any:
        raise InputError("One row cannot choose a penalty: call fit or partial_fit first.")


def _weight_of_hits(model: LinearModel, block: Block) -> float:
    assert block.labels is not None
    hits = model.predict(block) == block.own(block.labels)
    return float(np.count_nonzero(hits) if block.weights is None else block.own(block.weights)[hits].sum())


class _Given(RegressorMixin, BaseEstimator):
    """Lets a scorer score predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


@parameters
class RidgeCV(Solved, _CrossValidated, Regressor):
    """Ridge with the best of `alphas`: by exact leave-one-out error, or with `cv` by R² or `scoring`."""

    _model_name = "ridge"
    _several_targets = True

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    store_cv_results: bool = False
    gcv_mode: Any = None

    alpha_, best_score_, cv_results_ = _found("alpha"), _found("best_score"), _found("cv_results")

    def _search(self, job: _Job) -> tuple[LinearModel, dict[str, Any]]:
        alphas, found = _positive_numbers("alphas", self.alphas, 1e-300 if self.cv is None else 0), {}
        setup = Setup(job.recipe.with_alpha(1.0), job.rows)
        job.recipe = setup.recipe
        if self.cv is not None or not leave_one_out.is_affordable(setup):
            folds = job.folds(self.cv)
            if self.scoring is None and folds.summaries:
                scores = folds.r2_scores(alphas).mean(axis=1)
            else:
                scores = -folds.search(alphas, 0.0, job.judge(self.scoring or "r2")).losses.mean(axis=1)
        elif self.scoring is None and not self.store_cv_results:
            scores = -leave_one_out.mean_squared_errors(setup, alphas).mean(axis=1)
        else:
            scores, found["cv_results"] = self._row_by_row(job, leave_one_out.errors(setup, alphas))
        best = int(np.argmax(np.nan_to_num(scores, nan=-np.inf)))
        found = (found if self.store_cv_results else {}) | {"alpha": alphas[best], "best_score": scores[best]}
        return train(job.recipe.with_alpha(alphas[best]), job.rows), found

    def _row_by_row(self, job: _Job, errors: Array) -> tuple[Array, Array]:
        block = folding.targets(job.rows)
        assert block.labels is not None
        results = errors.transpose(0, 2, 1) if job.labels.matrix else errors[:, :, 0]
        if self.scoring is None:
            results = (results.T**2 * (1 if block.weights is None else block.weights)).T
            return -results.reshape(-1, errors.shape[1]).mean(axis=0), results
        results, scorer = block.labels.reshape(results.shape[:-1])[..., None] - results, get_scorer(self.scoring)
        weights = {} if block.weights is None else {"sample_weight": block.weights}
        return np.array(
            [scorer(_Given(), own, block.labels, **weights) for own in np.moveaxis(results, -1, 0)]
        ), results


@parameters
class LassoCV(Solved, _CrossValidated, Regressor):
    """The lasso with the alpha of least validation error. A count of `alphas` spans a ratio of `eps`."""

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
        return {"alpha": 1.0, "l1_ratio": 1.0}

    def _search(self, job: _Job) -> tuple[LinearModel, dict[str, Any]]:
        ratios, folds = _positive_numbers("l1_ratio", self.__dict__.get("l1_ratio", 1.0)), job.folds(self.cv)
        given = not (self.alphas is None or isinstance(self.alphas, Integral))
        searches = []
        for ratio in ratios.tolist():
            if given:
                alphas = np.sort(_positive_numbers("alphas", self.alphas))[::-1]
            else:
                require("alphas", count := self.n_alphas or self.alphas or 100, "at least 1", 1, whole=True)
                require("eps", self.eps, "a positive number", 1e-300)
                alphas = folds.strongest_alpha(ratio) * np.geomspace(1, self.eps, count)
            searches.append(folds.search(alphas, ratio))
        best = int(np.argmin([search.losses.mean(axis=1).min() for search in searches]))
        grids = [search.alphas for search in searches]
        found = {
            "alpha": searches[best].alpha,
            "l1_ratio": ratios[best],
            "alphas": grids[0] if given or len(grids) == 1 else grids,
            "mse_path": np.squeeze([search.losses for search in searches]),
        }
        return folds.refit(replace(job.recipe, alpha=searches[best].alpha, l1_ratio=float(ratios[best]))), found


@parameters
class ElasticNetCV(LassoCV):
    """The elastic net with the alpha, and of several given the `l1_ratio`, of least validation error."""

    _model_name = "elasticnet"

    _: KW_ONLY
    l1_ratio: Any = 0.5

    l1_ratio_ = _found("l1_ratio")


@parameters
class LogisticRegressionCV(_CrossValidated, Logistic):
    """Logistic regression with the `C`, and the one of `l1_ratios`, that scores best on stratified folds."""

    _: KW_ONLY
    Cs: Any = 10
    l1_ratios: Any = None
    penalty: str | None = "auto"
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = True

    Cs_, l1_ratios_ = _found("Cs"), _found("l1_ratios")

    def _search(self, job: _Job) -> tuple[LinearModel, dict[str, Any]]:
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else _positive_numbers("Cs", self.Cs)
        given = _positive_numbers("l1_ratios", 0.0 if self.l1_ratios is None else self.l1_ratios)
        ratios = list(dict.fromkeys(l1_share(self.penalty, ratio) for ratio in given.tolist()))
        job.recipe = job.recipe.with_alpha(1.0)
        folds, order = job.folds(self.cv), np.argsort(Cs, kind="stable")
        alphas, scores = (
            np.array([alpha_of(C) for C in Cs[order]]),
            np.empty((len(folds.folds), len(Cs), len(ratios))),
        )
        for index, ratio in enumerate(ratios):
            scores[:, order, index] = -folds.search(alphas, ratio, self._judge(job, folds)).losses.T
        ratio_place, C_place = np.unravel_index(scores.sum(axis=0).T.argmax(), scores.shape[:0:-1])
        C, ratio = float(Cs[C_place]), ratios[ratio_place]
        found = {"C": C, "l1_ratio": ratio, "Cs": Cs, "l1_ratios": ratios, "scores": scores}
        return folds.refit(replace(job.recipe, alpha=alpha_of(C), l1_ratio=ratio)), found

    def _judge(self, job: _Job, folds: Folds) -> Callable[[LinearModel, int], float]:
        if self.class_weight is not None or self.scoring not in (None, "accuracy", "neg_log_loss"):
            return job.judge(self.scoring or "accuracy")
        if self.scoring == "neg_log_loss":
            return lambda model, fold: validation_loss(model, folds.folds[fold][1])

        def mistakes(model: LinearModel, fold: int) -> float:
            rows = folds.folds[fold][1]
            return -rows.reduce(partial(_weight_of_hits, model)) / rows.shape.weight

        return mistakes

    def _per_class(self, name: str) -> Any:
        value = self._fitted().search[name][()]
        return np.full(len(self.coef_), value) if self.use_legacy_attributes else value

    @property
    def C_(self) -> Any:
        return self._per_class("C")

    @property
    def l1_ratio_(self) -> Any:
        return self._per_class("l1_ratio")

    @property
    def scores_(self) -> Any:
        scores = self._fitted().search["scores"]
        if not self.use_legacy_attributes:
            return scores.transpose(0, 2, 1)
        return dict.fromkeys(self.classes_[-len(self.coef_) :], scores[:, :, 0] if self.l1_ratios is None else scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`, as the search did."""
        scorer, X = (
            get_scorer(self.scoring or "accuracy"),
            self._rows(X, None, self._columns)[1] if is_dask(X) else here(X),
        )
        return float(scorer(self, X, here(y), sample_weight=here(sample_weight)))
