"""The label: a number to predict, or classes in a fixed order."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal

import msgspec
import numpy as np

from steepest.errors import InputError
from steepest.native import Array
from steepest.options.commands import CleanOptions
from steepest.options.declaration import spelt
from steepest.tables import cells
from steepest.tables.affixes import PAIR, is_unit
from steepest.tables.batch import Batch
from steepest.tables.judgement import STRAY_SHARE, words_of
from steepest.tables.profile import Profile
from steepest.tables.reading import Reading
from steepest.tables.table import Table
from steepest.text import listed, shown
from steepest.workflow.cleaning.features import FeatureBuilder, level_order
from steepest.workflow.cleaning.rules import level_keys, places_in, read_numbers
from steepest.workflow.cleaning.survey import Tally

MAX_CLASSES = 1000
UNLABELLED, OTHER_CLASS = -2, -3
_FEW_CLASSES = 20  # so few are believed, whatever they look like


class Label(msgspec.Struct, frozen=True):
    name: str
    task: Literal["regression", "classification"]
    reading: Reading
    classes: tuple[str, ...] = ()  # class i has code i; of two, the second is the positive one
    keys: tuple[str, ...] = ()
    is_truth: bool = False
    against_rest: bool = False  # the first class is every class but the second

    def __post_init__(self) -> None:
        count = len(self.classes)
        if count != len(set(self.keys)) or count != len(self.keys) or (count < 2) != (self.task == "regression"):
            raise ValueError(f"the classes of label {shown(self.name)} do not fit its task")

    @property
    def values(self) -> Array:
        """The classes as a program would want them: integers, floats, truths or strings."""
        if self.is_truth and {name.lower() for name in self.classes} == {"true", "false"}:
            return np.array([key == "true" for key in self.keys])
        # Not `self.keys`, in which 0 and 1 have become false and true.
        if cells.keys_of(self.classes) != list(self.classes) or np.inf in (level_order(own)[0] for own in self.classes):
            return np.array(self.classes, object)
        numbers = np.array(self.classes, np.float64)
        if np.abs(numbers).max() >= 2**53 and all(own.lstrip("-").isdigit() for own in self.classes):
            return np.array(list(map(int, self.classes)))
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53 else numbers

    def encode(self, batch: Batch, builder: FeatureBuilder | None = None) -> tuple[Array, Array | None]:
        """Each row's number or class, and unless every row has one, 0 or the reason why it has none."""
        if self.task == "regression":
            column = read_numbers(batch, self.name, self.reading, builder)
            if not column.gaps:
                return column.values, None
            gaps = np.isnan(column.values)
            return np.where(gaps, 0, column.values), gaps * np.int8(UNLABELLED)
        numbers = self.reading.form == "number" and read_numbers(batch, self.name, self.reading, builder)
        words = (numbers or batch.column(self.name)).words()
        keys = level_keys(words, self.reading, self.is_truth)
        codes = places_in(self.keys, keys)
        codes[codes < 0] = 0 if self.against_rest else OTHER_CLASS
        codes[self.reading.gaps(words)] = UNLABELLED
        found = codes.take(words.codes)
        return (found, None) if (codes >= 0).all() else (np.maximum(found, 0), np.minimum(found, 0).astype(np.int8))


def learn_label(table: Table, options: CleanOptions) -> tuple[Label, Label]:
    """The label to predict, and the same with its classes as they would be had no positive one been named."""
    name = table.find(options.label, spelt("label"))
    reading = table.reading(name)
    where = f"In {table.name}, the label {shown(name)}"
    if reading.form == "empty":
        raise InputError(f"{where} is empty in every row.")
    wants_classes = options.task == "classification" or bool(options.classes) or options.positive is not None
    if reading.form == "date" and not wants_classes:
        raise InputError(f"{where} holds dates. A label is a number or a class.")
    if reading.form == "time" and not wants_classes:
        reading = msgspec.structs.replace(reading, form="number", unit="s", factors={PAIR: 60.0})
    if is_forced := options.task == "regression" and reading.form != "number":
        reading = msgspec.structs.replace(table.reading(name, "number"), missing=reading.missing, forgiving=False)
    if reading.form == "number" and reading.affixes and wants_classes:
        reading = table.reading(name, "category")
    if reading.form == "number" and not wants_classes:
        _check_units(where, reading, table.profiles[name])
        few = table.batches.reduce(lambda batch: _few_numbers(batch, name, reading, is_forced), _fewest)
        if len(few) < 2 and table.rows > 1:
            raise InputError(f"{where} is {'the same' if len(few) else 'missing'} in every row.")
        if len(few) != 2 or options.task == "regression":
            return (Label(name, "regression", reading),) * 2
    return _classes(table, name, reading, options)


def _check_units(where: str, reading: Reading, profile: Profile) -> None:
    """A feature's other units get slopes of their own, but a label has only one."""
    common = [word for word, count in words_of(profile).most_common() if count > STRAY_SHARE * profile.numbers]
    # Words beside bare numbers are flags, unless they are known units.
    units = [word for word in common if "" not in common or not word or is_unit(word)]
    if len(units) > 1 and not reading.factors:
        names = listed([word or "none" for word in units])
        raise InputError(f"{where} has numbers in different units, such as {names}. Convert them to one.")


def _few_numbers(batch: Batch, name: str, reading: Reading, refuse: bool) -> Array:
    """The column's different values, or any three of them."""
    column, bad = reading.numbers(batch.column(name))
    if refuse and bad is not None:
        raise InputError(
            f"{batch.place(row := int(bad.argmax()))}: the label {shown(name)} is {shown(batch.cell(name, row))}, but "
            f"regression needs a number. If that stands for a gap, pass it to {spelt('missing', ...)}."
        )
    values = column.values
    found = _fewest(values[:100], values[:0])
    return found if len(found) == 3 else _fewest(values[~np.isin(values, found)], found)


def _fewest(one: Array, other: Array) -> Array:
    found = np.unique(np.append(one, other))
    return np.asarray(found[~np.isnan(found)][:3])


def _count_classes(batch: Batch, name: str, reading: Reading) -> Tally:
    column = batch.column(name)
    if reading.form == "number":
        column = reading.numbers(column)[0]
    words = column.words()
    return Tally.of(level_keys(words, reading, False), words.values, words.counts())


def _classes(table: Table, name: str, reading: Reading, options: CleanOptions) -> tuple[Label, Label]:
    where = f"The label {shown(name)} of {table.name}"
    tally = table.batches.reduce(partial(_count_classes, name=name, reading=reading))
    found = {key: spelling for key, (_, spelling) in tally.by_key().items() if key}
    asked = _asked(options.classes, found)
    # NA is how R writes a gap, unless it stands among codes such as EU and AS.
    are_codes = all(len(spelling) == 2 and spelling.isupper() for spelling in found.values())
    if "na" in found and "na" not in asked and not are_codes:
        reading = msgspec.structs.replace(reading, missing=(*reading.missing, "na"))
        del found["na"]
    aliases = cells.TRUTHS if cells.is_truth(found) else {}
    found = {aliases.get(key, key): spelling for key, spelling in reversed(found.items())}

    def among(keys: Collection[str], key: str) -> str:
        if aliases.get(key, key) not in keys:
            classes = listed([found[key] for key in sorted(keys, key=level_order)])
            raise InputError(f"{where} has no class {shown(key)}, only {classes}.")
        return aliases.get(key, key)

    keys = sorted({among(found, key) for key in asked} or found, key=level_order)
    if not tally.is_whole or len(keys) > min(MAX_CLASSES, max(_FEW_CLASSES, tally.counts.sum() // 2)):
        raise _too_many(where, table.profiles[name])
    if reading.form == "number" and len(keys) > _FEW_CLASSES and any(level_order(key)[0] % 1 for key in keys):
        raise InputError(f"{where} has {len(keys):,} values with fractions, so it is a quantity. {_for_a_number()}")
    if len(keys) < 2:
        raise InputError(f"{where} needs two classes, but has only {listed([found[key] for key in keys]) or 'gaps'}.")

    def in_order(keys: Sequence[str]) -> Label:
        return Label(name, "classification", reading, tuple(found[key] for key in keys), tuple(keys), bool(aliases))

    plain = in_order(keys)
    if options.positive is not None:
        positive = among(keys, cells.keys_of([str(options.positive)])[0])
        if len(keys) > 2 and asked:
            raise InputError(f"{spelt('positive')} names one of two classes, but {spelt('classes')} has more.")
        if len(keys) > 2:
            classes = f"not {found[positive]}", found[positive]
            return Label(name, "classification", reading, classes, ("", positive), bool(aliases), True), plain
        keys.sort(key=positive.__eq__)
    return in_order(keys), plain


def _for_a_number() -> str:
    task = spelt("task", "classification")
    return f"For a number, leave out {task}, and any {spelt('model')} or option for classifiers."


def _too_many(where: str, profile: Profile) -> InputError:
    advice = "Is it the right column?"
    if not profile.strays:
        advice = _for_a_number()
    elif 2 * profile.numbers > profile.filled:
        advice = f"If it holds numbers, pass its words ({listed(profile.strays[:3])}) to {spelt('missing', ...)}."
    return InputError(
        f"{where} has too many different values for classes: there can be {MAX_CLASSES:,}, "
        f"with two rows for each. {advice}"
    )


def _asked(classes: Sequence[str], found: dict[str, str]) -> list[str]:
    """The keys of the classes asked for. An entry is split at its commas, unless it is a class as it stands."""
    entries = [str(entry) for entry in ([classes] if isinstance(classes, str) else classes)]
    whole = zip(entries, cells.keys_of(entries), strict=True)
    return [key for entry, own in whole for key in ([own] if own in found else cells.keys_of(entry.split(",")))]
