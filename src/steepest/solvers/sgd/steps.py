"""Plain descent one step at a time, with all that went into each. The steps are those that a fit takes."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from steepest.data import MemorySource
from steepest.native import Array
from steepest.objective import Problem, Products, passes, require_finite, streams
from steepest.options.descent import GradientDescent
from steepest.solvers.sgd.epochs import epoch_seeds, for_plain_rule
from steepest.solvers.sgd.plain import PlainDescent, PlainRule


class DescentStep(NamedTuple):
    """Weights and gradients are for the columns as given, the intercept first."""

    epoch: int
    rows: Array
    labels: Array
    raw: Array  # the rows' predictions beforehand
    loss: float  # their objective beforehand
    gradient: Array  # of all but an L1 penalty
    rate: float
    weights: Array  # afterwards


def plain_steps(problem: Problem, given: GradientDescent, state: PlainDescent, pace: float) -> Iterator[DescentStep]:
    """For one output, and unscaled rows that are one block. It goes on for as long as the weights are finite."""
    problem, settings = for_plain_rule(problem, given, pace)
    (block,), design, seeds = problem.source, problem.design, epoch_seeds(settings)
    rule, batch = PlainRule.of(problem, settings), min(settings.batch_size or len(block), len(block))
    require_finite(problem.at(state.unknowns(design)).value)
    for epoch in count(1):
        seed = None if (drawn := seeds(1)) is None or settings.batch_size is None else int(drawn[0])
        order = streams.epoch_order(block, rule.view, batch, seed, state.counters[0])
        for start in range(0, len(order), batch):
            rows, x = block.pick(places := order[start : start + batch]).compact(), state.unknowns(design)
            sums = passes.evaluate(rows, design, problem.loss, x[None], Products())
            share = rule.weight_unit / len(rows)
            gradient = state.gradient(problem, share * sums.gradient.ravel() + problem.penalty.l2 * x)[0]
            gradient[0] *= problem.intercept
            raw, rate = passes.predict(rows, design, x[None], check=False)[:, 0], state.rate(settings)
            state = rule.epoch(state, MemorySource.of(rows))
            loss = share * sums.value + problem.penalty.value(x)
            yield DescentStep(epoch, places, rows.y, raw, loss, gradient, rate, state.weights[0])
            if not np.isfinite(state.weights).all():
                return
