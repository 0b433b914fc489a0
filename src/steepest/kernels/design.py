"""How a block's columns become a model's features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steepest.kernels.block import Array
from steepest.kernels.terms import Terms


@dataclass(frozen=True, eq=False)
class Design:
    """Features are a one, each dense term minus its shift, each level, and each sparse column.

    A model has a row of `width` weights per output, in that order. The shift keeps sums of products
    accurate when a column lies far from zero.
    """

    shift: Array  # float64, one per dense term
    scattered: int = 0
    terms: Terms | None = None  # None means the dense columns themselves

    @cached_property
    def dense(self) -> int:
        return len(self.shift)

    @cached_property
    def width(self) -> int:
        return 1 + self.dense + self.scattered

    @staticmethod
    def unshifted(dense_width: int, scattered: int = 0, terms: Terms | None = None) -> "Design":
        return Design(np.zeros(dense_width if terms is None else len(terms)), scattered, terms)

    def shifted_to(self, shift: Array) -> "Design":
        return replace(self, shift=shift)

    def moved(self, weights: Array, shift: Array | float) -> Array:
        """The weights that predict the same under another shift."""
        moved = weights.copy()
        moved[:, 0] += weights[:, 1 : 1 + self.dense] @ (shift - self.shift)
        return moved
