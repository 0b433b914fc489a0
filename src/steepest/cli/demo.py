"""`steepest demo`: a few real tables, taken through the five steps in a new folder."""

import os
import warnings
from itertools import count
from pathlib import Path
from typing import Any

from steepest import api
from steepest.api.session import TableWarning
from steepest.cli import terminal, text
from steepest.errors import InputError
from steepest.files import replacing
from steepest.tables import shipped

# The name of each model, its table, and its options. The first is printed in full.
_RUNS: list[tuple[str, str, dict[str, Any]]] = [
    ("diabetes", "diabetes", {"label": "progression"}),
    ("breast_cancer", "breast_cancer", {"label": "diagnosis"}),
    ("iris", "iris", {"label": "species"}),
    ("iris_adaline", "iris", {"label": "species", "classes": "setosa,versicolor", "model": "adaline"}),
]


def run() -> None:
    tables = {"iris": shipped.iris(), "diabetes": shipped.diabetes(), "breast_cancer": shipped.breast_cancer()}
    folder = _new_folder()
    for name, rows in tables.items():
        _write(folder / f"{name}.csv", "".join(",".join(row) + "\n" for row in rows))
    _write(folder / "SOURCES.txt", shipped.CREDITS)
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


def _write(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
