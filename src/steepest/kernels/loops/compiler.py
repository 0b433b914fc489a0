"""From a loop's Python source to object code that stands alone.

Every loop gets one C signature: `double entry(void *arguments, void *tile)`. A parameter annotated `Tile`
is read from the second pointer, and all others from the first, in eight-byte slots.
"""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

import llvmlite.binding as llvm
import numba
from numba import types
from numba.extending import intrinsic

from steepest.kernels import native
from steepest.kernels.arguments import Tile

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counts or Python exceptions, the code needs nothing from Numba's runtime.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def helper(function: Function) -> Function:
    """A function that loops call. LLVM inlines it."""
    compiled: Function = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )
    return compiled


def _numba_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float64
    if hasattr(annotation, "__metadata__"):
        return types.CPointer(getattr(types, annotation.__metadata__[0]))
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


def compile_kernel(name: str) -> tuple[list[str], bytes]:
    """The kinds of a loop's argument slots, and its object code."""
    module, function_name = name.split(".")
    function = getattr(importlib.import_module(f"{__package__}.{module}"), function_name)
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
    entry = numba.cfunc(types.float64(types.voidptr, types.voidptr), **_OPTIONS)(
        lambda arguments, tile: unpacking(arguments, tile)
    )
    slots = [slot for parameter in own for slot in _slots(parameter)]
    return slots, _object_code(entry.inspect_llvm(), entry.native_name, native.symbol(name))


def _object_code(assembly: str, entry: str, symbol: str) -> bytes:
    module = llvm.parse_assembly(assembly)
    for value in (*module.functions, *module.global_variables):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = llvm.Linkage.internal
    machine = native.target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    outside = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if outside:
        raise TypeError(f"{symbol} may raise or allocate: it calls {outside}")
    return bytes(machine.emit_object(module))
