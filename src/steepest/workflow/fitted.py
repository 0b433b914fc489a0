"""Everything that the five steps leave behind, which a model file of kind "table" holds, and what it predicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import Block, Independence, Source
from steepest.errors import InputError, require
from steepest.linear import (
    LinearModel,
    Scatter,
    Summary,
    against_commonest,
    as_trained,
    diagnosis,
    summarise,
    why_no_inference,
)
from steepest.native import Array
from steepest.options.declaration import INNER_SHARE, SHARE, spelt
from steepest.tables.output import Cells
from steepest.text import listed
from steepest.workflow import explain
from steepest.workflow.cleaning import Cleaned, Cleaning, Label, Part, Rows
from steepest.workflow.cleaning.rules import Number
from steepest.workflow.effects import Sketch
from steepest.workflow.explain import Features
from steepest.workflow.improve import Improvement
from steepest.workflow.predictor import Predictor
from steepest.workflow.self_train import SelfTraining
from steepest.workflow.testing import Assessment, Baseline, ConformalInterval, Scores, Verdict, judge


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, and what became of them."""

    table: str
    command: str  # that does the same again
    rows: Rows
    independence: Independence
    task_reason: str  # why regression or classification
    warnings: tuple[str, ...]
    only_classes: bool = False  # whether the user chose them, so that others are no fault
    test_table: str | None = None  # if the held-out rows came from one

    def tested_on(self, new: Cleaned) -> "Origin":
        """With another table's rows as the held-out ones."""
        own = self.rows
        aside = Counter(own.set_aside) + Counter(new.rows.set_aside)
        rows = Rows(own.read + new.rows.read, own.train, new.rows.test, dict(aside))
        warnings = (*self.warnings, *(f"In the test table: {sentence}" for sentence in new.warnings))
        return replace(self, rows=rows, test_table=new.table.name, warnings=warnings)


@dataclass(frozen=True)
class Update:
    """One round of learning from new rows."""

    table: str
    rows: Rows  # those that it learned from count as `test`
    before: Scores  # on those rows, before it learned from them
    exact: bool
    online: bool = True  # if not exact: whether by online steps, for want of a stand-in for the earlier rows


@dataclass(frozen=True, eq=False)
class Fitted:
    origin: Origin
    cleaning: Cleaning
    predictor: Predictor
    features: Features
    sketch: Sketch
    assessment: Assessment
    baseline: Baseline
    conformal: ConformalInterval | None  # for regression
    improvement: Improvement | None  # None if the step was skipped
    alpha_searched: bool  # by cross-validation, outside the improve step
    class_weights: tuple[float, ...] = ()
    self_training: SelfTraining | None = None
    refitted: bool = False  # trained again on every row, after the assessment
    updates: tuple[Update, ...] = ()
    scatter: Scatter | None = None  # for standard errors, where classic ones would mislead
    latest: Baseline | None = None  # for a series, that of its latest rows

    def __post_init__(self) -> None:
        label, linear, design = self.cleaning.label, self.predictor.linear, self.predictor.linear.design
        dense, features = len(self.cleaning.dense), len(self.cleaning.feature_names)
        require(label and len(label.classes) == linear.spec.classes, "the label's classes are not the model's")
        require(len(linear.weights) == linear.spec.outputs, "the model has the wrong number of outputs")
        fits = design.sparse == features - dense and (design.terms is not None or design.dense == dense)
        require(fits and len(self.features.names) == design.width - 1, "the weights do not match the columns")
        require(self.label.classes or self.conformal, "it has no errors for intervals")
        named = {column for columns in self.features.columns for column in columns}
        require(named <= set(self.cleaning.feature_columns), "a term is made of a column that is not read")
        needed = design.terms.inputs if design.terms else (0, 0)
        require(needed[0] <= dense and needed[1] <= len(self.cleaning.levels), "a term has a column too many")
        trends = self.predictor.transform.trends if self.predictor.transform else ()
        require(all(0 <= place < dense for place, *_ in trends), "a trend has no column")
        if self.conformal:
            self.conformal.check(dense, list(map(len, self.cleaning.levels)))
        drawn = {name for own in self.sketch.profiles for name in (own.column, (own.partner or own).column)}
        require(drawn.union(*self.sketch.twins) <= named, "an effect is of a column that is not read")
        require(all(own.changes.shape[1] == len(linear.weights) for own in self.sketch.profiles), "an effect is amiss")
        seen = self.origin.rows.read + sum(update.rows.read for update in self.updates)
        require(0 < linear.rows <= seen, "it has learned from more rows than were read")
        for own in filter(None, (self.baseline, self.latest)):
            require(len(getattr(own, "shares", ())) == linear.spec.classes, "its baseline does not fit its classes")
        require(not self.scatter or self.scatter.fits(design.width), "the clusters' scores are amiss")

    @property
    def label(self) -> Label:
        assert self.cleaning.label
        return self.cleaning.label

    @property
    def linear(self) -> LinearModel:
        return self.predictor.linear

    @property
    def searched(self) -> bool:
        """Whether the labels had a part in choosing the model's form."""
        return self.improvement is not None and self.improvement.changed

    @property
    def verdict(self) -> Verdict:
        return judge(self.assessment, self.baseline, self.linear, self.improvement is not None)

    @property
    def diagnosis(self) -> str:
        return diagnosis(self.linear, self.features.names, self.label.classes)

    @property
    def collinear(self) -> list[list[str]]:
        """Groups of terms whose weights the rows cannot tell apart."""
        linear, names, _ = against_commonest(self.linear, self.features.names, self.cleaning.levels)
        # Where levels could not be set against one another, they are collinear by their nature.
        last = linear.design.dense if linear is self.linear else linear.design.width
        return [[names[place] for place in group] for group in linear.collinear if min(group) < last]

    @property
    def why_no_inference(self) -> str | None:
        """Why standard errors and p-values would not be honest, if they would not."""
        plain = spelt("improve", False) + f" {spelt('alpha', 0)}" * (self.linear.spec.model not in ("linear", "ridge"))
        if self.searched:
            return f"the improve step chose the model from the same rows; fit with {plain} to get them"
        if self.self_training and self.self_training.kept:
            return "some of the labels were the model's own guesses"
        if self.class_weights:
            return f"{spelt('class_weight')} changes what the rows stand for"
        if self.linear.spec.alpha and self.linear.spec.loss.likelihood:
            return f"a penalty biases the weights; fit with {spelt('alpha', 0)} to get them"
        if self.scatter and self.scatter.clusters and self.updates:
            return "they allow for rows that are not independent, which takes one fit to all the rows"
        return why_no_inference(self.linear)

    def summary(self, level: float = 0.95, rows: Source[Block] | None = None, counts: bool | None = None) -> Summary:
        """With the training rows, the errors are robust, as clustered ones always are. `counts` overrules the fit's."""
        if (reason := self.why_no_inference) is not None:
            raise InputError(f"No standard errors or p-values: {reason}.")
        independence, scatter = self.origin.independence, self.scatter
        counts = independence.counts if counts is None else counts
        rows = rows and as_trained(self.linear, rows, counts)
        if not (scatter and scatter.clusters) and (rows or counts != independence.counts):
            scatter = Scatter.of_rows(self.linear, rows, counts) if rows else None
        found = summarise(
            self.linear, self.features.names, self.cleaning.levels, level, scatter, counts, str(independence)
        )
        filled = [
            rule.name
            for rule in self.cleaning.used
            if isinstance(rule, Number) and rule.gap_share and rule.low < rule.high
        ]
        gaps = f" Gaps in {listed(filled, 6)} were filled with the mean and flagged, so no row was dropped for them."
        return replace(found, note=found.note + gaps * bool(filled))

    @cached_property
    def coded(self) -> tuple[Sequence[str], Array, Array]:
        """The terms as every table of weights lists them, their weights with the intercept first, and their influence.

        Where there are standard errors, levels are measured against their category's commonest.
        """
        categories = () if self.why_no_inference else self.cleaning.levels
        linear, names, places = against_commonest(self.linear, self.features.names, categories)
        return names, linear.in_data_units, self.features.influence(linear, places[1:] - 1)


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

    def values(self, raw: Array) -> Array:
        """A number for each row, or its class's code."""
        if self.threshold is None:
            return self.fitted.predictor.values(raw)
        return np.asarray(self.fitted.predictor.probabilities(raw)[:, 1] >= self.threshold).view(np.uint8)

    def bounds(self, block: Block) -> Array:
        assert self.fitted.conformal and self.level
        return self.fitted.conformal.bounds(
            block, self.fitted.predictor, self.level, self.fitted.searched, self.fitted.origin.independence
        )

    def cells(self, part: Part) -> list[Cells]:
        """The kept columns, then one for each of `names`."""
        predictor, classes = self.fitted.predictor, self.fitted.label.classes
        raw = predictor.raw(part.block)
        values = self.values(raw)
        cells: list[Cells] = [*part.kept, pl.Series(classes).gather(values) if classes else values]
        if classes:
            cells += list(predictor.probabilities(raw).T)
        if self.level is not None:
            cells += list(self.bounds(part.block).T)
        if self.explained:
            cells += list(explain.shares(part.block, predictor, self.fitted.features).T)
        return cells
