"""A source that keeps parts in memory up to a budget, and beyond it in a temporary file.

The file has no name, so the system removes it however the process ends. A spilled part is mapped only
while its arrays are in use, and an array that is already stored is never stored again.
"""

import errno
import math
import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from steepest import pool
from steepest.data.block import Block
from steepest.data.source import MemorySource, Part, Result, State
from steepest.errors import InputError

BUDGET = 128 << 20  # bytes of kept parts in memory, over all sources of the process
MIXED_PARTS = 8  # how many parts each step of a shuffled scan draws on
_MOST_AT_ONCE = 6  # parts being made, each of which may take several times its size in memory
_ALIGNMENT = 64

_held: dict[int, int] = {}  # the size of each live array or part that counts against the budget


@contextmanager
def temporary_space() -> Iterator[None]:
    """Turn a failure to write a temporary file into a message."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or error
        raise InputError(
            f"Cannot write temporary files in {tempfile.tempdir or 'the temporary folder'}: {cause}. "
            "Free some space, or set TMPDIR to a folder that has room for the table."
        ) from error


class SpillFile:
    """An unnamed file that threads append to."""

    def __init__(self) -> None:
        self.stream: Any = None
        self._end = 0
        self._lock = threading.Lock()

    def append(self, buffers: Sequence[memoryview]) -> "list[_Extent]":
        starts = np.cumsum([0] + [_round_up(buffer.nbytes, _ALIGNMENT) for buffer in buffers]).tolist()
        with self._lock, temporary_space():
            if self.stream is None:
                self.stream = tempfile.TemporaryFile(prefix="steepest-", buffering=0)  # noqa: SIM115
                weakref.finalize(self, self.stream.close)
            region = _Region(self, self._end, starts[-2] + buffers[-1].nbytes)
            self._end += _round_up(region.size, mmap.ALLOCATIONGRANULARITY)
            for start, buffer in zip(starts, buffers, strict=False):
                self.stream.seek(region.offset + start, os.SEEK_SET)
                while buffer.nbytes:
                    buffer = buffer[self.stream.write(buffer) :]
        return [_Extent(region, start, buffer.nbytes) for start, buffer in zip(starts, buffers, strict=False)]


class _Region(NamedTuple):
    file: SpillFile
    offset: int
    size: int


class _Extent(NamedTuple):
    region: _Region
    start: int
    size: int


class _Mapping(mmap.mmap):
    region: _Region

    @staticmethod
    def of(region: _Region) -> memoryview:
        descriptor = region.file.stream.fileno()
        mapping = _Mapping(descriptor, region.size, access=mmap.ACCESS_READ, offset=region.offset)
        mapping.region = region
        return memoryview(mapping)


class Stored:
    """A part as a pickle and its arrays, each in memory or in a file."""

    def __init__(self, pieces: "list[memoryview | _Extent]") -> None:
        self._pieces = pieces

    def load(self) -> Any:
        regions = {piece.region for piece in self._pieces if isinstance(piece, _Extent)}
        mapped = {region: _Mapping.of(region) for region in regions}
        *arrays, outline = (
            mapped[piece.region][piece.start : piece.start + piece.size] if isinstance(piece, _Extent) else piece
            for piece in self._pieces
        )
        return pickle.loads(outline, buffers=arrays)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _owner(buffer: Any) -> Any:
    """The array or mapping whose memory a buffer shows."""
    while True:
        base = buffer.obj if isinstance(buffer, memoryview) else getattr(buffer, "base", None)
        if not isinstance(base, np.ndarray | memoryview | _Mapping):
            return buffer
        buffer = base


def _address(buffer: Any) -> int:
    return int(np.frombuffer(buffer, np.uint8).ctypes.data)


def store(part: Any, file: SpillFile, budget: float) -> Stored:
    buffers: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(part, 5, buffer_callback=buffers.append)
    views = [*(buffer.raw() for buffer in buffers), np.frombuffer(outline, np.uint8).data]
    pieces: list[memoryview | _Extent] = list(views)
    fresh = {}
    for place, view in enumerate(views):
        owner = _owner(view)
        if isinstance(owner, _Mapping):
            pieces[place] = _Extent(owner.region, _address(view) - _address(owner), view.nbytes)
        elif id(owner) not in _held and view.nbytes:
            fresh[place] = owner
    sizes = {id(owner): owner.nbytes for owner in fresh.values()}
    if sum(_held.copy().values()) + sum(sizes.values()) <= budget:
        _held.update(sizes)
        for key, owner in {id(owner): owner for owner in fresh.values()}.items():
            weakref.finalize(owner, _held.pop, key, None)
    else:
        for place, extent in zip(fresh, file.append([views[place] for place in fresh]), strict=True):
            pieces[place] = extent
    return Stored(pieces)


class SpillSource(MemorySource[Part]):
    """Parts seen through a chain of functions. An infinite `budget` never spills."""

    def __init__(
        self, parts: Sequence[Any], chain: tuple[Callable[[Any], Any], ...] = (), budget: float | None = None
    ) -> None:
        super().__init__(parts, chain)
        self._budget = BUDGET if budget is None else budget

    def map(self, work: Callable[[Part], Result]) -> "SpillSource[Result]":
        return SpillSource(self._parts, (*self._chain, work), self._budget)

    def keep(self) -> "SpillSource[Part]":
        if self._chain in ((), (Stored.load,)):
            return self
        if len(self._parts) == 1 or self._budget == math.inf:
            return SpillSource(list(self), (), self._budget)
        file = SpillFile()
        with pool.limit(min(pool.thread_count(), _MOST_AT_ONCE)):
            stored = list(self._each(lambda index: store(self._read(index), file, self._budget)))
        return SpillSource(stored, (Stored.load,), self._budget)

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        """With a seed, each step gets rows from all over the source, so that sorted rows train well."""
        if seed is None or len(self._parts) == 1:
            return super().scan(step, state)
        random = np.random.default_rng(seed)
        count = len(self._parts)
        stretches = np.array_split(np.arange(count), min(MIXED_PARTS, count))
        order = [random.permutation(stretch).tolist() for stretch in stretches]
        rounds = len(order[0])
        groups: list[list[int]] = [[] for _ in range(rounds)]
        for stretch in order:
            for turn, index in zip(random.permutation(rounds), stretch, strict=False):
                groups[turn].append(index)
        # The fullest groups are the best mixed, so they have the last word.
        for group in sorted(groups, key=len):
            for part in _mixed([self._read(index) for index in group], random):
                state = step(state, part)
        return state


def _mixed(parts: list[Any], random: np.random.Generator) -> Iterator[Any]:
    """As many blocks again, each with an even share of the rows of every one."""
    count = len(parts)
    if count == 1 or not isinstance(parts[0], Block):
        yield from parts
        return
    for turn in random.permutation(count):
        yield Block.stack([part.pick(np.arange(turn, len(part), count)) for part in parts])
