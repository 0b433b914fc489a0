"""Steepest against its peers: `python -m benchmarks [PATTERN ...]`."""
