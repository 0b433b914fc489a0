"""From the training rows to a rule for each column."""

import operator
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from steepest.data import CSR, Source
from steepest.errors import InputError
from steepest.native import Array
from steepest.tables import cells
from steepest.tables.batch import Batch, Numbers, Packed
from steepest.tables.dates import DAY
from steepest.tables.names import fold, is_unnamed
from steepest.tables.reading import Reading
from steepest.text import shown
from steepest.workflow.cleaning import survey
from steepest.workflow.cleaning.cleaning import Targets
from steepest.workflow.cleaning.features import CALENDAR, LEAST_SPAN, ROWS_PER_LEVEL, level_order, trend
from steepest.workflow.cleaning.rules import GAP, Affix, AnyRule, Category, Date, Ignored, Number, Pairs, Text
from steepest.workflow.cleaning.survey import MOST_SPELLINGS, Extent, Tally, Variety

MAX_LEVELS = 5_000  # of one column; rarer ones are pooled
MAX_WORDS = 20_000  # of one column
# Each term has a weight for each class. Past so many, rare words share terms, which tells far more than dropping them.
_WORD_WEIGHTS, _FEWEST_TERMS = 3_000_000, 300
_FIRST_ROWS = 20_000  # by which a column named like an identifier is judged
_ROWS_FOR_FLAG, _ROWS_FOR_SLOPE = 2, 10  # of an affix
_ROUNDING = 1e-9
_LISTS_PER_ITEM = 2  # with fewer different lists, they do as well as levels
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
        chosen = self.targets.sides >= 0
        return None if chosen.all() else np.flatnonzero(chosen)


class ColumnSpec(NamedTuple):
    """What is known of a column before its training rows are seen."""

    name: str
    reading: Reading
    kind: str | None = None  # if the user gave one
    insisted: bool = False  # the user named it, so it is no identifier, and keeps every level
    reason: str = ""  # why it is not a feature, if it is not


def learn(
    placed: Source[Placed], specs: Sequence[ColumnSpec], rows: int, has_header: bool, classes: int
) -> list[AnyRule]:
    """`rows` is the number of training rows."""
    found = placed.reduce(partial(_survey, specs=specs), _add_each)
    identifiers = _identifiers(placed, specs, has_header)
    rules: dict[str, AnyRule] = {}
    texts = []
    for spec, seen in zip(specs, found, strict=True):
        reason = spec.reason or "an identifier" * (spec.name in identifiers)
        if reason or spec.reading.form == "empty":
            rules[spec.name] = Ignored(spec.name, seen if isinstance(seen, int) else seen.missing, reason or "empty")
        elif isinstance(seen, Extent):
            rules[spec.name] = _number(spec, seen, rows)
        elif (rule := _category(spec, seen, rows)) is not None:
            rules[spec.name] = rule
        else:
            rules[spec.name] = Ignored(spec.name, seen.missing, "text in which no word recurs")
            texts.append(spec)
    if texts:
        # Beside other columns, rare words would only add noise.
        least = 2 if all(isinstance(rule, Ignored) for rule in rules.values()) else 5
        counted_words = placed.map(lambda own: [survey.count_words(own.batch, *spec[:2], own.train) for spec in texts])
        for spec, counts in zip(texts, counted_words.reduce(list, _add_each), strict=True):
            if vocabulary := _vocabulary(counts, least, rows):
                most = max(_WORD_WEIGHTS // max(classes, 1) // len(texts), _FEWEST_TERMS)
                rules[spec.name] = _text(spec, rules[spec.name].missing, vocabulary, most)
            elif spec.insisted:
                rules[spec.name] = cast(
                    AnyRule, _category(spec._replace(kind="category"), found[specs.index(spec)], rows)
                )
    return list(rules.values())


def learn_pairs(placed: Source[Placed], width: int) -> list[AnyRule]:
    def used(own: Placed) -> Array:
        csr = cast(CSR, own.batch.csr)
        return np.bincount(csr.columns[own.targets.sides[csr.owners] == 0], minlength=width) > 0

    indices = np.flatnonzero(placed.reduce(used, operator.or_))
    return [Pairs("index:value", 0, tuple(indices.tolist()))] if len(indices) else []


def _add_each(one: list[Any], other: list[Any]) -> list[Any]:
    return list(map(operator.add, one, other))


def _survey(placed: Placed, specs: Sequence[ColumnSpec]) -> list[Any]:
    batch, train = placed.batch, placed.train
    found: list[Any] = []
    packed = batch.columns
    extents = dict(zip(packed, Extent.of_each(packed, train), strict=True)) if isinstance(packed, Packed) else {}
    for name, reading, _, _, reason in specs:
        if reading.form == "number" and not reason and batch.holds_packed(name):
            found.append(extents[name])
            continue
        column = batch.column(name)
        if reason or reading.form == "empty":
            found.append(column.gaps if isinstance(column, Numbers) else reading.count_gaps(column))
        elif isinstance(column, Numbers) and reading.form != "words":
            found.append(Extent.of(column, train))
        else:
            found.append(Variety.of(batch, name, reading, train))
    return found


def _vocabulary(counts: Tally, least: int, rows: int) -> dict[str, int]:
    """Each word's rows, the commonest first."""
    whole = counts.added_up()
    useful = (whole.counts >= least) & (whole.counts < rows)
    ranked = sorted(zip((-whole.counts[useful]).tolist(), whole.keys.filter(useful).to_list(), strict=True))
    return {word: -negated for negated, word in ranked[:MAX_WORDS]}


def _text(spec: ColumnSpec, missing: int, vocabulary: dict[str, int], most: int) -> Text:
    """With at most so many terms. A word has one of its own if it is as common as the average term would be."""
    words, counts = tuple(vocabulary), np.array(list(vocabulary.values()))
    own = len(words) if len(words) <= most else min(int((counts * most >= counts.sum()).sum()), most // 2)
    pools = 0 if own == len(words) else most - own
    return Text(spec.name, missing, spec.reading, tuple(sorted(words[:own])), "", pools, words[own:])


def is_named_like_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(name)) or is_unnamed(name)


def _identifiers(placed: Source[Placed], specs: Sequence[ColumnSpec], has_header: bool) -> set[str]:
    """The columns of unique numbers that are named like an identifier, or not at all."""
    inputs = [spec for spec in specs if not spec.reason]
    numeric = [spec.name for spec in inputs if spec.reading.form == "number" and not (spec.kind or spec.insisted)]
    if has_header:
        # Beside `votes_yes`, the end of `votes_no` does not stand for "number".
        answers = {fold(spec.name)[:-3] + "no" for spec in specs if fold(spec.name).endswith("yes")}
        suspects = [name for name in numeric if is_named_like_identifier(name) and fold(name) not in answers]
    else:
        suspects = [name for name in numeric[:1] if name == "1" and len(inputs) > 2]
    if not suspects or len(inputs) == 1:
        return set()
    rows, *columns = np.hstack(placed.gather(partial(_first_rows, names=suspects)))
    return {name for name, values in zip(suspects, columns, strict=True) if _is_identifier(values, rows, has_header)}


def _first_rows(placed: Placed, names: Sequence[str]) -> Array:
    """The numbers of the first training rows, and under them the columns' values."""
    batch = placed.batch
    rows = np.flatnonzero(placed.targets.sides[: max(0, _FIRST_ROWS - batch.first_row)] >= 0)
    columns = (cast(Numbers, batch.column(name)) for name in names)
    return np.array([rows + batch.first_row, *(column.values[rows] for column in columns)], np.float64)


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


def _number(spec: ColumnSpec, seen: Extent, rows: int) -> AnyRule:
    name, reading = spec.name, spec.reading
    if not seen.count or (seen.low == seen.high and seen.count == rows):
        return Ignored(name, seen.missing, "constant" if seen.count else "empty")
    low, high, gap_share = float(seen.low), float(seen.high), 1 - seen.count / rows
    mean = min(high, max(low, seen.total / seen.count))
    if reading.form == "number":
        return Number(name, seen.missing, reading, low, high, mean, gap_share, _affixes(reading, seen, rows))
    terms = {}
    for term, counts in zip(CALENDAR, np.asarray(seen.calendar), strict=True):
        levels = np.flatnonzero(counts).tolist()
        is_steady = term == "hour" or (reading.form == "date" and high - low >= LEAST_SPAN[term])
        if is_steady and 1 < len(levels) <= seen.count / ROWS_PER_LEVEL:
            terms[term] = tuple(levels)
    origin = int(low // DAY) if reading.form == "date" else 0
    low, high, mean = trend(np.array([low, high, mean]), reading, origin).tolist()
    return Date(name, seen.missing, reading, low, high, mean, gap_share, (), origin, terms)


def _affixes(reading: Reading, seen: Extent, rows: int) -> tuple[Affix, ...]:
    """Those that enough rows have, and enough lack, to tell their effect from the number's."""
    found = []
    for name, (count, total, squares) in zip(reading.affixes, np.asarray(seen.affixes).tolist() or (), strict=False):
        if (fewer := min(count, seen.count - count)) >= _ROWS_FOR_FLAG:
            varies = squares - total**2 / count > _ROUNDING * squares and fewer >= _ROWS_FOR_SLOPE
            found.append(Affix(name, count / rows, total / rows if varies else None))
    return tuple(found)


def _list_of_items(spec: ColumnSpec, seen: Variety, keys: pl.Series) -> Text | None:
    """For cells that list some of a few items, as ticked boxes do."""
    for separator in ",;|":
        if 2 * keys.str.contains(separator, literal=True).sum() >= len(keys) > 0:
            lists = [key.split(separator) for key in keys.unique() if key]
            items = {item.strip() for own in lists for item in own} - {""}
            if _LISTS_PER_ITEM * len(items) <= len(lists) and len(set(map(len, lists))) > 1:
                return Text(spec.name, seen.missing, spec.reading, tuple(sorted(items, key=level_order)), separator)
    return None


def _category(spec: ColumnSpec, seen: Variety, rows: int) -> AnyRule | None:
    """None for text."""
    name = spec.name
    counts = seen.tally.added_up() if len(seen.tally.keys) > 1000 else seen.tally
    different = counts.keys.n_unique() if counts.is_whole else seen.filled
    if counts.is_whole and not spec.kind and (listing := _list_of_items(spec, seen, counts.keys)):
        return listing
    wordiness = seen.words / max(seen.filled, 1)
    is_varied = different > max(seen.filled / 2, 10)
    is_wordy = (is_varied and wordiness >= 2) or (different > 200 and wordiness >= 5)
    if spec.kind == "text" or (is_wordy and not spec.kind):
        return None
    if not counts.is_whole and (spec.kind or spec.insisted):
        raise InputError(f"Column {shown(name)} has too many levels for a category. The limit is {MOST_SPELLINGS:,}.")
    if not counts.is_whole or (different > 0.9 * seen.filled > 2 and not (spec.kind or spec.insisted)):
        return Ignored(name, seen.missing, "an identifier")
    if is_truth := cells.is_truth((found := counts.by_key()).keys() - {""}):
        found = counts.by_key(cells.TRUTHS)
    if len(found) < 2:
        return Ignored(name, seen.missing, "constant" if seen.filled else "empty")
    least = 1 if spec.kind else min(2 + rows // 1000, 5)
    ranked = sorted(found, key=lambda key: (key != "", -found[key][0], key))
    common = [key for key in ranked[:MAX_LEVELS] if found[key][0] >= least or not key]
    if spec.insisted or len(common) >= len(found) - 1 or (not common and len(found) <= 10):
        common = ranked
    if not common:
        return Ignored(name, seen.missing, "every value is rare")
    keys = tuple(sorted(common, key=lambda key: (key == "", level_order(key))))
    levels = tuple(found[key][1] if key else GAP for key in keys)
    return Category(name, seen.missing, spec.reading, keys, levels, len(found) - len(keys), is_truth)
