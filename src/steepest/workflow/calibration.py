"""The errors from which a regression's prediction intervals come, and how those intervals do on held-out rows."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from steepest.data import FOLDS, Block, Fold, Independence, Source
from steepest.errors import InputError
from steepest.workflow.cleaning import Cleaning
from steepest.workflow.improve import Improvement, Validated
from steepest.workflow.predictor import Predictor
from steepest.workflow.testing import Assessment, ConformalInterval, Forecast
from steepest.workflow.testing.conformal import SeriesEnd
from steepest.workflow.testing.scoring import ENOUGH_ROWS

_ROWS_PER_WEIGHT = 50  # from which training errors are all but those on new rows
_ENOUGH_ERRORS = 2000  # to place the ends of a 95% interval within a few percent
_MOST_ERRORS, _MOST_CELLS = 20_000, 4_000_000
_LAST_FEW = 0.99  # the quantile of the time from which rows show where a series ends
LEVEL = 0.95  # of the intervals that are tested


def clock_of(cleaning: Cleaning, independence: Independence) -> int | None:
    """The dense column that holds a series' time, if the model has one."""
    own = (
        at
        for at, feature in enumerate(cleaning.dense)
        if feature.column == independence.column and feature.role != "flag"
    )
    return next(own, None) if independence.kind == "time" else None


def latest(rows: Source[Block], clock: int) -> float:
    return max(rows.gather(lambda block: float(block.column(clock).astype(np.float64).max(initial=-np.inf))))


def calibrated(
    predictor: Predictor, rows: Source[Block], independence: Independence, clock: int | None,
    found: Improvement | None, folds: Iterable[tuple[Predictor, Fold]],
) -> ConformalInterval:  # fmt: skip
    """From the best errors that are at hand, or failing those from folds. Held-out rows are left to test it."""
    linear, widening = predictor.linear, 1.0
    most = min(_MOST_ERRORS, max(_MOST_CELLS // (1 + rows.shape.dense_width), _ENOUGH_ERRORS))

    def validated(own: Predictor, fold: Fold) -> Validated:
        block = fold.validation.sample(most).counted()
        return Validated(block, own.raw(block), 0.0 if clock is None else latest(fold.training, clock))

    is_ample = independence.kind == "rows" and linear.rows >= _ROWS_PER_WEIGHT * linear.design.width
    if is_ample or linear.status == "diverged":
        parts, widening = [validated(predictor, Fold(rows, rows))], 1 + linear.design.width / linear.rows
    elif found and found.changed and found.validated:
        # The search's own folds had no part in choosing its terms, as these would have.
        parts = list(found.validated)
    else:
        enough = None if independence.kind == "time" else -(-_ENOUGH_ERRORS * FOLDS // linear.rows)
        parts = [validated(*own) for own in islice(folds, enough)]
    end = None
    if clock is not None:
        times = (sample := rows.sample(most).counted()).column(clock)
        end = SeriesEnd(clock, latest(rows, clock), sample.pick(times >= np.quantile(times, _LAST_FEW)).compact())
    interval = ConformalInterval.of(predictor, parts, independence, end)
    return replace(interval, errors=widening * interval.errors)


def updated(interval: ConformalInterval, predictor: Predictor, new: Source[Block]) -> ConformalInterval:
    """Once the predictor has learned from these rows too."""
    if horizon := interval.horizon:
        interval = replace(interval, horizon=replace(horizon, end=max(horizon.end, latest(new, horizon.clock))))
    share = min(new.shape.weight / predictor.linear.total_weight, 1)
    return interval.widened(predictor, new.sample(_ENOUGH_ERRORS).counted().compact(), share)


def with_intervals_tested(
    assessment: Assessment, interval: ConformalInterval, predictor: Predictor, searched: bool, cleaning: Cleaning,
    independence: Independence, train: Source[Block], test: Source[Block],
) -> Assessment:  # fmt: skip
    """With their coverage of the held-out rows, and for a series its forecast."""
    rows = test.sample(min(ENOUGH_ROWS, _MOST_CELLS // (1 + test.shape.dense_width) + _ENOUGH_ERRORS)).counted()
    try:
        bounds = interval.bounds(rows, predictor, LEVEL, searched, independence)
    except InputError:  # for too few rows
        return assessment
    inside = (bounds[:, 0] <= rows.y) & (rows.y <= bounds[:, 1])
    assessment = replace(assessment, coverage=float(np.average(inside, weights=rows.row_weights)))
    if (clock := clock_of(cleaning, independence)) is None:
        return assessment
    past = train.map(lambda block: Block(len(block), (block.column(clock),), labels=block.y, weights=block.row_weights))
    own = Block(len(rows), (rows.column(clock),), labels=rows.y, weights=rows.row_weights)
    predicted = np.c_[predictor.values(predictor.raw(rows)), bounds]
    is_date = cleaning.origin_of(cleaning.dense[clock].column) is not None
    return replace(assessment, forecast=Forecast.of(past.sample(10 * ENOUGH_ROWS).counted(), own, predicted, is_date))
