"""A block whose arrays are CuPy's."""

import sys
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steepest.kernels.block import Array, Block


def is_on_device(values: Any) -> bool:
    return "cupy" in sys.modules and isinstance(values, sys.modules["cupy"].ndarray)


@dataclass(frozen=True, eq=False)
class DeviceBlock(Block):
    """A dense matrix on a GPU. Labels, weights and picked rows that are not there yet follow it."""

    def __post_init__(self) -> None:
        matrix: Any = self.dense
        for name in ("labels", "weights", "picked"):
            if isinstance(values := getattr(self, name), np.ndarray):
                with matrix.device:
                    object.__setattr__(self, name, sys.modules["cupy"].asarray(values))

    def pick(self, rows: Array) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, picked=rows if self.picked is None else self.picked[rows])

    def fetched(self) -> Block:
        """A copy in this process's memory."""
        own: Any = self.compact()
        labels, weights = (None if values is None else values.get() for values in (own.labels, own.weights))
        return Block(len(own), own.dense.get(), labels=labels, weights=weights)
