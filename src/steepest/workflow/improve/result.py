"""What the search hands back."""

from dataclasses import dataclass

from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.workflow.improve.label import LabelTransform


@dataclass(frozen=True)
class Step:
    """One thing that was tried, judged on rows that had no part in choosing or fitting it."""

    name: str  # "penalty", "scaling", "label transform", "codes as categories", "curves" or "interactions"
    detail: str  # what was tried, for people: "alpha = 3.2", "12 terms in age, income"
    loss: float  # the cross-validated loss with this step
    gain: float  # the share of the loss before it that the step removes; negative if it adds some
    noise: float  # the standard error of `gain`
    kept: bool


@dataclass(frozen=True, eq=False)
class Improvement:
    """Train `spec` on the training rows, mapped through `transform.apply` if there is a transform."""

    spec: ModelSpec
    # These two follow the model's coefficients: dense terms, levels, sparse columns. Both are empty when
    # the search added no terms, so that the spec's features are the ones that it came with.
    names: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]  # the table's columns that each feature is made of
    transform: LabelTransform | None
    steps: tuple[Step, ...]
    measure: str  # what the losses are: "mean squared error", "log loss", ...
    start_loss: float  # the cross-validated loss of the spec as it was given
    loss: float  # and of the chosen one
    rows: int  # how many rows the search used
    residuals: Array  # sorted out-of-fold errors, as `ConformalInterval` holds them; only for regression

    @property
    def changed(self) -> bool:
        """Whether the labels shaped the spec, after which p-values would mislead."""
        return any(step.kept for step in self.steps)
