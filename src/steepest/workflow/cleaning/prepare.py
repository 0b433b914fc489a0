"""From a table to a split, its cleaning, and blocks to train and test on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import cast

import numpy as np
from msgspec import structs

from steepest.caching import cached_property
from steepest.data import UNITS, Block, Independence, Source
from steepest.errors import InputError
from steepest.native import Array
from steepest.options.commands import CleanOptions
from steepest.options.declaration import spelt
from steepest.tables.batch import Batch
from steepest.tables.table import Table
from steepest.text import listed, shown
from steepest.workflow.cleaning import leakage
from steepest.workflow.cleaning.cleaning import TEST, Cleaning, Part, Rows, Targets, Weight
from steepest.workflow.cleaning.features import FeatureBuilder
from steepest.workflow.cleaning.label import UNLABELLED, Label, learn_label
from steepest.workflow.cleaning.learn import ColumnSpec, Placed, is_named_like_identifier, learn, learn_pairs
from steepest.workflow.cleaning.rules import Number, read_numbers
from steepest.workflow.cleaning.series import time_column
from steepest.workflow.cleaning.sides import TargetsOf, UnitsOf, divide, one_by_one

USUAL_TEST_SIZE = 0.2


@dataclass(frozen=True)
class Prepared:
    """The result of step 2. Its sources all pick rows from one kept set of blocks, without copying them.

    Attributes
    ----------
    cleaning : Cleaning
        What was learned of each column. `cleaning.feature_names` lists the features.
    rows : Rows
        How many were `read`, and how many are to `train` and to `test` on.
    independence : Independence
        Whether rows, copies, groups or blocks of time were kept apart.
    parts : Source
        Every row that was read, in order.
    leaking_columns : tuple of str
        Those that all but give the label away.
    warnings : tuple of str
        Sentences about skipped lines, words read as gaps, and such columns.

    Examples
    --------
    >>> from steepest.tables.read import read_table
    >>> from steepest.workflow.cleaning import CleanOptions, prepare
    >>> flats = {"town": ["Bern", "Chur"] * 5, "size": range(10), "rent": range(900, 1900, 100)}
    >>> prepared = prepare(read_table(flats), CleanOptions(label="rent"))
    >>> prepared.cleaning.feature_names
    ['size', 'town=Bern', 'town=Chur']
    """

    cleaning: Cleaning
    rows: Rows
    independence: Independence
    parts: Source[Part]
    leaking_columns: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def train(self) -> Source[Block]:
        """The training rows."""
        return self.parts.map(lambda part: part.where(part.sides == 0))

    @cached_property
    def test(self) -> Source[Block]:
        """The held-out rows."""
        return self.parts.map(lambda part: part.where(part.sides == TEST))

    @cached_property
    def labelled(self) -> Source[Block]:
        """Training and held-out rows together."""
        return self.parts.map(lambda part: part.where(part.sides >= TEST))

    @cached_property
    def unlabelled(self) -> Source[Block]:
        """The rows that have no label."""
        return self.parts.map(lambda part: replace(part.where(part.sides == UNLABELLED), labels=None))


def prepare(table: Table, options: CleanOptions, keep: Sequence[str] = ()) -> Prepared:
    """Split a table, learn its cleaning from the training rows, and clean every row.

    Parameters
    ----------
    table : Table
        From `steepest.tables.read.read_table`. Drop it afterwards, to free its rows.
    options : CleanOptions
        With no label and `test_size=0`, all rows are training rows.
    keep : sequence of str, default ()
        Columns to carry along. They are exactly as written if the table was read with them as `verbatim`.

    Returns
    -------
    Prepared

    Examples
    --------
    >>> from steepest.tables.read import read_table
    >>> from steepest.workflow.cleaning import CleanOptions, prepare
    >>> flats = {"town": ["Bern", "Chur"] * 5, "size": range(10), "rent": range(900, 1900, 100)}
    >>> prepared = prepare(read_table(flats), CleanOptions(label="rent"))
    >>> prepared.rows.train, prepared.rows.test
    (8, 2)
    """
    label, strata = (None, None) if options.label is None else learn_label(table, options)
    weight, refuse = _weight(table, options, label), table.options.bad_cells == "refuse"
    targets = partial(Targets.of, label=label, weight=weight, refuse=refuse)
    # The split sees the classes as the table has them, so that naming a positive one moves no row.
    stratified = partial(targets, label=strata)
    told = _told(table, options, strata, stratified)
    specs = _column_specs(table, options, label, weight, told.column if told.kind == "groups" else None)
    features = [(own.name, own.reading) for own in specs if not own.reason and not is_named_like_identifier(own.name)]
    share, by = USUAL_TEST_SIZE if options.test_size is None else options.test_size, told.column
    if weight and options.counts and not by and (rows_counted := one_by_one(table, weight, features, stratified)):
        table, features = rows_counted, []
    independence, by_strata = divide(table, told, features, strata, stratified, share, options.seed)

    def units(batch: Batch, found: Targets) -> Array:
        return by_strata(batch, found if options.positive is None else stratified(batch))

    untrained: list[str] = []
    if by and label and label.classes:
        label, untrained = _trained_classes(table, label, targets, units)
        targets = partial(targets, label=label)
    kept = table.find_all(keep, spelt("keep"))
    placed = table.batches.map(lambda batch: _place(batch, targets, units, specs, kept, refuse)).keep()
    rows = Rows.of(placed.reduce(lambda own: Rows.count(own.targets.sides)))
    if rows.train < 2:
        usable = "row" if rows.read == 1 else f"usable row{'s' * (rows.train != 1)} of {rows.read:,}"
        raise InputError(f"{table.name} has {rows.train} {usable} to train on. A model needs at least 2.")
    if by and share and not rows.test:
        raise InputError(f"Cannot split {table.name} by {shown(by)}: it needs at least two different values.")
    rules = learn(placed, specs, rows.train, table.has_header, len(label.classes) if label else 0)
    if table.sparse_width:
        rules += learn_pairs(placed, table.sparse_width)
    cleaning = Cleaning(tuple(rules), label, weight, table.has_header, table.saved)
    if not cleaning.used:
        reasons = [f"{shown(column.name)} is {column.done}" for column in cleaning.columns[:8]]
        raise InputError(f"{table.name} has no column to learn from: {', '.join(reasons)}.")
    parts = placed.map(lambda own: cleaning.part(*own, FeatureBuilder(own.batch.rows, True, watch=False))).keep()
    leaking, summed = leakage.leaking_columns(cleaning, parts, rows.read, by if told.kind == "time" else None)
    warnings = (*table.notes, *untrained, *_remarks(table, specs, label), *_rare_units(cleaning))
    warnings += tuple(leakage.warnings(leaking, summed))
    return Prepared(cleaning, rows, independence, parts, leaking or summed, warnings)


def _told(table: Table, options: CleanOptions, label: Label | None, targets: TargetsOf) -> Independence:
    """The groups or times that the options name, or else those of a series."""
    rows = Independence(counts=options.counts)
    if by := options.group or options.split_by:
        by = table.find(by, spelt("group" if options.group else "split_by"))
        are_groups = options.group or table.reading(by).form in ("words", "empty")
        return replace(rows, kind="groups" if are_groups else "time", column=by)
    if label and options.split == "auto" and (by := time_column(table, label, targets)):
        return replace(rows, kind="time", column=by, inferred=True)
    return rows


def _trained_classes(table: Table, label: Label, targets: TargetsOf, units: UnitsOf) -> tuple[Label, list[str]]:
    """Without the classes that a split by time or group holds out whole, since they would shape the weights."""
    count = len(label.classes)

    def by_side(batch: Batch) -> Array:
        found = targets(batch)
        cells = cast(Array, found.labels) + count * (units(batch, found) >= UNITS)
        return np.bincount(cells[found.sides == 0], minlength=2 * count)

    train, test = table.batches.reduce(by_side).reshape(2, count)
    known = train > 0
    if known.all() or known.sum() < 2 or (test.any() and not test[known].any()):
        return label, []
    sentence = (
        f"No training row has the class {listed(list(compress(label.classes, ~known)))} of {shown(label.name)}, "
        f"so the tested model does not know it, and {test[~known].sum():,} of the held-out rows are left out of "
        "the scores."
    )
    classes, keys = (tuple(compress(own, known)) for own in (label.classes, label.keys))
    return structs.replace(label, classes=classes, keys=keys), [sentence]


def _weight(table: Table, options: CleanOptions, label: Label | None) -> Weight | None:
    if options.weight is None:
        return None
    name = table.find(options.weight, spelt("weight"))
    if label and name == label.name:
        raise InputError(f"Column {shown(name)} cannot be both {spelt('label')} and {spelt('weight')}.")
    reading = table.reading(name)
    return Weight(name, reading if reading.form == "number" else table.reading(name, "number"), options.counts)


def _column_specs(
    table: Table, options: CleanOptions, label: Label | None, weight: Weight | None, group: str | None
) -> list[ColumnSpec]:
    kinds = {table.find(name, spelt("kind")): kind for name, kind in table.options.kinds.items()}
    features = set(table.find_all(options.features, spelt("features")))
    ignored = {*table.find_all(options.ignore, spelt("ignore")), *(name for name in kinds if kinds[name] == "ignored")}
    roles = {role.name: what for role, what in ((label, "the label"), (weight, "the rows' weights")) if role}
    if both := sorted(features & ignored):
        raise InputError(f"{listed(both)} cannot be in both {spelt('features')} and {spelt('ignore')}.")
    if label and label.name in ignored:
        raise InputError(f"The label {shown(label.name)} cannot be ignored.")
    specs = []
    for name in table.names:
        reason = roles.get(name, "")
        if not reason and (name in ignored or (features and name not in features)):
            reason = "left out, as asked"
        elif not reason and name == group and name not in features:
            reason = "the groups of the split"
        reading = table.verdicts[name].reading if reason else table.reading(name)
        if label and name == label.name:
            reading = label.reading
        specs.append(ColumnSpec(name, reading, kinds.get(name), name in features, reason))
    return specs


def _place(
    batch: Batch, targets: TargetsOf, units: UnitsOf, specs: Sequence[ColumnSpec], kept: Sequence[str], refuse: bool
) -> Placed:
    found = targets(batch)
    found = found._replace(units=(own := units(batch, found)))
    found.sides[(found.sides == 0) & (own >= UNITS)] = TEST
    strict, lenient = (FeatureBuilder(batch.rows, choice, watch=False) for choice in (refuse, False))
    columns = {
        spec.name: read_numbers(batch, spec.name, spec.reading, lenient if spec.reason else strict)
        for spec in specs
        if spec.reading.form != "words" and not (spec.reading.is_plain and batch.holds_packed(spec.name))
    }
    texts = [batch.column(name).texts() for name in kept]
    return Placed(batch.with_columns(columns), found, texts)


def _rare_units(cleaning: Cleaning) -> list[str]:
    return [
        f"Column {shown(rule.name)} has too few numbers in {listed(rule.untold)} to learn that unit, so they were "
        f"taken to be in {shown(rule.reading.unit)}. If that is wrong, convert them."
        for rule in cleaning.used
        if isinstance(rule, Number) and rule.reading.affixes and rule.untold
    ]


def _remarks(table: Table, specs: Sequence[ColumnSpec], label: Label | None) -> list[str]:
    alike = defaultdict[tuple[str, str, bool], list[str]](list)
    for name, reading, _, _, reason in specs:
        if (verdict := table.verdicts[name]).remark and (not reason or (label and name == label.name)):
            alike[verdict.remark, verdict.instead, reading.form == "words"].append(name)
    sentences = []
    for (remark, kind, are_words), names in alike.items():
        option = spelt("kind", {names[0]: kind}) + f" and {spelt('bad_cells', 'missing')}" * are_words
        which, others = ("Each of the columns", ", and so on") if names[1:] else ("Column", "")
        sentences.append(f"{which} {listed(names, 5)} {remark}. If that is wrong, pass {option}{others}.")
    return sentences
