"""What to compile, and for which processor."""

import os
from functools import cache
from typing import Any, NamedTuple


class LoopName(NamedTuple):
    name: str  # "module.function" within `steepest.native.loops`
    traced_module: str = ""
    traced_name: str = ""

    @property
    def symbol(self) -> str:
        return f"steepest_{self.name}_{self.traced_name}".replace(".", "_")


@cache
def processor() -> tuple[str, str]:
    """The CPU's name and features, which Numba's own variables override."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else None)
    if features is None:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system
            features = ""
    return name, features


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, 2, relocation, "jitdefault", jit=True)
