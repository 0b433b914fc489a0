"""Labels and levels: their codes, their totals, and what each class weighs."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from steepest.data.block import Block
from steepest.data.source import Source
from steepest.native import Array


def codes_of(values: Iterable[Any], known: Iterable[Any] | dict[Any, int]) -> Array:
    """Each value's place among the known ones, which a dict may give already. One that is not known gets -1."""
    places = known if isinstance(known, dict) else {value: place for place, value in enumerate(known)}
    return np.array([places.get(value, -1) for value in values], np.int32)


def label_totals(rows: Source[Block], classes: int = 0, event: int = -1) -> Array:
    """The weight of each of the `classes`, or of the one that is the `event`; or else each target's weighted sum."""

    def totals(block: Block) -> Array:
        labels, weights = block.y, None if block.weights is None else block.row_weights
        if classes:
            return np.bincount(labels.astype(np.intp, copy=False).ravel(), weights, classes).astype(np.float64)
        labels = labels if event < 0 else labels == event
        if weights is None:
            return np.array(labels.sum(axis=0, dtype=np.float64), ndmin=1)
        return np.array(np.einsum("i,i...->...", weights, labels, dtype=np.float64), ndmin=1)

    return rows.reduce(totals)


def label_range(rows: Source[Block]) -> tuple[float, float]:
    ends = np.concatenate(rows.gather(lambda block: [block.y.min(), block.y.max()] if len(block) else [])).astype(float)
    return float(ends.min(initial=np.inf)), float(ends.max(initial=-np.inf))


def balanced_weights(totals: Array) -> Array:
    """The class weights that give every class with rows the same total, and keep the sum of them all."""
    share = totals.sum() / np.count_nonzero(totals)
    return np.asarray(share / np.where(totals > 0, totals, share))


def weigh_classes(rows: Source[Block], weights: Sequence[float] | Array) -> Source[Block]:
    weighted = rows.map(lambda block: block.weighted(np.take(weights, cast(Array, block.labels))))
    return weighted.keep() if len(weights) else rows
