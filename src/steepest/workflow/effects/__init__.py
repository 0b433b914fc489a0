"""What a model says: which columns matter, and how each moves the prediction.

They are measured in training, since the rows are gone by the time that anyone asks.
"""

from steepest.workflow.effects.profiles import MOST_CLASSES, Sketch
