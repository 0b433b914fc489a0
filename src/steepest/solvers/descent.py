"""Gradient descent's settings."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from steepest.errors import InputError

NAMED_BATCHES = {"batch": None, "minibatch": 32, "sgd": 1}


@dataclass(frozen=True)
class GradientDescent:
    """Batch, mini-batch or stochastic descent, for any loss.

    Parameters
    ----------
    learning_rate : "auto" or float
        A number is the textbook rule: weights start at zero, features are used as given, and each step
        is `w -= learning_rate * gradient` of the batch's mean loss. "auto" scales the columns, bounds
        every step and never ends an epoch worse than it began.
    batch_size : int or None
        Rows per step. None is batch descent and 1 is stochastic descent.
    epochs : int
        The most passes over the rows.
    shuffle : bool
        Whether each epoch takes the rows in a new order.
    tol : float or None
        "auto" stops within this share of the optimal loss. A number stops after `patience` epochs that
        each gain less than this share. None runs every epoch.
    decay, power : float
        After t steps, a numeric rate is divided by `(1 + decay * t) ** power`.
    momentum : float
        With a numeric rate: `velocity = momentum * velocity - rate * gradient`, then `w += velocity`.
    average : bool
        With a numeric rate: the model is the mean of the weights after every step.
    validation_fraction : float or None
        Hold out this share of the rows, stop after `patience` epochs without a better loss on them,
        and keep the weights that had the best.
    callback : callable or None
        Called as `callback(epoch, loss)` after each epoch. A true result stops the run.
    """

    learning_rate: float | Literal["auto"] = "auto"
    batch_size: int | None = None
    epochs: int = 1000
    shuffle: bool = True
    tol: float | None = 1e-4
    random_state: int | None = 0
    decay: float = 0.0
    power: float = 1.0
    momentum: float = 0.0
    average: bool = False
    validation_fraction: float | None = None
    patience: int = 5
    callback: Any = None

    def __post_init__(self) -> None:
        if self.learning_rate != "auto":
            self._number("learning_rate", 'a positive number or "auto"', lambda rate: rate > 0)
        for name in ("batch_size", "epochs", "patience"):
            if name != "batch_size" or self.batch_size is not None:
                self._number(name, "a whole number of at least 1", lambda n: n >= 1 and isinstance(n, Integral), int)
        for name in ("tol", "decay", "power"):
            if name != "tol" or self.tol is not None:
                self._number(name, "zero or more", lambda value: value >= 0)
        self._number("momentum", "from 0 up to but not including 1", lambda share: 0 <= share < 1)
        if self.validation_fraction is not None:
            self._number("validation_fraction", "between 0 and 1", lambda share: 0 < share < 1)
        if self.random_state is not None:
            self._number("random_state", "a whole number from 0", lambda n: n >= 0 and isinstance(n, Integral), int)
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be callable, not {self.callback!r}.")

    def _number(self, name: str, wanted: str, allowed: Any, kind: type = float) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and math.isfinite(value) and allowed(value)):
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
        object.__setattr__(self, name, kind(value))

    @property
    def name(self) -> str:
        return "batch" if self.batch_size is None else "sgd" if self.batch_size == 1 else "minibatch"

    @property
    def by_hand(self) -> bool:
        return self.learning_rate != "auto"
