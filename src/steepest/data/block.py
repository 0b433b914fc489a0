"""A block of rows: the unit that every kernel works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array, Kernel

LARGEST = 1e140  # sums of squares of larger numbers can overflow
MOST_ROWS = 2**53  # floats count no further
_HAS_REPEATS = Kernel("sparse.has_repeats")
_BY_ROW = "dense", "codes", "labels", "weights", "units"  # a block's arrays that run over its stored rows


class CSR(NamedTuple):
    """Compressed sparse rows. A row has at most one entry for a column, in any order."""

    starts: Array  # int64, one more than there are rows
    columns: Array  # int32
    values: Array  # float64
    width: int

    def take(self, rows: Array) -> "CSR":
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(counts)])
        entries = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        return CSR(starts, self.columns[entries], self.values[entries], self.width)

    @property
    def owners(self) -> Array:
        """Each entry's row."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def without_repeats(self) -> "CSR":
        """Entries that share a row and a column, added up. Sorting is dear, so it first looks whether any do."""
        rows = len(self.starts) - 1
        if not _HAS_REPEATS(self.starts, self.columns, rows, np.zeros(self.width, np.int32)):
            return self
        stored = slice(self.starts[-1])
        cells, places = np.unique(self.owners * self.width + self.columns[stored], return_inverse=True)
        starts, columns = cells.searchsorted(np.arange(rows + 1) * self.width), (cells % self.width).astype(np.int32)
        return CSR(starts, columns, np.bincount(places, self.values[stored]), self.width)

    def stretch(self, start: int, stop: int) -> "CSR":
        entries = slice(self.starts[start], self.starts[stop])
        starts = self.starts[start : stop + 1] - entries.start
        return CSR(starts, self.columns[entries], self.values[entries], self.width)

    @staticmethod
    def stack(parts: "Sequence[CSR]") -> "CSR":
        """Rows of compact parts, one after another."""
        counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        _, columns, values, widths = zip(*parts, strict=True)
        return CSR(np.cumsum(counts), np.concatenate(columns), np.concatenate(values), widths[0])


@dataclass(frozen=True, eq=False)
class Block:
    """Dense columns, category codes and a sparse part, with labels and weights. Never changed.

    A model's weights follow the same order: dense terms, each category's levels, sparse columns.
    Dense columns, labels and weights may be float64, float32, int64, int32, uint8 or bool, with any
    strides.
    """

    stored: int  # the length of every array below
    dense: Array | tuple[Array, ...] = ()  # a matrix, or separate columns
    codes: tuple[Array, ...] = ()  # contiguous int32 per category; -1 is no level
    levels: tuple[int, ...] = ()  # how many levels each category has
    csr: CSR | None = None
    labels: Array | None = None  # 1-D, or a column per target; classes count from 0
    weights: Array | None = None
    picked: Array | None = None  # int64: the stored rows that belong to the block, or all of them
    units: Array | None = None  # whole numbers that rows share if they are not independent: see `Independence`

    @cached_property
    def prepared(self) -> dict[int, Any]:
        """Passes that are set up for this block. They hold its addresses, so they do not travel with it."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "prepared"}

    def __len__(self) -> int:
        return self.stored if self.picked is None else len(self.picked)

    @property
    def dense_width(self) -> int:
        return len(self.dense) if isinstance(self.dense, tuple) else self.dense.shape[1]

    @property
    def sparse_width(self) -> int:
        """Levels and sparse columns: the features that most rows leave at zero."""
        return sum(self.levels) + (self.csr.width if self.csr else 0)

    @property
    def entries(self) -> int:
        """Category codes and stored sparse values; of picked rows, about."""
        values = len(self.csr.values) * len(self) // max(self.stored, 1) if self.csr else 0
        return len(self) * len(self.codes) + values

    @property
    def targets(self) -> int:
        if self.labels is None:
            return 0
        return 1 if self.labels.ndim == 1 else int(self.labels.shape[1])

    @property
    def y(self) -> Array:
        """The labels of the block's rows."""
        assert self.labels is not None
        return self.own(self.labels)

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.own(self.weights).astype(np.float64, copy=False)

    def weighted(self, factors: Array | float) -> Self:
        """With each stored row's weight multiplied by its factor."""
        return replace(self, weights=factors * (np.ones(self.stored) if self.weights is None else self.weights))

    def counted(self) -> Self:
        """Without the rows of weight zero."""
        return self if self.weights is None or self.row_weights.all() else self.pick(self.row_weights > 0)

    def without_features(self) -> Self:
        return replace(self, dense=(), codes=(), levels=(), csr=None)

    def sparse_rows(self) -> CSR:
        """The sparse matrix of the block's rows."""
        assert self.csr
        return self.csr if self.picked is None else self.csr.take(self.picked)

    def column(self, index: int) -> Array:
        """One dense column, for the block's rows."""
        return self.own(self.dense[index] if isinstance(self.dense, tuple) else self.dense[:, index])

    def own(self, stored: Array) -> Array:
        """The block's rows of an array that runs over the stored rows."""
        return stored if self.picked is None else stored[self.picked]

    def pick(self, rows: Array) -> Self:
        """Some of the block's rows, by position or by mask, without copying them."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.ascontiguousarray(rows, np.int64)
        return replace(self, picked=rows if self.picked is None else self.picked[rows])

    def stretch(self, start: int, stop: int) -> Self:
        """The rows from `start` up to `stop`, as views."""
        if self.picked is not None:
            return replace(self, picked=self.picked[start:stop])
        return self._with_rows(slice(start, stop), stop - start, self.csr and self.csr.stretch(start, stop))

    def stretches(self, rows: int) -> list[Self]:
        """All the rows, so many at a time."""
        return [self.stretch(start, min(start + rows, len(self))) for start in range(0, max(len(self), 1), rows)]

    def spaced(self, count: int) -> "Block":
        """A copy of at most `count` evenly spaced rows, with only their dense columns, codes and labels."""
        step = max(len(self) // count, 1)
        rows: Any = slice(step // 2, step * count, step)
        rows = rows if self.picked is None else self.picked[rows]
        dense = tuple(c[rows].copy() for c in self.dense) if isinstance(self.dense, tuple) else self.dense[rows].copy()
        labels = None if self.labels is None else self.labels[rows].copy()
        return Block(min(count, len(self)), dense, tuple(c[rows].copy() for c in self.codes), self.levels, None, labels)

    def compact(self) -> Self:
        """A copy that stores the picked rows only."""
        rows = self.picked
        if rows is None:
            return self
        return self._with_rows(rows, len(rows), self.csr and self.csr.take(rows))

    def _with_rows(self, rows: Array | slice, count: int, csr: CSR | None) -> Self:
        def part(values: Any) -> Any:
            return tuple(map(part, values)) if isinstance(values, tuple) else None if values is None else values[rows]

        return replace(self, stored=count, csr=csr, picked=None, **{name: part(vars(self)[name]) for name in _BY_ROW})

    @staticmethod
    def stack(blocks: "Sequence[Block]") -> "Block":
        """The rows of several blocks of one layout, as one."""
        if len(blocks) == 1:
            return blocks[0]
        parts = [block.compact() for block in blocks]

        def joined(name: str) -> Any:
            values = [getattr(part, name) for part in parts]
            if isinstance(values[0], tuple):
                return tuple(map(np.concatenate, zip(*values, strict=True)))
            return None if values[0] is None else np.concatenate(values)

        csr = parts[0].csr and CSR.stack([part.csr for part in parts if part.csr])
        return replace(parts[0], stored=sum(map(len, parts)), csr=csr, **{name: joined(name) for name in _BY_ROW})
