"""Each column's effect on the prediction: which matter, and which way they push."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array
from steepest.report.charts import Chart, chart, effect
from steepest.report.page import Bar, bars, short
from steepest.text import called
from steepest.workflow import wording
from steepest.workflow.explain import MOST_CLASSES, MOST_COLUMNS, EffectProfile, commonest
from steepest.workflow.fitted import Fitted

_MOST_BARS = 14


class BarCard(NamedTuple):
    """A card of bars."""

    title: str
    caption: str
    bars: list[Bar]


class Effects:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.features, self.linear = fitted, fitted.features, fitted.linear
        self.weights = self._contrasts(self.linear.weights[:, 1:].T).T
        self.curved = self.linear.design.terms is not None
        self.unit = short(wording.weight_unit(fitted), 80)
        ends = list(accumulate(map(len, fitted.cleaning.levels), initial=self.linear.design.dense))
        self.level_places, self.first_sparse = [slice(*pair) for pair in pairwise(ends)], ends[-1]

    @staticmethod
    def _contrasts(scores: Array) -> Array:
        """Of several classes' scores, only the differences mean anything."""
        return np.asarray(scores - scores.mean(axis=-1, keepdims=True) if scores.shape[-1] > 1 else scores)

    @cached_property
    def strengths(self) -> dict[str, float]:
        """How far each column typically moves the prediction, the strongest first."""
        sizes = self.features.typical_shares
        if not sizes:
            moves = self.weights * self.features.spreads
            for places in self.level_places:
                shares, own = self.features.means[places], self.weights[:, places]
                moves[:, places] = (own - (own @ shares)[:, None]) * np.sqrt(shares)
            squares = (moves**2).mean(axis=0)
            sizes = {name: float(squares[at].sum() ** 0.5) for name, at in self.features.by_column.items()}
        return dict(sorted(sizes.items(), key=lambda pair: -pair[1]))

    def cards(self) -> list[BarCard | Chart]:
        cards: list[BarCard | Chart] = [*self._overview()]
        if len(self.weights) > 1 and not self.fitted.sketch.profiles:
            return [*cards, *self._classes()]
        for column in [name for name, size in self.strengths.items() if size > 0]:
            if len(cards) <= MOST_COLUMNS:
                cards += [*map(self._card, self._profiles(column)), *self._words(column)]
        return cards

    def _overview(self) -> Iterator[BarCard]:
        names = list(self.strengths)[:_MOST_BARS]
        more = len(self.strengths) > len(names)
        among = f" These are the strongest {len(names)} of {len(self.strengths):,}." * more
        plain = len(self.weights) == 1 and not self.curved
        numbers = [
            (feature.name, self.weights[0, at] * self.features.spreads[at])
            for at, feature in enumerate(self.fitted.cleaning.dense if plain else [])
            if feature.role != "flag" and feature.column in names
        ]
        only_numbers = len(numbers) == len(names) and not self.level_places
        if len(names) > 1 and not only_numbers:
            in_label_units = self.features.typical_shares and not self.fitted.label.classes
            moved = "the prediction" if in_label_units else self.unit
            sizes = bars(names, [self.strengths[name] for name in names], signed=False)
            yield BarCard("Which columns matter", f"How far each typically moves {moved}.{among}", sizes)
        if numbers:
            names, moves = map(list, zip(*sorted(numbers, key=lambda pair: -abs(pair[1])), strict=True))
            caption = f"How {self.unit} changes when one column rises by its standard deviation."
            yield BarCard("Which way the numbers push", caption + among * only_numbers, bars(names, moves))

    def _classes(self) -> Iterator[BarCard]:
        for name, own in zip(self.fitted.label.classes[:MOST_CLASSES], self.weights, strict=False):
            moves = own * self.features.spreads
            places = _strongest(moves, 8)
            caption = "How its score changes when a term rises by its standard deviation."
            yield BarCard(f"Class {name}", caption, bars(self._names(places), moves[places]))

    def _names(self, places: Array) -> list[str]:
        return [self.features.names[place] for place in places]

    def _words(self, column: str) -> Iterator[BarCard]:
        places = np.array(self.features.by_column[column])
        if len(places := places[places >= self.first_sparse]) < 2 or len(self.weights) > 1:
            return
        moves = self.weights[0, places] * self.features.spreads[places]
        for way, sign in (("raise", 1), ("lower", -1)):
            telling = places[_strongest(np.maximum(sign * moves, 0), _MOST_BARS)]
            telling = telling[np.argsort(-sign * self.weights[0, telling], kind="stable")]
            words = [name.removeprefix(f"{column}: ") for name in self._names(telling)]
            if words:
                caption = f"The words that do most to {way} {self.unit}, and what each adds."
                title = f"{short(called(column), 30)}: words {'for' if sign > 0 else 'against'}"
                yield BarCard(title, caption, bars(words, self.weights[0, telling]))

    def _profiles(self, column: str) -> Iterator[EffectProfile]:
        """Those that training measured, or for a model with no curves, its levels' weights."""
        yield from (profile for profile in self.fitted.sketch.profiles if profile.column == column)
        for category, places in zip(self.fitted.cleaning.categories, self.level_places, strict=True):
            if category.column == column and not self.curved:
                shares, own = self.features.means[places], self.weights[:, places].T
                codes = commonest(shares)
                levels = tuple(category.levels[code] for code in codes)
                yield EffectProfile(category.name, column, (own - shares @ own)[codes], levels=levels)

    def _card(self, profile: EffectProfile) -> BarCard | Chart:
        changes, classes = self._changes(profile.changes), self.fitted.label.classes
        title, moved = called(profile.name), self.unit if classes else "the prediction"
        caption = f"How it moves {moved} from the average"
        caption += ", before the updates." if self.curved and self.fitted.updates else "."
        if profile.points is not None:
            draw = partial(effect, x=profile.points, changes=changes, name=title, classes=classes)
            return chart(called(profile.column), f"{caption} Ticks show where rows lie.", draw)
        # A date's months, weekdays and hours have an order of their own.
        order = np.argsort(-changes[:, 0] * (profile.name == profile.column), kind="stable")
        count = next(len(each.levels) for each in self.fitted.cleaning.categories if each.name == profile.name)
        caption += f" These are the commonest {len(order)} of {count:,} levels." * (len(order) < count)
        return BarCard(title, caption, bars([profile.levels[at] for at in order], changes[order, 0]))

    def _changes(self, raw: Array) -> Array:
        """Changes of the raw prediction from its mean, as changes of the label where that is a number."""
        if self.fitted.label.classes:
            return self._contrasts(raw)
        values, centre = self.fitted.predictor.values, self.features.centre(self.linear)[None]
        return np.asarray(values(centre + raw) - values(centre))[:, None]


def _strongest(values: Array, most: int) -> Array:
    """The places of the largest values in size, zeros left out."""
    order = np.argsort(-np.abs(values), kind="stable")[:most]
    return np.asarray(order[values[order] != 0])
