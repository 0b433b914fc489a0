"""What cleaning makes of a column: dense features, levels, a date's calendar terms and a text's words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from steepest.data import CSR
from steepest.native import Array
from steepest.tables.batch import Numbers, Words
from steepest.tables.dates import DAY
from steepest.tables.reading import Reading

CALENDAR = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
}
# A term is told from the trend only if the dates cover about this many seconds.
LEAST_SPAN = {"month": 180 * DAY, "weekday": 13 * DAY, "hour": 0}
ROWS_PER_LEVEL = 5
# Scripts that leave no space between words count character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\w&&[^{_UNSPACED}]]+|[!?$€£%]|\p{{Emoji_Presentation}}"
_ASCII_WORD = r"[a-z0-9_]+|[!?$%]"
_STRETCH_BYTES = 2 << 20


class Feature(NamedTuple):
    """One dense column of a block, with its range and mean over the training rows."""

    name: str
    column: str  # that it came from
    role: Literal["number", "flag", "trend", "affix", "slope"]  # a flag is 1 where the column has a gap
    low: float
    high: float
    mean: float


class Levels(NamedTuple):
    """One category of a block. Code i is `levels[i]`, and its feature is called `name=level`."""

    name: str
    column: str
    levels: tuple[str, ...]


class ColumnReport(NamedTuple):
    name: str
    kind: str  # number, category, text, date or ignored; for the label, number or category
    missing: int  # in all the rows that were read
    done: str  # what was done, as a phrase


class Entries(NamedTuple):
    """Sparse features, in order of row."""

    rows: Array
    columns: Array
    values: Array


@dataclass
class FeatureBuilder:
    """The features of one batch, as each column's rule adds its own."""

    rows: int
    refuse: bool  # whether a bad cell is an error, or a gap
    watch: bool  # whether to count what training never saw
    dense: list[Array] = field(default_factory=list)
    codes: list[Array] = field(default_factory=list)
    entries: list[Entries] = field(default_factory=list)
    width: int = 0  # of the sparse features so far
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by column and by field of `Checks`

    def count(self, column: str, what: str, rows: Array | int) -> None:
        if found := rows if isinstance(rows, int) else int(np.count_nonzero(rows)):
            self.counts[column, what] += found

    def add_sparse(self, entries: Entries, width: int) -> None:
        self.entries.append(entries._replace(columns=entries.columns + self.width))
        self.width += width

    def sparse(self) -> CSR | None:
        if not self.entries:
            return None
        rows, columns, values = map(np.concatenate, zip(*self.entries, strict=True))
        order = np.argsort(rows, kind="stable") if self.entries[1:] else slice(None)
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=self.rows)))
        return CSR(starts, columns[order].astype(np.int32), values[order].astype(np.float64), self.width)


def calendar_values(term: str, column: Numbers) -> Array:
    """Each date's month, weekday or hour, from 0. A gap gets the number after the last."""
    seconds = np.nan_to_num(column.values) if column.gaps else column.values
    whole = np.floor(seconds / (3600 if term == "hour" else DAY)).astype(np.int64)
    first, last = int(whole.min(initial=0)), int(whole.max(initial=0))
    # Looking up is far quicker than working out, and there are seldom more days than rows.
    found = (
        _of_period(term, np.arange(first, last + 1)).take(whole - first)
        if last - first < len(whole)
        else _of_period(term, whole)
    )
    if column.gaps:
        found[np.isnan(column.values)] = len(CALENDAR[term])
    return found


def _of_period(term: str, whole: Array) -> Array:
    count = whole.view("M8[D]").astype("M8[M]").view(np.int64) if term == "month" else whole + 3 * (term == "weekday")
    size = len(CALENDAR[term])
    return np.asarray(count - count // size * size)


def split_words(column: Words, reading: Reading, separator: str = "") -> Iterator[tuple[Array, pl.Series]]:
    """Every word of every value, with the value that it is in. They come in stretches, to save memory."""
    places = np.flatnonzero(~reading.gaps(column))
    count = 1 + int(column.values.str.len_bytes().sum()) // _STRETCH_BYTES
    for stretch in np.array_split(places, count):
        texts = column.keys.gather(stretch)
        if separator:
            lists = texts.str.split(separator)
            yield np.repeat(stretch, lists.list.len().to_numpy()), lists.explode().drop_nulls().str.strip_chars()
            continue
        lists = texts.str.extract_all(_WORD if texts.str.contains("[^ -~]").any() else _ASCII_WORD)
        found = lists.explode().drop_nulls()
        # A long number is seldom seen twice, but its length tells a telephone number from a price.
        if texts.str.contains("[0-9]{5}").any() and len(long := found.str.contains("^[0-9]{5,}$").arg_true()):
            found = found.scatter(long, "(" + found.gather(long).str.len_bytes().cast(pl.String) + " digits)")
        yield np.repeat(stretch, lists.list.len().to_numpy()), found


def unspaced(texts: pl.Series) -> Array:
    """How many characters of each text are of a script that leaves no space between words."""
    sizes = texts.str.len_bytes().to_numpy()
    if sizes.max(initial=0) < 30 or not texts.str.contains("[^ -~]").any():
        return np.zeros_like(sizes)
    return np.where(sizes < 30, 0, texts.str.count_matches(f"[{_UNSPACED}]").to_numpy())


def once_each(owners: Array, places: Array, width: int) -> tuple[Array, Array]:
    """The different pairs of a value and a word, in order. A place of -1 is no word."""
    pairs = np.sort((owners * width + places)[places >= 0])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    owners = pairs // width
    return owners, (pairs - owners * width).astype(np.int32)


def trend(seconds: Array, reading: Reading, origin: int) -> Array:
    return np.asarray((seconds - origin * DAY) / (3600 if reading.form == "time" else DAY))


def level_order(key: str) -> tuple[float, str]:
    """Numbers by value, then words."""
    try:
        return (value if np.isfinite(value := float(key)) else np.inf), key
    except ValueError:
        return np.inf, key
