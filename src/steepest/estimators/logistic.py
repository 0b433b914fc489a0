"""Logistic regression."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.estimators.base import parameters
from steepest.estimators.families import Classifier
from steepest.estimators.regressors import Solved
from steepest.native import Array
from steepest.options.declaration import POSITIVE


def l1_share(penalty: str | None, l1_ratio: float | None) -> float:
    """The L1 share that scikit-learn's `penalty` and `l1_ratio` mean together."""
    if penalty in ("elasticnet", "auto", "deprecated"):
        return l1_ratio or 0.0
    if penalty not in ("l1", "l2", "none", None):
        raise InputError(f'penalty must be "l2", "l1", "elasticnet" or None, not {penalty!r}.')
    return float(penalty == "l1")


def alpha_of(C: float) -> float:
    if np.inf != C:
        POSITIVE.check("C", C)
    return 1 / C


@parameters
class Logistic(Solved, Classifier):
    """Logistic regression, whatever chooses its penalty.

    Parameters
    ----------
    dual, intercept_scaling
        Without effect, since Steepest picks the solver and gives the intercept no penalty.
    """

    _model_name = "logistic"

    _: KW_ONLY
    class_weight: Any = None
    dual: bool = False
    intercept_scaling: float = 1
    verbose: int = 0


@parameters
class LogisticRegression(Logistic):
    """Minimises C * the summed log loss + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2.

    More than two classes make a softmax.

    Parameters
    ----------
    penalty : str or None, default "auto"
        "l1" or "l2" overrides the L1 share, and None is no penalty. "auto" and "elasticnet" leave it as given.
    C : float, default 1
        The inverse of the penalty's strength. Infinity is no penalty.
    l1_ratio : float, default 0
        The L1 share of the penalty: 1 is a lasso's, and 0 a ridge's.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = steepest.LogisticRegression().fit(X, y)
    >>> model.predict([[2.5]]).tolist(), model.predict_proba([[2.5]]).round(2)
    (['yes'], array([[0.28, 0.72]]))
    """

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0

    def _settings(self, classes: int) -> dict[str, Any]:
        alpha = 0.0 if self.penalty in (None, "none") else alpha_of(self.C)
        return {"alpha": alpha, "l1_ratio": l1_share(self.penalty, self.l1_ratio)}

    @property
    def n_iter_(self) -> Array:
        """The solver's steps or epochs, as an array of one."""
        return np.array([super().n_iter_])
