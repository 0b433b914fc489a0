"""Measuring a model on a sample of its training rows: each column's importance, its effect, and those of pairs."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from steepest.data import Block, Design, Independence, Source, Term, Terms, column
from steepest.native import Array
from steepest.objective import passes
from steepest.solvers import PATH_LIMIT
from steepest.workflow.cleaning import Cleaning
from steepest.workflow.effects import uncertainty
from steepest.workflow.effects.profiles import GAP_LEVELS, MOST_LEVELS, EffectProfile, Partner, Sketch, commonest
from steepest.workflow.explain import Features
from steepest.workflow.improve.axes import Place, place_of
from steepest.workflow.predictor import Predictor

MEASURED_COLUMNS, MEASURED_PAIRS = 100, 20
TWINS = 0.995  # the correlation from which two columns are shown as one
_ROWS_FOR_TWINS = 20
_ROWS, _MOST_CELLS = 4000, 2_000_000
_TAUGHT_ROWS, _SHUFFLED_ROWS, _ROWS_PER_LEVEL, _ROWS_PER_CELL = 1000, 1500, 200, 60
_EDGES = np.linspace(0.01, 0.99, 33)  # as shares of the rows
_PAIR_EDGES, _PARTNER_EDGES = np.linspace(0.02, 0.98, 13), np.array([0.1, 0.5, 0.9])
_PAIR_LEVELS, _PARTNER_LEVELS = 10, 4
_MOST_OUTPUTS = 30  # past which no profile is kept


class _Measuring(NamedTuple):
    rows: Block  # compact, with separate columns
    cleaning: Cleaning
    predictor: Predictor
    features: Features
    followers: Mapping[int, list[tuple[int, float]]]  # a dense column's twins, and how far each moves with it

    def moved(self, rows: Block, changes: Mapping[Place, Array]) -> Block:
        """With these values in place of their own. Twins move along."""
        dense, codes = list(rows.dense), list(rows.codes)
        for (is_category, place), values in changes.items():
            for twin, slope in () if is_category else self.followers.get(place, ()):
                dense[twin] = dense[twin] + slope * (values - dense[place])
            (codes if is_category else dense)[place] = np.ascontiguousarray(
                values, np.int32 if is_category else np.float64
            )
        return replace(rows, dense=tuple(dense), codes=tuple(codes))

    def terms_of(self, *own: Place) -> tuple[Array, Design]:
        """The places among the weights of the dense terms that they have a part in, and a design of those alone."""
        inputs = {*own, *((False, twin) for each in own if not each[0] for twin, _ in self.followers.get(each[1], ()))}
        found: dict[int, Term]
        if (terms := self.predictor.linear.design.terms) is None:
            found = {place: (column(place),) for is_category, place in inputs if not is_category}
        else:
            every = enumerate(terms.terms)
            found = {at: term for at, term in every if not inputs.isdisjoint(map(place_of, term))}
        return 1 + np.array([*found], np.intp), Design.unshifted(0, 0, Terms(found.values()))

    def known(self, place: int) -> Array:
        """Which rows have a value of their own in a dense column, and no filled gap."""
        dense = self.cleaning.dense
        is_flagged = place + 1 < len(dense) and dense[place + 1][1:3] == (dense[place].column, "flag")
        return np.asarray(self.rows.dense[place + 1] == 0) if is_flagged else np.ones(len(self.rows), bool)

    def grid(self, own: Place, shares: Array, most: int) -> Array:
        """Quantiles of a number, or a category's commonest codes."""
        if own[0]:
            return commonest(np.bincount(self.rows.codes[own[1]] + 1)[1:], most)
        values, counts = np.unique(self.rows.dense[own[1]][self.known(own[1])], return_counts=True)
        # A column that is mostly zeros would otherwise have no points where it varies.
        values = np.repeat(values, np.minimum(counts, counts.sum() - counts + 1))
        edges = np.unique(values[(shares * len(values)).astype(np.intp)]) if len(values) else values
        edges = edges if len(edges) > 1 else np.unique([*values[:1], *values[-1:]])
        # Rounded, they are easier to read, and no copies of cells.
        digits = 2 - math.floor(math.log10(np.diff(edges).min())) if len(edges) > 1 else 0
        return np.array([round(edge, digits) for edge in edges.tolist()], np.float64)

    def named(self, own: Place, grid: Array) -> Partner:
        if not own[0]:
            return Partner(*self.cleaning.dense[own[1]][:2], points=grid)
        name, source, levels = self.cleaning.categories[own[1]]
        return Partner(name, source, levels=tuple(levels[code] for code in grid))

    def some(self, count: int) -> Array:
        return np.arange(0, len(self.rows), -(-len(self.rows) // count))


def sketched(
    train: Source[Block], cleaning: Cleaning, predictor: Predictor, features: Features, independence: Independence
) -> Sketch:
    """`train` has the weights that the model learned with."""
    linear, sketch = predictor.linear, Sketch()
    if linear.status != "diverged" and cleaning.feature_names:
        sample = train.sample(min(_ROWS, _MOST_CELLS // (1 + len(cleaning.dense)) + 100)).counted().compact()
        with np.errstate(all="ignore"):
            sketch = _measured(sample, cleaning, predictor, features, independence)
    if len(cleaning.feature_names) <= 2 or (linear.spec.descent is not None and linear.design.width <= PATH_LIMIT):
        sketch.rows = train.sample(_TAUGHT_ROWS)
    return sketch


def _measured(
    sample: Block, cleaning: Cleaning, predictor: Predictor, features: Features, independence: Independence
) -> Sketch:
    linear, rough = predictor.linear, features.variances(predictor.linear)
    chosen = set(sorted(rough, key=lambda name: -rough[name])[:MEASURED_COLUMNS])
    inputs: dict[str, list[Place]] = {name: [] for name in rough if name in chosen}
    for place, feature in enumerate(cleaning.dense):
        inputs.get(feature.column, []).append((False, place))
    for place, category in enumerate(cleaning.categories):
        inputs.get(category.column, []).append((True, place))
    rows = replace(sample, dense=tuple(map(sample.column, range(sample.dense_width))))
    numbers = [
        at
        for own in inputs.values()
        for is_category, at in own
        if not is_category and cleaning.dense[at].role == "number"
    ]
    work = _Measuring(rows, cleaning, predictor, features, _followers(rows, numbers))
    twins = [[cleaning.dense[at].column for at in (lead, *dict(rest))] for lead, rest in work.followers.items()]
    for lead, *rest in twins:
        inputs[lead] += [own for name in rest for own in inputs.pop(name)]
    importances = dict(_importances(work, inputs))
    # The others' follow from their weights alone, at the median rate of these.
    rate = np.median([importances[name] / rough[name] for name in importances if rough[name]] or [0])
    importances |= {name: importances[lead] for lead, *rest in twins for name in rest}
    importances = {name: float(np.nan_to_num(importances.get(name, rate * size))) for name, size in rough.items()}
    if len(linear.weights) > _MOST_OUTPUTS:
        return Sketch((), importances, tuple(map(tuple, twins)))
    learned = predictor.transform.apply(sample) if predictor.transform else sample
    covariance, following = (
        uncertainty.covariance(linear, learned, independence),
        {at for own in work.followers.values() for at, _ in own},
    )
    shown = [
        own for every in inputs.values() for own in every
        if own[0] or (cleaning.dense[own[1]].role in ("number", "trend") and own[1] not in following)
    ]  # fmt: skip
    flags = [own for every in inputs.values() for own in every if not own[0] and cleaning.dense[own[1]].role == "flag"]
    profiles = [_profile(work, own, covariance) for own in shown + flags]
    profiles += [_of_pair(work, *own) for own in _pairs(work, shown)]
    return Sketch(tuple(filter(None, profiles)), importances, tuple(map(tuple, twins)))


def _followers(rows: Block, places: Sequence[int]) -> dict[int, list[tuple[int, float]]]:
    # Among few rows, some of many columns would agree by chance.
    if len(places) < 2 or len(rows) < _ROWS_FOR_TWINS:
        return {}
    values = np.array([rows.dense[place] for place in places], np.float64)
    values -= values.mean(axis=1, keepdims=True)
    products = passes.times_rows(values, values)
    are_twins = np.square(products) > TWINS**2 * np.outer(products.diagonal(), products.diagonal())
    found, taken = {}, set[int]()
    for lead in range(len(places)):
        if lead not in taken and (
            rest := [at for at in np.flatnonzero(are_twins[lead]).tolist() if at > lead and at not in taken]
        ):
            found[places[lead]] = [(places[at], products[lead, at] / products[lead, lead]) for at in rest]
            taken.update(rest)
    return found


def _importances(work: _Measuring, inputs: Mapping[str, list[Place]]) -> Iterator[tuple[str, float]]:
    """How far the loss would rise if a column were shuffled, were the labels drawn from the model itself."""
    predictor, linear, random = work.predictor, work.predictor.linear, np.random.default_rng(0)
    count = max(min(_SHUFFLED_ROWS, _MOST_CELLS // linear.weights[:, : 1 + linear.design.dense].size), 50)
    rows = work.rows.pick(np.resize(random.permutation(len(work.rows)), count)).compact()
    others, raw, first_word = (
        random.integers(len(work.rows), size=count),
        linear.decision(rows),
        linear.design.dense + sum(rows.levels),
    )
    donors, shuffling = work.rows.pick(others).compact(), work._replace(followers={})

    def outcome(own: Array) -> Array:
        if linear.spec.classes:
            return np.maximum(predictor.probabilities(own), 1e-15)
        return predictor.values(predictor.transform.tamed(own) if predictor.transform else own)

    before = outcome(raw)
    for name, own in inputs.items():
        if own:
            changes = {each: (donors.codes if each[0] else donors.dense)[each[1]] for each in own}
            shuffled = linear.decision(shuffling.moved(rows, changes))
        else:  # words, whose weights only add up
            places, weights = 1 + np.array(work.features.by_column[name]), np.zeros(linear.weights.shape)
            weights[:, places[places > first_word]] = linear.weights[:, places[places > first_word]]
            shuffled = (
                raw + passes.predict(donors, linear.design, weights) - passes.predict(rows, linear.design, weights)
            )
        after = outcome(shuffled)
        losses = (before * np.log(before / after)).sum(axis=1) if linear.spec.classes else np.square(after - before)
        yield name, max(float(np.average(losses, weights=rows.row_weights)), 0.0)


def _profile(work: _Measuring, own: Place, covariance: Array | None) -> EffectProfile | None:
    grid = work.grid(own, _EDGES, MOST_LEVELS)
    if len(grid) < 2:
        return None
    is_flag = not own[0] and work.cleaning.dense[own[1]].role == "flag"
    places, changes = (_among if own[0] else _of_gaps if is_flag else _along)(work, own, grid)
    errors = None
    if covariance is not None:
        variances = np.einsum("ij,jk,ik->i", changes, covariance[np.ix_(places, places)], changes, optimize=False)
        errors = np.sqrt(np.maximum(variances, 0))[:, None]
    axis, moves = work.named(own, grid), np.einsum("ij,kj->ik", changes, work.predictor.linear.weights[:, places])
    points, levels = (None, GAP_LEVELS) if is_flag else (axis.points, axis.levels)
    return EffectProfile(axis.name, axis.column, moves, points, levels, errors)


def _along(work: _Measuring, own: Place, edges: Array) -> tuple[Array, Array]:
    """Some features' places, and how each changes along a number: (edges, features).

    These are accumulated local effects: each row moves only between the quantiles on either side of it. Moving every
    row over the whole range would ask about rows that cannot exist, where columns go together.
    """
    (places, design), values = work.terms_of(own), work.rows.dense[own[1]]
    bins, weights = (
        np.clip(np.searchsorted(edges, values), 1, len(edges) - 1),
        work.rows.row_weights * work.known(own[1]),
    )
    above, below = (
        passes.expand(work.moved(work.rows, {own: edges[at]}), design, check=False) for at in (bins, bins - 1)
    )
    totals = np.bincount(bins, weights, len(edges))
    steps = np.column_stack([np.bincount(bins, each * weights, len(edges)) for each in (above - below).T])
    curves = (steps / np.where(totals > 0, totals, 1)[:, None]).cumsum(axis=0)
    # Each row's share of the average lies between its two edges.
    near = np.clip((values - edges[bins - 1]) / np.diff(edges)[bins - 1], 0, 1) * weights
    shares = np.bincount(bins, near, len(edges)) + np.bincount(bins - 1, weights - near, len(edges))
    return places, curves - np.einsum("i,ij->j", shares, curves) / shares.sum()


def _among(work: _Measuring, own: Place, codes: Array) -> tuple[Array, Array]:
    """The same among levels: the mean features of the same rows, had they all each level in turn."""
    (places, design), few, rows = work.terms_of(own), work.some(_ROWS_PER_LEVEL), work.rows
    means = np.eye(len(codes))
    if len(places):
        copies = work.moved(rows.pick(np.tile(few, len(codes))).compact(), {own: np.repeat(codes, len(few))})
        means = np.c_[passes.expand(copies, design, check=False).reshape(len(codes), len(few), -1).mean(axis=1), means]
    shares = np.bincount(rows.codes[own[1]] + 1, rows.row_weights)[1 + codes]
    first = work.predictor.linear.design.level_places(rows.levels)[own[1]].start
    return np.append(places, first + codes), means - np.einsum("i,ij->j", shares, means) / shares.sum()


def _of_gaps(work: _Measuring, flag: Place, _: Array) -> tuple[Array, Array]:
    """The same for rows that have a number: as they are, and had it been missing."""
    rows, dense = work.rows, work.cleaning.dense
    known, values = rows.dense[flag[1]] == 0, {flag: 1.0}
    if flag[1] and dense[flag[1] - 1].column == dense[flag[1]].column:  # a constant number has only its flag
        values[False, flag[1] - 1] = dense[flag[1] - 1].mean
    (places, design), given = work.terms_of(*values), rows.pick(known).compact()
    emptied = work.moved(given, {own: np.full(len(given), value) for own, value in values.items()})
    before, after = (
        np.average(passes.expand(own, design, check=False), 0, given.row_weights) for own in (given, emptied)
    )
    return places, np.outer([0, 1] - np.average(~known, weights=rows.row_weights), after - before)


def _pairs(work: _Measuring, shown: Sequence[Place]) -> list[tuple[Place, Place]]:
    """Those whose products move the predictions most, each with a number first if it has one."""
    linear, sizes = work.predictor.linear, Counter[tuple[Place, Place]]()
    leads = {(False, twin): (False, lead) for lead, rest in work.followers.items() for twin, _ in rest}
    moves = np.square(work.features.influence(linear)).tolist()
    for term, move in zip(linear.design.terms.terms if linear.design.terms else (), moves, strict=False):
        own = {leads.get(each, each) for each in map(place_of, term)}
        for pair in combinations(sorted(own.intersection(shown)), 2):
            sizes[pair] += move
    return [pair for pair, size in sizes.most_common(MEASURED_PAIRS) if size > 0]


def _of_pair(work: _Measuring, one: Place, other: Place) -> EffectProfile | None:
    """Their partial dependence, with the one that has more values first."""
    first = work.grid(one, _PAIR_EDGES, _PAIR_LEVELS)
    if one[0] == other[0] and len(rival := work.grid(other, _PAIR_EDGES, _PAIR_LEVELS)) > len(first):
        one, other, first = other, one, rival
    second = work.grid(other, _PARTNER_EDGES, _PARTNER_LEVELS)
    if min(len(first), len(second)) < 2:
        return None
    few, linear = work.some(_ROWS_PER_CELL), work.predictor.linear
    cells = np.meshgrid(first, second, few, indexing="ij")
    copies = work.moved(work.rows.pick(cells[2].ravel()).compact(), {one: cells[0].ravel(), other: cells[1].ravel()})
    means = linear.decision(copies).reshape(-1, len(few), len(linear.weights)).mean(axis=1)
    axis, changes = work.named(one, first), means - linear.decision(work.rows.pick(few)).mean(axis=0)
    return EffectProfile(axis.name, axis.column, changes, axis.points, axis.levels, None, work.named(other, second))
