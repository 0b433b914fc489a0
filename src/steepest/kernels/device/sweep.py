"""The pass that reads each row once: predictions, a loss with its gradient, moments and extremes."""

from typing import Any

import cupy
import numpy as np

from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.device import launch
from steepest.kernels.device.launch import THREADS
from steepest.kernels.losses import Loss

MOST_OUTPUTS = 256
_FEWEST_ROWS = THREADS // 32


def _tile(columns: int, per_row: int) -> tuple[int, bool]:
    """How many rows a thread block takes at a time, and whether shared memory can hold their columns."""
    for rows in (256, 128, 64, 32, 16, _FEWEST_ROWS):
        if rows * columns <= launch.HELD_NUMBERS and rows * (columns + 2 + per_row) <= launch.SHARED_NUMBERS:
            return rows, True
    return _FEWEST_ROWS, False


def _resident(tile_bytes: int, outputs: int) -> int:
    """How many thread blocks a processor's registers have room for."""
    return 3 if outputs < 2 and tile_bytes <= 1 << 14 else 2


def sweep(
    block: Block, design: Design, model: Array | None = None, loss: Loss | None = None, *, moments: int = 0,
    extremes: bool = False, predictions: Any = None, curves: Any = None, residuals: Any = None,
) -> Any:  # fmt: skip
    """Partial sums, still on the GPU.

    A row has, for every feature: the gradients and `moments` pairs of sums and sums of squares, or else
    the extremes. The loss and Huber's leverage end it. The last three arguments are filled in, if given.
    """
    X: Any = block.dense
    outputs = 0 if model is None else len(model)
    rows, staged = _tile(design.dense, max(outputs, 1) + max(moments, 1))
    resident = _resident(rows * design.dense * X.itemsize * staged, outputs)
    blocks = min(-(-len(X) // rows), resident * launch.processors(X.device.id))
    sums = (outputs if loss else 0) + 2 * moments + 2 * extremes
    partial = cupy.empty((blocks * max(THREADS // design.width, 1), sums * design.width + 2))
    labels = cupy.ascontiguousarray(block.labels) if loss else None
    settings = (loss.shape, loss.scale, loss.event) if loss else (0, 0, 0)
    launch.run(
        "sweep.sweep", (blocks,), X, design.shift, model, labels, launch.doubles(block.weights),
        *map(np.float64, settings), predictions, curves, residuals, partial,
        loss=loss.name if loss else None, LOSS=loss is not None, OUTPUTS=outputs, MOMENTS=moments,
        EXTREMES=extremes, CURVES=0 if curves is None else len(curves), ROWS=rows, STAGED=staged,
        RESIDENT=resident,
        LABEL="double" if labels is None else launch.C_TYPES[labels.dtype.name],
    )  # fmt: skip
    return partial
