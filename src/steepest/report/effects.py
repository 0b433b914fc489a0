"""The cards of what a model says: which columns matter, how each moves the prediction, and the main interactions."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest.report import charts
from steepest.report.charts import Chart, chart
from steepest.report.page import Bar, short
from steepest.text import called
from steepest.workflow.effects import MOST_CLASSES
from steepest.workflow.effects.reading import DIFFERENCE, SHOWN_COLUMNS, SHOWN_PAIRS, Effect, Findings, amount, spoken

_MOST_BARS = 14


class BarCard(NamedTuple):
    """A card of bars."""

    title: str
    caption: str
    bars: list[Bar]


def cards(findings: Findings) -> Iterator[BarCard | Chart]:
    shares = findings.shares
    if len(shares) > 1:
        listed = [Bar(findings.title(name), shares[name], f"{shares[name]:.1%}") for name in [*shares][:_MOST_BARS]]
        among = f" These are the strongest {len(listed)} of {len(shares):,}." * (len(shares) > len(listed))
        yield BarCard(
            "Which columns matter", f"Each one's share of the loss that shuffling columns would add.{among}", listed
        )
    for title, effect in findings.strongest(SHOWN_COLUMNS):
        yield (_of_levels if effect.grid.dtype == object else _of_number)(findings, title, effect)
    for effect in [*findings.of_pairs().values()][:SHOWN_PAIRS]:
        yield _of_pair(findings, effect)


def _of_number(findings: Findings, title: str, effect: Effect) -> Chart:
    lines, classes = effect.values.reshape(len(effect.grid), -1), findings.fitted.label.classes
    shown = np.sort(np.argsort(-np.ptp(lines, axis=0), kind="stable")[:MOST_CLASSES])
    names = [classes[code] for code in shown] if lines.shape[1] > 1 else []
    band = (effect.lower, effect.upper) if np.isfinite(effect.lower).all() else None
    axis = title if effect.grid.dtype.kind == "M" else called(effect.names[0])
    draw = partial(charts.effect, x=effect.grid, lines=lines[:, shown], names=names, band=band)
    return chart(
        title,
        effect.sentence,
        partial(draw, labels=(axis, effect.unit), ratios=effect.unit != DIFFERENCE),
    )


def _of_levels(findings: Findings, title: str, effect: Effect) -> BarCard:
    whose, values = findings.most_moved(effect.values, 1)
    sizes, lower, upper = (
        own if effect.unit == DIFFERENCE else np.log(own) for own in (values, effect.lower, effect.upper)
    )
    # A date's months, weekdays and hours have an order of their own.
    order = np.argsort(-sizes * (effect.names[0] in findings.importances), kind="stable").tolist()
    bars = [Bar(effect.grid[at], float(sizes[at]), amount(values[at], effect.unit)) for at in order]
    if np.isfinite(lower).all():
        bars = [bar._replace(band=(float(lower[at]), float(upper[at]))) for bar, at in zip(bars, order, strict=True)]
    return BarCard(short(title + whose), effect.sentence, bars)


def _of_pair(findings: Findings, effect: Effect) -> Chart:
    (grid, others), (name, other), (whose, values) = (
        effect.grid,
        map(called, effect.names),
        findings.most_moved(effect.values, 2),
    )
    names = [f"{short(other, 14)} = {spoken(own, others)}" for own in others]
    draw = partial(charts.effect, x=grid, lines=values, names=names, band=None, labels=(name, effect.unit))
    return chart(
        f"{short(name, 24)} and {short(other, 24)}{whose}",
        effect.sentence,
        partial(draw, ratios=effect.unit != DIFFERENCE),
    )
