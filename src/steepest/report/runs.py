"""The runs that teach, and the surface that they descend. Reports, `steepest.plots` and the lessons draw the same."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.data import Block, MemorySource
from steepest.errors import InputError
from steepest.linear import LinearModel, ModelSpec, Setup, train
from steepest.native import Array
from steepest.options.descent import GradientDescent
from steepest.solvers import Diagnosis, PlainDescent

EPOCHS = 30
TEST_SIZE = 0.3  # of the rows that polynomials are fitted to
_TOO_LOW, _SAFE, _TOO_HIGH = 0.005, (0.4, 0.7, 0.9), 1.1  # of the largest stable rate
_FAR_TOO_HIGH = 30  # a loss whose slope is bounded cannot explode, and takes such a rate to go visibly wrong
_RINGS = (0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.3, 1.7)  # of the way from the optimum to the start
_IN_SIGHT = 3  # times that way


def descend(spec: ModelSpec, rows: Block, rate: float, epochs: int, batch: int | None = None) -> LinearModel:
    solver = GradientDescent(rate, batch, epochs, tol=None)
    return train(replace(spec, solver=solver), MemorySource.of(rows))


def rate_at(share: float, spec: ModelSpec, rows: Block, batch: int | None = None) -> float:
    """That share of the largest rate at which the textbook's rule settles, to two digits."""
    settings = GradientDescent(1.0, batch)
    setup = Setup(replace(spec, solver=settings), MemorySource.of(rows))
    problem = setup.problem(spec.losses[0])
    state = PlainDescent.at(problem.design, problem.weights_of(np.zeros(problem.count)), *setup.scaling(spec.scale))
    if (rate := Diagnosis(problem, settings, state).stable_rate()) is None:
        raise InputError(f"The {spec.loss.name} loss has no largest stable rate on these rows.")
    return float(f"{share * rate:.2g}")


def three_rates(spec: ModelSpec, rows: Block, epochs: int) -> dict[str, float]:
    """For batch descent: one too low, the best, and one too high. The diagnosis says what the best may be called."""
    tried = {}
    for share in _SAFE:
        rate = rate_at(share, spec, rows)
        tried[rate] = descend(spec, rows, rate, epochs)
        if not tried[rate].fell_short:
            best = {"about right": rate}
            break
    else:
        best = {"best, yet too slow": min(tried, key=lambda rate: tried[rate].loss)}
    highest = _FAR_TOO_HIGH if spec.loss.bounded else _TOO_HIGH
    return {"too low": rate_at(_TOO_LOW, spec, rows), **best, "too high": rate_at(highest, spec, rows)}


class LossSurface:
    """The mean squared error over a slope and the intercept, or over two slopes with the intercept at its best."""

    def __init__(self, x: Array, y: Array, names: Sequence[str]) -> None:
        if not (spreads := np.ptp(x, axis=0)).all():
            raise InputError(f"Column {names[int(spreads.argmin())]!r} is constant, so its weight has no best value.")
        self.axes = f"weight of {names[0]}", f"weight of {names[1]}" if names[1:] else "intercept"
        self._features, self._size = x - x.mean(axis=0), float(np.linalg.norm(y))
        self.best = np.linalg.lstsq(self._features, y - y.mean())[0]
        self.least = float(np.mean((self._features @ self.best + y.mean() - y) ** 2))
        if len(names) == 1:
            self.best = np.append(self.best, y.mean() - x.mean() * self.best[0])
            self._features = np.column_stack([x, np.ones(len(x))])

    def _heights(self, weights: Array) -> Array:
        """The root of the summed squares that these weights add to the least."""
        return np.asarray(np.linalg.norm((weights - self.best) @ self._features.T, axis=-1))

    def _height_of(self, start: Array) -> float:
        return float(self._heights(start)) or self._size or 1.0

    def rings(self, start: Array) -> list[Array]:
        """Contours, from the inside out. They are ellipses, and drawn as such: a grid would miss a narrow valley."""
        _, sizes, directions = np.linalg.svd(self._features, full_matrices=False)
        angles = np.linspace(0, 2 * np.pi, 121)
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) / np.maximum(sizes, 1e-15 * sizes[0]) @ directions
        return [self.best + share * self._height_of(start) * ring for share in _RINGS]

    @np.errstate(over="ignore", invalid="ignore")
    def window(self, path: Array) -> Array:
        """The lowest and the highest corner of a view of the optimum, and of a path until it runs away."""
        seen = np.vstack([path[self._heights(path) <= _IN_SIGHT * self._height_of(path[0])], self.best])
        low, high = seen.min(axis=0), seen.max(axis=0)
        margins = 0.3 * np.where(high > low, high - low, 1.0)
        return np.array([low - margins, high + margins])
