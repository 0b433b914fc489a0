"""A quadratic with an L1 penalty or bounds: the inner problem of proximal Newton, and the whole of a lasso.

Cyclic coordinate descent, hastened by conjugate directions, finds the support. An active-set step is exact on it.
"""

from typing import NamedTuple

import numpy as np

from steepest.native import CONJUGATE_MOVES, Array, Kernel, QuadraticModel
from steepest.objective import Penalty

_PATH = Kernel("coordinate.path")
_MOST_FREE = 3100  # unknowns in a Newton step
ONCE = np.ones(1)


class Optima(NamedTuple):
    """A row for each penalty."""

    x: Array
    states: Array
    settled: bool  # whether each is as near as was asked


class Quadratic(NamedTuple):
    """A quadratic, plus a penalty. The `rows` are its Hessian's, and its state is its gradient.

    Or it is `factored`: its state is residuals, of which it is half the squared norm, and each unknown has a row of
    what it adds to them.
    """

    rows: Array
    penalty: Penalty
    squares: Array | None = None  # of each row, if it is factored
    rounded: Array | None = None  # the rows as float32, for the sweeps
    trusted: bool = False  # whether the answer may be that for those

    def path(
        self, x: Array, state: Array, factors: Array, enough: float, exact: bool = True, most: int | None = None
    ) -> Optima:
        """Under the penalty times each factor in turn, from `x` and its state, until over `most` are not zero."""
        (size, span), penalty, factored = self.rows.shape, self.penalty, self.squares is not None
        if not (size == len(x) == len(penalty.l2) and span == len(state)):
            raise TypeError("the unknowns do not match the quadratic")
        if not size + span:
            return Optima(np.empty((len(factors), 0)), np.empty((len(factors), 0)), True)
        free, diagonal = min(size, _MOST_FREE), self.squares if factored else self.rows.diagonal().copy()
        model = QuadraticModel(
            self.rows, self.rounded, self.trusted, size, span, factored, free, diagonal, penalty.l2, *penalty.corners
        )
        # Only the part of this that the support needs is ever touched.
        room = np.empty(2 * (free + 24) ** 2 + (CONJUGATE_MOVES + 9) * (size + span))
        out, most = np.empty((len(factors) + 1, size + span)), size if most is None else most
        done = int(_PATH(model, factors, len(factors), np.concatenate([x, state]), out, enough, exact, most, room))
        return Optima(out[: abs(done), :size], out[: abs(done), size:], done >= 0)
