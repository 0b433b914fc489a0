"""A model's cleaning, applied to a new table that may be saved quite differently."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import structs

from steepest.data import Independence, Joined, MemorySource
from steepest.errors import InputError
from steepest.options.commands import FormatOptions
from steepest.options.declaration import spelt
from steepest.tables import forks
from steepest.tables.batch import Batch, Numbers
from steepest.tables.read import Spread, read_table
from steepest.tables.reading import Reading, ReadOptions
from steepest.tables.table import Table
from steepest.text import counted, listed, shown
from steepest.workflow.cleaning.cleaning import TEST, Checks, Cleaned, Cleaning, Part, Rows, Targets
from steepest.workflow.cleaning.features import FeatureBuilder
from steepest.workflow.cleaning.label import UNLABELLED, Label
from steepest.workflow.cleaning.rules import Category, Ignored, Number, Pairs, Text, read_numbers
from steepest.workflow.cleaning.sides import UnitsOf, divide

ColumnRule = TypeVar("ColumnRule", bound=Number | Category | Text | Label)
_MOST_NAMED = 40  # columns whose unusual cells get a sentence each
_KINDS = {"number": "number", "date": "date", "time": "date", "words": "category", "empty": "category"}
_PHRASES = (  # for the fields of `Checks`
    "of a level that training saw seldom or never",
    "missing, as none was in training",
    "outside the training range",
    "unreadable, and taken as missing",
)


def read_new(
    cleaning: Cleaning, source: Any, options: FormatOptions, keep: Sequence[str] = (), spread: Spread | None = None,
    labelled: Independence | None = None,
) -> Cleaned:  # fmt: skip
    """Read and clean anything that `read_table` takes. Every fault is raised here, before any output.

    For testing and updating, the table needs the label, and `labelled` says what was independent in training. Weights,
    groups and times are then used if it has them.
    """
    if labelled and cleaning.label is None:
        raise InputError("This model has no label to test or learn from.")
    if forks.has_lost_polars() and not (labelled or keep or spread or isinstance(source, str) and source == "-"):
        return forks.in_helper(_read_to_send, cleaning, source, options)
    readings, pairs = _readings(cleaning), any(isinstance(rule, Pairs) for rule in cleaning.rules)
    # Without a header, it is not known which column is which until they have been counted.
    kinds = {name: _KINDS[reading.form] for name, reading in readings.items() if cleaning.has_header}
    known = {"kind": kinds, "expected": tuple(readings), "by_position": not cleaning.has_header, "sparse": pairs}
    table = read_table(source, ReadOptions.saved_as(options, keep, usual=cleaning.saved, **known), spread)
    names, kept = _match(cleaning, table, bool(labelled)), tuple(table.find_all(keep, spelt("keep")))
    adapted, refuse = _adapted(cleaning, table, names), options.bad_cells == "refuse"
    independence, units = Independence(), None
    if labelled:
        by = labelled.column and table.finder.get(labelled.column)
        features = [(rule.name, rule.reading) for rule in adapted.used if isinstance(rule, Number | Category | Text)]
        targets = partial(Targets.of, label=adapted.label, weight=adapted.weight, refuse=refuse)
        told = replace(labelled, column=by if by and not table.verdicts[by].doubt else None)
        independence, units = divide(table, told, features, adapted.label, targets, 0, 0)
    parts = table.batches.map(partial(_clean, cleaning=adapted, kept=kept, refuse=refuse, units=units)).keep()
    row_counts, cell_counts = zip(*parts.gather(lambda part: (Rows.count(part.sides), part.counts)), strict=True)
    rows, counts = Rows.of(np.sum(row_counts, axis=0)), sum(cell_counts, Counter[tuple[str, str]]())
    checks = {
        name: Checks(*(counts[found, what] for what in Checks._fields))
        for name, found in names.items()
        if counts and any(counts[found, what] for what in Checks._fields)
    }
    if labelled and cleaning.label and not rows.test:
        classes = f" that is one of {listed(cleaning.label.classes)}" if cleaning.label.classes else ""
        raise InputError(f"No row of {table.name} has a label in column {shown(cleaning.label.name)}{classes}.")
    unusual = [*map(_sentence, list(checks)[:_MOST_NAMED], checks.values())]
    unusual += [f"{len(checks) - _MOST_NAMED:,} more columns have unusual cells."] * (len(checks) > _MOST_NAMED)
    warnings = (*table.notes, *_rescalings(adapted), *unusual)
    return Cleaned(table, parts, kept, rows, checks, warnings, independence)


def followed_by(table: Table, cleaning: Cleaning, new: Table) -> Table:
    """A training table and then the rows of a new one, as the training table's cleaning reads them."""
    names = _match(cleaning, new, True)
    readings = _readings(_adapted(cleaning, new, names))
    others = {name: found for name in table.names if (found := new.finder.get(name)) and cleaning.has_header}
    batches, refuse = len(table.batches.gather(len)), new.options.bad_cells == "refuse"
    weight, rows = cleaning.weight, table.rows

    def restated(batch: Batch) -> Batch:
        columns = {name: batch.column(found) for name, found in (others | names).items()}
        for name, found in names.items():
            if readings[found].form != "words":
                columns[name] = read_numbers(batch, found, readings[found], FeatureBuilder(batch.rows, refuse, False))
        if weight and weight.name not in columns:
            columns[weight.name] = Numbers(np.ones(batch.rows), 0)
        return replace(batch, columns=columns, index=batches + batch.index, first_row=rows + batch.first_row)

    return replace(table, rows=rows + new.rows, batches=Joined(table.batches, new.batches.map(restated).keep()))


def _read_to_send(cleaning: Cleaning, source: Any, options: FormatOptions) -> Cleaned:
    """With the cleaned rows in memory, and without the cells that they were made of."""
    new = read_new(cleaning, source, options)
    return replace(new, table=replace(new.table, batches=MemorySource([])), parts=MemorySource(list(new.parts)))


def _readings(cleaning: Cleaning) -> dict[str, Reading]:
    readers: list[Any] = [*cleaning.used, cleaning.label, cleaning.weight]
    return {reader.name: reader.reading for reader in readers if hasattr(reader, "reading")}


def _match(cleaning: Cleaning, table: Table, labelled: bool) -> dict[str, str]:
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


def _by_position(cleaning: Cleaning, table: Table, needed: list[str], label: list[str]) -> dict[str, str]:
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


def _adapted(cleaning: Cleaning, table: Table, names: Mapping[str, str]) -> Cleaning:
    """The cleaning under the table's names, reading cells as the table spells them."""

    def adapt(reader: ColumnRule) -> ColumnRule:
        name = names[reader.name]
        reading = _reading(reader.reading, table, name)
        if isinstance(reader, Number) and reading.form == "number":
            reading = structs.replace(reading, scale=_scale(reader, table, name, reading))
        return structs.replace(reader, name=name, reading=reading)

    rules = [adapt(rule) if isinstance(rule, Number | Category | Text) else rule for rule in cleaning.used]
    label = adapt(cleaning.label) if cleaning.label and cleaning.label.name in names else None
    weight = None
    if cleaning.weight and (name := names.get(cleaning.weight.name)):
        weight = cleaning.weight._replace(name=name, reading=_reading(cleaning.weight.reading, table, name))
    roles = [Ignored(role.name, 0, "") for role in (label, weight) if role]
    return structs.replace(cleaning, rules=(*rules, *roles), label=label, weight=weight)


def _reading(trained: Reading, table: Table, name: str) -> Reading:
    """What the new table shows of its spelling comes first. Where it shows nothing, the old one's holds."""
    verdict, has_mark = table.verdict_as(name, kind := _KINDS[trained.form]), not table.profiles[name].either_comma
    settled = trained.day_first is not None if trained.form == "date" else trained.mark == "," or has_mark
    found = verdict.reading if settled else table.reading(name, kind)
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
    sizes = table.batches.map(lambda batch: np.abs(reading.numbers(batch.column(name))[0].values))
    largest = sizes.reduce(lambda own: float(np.fmax.reduce(own, initial=0)), max)
    trained = max(abs(rule.low), abs(rule.high))
    if rule.reading.percent:
        return 100.0 if 0 < 100 * largest <= 2 * trained and largest < max(rule.low, trained / 50) else 1.0
    return 0.01 if largest > 2 * trained >= largest / 100 or trained <= 1 else 1.0


def _rescalings(cleaning: Cleaning) -> list[str]:
    return [
        f"Column {shown(name)} holds {'fractions' if reading.scale > 1 else 'percentages'}, "
        f"which were read as {'percentages' if reading.scale > 1 else 'fractions'}, as in training."
        for name, reading in _readings(cleaning).items()
        if reading.scale != 1
    ]


def _clean(batch: Batch, cleaning: Cleaning, kept: Sequence[str], refuse: bool, units: UnitsOf | None) -> Part:
    builder = FeatureBuilder(batch.rows, refuse, watch=True)
    targets = Targets.of(batch, cleaning.label, cleaning.weight, refuse, builder)
    targets = targets._replace(units=units(batch, targets) if units else None)
    targets.sides[targets.sides == 0] = TEST if cleaning.label else UNLABELLED
    return cleaning.part(batch, targets, [batch.column(name).texts() for name in kept], builder)


def _sentence(name: str, found: Checks) -> str:
    counts = zip(found, _PHRASES, strict=True)
    parts = (f"{counted(count, 'cell')} {'are' if count > 1 else 'is'} {what}" for count, what in counts if count)
    return f"Column {shown(name)}: {'; '.join(parts)}."
