"""Compiling the CUDA kernels for a matrix's layout, and starting them. CuPy caches them on disk."""

from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from steepest.kernels.device.tracing import row_loss

THREADS = 256
SHARED_NUMBERS = 6000  # float64s in the 48 KiB of shared memory that every GPU gives a thread block
HELD_NUMBERS = 16 * THREADS  # as many as the threads can fetch ahead into their registers
C_TYPES = {
    "float64": "double",
    "float32": "float",
    "int64": "long long",
    "int32": "int",
    "uint8": "unsigned char",
    "bool": "bool",
}


@cache
def processors(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MultiProcessorCount"])


def has_matrix_units(X: Any) -> bool:
    return int(X.device.compute_capability) >= 80


def is_by_rows(X: Any) -> bool:
    return bool(abs(X.strides[1]) <= abs(X.strides[0]))


@cache
def _compiled(file: str, name: str, loss: str | None, names: tuple[tuple[str, Any], ...]) -> Any:
    defined = "".join(f"#define {key} {value if isinstance(value, str) else int(value)}\n" for key, value in names)
    common, own = (files(__package__).joinpath(f"{part}.cu").read_text("utf-8") for part in ("common", file))
    code = defined + common + row_loss(loss) + own
    return cupy.RawKernel(code, name, ("--std=c++17", f"--fmad={str(file != 'precise').lower()}"))


def run(kernel: str, grid: tuple[int, ...], X: Any, *arguments: Any, loss: str | None = None, **names: Any) -> None:
    """Start `file.function`. Arrays that are not on the GPU are copied there, and None is a null pointer."""
    names |= {"NUMBER": C_TYPES[X.dtype.name], "COLUMNS": X.shape[1], "BY_ROWS": is_by_rows(X), "THREADS": THREADS}
    file, name = kernel.split(".")
    steps = (stride // X.itemsize for stride in X.strides)
    given = tuple(map(_argument, (X, len(X), *steps, *arguments)))
    _compiled(file, name, loss, tuple(names.items()))(grid, (THREADS,), given)


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return cupy.asarray(value, order="C")
    return np.int64(value or 0) if value is None or isinstance(value, int) else value


def doubles(values: Any) -> Any:
    return None if values is None else cupy.ascontiguousarray(values, np.float64)
