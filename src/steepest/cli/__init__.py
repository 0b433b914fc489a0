"""The steepest command."""
