"""An estimator's X, y and weights as a source of blocks, and results back in kind. Dask's stay where they lie."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from steepest.data import Block, MemorySource, Source, codes_of, count_terms
from steepest.data import dask as collections
from steepest.data.dask import is_dask
from steepest.errors import InputError, NotFiniteError
from steepest.native import Array
from steepest.options.declaration import COUNT
from steepest.tables.arrays import Columns, Level, canonical, is_sparse, weights_of

# From y and the number of rows to labels for the kernels, and the classes that they count, if any.
LabelReader = Callable[[Any, int], tuple[Array, Array | None]]
SPARSE_TERM_LIMIT = 50_000_000


class Partition(NamedTuple):
    """Some rows, coded by their own levels and classes."""

    columns: Columns
    block: Block
    classes: Array | None
    given: tuple[Any, ...] = ()  # what came beside X, as it came


class Inputs(NamedTuple):
    columns: Columns
    source: Source[Block]
    classes: Array | None  # that y holds
    given: tuple[Any, ...]  # if the reader keeps them: y, the weights and the groups, here, in the source's order


class Reader(NamedTuple):
    """How rows become a block. It travels to wherever they are."""

    owner: str
    columns: Columns | None = None  # those of a fitted estimator
    degree: int = 1
    labels: LabelReader | None = None
    keeps_given: bool = False

    def features(self, X: Any) -> tuple[Columns, Block]:
        columns = self.columns
        if columns is None:
            columns, block = Columns.of(X)
        else:
            block = columns.block(X, self.owner)
        if self.degree != 1 and is_sparse(X):
            if (fault := columns.fault(block)) is not None:
                raise InputError(fault)
            COUNT.check("degree", self.degree)
            block = Columns.of(sparse_expansion(X.shape[1], 1, self.degree).transform(canonical(X.tocsr())))[1]
        return columns, block

    def part(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Partition:
        columns, block = self.features(X)
        weights = weights_of(sample_weight, len(block))
        labels, classes = self.labels(y, len(block)) if self.labels else (None, None)
        given = (y, sample_weight, groups) if self.keeps_given else ()
        return Partition(columns, replace(block, labels=labels, weights=weights), classes, given)

    def apply(self, work: Callable[[Block], Any], X: Any) -> Any:
        columns, block = self.features(X)
        try:
            return work(block)
        except NotFiniteError as error:
            raise InputError(columns.fault(block) or str(error)) from None


def here(values: Any) -> Any:
    """A Dask collection in this process's memory. Anything else as it is."""
    if values is None or type(values) is np.ndarray:
        return values
    return collections.compute(values)[0] if is_dask(values) else values


def sparse_expansion(
    columns: int, lowest: int, highest: int, interaction_only: bool = False, bias: bool = False
) -> Any:
    """A sparse matrix's polynomial is sparse too, and scikit-learn makes it as one."""
    count_terms(columns, highest, interaction_only, SPARSE_TERM_LIMIT)
    expansion = PolynomialFeatures((lowest, highest), interaction_only=interaction_only, include_bias=bias)
    return expansion.fit(np.zeros((1, columns)))


class _Misaligned(Exception):
    """X and what goes with it have as many partitions, but not the same ones."""


@contextmanager
def _naming(place: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(collections.in_partition(str(error), place)) from None


def _read(reader: Reader, doubt: str, place: int, X: Any, *others: Any) -> Partition | _Misaligned | None:
    if doubt and not X.index.is_unique:
        raise InputError(doubt)
    if any(np.ndim(values) and len(values) != X.shape[0] for values in others):
        return _Misaligned()
    with _naming(place):
        return reader.part(X, *others) if X.shape[0] else None


@dataclass(frozen=True)
class _Layout:
    """What all the partitions have between them."""

    columns: Columns
    classes: Array | None
    empty: Block
    uniform: bool = True  # whether every partition has rows, and codes them by these levels and classes

    @staticmethod
    def of(part: Partition | _Misaligned | None) -> "_Layout | _Misaligned | None":
        if not isinstance(part, Partition):
            return part
        return _Layout(part.columns, part.classes, part.block.pick(np.arange(0)).compact())

    def __add__(self, other: "_Layout") -> "_Layout":
        columns, classes = self.columns.joined(other.columns), self.classes
        uniform = self.uniform and self.columns == other.columns
        if classes is not None and other.classes is not None and not np.array_equal(classes, other.classes):
            if isinstance(classes[0], str) != isinstance(other.classes[0], str):
                raise InputError("Unknown label type: y mixes text and numbers.")
            classes, uniform = np.union1d(classes, other.classes), False
        return _Layout(columns, classes, self.empty, uniform)

    def block(self, part: Partition | None) -> Block:
        """A partition's rows, coded by everyone's levels and classes."""
        if part is None:
            return replace(self.empty, levels=self.columns.level_counts)
        block = self.columns.recoded(part.block, part.columns)
        if self.classes is None or part.classes is None:
            return block
        return replace(block, labels=codes_of(part.classes.tolist(), self.classes.tolist())[block.labels])


def read_rows(reader: Reader, X: Any, y: Any, weights: Any, groups: Any = None) -> Inputs:
    """All that goes with a Dask X is computed with it, once: a second computation may order the rows differently."""
    if not collections.is_dask(X):
        columns, block, classes, given = reader.part(X, here(y), here(weights), here(groups))
        return Inputs(columns, MemorySource.of(block), classes, given)
    others = {"y": y, "sample_weight": weights, "groups": groups}
    read = partial(_read, reader, _doubt_of_order(_matrix(X), others))
    for measure in (False, True):
        parts = _parts(read, X, others, measure)
        found = parts.gather(_Layout.of)
        if not any(isinstance(layout, _Misaligned) for layout in found):
            break
    else:
        raise InputError("The partitions of X or y change size when they are computed again.")
    layouts = [layout for layout in found if isinstance(layout, _Layout)]
    if not layouts:
        raise InputError("Found 0 sample(s) while a minimum of 1 is required.")
    layout = sum(layouts[1:], layouts[0])
    pieces = parts.reduce(lambda part: [] if part is None else [part.given]) if reader.keeps_given else []
    given = tuple(np.concatenate(own) if np.ndim(own[0]) else own[0] for own in zip(*pieces, strict=True))
    if layout.uniform and len(layouts) == len(found):
        return Inputs(layout.columns, parts.map(operator.attrgetter("block")), layout.classes, given)
    return Inputs(layout.columns, parts.map(layout.block).keep(), layout.classes, given)


def _doubt_of_order(X: Any, others: dict[str, Any]) -> str:
    """Refuse to pair rows that were shuffled apart. A sorted index may settle their order: then, why it must."""
    own = collections.shuffles(X)
    for name, values in others.items():
        if values is not None and not np.isscalar(values) and (theirs := collections.shuffles(values)) != own:
            doubt = (
                f"X and {name} do not come from the same shuffle, and Dask may order a shuffle's rows differently each "
                "time. Pass columns of one frame, or take them both from the frame's persist()."
            )
            if not getattr(X, "known_divisions", False) or (theirs and not getattr(values, "known_divisions", False)):
                raise InputError(doubt)
            return doubt
    return ""


def _seems_aligned(values: Any, sizes: list[int] | None, count: int) -> bool:
    known = collections.known_lengths(values)
    return known == sizes if known and sizes else collections.by_rows(values).npartitions == count


def _parts(read: Callable[..., Any], X: Any, others: dict[str, Any], measure: bool) -> Source[Any]:
    """Counting a frame's rows means computing it, so partitions that seem to match are first taken to."""
    own = collections.partitions(X)
    sizes, arguments = collections.known_lengths(X), []
    for name, values in others.items():
        if not collections.is_dask(values):
            values = values if values is None or np.isscalar(values) else np.asarray(values)
            if not getattr(values, "ndim", 0):
                arguments.append([values] * len(own))
                continue
        elif not measure and _seems_aligned(values, sizes, len(own)):
            arguments.append(collections.partitions(values))
            continue
        sizes = sizes or collections.lengths(X)
        arguments.append(collections.recut(values, sizes, name))
    return collections.computed(read, own, *arguments)


def with_new_levels(columns: Columns, X: Any) -> Columns:
    """With the levels that these rows bring added at the end of their categories."""
    if not (columns.levels and collections.is_dask(X)):
        return columns.grown(X)

    def of_part(place: int, part: Any) -> dict[int, list[Level]]:
        with _naming(place):
            return (columns.grown(part) if part.shape[0] else columns).levels

    found = list(collections.computed(of_part, collections.partitions(X)))
    return columns.with_levels({place: list({level for own in found for level in own[place]}) for place in found[0]})


def lazily(reader: Reader, work: Callable[[Block], Any], X: Any) -> Any:
    """A Dask array of `work(block)` for each partition. Nothing is computed yet."""
    columns, is_array = cast(Columns, reader.columns), hasattr(X, "chunks") and not hasattr(X, "columns")
    # One row of zeros gives the result's type and width, and refuses the wrong columns now.
    codes = tuple(np.zeros((len(columns.levels), 1), np.int32))
    blank = Block(1, np.zeros((1, len(columns.numeric))), codes, columns.level_counts)
    empty = work(reader.features(np.zeros((1, _matrix(X).shape[1]), X.dtype))[1] if is_array else blank)[:0]

    def task(part: Any, partition_info: Any = None, block_id: Any = None) -> Any:
        with _naming(partition_info["number"] if partition_info else block_id[0] if block_id else 0):
            return reader.apply(work, part).astype(empty.dtype, copy=False) if part.shape[0] else empty

    if not is_array:
        return _matrix(X).map_partitions(task, meta=empty)
    chunks = (X.chunks[0], *((size,) for size in empty.shape[1:]))
    return collections.by_rows(X).map_blocks(task, chunks=chunks, drop_axis=[] if chunks[1:] else [1], meta=empty)


def _matrix(X: Any) -> Any:
    if X.ndim != 2:
        raise InputError(f"Expected a 2D array for X, got {X.ndim}D.")
    return X
