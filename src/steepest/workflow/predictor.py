"""From a linear model's raw output to predictions in the label's own terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.models.linear import LinearModel, from_raw, has_probabilities, probabilities
from steepest.models.recipe import Recipe
from steepest.models.train import train
from steepest.sources.source import Source
from steepest.workflow.improve.label import LabelTransform

_CALIBRATION_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Predictor:
    linear: LinearModel
    transform: LabelTransform | None = None
    sharpness: float = 1.0  # turns a perceptron's or Adaline's margins into log odds

    @staticmethod
    def trained(
        recipe: Recipe,
        transform: LabelTransform | None,
        source: Source[Block],
        names: Sequence[str],
        classes: Sequence[str],
    ) -> "Predictor":
        linear = train(recipe, source.map(transform.apply) if transform else source, names)
        # A solver knows classes by their codes only.
        diagnosis = re.sub(r"^Class (\d+):", lambda code: f"Class {classes[int(code[1])]}:", linear.diagnosis)
        predictor = Predictor(replace(linear, diagnosis=diagnosis), transform)
        if recipe.classes and not has_probabilities(recipe):
            return replace(predictor, sharpness=predictor._best_sharpness(source.sample(_CALIBRATION_ROWS)))
        return predictor

    @property
    def is_classifier(self) -> bool:
        return self.linear.recipe.classes > 0

    def raw(self, block: Block) -> Array:
        return self.linear.decision(block)

    @np.errstate(all="ignore")
    def values(self, raw: Array) -> Array:
        """A number in the label's units for each row, or its class's code."""
        values = from_raw(self.linear.recipe, raw.copy() if self.linear.recipe.loss == "poisson" else raw)
        return self.transform.invert(values) if self.transform else values

    @np.errstate(all="ignore")
    def probabilities(self, raw: Array) -> Array:
        """(rows, classes)."""
        recipe = self.linear.recipe
        margins = (raw - recipe.threshold) * self.sharpness
        return probabilities(replace(recipe, model="logistic", loss="logistic", solver="auto"), margins)

    @np.errstate(all="ignore")
    def _best_sharpness(self, rows: Block) -> float:
        """Platt's scaling without an offset, so that the likeliest class is still the predicted one."""
        assert rows.labels is not None
        raw, classes = self.raw(rows), self.linear.recipe.classes
        size = np.abs(raw - self.linear.recipe.threshold).mean()
        if not 1e-300 < size < 1e300:
            return 0.0
        # Each label is doubted a little, or classes that a line separates would seem certain.
        targets = (rows.own(rows.labels)[:, None] == np.arange(classes)) + 1 / len(rows)

        def loss(sharpness: float) -> float:
            found = replace(self, sharpness=sharpness).probabilities(raw)
            return float(-(targets * np.log(np.maximum(found, 1e-300))).sum())

        return float(min((np.geomspace(0.01, 100, 60) / size).tolist(), key=loss))
