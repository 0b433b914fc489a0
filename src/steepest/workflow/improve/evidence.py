"""A ridge penalty for each group of weights, by the marginal likelihood: MacKay's updates on Laplace's approximation.

Each group is a random effect whose variance the rows must tell. Groups of one kind borrow from one another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steepest.data import Design
from steepest.linear import FOLD_DEPENDENT
from steepest.native import Array, Cholesky, inner
from steepest.objective import passes
from steepest.solvers import TINY
from steepest.workflow.improve.fitting import FoldFit, Learner, newton_sums

_ROUNDS = 6
_MOST_INFLATION = 50.0
_FARTHEST = 1e8  # times its first strength, or as many times weaker: where a group's may end


class GroupKind(NamedTuple):
    strength: float  # to start from, in rows
    borrowed: float  # how many weights' worth of evidence a group takes from its kind
    caution: float = 1.0  # times the strength that the evidence asks for


FIXED = GroupKind(1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Group:
    """Some consecutive weights."""

    kind: GroupKind
    shape: Array  # each one's strength, as a multiple of the group's


class Shrinkage(NamedTuple):
    strengths: Array  # for each weight, against the summed loss
    weights: Array  # at those strengths, on the approximation
    freedom: Array  # each group's effective number of weights


def shrinkage(learner: Learner, fit: FoldFit, design: Design, groups: Sequence[Group]) -> Shrinkage:
    """For a design whose features after the one are those `groups`, by the loss's expansion about a `fit`."""
    train, derivatives = fit.fold.train, learner.derivatives(fit)
    rows, replicas, every_level = len(train), max(learner.loss.outputs - 1, 1), np.arange(design.sparse)
    curvatures, gradients = derivatives[:, 0].copy(), derivatives[:, 1:].copy()
    derivatives[:, 1:] -= curvatures[:, None] * fit.decisions(train)
    hessian, sides = newton_sums(train, design, derivatives, every_level)
    squares = float((np.square(derivatives[:, 1:]).sum(axis=1) / curvatures).sum())
    owners = np.repeat(np.arange(len(groups)), [len(group.shape) for group in groups])
    shapes, (usual, borrowed, caution) = (
        np.concatenate([own.shape for own in groups]),
        np.array([own.kind for own in groups]).T,
    )
    kinds = np.unique([own.kind for own in groups], axis=0, return_inverse=True)[1]
    first = np.where(borrowed > 0, usual * curvatures.mean(), 1.0)

    def by_group(values: Array) -> Array:
        return np.bincount(owners, values[-len(owners) :], len(groups))

    factors, inflation = first, np.ones(len(groups))
    for done in range(_ROUNDS):
        ridge = np.append(0, shapes * factors[owners])
        factor = Cholesky(hessian + np.diag(ridge), FOLD_DEPENDENT)
        weights, variances = factor.solve(sides), np.square(factor.solve(np.eye(len(ridge)), half=True)).sum(axis=1)
        freedom = by_group(np.maximum(1 - ridge * variances, 0) * (variances > 0))
        if learner.spec.classes:
            dispersion = inner(curvatures, train.row_weights) / curvatures.sum()
        else:
            left = squares - inner(weights[0], sides[0] + ridge * weights[0])
            dispersion = max(left / max(rows - 1 - freedom.sum(), 1), _ROUNDS * np.finfo(float).eps * squares / rows)
        if not done and not learner.spec.classes:
            # A group that is carried by rows with large errors has shown less than its fit suggests.
            noise = np.square(gradients[:, :1]) * (curvatures.sum() / max(np.square(gradients).sum(), TINY))
            inverse = factor.solve(np.eye(len(ridge)))
            spread = passes.times_rows(inverse, newton_sums(train, design, np.c_[noise, noise], every_level)[0])
            robust, classic = (spread * inverse).sum(axis=1), variances - (np.square(inverse) * ridge).sum(axis=1)
            inflation = (by_group(robust[1:] * shapes) / np.maximum(by_group(classic[1:] * shapes), TINY)).clip(
                1, _MOST_INFLATION
            )
        sizes = by_group(np.square(weights[:, 1:]).sum(axis=0) * shapes) / (dispersion * inflation * caution)
        counts = freedom * replicas + TINY
        pooled = (np.bincount(kinds, sizes) / np.bincount(kinds, counts))[kinds]
        asked = (counts + borrowed) / np.maximum(sizes + borrowed * pooled, TINY)
        factors = np.where(borrowed > 0, asked.clip(first / _FARTHEST, first * _FARTHEST), 1.0)
    return Shrinkage(np.append(0, shapes * factors[owners]), weights, freedom)
