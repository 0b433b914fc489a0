"""Linear models: their specification, training, penalty search, online learning and inference."""

from steepest.linear.contrasts import against_commonest
from steepest.linear.distributions import critical_value
from steepest.linear.inference import COLUMNS, Scatter, Summary, prediction_interval, summarise, why_no_inference
from steepest.linear.model import LinearModel
from steepest.linear.online import OnlineLearner, untrained
from steepest.linear.search import FOLD_DEPENDENT, NormalEquation, PenaltySearch, validation_loss
from steepest.linear.sentences import diagnosis, reason, recorded
from steepest.linear.setup import Setup
from steepest.linear.spec import ModelSpec
from steepest.linear.training import train

__all__ = [
    "COLUMNS", "FOLD_DEPENDENT", "LinearModel", "ModelSpec", "NormalEquation", "OnlineLearner", "PenaltySearch",
    "Scatter", "Setup", "Summary", "against_commonest", "critical_value", "diagnosis", "prediction_interval", "reason",
    "recorded", "summarise", "train", "untrained", "validation_loss", "why_no_inference",
]  # fmt: skip
