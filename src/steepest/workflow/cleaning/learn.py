"""From the training rows to a rule for each column."""

import operator
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.kernels.block import Array
from steepest.sources.source import Source
from steepest.tables import cells
from steepest.tables.batch import Batch, Numbers
from steepest.tables.dates import DAY
from steepest.tables.names import fold, is_unnamed, shown
from steepest.tables.reading import Reading
from steepest.workflow.cleaning import calendar, survey, tally
from steepest.workflow.cleaning.rows import Targets
from steepest.workflow.cleaning.rules import (
    GAP,
    AnyRule,
    Category,
    Date,
    Ignored,
    Number,
    Pairs,
    Text,
    level_order,
    trend,
)
from steepest.workflow.cleaning.survey import Extent, Variety

MAX_LEVELS = 5_000  # of one column; rarer ones are pooled
MAX_WORDS = 20_000  # of one column
_FIRST_ROWS = 20_000  # by which a column named like an identifier is judged
_IDENTIFIER = re.compile(
    r"(?:^|[\W_])(?i:id|pid|uid|uuid|guid|idx|key|no|nr|num|number|serial|rownames?)\W*$|[a-z0-9](?:Id|ID|No|Number|Key)$"
    r"|(?i:^id[\W_]|^(?:row|record|sample|obs|observation|order|index|level_0|#|sl|sr|sno|serial.*)$"
    r"|^(?:row|record|user|customer|client|patient|order|item|product|employee|member|passenger|case)[\W_]?(?:id|index|num|no)$)"
)


class Placed(NamedTuple):
    """A batch whose numbers and dates are all `Numbers`, with each row's side of the split."""

    batch: Batch
    targets: Targets
    kept: Sequence[pl.Series]

    @property
    def train(self) -> Array | None:
        chosen = self.targets.slots >= 0
        return None if chosen.all() else np.flatnonzero(chosen)


class Wish(NamedTuple):
    """What is known of a column before its training rows are seen."""

    name: str
    reading: Reading
    kind: str | None = None  # if the user gave one
    insisted: bool = False  # the user named it, so it is no identifier
    reason: str = ""  # why it is not a feature, if it is not


def learn(placed: Source[Placed], wishes: Sequence[Wish], rows: int, has_header: bool) -> list[AnyRule]:
    """`rows` is the number of training rows."""
    found = placed.reduce(partial(_survey, wishes=wishes), _add_each)
    identifiers = _identifiers(placed, wishes, has_header)
    rules: dict[str, AnyRule] = {}
    texts = []
    for wish, seen in zip(wishes, found, strict=True):
        reason = wish.reason or "an identifier" * (wish.name in identifiers)
        if reason or wish.reading.form == "empty":
            rules[wish.name] = Ignored(wish.name, seen if isinstance(seen, int) else seen.missing, reason or "empty")
        elif isinstance(seen, Extent):
            rules[wish.name] = _number(wish, seen, rows)
        elif (rule := _category(wish, seen, rows)) is not None:
            rules[wish.name] = rule
        else:
            rules[wish.name] = Ignored(wish.name, seen.missing, "text in which no word recurs")
            texts.append(wish)
    if texts:
        # Beside other columns, rare words would only add noise.
        least = 2 if all(isinstance(rule, Ignored) for rule in rules.values()) else 5
        for wish, counts in zip(texts, placed.reduce(partial(_count_words, wishes=texts), _add_each), strict=True):
            if vocabulary := _vocabulary(counts, least, rows):
                rules[wish.name] = Text(wish.name, rules[wish.name].missing, wish.reading, vocabulary)
    return list(rules.values())


def learn_pairs(placed: Source[Placed], width: int) -> list[AnyRule]:
    indices = np.flatnonzero(placed.reduce(partial(_indices_used, width=width), operator.or_))
    return [Pairs("index:value", 0, tuple(indices.tolist()))] if len(indices) else []


def _indices_used(placed: Placed, width: int) -> Array:
    sparse = placed.batch.sparse
    assert sparse
    used = np.zeros(width, bool)
    used[sparse.columns[np.repeat(placed.targets.slots >= 0, np.diff(sparse.starts))]] = True
    return used


def _add_each(one: list[Any], other: list[Any]) -> list[Any]:
    return list(map(operator.add, one, other))


def _survey(placed: Placed, wishes: Sequence[Wish]) -> list[Any]:
    batch, train = placed.batch, placed.train
    found: list[Any] = []
    for name, reading, _, _, reason in wishes:
        column = batch.column(name)
        if reason or reading.form == "empty":
            found.append(
                column.gaps if isinstance(column, Numbers) else int(column.counts()[reading.gaps(column)].sum())
            )
        elif isinstance(column, Numbers) and reading.form != "words":
            found.append(Extent.of(column, train))
        else:
            found.append(Variety.of(batch, name, reading, train))
    return found


def _count_words(placed: Placed, wishes: Sequence[Wish]) -> list[tally.Tally]:
    return [survey.count_words(placed.batch, wish.name, wish.reading, placed.train) for wish in wishes]


def _vocabulary(counts: tally.Tally, least: int, rows: int) -> tuple[str, ...]:
    whole = counts.added_up()
    useful = (whole.counts >= least) & (whole.counts < rows)
    ranked = sorted(zip((-whole.counts[useful]).tolist(), whole.keys.filter(useful).to_list(), strict=True))
    return tuple(sorted(word for _, word in ranked[:MAX_WORDS]))


def _identifiers(placed: Source[Placed], wishes: Sequence[Wish], has_header: bool) -> set[str]:
    """The columns of unique numbers that are named like an identifier, or not at all."""
    inputs = [wish for wish in wishes if not wish.reason]
    numeric = [wish.name for wish in inputs if wish.reading.form == "number" and not (wish.kind or wish.insisted)]
    if has_header:
        # Beside `votes_yes`, the end of `votes_no` does not stand for "number".
        answers = {fold(wish.name)[:-3] + "no" for wish in wishes if fold(wish.name).endswith("yes")}
        named = [name for name in numeric if _IDENTIFIER.search(name) or is_unnamed(name)]
        suspects = [name for name in named if fold(name) not in answers]
    else:
        suspects = [name for name in numeric[:1] if name == "1" and len(inputs) > 2]
    if not suspects or len(inputs) == 1:
        return set()
    rows, *columns = placed.reduce(partial(_first_rows, names=suspects), _side_by_side)
    return {name for name, values in zip(suspects, columns, strict=True) if _is_identifier(values, rows, has_header)}


def _first_rows(placed: Placed, names: Sequence[str]) -> Array:
    """The numbers of the first training rows, and under them the columns' values."""
    batch = placed.batch
    rows = np.flatnonzero(placed.targets.slots[: max(0, _FIRST_ROWS - batch.first_row)] >= 0)
    columns = (cast(Numbers, batch.column(name)) for name in names)
    return np.array([rows + batch.first_row, *(column.values[rows] for column in columns)], np.float64)


def _side_by_side(one: Array, other: Array) -> Array:
    return np.hstack([one, other])


def _is_identifier(values: Array, rows: Array, is_named: bool) -> bool:
    known = values[~np.isnan(values)]
    if not len(known) or (known % 1).any():
        return False
    # Past 2**53, different codes round to one float.
    if len(np.unique(known)) < 0.9 * len(known) and known.max() < 2**53:
        return False
    # With no header every name is empty, so it must also look the part: a count of rows, or a long code.
    counts_rows = len(rows) > 5 and bool((values == rows).all() or (values == rows + 1).all())
    return is_named or counts_rows or bool(known.max() >= 1e6 and known.min() > 0)


def _number(wish: Wish, seen: Extent, rows: int) -> AnyRule:
    name, reading = wish.name, wish.reading
    if not seen.count or (seen.low == seen.high and seen.count == rows):
        return Ignored(name, seen.missing, "constant" if seen.count else "empty")
    low, high, gap_share = float(seen.low), float(seen.high), 1 - seen.count / rows
    mean = min(high, max(low, seen.total / seen.count))
    if reading.form == "number":
        return Number(name, seen.missing, reading, low, high, mean, gap_share)
    terms = {}
    for term, counts in zip(calendar.NAMES, np.asarray(seen.calendar), strict=True):
        levels = np.flatnonzero(counts).tolist()
        is_steady = term == "hour" or (reading.form == "date" and high - low >= calendar.LEAST_SPAN[term])
        if is_steady and 1 < len(levels) <= seen.count / calendar.ROWS_PER_LEVEL:
            terms[term] = tuple(levels)
    origin = int(low // DAY) if reading.form == "date" else 0
    low, high, mean = trend(np.array([low, high, mean]), reading, origin).tolist()
    return Date(name, seen.missing, reading, low, high, mean, gap_share, origin, terms)


def _category(wish: Wish, seen: Variety, rows: int) -> AnyRule | None:
    """None for text."""
    name = wish.name
    counts = seen.tally.added_up() if len(seen.tally.keys) > 1000 else seen.tally
    different = counts.keys.n_unique() if counts.is_whole else seen.filled
    wordiness = seen.words / max(seen.filled, 1)
    is_varied = different > max(seen.filled / 2, 10)
    if wish.kind == "text" or (
        not wish.kind and ((is_varied and wordiness >= 2) or (different > 200 and wordiness >= 5))
    ):
        return None
    if not counts.is_whole and wish.kind:
        raise InputError(f"Column {shown(name)} has too many levels for a category. The limit is {tally.MOST:,}.")
    if not counts.is_whole or (different > 0.9 * seen.filled > 2 and not (wish.kind or wish.insisted)):
        return Ignored(name, seen.missing, "an identifier")
    found = counts.by_key()
    if is_truth := cells.is_truth([key for key in found if key]):
        spelt, found = found, {}
        for key, (count, spelling) in spelt.items():
            total, usual = found.get(cells.TRUTHS.get(key, key), (0, spelling))
            found[cells.TRUTHS.get(key, key)] = total + count, usual
    if len(found) < 2:
        return Ignored(name, seen.missing, "constant" if seen.filled else "empty")
    least = 1 if wish.kind else min(2 + rows // 1000, 5)
    ranked = sorted(found, key=lambda key: (key != "", -found[key][0], key))
    common = [key for key in ranked[:MAX_LEVELS] if found[key][0] >= least or not key]
    if len(common) >= len(found) - 1 or (not common and len(found) <= 10):
        common = ranked
    if not common:
        return Ignored(name, seen.missing, "every value is rare")
    keys = tuple(sorted(common, key=lambda key: (key == "", level_order(key))))
    levels = tuple(found[key][1] if key else GAP for key in keys)
    return Category(name, seen.missing, wish.reading, keys, levels, len(found) - len(keys), is_truth)
