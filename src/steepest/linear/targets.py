"""A ridge with an alpha for each target."""

from dataclasses import replace
from functools import partial

import numpy as np

from steepest.data import Block, Source
from steepest.linear.model import LinearModel
from steepest.linear.spec import ModelSpec
from steepest.linear.training import CROSSOVER, Setup, assemble, of_targets, train
from steepest.native import Array
from steepest.objective import Problem
from steepest.solvers import Solution, direct


def train_each(spec: ModelSpec, source: Source[Block], alphas: Array) -> LinearModel:
    """They share one Gram matrix where they can. The model's spec has the largest alpha."""
    setup, solutions = Setup(spec := spec.with_alpha(alphas.max()), source), dict[int, Solution]()
    is_direct = spec.is_least_squares and not spec.descent and setup.design.width <= min(CROSSOVER, setup.shape.rows)
    gram = direct.absorb(setup.problem(spec.loss).unpenalised(), setup.label_shift, None) if is_direct else None
    for alpha in np.unique(alphas).tolist():
        own, targets = spec.with_alpha(alpha), np.flatnonzero(alphas == alpha)
        if gram is None:
            found: Solution = train(own, source.map(partial(of_targets, targets)))
        else:
            design = setup.design.shifted_to(gram.origins[1 : 1 + setup.design.dense].copy())
            penalty = own.penalty(design.width, setup.shape.weight, setup.units)
            problem = Problem(source, design, spec.loss, penalty, spec.intercept)
            found = direct.solve_summary(gram.relaid(np.arange(gram.width), targets), problem)
        shared = replace(found.history, loss=found.history.loss / len(targets))
        for target, weights in zip(targets.tolist(), found.weights, strict=True):
            solutions[target] = Solution(found.design, weights[None], found.outcome, shared, found.solver)
    return assemble(setup, [solutions[target] for target in range(len(alphas))])
