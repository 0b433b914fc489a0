"""The rows that the lessons use, and running the Python that they show.

A lesson's numbers come from running the very lines that it prints, so the two cannot disagree. Only the first lines,
which load the rows, may hold a user's text, and those are shown but never run.
"""

import os
import textwrap
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from typing import Any, NamedTuple, Self

import numpy as np

import steepest
from steepest import examples
from steepest.data import Block
from steepest.native import Array
from steepest.options.commands import SampleOptions
from steepest.report.page import short
from steepest.text import called, counted
from steepest.workflow.sample import draw

_OPENING = "import numpy as np\nimport steepest\n\n"
_FOR_CURVES = 30  # rows: few enough for a polynomial to overfit
_FAR = 3  # standard deviations from zero, past which a column is given a nearer origin
SCALINGS = {"none": "", "min-max": "MinMaxScaler", "z-scores": "StandardScaler"}


@dataclass(frozen=True)
class Script:
    """Some Python that has been run."""

    code: str  # all of it, from the imports on
    printed: str
    variables: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.variables[name]


@dataclass(frozen=True, eq=False)
class Examples:
    """`X` and `y`, with the Python that gives them."""

    code: str
    X: Array
    y: Array
    features: tuple[str, ...]
    label: str
    classes: tuple[str, ...] = ()  # that `y` has as 0 and 1
    second_axis: Array | None = None  # where there is one feature, what else spreads the rows over a plane

    @property
    def x(self) -> Array:
        return self.X[:, 0]

    @property
    def block(self) -> Block:
        return Block(len(self.y), self.X, labels=self.y.astype(np.float64))

    def run(self, code: str) -> Script:
        """These lines, after the ones that give the rows."""
        code, printed = textwrap.dedent(code).strip("\n"), StringIO()
        variables = {"np": np, "steepest": steepest, "print": partial(print, file=printed)}
        exec(code, variables := variables | {"X": self.X.copy(), "y": self.y.copy()})
        return Script(f"{self.code}\n{code}", printed.getvalue(), variables)

    def then(self, code: str, **changes: Any) -> Self:
        """The rows that these lines leave."""
        script = self.run(code)
        return replace(self, code=script.code, X=script["X"], y=script["y"], **changes)

    def first(self, count: int) -> Self:
        return self.then(f"X, y = X[:{count}], y[:{count}]") if count < len(self.y) else self

    def scaled(self, scaling: str) -> Self:
        """By one of the `SCALINGS`."""
        if not (scaler := SCALINGS[scaling]):
            return self
        names = tuple(f"{name} ({scaling})" for name in self.features)
        return self.then(f"X = steepest.{scaler}().fit_transform(X)", features=names)

    def near_zero(self) -> Self:
        """Of one feature. If it lies far out, as years do, the intercept would be far from every label."""
        if abs(self.x.mean()) < _FAR * self.x.std():
            return self
        origin = float(np.round(self.x.mean(), -int(np.floor(np.log10(self.x.std())))))
        return self.then(f"X = X - {origin!r}", features=(f"{self.features[0]} − {origin:.15g}",))

    def as_classes(self) -> Self:
        """A label of numbers is cut in two."""
        if self.classes:
            return self
        cut = even_cut(self.y[: len(self.y) * 3 // 4])
        return self.then(f"y = 1 * (y > {cut!r})", classes=(f"{self.label} ≤ {cut:g}", f"{self.label} > {cut:g}"))


def even_cut(values: Array) -> float:
    """The value that has nearest to half of them above it, and at least one."""
    found, counts = np.unique(values, return_counts=True)
    return float(found[np.abs(np.cumsum(counts)[:-1] - len(values) / 2).argmin()])


class Material(NamedTuple):
    source: str  # a sentence on where the rows are from
    line: Examples  # one feature, and a number to predict
    curve: Examples  # the same, for polynomials
    classes: dict[str, Examples]  # two of them, by how they lie
    cloud: Examples  # two columns, whose label is not used


NO_ROWS = Examples(_OPENING[:-1], np.zeros((0, 1)), np.zeros(0), (), "")


def _loaded(function: str, *arguments: Any) -> Examples:
    X, y = getattr(examples, function)(*arguments, as_frame=True)
    code = f"{_OPENING}X, y = steepest.examples.{function}({', '.join(map(repr, arguments))})"
    return Examples(code, np.ascontiguousarray(X.to_numpy()), y.to_numpy(), tuple(X.columns), y.name)


def _flowers(*species: str) -> Examples:
    return _loaded("flowers", species).then(f"y = 1 * (y == {species[1]!r})", classes=species)


def usual() -> Material:
    source = "The flats and the wave are made up. The irises are Edgar Anderson's, as R. A. Fisher published them."
    classes = {"separate": _flowers("setosa", "versicolor"), "overlap": _flowers("versicolor", "virginica")}
    cloud = _loaded("flowers", ("setosa", "versicolor", "virginica"))
    return Material(source, _loaded("flats"), _loaded("wave"), classes, cloud)


def own(options: SampleOptions) -> Material:
    sample = draw(options)
    *features, label = (short(called(name), 28) for name in sample.columns)
    *columns, y = sample.columns.values()
    classes = tuple(short(name, 28) for name in sample.classes)
    rows = Examples(_OPENING + _call(options), np.column_stack(columns), y, tuple(features), label, classes)
    line = rows.then("X = X[:, :1]", features=rows.features[:1]) if features[1:] else rows
    line = replace(line, label=f"{label} (1 is {classes[1]})") if classes not in ((), ("0", "1")) else line
    plane = rows if features[1:] else replace(rows, second_axis=y)
    cut = even_cut(rows.x)
    names = f"low {features[0]}", f"high {features[0]}"
    apart = plane.then(f"y = 1 * (X[:, 0] > {cut!r})\nX[:, 0] += y * X[:, 0].std() / 2  # leaves a gap", classes=names)
    both = {"pulled apart": apart, "yours": plane.as_classes()}
    cloud = rows if features[1:] else rows.then("X = np.c_[X, y]", features=(*features, label))
    source = f"These pages hold a sample of {counted(len(y), 'row')} from {short(os.path.basename(sample.table))}."
    return Material(source, line, line.first(_FOR_CURVES), both, cloud)


def _call(options: SampleOptions) -> str:
    """The line that draws the sample. A page may be handed on, so it names a file without its folders."""
    given = options.given()
    table, alone = given.pop("table"), {name: own[0] for name, own in given.items() if _is_one(own)}
    paths = table if isinstance(table, list | tuple) else [table]
    names = [os.path.basename(os.path.normpath(path)) for path in paths if isinstance(path, str | os.PathLike)]
    first = repr(names if names[1:] else names[0]) if names else "table"
    keywords = (f"{name}={value!r}" for name, value in (given | alone).items() if name != "scheduler")
    return f"X, y = steepest.examples.sample({first}, {', '.join(keywords)})"


def _is_one(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 1


def chosen(options: SampleOptions) -> Material:
    return usual() if options.table is None else own(options)
