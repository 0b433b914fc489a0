"""A transform of a skewed label, and the way back to its own units."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steepest.data import Block
from steepest.native import Array

_SKEWED = 0.3
_HEADROOM = 1.1  # times the highest label
_LOWER_CEILINGS = (0.999, 0.995)  # quantiles of the label


@dataclass(frozen=True)
class LabelTransform:
    """The model is trained on `name(label + shift)`. Only labels that are never negative get one."""

    name: Literal["log", "sqrt"]
    shift: float  # above zero only for the logarithm of a label that can be zero
    ceiling: float  # the highest decision that is taken at its word: undoing a transform magnifies errors
    correction: float = 1.0  # makes the mean prediction the mean label

    @property
    def formula(self) -> str:
        return f"{self.name}(label + {self.shift:g})" if self.shift else f"{self.name}(label)"

    def forward(self, labels: Array) -> Array:
        """Labels in the model's units. One below the transform's domain counts as just inside it."""
        shifted = np.asarray(labels, np.float64) + self.shift
        if self.name == "sqrt":
            return np.sqrt(np.maximum(shifted, 0.0))
        return np.log(np.maximum(shifted, self.shift or np.exp(self.ceiling - 40)))

    def apply(self, block: Block) -> Block:
        """The block with its labels in the model's units: `source.map(transform.apply)`."""
        return block if block.labels is None else replace(block, labels=self.forward(block.labels))

    def undo(self, values: Array) -> Array:
        """The plain inverse of `forward`, which is right for medians and the ends of intervals."""
        undone = np.square(np.maximum(values, 0.0)) if self.name == "sqrt" else np.exp(values)
        return np.maximum(undone - self.shift, 0.0)

    def invert(self, decisions: Array) -> Array:
        """The expected label, in its own units."""
        return self.correction * self.undo(np.minimum(decisions, self.ceiling))

    def calibrated(self, decisions: Array, labels: Array, shares: Array) -> "LabelTransform":
        """With the correction that out-of-fold decisions need, and a lower ceiling if it clearly helps."""
        lower = self.forward(np.quantile(labels, _LOWER_CEILINGS))
        best, least = self, math.inf
        for ceiling in (self.ceiling, *lower[lower < decisions.max()].tolist()):
            values = self.undo(np.minimum(decisions, ceiling))
            correction = float((shares * labels).sum() / max((shares * values).sum(), 1e-300))
            loss = (shares * np.square(correction * values - labels)).sum()
            if loss < 0.97 * least:
                best, least = replace(self, ceiling=ceiling, correction=correction), loss
        return best


def is_skewed(labels: Array) -> bool:
    """Whether they have a long tail to the right, and more than a few values."""
    offsets = (labels - labels.mean()) / labels.std()
    return bool(np.mean(offsets * offsets * offsets) > _SKEWED) and len(np.unique(labels)) >= 5


def candidates(sampled: Array, span_of_all: tuple[float, float]) -> list[LabelTransform]:
    """The transforms that are defined for every label, in the sample or not."""
    lowest, highest = span_of_all
    if lowest < 0:
        return []
    shift = 0.0 if lowest > 0 else float(f"{np.quantile(sampled[sampled > 0], 0.05):.1g}")
    return [
        LabelTransform("sqrt", 0.0, math.sqrt(_HEADROOM * highest)),
        LabelTransform("log", shift, math.log(_HEADROOM * highest + shift)),
    ]
