"""Vectors of floats as LLVM values that behave like NumPy arrays, so that NumPy code can be traced."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from steepest.native.target import processor

LANES = 8 if "+avx512f" in processor()[1] else 4
DOUBLE, WORD, INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
VECTOR, WORDS = ir.VectorType(DOUBLE, LANES), ir.VectorType(WORD, LANES)

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}
_LN2_HIGH = float(np.float32(math.log(2)))  # short, so that its products with exponents are exact
_LN2_LOW = -1.904654299957768e-09  # log(2) - _LN2_HIGH


def indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(INDEX, len(values)), values)


def splat(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, INDEX(0)), empty, indices([0] * lanes))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    """A traced vector. Each operation on it emits the matching instruction, with no reassociation."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    def lift(self, other: Any) -> Any:
        return other.value if isinstance(other, Lanes) else ir.Constant(VECTOR, [float(other)] * LANES)

    def _made(self, value: Any) -> "Lanes":
        return Lanes(self.builder, value)

    def _builtin(self, name: str, *operands: Any) -> "Lanes":
        return self._made(call(self.builder, f"llvm.{name}.v{LANES}f64", VECTOR, *map(self.lift, operands)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name, values = ufunc.__name__, [self.lift(operand) for operand in inputs]
        if name in _ARITHMETIC:
            return self._made(getattr(self.builder, _ARITHMETIC[name])(*values))
        if name in _COMPARISONS:
            return self._made(self.builder.fcmp_ordered(_COMPARISONS[name], *values))
        if name in ("maximum", "minimum"):
            # A NaN in the first operand survives, so that bad input shows in the sums.
            beaten = self.builder.fcmp_ordered("<" if name == "maximum" else ">", *values)
            return self._made(self.builder.select(beaten, values[1], values[0]))
        return getattr(self, f"_{name}")()

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        return self._made(self.builder.select(*map(self.lift, arguments)))

    def times_plus(self, factor: Any, addend: Any) -> "Lanes":
        return self._builtin("fmuladd", self, factor, addend)

    def fused_error(self, a: Any, b: Any) -> "Lanes":
        """What rounding took from this product of a and b."""
        return self._builtin("fma", a, b, -self)

    def _negative(self) -> "Lanes":
        return self._made(self.builder.fneg(self.value))

    def _absolute(self) -> "Lanes":
        return self._builtin("fabs", self)

    def _sqrt(self) -> "Lanes":
        return self._builtin("sqrt", self)

    def _series(self, coefficients: list[float]) -> Any:
        # Even and odd powers apart, for half the chain of dependent operations.
        square = self * self
        halves = []
        for half in (coefficients[0::2], coefficients[1::2]):
            total: Any = half[-1]
            for coefficient in reversed(half[:-1]):
                total = square.times_plus(total, coefficient)
            halves.append(total)
        return self.times_plus(halves[1], halves[0])

    def _exp(self) -> Any:
        """2**k * exp(r) with |r| <= log(2) / 2. It saturates at the ends of the floats' range."""
        x: Any = self
        x = np.minimum(np.maximum(x, -708.0), 709.0)
        # Adding 1.5 * 2**52 rounds to an integer, and leaves it in the low bits.
        rounder = 1.5 * 2.0**52 + 1023
        shifted = x.times_plus(1 / math.log(2), rounder)
        k = shifted - rounder
        r = k.times_plus(-_LN2_LOW, k.times_plus(-_LN2_HIGH, x))
        bits = self.builder.shl(self.builder.bitcast(shifted.value, WORDS), WORDS([52] * LANES))
        power = self._made(self.builder.bitcast(bits, VECTOR))
        return r._series([1 / math.factorial(n) for n in range(14)]) * power

    def _log(self) -> Any:
        """k * log(2) + 2 * atanh((m - 1) / (m + 1)) with m near 1, for positive normal floats."""
        builder = self.builder
        bits = builder.bitcast(self.value, WORDS)
        root_half = int(np.float64(math.sqrt(0.5)).view(np.int64))
        exponent = builder.ashr(builder.sub(bits, WORDS([root_half] * LANES)), WORDS([52] * LANES))
        near_one = builder.sub(bits, builder.shl(exponent, WORDS([52] * LANES)))
        m = self._made(builder.bitcast(near_one, VECTOR))
        k = self._made(builder.sitofp(builder.trunc(exponent, ir.VectorType(INDEX, LANES)), VECTOR))
        s = (m - 1) / (m + 1)
        return k.times_plus(math.log(2), s * (s * s)._series([2 / (2 * n + 1) for n in range(11)]))

    def _log1p(self) -> Any:
        rounded = 1 + self
        return np.log(rounded) + (self - (rounded - 1)) / rounded
