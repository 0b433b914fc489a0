"""Step 4, test: a predictor's scores on some rows, beside a baseline learned from the training rows."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.models.metrics import Baseline, ClassBaseline, RegressionBaseline, Scores
from steepest.models.recipe import Recipe
from steepest.sources.memory import MemorySource
from steepest.sources.source import Source
from steepest.workflow.predictor import Predictor

PAIRS = 2000  # of actual and predicted values that a model keeps for its report
ENOUGH_ROWS = 100_000  # more tell nothing new about the training rows
_STRETCH_CELLS = 1 << 18  # predictions made at once: they stay in cache, and memory stays bounded

Fold = tuple[Source[Block], Source[Block]]
Trial = tuple[Predictor, Source[Block]]  # a predictor and rows to judge it on


def labels_of(block: Block) -> Array:
    assert block.labels is not None
    return block.own(block.labels)


def weights_of(block: Block) -> Array | None:
    return None if block.weights is None else block.own(block.weights)


def thinned(source: Source[Block], rows: int = ENOUGH_ROWS) -> Source[Block]:
    """About `rows` of the rows, from all over the source. They stay where they are."""
    share = rows / max(source.shape.rows, 1)
    return source if share >= 1 else source.map(partial(_thin, share=share))


def _thin(block: Block, share: float) -> Block:
    return MemorySource[Block]([block]).sample(math.ceil(share * len(block)))


def class_totals(source: Source[Block], classes: int) -> Array:
    """The weight of each class."""
    return source.reduce(partial(_class_totals, classes=classes))


def _class_totals(block: Block, classes: int) -> Array:
    return np.bincount(labels_of(block), weights_of(block), classes).astype(np.float64)


def learn_baseline(recipe: Recipe, train: Source[Block], balanced: bool = False) -> Baseline:
    if recipe.classes:
        totals = class_totals(train, recipe.classes)
        return ClassBaseline(totals / totals.sum(), balanced=balanced)
    total, low, high = train.reduce(_label_extent, _widest)
    centre, quantile = total / train.shape.weight, recipe.shape if recipe.loss == "quantile" else None
    if quantile is not None:
        labels, weights = np.hstack(thinned(train).reduce(_weighted_labels))
        centre = np.quantile(labels, quantile, weights=weights, method="inverted_cdf")
    return RegressionBaseline(float(centre), high - low or 1.0, quantile, recipe.loss == "huber")


def _label_extent(block: Block) -> tuple[float, float, float]:
    labels, weights = labels_of(block).astype(np.float64, copy=False), weights_of(block)
    total = (labels if weights is None else labels * weights).sum()
    return float(total), float(labels.min(initial=np.inf)), float(labels.max(initial=-np.inf))


def _widest(one: tuple[float, float, float], other: tuple[float, float, float]) -> tuple[float, float, float]:
    return one[0] + other[0], min(one[1], other[1]), max(one[2], other[2])


def _weighted_labels(block: Block) -> list[Array]:
    weights = weights_of(block)
    return [np.array([labels_of(block), np.ones(len(block)) if weights is None else weights], np.float64)]


def stretches(block: Block, outputs: int) -> list[Block]:
    """The block's rows, in runs for which `outputs` numbers a row take little memory."""
    step = max(_STRETCH_CELLS // outputs, 256)
    if len(block) <= step:
        return [block]
    return [block.pick(np.arange(at, min(at + step, len(block)))) for at in range(0, len(block), step)]


def score(trials: Sequence[Trial], baseline: Baseline) -> Scores:
    """The scores of all the trials' predictions together."""
    sums = (rows.reduce(partial(_compare, predictor=predictor, baseline=baseline)) for predictor, rows in trials)
    scores: Scores = reduce(operator.add, sums).scores()
    return scores


def _compare(block: Block, predictor: Predictor, baseline: Baseline) -> Any:
    def compare(rows: Block) -> Any:
        raw = predictor.raw(rows)
        if isinstance(baseline, ClassBaseline):
            found = predictor.values(raw), predictor.probabilities(raw)
            return baseline.compare(labels_of(rows), *found, weights_of(rows))
        return baseline.compare(labels_of(rows), predictor.values(raw), weights_of(rows))

    return reduce(operator.add, map(compare, stretches(block, len(predictor.linear.weights))))


def raw_pairs(trials: Sequence[Trial], rows: int) -> tuple[Array, Array]:
    """The labels of about `rows` rows, and the raw predictions for them."""
    found = [
        pair
        for predictor, source in trials
        for pair in thinned(source, rows // len(trials)).reduce(partial(_raw_pair, predictor=predictor))
    ]
    labels, raw = map(np.concatenate, zip(*found, strict=True))
    return labels.astype(np.float64), raw


def _raw_pair(block: Block, predictor: Predictor) -> list[tuple[Array, Array]]:
    return [(labels_of(block), predictor.raw(block))]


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
        predictor: Predictor,
        baseline: Baseline,
        train: Source[Block],
        test: Source[Block] | None,
        folds: Sequence[Trial],
    ) -> "Assessment":
        trained = [(predictor, thinned(train) if test else train)]
        tested = [(predictor, test)] if test else []
        actual, raw = raw_pairs(tested or folds or trained, PAIRS)
        own = score(trained, baseline)
        return Assessment(
            replace(own, roc={}, calibration=None) if tested or folds else own,
            score(tested, baseline) if tested else None,
            score(folds, baseline) if folds else None,
            len(folds),
            actual,
            predictor.values(raw).astype(np.float64),
        )
