"""How sure the weights are, given the terms and the penalty that were chosen: a sandwich, plus the prior's own part."""

from dataclasses import replace

import numpy as np

from steepest.data import Block, Independence
from steepest.linear import FOLD_DEPENDENT, LinearModel
from steepest.native import Array, Cholesky
from steepest.objective import passes

_WIDEST = 1200  # weights: words are left out, and past this many others there are no bands


def covariance(linear: LinearModel, rows: Block, independence: Independence) -> Array | None:
    """Of the weights of the one, the dense terms and the levels, from a sample of the rows that it was trained on."""
    loss, size = linear.spec.loss, 1 + linear.design.dense + sum(rows.levels)
    if not loss.likelihood or len(linear.weights) > 1 or size > _WIDEST or linear.fell_short:
        return None
    raw, weights = linear.decision(rows), rows.row_weights
    gradients, curvatures = loss.at(raw, rows.y)[1][:, 0] * weights, loss.information(raw)[:, 0] * weights
    block, design = replace(rows, csr=None).compact(), replace(linear.design, sparse=sum(rows.levels))
    growth = linear.total_weight / weights.sum()
    penalty = linear.spec.penalty(linear.design.width, linear.total_weight, linear.units)
    ridge, is_free = penalty.l2[:size] * linear.total_weight, ~penalty.is_held(linear.weights[0])[:size]
    hessian = (growth * passes.products_of(replace(block, weights=curvatures), design) + np.diag(ridge)) * is_free
    inverse = Cholesky(hessian * is_free[:, None], FOLD_DEPENDENT).solve(np.eye(size))
    squares = np.square(gradients) / (weights if independence.counts else 1)
    scatter = growth * passes.products_of(replace(block, weights=squares), design)
    if (clusters := independence.clusters(rows)) is not None:
        scores = np.zeros((clusters.max() + 1, size))
        np.add.at(scores, clusters, np.c_[np.ones(len(block)), passes.written_out(block, design)] * gradients[:, None])
        # The sample's own scatter is part of each cluster's, and does not grow as the rest does.
        shared = growth**2 * (passes.times_rows(scores.T.copy(), scores.T) - scatter / growth)
        scatter = scatter + shared if np.einsum("ij,ij", inverse, shared) > 0 else scatter
    count = linear.total_weight if independence.counts else linear.rows
    freedom = float((np.diagonal(inverse) > 0).sum() - np.diagonal(inverse) @ ridge)
    middle = scatter * (count / max(count - freedom, 1)) + np.diag(
        ridge * (squares.sum() / max(curvatures.sum(), 1e-300))
    )
    return passes.times_rows(passes.times_rows(inverse, middle), inverse)
