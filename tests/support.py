"""What many test files share."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(name):
    """The path of a real data file. They are not ours to ship, so a clone without them skips the test."""
    path = SHARED_DATA / name
    if not path.exists():
        if os.environ.get("CI") and SHARED_DATA.exists():
            pytest.fail(f"{name} is missing from ../shared/data")
        pytest.skip(f"needs ../shared/data/{name}")
    return path
