"""What every solver returns, and the one loop that drives those that iterate. Sentences are made elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np

from steepest.data import Design
from steepest.native import Array
from steepest.objective import Gram, Problem

# The optimum; online steps; the weights that validated best; as near the optimum as the settings asked.
_AsAsked = Literal["converged", "learning", "stopped_early", "approximate"]
# From the best to the worst.
Status = Literal[_AsAsked, "separable", "too_slow", "not_separable", "oscillating", "diverged"]
# What the status rests on: the normal equation of the features or of the rows; a test of the optimum, or the limit
# on steps before it passed; weights that grow forever; the loss beside the optimum's, at the automatic rate, after a
# last step to that optimum, or at a fixed rate; the perceptron's mistakes; the validation loss; online steps.
Basis = Literal[
    "normal", "dual", "optimum", "runaway", "automatic", "finished", "fixed", "mistakes", "validation", "online"
]
# Told the unknowns, the steps so far and the loss: at the start and after each step. A true result stops the solver.
Watch = Callable[[Array, int, float], bool]

STEP_LIMIT = 2000  # far more than Newton's method needs unless rounding errors have won
CONVERGED = 1e-3  # of the least objective: the most that any fit may exceed it by and have that status
HUGE = 1_000_000  # weights, from which no use of a model could tell their sixth digits
EXACT_FIT = 1e-7  # of a constant's objective: what stands in for a least objective that is next to zero
TINY = 1e-300  # keeps a divisor from zero
LEAST_SCALE = 1e-100  # of Huber's loss or of a smoothing: its square is still a float


class Tolerance(NamedTuple):
    """Stop when standardised weights are within `weights` of the optimum, or the objective within `gain`."""

    weights: float = 3e-7  # six digits, with room for the estimate's own error
    gain: float = 0.0
    share: float = 0.0  # of the objective: Newton's method also stops once three steps running promise less


@dataclass(frozen=True, eq=False)
class History:
    """How the objective fell.

    Attributes
    ----------
    loss : ndarray of shape (steps + 1,)
        The objective at the start and after each epoch or iteration. A stream adds a point for each call of
        `partial_fit`, and for runs of `learn_one` that grow with it: after online steps those rows' mean loss before
        they were learned, and where least squares goes on exactly the objective of all the rows so far.
    weights : ndarray of shape (steps + 1, weights) or None
        For a descent with at most 64 weights: a row for each loss, the coefficients and then the intercept.
    mistakes : ndarray of shape (steps,) or None
        A perceptron's, in each epoch or for each point of a stream.
    validation_loss : ndarray of shape (steps + 1,) or None
        With a `validation_fraction`.
    rows : ndarray of shape (steps + 1,) or None
        For a stream: how many rows had come by each loss. It keeps its latest 10,000 points.

    Examples
    --------
    >>> solver = steepest.GradientDescent(0.1, epochs=200, tol=None)
    >>> steepest.LinearRegression(solver=solver).fit([[0], [1], [2]], [1, 3, 5]).history_.loss.shape
    (201,)
    """

    loss: Array
    weights: Array | None = None
    mistakes: Array | None = None
    validation_loss: Array | None = None
    rows: Array | None = None


class Imbalance(NamedTuple):
    """Dense terms of such different sizes that no one rate suits them. The two may be one that lies far from zero."""

    large: int
    mean: float
    size: float
    small: int
    deviation: float


class Outcome(NamedTuple):
    """How a solve ended."""

    status: Status
    basis: Basis
    optimum: float = 0.0  # the least objective, where a descent was judged by it
    share: float = 0.0  # of the optimum's gain over a constant that a fixed rate reached
    stable_rate: float | None = None
    imbalance: Imbalance | None = None
    part: tuple[int, History] | None = None  # of several separate fits, the one that this is about
    crossover: int = 0  # features up to which least squares would take the normal equation
    resumed: bool = False  # whether it went on from the summary of earlier rows
    recorded: tuple[str, str] | None = None  # a model file keeps the diagnosis and the reason in place of the facts

    @staticmethod
    def of(converged: bool) -> "Outcome":
        return Outcome("converged" if converged else "too_slow", "optimum")


@dataclass(frozen=True, eq=False)
class Solution:
    design: Design
    weights: Array  # (outputs, width)
    outcome: Outcome
    history: History
    solver: str
    scale: float = 0.0  # Huber's
    low: Array | None = None  # further digits of the weights, where they are known
    singular: bool = False  # whether the Hessian all but was
    collinear: list[list[int]] = field(default_factory=list)  # groups of features; a lone one is constant
    summary: Gram | None = None  # for least squares: lets training go on exactly
    moments: Array | None = None  # (2, width): rough means and variances, for online steps to start from
    states: list[Any] = field(default_factory=list)  # a descent's, for each separate fit, from which it can go on
    gaps: tuple[float, ...] = ()  # for a lasso or an elastic net that keeps no summary: each target's duality gap
    steps: tuple[int, ...] = ()  # those of each separate fit, if there are several

    @staticmethod
    def of(problem: Problem, x: Array, outcome: Outcome, losses: list[float], solver: str, **facts: Any) -> "Solution":
        scale = float(x[-1]) if problem.fits_scale else 0.0
        return Solution(
            problem.design, problem.weights_of(x), outcome, History(np.array(losses)), solver, scale, **facts
        )

    @property
    def x(self) -> Array:
        """The unknowns of the problem that it solved."""
        return np.append(self.weights, self.scale) if self.scale else self.weights.ravel()

    @property
    def status(self) -> Status:
        return self.outcome.status

    @property
    def converged(self) -> bool:
        return self.outcome.status == "converged"

    @property
    def fell_short(self) -> bool:
        """Whether training did not end as it was asked to, which deserves a warning."""
        return self.outcome.status not in get_args(_AsAsked)

    @property
    def loss(self) -> float:
        return float(self.history.loss[-1])


class Stepper(Protocol):
    x: Array
    loss: float

    def step(self) -> bool:
        """Move once. Returns whether to stop."""


def iterate(stepper: Stepper, limit: int, watch: Watch | None = None, earlier: Sequence[float] = ()) -> list[float]:
    """Step until the stepper or the watch says to stop, or `limit` times. Returns the losses, after `earlier` ones."""
    losses = list(earlier or [stepper.loss])
    if watch is not None and not earlier:
        watch(stepper.x, 0, stepper.loss)
    # Solvers see overflow as a loss that is not finite, and deal with it.
    with np.errstate(all="ignore"):
        for steps in range(len(losses), limit + 1):
            stopped = stepper.step()
            losses.append(stepper.loss)
            if (watch is not None and watch(stepper.x, steps, stepper.loss)) or stopped:
                break
    return losses
