"""What a user may say about how a table is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from steepest.caching import cached_property
from steepest.errors import InputError
from steepest.tables import cells

KINDS = ("number", "category", "text", "date", "ignored")


@dataclass(frozen=True)
class ReadOptions:
    """Each of the first fields is the command's option of that name. Columns match whatever their case."""

    sheet: str | int | None = None  # --sheet: a name, or a number counted from 1
    missing: tuple[str, ...] = ()  # --missing: more spellings of a missing cell
    kinds: Mapping[str, str] = field(default_factory=dict)  # --kind COLUMN=KIND
    header: bool | None = None  # --header / --no-header
    separator: str | None = None  # --separator: one character, "tab" or "space"
    encoding: str | None = None  # --encoding
    decimal: str | None = None  # --decimal point|comma
    dates: str | None = None  # --dates day-first|month-first
    bad_cells: str = "refuse"  # --bad-cells refuse|missing

    expected: tuple[str, ...] = ()  # columns that the caller will ask for, which helps to find the header
    label: str | None = None  # checked against the header at once, not after a long read
    by_position: bool = False  # `expected` come from a table that had no header
    verbatim: tuple[str, ...] = ()  # columns to hold exactly as written: those of --keep
    sparse: bool | None = None  # whether a LIBSVM file stays sparse; by default its width decides

    def __post_init__(self) -> None:
        _check("--decimal", self.decimal, ("point", "comma"))
        _check("--dates", self.dates, ("day-first", "month-first"))
        _check("--bad-cells", self.bad_cells, ("refuse", "missing"))
        for name, kind in self.kinds.items():
            _check(f"--kind {name}=", kind, KINDS)
        if self.separator not in (None, "tab", "space", "\\t") and len((self.separator or "").encode()) != 1:
            raise InputError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")

    @cached_property
    def missing_keys(self) -> tuple[str, ...]:
        spellings = self.missing if isinstance(self.missing, tuple | list) else [self.missing]
        return tuple(cells.keys_of([str(spelling) for spelling in spellings]))

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the user gave one."""
        return {"point": ".", "comma": ",", None: None}[self.decimal]


def _check(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option} takes {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}.")
