"""A least-squares problem answered from its Gram summary, with no further pass over the rows."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from steepest.caching import cached_property
from steepest.kernels.block import Array
from steepest.kernels.factor import inner, times
from steepest.kernels.passes import Products, Sums
from steepest.solvers.gram import Gram
from steepest.solvers.problem import NO_PRODUCTS, Point, Problem


@dataclass(frozen=True, eq=False)
class Summarised(Problem):
    gram: Any = None
    summarised = True

    @staticmethod
    def of(problem: Problem, gram: Gram) -> "Summarised":
        return Summarised(**{field.name: getattr(problem, field.name) for field in fields(Problem)}, gram=gram)

    @cached_property
    def total_weight(self) -> float:
        return float(self.gram.weight)

    @cached_property
    def label_means(self) -> Array:
        means: Array = (self.gram.means + self.gram.origins)[self.gram.width :]
        return means

    @cached_property
    def _curvature(self) -> tuple[Array, Array, Products]:
        head = 2 * self.gram.high[None, :-1, :-1]
        return head, np.array([[head[0, 0], head[0].diagonal()]]), Products.full(self.design)

    def at(self, x: Array, products: Products = NO_PRODUCTS) -> Point:
        residual = np.append(x, -1.0)
        residual[0] -= self.gram.origins[-1]
        pulls = times(self.gram.high, residual)
        head, moments, everything = self._curvature
        value = inner(pulls, residual)
        sums = Sums(0.0 if value < 0 else value, 2 * pulls[None, :-1], head, None, moments)
        return self.point(x, sums, everything)
