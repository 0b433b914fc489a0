"""Step 2, clean: from a table to blocks, by rules that are learned from the training rows and saved.

options = CleanOptions(label="price")
prepared = prepare(read_table("houses.csv", options.for_reading(ReadOptions())), options)
prepared.train, prepared.test          # sources of blocks
new = prepared.cleaning.read("more.csv", keep=["id"])
for part in new.parts: ...             # part.block and part.kept, in row order
"""

from steepest.workflow.cleaning.cleaning import Cleaning
from steepest.workflow.cleaning.features import ColumnReport, Feature, Levels
from steepest.workflow.cleaning.label import Label
from steepest.workflow.cleaning.options import CleanOptions
from steepest.workflow.cleaning.prepare import Prepared, prepare
from steepest.workflow.cleaning.rows import Checks, Cleaned, Part, Rows

__all__ = [
    "Checks", "CleanOptions", "Cleaned", "Cleaning", "ColumnReport", "Feature", "Label", "Levels", "Part",
    "Prepared", "Rows", "prepare",
]  # fmt: skip
