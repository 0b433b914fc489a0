"""Column names: tidying them, and finding the one that a user means."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.text import listed, shown

MAX_COLUMNS = 100_000
_INVISIBLE = re.compile("[\ufeff\u200b\x00-\x08\x0e-\x1b\x7f]")


def tidy(name: object) -> str:
    text = str(name)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def fold(name: object) -> str:
    """What two spellings of one name have in common."""
    return tidy(name).casefold()


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"\(column \d+\)|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__", name) is not None


def by_position(width: int) -> tuple[str, ...]:
    return tuple(str(place + 1) for place in range(width))


def check_width(columns: int, file: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{file} has {columns:,} columns. The limit is {MAX_COLUMNS:,}.")


def distinct(cells: Sequence[object], file: str) -> tuple[str, ...]:
    """Names for a header's cells."""
    check_width(len(cells), file)
    return numbered([tidy(cell) or f"(column {place + 1})" for place, cell in enumerate(cells)])


def numbered(stems: Sequence[str]) -> tuple[str, ...]:
    """Names that all differ: `x`, `x (2)`."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for stem in stems:
        name = stem
        while name in names:
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem} ({repeats[stem]})"
        names[name] = None
    return tuple(names)


class AbsentColumn(InputError):
    """No reading of more rows would find it."""


class Finder:
    """Finds columns by name, whatever the case or padding."""

    def __init__(self, names: Iterable[str], file: str) -> None:
        self._names = dict.fromkeys(names)
        self._file = file
        self._folded: dict[str, list[str]] = {}

    def get(self, wanted: object) -> str | None:
        if (name := tidy(wanted)) in self._names:
            return name
        if not self._folded:
            for known in self._names:
                self._folded.setdefault(known.casefold(), []).append(known)
        found = self._folded.get(name.casefold(), [])
        if len(found) > 1:
            raise InputError(f"In {self._file}, {shown(wanted)} could be any of {listed(found)}.")
        return found[0] if found else None

    def find(self, wanted: object, purpose: str = "") -> str:
        """The column's own name, or an error that suggests the nearest."""
        if (name := self.get(wanted)) is not None:
            return name
        raise self.absence(wanted, purpose)

    def absence(self, wanted: object, purpose: str) -> InputError:
        names = list(self._names)
        near = difflib.get_close_matches(fold(wanted), list(self._folded)[:5000], 1)
        if tuple(names) == by_position(len(names)):
            advice = f"It has no header, so its columns are 1 to {names[-1]}; "
            advice += f"if it has one, pass {spelt('header', True)}."
        elif near:
            advice = f"Did you mean {shown(self._folded[near[0]][0])}?"
        else:
            advice = f"Its columns are {listed(names)}."
        return AbsentColumn(f"{self._file} has no column {shown(wanted)}{purpose and f' ({purpose})'}. {advice}")


def split_names(entries: Sequence[object], finder: Finder | None = None) -> list[str]:
    """Names from entries that may each hold several, with commas. The finder's own names stay whole."""
    names = []
    for entry in [entries] if isinstance(entries, str) else entries:
        parts = str(entry).split(",")
        while parts:
            sizes = range(len(parts), 1, -1) if finder else ()
            size = next((size for size in sizes if finder and finder.get(",".join(parts[:size]))), 1)
            names.append(",".join(parts[:size]))
            del parts[:size]
    return [name for name in names if name.strip()]
