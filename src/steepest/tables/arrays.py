"""What estimators are given (arrays, sparse matrices, frames) as blocks, without copying their numbers."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.data import CSR, LARGEST, Block, codes_of
from steepest.errors import InputError, require
from steepest.native import KINDS, Array
from steepest.tables.forks import has_lost_polars, require_polars

_FRAMES = {"pandas": ("DataFrame",), "polars": ("DataFrame", "LazyFrame"), "pyarrow": ("Table", "RecordBatch")}
_SHORT = 4096  # rows: up to here, one copy is cheaper than a view of each column
_MOST_COLUMNS = 2**31 - 1  # their places are int32
Level = str | int | float | bool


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


def read_frame(X: Any, known: "Columns | None" = None) -> tuple[list[Any], Any]:
    """A frame's names; and a matrix, or a list of columns: the `known` ones, if they can be found by name."""
    library = _library(X)
    if library == "polars" and hasattr(X, "collect"):
        require_polars("Collecting a lazy frame")
        X = X.collect()
    names = X.columns.tolist() if library == "pandas" else X.columns if library == "polars" else X.column_names
    if not names:
        raise InputError(f"Found 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if known is not None and (places := known.places_among(names)) is not None:
        X = X.iloc[:, places] if library == "pandas" else X.select([names[place] for place in places])
    if library == "pandas":
        return names, _pandas_contents(X)
    return names, _polars_contents(X) if library == "polars" else [_arrow_column(c) for c in X.columns]


def _polars_contents(frame: Any) -> Any:
    polars = sys.modules["polars"]
    if frame.height <= _SHORT and not has_lost_polars():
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
    require_polars(f"Reading the text in column {column.name!r}")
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


def numbers(values: Any, name: str) -> Array:
    """An array that the kernels can read."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    array: Array = np.asarray(values)
    if array.dtype in KINDS and array.flags.aligned:
        return array
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported, and {name} holds some.")
    if array.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations: make them numbers, or let steepest.fit do it.")
    try:
        return array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{name} must hold numbers ({error}). Only a frame's columns can be categories.") from error


def is_sparse(values: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def check_shape(matrix: Any) -> None:
    if matrix.ndim != 2:
        raise InputError(
            f"Expected a 2D array for X, got {matrix.ndim}D. Reshape your data with X.reshape(-1, 1) "
            "if it has one feature, or X.reshape(1, -1) if it is one row."
        )
    for count, what in zip(matrix.shape, ("sample", "feature"), strict=True):
        if not count:
            raise InputError(f"Found 0 {what}(s) (shape={matrix.shape}) while a minimum of 1 is required.")


def _matrix_block(X: Any) -> Block:
    matrix = X if is_sparse(X) else numbers(X, "X")
    check_shape(matrix)
    if isinstance(matrix, np.ndarray):
        return Block(len(matrix), matrix)
    rows = matrix.tocsr()
    if rows.shape[1] > _MOST_COLUMNS:
        raise InputError(f"X has {rows.shape[1]:,} columns; the limit is {_MOST_COLUMNS:,}.")
    parts = zip((rows.indptr, rows.indices, numbers(rows.data, "X")), (np.int64, np.int32, np.float64), strict=True)
    starts, columns, values = (np.ascontiguousarray(part, kind) for part, kind in parts)
    csr = CSR(starts, columns, values, rows.shape[1])
    return Block(rows.shape[0], csr=csr if rows.has_canonical_format else csr.without_repeats())


def canonical(X: Any) -> Any:
    """A sparse matrix whose indices rise, as scikit-learn's loops assume. The one given is left as it is."""
    if X.format not in ("csr", "csc"):
        return X.tocsr()
    if not X.has_canonical_format:
        (X := X.copy()).sum_duplicates()
    return X


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise InputError(f"X has two columns named {next(n for n in names if names.count(n) > 1)!r}.")
    return names


def _in_order(levels: Sequence[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on. Its features are the numeric ones, then the levels."""

    count: int
    names: list[str] | None = None
    levels: dict[int, list[Level]] = field(default_factory=dict)  # of the columns that are categories
    sparse: bool = False
    keys: list[str] | None = None  # in place of names that are not all text, which scikit-learn's are: each as text

    def check(self) -> "Columns":
        """Refuse what no rows could have, as in a damaged file."""
        require(0 <= self.count <= _MOST_COLUMNS, f"there cannot be {self.count} columns")
        for own in (self.names, self.keys):
            require(own is None or len(own) == len(set(own)) == self.count, "each column needs a name of its own")
        places = [-1, *self.levels, self.count]
        require(places == sorted(set(places)), "the categories are not among the columns, in order")
        require(all(0 < len(own) == len(set(own)) for own in self.levels.values()), "a level is missing or repeated")
        require(not (self.sparse and self.levels), "a sparse matrix has no categories")
        return self

    @staticmethod
    def named(names: list[Any], levels: dict[int, list[Level]]) -> "Columns":
        if all(isinstance(name, str) for name in names):
            return Columns(len(names), _distinct(names), levels)
        keys = list(map(str, names))
        return Columns(len(names), None, levels, keys=keys if len(set(keys)) == len(keys) else None)

    def places_among(self, names: list[Any]) -> list[int] | None:
        """Where each column lies among these. None means that they are to be taken as they come."""
        wanted = self.names or self.keys
        if wanted is None or names == wanted or (own := list(map(str, names))) == wanted:
            return None
        places = {name: place for place, name in enumerate(own)}
        if missing := [name for name in wanted if name not in places]:
            # A frame's default names are no more than positions, as are any but text that match nothing.
            is_default = list(map(str, range(self.count))) in (own, self.keys)
            is_text = all(isinstance(name, str) for name in names) and self.names is not None
            if not is_text and (is_default or len(missing) == self.count):
                return None
            raise InputError(f"X lacks the column {missing[0]!r}, which the model was fitted on; it has {names[:20]}.")
        _distinct(own)
        return [places[name] for name in wanted]

    @staticmethod
    def of(X: Any) -> "tuple[Columns, Block]":
        if not is_frame(X):
            block = _matrix_block(X)
            return Columns(block.dense_width + block.sparse_width, sparse=block.csr is not None), block
        names, contents = read_frame(X)
        if isinstance(contents, np.ndarray):
            return Columns.named(names, {}), _matrix_block(contents)
        levels = {place: _in_order(own.levels) for place, own in enumerate(contents) if isinstance(own, Coded)}
        columns = Columns.named(names, levels)
        return columns, columns._from_columns(contents)

    def block(self, X: Any, owner: str) -> Block:
        """New rows. A frame's columns match by name, and a level that was never seen adds nothing."""
        contents = X
        if is_frame(X):
            contents = read_frame(X, self)[1]
        if isinstance(contents, list) and contents is not X:
            self._require_count(len(contents), owner)
            return self._from_columns(contents)
        if self.levels:
            raise InputError(
                f"Column {self.name(next(iter(self.levels)))!r} was a category in training, "
                "so X must be a frame that has it as one."
            )
        block = _matrix_block(contents)
        self._require_count(block.dense_width + block.sparse_width, owner)
        return block

    def grown(self, X: Any) -> "Columns":
        """With the levels that these rows bring added at the end of their categories."""
        if not self.levels or not is_frame(X):
            return self
        found = read_frame(X, self)[1]
        return self.with_levels({place: own.levels for place, own in enumerate(found) if isinstance(own, Coded)})

    def with_levels(self, found: dict[int, Sequence[Level]]) -> "Columns":
        levels = {
            place: known + _in_order([level for level in found.get(place, ()) if level not in self.codes[place]])
            for place, known in self.levels.items()
        }
        return self if levels == self.levels else replace(self, levels=levels)

    def joined(self, other: "Columns") -> "Columns":
        """The columns of two parts of one table, with the levels of both."""
        if replace(other, levels=self.levels) != self:
            raise InputError("The partitions of X do not all have the same columns.")
        if mixed := self.levels.keys() ^ other.levels.keys():
            raise InputError(f"Column {self.name(min(mixed))!r} holds text in some partitions only.")
        if self.levels == other.levels:
            return self
        levels = {place: _in_order(list({*own, *other.levels[place]})) for place, own in self.levels.items()}
        return replace(self, levels=levels)

    def recoded(self, block: Block, own: "Columns") -> Block:
        """A block that was coded by its own levels, coded by these."""
        if own.levels == self.levels:
            return block
        codes = map(self._coded, own.levels, map(Coded, block.codes, own.levels.values()))
        return replace(block, codes=tuple(codes), levels=self.level_counts)

    def _coded(self, place: int, own: Coded) -> Array:
        return codes_of(own.levels, self.codes[place]).take(own.codes)

    @cached_property
    def codes(self) -> dict[int, dict[Level, int]]:
        return {place: {level: code for code, level in enumerate(own)} for place, own in self.levels.items()}

    @cached_property
    def level_counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))

    @cached_property
    def numeric(self) -> Sequence[int]:
        return [place for place in range(self.count) if place not in self.levels] if self.levels else range(self.count)

    @property
    def features(self) -> int:
        return len(self.numeric) + sum(self.level_counts)

    def name(self, place: int) -> str:
        return f"x{place}" if self.names is None else self.names[place]

    def level_names(self) -> list[str]:
        return [f"{self.name(place)}={level}" for place, own in self.levels.items() for level in own]

    def _require_count(self, count: int, owner: str) -> None:
        if count != self.count:
            raise InputError(f"X has {count} features, but {owner} is expecting {self.count} features as input.")

    def _from_columns(self, contents: list[Any]) -> Block:
        dense, codes = [], []
        for place, own in enumerate(contents):
            if isinstance(own, Coded) != (place in self.levels):
                was, now = ("a category", "numbers") if place in self.levels else ("numbers", "a category")
                raise InputError(f"Column {self.name(place)!r} was {was} in training, but is {now} here.")
            if not isinstance(own, Coded):
                dense.append(numbers(own, f"Column {self.name(place)!r}"))
            elif len(own.codes) and own.codes.min() < 0:
                raise InputError(f"Column {self.name(place)!r} has a missing value (NaN) in row {own.codes.argmin()}.")
            else:
                codes.append(self._coded(place, own))
        rows = len((dense or codes)[0])
        if not rows:
            raise InputError("Found 0 sample(s) while a minimum of 1 is required.")
        return Block(rows, tuple(dense), tuple(codes), self.level_counts)

    def fault(self, block: Block) -> str | None:
        """Which value of a block is missing, infinite or too large, if any is."""
        places = range(block.dense_width) if not self.levels else self.numeric
        for index, place in enumerate(places):
            if (found := first_fault(block.column(index))) is not None:
                return f"Column {self._shown(place)} has {found[1]} in row {found[0]}."
        if block.csr and (found := first_fault(block.csr.values)) is not None:
            row = np.searchsorted(block.csr.starts, found[0], "right") - 1
            return f"Column {self._shown(int(block.csr.columns[found[0]]))} has {found[1]} in row {row}."
        if block.labels is not None and (found := first_fault(block.labels.ravel())) is not None:
            return f"The label y has {found[1]} in row {found[0] // block.targets}."
        return None

    def _shown(self, place: int) -> str:
        return str(place) if self.names is None else repr(self.names[place])


def first_fault(values: Array) -> tuple[int, str] | None:
    bad = ~(np.abs(values, dtype=np.float64) <= LARGEST)
    if not bad.any():
        return None
    value = float(values[place := int(bad.argmax())])
    if np.isfinite(value):
        return place, f"a value too large to square ({value:.3g}; the limit is {LARGEST:g})"
    return place, "a missing value (NaN)" if np.isnan(value) else "an infinite value (infinity)"


def weights_of(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = numbers(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if not (weights.min() >= 0 and weights.max() <= LARGEST):
        row, what = first_fault(weights) or (int(weights.argmin()), f"a negative weight ({float(weights.min()):g})")
        raise InputError(f"sample_weight has {what} in row {row}; weights must be zero or more.")
    return weights
