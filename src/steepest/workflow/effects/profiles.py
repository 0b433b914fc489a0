"""What a model keeps of its effects, on the scale of its raw predictions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steepest.data import Block
from steepest.errors import require
from steepest.native import Array

MOST_CLASSES = 6  # that one picture shows
GAP_LEVELS = ("a value", "a gap")
MOST_LEVELS = 24


@dataclass(frozen=True, eq=False)
class EffectProfile:
    """How the raw prediction differs from its average along one number, or among one category's levels."""

    name: str
    column: str
    changes: Array  # (points or levels, outputs); for a pair, the first one's places change slowest
    points: Array | None = None  # quantiles of a number
    levels: tuple[str, ...] = ()
    errors: Array | None = None  # the changes' standard errors
    partner: "Partner | None" = None  # if it is the joint effect of two

    def __post_init__(self) -> None:
        places = len(self.levels if self.points is None else self.points) * (self.partner.size if self.partner else 1)
        fits = self.errors is None or self.errors.shape == self.changes.shape
        require(
            self.changes.ndim == 2 and len(self.changes) == places > 0 and fits,
            "a column's profile has the wrong shape",
        )


@dataclass(frozen=True, eq=False)
class Partner:
    """The second of two columns that interact, at a few of its values."""

    name: str
    column: str
    points: Array | None = None
    levels: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.levels if self.points is None else self.points)


@dataclass(eq=False)
class Sketch:
    profiles: tuple[EffectProfile, ...] = ()  # of the strongest columns, and then of the strongest pairs
    importances: dict[str, float] = field(default_factory=dict)  # of those columns that have any
    twins: tuple[tuple[str, ...], ...] = ()  # columns that nearly repeat one another. The first stands for all

    def __post_init__(self) -> None:
        # A sample of a narrow table, for pictures that train again. It is no field, so it is never saved.
        self.rows: Block | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": None}


def commonest(shares: Array, most: int = MOST_LEVELS) -> Array:
    """The codes of the levels that are worth showing, in their own order."""
    return np.sort(np.argsort(-shares, kind="stable")[: min(most, np.count_nonzero(shares))])
