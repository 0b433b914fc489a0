"""A model's effects in the units and words that people read. The page, the terminal and `Model.effects` share them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from steepest.caching import cached_property
from steepest.data import column as plain_factor
from steepest.linear import critical_value
from steepest.native import FALL, Array
from steepest.text import Grid, aligned, called, listed, notebook, number
from steepest.workflow.effects.profiles import GAP_LEVELS, EffectProfile, Partner, commonest
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing.metrics import RegressionBaseline

DIFFERENCE, MULTIPLIER, ODDS_RATIO = "difference", "multiplier", "odds ratio"
SHOWN_COLUMNS, SHOWN_PAIRS = 8, 3
_WORDS = 12  # of a text that raise the prediction most, and as many that lower it
_TURN = 0.2  # of an effect's range: how far a peak must stand above both ends to be named
_NIL, _FAINT = 0.005, 0.03  # of the label's spread, or as log ratios: an effect, and an interaction
_MINOR = 0.1  # of a column's largest effect
_LINE = 9  # points


@dataclass(frozen=True, eq=False, repr=False)
class Effect:
    """How a column, or two together, move the prediction from that of the average training row.

    Attributes
    ----------
    grid : ndarray, or for two columns a tuple of both
        Quantiles of a number or a date, a category's commonest levels, or a text's most telling words.
    values : ndarray
        The effect at each place of the grid. With more than two classes, a last axis has one for each.
    lower, upper : ndarray
        A 95% band, given the terms and penalties that were chosen. NaN where there is none.
    unit : str
        "difference", in the label's own units; "multiplier" of the label; or "odds ratio".
    names : tuple of str
        What the grid holds.
    twins : tuple of str
        Other columns that nearly repeat this one. They move with it, and the effect is that of them all.
    sentence : str
        What the report and the command say of it.

    Examples
    --------
    >>> houses = {"size": [1, 2, 3, 4, 5, 6], "price": [5.1, 7.9, 11, 14, 16.9, 20.1]}
    >>> effect = steepest.fit(houses, label="price", test_size=0).effects()["size"]
    >>> effect.grid[[0, -1]], effect.values[[0, -1]].round(1), effect.unit
    (array([1., 6.]), array([-7.5,  7.5]), 'difference')
    """

    grid: Any
    values: Array
    lower: Array
    upper: Array
    unit: str
    names: tuple[str, ...]
    twins: tuple[str, ...]
    sentence: str

    def _table(self) -> Grid:
        places = self.grid[0] if len(self.names) > 1 else self.grid
        cells = self.values.reshape(len(places), -1)
        header = [spoken(own, self.grid[1]) for own in self.grid[1]] if len(self.names) > 1 else [self.unit]
        if self.values.ndim == 1:
            cells, header = np.c_[cells, self.lower, self.upper], [self.unit, "lower", "upper"]
        header += [""] * (cells.shape[1] - len(header))
        return Grid(
            [self.names[0], *header],
            [[spoken(at, places), *map(number, row)] for at, row in zip(places, cells, strict=True)],
        )

    def __repr__(self) -> str:
        return "\n".join([self.sentence, *aligned(self._table())])

    def _repr_html_(self) -> str:
        return notebook(self.sentence, self._table())


def spoken(place: Any, grid: Array) -> str:
    """A level, a date or a number of a grid."""
    if isinstance(place, np.datetime64):
        return str(np.datetime_as_string(place, "m")).removesuffix("T00:00").replace("T", " ")
    if isinstance(place, str):
        return place
    # Three digits, of the number or of the grid's span. Years get no comma.
    digits = 2 - math.floor(math.log10(min(abs(place), np.ptp(grid) or math.inf) or 1))
    return f"{round(float(place), max(digits, 0)):{',' * bool(abs(grid).max() >= 10_000)}.15g}"


def amount(value: float, unit: str) -> str:
    """An effect, for people."""
    return f"{'+' * bool(value > 0)}{number(value, 3)}" if unit == DIFFERENCE else f"×{number(value, 3)}"


class Findings:
    """All that a fitted model says of its columns."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.linear, self.sketch, transform = (
            fitted,
            fitted.linear,
            fitted.sketch,
            fitted.predictor.transform,
        )
        is_log = self.linear.spec.loss.has_log_link or bool(
            transform and transform.name == "log" and not transform.shift
        )
        self.unit = ODDS_RATIO if fitted.label.classes else MULTIPLIER if is_log else DIFFERENCE
        self._followers = {name: group[0] for group in self.sketch.twins for name in group[1:]}

    @cached_property
    def importances(self) -> dict[str, float]:
        """The largest first. Without the rows, the variance of each column's part stands in."""
        features, measured = self.fitted.features, self.sketch.importances
        if measured:
            sizes = {name: measured.get(name, 0.0) for name in features.by_column}
        else:
            sizes = features.variances(self.linear)
        return dict(sorted(sizes.items(), key=lambda pair: -pair[1]))

    @cached_property
    def shares(self) -> dict[str, float]:
        """Of all the importance, with twins as their first."""
        own = {name: size for name, size in self.importances.items() if name not in self._followers and size > 0}
        total = sum(own.values())
        return {name: size / total for name, size in own.items()}

    def twins_of(self, column: str) -> tuple[str, ...]:
        return next(
            (tuple(name for name in group if name != column) for group in self.sketch.twins if column in group), ()
        )

    def title(self, column: str) -> str:
        return " with ".join(map(called, [column, *self.twins_of(column)][:3]))

    @property
    def subject(self) -> str:
        """What the effects move."""
        label = self.fitted.label
        if len(label.classes) > 2:
            return "each class's odds against the average class"
        return f"the odds of {label.classes[1]}" if label.classes else called(label.name)

    @property
    def notes(self) -> list[str]:
        """What to know when reading them."""
        how = "are in the units of" if self.unit == DIFFERENCE else "multiply"
        notes = [f"Effects {how} {self.subject}, from the average row. They describe the model, not causes."]
        notes += [
            f"{listed(group, 6)} nearly repeat one another, so they are shown as one."
            for group in self.sketch.twins[:5]
        ]
        for way, names in self._monotone().items():
            notes.append(f"By constraint the prediction never {way} with {listed(names, 8)}, if all else stays.")
        return notes + ["They were measured before the updates."] * bool(self.fitted.updates and self.sketch.profiles)

    def _monotone(self) -> dict[str, list[str]]:
        """The columns whose own terms are held to one sign."""
        bounds, dense, terms = self.linear.spec.bounds, self.fitted.cleaning.dense, self.linear.design.terms
        if bounds is None:
            return {}
        found: dict[str, dict[str, None]] = {}
        for at in np.flatnonzero(np.isinf(bounds).sum(axis=0) == 1).tolist():
            factor, *others = terms.terms[at] if terms else (plain_factor(at),)
            if not others:
                way = "falls" if (bounds[0, at] == 0) != (factor.kind == FALL) else "rises"
                found.setdefault(way, {})[dense[factor.place].column] = None
        return {way: list(names) for way, names in found.items()}

    @cached_property
    def _profiles(self) -> dict[str, list[EffectProfile]]:
        found: dict[str, list[EffectProfile]] = {}
        for profile in (own for own in self.sketch.profiles if own.partner is None):
            found.setdefault(profile.column, []).append(profile)
        return found

    @cached_property
    def _plain(self) -> dict[str, list[tuple[bool, int]]]:
        """The numbers and categories of each column, where weights alone show their effects."""
        found: dict[str, list[tuple[bool, int]]] = {}
        if self.linear.design.terms is None:
            for place, feature in enumerate(self.fitted.cleaning.dense):
                if feature.role in ("number", "trend", "flag"):
                    found.setdefault(feature.column, []).append((False, place))
            for place, category in enumerate(self.fitted.cleaning.categories):
                found.setdefault(category.column, []).append((True, place))
        return found

    def of_column(self, column: str) -> list[Effect]:
        """Its own first, and then those of any gaps, or of each part of a date's calendar."""
        if (lead := self._followers.get(column)) is not None:
            shared, twins = self.of_column(lead)[:1], self.twins_of(column)
            return [replace(own, twins=twins, sentence=f"Along {called(lead)}: {own.sentence}") for own in shared]
        profiles = self._profiles.get(column) or [self._from_weights(*own) for own in self._plain.get(column, ())]
        return [self._effect(own) for own in [*profiles, *self._words(column)]]

    def strongest(self, most: int) -> list[tuple[str, Effect]]:
        """The effects of so many columns, each under a title. Of a column's further ones, those that count."""
        found = []
        for column in [*self.shares][:most]:
            effects = self.of_column(column)
            sizes = [np.ptp(self._scale(own.values)) for own in effects]
            found += [(self.title(column), own) for own in effects[:1]]
            found += [(own.names[0], own) for at, own in enumerate(effects) if at and sizes[at] > _MINOR * max(sizes)]
        return found

    def _scale(self, values: Array) -> Array:
        """As log ratios, or in the label's spread."""
        if self.unit != DIFFERENCE:
            return np.asarray(np.log(np.clip(values, 1e-300, 1e300)))
        return values / cast(RegressionBaseline, self.fitted.baseline).spread

    def of_pairs(self) -> dict[tuple[str, str], Effect]:
        """The strongest first. A part of a date's calendar goes by its own name."""
        pairs = ((own, own.partner) for own in self.sketch.profiles if own.partner)
        found = {(_key(one), _key(other)): self._effect(one) for one, other in pairs}
        return {
            key: own for key, own in found.items() if np.ptp(_steps(self._scale(own.values)), axis=2).max() > _FAINT
        }

    def every(self) -> dict[Any, Effect]:
        found: dict[Any, Effect] = {}
        for column in self.importances:
            for place, own in enumerate(self.of_column(column)):
                key = own.names[0] if place else column
                found[f"{key} (of {column})" if place and key in self.importances else key] = own
        return found | self.of_pairs()

    def _from_weights(self, is_category: bool, place: int) -> EffectProfile:
        cleaning, weights = self.fitted.cleaning, self.linear.weights
        if not is_category:
            name, column, role, low, high, mean = cleaning.dense[place]
            if role == "flag":
                return EffectProfile(
                    name, column, np.outer([-mean, 1 - mean], weights[:, 1 + place]), levels=GAP_LEVELS
                )
            points = np.linspace(low, high, _LINE)
            return EffectProfile(name, column, np.outer(points - mean, weights[:, 1 + place]), points)
        name, column, levels = cleaning.categories[place]
        places = self.linear.design.level_places(list(map(len, cleaning.levels)))[place]
        shares, own = self.fitted.features.means[places.start - 1 : places.stop - 1], weights[:, places].T
        codes = commonest(shares)
        return EffectProfile(name, column, (own - shares @ own)[codes], levels=tuple(levels[code] for code in codes))

    def _words(self, column: str) -> Iterator[EffectProfile]:
        """Each against a text without it."""
        features, first = self.fitted.features, self.linear.design.dense + sum(map(len, self.fitted.cleaning.levels))
        places = np.array([place for place in features.by_column[column] if place >= first], np.intp)
        weights = self.linear.weights[:, 1 + places].T
        if len(places) and weights.any():
            moves = (weights[:, 0] if weights.shape[1] == 1 else np.ptp(weights, axis=1)) * features.spreads[places]
            order = np.argsort(-moves, kind="stable")
            telling = np.unique([*order[:_WORDS], *order[-_WORDS:][: _WORDS * (weights.shape[1] == 1)]])
            words = tuple(
                features.names[place].removeprefix(f"{column}: ") for place in places[telling[moves[telling] != 0]]
            )
            yield EffectProfile(column, column, weights[telling[moves[telling] != 0]], levels=words)

    @np.errstate(all="ignore")
    def _in_units(self, raw: Array) -> Array:
        predictor = self.fitted.predictor
        if self.unit == DIFFERENCE:
            centre = self.fitted.features.centre(self.linear)[None]
            return np.asarray(predictor.values(centre + raw) - predictor.values(centre))
        if raw.shape[1] > 1:  # of several classes' scores, only the differences mean anything
            return np.asarray(np.exp(predictor.inverse_temperature * (raw - raw.mean(axis=1, keepdims=True))))
        return np.asarray(np.exp(predictor.inverse_temperature * raw[:, 0]))

    def _effect(self, profile: EffectProfile) -> Effect:
        grid = self._grid(profile)
        margins = critical_value(0.95) * (np.nan if profile.errors is None else profile.errors)
        values, lower, upper = (self._in_units(profile.changes + side) for side in (0, -margins, margins))
        if (other := profile.partner) is None:
            twins = self.twins_of(profile.column)
            return Effect(grid, values, lower, upper, self.unit, (profile.name,), twins, self._sentence(grid, values))
        others = self._grid(other)
        values, lower, upper = (own.reshape(len(grid), len(others), *own.shape[1:]) for own in (values, lower, upper))
        sentence = self._of_pair(profile.name, grid, other.name, others, values)
        return Effect((grid, others), values, lower, upper, self.unit, (profile.name, other.name), (), sentence)

    def _grid(self, axis: EffectProfile | Partner) -> Array:
        if axis.points is None:
            return np.array(axis.levels, object)
        if (origin := self.fitted.cleaning.origin_of(axis.column)) is None:
            return axis.points
        return np.asarray(np.datetime64(origin, "D") + np.round(axis.points * 24 * 60).astype("timedelta64[m]"))

    def most_moved(self, values: Array, dimensions: int) -> tuple[str, Array]:
        """Of several classes, the one whose odds vary most."""
        if values.ndim == dimensions:
            return "", values
        code = int(np.ptp(self._scale(values).reshape(-1, values.shape[-1]), axis=0).argmax())
        return f" for {self.fitted.label.classes[code]}", values[..., code]

    def _sentence(self, grid: Array, values: Array) -> str:
        whose, values = self.most_moved(values, 1)
        scale = self._scale(values)

        def at(place: Any) -> str:
            return f"{amount(values[place], self.unit)} at {spoken(grid[place], grid)}"

        if len(grid) == 1:
            return f"{at(0)}{whose}."
        if not np.ptp(scale) > _NIL:
            return "Next to no effect." if np.ptp(scale) > 0 else "No effect."
        if grid.dtype == object:
            return f"From {at(scale.argmin())} to {at(scale.argmax())}{whose}."
        above, below = scale.max() - max(scale[0], scale[-1]), min(scale[0], scale[-1]) - scale.min()
        if max(above, below) > _TURN * np.ptp(scale):
            turn = f"peaks with {at(scale.argmax())}" if above > below else f"dips to {at(scale.argmin())}"
            return f"Starts with {at(0)}, {turn}, and ends with {at(-1)}{whose}."
        return f"{'Rises' if scale[-1] > scale[0] else 'Falls'} from {at(0)} to {at(-1)}{whose}."

    def _of_pair(self, name: str, grid: Array, other: str, others: Array, values: Array) -> str:
        whose, values = self.most_moved(values, 2)
        scale = values if self.unit == DIFFERENCE else np.log(values)
        # The two places between which the partner makes the most difference.
        steps = _steps(scale)
        start, end = sorted(np.unravel_index(np.ptp(steps, axis=2).argmax(), steps.shape[:2]))
        moves = steps[start, end] if self.unit == DIFFERENCE else np.exp(steps[start, end])
        least, most = (
            f"{amount(moves[at], self.unit)} where {called(other)} is {spoken(others[at], others)}"
            for at in (moves.argmin(), moves.argmax())
        )
        ends = " to ".join(spoken(grid[at], grid) for at in (start, end))
        return f"Taking {called(name)} from {ends} gives {least}, and {most}{whose}."


def _steps(values: Array) -> Array:
    """From each place along the first axis to each other."""
    return np.asarray(values[None] - values[:, None])


def _key(axis: EffectProfile | Partner) -> str:
    return axis.column if axis.points is not None else axis.name
