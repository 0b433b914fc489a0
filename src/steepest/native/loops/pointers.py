"""The pointers that loops index, and the check that each access gets in the mode that checks bounds."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

from steepest.native import bounds
from steepest.native.bounds import CHECKS_BOUNDS
from steepest.native.loops.lanes import WORD

Pointer: Any = type("Pointer", (types.CPointer,), {})
register_model(Pointer)(models.PointerModel)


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
