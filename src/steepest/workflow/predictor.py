"""From a linear model's raw output to predictions in the label's own terms."""

from dataclasses import dataclass, replace

import numpy as np

from steepest.data import Block, Source
from steepest.linear import LinearModel, ModelSpec, train
from steepest.native import Array
from steepest.solvers import HUGE
from steepest.workflow.improve import LabelTransform

_CALIBRATION_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Predictor:
    linear: LinearModel
    transform: LabelTransform | None = None
    inverse_temperature: float = 1.0  # turns a perceptron's or Adaline's margins into log odds

    @staticmethod
    def trained(spec: ModelSpec, transform: LabelTransform | None, source: Source[Block]) -> "Predictor":
        is_huge = spec.outputs * (source.shape.dense_width + source.shape.sparse_width) >= HUGE
        rows = source.map(transform.apply) if transform else source
        predictor = Predictor(train(spec, rows, rough=is_huge), transform)
        if not spec.classes or spec.loss.probabilistic:
            return predictor
        return replace(predictor, inverse_temperature=predictor._calibrated(source.sample(_CALIBRATION_ROWS)))

    @np.errstate(all="ignore")
    def raw(self, block: Block) -> Array:
        """The linear model's output, held to a transformed label's ceiling: (rows, outputs)."""
        raw, transform = self.linear.decision(block), self.transform
        if transform is None or not len(high := np.flatnonzero(raw[:, 0] > transform.ceiling)):
            return raw
        rows = block.pick(high).compact()
        ends = [[rows.column(place) for place in range(rows.dense_width)] for _ in range(2)]
        for place, *limits in transform.trends:
            for columns, limit in zip(ends, limits, strict=True):
                columns[place] = np.minimum(columns[place], limit, dtype=np.float64)
        before, after = (self.linear.decision(replace(rows, dense=tuple(columns))) for columns in ends)
        raw[high] = transform.tamed(raw[high], np.maximum(after - before, 0))
        return raw

    @np.errstate(all="ignore")
    def values(self, raw: Array) -> Array:
        """A number in the label's units for each row, or its class's code."""
        values = self.linear.spec.predictions(raw)
        return self.transform.mean(values) if self.transform else values

    @np.errstate(all="ignore")
    def probabilities(self, raw: Array) -> Array:
        """(rows, classes)."""
        spec = self.linear.spec
        logistic = spec if spec.kind.multinomial else ModelSpec.named("logistic", classes=spec.classes)
        return logistic.probabilities((raw - spec.loss.threshold) * self.inverse_temperature)

    @np.errstate(all="ignore")
    def _calibrated(self, rows: Block) -> float:
        """Temperature scaling, which has no offset, so that the likeliest class is still the predicted one."""
        raw, classes = self.raw(rows), self.linear.spec.classes
        size = np.abs(raw - self.linear.spec.loss.threshold).mean()
        if not 1e-300 < size < 1e300:
            return 0.0
        # Each label is doubted a little, or classes that a line separates would seem certain.
        targets = (rows.y[:, None] == np.arange(classes)) + 1 / len(rows)

        def loss(inverse_temperature: float) -> float:
            found = replace(self, inverse_temperature=inverse_temperature).probabilities(raw)
            return float(-(targets * np.log(np.maximum(found, 1e-300))).sum())

        return float(min((np.geomspace(0.01, 100, 60) / size).tolist(), key=loss))
