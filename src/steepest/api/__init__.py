"""The five-step workflow in Python: `fit`, `load`, and the model that they return."""

from steepest.api.fitting import fit
from steepest.api.loading import load
from steepest.api.model import Model

__all__ = ["Model", "fit", "load"]
