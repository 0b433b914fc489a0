"""Regressors that are solved to their optimum.

Parameters mean what they mean in scikit-learn. Those that only tune its solvers are accepted and change
nothing. `degree` fits polynomial terms of the numeric columns, and `solver` is "auto", "exact", "batch",
"minibatch", "sgd" or a `GradientDescent`.
"""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import d2_tweedie_score

from steepest.data.dask import is_dask
from steepest.estimators.base import parameters
from steepest.estimators.families import Regressor
from steepest.estimators.inputs import here
from steepest.linear import inference
from steepest.options.descent import GradientDescent


@parameters
class Solved:
    """The parameters of every estimator that has a choice of solver."""

    _: KW_ONLY
    fit_intercept: bool = True
    degree: int = 1
    solver: str | GradientDescent = "auto"
    max_iter: int | None = None
    tol: float | None = None
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None


@parameters
class _LeastSquares(Solved, Regressor):
    _several_targets = True

    _: KW_ONLY
    positive: bool = False
    copy_X: bool = True

    def predict_interval(self, X: Any, level: float = 0.95) -> Any:
        """For an unpenalised fit: each row's lower and upper bound for a new label, as (rows, 2)."""
        model = self._fitted().model
        work = partial(inference.prediction_interval, model, level=level)
        return self._map_rows(X, work, degree=model.spec.degree)


@parameters
class LinearRegression(_LeastSquares):
    """Least squares. Exactly collinear columns get the least-norm fit, and are named in `collinear_`."""

    _model_name = "linear"

    @property
    def rank_(self) -> int:
        """How many of the features are independent."""
        return inference.rank(self._fitted().model)


@parameters
class Ridge(_LeastSquares):
    """Minimises the sum of squared errors + alpha * |w|^2."""

    _model_name = "ridge"

    alpha: float = 1.0


@parameters
class Lasso(_LeastSquares):
    """Minimises half the mean squared error + alpha * |w|_1."""

    _model_name = "lasso"

    alpha: float = 1.0
    _: KW_ONLY
    precompute: Any = False
    selection: str = "cyclic"


@parameters
class ElasticNet(Lasso):
    """Minimises half the mean squared error + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)."""

    _model_name = "elasticnet"

    _: KW_ONLY
    l1_ratio: float = 0.5


@parameters
class HuberRegressor(Solved, Regressor):
    """Squared errors up to `epsilon` times a fitted scale and absolute ones beyond, + alpha * |w|^2."""

    _model_name = "huber"

    _: KW_ONLY
    epsilon: float = 1.35
    alpha: float = 0.0001

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "HuberRegressor":
        super().fit(X, y, sample_weight)
        # A flag for each row would bring a cluster's labels here.
        limit = self.epsilon * self.scale_
        self.outliers_ = None if is_dask(X) else np.abs(self.predict(X) - np.asarray(here(y)).ravel()) > limit
        return self

    @property
    def scale_(self) -> float:
        return self._fitted().model.scale


@parameters
class QuantileRegressor(Solved, Regressor):
    """Minimises the mean pinball loss + alpha * |w|_1. At 0.5 that loss is half the absolute error."""

    _model_name = "quantile"

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    solver_options: Any = None


@parameters
class PoissonRegressor(Solved, Regressor):
    """Minimises half the mean Poisson deviance + alpha * |w|^2 / 2, and predicts exp(w.x + b)."""

    _model_name = "poisson"

    _: KW_ONLY
    alpha: float = 1.0
    verbose: int = 0

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance that the model explains."""
        return float(d2_tweedie_score(here(y), here(self.predict(X)), sample_weight=here(sample_weight), power=1))
