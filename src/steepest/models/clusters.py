"""A fitted k-means model."""

from dataclasses import dataclass, replace

import numpy as np

from steepest.kernels import centres as kernels
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.models import far_columns


@dataclass(frozen=True, eq=False)
class Clusters:
    centres: Array  # (clusters, features), in the data's units
    weights: Array  # of the rows that each centre is the mean of
    inertia: float  # the weighted sum of squared distances from the latest rows to their centres
    iterations: int
    converged: bool = True
    single: bool = False  # whether the rows were float32
    origins: Array | None = None  # of sparse columns that lie far from zero

    def __post_init__(self) -> None:
        if self.centres.ndim != 2 or self.weights.shape != self.centres.shape[:1] or not len(self.centres):
            raise ValueError("the centres and their weights do not match")
        if self.origins is not None and self.origins.shape != self.centres.shape[1:]:
            raise ValueError("the centres and their origins do not match")

    def _beside(self, block: Block) -> tuple[Block, Design, Array]:
        """Rows and centres whose distances keep their digits."""
        if self.origins is None or block.sparse is None:
            return block, kernels.own_design(block), self.centres
        return (far_columns.shifted(block, self.origins), kernels.own_design(block), self.centres - self.origins)

    def nearest(self, block: Block, with_distances: bool = False) -> kernels.Nearest:
        return kernels.nearest(*self._beside(block), with_distances)

    def labels(self, block: Block) -> Array:
        return self.nearest(block).labels

    def inertia_of(self, block: Block) -> float:
        return self.nearest(block).inertia

    def distances(self, block: Block) -> Array:
        """From each row to each centre."""
        squares = kernels.squared_distances(*self._beside(block))
        return np.sqrt(squares, out=squares)

    def moved(self, step: Array, origins: Array | None) -> "Clusters":
        return replace(self, centres=self.centres + step, origins=origins)
