"""From the options that name columns to constraints on a cleaned table's features."""

from dataclasses import replace
from typing import cast

import numpy as np

from steepest.errors import InputError
from steepest.linear import ModelSpec
from steepest.options.commands import TrainOptions
from steepest.options.declaration import spelt
from steepest.tables.names import Finder, split_names
from steepest.text import shown
from steepest.workflow.cleaning import Cleaning, Label
from steepest.workflow.improve import Constraints, bounds_of

_WAYS = {"increasing": 1, "decreasing": -1}
_WITHOUT_ORDER = {
    "category": "is a category, whose levels have no order",
    "text": "is text",
    "date": "is a date, whose months and weekdays come round again",
}


def monotone_columns(options: TrainOptions, cleaning: Cleaning) -> dict[str, str]:
    """The way that each column is to go, by its own name."""
    rules, label = {rule.name: rule for rule in cleaning.rules}, cast(Label, cleaning.label)
    finder, found = Finder(rules, "The table"), dict[str, str]()
    for way in _WAYS:
        for name in (finder.find(each, spelt(way)) for each in split_names(getattr(options, way), finder)):
            opening = f"{spelt(way)} cannot hold for column {shown(name)}"
            if len(label.classes) > 2:
                raise InputError(
                    f"{opening}: the label has {len(label.classes)} classes, so no one probability to move."
                )
            if found.setdefault(name, way) != way:
                raise InputError(
                    f"Column {shown(name)} cannot be in both {spelt('increasing')} and {spelt('decreasing')}."
                )
            if name in (role.name for role in (label, cleaning.weight) if role):
                raise InputError(f"{opening}, which is {rules[name].done()}.")
            if rules[name].kind not in ("number", "ignored"):
                raise InputError(f"{opening}: it {_WITHOUT_ORDER.get(rules[name].kind, 'is no column of numbers')}.")
    return found


def constraints_of(options: TrainOptions, cleaning: Cleaning) -> Constraints:
    ways = monotone_columns(options, cleaning) if options.increasing or options.decreasing else {}
    features = enumerate(cleaning.dense) if ways else ()
    directions = {
        at: _WAYS[ways[own.column]] for at, own in features if own.column in ways and own.role in ("number", "slope")
    }
    return Constraints(directions, options.interactions, options.max_terms)


def with_bounds(spec: ModelSpec, constraints: Constraints, cleaning: Cleaning) -> ModelSpec:
    """For the plain features."""
    if not constraints.directions:
        return spec
    signs = np.zeros(len(cleaning.feature_names), np.int64)
    signs[[*constraints.directions]] = [*constraints.directions.values()]
    return replace(spec, bounds=bounds_of(signs))
