"""Conformal prediction intervals for any regression model, from the errors that it makes on rows it has not seen."""

from dataclasses import dataclass

import numpy as np

from steepest.data import Block, Independence
from steepest.errors import InputError
from steepest.linear import critical_value, evenly_weighted, prediction_interval, why_no_inference
from steepest.native import Array
from steepest.workflow.improve import KEPT_ERRORS
from steepest.workflow.predictor import Predictor

FORMULA_ROWS = 200  # fewer cannot show the shape of the errors' tails, so least squares takes them as normal


@dataclass(frozen=True, eq=False)
class ConformalInterval:
    """Errors in rising order: a new one is as likely to fall in any of the gaps that they leave.

    They are in the units of the transformed label, over the loss's deviation at each prediction.
    """

    errors: Array

    @staticmethod
    def of(errors: Array, weights: Array) -> "ConformalInterval":
        finite = np.isfinite(errors)
        return ConformalInterval(
            evenly_weighted(errors[finite], weights[finite], KEPT_ERRORS) if finite.any() else errors[:0]
        )

    def ends(self, level: float) -> Array:
        """The errors that a new one falls between with this chance."""
        count = len(self.errors)
        if count < 2:
            raise InputError("This model had too few rows to give prediction intervals.")
        inner = _at(self.errors, np.array([1 - level, 1 + level]) / 2)
        if (count + 1) * (1 - level) >= 2 - 1e-9:
            return inner
        # The ends lie beyond every known error, so they are taken from a normal distribution.
        half = critical_value(level, count - 1) * self.errors.std(ddof=1) * np.sqrt(1 + 1 / count)
        lower, upper = self.errors.mean() + np.array([-half, half])
        return np.array([min(lower, inner[0]), max(upper, inner[1])])

    @np.errstate(all="ignore")
    def bounds(
        self, block: Block, predictor: Predictor, level: float, searched: bool, independence: Independence
    ) -> Array:
        """(rows, 2), in the label's units. `searched` says whether the improve step changed the model."""
        linear = predictor.linear
        few = linear.design.width < linear.rows < FORMULA_ROWS and independence.kind == "rows"
        if few and linear.spec.loss.is_quadratic and not searched and why_no_inference(linear) is None:
            return prediction_interval(linear, block, level, independence.counts)
        centre, unit = _centre_and_unit(predictor, predictor.raw(block))
        ends: Array = (centre + self.ends(level)[:, None] * unit).T
        if predictor.transform:
            return predictor.transform.undo(ends)
        # Where zeros alone outweigh the lower tail, the interval must hold them, and all of its misses lie above it.
        if np.any(often_zero := linear.spec.loss.zero_rate(centre) < -np.log((1 - level) / 2) * self.errors.var()):
            upper = (centre + self.ends(2 * level - 1)[1] * unit)[often_zero]
            ends[often_zero] = np.column_stack([np.zeros_like(upper), upper])
        return np.maximum(ends, linear.spec.loss.labels.low)


def _at(errors: Array, shares: Array) -> Array:
    return np.asarray(np.interp(shares * (len(errors) + 1), np.arange(1, len(errors) + 1), errors))


@np.errstate(all="ignore")
def errors_of(predictor: Predictor, labels: Array, raw: Array) -> Array:
    centre, unit = _centre_and_unit(predictor, raw)
    return np.asarray(((predictor.transform.forward(labels) if predictor.transform else labels) - centre) / unit)


def _centre_and_unit(predictor: Predictor, raw: Array) -> tuple[Array, Array | float]:
    loss = predictor.linear.spec.loss
    centres = loss.link.inverse(raw[:, 0])
    return centres, loss.deviation(centres)
