"""The models that can be named, and each command's options. In Python they are keywords with underscores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Literal, NamedTuple

from steepest.errors import InputError
from steepest.files import PathLike
from steepest.options import declaration
from steepest.options.declaration import COUNT, INNER_SHARE, SEED, SHARE, Options, option, spelt
from steepest.options.descent import RATE, GradientDescent

Scale = Literal["none", "standard", "minmax"]
KINDS_OF_COLUMN = ("number", "category", "text", "date", "ignored")
_HELD = declaration.Limits("a share of the rows, from 0 up to but not 1", 0, declaration.BELOW_ONE)
_POWER = declaration.Limits("from 1 to 10", 1, 10)
_LEVEL = INNER_SHARE._replace(wanted="between 0 and 1, such as 0.95")


class NamedModel(NamedTuple):
    """What a model's name stands for. With these, `alpha` means what it means in scikit-learn."""

    title: str
    loss: str
    task: str = "regression"
    alpha: float = 0.0  # of `steepest.fit`, or where its search starts
    tunes_alpha: Literal["always", "if too free", "in step 5", "never"] = "in step 5"
    alpha_unit: float = 1.0  # what alpha is multiplied by
    reduction: Literal["mean", "sum"] = "mean"  # of the rows' losses, against which the penalty is set
    l1_ratio: float = 0.0
    options: tuple[str, ...] = ()  # that only some models take
    solver: str = "auto"  # any other says that the model is defined by its rule of descent

    @property
    def multinomial(self) -> bool:
        """Whether several classes make a softmax. A rule of descent sets each against the rest."""
        return self.task == "classification" and self.solver == "auto"


_squares = partial(NamedModel, loss="squared", alpha_unit=2.0, tunes_alpha="always")
_classes = partial(NamedModel, task="classification")
MODELS = {
    "linear": _squares("Least squares", tunes_alpha="in step 5", reduction="sum"),
    "ridge": _squares("Ridge regression", alpha=1.0, reduction="sum"),
    "lasso": _squares("Lasso", alpha=1e-3, l1_ratio=1.0),
    "elasticnet": _squares("Elastic net", alpha=1e-3, l1_ratio=0.5, options=("l1_ratio",)),
    "huber": NamedModel("Huber regression", "huber", alpha=1e-4, alpha_unit=2.0, reduction="sum"),
    "quantile": NamedModel("Quantile regression", "quantile", tunes_alpha="never", l1_ratio=1.0, options=("quantile",)),
    "poisson": NamedModel("Poisson regression", "poisson", tunes_alpha="if too free"),
    "gamma": NamedModel("Gamma regression", "gamma", tunes_alpha="if too free"),
    "tweedie": NamedModel("Tweedie regression", "tweedie", tunes_alpha="if too free", options=("power",)),
    "logistic": _classes("Logistic regression", "logistic", alpha=1.0, reduction="sum", options=("l1_ratio",)),
    "perceptron": _classes("Perceptron", "perceptron", tunes_alpha="never", solver="sgd"),
    "adaline": _classes("Adaline", "squared", alpha_unit=2.0, tunes_alpha="never", solver="batch"),
}


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _name(option: str, value: Any) -> str:
    if isinstance(value, tuple):  # a column of a pandas MultiIndex
        return " ".join(map(str, value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise InputError(
            f"{spelt(option)} takes one name from the table, not a {type(value).__name__}. "
            "Values that are held apart must first be added to the table as a column."
        )
    return str(value)


def names(option: str, value: Any) -> tuple[str, ...]:
    """An entry may still hold several, with commas."""
    return tuple(_name(option, each) for each in several(value))


def column_kinds(option: str, value: Any) -> dict[str, str]:
    pairs = [*value.items()] if isinstance(value, Mapping) else [e.rpartition("=")[::2] for e in names(option, value)]
    for name, kind in pairs:
        if (name == "" and not isinstance(value, Mapping)) or str(kind).strip().lower() not in KINDS_OF_COLUMN:
            wanted = f"{spelt(option, {'zip': 'category'})}, and a kind is {', '.join(KINDS_OF_COLUMN)}"
            raise InputError(f"{spelt(option)} takes COLUMN=KIND, such as {wanted}; not {kind!r}.")
    return {str(name): kind.strip().lower() for name, kind in pairs}


def _separator(option: str, value: Any) -> Any:
    if isinstance(value, str) and value not in ("tab", "space", "\\t") and len(value.encode()) != 1:
        raise InputError(f"{spelt(option)} takes one character, 'tab' or 'space', not {value!r}.")
    return value


class FormatOptions(Options, heading="Reading the table"):
    _: KW_ONLY
    kind: Mapping[str, str] | None = option(
        None, "Read a column as number, category, text, date or ignored.", "COLUMN=KIND", tidy=column_kinds
    )
    missing: Sequence[str] = option((), "One more spelling of a missing cell, such as -200.", "VALUE", tidy=names)
    bad_cells: Literal["refuse", "missing"] = option("refuse", "What a word among numbers is: an error, or a gap.")
    sheet: str | int | None = option(None, "Which sheet of a workbook, by name or number.", "SHEET", tidy=_name)
    header: bool | None = option(None, "Whether the first row holds names.")
    separator: str | None = option(None, "One character, tab or space.", "CHARACTER", tidy=_separator)
    encoding: str | None = option(None, "Such as cp1252.", "NAME")
    decimal: Literal["point", "comma"] | None = option(None, "The decimal mark.")
    dates: Literal["day-first", "month-first"] | None = option(None, "How to read 01/02/2024.")
    scheduler: str | None = option(None, "Read and compute on this Dask cluster.", "ADDRESS")


class ColumnOptions(Options, heading="Columns"):
    _: KW_ONLY
    features: Sequence[str] = option((), "Use only these columns, with commas.", "COLUMNS", tidy=names)
    ignore: Sequence[str] = option((), "Leave out these columns.", "COLUMNS", tidy=names)


class LabelOptions(Options, heading="The label"):
    label: str | int | None = option(
        None, "The column to predict. Without a header, columns are 1, 2, ...", "COLUMN", tidy=_name
    )
    _: KW_ONLY
    weight: str | None = option(None, "Take each row's relative weight from this column.", "COLUMN", tidy=_name)
    counts: bool = option(False, "The weights count identical rows, so they add to the evidence.")
    task: Literal["regression", "classification"] | None = option(None, "By default, text or two values are classes.")
    classes: Sequence[str] = option((), "Keep only the rows of these classes.", "A,B", tidy=names)
    positive: str | None = option(None, "The class that is the event.", "CLASS", tidy=_name)


class SplitOptions(Options, heading="Testing"):
    _: KW_ONLY
    test_size: float | None = option(None, "The share of rows to hold out: 0.2 by default, 0 for none.", "SHARE", _HELD)
    split: Literal["auto", "random"] = option("auto", "random holds rows out at random, even those of a series.")
    split_by: str | None = option(None, "Hold out the latest rows by this date or number.", "COLUMN", tidy=_name)
    group: str | None = option(None, "Keep rows that share this column's value on one side.", "COLUMN", tidy=_name)
    seed: int = option(0, "Seeds the split and every shuffle: 0 by default.", "N", SEED)


class CleanOptions(SplitOptions, ColumnOptions, LabelOptions):
    """The options of `steepest.fit` that say which columns to use and which rows to hold out.

    Parameters
    ----------
    label : str or int, optional
        The column to predict. With none, every column is a feature.
    weight, counts, task, classes, positive, features, ignore, test_size, split, split_by, group, seed
        As for `steepest.fit`.

    Examples
    --------
    >>> from steepest.workflow.cleaning import CleanOptions
    >>> CleanOptions(label="rent", ignore="id").ignore
    ('id',)
    """

    def _check(self) -> None:
        if self.split_by and self.group:
            raise InputError(f"Pass {spelt('split_by')} or {spelt('group')}, not both.")
        if self.split_by and self.split == "random":
            raise InputError(f"Pass {spelt('split_by')} or {spelt('split', 'random')}, not both.")
        if self.counts and self.weight is None:
            raise InputError(f"{spelt('counts')} needs {spelt('weight', ...)}, the column that holds them.")
        if self.task == "regression" and (self.classes or self.positive is not None):
            wishes = f"{spelt('classes')} and {spelt('positive')}"
            raise InputError(f"{wishes} are for classification, but {spelt('task')} is regression.")


class TrainOptions(Options, heading="The model (what you set, the search leaves alone)"):
    _: KW_ONLY
    model: str | None = option(None, f"{', '.join(MODELS)}.", "NAME", choices=MODELS)
    alpha: float | None = option(None, "The penalty; 1/C for logistic regression.", "NUMBER", declaration.NOT_NEGATIVE)
    l1_ratio: float | None = option(None, "The L1 share of an elasticnet or logistic penalty.", "SHARE", SHARE)
    quantile: float | None = option(None, "Which quantile to predict; 0.5 is the median.", "SHARE", INNER_SHARE)
    power: float | None = option(None, "Tweedie's: 1.5 by default, 1 as for counts, 2 as for gamma.", "NUMBER", _POWER)
    degree: int | None = option(None, "Fit a polynomial of this degree.", "N", COUNT)
    scale: Scale | None = option(None, "The scaling that descent and penalties see.")
    class_weight: str | Mapping[Any, float] | None = option(None, "balanced, or pairs such as yes=5,no=1.", "WEIGHTS")
    increasing: Sequence[str] = option((), "The prediction never falls as these columns rise.", "COLUMNS", tidy=names)
    decreasing: Sequence[str] = option((), "It never rises as these do.", "COLUMNS", tidy=names)
    interactions: bool = option(True, "Products of columns, so that each has one effect.")
    max_terms: int | None = option(
        None, "At most so many terms have a weight, columns and levels included.", "N", COUNT
    )
    improve: bool = option(True, "Step 5, the search for a better model.")
    self_train: bool = option(False, "Let a classifier learn from rows with no label too.")


class SolverOptions(Options, heading="The solver"):
    _: KW_ONLY
    solver: Literal["auto", "exact", "batch", "minibatch", "sgd"] | GradientDescent = option(
        "auto", "auto, exact, batch, minibatch or sgd.", "NAME"
    )
    learning_rate: float | Literal["auto"] | None = option(
        None, "auto, or a number for the textbook's rule, unscaled.", "RATE", RATE
    )
    batch_size: int | None = option(None, "Rows in each step of descent.", "N", COUNT)
    epochs: int | None = option(None, "The most passes of descent over the rows.", "N", COUNT)


class RetestOptions(Options, heading="Testing"):
    _: KW_ONLY
    test: Any = option(None, "Test on this table, and train on every row.", "TABLE")
    refit: bool | None = option(None, "After testing, learn the saved model from every row: the default for a series.")


class TableArgument(Options):
    table: Any


class FitOptions(
    FormatOptions, SolverOptions, TrainOptions, RetestOptions, CleanOptions, TableArgument, heading="Output"
):
    _: KW_ONLY
    out: PathLike | None = option(None, "Save the model here.", "MODEL")
    report: PathLike | None = option(None, "Write an HTML report here.", "PAGE")

    def _check(self) -> None:
        super()._check()
        given, model = self.given(), self.named_model
        for name in given:
            takers = [each for each, known in MODELS.items() if name in known.options]
            if takers and model not in takers:
                raise InputError(f"{spelt(name)} is for {' or '.join([spelt('model', takers[0]), *takers[1:]])}.")
        if self.alpha and model == "linear":
            raise InputError(
                f"{spelt('model', model)} has no penalty for {spelt('alpha')} to set. Use ridge, lasso or elasticnet."
            )
        if self.solver == "exact" and (descent := self.descent_settings):
            raise InputError(f"{spelt(next(iter(descent)))} is for gradient descent, but {spelt('solver')} is exact.")
        if self.solver == "batch" and self.batch_size is not None:
            batch = spelt("solver", "batch")
            raise InputError(f"{batch} takes every row in each step. For {spelt('batch_size')}, use minibatch.")
        self._check_constraints(given)
        if self.test is not None and self.test_size:
            raise InputError(f"Pass {spelt('test')} or {spelt('test_size')}, not both.")
        if model and self._asked_task not in (None, task := MODELS[model].task):
            raise InputError(
                f"{spelt('model', model)} is for {task}, but the other options ask for {self._asked_task}."
            )

    def _check_constraints(self, given: Mapping[str, Any]) -> None:
        for name in (name for name in ("increasing", "decreasing", "interactions", "max_terms") if name in given):
            wish = spelt(name, False) if name == "interactions" else spelt(name)
            if (self.degree or 1) > 1 and name != "max_terms":
                raise InputError(f"{wish} cannot hold for a polynomial. Leave out {spelt('degree')}.")
            if name == "interactions":
                continue
            if self.model and MODELS[self.model].solver != "auto":
                raise InputError(f"{wish} cannot hold for {spelt('model', self.model)}, which its own rule defines.")
            if self.fixed_rate or self.solver == "exact":
                solver = spelt("solver", "exact") if self.solver == "exact" else "a number as the learning rate"
                raise InputError(f"{wish} cannot hold under {solver}, which knows no bounds on the weights.")

    @property
    def named_model(self) -> str | None:
        """The model that is named, or that an option of its own implies."""
        return self.model or next((name for name, known in MODELS.items() if self._implies(known)), None)

    def _implies(self, model: NamedModel) -> bool:
        return any(name != "l1_ratio" and getattr(self, name) is not None for name in model.options)

    @property
    def _asked_task(self) -> str | None:
        for_classes = self.given().keys() & {"classes", "positive", "class_weight", "self_train"}
        return self.task or ("classification" if for_classes else None)

    @property
    def settled_task(self) -> Any:
        """The task, if the options settle it."""
        return MODELS[self.named_model].task if self.named_model else self._asked_task

    @property
    def descent_settings(self) -> dict[str, Any]:
        return {name: own for name, own in self.given().items() if name in ("learning_rate", "batch_size", "epochs")}

    @property
    def improves(self) -> bool:
        """Whether step 5 runs."""
        return self.improve and not self.fixed_rate

    @property
    def fixed_rate(self) -> bool:
        """Whether the learning rate is a number, which asks for the textbook's rule and nothing else."""
        return (self.learning_rate or getattr(self.solver, "learning_rate", "auto")) != "auto"


class KeepOptions(FormatOptions, heading="Output"):
    _: KW_ONLY
    keep: Sequence[str] = option((), "Carry these columns into the CSV, with commas.", "COLUMNS", tidy=names)


class PredictOptions(KeepOptions, heading="Output"):
    _: KW_ONLY
    threshold: float | None = option(None, "The probability from which a row is positive.", "SHARE", SHARE)
    interval: float | None = option(
        None, "Add lower and upper bounds that hold the label with this chance: 0.95 by default.", "[LEVEL]", _LEVEL
    )
    explain: bool = option(False, "Add a base and each column's share, which add up to the prediction.")


def outputs(option: str, value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


class ExploreOptions(KeepOptions, ColumnOptions, TableArgument, heading="Output"):
    _: KW_ONLY
    out: Any = option(
        (),
        "A .json name gets the model, any other the rows' CSV (- is standard output). Repeatable.",
        "FILE",
        tidy=outputs,
    )
    report: PathLike | None = option(None, "Write an HTML report here.", "PAGE")


class SpaceOptions(ExploreOptions, heading="The model"):
    _: KW_ONLY
    scale: Scale = option("standard", "How numbers are scaled: standard by default.")
    seed: int = option(0, "Seeds every random choice: 0 by default.", "N", SEED)


class ClusterOptions(SpaceOptions, heading="The model"):
    clusters: int | None = option(None, "How many. By default, the number that stand apart best.", "K", COUNT)


def _components(option: str, value: Any) -> Any:
    if isinstance(value, str):
        share = spelt(option, 0.9)
        raise InputError(f"{spelt(option)} is {value!r}: neither a number of components nor a share, such as {share}.")
    return value


class ReduceOptions(SpaceOptions, heading="The model"):
    components: int | float | None = option(
        None, "How many, or the share of the variance: 95% by default.", "K", tidy=_components
    )


class SampleOptions(FormatOptions, heading="On your own table"):
    _: KW_ONLY
    table: Any = option(None, "Take the lessons' rows, 12 to 100 of them, from this table.", "TABLE")
    label: str | int | None = option(None, "Its column to predict: numbers, or two classes.", "COLUMN", tidy=_name)
    feature: Sequence[str] = option((), "Its one or two columns of numbers to predict from.", "COLUMN", tidy=names)
    classes: Sequence[str] = option((), "Which two classes, of a label that has more.", "A,B", tidy=names)

    def _check(self) -> None:
        given = self.given()
        if given and (absent := [spelt(name, ...) for name in ("table", "label", "feature") if name not in given]):
            raise InputError(f"Lessons on your own table need {' and '.join(absent)} too.")
