"""Register tiles: the few operations whose shape the compiler would not find alone."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from steepest.native.loops import simd
from steepest.native.loops.lanes import LANES, VECTOR, WORD, Lanes, call, indices, splat
from steepest.native.loops.simd import emit_read

# How many columns or outputs meet four others: as many as leave every sum in a register.
PANEL, SINGLE_PANEL = (4, 6) if LANES == 8 else (3, 3)


def _multiply_add(
    builder: Any, steps: Any, operands: Callable[[Any], Any], shape: tuple[int, int], gaps: bool = False
) -> Any:
    """Sums over the steps of every product of one left and one right vector, or with `gaps` of their squared gaps."""
    zero = ir.Constant(VECTOR, None)
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(shape[1])] for _ in range(shape[0])]
    with cgutils.for_range(builder, steps) as loop:
        lefts, rights = operands(loop.index)
        for j, right in enumerate(rights):
            for left, row in zip(lefts, sums, strict=True):
                a, b = (Lanes(builder, value) for value in ([builder.fsub(right, left)] * 2 if gaps else (left, right)))
                builder.store(a.times_plus(b, Lanes(builder, builder.load(row[j]))).value, row[j])
    return [[builder.load(cell) for cell in row] for row in sums]


def _columns(builder: Any, pointer: Any, stride: Any, count: int) -> list[Any]:
    return [builder.gep(pointer, [builder.mul(stride, WORD(i))]) for i in range(count)]


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """The sums of four vectors, as one vector of four."""

    def interleaved(a: Any, b: Any, run: int) -> Any:
        return builder.fadd(*_exchange(builder, a, b, run))

    value = interleaved(interleaved(vectors[0], vectors[1], 1), interleaved(vectors[2], vectors[3], 1), 2)
    if LANES == 4:
        return value
    return builder.fadd(*(builder.shuffle_vector(value, value, indices(range(at, at + 4))) for at in (0, 4)))


def _exchange(builder: Any, a: Any, b: Any, run: int) -> tuple[Any, Any]:
    """Swap the odd runs of a with the even runs of b."""
    low = [i if i // run % 2 == 0 else LANES + i - run for i in range(LANES)]
    return builder.shuffle_vector(a, b, indices(low)), builder.shuffle_vector(a, b, indices(i + run for i in low))


def _add_totals(builder: Any, sums: list[list[Any]], out: Any, out_stride: Any, rows: Any, count: Any) -> None:
    for i, row in enumerate(sums):
        valid = builder.select(builder.icmp_signed("<", WORD(i), rows), count, WORD(0))
        simd.emit_add_first(builder, out, builder.mul(out_stride, WORD(i)), valid, _totals(builder, row))


def _dots(height: int) -> Any:
    @simd.instruction(types.void)
    def dots(
        builder: Any, left: Any, right: Any, stride: Any, span: Any, out: Any, out_stride: Any, rows: Any, count: Any
    ) -> None:
        """out[i, j] += left column i . right column j, for i < min(rows, height) and j < min(count, 4)."""
        lefts, rights = _columns(builder, left, stride, height), _columns(builder, right, stride, 4)

        def operands(step: Any) -> Any:
            place = builder.mul(step, WORD(LANES))
            return [[simd.emit_load(builder, column, place) for column in side] for side in (lefts, rights)]

        sums = _multiply_add(builder, builder.sdiv(span, WORD(LANES)), operands, (height, 4))
        _add_totals(builder, sums, out, out_stride, rows, count)

    return dots


@simd.instruction(types.void)
def dots_single(
    builder: Any, left: Any, right: Any, stride: Any, span: Any, out: Any, out_stride: Any, rows: Any, count: Any
) -> None:
    """`dots_panel` for columns of float32, multiplied and summed as such, twice as many at a time."""
    kind = ir.VectorType(ir.FloatType(), 2 * LANES)
    sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in range(4)] for _ in range(SINGLE_PANEL)]
    lefts, rights = _columns(builder, left, stride, SINGLE_PANEL), _columns(builder, right, stride, 4)
    with cgutils.for_range_slice(builder, WORD(0), span, WORD(kind.count)) as (place, _):
        pointers = [simd.vector_at(builder, column, place, kind.count) for column in lefts + rights]
        values = [builder.load(simd.checked(builder, pointer), align=1) for pointer in pointers]
        for j, b in enumerate(values[SINGLE_PANEL:]):
            for a, row in zip(values, sums, strict=False):
                builder.store(call(builder, f"llvm.fmuladd.v{kind.count}f32", kind, a, b, builder.load(row[j])), row[j])

    def widened(value: Any) -> Any:
        halves = (builder.shuffle_vector(value, value, indices(range(at, at + LANES))) for at in (0, LANES))
        return builder.fpext(builder.fadd(*halves), VECTOR)

    _add_totals(builder, [[widened(builder.load(cell)) for cell in row] for row in sums], out, out_stride, rows, count)


def _combine(height: int, gaps: bool = False) -> Any:
    @simd.instruction(types.void)
    def combine(builder: Any, columns: Any, stride: Any, count: Any, factors: Any, width: Any, out: Any) -> None:
        """Column i of out = the sum of factors[i, j] * column j, over four vectors of rows, for i < height."""
        factor_rows = _columns(builder, factors, width, height)

        def operands(j: Any) -> Any:
            column = builder.gep(columns, [builder.mul(j, stride)])
            weights = [splat(builder, emit_read(builder, row, j)) for row in factor_rows]
            return weights, [simd.emit_load(builder, column, WORD(k * LANES)) for k in range(4)]

        sums = _multiply_add(builder, count, operands, (height, 4), gaps)
        for target, row in zip(_columns(builder, out, stride, height), sums, strict=True):
            for k, value in enumerate(row):
                simd.emit_store(builder, target, WORD(k * LANES), value)

    return combine


dots_one, dots_panel = _dots(1), _dots(PANEL)
combine_one, combine_panel = _combine(1), _combine(PANEL)
gaps_one, gaps_panel = _combine(1, gaps=True), _combine(PANEL, gaps=True)  # sums of (column j - factors[i, j])²


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    run = 1
    while run < LANES:
        for i in (i for i in range(LANES) if i // run % 2 == 0):
            vectors[i], vectors[i + run] = _exchange(builder, vectors[i], vectors[i + run], run)
        run *= 2
    return vectors


@simd.instruction(types.void)
def rows_to_columns(
    builder: Any, matrix: Any, offsets: Any, width: Any, shift: Any, out: Any, stride: Any, ahead: Any, pace: Any
) -> None:
    """Turn LANES rows, at these byte offsets, into shifted columns. Meanwhile prefetch from `ahead`."""
    base = builder.ptrtoint(matrix, WORD)
    starts = [builder.add(base, emit_read(builder, offsets, WORD(i))) for i in range(LANES)]
    rows = [builder.inttoptr(start, matrix.type) for start in starts]

    def square(first: Any, count: Any) -> None:
        def read(pointer: Any) -> Any:
            if count is None:
                return simd.emit_load(builder, pointer, first)
            return simd.emit_load_first(builder, pointer, first, count)

        origin = read(shift)
        columns = _transposed(builder, [builder.fsub(read(row), origin) for row in rows])
        for k, column in enumerate(columns):
            place = builder.add(first, WORD(k))
            wanted = cgutils.true_bit if count is None else builder.icmp_signed("<", WORD(k), count)
            with builder.if_then(wanted):
                simd.emit_prefetch(builder, builder.add(ahead, builder.mul(place, pace)))
                simd.emit_store(builder, out, builder.mul(place, stride), column)

    whole = builder.and_(width, WORD(-LANES))
    with cgutils.for_range_slice(builder, WORD(0), whole, WORD(LANES)) as (first, _):
        square(first, None)
    with builder.if_then(builder.icmp_signed("<", whole, width)):
        square(whole, builder.sub(width, whole))


@simd.instruction(types.void)
def columns_to_rows(builder: Any, columns: Any, stride: Any, out: Any, out_stride: Any, rows: Any, count: Any) -> None:
    """Write the first `rows` rows of the first `count` columns of a square, row by row."""
    square = [simd.emit_load(builder, column, WORD(0)) for column in _columns(builder, columns, stride, LANES)]
    for i, row in enumerate(_transposed(builder, square)):
        valid = builder.select(builder.icmp_signed("<", WORD(i), rows), count, WORD(0))
        simd.emit_store_first(builder, out, builder.mul(out_stride, WORD(i)), valid, row)
