"""The real tables that come with scikit-learn, as rows of text under a header."""

import gzip
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from steepest.errors import InputError

CREDITS = """\
These tables come with scikit-learn, whose documentation describes them.

iris.csv            R. A. Fisher (1936), from Edgar Anderson's measurements
diabetes.csv        B. Efron, T. Hastie, I. Johnstone and R. Tibshirani (2004)
breast_cancer.csv   W. H. Wolberg, W. N. Street and O. L. Mangasarian (1995)
"""
_IRIS = "sepal_length sepal_width petal_length petal_width species"
_DIABETES = "age sex bmi blood_pressure cholesterol ldl hdl cholesterol_ratio log_triglycerides glucose progression"
_NUCLEI = "radius texture perimeter area smoothness compactness concavity concave_points symmetry fractal_dimension"


def iris() -> list[Sequence[str]]:
    return [_IRIS.split(), *_classified("iris.csv")]


def diabetes() -> list[Sequence[str]]:
    patients, progressions = (
        gzip.decompress(_read(f"diabetes_{part}.csv.gz")).decode().splitlines() for part in ("data_raw", "target")
    )
    rows = [[*row.split(), f"{float(label):g}"] for row, label in zip(patients, progressions, strict=True)]
    return [_DIABETES.split(), *rows]


def breast_cancer() -> list[Sequence[str]]:
    nuclei = [f"{name}_{kind}" for kind in ("mean", "error", "worst") for name in _NUCLEI.split()]
    return [[*nuclei, "diagnosis"], *_classified("breast_cancer.csv")]


def _read(name: str) -> bytes:
    # Finding scikit-learn's files is instant, and importing it takes a second.
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise InputError("The example tables come with scikit-learn, which is not installed.")
    return (Path(package.origin).parent / "datasets" / "data" / name).read_bytes()


def _classified(name: str) -> list[list[str]]:
    """The first line has the table's size and the names of the classes, which the rows give by number."""
    (_, _, *classes), *rows = (line.split(",") for line in _read(name).decode().splitlines())
    return [[*row[:-1], classes[int(row[-1])]] for row in rows]
