"""The methods that minimise an objective, a module for each."""

from steepest.solvers.optimum import on_used_columns
from steepest.solvers.preconditioner import hessian, inverted
from steepest.solvers.quadratic import Quadratic
from steepest.solvers.result import (
    EXACT_FIT,
    HUGE,
    LEAST_SCALE,
    STEP_LIMIT,
    TINY,
    History,
    Imbalance,
    Outcome,
    Solution,
    Status,
    Tolerance,
)
from steepest.solvers.sgd.adaptive import AdaptiveDescent, AdaptiveRule
from steepest.solvers.sgd.diagnosis import Diagnosis
from steepest.solvers.sgd.epochs import PATH_LIMIT, at_automatic_rate, at_fixed_rate, perceptron_settings
from steepest.solvers.sgd.plain import PlainDescent, PlainRule
from steepest.solvers.sgd.steps import DescentStep, plain_steps
