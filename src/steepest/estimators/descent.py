"""Presets of gradient descent: the perceptron, Adaline, and scikit-learn's two SGD names."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from steepest.errors import InputError
from steepest.estimators.base import parameters, seed_of
from steepest.estimators.families import Classifier, Regressor
from steepest.estimators.linear import LinearEstimator
from steepest.estimators.logistic import l1_share
from steepest.native import Array
from steepest.objective import LOSSES
from steepest.options.declaration import COUNT, POSITIVE
from steepest.options.descent import GradientDescent

_OUR_NAMES = {"squared_error": "squared", "huber": "fixed_huber", "log_loss": "logistic"}  # of scikit-learn's losses


@parameters
class _ClassicRule(Classifier):
    """A classifier that is defined by its rule of descent. More than two classes are each set against the rest.

    Parameters
    ----------
    learning_rate : "auto" or float, default "auto"
        A number is the textbook's rule: it runs every epoch, on the columns as given. "auto" scales them, and stops
        when it is done.
    epochs : int, default 50
        The most passes over the rows.
    shuffle : bool, default True
        Whether each epoch takes the rows in a new order.
    callback : callable, optional
        Called as `callback(epoch, loss)` after each epoch. A true result stops the run.
    """

    _: KW_ONLY
    shuffle: bool = True
    fit_intercept: bool = True
    degree: int = 1
    class_weight: Any = None
    callback: Any = None
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None

    def _descent(self, batch_size: int | None, tol: float | None, average: bool = False) -> dict[str, Any]:
        own, seed = vars(self), seed_of(self.random_state)
        common = {name: own[name] for name in ("learning_rate", "epochs", "shuffle", "callback")}
        return {"solver": GradientDescent(batch_size=batch_size, tol=tol, random_state=seed, average=average, **common)}


@parameters
class Perceptron(_ClassicRule):
    """Rosenblatt's rule: predict 1 where w.x + b >= 0, and step by learning_rate * (y - prediction) * x.

    At the automatic rate it stops at the first epoch with no mistakes. If none is in sight, it ends with the mean of
    its weights over all steps, which is far steadier than the last ones. More than two classes are each set against the
    rest.

    Parameters
    ----------
    average : bool, default False
        Always end with that mean.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = steepest.Perceptron(learning_rate=0.1, epochs=10).fit(X, y)
    >>> model.predict(X).tolist(), int(model.history_.mistakes[-1])
    (['no', 'no', 'yes', 'yes'], 0)
    """

    _model_name = "perceptron"

    learning_rate: Any = "auto"
    epochs: int = 50
    _: KW_ONLY
    average: bool = False

    def _settings(self, classes: int) -> dict[str, Any]:
        return self._descent(1, None if self.average or self.learning_rate != "auto" else 0.0, self.average)


@parameters
class Adaline(_ClassicRule):
    """Widrow and Hoff's rule: descent on the mean squared error of classes coded 0 and 1, cut at 0.5.

    More than two classes are each set against the rest.

    Parameters
    ----------
    batch_size : int, optional
        Rows in each step. By default all, which is batch descent.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> steepest.Adaline().fit(X, y).coef_.round(2)
    array([[0.4]])
    """

    _model_name = "adaline"

    learning_rate: Any = "auto"
    epochs: int = 50
    batch_size: int | None = None

    def _settings(self, classes: int) -> dict[str, Any]:
        return self._descent(self.batch_size, GradientDescent.tol if self.learning_rate == "auto" else None)


@parameters
class _Stochastic(LinearEstimator):
    """scikit-learn's parameters of stochastic descent.

    Parameters
    ----------
    penalty : "l2", "l1", "elasticnet" or None, default "l2"
        Only "elasticnet" uses `l1_ratio`.
    alpha : float, default 0.0001
        The penalty's strength.
    l1_ratio : float, default 0.15
        The L1 share of the penalty: 1 is a lasso's, and 0 a ridge's.
    epsilon : float, default 0.1
        The error at which the losses "huber" and "epsilon_insensitive" turn.
    learning_rate : str or float, default "auto"
        "auto" needs no scaling and never diverges; "optimal" and "adaptive" mean the same. A number is the textbook's
        rule. "constant" and "invscaling" start from `eta0`.
    eta0 : float, default 0.01
        The first rate of those two schedules.
    power_t : float, default 0.25, or 0.5 for classes
        With "invscaling", the rate of step t is `eta0 / t ** power_t`.
    max_iter : int, default 1000
        The most epochs.
    tol : float or None, default 1e-4
        The share of the loss that is not worth another epoch. None runs them all.
    shuffle : bool, default True
        Whether each epoch takes the rows in a new order.
    average : bool, default False
        With a hand-set rate: end with the mean of the weights over all steps.
    early_stopping : bool, default False
        Hold out some rows, stop when their loss stops falling, and keep the best weights.
    validation_fraction : float, default 0.1
        The share of the rows that it holds out.
    n_iter_no_change : int, default 5
        The epochs without a gain after which it stops.
    """

    _model_name = "linear"
    _losses: ClassVar[str] = "squared_error huber epsilon_insensitive squared_epsilon_insensitive"

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    epsilon: float = 0.1
    fit_intercept: bool = True
    degree: int = 1
    learning_rate: Any = "auto"
    eta0: float = 0.01
    power_t: float = 0.25
    max_iter: int = 1000
    tol: float | None = 1e-4
    shuffle: bool = True
    average: bool = False
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def _loss_name(self) -> str:
        if self.loss not in self._losses.split():
            raise InputError(f"loss must be one of {', '.join(self._losses.split())}, not {self.loss!r}.")
        return _OUR_NAMES.get(self.loss, self.loss)

    def _settings(self, classes: int) -> dict[str, Any]:
        COUNT.check("max_iter", self.max_iter)
        # scikit-learn halves the squared error and we do not, which changes what alpha and eta0 stand for.
        unit = 2.0 if LOSSES[self._loss_name()]().is_quadratic else 1.0
        rate, scheduled = self.learning_rate, self.learning_rate in ("constant", "invscaling")
        decay = float(rate == "invscaling")
        if scheduled:
            POSITIVE.check("eta0", self.eta0)
        descent = GradientDescent(
            self.eta0 / unit if scheduled else "auto" if rate in ("optimal", "adaptive") else rate, 1, self.max_iter,
            self.shuffle, None if self.tol == -np.inf else self.tol, seed_of(self.random_state),
            decay, self.power_t, 0.0, bool(self.average), self.validation_fraction if self.early_stopping else None,
            self.n_iter_no_change,
        )  # fmt: skip
        penalty = {"alpha": 0.0} if self.penalty in (None, "none") else {}
        penalty |= {"l1_ratio": l1_share(self.penalty, self.l1_ratio), "alpha_unit": unit}
        return penalty | {"reduction": "per_row", "solver": descent, "tol": None}


@parameters
class SGDRegressor(_Stochastic, Regressor):
    """Minimises the mean loss + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2), a row at a time.

    A row's weight multiplies its loss, and the mean is still over the rows.

    Parameters
    ----------
    loss : str, default "squared_error"
        Or "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> steepest.SGDRegressor().fit(X, y).coef_.round(1)
    array([2.])
    """

    @property
    def intercept_(self) -> Array:
        """The intercept, as an array of one."""
        self._fitted()
        return self._editable[:, 0]

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        self.intercept_[...] = values


@parameters
class SGDClassifier(_Stochastic, Classifier):
    """Minimises the mean loss + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2), a row at a time.

    A row's weight multiplies its loss, and the mean is still over the rows. More than two classes are each set against
    the rest.

    Parameters
    ----------
    loss : str, default "hinge"
        Or "log_loss", "squared_hinge", "modified_huber" or "perceptron". Only "log_loss" and "modified_huber" give
        probabilities.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> steepest.SGDClassifier().fit(X, y).predict([[0], [3]]).tolist()
    ['no', 'yes']
    """

    _losses = "hinge log_loss squared_hinge modified_huber perceptron"

    loss: str = "hinge"
    _: KW_ONLY
    power_t: float = 0.5
    class_weight: Any = None
