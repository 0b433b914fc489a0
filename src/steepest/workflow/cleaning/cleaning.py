"""The cleaning that a model saves, the rows that it makes, and the accounts of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from steepest.caching import cached_property
from steepest.data import Block, Independence, Source
from steepest.errors import InputError, require
from steepest.native import Array
from steepest.tables.batch import WIDE, Batch
from steepest.tables.names import numbered
from steepest.tables.reading import Reading, Saved
from steepest.tables.table import Table
from steepest.text import shown
from steepest.workflow.cleaning.features import ColumnReport, Feature, FeatureBuilder, Levels
from steepest.workflow.cleaning.label import OTHER_CLASS, UNLABELLED, Label
from steepest.workflow.cleaning.rules import AnyRule, Date, Ignored, Pairs, read_numbers

TEST, NO_WEIGHT = -1, -4
_REASONS = {UNLABELLED: "no label", OTHER_CLASS: "another class", NO_WEIGHT: "no weight"}


class Weight(NamedTuple):
    name: str
    reading: Reading
    counts: bool = False  # whether they count identical rows. If not, only their ratios matter


class Targets(NamedTuple):
    """A batch's labels and weights, which are finite in every row."""

    labels: Array | None
    weights: Array | None
    sides: Array  # int8: 0 for training, TEST, or below that the reason why the row is set aside
    units: Array | None = None

    @staticmethod
    def of(
        batch: Batch, label: Label | None, weight: Weight | None, refuse: bool, builder: FeatureBuilder | None = None
    ) -> "Targets":
        builder = builder or FeatureBuilder(batch.rows, refuse, watch=False)
        labels, sides = label.encode(batch, builder) if label else (None, None)
        sides = np.zeros(batch.rows, np.int8) if sides is None else sides
        if weight is None:
            return Targets(labels, None, sides)
        weights = read_numbers(batch, weight.name, weight.reading, builder).values
        if (wrong := (weights < 0) | (weights % 1 > 0 if weight.counts else False)).any():
            row, noun = int(wrong.argmax()), "count of rows" if weight.counts else "weight"
            raise InputError(f"{batch.place(row)}, column {shown(weight.name)}: a {noun} cannot be {weights[row]:g}.")
        sides[(sides == 0) & ~(weights > 0)] = NO_WEIGHT
        return Targets(labels, np.nan_to_num(weights.astype(np.float64)), sides)


@dataclass(frozen=True, eq=False)
class Part:
    """All the rows of one batch, in order."""

    block: Block  # rows that have no label hold 0 in its place
    sides: Array
    kept: Sequence[pl.Series] = ()  # the columns to carry along, as they were written
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    first_row: int = 0

    def where(self, chosen: Array) -> Block:
        return self.block if chosen.all() else self.block.pick(chosen)


@dataclass(frozen=True)
class Rows:
    """`read` is always `train` + `test` + all that are `set_aside`."""

    read: int
    train: int
    test: int
    set_aside: Mapping[str, int]  # by reason: "no label", "another class", "no weight"

    def __post_init__(self) -> None:
        counts = [self.train, self.test, *self.set_aside.values()]
        require(sum(counts) == self.read and min(counts) >= 0, "the counts of rows do not add up")

    @property
    def unlabelled(self) -> int:
        return self.set_aside.get(_REASONS[UNLABELLED], 0)

    @staticmethod
    def count(sides: Array) -> Array:
        """A summary that adds up, for `of`."""
        return np.array([len(sides), *(np.count_nonzero(sides == side) for side in (TEST, *_REASONS))])

    @staticmethod
    def of(counts: Array) -> "Rows":
        read, test, *aside = counts.tolist()
        reasons = {reason: count for reason, count in zip(_REASONS.values(), aside, strict=True) if count}
        return Rows(read, read - test - sum(aside), test, reasons)


class Checks(NamedTuple):
    """How many of a column's cells in a new table are unlike those of the training rows."""

    unseen_levels: int = 0  # or levels so rare that they were pooled
    new_gaps: int = 0  # gaps, where training had none
    out_of_range: int = 0
    bad_cells: int = 0  # read as gaps, as asked


@dataclass(frozen=True)
class Cleaned:
    """A new table, cleaned by a model's rules."""

    table: Table
    parts: Source[Part]
    kept: tuple[str, ...]  # the names of each part's `kept`
    rows: Rows  # the labelled rows count as `test`
    checks: Mapping[str, Checks]  # for the columns that have anything to count
    warnings: tuple[str, ...]  # the checks and the table's notes, as sentences
    independence: Independence

    @cached_property
    def labelled(self) -> Source[Block]:
        """The rows to test on or learn from."""
        return self.parts.map(lambda part: part.where(part.sides >= TEST))


class Cleaning(msgspec.Struct, frozen=True, dict=True):
    """How a table's rows become blocks."""

    rules: tuple[AnyRule, ...]  # for every column in order; the label's and the weight's are `Ignored`
    label: Label | None = None
    weight: Weight | None = None
    has_header: bool = True
    saved: Saved = Saved()

    def __post_init__(self) -> None:
        names, roles = {rule.name for rule in self.rules}, {role.name for role in (self.label, self.weight) if role}
        require(len(names) == len(self.rules) and roles <= names, "the cleaning must have one rule for each column")

    @cached_property
    def used(self) -> list[AnyRule]:
        return [rule for rule in self.rules if not isinstance(rule, Ignored)]

    @cached_property
    def dense(self) -> list[Feature]:
        """One for each dense column of a block."""
        return [feature for rule in self.used for feature in rule.dense()]

    @cached_property
    def categories(self) -> list[Levels]:
        """One for each array of codes in a block."""
        return [levels for rule in self.used for levels in rule.categories()]

    @cached_property
    def levels(self) -> list[tuple[str, ...]]:
        return [category.levels for category in self.categories]

    @cached_property
    def _features(self) -> list[tuple[str, str]]:
        return [
            *((feature.name, feature.column) for feature in self.dense),
            *((f"{name}={level}", column) for name, column, levels in self.categories for level in levels),
            *((name, name if isinstance(rule, Pairs) else rule.name) for rule in self.used for name in rule.sparse()),
        ]

    @cached_property
    def feature_names(self) -> list[str]:
        """In the order of a model's weights: dense columns, each category's levels, sparse columns."""
        return list(numbered([name for name, _ in self._features]))

    @cached_property
    def feature_columns(self) -> list[str]:
        """The column that each feature came from."""
        return [column for _, column in self._features]

    @property
    def columns(self) -> list[ColumnReport]:
        """Every column of the training table, the label too."""
        kinds = {self.weight.name: "number"} if self.weight else {}
        if self.label:
            kinds[self.label.name] = "number" if self.label.reading.form == "number" else "category"
        return [ColumnReport(own.name, kinds.get(own.name, own.kind), own.missing, own.done()) for own in self.rules]

    def origin_of(self, column: str) -> int | None:
        """If a column holds dates, the one from which its trend counts the days, itself as days since 1970."""
        rule = next((rule for rule in self.used if rule.name == column), None)
        return rule.origin if isinstance(rule, Date) and rule.reading.form == "date" else None

    def part(self, batch: Batch, targets: Targets, kept: Sequence[pl.Series], builder: FeatureBuilder) -> Part:
        for rule in self.used:
            rule.make(batch, builder)
        dense = np.array(builder.dense, np.float64).T if len(builder.dense) > WIDE else tuple(builder.dense)
        features = dense, tuple(builder.codes), tuple(map(len, self.levels)), builder.sparse()
        block = Block(batch.rows, *features, targets.labels, targets.weights, units=targets.units)
        return Part(block, targets.sides, kept, builder.counts, batch.first_row)
