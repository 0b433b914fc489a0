"""A model's terms by name, and each column's share of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Source
from steepest.linear import LinearModel
from steepest.native import Array
from steepest.objective import IDENTITY, Moments, passes
from steepest.tables.names import numbered
from steepest.workflow.cleaning import Cleaning
from steepest.workflow.improve import Improvement
from steepest.workflow.predictor import Predictor

_WEIGHT_CELLS = 1 << 22
_TYPICAL_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Features:
    """What each of a model's coefficients multiplies, in their order."""

    names: tuple[str, ...]
    columns: tuple[tuple[str, ...], ...]  # the table's columns that each is made of
    means: Array  # over the training rows, after the design's shift
    spreads: Array  # standard deviations
    # Each column's mean absolute share, for a model with curves or products, whose weights say little singly.
    typical_shares: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.means.shape == self.spreads.shape == (len(self.names),) == (len(self.columns),):
            raise ValueError("the features' names, columns and moments differ in number")

    @staticmethod
    def of(
        cleaning: Cleaning, improvement: Improvement | None, predictor: Predictor, rows: Source[Block]
    ) -> "Features":
        linear = predictor.linear
        names: Sequence[str] = cleaning.feature_names
        columns: Sequence[tuple[str, ...]] = [(column,) for column in cleaning.feature_columns]
        if improvement is not None and improvement.names:
            names, columns = improvement.names, improvement.columns
        elif (terms := linear.design.terms) is not None:
            dense = len(cleaning.dense)
            made = [tuple(dict.fromkeys(columns[factor.place][0] for factor in term)) for term in terms.terms]
            names, columns = [*terms.names(names), *names[dense:]], [*made, *columns[dense:]]
        moments = Moments.of(rows, linear.design)
        features = Features(tuple(numbered(list(names))), tuple(columns), moments.offsets, np.sqrt(moments.variances))
        if linear.design.terms is None or linear.status == "diverged":
            return features
        sizes = np.abs(shares(rows.sample(_TYPICAL_ROWS), predictor, features)[:, 1:]).mean(axis=0)
        typical = zip(features.by_column, np.nan_to_num(sizes).tolist(), strict=True)
        return replace(features, typical_shares=dict(typical))

    @cached_property
    def by_column(self) -> dict[str, list[int]]:
        """The features that each column has a part in."""
        places: dict[str, list[int]] = {}
        for place, columns in enumerate(self.columns):
            for column in columns:
                places.setdefault(column, []).append(place)
        return places

    @cached_property
    def _parts(self) -> Array:
        return np.array([1 / max(len(columns), 1) for columns in self.columns])

    @np.errstate(all="ignore")
    def influence(self, linear: LinearModel) -> Array:
        """How far a standard deviation of each feature moves the raw prediction, at most over the outputs."""
        return np.asarray(np.abs(linear.weights[:, 1:]).max(axis=0) * self.spreads)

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
        groups, step, shares = list(self.by_column.values()), max(1, _WEIGHT_CELLS // len(weights)), []
        for first in range(0, len(groups), step):
            split = np.zeros((len(groups[first : first + step]), len(weights)))
            for row, places in zip(split, groups[first:], strict=False):
                row[1:][places] = weights[1:][places] * self._parts[places]
            split[:, 0] = -split[:, 1:] @ self.means
            shares.append(passes.predict(block, linear.design, split))
        return np.hstack(shares)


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
        own *= _slopes(predictor, centre[0], own.sum(axis=1))[:, None]
    return np.column_stack([np.full(len(block), base), own])


def _slopes(predictor: Predictor, centre: float, moves: Array) -> Array:
    """What a unit of raw prediction is worth in the label's units, on the way from the centre to each row."""
    least = 1e-9 * (1 + abs(centre))
    moves = np.where(np.abs(moves) < least, least, moves)
    values = predictor.values(np.append(centre, centre + moves)[:, None])
    return np.asarray((values[1:] - values[0]) / moves)
