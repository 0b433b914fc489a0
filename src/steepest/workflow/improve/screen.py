"""A quick, rough score for every product of a known term and one more factor, to make a shortlist."""

from collections.abc import Sequence

import numpy as np

from steepest import pool
from steepest.data import Block, Design, Term, Terms
from steepest.native import Array, Kernel
from steepest.objective import passes
from steepest.workflow.improve.axes import Axis, height, place_of

MOST_FACTORS = 3  # in one term; a fourth gains next to nothing, and nobody could read it
_ADD_UP = Kernel("histograms.add_up")
_WIDEST_VECTOR = 8
_ROWS_AT_ONCE = 2048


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
    return axis.is_curved and repeats < (1 if axis.is_clock else 2)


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


def histograms(block: Block, terms: list[Term], factors: Array, bins: Array, size: int) -> Array:
    """Sums of (columns, size, factors, 1 + terms), where term 0 is a one.

    `bins` is (rows, columns), each below `size`, and `factors` is (rows, factors). The first factor
    multiplies a term's square, and each other one the term itself.
    """
    rows, columns = bins.shape
    kinds, count = factors.shape[1], 1 + len(terms)
    width = count + -count % _WIDEST_VECTOR
    design = Design.unshifted(0, 0, Terms(terms + terms[:1] * (width - count))) if terms else None
    offsets = np.arange(columns, dtype=np.int32) * size

    def half(index: int) -> Array:
        out, held = np.zeros((columns, size, kinds, width)), np.empty(kinds * width)
        for start in range(index * _ROWS_AT_ONCE, rows, 2 * _ROWS_AT_ONCE):
            part = slice(start, min(start + _ROWS_AT_ONCE, rows))
            length = part.stop - start
            if design is None:
                values = np.ones((length, width))
            else:
                values = passes.expand(block.pick(np.arange(start, part.stop)), design, True, False)
            _ADD_UP(length, values, width, factors[part], kinds, bins[part] + offsets, columns, held, out)
        return out

    first, *others = pool.run_all(half, 1 + (rows > _ROWS_AT_ONCE))
    return sum(others, first)[..., :count]
