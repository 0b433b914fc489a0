"""Plain gradient descent at a fixed rate: w -= rate * gradient of the batch's mean loss plus the penalty.

It may add heavy-ball momentum, a decaying rate and Polyak averaging. An L1 penalty is a proximal step.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Design, Source
from steepest.errors import InputError
from steepest.native import Array, DescentState, Kernel, Stream
from steepest.objective import Loss, Penalty, Problem, RowView, aligned, from_kernel, streams, to_kernel
from steepest.options.descent import GradientDescent

MOMENTUM_WIDTH_LIMIT = 20_000
_EPOCHS = Kernel("descent.epochs")
# The work in one run of epochs, which may overshoot the last, and what a row costs beside its terms.
_RUN_CELLS, _ROW_CELLS, _LONGEST_RUN = 1_500_000, 20, 64


@dataclass(eq=False)
class PlainDescent:
    """The rule's whole state. It sees each dense term as (term - centre) / unit, and is in those units."""

    centres: Array
    units: Array
    weights: Array  # (outputs, width), the intercept first
    velocity: Array
    lag: Array  # the sum of each change times the steps before it, from which the average follows
    counters: Array  # steps so far; rows with a gradient in the latest epoch

    def feature_units(self) -> Array:
        return np.concatenate([[1.0], self.units, np.ones(self.weights.shape[1] - 1 - len(self.units))])

    @staticmethod
    def at(design: Design, weights: Array, centres: Array, units: Array) -> "PlainDescent":
        """Starting from these weights of a design."""
        state = PlainDescent(centres, units, weights, np.zeros(weights.shape), np.zeros(weights.shape), np.zeros(2))
        state.weights = design.moved(weights, centres) * state.feature_units()
        return state

    def widened(self, grown: Callable[[Array], Array]) -> "PlainDescent":
        return replace(self, weights=grown(self.weights), velocity=grown(self.velocity), lag=grown(self.lag))

    def model(self, average: bool) -> Array:
        """Weights for the design whose shift is the centres."""
        weights = self.weights - self.lag / np.maximum(self.counters[0], 1) if average else self.weights
        return weights / self.feature_units()

    def unknowns(self, design: Design, average: bool = False) -> Array:
        return design.shifted_to(self.centres).moved(self.model(average), design.shift).ravel()

    def gradient(self, problem: Problem, gradient: Array) -> Array:
        """A gradient in the problem's design, in the rule's units."""
        own = problem.weights_of(gradient).copy()
        own[:, 1 : 1 + len(self.units)] += np.outer(own[:, 0], problem.design.shift - self.centres)
        own /= self.feature_units()
        return own

    def rate(self, settings: GradientDescent) -> float:
        """That of the next step."""
        return float(float(settings.learning_rate) / (1 + settings.decay * self.counters[0]) ** settings.power)

    def batch_step(self, problem: Problem, settings: GradientDescent, gradient: Array) -> "PlainDescent":
        rate = self.rate(settings)
        velocity = settings.momentum * self.velocity - rate * self.gradient(problem, gradient)
        new = self.weights + velocity
        if problem.penalty.l1 is not None:
            amount = rate * problem.penalty.l1 / self.feature_units()
            new -= np.clip(new, -amount, amount)
        lag = self.lag + self.counters[0] * (new - self.weights)
        return PlainDescent(self.centres, self.units, new, velocity, lag, self.counters + [1, 0])


class Epochs(PlainDescent):
    """The states after several epochs of one output: a row for each, in the place of outputs."""

    def after(self, epoch: int) -> PlainDescent:
        weights, velocity, lag = (own[epoch, None].copy() for own in (self.weights, self.velocity, self.lag))
        return PlainDescent(self.centres, self.units, weights, velocity, lag, self.counters[:, epoch, 0].copy())


@dataclass(frozen=True, eq=False)
class PlainRule:
    """Steps in batches, which the row loops take on a state in their own layout."""

    design: Design
    loss: Loss
    penalty: Penalty
    intercept: bool
    settings: GradientDescent
    weight_unit: float = 1.0

    @staticmethod
    def of(problem: Problem, settings: GradientDescent) -> "PlainRule":
        unit = problem.source.shape.rows / problem.total_weight
        return PlainRule(problem.design, problem.loss, problem.penalty, problem.intercept, settings, unit)

    @cached_property
    def view(self) -> RowView:
        """Momentum moves every weight at every step, so nothing is gained by skipping zeros."""
        if self.settings.momentum and self.design.sparse > MOMENTUM_WIDTH_LIMIT:
            raise InputError(
                f"Momentum moves every weight at each step, so in batches it takes at most "
                f"{MOMENTUM_WIDTH_LIMIT:,} levels and sparse columns; this data has {self.design.sparse:,}."
            )
        return RowView(self.design, written_out=bool(self.settings.momentum and self.design.sparse))

    @cached_property
    def _terms(self) -> int:
        return self.design.width - 1 if self.view.written_out else self.design.dense

    def loop(self, rows: Stream, record: DescentState) -> Kernel:
        return streams.epoch_kernel(rows, record, self.loss)

    def record(self, state: PlainDescent, batch: int = 1) -> DescentState:
        """A copy of a state for the loops, which change it in place."""
        settings, terms, units = self.settings, self._terms, state.feature_units()
        centres, scales, has_l1 = np.zeros(len(units)), 1 / units, self.penalty.l1 is not None
        centres[0], centres[1 : 1 + len(state.centres)], scales[0] = -1, state.centres, self.intercept
        l2, l1 = self.penalty.l2 / units**2, self.penalty.corners[0] / units
        if (l2[1 + terms :] != l2[-1]).any() or (l1[1 + terms :] != l1[-1]).any():
            raise InputError("A hand-set rate needs one penalty for all levels and sparse columns.")
        sparse, lag = (np.array(own[:, 1 + terms :]) for own in (state.weights, state.lag))
        laid = partial(to_kernel, terms=terms)
        zeros = aligned(len(sparse), streams.padded(terms))
        dense = laid(centres), laid(scales), laid(l2), laid(l1) if has_l1 else None, laid(state.weights), zeros
        rate, restless = float(settings.learning_rate), settings.momentum or self.penalty.shrinks or len(sparse) > 1
        rule = DescentState(batch, rate, self.weight_unit, state.counters.copy(), *dense, sparse, l2[-1:], l1[-1:])
        return rule._replace(
            restless=bool(restless),
            decay=settings.decay,
            power=settings.power,
            momentum=settings.momentum,
            velocity=laid(state.velocity) if settings.momentum else None,
            lag=laid(state.lag) if settings.average else None,
            sparse_lag=lag,
            paid=np.zeros(sparse.shape[1]) if has_l1 else None,
        )

    def state(self, record: DescentState, before: PlainDescent) -> PlainDescent:
        after, terms = copy.copy(before), self._terms
        after.weights, after.counters = from_kernel(record.dense, terms, record.sparse), record.counters.copy()
        if record.velocity is not None:
            after.velocity = from_kernel(record.velocity, terms, record.sparse)
        if record.lag is not None:
            after.lag = from_kernel(record.lag, terms, record.sparse_lag)
        return after

    def weights(self, state: PlainDescent) -> tuple[Array, Array]:
        """The shift of the design, and the model's weights for it."""
        return state.centres, state.model(self.settings.average)

    def dense_part(self, record: DescentState, row: Array) -> Any:
        """A row's raw predictions without its sparse features, unless they need the whole state."""
        if self.settings.average:
            return None
        terms = len(row)
        return record.dense[:, :terms].dot((row - record.shift[:terms]) * record.scale[:terms]) + record.dense[:, terms]

    def epoch(self, state: PlainDescent, rows: Source[Block], seed: int | None = None) -> PlainDescent:
        return rows.scan(partial(self._through, seed=seed), replace(state, counters=state.counters * [1, 0]), seed)

    def runs(self, state: PlainDescent, block: Block, seeds: Callable[[int], Array | None]) -> Iterator[Epochs]:
        """For a small dense table and one output: several epochs at a time, as `epoch` would take them, for ever."""
        batch, terms = max(1, min(self.settings.batch_size or len(block), len(block))), self.design.dense
        own = block.compact() if self.view.is_direct(block) else self.view.window(block)
        record, (rows, part, _held) = self.record(state, batch), streams.feed(own, self.loss, batch)
        rows = rows._replace(order=np.arange(len(own)))
        stage = np.frombuffer(self.loop(rows, record).stage(rows, part, record), np.int64)
        count = min(max(_RUN_CELLS // (len(own) * (terms + _ROW_CELLS)), 4), self.settings.epochs, _LONGEST_RUN)
        while True:
            out = np.zeros((count, 4, rows.padded))
            _EPOCHS(stage, rows, record, seeds(count), count, out)
            weights, velocity, lag = out[:, :3].take(np.arange(-1, terms) % (terms + 1), axis=2).swapaxes(0, 1)
            yield Epochs(state.centres, state.units, weights, velocity, lag, out[:, 3, :2].T[:, :, None])

    def learn(self, state: PlainDescent, rows: Source[Block]) -> tuple[PlainDescent, float]:
        """The state after the rows, in order, and their objective beforehand."""
        shift, weights = self.weights(state)
        problem = Problem(rows, self.design.shifted_to(shift), self.loss, self.penalty, self.intercept)
        return self.epoch(state, rows), problem.at(weights.ravel()).value

    def _through(self, state: PlainDescent, block: Block, seed: int | None) -> PlainDescent:
        record = self.record(state, max(1, min(self.settings.batch_size or len(block), len(block))))
        streams.run_epoch(block, self.view, self.loss, record, seed)
        return self.state(record, state)
