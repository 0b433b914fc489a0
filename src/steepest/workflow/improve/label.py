"""A transform of a skewed label, and the way back to its own units."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from steepest.data import Block
from steepest.errors import require
from steepest.native import Array

_SKEWED = 0.3
_HEADROOM = 1.1  # times the highest label
_LOWER_CEILINGS = (0.999, 0.995)  # quantiles of the label
_ROWS_TO_STOP = 1000  # among fewer, too few lie so high to show where the label ends
_WORTH_STOPPING = 0.97  # of the loss
_MOST_RISE = 100.0  # in the logarithm: a mistyped date must not overflow a squared error
_TIME_SPANS = 10  # of the training rows: how far ahead growth goes on, updates included
_TOP, _TOP_SPAN = 0.9, 0.2  # a column has no tail if the rows above this quantile span at most this share of its range


@dataclass(frozen=True)
class LabelTransform:
    """The model is trained on `name(label + shift)`. Only labels that are never negative get one."""

    name: Literal["log", "sqrt"]
    shift: float  # above zero only for the logarithm of a label that can be zero
    ceiling: float  # the highest decision that is taken at its word: undoing a transform magnifies errors
    correction: float = 1.0  # makes the mean prediction the mean label
    stops: bool = True  # whether predictions stop at the ceiling. If not, they go on from it in a straight line
    # Dense columns along which growth is expected, each with the values between which the ceiling rises with it.
    trends: tuple[tuple[int, float, float], ...] = ()

    def __post_init__(self) -> None:
        require(
            self.shift >= 0 and not self.correction < 0 and self.ceiling < math.inf, "the label's transform is amiss"
        )

    @property
    def formula(self) -> str:
        return f"{self.name}(label + {self.shift:g})" if self.shift else f"{self.name}(label)"

    def forward(self, labels: Array) -> Array:
        """Labels in the model's units. One below the transform's domain counts as just inside it."""
        shifted = np.asarray(labels, np.float64) + self.shift
        if self.name == "sqrt":
            return np.sqrt(np.maximum(shifted, 0.0))
        return np.log(np.maximum(shifted, self.shift or np.exp(self.ceiling - 40)))

    def apply(self, block: Block) -> Block:
        """The block with its labels in the model's units: `source.map(transform.apply)`."""
        return block if block.labels is None else replace(block, labels=self.forward(block.labels))

    def undo(self, values: Array) -> Array:
        """The plain inverse of `forward`, which is right for medians and the ends of intervals."""
        undone = np.square(np.maximum(values, 0.0)) if self.name == "sqrt" else np.exp(values)
        return np.maximum(undone - self.shift, 0.0)

    def tamed(self, decisions: Array, rises: Array | float = 0.0) -> Array:
        """Decisions brought down where they pass the ceiling, which is raised by their `rises`."""
        ceiling = self.ceiling + np.minimum(rises, _MOST_RISE if self.name == "log" else math.inf)
        excess = 0.0 if self.stops else np.maximum(decisions - ceiling, 0)
        beyond = ceiling + np.log1p(excess) if self.name == "log" else np.sqrt(ceiling * (ceiling + 2 * excess))
        return np.asarray(np.minimum(decisions, beyond))

    def mean(self, tamed: Array) -> Array:
        """The expected label, in its own units."""
        return self.correction * self.undo(tamed)

    def invert(self, decisions: Array) -> Array:
        """The same, from decisions within the training rows' trends."""
        return self.mean(self.tamed(decisions))

    def covering(self, highest: float) -> "LabelTransform":
        """With a ceiling that allows for a label this high."""
        return replace(self, ceiling=max(self.ceiling, float(self.forward(np.array(_HEADROOM * highest)))))

    def calibrated(self, decisions: Array, labels: Array, shares: Array) -> "LabelTransform":
        """With the correction that out-of-fold decisions need, and a ceiling to stop at if that clearly helps."""
        ceilings = np.append(self.ceiling, self.forward(np.quantile(labels, _LOWER_CEILINGS)))
        ceilings = ceilings[(ceilings < decisions.max()) & (len(labels) >= _ROWS_TO_STOP)]
        best, least = self, math.inf
        for trial in (self, *(replace(self, ceiling=ceiling, stops=True) for ceiling in ceilings.tolist())):
            values = self.undo(trial.tamed(decisions))
            correction = float((shares * labels).sum() / max((shares * values).sum(), 1e-300))
            loss = (shares * np.square(correction * values - labels)).sum()
            if loss < _WORTH_STOPPING * least:
                best, least = replace(trial, correction=correction), loss
        return best


def is_skewed(labels: Array) -> bool:
    """Whether they have a long tail to the right, and more than a few values."""
    offsets = (labels - labels.mean()) / labels.std()
    return bool(np.mean(offsets * offsets * offsets) > _SKEWED) and len(np.unique(labels)) >= 5


def candidates(sample: Block, span_of_all: tuple[float, float], times: Collection[int] | None) -> list[LabelTransform]:
    """The transforms that are defined for every label, in the sample or not.

    `times` are dense columns. With None the ceiling follows no column at all, which a monotone model needs.
    """
    labels, (lowest, highest) = sample.y, span_of_all
    if lowest < 0:
        return []
    shift = 0.0 if lowest > 0 else float(f"{np.quantile(labels[labels > 0], 0.05):.1g}")
    trends = []
    for place in range(sample.dense_width) if times is not None else ():
        values = sample.column(place).astype(np.float64)
        top, span = float(values.max()), float(np.ptp(values))
        if place in (times or ()):
            trends.append((place, float(values[labels.argmax()]), top + _TIME_SPANS * span))
        # The ceiling is there for the far rows that a tail will bring. Without one, a row beyond is a forecast.
        elif 0 < top - np.quantile(values, _TOP) <= _TOP_SPAN * span:
            trends.append((place, top, top + span))
    shifts: dict[Any, float] = {"sqrt": 0.0, "log": shift}
    lowest_ceiling = partial(LabelTransform, ceiling=-math.inf, stops=False, trends=tuple(trends))
    return [lowest_ceiling(name, own).covering(highest) for name, own in shifts.items()]
