"""`steepest reduce`: a table's principal components."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest import progress
from steepest.data import Block, Source
from steepest.errors import require
from steepest.native import Array
from steepest.text import Grid, counted
from steepest.unsupervised import components
from steepest.unsupervised.components import Components, Wanted
from steepest.workflow.explore.space import VIEW_ROWS, Projection, Space, plane

_DEFAULT_SHARE = 0.95
_WIDE, _MOST_OF_WIDE = 1000, 20  # features; and the components kept of more, unless others are asked for


@dataclass(frozen=True, eq=False)
class Reduction:
    space: Space
    model: Components
    reason: str  # for the number of components

    def __post_init__(self) -> None:
        require(self.model.vectors.shape[1] == len(self.space.names), "the components do not match the columns")

    @staticmethod
    def of(space: Space, points: Source[Block], wanted: Wanted, seed: int) -> "Reduction":
        progress.announce("Finding the components")
        reason = "as asked"
        if wanted is None and len(space.names) > _WIDE:
            wanted, reason = min(_MOST_OF_WIDE, points.shape.rows), "the default for so many features"
        elif wanted is None or isinstance(wanted, float):
            wanted = _DEFAULT_SHARE if wanted is None else wanted
            reason = f"the fewest that keep {100 * wanted:g}%"
        model = components.fit(points, wanted, "auto", seed)
        return Reduction(space, replace(model, covariance=None), reason)

    def view(self, points: Source[Block], seed: int) -> Projection:
        return Projection.of(points.sample(VIEW_ROWS, seed), self.model if self.outputs[1:] else plane(points, seed))

    @property
    def outputs(self) -> list[str]:
        return [f"component_{index + 1}" for index in range(len(self.model.variances))]

    def columns(self, block: Block) -> list[Array]:
        return list(components.project(self.space.scaled(block), self.model.moments.means, self.model.vectors).T)

    @property
    def choice(self) -> str:
        count, features = len(self.outputs), counted(len(self.space.names), "feature")
        return (
            f"{counted(count, 'component')} ({self.reason}) hold{'s' * (count == 1)} "
            f"{self.model.shares.sum():.1%} of the variance of {features}."
        )

    def loadings(self, component: int, most: int) -> list[tuple[str, float]]:
        """A component's largest loadings, which multiply the scaled features."""
        vector = self.model.vectors[component]
        order = np.argsort(-np.abs(vector), kind="stable")[:most]
        return [(self.space.names[place], float(vector[place])) for place in order]

    def variance_table(self, most: int) -> Grid:
        rows, shares = [], self.model.shares[:most]
        for index, (share, total) in enumerate(zip(shares, shares.cumsum(), strict=True)):
            largest = ", ".join(f"{name} {value:+.2f}" for name, value in self.loadings(index, 4))
            rows.append([str(index + 1), f"{share:.1%}", f"{total:.1%}", largest])
        return Grid(["component", "variance", "so far", "largest loadings"], rows, ">>><")

    def record(self) -> dict[str, Any]:
        loadings = [dict(zip(self.space.names, vector, strict=True)) for vector in self.model.vectors.tolist()]
        return {
            "task": "reduction",
            "components": len(loadings),
            "choice": self.choice,
            "explained_variance": self.model.variances.tolist(),
            "explained_variance_ratio": self.model.shares.tolist(),
            "loadings": dict(zip(self.outputs, loadings, strict=True)),
        }
