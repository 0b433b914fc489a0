"""A predictor's scores on some rows, beside a baseline learned from the training rows."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from steepest.data import Block, Fold, Independence, Source, label_range, label_totals
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.workflow.predictor import Predictor
from steepest.workflow.testing.forecast import Forecast
from steepest.workflow.testing.intervals import Evidence
from steepest.workflow.testing.metrics import Baseline, ClassBaseline, RegressionBaseline, Scores

PAIRS = 2000  # of actual and predicted values that a model keeps for its report
ENOUGH_ROWS = 100_000  # more tell nothing new about the training rows
_STRETCH_CELLS = 1 << 18  # predictions made at once: they stay in cache, and memory stays bounded

Run = tuple[Predictor, Source[Block]]  # a predictor and rows to judge it on


def learn_baseline(spec: ModelSpec, train: Source[Block], balanced: bool = False) -> Baseline:
    totals = label_totals(train, spec.classes)
    if spec.classes:
        return ClassBaseline(totals / totals.sum(), balanced=balanced)
    centre, quantile = totals[0] / train.shape.weight, spec.loss.parameter if spec.loss.metric == "pinball" else None
    if quantile is not None:
        rows = train.map(Block.without_features).sample(ENOUGH_ROWS)
        centre = np.quantile(rows.y, quantile, weights=rows.row_weights, method="inverted_cdf")
    low, high = label_range(train)
    return RegressionBaseline(float(centre), high - low or 1.0, quantile, spec.loss.metric == "absolute")


def latest_baseline(
    spec: ModelSpec, train: Source[Block], usual: Baseline, independence: Independence
) -> Baseline | None:
    """For a series, that of its latest rows alone. If the label wanders, whatever ends near it beats the mean."""
    if independence.kind != "time":
        return None
    latest = learn_baseline(spec, rows := independence.latest(train))
    if isinstance(usual, ClassBaseline):
        # One more row, of the usual shares, keeps every class possible.
        shares = cast(ClassBaseline, latest).shares * rows.shape.rows + usual.shares
        return replace(usual, shares=shares / shares.sum(), balanced=False)
    return replace(usual, centre=cast(RegressionBaseline, latest).centre)


def score(
    runs: Sequence[Run], baseline: Baseline, independence: Independence, latest: Sequence[Baseline | None] = ()
) -> Scores:
    """The scores of all the runs' predictions together. For a series, each run has its `latest` baseline."""
    scores = _against(runs, [baseline] * len(runs), independence)
    if not any(latest):
        return scores
    other = _against(runs, cast(list[Baseline], latest), independence)
    return replace(scores, over_latest=(other.gain or 0.0, other.gain_margin))


def _against(runs: Sequence[Run], baselines: Sequence[Baseline], independence: Independence) -> Scores:
    def compare(predictor: Predictor, baseline: Baseline, rows: Block) -> Any:
        units = Evidence(independence.clusters(rows), independence.kind == "time", independence.counts)
        raw, evidence = predictor.raw(rows), (rows.row_weights, units)
        if isinstance(baseline, ClassBaseline):
            return baseline.compare(rows.y, predictor.values(raw), predictor.probabilities(raw), *evidence)
        return baseline.compare(rows.y, predictor.values(raw), *evidence)

    def of_block(predictor: Predictor, baseline: Baseline, block: Block) -> Any:
        stretches = block.stretches(max(_STRETCH_CELLS // len(predictor.linear.weights), 256))
        return reduce(operator.add, (compare(predictor, baseline, rows) for rows in stretches))

    sums = (
        rows.reduce(partial(of_block, own, baseline)) for (own, rows), baseline in zip(runs, baselines, strict=True)
    )
    return cast(Scores, reduce(operator.add, sums).scores())


def _raw_pairs(runs: Sequence[Run]) -> tuple[Array, Array]:
    """The labels of about `PAIRS` rows, and the raw predictions for them."""

    def pairs(predictor: Predictor, source: Source[Block]) -> list[tuple[Array, Array]]:
        return source.thinned(PAIRS // len(runs)).gather(lambda own: (own.y, predictor.raw(own)))

    labels, raw = map(np.concatenate, zip(*(pair for run in runs for pair in pairs(*run)), strict=True))
    return labels.astype(np.float64), raw


@dataclass(frozen=True, eq=False)
class Assessment:
    """What testing found."""

    train: Scores  # on at most about ENOUGH_ROWS of them, unless no rows were held out
    test: Scores | None
    cross_validated: Scores | None  # on the training rows of a small table
    folds: int
    # A sample of the rows behind `best`. For a classifier, these are the classes' codes.
    actual: Array
    predicted: Array
    headroom: float = 0.0  # the share of the loss that a freer model was seen to remove, if one was tried
    coverage: float | None = None  # the share of the held-out rows that their 95% prediction intervals hold
    forecast: Forecast | None = None  # of a series

    @property
    def best(self) -> Scores:
        """The scores that say most about new rows."""
        return self.test or self.cross_validated or self.train

    @staticmethod
    def of(
        trained: Run, tested: Run | None, folds: Sequence[tuple[Predictor, Fold]], baseline: Baseline,
        kinds: Sequence[Independence],
    ) -> "Assessment":  # fmt: skip
        """`kinds` say what is independent among the training rows, and among those that test."""
        predictor, train = trained
        latest = partial(latest_baseline, predictor.linear.spec, usual=baseline, independence=kinds[0])
        own, runs = (
            [(predictor, train.thinned(ENOUGH_ROWS) if tested else train)],
            [(one, fold[1]) for one, fold in folds],
        )
        (actual, raw), scores = _raw_pairs([tested] if tested else runs or own), score(own, baseline, kinds[0])
        return Assessment(
            replace(scores, roc={}, calibration=None) if tested or folds else scores,
            score([tested], baseline, kinds[1], [latest(train)]) if tested else None,
            score(runs, baseline, kinds[0], [latest(fold.training) for _, fold in folds]) if folds else None,
            len(folds),
            actual,
            predictor.values(raw).astype(np.float64),
        )

    def recoded(self, codes: Array, classes: int) -> "Assessment":
        """For a model with more classes, among which those that were tested have these codes."""

        def wider(scores: Scores) -> Scores:
            confusion = np.zeros((classes, classes))
            confusion[np.ix_(codes, codes)] = scores.confusion
            return replace(scores, confusion=confusion, roc={int(codes[at]): curve for at, curve in scores.roc.items()})

        changed: Any = {
            name: own and wider(own) for name in ("train", "test", "cross_validated") for own in [vars(self)[name]]
        }
        changed |= {name: 1.0 * codes[vars(self)[name].astype(np.intp)] for name in ("actual", "predicted")}
        return replace(self, **changed)
