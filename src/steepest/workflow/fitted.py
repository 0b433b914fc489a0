"""Everything that the five steps leave behind. It is what a model file of kind "table" holds."""

from collections import Counter
from dataclasses import dataclass, replace

from steepest.caching import cached_property
from steepest.errors import InputError
from steepest.kernels.block import Block
from steepest.models.contrasts import Contrasts, against_commonest
from steepest.models.inference import Summary, summarise, why_no_inference
from steepest.models.linear import LinearModel
from steepest.models.metrics import ClassBaseline, RegressionBaseline, Scores
from steepest.sources.source import Source
from steepest.workflow.bands import Band
from steepest.workflow.cleaning import Cleaned, Cleaning, Label, Rows
from steepest.workflow.explain import Features
from steepest.workflow.improve import Improvement
from steepest.workflow.predictor import Predictor
from steepest.workflow.reporting import Sketch
from steepest.workflow.scoring import Assessment
from steepest.workflow.self_train import SelfTraining
from steepest.workflow.verdict import Verdict, judge

KIND = "table"


@dataclass(frozen=True)
class Origin:
    """Where the rows came from, and what became of them."""

    table: str
    command: str  # that does the same again
    rows: Rows
    split: str  # "random", "stratified", "time" or "group"
    split_column: str | None
    test_table: str | None  # if the held-out rows came from one
    task_reason: str  # why regression or classification
    warnings: tuple[str, ...]
    only_classes: bool = False  # whether --classes chose them, so that others are no fault

    def tested_on(self, new: Cleaned) -> "Origin":
        """With another table's rows as the held-out ones."""
        own = self.rows
        aside = Counter(own.set_aside) + Counter(new.rows.set_aside)
        rows = Rows(own.read + new.rows.read, own.train, new.rows.test, dict(aside))
        warnings = (*self.warnings, *(f"In the test table: {sentence}" for sentence in new.warnings))
        return replace(self, rows=rows, test_table=new.table.name, warnings=warnings)


@dataclass(frozen=True)
class Update:
    """One round of learning from new rows."""

    table: str
    rows: Rows  # those that it learned from count as `test`
    before: Scores  # on those rows, before it learned from them
    exact: bool


@dataclass(frozen=True, eq=False)
class Fitted:
    origin: Origin
    cleaning: Cleaning
    predictor: Predictor
    features: Features
    sketch: Sketch
    assessment: Assessment
    mean_baseline: RegressionBaseline | None
    class_baseline: ClassBaseline | None
    band: Band | None  # for regression
    improvement: Improvement | None  # None if the step was skipped
    alpha_searched: bool  # by cross-validation, outside the improve step
    class_weights: tuple[float, ...] = ()
    self_training: SelfTraining | None = None
    refitted: bool = False  # trained again on every row, after the assessment
    updates: tuple[Update, ...] = ()

    def __post_init__(self) -> None:
        label, linear = self.cleaning.label, self.predictor.linear
        if label is None or len(label.classes) != linear.recipe.classes:
            raise ValueError("the label's classes are not the model's")
        if len(linear.weights) != (len(label.classes) if len(label.classes) > 2 else 1):
            raise ValueError("the model has the wrong number of outputs")
        dense, features = len(self.cleaning.dense), len(self.cleaning.feature_names)
        if (
            len(self.features.names) != linear.design.width - 1
            or linear.design.scattered != features - dense
            or (linear.design.terms is None and linear.design.dense != dense)
        ):
            raise ValueError("the weights do not match the columns")
        if not (self.class_baseline if label.classes else self.mean_baseline and self.band):
            raise ValueError("the baseline is missing")

    @property
    def label(self) -> Label:
        assert self.cleaning.label
        return self.cleaning.label

    @property
    def linear(self) -> LinearModel:
        return self.predictor.linear

    @property
    def baseline(self) -> RegressionBaseline | ClassBaseline:
        baseline = self.class_baseline or self.mean_baseline
        assert baseline
        return baseline

    @property
    def searched(self) -> bool:
        """Whether the labels had a part in choosing the model's form."""
        return self.improvement is not None and self.improvement.changed

    @property
    def verdict(self) -> Verdict:
        return judge(self.assessment, self.baseline, self.linear, self.improvement is not None)

    @cached_property
    def _contrasts(self) -> Contrasts:
        return against_commonest(self.linear, self.features.names, [own.levels for own in self.cleaning.categories])

    @property
    def collinear(self) -> list[list[str]]:
        """Groups of terms whose weights the rows cannot tell apart."""
        linear, names, _ = self._contrasts
        # Where levels could not be set against one another, they are collinear by their nature.
        last = linear.design.dense if linear is self.linear else linear.design.width
        return [[names[place] for place in group] for group in linear.collinear if min(group) < last]

    @property
    def why_no_inference(self) -> str | None:
        """Why standard errors and p-values would not be honest, if they would not."""
        plain = "--no-improve" + " --alpha 0" * (self.linear.recipe.model not in ("linear", "ridge"))
        if self.searched:
            return f"the improve step chose the model from the same rows; fit with {plain} to get them"
        if self.self_training and self.self_training.kept:
            return "some of the labels were the model's own guesses"
        if self.class_weights:
            return "--class-weight changes what the rows stand for"
        if self.linear.recipe.alpha and self.linear.recipe.loss in ("squared", "logistic", "poisson"):
            return "a penalty biases the weights; fit with --alpha 0 to get them"
        return why_no_inference(self.linear)

    def summary(self, level: float = 0.95, rows: Source[Block] | None = None) -> Summary:
        """With the training rows, the errors are robust."""
        if (reason := self.why_no_inference) is not None:
            raise InputError(f"No standard errors or p-values: {reason}.")
        contrasts = self._contrasts
        rows = None if rows is None else rows.map(contrasts.recoded)
        return summarise(contrasts.model, contrasts.names, rows, rows is not None, level)
