"""A pandas, Polars or Arrow frame's columns as NumPy views and category codes."""

import sys
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from steepest.errors import InputError
from steepest.native import Array

_FRAMES = {"pandas": ("DataFrame",), "polars": ("DataFrame", "LazyFrame"), "pyarrow": ("Table", "RecordBatch")}
_SHORT = 4096  # rows: up to here, one copy is cheaper than a view of each column


class Coded(NamedTuple):
    codes: Array  # -1 where the value is missing
    levels: list[Any]


def _library(X: Any) -> str | None:
    if type(X) is np.ndarray:
        return None
    for name, kinds in _FRAMES.items():
        if name in sys.modules and isinstance(X, tuple(getattr(sys.modules[name], kind) for kind in kinds)):
            return name
    return None


def is_frame(X: Any) -> bool:
    return _library(X) is not None


def read_frame(X: Any, wanted: list[str] | None = None) -> tuple[list[str] | None, Any]:
    """The names, if they are all text; and a matrix, or a list of columns: the `wanted` ones, if there are names."""
    library = _library(X)
    X = X.collect() if library == "polars" and hasattr(X, "collect") else X
    names = X.columns.tolist() if library == "pandas" else X.columns if library == "polars" else X.column_names
    if not names:
        raise InputError(f"Found 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if not all(isinstance(name, str) for name in names):
        names = None
    elif len(set(names)) < len(names):
        raise InputError(f"X has two columns named {next(n for n in names if names.count(n) > 1)!r}.")
    elif wanted is not None and names != wanted:
        present = set(names)
        if missing := [name for name in wanted if name not in present]:
            raise InputError(f"X lacks the column {missing[0]!r}, which the model was fitted on; it has {names[:20]}.")
        X, names = X[wanted] if library == "pandas" else X.select(wanted), wanted
    if library == "pandas":
        return names, _pandas_contents(X)
    return names, _polars_contents(X) if library == "polars" else [_arrow_column(c) for c in X.columns]


def _polars_contents(frame: Any) -> Any:
    polars = sys.modules["polars"]
    if frame.height <= _SHORT:
        kinds = set(map(type, frame.dtypes))
        if kinds <= {polars.Float64, polars.Int64, polars.Int32} or kinds == {polars.Float32}:
            return frame.to_numpy()
    return [_polars_column(column) for column in frame.get_columns()]


def _pandas_contents(frame: Any) -> Any:
    kinds = set(frame.dtypes.tolist())
    if all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in kinds):
        if len(frame) <= _SHORT and (len(kinds) == 1 or np.dtype(np.float32) not in kinds):
            return frame.to_numpy()
        # A frame that is one matrix underneath hands it over without a copy.
        if len(kinds) == 1 and np.shares_memory(frame.iloc[:1].to_numpy()[0, -1:], frame.iloc[:1, -1].to_numpy()):
            return frame.to_numpy()
    return [_pandas_column(column) for _, column in frame.items()]


def _pandas_column(column: Any) -> Any:
    pandas, kind = sys.modules["pandas"], column.dtype
    if isinstance(kind, np.dtype) and kind.kind != "O":
        return column.to_numpy()
    if isinstance(kind, pandas.CategoricalDtype):
        return _used(column.array.codes, kind.categories.tolist())
    held = pandas.api.types.infer_dtype(column)
    if held in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return column.to_numpy(np.float64, na_value=np.nan)
    if held not in ("string", "empty"):
        raise InputError(
            f"Column {column.name!r} holds {held} values, neither numbers nor text; steepest.fit can clean it."
        )
    codes, levels = pandas.factorize(column)
    return Coded(codes, levels.tolist())


def _used(codes: Array, levels: list[Any]) -> Coded:
    """Without the levels that no row has."""
    levels = [level if isinstance(level, str | int | float) else str(level) for level in levels]
    used = np.bincount(codes.astype(np.intp) + 1, minlength=len(levels) + 1)[1:] > 0
    return Coded(codes if used.all() else np.append(np.cumsum(used) - 1, -1)[codes], list(compress(levels, used)))


def _polars_column(column: Any) -> Any:
    polars, kind = sys.modules["polars"], column.dtype
    if kind.is_float() or kind.is_integer() or kind.is_temporal():
        return column.to_numpy()
    if kind == polars.Boolean or kind.is_decimal():
        return column.cast(polars.Float64).to_numpy()
    if kind not in (polars.String, polars.Categorical, polars.Enum):
        raise InputError(f"Column {column.name!r} holds {kind} values, neither numbers nor text.")
    levels = column.unique().drop_nulls().cast(polars.String)
    codes = column.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
    return Coded(codes.to_numpy(), levels.to_list())


def _arrow_column(column: Any) -> Any:
    types, kind = sys.modules["pyarrow"].types, column.type
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind) or types.is_dictionary(kind):
        coded = column.dictionary_encode()
        coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
        return _used(coded.indices.cast("int32").fill_null(-1).to_numpy(), coded.dictionary.to_pylist())
    return column.to_numpy(zero_copy_only=False)
