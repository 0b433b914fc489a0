"""The losses as CUDA C, traced from their NumPy expressions."""

from typing import Any

import numpy as np

from steepest.kernels.losses import ROW_LOSSES

_FORMS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
    # A NaN in the first operand survives, so that bad input shows in the sums.
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{0} > {1} ? {1} : {0}",
    "where": "{0} ? {1} : {2}",
    "absolute": "fabs({0})",
    **{name: name + "({0})" for name in ("exp", "log", "log1p", "sqrt")},
}


class _Variable(np.lib.mixins.NDArrayOperatorsMixin):
    """Each operation on it adds a line of C."""

    def __init__(self, lines: list[str], name: str) -> None:
        self.lines, self.name = lines, name

    def _made(self, operation: str, operands: Any) -> "_Variable":
        name = f"v{len(self.lines)}"
        self.lines.append(f"const auto {name} = {_FORMS[operation].format(*map(_written, operands))};")
        return _Variable(self.lines, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._made(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        return self._made(function.__name__, arguments)


def _written(operand: Any) -> str:
    return operand.name if isinstance(operand, _Variable) else f"({float(operand)!r})"


def row_loss(name: str | None) -> str:
    """The function `row_loss`. Its body is empty for softmax, or for no loss."""
    lines: list[str] = []
    if name in ROW_LOSSES:
        results = ROW_LOSSES[name](*(_Variable(lines, given) for given in ("z", "y", "shape", "scale")))
        lines.append("value = {}, slope = {}, curve = {};".format(*map(_written, results)))
    return (
        "__device__ void row_loss(double z, double y, double shape, double scale, "
        "double& value, double& slope, double& curve) {\n" + "\n".join(lines) + "\n}\n"
    )
