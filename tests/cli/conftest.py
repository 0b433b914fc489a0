import csv
import io
import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from steepest.cli import main


def _not_json(word):
    raise AssertionError(f"{word} is not JSON")


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=_not_json)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def text(self):
        """Standard output, whatever its line breaks and alignment."""
        return " ".join(self.out.split())


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder. Strings are split at spaces, and paths are not."""
    monkeypatch.chdir(tmp_path)

    def run(*parts, status=0):
        words = [word for part in parts for word in (part.split(" ") if isinstance(part, str) else [str(part)])]
        ran = Ran(main(words), *capsys.readouterr())
        assert ran.status == status, ran.err
        return ran

    return run


@pytest.fixture
def houses(tmp_path):
    """houses.csv, in which price is 50 + 3 size - 2 age, plus 20 in the north, plus noise."""
    random = np.random.default_rng(0)
    size, age = random.uniform(30, 200, 300).round(1), random.integers(0, 80, 300)
    town = random.choice(["north", "south", "west"], 300)
    price = (50 + 3 * size - 2 * age + 20 * (town == "north") + random.normal(0, 5, 300)).round(2)
    sold = np.where(size / 30 - age / 12 + random.logistic(size=300) > 1, "yes", "no")
    frame = pl.DataFrame({"id": range(300), "size": size, "age": age, "town": town, "price": price, "sold": sold})
    frame.write_csv(tmp_path / "houses.csv")
    return frame
