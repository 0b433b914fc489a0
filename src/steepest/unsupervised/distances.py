"""Passes that compare rows with centres. A centre has a value per feature, shifted as the design says."""

import copy
import operator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steepest.data import Block, Design
from steepest.native import Array, Kernel, address
from steepest.objective import Sweep, aligned, has_contiguous_rows, passes, require_finite, sparse_part

_DISTANCES, ADD_SPARSE = Kernel("centres.distances"), Kernel("centres.add_sparse")
_NEAREST, _WRITE_NEAREST = Kernel("centres.nearest"), Kernel("centres.write_nearest")
_REASSIGN, _IN_DOUBT = Kernel("centres.reassign"), Kernel("centres.in_doubt")
_WRITE_ROWS, _WRITE_CLOSER = Kernel("dense.write_rows"), Kernel("centres.write_closer")
_FETCH_AHEAD = Kernel("centres.fetch_ahead")
_VECTOR = 8  # the widest
_FETCHED_BYTES = 1024  # of a row; the processor follows a longer one by itself
_BOUNDS_FROM = 100_000  # rows times centres times features: less is measured sooner than bounds are kept


def lane_table(rows: int, count: int) -> Array:
    """Zeros in rows of at least `count`, which are whole vectors and start on cache lines."""
    return aligned(rows, count + -count % _VECTOR)


class _Distances:
    """The stages that put each row's squared distances among a sweep's predictions."""

    def __init__(self, sweep: Sweep, design: Design, count: int) -> None:
        self.centres, self._dense = np.empty((count, design.width - 1)), design.dense
        self.stages = _DISTANCES.stage(self.centres, design.width - 1)
        if design.sparse:
            self._table = lane_table(design.sparse, count)
            self._norms = np.zeros(size := self._table.shape[1])
            self.stages += ADD_SPARSE.stage(sweep.part, self._table, size, self._norms)

    def to(self, centres: Array) -> "_Distances":
        self.centres[...] = centres
        if self.centres.shape[1] > self._dense:
            self._table[:, : len(self.centres)] = self.centres[:, self._dense :].T
            np.einsum("ij,ij->j", self._table, self._table, out=self._norms)
        return self


def _run(sweep: Sweep, stages: bytes) -> float:
    result: float = sweep.reduce(lambda start, stop: sweep.run(stages, start, stop), operator.add)
    require_finite(result)
    return result


def squared_distances(block: Block, design: Design, centres: Array) -> Array:
    """(rows, centres)."""
    count = len(centres)
    sweep, out = Sweep(block, design, outputs=count), np.empty((len(block), count))
    distances = _Distances(sweep, design, count).to(centres)
    _run(sweep, distances.stages + _WRITE_ROWS.stage(out, count, sweep.first_prediction, count))
    return out


class Nearest(NamedTuple):
    inertia: float  # the weighted sum of the squared distances
    labels: Array
    squared_distances: Array  # empty, unless asked for


def nearest(block: Block, design: Design, centres: Array, with_distances: bool = False) -> Nearest:
    sweep = Sweep(block, design, passes.NO_LABELS, len(centres))
    labels, least = np.empty(len(block), np.int32), np.empty(len(block) * with_distances)
    distances = _Distances(sweep, design, len(centres)).to(centres)
    stages = distances.stages + _NEAREST.stage() + _WRITE_NEAREST.stage(labels, least if with_distances else None)
    return Nearest(_run(sweep, stages), labels, least)


class Candidates:
    """Measures, again and again, what a few more centres would each make of the rows' least distances."""

    def __init__(self, block: Block, design: Design, count: int) -> None:
        self.least, self._out = np.full(len(block), np.inf), np.empty((count, len(block)))
        self._sweep = Sweep(block, design, outputs=count)
        self._distances = _Distances(self._sweep, design, count)
        self._stages = self._distances.stages + _WRITE_CLOSER.stage(self.least, self._out, len(block))

    def __call__(self, centres: Array) -> Array:
        """(centres, rows), until the next call."""
        self._distances.to(centres)
        _run(self._sweep, self._stages)
        return self._out


@dataclass(frozen=True, eq=False)
class Totals:
    """What is nearest to each centre."""

    sums: Array  # per centre: the weight, then each feature's weighted sum
    counts: Array  # of the rows of positive weight

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.sums + other.sums, self.counts + other.counts)


class Assignment:
    """Follows which centre is nearest to each of a block's rows, as the centres move.

    Each row remembers by how much its centre leads the next. It is measured again only when the centres
    have moved far enough to close that gap (Hamerly's bound), so late iterations read few rows.
    """

    def __init__(self, block: Block, design: Design, clusters: int) -> None:
        self._design, self._part = design, sparse_part(block)
        self._matrix: Any = block.dense if has_contiguous_rows(block.dense) else None
        # Columns that lie apart are read faster in the longer tiles that products get.
        self._sweep = Sweep(block, design, passes.NO_LABELS, clusters, products=self._matrix is None)
        self._labels, self._leads = np.full(len(block), -1, np.int32), np.empty(len(block))
        self._totals = Totals(np.zeros((clusters, design.width)), np.zeros(clusters))
        self._distances, self._is_assigned = _Distances(self._sweep, design, clusters), False
        self._stages = self._distances.stages + _NEAREST.stage()
        self._keeps_bounds = len(block) * clusters * design.width >= _BOUNDS_FROM
        # Past this share of rows in doubt, it is faster to read them all than to pick them.
        self._most_picked = 0.6 if self._matrix is not None or not design.dense else 0.3

    def totals(self, centres: Array) -> Totals:
        losses = self._losses(centres) if self._is_assigned and self._keeps_bounds else None
        self._distances.to(centres)
        changes: Totals = self._sweep.reduce(partial(self._changes, losses), operator.add, centres.size)
        self._totals, self._is_assigned = self._totals + changes, True
        return self._totals

    def _losses(self, centres: Array) -> Array:
        """The most that each centre's lead can have shrunk: its own move and the largest other one."""
        steps = centres - self._distances.centres
        moves = np.sqrt(np.einsum("ij,ij->i", steps, steps))
        order = moves.argsort()
        losses: Array = moves + moves[order[-1]]
        losses[order[-1]] = moves[order[-2:]].sum()
        return losses

    def _changes(self, losses: Array | None, start: int, stop: int) -> Totals:
        sweep, places, stages = self._sweep, None, self._stages
        if losses is not None:
            doubtful = np.empty(stop - start, np.int64)
            count = int(_IN_DOUBT(self._labels, self._leads, losses, start, stop, doubtful))
            if count < self._most_picked * (stop - start):
                sweep, places, start, stop = copy.copy(sweep), doubtful[:count], 0, count
                sweep.picked = places if sweep.picked is None else sweep.picked[places]
                if (matrix := self._matrix) is not None:
                    length = min(matrix.shape[1] * matrix.itemsize, _FETCHED_BYTES)
                    stages = _FETCH_AHEAD.stage(address(matrix), matrix.strides[0], length, count) + stages
        clusters, dense, width = (len(self._totals.counts), 1 + self._design.dense, self._design.width + _VECTOR)
        sums, counts = np.zeros((clusters, width)), np.zeros(clusters)
        stages += _REASSIGN.stage(self._part, places, self._labels, self._leads, sums, width, counts)
        sweep.run(stages, start, stop)
        return Totals(np.concatenate([sums[:, :dense], sums[:, dense + _VECTOR :]], axis=1), counts)
