"""Compiled loops, behind one door: a `Kernel` calls one by name, with the records that it reads."""

from steepest.native.bounds import CHECKS_BOUNDS
from steepest.native.double_double import Pair
from steepest.native.linalg import Cholesky, inner, times
from steepest.native.loader import Kernel, address, kernel
from steepest.native.records import (
    COLUMN,
    CONJUGATE_MOVES,
    DAMPING,
    FALL,
    FLOAT32,
    FLOAT64,
    KINDS,
    LEVEL,
    PRODUCT,
    RAMP,
    SPARE_COLUMNS,
    TILE_STEP,
    Arms,
    Array,
    DescentState,
    Kinks,
    Margins,
    Matrix,
    OnlineState,
    Program,
    QuadraticModel,
    SparseRows,
    Stream,
)
from steepest.native.store import FOR_TABLES, expect
