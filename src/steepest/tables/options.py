"""How a table is read: what its user says, and what the caller knows."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any

from steepest.caching import cached_property
from steepest.options.commands import CleanOptions, FormatOptions
from steepest.tables import cells
from steepest.tables.names import split_names


class ReadOptions(FormatOptions):
    """Columns match whatever their case."""

    _: KW_ONLY
    expected: tuple[str, ...] = ()  # columns that the caller will ask for, which helps to find the header
    label: str | None = None  # checked against the header at once, not after a long read
    by_position: bool = False  # `expected` come from a table that had no header
    verbatim: tuple[str, ...] = ()  # columns to hold exactly as written
    sparse: bool | None = None  # whether a LIBSVM file stays sparse; by default its width decides

    @staticmethod
    def saved_as(options: FormatOptions, keep: Sequence[str] = (), **known: Any) -> "ReadOptions":
        """`keep` names columns to carry along as they were written."""
        given = {name: getattr(options, name) for name in FormatOptions.declared}
        return ReadOptions(**given | known, verbatim=(*keep, *split_names(keep)))

    def expecting(self, options: CleanOptions) -> "ReadOptions":
        """With help to find the header which holds these columns."""
        named = options.label, options.weight, options.split_by, options.group, *options.features, *options.ignore
        expected = tuple(str(name) for name in (*named, *self.kinds) if name is not None)
        return replace(self, expected=expected, label=None if options.label is None else str(options.label))

    @property
    def kinds(self) -> Mapping[str, str]:
        return self.kind or {}

    @cached_property
    def missing_keys(self) -> tuple[str, ...]:
        return tuple(cells.keys_of(list(self.missing)))

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the user gave one."""
        return {"point": ".", "comma": ",", None: None}[self.decimal]
