"""Online steps at the automatic rate: averaged SGD on columns that are standardised by running moments.

Each step is at most Polyak's, so no row can overshoot, and the rate falls as one over the root of the rows seen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest.data import Block, Design, Source
from steepest.native import Array, Kernel, OnlineState, Stream, kernel
from steepest.objective import Loss, Penalty, RowView, streams
from steepest.solvers.result import TINY

_FOLLOW = kernel("online.follow")
_PER_TERM = ("means", "variances", "streaks", "dense", "average")  # which the loop holds in whole vectors


class AdaptiveDescent(NamedTuple):
    """Everything that the steps need in order to go on exactly where they stopped. See `OnlineState`."""

    counters: Array
    means: Array
    variances: Array
    streaks: Array
    intercepts: Array
    dense: Array
    average: Array
    sparse: Array
    largest: Array
    appearances: Array

    @staticmethod
    def at(design: Design, weights: Array, moments: Array, rows: int, weight: float, scale: float) -> "AdaptiveDescent":
        """Going on from a fit to this many rows, whose shifted features had these means and variances."""
        terms, dense = design.dense, slice(1, 1 + design.dense)
        centres = design.shift * bool(rows) + moments[0, dense]
        # As if each sparse column held one value or zero.
        means, squares = np.abs(moments[0, 1 + terms :]), (moments[1] + moments[0] ** 2)[1 + terms :]
        largest = np.minimum(squares / np.maximum(means, TINY), np.sqrt(squares * rows))
        return AdaptiveDescent(
            np.array([rows, weight, 0, 0, scale], np.float64), centres, moments[1, dense], np.zeros(terms),
            np.tile(design.moved(weights, centres)[:, 0], 2), weights[:, dense], weights[:, dense],
            weights[:, 1 + terms :], largest, rows * squares / np.maximum(largest**2, TINY),
        )  # fmt: skip

    def widened(self, grown: Callable[[Array], Array]) -> "AdaptiveDescent":
        return self._replace(
            sparse=grown(self.sparse), largest=grown(self.largest), appearances=grown(self.appearances)
        )


@dataclass(frozen=True, eq=False)
class AdaptiveRule:
    """Steps, which the row loop takes on a state in its own layout. Its methods are those of `PlainRule`."""

    design: Design
    loss: Loss
    penalty: Penalty  # for rows of a total weight of one
    intercept: bool
    summed: bool  # whether the penalty is set against the sum of the losses
    per_row: bool  # whether each row then brings it anew

    def loop(self, rows: Stream, record: OnlineState) -> Kernel:
        return _FOLLOW

    def record(self, state: AdaptiveDescent) -> OnlineState:
        terms, loss, padded = self.design.dense, self.loss, streams.padded(self.design.dense)
        penalties = np.zeros((2, padded + 1))
        for own, values in zip(penalties, (self.penalty.l2, self.penalty.corners[0]), strict=True):
            own[:terms], own[-1] = values[1 : 1 + terms], values[-1]
        parts: Any = {name: np.array(part, order="C") for name, part in state._asdict().items()}
        for name in _PER_TERM:
            parts[name] = np.concatenate([own := parts[name], np.zeros((*own.shape[:-1], padded - terms))], axis=-1)
        traits = loss.degree > 0, loss.has_log_link, loss.has_scale
        flags = float(self.intercept), *traits, bool(penalties.any()), self.summed, self.per_row
        return OnlineState(*flags, penalties[0], penalties[1], **parts)

    def state(self, record: OnlineState, before: AdaptiveDescent) -> AdaptiveDescent:
        sizes = {name: own.shape[-1] for name, own in before._asdict().items()}
        return AdaptiveDescent(*(getattr(record, name)[..., :size].copy() for name, size in sizes.items()))

    def weights(self, state: AdaptiveDescent) -> tuple[Array, Array]:
        return state.means, np.hstack([state.intercepts[len(state.dense) :, None], state.average, state.sparse])

    def dense_part(self, record: OnlineState, row: Array) -> Any:
        part: Array = record.average[:, : len(row)].dot(row - record.means[: len(row)])
        return part + record.intercepts[len(part) :]

    def learn(self, state: AdaptiveDescent, rows: Source[Block]) -> tuple[AdaptiveDescent, float]:
        state, summed = rows.scan(self._through, (state, 0.0))
        return state, summed / rows.shape.weight

    def _through(self, carried: tuple[AdaptiveDescent, float], block: Block) -> tuple[AdaptiveDescent, float]:
        record, summed = self.record(carried[0]), carried[1]
        for rows, part, _held in streams.feeds(block, RowView(self.design), self.loss, 1, None):
            summed += _FOLLOW(rows, part, record)
        return self.state(record, carried[0]), summed
