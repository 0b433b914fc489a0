"""Step 2, clean: from a table to blocks, by rules that are learned from the training rows and saved."""

from steepest.options.commands import CleanOptions
from steepest.workflow.cleaning.apply import followed_by, read_new
from steepest.workflow.cleaning.cleaning import Cleaned, Cleaning, Part, Rows
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.prepare import Prepared, prepare

__all__ = ["CleanOptions", "Prepared", "prepare"]  # for users; the other names are for the steps that follow
