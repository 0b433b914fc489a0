"""Gradient descent's settings."""

from collections.abc import Callable
from typing import Any, Literal

from steepest.options.declaration import BELOW_ONE, COUNT, INNER_SHARE, NOT_NEGATIVE, POSITIVE, Limits, Options, option

NAMED_BATCHES = {"batch": None, "minibatch": 32, "sgd": 1}
RATE = POSITIVE._replace(wanted='a positive number or "auto"')


class GradientDescent(Options):
    """Batch, mini-batch or stochastic descent, for any loss. Pass it as an estimator's `solver`.

    Parameters
    ----------
    learning_rate : "auto" or float, default "auto"
        A number is the textbook rule: weights start at zero, features are used as given, and each step is `w -=
        learning_rate * gradient` of the batch's mean loss. "auto" scales the columns, bounds every step and never ends
        an epoch worse than it began.
    batch_size : int, optional
        Rows in each step. None is batch descent and 1 is stochastic descent.
    epochs : int, default 1000
        The most passes over the rows.
    shuffle : bool, default True
        Whether each epoch takes the rows in a new order.
    tol : float or None, default 1e-4
        "auto" stops within this share of the optimal loss. A number stops after `patience` epochs that each gain less
        than this share. None runs every epoch.
    random_state : int or None, default 0
        Seeds the shuffles.
    decay, power : float, default 0 and 1
        After t steps, a numeric rate is divided by `(1 + decay * t) ** power`.
    momentum : float, default 0
        With a numeric rate: `velocity = momentum * velocity - rate * gradient`, then `w += velocity`.
    average : bool, default False
        With a numeric rate: the model is the mean of the weights after every step.
    validation_fraction : float, optional
        Hold out this share of the rows, stop after `patience` epochs without a better loss on them, and keep the
        weights that had the best.
    patience : int, default 5
        The epochs without a gain after which it stops.
    callback : callable, optional
        Called as `callback(epoch, loss)` after each epoch. A true result stops the run.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 7]
    >>> by_hand = steepest.GradientDescent(learning_rate=0.1, epochs=200)
    >>> steepest.LinearRegression(solver=by_hand).fit(X, y).coef_.round(3)
    array([2.])
    """

    _none_is_unset = False

    learning_rate: float | Literal["auto"] = option("auto", limits=RATE)
    batch_size: int | None = option(None, limits=COUNT)
    epochs: int = option(1000, limits=COUNT)
    shuffle: bool = option(True)
    tol: float | None = option(1e-4, limits=NOT_NEGATIVE)
    random_state: int | None = option(0, limits=Limits("a whole number from 0", 0, whole=True))
    decay: float = option(0.0, limits=NOT_NEGATIVE)
    power: float = option(1.0, limits=NOT_NEGATIVE)
    momentum: float = option(0.0, limits=Limits("from 0 up to but not including 1", 0, BELOW_ONE))
    average: bool = option(False)
    validation_fraction: float | None = option(None, limits=INNER_SHARE)
    patience: int = option(5, limits=COUNT)
    callback: Callable[[int, float], Any] | None = option(None)

    @property
    def name(self) -> str:
        """Which of "batch", "minibatch" and "sgd" the batch size makes it."""
        return "batch" if self.batch_size is None else "sgd" if self.batch_size == 1 else "minibatch"

    @property
    def fixed_rate(self) -> bool:
        """Whether the rate is a number, which asks for the textbook's rule and nothing else."""
        return self.learning_rate != "auto"
