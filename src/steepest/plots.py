"""Pictures that teach. Each function returns a Matplotlib Figure: show it in a notebook, or `savefig` it.

Those that train take `X` as an array or a frame of numbers, and descend by the textbook's rule on the mean
squared error. A `y` of two classes is coded 0 and 1, as Adaline does.
"""

import io
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import narwhals as nw
import numpy as np
from matplotlib.figure import Figure

from steepest.data import Block
from steepest.errors import InputError
from steepest.linear import LinearModel, ModelSpec
from steepest.native import Array
from steepest.options.declaration import SHARE, Limits
from steepest.report import pictures, runs
from steepest.report.charts import SIZE, history, styled
from steepest.report.colours import COLOURS, INK
from steepest.report.pictures import Panel
from steepest.tables.arrays import Columns
from steepest.workflow.explain import matrix
from steepest.workflow.fitted import Fitted

__all__ = ["decision_regions", "descent_variants", "learning_rates", "loss_curve", "loss_surface", "polynomial_degrees"]
_MOST_DEGREE = 30


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been set up."""
        self.savefig(stream := io.BytesIO(), format="png")
        return stream.getvalue()


def loss_curve(*models: Any) -> Figure:
    """The loss after each epoch of each fitted estimator or model, side by side. A perceptron's mistakes.

    Parameters
    ----------
    *models
        Fitted linear estimators, or models from `steepest.fit`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> steepest.plots.loss_curve(steepest.Adaline(learning_rate=0.1).fit(X, y)).savefig("loss.png")
    """
    if not models:
        raise InputError("loss_curve needs at least one fitted model.")
    panels = []
    for model in models:
        linear = _linear(model)
        descent = linear.spec.descent
        how = f"rate {descent.learning_rate:g}" if descent and descent.fixed_rate else linear.solver
        title = f"{linear.spec.model.capitalize()}, {how}: {linear.status.replace('_', ' ')}"
        panels.append(Panel(title, partial(history, model=linear)))
    return _figure(panels)


def learning_rates(X: Any, y: Any, rates: Sequence[float] | None = None, *, epochs: int = runs.EPOCHS) -> Figure:
    """The loss of batch descent at each of several rates, side by side.

    Parameters
    ----------
    X : array or frame of shape (rows, columns)
        Numbers. One column may be 1-D.
    y : array of shape (rows,)
        Numbers, or two classes.
    rates : sequence of float, optional
        By default one too low, the best, and one too high. The best is called about right only if the diagnosis agrees.
    epochs : int, default 30
        Of each descent.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, y = [0, 1, 2, 3, 4, 5], [1.1, 2.9, 5.2, 6.8, 9.0, 11.1]
    >>> len(steepest.plots.learning_rates(X, y, [0.001, 0.05]).axes)
    2
    """
    if rates is not None and not len(rates):
        raise InputError("rates must hold at least one learning rate.")
    lines = pictures.rates(ModelSpec(), _rows(X, y), epochs, rates)
    return _figure(
        [Panel(f"Rate {line.name}", partial(pictures.together, lines=[line], among=lines)) for line in lines]
    )


def descent_variants(
    X: Any, y: Any, learning_rate: float | None = None, *, batch_size: int | None = None, epochs: int = runs.EPOCHS
) -> Figure:
    """The loss of batch, mini-batch and stochastic descent at one rate, side by side.

    Parameters
    ----------
    X : array or frame of shape (rows, columns)
        Numbers. One column may be 1-D.
    y : array of shape (rows,)
        Numbers, or two classes.
    learning_rate : float, optional
        By default one at which all three are stable.
    batch_size : int, optional
        Of the mini-batches: a fifth of the rows by default, and at most 32.
    epochs : int, default 30
        Of each descent.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, y = [0, 1, 2, 3, 4, 5], [1.1, 2.9, 5.2, 6.8, 9.0, 11.1]
    >>> len(steepest.plots.descent_variants(X, y).axes)
    3
    """
    rate, lines = pictures.variants(ModelSpec(), _rows(X, y), epochs, learning_rate, batch_size)
    draw = partial(pictures.together, among=lines)
    return _figure([Panel(f"{line.name.capitalize()}, rate {rate:g}", partial(draw, lines=[line])) for line in lines])


def loss_surface(X: Any, y: Any, learning_rate: float | None = None, *, epochs: int = runs.EPOCHS) -> Figure:
    """The loss's contours and the path of batch descent, on the columns as given beside standardised ones.

    Parameters
    ----------
    X : array or frame of one or two columns
        One gives its slope and the intercept, and two give their slopes at the best intercept.
    y : array of shape (rows,)
        Numbers, or two classes.
    learning_rate : float, optional
        By default, each side gets one that is stable for it.
    epochs : int, default 30
        Of each descent.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, y = [0, 1, 2, 3, 4, 5], [1.1, 2.9, 5.2, 6.8, 9.0, 11.1]
    >>> len(steepest.plots.loss_surface(X, y).axes)
    2
    """
    x, names = _columns(X, (1, 2))
    return _figure(pictures.surfaces(x, _numbers(y, len(x)), names, epochs, learning_rate))


def decision_regions(model: Any, X: Any, y: Any) -> Figure:
    """The rows of two columns, over the class that a fitted classifier or pipeline gives each point.

    Parameters
    ----------
    model : classifier
        Fitted on these two columns.
    X : array or frame of shape (rows, 2)
        Numbers.
    y : array of shape (rows,)
        Their classes, 12 at most.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, y = [[0, 0], [1, 0], [2, 3], [3, 2]], ["a", "a", "b", "b"]
    >>> steepest.plots.decision_regions(steepest.Perceptron().fit(X, y), X, y).axes[0].get_title()
    'Decision regions'
    """
    x, names = _columns(X, (2,))
    frame, labels = nw.from_native(X, eager_only=True, pass_through=True), _labels(y, len(x))
    known = getattr(model, "classes", getattr(model, "classes_", None))
    if known is None:
        raise InputError("decision_regions needs a fitted classifier.")
    classes = list(dict.fromkeys([*np.asarray(known).tolist(), *labels.tolist()]))
    if len(classes) > len(COLOURS):
        raise InputError(f"One picture can tell {len(COLOURS)} classes apart, and there are {len(classes):,}.")

    def codes(values: Any) -> Array:
        return np.asarray(np.argmax([np.asarray(values, object) == each for each in classes], axis=0))

    def predict(points: Array) -> Array:
        if not isinstance(frame, nw.DataFrame):
            return codes(model.predict(points))
        columns = dict(zip(frame.columns, points.T, strict=True))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*outside the training range")  # as the margins are
            return codes(model.predict(nw.from_dict(columns, backend=frame.implementation).to_native()))

    shown = [str(each) for each in classes]
    draw = partial(pictures.regions, predict=predict, x=x, codes=codes(labels), names=names, classes=shown)
    return _figure([Panel("Decision regions", draw)], scale=1.3)


def polynomial_degrees(
    X: Any, y: Any, degrees: Sequence[int] = (1, 3, 9), *, test_size: float = runs.TEST_SIZE, random_state: int = 0
) -> Figure:
    """Polynomials in one column at each of `degrees`, beside training and test error up to the highest.

    Parameters
    ----------
    X : array or frame of one column
        Numbers.
    y : array of shape (rows,)
        Numbers.
    degrees : sequence of int, default (1, 3, 9)
        Each from 1 to 30.
    test_size : float, default 0.3
        The share of the rows that is held out.
    random_state : int, default 0
        Seeds which.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, y = [0, 1, 2, 3, 4, 5], [1.1, 2.9, 5.2, 6.8, 9.0, 11.1]
    >>> len(steepest.plots.polynomial_degrees(X, y, degrees=(1, 2)).axes)
    2
    """
    for degree in degrees if len(degrees) else [None]:
        Limits(f"a whole number from 1 to {_MOST_DEGREE}", 1, _MOST_DEGREE, whole=True).check("A degree", degree)
    SHARE.check("test_size", test_size)
    x, names = _columns(X, (1,))
    order = np.random.default_rng(random_state).permutation(len(x))
    fits = pictures.Polynomials(x[:, 0], _numbers(y, len(x)), max(degrees), test_size, order)
    draw = partial(fits.fits, degrees=degrees, names=(names[0], _name(y, "y")))
    return _figure([Panel("Fitted polynomials", draw), Panel("Error by degree", fits.errors)], scale=1.15)


def _figure(panels: Sequence[Panel], scale: float = 1.0) -> Figure:
    across = min(len(panels), 3)
    down = -(-len(panels) // across)
    figure = _Picture((scale * SIZE[0] * across, scale * (SIZE[1] + 0.25) * down), layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = styled(figure.add_subplot(down, across, place))
        panel.draw(axes)
        axes.set_title(panel.title, size=10, color=INK, weight="bold", parse_math=False)
    return figure


def _linear(model: Any) -> LinearModel:
    """That of an estimator, or of a model from `steepest.fit`."""
    if hasattr(type(model), "history_"):
        return cast(LinearModel, model._fitted().model)
    if isinstance(fitted := getattr(model, "fitted", None), Fitted):
        return fitted.linear
    raise InputError(f"A {type(model).__name__} has no history of losses. Pass a Steepest linear model.")


def _name(values: Any, otherwise: str) -> str:
    return str(getattr(values, "name", None) or otherwise)


def _columns(X: Any, counts: tuple[int, ...] = ()) -> tuple[Array, list[str]]:
    """The numbers of `X` and their names. `counts` are how many columns the picture can show."""
    lone = not hasattr(X, "columns") and np.ndim(X) == 1
    columns, block = Columns.of(np.asarray(X)[:, None] if lone else X)
    if block.sparse_width:
        raise InputError("These pictures need dense columns of numbers, with no categories.")
    if counts and columns.count not in counts:
        raise InputError(f"This picture shows {' or '.join(map(str, counts))} of X's columns, not {columns.count}.")
    if (fault := columns.fault(block)) is not None:
        raise InputError(fault)
    return matrix(block), [_name(X, "x")] if lone else list(map(columns.name, columns.numeric))


def _labels(y: Any, rows: int) -> Array:
    labels = np.asarray(y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"y must hold one value for each of X's {rows:,} rows, and its shape is {labels.shape}.")
    return labels.ravel()


def _numbers(y: Any, rows: int) -> Array:
    labels = _labels(y, rows)
    if labels.dtype.kind not in "fiub":
        classes, labels = np.unique(labels.astype(str), return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"y must hold numbers or two classes, not {len(classes):,}.")
    if not (finite := np.isfinite(labels)).all():
        raise InputError(f"y has a missing or infinite value in row {finite.argmin()}.")
    return labels.astype(np.float64)


def _rows(X: Any, y: Any) -> Block:
    x, _ = _columns(X)
    return Block(len(x), x, labels=_numbers(y, len(x)))
