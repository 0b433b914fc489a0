"""How well scores put events above other rows: the ROC curve and its area, in bounded memory."""

import math
from dataclasses import dataclass

import numpy as np

from steepest.native import Array, inner

_COARSER = 8  # once scores must be pooled, fewer pools merge faster and cost the area about a millionth


@dataclass(frozen=True)
class Ranking:
    """The weight of events and of other rows at each distinct score.

    It is exact up to `limit` distinct scores. Past that, scores lose as few of their last bits as bring
    them well under the limit, which does not depend on how the rows were cut into parts.
    """

    keys: Array  # int64, rising with the score
    sums: Array  # (4, keys): the weights of other rows and of events, then their squared weights
    limit: int
    dropped_bits: int = 0

    @staticmethod
    def of(scores: Array, is_event: Array, weights: Array, squares: Array, limit: int) -> "Ranking":
        bits = (np.asarray(scores, np.float64) + 0.0).view(np.int64)
        keys = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
        order = np.argsort(keys)
        is_event, both = is_event.take(order), (weights.take(order), squares.take(order))
        return _pooled(
            keys.take(order), np.array([own * side for own in both for side in (~is_event, is_event)]), limit, 0
        )

    def __add__(self, other: "Ranking") -> "Ranking":
        dropped = max(self.dropped_bits, other.dropped_bits)
        keys = np.concatenate([part.keys >> (dropped - part.dropped_bits) for part in (self, other)])
        order = np.argsort(keys, kind="stable")
        sums = np.hstack([self.sums, other.sums]).take(order, axis=1)
        return _pooled(keys.take(order), sums, self.limit, dropped)

    def area(self) -> tuple[float, float]:
        """The area under the ROC curve and DeLong's variance of it. NaN without both kinds of row."""
        others, events = self.sums[:2].sum(axis=1)
        if not (others and events):
            return math.nan, math.nan
        others_below = (np.cumsum(self.sums[0]) - self.sums[0] / 2) / others
        events_above = 1 - (np.cumsum(self.sums[1]) - self.sums[1] / 2) / events
        area = min(float(inner(self.sums[1], others_below) / events), 1.0)
        variance = inner(self.sums[3], (others_below - area) ** 2) / events**2
        return area, float(variance + inner(self.sums[2], (events_above - area) ** 2) / others**2)

    def rarer_rows(self) -> float:
        """The effective number of rows on the side that has fewer."""
        totals = self.sums.sum(axis=1)
        return float((totals[:2] ** 2 / np.maximum(totals[2:], 1e-300)).min())

    def curve(self, points: int = 200) -> Array:
        """False and true positive rates from (0, 0) to (1, 1): (2, at most `points`)."""
        passed = np.cumsum(np.pad(self.sums[:2, ::-1], ((0, 0), (1, 0))), axis=1)
        if not passed[:, -1].all():
            return np.zeros((2, 0))
        rates: Array = passed / passed[:, -1:]
        if rates.shape[1] <= points:
            return rates
        return rates[:, np.unique(np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, points)))]


def _pooled(keys: Array, sums: Array, limit: int, dropped: int) -> Ranking:
    # Neighbours stay apart for as long as a bit in which they differ is left.
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    apart, room, more = np.count_nonzero(differences), limit // _COARSER, 0
    if apart >= (room if dropped else limit):
        more = min(int(np.partition(differences, -room)[-room]).bit_length(), 63)
    if more or apart < len(differences):
        is_first = np.append(True, differences >> np.uint64(more) > 0)
        pools = np.cumsum(is_first) - 1
        keys, sums = keys[is_first], np.array([np.bincount(pools, row) for row in sums])
    return Ranking(keys >> more, sums, limit, dropped + more)
