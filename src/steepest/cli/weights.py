"""A model's weights, as text."""

from typing import TYPE_CHECKING

import numpy as np

from steepest.cli import terminal
from steepest.cli.terminal import grid, paragraph
from steepest.errors import InputError
from steepest.linear import Summary
from steepest.native import Array
from steepest.text import number
from steepest.workflow import wording
from steepest.workflow.fitted import Fitted

if TYPE_CHECKING:
    from steepest.api.served import Served

AFTER_FIT, AFTER_SHOW = 15, 200  # the most terms that are listed
_SIDE_BY_SIDE = 6  # classes


def strongest(fitted: Fitted) -> list[str]:
    if fitted.linear.status == "diverged":
        return []
    if fitted.features.typical_shares and len(fitted.features.names) > AFTER_FIT:
        return _by_column(fitted) + paragraph("`steepest show` lists the weights.") + _collinear(fitted)
    places = _chosen(fitted, AFTER_FIT)
    many = len(fitted.linear.weights) > _SIDE_BY_SIDE
    lines = _for_each_class(fitted) if many else _plain(fitted, places)
    lines += _note(fitted, places[:0] if many else places, "`steepest show` lists more")
    return lines + _collinear(fitted)


def in_full(fitted: Fitted, everything: bool) -> list[str]:
    try:
        # Inference needs few enough terms that all can be listed.
        places, lines, closing = np.zeros(0), _errors(fitted.summary()), []
    except InputError as reason:
        places = _chosen(fitted, len(fitted.features.names) if everything else AFTER_SHOW)
        lines, closing = _plain(fitted, places), paragraph(str(reason))
    return lines + _note(fitted, places, "--all lists every one") + _collinear(fitted, AFTER_SHOW) + closing


def of_estimator(served: "Served", everything: bool) -> list[str]:
    estimator = served.estimator
    lines = terminal.heading(" ".join(repr(estimator).split()))
    lines += paragraph(f"Solver: {estimator.solver_}. {estimator.diagnosis_}") + terminal.heading("Weights")
    try:
        return lines + _errors(estimator.summary())
    except InputError as reason:
        closing = paragraph(str(reason))
    if len(places := range(len(terms := estimator.terms_))[: None if everything else AFTER_SHOW]) < len(terms):
        closing += paragraph(f"These are the first {len(places)} terms; --all lists every one.")
    return lines + grid(*wording.weight_table(terms, served.outputs, served.weights, places)) + closing


def _errors(summary: Summary) -> list[str]:
    return grid(*wording.error_table(summary, range(len(summary.term))), 56)


def _by_column(fitted: Fitted) -> list[str]:
    features = fitted.features
    ranked = sorted(features.typical_shares.items(), key=lambda pair: -pair[1])
    rows = [
        (column, f"{len(features.by_column[column]):,}", number(size, 3), terminal.bar(size / (ranked[0][1] or 1)))
        for column, size in ranked[:AFTER_FIT]
    ]
    moved = wording.weight_unit(fitted) if fitted.label.classes else "the prediction"
    note = f"The effect is how far a column moves {moved} in a typical row."
    if len(ranked) > AFTER_FIT:
        note += f" These are the {AFTER_FIT} strongest of {len(ranked):,} columns."
    return grid(("column", "terms", "effect", ""), rows, "<>><") + paragraph(note)


def _chosen(fitted: Fitted, most: int) -> Array:
    """Every term in its own order, or if there are too many the strongest, strongest first."""
    count = len(fitted.features.names)
    return np.arange(count) if count <= most else fitted.features.strongest(fitted.linear, most)


def _note(fitted: Fitted, places: Array, more: str) -> list[str]:
    count, zeros = len(fitted.features.names), np.count_nonzero(~fitted.linear.coefficients.any(axis=0))
    sentence = f"Weights are in the data's units, and add up to {wording.weight_unit(fitted)}."
    if zeros and fitted.linear.spec.l1_ratio:
        sentence += f" The penalty set {zeros:,} to zero."
    if 0 < len(places) < count:
        sentence += f" These are the {len(places)} strongest of {count:,} terms; {more}."
    return paragraph(sentence)


def _plain(fitted: Fitted, places: Array) -> list[str]:
    linear = fitted.linear
    header, rows, _ = wording.weight_table(fitted.features.names, fitted.label.classes, linear.in_data_units, places)
    if len(linear.weights) > 1:
        return grid(header, rows)
    influence = np.nan_to_num(fitted.features.influence(linear)[places])
    bars = ["", *(terminal.bar(share) for share in influence / max(influence.max(initial=0), 1e-300))]
    return grid((*header, "effect"), [[*row, bar] for row, bar in zip(rows, bars, strict=True)], "<><", 80)


def _for_each_class(fitted: Fitted) -> list[str]:
    linear, names = fitted.linear, fitted.features.names
    pulls = linear.weights[:AFTER_FIT, 1:] * fitted.features.spreads
    rows = [
        (name, ", ".join(f"{names[place]} ({number(own[place])})" for place in np.argsort(-pull)[:3]))
        for name, own, pull in zip(fitted.label.classes, linear.coefficients, pulls, strict=False)
    ]
    return grid(("class", "terms that speak most for it (weight)"), rows, "<<")


def _collinear(fitted: Fitted, most: int = 3) -> list[str]:
    sentences = wording.collinear_sentences(fitted.collinear, most)
    return [line for sentence in sentences for line in paragraph(sentence, "yellow")]
