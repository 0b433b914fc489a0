"""From a table to a split, its cleaning, and blocks to train and test on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from msgspec import structs

from steepest.caching import cached_property
from steepest.errors import InputError
from steepest.kernels.block import Array, Block
from steepest.sources.source import Source
from steepest.tables.batch import Batch
from steepest.tables.names import listed, shown
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.workflow import split
from steepest.workflow.cleaning import giveaway
from steepest.workflow.cleaning.cleaning import Cleaning
from steepest.workflow.cleaning.features import Made
from steepest.workflow.cleaning.label import Label, learn_label
from steepest.workflow.cleaning.learn import Placed, Wish, learn, learn_pairs
from steepest.workflow.cleaning.options import CleanOptions
from steepest.workflow.cleaning.rows import Part, Rows, Targets, Weight
from steepest.workflow.cleaning.rules import read_numbers
from steepest.workflow.cleaning.sides import Slots, TargetsOf, choose_split


@dataclass(frozen=True)
class Prepared:
    """The result of step 2. Its sources all pick rows from one kept set of blocks, without copying them."""

    cleaning: Cleaning
    rows: Rows
    split: str  # "random", "stratified", "time" or "group"
    split_column: str | None
    parts: Source[Part]  # every row that was read, in order
    giveaways: tuple[str, ...]  # columns
    warnings: tuple[str, ...]  # sentences: skipped lines, words read as gaps, giveaways

    @cached_property
    def train(self) -> Source[Block]:
        return self.parts.map(_train)

    @cached_property
    def test(self) -> Source[Block]:
        return self.parts.map(_test)

    @cached_property
    def labelled(self) -> Source[Block]:
        """Training and test rows together, for --refit."""
        return self.parts.map(Part.labelled)

    @cached_property
    def unlabelled(self) -> Source[Block]:
        """The rows that have no label, for --self-train."""
        return self.parts.map(Part.unlabelled)

    @cached_property
    def everything(self) -> Source[Block]:
        """Every row that was read, in order."""
        return self.parts.map(Part.whole)

    def folded(self, folds: int) -> Source[tuple[Block, Array]]:
        """The training blocks, each with the fold of each of its rows, for a summary per fold in one pass.

        Folds are stratified, or keep groups whole, or are runs of time, as the split is. With few rows or
        groups a fold may be empty.
        """
        return self.parts.map(partial(_folded, folds=folds))

    def fold(self, number: int, folds: int) -> tuple[Source[Block], Source[Block]]:
        """The training rows outside one fold, and those inside it."""
        sides = partial(_side_of_fold, number=number, folds=folds)
        return self.parts.map(partial(sides, inside=False)), self.parts.map(partial(sides, inside=True))


def _train(part: Part) -> Block:
    return part.where(part.slots >= 0)


def _test(part: Part) -> Block:
    return part.where(part.slots == split.TEST)


def _folded(part: Part, folds: int) -> tuple[Block, Array]:
    return _train(part), split.fold_of(part.slots[part.slots >= 0], folds)


def _side_of_fold(part: Part, number: int, folds: int, inside: bool) -> Block:
    return part.where((part.slots >= 0) & ((split.fold_of(part.slots, folds) == number) == inside))


def prepare(table: Table, options: CleanOptions, keep: Sequence[str] = ()) -> Prepared:
    """Split a table, learn its cleaning from the training rows, and clean every row.

    With no label and `test_size=0`, all rows are training rows. To carry the columns `keep` along exactly
    as written, read the table with them as `verbatim`. Drop the table afterwards, to free its rows.
    """
    label = None if options.label is None else learn_label(table, options)
    weight = _weight(table, options, label)
    refuse = table.options.bad_cells == "refuse"
    targets = partial(_targets, label=label, weight=weight, refuse=refuse)
    how, by, slots = choose_split(table, options, label, targets)
    untrained: list[str] = []
    if by and label and label.classes:
        label, untrained = _trained_classes(table, label, targets, slots)
        targets = partial(targets, label=label)
    wishes = _wishes(table, options, label, weight, by if how == "group" else None)
    kept = table.find_all(keep, "--keep")
    placed = table.batches.map(
        partial(_place, targets=targets, slots=slots, wishes=wishes, kept=kept, refuse=refuse)
    ).keep()
    rows = Rows.of(placed.reduce(_count_rows))
    if rows.train < 2:
        usable = "row" if rows.read == 1 else f"usable row{'s' * (rows.train != 1)} of {rows.read:,}"
        raise InputError(f"{table.name} has {rows.train} {usable} to train on. A model needs at least 2.")
    if by and options.test_size and not rows.test:
        raise InputError(f"Cannot split {table.name} by {shown(by)}: it needs at least two different values.")
    rules = learn(placed, wishes, rows.train, table.has_header)
    if table.sparse_width:
        rules += learn_pairs(placed, table.sparse_width)
    cleaning = Cleaning(tuple(rules), label, weight, table.has_header)
    if not cleaning.used:
        reasons = [f"{shown(column.name)} is {column.done}" for column in cleaning.columns[:8]]
        raise InputError(f"{table.name} has no column to learn from: {', '.join(reasons)}.")
    parts = placed.map(partial(_clean, cleaning=cleaning)).keep()
    stride = -(-rows.read // giveaway.ROWS)
    sample = Block.stack(parts.reduce(partial(_sample, stride=stride))) if label else Block(0)
    giveaways = giveaway.giveaways(cleaning, sample)
    warnings = (*table.notes, *untrained, *_remarks(table, wishes, label), *giveaway.warnings(giveaways))
    return Prepared(cleaning, rows, how, by, parts, giveaways, warnings)


def _trained_classes(table: Table, label: Label, targets: TargetsOf, slots: Slots) -> tuple[Label, list[str]]:
    """Without the classes that a split by time or group holds out whole, since they would shape the weights."""
    train, test = table.batches.reduce(partial(_count_sides, targets=targets, slots=slots, classes=len(label.classes)))
    known = train > 0
    if known.all() or known.sum() < 2 or (test.any() and not test[known].any()):
        return label, []
    sentence = (
        f"No training row has the class {listed(list(compress(label.classes, ~known)))} of {shown(label.name)}, "
        f"so the model does not know it, and {test[~known].sum():,} of the held-out rows are left out of the scores."
    )
    classes, keys = (tuple(compress(own, known)) for own in (label.classes, label.keys))
    return structs.replace(label, classes=classes, keys=keys), [sentence]


def _count_sides(batch: Batch, targets: TargetsOf, slots: Slots, classes: int) -> Array:
    """The rows of each class: for training, then held out."""
    found = targets(batch)
    assert found.labels is not None
    usable = found.slots == 0
    cells = found.labels[usable] + classes * (slots(batch, found, usable) == split.TEST)
    return np.bincount(cells, minlength=2 * classes).reshape(2, classes)


def _weight(table: Table, options: CleanOptions, label: Label | None) -> Weight | None:
    if options.weight is None:
        return None
    name = table.find(options.weight, "--weight")
    if label and name == label.name:
        raise InputError(f"Column {shown(name)} cannot be both --label and --weight.")
    reading = table.reading(name)
    return Weight(name, reading if reading.form == "number" else Reading("number", missing=reading.missing))


def _targets(batch: Batch, label: Label | None, weight: Weight | None, refuse: bool) -> Targets:
    return Targets.of(batch, label, weight, Made(batch.rows, refuse, watch=False))


def _wishes(
    table: Table, options: CleanOptions, label: Label | None, weight: Weight | None, group: str | None
) -> list[Wish]:
    kinds = {table.find(name, "--kind"): kind for name, kind in table.options.kinds.items()}
    features = set(table.find_all(options.features, "--features"))
    ignored = {
        *table.find_all(options.ignore, "--ignore"),
        *(name for name, kind in kinds.items() if kind == "ignored"),
    }
    roles = {role.name: what for role, what in ((label, "the label"), (weight, "the rows' weights")) if role}
    if both := sorted(features & ignored):
        raise InputError(f"{listed(both)} cannot be in both --features and --ignore.")
    if label and label.name in ignored:
        raise InputError(f"The label {shown(label.name)} cannot be ignored.")
    wishes = []
    for name in table.names:
        reason = roles.get(name, "")
        if not reason and (name in ignored or (features and name not in features)):
            reason = "left out, as asked"
        elif not reason and name == group and name not in features:
            reason = "the groups of the split"
        reading = table.verdicts[name].reading if reason else table.reading(name)
        if label and name == label.name:
            reading = label.reading
        wishes.append(Wish(name, reading, kinds.get(name), name in features, reason))
    return wishes


def _place(
    batch: Batch, targets: TargetsOf, slots: Slots, wishes: Sequence[Wish], kept: Sequence[str], refuse: bool
) -> Placed:
    found = targets(batch)
    usable = found.slots == 0 if found.slots.any() else slice(None)
    found.slots[usable] = slots(batch, found, usable)
    strict, lenient = (Made(batch.rows, choice, watch=False) for choice in (refuse, False))
    columns = {
        wish.name: read_numbers(batch, wish.name, wish.reading, lenient if wish.reason else strict)
        for wish in wishes
        if wish.reading.form != "words"
    }
    texts = [batch.column(name).texts() for name in kept]
    return Placed(replace(batch, columns={**batch.columns, **columns}), found, texts)


def _count_rows(placed: Placed) -> Array:
    return Rows.count(placed.targets.slots)


def _clean(placed: Placed, cleaning: Cleaning) -> Part:
    batch, targets, kept = placed
    return Part(
        cleaning.block(batch, targets, Made(batch.rows, True, watch=False)),
        targets.slots,
        kept,
        first_row=batch.first_row,
    )


def _sample(part: Part, stride: int) -> list[Block]:
    rows = np.arange(-part.first_row % stride, len(part.slots), stride)
    return [replace(part.block, sparse=None).pick(rows[part.slots[rows] >= 0]).compact()]


def _remarks(table: Table, wishes: Sequence[Wish], label: Label | None) -> list[str]:
    sentences = []
    for name, reading, _, _, reason in wishes:
        if (remark := table.verdicts[name].remark) and (not reason or (label and name == label.name)):
            kind, more = ("number", " --bad-cells missing") if reading.form == "words" else ("category", "")
            option = f"--kind {shown(f'{name}={kind}', 200)}{more}"
            sentences.append(f"Column {shown(name)} {remark}. If that is wrong, pass {option}.")
    return sentences
