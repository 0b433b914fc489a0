"""The rows of the tutorial and the lessons, and a sample of any table to put in their place.

Each function returns `X` and `y`: NumPy arrays, or with `as_frame=True` a Polars frame and series, which have names.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from steepest.errors import InputError
from steepest.native import Array
from steepest.options.commands import SampleOptions
from steepest.options.declaration import switch
from steepest.tables import shipped
from steepest.workflow.sample import draw

__all__ = ["flats", "flowers", "sample", "wave"]


def _given(columns: Mapping[str, Array], as_frame: bool) -> tuple[Any, Any]:
    """The label is the last column."""
    *features, label = columns
    if switch("as_frame", as_frame):
        return pl.DataFrame({name: columns[name] for name in features}), pl.Series(label, columns[label])
    return np.column_stack([columns[name] for name in features]), columns[label]


def flats(*, as_frame: bool = False) -> tuple[Any, Any]:
    """Sixty made-up flats, whose rent is 300 plus 9 times their area, plus noise.

    Parameters
    ----------
    as_frame : bool, default False
        Whether to return a Polars frame and series.

    Returns
    -------
    X, y
        The areas, as one column, and the rents.

    Examples
    --------
    >>> X, y = steepest.examples.flats()
    >>> steepest.LinearRegression().fit(X, y).coef_.round()
    array([9.])
    """
    random = np.random.default_rng(0)
    area = random.uniform(20, 120, 60).round()
    return _given({"area": area, "rent": (300 + 9 * area + random.normal(0, 60, 60)).round()}, as_frame)


def flowers(species: Sequence[str] = ("setosa", "versicolor"), *, as_frame: bool = False) -> tuple[Any, Any]:
    """Fifty irises of each species, which Edgar Anderson measured and R. A. Fisher published in 1936.

    Parameters
    ----------
    species : sequence of str, default ("setosa", "versicolor")
        Any of those two and "virginica". A line separates setosa from the others, which overlap.
    as_frame : bool, default False
        Whether to return a Polars frame and series.

    Returns
    -------
    X, y
        The lengths of the sepals and of the petals, in centimetres, and the species.

    Examples
    --------
    >>> X, y = steepest.examples.flowers()
    >>> X[0], str(y[0])
    (array([5.1, 1.4]), 'setosa')
    """
    rows, wanted = np.array(shipped.iris()[1:]), [species] if isinstance(species, str) else list(species)
    if not wanted or not set(wanted) <= set(rows[:, -1]):
        raise InputError(f"species must be among setosa, versicolor and virginica, not {species!r}.")
    rows = rows[np.isin(rows[:, -1], wanted)]
    lengths = {"sepal length": rows[:, 0].astype(float), "petal length": rows[:, 2].astype(float)}
    return _given(lengths | {"species": rows[:, -1]}, as_frame)


def wave(*, as_frame: bool = False) -> tuple[Any, Any]:
    """Thirty made-up points around one period of a sine wave, which no straight line fits.

    Parameters
    ----------
    as_frame : bool, default False
        Whether to return a Polars frame and series.

    Returns
    -------
    X, y
        One column from 0 to 3, and `sin(2x)` plus noise.

    Examples
    --------
    >>> X, y = steepest.examples.wave()
    >>> steepest.LinearRegression(degree=4).fit(X, y).score(X, y) > 0.8
    True
    """
    x = np.linspace(0, 3, 30)
    return _given({"x": x, "y": np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.25, 30)}, as_frame)


def sample(table: Any, label: Any, feature: Any, *, as_frame: bool = False, **options: Any) -> tuple[Any, Any]:
    """The rows of a table that `steepest learn --table` uses: up to 100 without a gap, from all over it, shuffled.

    Parameters
    ----------
    table : path, glob, list of paths, or frame
        Anything that `steepest.fit` reads.
    label : str or int
        A column of numbers, or of two classes. The rarer class gets a fifth of the sample, if it has so many rows.
    feature : str, int or list
        One or two columns of numbers.
    as_frame : bool, default False
        Whether to return a Polars frame and series.
    **options
        `classes`, and the options for reading, as for `steepest.fit`.

    Returns
    -------
    X, y
        Classes are coded 0 and 1.

    Raises
    ------
    InputError
        For a column that cannot be used, which it names.

    Examples
    --------
    >>> houses = {"size": range(5000), "price": [3 * size for size in range(5000)]}
    >>> X, y = steepest.examples.sample(houses, label="price", feature="size")
    >>> X.shape, bool((y == 3 * X[:, 0]).all())
    ((100, 1), True)
    """
    return _given(draw(SampleOptions(table=table, label=label, feature=feature, **options)).columns, as_frame)
