"""fit, load, and the models that they return."""
