"""The methods that minimise an objective, a module for each."""

from steepest.solvers.coordinate import Quadratic
from steepest.solvers.optimum import on_used_columns
from steepest.solvers.preconditioner import inverted
from steepest.solvers.result import STEP_LIMIT, TINY, History, Imbalance, Outcome, Solution, Status, Tolerance
from steepest.solvers.sgd.adaptive import AdaptiveDescent, AdaptiveRule
from steepest.solvers.sgd.diagnosis import Diagnosis
from steepest.solvers.sgd.epochs import PATH_LIMIT, at_automatic_rate, at_fixed_rate, perceptron_settings
from steepest.solvers.sgd.plain import PlainDescent, PlainRule

__all__ = [
    "AdaptiveDescent", "AdaptiveRule", "Diagnosis", "History", "Imbalance", "Outcome", "PATH_LIMIT", "PlainDescent",
    "PlainRule", "Quadratic", "STEP_LIMIT", "Solution", "Status", "TINY", "Tolerance", "at_automatic_rate",
    "at_fixed_rate", "inverted", "on_used_columns", "perceptron_settings",
]  # fmt: skip
