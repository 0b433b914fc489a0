"""A column as the search sees it: each row's bin, the factors that may be made of it, and their names."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Factor, Term, fall, level, ramp
from steepest.native import LEVEL, RAMP, Array
from steepest.text import counted

Place = tuple[bool, int]  # whether it is a category, and which category or dense column
MOST_CODES = 32  # distinct whole numbers that may stand for a category
_LISTED = 4
_FEWEST_OTHERS, _LEAST_SHARE = 30, 0.01  # rows without a column's commonest value, or their share
ENDLESS = sys.float_info.max  # the top of a ramp that has none, as a number that JSON can hold
_SETTLED = 0.85  # of a series' rows: a change of trend that starts any later has too few rows to go by


def place_of(factor: Factor) -> Place:
    return factor.kind == LEVEL, factor.place


def height(term: Term) -> float:
    """The highest value that a term can take."""
    return math.prod((factor.high - factor.low for factor in term if factor.kind != LEVEL), start=1.0)


@dataclass(frozen=True, eq=False)
class Axis:
    place: Place
    knots: list[float]  # the value that each bin stands for; of a category, the level's code
    bins: Array  # int32, per row
    spans: Array  # (candidates, 2): each candidate's first and last knot
    shapes: Array  # (candidates, bins): each candidate's height in each bin, from 0 to 1
    is_code: bool = False  # whether the knots are all of the column's values, few and whole
    is_clock: bool = False  # whether it is a series' time, whose factors are changes of trend that last

    @property
    def is_curved(self) -> bool:
        """Whether one factor of it can say more than the plain features do."""
        return not self.place[0] and len(self.knots) > 2

    @cached_property
    def can_interact(self) -> bool:
        """Not if it has one value in nearly all the rows: a product would be the other factor under a false name."""
        others = len(self.bins) - np.bincount(self.bins).max()
        return bool(others >= min(_FEWEST_OTHERS, _LEAST_SHARE * len(self.bins)))

    @cached_property
    def families(self) -> Array:
        """The shapes as narrow, middling and wide ones, filled up with zeros: (3, candidates, bins)."""
        return np.pad(self.shapes, ((0, -len(self.shapes) % 3), (0, 0))).reshape(3, -1, self.shapes.shape[1])

    def factor(self, candidate: int, falling: bool) -> Factor:
        first, last = self.spans[candidate].tolist()
        if self.place[0]:
            return level(self.place[1], int(self.knots[first]))
        return (fall if falling and not self.is_clock else ramp)(self.place[1], self.knots[first], self.knots[last])

    def sides(self) -> list[Term]:
        """Plain factors to start products from, for columns that matter only together."""
        if self.place[0]:
            return [(level(self.place[1], int(code)),) for code in self.knots[:3]]
        if self.is_clock:
            return [(ramp(self.place[1], self.knots[0], self.knots[-1]),)]
        edge = len(self.knots) // 6
        return [(make(self.place[1], self.knots[edge], self.knots[-1 - edge]),) for make in (ramp, fall)]

    def indicator(self, value: float) -> Term:
        """One where a column of whole numbers has this value, else zero."""
        return ramp(self.place[1], value - 1, value), fall(self.place[1], value, value + 1)


class Axes:
    """The axes of a block's columns, made when first asked for. They know nothing of the labels."""

    def __init__(self, block: Block, clock: int | None = None) -> None:
        """`clock` is the dense column that holds a series' time."""
        self.block, self.clock = block, clock
        self.size = 16 if len(block) < 600 else 32 if len(block) < 5000 else 64
        self._made: dict[Place, Axis | None] = {}

    def __getitem__(self, place: Place) -> Axis | None:
        """None for a column that never varies."""
        if place not in self._made:
            self._made[place] = (self._of_category if place[0] else self._of_numbers)(place)
        return self._made[place]

    def carried_on(self, term: Term) -> Term:
        """With no end to a ramp in a series' time, so that its trend goes on past the training rows."""
        return tuple(f._replace(high=ENDLESS) if (f.kind, f.place) == (RAMP, self.clock) else f for f in term)

    def _of_numbers(self, place: Place) -> Axis | None:
        values = self.block.column(place[1]).astype(np.float64)
        ordered = np.sort(values)
        distinct = ordered[np.concatenate([[True], ordered[1:] > ordered[:-1]])]
        if len(distinct) < 2:
            return None
        whole = abs(distinct).max() < 1e9 and bool((distinct == np.round(distinct)).all())
        knots = distinct if len(distinct) <= self.size else _knots(ordered, distinct, self.size)
        bins = np.searchsorted(knots[:-1] / 2 + knots[1:] / 2, values).astype(np.int32)
        is_clock, last = place[1] == self.clock, len(knots) - 1
        spans = (
            np.array([(knot, last) for knot in range(math.ceil(_SETTLED * last))]) if is_clock else _spans(len(knots))
        )
        low, high = knots[spans[:, :1]], knots[spans[:, 1:]]
        shapes = np.zeros((len(spans), self.size))
        shapes[:, : len(knots)] = np.clip((knots - low) / (high - low), 0, 1)
        is_code = whole and 2 < len(distinct) <= min(MOST_CODES, self.size) and not is_clock
        return Axis(place, knots.tolist(), bins, spans, shapes, is_code, is_clock)

    def _of_category(self, place: Place) -> Axis | None:
        """The commonest levels get a bin each, and the last bin takes the rest."""
        codes = self.block.own(self.block.codes[place[1]])
        counts = np.bincount(codes + 1, minlength=1 + self.block.levels[place[1]])[1:]
        common = np.argsort(-counts, kind="stable")[: self.size - 1]
        common = common[(counts[common] > 0) & (counts[common] < len(codes))]
        if not len(common):
            return None
        bin_of = np.full(1 + len(counts), self.size - 1, np.int32)
        bin_of[common] = own = np.arange(len(common))
        return Axis(place, common.tolist(), bin_of[codes], np.column_stack([own, own]), np.eye(self.size)[own])


def _knots(ordered: Array, distinct: Array, size: int) -> Array:
    """Quantiles of the rows, and of the distinct values so that one very common value wastes few."""
    shares = np.linspace(0, 1, size)
    of_rows = ordered[np.round(shares * (len(ordered) - 1)).astype(int)]
    knots = np.unique(of_rows)
    spare = np.linspace(0, len(distinct) - 1, size - len(knots) + 2)[1:-1]
    knots = np.union1d(knots, distinct[np.round(spare).astype(int)])
    # People read the knots, so keep no more digits than their distance from one another calls for.
    gaps = np.diff(knots)
    room = np.minimum(np.append(gaps, gaps[-1]), np.append(gaps[0], gaps))
    digits = (-np.floor(np.log10(room / 2))).astype(int).tolist()
    # The ends are rounded outwards, so that a ramp between them is straight over every row.
    knots[[0, -1]] += np.array([-0.4999, 0.4999]) * 10.0 ** -np.array([digits[0], digits[-1]])
    return np.asarray(np.unique(list(map(round, knots.tolist(), digits))) + 0.0)


@cache
def _spans(count: int) -> Array:
    """Ramps from either end to every knot, and of doubling widths in between, the narrowest first."""
    last = count - 1
    spans = {(0, knot) for knot in range(1, count)} | {(knot, last) for knot in range(last)}
    for width in (1 << power for power in range(last.bit_length())):
        spans |= {(knot, knot + width) for knot in range(0, count - width, max(1, width // 2))}
    return np.array(sorted(spans, key=lambda span: (span[1] - span[0], span)))


class Names:
    def __init__(self, names: Sequence[str], columns: Sequence[str], axes: Axes) -> None:
        self._names, self._columns, self._axes = names, columns, axes
        self._first_levels = list(accumulate(axes.block.levels, initial=axes.block.dense_width))

    def features(self, terms: Sequence[Term]) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
        """The name and the columns of every feature of a model that has these terms too."""
        dense, columns = self._first_levels[0], [(column,) for column in self._columns]
        return (
            (*self._names[:dense], *map(self._name, terms), *self._names[dense:]),
            (*columns[:dense], *map(self._made_of, terms), *columns[dense:]),
        )

    def summary(self, terms: Sequence[Term]) -> str:
        """Like "12 terms in age, age * income and 3 more"."""
        if not terms:
            return "none found"
        kinds = Counter(" * ".join(self._made_of(term)) for term in terms)
        listed = ", ".join(kind for kind, _ in kinds.most_common(_LISTED))
        more = f" and {len(kinds) - _LISTED} more" if len(kinds) > _LISTED else ""
        return f"{counted(len(terms), 'term')} in {listed}{more}"

    def _feature(self, factor: Factor) -> int:
        return self._first_levels[factor.place] + int(factor.low) if factor.kind == LEVEL else factor.place

    def _made_of(self, term: Term) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._columns[at] for at in sorted(map(self._feature, term))))

    def _name(self, term: Term) -> str:
        in_order = sorted(term, key=lambda factor: (place_of(factor), factor))
        return " * ".join(self._of_column(tuple(own)) for _, own in groupby(in_order, place_of))

    def _of_column(self, factors: Term) -> str:
        first, axis = factors[0], self._axes[place_of(factors[0])]
        name = self._names[self._feature(first)]
        if first.kind == LEVEL:
            return name
        if axis and axis.is_code and factors == axis.indicator(first.high):
            return f"{name}={first.high:.15g}"
        if first.high == ENDLESS:
            return " * ".join(f"{name} [{factor.low:.15g} and up]" for factor in factors)
        if axis and axis.knots == [0, 1]:
            return f"{name}={int(first.kind == RAMP)}"
        return " * ".join(
            f"{name} [{low:.15g} up to {high:.15g}]" if kind == RAMP else f"{name} [{high:.15g} down to {low:.15g}]"
            for kind, _, low, high in factors
        )
