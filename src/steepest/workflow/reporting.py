"""What a report needs to know of the training rows, which are gone by the time that it is written."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.data import Block, Source
from steepest.errors import require
from steepest.linear import LinearModel
from steepest.native import Array
from steepest.solvers import PATH_LIMIT
from steepest.workflow.cleaning import Cleaning
from steepest.workflow.explain import Features

MOST_COLUMNS = 8  # that get a profile
MOST_CLASSES = 6
MOST_LEVELS = 24
_ROWS = 1000
_ROWS_PER_LEVEL = 200
_EDGES = np.linspace(0.01, 0.99, 33)  # as shares of the rows


@dataclass(frozen=True, eq=False)
class EffectProfile:
    """How the raw prediction differs from its average along one number, or among one category's levels."""

    name: str
    column: str
    changes: Array  # (points or levels, outputs)
    points: Array | None = None  # quantiles of a number
    levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        places = len(self.levels if self.points is None else self.points)
        require(self.changes.ndim == 2 and len(self.changes) == places, "a column's profile has the wrong shape")


@dataclass(eq=False)
class Sketch:
    profiles: tuple[EffectProfile, ...] = ()  # of the strongest columns, where weights alone would not show them

    def __post_init__(self) -> None:
        # A sample of a narrow table, for pictures that train again. It is no field, so it is never saved.
        self.rows: Block | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": None}

    @staticmethod
    def of(train: Source[Block], cleaning: Cleaning, linear: LinearModel, features: Features) -> "Sketch":
        shares = features.typical_shares if len(linear.weights) <= MOST_CLASSES else {}
        inputs = len(cleaning.feature_names)
        teaches = inputs <= 2 or (linear.spec.descent is not None and linear.design.width <= PATH_LIMIT)
        if not (shares or teaches):
            return Sketch()
        rows, strongest = train.sample(_ROWS), sorted(shares, key=lambda name: -shares[name])[:MOST_COLUMNS]
        sketch = Sketch(tuple(_profiles(rows, cleaning, linear, strongest)))
        sketch.rows = rows if teaches else None
        return sketch


def matrix(rows: Block) -> Array:
    """The dense columns."""
    return np.array([rows.column(place) for place in range(rows.dense_width)], np.float64).T


def commonest(shares: Array) -> Array:
    """The codes of the levels that are worth showing, in their own order."""
    return np.sort(np.argsort(-shares, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(shares))])


def _profiles(rows: Block, cleaning: Cleaning, linear: LinearModel, columns: list[str]) -> Iterator[EffectProfile]:
    for place, feature in enumerate(cleaning.dense):
        if feature.column in columns and feature.role != "flag":
            points, changes = _along(rows, linear, place)
            if len(points) > 1:
                yield EffectProfile(feature.name, feature.column, changes, points)
    for place, (name, column, levels) in enumerate(cleaning.categories):
        if column in columns and len(linear.weights) == 1:
            codes, changes = _among(rows, linear, place)
            yield EffectProfile(name, column, changes, levels=tuple(levels[code] for code in codes))


def _along(rows: Block, linear: LinearModel, place: int) -> tuple[Array, Array]:
    """Accumulated local effects: each row moves only between the quantiles on either side of it.

    Moving every row over the whole range would ask about rows that cannot exist, where columns go together.
    """
    dense = [rows.column(at) for at in range(rows.dense_width)]
    values = np.asarray(dense[place], np.float64)
    edges = np.unique(np.sort(values)[(_EDGES * len(values)).astype(np.intp)])
    edges = edges if len(edges) > 1 else np.unique(values)
    if len(edges) < 2:
        return edges, edges
    bins = np.clip(np.searchsorted(edges, values), 1, len(edges) - 1)

    def at(moved: Array) -> Array:
        return linear.decision(replace(rows, dense=(*dense[:place], moved, *dense[place + 1 :])))

    counts, steps = np.bincount(bins), np.zeros((len(edges), len(linear.weights)))
    np.add.at(steps, bins, (at(edges[bins]) - at(edges[bins - 1])) / counts[bins, None])
    curve = steps.cumsum(axis=0)
    return edges, curve - [np.interp(values, edges, output).mean() for output in curve.T]


def _among(rows: Block, linear: LinearModel, place: int) -> tuple[Array, Array]:
    """The mean raw prediction of the same rows, had they all each level in turn."""
    counts = np.bincount(rows.codes[place] + 1)[1:]
    codes, few = commonest(counts), np.arange(0, len(rows), -(-len(rows) // _ROWS_PER_LEVEL))
    copies = rows.pick(np.tile(few, len(codes))).compact()
    varied = (*copies.codes[:place], np.repeat(codes, len(few)).astype(np.int32), *copies.codes[place + 1 :])
    means = linear.decision(replace(copies, codes=varied)).reshape(len(codes), len(few), 1).mean(axis=1)
    return codes, means - counts[codes] @ means / max(int(counts[codes].sum()), 1)
