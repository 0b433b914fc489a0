"""What a user may say about the label, the columns to use and the split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from steepest.errors import InputError
from steepest.models.recipe import require
from steepest.tables.options import ReadOptions


@dataclass(frozen=True)
class CleanOptions:
    """Each is the command's option of that name. An entry of a list may hold several, with commas."""

    label: str | None = None  # None: no label, as for clustering
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    weight: str | None = None
    task: str | None = None  # "regression" or "classification"
    classes: Sequence[str] = ()
    positive: str | None = None
    test_size: float = 0.2
    split_by: str | None = None  # a date or number: the latest rows are held out; a category: as `group`
    group: str | None = None  # rows that share a value stay on one side
    seed: int = 0

    def __post_init__(self) -> None:
        if self.task not in (None, "regression", "classification"):
            raise InputError(f"--task takes regression or classification, not {self.task!r}.")
        require("--test-size", self.test_size, "a share of the rows, from 0 up to but not 1", 0, 1 - 1e-16)
        if self.split_by and self.group:
            raise InputError("Pass --split-by or --group, not both.")
        if self.task == "regression" and (self.classes or self.positive is not None):
            raise InputError("--classes and --positive are for classification, but --task is regression.")

    def for_reading(self, options: ReadOptions | None = None) -> ReadOptions:
        """Options for `read_table` that help it to find the header which holds these columns."""
        options = options or ReadOptions()
        named = [self.label, self.weight, self.split_by, self.group, *self.features, *self.ignore, *options.kinds]
        expected = tuple(str(name) for name in named if name is not None)
        return replace(options, expected=expected, label=self.label)
