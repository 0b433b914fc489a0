"""A quick, rough score for every product of a known term and one more factor, to make a shortlist."""

from collections.abc import Sequence

import numpy as np

from steepest.data import Block, Term
from steepest.native import Array
from steepest.workflow.improve.axes import Axis, height, place_of
from steepest.workflow.improve.histograms import histograms

MOST_FACTORS = 3  # in one term; a fourth gains next to nothing, and nobody could read it


def shortlist(
    block: Block, bins: Array, derivatives: Array, axes: Sequence[Axis], parents: list[Term], penalty: float, count: int
) -> list[Term]:
    """About `count` promising terms, each a factor alone or times one of `parents`.

    `bins` holds the rows' bins on each axis. `derivatives` holds their loss's Hessian, then its gradients.
    """
    sums = histograms(block, parents, derivatives, bins, axes[0].shapes.shape[1])
    parents = [(), *parents]
    heights = np.array([height(parent) for parent in parents])
    sums /= heights
    sums[:, :, 0] /= heights
    found = [_best(axis, own, penalty) for axis, own in zip(axes, sums, strict=True)]
    scores, candidates, falling = (np.array(part) for part in zip(*found, strict=True))
    order = np.argsort(-scores, axis=None, kind="stable")[: min(3 * count, np.count_nonzero(scores > 0))]
    terms: dict[Term, None] = {}
    for at in zip(*(index.tolist() for index in np.unravel_index(order, scores.shape)), strict=True):
        axis, parent = axes[at[0]], parents[at[2]]
        if _may_join(parent, axis):
            terms[tuple(sorted((*parent, axis.factor(candidates[at], falling[at]))))] = None
        if len(terms) >= count:
            break
    return list(terms)


def _may_join(parent: Term, axis: Axis) -> bool:
    """Only a column that can bend adds anything by itself, or times one more of its own factors."""
    repeats = sum(place_of(factor) == axis.place for factor in parent)
    if parent and not repeats:
        return True
    return axis.is_curved and repeats < 2


def _best(axis: Axis, sums: Array, penalty: float) -> tuple[Array, Array, Array]:
    """For each family of widths and each parent: the best candidate's score, its index, and whether it falls.

    A score is the loss that the candidate would remove if the model had only its parent to share it with.
    """
    sums, shapes = np.ascontiguousarray(sums.transpose(1, 0, 2)), axis.families
    totals = sums.sum(axis=1)
    # Stacks of small products leave the BLAS threads asleep, which would go on spinning beside ours.
    linear, squares = shapes @ sums[:, None], np.square(shapes) @ sums[0]
    share = linear[0] / (totals[0] + 1e-300)
    pull = np.square(linear[1:] - share * totals[1:, None, None]).sum(axis=0)
    scores = pull / (np.maximum(squares - share * linear[0], 0) + (penalty + 1e-9 * totals[0] + 1e-300))
    family, best = np.arange(len(shapes))[:, None], scores.argmax(axis=1)
    at = family, best, np.arange(best.shape[1])
    # Of a ramp and its mirror image, take the one that is zero on more rows.
    return scores[at], best + shapes.shape[1] * family, share[at] > 0.5
