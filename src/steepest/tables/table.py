"""A table that has been read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from steepest.caching import cached_property
from steepest.data import Source
from steepest.errors import InputError
from steepest.tables.batch import Batch
from steepest.tables.judgement import Habits, Judgement, decide
from steepest.tables.names import Finder, fold, split_names
from steepest.tables.profile import Profile
from steepest.tables.reading import Reading, ReadOptions, Saved
from steepest.text import shown


@dataclass(frozen=True)
class Table:
    """Column names, what each column holds, and the rows, parsed once and kept."""

    name: str  # for messages
    names: tuple[str, ...]
    rows: int  # wholly empty rows do not count
    batches: Source[Batch]
    profiles: Mapping[str, Profile]
    verdicts: Mapping[str, Judgement]
    habits: Habits
    options: ReadOptions
    has_header: bool = True
    notes: tuple[str, ...] = ()  # sentences on what was skipped
    paths: tuple[str, ...] = ()  # the files that were read, which no output may overwrite
    label: str | None = None  # the label that the format itself names: a LIBSVM file's first field
    sparse_width: int = 0  # the columns of a wide LIBSVM file, which are not in `names`
    saved: Saved = Saved()

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.names, self.name)

    def find(self, wanted: object, purpose: str = "") -> str:
        """The name of the column that a user means, whatever its case or padding."""
        if self.label and fold(wanted) == "label":
            return self.label
        return self.finder.find(wanted, purpose)

    def find_all(self, wanted: Sequence[str], purpose: str) -> list[str]:
        """Like `find`. An entry is split at its commas, unless it is a name as it stands."""
        return [self.find(name, purpose) for name in split_names(wanted, self.finder)]

    def reading(self, name: str, kind: str | None = None) -> Reading:
        """How to read a column, whose `kind` may be known. It is an error if its cells can be read in two ways."""
        if (verdict := self.verdict_as(name, kind) if kind else self.verdicts[name]).doubt:
            raise InputError(f"In {self.name}, column {shown(name)} {verdict.doubt}.")
        return verdict.reading

    def verdict_as(self, name: str, kind: str) -> Judgement:
        """How to read a column whose kind is known."""
        return decide(self.profiles[name], self.habits, self.options, kind)
