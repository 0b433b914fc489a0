"""A predictor's scores on some rows, beside a baseline learned from the training rows."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from steepest.data import Block, Independence, Source, label_range, label_totals
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.workflow.predictor import Predictor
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


def score(runs: Sequence[Run], baseline: Baseline, independence: Independence) -> Scores:
    """The scores of all the runs' predictions together."""

    def compare(predictor: Predictor, rows: Block) -> Any:
        raw, evidence = predictor.raw(rows), (rows.row_weights, independence.clusters(rows))
        if isinstance(baseline, ClassBaseline):
            return baseline.compare(rows.y, predictor.values(raw), predictor.probabilities(raw), *evidence)
        return baseline.compare(rows.y, predictor.values(raw), *evidence)

    def of_block(predictor: Predictor, block: Block) -> Any:
        stretches = block.stretches(max(_STRETCH_CELLS // len(predictor.linear.weights), 256))
        return reduce(operator.add, (compare(predictor, rows) for rows in stretches))

    return cast(Scores, reduce(operator.add, (rows.reduce(partial(of_block, own)) for own, rows in runs)).scores())


def raw_pairs(runs: Sequence[Run], rows: int) -> tuple[Array, Array]:
    """The labels of about `rows` rows, and the raw predictions for them."""

    def pairs(predictor: Predictor, source: Source[Block]) -> list[tuple[Array, Array]]:
        return source.thinned(rows // len(runs)).gather(lambda block: (block.y, predictor.raw(block)))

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

    @property
    def best(self) -> Scores:
        """The scores that say most about new rows."""
        return self.test or self.cross_validated or self.train

    @staticmethod
    def of(
        trained: Run, tested: Run | None, folds: Sequence[Run], baseline: Baseline, kinds: Sequence[Independence]
    ) -> "Assessment":
        """`kinds` say what is independent among the training rows, and among those that test."""
        predictor, train = trained
        own = [(predictor, train.thinned(ENOUGH_ROWS) if tested else train)]
        (actual, raw), scores = raw_pairs([tested] if tested else folds or own, PAIRS), score(own, baseline, kinds[0])
        return Assessment(
            replace(scores, roc={}, calibration=None) if tested or folds else scores,
            score([tested], baseline, kinds[1]) if tested else None,
            score(folds, baseline, kinds[0]) if folds else None,
            len(folds),
            actual,
            predictor.values(raw).astype(np.float64),
        )
