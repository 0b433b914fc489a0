"""Which rows of the sample validate, and which train."""

import numpy as np

from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design

FOLDS = 5
ENOUGH_TO_VALIDATE = 3000  # rows; past them, more folds add cost and little certainty
_DEALT_TWICE = 300  # rows; on fewer, much depends on which of them share a fold
_MOST_CELLS = 4_000_000  # in all folds together, which matters on wide tables
_FEWEST_GROUPS = 50

Split = tuple[Array, Array]  # a fold's training rows and validation rows


def make(block: Block, split: str, keys: Array, stratify: bool, seed: int) -> tuple[Array, list[Split]]:
    """Each row's group, and the folds. `keys` are the rows' groups or times, if the split is by those."""
    labels, random = np.asarray(block.labels), np.random.default_rng(seed)
    if split == "time":
        return np.arange(len(block)), _by_time(keys)
    groups = keys if split == "group" else _copies(block, labels, random)
    deals = 2 if len(block) < _DEALT_TWICE and block.dense_width < len(block) else 1
    folds = [fold for _ in range(deals) for fold in _by_group(groups, labels if stratify else None, random)]
    return groups, folds[: max(2, _MOST_CELLS // (len(block) * max(block.dense_width, 1)))]


def _copies(block: Block, labels: Array, random: np.random.Generator) -> Array:
    """A group for each row, shared by rows that are copies: a fold must not be judged on what it trained on.

    Rows that agree by chance, as they must where columns have few values, are no copies. They show
    themselves by their differing labels, or by how few distinct rows there are.
    """
    design = Design.unshifted(block.dense_width, block.scattered_width)
    mix = random.uniform(1, 2, (1, design.width))
    if design.dense:
        mix[0, 1 : 1 + design.dense] /= np.maximum(np.abs(passes.extremes(block, design)).max(axis=0), 1e-300)
    _, first, groups = np.unique(passes.predict(block, design, mix), return_index=True, return_inverse=True)
    groups, repeats = groups.ravel(), len(block) - len(first)
    agreeing = np.count_nonzero(labels == labels[first][groups]) - len(first)
    if len(first) >= _FEWEST_GROUPS and agreeing >= 0.9 * repeats:
        return groups
    # Where many rows repeat, their copies still stay together if the label is too varied to match by chance.
    if len(np.unique(labels)) >= _FEWEST_GROUPS:
        return np.unique(np.column_stack([groups, labels]), axis=0, return_inverse=True)[1].ravel()
    return np.arange(len(block))


def _by_group(groups: Array, classes: Array | None, random: np.random.Generator) -> list[Split]:
    """Groups stay whole, and classes are dealt evenly."""
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    order = random.permutation(len(first))
    if classes is not None:
        order = order[np.argsort(classes[first[order]], kind="stable")]
    place = (np.argsort(order) % FOLDS)[groups]
    return _enough([(np.flatnonzero(place != fold), np.flatnonzero(place == fold)) for fold in range(FOLDS)])


def _by_time(times: Array) -> list[Split]:
    """Each fold validates on a late stretch and trains on all that came before it, the latest first."""
    cuts = [np.inf, *np.quantile(times, [0.85, 0.7, 0.55], method="lower")]
    return _enough(
        [
            (np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < stop)))
            for stop, start in zip(cuts, cuts[1:], strict=False)
        ]
    )


def _enough(folds: list[Split]) -> list[Split]:
    folds = [(train, valid) for train, valid in folds if len(train) > 1 and len(valid)]
    validated = np.cumsum([len(valid) for _, valid in folds])
    return folds[: 1 + int(np.searchsorted(validated, ENOUGH_TO_VALIDATE))]
