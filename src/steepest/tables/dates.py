"""Dates and times of day in their usual spellings, as seconds on the clock that they are written in."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables.cells import PADDING, bare

DAY = 86_400
FIRST_YEAR = 1970  # of the hundred that two digits stand for, unless a column shows others
_MONTHS = "january february march april may june july august september october november december"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_LONG_MONTH = f"(?:{_MONTHS.replace(' ', '|')}|sept)"
_CLOCK = r"[0-9]{1,2}[:.][0-9]{2}(?:[:.][0-9]{2}(?:\.[0-9]+)?)?(?: ?[ap]m)?"
_ZONE = r"(?:z|(?:utc|gmt)? ?[+-][0-9]{2}(?::?[0-9]{2})?(?: [a-z]{3,4})?|[a-z]{2,3}t|utc)"
_TIDYING = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"([0-9])(?:st|nd|rd|th)\b", "${1}"),
    (rf"(:[0-9]{{2}}(?:[.,][0-9]+)?(?: ?[ap]m)?) ?{_ZONE}\b", "${1}"),
    (r"(:[0-9]{2}),([0-9])", "${1}.${2}"),
    (r"([0-9])t([0-9])", "${1} ${2}"),
    (rf"({_MONTH})[a-z]*\.?", "${1}"),
    (r"(?: at | of |[\s,])+", " "),
    (rf"^({_MONTH} [0-9]+) ([0-9:]+) ([0-9]{{4}})$", "${1} ${3} ${2}"),
    (r"^([0-9]{4})[年년] ?([0-9]+)[月월] ?([0-9]+)[日일]", "${1}-${2}-${3}"),
)  # fmt: skip
# A date's pattern, and its format with the day first and with the month first.
_SMALL, _YEAR = "[0-9]{1,2}", "[12][0-9]{3}"
_DATES = (
    (rf"[0-9]{{4}}([-/.]){_SMALL}\1{_SMALL}", "%Y{0}%m{0}%d", None),
    (rf"{_SMALL}([-/.]|\. ){_SMALL}\1[0-9]{{4}}", "%d{0}%m{0}%Y", "%m{0}%d{0}%Y"),
    (rf"{_SMALL}([-/.]){_SMALL}\1[0-9]{{2}}", "%d{0}%m{0}%y", "%m{0}%d{0}%y"),
    (rf"{_SMALL}([-/ ]?|\. ){_MONTH}([-/ ]?)[0-9]{{4}}", "%d{0}%b{1}%Y", None),
    (rf"{_SMALL}([-/ ]?){_MONTH}([-/ ]?)[0-9]{{2}}", "%d{0}%b{1}%y", None),
    (rf"{_MONTH}([-/ ]){_SMALL}([-/ ])[0-9]{{4}}", "%b{0}%d{1}%Y", None),
    (rf"{_YEAR}([-/ ]){_MONTH}\1{_SMALL}", "%Y{0}%b{0}%d", None),
    (rf"{_YEAR}[01][0-9][0-3][0-9]", "%Y%m%d", None),
)
_WHOLE_MONTHS = (
    (rf"^({_YEAR})[-/m]({_SMALL})$", "${1}-${2}-01"),
    (rf"^({_SMALL})[-/]({_YEAR})$", "${2}-${1}-01"),
    (rf"^({_MONTH})[-/ ]({_YEAR})$", "01 ${1} ${2}"),
    (rf"^({_YEAR})[-/ ]({_MONTH})$", "01 ${2} ${1}"),
    *((rf"^({_YEAR})[- ]?q{n + 1}$|^q{n + 1}[- ]({_YEAR})$", f"${{1}}${{2}}-{3 * n + 1}-01") for n in range(4)),
)
LIKELY = (
    r"^(?:[a-z]{3,9}\.?,? +)?(?:[0-9]{1,4}(?:[-/.]|\. )[0-9]{1,2}(?:[-/.]|\. )[0-9]{1,4}(?:$|[t ,])"
    rf"|{_YEAR}[年년]|[0-9]{{8}}[t ][0-9]|(?:[0-9]{{1,4}}(?:st|nd|rd|th|\.)?(?: of)?[-/ ]?)?"
    rf"(?:{_LONG_MONTH}|{_MONTH})[-/ .,]*[0-9]{{1,4}}"
    rf"|{_YEAR}(?:[-/m]{_SMALL}|[-/ ](?:{_LONG_MONTH}|{_MONTH})|[- ]?q[1-4])$"
    rf"|(?:{_SMALL}[-/]|q[1-4][- ]){_YEAR}$)"
)  # fmt: skip
TIME = r"^([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?|\.([0-5][0-9])\.([0-5][0-9]))\s?([ap]m)?$"
_ISO = r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(?:(Z)|([+-]\d\d:\d\d))?)?"
_MOST_SPELLINGS = 24  # in one column of one batch


def parse(cells: pl.Series, day_first: bool, first_year: int = FIRST_YEAR) -> Array:
    """Seconds since 1970 for each cell, or NaN. `day_first` settles 01/02/2024, and `first_year` 01/02/45."""
    seconds = np.full(len(cells), np.nan)
    cells = bare(cells)
    # ISO dates are by far the commonest, and Polars reads them several times as fast as other spellings.
    if iso := re.fullmatch(_ISO, cells[0] if len(cells) else ""):
        clocks = cells.str.head(-6).zip_with(cells.str.contains("[+-][0-9:]{5}$"), cells) if iso[3] else cells
        seconds = _read(clocks, "%Y-%m-%d" + (f"{iso[1]}%H:%M:%S{iso[2] or ''}" if iso[1] else ""))
    left = np.flatnonzero(np.isnan(seconds))
    if len(left):
        rest = cells.gather(left).str.to_lowercase()
        likely = rest.str.contains(f"{LIKELY}|^[0-9]{{8}}$")
        if likely.any():
            seconds[left[likely.to_numpy()]] = _read_each_spelling(_tidied(rest.filter(likely)), day_first, first_year)
    return seconds


def _tidied(cells: pl.Series) -> pl.Series:
    if cells.str.contains(r"[a-z,+]|\s\s|[^ -~]|:.*-").any():
        for pattern, replacement in _TIDYING:
            cells = cells.str.replace_all(pattern, replacement)
    if (cells.str.len_bytes() <= len("jan 2024")).any():
        for pattern, replacement in _WHOLE_MONTHS:
            cells = cells.str.replace(pattern, replacement)
    return cells


def _read_each_spelling(cells: pl.Series, day_first: bool, first_year: int) -> Array:
    """Take the format of the first unread cell, read all that are spelt like it, and repeat."""
    seconds = np.full(len(cells), np.nan)
    left = np.arange(len(cells))
    for _ in range(_MOST_SPELLINGS):
        if not len(left):
            break
        rest = cells.gather(left)
        shape, spelling = _spelling(rest[0], day_first)
        alike = rest.str.contains(shape).to_numpy()
        if spelling:
            seconds[left[alike]] = _read(rest.filter(alike), spelling, first_year)
        left = left[~alike]
    return seconds


def _spelling(cell: str, day_first: bool) -> tuple[str, str | None]:
    """A pattern for the cells that are spelt like this one, and their format, if it is a date."""

    def loosened(token: re.Match[str]) -> str:
        if token["fraction"]:
            return "[0-9]+"
        if token[0].isdigit():
            return _SMALL if len(token[0]) <= 2 else f"[0-9]{{{len(token[0])}}}"
        return f"[a-z]{{{len(token[0])}}}" if token[0].isalpha() else f"\\x{{{ord(token[0]):x}}}"

    shape = "^" + re.sub(r"(?s)(?P<fraction>(?<=:\d\d\.)[0-9]+)|[0-9]+|[a-z]+|.", loosened, cell[:80])
    shape += "$" if len(cell) <= 80 else ""
    for pattern, usual, american in _DATES:
        if found := re.fullmatch(rf"{pattern}(?P<clock> {_CLOCK}| [0-9]{{6}})?", cell):
            date = (usual if day_first else american or usual).format(*found.groups())
            return shape, date + _clock_format(found["clock"] or "")
    return shape, None


def _clock_format(clock: str) -> str:
    if not clock or clock[1:].isdigit():
        return clock and " %H%M%S"
    marks = re.findall("[:.]", clock)
    noon = re.search("( ?)[ap]m", clock)
    fields = [mark + field for mark, field in zip(marks, ("%M", "%S"), strict=False)]
    return (" %I" if noon else " %H") + "".join(fields) + "%.f" * len(marks[2:]) + (f"{noon[1]}%p" if noon else "")


def _read(cells: pl.Series, spelling: str, first_year: int = FIRST_YEAR) -> Array:
    moments = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    if "%y" in spelling and first_year != FIRST_YEAR:
        centuries = (first_year + 99 - moments.dt.year()) // 100
        moments = moments.dt.offset_by((100 * centuries).cast(pl.String) + "y")
    return np.asarray(moments.to_physical().to_numpy() / 1e6)


def parse_times(cells: pl.Series) -> Array:
    """Seconds since midnight for each cell, or NaN."""
    fields = bare(cells).str.to_lowercase().str.extract_groups(TIME).struct.unnest()
    hours, *rest = (field.cast(pl.Float64).to_numpy() for field in fields.get_columns()[:5])
    noon = fields.to_series(5)
    hours = np.where(noon.is_null().to_numpy(), hours, hours % 12 + 12 * noon.eq_missing("pm").to_numpy())
    return np.asarray(hours * 3600 + np.array([60, 1, 60, 1]) @ np.nan_to_num(rest))


def from_numbers(values: Array) -> Array:
    """Numbers that stand for dates: years, spreadsheet days, 20240131, Unix seconds or milliseconds."""
    values = values.astype(np.float64)
    size = np.abs(values)
    seconds = np.select([size < 1e5, size < 1e8, size < 1e11], [(values - 25_569) * DAY, np.nan, values], values / 1e3)
    years = (values >= 1000) & (values < 3000) & (values == np.floor(values))
    packed = np.where(years, values * 10_000 + 101, values)
    spelt = (packed >= 1e7) & (packed < 3e7)
    days, codes = np.unique(packed[spelt].astype(np.int64), return_inverse=True)
    seconds[spelt] = _read(pl.Series(days).cast(pl.String), "%Y%m%d")[codes]
    seconds[size >= 1e14] = np.nan
    return seconds


def is_named_date(name: str) -> bool:
    return re.search(r"(?:^|[\W_])(?i:date|datetime|timestamp|datum|fecha)(?:$|[\W_])|[a-z]Date$", name) is not None


def are_plausible(values: Array) -> bool:
    """Whether the numbers could all stand for dates from about 1955 to 2065, in one of the usual ways."""
    values = values[~np.isnan(values)]
    ranges = ((2e4, 6e4), (1.9e7, 2.1e7), (3e8, 3e9), (3e11, 3e12))
    fits = len(values) > 0 and any(low <= values.min() and values.max() <= high for low, high in ranges)
    return fits and not np.isnan(from_numbers(values)).any()


def is_date(cell: str) -> bool:
    """Whether one cell looks like a date or a time."""
    return re.search(f"{LIKELY}|{TIME}", cell.strip(PADDING).lower()) is not None


def first_year(years: Collection[int]) -> int:
    """The start of the hundred years that keep these last two digits closest together."""
    ordered = sorted(years)
    gap, before = max(zip(np.diff([*ordered, ordered[0] + 100]).tolist(), ordered, strict=True))
    return int(1900 + (before + (gap + 1) // 2) % 100)
