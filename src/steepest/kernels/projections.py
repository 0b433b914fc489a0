"""The Gram matrix times some vectors, without making the matrix."""

import operator

import numpy as np

from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.native import Kernel
from steepest.kernels.sweep import Sweep

_WEIGH = Kernel("centres.weigh_predictions")
_GRADIENT, _GRADIENT_SCATTERED = Kernel("dense.gradient"), Kernel("scattered.gradient")


def gram_times(block: Block, design: Design, vectors: Array) -> Array:
    """The weighted sum of each row's features times its products with the vectors: (vectors, width)."""
    sweep = Sweep(block, design, passes.NO_LABELS, len(vectors), products=True)
    opening = passes.prediction_stages(sweep, design, vectors) + _WEIGH.stage()

    def piece(start: int, stop: int) -> Array:
        out = np.zeros_like(vectors)
        stages = opening + _GRADIENT.stage(out, design.width)
        if design.scattered:
            stages += _GRADIENT_SCATTERED.stage(sweep.part, out, design.width)
        sweep.run(stages, start, stop)
        return out

    return sweep.reduce(piece, operator.iadd, vectors.size // 4)
