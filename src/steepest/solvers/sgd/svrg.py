"""Stochastic and mini-batch descent at the automatic rate: implicit, preconditioned SVRG.

It minimises the mean loss plus the penalty. Each epoch works in standardised or whitened columns, takes implicit steps,
and measures every row's gradient against that at the epoch's snapshot, whose full gradient is known. An epoch that ends
worse than it began is shortened or dropped, so the loss never rises.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from steepest.data import Block
from steepest.native import Array, Cholesky, DescentState, inner, times
from steepest.objective import (
    Loss,
    Point,
    Problem,
    Products,
    Sums,
    aligned,
    from_kernel,
    require_finite,
    streams,
    to_kernel,
)
from steepest.solvers.newton import first_point
from steepest.solvers.preconditioner import LEAST_VARIANCE, inverted
from steepest.solvers.result import TINY

_CHEAP_HEAD, _WHITEN_LIMIT = 48, 2000  # dense terms
_WHITEN_SPARSE = 400
_CONTRACTION = 8.0  # how many e-folds an epoch should bring the flattest direction; more only adds noise
_MEMORY = 8  # moves that an extrapolation spans
_INDEPENDENT = 1e-8  # of a move's squared length: if the later ones leave less, it adds only noise
_FORETOLD = 1e-7  # of the objective: a smaller gain may be rounding in the gradients
_REVIVED = 1e-3  # of the first Hessian: a patchy loss that has gone flat can curve again within an epoch
_LEAST_CAUTION = 1e-9  # the share of the rate to which failed epochs may bring it


@dataclass(frozen=True, eq=False)
class _Coordinates:
    """u = transform @ [1, terms]; the transform is a matrix if it whitens, else a centre and a scale each."""

    scales: Array  # the one's first
    centres: Array
    flattest: float  # about the least curvature in these coordinates
    whitening: Array | None = None
    matrix: Array | None = None  # the curvature that was whitened

    def gradient(self, own: Array) -> Array:
        if self.whitening is not None:
            return np.array([times(self.whitening, row) for row in own])
        return np.asarray((own - np.outer(own[:, 0], self.centres)) * self.scales)

    def weights(self, own: Array) -> Array:
        if self.matrix is not None:
            return self.gradient(np.array([times(self.matrix, row) for row in own]))
        moved = own.copy()
        moved[:, 0] += times(own, self.centres)
        return np.divide(moved, self.scales, out=np.zeros_like(moved), where=self.scales > 0)

    def step(self, change: Array) -> Array:
        if self.whitening is not None:
            return np.array([times(self.whitening.T, row) for row in change])
        step: Array = change * self.scales
        step[:, 0] -= times(step, self.centres)
        return step


def _through(rule: DescentState, block: Block, view: streams.RowView, loss: Loss, seed: int | None) -> DescentState:
    moving = rule._replace(
        batch=max(1, min(rule.batch, len(block))), dense=aligned(*rule.dense.shape),
        sparse=rule.sparse.copy(), counters=rule.counters.copy(),
    )  # fmt: skip
    moving.dense[:] = rule.dense
    streams.run_epoch(block, view, loss, moving, seed)
    return moving._replace(batch=rule.batch)


def _appearances(block: Block) -> Array:
    counts = [
        np.bincount(block.own(c) + 1, minlength=n + 1)[1:] for c, n in zip(block.codes, block.levels, strict=True)
    ]
    if block.csr:
        counts.append(np.bincount(block.sparse_rows().columns, minlength=block.csr.width))
    return np.concatenate(counts)


class ImplicitSVRG:
    """A stepper whose step is one epoch."""

    def __init__(self, problem: Problem, x: Array, batch: int, seeds: np.random.Generator | None) -> None:
        self.problem, self.seeds, self.rows = problem, seeds, problem.source.shape.rows
        self.batch, self.caution, self.epochs = min(batch, self.rows), 1.0, 0
        self.struggling, self.pairs = False, list[tuple[Array, Array]]()
        self.frequencies = np.zeros(0)
        self.fixed: Sums | None
        self.products: Products
        if problem.design.sparse:
            self.frequencies = np.maximum(problem.source.reduce(_appearances), 1) / self.rows
        self._choose_products()
        self.point = self._at(first_point(problem, x, Products()).x if problem.loss.has_log_link and x[1:].any() else x)
        require_finite(self.point.value, self.point.sums.moments)
        self.first_moments = self._moments()

    @property
    def x(self) -> Array:
        return self.point.x

    @property
    def loss(self) -> float:
        return self.point.value

    def _at(self, x: Array) -> Point:
        """A squared loss has the same curvature everywhere, so it is summed only once."""
        if self.fixed is None:
            point = self.problem.at(x, self.products)
            self.fixed = point.sums if self.problem.loss.is_quadratic else None
            return point
        point = self.problem.at(x)
        point.sums.head, point.sums.moments = self.fixed.head, self.fixed.moments
        return point

    def _choose_products(self) -> None:
        self.fixed = None
        design, outputs = self.problem.design, self.problem.loss.outputs
        # Any loss but the squared one needs its curvature summed and whitened anew in every epoch.
        limit = min(_WHITEN_LIMIT, max(self.rows, 400)) if self.problem.loss.is_quadratic else 400
        head = 1 + design.dense if design.dense <= (limit if self.struggling else _CHEAP_HEAD) else 0
        self.products = Products(head, moments=True, hessians=outputs)
        # Whitening makes sparse columns dense, so it takes them in only while they are few.
        self.dense = 1 + design.dense
        if self.struggling and design.sparse <= _WHITEN_SPARSE and head and self.problem.penalty.is_smooth:
            self.products, self.dense = (Products.full(design, hessians=outputs)._replace(moments=True), design.width)

    def struggle(self) -> None:
        """Progress is poor: from now on whiten the dense terms, whatever it costs."""
        if not self.struggling:
            self.struggling = True
            self._choose_products()
            self.point = self._at(self.x)

    def change_problem(self, problem: Problem) -> None:
        self.problem, self.pairs = problem, []
        self.point = self._at(self.x)

    def _moments(self) -> Array:
        return np.asarray(self.point.sums.moments.mean(axis=0) / self.problem.total_weight)

    def _coordinates(self, sums: Array, squares: Array) -> _Coordinates:
        problem, dense = self.problem, self.dense
        centres = sums[:dense] / max(sums[0], TINY) * problem.intercept
        centres[0] = 0
        variances = np.maximum(squares[:dense] - centres * sums[:dense], LEAST_VARIANCE * squares[:dense])
        spreads = variances + problem.penalty.l2[:dense]
        scales = inverted(np.sqrt(spreads))
        scales[0] *= problem.intercept
        if self.point.sums.head is None or not problem.penalty.is_smooth:
            return _Coordinates(scales, centres, 0.1)
        matrix = self.point.sums.head.mean(axis=0)[:dense, :dense] / problem.total_weight
        diagonal = np.einsum("ii->i", matrix)
        diagonal += squares[:dense] - diagonal + problem.penalty.l2[:dense]
        diagonal[0] *= problem.intercept
        factor = Cholesky(matrix)
        flattest = 1 / factor.inverse_norm(spreads)
        if not self.struggling and self.rows * flattest >= 8 * _CONTRACTION * max(dense, self.batch):
            return _Coordinates(scales, centres, min(flattest, 0.3) if problem.design.sparse else flattest)
        whitening = factor.solve(np.eye(dense), half=True).T.copy()
        return _Coordinates(scales, centres, 0.1 if dense < problem.design.width else 1.0, whitening, matrix)

    def _direction(self) -> Array:
        """Where one epoch leads from the current point."""
        problem, dense = self.problem, self.dense
        sums, squares = self._moments() + _REVIVED * self.first_moments * problem.loss.is_patchy
        frame = self._coordinates(sums, squares)
        weights, gradient = problem.weights_of(self.x), problem.weights_of(self.point.gradient)
        spreads = squares[dense:] + problem.penalty.l2[dense:]
        frequencies = self.frequencies[dense - 1 - problem.design.dense :]
        trace = dense + np.divide(squares[dense:], spreads, out=np.zeros(len(spreads)), where=spreads > 0).sum()
        stable = 1 / (2 * trace / self.batch + (1 if frame.flattest == 1 else np.sqrt(trace)))
        rate = self.caution * min(stable, _CONTRACTION * self.batch / (self.rows * frame.flattest))
        start = frame.weights(weights[:, :dense])
        l1 = problem.penalty.corners[0]
        if frame.whitening is None:
            terms, lay_out = dense - 1, partial(to_kernel, terms=dense - 1)
            shift = lay_out(np.concatenate([[-1.0], problem.design.shift + frame.centres[1:]]))
            scale, ridge = lay_out(frame.scales), problem.penalty.l2[:dense] * frame.scales**2
        else:
            # The whitened one is a column like the others, so the kernel's own intercept stays unused.
            terms = dense

            def lay_out(values: Array) -> Array:  # type: ignore[misc]
                return to_kernel(np.concatenate([0 * values[..., :1], values], axis=-1), dense)

            shift, scale = lay_out(np.zeros(dense)), lay_out(np.ones(dense))
            ridge = times(frame.whitening**2, problem.penalty.l2[:dense])
        sparse, ridges = weights[:, dense:].copy(), problem.penalty.l2[dense:] / frequencies
        stiffness = spreads + rate * ridges
        rule = DescentState(
            self.batch, rate, self.rows / problem.total_weight, np.zeros(2), shift, scale, lay_out(ridge),
            None if problem.penalty.l1 is None else lay_out(l1[:dense] * frame.scales), lay_out(start),
            lay_out(frame.gradient(gradient[:, :dense]) - ridge * start), sparse, ridges, l1[dense:] / frequencies,
            snapshot=lay_out(start), sparse_snapshot=sparse, rates=inverted(stiffness),
            sparse_full_gradient=gradient[:, dense:] / frequencies - ridges * sparse,
        )  # fmt: skip
        seed = None if self.seeds is None else int(self.seeds.integers(1 << 62))
        view = streams.RowView(problem.design, frame.whitening)
        rule = problem.source.scan(partial(_through, view=view, loss=problem.loss_at(self.x), seed=seed), rule, seed)
        ended = from_kernel(rule.dense, terms, rule.sparse[:, :0])[:, terms - dense + 1 :]
        direction = np.hstack([frame.step(ended - start), rule.sparse - sparse])
        if problem.penalty.l1 is not None:
            direction[:, 1:dense] = np.where(ended[:, 1:] == 0, -weights[:, 1:dense], direction[:, 1:dense])
        return np.append(direction, self._scale_step())

    def _scale_step(self) -> list[float]:
        """Huber's scale moves to where it would be best if the same rows stayed inliers."""
        if not self.problem.fits_scale:
            return []
        return [self.x[-1] * (np.clip(np.sqrt(max(1 - self.point.gradient[-1], 0)), 0.3, 2) - 1)]

    def _try(self, x: Array) -> bool:
        """Move there if it is better. Either way, learn the curvature along the way."""
        trial = self._at(x := self.problem.x_penalty.clip(x))
        if trial.value <= 100 * self.loss:
            self.pairs = [*self.pairs[1 - _MEMORY :], (x - self.x, trial.gradient - self.point.gradient)]
        better = trial.value < self.loss
        self.point = trial if better else self.point
        return bool(better)

    def _extrapolate(self, before: Point) -> None:
        """Go to the best point that the latest moves span, as their gradients foretell it."""
        pairs = self.pairs if self.problem.loss.is_quadratic else self.pairs[-2:]
        if not pairs or not self.problem.penalty.is_smooth or self.problem.fits_scale:
            return
        steps, changes = map(np.array, zip(*reversed(pairs), strict=True))
        matrix, pulls = np.einsum("ik,jk->ij", steps, changes), times(steps, self.point.gradient)
        amounts = -Cholesky((matrix + matrix.T) / 2, _INDEPENDENT).solve(pulls)
        gain, move = -inner(amounts, pulls) / 2, times(steps.T, amounts)
        if not gain > 0.1 * (before.value - self.loss):
            return
        if self.problem.loss.is_quadratic and not self.problem.gram and _FORETOLD * self.loss < gain < self.loss / 2:
            # They foretell it exactly, which saves a pass.
            gradient = self.point.gradient + times(changes.T, amounts)
            self.point = self.point._replace(x=self.x + move, value=self.loss - gain, gradient=gradient)
        else:
            self._try(self.x + move)

    def step(self) -> bool:
        before, direction = self.point, self._direction()
        self.epochs += 1
        if self._try(self.x + direction):
            self.caution = min(1.0, self.caution * 1.2)
        else:
            self.caution = max(self.caution / 3, _LEAST_CAUTION)
            if not self.problem.gram or not self.problem.penalty.is_smooth:
                any(self._try(before.x + share * direction) for share in (0.3, 0.03))
        self._extrapolate(before)
        return False
