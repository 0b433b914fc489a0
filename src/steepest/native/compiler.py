"""From a loop's Python source to object code that stands alone.

Every loop gets one C signature: `double entry(void *arguments, void *tile)`. A parameter annotated `Tile`
is read from the second pointer, and all others from the first, in eight-byte slots.

Run as a program, it compiles each loop that is named on standard input.
"""

import gc
import importlib
import operator
from typing import Any, get_type_hints

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import codegen
from numba.extending import intrinsic

from steepest import pool
from steepest.native import bounds
from steepest.native.loops.simd import OPTIONS, Pointer, helper
from steepest.native.records import Tile
from steepest.native.target import LoopName, target_machine


def _numba_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float64
    if hasattr(annotation, "__metadata__"):
        return Pointer(getattr(types, annotation.__metadata__[0]))
    return types.NamedTuple([_numba_type(field) for field in _parameters(annotation)], annotation)


def _parameters(owner: Any) -> list[Any]:
    hints = get_type_hints(owner, include_extras=True)
    return [annotation for name, annotation in hints.items() if name != "return"]


def _slots(annotation: Any) -> list[str]:
    if annotation in (int, float):
        return [annotation.__name__]
    if hasattr(annotation, "__metadata__"):
        return [annotation.__metadata__[0]]
    return [slot for field in _parameters(annotation) for slot in _slots(field)]


def compile_loop(loop: LoopName) -> tuple[bytes, bytes]:
    """The kinds of a loop's argument slots, and its object code."""
    module, function_name = loop.name.split(".")
    function = getattr(importlib.import_module(f"{__package__}.loops.{module}"), function_name)
    if loop.traced_name:
        function = function(operator.attrgetter(loop.traced_name)(importlib.import_module(loop.traced_module)))
    parameters = _parameters(function)
    takes_tile = parameters[-1] is Tile
    own = parameters[:-1] if takes_tile else parameters
    signature = types.float64(*map(_numba_type, parameters))
    inner: Any = helper(function)
    inner.compile(signature)

    def unpack_and_call(typing_context: Any, arguments: Any, tile: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, pointers: Any) -> Any:
            def read(pointer: Any, numba_type: Any) -> Any:
                layout = context.get_value_type(numba_type)
                return builder.load(builder.bitcast(pointer, layout.as_pointer()), typ=layout)

            packed = read(pointers[0], types.Tuple(signature.args[: len(own)]))
            values = [builder.extract_value(packed, place) for place in range(len(own))]
            values += [read(pointers[1], signature.args[-1])] if takes_tile else []
            return context.get_function(types.Dispatcher(inner), signature)(builder, values)

        return types.float64(arguments, tile), generate

    unpacking = intrinsic(unpack_and_call)
    entry = numba.cfunc(types.float64(types.voidptr, types.voidptr), **OPTIONS)(
        lambda arguments, tile: unpacking(arguments, tile)
    )
    slots = " ".join(slot for parameter in own for slot in _slots(parameter))
    return slots.encode(), _object_code(entry.inspect_llvm(), entry.native_name, loop.symbol)


def _object_code(assembly: str, entry: str, symbol: str) -> bytes:
    module = llvm.parse_assembly(assembly)
    for value in (*module.functions, *module.global_variables):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = llvm.Linkage.internal
    machine = target_machine()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    # Only then is it plain that the loop reports no error, so that the code which would raise one can go.
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    outside = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if outside:
        raise TypeError(f"{symbol} may raise or allocate: it calls {outside}")
    return bytes(machine.emit_object(module))


def _only_link() -> None:
    """Numba would optimise and load each function as it comes, which doubles the time. We do so once, to the whole."""

    def nothing(*arguments: Any) -> None:
        return None

    library: Any = codegen.JITCodeLibrary
    library._optimize_functions = library._optimize_final_module = nothing
    library._finalize_final_module = lambda self: setattr(self, "_finalized", True)
    codegen.JITCPUCodegen.set_env = nothing
    gc.disable()  # nearly all that is made here is kept


if __name__ == "__main__":
    _only_link()
    bounds.link()
    pool.serve(lambda *name: compile_loop(LoopName(*name)))
