"""A transform of a skewed label, and the way back to its own units."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from steepest.kernels.block import Array, Block


@dataclass(frozen=True)
class LabelTransform:
    """The model is trained on `name(label + shift)`. Only labels that are never negative get one."""

    name: Literal["log", "sqrt"]
    shift: float  # above zero only for the logarithm of a label that can be zero
    ceiling: float  # the highest decision that is taken at its word: undoing a transform magnifies errors
    correction: float = 1.0  # makes the mean prediction the mean label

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
