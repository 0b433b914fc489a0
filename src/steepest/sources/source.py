"""What a solver may ask of its rows, wherever they live."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from steepest.caching import cached_property
from steepest.kernels.block import Block

Part = TypeVar("Part")
Result = TypeVar("Result")
State = TypeVar("State")


class Source(ABC, Generic[Part]):
    """An ordered collection of at least one part: blocks for solvers, batches for cleaning.

    A part may have no rows. Functions handed to a source may run on other threads or machines, so
    they must be picklable, leave their part unchanged, and hold no reference to a source.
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
    def reduce(
        self, work: Callable[[Part], Result], merge: Callable[[Result, Result], Result] = operator.add
    ) -> Result:
        """Summarise every part and merge the summaries in order. `merge` may reuse its first argument."""

    @abstractmethod
    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        """Carry a state through the parts: in order, or with a seed in a shuffled order."""

    @cached_property
    def shape(self: "Source[Block]") -> "Shape":
        return self.reduce(Shape.of)

    def sample(self: "Source[Block]", rows: int, seed: int = 0, run: int = 1) -> Block:
        """About `rows` rows from all over the source, in their order, in memory. All, if there are no more.

        Taking neighbours in a `run` is faster, and a little less random.
        """
        share = rows / max(self.shape.rows, 1)
        return Block.stack(self.reduce(partial(_draw, share=share, seed=seed, run=run)))

    def thinned(self: "Source[Block]", rows: int, run: int = 1) -> "Source[Block]":
        """A `sample` as a source, in the place where passes over it are quickest."""
        from steepest.sources.memory import MemorySource

        return MemorySource([self.sample(rows, run=run)])

    def _thinned_in_place(self: "Source[Block]", rows: int, run: int) -> "Source[Block]":
        return self.map(partial(_drawn, share=rows / max(self.shape.rows, 1), seed=0, run=run)).keep()


@dataclass(frozen=True)
class Shape:
    """The size of a source of blocks."""

    rows: int
    weight: float  # the sum of the rows' weights
    weighted_rows: int  # those of positive weight
    counts: bool  # whether every weight is a whole number
    entries: int  # category codes and stored sparse values
    dense_width: int
    levels: tuple[int, ...]
    scattered_width: int
    targets: int
    singles: Sequence[int]  # the dense columns that are float32

    @staticmethod
    def of(block: Block) -> "Shape":
        rows = len(block)
        weight, weighted_rows, counts = float(rows), rows, True
        if block.weights is not None:
            own = block.own(block.weights)
            weight, weighted_rows = float(own.sum(dtype=np.float64)), int(np.count_nonzero(own > 0))
            counts = weight.is_integer() and bool((own == np.rint(own)).all())
        entries = rows * len(block.codes)
        if block.sparse:
            entries += len(block.sparse.values) * rows // max(block.stored, 1)
        if isinstance(block.dense, tuple):
            singles: Sequence[int] = [place for place, own in enumerate(block.dense) if own.dtype == np.float32]
        else:
            singles = range(block.dense_width if block.dense.dtype == np.float32 else 0)
        return Shape(
            rows,
            weight,
            weighted_rows,
            counts,
            entries,
            block.dense_width,
            block.levels,
            block.scattered_width,
            block.targets,
            singles,
        )

    @property
    def single(self) -> bool:
        return len(self.singles) > 0

    def __add__(self, other: "Shape") -> "Shape":
        return replace(
            self,
            rows=self.rows + other.rows,
            weight=self.weight + other.weight,
            weighted_rows=self.weighted_rows + other.weighted_rows,
            counts=self.counts and other.counts,
            entries=self.entries + other.entries,
        )


def _draw(block: Block, share: float, seed: int, run: int) -> list[Block]:
    return [_drawn(block, share, seed, run)]


def _drawn(block: Block, share: float, seed: int, run: int) -> Block:
    """One run at random from each of evenly spaced stretches, so that sorted rows are covered."""
    if share < 1 and len(block) > run:
        count = max(1, int(share * len(block) / run + 0.5))
        edges = np.arange(count + 1) * len(block) // count
        offsets = np.random.default_rng(seed).random(count) * np.maximum(np.diff(edges) - run + 1, 0)
        rows = (edges[:-1] + offsets.astype(np.int64))[:, None] + np.arange(run)
        block = block.pick(np.minimum(rows.ravel(), len(block) - 1))
    return block.compact()
