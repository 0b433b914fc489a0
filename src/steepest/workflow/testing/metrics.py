"""How good predictions are, beside a trivial baseline. Sums merge, so rows may stream or stay on workers."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from steepest.errors import require
from steepest.native import Array
from steepest.workflow.testing.intervals import (
    FEWEST_UNITS,
    SEPARATE_ROWS,
    UNKNOWN,
    Evidence,
    Interval,
    Means,
    around_positive,
    around_share,
)
from steepest.workflow.testing.ranking import Ranking

METRICS = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "pinball": "pinball loss", "log_loss": "log loss", "auc": "AUC"}
METRICS |= {share: share for share in ("accuracy", "precision", "recall")}
CALIBRATION_BINS = 10
MOST_CURVES = 12  # classes whose ROC curves are kept
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Scores:
    """Metrics on some rows. Those that the rows cannot give, such as AUC with one class, are left out."""

    rows: int
    values: dict[str, float]
    intervals: dict[str, Interval]  # 95%, for other rows like these
    baseline: dict[str, float]  # of always predicting the training rows' mean or class shares
    gain: float | None  # the share of the baseline's loss that the model removes
    gain_margin: float | None  # half its 95% interval
    confusion: Array | None = None  # the weight of rows by [actual class, predicted class]
    roc: dict[int, Array] = field(default_factory=dict)  # by class: false and true positive rates
    calibration: Array | None = None  # (3, bins): mean probability, share that came true, weight
    # For a series, the same gain and margin over a baseline from only the latest training rows.
    over_latest: tuple[float, float | None] | None = None


def _scores(rows: int, metrics: dict[str, tuple[float, Interval, float]], means: Means, place: int) -> Scores:
    """A metric is a value, its interval and its baseline. `means` have the loss at `place`, then the baseline's."""
    known = {name: metric for name, metric in metrics.items() if math.isfinite(metric[0])}
    own, trivial = means.values[place : place + 2]
    margin = means.margin({place: 1 / trivial, place + 1: -own / trivial**2})
    return Scores(
        rows,
        {name: float(value) for name, (value, _, _) in known.items()},
        {name: (float(a), float(b)) for name, (_, (a, b), _) in known.items() if math.isfinite(a + b)},
        {name: float(value) for name, (_, _, value) in known.items() if math.isfinite(value)},
        float(1 - own / trivial) if math.isfinite(own / trivial) else None,
        margin if math.isfinite(margin) else None,
    )


@dataclass(frozen=True)
class RegressionBaseline:
    """Always predicts `centre`: the training labels' mean, or their quantile beside a quantile model."""

    centre: float
    spread: float = 1.0  # errors are summed in this unit, so that their fourth powers stay finite
    quantile: float | None = None
    robust: bool = False  # whether the gain is that in absolute error, for a model that discounts outliers

    @np.errstate(all="ignore")
    def compare(
        self, labels: Array, predictions: Array, weights: Array, evidence: Evidence = SEPARATE_ROWS
    ) -> "RegressionSums":
        labels = np.asarray(labels, np.float64)
        error, offset = (labels - predictions) / self.spread, (labels - self.centre) / self.spread
        quantities = [error**2, offset**2, np.abs(error), np.abs(offset), error, offset]
        extremes = labels.min(initial=math.inf), labels.max(initial=-math.inf)
        return RegressionSums(self, len(labels), Means.of(quantities, weights, evidence), extremes)


_SQUARED, _BASE_SQUARED, _ABSOLUTE, _BASE_ABSOLUTE, _ERROR, _OFFSET = range(6)


@dataclass(frozen=True)
class RegressionSums:
    baseline: RegressionBaseline
    rows: int
    means: Means
    extremes: tuple[float, float]  # of the labels

    def __add__(self, other: "RegressionSums") -> "RegressionSums":
        extremes = min(self.extremes[0], other.extremes[0]), max(self.extremes[1], other.extremes[1])
        return RegressionSums(self.baseline, self.rows + other.rows, self.means + other.means, extremes)

    @np.errstate(all="ignore")
    def scores(self) -> Scores:
        means, unit = self.means, self.baseline.spread

        def loss(sums: Means, place: int, power: float = 1.0) -> tuple[float, Interval, float]:
            own, trivial, lower, upper = unit * np.power(
                [*sums.values[place:][:2], *sums.positive(place, _ERROR if sums is self.means else None)], power
            )
            return own, (lower, upper), trivial

        metrics = {"r2": self._r2(), "rmse": loss(means, _SQUARED, 0.5), "mae": loss(means, _ABSOLUTE)}
        judged = _ABSOLUTE if self.baseline.robust else _SQUARED
        if self.baseline.quantile is not None:
            means, judged = self._pinball(self.baseline.quantile), 0
            metrics["pinball"] = loss(means, 0)
        return _scores(self.rows, metrics, means, judged)

    def _r2(self) -> tuple[float, Interval, float]:
        squared, trivial, offset = self.means.values[[_SQUARED, _BASE_SQUARED, _OFFSET]]
        variance = trivial - offset**2
        if self.extremes[0] == self.extremes[1] or not variance > 0:
            return math.nan, UNKNOWN, math.nan
        left = squared / variance
        slopes = {_SQUARED: 1 / variance, _BASE_SQUARED: -left / variance, _OFFSET: 2 * offset * left / variance}
        least, most = around_positive(left, self.means.margin(slopes))
        return 1 - left, (1 - most, 1 - least), 1 - trivial / variance

    def _pinball(self, quantile: float) -> Means:
        """The model's and the baseline's pinball loss, which is |e| / 2 + (quantile - 1/2) e."""
        mix = np.zeros((3, len(self.means.sums)))
        mix[0, 0] = 1
        mix[1, [1 + _ABSOLUTE, 1 + _ERROR]] = mix[2, [1 + _BASE_ABSOLUTE, 1 + _OFFSET]] = 0.5, quantile - 0.5
        return Means(mix @ self.means.sums, mix @ self.means.products @ mix.T, self.means.in_time)


@dataclass(frozen=True)
class ClassBaseline:
    """Always predicts the commonest training class, with the training shares as its probabilities."""

    shares: Array
    event: int = 1  # of two classes, the one that precision and recall are about
    balanced: bool = False  # whether the gain is that in mean recall, for a model that weighs classes alike

    def __post_init__(self) -> None:
        require(self.event in (0, 1) and (self.shares >= 0).all(), "the classes' shares are amiss")

    @np.errstate(all="ignore")
    def compare(
        self,
        labels: Array,
        predictions: Array,
        probabilities: Array,
        weights: Array,
        evidence: Evidence = SEPARATE_ROWS,
    ) -> "ClassSums":
        labels, count = labels.astype(np.intp), len(self.shares)
        given = np.take_along_axis(probabilities, labels[:, None], axis=1)[:, 0]
        surprise = -np.log(np.maximum(given, _LEAST_PROBABILITY))
        trivial = -np.log(np.maximum(self.shares, _LEAST_PROBABILITY))
        quantities = [surprise, trivial[labels]]
        if self.balanced:
            rarity = (1 / np.where(self.shares > 0, self.shares, 1.0))[labels]
            quantities += [rarity * (predictions != labels), rarity * (1 - 1 / count)]
        cells, squares = labels * count + predictions.astype(np.intp), evidence.squares(weights)
        confusion = np.array([np.bincount(cells, w, count * count) for w in (weights, squares)], np.float64)
        limit = min(1 << 16, max(1 << 12, (1 << 20) // count))
        rankings = {
            event: Ranking.of(_log_odds(probabilities, event), labels == event, weights, squares, limit)
            for event in ([self.event] if count == 2 else range(count))
        }
        claimed = np.full(len(labels), self.event) if count == 2 else probabilities.argmax(axis=1)
        calibration = _calibration(probabilities, claimed, labels, weights)
        means = Means.of([*quantities, predictions == labels], weights, evidence)
        return ClassSums(self, len(labels), means, confusion.reshape(2, count, count), rankings, calibration)


def _log_odds(probabilities: Array, event: int) -> Array:
    """Ranks as the probability does, and keeps apart the rows whose probabilities round to one."""
    own = probabilities[:, event]
    rest = probabilities[:, 1 - event] if probabilities.shape[1] == 2 else 1 - own
    return np.asarray(np.log(own) - np.log(rest))


def _calibration(probabilities: Array, claimed: Array, labels: Array, weights: Array) -> Array:
    claim = np.nan_to_num(np.take_along_axis(probabilities, claimed[:, None], axis=1)[:, 0])
    bins = np.minimum((claim * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    sums = (weights * claim, weights * (labels == claimed), weights)
    return np.array([np.bincount(bins, each, CALIBRATION_BINS) for each in sums], np.float64)


@dataclass(frozen=True)
class ClassSums:
    baseline: ClassBaseline
    rows: int
    means: Means  # the model's and the baseline's log loss, if balanced their balanced error, and the hits
    confusion: Array  # of the weights, and of their squares
    rankings: dict[int, Ranking]
    calibration: Array

    def __add__(self, other: "ClassSums") -> "ClassSums":
        sums = self.rows + other.rows, self.means + other.means, self.confusion + other.confusion
        rankings = {event: ranking + other.rankings[event] for event, ranking in self.rankings.items()}
        return ClassSums(self.baseline, *sums, rankings, self.calibration + other.calibration)

    @np.errstate(all="ignore")
    def scores(self) -> Scores:
        confusion, commonest = self.confusion[0], int(self.baseline.shares.argmax())
        trivial = np.zeros_like(self.confusion)
        trivial[:, :, commonest] = self.confusion.sum(axis=2)
        accuracy = confusion.trace() / confusion.sum()
        metrics = {
            "accuracy": (accuracy, around_share(accuracy, self.means.rows), trivial[0].trace() / confusion.sum()),
            "log_loss": (self.means.values[0], self.means.positive(0), self.means.values[1]),
            "auc": (*self._auc(), 0.5),
        }
        for name, axis in (("precision", 1), ("recall", 2)):
            metrics[name] = (*self._hit_rate(self.confusion, axis), self._hit_rate(trivial, axis)[0])
        filled = self.calibration[:, self.calibration[2] > 0]
        curves = {event: ranking.curve() for event, ranking in list(self.rankings.items())[:MOST_CURVES]}
        scores = _scores(self.rows, metrics, self.means, 2 if self.baseline.balanced else 0)
        # All that is known of the other classes may be one row, whose luck no spread can show.
        others = np.delete(self.confusion.sum(axis=2), confusion.sum(axis=1).argmax(), axis=1).sum(axis=1)
        scores = scores if others[0] ** 2 >= FEWEST_UNITS * others[1] > 0 else replace(scores, gain_margin=None)
        roc = {event: curve for event, curve in curves.items() if curve.size}
        return replace(scores, confusion=confusion, roc=roc, calibration=np.vstack([filled[:2] / filled[2], filled[2]]))

    def _auc(self) -> tuple[float, Interval]:
        """Of more than two classes, the mean over each class against the rest."""
        found = [(*ranking.area(), ranking.rarer_rows()) for ranking in self.rankings.values()]
        areas, variances, rows = np.array([each for each in found if not math.isnan(each[0])]).reshape(-1, 3).T
        if not len(areas):
            return math.nan, UNKNOWN
        # The classes' areas come from the same rows, so their errors are added as if they moved together.
        return areas.mean(), self._around(areas.mean(), np.sqrt(variances).mean() ** 2, rows.sum())

    def _hit_rate(self, confusion: Array, axis: int) -> tuple[float, Interval]:
        """Precision (axis 1) or recall (axis 2): of the event, or the mean over the classes that occur."""
        totals, squares = confusion.sum(axis=axis)
        occurs = confusion[0].sum(axis=0) + confusion[0].sum(axis=1) > 0
        classes = [self.baseline.event] if len(totals) == 2 else np.flatnonzero(occurs).tolist()
        rates = np.nan_to_num(confusion[0].diagonal() / totals)[classes]
        rows = np.nan_to_num(totals**2 / squares)[classes]
        variance = np.nansum(rates * (1 - rates) / rows) / len(rates) ** 2
        return rates.mean(), self._around(rates.mean(), variance, rows.sum())

    def _around(self, share: float, variance: float, rows: float) -> Interval:
        """Wilson's interval for a share whose variance among independent rows is known, or zero for want of rows."""
        spread = share * (1 - share)
        rows = spread / variance if variance > 0 and spread > 1e-12 else rows
        return around_share(share, rows / self.means.design_effect)


Baseline = RegressionBaseline | ClassBaseline
