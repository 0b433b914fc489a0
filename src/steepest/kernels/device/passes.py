"""The twins of the passes that are marked `also_on_device`. Sums come back; results per row stay."""

import math
from collections.abc import Callable
from functools import reduce, wraps
from operator import add
from typing import Any

import cupy
import numpy as np

from steepest.errors import InputError, NotFiniteError
from steepest.kernels import double_double
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.device import gram as grams
from steepest.kernels.device import launch
from steepest.kernels.device.launch import THREADS, doubles
from steepest.kernels.device.sweep import MOST_OUTPUTS, sweep
from steepest.kernels.double_double import Pair
from steepest.kernels.losses import Loss
from steepest.kernels.passes import NO_LABELS, NOT_FINITE, RAW_LABEL, Products, Sums
from steepest.kernels.rescale import UNBOUNDED, float_type

_MOST_CURVES = 1 << 26  # numbers between a loss's pass and its Hessian's
_PRECISE_THREADS = 1 << 18
_RESCALE_LOADS = 4


def _on_its_device(work: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(work)
    def run(block: Any, *arguments: Any, **options: Any) -> Any:
        for design in (*arguments, *options.values()):
            if isinstance(design, Design) and design.terms is not None:
                raise InputError("Polynomial terms are not made on a GPU: give them as columns, or pass X.get().")
        with block.dense.device:
            return work(block.compact(), *arguments, **options)

    return run


def _require_finite(flag: Any) -> None:
    if not math.isfinite(float(flag)):
        raise NotFiniteError(NOT_FINITE)


@_on_its_device
def predict(block: Block, design: Design, weights: Array, check: bool = True) -> Any:
    if len(weights) > MOST_OUTPUTS:
        halves = np.array_split(weights, 2)
        return cupy.hstack([predict(block, design, half, check) for half in halves])
    out = cupy.empty((len(block), len(weights)))
    partial = sweep(block, design, weights, predictions=out)
    if check:
        _require_finite(partial.sum())
    return out


@_on_its_device
def extremes(block: Block, design: Design) -> Array:
    partial, width = sweep(block, design, extremes=True), design.width
    _require_finite(partial[:, -2].sum())
    return np.array([partial[:, 1:width].min(axis=0).get(), partial[:, width + 1 : -2].max(axis=0).get()])


@_on_its_device
def add_up(block: Block, design: Design, products: Products, label_shift: Array = NO_LABELS) -> Sums:
    sums = Sums()
    if products.head:
        origins = grams.origins_of(design.shift, label_shift if products.labels else NO_LABELS)
        labels = doubles(block.labels) if products.labels else None
        curves = None if block.weights is None else doubles(block.weights)[None]
        sums.head = grams.gram(block.dense, origins, labels, curves)
    if products.moments:
        sums.moments = sweep(block, design, moments=1).sum(axis=0).get()[:-2].reshape(1, 2, -1)
    return sums


@_on_its_device
def evaluate(block: Block, design: Design, loss: Loss, weights: Array, products: Products) -> Sums:
    if loss.outputs > MOST_OUTPUTS:
        raise InputError(f"y has {loss.outputs:,} classes, and on a GPU the limit is {MOST_OUTPUTS}.")
    step = _MOST_CURVES // products.curves
    if not products.head or len(block) <= step:
        return _evaluated(block, design, loss, weights, products)
    stretches = (block.stretch(start, min(start + step, len(block))) for start in range(0, len(block), step))
    return reduce(add, (_evaluated(own, design, loss, weights, products) for own in stretches))


def _evaluated(block: Block, design: Design, loss: Loss, weights: Array, products: Products) -> Sums:
    curves = cupy.empty((products.curves, len(block))) if products.head else None
    residuals = cupy.empty(len(block)) if products.head and products.labels else None
    moments = loss.outputs if products.moments else 0
    partial = sweep(block, design, weights, loss, moments=moments, curves=curves, residuals=residuals)
    totals = partial.sum(axis=0).get()
    per_feature = totals[:-2].reshape(-1, design.width)
    sums = Sums(float(totals[-2]), per_feature[: loss.outputs])
    if loss.name == "huber":
        sums.leverage = totals[-1:]
    if moments:
        sums.moments = per_feature[loss.outputs :].reshape(moments, 2, -1)
    if products.head:
        origins = grams.origins_of(design.shift, NO_LABELS if residuals is None else RAW_LABEL)
        sums.head = grams.gram(block.dense, origins, residuals, curves)
    return sums


def _precise_products(block: Block, origins: Array, residuals: Any, shape: tuple[int, int]) -> Pair:
    cells = math.prod(shape)
    stretches = max(1, min(_PRECISE_THREADS // cells, len(block) // 64))
    partial = cupy.zeros((stretches, *shape, 2))
    launch.run(
        "precise.products", (-(-stretches * cells // THREADS),), block.dense, origins, doubles(block.labels),
        doubles(block.weights), residuals, *shape, stretches, partial,
        TARGETS=len(origins) - 1 - block.dense_width,
    )  # fmt: skip
    high, low = cupy.ascontiguousarray(partial.transpose(3, 1, 2, 0)).get()
    return double_double.total((high, low))


@_on_its_device
def gram(block: Block, design: Design, label_shift: Array) -> Pair:
    origins = grams.origins_of(design.shift, label_shift)
    high, low = _precise_products(block, origins, None, (len(origins), len(origins)))
    return high + np.triu(high, 1).T, low + np.triu(low, 1).T


@_on_its_device
def residual_products(block: Block, design: Design, label_shift: Array, weights: Pair) -> Pair:
    origins, targets = grams.origins_of(design.shift, label_shift), len(label_shift)
    residuals = cupy.empty((len(block), targets, 2))
    launch.run(
        "precise.residuals", (-(-len(block) // THREADS),), block.dense, origins, doubles(block.labels),
        np.stack(weights, axis=-1), residuals, TARGETS=targets,
    )  # fmt: skip
    return _precise_products(block, origins, residuals, (targets, design.width))


@_on_its_device
def rescale(block: Block, rule: Array, bounds: tuple[float, float] = UNBOUNDED) -> Any:
    order = "C" if launch.is_by_rows(block.dense) else "F"
    X = cupy.asarray(block.dense, order=order)
    out, not_finite = cupy.empty(X.shape, float_type(block), order), cupy.zeros(1, np.int32)
    launch.run(
        "rescale.rescale", (-(-X.size // (THREADS * _RESCALE_LOADS)),), X, rule, *map(np.float64, bounds),
        out, not_finite, RESULT=launch.C_TYPES[out.dtype.name], LOADS=_RESCALE_LOADS,
    )  # fmt: skip
    if not_finite.item():
        raise NotFiniteError(NOT_FINITE)
    return out
