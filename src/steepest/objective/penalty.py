"""The penalty on a model's weights, and their bounds."""

from dataclasses import dataclass

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array, inner


@dataclass(frozen=True, eq=False)
class Penalty:
    """sum(l2 * w**2) / 2 + sum(l1 * |w|), with each weight between its bounds, which must include zero."""

    l2: Array
    l1: Array | None = None
    bounds: Array | None = None  # (2, weights): the lower ones, then the upper

    @staticmethod
    def none(count: int) -> "Penalty":
        return Penalty(np.zeros(count))

    @property
    def is_smooth(self) -> bool:
        return self.l1 is None and self.bounds is None

    @cached_property
    def shrinks(self) -> bool:
        return self.l1 is not None or bool(self.l2.any())

    @cached_property
    def corners(self) -> tuple[Array, Array, Array]:
        """Each weight's L1 strength, lower bound and upper bound."""
        lower, upper = np.full((2, len(self.l2)), [[-np.inf], [np.inf]]) if self.bounds is None else self.bounds
        return np.zeros(len(self.l2)) if self.l1 is None else self.l1, lower, upper

    def take(self, places: Array | slice) -> "Penalty":
        """That of some of the weights."""
        l1, bounds = (own if own is None else np.ascontiguousarray(own[..., places]) for own in (self.l1, self.bounds))
        return Penalty(self.l2[places], l1, bounds)

    def times(self, factor: float) -> "Penalty":
        return Penalty(factor * self.l2, None if self.l1 is None else factor * self.l1, self.bounds)

    def l1_value(self, x: Array) -> float:
        return 0.0 if self.l1 is None else inner(self.l1, np.abs(x))

    def value(self, x: Array) -> float:
        return inner(self.l2 * x, x) / 2 + self.l1_value(x)

    def clip(self, x: Array) -> Array:
        return x if self.bounds is None else x.clip(*self.bounds)

    def is_held(self, x: Array) -> Array:
        """Whether each weight is at a corner: at zero under an L1 penalty, or at a bound."""
        l1, lower, upper = self.corners
        held: Array = (x == 0) & (l1 > 0)
        return held if self.bounds is None else held | (x <= lower) | (x >= upper)

    def orthant(self, signs: Array) -> tuple[Array, Array]:
        """The lowest and highest value that each weight can reach on its side of zero before it meets a corner."""
        l1, lower, upper = self.corners
        sides = l1 * signs
        return np.where(sides > 0, 0.0, lower), np.where(sides < 0, 0.0, upper)

    def duality_gap(self, x: Array, gradient: Array, squares: float) -> float:
        """A bound on what is left to gain, given a mean squared error and its gradient. A free intercept has none."""
        l1, lower, upper = self.corners
        pulls = np.maximum(-gradient * (upper > 0), gradient * (lower < 0))
        is_open = (self.l2 > 0) | (l1 > 0)
        own, along = self.value(x), inner(gradient * is_open, x)
        # The dual point is the residuals, shrunk until no weight without a ridge is pulled past its L1 strength.
        share = 1 / max((pulls / (l1 + 1e-300))[is_open & (self.l2 == 0)].max(initial=0), 1)
        excess = np.maximum(share * pulls - l1, 0)[self.l2 > 0]
        return max(
            (1 - share) ** 2 * squares + own + share * along + inner(excess, excess / self.l2[self.l2 > 0]) / 2, 0
        )

    def urge(self, gradient: Array) -> Array:
        """How hard a gradient pulls each weight away from zero, as a multiple of the L1 strength that holds it."""
        l1, lower, upper = self.corners
        pull = np.abs(gradient) if self.bounds is None else np.maximum(-gradient * (upper > 0), gradient * (lower < 0))
        return np.asarray(pull / (l1 + 1e-300))

    def subgradient(self, x: Array, gradient: Array) -> Array:
        """The least one, given the gradient of the smooth part. A corner cancels as much of that as it can."""
        l1, lower, upper = self.corners
        rising, falling = gradient + np.where(x < 0, -l1, l1), gradient + np.where(x > 0, l1, -l1)
        return np.asarray(np.minimum(rising, 0) * (x < upper) + np.maximum(falling, 0) * (x > lower))
