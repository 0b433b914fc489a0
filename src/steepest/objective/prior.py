"""What stands in for rows that are gone, when a model goes on learning: their summed loss, to second order and beyond.

The second-order expansion about the optimum is Laplace's approximation. It is wrong by a percent or more once new rows
pull the weights far, because curvature changes with the predictions. So a few mean rows, each of many with a like
prediction, carry the loss itself, and the expansion is left only what they miss.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steepest.caching import cached_property
from steepest.native import Array, inner
from steepest.objective.losses import Loss

_NO_CURVATURE = 1e-300
_PINNED = 1e-9  # of each weight's curvature: keeps rounding from moving collinear ones
_SCATTERED_LIMIT = 100  # weights, for each of which a mean row becomes two
_SCATTERED_SHARE = 0.9  # the rest allows for the points' curvature not being quite their mean's


class MeanRows(NamedTuple):
    features: Array  # (rows, width), shifted, the one first
    labels: Array
    weights: Array

    def at(self, loss: Loss, x: Array) -> tuple[float, Array]:
        """Their summed loss and its gradient."""
        values, gradients, _ = loss.at(self.raw(x), self.labels)
        return inner(values[:, 0], self.weights), np.einsum(
            "i,ik,ij->kj", self.weights, gradients, self.features
        ).ravel()

    def hessian(self, loss: Loss, x: Array) -> Array:
        raw = self.raw(x)
        curvatures = loss.at(raw, self.labels)[2][:, :, None]
        if loss.outputs > 1:
            shares = loss.probabilities(raw)
            shares /= shares.sum(axis=1, keepdims=True)
            curvatures = shares[:, :, None] * (np.eye(loss.outputs) - shares[:, None])
        rows = self.features
        return np.asarray(
            np.einsum("i,ikl,ia,ib->kalb", self.weights, curvatures, rows, rows, optimize=True).reshape(len(x), -1)
        )

    def scattered(self, loss: Loss, x: Array, root: Array) -> "MeanRows":
        """Each as a cloud of sigma points, which together add most of the curvature that has this root."""
        width = len(root)
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
        curvature = inner(loss.at(self.raw(x), self.labels)[2][:, 0], self.weights)
        offsets = np.vstack([turn, -turn]) @ root * math.sqrt(_SCATTERED_SHARE * width / max(curvature, _NO_CURVATURE))
        features = (self.features[:, None] + offsets).reshape(-1, width)
        return MeanRows(features, self.labels.repeat(2 * width), self.weights.repeat(2 * width) / (2 * width))

    def raw(self, x: Array) -> Array:
        return np.asarray(np.einsum("ij,kj->ik", self.features, x.reshape(-1, self.features.shape[1])))


@dataclass(frozen=True, eq=False)
class EarlierRows:
    """The summed loss of some rows and its derivatives, at a model's weights.

    A narrow model has one head, its whole Hessian. A wide one has a head for each output, over its first features; the
    rest count as independent of every other, and so need only their first two moments.
    """

    value: float
    gradient: Array  # (outputs * width,)
    heads: Array  # (heads, cells): each one's upper triangle
    rest: Array  # (2, outputs, features): their sums and sums of squares, under the loss's curvature
    scale: float = 0.0  # of the loss, if it takes one
    means: MeanRows | None = None

    def fits(self, outputs: int, width: int) -> bool:
        """Whether its parts are those of such a model."""
        count = self.rest.shape[-1]
        heads, size = (outputs, width - count) if count else (1, outputs * width)
        shapes = [(self.gradient, (outputs * width,)), (self.heads, (heads, size * (size + 1) // 2))]
        shapes += [(self.rest, (2, outputs, count))]
        if self.means:
            rows = len(self.means.labels)
            shapes += zip(self.means, [(rows, width * (not count)), (rows,), (rows,)], strict=True)
        return size > 0 and all(part.shape == shape and np.isfinite(part).all() for part, shape in shapes)

    @cached_property
    def matrices(self) -> Array:
        """The heads in full."""
        size = math.isqrt(2 * self.heads.shape[1])
        matrices, upper = np.empty((len(self.heads), size, size)), np.triu_indices(size)
        matrices[:, upper[0], upper[1]] = matrices[:, upper[1], upper[0]] = self.heads
        return matrices


def triangles(matrices: Array) -> Array:
    rows, columns = np.triu_indices(matrices.shape[1])
    return np.ascontiguousarray(matrices[:, rows, columns])


class Prior:
    """Earlier rows' summed loss as a convex function of the weights, given what it was at `centre`."""

    def __init__(self, earlier: EarlierRows, centre: Array, loss: Loss) -> None:
        self.earlier, self._centre, self._loss = earlier, centre, replace(loss, scale=earlier.scale)
        self._value, self._gradient, self._heads = earlier.value, earlier.gradient, earlier.matrices
        self.rows = rows = earlier.means  # those that carry the loss itself
        if rows:
            if self._loss.outputs == 1 and not self._loss.is_robust and len(centre) <= _SCATTERED_LIMIT:
                self.rows = rows = rows.scattered(self._loss, centre, self._left_by(rows))
            value, gradient = rows.at(self._loss, centre)
            self._value, self._gradient = self._value - value, self._gradient - gradient
            root = self._left_by(rows)
            self._heads = (root.T @ root)[None]
        self._heads = self._heads + _PINNED * earlier.matrices * np.eye(self._heads.shape[1])
        sums, squares = earlier.rest[:, : len(self._heads)]
        self._offsets = sums / np.maximum(self._heads[:, :1, 0], _NO_CURVATURE)
        self._spreads = np.maximum(squares - sums * self._offsets, 0)

    def _left_by(self, rows: MeanRows) -> Array:
        """A root of the curvature that these rows do not account for, less any that is negative or mere rounding."""
        whole = self.earlier.matrices[0]
        units = np.outer(sizes := np.sqrt(np.maximum(whole.diagonal(), 0)), sizes)
        left = np.divide(
            whole - rows.hessian(self._loss, self._centre), units, out=np.zeros_like(units), where=units > 0
        )
        values, vectors = np.linalg.eigh(left)
        return np.asarray((vectors * np.sqrt(values * (values > _PINNED))) @ vectors.T * sizes)

    def at(self, x: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        head, rest = np.hsplit((step := x - self._centre).reshape(len(self._heads), -1).copy(), [self._heads.shape[1]])
        head[:, 0] += np.einsum("kj,kj->k", self._offsets, rest)
        pulls = np.einsum("kij,kj->ki", self._heads, head)
        change = np.hstack([pulls, pulls[:, :1] * self._offsets + self._spreads * rest]).ravel()
        value, gradient = self.rows.at(self._loss, x) if self.rows else (0.0, 0.0)
        return value + self._value + inner(step, self._gradient + change / 2), gradient + self._gradient + change

    def hessian(self, x: Array, unknowns: Array | None = None) -> Array:
        """Among some of the unknowns, in rising order, or among all."""
        unknowns, size = np.arange(len(x)) if unknowns is None else unknowns, self._heads.shape[1]
        if not self._offsets.size:
            matrix = self._heads[0] + (self.rows.hessian(self._loss, x) if self.rows else 0)
            return np.asarray(matrix[np.ix_(unknowns, unknowns)])
        outputs, places = np.divmod(unknowns, len(x) // len(self._heads))
        # One of the rest acts on the head as so much of the intercept.
        factors = np.pad(self._offsets, ((0, 0), (size, 0)), constant_values=1).ravel()[unknowns]
        places = np.where(places < size, places, 0)
        matrix = self._heads[outputs[:, None], places[:, None], places] * np.outer(factors, factors)
        spreads = np.pad(self._spreads, ((0, 0), (size, 0))).ravel()[unknowns]
        return np.asarray(matrix * (outputs[:, None] == outputs) + np.diag(spreads))

    def heads_at(self, x: Array) -> Array:
        """The earlier rows' own, without what keeps this convex and pinned, which would add up over many updates."""
        if self.rows is None:
            return self.earlier.heads
        change = self.rows.hessian(self._loss, x) - self.rows.hessian(self._loss, self._centre)
        return self.earlier.heads + triangles(change[None])

    @property
    def diagonal(self) -> Array:
        """About the Hessian's."""
        return np.hstack([self.earlier.matrices.diagonal(axis1=1, axis2=2), self._spreads]).ravel()
