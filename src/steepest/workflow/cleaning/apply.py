"""A model's cleaning, applied to a new table that may be saved quite differently."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from msgspec import structs

from steepest.errors import InputError
from steepest.kernels.block import Array
from steepest.tables.batch import Batch
from steepest.tables.names import listed, shown, split_names
from steepest.tables.options import ReadOptions
from steepest.tables.read import Progress, Spread, read_table
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.workflow.cleaning.features import Made
from steepest.workflow.cleaning.label import UNLABELLED, Label
from steepest.workflow.cleaning.rows import Checks, Cleaned, Part, Rows, Targets, Weight
from steepest.workflow.cleaning.rules import AnyRule, Category, Ignored, Number, Pairs, Text
from steepest.workflow.split import TEST

if TYPE_CHECKING:
    from steepest.workflow.cleaning.cleaning import Cleaning

Reader = TypeVar("Reader", bound=Number | Category | Text | Label)
_KINDS = {"number": "number", "date": "date", "time": "date", "words": "category", "empty": "category"}
_PHRASES = (  # for the fields of `Checks`
    "of a level that training saw seldom or never",
    "missing, as none was in training",
    "outside the training range",
    "unreadable, and taken as missing",
)


def read_new(
    cleaning: "Cleaning",
    source: Any,
    options: ReadOptions,
    labelled: bool,
    keep: Sequence[str],
    spread: Spread | None,
    progress: Progress | None,
) -> Cleaned:
    if labelled and cleaning.label is None:
        raise InputError("This model has no label to test or learn from.")
    table = read_table(source, _options(cleaning, options, keep), spread, progress)
    names = _match(cleaning, table, labelled)
    kept = tuple(table.find_all(keep, "--keep"))
    adapted = _adapted(cleaning, table, names)
    work = partial(_clean, cleaning=adapted, kept=kept, refuse=options.bad_cells == "refuse")
    parts = table.batches.map(work).keep()
    row_counts, counts = parts.reduce(_accounts, _merge_accounts)
    checks = {
        name: Checks(*(counts[found, what] for what in Checks._fields))
        for name, found in names.items()
        if counts and any(counts[found, what] for what in Checks._fields)
    }
    rows = Rows.of(row_counts)
    if labelled and not rows.test:
        assert cleaning.label
        classes = f" that is one of {listed(cleaning.label.classes)}" if cleaning.label.classes else ""
        raise InputError(f"No row of {table.name} has a label in column {shown(cleaning.label.name)}{classes}.")
    return Cleaned(table, parts, kept, rows, checks, (*table.notes, *_rescalings(adapted), *_sentences(checks)))


def _readings(cleaning: "Cleaning") -> dict[str, Reading]:
    readers = [*cleaning.used, cleaning.label, cleaning.weight]
    return {
        reader.name: reader.reading
        for reader in readers
        if isinstance(reader, Number | Category | Text | Label | Weight)
    }


def _options(cleaning: "Cleaning", options: ReadOptions, keep: Sequence[str]) -> ReadOptions:
    readings = _readings(cleaning)
    # Without a header, it is not known which column is which until they have been counted.
    kinds = {name: _KINDS[reading.form] for name, reading in readings.items() if cleaning.has_header}
    verbatim = (*([keep] if isinstance(keep, str) else map(str, keep)), *split_names(keep))
    sparse = any(isinstance(rule, Pairs) for rule in cleaning.rules)
    return replace(
        options,
        kinds=kinds,
        expected=tuple(readings),
        label=None,
        by_position=not cleaning.has_header,
        verbatim=verbatim,
        sparse=sparse,
    )


def _match(cleaning: "Cleaning", table: Table, labelled: bool) -> dict[str, str]:
    """The table's name for each column that the cleaning reads."""
    needed = [rule.name for rule in cleaning.used if not isinstance(rule, Pairs)]
    label = [cleaning.label.name] if cleaning.label else []
    weight = [cleaning.weight.name] if cleaning.weight and labelled else []
    find: Callable[[str], str | None] = table.finder.get
    is_positional = not table.label and not (cleaning.has_header and table.has_header)
    if is_positional and not (table.has_header and all(map(find, needed))):
        find = _by_position(cleaning, table, needed, label).get
    names = {name: found for name in (*needed, *label * labelled, *weight) if (found := find(name)) is not None}
    if absent := [name for name in (*needed, *label * labelled) if name not in names]:
        if absent[1:]:
            raise InputError(
                f"{table.name} lacks columns that the model needs: {listed(absent)}. It has {listed(table.names)}."
            )
        raise table.finder.absence(absent[0], "the label" if absent == label else "the model needs it")
    return names


def _by_position(cleaning: "Cleaning", table: Table, needed: list[str], label: list[str]) -> dict[str, str]:
    """Without names, a table has the training table's columns, perhaps less the label or the ignored ones."""
    every = [rule.name for rule in cleaning.rules]
    used = {*needed, *label}
    choices = [every, [name for name in every if name not in label], needed, [name for name in every if name in used]]
    fitting = [names for names in choices if len(names) == len(table.names)]
    if cleaning.has_header:
        raise InputError(f"{table.name} has no header with the model's columns: {listed(needed)}. Add one.")
    if not fitting:
        raise InputError(
            f"{table.name} has {len(table.names)} columns. The model's table had no header, so this one "
            f"needs the same {len(every)} columns in the same order, with or without the label."
        )
    return dict(zip(fitting[0], table.names, strict=True))


def _adapted(cleaning: "Cleaning", table: Table, names: Mapping[str, str]) -> "Cleaning":
    """The cleaning under the table's names, reading cells as the table spells them."""

    def adapt(reader: Reader) -> Reader:
        name = names[reader.name]
        reading = _reading(reader.reading, table, name)
        if isinstance(reader, Number) and reading.form == "number":
            reading = structs.replace(reading, scale=_scale(reader, table, name, reading))
        return structs.replace(reader, name=name, reading=reading)

    rules: list[AnyRule] = [
        adapt(rule) if isinstance(rule, Number | Category | Text) else rule for rule in cleaning.used
    ]
    label = adapt(cleaning.label) if cleaning.label and cleaning.label.name in names else None
    weight = None
    if cleaning.weight and (name := names.get(cleaning.weight.name)):
        weight = Weight(name, _reading(cleaning.weight.reading, table, name))
    roles = [Ignored(role.name, 0, "") for role in (label, weight) if role]
    return structs.replace(cleaning, rules=(*rules, *roles), label=label, weight=weight)


def _reading(trained: Reading, table: Table, name: str) -> Reading:
    """What the new table shows of its spelling comes first. Where it shows nothing, the old one's holds."""
    verdict = table.verdict_as(name, _KINDS[trained.form])
    found = verdict.reading
    settled = (
        trained.day_first is not None
        if trained.form == "date"
        else trained.mark == "," or not table.profiles[name].either_comma
    )
    if verdict.doubt and not settled:
        raise table.doubt(name, verdict)
    return structs.replace(
        trained,
        mark=found.mark if verdict.proven and not verdict.doubt else trained.mark,
        day_first=trained.day_first if found.day_first is None else found.day_first,
        missing=tuple(dict.fromkeys(trained.missing + found.missing)),
    )


def _scale(rule: Number, table: Table, name: str, reading: Reading) -> float:
    """A workbook holds 25% as 0.25. If only one table has the signs, the range shows whether they matter."""
    if rule.reading.percent == table.verdict_as(name, "number").reading.percent:
        return 1.0
    largest = table.batches.reduce(partial(_largest, name=name, reading=reading), max)
    trained = max(abs(rule.low), abs(rule.high))
    if rule.reading.percent:
        return 100.0 if 0 < 100 * largest <= 2 * trained and largest < max(rule.low, trained / 50) else 1.0
    return 0.01 if largest > 2 * trained >= largest / 100 or trained <= 1 else 1.0


def _largest(batch: Batch, name: str, reading: Reading) -> float:
    return float(np.fmax.reduce(np.abs(reading.numbers(batch.column(name))[0].values), initial=0))


def _rescalings(cleaning: "Cleaning") -> list[str]:
    return [
        f"Column {shown(name)} holds {'fractions' if reading.scale > 1 else 'percentages'}, "
        f"which were read as {'percentages' if reading.scale > 1 else 'fractions'}, as in training."
        for name, reading in _readings(cleaning).items()
        if reading.scale != 1
    ]


def _clean(batch: Batch, cleaning: "Cleaning", kept: Sequence[str], refuse: bool) -> Part:
    made = Made(batch.rows, refuse, watch=True)
    targets = Targets.of(batch, cleaning.label, cleaning.weight, made)
    slots = np.where(targets.slots == 0, TEST if cleaning.label else UNLABELLED, targets.slots).astype(np.int8)
    block = cleaning.block(batch, targets, made)
    return Part(block, slots, [batch.column(name).texts() for name in kept], made.counts, batch.first_row)


Accounts = tuple[Array, Counter[tuple[str, str]]]


def _accounts(part: Part) -> Accounts:
    return Rows.count(part.slots), part.counts


def _merge_accounts(one: Accounts, other: Accounts) -> Accounts:
    return one[0] + other[0], one[1] + other[1]


def _sentences(checks: Mapping[str, Checks]) -> list[str]:
    return [
        f"Column {shown(name)}: "
        + "; ".join(
            f"{count:,} {'cells are' if count > 1 else 'cell is'} {phrase}"
            for count, phrase in zip(found, _PHRASES, strict=True)
            if count
        )
        + "."
        for name, found in checks.items()
    ]
