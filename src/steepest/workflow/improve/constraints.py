"""What the user allows a model to be: monotone in some columns, free of interactions, or small.

Every factor of an added term is zero or more on every row, and moves one way with its column. So a sign for each weight
makes the prediction monotone whatever the other columns hold, and a fit or an update has only to keep those bounds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from steepest.data import Term
from steepest.native import FALL, LEVEL, RAMP, Array

_MIRROR = {RAMP: FALL, FALL: RAMP}


@dataclass(frozen=True, eq=False)
class Constraints:
    directions: Mapping[int, int] = field(default_factory=dict)  # by dense column: 1 for increasing, -1 for decreasing
    interactions: bool = True
    max_terms: int | None = None

    def _signs(self, term: Term) -> set[int]:
        own = (factor for factor in term if factor.kind != LEVEL and factor.place in self.directions)
        return {self.directions[factor.place] * (-1 if factor.kind == FALL else 1) for factor in own}

    def allows(self, term: Term) -> bool:
        """Whether it can have a weight other than zero."""
        return len(self._signs(term)) < 2

    def signs(self, terms: Sequence[Term]) -> Array:
        """That which the weight of each allowed term must have, or 0 if it is free."""
        return np.array([sum(self._signs(term)) for term in terms], np.int64)

    def variants(self, term: Term) -> list[Term]:
        """Those to try in its place. A ramp spans what its mirror image does only while the weights are free."""
        if not self._signs(term) or len(term) == 1:
            return [term] * self.allows(term)
        choices = ({factor, factor._replace(kind=_MIRROR.get(factor.kind, factor.kind))} for factor in term)
        return [own for own in sorted({tuple(sorted(each)) for each in product(*choices)}) if self.allows(own)]


FREE = Constraints()


def bounds_of(signs: Array, kept: Array | None = None) -> Array | None:
    """The lower and the upper bound of each weight. One that is not `kept` stays at zero."""
    if not signs.any() and (kept is None or kept.all()):
        return None
    is_open = np.array([signs <= 0, signs >= 0]) & (True if kept is None else kept)
    return np.where(is_open, [[-np.inf], [np.inf]], 0.0)
