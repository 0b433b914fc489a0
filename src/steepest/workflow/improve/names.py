"""Added terms in words."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby

from steepest.data import Factor, Term
from steepest.native import LEVEL, RAMP
from steepest.text import counted
from steepest.workflow.improve.axes import Axes, place_of

_LISTED = 4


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
        if axis and axis.knots == [0, 1]:
            return f"{name}={int(first.kind == RAMP)}"
        return " * ".join(
            f"{name} [{low:.15g} up to {high:.15g}]" if kind == RAMP else f"{name} [{high:.15g} down to {low:.15g}]"
            for kind, _, low, high in factors
        )
