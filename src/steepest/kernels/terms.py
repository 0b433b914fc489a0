"""Terms: what a model makes of a block's dense columns, while they are in cache."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from steepest.kernels.block import Array


class Factor(NamedTuple):
    """One factor of a term. Build it with `column`, `ramp` or `level`."""

    kind: int
    place: int  # which dense column, or for a level which category
    low: float = 0.0
    high: float = 0.0


COLUMN, RAMP, LEVEL, PRODUCT = range(4)
Term = tuple[Factor, ...]


def column(place: int, centre: float = 0.0) -> Factor:
    """x - centre."""
    return Factor(COLUMN, place, centre)


def ramp(place: int, low: float, high: float) -> Factor:
    """clip(x, low, high) - low: one piece of a linear spline, flat outside its knots."""
    return Factor(RAMP, place, low, high)


def level(category: int, code: int) -> Factor:
    """1 where the category has this code, else 0."""
    return Factor(LEVEL, category, float(code))


class Program(NamedTuple):
    """Terms as steps for the kernels. Step i makes node i, so that shared products are made once."""

    steps: Array  # int64 (nodes, 3): kind and two operands (a place, or two earlier nodes)
    bounds: Array  # float64 (nodes, 2): the factor's low and high
    outputs: Array  # int64: the node of each term


class Terms:
    """An ordered list of terms, each a product of factors. They replace the block's dense columns."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)

    def __len__(self) -> int:
        return len(self.terms)

    @staticmethod
    def polynomial(centres: Iterable[float], degree: int, interaction_only: bool = False) -> "Terms":
        """Products of 1 to `degree` columns, by degree and then in dictionary order."""
        factors = [column(place, float(centre)) for place, centre in enumerate(centres)]
        choose = combinations if interaction_only else combinations_with_replacement
        return Terms(term for size in range(1, degree + 1) for term in choose(factors, size))

    @cached_property
    def program(self) -> Program:
        nodes: dict[Term, int] = {}
        steps: list[tuple[int, int, int]] = []
        bounds: list[tuple[float, float]] = []

        def node(term: Term) -> int:
            if term not in nodes:
                last = term[-1]
                step = (PRODUCT, node(term[:-1]), node((last,))) if term[1:] else (last.kind, last.place, 0)
                nodes[term] = len(steps)
                steps.append(step)
                bounds.append((last.low, last.high))
            return nodes[term]

        outputs = np.array([node(term) for term in self.terms], np.int64)
        return Program(np.array(steps, np.int64), np.array(bounds, np.float64), outputs)
