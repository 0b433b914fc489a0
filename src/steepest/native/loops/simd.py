"""Vectors and pointers for Numba code, with a check of each access in the mode that checks bounds."""

import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from steepest.native import bounds
from steepest.native.bounds import CHECKS_BOUNDS
from steepest.native.loops.lanes import DOUBLE, INDEX, LANES, VECTOR, WORD, Lanes, call, indices, splat

Pointer: Any = type("Pointer", (types.CPointer,), {})
register_model(Pointer)(models.PointerModel)
_BYTES = ir.IntType(8).as_pointer()

Function = TypeVar("Function", bound=Callable[..., Any])
# Without reference counts or Python exceptions, the code needs nothing from Numba's runtime.
OPTIONS = {"error_model": "numpy", "_nrt": False}


def checked(builder: Any, pointer: Any, count: Any = None) -> Any:
    """The pointer to use for one number or vector, or for the first `count` lanes of a vector."""
    if not CHECKS_BOUNDS:
        return pointer
    start, kind = builder.ptrtoint(pointer, WORD), pointer.type.pointee
    if count is None:
        end = builder.gep(pointer, [WORD(1)])
    else:
        count = builder.select(builder.icmp_signed("<", count, WORD(kind.count)), count, WORD(kind.count))
        end = builder.gep(builder.bitcast(pointer, kind.element.as_pointer()), [count])
    safe = builder.call(_checker(builder.module), [start, builder.ptrtoint(end, WORD)])
    return builder.inttoptr(safe, pointer.type)


def _checker(module: Any) -> Any:
    """A function from the start and the end of an access to the address that it may use."""
    function = cgutils.get_or_insert_function(module, ir.FunctionType(WORD, [WORD, WORD]), "steepest_check")
    if not function.is_declaration:
        return function
    function.linkage, builder, (start, end) = "linkonce_odr", ir.IRBuilder(function.append_basic_block()), function.args
    function.attributes.add("noinline")
    record = ir.GlobalVariable(module, WORD, bounds.SYMBOL)
    depth, table, stray, harmless = (builder.gep(record, [WORD(place)]) for place in range(bounds.HARMLESS + 1))
    depth, row = builder.load(depth), builder.inttoptr(builder.load(table), WORD.as_pointer())
    found = cgutils.alloca_once_value(builder, row)
    with cgutils.for_range(builder, depth) as loop:
        row = builder.load(found)
        later = builder.gep(row, [builder.shl(WORD(1), builder.sub(depth, loop.index))])
        builder.store(builder.select(builder.icmp_signed("<=", builder.load(later), start), later, row), found)
    limit = builder.load(builder.gep(builder.load(found), [WORD(1)]))
    with builder.if_then(builder.and_(builder.icmp_unsigned(">", end, limit), builder.icmp_signed(">", end, start))):
        builder.store(start, stray)
        builder.ret(builder.ptrtoint(harmless, WORD))
    builder.ret(start)
    return function


def emit_read(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.load(checked(builder, builder.gep(pointer, [index])))


def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], checked(builder, builder.gep(values[0], [values[1]])))


lower_builtin(operator.getitem, Pointer, types.Integer)(lambda context, builder, _, values: emit_read(builder, *values))
lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)(_write)


def helper(function: Function) -> Function:
    """A function that loops call. LLVM inlines it."""
    dispatcher: Any = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    # Numba would compile it anew for each constant that it is given.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(types.unliteral, kinds)), named)
    return cast(Function, dispatcher)


vector: Any = type("Vector", (types.Type,), {})("steepest_vector")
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


def _masked(builder: Any, pointer: Any, index: Any, count: Any, lanes: int, value: Any = None) -> Any:
    """Load the first `count` lanes or, given a value, store them."""
    pointer = checked(builder, vector_at(builder, pointer, index, lanes), count)
    mask = builder.icmp_signed("<", ir.VectorType(WORD, lanes)(list(range(lanes))), splat(builder, count, lanes))
    suffix = f"v{lanes}{(kind := pointer.type.pointee).element.intrinsic_name}.p0"
    if value is None:
        return call(builder, f"llvm.masked.load.{suffix}", kind, pointer, INDEX(1), mask, ir.Constant(kind, None))
    return call(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), value, pointer, INDEX(1), mask)


def _widened(builder: Any, value: Any) -> Any:
    if value.type == VECTOR:
        return value
    return builder.fpext(value, VECTOR) if value.type.element == ir.FloatType() else builder.sitofp(value, VECTOR)


def _narrowed(builder: Any, pointer: Any, value: Any) -> Any:
    kind = ir.VectorType(pointer.type.pointee, value.type.count)
    return value if kind == value.type else builder.fptrunc(value, kind)


def emit_load(builder: Any, pointer: Any, index: Any) -> Any:
    return _widened(builder, builder.load(checked(builder, vector_at(builder, pointer, index)), align=1))


def emit_load_first(builder: Any, pointer: Any, index: Any, count: Any) -> Any:
    return _widened(builder, _masked(builder, pointer, index, count, LANES))


def emit_store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    builder.store(_narrowed(builder, pointer, value), checked(builder, vector_at(builder, pointer, index)), align=1)


def emit_store_first(builder: Any, pointer: Any, index: Any, count: Any, value: Any) -> None:
    _masked(builder, pointer, index, count, value.type.count, _narrowed(builder, pointer, value))


def emit_add_first(builder: Any, pointer: Any, index: Any, count: Any, value: Any) -> None:
    old = _masked(builder, pointer, index, count, value.type.count)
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
    return instruction(Pointer(kind))(lambda builder, address: builder.inttoptr(address, element.as_pointer()))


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
