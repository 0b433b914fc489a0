"""scikit-learn's `random_state` parameter."""

from typing import Any

import numpy as np

from steepest.models.recipe import require


def seed_of(random_state: Any) -> int:
    """With no `random_state`, runs repeat."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    require("random_state", random_state or 0, "a whole number from 0 to 2**32 - 1", 0, 2**32 - 1, whole=True)
    return int(random_state or 0)
