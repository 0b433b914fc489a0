"""The `steepest` command. Nothing heavy is imported before a command runs."""

from steepest.cli.shell import main

__all__ = ["main"]
