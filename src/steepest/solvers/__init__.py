"""The iteration loop and the steps that it drives."""
