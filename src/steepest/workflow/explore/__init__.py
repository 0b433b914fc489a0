"""Tables with no label: clean, scale, then cluster or reduce."""

from steepest.workflow.explore.clustering import Clustering
from steepest.workflow.explore.reduction import Reduction
from steepest.workflow.explore.space import Projection, Space
