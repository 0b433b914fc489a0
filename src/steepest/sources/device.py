"""A source whose rows lie on a GPU. Its passes run there, and only their summaries come back."""

import operator
from collections.abc import Callable
from typing import Any

from steepest.errors import InputError
from steepest.kernels.block import Block
from steepest.kernels.device.block import DeviceBlock, is_on_device
from steepest.sources.memory import MemorySource
from steepest.sources.source import Part, Result, Source, State

__all__ = ["DeviceSource", "is_on_device"]


class DeviceSource(MemorySource[Part]):
    def map(self, work: Callable[[Part], Result]) -> "DeviceSource[Result]":
        return DeviceSource(self._parts, (*self._chain, work))

    def keep(self) -> "DeviceSource[Part]":
        return DeviceSource(list(self)) if self._chain else self

    def reduce(
        self, work: Callable[[Part], Result], merge: Callable[[Result, Result], Result] = operator.add
    ) -> Result:
        summary: Result = super().reduce(lambda part: _fetched(work(part)), merge)
        return summary

    def scan(self, step: Callable[[State, Part], State], state: State, seed: int | None = None) -> State:
        raise InputError("Steps that take a few rows at a time do not run on a GPU: pass X.get().")

    def thinned(self: "DeviceSource[Block]", rows: int, run: int = 1) -> Source[Block]:
        return self._thinned_in_place(rows, run)


def _fetched(summary: Any) -> Any:
    if type(summary) in (list, tuple):
        return type(summary)(map(_fetched, summary))
    if isinstance(summary, DeviceBlock):
        return summary.fetched()
    return summary.get() if is_on_device(summary) else summary
