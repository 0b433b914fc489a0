"""A fitted linear model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.models.recipe import Recipe
from steepest.solvers.gram import Gram
from steepest.solvers.loop import History, Status
from steepest.solvers.online import Online
from steepest.solvers.textbook import Textbook


@dataclass(frozen=True, eq=False)
class LinearModel:
    recipe: Recipe
    design: Design
    weights: Array  # (outputs, width), for the design: what predictions use
    in_data_units: Array  # the same model for columns as given: an intercept and coefficients per output
    status: Status
    diagnosis: str
    history: History
    solver: str
    reason: str  # why that solver
    rows: int
    total_weight: float
    collinear: list[list[int]] = field(default_factory=list)  # groups of features; a lone one is constant
    scale: float = 0.0  # Huber's
    units: Array | None = None  # of the dense terms, as the penalty saw them
    summary: Gram | None = None  # for least squares: lets training go on exactly
    curvature: Array | None = None  # the summed Hessian of an unpenalised logistic or Poisson fit
    moments: Array | None = None  # the features' rough means and variances, for online steps to start from
    rules: list[Textbook] = field(default_factory=list)  # the state of a hand-set descent, per separate fit
    streams: list[Online] = field(default_factory=list)  # that of automatic online steps

    def __post_init__(self) -> None:
        if self.weights.shape != self.in_data_units.shape or self.weights.shape[1:] != (self.design.width,):
            raise ValueError("the weights do not match the features")

    def check(self) -> None:
        """Refuse parts that do not belong together, as in a damaged file. The loops check no bounds."""
        design, (outputs, width) = self.design, self.weights.shape
        if not (np.isfinite(self.weights).all() and np.isfinite(design.shift).all()):
            raise ValueError("a weight is not finite")
        if self.recipe.classes and outputs != sum(loss.outputs for loss in self.recipe.losses()):
            raise ValueError("the weights do not match the classes")
        expected: list[Any] = [
            (self.units, (design.dense,)),
            (self.moments, (2, width)),
            (self.curvature, (width, width)),
        ]
        expected += [(design.shift, (design.dense,)), (self.weights, (outputs, width))]
        if self.summary is not None:
            expected.append((self.summary.high[self.summary.width :], (outputs, width + outputs)))
        terms = np.zeros(design.dense)
        carried: list[Any] = [self.rules, self.streams]
        for states in filter(None, carried):
            each = outputs // len(states)
            fresh = Textbook.start(terms, terms, each, width) if states is self.rules else Online.start(design, each)
            expected += [(getattr(s, name), part.shape) for s in states for name, part in vars(fresh).items()]
        if any(part is not None and (part.shape, part.dtype) != (shape, np.float64) for part, shape in expected):
            raise ValueError("the model's parts differ in size")

    @property
    def coefficients(self) -> Array:
        return self.in_data_units[:, 1:]

    @property
    def intercepts(self) -> Array:
        return self.in_data_units[:, 0]

    def with_coefficients(self, in_data_units: Array) -> "LinearModel":
        """The model with weights set by hand. What described the fitted ones is dropped."""
        terms = self.design.terms and self.design.terms.uncentred()
        design, weights = (Design(np.zeros(self.design.dense), self.design.scattered, terms), in_data_units.copy())
        return replace(
            self, design=design, weights=weights, in_data_units=weights, summary=None, curvature=None, moments=None,
            rules=[], streams=[],
        )  # fmt: skip

    def decision(self, block: Block) -> Array:
        """Raw predictions: (rows, outputs)."""
        return passes.predict(block, self.design, self.weights)

    def predict(self, block: Block) -> Array:
        """A value for each row (a column per target, if there are several), or its class's code."""
        return from_raw(self.recipe, self.decision(block))

    def probabilities(self, block: Block) -> Array:
        return probabilities(self.recipe, self.decision(block))


def from_raw(recipe: Recipe, raw: Array) -> Array:
    if recipe.classes > 2:
        return np.asarray(raw.argmax(axis=1))
    if recipe.classes:
        # The textbook's rules give a tie to class 1, and scikit-learn's give it to class 0.
        beats = np.greater_equal if recipe.model in ("perceptron", "adaline") else np.greater
        return np.asarray(beats(raw[:, 0], recipe.threshold)).view(np.uint8)
    values = raw[:, 0] if raw.shape[1] == 1 else raw
    return np.exp(values, out=values) if recipe.loss == "poisson" else values


def has_probabilities(recipe: Recipe) -> bool:
    return recipe.classes > 0 and recipe.loss in ("logistic", "modified_huber")


def probabilities(recipe: Recipe, raw: Array) -> Array:
    """(rows, classes), from raw predictions, which this overwrites."""
    if not has_probabilities(recipe):
        raise InputError(f"A {recipe.model} model with the {recipe.loss} loss gives no probabilities.")
    if recipe.classes == 2:
        raw = np.concatenate([-raw.T, raw.T]).T
    if recipe.model == "logistic" and recipe.classes > 2:
        raw -= raw.max(axis=1, keepdims=True)
        np.exp(raw, out=raw)
    elif recipe.loss == "logistic":
        np.exp(np.minimum(np.negative(raw, out=raw), 700, out=raw), out=raw)
        np.reciprocal(np.add(raw, 1, out=raw), out=raw)
    else:
        raw = np.clip((raw + 1) / 2, 1e-300, 1)
    if recipe.classes > 2:
        raw /= np.einsum("ij->i", raw)[:, None]
    return raw
