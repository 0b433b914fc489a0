"""The five-step workflow in Python: `fit`, `load`, and the model that they return."""

from steepest.api.fitting import fit, load
from steepest.api.model import Model
