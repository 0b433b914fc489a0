"""Passes that compare rows with centres. A centre has a value per feature, shifted as the design says."""

import copy
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steepest.errors import NotFiniteError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.native import Kernel
from steepest.kernels.sweep import Sweep, has_contiguous_rows, scattered_part

_DISTANCES, _SCATTERED_DISTANCES = Kernel("centres.distances"), Kernel("centres.scattered_distances")
_NEAREST, _WRITE_NEAREST = Kernel("centres.nearest"), Kernel("centres.write_nearest")
_REASSIGN, _IN_DOUBT = Kernel("centres.reassign"), Kernel("centres.in_doubt")
_WRITE_ROWS = Kernel("dense.write_rows")
_VECTOR = 8  # the widest


def own_design(block: Block) -> Design:
    """For centres in the data's units."""
    return Design.unshifted(block.dense_width, block.scattered_width)


def _distance_stages(sweep: Sweep, design: Design, centres: Array) -> tuple[bytes, list[Array]]:
    """The stages, and the arrays that must outlive them."""
    if centres.shape[1] != design.width - 1:
        raise TypeError(f"centres of {centres.shape[1]} values for {design.width - 1} features")
    centres = np.ascontiguousarray(centres, np.float64)
    stages = _DISTANCES.stage(centres, centres.shape[1])
    if not design.scattered:
        return stages, [centres]
    table = np.zeros((design.scattered, len(centres) + -len(centres) % _VECTOR))
    table[:, : len(centres)] = centres[:, design.dense :].T
    norms = np.einsum("ij,ij->j", table, table)
    return stages + _SCATTERED_DISTANCES.stage(sweep.part, table, len(norms), norms), [centres, table, norms]


def _run(sweep: Sweep, stages: bytes) -> float:
    result = sweep.reduce(lambda start, stop: sweep.run(stages, start, stop), operator.add)
    if not math.isfinite(result):
        raise NotFiniteError(passes.NOT_FINITE)
    return result


def squared_distances(block: Block, design: Design, centres: Array) -> Array:
    """(rows, centres)."""
    count = len(centres)
    sweep, out = Sweep(block, design, outputs=count), np.empty((len(block), count))
    stages, _held = _distance_stages(sweep, design, centres)
    _run(sweep, stages + _WRITE_ROWS.stage(out, count, sweep.first_prediction, count))
    return out


class Nearest(NamedTuple):
    inertia: float  # the weighted sum of the squared distances
    labels: Array
    squared_distances: Array  # empty, unless asked for


def nearest(block: Block, design: Design, centres: Array, with_distances: bool = False) -> Nearest:
    sweep = Sweep(block, design, passes.NO_LABELS, len(centres))
    labels, least = np.empty(len(block), np.int32), np.empty(len(block) * with_distances)
    stages, _held = _distance_stages(sweep, design, centres)
    stages += _NEAREST.stage() + _WRITE_NEAREST.stage(labels, least if with_distances else None)
    return Nearest(_run(sweep, stages), labels, least)


def points(block: Block, design: Design) -> Array:
    """A few rows as centres."""
    out = np.zeros((len(block), design.width - 1))
    if isinstance(block.dense, np.ndarray):
        out[:, : design.dense] = block.own(block.dense) - design.shift
    elif design.dense:
        out[:, : design.dense] = passes.expand(block, Design(design.shift))
    place = design.dense
    for codes, levels in zip(map(block.own, block.codes), block.levels, strict=True):
        out[codes >= 0, place + codes[codes >= 0]] = 1
        place += levels
    if block.sparse:
        starts, columns, values, _ = block.sparse.take(
            np.arange(len(block)) if block.picked is None else block.picked
        )
        np.add.at(out, (np.repeat(np.arange(len(block)), np.diff(starts)), place + columns), values)
    return out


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
        self._design, self._part = design, scattered_part(block)
        self._sweep = Sweep(block, design, passes.NO_LABELS, clusters)
        self._labels, self._leads = np.full(len(block), -1, np.int32), np.empty(len(block))
        self._totals = Totals(np.zeros((clusters, design.width)), np.zeros(clusters))
        self._centres: Array | None = None
        # Past this share of rows in doubt, it is faster to read them all than to pick them.
        self._most_picked = 0.6 if has_contiguous_rows(block.dense) or not design.dense else 0.25

    def totals(self, centres: Array) -> Totals:
        stages, _held = _distance_stages(self._sweep, self._design, centres)
        stages, losses = stages + _NEAREST.stage(), self._losses(centres)
        self._centres = centres
        self._totals += self._sweep.reduce(
            lambda start, stop: self._changes(stages, losses, start, stop), operator.add, centres.size
        )
        return self._totals

    def _losses(self, centres: Array) -> Array | None:
        """The most that each centre's lead can have shrunk: its own move and the largest other one."""
        if self._centres is None:
            return None
        steps = centres - self._centres
        moves = np.sqrt(np.einsum("ij,ij->i", steps, steps))
        order = moves.argsort()
        losses: Array = moves + moves[order[-1]]
        losses[order[-1]] = moves[order[-2:]].sum()
        return losses

    def _changes(self, stages: bytes, losses: Array | None, start: int, stop: int) -> Totals:
        sweep, places = self._sweep, None
        if losses is not None:
            doubtful = np.empty(stop - start, np.int64)
            count = int(_IN_DOUBT(self._labels, self._leads, losses, start, stop, doubtful))
            if count < self._most_picked * (stop - start):
                sweep, places, start, stop = copy.copy(sweep), doubtful[:count], 0, count
                sweep.picked = places if sweep.picked is None else sweep.picked[places]
        clusters, dense, width = (
            len(self._totals.counts),
            1 + self._design.dense,
            self._design.width + _VECTOR,
        )
        sums, counts = np.zeros((clusters, width)), np.zeros(clusters)
        stages += _REASSIGN.stage(self._part, places, self._labels, self._leads, sums, width, counts)
        sweep.run(stages, start, stop)
        return Totals(np.concatenate([sums[:, :dense], sums[:, dense + _VECTOR :]], axis=1), counts)
