"""What a user may say about training, and the recipe that follows from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from steepest.errors import InputError
from steepest.models.recipe import MODELS, Recipe, Scale, require
from steepest.solvers.descent import NAMED_BATCHES, GradientDescent
from steepest.workflow.cleaning import Cleaning

CLASSIFIERS = ("logistic", "perceptron", "adaline")
_SEARCHED = ("ridge", "lasso", "elasticnet")
# Where a search for the penalty starts, or for the others what they have without one.
_USUAL_ALPHA = {"ridge": 1.0, "lasso": 1e-3, "elasticnet": 1e-3, "logistic": 1.0, "huber": 1e-4}


@dataclass(frozen=True)
class TrainOptions:
    """Each is the command's option of that name. None leaves the choice to Steepest."""

    model: str | None = None
    alpha: float | None = None
    l1_ratio: float | None = None
    quantile: float | None = None
    degree: int | None = None
    scale: Scale | None = None
    solver: str | GradientDescent = "auto"
    learning_rate: float | Literal["auto"] | None = None
    batch_size: int | None = None
    epochs: int | None = None
    class_weight: str | Mapping[Any, float] | None = None
    improve: bool = True
    refit: bool = False
    self_train: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        _choice("--model", self.model, tuple(MODELS))
        _choice("--scale", self.scale, ("standard", "minmax", "none"))
        if not isinstance(self.solver, GradientDescent):
            _choice("--solver", self.solver, ("auto", "exact", *NAMED_BATCHES))
        self._check_numbers()
        self._check_pairs()

    def _check_numbers(self) -> None:
        require("--seed", self.seed, "a whole number from 0 to 4294967295", 0, 2**32 - 1, whole=True)
        for name in ("degree", "batch_size", "epochs"):
            if (value := getattr(self, name)) is not None:
                require(flag(name), value, "a whole number of at least 1", 1, whole=True)
        if self.learning_rate not in (None, "auto"):
            require("--learning-rate", self.learning_rate, "a positive number or auto", 5e-324)
        if self.alpha is not None:
            require("--alpha", self.alpha, "zero or a positive number", 0)
        if self.l1_ratio is not None:
            require("--l1-ratio", self.l1_ratio, "from 0 to 1", 0, 1)
        if self.quantile is not None:
            require("--quantile", self.quantile, "between 0 and 1, exclusive", 1e-300, 1 - 1e-16)

    def _check_pairs(self) -> None:
        if self.alpha and self.model == "linear":
            raise InputError("--model linear has no penalty for --alpha to set. Use ridge, lasso or elasticnet.")
        if self.quantile is not None and self.model not in (None, "quantile"):
            raise InputError(f"--quantile is for --model quantile, not {self.model}.")
        if self.l1_ratio is not None and self.model not in ("elasticnet", "logistic"):
            raise InputError("--l1-ratio is for --model elasticnet or logistic.")
        if self.solver == "exact" and self._descent_settings:
            option = flag(next(iter(self._descent_settings)))
            raise InputError(f"{option} is for gradient descent, but --solver is exact.")
        if self.solver == "batch" and self.batch_size is not None:
            raise InputError("--solver batch takes every row in each step. For --batch-size, use minibatch.")

    @property
    def _descent_settings(self) -> dict[str, Any]:
        names = ("learning_rate", "batch_size", "epochs")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def by_hand(self) -> bool:
        """Whether the learning rate is a number, which asks for the textbook's rule and nothing else."""
        if self.learning_rate is None:
            return isinstance(self.solver, GradientDescent) and self.solver.by_hand
        return self.learning_rate != "auto"

    @property
    def improves(self) -> bool:
        return self.improve and not self.by_hand

    def task(self, asked: str | None) -> str | None:
        """The task that --task or the model's name settles, if either does."""
        model = self.model or ("quantile" if self.quantile is not None else None)
        if model is None:
            return asked
        task = "classification" if model in CLASSIFIERS else "regression"
        if asked not in (None, task):
            raise InputError(f"--model {model} is for {task}, but the other options ask for {asked}.")
        return task

    def recipe(self, cleaning: Cleaning, rows: int) -> tuple[Recipe, bool]:
        """The recipe for these training rows, and whether cross-validation should choose its penalty."""
        assert cleaning.label
        classes = len(cleaning.label.classes)
        # Without a penalty, such a model can fit every training row and tell nothing about new ones.
        too_free = any(rule.kind == "text" for rule in cleaning.used) or len(cleaning.feature_names) >= rows
        too_free = too_free and not self.by_hand
        model = self.model or self._default_model(classes, too_free)
        recipe = Recipe.named(
            model,
            _USUAL_ALPHA.get(model) if self.alpha is None else self.alpha,
            self.l1_ratio,
            self.quantile or 0.5,
            classes,
            scale=self.scale or ("none" if self.by_hand else "standard"),
            degree=self.degree or 1,
            solver=self.solver,
            seed=self.seed,
        )
        if self._descent_settings:
            solver = "batch" if self.batch_size is None else "minibatch"
            descent = recipe.descent or replace(recipe, solver=solver).descent
            assert descent
            # Someone who sets both the rate and the epochs expects to get every one of them.
            tol = None if self.by_hand and self.epochs and isinstance(self.solver, str) else descent.tol
            recipe = replace(recipe, solver=replace(descent, tol=tol, **self._descent_settings))
        return recipe, self.alpha is None and (model in _SEARCHED or (too_free and model == "poisson"))

    def _default_model(self, classes: int, too_free: bool) -> str:
        if classes:
            return "logistic"
        if self.quantile is not None:
            return "quantile"
        return "ridge" if self.alpha or (too_free and self.alpha is None) else "linear"


def flag(name: str) -> str:
    """A keyword's spelling on the command line."""
    return "--" + name.replace("_", "-")


def _choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option} takes {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}.")
