"""Target leakage: columns that all but give the label away. They are often not known when a prediction is needed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.data import Block, Source
from steepest.native import Array
from steepest.options.declaration import spelt
from steepest.text import listed, shown
from steepest.workflow.cleaning.cleaning import Cleaning, Part

_ROWS = 2000  # enough to judge by
_EXPLAINED = 0.95
_LEAST_ROWS = 30


def leaking_columns(cleaning: Cleaning, parts: Source[Part], rows: int) -> tuple[str, ...]:
    """Such columns, the plainest first, judged on evenly spaced training rows among so many."""

    def spaced(part: Part) -> Block:
        own = np.arange(-part.first_row % (stride := -(-rows // _ROWS)), len(part.sides), stride)
        return replace(part.block, csr=None).pick(own[part.sides[own] == 0]).compact()

    # A table's only column is there to predict the label.
    if cleaning.label is None or len(cleaning.used) < 2:
        return ()
    if len(sample := Block.stack(parts.gather(spaced))) < _LEAST_ROWS or not np.ptp(sample.y):
        return ()
    labels = sample.y.astype(np.float64)
    dense = np.array(sample.dense, np.float64).reshape(-1, len(sample))
    if cleaning.label.task == "regression":
        shares = [*_correlations(dense, labels) ** 2, *(_between_levels(codes, labels) for codes in sample.codes)]
    else:
        # Sorting is dear, so only for the columns whose mean differs clearly between the classes.
        commonest = np.argsort(-np.bincount(sample.y), kind="stable")[:3]
        hints = np.max([np.abs(_correlations(dense, 1.0 * (labels == kind))) for kind in commonest], axis=0)
        shares = [_separation(values, labels) if hint > 0.2 else 0 for values, hint in zip(dense, hints, strict=True)]
        shares += [_separation(codes, labels) for codes in sample.codes]
    columns = [feature.column for feature in cleaning.dense] + [levels.column for levels in cleaning.categories]
    ranked = sorted(zip(columns, shares, strict=True), key=lambda pair: -pair[1])
    return tuple(dict.fromkeys(column for column, share in ranked if share >= _EXPLAINED))


def warnings(columns: Sequence[str]) -> list[str]:
    if len(columns) > 1:
        return [
            f"Each of the columns {listed(columns, 5)} all but gives the label away. Leave out with "
            f"{spelt('ignore', ...)} those that will not be known when you predict."
        ]
    return [
        f"Column {shown(column)} all but gives the label away. If it will not be known when you predict, "
        f"leave it out with {spelt('ignore', ...)}."
        for column in columns
    ]


def _correlations(columns: Array, labels: Array) -> Array:
    with np.errstate(all="ignore"):
        columns, labels = columns - columns.mean(axis=1, keepdims=True), labels - labels.mean()
        spreads = np.sqrt(np.einsum("ij,ij->i", columns, columns) * (labels @ labels))
        return np.asarray(np.nan_to_num(np.einsum("ij,j->i", columns, labels) / spreads))


def _between_levels(codes: Array, labels: Array) -> float:
    """The share of the label's variance that its levels' means explain, allowing for their number."""
    labels = (labels - labels.mean()) / np.ptp(labels)
    counts, sums = np.bincount(codes + 1), np.bincount(codes + 1, labels)
    total = labels @ labels
    left, freedom = total - (sums**2 / np.maximum(counts, 1)).sum(), len(labels) - np.count_nonzero(counts)
    return float(1 - left / freedom / (total / (len(labels) - 1))) if freedom >= _LEAST_ROWS // 2 else 0.0


def _separation(values: Array, labels: Array) -> float:
    """1 less how often neighbours by value differ in class, as a share of how often they would by chance."""
    mixed = np.arange(len(values)) * 2654435761 % 2**32  # equal values must not stay in the file's order
    order = np.argsort(mixed)
    in_order = labels[order[np.argsort(values[order], kind="stable")]]
    counts = np.bincount(labels.astype(np.int64))
    by_chance = len(labels) - (counts**2).sum() / len(labels)
    changes = np.count_nonzero(np.diff(in_order)) - (np.count_nonzero(counts) - 1)
    return float(1 - changes / by_chance) if by_chance >= _LEAST_ROWS / 3 else 0.0
