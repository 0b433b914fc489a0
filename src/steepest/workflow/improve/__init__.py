"""Step 5: cross-validation on the training rows chooses a penalty, a label transform, curves and interactions."""

from collections.abc import Sequence
from typing import Literal

from steepest.kernels.block import Block
from steepest.models.recipe import Recipe
from steepest.sources.source import Source
from steepest.workflow.improve.label import LabelTransform
from steepest.workflow.improve.result import Fixed, Improvement, Step

__all__ = ["Fixed", "Improvement", "LabelTransform", "Step", "improve"]


def improve(
    source: Source[Block],
    recipe: Recipe,
    names: Sequence[str],
    columns: Sequence[str],
    fixed: Fixed,
    seed: int = 0,
    split: Literal["random", "group", "time"] = "random",
) -> Improvement:
    """Search for a better recipe than `recipe`, on a bounded sample of the training rows in `source`.

    `names` and `columns` give each feature's name and the table's column behind it, in a block's order:
    dense columns, levels, sparse columns. A level's name should stand alone, like "town=Ames".

    With a `split` by group or time, `Block.labels` has two columns: the label, and a number that is the
    row's group or its time. Folds then keep groups whole, or validate on later rows only.

    Unless `fixed.alpha`, the search chooses the penalty too. With too few rows to cross-validate, the
    recipe comes back as it was, with no steps.
    """
    raise NotImplementedError
