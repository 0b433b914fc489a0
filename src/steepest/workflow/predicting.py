"""The columns that `steepest predict` writes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import Block
from steepest.errors import InputError
from steepest.native import Array
from steepest.options.declaration import INNER_SHARE, SHARE
from steepest.options.spelling import spelt
from steepest.tables.output import Cells
from steepest.workflow import explain
from steepest.workflow.cleaning import Part
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing import conformal


@dataclass(frozen=True)
class Predicting:
    """A model with what is asked of it. Bad wishes are refused here, before any row is read."""

    fitted: Fitted
    threshold: float | None = None
    level: float | None = None  # of prediction intervals
    explained: bool = False

    def __post_init__(self) -> None:
        classes = len(self.fitted.label.classes)
        if self.threshold is not None:
            SHARE.check(spelt("threshold"), self.threshold)
            if classes != 2:
                found = f"has {classes}" if classes else "predicts a number"
                raise InputError(f"{spelt('threshold')} is for a model with two classes, and this one {found}.")
        if self.level is not None:
            INNER_SHARE.check("level", self.level)
            if classes:
                raise InputError(f"{spelt('interval')} is for regression. A classifier gives probabilities instead.")

    @cached_property
    def names(self) -> list[str]:
        names = ["prediction", *(f"probability_{name}" for name in self.fitted.label.classes)]
        names += ["lower", "upper"] * (self.level is not None)
        if self.explained:
            names += ["base", *(f"share_{column}" for column in self.fitted.features.by_column)]
        return names

    def values(self, block: Block) -> Array:
        """A number for each row, or its class's code."""
        return self._values(self.fitted.predictor.raw(block))

    def _values(self, raw: Array) -> Array:
        if self.threshold is None:
            return self.fitted.predictor.values(raw)
        return np.asarray(self.fitted.predictor.probabilities(raw)[:, 1] >= self.threshold).view(np.uint8)

    def probabilities(self, block: Block) -> Array:
        return self.fitted.predictor.probabilities(self.fitted.predictor.raw(block))

    def bounds(self, block: Block) -> Array:
        assert self.fitted.conformal and self.level
        return conformal.bounds(block, self.fitted.predictor, self.fitted.conformal, self.level, self.fitted.searched)

    def shares(self, block: Block) -> Array:
        return explain.shares(block, self.fitted.predictor, self.fitted.features)

    def cells(self, part: Part) -> list[Cells]:
        """The kept columns, then one for each of `names`."""
        predictor, classes = self.fitted.predictor, self.fitted.label.classes
        raw = predictor.raw(part.block)
        values = self._values(raw)
        cells: list[Cells] = [*part.kept, pl.Series(classes).gather(values) if classes else values]
        if classes:
            cells += list(predictor.probabilities(raw).T)
        if self.level is not None:
            cells += list(self.bounds(part.block).T)
        if self.explained:
            cells += list(self.shares(part.block).T)
        return cells
