"""Running stages over a block, tile by tile and on the pool."""

import math
import threading
from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any, TypeGuard, TypeVar

import numpy as np

from steepest import native, pool
from steepest.data import Block, Design
from steepest.errors import InputError
from steepest.native import FLOAT32, FLOAT64, KINDS, TILE_STEP, Array, Kernel, Matrix, SparseRows, address

Result = TypeVar("Result")


_SWEEP, _LOAD_ROWS, _LOAD_COLUMNS = (Kernel("sweep.sweep"), Kernel("sweep.load_rows"), Kernel("sweep.load_columns"))
_PAD_WEIGHTS, _MAKE_TERMS = Kernel("sweep.pad_weights"), Kernel("sweep.make_terms")

_PIECE_WORK = 600_000  # about the numbers that a thread reads while another one wakes up
_MAX_PIECES = 64
_SECOND_LEVEL = 80_000  # floats that leave room for the weights in that cache
_DIRECT_FROM = 24  # columns
_NARROWED_FROM = 16  # columns for each that terms may need, from which only those are loaded
_KEPT_SCRATCH = (
    0 if native.CHECKS_BOUNDS else 1 << 20
)  # floats; what is kept is longer than needed, which would hide a slip
_local = threading.local()


def scratch(size: int) -> tuple[Any, int]:
    """This thread's working memory, and an address in it that starts a cache line."""
    held: tuple[Array, int] | None = getattr(_local, "scratch", None)
    if held is None or len(held[0]) < size + 8:
        memory = np.zeros(size + 8)
        held = memory, (address(memory) + 63) & -64
        if size <= _KEPT_SCRATCH:
            _local.scratch = held
    return held


def aligned(*shape: int) -> Array:
    """Zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + 8)
    start = -address(memory) % 64 // 8
    return memory[start : start + size].reshape(shape)


def has_contiguous_rows(dense: Array | tuple[Array, ...]) -> TypeGuard[Array]:
    if isinstance(dense, tuple):
        return False
    return KINDS[dense.dtype] <= FLOAT32 and dense.shape[1] > 1 and dense.strides[1] == dense.itemsize


def _column_table(columns: Array | tuple[Array, ...], places: Array | None = None) -> Array:
    if isinstance(columns, tuple):
        chosen = columns if places is None else [columns[place] for place in places.tolist()]
        return np.array([(address(c), c.strides[0], KINDS[c.dtype]) for c in chosen], np.int64)
    if columns.ndim == 1:
        return _column_table((columns,))
    table = np.empty((columns.shape[1] if places is None else len(places), 3), np.int64)
    table[:] = address(columns), columns.strides[0], KINDS[columns.dtype]
    table[:, 0] += (np.arange(len(table)) if places is None else places) * columns.strides[1]
    return table


def float_columns(block: Block, design: Design) -> Array | None:
    """The table of a block's columns, if they are its features, contiguous, and all of one float type."""
    if design.terms is not None or design.sparse or block.picked is not None or has_contiguous_rows(block.dense):
        return None
    _require_match(block, design)
    table = _column_table(block.dense).reshape(-1, 3)
    return table if len(table) and any((table[:, 1:] == kind).all() for kind in ((8, FLOAT64), (4, FLOAT32))) else None


def sparse_part(block: Block) -> SparseRows:
    """A block's codes and sparse rows for the loops."""
    places = list(accumulate(block.levels, initial=0))
    if any(codes.dtype != np.int32 or not codes.flags.c_contiguous for codes in block.codes):
        raise TypeError("category codes must be contiguous int32")
    table = np.array([(address(c), place) for c, place in zip(block.codes, places, strict=False)], np.int64)
    starts, columns, values = block.csr[:3] if block.csr else (None, None, None)
    return SparseRows(
        len(block.codes), table, starts, columns, values, places[-1], 0 if columns is None else len(columns)
    )


def _require_match(block: Block, design: Design) -> None:
    """The loops check no bounds."""
    if design.terms is None:
        fits = block.dense_width == design.dense
    else:
        columns, categories = design.terms.inputs
        fits = len(design.terms) == design.dense and columns <= block.dense_width and categories <= len(block.codes)
    if not fits or design.sparse not in (0, block.sparse_width):
        raise InputError("The model's features do not match the columns of these rows.")


class Sweep:
    """The stages that load a block's tiles, ready to be followed by others.

    `label_shift` asks for the labels and weights too. `products` says that the later stages multiply
    columns with one another, which takes longer tiles. `raw` loads the inputs but leaves the terms unmade.
    `doubled` gives every column a twin, for low parts. `direct` says that they only predict one output and
    take its gradient, which long contiguous rows can do as the `matrix` that they are, with no columns loaded.
    `longest` sets the tiles' height. With `only`, the design's features are those dense columns.
    """

    def __init__(
        self,
        block: Block,
        design: Design,
        label_shift: Array | None = None,
        outputs: int = 0,
        hessians: int = 0,
        products: bool = False,
        raw: bool = False,
        doubled: bool = False,
        direct: bool = False,
        longest: int = 0,
        only: Array | None = None,
    ) -> None:
        if only is None:
            _require_match(block, design)
        self.picked, self.rows = block.picked, len(block)
        self.part: Any = sparse_part(block) if design.sparse or block.codes else None
        terms, targets = design.dense, 0 if label_shift is None else len(label_shift)
        self.first_prediction = terms + targets + 2
        self.first_input = self.first_prediction + 2 * outputs + hessians + native.SPARE_COLUMNS
        inputs, program, needed = 0, None, None
        if design.terms is not None:
            inputs, program = block.dense_width, design.terms.program
            if not raw and inputs > _NARROWED_FROM * max(program.nodes, 32):
                needed, program = design.terms.narrowed
                inputs = len(needed)
        self.first_free = self.first_input + inputs + (0 if program is None else program.nodes)
        columns = self.first_free * (2 if doubled else 1)

        # Threads may each work out a cached program, so the design need not hold this one.
        self._held: list[Any] = [design, program, block.dense, block.codes, block.labels, block.weights]
        self.matrix, self.loading, dense = None, b"", block.dense
        if only is not None:
            self.loading = self._load_columns(dense, design.shift, 1, only)
        elif direct and terms >= _DIRECT_FROM and design.terms is None and has_contiguous_rows(dense):
            self.matrix = Matrix(address(dense), dense.strides[0], KINDS[dense.dtype], design.shift)
        elif design.terms is None:
            self.loading = self._load(block.dense, design.shift, 1)
        elif needed is None:
            self.loading = self._load(block.dense, np.zeros(inputs), self.first_input)
        elif inputs:
            self.loading = self._load_columns(block.dense, np.zeros(inputs), self.first_input, needed)
        if program is not None and not raw:
            codes = self.part and self.part.codes
            self.loading += _MAKE_TERMS.stage(program, codes, design.shift, self.first_input, self.first_input + inputs)
        if label_shift is not None:
            if targets and block.labels is not None:
                load = self._load if targets > 1 else self._load_columns
                self.loading += load(block.labels, label_shift, 1 + terms)
            if block.weights is not None:
                self.loading += self._load_columns(block.weights, np.zeros(1), 1 + terms + targets)
            self.loading += _PAD_WEIGHTS.stage(block.weights is not None)

        # Tiles fill the first-level cache, unless columns are read apart or multiplied: those want length.
        height = 4096 // (columns - native.SPARE_COLUMNS)
        if products or not has_contiguous_rows(block.dense):
            height = max(height, min(256 if products else 128, (1 << 19) // columns))
        if outputs > 2:  # each tile adds to all the sums of the gradient
            height = max(height, min(128, _SECOND_LEVEL // columns))
        height = longest or max(TILE_STEP, min(height, 512, self.rows + TILE_STEP - 1) & -TILE_STEP)
        stride = height + 8  # so that columns do not share cache sets
        self._shape = height, stride, terms, targets, outputs, hessians
        self._scratch_size = columns * stride
        entries = len(block.codes) + (len(block.csr.values) / block.stored if block.csr and self.rows else 0)
        self._row_work = columns - native.SPARE_COLUMNS + 3 * entries + (terms + 3 * entries) * outputs / 4
        if products:
            self._row_work += (terms * terms / 32 + entries * entries) * max(hessians, 1)

    def _load(self, dense: Any, shift: Array, first: int) -> bytes:
        if not has_contiguous_rows(dense):
            return self._load_columns(dense, shift, first) if len(shift) else b""
        self._held.append(shift)
        return _LOAD_ROWS.stage(address(dense), dense.strides[0], KINDS[dense.dtype], len(shift), shift, first)

    def _load_columns(self, columns: Any, shift: Array, first: int, places: Array | None = None) -> bytes:
        table = _column_table(columns, places)
        self._held += table, shift
        return _LOAD_COLUMNS.stage(table, len(shift), shift, first)

    def run(self, stages: bytes, start: int, stop: int) -> float:
        """Load each tile of these rows and run the stages on it. Returns the sum of what they return."""
        program = np.frombuffer(self.loading + stages, np.int64)
        _memory, aligned = scratch(self._scratch_size)
        return _SWEEP(program, len(program), start, stop, self.picked, aligned, self._shape)

    def reduce(
        self, piece: Callable[[int, int], Result], merge: Callable[..., Result], result_size: int = 0, cost: float = 1.0
    ) -> Result:
        """Merge `piece(start, stop)` over pieces that depend on the block's shape alone."""
        work = cost * self.rows * self._row_work
        if work < 2 * _PIECE_WORK or work < 12 * result_size or self.rows < 2 * TILE_STEP:
            return piece(0, self.rows)
        # Each further piece costs a start and a merge. A power of two divides evenly among the usual cores.
        count = int(min(work / (5 * _PIECE_WORK), work / (200 * result_size + 1), self.rows / TILE_STEP, _MAX_PIECES))
        count = 1 << max(count.bit_length() - 1, 1)
        size = (-(-self.rows // count) + TILE_STEP - 1) & -TILE_STEP

        def numbered(index: int) -> Result:
            return piece(min(index * size, self.rows), min((index + 1) * size, self.rows))

        if count * result_size < 1 << 19:
            return reduce(merge, pool.run_all(numbered, count))
        return reduce(merge, pool.in_order(numbered, range(count), ahead=0))
