import numpy as np
import polars as pl
import pytest

from steepest.cli import main

FEATURE, LABEL = "</script><b>&lt;$x$", "<img src=a onerror=b()>"


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lessons")
    assert main(["learn", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def own_site(tmp_path_factory):
    """From a table beside it, whose names are markup, and whose feature lies far from zero and has gaps."""
    folder, random = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    year = random.integers(1950, 2020, 500)
    price = 900.0 * (year - 1900) * random.lognormal(0, 0.3, 500)
    pl.DataFrame({FEATURE: [None, *year[1:].tolist()], LABEL: price.round()}).write_csv(folder / "it's.csv")
    arguments = ["--table", str(folder / "it's.csv"), "--label", LABEL, "--feature", FEATURE, "--out", str(folder)]
    assert main(["learn", *arguments]) == 0
    return folder
