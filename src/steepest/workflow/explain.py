"""Explaining a model: its terms by name, and each column's share of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Source
from steepest.errors import require
from steepest.linear import LinearModel
from steepest.native import Array
from steepest.objective import IDENTITY, Moments, passes
from steepest.tables.names import numbered
from steepest.workflow.cleaning import Cleaning
from steepest.workflow.improve import Improvement
from steepest.workflow.predictor import Predictor

_CELLS_AT_ONCE = 1 << 18
_FEW_COLUMNS = 100  # for which one pass, with every weight once for each column, is quickest


@dataclass(frozen=True, eq=False)
class Features:
    """What each of a model's coefficients multiplies, in their order."""

    names: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]  # the table's columns that each is made of
    means: Array  # over the training rows, after the design's shift
    spreads: Array  # standard deviations

    def __post_init__(self) -> None:
        if not self.means.shape == self.spreads.shape == (len(self.names),) == (len(self.columns),):
            raise ValueError("the features' names, columns and moments differ in number")
        require(len(set(self.names)) == len(self.names), "two terms have one name")

    @staticmethod
    def of(cleaning: Cleaning, improvement: Improvement | None, linear: LinearModel, rows: Source[Block]) -> "Features":
        names: Sequence[str] = cleaning.feature_names
        columns: Sequence[tuple[str, ...]] = [(column,) for column in cleaning.feature_columns]
        if improvement is not None and improvement.names:
            names, columns = improvement.names, improvement.columns
        elif (terms := linear.design.terms) is not None:
            dense = len(cleaning.dense)
            made = [tuple(dict.fromkeys(columns[factor.place][0] for factor in term)) for term in terms.terms]
            names, columns = [*terms.names(names), *names[dense:]], [*made, *columns[dense:]]
        moments = Moments.of(rows, linear.design)
        return Features(tuple(numbered(list(names))), tuple(columns), moments.offsets, np.sqrt(moments.variances))

    @cached_property
    def by_column(self) -> dict[str, list[int]]:
        """The features that each column has a part in."""
        places: dict[str, list[int]] = {}
        for place, columns in enumerate(self.columns):
            for column in columns:
                places.setdefault(column, []).append(place)
        return places

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """The same in a row, and the number of each one's column."""
        groups = self.by_column.values()
        return np.fromiter(chain(*groups), np.intp), np.repeat(np.arange(len(groups)), list(map(len, groups)))

    @cached_property
    def _parts(self) -> Array:
        return np.array([1 / max(len(columns), 1) for columns in self.columns])

    @np.errstate(all="ignore")
    def influence(self, linear: LinearModel, places: Array | slice = slice(None)) -> Array:
        """How far a standard deviation of each feature moves the raw prediction, at most over the outputs.

        The model may have only the features at some `places`.
        """
        return np.asarray(np.abs(linear.weights[:, 1:]).max(axis=0) * self.spreads[places])

    def variances(self, linear: LinearModel) -> dict[str, float]:
        """About that of each column's part of the raw prediction, from the weights alone."""
        weights, (places, owners) = linear.weights[:, 1:], self._pairs
        with np.errstate(all="ignore"):
            moves = np.square((weights - weights.mean(axis=0) * (len(weights) > 1)) * self.spreads).sum(axis=0)
        sizes = np.bincount(owners, np.nan_to_num(moves * self._parts)[places], len(self.by_column))
        return dict(zip(self.by_column, sizes.tolist(), strict=True))

    def strongest(self, linear: LinearModel, most: int) -> Array:
        """The places of the features with the most influence, the strongest first."""
        return np.argsort(-self.influence(linear), kind="stable")[:most]

    def centre(self, linear: LinearModel) -> Array:
        """The mean raw prediction over the training rows, for each output."""
        return np.asarray(linear.weights[:, 0] + linear.weights[:, 1:] @ self.means)

    def raw_shares(self, block: Block, linear: LinearModel, weights: Array) -> Array:
        """Each column's part of `weights` times the features, less its mean: (rows, columns).

        A term that is made of several columns is shared evenly among them.
        """
        (places, owners), design = self._pairs, linear.design
        parts, count = (weights[1:] * self._parts)[places], len(self.by_column)
        bases = -np.bincount(owners, parts * self.means[places], count)
        if count <= _FEW_COLUMNS:
            split = np.zeros((count, len(weights)))
            split[:, 0], split[owners, 1 + places] = bases, parts
            return passes.predict(block, design, split)
        found = np.tile(bases, (len(block), 1))
        dense = np.flatnonzero(places < design.dense)
        columns, starts = np.unique(owners[dense], return_index=True)
        step = max(16, _CELLS_AT_ONCE // (1 + len(dense)))
        for first in range(0, len(block) if len(dense) else 0, step):
            values = passes.expand(block.pick(np.arange(first, min(first + step, len(block)))), design)
            found[first : first + step, columns] += np.add.reduceat(values[:, places[dense]] * parts[dense], starts, 1)
        if design.sparse:  # each of these features has one column
            rows, features, values = passes.sparse_entries(block)
            column_of = np.zeros(len(self.names), np.intp)
            column_of[places] = owners
            np.add.at(found, (rows, column_of[design.dense + features]), values * weights[1 + design.dense + features])
        return found


def shares(block: Block, predictor: Predictor, features: Features) -> Array:
    """A base and then each column's share, which add up to the row's prediction: (rows, 1 + columns).

    For two classes they add up to the log odds of the positive one, and for more to the predicted
    class's score less the mean score.
    """
    linear, centre = predictor.linear, features.centre(predictor.linear)
    if linear.spec.classes > 2:
        found, predicted = np.empty((len(block), 1 + len(features.by_column))), linear.predict(block)
        for code in np.unique(predicted):
            rows, weights = predicted == code, linear.weights[code] - linear.weights.mean(axis=0)
            found[rows, 0] = centre[code] - centre.mean()
            found[rows, 1:] = features.raw_shares(block.pick(rows), linear, weights)
        return np.asarray(found * predictor.inverse_temperature)
    own = features.raw_shares(block, linear, linear.weights[0])
    if linear.spec.classes:
        base = np.full(len(block), centre[0] - linear.spec.loss.threshold)
        return np.asarray(np.column_stack([base, own]) * predictor.inverse_temperature)
    base = predictor.values(centre[None])[0]
    if predictor.transform or linear.spec.loss.link is not IDENTITY:
        own *= _slopes(predictor, centre[0], own.sum(axis=1), predictor.raw(block)[:, 0])[:, None]
    return np.column_stack([np.full(len(block), base), own])


def _slopes(predictor: Predictor, centre: float, moves: Array, raw: Array) -> Array:
    """What a unit of raw prediction is worth in the label's units, on the way from the centre to each row."""
    least = 1e-9 * (1 + abs(centre))
    moves, raw = np.where(np.abs(moves) < least, [[least], [centre + least]], [moves, raw])
    values = predictor.values(np.append(centre, raw)[:, None])
    return np.asarray((values[1:] - values[0]) / moves)


def matrix(rows: Block) -> Array:
    """A copy of the dense columns."""
    if not isinstance(rows.dense, tuple):
        return np.array(rows.own(rows.dense), np.float64)
    return np.array([rows.column(place) for place in range(rows.dense_width)], np.float64).T
