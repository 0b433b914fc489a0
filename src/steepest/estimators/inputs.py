"""An estimator's X, y and weights as a source of blocks, wherever they live; and results back in kind."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from steepest.data import Block
from steepest.data.dask import is_dask
from steepest.errors import InputError, NotFiniteError
from steepest.native import Array
from steepest.options.declaration import COUNT
from steepest.tables.arrays import Columns, is_sparse, weights_of

# From y and the number of rows to labels for the kernels, and the classes that they count, if any.
LabelReader = Callable[[Any, int], tuple[Array, Array | None]]
_SPARSE_TERM_LIMIT = 50_000_000


class Partition(NamedTuple):
    """Some rows, coded by their own levels and classes."""

    columns: Columns
    block: Block
    classes: Array | None


class Reader(NamedTuple):
    """How rows become a block. It travels to wherever they are."""

    owner: str
    columns: Columns | None = None  # those of a fitted estimator
    degree: int = 1
    labels: LabelReader | None = None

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
            block = Columns.of(sparse_expansion(X.shape[1], 1, self.degree).transform(X.tocsr()))[1]
        return columns, block

    def part(self, X: Any, y: Any, sample_weight: Any) -> Partition:
        columns, block = self.features(X)
        weights = weights_of(sample_weight, len(block))
        labels, classes = self.labels(y, len(block)) if self.labels else (None, None)
        return Partition(columns, replace(block, labels=labels, weights=weights), classes)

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
    return values.compute() if is_dask(values) else values


def sparse_expansion(
    columns: int, lowest: int, highest: int, interaction_only: bool = False, bias: bool = False
) -> Any:
    """A sparse matrix's polynomial is sparse too, and scikit-learn makes it as one."""
    expansion = PolynomialFeatures((lowest, highest), interaction_only=interaction_only, include_bias=bias)
    if (count := expansion.fit(np.zeros((1, columns))).n_output_features_) > _SPARSE_TERM_LIMIT:
        raise InputError(
            f"A degree of {highest} on {columns:,} sparse columns makes {count:,} terms, "
            f"too many for memory; the limit is {_SPARSE_TERM_LIMIT:,}."
        )
    return expansion
