"""Sources whose parts are read in this process."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from steepest.kernels import pool
from steepest.sources.source import Part, Result, Source, State


class MemorySource(Source[Part]):
    """Parts held in a sequence, seen through a chain of functions."""

    def __init__(self, parts: Sequence[Any], chain: tuple[Callable[[Any], Any], ...] = ()) -> None:
        self._parts = parts
        self._chain = chain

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

    def reduce(
        self, work: Callable[[Part], Result], merge: Callable[[Result, Result], Result] = operator.add
    ) -> Result:
        return reduce(merge, self._each(lambda index: work(self._read(index))))

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        count = len(self._parts)
        order = range(count) if seed is None or count == 1 else np.random.default_rng(seed).permutation(count)
        for index in order:
            state = step(state, self._read(int(index)))
        return state
