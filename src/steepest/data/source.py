"""What a solver may ask of its rows, wherever they live."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np

from steepest import pool
from steepest.caching import cached_property
from steepest.data.block import Block

Part = TypeVar("Part")
Result = TypeVar("Result")
State = TypeVar("State")
Merge = Callable[[Result, Result], Result]


class Source(ABC, Generic[Part]):
    """An ordered collection of at least one part: blocks for solvers, batches for cleaning.

    A part may have no rows. Functions handed to a source may run on other threads or machines, so
    they must suit cloudpickle, leave their part unchanged, and hold no reference to a source.
    """

    @abstractmethod
    def __iter__(self) -> Iterator[Part]:
        """Bring the parts here, in order, one at a time."""

    @abstractmethod
    def map(self, work: Callable[[Part], Result]) -> "Source[Result]":
        """A source of `work(part)`, computed again whenever it is read."""

    @abstractmethod
    def keep(self) -> "Source[Part]":
        """The same parts, computed once and stored for the passes to come."""

    @abstractmethod
    def reduce(self, work: Callable[[Part], Result], merge: Merge[Result] = operator.add) -> Result:
        """Summarise every part and merge the summaries in order. `merge` may reuse its first argument."""

    @abstractmethod
    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        """Carry a state through the parts: in order, or with a seed in a shuffled order."""

    @cached_property
    def shape(self: "Source[Block]") -> "Shape":
        return self.reduce(Shape.of)

    def gather(self, work: Callable[[Part], Result]) -> list[Result]:
        """Something small from every part, in order."""
        return self.reduce(lambda part: [work(part)])

    def thinned(self: "Source[Block]", rows: int, seed: int = 0, run: int = 1) -> "Source[Block]":
        """About `rows` rows from all over the source, in their order and where they are. All, if there are no more.

        Taking neighbours in a `run` is faster, and a little less random.
        """
        share = rows / max(self.shape.rows, 1)
        return self if share >= 1 else self.map(partial(_drawn, share=share, seed=seed, run=run))

    def sample(self: "Source[Block]", rows: int, seed: int = 0) -> Block:
        """`thinned` rows, in memory."""
        return Block.stack(self.thinned(rows, seed).gather(Block.compact))


@dataclass(frozen=True)
class Shape:
    """The size of a source of blocks."""

    rows: int
    weight: float  # the sum of the rows' weights
    weighted_rows: int  # those of positive weight
    entries: int  # category codes and stored sparse values
    dense_width: int
    levels: tuple[int, ...]
    sparse_width: int
    targets: int
    singles: Sequence[int]  # the dense columns that are float32

    @staticmethod
    def of(block: Block) -> "Shape":
        rows = len(block)
        weight, weighted_rows = float(rows), rows
        if block.weights is not None:
            own = block.own(block.weights)
            weight, weighted_rows = float(own.sum(dtype=np.float64)), int(np.count_nonzero(own > 0))
        if isinstance(block.dense, tuple):
            singles: Sequence[int] = [place for place, own in enumerate(block.dense) if own.dtype == np.float32]
        else:
            singles = range(block.dense_width if block.dense.dtype == np.float32 else 0)
        layout = block.dense_width, block.levels, block.sparse_width, block.targets, singles
        return Shape(rows, weight, weighted_rows, block.entries, *layout)

    @property
    def single(self) -> bool:
        return len(self.singles) > 0

    def __add__(self, other: "Shape") -> "Shape":
        sums = {name: vars(self)[name] + vars(other)[name] for name in ("rows", "weight", "weighted_rows", "entries")}
        return replace(self, **sums)


def _drawn(block: Block, share: float, seed: int, run: int) -> Block:
    """One run at random from each of evenly spaced stretches, so that sorted rows are covered."""
    if len(block) > run:
        count = max(1, int(share * len(block) / run + 0.5))
        edges = np.arange(count + 1) * len(block) // count
        offsets = np.random.default_rng(seed).random(count) * np.maximum(np.diff(edges) - run + 1, 0)
        rows = (edges[:-1] + offsets.astype(np.int64))[:, None] + np.arange(run)
        block = block.pick(np.minimum(rows.ravel(), len(block) - 1))
    return block.compact()


class MemorySource(Source[Part]):
    """Parts held in a sequence, seen through a chain of functions."""

    def __init__(self, parts: Sequence[Any], chain: tuple[Callable[[Any], Any], ...] = ()) -> None:
        self._parts = parts
        self._chain = chain

    @staticmethod
    def of(block: Block) -> "Source[Block]":
        return MemorySource([block])

    def _read(self, index: int) -> Part:
        part: Part = self._parts[index]
        for work in self._chain:
            part = work(part)
        return part

    def _each(self, work: Callable[[int], Result]) -> Iterator[Result]:
        # A lone part stays on this thread, so that its kernels can spread over the pool.
        count = len(self._parts)
        return iter([work(0)]) if count == 1 else pool.in_order(work, range(count))

    def __iter__(self) -> Iterator[Part]:
        return self._each(self._read)

    def map(self, work: Callable[[Part], Result]) -> "MemorySource[Result]":
        return MemorySource(self._parts, (*self._chain, work))

    def keep(self) -> "Source[Part]":
        return MemorySource(list(self)) if self._chain else self

    def reduce(self, work: Callable[[Part], Result], merge: Merge[Result] = operator.add) -> Result:
        if len(self._parts) == 1:
            return work(self._read(0))
        return reduce(merge, self._each(lambda index: work(self._read(index))))

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        count = len(self._parts)
        order = range(count) if seed is None or count == 1 else np.random.default_rng(seed).permutation(count)
        for index in order:
            state = step(state, self._read(int(index)))
        return state


def joined(first: Source[Block], second: Source[Block]) -> Source[Block]:
    """The rows of two sources of one layout. Rows that have no weights get ones."""
    return Joined(first, second).map(lambda block: block.weighted(1.0)).keep()


class Joined(Source[Part]):
    """The parts of one source, then those of another."""

    def __init__(self, first: Source[Part], second: Source[Part]) -> None:
        self._first, self._second = first, second

    def __iter__(self) -> Iterator[Part]:
        return chain(self._first, self._second)

    def map(self, work: Callable[[Part], Result]) -> "Joined[Result]":
        return Joined(self._first.map(work), self._second.map(work))

    def keep(self) -> "Joined[Part]":
        return Joined(self._first.keep(), self._second.keep())

    def reduce(self, work: Callable[[Part], Result], merge: Merge[Result] = operator.add) -> Result:
        return merge(self._first.reduce(work, merge), self._second.reduce(work, merge))

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        return self._second.scan(step, self._first.scan(step, state, seed), seed)
