"""Passes over a wide table that go column by column: copying a few, and each one's product with given residuals."""

import numpy as np

from steepest import pool
from steepest.data import Block, Design
from steepest.native import TILE_STEP, Array, Kernel
from steepest.objective.passes import gradient_stage
from steepest.objective.sweep import Sweep, has_contiguous_rows

_GIVEN, _WRITE = Kernel("dense.given_gradients"), Kernel("columns.write")
_SLAB, _SHARED_FROM = 512, 1 << 19  # columns in one tile, and the cells that are worth a second thread


def pulls(block: Block, design: Design, multipliers: Array) -> Array:
    """The sums of the shifted dense columns under each row of `multipliers`: (multipliers, columns).

    Threads share out the columns, so that tiles fit the cache however wide the table is.
    """
    count, dense = len(multipliers), block.dense
    padded = np.zeros((count, (len(block) + TILE_STEP - 1) & -TILE_STEP))
    padded[:, : len(block)] = multipliers
    step = _SLAB * (8 if count == 1 and has_contiguous_rows(dense) else 1)
    slabs = -(-design.dense // step)
    slabs += slabs % 2 * (len(block) * design.dense > _SHARED_FROM)

    def of_slab(index: int) -> Array:
        own = slice(index * design.dense // slabs, (index + 1) * design.dense // slabs)
        part = Block(block.stored, dense[own] if isinstance(dense, tuple) else dense[:, own], picked=block.picked)
        sweep = Sweep(part, Design(design.shift[own]), outputs=count, direct=count == 1)
        out = np.zeros((count, 1 + part.dense_width))
        sweep.run(_GIVEN.stage(padded, padded.shape[1]) + gradient_stage(sweep, out), 0, len(block))
        return out[:, 1:]

    return np.hstack(pool.run_all(of_slab, slabs))


def copy_columns(block: Block, design: Design, columns: Array, out: Array, places: Array, first_row: int) -> None:
    """Put some shifted dense columns in these rows of `out`, from its column `first_row` on."""
    sweep = Sweep(block, Design(design.shift[columns]), only=columns, longest=TILE_STEP)
    sweep.run(_WRITE.stage(out, out.shape[1], places, first_row), 0, len(block))
