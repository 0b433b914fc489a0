"""Vectors and pointers for Numba code. LLVM lowers them for whichever CPU it runs on."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from steepest.kernels.loops.lanes import DOUBLE, INDEX, LANES, VECTOR, WORD, Lanes, call, indices, splat

_BYTES = ir.IntType(8).as_pointer()
vector: Any = type("Vector", (types.Type,), {})("steepest_vector")
floats, integers = types.CPointer(types.float64), types.CPointer(types.int64)
register_model(type(vector))(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _intrinsic(names: str, typer: Callable[..., Any]) -> Any:
    """Numba reads an intrinsic's parameters from its signature, so give the typer the one it stands for."""

    def definition(context: Any, *kinds: Any) -> Any:
        return typer(*kinds)

    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, positional) for name in ("context", *names.split())]
    definition.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return intrinsic(definition)


def instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *llvm_values)` callable from loops. `result` is a type or a function of types."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            made = emit(builder, *values)
            return context.get_dummy_value() if made is None else made

        def typer(*kinds: Any) -> Any:
            kinds = tuple(types.int64 if isinstance(k, types.Integer) else k for k in kinds)
            return (result if isinstance(result, types.Type) else result(*kinds))(*kinds), generate

        return _intrinsic(" ".join(list(inspect.signature(emit).parameters)[1:]), typer)

    return decorate


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = cgutils.unpack_tuple(builder, value)
        return tuple(_as_lanes(context, builder, *pair) for pair in zip(kind, parts, strict=True))
    if kind != vector:
        value = splat(builder, context.cast(builder, value, kind, types.float64))
    return Lanes(builder, value)


def _tracer(function: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        made = function(*(_as_lanes(context, builder, *p) for p in zip(signature.args, values, strict=True)))
        if not isinstance(made, tuple):
            return made.value
        return context.make_tuple(builder, signature.return_type, map(Lanes(builder, None).lift, made))

    return generate


def traced(function: Callable[..., Any], results: int = 1) -> Any:
    """Make NumPy code callable from loops, on vectors, numbers and tuples of them."""
    result = vector if results == 1 else types.UniTuple(vector, results)
    names = " ".join(inspect.signature(function).parameters)
    return _intrinsic(names, lambda *kinds: (result(*kinds), _tracer(function)))


for _operation in (operator.add, operator.sub, operator.mul, operator.truediv):
    type_callable(_operation)(lambda context: lambda a, b: vector if vector in (a, b) else None)
    for _kinds in ((vector, vector), (vector, types.float64), (types.float64, vector)):
        lower_builtin(_operation, *_kinds)(_tracer(_operation))

spread = traced(lambda number: number)
times_plus = traced(lambda a, b, c: a.times_plus(b, c))
lesser = traced(lambda a, b: np.minimum(a, b))
greater = traced(lambda a, b: np.maximum(a, b))


def vector_at(builder: Any, pointer: Any, index: Any, lanes: int = LANES) -> Any:
    element = builder.gep(pointer, [index])
    return builder.bitcast(element, ir.VectorType(pointer.type.pointee, lanes).as_pointer())


def first_lanes(builder: Any, count: Any, lanes: int = LANES) -> Any:
    return builder.icmp_signed("<", ir.VectorType(WORD, lanes)(list(range(lanes))), splat(builder, count, lanes))


def _masked(builder: Any, action: str, pointer: Any, *rest: Any) -> Any:
    kind = pointer.type.pointee
    name = f"llvm.masked.{action}.v{kind.count}{kind.element.intrinsic_name}.p0"
    if action == "load":
        return call(builder, name, kind, pointer, INDEX(1), *rest, ir.Constant(kind, None))
    return call(builder, name, ir.VoidType(), rest[0], pointer, INDEX(1), rest[1])


def _widened(builder: Any, value: Any) -> Any:
    if value.type == VECTOR:
        return value
    return builder.fpext(value, VECTOR) if value.type.element == ir.FloatType() else builder.sitofp(value, VECTOR)


def emit_load(builder: Any, pointer: Any, index: Any) -> Any:
    return _widened(builder, builder.load(vector_at(builder, pointer, index), align=1))


def emit_load_first(builder: Any, pointer: Any, index: Any, count: Any) -> Any:
    return _widened(builder, _masked(builder, "load", vector_at(builder, pointer, index), first_lanes(builder, count)))


def emit_store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    builder.store(value, vector_at(builder, pointer, index), align=1)


def emit_store_first(builder: Any, pointer: Any, index: Any, count: Any, value: Any) -> None:
    lanes = value.type.count
    _masked(builder, "store", vector_at(builder, pointer, index, lanes), value, first_lanes(builder, count, lanes))


def emit_add_first(builder: Any, pointer: Any, index: Any, count: Any, value: Any) -> None:
    lanes = value.type.count
    old = _masked(builder, "load", vector_at(builder, pointer, index, lanes), first_lanes(builder, count, lanes))
    emit_store_first(builder, pointer, index, count, builder.fadd(old, value))


# `index` counts elements. The `_first` forms touch only the first `count` lanes, and read the rest as zero.
load = instruction(vector)(emit_load)
load_first = instruction(vector)(emit_load_first)
store = instruction(types.void)(emit_store)
store_first = instruction(types.void)(emit_store_first)
add_first = instruction(types.void)(emit_add_first)


@instruction(types.float64)
def total(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) >= 1:
        parts = [builder.shuffle_vector(value, value, indices(range(at, at + half))) for at in (0, half)]
        value = builder.fadd(*parts)
    return builder.extract_element(value, INDEX(0))


@instruction(types.float64)
def lane(builder: Any, value: Any, index: Any) -> Any:
    return builder.extract_element(value, index)


@instruction(types.float64)
def root(builder: Any, value: Any) -> Any:
    return call(builder, "llvm.sqrt.f64", DOUBLE, value)


@instruction(lambda pointer, index: pointer)
def at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.gep(pointer, [index])


@instruction(lambda pointer, address: pointer)
def like(builder: Any, pointer: Any, address: Any) -> Any:
    """A pointer of the same type to another address."""
    return builder.inttoptr(address, pointer.type)


@instruction(types.boolean)
def given(builder: Any, pointer: Any) -> Any:
    return cgutils.is_not_null(builder, pointer)


@instruction(types.int64)
def address_of(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(pointer, WORD)


def _pointer_to(kind: Any, element: Any) -> Any:
    return instruction(types.CPointer(kind))(lambda builder, address: builder.inttoptr(address, element.as_pointer()))


float64_at, float32_at = _pointer_to(types.float64, DOUBLE), _pointer_to(types.float32, ir.FloatType())
int64_at, int32_at = _pointer_to(types.int64, WORD), _pointer_to(types.int32, INDEX)
uint8_at = _pointer_to(types.uint8, ir.IntType(8))


def emit_prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, _BYTES)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INDEX(0), INDEX(2), INDEX(1))


prefetch = instruction(types.void)(emit_prefetch)


@instruction(types.float64)
def run_stage(builder: Any, stage: Any, tile: Any) -> Any:
    """Call a stage, laid out as its address, its number of slots and the slots, on a tile."""
    held = cgutils.alloca_once_value(builder, tile)
    entry = builder.inttoptr(builder.load(stage), ir.FunctionType(DOUBLE, [_BYTES, _BYTES]).as_pointer())
    arguments = builder.bitcast(builder.gep(stage, [WORD(2)]), _BYTES)
    return builder.call(entry, [arguments, builder.bitcast(held, _BYTES)])
