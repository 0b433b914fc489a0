"""Linear models that are right by default and fast."""
