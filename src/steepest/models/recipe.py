"""A model's recipe: its loss, penalty, terms and solver."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

from steepest.errors import InputError
from steepest.kernels.block import Array
from steepest.kernels.losses import ROW_LOSSES, Loss
from steepest.kernels.terms import Terms
from steepest.solvers.descent import NAMED_BATCHES, GradientDescent

Scale = Literal["none", "standard", "minmax"]

# Each named model's loss, its L1 share, what `alpha` is multiplied by, and whether it is set against the
# sum of the losses. With these, `alpha` means what it means in scikit-learn.
MODELS = {
    "linear": ("squared", 0.0, 2.0, True),
    "ridge": ("squared", 0.0, 2.0, True),
    "lasso": ("squared", 1.0, 2.0, False),
    "elasticnet": ("squared", 0.5, 2.0, False),
    "huber": ("huber", 0.0, 2.0, True),
    "quantile": ("quantile", 1.0, 1.0, False),
    "poisson": ("poisson", 0.0, 1.0, False),
    "logistic": ("logistic", 0.0, 1.0, True),
    "perceptron": ("perceptron", 0.0, 1.0, False),
    "adaline": ("squared", 0.0, 2.0, False),
}


def require(name: str, value: Any, wanted: str, low: float, high: float = math.inf, whole: bool = False) -> None:
    """Refuse a setting that is not a number from `low` to `high`."""
    plain = type(value) is int or (type(value) is float and not whole)
    if not (plain or isinstance(value, Integral if whole else Real)) or not low <= value <= high or value == math.inf:
        raise InputError(f"{name} must be {wanted}, not {value!r}.")


@dataclass(frozen=True, eq=False)
class Recipe:
    """Minimise the mean loss + strength * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2).

    The strength is `alpha * alpha_unit`, divided by the rows' total weight if `summed`.
    """

    model: str = "linear"
    loss: str = "squared"
    shape: float = 0.0  # the loss's own parameter: an epsilon or a quantile
    classes: int = 0  # zero for regression
    alpha: float = 0.0
    l1_ratio: float = 0.0
    alpha_unit: float = 2.0
    summed: bool = True
    scale: Scale = "none"  # how penalties and hand-set descent see the dense terms
    penalty_factors: Array | None = None  # per feature
    intercept: bool = True
    positive: bool = False
    degree: int = 1
    terms: Terms | None = None
    solver: str | GradientDescent = "auto"
    tol: float | None = None  # how near the optimal standardised weights is near enough
    max_iter: int | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        require("alpha", self.alpha, "zero or a positive number", 0)
        require("l1_ratio", self.l1_ratio, "from 0 to 1", 0, 1)
        require("degree", self.degree, "a whole number of at least 1", 1, whole=True)
        if self.tol is not None:
            require("tol", self.tol, "zero or a positive number", 0)
        if self.max_iter is not None:
            require("max_iter", self.max_iter, "a whole number of at least 1", 1, whole=True)
        if self.loss == "quantile":
            require("quantile", self.shape, "between 0 and 1, exclusive", 1e-300, 1 - 1e-16)
        elif self.loss == "huber":
            require("epsilon", self.shape, "at least 1", 1)
        else:
            require("epsilon", self.shape, "zero or a positive number", 0)
        if self.loss not in ROW_LOSSES:
            raise InputError(f"There is no loss called {self.loss!r}.")
        if not isinstance(self.solver, GradientDescent) and self.solver not in ("auto", "exact", *NAMED_BATCHES):
            raise InputError(
                f"solver must be auto, exact, batch, minibatch, sgd or a GradientDescent, not {self.solver!r}."
            )
        if self.solver == "exact" and not self.is_least_squares:
            raise InputError(f"The exact solver is the normal equation, which cannot fit this {self.model} model.")

    @staticmethod
    def named(
        model: str, alpha: float | None = None, l1_ratio: float | None = None, quantile: float = 0.5,
        classes: int = 0, **fields: Any,
    ) -> "Recipe":  # fmt: skip
        if model not in MODELS:
            raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
        loss, share, unit, summed = MODELS[model]
        fields.setdefault("shape", {"huber": 1.35, "quantile": quantile}.get(model, 0.0))
        if model in ("perceptron", "adaline") and fields.get("solver", "auto") == "auto":
            fields["solver"] = "sgd" if model == "perceptron" else "batch"
        for name, usual in (("loss", loss), ("alpha_unit", unit), ("summed", summed)):
            fields.setdefault(name, usual)
        return Recipe(
            model, classes=classes, alpha=0.0 if alpha is None else alpha,
            l1_ratio=share if l1_ratio is None else l1_ratio, **fields,
        )  # fmt: skip

    def with_alpha(self, alpha: float) -> "Recipe":
        return replace(self, alpha=float(alpha))

    @property
    def is_least_squares(self) -> bool:
        """Whether the normal equation can solve it."""
        return self.loss == "squared" and not (self.alpha and self.l1_ratio) and not self.positive

    @property
    def descent(self) -> GradientDescent | None:
        if isinstance(self.solver, GradientDescent):
            return self.solver
        if self.solver not in NAMED_BATCHES:
            return None
        settings = GradientDescent(batch_size=NAMED_BATCHES[self.solver], random_state=self.seed)
        epochs = self.max_iter or (100 if self.loss == "perceptron" else settings.epochs)
        return replace(settings, epochs=epochs, tol=settings.tol if self.tol is None else self.tol)

    @property
    def threshold(self) -> float:
        """The raw prediction that divides two classes."""
        return 0.5 if self.loss == "squared" else 0.0

    def losses(self) -> list[Loss]:
        """The loss of each separate fit to one column of labels: one, or each class against the rest."""
        if self.classes <= 2:
            return [Loss(self.loss, float(self.shape))]
        if self.model == "logistic":
            return [Loss("softmax", outputs=self.classes)]
        return [Loss(self.loss, float(self.shape), event=event) for event in range(self.classes)]
