"""How a block's columns become a model's features: as they are, or as terms that are made while they are in cache."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.data.block import Block
from steepest.errors import InputError
from steepest.native import COLUMN, FALL, LEVEL, PRODUCT, RAMP, Array, Kernel, Pair, Program, double_double

TERM_LIMIT, _DEGREE_LIMIT = 50_000, 100
_UNSHIFT = Kernel("precise.unshift")


class Factor(NamedTuple):
    """One factor of a term. Build it with `column`, `ramp`, `fall` or `level`."""

    kind: int
    place: int  # which dense column, or for a level which category
    low: float = 0.0
    high: float = 0.0


Term = tuple[Factor, ...]


def column(place: int, centre: float = 0.0) -> Factor:
    """x - centre."""
    return Factor(COLUMN, place, centre)


def ramp(place: int, low: float, high: float) -> Factor:
    """clip(x, low, high) - low: one piece of a linear spline, flat outside its knots."""
    return Factor(RAMP, place, low, high)


def fall(place: int, low: float, high: float) -> Factor:
    """high - clip(x, low, high): a ramp's mirror image."""
    return Factor(FALL, place, low, high)


def level(category: int, code: int) -> Factor:
    """1 where the category has this code, else 0."""
    return Factor(LEVEL, category, float(code))


class Terms:
    """An ordered list of terms, each a product of factors. They replace the block's dense columns."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)

    def __len__(self) -> int:
        return len(self.terms)

    @staticmethod
    def of_columns(places: Array) -> "Terms":
        """Some of the dense columns as they are. Solvers make many of these, so the program is made directly."""
        terms, steps = Terms((column(place),) for place in places.tolist()), np.zeros((len(places), 3), np.int64)
        steps[:, 0], steps[:, 1] = COLUMN, places
        terms.program = Program(steps, np.zeros((len(places), 2)), len(places), np.arange(len(places)))
        return terms

    def uncentred(self) -> "Terms":
        """The terms that coefficients in the data's units multiply."""
        return Terms(tuple(column(f.place) for f in term) for term in self.terms) if self.centrings else self

    def names(self, columns: Sequence[str]) -> list[str]:
        """Each term as a product of powers of the named dense columns."""

        def power(term: Term, factor: Factor) -> str:
            name = f"category{factor.place}" if factor.kind == LEVEL else columns[factor.place]
            return name if term.count(factor) == 1 else f"{name}^{term.count(factor)}"

        return [" ".join(power(term, factor) for factor in dict.fromkeys(term)) for term in self.terms]

    @cached_property
    def inputs(self) -> tuple[int, int]:
        """How many dense columns and how many categories the terms need."""
        steps = self.program.steps.reshape(-1, 3)
        kinds, places = steps[:, 0], steps[:, 1]
        dense, categories = places[(kinds != LEVEL) & (kinds != PRODUCT)], places[kinds == LEVEL]
        return int(dense.max(initial=-1)) + 1, int(categories.max(initial=-1)) + 1

    @cached_property
    def narrowed(self) -> tuple[Array, Program]:
        """The dense columns that the terms need, and their program for a block of only those."""
        steps = self.program.steps.reshape(-1, 3).copy()
        are_inputs = (steps[:, 0] != LEVEL) & (steps[:, 0] != PRODUCT)
        places, steps[are_inputs, 1] = np.unique(steps[are_inputs, 1], return_inverse=True)
        return places, self.program._replace(steps=steps)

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
        return Program(np.array(steps, np.int64), np.array(bounds, np.float64), len(steps), outputs)

    @cached_property
    def centrings(self) -> list[tuple[float, Array, Array]]:
        """Horner steps from a polynomial in centred columns to one in the columns themselves.

        Each step takes centre times the weights at some places from those at others. Place 0 is the
        intercept. Terms that are not a whole polynomial are their own units, and have no steps.
        """
        places = {term: place for place, term in enumerate(((), *self.terms))}
        powers: dict[Factor, dict[int, list[tuple[int, int]]]] = {}
        for term in self.terms:
            for factor in dict.fromkeys(f for f in term if f.kind == COLUMN and f.low):
                at = term.index(factor)
                lower = places.get(term[:at] + term[at + 1 :])
                if lower is None:
                    return []
                powers.setdefault(factor, {}).setdefault(term.count(factor), []).append((places[term], lower))
        return [
            (factor.low, np.array(pairs[power])[:, 0], np.array(pairs[power])[:, 1])
            for factor, pairs in powers.items()
            for lowest in range(1, len(pairs) + 1)
            for power in range(len(pairs), lowest - 1, -1)
        ]


def count_terms(columns: int, degree: int, interaction_only: bool, limit: int) -> int:
    """How many products of 1 to `degree` columns there are. More than the `limit` are refused."""
    if degree > _DEGREE_LIMIT:
        raise InputError(f"A degree of {degree:,} is too high; the limit is a degree of {_DEGREE_LIMIT}.")
    if interaction_only:
        count = sum(math.comb(columns, size) for size in range(1, min(degree, columns) + 1))
    else:
        count = math.comb(columns + degree, degree) - 1
    if max(count, columns) > limit:
        raise InputError(
            f"A degree of {degree} on {columns:,} columns makes {count:,} terms, too many for memory; "
            f"the limit is {limit:,} terms."
        )
    return count


def polynomial_terms(columns: int, degree: int, centres: Array | None = None, interaction_only: bool = False) -> Terms:
    """Products of 1 to `degree` columns, by degree and then in dictionary order."""
    count_terms(columns, degree, interaction_only, TERM_LIMIT)
    factors = [column(place, 0.0 if centres is None else float(centres[place])) for place in range(columns)]
    choose = combinations if interaction_only else combinations_with_replacement
    return Terms(term for size in range(1, degree + 1) for term in choose(factors, size))


@dataclass(frozen=True, eq=False)
class Design:
    """Features are a one, each dense term minus its shift, each level, and each sparse column.

    A model has a row of `width` weights per output, in that order. The shift keeps sums of products
    accurate when a column lies far from zero.
    """

    shift: Array  # float64, one per dense term
    sparse: int = 0
    terms: Terms | None = None  # None means the dense columns themselves

    @cached_property
    def dense(self) -> int:
        return len(self.shift)

    @cached_property
    def width(self) -> int:
        return 1 + self.dense + self.sparse

    @staticmethod
    def unshifted(dense_width: int, sparse: int = 0, terms: Terms | None = None) -> "Design":
        return Design(np.zeros(dense_width if terms is None else len(terms)), sparse, terms)

    @staticmethod
    def of(block: Block) -> "Design":
        """A block's columns as they are."""
        return Design.unshifted(block.dense_width, block.sparse_width)

    def shifted_to(self, shift: Array) -> "Design":
        return Design(shift, self.sparse, self.terms)

    @property
    def at_zero(self) -> "Design":
        """With no shift."""
        return self.shifted_to(np.zeros(self.dense))

    @property
    def origins(self) -> Array:
        """What each feature after the one is measured from."""
        return np.concatenate([self.shift, np.zeros(self.sparse)])

    def level_places(self, levels: Sequence[int]) -> list[slice]:
        """Where the weights of each category lie, given how many levels each has."""
        return [slice(*ends) for ends in pairwise(accumulate(levels, initial=1 + self.dense))]

    def moved(self, weights: Array, shift: Array | float) -> Array:
        """The weights that predict the same under another shift."""
        moved = weights.copy()
        moved[:, 0] += weights[:, 1 : 1 + self.dense] @ (shift - self.shift)
        return moved

    def in_data_units(self, high: Array, low: Array | None = None) -> Array:
        """Rows of an intercept and a coefficient per feature, for columns neither shifted nor centred.

        An intercept can be a tiny difference of large numbers, so with `low` parts no digit is dropped.
        """
        centred = self.terms.centrings if self.terms is not None else ()
        if low is None and not centred:
            return self.moved(high, 0.0)
        weights: Pair = (high.copy(), np.zeros(high.shape) if low is None else low.copy())
        _UNSHIFT(*weights, len(high), high.shape[1], self.shift, self.dense)
        for centre, upper, lower in centred:
            moved = double_double.multiply((weights[0][:, upper], weights[1][:, upper]), (centre, 0.0))
            result = double_double.subtract((weights[0][:, lower], weights[1][:, lower]), moved)
            weights[0][:, lower], weights[1][:, lower] = result
        return np.asarray(weights[0] + weights[1])
