"""Online steps at the automatic rate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steepest.kernels import streams
from steepest.kernels.arguments import Follower
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.losses import Loss

_IN_LABEL_UNITS = ("squared", "huber", "fixed_huber", "quantile", "epsilon_insensitive", "squared_epsilon_insensitive")


@dataclass(eq=False)
class Online:
    """Everything that the steps need in order to go on exactly where they stopped. See `Follower`."""

    counters: Array
    means: Array
    variances: Array
    streaks: Array
    intercepts: Array
    dense: Array
    average: Array
    scattered: Array
    largest: Array
    appearances: Array

    @staticmethod
    def start(design: Design, outputs: int) -> "Online":
        padded, scattered = streams.padded(design.dense), design.scattered
        shapes: Any = (
            5,
            padded,
            padded,
            padded,
            2 * outputs,
            (outputs, padded),
            (outputs, padded),
            (outputs, scattered),
        )
        return Online(*(np.zeros(shape) for shape in (*shapes, scattered, scattered)))

    @staticmethod
    def after(design: Design, weights: Array, moments: Array, rows: int, weight: float, scale: float) -> "Online":
        """Go on from a fit to this many rows, whose shifted features had these means and variances."""
        state, terms, dense = Online.start(design, len(weights)), design.dense, slice(1, 1 + design.dense)
        state.counters[:] = rows, weight, 0, 0, scale
        state.means[:terms], state.variances[:terms] = design.shift + moments[0, dense], moments[1, dense]
        state.intercepts[:] = np.tile(design.moved(weights, state.means[:terms])[:, 0], 2)
        state.dense[:, :terms] = state.average[:, :terms] = weights[:, dense]
        state.scattered[:] = weights[:, 1 + terms :]
        # As if each scattered column held one value or zero.
        means, squares = np.abs(moments[0, 1 + terms :]), (moments[1] + moments[0] ** 2)[1 + terms :]
        state.largest[:] = np.minimum(squares / np.maximum(means, 1e-300), np.sqrt(squares * rows))
        state.appearances[:] = rows * squares / np.maximum(state.largest**2, 1e-300)
        return state

    def copy(self) -> "Online":
        return Online(*(np.array(values) for values in vars(self).values()))

    def model(self, design: Design) -> tuple[Design, Array]:
        """The averaged weights, and the design that they belong to."""
        terms, outputs = design.dense, len(self.dense)
        weights = np.hstack([self.intercepts[outputs:, None], self.average[:, :terms], self.scattered])
        return design.shifted_to(self.means[:terms].copy()), weights


@dataclass(frozen=True, eq=False)
class OnlineRule:
    design: Design
    loss: Loss
    l2: Array
    l1: Array | None
    summed: bool
    intercept: bool

    @property
    def stepped_loss(self) -> Loss:
        # The perceptron's loss is zero at the start, so it cannot size a step; the hinge has the same aim.
        return replace(self.loss, name="hinge") if self.loss.name == "perceptron" else self.loss

    def follower(self, state: Online) -> Follower:
        """The kernel's view of a state, which the kernel changes in place."""
        terms, name = self.design.dense, self.loss.name
        penalties = np.zeros((2, streams.padded(terms) + 1))
        for own, values in zip(penalties, (self.l2, self.l1), strict=True):
            if values is not None:
                own[:terms], own[-1] = values[1 : 1 + terms], values[-1]
        flags = (float(self.intercept), name in _IN_LABEL_UNITS, name == "huber", bool(penalties.any()), self.summed)
        return Follower(*flags, penalties[0], penalties[1], *vars(state).values())

    def through(self, carried: tuple[Online, float], block: Block) -> tuple[Online, float]:
        """The state after a block's rows, and the loss summed so far."""
        state, summed = carried[0].copy(), carried[1]
        follower = self.follower(state)
        for rows, part, _held in streams.feeds(block, streams.View(self.design), self.stepped_loss, 1, None):
            summed += streams.FOLLOW(rows, part, follower)
        return state, summed
