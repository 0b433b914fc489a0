"""`steepest demo`: a few real tables, taken through the five steps in a new folder."""

import gzip
import os
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from steepest import api
from steepest.api.session import TableWarning
from steepest.cli import terminal, text
from steepest.errors import InputError
from steepest.files import replacing

_IRIS = "sepal_length sepal_width petal_length petal_width species"
_DIABETES = "age sex bmi blood_pressure cholesterol ldl hdl cholesterol_ratio log_triglycerides glucose progression"
_NUCLEI = "radius texture perimeter area smoothness compactness concavity concave_points symmetry fractal_dimension"
_CREDITS = """\
These tables come with scikit-learn, whose documentation describes them.

iris.csv            R. A. Fisher (1936), from Edgar Anderson's measurements
diabetes.csv        B. Efron, T. Hastie, I. Johnstone and R. Tibshirani (2004)
breast_cancer.csv   W. H. Wolberg, W. N. Street and O. L. Mangasarian (1995)
"""
# The name of each model, its table, and its options. The first is printed in full.
_RUNS: list[tuple[str, str, dict[str, Any]]] = [
    ("diabetes", "diabetes", {"label": "progression"}),
    ("breast_cancer", "breast_cancer", {"label": "diagnosis"}),
    ("iris", "iris", {"label": "species"}),
    ("iris_adaline", "iris", {"label": "species", "classes": "setosa,versicolor", "model": "adaline"}),
]


def run() -> None:
    tables, folder = _tables(), _new_folder()
    for name, rows in tables.items():
        _write(folder / f"{name}.csv", "".join(",".join(row) + "\n" for row in rows))
    _write(folder / "SOURCES.txt", _CREDITS)
    with warnings.catch_warnings():
        # Petals do give an iris's species away, and here that is no fault.
        warnings.simplefilter("ignore", TableWarning)
        models = [
            api.fit(folder / f"{table}.csv", out=folder / f"{name}.json", report=folder / f"{name}.html", **options)
            for name, table, options in _RUNS
        ]
    lines = [*terminal.heading(f"$ {models[0].fitted.origin.command}"), *text.of_fit(models[0].fitted)]
    for model in models[1:]:
        lines += [*terminal.heading(f"$ {model.fitted.origin.command}"), *terminal.paragraph(model.verdict)]
    lines += terminal.heading(f"The tables, models and reports are in {folder}. To go on:")
    lines += [f"  open {folder / 'diabetes.html'} in a browser", f"  steepest show {folder / 'diabetes.json'}"]
    terminal.show([*lines, f"  steepest predict {folder / 'iris.json'} {folder / 'iris.csv'} --keep species"])


def _new_folder() -> Path:
    names = ("steepest-demo" + f"-{number}" * (number > 1) for number in count(1))
    try:
        (folder := Path(next(name for name in names if not os.path.lexists(name)))).mkdir()
    except OSError as error:
        raise InputError(f"Cannot make the folder {error.filename} here: {error.strerror}.") from error
    return folder


def _tables() -> dict[str, list[Sequence[str]]]:
    # Finding scikit-learn's files is instant, and importing it takes a second.
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise InputError("The demo takes its tables from scikit-learn, which is not installed.")
    data = Path(package.origin).parent / "datasets" / "data"
    patients, progressions = (
        gzip.decompress((data / f"diabetes_{part}.csv.gz").read_bytes()).decode().splitlines()
        for part in ("data_raw", "target")
    )
    diabetes = [[*row.split(), f"{float(label):g}"] for row, label in zip(patients, progressions, strict=True)]
    nuclei = [f"{name}_{kind}" for kind in ("mean", "error", "worst") for name in _NUCLEI.split()]
    return {
        "iris": [_IRIS.split(), *_classified(data / "iris.csv")],
        "diabetes": [_DIABETES.split(), *diabetes],
        "breast_cancer": [[*nuclei, "diagnosis"], *_classified(data / "breast_cancer.csv")],
    }


def _classified(path: Path) -> list[list[str]]:
    """The first line has the table's size and the names of the classes, which the rows give by number."""
    (_, _, *classes), *rows = (line.split(",") for line in path.read_text("utf-8").splitlines())
    return [[*row[:-1], classes[int(row[-1])]] for row in rows]


def _write(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
