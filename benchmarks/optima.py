"""The least value of each model's objective, in NumPy and SciPy alone. Nothing here comes from Steepest or a peer.

A smooth loss takes damped Newton steps. Every corner, of a loss, an L1 penalty or a bound, is a row of a quadratic
programme, which a primal-dual interior-point method solves until its duality gap is closed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

GAP = 1e-8  # of the objective: the duality gap, or Newton's decrement, at which a solve ends
LIKELIHOODS = ("logistic", "softmax", "tweedie")


class Corners(NamedTuple):
    """The sum over rows of max(u * (matrix @ v + offset) - curve * u**2 / 2), for u from `low` to `high`."""

    matrix: np.ndarray
    offset: np.ndarray
    low: np.ndarray
    high: np.ndarray
    curve: np.ndarray

    @staticmethod
    def of(matrix, *others):
        return Corners(matrix, *(np.broadcast_to(own, len(matrix)).astype(float) for own in others))

    def __add__(self, other):
        return Corners(*map(np.concatenate, zip(self, other, strict=True)))


def _solved(matrix, side):
    sizes = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    for damping in 10.0 ** np.arange(-15, 1, 2):
        try:
            factor = linalg.cho_factor(matrix / np.outer(sizes, sizes) + damping * np.eye(len(side)))
        except linalg.LinAlgError:
            continue
        return linalg.cho_solve(factor, side / sizes) / sizes
    raise linalg.LinAlgError("not positive definite")


def _interior_point(hessian, gradient, corners, v, enough):
    """Minimise v @ hessian @ v / 2 + gradient @ v + the corners, until the duality gap is below `enough(v)`."""
    matrix, offset, low, high, curve = corners
    if not len(matrix):
        return v - _solved(hessian, hessian @ v + gradient)
    bounded, start = np.isfinite(high), np.abs(matrix @ v + offset).mean() + 1
    below = np.where(bounded, (high - low) / 2, 1 / len(low) + np.abs(gradient).max())
    above, lower = below.copy(), start * np.abs(matrix).max(axis=1).clip(1).max() + 0 * low
    upper = bounded * lower
    infeasible = 1.0
    for _ in range(300):
        gap, u = below @ lower + above @ upper, low + below
        if gap < enough(v) and infeasible < GAP**2:
            break
        aim = 0.15 * gap / (len(low) + bounded.sum())
        stiffness = curve + lower / below + upper / above
        rest = matrix @ v + offset - curve * u + aim / below - bounded * aim / above
        system = hessian + matrix.T @ (matrix / stiffness[:, None])
        if not np.isfinite(system).all():  # the gap has closed to nothing
            break
        step = -_solved(system, hessian @ v + gradient + matrix.T @ (u + rest / stiffness))
        move = (matrix @ step + rest) / stiffness
        moves = move, -move * bounded, (aim - lower * move) / below - lower, (aim + upper * move) / above - upper
        moves = np.array(moves) * [bounded | True, bounded, bounded | True, bounded]
        now = np.array([below, above, lower, upper])
        length = min(1.0, 0.99 * (now[moves < 0] / -moves[moves < 0]).min(initial=np.inf))
        v, (below, above, lower, upper) = v + length * step, now + length * moves
        infeasible *= 1 - length
    return v


@dataclass(frozen=True)
class Objective:
    """sum(shares * loss) + l1 * |w|_1 + l2 * |w|^2 / 2. Two classes are coded 0 and 1."""

    X: np.ndarray
    y: np.ndarray
    shares: np.ndarray
    loss: str
    parameter: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    intercept: bool = True
    positive: bool = False

    def value(self, coefficients, intercepts, scale=0.0):
        raw = self.X @ np.atleast_2d(coefficients).T + intercepts
        return self._value(raw, np.ravel(coefficients), scale)

    def _value(self, raw, w, scale):
        return self.shares @ self._losses(raw, scale) + self.l1 * np.abs(w).sum() + self.l2 * (w @ w) / 2

    def _losses(self, raw, scale):
        y, z, k = self.y, raw[:, 0], self.parameter
        size, short = np.abs(z - y), np.maximum(1 - (2 * y - 1) * z, 0)
        match self.loss:
            case "squared":
                return size**2 / 2
            case "logistic":
                return np.logaddexp(0, (1 - 2 * y) * z)
            case "softmax":
                return special.logsumexp(raw, axis=1) - raw[np.arange(len(y)), y]
            case "tweedie" if k == 1:
                return special.xlogy(y, y) - y * z - y + np.exp(z)
            case "tweedie" if k == 2:
                return z - np.log(y) + y * np.exp(-z) - 1
            case "tweedie":
                falling = np.where(y > 0, y * np.exp((1 - k) * z), 0)
                return y ** (2 - k) / (1 - k) / (2 - k) - falling / (1 - k) + np.exp((2 - k) * z) / (2 - k)
            case "huber":
                return scale + np.where(size < k * scale, size**2 / scale, 2 * k * size - k * k * scale)
            case "fixed_huber":
                return np.where(size < k, size**2 / 2, k * size - k * k / 2)
            case "quantile":
                return np.maximum(k * (y - z), (k - 1) * (y - z))
            case "epsilon_insensitive":
                return np.maximum(size - k, 0)
            case "squared_epsilon_insensitive":
                return np.maximum(size - k, 0) ** 2
            case "hinge":
                return short
            case "squared_hinge":
                return short**2
            case "modified_huber":
                return np.where(short < 2, short**2, 4 * short - 4)

    def _corners(self, A, scale):
        y, k, signs = self.y, self.parameter, (1 - 2 * self.y)[:, None]
        tube = np.vstack([A, -A]), np.r_[-y - k, y - k]
        own = {
            "huber": (A, -y, -2 * k, 2 * k, scale / 2),
            "fixed_huber": (A, -y, -k, k, 1),
            "quantile": (A, -y, -k, 1 - k, 0),
            "epsilon_insensitive": (*tube, 0, 1, 0),
            "squared_epsilon_insensitive": (*tube, 0, np.inf, 0.5),
            "hinge": (signs * A, 1, 0, 1, 0),
            "squared_hinge": (signs * A, 1, 0, np.inf, 0.5),
            "modified_huber": (signs * A, 1, 0, 4, 0.5),
        }.get(self.loss)
        if own is None:
            return Corners.of(np.zeros((0, A.shape[1] * self._outputs)), 0, 0, 0, 0)
        matrix, offset, low, high, curve = Corners.of(*own)
        shares = np.resize(self.shares, len(matrix))
        return Corners(matrix, offset, low * shares, high * shares, curve / shares)

    def _derivatives(self, A, raw):
        """The gradient and the Hessian of the smooth part of the loss."""
        y, z, k = self.y, raw[:, 0], self.parameter
        match self.loss:
            case "softmax":
                p, same = special.softmax(raw, axis=1), np.eye(self._outputs)
                # As sums over pairs of classes, in which nothing cancels.
                pairs = [(same[a] - same[b], p[:, a] * p[:, b]) for a in range(len(same)) for b in range(a)]
                hessian = sum(np.kron(np.outer(gap, gap), A.T * (self.shares * both) @ A) for gap, both in pairs)
                return ((p - same[y]).T * self.shares @ A).ravel(), hessian
            case "squared":
                first, second = z - y, 1.0
            case "logistic":
                first, second = special.expit(z) - y, special.expit(z) * special.expit(-z)
            case "tweedie":
                rising, falling = np.exp((2 - k) * z), np.where(y > 0, y * np.exp((1 - k) * z), 0)
                first, second = rising - falling, (2 - k) * rising + (k - 1) * falling
            case _:
                first = second = 0.0
        return A.T @ (self.shares * first), A.T * (self.shares * second) @ A

    @property
    def _outputs(self):
        return int(self.y.max()) + 1 if self.loss == "softmax" else 1

    def _standardised(self):
        """The columns, after one for the intercept, and the unit of each."""
        centred = self.X - np.median(self.X, axis=0) * self.intercept
        sizes = np.quantile(np.abs(centred), 0.9, axis=0, method="lower")  # which one huge cell does not move
        units = np.sqrt(np.where(sizes > 0, sizes, np.abs(centred).max(axis=0)) ** 2 + self.l2)
        units[units == 0] = 1
        return np.c_[np.full(len(centred), float(self.intercept)), centred / units], units

    def constant(self):
        """The objective of the best prediction that ignores the columns."""
        return replace(self, X=self.X[:, :1] * 0).least()

    @np.errstate(all="ignore")
    def least(self):
        kept = self.shares > 0
        own = replace(self, X=self.X[kept], y=self.y[kept], shares=self.shares[kept])
        if self.loss != "huber":
            return own._least(0.0)
        # What is left after the weights is convex in the scale, whose limit of zero is tried apart.
        most = np.log(2 * np.abs(own.y).max() + 1e-30)
        found = optimize.minimize_scalar(
            lambda log: own._least(np.exp(log)), bounds=(most - 25, most), options={"xatol": 1e-3}
        )
        return min(found.fun, own._least(0.0))

    def _least(self, scale):
        (A, units), outputs = self._standardised(), self._outputs
        to_w = np.kron(np.eye(outputs), np.c_[np.zeros(len(units)), np.diag(1 / units)])
        corners, ridge = self._corners(A, scale), self.l2 * to_w.T @ to_w
        picks, strengths = (to_w != 0) * 1.0, self.l1 * to_w.sum(axis=1)
        if self.l1:
            corners += Corners.of(picks, 0, -strengths, strengths, 0)
        if self.positive:
            corners += Corners.of(-picks, 0, 0, np.inf, 0)

        def value(v):
            v = np.where(picks.any(axis=0), np.maximum(v, 0), v) if self.positive else v
            return self._value(A @ v.reshape(outputs, -1).T, to_w @ v, scale)

        v = np.zeros(len(ridge))
        if self.loss == "tweedie" and self.y.any():
            v[0] = np.log(np.average(self.y, weights=self.shares))
        now = first = value(v)
        for _ in range(500):
            gradient, hessian = self._derivatives(A, A @ v.reshape(outputs, -1).T)
            if self.loss == "squared" and not len(corners.matrix):  # the SVD keeps digits that a Hessian loses
                rows = np.vstack([A * np.sqrt(self.shares)[:, None], np.sqrt(self.l2) * to_w])
                return value(np.linalg.lstsq(rows, np.r_[self.y * np.sqrt(self.shares), 0 * units])[0])
            if self.loss == "softmax" and self.l1:  # raising every class alike is flat, and must not be endless
                hessian = hessian + np.diag(1e-13 * hessian.diagonal() + 1e-12)
            model = hessian + ridge, gradient - hessian @ v, corners
            step = _interior_point(*model, v, lambda v: GAP * min(first, value(v)) + 1e-15 * first + 1e-40) - v
            length = next((t for t in 0.5 ** np.arange(60) if value(v + t * step) < now), 0.0)
            before, now, v = now, value(v + length * step), v + length * step
            if self.loss not in LIKELIHOODS or before - now <= GAP**2 * first:
                break
        return now

    def is_separable(self):
        """Whether some direction lowers the loss forever, so that no optimum exists. A linear programme decides."""
        if self.l1 or self.l2 or self.loss not in LIKELIHOODS:
            return False
        A, y = self._standardised()[0][self.shares > 0], self.y[self.shares > 0]
        if self.loss == "tweedie":
            gains, fixed = -A[y == 0], A[y > 0]
        else:
            same = np.eye(int(self.y.max()) + 1)
            gains = np.vstack([np.kron(same[own] - same, row) for own, row in zip(y.astype(int), A, strict=True)])
            fixed = gains[:0]
        if not len(gains):
            return False
        limits = np.r_[np.zeros(len(gains)), np.ones(len(gains))]
        found = optimize.linprog(
            -gains.sum(axis=0), np.vstack([-gains, gains]), limits, fixed, np.zeros(len(fixed)), (None, None)
        )
        return found.status == 0 and found.fun < -0.5
