"""A series' held-out rows as a forecast, beside the one that repeats the last season."""

from dataclasses import dataclass

import numpy as np

from steepest.data import Block
from steepest.errors import require
from steepest.native import Array

_POINTS = 300  # that are kept of the past, and of the forecast
_IN_DAYS = {"day": 1.0, "week": 7.0, "52 weeks": 364.0, "year": 365.25}
_IN_STEPS = (4, 7, 12, 24, 52)
_TRIED_ON = 0.25  # of the training times, the latest: those on which the season is chosen


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each value is the mean of the rows at one time."""

    past: Array  # (2, times): the latest training times, and their labels
    ahead: Array  # (6, times): the held-out times, labels, predictions, 95% bounds and seasonal-naive forecasts
    season: str  # that the last of those repeats, for people
    rmse: float
    naive_rmse: float

    def __post_init__(self) -> None:
        require(self.past.shape[:-1] == (2,) and self.ahead.shape[:-1] == (6,), "the forecast has the wrong shape")

    @staticmethod
    def of(train: Block, test: Block, predicted: Array, in_days: bool) -> "Forecast | None":
        """For rows of one column, the time. `predicted` has the bounds too. None unless the test comes later."""
        past, ahead = _by_time(train, train.y[:, None]), _by_time(test, np.c_[test.y, predicted])
        if past.shape[1] < 2 or ahead.shape[1] < 2 or ahead[0, 0] < past[0, -1]:
            return None
        step, cut = float(np.median(np.diff(past[0]))), max(int((1 - _TRIED_ON) * past.shape[1]), 1)
        seasons = _IN_DAYS if in_days else {f"{count} values": count * step for count in _IN_STEPS}
        span = past[0, cut - 1] - past[0, 0] + step
        seasons = {"value": step} | {name: length for name, length in seasons.items() if 1.5 * step < length <= span}
        season = min(
            seasons, key=lambda name: _rmse(_repeated(past[:, :cut], past[0, cut:], seasons[name]), past[1, cut:])
        )
        ahead = np.vstack([ahead, _repeated(past, ahead[0], seasons[season])])
        shown = past[:, -2 * ahead.shape[1] :]
        return Forecast(_thinned(shown), _thinned(ahead), season, _rmse(ahead[2], ahead[1]), _rmse(ahead[5], ahead[1]))


def _by_time(rows: Block, values: Array) -> Array:
    times, places = np.unique(rows.column(0), return_inverse=True)
    weights = rows.row_weights
    return np.vstack([times, [np.bincount(places, own * weights) / np.bincount(places, weights) for own in values.T]])


def _repeated(past: Array, times: Array, period: float) -> Array:
    """The label at the training time that is nearest to a whole number of periods earlier."""
    earlier = times - period * np.ceil((times - past[0, -1]) / period - 1e-9)
    return np.asarray(past[1, np.searchsorted(past[0, :-1] / 2 + past[0, 1:] / 2, earlier)])


def _rmse(predicted: Array, actual: Array) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - actual))))


def _thinned(points: Array) -> Array:
    return np.ascontiguousarray(points[:, :: -(-points.shape[1] // _POINTS)])
