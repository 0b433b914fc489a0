"""Descent at a hand-set rate: the textbook rule and nothing else."""

import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steepest.errors import InputError
from steepest.kernels import streams
from steepest.kernels.arguments import Rule
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.losses import Loss
from steepest.solvers.descent import GradientDescent
from steepest.solvers.problem import Problem

MOMENTUM_WIDTH_LIMIT = 20_000


@dataclass(eq=False)
class Textbook:
    """The rule's whole state. It sees each dense term as (term - centre) / unit, and is in those units."""

    centres: Array
    units: Array
    weights: Array  # (outputs, width), the intercept first
    velocity: Array
    lag: Array  # the sum of each change times the steps before it, from which the average follows
    counters: Array  # steps so far; rows with a slope in the latest epoch

    @staticmethod
    def start(centres: Array, units: Array, outputs: int, width: int) -> "Textbook":
        weights, velocity, lag = np.zeros((3, outputs, width))
        return Textbook(centres, units, weights, velocity, lag, np.zeros(2))

    def feature_units(self) -> Array:
        return np.concatenate([[1.0], self.units, np.ones(self.weights.shape[1] - 1 - len(self.units))])

    def model(self, average: bool) -> Array:
        """Weights for the design whose shift is the centres."""
        weights = self.weights - self.lag / self.counters[0] if average and self.counters[0] else self.weights
        return weights / self.feature_units()

    def unknowns(self, design: Design, average: bool = False) -> Array:
        return design.shifted_to(self.centres).moved(self.model(average), design.shift).ravel()

    def gradient(self, problem: Problem, gradient: Array) -> Array:
        """A gradient in the problem's design, in the rule's units."""
        own = problem.weights_of(gradient).copy()
        own[:, 1 : 1 + len(self.units)] += np.outer(own[:, 0], problem.design.shift - self.centres)
        own /= self.feature_units()
        return own

    def batch_step(self, problem: Problem, settings: GradientDescent, gradient: Array) -> "Textbook":
        rate = float(settings.learning_rate) / (1 + settings.decay * self.counters[0]) ** settings.power
        velocity = settings.momentum * self.velocity - rate * self.gradient(problem, gradient)
        new = self.weights + velocity
        if problem.l1 is not None:
            amount = rate * problem.l1 / self.feature_units()
            new -= np.clip(new, -amount, amount)
        lag = self.lag + self.counters[0] * (new - self.weights)
        return Textbook(self.centres, self.units, new, velocity, lag, self.counters + [1, 0])

    def epoch(self, problem: Problem, settings: GradientDescent, seed: int | None, weight_unit: float) -> "Textbook":
        """The state after one pass in batches."""
        fresh = replace(self, counters=self.counters * [1, 0])
        rows = RowRule(problem.design, problem.loss, problem.l2, problem.l1, problem.intercept, settings, weight_unit)
        return problem.source.scan(partial(rows.through, seed=seed), fresh, seed)


@dataclass(frozen=True, eq=False)
class RowRule:
    """The rule in the kernel's layout."""

    design: Design
    loss: Loss
    l2: Array
    l1: Array | None
    intercept: bool
    settings: GradientDescent
    weight_unit: float

    @property
    def written_out(self) -> bool:
        """Momentum moves every weight at every step, so nothing is gained by skipping zeros."""
        if self.settings.momentum and self.design.scattered > MOMENTUM_WIDTH_LIMIT:
            raise InputError(
                f"Momentum moves every weight at each step, so in batches it takes at most "
                f"{MOMENTUM_WIDTH_LIMIT:,} levels and sparse columns; this data has {self.design.scattered:,}."
            )
        return bool(self.settings.momentum and self.design.scattered)

    @property
    def terms(self) -> int:
        return self.design.width - 1 if self.written_out else self.design.dense

    def rule(self, state: Textbook, batch: int) -> Rule:
        settings, terms, units = self.settings, self.terms, state.feature_units()
        centres, scales = np.zeros(len(units)), 1 / units
        centres[0], centres[1 : 1 + len(state.centres)], scales[0] = -1, state.centres, self.intercept
        l2, l1 = self.l2 / units**2, np.zeros(len(units)) if self.l1 is None else self.l1 / units
        if (l2[1 + terms :] != l2[-1]).any() or (l1[1 + terms :] != l1[-1]).any():
            raise InputError("A hand-set rate needs one penalty for all levels and sparse columns.")
        scattered, lag = (np.array(a[:, 1 + terms :]) for a in (state.weights, state.lag))
        return Rule(
            batch, float(settings.learning_rate), settings.decay, settings.power, settings.momentum, self.weight_unit,
            bool(settings.momentum or l2.any() or l1.any() or self.loss.outputs > 1), state.counters.copy(),
            to_kernel(centres, terms), to_kernel(scales, terms), to_kernel(l2, terms),
            None if self.l1 is None else to_kernel(l1, terms), to_kernel(state.weights, terms),
            streams.aligned(len(scattered), streams.padded(terms)),
            to_kernel(state.velocity, terms) if settings.momentum else None,
            to_kernel(state.lag, terms) if settings.average else None, None,
            scattered, l2[-1:].copy(), l1[-1:].copy(), lag, None, None, None,
            None if self.l1 is None else np.zeros(scattered.shape[1]),
        )  # fmt: skip

    def state(self, rule: Rule, before: Textbook) -> Textbook:
        after, terms = copy.copy(before), self.terms
        after.weights, after.counters = from_kernel(rule.dense, terms, rule.scattered), rule.counters.copy()
        if rule.velocity is not None:
            after.velocity = from_kernel(rule.velocity, terms, rule.scattered)
        if rule.lag is not None:
            after.lag = from_kernel(rule.lag, terms, rule.scattered_lag)
        return after

    def through(self, state: Textbook, block: Block, seed: int | None) -> Textbook:
        batch = max(1, min(self.settings.batch_size or len(block), len(block)))
        rule, view = self.rule(state, batch), streams.View(self.design, written_out=self.written_out)
        streams.run_epoch(block, view, self.loss, rule, seed)
        return self.state(rule, state)


def to_kernel(values: Array, terms: int) -> Array:
    """The dense part of per-feature values as the row loops hold it: the terms, the intercept, zeros."""
    laid_out = streams.aligned(*values.shape[:-1], streams.padded(terms))
    laid_out[..., :terms], laid_out[..., terms] = values[..., 1 : 1 + terms], values[..., 0]
    return laid_out


def from_kernel(dense: Array, terms: int, scattered: Array) -> Array:
    return np.hstack([dense[:, terms : terms + 1], dense[:, :terms], scattered])
