"""Two sources as one."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from steepest.kernels.block import Block
from steepest.sources.source import Part, Result, Source, State


def joined(first: Source[Block], second: Source[Block]) -> Source[Block]:
    """The rows of two sources of one layout. Rows that have no weights get ones."""
    return _Joined(first, second).map(_with_weights).keep()


def _with_weights(block: Block) -> Block:
    return block if block.weights is not None else replace(block, weights=np.ones(block.stored))


class _Joined(Source[Part]):
    """The parts of one source, then those of another."""

    def __init__(self, first: Source[Part], second: Source[Part]) -> None:
        self._first, self._second = first, second

    def __iter__(self) -> Iterator[Part]:
        return chain(self._first, self._second)

    def map(self, work: Callable[[Part], Result]) -> "_Joined[Result]":
        return _Joined(self._first.map(work), self._second.map(work))

    def keep(self) -> "_Joined[Part]":
        return _Joined(self._first.keep(), self._second.keep())

    def reduce(
        self, work: Callable[[Part], Result], merge: Callable[[Result, Result], Result] = operator.add
    ) -> Result:
        return merge(self._first.reduce(work, merge), self._second.reduce(work, merge))

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        return self._second.scan(step, self._first.scan(step, state, seed), seed)
