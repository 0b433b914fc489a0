"""The Gram matrix times some vectors, without making the matrix."""

import operator

import numpy as np

from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.centres import ADD_SCATTERED, lane_table
from steepest.kernels.design import Design
from steepest.kernels.native import Kernel
from steepest.kernels.sweep import Sweep

_PREDICT, _WEIGH = Kernel("dense.predict"), Kernel("centres.weigh_predictions")
_GRADIENT, _GRADIENT_SCATTERED = Kernel("dense.gradient"), Kernel("centres.scattered_gradient")


def gram_times(block: Block, design: Design, vectors: Array) -> Array:
    """The weighted sum of each row's features times its products with the vectors: (vectors, width)."""
    count, dense = len(vectors), 1 + design.dense
    sweep = Sweep(block, design, passes.NO_LABELS, count, products=True)
    opening = _PREDICT.stage(vectors, design.width)
    table = lane_table(design.scattered, count)
    table[:, :count] = vectors[:, dense:].T
    if design.scattered:
        opening += ADD_SCATTERED.stage(sweep.part, table, table.shape[1], None)

    def piece(start: int, stop: int) -> Array:
        sums, scattered = np.zeros((count, dense)), lane_table(design.scattered, count)
        stages = opening + _WEIGH.stage() + _GRADIENT.stage(sums, dense)
        if design.scattered:
            stages += _GRADIENT_SCATTERED.stage(sweep.part, scattered, table.shape[1])
        sweep.run(stages, start, stop)
        return np.concatenate([sums.T, scattered[:, :count]])

    sums: Array = sweep.reduce(piece, operator.iadd, vectors.size)
    return np.ascontiguousarray(sums.T)
