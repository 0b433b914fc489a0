"""Step 4, test: metrics with their intervals, the verdict, and prediction intervals."""

from steepest.workflow.testing.conformal import ConformalInterval
from steepest.workflow.testing.forecast import Forecast
from steepest.workflow.testing.metrics import Baseline, ClassBaseline, Scores
from steepest.workflow.testing.scoring import Assessment
from steepest.workflow.testing.verdict import Verdict, against_baseline, judge
