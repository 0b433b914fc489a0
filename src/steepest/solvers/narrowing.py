"""Leaving out the sparse columns that no row uses, which hashing makes by the million."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.solvers.problem import Problem, Solution

_WIDE = 50_000  # sparse columns from which the weights, not the rows, can be the cost of a step


def _used(block: Block) -> Array:
    assert block.sparse is not None
    used = np.zeros(block.sparse.width, bool)
    used[block.sparse.columns] = True
    return used


def _renumbered(block: Block, places: Array) -> Block:
    assert block.sparse is not None
    return replace(block, sparse=block.sparse._replace(columns=places[block.sparse.columns], width=int(places[-1]) + 1))


def on_used_columns(
    problem: Problem, start: Array | None, solve: Callable[[Problem, Array | None], Solution]
) -> Solution:
    """`solve(problem, start)`, on only the columns in use if they are few. The others get no weight."""
    shape, design = problem.source.shape, problem.design
    width = shape.scattered_width - sum(shape.levels)
    if width < _WIDE or shape.entries > 5 * width:
        return solve(problem, start)
    used = problem.source.reduce(_used, operator.or_)
    if not 0 < used.mean() < 0.5:
        return solve(problem, start)
    kept = np.flatnonzero(np.concatenate([np.ones(design.width - width, bool), used]))
    narrow = replace(
        problem,
        source=problem.source.map(partial(_renumbered, places=np.cumsum(used, dtype=np.int32) - 1)).keep(),
        design=replace(design, scattered=len(kept) - 1 - design.dense),
        l2=problem.l2[kept],
        l1=None if problem.l1 is None else problem.l1[kept],
    )
    solution = solve(
        narrow, None if start is None else np.append(problem.weights_of(start)[:, kept], start[problem.count :])
    )

    def widened(values: Array) -> Array:
        wide = np.zeros((len(values), design.width))
        wide[:, kept] = values
        return wide

    return replace(
        solution,
        weights=widened(solution.weights),
        moments=None if solution.moments is None else widened(solution.moments),
        collinear=[(kept[np.add(group, 1)] - 1).tolist() for group in solution.collinear],
        curvature=None,
        history=replace(solution.history, weights=None),
    )
