"""A model's specification: its loss, penalty, terms and solver."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from steepest.caching import cached_property
from steepest.data import Terms
from steepest.errors import InputError
from steepest.native import Array
from steepest.objective import Loss, Penalty, SoftmaxLoss, SquaredLoss
from steepest.options.commands import MODELS, NamedModel, Scale
from steepest.options.declaration import COUNT, NOT_NEGATIVE, SHARE
from steepest.options.descent import NAMED_BATCHES, GradientDescent


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """Minimise the mean loss + strength * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2).

    The strength is `alpha * alpha_unit`. It is divided by the rows' total weight if the `reduction` is a sum, and by
    their mean weight if it is "per_row": the weighted sum over the number of rows, as stochastic steps add it up.
    """

    model: str = "linear"
    loss: Loss = SquaredLoss()
    classes: int = 0  # zero for regression
    alpha: float = 0.0
    l1_ratio: float = 0.0
    alpha_unit: float = 2.0
    reduction: Literal["mean", "sum", "per_row"] = "sum"
    scale: Scale = "none"  # how penalties and plain descent see the dense terms
    penalty_factors: Array | None = None  # per feature
    intercept: bool = True
    positive: bool = False
    bounds: Array | None = None  # (2, features): each weight's lowest and highest value, between which zero lies
    degree: int = 1
    terms: Terms | None = None
    solver: str | GradientDescent = "auto"
    tol: float | None = None  # how near the optimal standardised weights is near enough
    max_iter: int | None = None
    seed: int | None = 0

    @staticmethod
    def named(model: str, parameter: float | None = None, **fields: Any) -> "ModelSpec":
        """One of `MODELS`, checked. `parameter` is its loss's."""
        if (kind := MODELS.get(model)) is None:
            raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
        usual = {"alpha_unit": kind.alpha_unit, "reduction": kind.reduction, "l1_ratio": kind.l1_ratio}
        fields = usual | {name: value for name, value in fields.items() if value is not None or name == "seed"}
        if fields.get("solver", "auto") == "auto":
            fields["solver"] = kind.solver
        spec = ModelSpec(model, fields.pop("loss", None) or Loss.named(kind.loss, parameter), **fields)
        for name, limits in _LIMITS.items():
            if name in fields:
                limits.check(name, fields[name])
        if not isinstance(spec.solver, GradientDescent) and spec.solver not in ("auto", "exact", *NAMED_BATCHES):
            raise InputError(
                f"solver must be auto, exact, batch, minibatch, sgd or a GradientDescent, not {spec.solver!r}."
            )
        if spec.solver == "exact" and not spec.is_least_squares:
            raise InputError(f"The exact solver is the normal equation, which cannot fit this {model} model.")
        return spec

    @property
    def kind(self) -> NamedModel:
        return MODELS[self.model]

    def with_alpha(self, alpha: float) -> "ModelSpec":
        return replace(self, alpha=float(alpha))

    @property
    def is_bounded(self) -> bool:
        return self.positive or self.bounds is not None

    @property
    def is_least_squares(self) -> bool:
        """Whether the normal equation can solve it."""
        return self.loss.is_quadratic and not (self.alpha and self.l1_ratio) and not self.is_bounded

    @cached_property
    def descent(self) -> GradientDescent | None:
        if isinstance(self.solver, GradientDescent):
            return self.solver
        if self.solver not in NAMED_BATCHES:
            return None
        epochs = self.max_iter or (100 if self.loss.smoothness == "step" else GradientDescent.epochs)
        tol = GradientDescent.tol if self.tol is None else self.tol
        return GradientDescent(batch_size=NAMED_BATCHES[self.solver], epochs=epochs, tol=tol, random_state=self.seed)

    @property
    def steps_plainly(self) -> bool:
        """Whether it is trained by the textbook's rule."""
        return self.descent is not None and (self.descent.fixed_rate or self.loss.smoothness == "step")

    @cached_property
    def losses(self) -> list[Loss]:
        """The loss of each separate fit to one column of labels: one, or each class against the rest."""
        if self.classes <= 2:
            return [self.loss]
        if self.kind.multinomial:
            return [SoftmaxLoss(outputs=self.classes)]
        return [replace(self.loss, event=event) for event in range(self.classes)]

    @property
    def outputs(self) -> int:
        """For one column of labels."""
        return self.classes if self.classes > 2 else 1

    def penalty(self, width: int, total_weight: float, units: Array | None) -> Penalty:
        """Against the mean loss of rows of this weight, with the dense terms seen in these units."""
        strengths = np.full(width, self.alpha * self.alpha_unit / (total_weight if self.reduction == "sum" else 1))
        strengths[0], sizes = 0, np.ones(width)
        if self.penalty_factors is not None:
            strengths[1:] *= self.penalty_factors
        if units is not None:
            sizes[1 : 1 + len(units)] = units
        l1, bounds = strengths * self.l1_ratio * sizes if self.alpha and self.l1_ratio else None, None
        if self.positive:
            bounds = np.array([np.append(-np.inf, np.zeros(width - 1)), np.full(width, np.inf)])
        elif self.bounds is not None:
            bounds = np.hstack([[[-np.inf], [np.inf]], self.bounds])
        return Penalty(strengths * (1 - self.l1_ratio) * sizes**2, l1, bounds)

    def predictions(self, raw: Array) -> Array:
        """A value for each row (a column per target, if there are several), or its class's code."""
        if self.classes > 2:
            return np.asarray(raw.argmax(axis=1))
        if self.classes:
            # The textbook's rules give a tie to class 1, and scikit-learn's give it to class 0.
            beats = np.greater if self.kind.solver == "auto" else np.greater_equal
            return np.asarray(beats(raw[:, 0], self.loss.threshold)).view(np.uint8)
        return self.loss.link.inverse(raw[:, 0] if raw.shape[1] == 1 else raw)

    def probabilities(self, raw: Array) -> Array:
        """(rows, classes)."""
        if not self.loss.probabilistic:
            raise InputError(f"A {self.model} model with the {self.loss.name} loss gives no probabilities.")
        if self.classes == 2:
            return self.loss.probabilities(np.concatenate([-raw.T, raw.T]).T)
        shares = self.losses[0].probabilities(raw)
        shares /= np.einsum("ij->i", shares)[:, None]
        return shares


_LIMITS = {"alpha": NOT_NEGATIVE, "l1_ratio": SHARE, "degree": COUNT, "tol": NOT_NEGATIVE, "max_iter": COUNT}
