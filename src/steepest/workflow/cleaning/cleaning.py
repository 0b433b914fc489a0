"""The cleaning that a model saves."""

from collections.abc import Sequence

import msgspec
import polars as pl

from steepest.caching import cached_property
from steepest.data import Block
from steepest.errors import require
from steepest.tables.batch import Batch
from steepest.tables.names import numbered
from steepest.workflow.cleaning.features import ColumnReport, Feature, FeatureBuilder, Levels
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.rows import Part, Targets, Weight
from steepest.workflow.cleaning.rules import AnyRule, Ignored, Pairs


class Cleaning(msgspec.Struct, frozen=True, dict=True):
    """How a table's rows become blocks."""

    rules: tuple[AnyRule, ...]  # for every column in order; the label's and the weight's are `Ignored`
    label: Label | None = None
    weight: Weight | None = None
    has_header: bool = True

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

    def part(self, batch: Batch, targets: Targets, kept: Sequence[pl.Series], builder: FeatureBuilder) -> Part:
        for rule in self.used:
            rule.make(batch, builder)
        features = tuple(builder.dense), tuple(builder.codes), tuple(map(len, self.levels)), builder.sparse()
        block = Block(batch.rows, *features, targets.labels, targets.weights, units=targets.units)
        return Part(block, targets.sides, kept, builder.counts, batch.first_row)
