"""A table's rows as points: cleaned, and scaled so that no column counts for more because of its unit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.data import Block, MemorySource, Source
from steepest.errors import require
from steepest.native import Array
from steepest.objective import Moments
from steepest.text import capital
from steepest.unsupervised import components
from steepest.unsupervised.scaling import rescale
from steepest.workflow.cleaning import Cleaning, Prepared, Rows

VIEW_ROWS = 1200
SCALES = {
    "standard": "Numbers were scaled to a standard deviation of 1",
    "minmax": "Numbers were scaled to run from 0 to 1",
    "none": "Numbers were left in their own units",
}


@dataclass(frozen=True, eq=False)
class Space:
    """Where the rows came from, and how they become points."""

    table: str
    command: str
    rows: Rows
    warnings: tuple[str, ...]
    cleaning: Cleaning
    scale: str
    origins: Array  # a dense feature is its column less the origin, over the unit
    units: Array

    def __post_init__(self) -> None:
        fits = self.origins.shape == self.units.shape == (len(self.cleaning.dense),)
        require(fits and self.scale in SCALES and (self.units > 0).all(), "the scaling does not match the columns")

    @staticmethod
    def of(prepared: Prepared, table: str, command: str, scale: str) -> "Space":
        dense = prepared.cleaning.dense
        origins, units = np.zeros(len(dense)), np.ones(len(dense))
        if scale == "standard" and dense:
            moments = Moments.of(prepared.train)
            origins, units = moments.means[: len(dense)], moments.units[: len(dense)]
        elif scale == "minmax" and dense:
            origins, units = np.array([(each.low, each.high - each.low) for each in dense], np.float64).T
        # Scaled up, the flag of a rare gap would outweigh every real column.
        is_flag = np.array([each.role == "flag" for each in dense], bool)
        origins, units = np.where(is_flag, 0.0, origins), np.where(is_flag, 1.0, units)
        return Space(table, command, prepared.rows, prepared.warnings, prepared.cleaning, scale, origins, units)

    @property
    def names(self) -> list[str]:
        return self.cleaning.feature_names

    @property
    def sentence(self) -> str:
        others = len(self.names) > sum(each.role != "flag" for each in self.cleaning.dense)
        parts = [SCALES[self.scale]] * bool(self.cleaning.dense) + ["each level, word or gap counts as 0 or 1"] * others
        return capital("; ".join(parts)) + "."

    def scaled(self, block: Block) -> Block:
        return _scaled(block, self.origins, self.units)

    def points(self, rows: Source[Block]) -> Source[Block]:
        return rows.map(partial(_scaled, origins=self.origins, units=self.units)).keep()

    def in_own_units(self, points: Array) -> Array:
        values, dense = points.copy(), len(self.units)
        values[..., :dense] = points[..., :dense] * self.units + self.origins
        return values


def _scaled(block: Block, origins: Array, units: Array) -> Block:
    rule = np.array([origins, units, np.ones(len(units)), np.zeros(len(units))])
    block = block.compact()
    return replace(block, dense=rescale(block, rule)) if len(units) else block


class Projection(NamedTuple):
    """Some rows on their first two principal components, for a report. No saved model holds one."""

    points: Array  # (rows, 2)
    share: float  # of the variance that the two show
    groups: Array

    @staticmethod
    def of(rows: Block, found: components.Components, groups: Array | None = None) -> "Projection":
        points = np.zeros((len(rows), 2))
        points[:, : len(found.vectors)] = components.project(rows, found.moments.means, found.vectors[:2])
        return Projection(points, float(found.shares[:2].sum()), np.zeros(len(rows), int) if groups is None else groups)


def plane(points: Source[Block], seed: int) -> components.Components:
    """The first two principal components of a sample."""
    sample = MemorySource.of(points.sample(VIEW_ROWS, seed))
    features = points.shape.dense_width + points.shape.sparse_width
    return components.fit(sample, min(2, features), "truncated", seed)
