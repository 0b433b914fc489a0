"""`steepest.trace`: the first steps of a descent, laid out to be checked by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from steepest.data.dask import is_dask
from steepest.errors import InputError
from steepest.estimators.linear import LinearEstimator, feature_names
from steepest.linear import ModelSpec, Setup, first_steps
from steepest.native import Array
from steepest.options.declaration import Limits
from steepest.solvers import DescentStep
from steepest.text import Grid, aligned, notebook, safe

_STEPS = Limits("a whole number from 1 to 100,000", 1, 100_000, whole=True)
_MOST_NUMBERS = 50_000_000  # in a whole trace
_COLUMNS = ("step", "epoch", "rows", "predictions", "errors", "loss", "gradient", "rate", "weights")
_SHOWN_STEPS, _SHOWN_VALUES = 60, 4


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """A table with a row for each step of descent. `steepest.trace` gives one.

    A column is an attribute, or `trace[name]`. Without momentum or an L1 penalty, each row's `weights` are the ones
    before less `rate * gradient`.

    Attributes
    ----------
    step, epoch : ndarray of shape (steps,)
        Both count from 1.
    rows : list of ndarray
        The places in X of the step's batch, counted from 0.
    predictions : list of ndarray
        For those rows, before the step: a number, Adaline's activation, a perceptron's 0 or 1, or the probability of
        the second class. For a hinge, the score.
    errors : list of ndarray
        Each prediction less its label. Classes are coded 0 and 1, or for a hinge -1 and 1.
    loss : ndarray of shape (steps,)
        The batch's mean loss plus any penalty, before the step.
    gradient : ndarray of shape (steps, terms)
        Of that loss. An L1 penalty has none, and shrinks the weights after the step.
    rate : ndarray of shape (steps,)
        What the gradient is multiplied by.
    weights : ndarray of shape (steps, terms)
        After the step, and before any averaging.
    start : ndarray of shape (terms,)
        The weights before the first step.
    terms : list of str
        What each weight multiplies. The intercept is last, as in `history_.weights`.
    penalised : bool
        Whether the loss has a penalty.

    Examples
    --------
    >>> steps = steepest.trace(steepest.Adaline(learning_rate=0.1), [[1], [3]], ["no", "yes"], steps=2)
    >>> steps.terms, steps["gradient"][0]
    (['x0', 'intercept'], array([-3., -1.]))
    """

    step: Array
    epoch: Array
    rows: list[Array]
    predictions: list[Array]
    errors: list[Array]
    loss: Array
    gradient: Array
    rate: Array
    weights: Array
    start: Array
    terms: list[str]
    penalised: bool

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, name: str) -> Any:
        if name not in _COLUMNS:
            raise KeyError(name)
        return getattr(self, name)

    def to_dict(self) -> dict[str, list[Any]]:
        """The columns as plain lists, from which pandas or Polars makes a frame.

        Returns
        -------
        dict

        Examples
        --------
        >>> steepest.trace(steepest.Perceptron(learning_rate=1), [[1], [3]], [0, 1], steps=3).to_dict()["epoch"]
        [1, 1, 2]
        """
        return {name: [cell.tolist() for cell in self[name]] for name in _COLUMNS}

    def _grid(self) -> Grid:
        cells = zip(*(map(_cell, self[name][:_SHOWN_STEPS]) for name in _COLUMNS), strict=True)
        return Grid(_COLUMNS, list(cells), ">")

    def _note(self) -> str:
        rest = f" These are the first {_SHOWN_STEPS} of {len(self):,} steps." * (len(self) > _SHOWN_STEPS)
        penalty = " The loss and the gradient include the penalty." * self.penalised
        return f"The weights of {safe(_cell(self.terms))} start at {_cell(self.start)}.{penalty}{rest}"

    def __repr__(self) -> str:
        return "\n".join([*aligned(self._grid()), self._note()])

    def _repr_html_(self) -> str:
        return notebook(self._grid(), self._note())


def _cell(values: Any) -> str:
    if not np.ndim(values):
        return f"{values + 0:.6g}" if isinstance(values, float) else str(values)
    shown = [*values[: _SHOWN_VALUES - 1], "...", values[-1]] if len(values) > _SHOWN_VALUES + 1 else values
    return f"[{', '.join(map(_cell, shown))}]"


def trace(estimator: Any, X: Any, y: Any, steps: int = 10) -> Trace:
    """The first steps that an estimator's `fit` would take on these rows. The estimator is left as it was.

    Parameters
    ----------
    estimator : linear estimator
        With a number for its learning rate, such as `Adaline(learning_rate=0.1)` or
        `LinearRegression(solver=GradientDescent(0.1))`. The weights start at zero, or under `warm_start` at its own.
    X : array, sparse matrix or frame of shape (rows, columns)
        As for `fit`.
    y : array of shape (rows,)
        Numbers, or two classes.
    steps : int, default 10
        How many, whatever the estimator's epochs and tolerance. There are fewer if the weights overflow.

    Returns
    -------
    Trace

    Raises
    ------
    InputError
        If the estimator does not descend by the textbook's rule, or has several targets or more than two classes.

    Examples
    --------
    >>> line = steepest.LinearRegression(solver=steepest.GradientDescent(learning_rate=0.1))
    >>> steepest.trace(line, [[1], [2]], [3, 5], steps=2)
    step  epoch    rows  predictions        errors   loss      gradient  rate       weights
       1      1  [0, 1]       [0, 0]      [-3, -5]     17     [-13, -8]   0.1    [1.3, 0.8]
       2      2  [0, 1]   [2.1, 3.4]  [-0.9, -1.6]  1.685  [-4.1, -2.5]   0.1  [1.71, 1.05]
    The weights of [x0, intercept] start at [0, 0].
    """
    steps = _STEPS.check("steps", steps)
    if not isinstance(estimator, LinearEstimator) or is_dask(X):
        what = "rows that are in memory" if is_dask(X) else f"a linear estimator of Steepest's, not {estimator!r}"
        raise InputError(f"trace takes {what}." + " Call the class to make one." * isinstance(estimator, type))
    columns, rows, labels = estimator._training_rows(X, y, None)
    setup = Setup(spec := estimator._spec(len(labels.classes)), rows)
    _check(estimator, setup, steps)
    with estimator._working(columns, rows), np.errstate(all="ignore"):
        start, taken = first_steps(setup, estimator._warm_start())
        return _table(spec, start, list(islice(taken, steps)), feature_names(columns, setup.design))


def _check(estimator: LinearEstimator, setup: Setup, steps: int) -> None:
    spec, name, parameters = setup.spec, type(estimator).__name__, estimator.get_params()
    if spec.descent is None or not spec.descent.fixed_rate:
        rate = "learning_rate=0.1" if "learning_rate" in parameters else "solver=steepest.GradientDescent(0.1)"
        raise InputError(f"trace follows the textbook's rule, which needs a number for its rate: {name}({rate}).")
    if "cv" in parameters or spec.descent.validation_fraction:
        raise InputError(f"trace follows a descent on all the rows, and this {name} holds some out.")
    if spec.classes > 2 or setup.shape.targets > 1:
        has = f"{spec.classes} classes" if spec.classes else f"{setup.shape.targets} targets"
        raise InputError(f"trace follows one set of weights, for one target or two classes, and y has {has}.")
    batch = min(spec.descent.batch_size or setup.shape.rows, setup.shape.rows)
    if (numbers := steps * (4 * batch + 2 * setup.design.width)) > _MOST_NUMBERS:
        raise InputError(
            f"That trace would hold {numbers:,} numbers, and the limit is {_MOST_NUMBERS:,}. Take fewer steps."
        )


def _table(spec: ModelSpec, start: Array, taken: Sequence[DescentStep], names: list[str]) -> Trace:
    epochs, rows, labels, raws, losses, gradients, rates, weights = map(list, zip(*taken, strict=True))
    loss = spec.loss
    predictions = [
        1.0 * spec.predictions(own[:, None]) if loss.smoothness == "step" else loss.link.inverse(own) for own in raws
    ]
    labels = list(map(loss.signs, labels)) if loss.margin or loss.is_signed else labels
    errors = list(map(np.subtract, predictions, labels))
    # Adding zero turns a -0 into 0.
    first, gradient, after = (np.roll(own, -1, axis=-1) + 0.0 for own in (start, gradients, weights))
    counts = np.arange(1, len(taken) + 1), np.array(epochs)
    return Trace(
        *counts, rows, predictions, errors, np.array(losses), gradient, np.array(rates), after, first,
        [*names, "intercept"], spec.alpha > 0,
    )  # fmt: skip
