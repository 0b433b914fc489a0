"""A plan for reading a file: its pieces, each of which can be read by itself, anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from steepest.errors import InputError
from steepest.tables.batch import Batch

PIECE_BYTES = 8 << 20
PIECE_CELLS = 1_000_000
MAX_CELL = 1 << 20  # characters


class Piece(Protocol):
    """Picklable."""

    @property
    def size(self) -> int:
        """Bytes, for showing progress."""

    def read(self, as_words: frozenset[str]) -> Batch:
        """`as_words` holds the folded names of the columns that must stay as they are written."""


class BadPiece(InputError):
    """A piece of text that does not parse. It may only have been cut inside a quoted cell."""


@dataclass(frozen=True)
class Plan:
    file: str
    pieces: Sequence[Piece]
    names: tuple[str, ...] | None = None  # None if only the rows can tell
    first_line: int = 1
    has_header: bool = True
    notes: tuple[str, ...] = ()
    quick_mark: str | None = None  # the decimal mark by which text is taken for numbers on sight
    marks: frozenset[str] = frozenset()  # the decimal marks that the first rows need
    usual_mark: str | None = "."
    label: str | None = None  # if the format has one
