"""Regressors that are solved to their optimum. Their parameters mean what they mean in scikit-learn."""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from steepest.data import Block, Design, MemorySource, Source
from steepest.data.dask import is_dask
from steepest.errors import InputError
from steepest.estimators.base import parameters, positive_numbers
from steepest.estimators.families import Regressor
from steepest.estimators.inputs import here
from steepest.estimators.linear import Labels, LinearEstimator, LinearState
from steepest.linear import LinearModel, ModelSpec, as_signs, inference, train_each
from steepest.native import Array
from steepest.objective import LOSSES, Problem, passes
from steepest.options.declaration import switch
from steepest.options.descent import GradientDescent
from steepest.tables.arrays import Columns
from steepest.text import counted

_DENSE_CELLS = 1 << 24  # of sparse rows, made dense at a time


@parameters
class Solved:
    """An estimator that has a choice of solver.

    Parameters
    ----------
    solver : str or GradientDescent, default "auto"
        "auto" is the fastest method that reaches the optimum, and scikit-learn's names mean the same. "exact" is the
        normal equation, for least squares and ridge. "batch", "minibatch" and "sgd" are gradient descent.
    max_iter : int, optional
        The most Newton steps, 2,000 by default, or the most epochs of a descent.
    tol : float, optional
        How near the optimal standardised weights is near enough. It can only tighten the default.
    """

    _: KW_ONLY
    fit_intercept: bool = True
    degree: int = 1
    solver: str | GradientDescent = "auto"
    max_iter: int | None = None
    tol: float | None = None
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None


def _intervals(model: LinearModel, columns: Columns, level: float, counts: bool, block: Block) -> Array:
    """A dense model's sums keep their digits only about its own shifts, so sparse rows are made dense for it."""
    if block.csr is None or columns.sparse:
        model = model.for_rows(block.dense_width, block.sparse_width, columns.count, learning=True)
        return inference.prediction_interval(model, block, level, counts)
    dense = (passes.densified(rows, Design.of(rows)) for rows in block.stretches(_DENSE_CELLS // columns.count))
    return np.concatenate([inference.prediction_interval(model, rows, level, counts) for rows in dense])


@parameters
class _LeastSquares(Solved, Regressor):
    """An estimator of the squared loss, which takes a column of `y` for each target.

    Parameters
    ----------
    positive : bool, default False
        Keep the coefficients from going below zero.
    """

    _several_targets = True

    _: KW_ONLY
    positive: bool = False
    copy_X: bool = True

    def predict_interval(self, X: Any, level: float = 0.95, counts: bool = False) -> Any:
        """Bounds that each row's label falls between, for an unpenalised fit with normal errors.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        level : float, default 0.95
            The chance that it does.
        counts : bool, default False
            Whether the weights of the fit count identical rows. If not, a new row is taken to have their mean.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper bound.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3], [4]], [1.1, 2.9, 5.2, 6.8, 9.0]
        >>> steepest.LinearRegression().fit(X, y).predict_interval([[2]]).round(1)
        array([[4.4, 5.6]])
        """
        model, columns = self._fitted().model, self._columns
        work = partial(_intervals, model, columns, level, switch("counts", counts))
        return self._map_rows(X, work, degree=model.spec.degree if columns.sparse else 1)


@parameters
class LinearRegression(_LeastSquares):
    """Least squares. Exactly collinear columns get the least-norm fit, and are named in `collinear_`.

    Attributes
    ----------
    rank_ : int
        How many of the features are independent.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> model = steepest.LinearRegression().fit(X, y)
    >>> model.coef_, float(model.intercept_)
    (array([2.]), 1.0)
    """

    _model_name = "linear"

    @property
    def rank_(self) -> int:
        """How many of the features are independent."""
        return inference.rank(self._fitted().model)


@parameters
class Ridged(LinearEstimator):
    """A ridge whose `alpha` may differ from one row of `coef_` to the next.

    Parameters
    ----------
    alpha : float or array of shape (targets,), default 1
        The penalty's strength, for all the targets or for each.

    Attributes
    ----------
    n_iter_ : ndarray of shape (targets,)
        The solver's steps or epochs.
    """

    _model_name = "ridge"

    alpha: Any = 1.0

    def _settings(self, classes: int) -> dict[str, Any]:
        return {"alpha": positive_numbers("alpha", self.alpha).max()} if np.ndim(self.alpha) else {}

    def _trained(self, spec: ModelSpec, rows: Source[Block], start: LinearModel | None, labels: Labels) -> LinearState:
        if np.size(self.alpha) == 1:
            return super()._trained(spec, rows, start, labels)
        own, targets = as_signs(spec, rows) if spec.classes else (spec, rows)
        if len(alphas := positive_numbers("alpha", self.alpha)) != targets.shape.targets:
            raise InputError(f"alpha has {len(alphas)} values, but y has {counted(targets.shape.targets, 'target')}.")
        return LinearState(replace(train_each(own, targets, alphas), spec=spec), labels)

    @property
    def n_iter_(self) -> Array:
        """The solver's steps or epochs for each target."""
        return np.array(self._steps())


@parameters
class Ridge(Ridged, _LeastSquares):
    """Minimises the sum of squared errors + alpha * |w|^2.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> steepest.Ridge(alpha=5).fit(X, y).coef_
    array([1.])
    """


class Sparsening(LinearEstimator):
    """An estimator of the squared loss with an L1 penalty.

    Attributes
    ----------
    dual_gap_ : float or ndarray of shape (targets,)
        The duality gap, which the objective is at most above its least. NaN after a descent or online steps.
    """

    @property
    def dual_gap_(self) -> Any:
        """The duality gap."""
        model = self._fitted().model
        gaps, spec = (
            np.array(model.gaps or [0.0 if model.solver == "exact" else np.nan] * len(model.weights)),
            model.spec,
        )
        if not model.gaps and model.summary is not None and not spec.is_least_squares:
            penalty = spec.penalty(model.design.width, model.total_weight, model.units)
            problem = Problem(MemorySource([]), model.design, spec.loss, penalty, spec.intercept, model.summary)
            gaps[0] = problem.duality_gap(model.x)
        return gaps[0] / 2 if len(gaps) == 1 else gaps / 2  # scikit-learn halves the squared error


@parameters
class Lasso(Sparsening, _LeastSquares):
    """Minimises half the mean squared error + alpha * |w|_1.

    Parameters
    ----------
    alpha : float, default 1
        The penalty's strength. The higher it is, the more coefficients are exactly zero.
    precompute, selection
        Without effect, since Steepest picks the solver.

    Attributes
    ----------
    sparse_coef_ : sparse matrix of shape (targets, terms)
        `coef_` without its zeros.
    n_iter_ : int or list of int
        The solver's steps or epochs; with several targets, for each.

    Examples
    --------
    >>> X, y = [[0, 1], [1, -1], [2, -1], [3, 1]], [1.1, 2.9, 4.9, 7.1]
    >>> steepest.Lasso(alpha=0.25).fit(X, y).coef_.round(2)
    array([1.8, 0. ])
    """

    _model_name = "lasso"

    alpha: float = 1.0
    _: KW_ONLY
    precompute: Any = False
    selection: str = "cyclic"

    @property
    def sparse_coef_(self) -> Any:
        """The coefficients as a sparse matrix."""
        return sparse.csr_matrix(self.coef_)

    @property
    def n_iter_(self) -> Any:
        """The solver's steps or epochs."""
        return steps if len(steps := self._steps()) > 1 else steps[0]


@parameters
class ElasticNet(Lasso):
    """Minimises half the mean squared error + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2).

    Parameters
    ----------
    l1_ratio : float, default 0.5
        The L1 share of the penalty: 1 is a lasso's, and 0 a ridge's.

    Examples
    --------
    >>> X, y = [[0, 1], [1, -1], [2, -1], [3, 1]], [1.1, 2.9, 4.9, 7.1]
    >>> steepest.ElasticNet(alpha=0.5).fit(X, y).coef_.round(2)
    array([1.5, 0. ])
    """

    _model_name = "elasticnet"

    _: KW_ONLY
    l1_ratio: float = 0.5


@parameters
class HuberRegressor(Solved, Regressor):
    """Squared errors up to `epsilon` times a fitted scale and absolute ones beyond, + alpha * |w|^2.

    Parameters
    ----------
    epsilon : float, default 1.35
        At least 1. The lower it is, the more rows count as outliers.
    alpha : float, default 0.0001
        The penalty's strength.

    Attributes
    ----------
    scale_ : float
        The size of an ordinary error.
    outliers_ : ndarray of shape (rows,)
        Whether each training row's error exceeds `epsilon * scale_`. None for a Dask collection.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6]], [1.1, 2.9, 5.1, 90, 8.9, 11.1, 12.9]
    >>> model = steepest.HuberRegressor().fit(X, y)
    >>> model.coef_.round(1), bool(model.outliers_[3])
    (array([2.]), True)
    """

    _model_name = "huber"

    _: KW_ONLY
    epsilon: float = 1.35
    alpha: float = 0.0001

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        limit = self.epsilon * super().fit(X, y, sample_weight).scale_
        # A flag for each row would bring a cluster's labels here.
        self.outliers_ = None if is_dask(X) else np.abs(self.predict(X) - np.asarray(here(y)).ravel()) > limit
        return self

    @property
    def scale_(self) -> float:
        """The size of an ordinary error."""
        return self._fitted().model.scale


@parameters
class QuantileRegressor(Solved, Regressor):
    """Minimises the mean pinball loss + alpha * |w|_1. At 0.5 that loss is half the absolute error.

    Parameters
    ----------
    quantile : float, default 0.5
        The share of the labels that should lie below their predictions.
    alpha : float, default 1
        The penalty's strength. 0 is plain quantile regression.
    solver_options
        Without effect, since Steepest picks the solver.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [1, 3, 5, 70, 9]
    >>> steepest.QuantileRegressor(alpha=0).fit(X, y).coef_.round(3)
    array([2.])
    """

    _model_name = "quantile"

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    solver_options: Any = None


@parameters
class _Generalised(Solved, Regressor):
    """An estimator of a deviance, for labels whose variance goes with a power of their mean.

    Parameters
    ----------
    alpha : float, default 1
        The penalty's strength.
    """

    _: KW_ONLY
    alpha: float = 1.0
    verbose: int = 0

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the deviance that the model explains.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            With the columns of the fit. A frame's match by name.
        y : array of shape (rows,)
            The labels.
        sample_weight : array of shape (rows,), optional
            A weight of k counts as k copies of a row.

        Returns
        -------
        float
            1 at best, and 0 for the labels' own mean.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 2, 4, 8]
        >>> round(steepest.PoissonRegressor(alpha=0).fit(X, y).score(X, y), 6)
        1.0
        """
        with self._scoring(X, y, sample_weight) as (X, y, weights):
            loss, raw = self._fitted().model.spec.loss, self._decision(X, lambda _, raw: raw)
        labels = self._label_reader()(y, len(raw))[0].astype(np.float64)
        constant = loss.link.forward(np.full_like(raw, np.average(labels, weights=weights)))
        left, whole = (np.average(loss.at(own, labels)[0][:, 0], weights=weights) for own in (raw, constant))
        return float(1 - left / whole) if np.ptp(labels) else np.nan


@parameters
class PoissonRegressor(_Generalised):
    """Minimises half the mean Poisson deviance + alpha * |w|^2 / 2, and predicts exp(w.x + b).

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 4, 8]
    >>> steepest.PoissonRegressor(alpha=0).fit(X, y).predict([[4]]).round(3)
    array([16.])
    """

    _model_name = "poisson"


@parameters
class GammaRegressor(_Generalised):
    """Minimises half the mean Gamma deviance + alpha * |w|^2 / 2, and predicts exp(w.x + b).

    It is for positive amounts that stray from their mean by a share of it, such as prices and the sizes of claims.

    Examples
    --------
    >>> X, y = [[0], [0], [1], [1]], [90, 110, 150, 250]
    >>> steepest.GammaRegressor(alpha=0).fit(X, y).predict([[0], [1], [2]]).round(3)
    array([100., 200., 400.])
    """

    _model_name = "gamma"


@parameters
class TweedieRegressor(_Generalised):
    """Minimises half the mean Tweedie deviance + alpha * |w|^2 / 2.

    Parameters
    ----------
    power : float, default 0
        The labels' variance is in proportion to this power of their mean: 0 for normal errors, 1 for counts, 2 for
        Gamma's and 3 for the inverse Gaussian's. Between 1 and 2 is for amounts that are often zero, such as a year's
        claims. Labels cannot be negative above 0, and must be positive from 2 on.
    link : {"auto", "log", "identity"}, default "auto"
        "log" predicts exp(w.x + b). "identity" predicts w.x + b, and is for a power of 0 alone. "auto" is the log
        for a power above 0.

    Examples
    --------
    >>> X, y = [[0], [0], [1], [1]], [0, 200, 0, 600]
    >>> steepest.TweedieRegressor(power=1.5, alpha=0).fit(X, y).predict([[0], [1]]).round(3)
    array([100., 300.])
    """

    _model_name = "tweedie"

    _: KW_ONLY
    power: float = 0.0
    link: str = "auto"

    def _loss_name(self) -> str:
        if self.link not in ("auto", "log", "identity"):
            raise InputError(f'link must be "auto", "log" or "identity", not {self.link!r}.')
        power = LOSSES["tweedie"].of(self.power).parameter
        if self.link == "log" or (self.link == "auto" and power > 0):
            return "tweedie"
        if power:
            raise InputError(
                f'power={self.power!r} needs a positive mean, which the identity link cannot keep. Pass link="log".'
            )
        return "squared"

    def _settings(self, classes: int) -> dict[str, Any]:
        return {"alpha_unit": 2.0} if self._loss().is_quadratic else {}  # the squared error is the whole deviance
