"""One round of forward selection within one fold. It sees that fold's training rows and no others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from steepest.data import Term
from steepest.linear import FOLD_DEPENDENT, NormalEquation
from steepest.native import LEVEL, Array, Cholesky, times
from steepest.solvers import TINY
from steepest.workflow.improve import screen
from steepest.workflow.improve.axes import Axes, Axis, place_of
from steepest.workflow.improve.fitting import FoldFit, Learner, Tuning, newton_sums
from steepest.workflow.improve.screen import histograms

_CURVE_AXES, _PRODUCT_AXES = 96, 24  # columns that one round looks at
_PARENTS = 63  # known terms that one round multiplies with them
_NEW = 1e-7  # of a candidate's sum of squares: if the model leaves less of it, its gain is rounding
# One level times something else, on fewer rows than both of these, must gain so many times as much as other terms.
_THIN_SHARE, _THIN_ROWS, _THIN_BAR = 0.03, 50, 3.0
_HEAD = 150  # of a wide table's dense and of its sparse features, those that new terms are set against


class ForwardSelection:
    def __init__(self, learner: Learner, axes: Axes, seed: int) -> None:
        self.learner, self.axes, self.random = learner, axes, np.random.default_rng(seed)

    def curves(self, fit: FoldFit, tuning: Tuning, count: int) -> FoldFit:
        axes = [axis for axis in self.strongest(fit, _CURVE_AXES) if axis.is_curved]
        return self._screened(fit, tuning, count, axes, [])

    def interactions(self, fit: FoldFit, tuning: Tuning, count: int) -> FoldFit:
        axes = [axis for axis in self.strongest(fit, _PRODUCT_AXES) if axis.can_interact]
        pool = {part: None for term in fit.terms for part in _parts(term)}
        sides = [side for axis in axes for side in axis.sides() if side not in pool]
        parents = self._some(list(pool), _PARENTS - min(len(sides), _PARENTS // 3))
        return self._screened(fit, tuning, count, axes, parents + self._some(sides, _PARENTS - len(parents)))

    def codes(self, fit: FoldFit, tuning: Tuning, count: int) -> FoldFit:
        """Give each value its own term, in columns of whole numbers whose effect jumps about."""
        axes = [axis for axis in self.strongest(fit, _CURVE_AXES) if axis.is_code]
        axes = [axis for axis in axes if axis.place[1] not in self.learner.constraints.directions]
        if not axes:
            return fit
        derivatives = self.learner.derivatives(fit)
        sums = histograms(fit.fold.train, [], derivatives, _bins(axes, fit), self.axes.size)[..., 0]
        noise, terms = _dispersion(derivatives), list[Term]()
        for axis, own in zip(axes, sums, strict=True):
            if len(terms) + len(axis.knots) <= count and _is_ragged(own[: len(axis.knots)], noise):
                # Without a penalty, two values are left to the intercept and the column itself.
                terms += map(axis.indicator, axis.knots if tuning.alpha or tuning.terms else axis.knots[1:-1])
        return self.learner.moved(fit, (*fit.terms, *terms)) if terms else fit

    def _some(self, terms: list[Term], count: int) -> list[Term]:
        if len(terms) <= count:
            return terms
        return [terms[index] for index in self.random.choice(len(terms), count, replace=False).tolist()]

    def _effects(self, fit: FoldFit) -> Array:
        """How far each plain dense column moves the predictions."""
        assert fit.weights is not None
        sizes = self.learner.sizes["standard"]
        return np.asarray(np.abs(fit.weights[:, 1 : 1 + len(sizes)]).max(axis=0) * sizes)

    def strongest(self, fit: FoldFit, count: int, drawn: bool = True) -> list[Axis]:
        """Every column's axis or, of too many, the strongest: with some that are `drawn` from the rest."""
        assert fit.weights is not None
        learner, train = self.learner, fit.fold.train
        dense = train.dense_width
        if len(chosen := np.arange(dense + len(train.levels))) > count:
            levels = np.square(fit.weights[:, 1 + fit.design.dense :]).max(axis=0) * learner.presence
            totals = np.concatenate([[0], np.cumsum(levels)])[np.cumsum([0, *train.levels])]
            effects = np.concatenate([self._effects(fit), np.sqrt(np.diff(totals) / len(self.axes.block))])
            used = {place_of(factor) for term in fit.terms for factor in term}
            effects[[place + dense * is_category for is_category, place in used]] *= 2
            order, sure = np.argsort(-effects, kind="stable"), 2 * count // 3 if drawn else count
            chosen = np.append(order[:sure], self.random.choice(order[sure:], count - sure, replace=False))
        places = ((True, at - dense) if at >= dense else (False, at) for at in chosen.tolist())
        return [axis for place in places if (axis := self.axes[place])]

    def _screened(self, fit: FoldFit, tuning: Tuning, count: int, axes: list[Axis], parents: list[Term]) -> FoldFit:
        if not axes or count < 1:
            return fit
        spec, derivatives = self.learner.spec, self.learner.derivatives(fit)
        total, wanted = 1 if spec.reduction == "sum" else fit.fold.source.shape.weight, 24 + 3 * count
        strength = (tuning.terms or 0) * spec.alpha_unit * total
        found = screen.shortlist(fit.fold.train, _bins(axes, fit), derivatives, axes, parents, strength, wanted)
        # The screen does not allow for the plain trend, which every change of trend resembles.
        found += [
            (own.factor(at, False),) for own in axes if own.is_clock and not parents for at in range(len(own.spans))
        ]
        known = set(fit.terms)
        found = [own for term in found for own in self.learner.constraints.variants(term)]
        found = [term for term in dict.fromkeys(found) if term not in known]
        return self._chosen(fit, tuning, count, found, derivatives) if found else fit

    def _chosen(self, fit: FoldFit, tuning: Tuning, count: int, found: list[Term], derivatives: Array) -> FoldFit:
        """Add the best of `found`, each judged by what it gains once all other weights have adjusted."""
        assert fit.weights is not None
        learner, plain = self.learner, len(self.learner.plain)
        dense, sparse = np.arange(plain), np.arange(fit.design.sparse)
        if not learner.whole:
            dense = np.argsort(-self._effects(fit), kind="stable")[:_HEAD]
            sparse = np.argsort(-learner.presence, kind="stable")[:_HEAD]
        design = learner.narrowed(dense, [*fit.terms, *found])
        hessian, downhill = newton_sums(fit.fold.train, design, derivatives, sparse)

        first, end = 1 + design.dense - len(found), 1 + design.dense
        old, new = np.r_[:first, end : len(hessian)], slice(first, end)
        own = np.r_[0, 1 + dense, 1 + plain : 1 + fit.design.dense, 1 + fit.design.dense + sparse]
        l2 = learner.penalty(fit.fold, [*fit.terms, *found], tuning).l2 * fit.fold.source.shape.weight
        added = slice(1 + fit.design.dense, 1 + fit.design.dense + len(found))
        ridge, weights = np.delete(l2, added)[own], fit.weights[:, own]
        among_old = hessian.take(old, axis=1)
        factor = Cholesky(among_old[old] + np.diag(ridge), FOLD_DEPENDENT)
        shared = factor.solve(among_old[new], half=True)
        pending = factor.solve(downhill[:, old] - ridge * weights, half=True)
        pulls = downhill[:, new] - [times(shared, row) for row in pending]
        among_new = hessian[new, new] + np.diag(l2[added])
        # The bar rises with the rows, as Schwarz's criterion does, and with each class that needs a weight.
        least = _dispersion(derivatives) * (np.log(len(derivatives)) + 1.5 * (max(len(pulls), 2) - 3))
        bars = least * np.where(_are_thin(found, hessian, new, len(derivatives)), _THIN_BAR, 1)
        picks = greedy(among_new, shared, pulls, count, bars, learner.constraints.signs(found))
        if not picks:
            return fit
        grown = learner.moved(fit, (*fit.terms, *(found[pick] for pick in picks)))
        if not learner.solves_directly:
            return grown
        kept = np.r_[:first, first + np.array(picks), end : len(hessian)]
        sides = downhill[:, kept] + times(among_old[kept], weights[0])
        return replace(grown, equation=NormalEquation(hessian.take(kept, axis=0).take(kept, axis=1) / 2, sides / 2))


def _are_thin(terms: Sequence[Term], hessian: Array, places: slice, rows: int) -> Array:
    """Which are products with a level that rest on few rows, by Kish's effective number."""
    shares = np.square(hessian[0, places]) / np.maximum(hessian.diagonal()[places] * hessian[0, 0], TINY)
    are_products = [len(term) > 1 and any(factor.kind == LEVEL for factor in term) for term in terms]
    return np.asarray(are_products & (shares * rows < min(_THIN_SHARE * rows, _THIN_ROWS)))


def greedy(matrix: Array, shared: Array, pulls: Array, count: int, least: Array | float, signs: Array) -> list[int]:
    """A pivoted Cholesky factor of `matrix - shared @ shared.T`, whose pivots are those that gain most.

    Each must gain more than its `least`, with a weight of its own sign if it has one.
    """
    done = shared.shape[1]
    lower = np.hstack([shared, np.zeros((len(shared), count))])
    left, floor = matrix.diagonal() - np.square(shared).sum(axis=1), _NEW * matrix.diagonal() + 1e-300
    picks: list[int] = []
    while len(picks) < count:
        gains = np.square(pulls).sum(axis=0) / np.where((left <= floor) | (pulls[0] * signs < 0), np.inf, left)
        gains = np.where(gains > least, gains, 0)
        if not gains[pick := int(gains.argmax())]:
            break
        root = np.sqrt(left[pick])
        lower[:, done + len(picks)] = step = (matrix[pick] - times(lower, lower[pick])) / root
        pulls = pulls - pulls[:, pick, None] * (step / root)
        left -= step * step
        left[pick] = 0
        picks.append(pick)
    return picks


def _parts(term: Term) -> list[Term]:
    """The term and what is left of it without one factor, as far as they have room for another."""
    parts = [term, *combinations(term, len(term) - 1)]
    return [part for part in parts if 0 < len(part) < screen.MOST_FACTORS]


def _bins(axes: Sequence[Axis], fit: FoldFit) -> Array:
    return np.column_stack([axis.bins[fit.fold.rows] for axis in axes])


def _dispersion(derivatives: Array) -> float:
    """What a term that is pure noise gains, on average."""
    return float(np.square(derivatives[:, 1:]).sum() / derivatives[:, 0].sum() / max(derivatives.shape[1] - 2, 1))


def _is_ragged(sums: Array, noise: float) -> bool:
    """Whether a smooth curve misses much of the values' mean residuals, and far more than chance would."""
    sums = sums[sums[:, 0] > 0]
    degree = min(3, len(sums) // 2)
    space = (len(sums) - 1 - degree) * max(sums.shape[1] - 2, 1)
    if space < 1:
        return False
    roots = np.sqrt(sums[:, :1])
    means = sums[:, 1:] / roots
    smooth = np.linalg.qr(np.vander(np.linspace(-1, 1, len(sums)), degree + 1) * roots)[0]
    ragged = np.square(means - smooth @ (smooth.T @ means)).sum()
    return bool(ragged > noise * (space + 4 * np.sqrt(2 * space) + 4) and 3 * ragged > np.square(means).sum())
