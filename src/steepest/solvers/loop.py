"""The one loop: it owns the limit on steps, the history, progress and callbacks. A solver supplies the step."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from steepest.kernels.block import Array

Status = Literal["converged", "too_slow", "oscillating", "diverged", "not_separable"]

# Told (steps done, most steps, loss) after each step of a descent.
progress: ContextVar[Callable[[int, int, float], None] | None] = ContextVar("progress", default=None)

PATH_LIMIT = 64  # the most weights for which the history keeps their path


class Outcome(NamedTuple):
    status: Status
    diagnosis: str


@dataclass(frozen=True, eq=False)
class History:
    """The objective at the start and after each epoch or iteration."""

    loss: Array
    weights: Array | None = None  # for descent on small models: a row per loss, coefficients then intercept
    mistakes: Array | None = None  # the perceptron's, in each epoch
    validation_loss: Array | None = None


class Stepper(Protocol):
    @property
    def loss(self) -> float:
        """The objective where the solver stands."""

    def step(self) -> bool:
        """Move once. Returns whether to stop."""


def iterate(stepper: Stepper, limit: int, watch: Callable[[int, float], bool] | None = None) -> list[float]:
    """Step until the solver or `watch(steps, loss)` says to stop, or `limit` times. Returns the losses."""
    losses = [stepper.loss]
    # Solvers see overflow as a loss that is not finite, and deal with it.
    with np.errstate(all="ignore"):
        for done in range(1, limit + 1):
            stopped = stepper.step()
            losses.append(stepper.loss)
            if (watch is not None and watch(done, losses[-1])) or stopped:
                break
    return losses
