"""Linear models: their specification, training, penalty search, online learning and inference."""

from steepest.linear.distributions import critical_value, evenly_weighted, independent_blocks, serial_inflation
from steepest.linear.inference import (
    COLUMNS,
    Scatter,
    Summary,
    against_commonest,
    as_trained,
    prediction_interval,
    rank,
    summarise,
    why_no_inference,
)
from steepest.linear.model import LinearModel
from steepest.linear.online import OnlineLearner, untrained
from steepest.linear.search import (
    FOLD_DEPENDENT,
    LeaveOneOut,
    NormalEquation,
    PenaltySearch,
    along_path,
    strongest_alpha,
    validation_loss,
)
from steepest.linear.sentences import diagnosis, reason, recorded
from steepest.linear.spec import ModelSpec
from steepest.linear.targets import train_each
from steepest.linear.training import CROSSOVER, Setup, as_signs, first_steps, summarised, train
from steepest.linear.update import can_resume, in_fixed_order, resumed, with_earlier_rows
