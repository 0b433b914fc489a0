"""Whole curves and whole interactions, each shrunk by its own evidence, beside the terms that were picked one by one.

Picking finds sharp features, and misses what is spread thinly over many knots or levels. Here every column gets a
spline and the likeliest pairs get a grid, as in a generalised additive model, and what the rows do not bear out goes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, compress, pairwise

import numpy as np

from steepest.data import Block, Design, Term, Terms, level, ramp
from steepest.linear import ModelSpec
from steepest.native import Array
from steepest.objective import passes
from steepest.solvers import TINY
from steepest.workflow.improve.axes import Axes, Axis, height
from steepest.workflow.improve.evidence import FIXED, Group, GroupKind, shrinkage
from steepest.workflow.improve.fitting import FoldFit, Learner, SampleFold

COLUMNS, CATEGORIES = GroupKind(2.5, 4.0), GroupKind(2.5, 2.0)
CURVES, PAIRS = GroupKind(5.0, 0.3, 1.2), GroupKind(20.0, 0.3, 1.2)
LONE_CATEGORIES = CATEGORIES._replace(borrowed=0.3)  # of which most may have no effect at all
_FEW_PIECES = 6
_FINE_PIECES, _ROWS_PER_PIECE, _MOST_FINE = 128, 4, 2
_FOR_FINE = 3.0  # standard errors of the score test
WIDEST = 1200  # plain features: the cost grows with the cube
CURVE_AXES, PAIR_AXES, _MOST_PAIRS = 40, 14, 12
_CURVE_TERMS, _PAIR_TERMS = 400, 250  # that are tried, of each kind
_FEWEST_OF_A_LEVEL = 8  # rows, for it to get a slope of its own
_WORTH_KEEPING = 0.3  # of one weight: a group that the rows bear out less is dropped
_ROUND_STEPS = (1, 2, 5)


def spline(axis: Axis, pieces: int) -> list[Term]:
    """Ramps end to end, between round numbers near evenly spaced knots, so that like rows give the same terms."""
    knots = np.array(axis.knots)
    if len(knots) > pieces + 1:
        knots = knots[np.linspace(0, len(knots) - 1, pieces + 1).round().astype(np.intp)]
        room = np.minimum(np.diff(knots)[:-1], np.diff(knots)[1:])
        knots[1:-1] = list(map(_rounded, knots[1:-1], room))
    return [(ramp(axis.place[1], low, high),) for low, high in pairwise(np.unique(knots).tolist())]


def _rounded(value: float, room: float) -> float:
    unit = 10.0 ** math.floor(math.log10(room))
    step = unit * max(size for size in _ROUND_STEPS if size * unit <= room or size == 1)
    return float(f"{round(value / step) * step:.15g}") + 0.0


def curves(axes: Sequence[Axis], rows: int) -> list[list[Term]]:
    curved = [axis for axis in axes if axis.is_curved and not axis.is_clock]
    pieces = min(int(np.clip(math.sqrt(rows) / 2.5, 4, 32)), _CURVE_TERMS // max(len(curved), 1))
    return [spline(axis, pieces) for axis in curved]


def fine_curves(learner: Learner, fit: FoldFit, axes: Sequence[Axis]) -> list[list[Term]]:
    """Splines of many pieces, for the columns along which neighbouring rows still share their errors."""
    train, gradients = fit.fold.train, learner.derivatives(fit)[:, 1:]
    found: list[tuple[float, list[Term]]] = []
    shares = np.linspace(0, len(train) - 1, min(_FINE_PIECES, len(train) // _ROWS_PER_PIECE) + 1).astype(np.intp)
    for axis in (axis for axis in axes if axis.is_curved and not axis.is_clock and not axis.is_code):
        knots = np.unique(np.sort(values := train.column(axis.place[1]).astype(np.float64))[shares])
        if len(knots) <= _FEW_PIECES * 2:
            continue
        bins = np.searchsorted(knots, values)
        pulls = np.sum([np.square(np.bincount(bins, own)) for own in gradients.T], axis=0)
        noise = np.bincount(bins, np.square(gradients).sum(axis=1))
        if (score := (pulls - noise).sum() / max(np.sqrt(2 * np.square(noise).sum()), TINY)) > _FOR_FINE:
            found.append((-score, [(ramp(axis.place[1], *ends),) for ends in pairwise(knots.tolist())]))
    return [terms for _, terms in sorted(found)[:_MOST_FINE]]


def pairs(learner: Learner, fit: FoldFit, axes: Sequence[Axis]) -> list[list[Term]]:
    """The grids of those pairs of columns that a score test of their variance likes best."""
    train, derivatives = fit.fold.train, learner.derivatives(fit)
    bases = [own for axis in axes if axis.can_interact and not axis.is_clock and (own := _coarse(axis, len(train)))]
    if len(bases) < 2:
        return []
    every, curvatures = [term for basis in bases for term in basis], derivatives[:, 0]
    values = passes.expand(train, Design.unshifted(len(every), terms=Terms(every)), check=False) / [*map(height, every)]
    values -= np.einsum("i,ij->j", curvatures, values) / curvatures.sum()
    gradients, replicas = derivatives[:, 1:], max(learner.loss.outputs - 1, 1)
    pulls = np.sum([np.square(_products(values, own)) for own in gradients.T], axis=0) / replicas
    noise = _products(np.square(values), np.square(gradients).sum(axis=1) / replicas)
    places = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, bases)]))]

    def score(pair: tuple[int, int]) -> float:
        cells = places[pair[0]], places[pair[1]]
        return float((pulls[cells] - noise[cells]).sum() / max(np.sqrt(np.square(noise[cells]).sum()), TINY))

    found, room = [], _PAIR_TERMS
    for one, other in sorted(combinations(range(len(bases)), 2), key=score, reverse=True)[:_MOST_PAIRS]:
        grid = [tuple(sorted(first + second)) for first in bases[one] for second in bases[other]]
        grid = [own for term in grid for own in learner.constraints.variants(term)]
        if len(grid) <= min(room, 0.7 * _PAIR_TERMS) and score((one, other)) > 0:
            found.append(grid)
            room -= len(grid)
    return found


def _coarse(axis: Axis, rows: int) -> list[Term]:
    if not axis.place[0]:
        return spline(axis, 2 if rows < 1000 else 3 if rows < 5000 else 4)
    common = np.bincount(axis.bins, minlength=len(axis.knots))[: len(axis.knots)] >= _FEWEST_OF_A_LEVEL
    codes = list(compress(axis.knots, common))
    return [(level(axis.place[1], int(code)),) for code in (codes[:1] if len(axis.knots) == 2 else codes)]


def _products(values: Array, weights: Array) -> Array:
    block = Block(len(values), values, weights=np.ascontiguousarray(weights))
    return np.asarray(passes.products_of(block, Design.of(block))[1:, 1:])


def smoothed(
    learner: Learner, fit: FoldFit, picked: dict[Term, float], splines: list[list[Term]], grids: list[list[Term]]
) -> FoldFit:
    """With the `picked` terms at their own strengths, and those of the others that the evidence keeps."""
    offered, known = [], set(picked)
    for kind, own, size in [(CURVES, own, len(own)) for own in splines] + [(PAIRS, own, 1) for own in grids]:
        if new := [term for term in own if term not in known]:
            offered.append((kind, new, size))
            known.update(new)
    groups = [Group(COLUMNS, np.array([size * size])) for size in learner.sizes["standard"].tolist()]
    groups.append(Group(FIXED, np.array([*picked.values()])))
    added = slice(len(groups), len(groups) + len(offered))
    groups += [Group(kind, size * np.square([*map(height, terms)])) for kind, terms, size in offered]
    groups += [Group(CATEGORIES, np.ones(count)) for count in learner.sample.levels]
    groups.append(Group(CATEGORIES, np.ones(learner.design.sparse - sum(learner.sample.levels))))
    terms = (*picked, *(term for _, own, _ in offered for term in own))
    found, is_kept = shrinkage(learner, fit, learner.design_with(terms), groups), np.ones(len(groups), bool)
    is_kept[added] = found.freedom[added] > _WORTH_KEEPING
    kept = np.append(True, np.repeat(is_kept, [len(group.shape) for group in groups]))
    terms = tuple(compress(terms, kept[1 + len(learner.plain) :]))
    return replace(learner.moved(fit, terms), strengths=found.strengths[kept])


def smooth_fit(rows: Block, most_pairs: int = 0) -> tuple[Design, Array, float]:
    """Least squares on splines, levels and grids of numbers, which are flat beyond the rows; and its effective size."""
    axes, learner = Axes(rows), Learner(rows, ModelSpec())
    numbers = [axis for place in range(rows.dense_width) if (axis := axes[False, place])]
    splines = [spline(axis, _FEW_PIECES) for axis in numbers]
    terms = [term for own in splines for term in own]
    if not terms:
        return Design.of(rows), np.zeros(0), 0.0
    design = Design.unshifted(0, rows.sparse_width, Terms(terms))
    groups = [Group(CURVES, len(own) * np.square([*map(height, own)])) for own in splines]
    levels = [Group(LONE_CATEGORIES, np.ones(count)) for count in rows.levels]
    mean = rows.y.mean() * np.eye(1, learner.design.width)
    flat = FoldFit(SampleFold(np.arange(len(rows)), rows, rows), (), learner.design, mean)
    found = shrinkage(learner, flat, design, groups + levels)
    if most_pairs and (grids := pairs(learner, FoldFit(flat.fold, (), design, found.weights), numbers)[:most_pairs]):
        design = Design.unshifted(0, rows.sparse_width, Terms([*terms, *(term for own in grids for term in own)]))
        groups += [Group(PAIRS, np.square([*map(height, own)])) for own in grids]
        found = shrinkage(learner, flat, design, groups + levels)
    return design, found.weights, float(found.freedom.sum())
