"""How a block's columns become a model's features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from steepest.caching import cached_property
from steepest.data.block import Block
from steepest.data.terms import Terms
from steepest.native import Array, Kernel, Pair, double_double

_UNSHIFT = Kernel("precise.unshift")


@dataclass(frozen=True, eq=False)
class Design:
    """Features are a one, each dense term minus its shift, each level, and each sparse column.

    A model has a row of `width` weights per output, in that order. The shift keeps sums of products
    accurate when a column lies far from zero.
    """

    shift: Array  # float64, one per dense term
    sparse: int = 0
    terms: Terms | None = None  # None means the dense columns themselves

    @cached_property
    def dense(self) -> int:
        return len(self.shift)

    @cached_property
    def width(self) -> int:
        return 1 + self.dense + self.sparse

    @staticmethod
    def unshifted(dense_width: int, sparse: int = 0, terms: Terms | None = None) -> "Design":
        return Design(np.zeros(dense_width if terms is None else len(terms)), sparse, terms)

    @staticmethod
    def of(block: Block) -> "Design":
        """A block's columns as they are."""
        return Design.unshifted(block.dense_width, block.sparse_width)

    def shifted_to(self, shift: Array) -> "Design":
        return replace(self, shift=shift)

    @property
    def at_zero(self) -> "Design":
        """With no shift."""
        return replace(self, shift=np.zeros(self.dense))

    @property
    def origins(self) -> Array:
        """What each feature after the one is measured from."""
        return np.concatenate([self.shift, np.zeros(self.sparse)])

    def level_places(self, levels: Sequence[int]) -> list[slice]:
        """Where the weights of each category lie, given how many levels each has."""
        return [slice(*ends) for ends in pairwise(accumulate(levels, initial=1 + self.dense))]

    def moved(self, weights: Array, shift: Array | float) -> Array:
        """The weights that predict the same under another shift."""
        moved = weights.copy()
        moved[:, 0] += weights[:, 1 : 1 + self.dense] @ (shift - self.shift)
        return moved

    def in_data_units(self, high: Array, low: Array | None = None) -> Array:
        """Rows of an intercept and a coefficient per feature, for columns neither shifted nor centred.

        An intercept can be a tiny difference of large numbers, so with `low` parts no digit is dropped.
        """
        centred = self.terms.centrings if self.terms is not None else ()
        if low is None and not centred:
            return self.moved(high, 0.0)
        weights: Pair = (high.copy(), np.zeros(high.shape) if low is None else low.copy())
        _UNSHIFT(*weights, len(high), high.shape[1], self.shift, self.dense)
        for centre, upper, lower in centred:
            moved = double_double.multiply((weights[0][:, upper], weights[1][:, upper]), (centre, 0.0))
            result = double_double.subtract((weights[0][:, lower], weights[1][:, lower]), moved)
            weights[0][:, lower], weights[1][:, lower] = result
        raw: Array = weights[0] + weights[1]
        return raw
