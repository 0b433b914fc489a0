"""Target leakage: columns that all but give the label away. They are often not known when a prediction is needed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.data import Block, Design, Source
from steepest.native import Array, Cholesky
from steepest.objective import passes
from steepest.options.declaration import spelt
from steepest.text import listed, shown
from steepest.workflow.cleaning.cleaning import Cleaning, Part

_ROWS = 2000  # enough to judge by
_MOST_SORTED = 500  # columns
_EXPLAINED = 0.95
_LEAST_ROWS = 30
_PLAIN_SUM, _WEIGHTED_SUM = 1e-2, 1e-6  # of the label's variance: the most that each may leave
_ROUNDING = 1e-12  # of the same: what the sums cannot tell from nothing
_ALIKE = 0.02  # how far the weights of a plain sum or mean may differ
_MOST_SUMMED = 200  # columns among which a sum is sought
Names = tuple[str, ...]


def leaking_columns(cleaning: Cleaning, parts: Source[Part], rows: int, time: str | None) -> tuple[Names, Names]:
    """Those that do so alone, the plainest first, and if none does, those that do as a sum.

    They are judged on evenly spaced training rows among so many. A series' `time` is always known.
    """

    def spaced(part: Part) -> Block:
        own = np.arange(-part.first_row % (stride := -(-rows // _ROWS)), len(part.sides), stride)
        return replace(part.block, csr=None).pick(own[part.sides[own] == 0]).compact()

    # A table's only column is there to predict the label.
    if cleaning.label is None or len(cleaning.used) < 2:
        return (), ()
    if len(sample := Block.stack(parts.gather(spaced))) < _LEAST_ROWS or not np.ptp(sample.y):
        return (), ()
    labels = sample.y.astype(np.float64)
    by_column = sample.dense if isinstance(sample.dense, tuple) else sample.dense.T
    dense = np.array(by_column, np.float64).reshape(-1, len(sample))
    if cleaning.label.task == "regression":
        shares = [*_correlations(dense, labels) ** 2, *(_between_levels(codes, labels) for codes in sample.codes)]
    else:
        # Sorting is dear, so only for the columns whose mean differs clearly between the classes.
        commonest = np.argsort(-np.bincount(sample.y), kind="stable")[:3]
        hints = np.max([np.abs(_correlations(dense, 1.0 * (labels == kind))) for kind in commonest], axis=0)
        clear = np.sort(hints)[-_MOST_SORTED:][:1].max(initial=0.2)
        shares = [_separation(own, labels) if hint >= clear else 0 for own, hint in zip(dense, hints, strict=True)]
        shares += [_separation(codes, labels) for codes in sample.codes]
    columns = [feature.column for feature in cleaning.dense] + [levels.column for levels in cleaning.categories]
    ranked = sorted(zip(columns, shares, strict=True), key=lambda pair: -pair[1])
    alone = tuple(dict.fromkeys(column for column, share in ranked if share >= _EXPLAINED and column != time))
    if (
        ranked
        and ranked[0][1] >= _EXPLAINED
        or cleaning.label.classes
        or not 2 <= len(dense) <= min(_MOST_SUMMED, len(sample) - _LEAST_ROWS // 2)
    ):
        return alone, ()
    return (), tuple(dict.fromkeys(columns[place] for place in _summed(dense, labels, len(cleaning.used))))


@np.errstate(all="ignore")
def _summed(dense: Array, labels: Array, columns: int) -> list[int]:
    """Those of so many columns whose sum, difference or mean is the label, or else a weighted sum of just a few."""
    rows = Block(len(labels), (*dense, labels))
    sums = passes.products_of(rows, Design(np.append(dense.mean(axis=1), labels.mean())))[1:, 1:]
    factor = Cholesky(sums[:-1, :-1])
    weights = factor.solve(sums[-1, :-1])
    freedom = len(labels) - len(dense) - 1
    left = max(1 - weights @ sums[-1, :-1] / sums[-1, -1], _ROUNDING)
    # A part counts if it explains far more than a column of noise would.
    parts = np.flatnonzero(weights**2 * sums.diagonal()[:-1] / sums[-1, -1] > _LEAST_ROWS * left / freedom)
    if len(parts) < 2 or not (left := left * len(labels) / freedom) <= _PLAIN_SUM:
        return []
    sizes = np.abs(weights[parts])
    is_plain = any(np.abs(sizes * count - 1).max() < _ALIKE for count in (1, len(parts)))
    return parts.tolist() if is_plain or (left <= _WEIGHTED_SUM and len(parts) < columns) else []


def warnings(columns: Sequence[str], summed: Sequence[str]) -> list[str]:
    if summed:
        return [
            f"The label is all but a sum of the columns {listed(summed, 8)}, so together they give it away. Leave out "
            f"with {spelt('ignore', ...)} those that will not be known when you predict."
        ]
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
