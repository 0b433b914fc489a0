"""Conformal prediction intervals for any regression model, from the errors that it makes on rows it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest.data import Block, Independence
from steepest.errors import InputError, require
from steepest.linear import critical_value, evenly_weighted, prediction_interval, why_no_inference
from steepest.native import Array
from steepest.workflow.improve import Validated
from steepest.workflow.predictor import Predictor
from steepest.workflow.testing.spread import ErrorScale, Horizon

_KEPT_ERRORS, _DRAWS = 1999, 10_000
_MOSTLY_ZERO = 0.1  # of the counts: past it, an error's size says more of rounding to zero than of any spread
_MOSTLY_DRIFT = 0.4  # of a series' squared errors, in the means of its blocks of time
_WHEN_CLUSTERED = 4.0  # times the proof that errors vary: rows that share theirs tell less than their number
FORMULA_ROWS = 200  # fewer cannot show the shape of the errors' tails, so least squares takes them as normal


class SeriesEnd(NamedTuple):
    clock: int  # the dense column that holds the time
    time: float  # the latest that the model has seen
    rows: Block  # the last few


@dataclass(frozen=True, eq=False)
class ConformalInterval:
    """Errors in rising order: a new one is as likely to fall in any of the gaps that they leave.

    They are in the units of the transformed label, over the loss's deviation at each prediction, the `scale` of each
    row's errors and their growth with the `horizon`.
    """

    errors: Array
    scale: ErrorScale | None = None
    horizon: Horizon | None = None

    def check(self, dense: int, levels: list[int]) -> None:
        require(self.horizon is None or self.horizon.clock < dense, "its intervals grow with no column")
        if self.scale:
            self.scale.check(dense, levels)

    @staticmethod
    @np.errstate(all="ignore")
    def of(
        predictor: Predictor, parts: Sequence[Validated], independence: Independence, end: SeriesEnd | None
    ) -> "ConformalInterval":
        """From the errors on the `parts`, which stand for those of the predictor on new rows."""
        if not parts:
            return ConformalInterval(np.zeros(0))
        rows, raw = Block.stack([own.rows.compact() for own in parts]), np.concatenate([own.raw for own in parts])
        errors = _errors(predictor, rows, raw)
        if not (finite := np.isfinite(errors)).any():
            return ConformalInterval(np.zeros(0))
        folds = np.repeat(np.arange(len(parts)), [len(own.rows) for own in parts])[finite]
        rows, raw, errors, horizon, scale = rows.pick(finite), raw[finite, 0], errors[finite], None, None
        is_drifting = independence.kind == "time" and _is_mostly_drift(errors, rows, independence)
        if end is not None:
            ahead = rows.column(end.clock) - np.array([own.end for own in parts])[folds]
            horizon = Horizon.of(end.clock, end.time, ahead, errors, is_drifting)
            errors = errors / horizon.after(ahead) if horizon else errors
        has_zeros = np.isfinite(predictor.linear.spec.loss.zero_rate(np.ones(1))).any()
        is_rounded = has_zeros and (rows.y == 0).mean() > _MOSTLY_ZERO
        if not is_rounded and not is_drifting:
            repeats = max(len(rows) / predictor.linear.rows, 1)  # a small table is dealt into folds twice
            caution = repeats * (1 if independence.kind == "rows" else _WHEN_CLUSTERED)
            if found := ErrorScale.of(rows, raw, errors, end and end.clock, caution):
                scale, errors = found[0], errors / found[0].at(rows, raw) * (1 + repeats * found[1] / len(rows))
        weights = rows.row_weights
        if independence.kind == "time":
            errors, weights = _with_any_drift(errors, weights, folds)
        if end is not None and is_drifting:
            # However far off the model is as training ends, it may well stay.
            errors[::2] += np.nan_to_num(_errors(predictor, end.rows, predictor.raw(end.rows)).mean())
        return ConformalInterval(evenly_weighted(errors, weights, min(len(rows), _KEPT_ERRORS)), scale, horizon)

    @np.errstate(all="ignore")
    def widened(self, predictor: Predictor, rows: Block, share: float) -> "ConformalInterval":
        """With the errors on rows that are this share of all that the model has learned from, if they are larger."""
        raw = predictor.raw(rows)
        errors = _errors(predictor, rows, raw) / (self.scale.at(rows, raw[:, 0]) if self.scale else 1)
        if len(self.errors) < 2 or not np.isfinite(errors).all():
            return self
        weights = np.append(
            np.full(len(self.errors), (1 - share) / len(self.errors)), share * rows.row_weights / rows.row_weights.sum()
        )
        count = min(len(self.errors) + len(rows), _KEPT_ERRORS)
        pooled = replace(self, errors=evenly_weighted(np.append(self.errors, errors), weights, count))
        return pooled if np.ptp(pooled.ends(0.95)) > np.ptp(self.ends(0.95)) else self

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
        centre, unit = _centre_and_unit(predictor, raw := predictor.raw(block))
        unit = (
            unit
            * (self.scale.at(block, raw[:, 0]) if self.scale else 1)
            * (self.horizon.at(block) if self.horizon else 1)
        )
        ends: Array = (centre + self.ends(level)[:, None] * unit).T
        if predictor.transform:
            return predictor.transform.undo(ends)
        # Where zeros alone outweigh the lower tail, the interval must hold them, and all of its misses lie above it.
        if np.any(often_zero := linear.spec.loss.zero_rate(centre) < -np.log((1 - level) / 2) * self.errors.var()):
            upper = (centre + self.ends(2 * level - 1)[1] * unit)[often_zero]
            ends[often_zero] = np.column_stack([np.zeros_like(upper), upper])
        return np.maximum(ends, linear.spec.loss.labels.low)


def _errors(predictor: Predictor, rows: Block, raw: Array) -> Array:
    centre, unit = _centre_and_unit(predictor, raw)
    return np.asarray(((predictor.transform.forward(rows.y) if predictor.transform else rows.y) - centre) / unit)


def _with_any_drift(errors: Array, weights: Array, folds: Array) -> tuple[Array, Array]:
    """A forecast runs high or low for a whole fold. So few drifts tell only their scale: the next is a t variate."""
    counts = np.bincount(folds)
    drifts, seen = np.bincount(folds, errors) / np.maximum(counts, 1), np.count_nonzero(counts)
    copies = -(-_DRAWS // len(errors))
    drawn = np.sqrt(np.square(drifts).sum() / seen) * np.random.default_rng(0).standard_t(seen, copies * len(errors))
    return np.tile(errors - drifts[folds], copies) + drawn, np.tile(weights, copies)


def _is_mostly_drift(errors: Array, rows: Block, independence: Independence) -> bool:
    """Such errors are as good as a handful, whose sizes would go with any column by chance."""
    if (blocks := independence.clusters(rows)) is None:
        return False
    drifts = np.bincount(blocks, errors) / np.maximum(np.bincount(blocks), 1)
    return bool(np.square(drifts[blocks]).sum() > _MOSTLY_DRIFT * np.square(errors).sum())


def _at(errors: Array, shares: Array) -> Array:
    return np.asarray(np.interp(shares * (len(errors) + 1), np.arange(1, len(errors) + 1), errors))


def _centre_and_unit(predictor: Predictor, raw: Array) -> tuple[Array, Array | float]:
    loss = predictor.linear.spec.loss
    centres = loss.link.inverse(raw[:, 0])
    return centres, loss.deviation(centres)
