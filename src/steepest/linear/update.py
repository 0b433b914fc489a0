"""Learning from a batch of new rows in whatever order: minimise their loss plus a stand-in for the earlier rows'."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest.data import Block, Design, MemorySource, Source, shuffled
from steepest.linear.model import LinearModel
from steepest.linear.training import Setup, assemble, separate_fits
from steepest.native import Array, inner
from steepest.objective import EarlierRows, Loss, MeanRows, Penalty, Prior, Problem, Products, passes, triangles
from steepest.solvers import LEAST_SCALE, History, Outcome, Solution, Tolerance, hessian, optimum

WHOLE_LIMIT = 1000  # weights up to which the earlier rows' whole Hessian is kept
_CURVATURE_ROWS, _ROWS_PER_WEIGHT = 50_000, 200  # that measure it: it weighs old against new, and needs no more digits
_MEAN_ROWS, _ROWS_PER_MEAN = 16, 20  # for each output, and in each
_FOR_ROBUST = 8  # times as many are kept over updates, since such a loss curves only near each row's own label
_ANONYMOUS = 5  # no row makes up more than one part in so many of a mean, which would then give it away
_AVERAGED_ROWS = 2000
_BANDWIDTH = 0.1  # of the median error: the width over which a kink is smoothed, to measure its curvature
_FAINT = 1e-3  # of one row's curvature
_FAINTER, _HELD = 10, 0.1  # a standardised weight that moves so far under a penalty so much weaker has no optimum
_FLAT = 1e-100  # stands for no curvature
_CELLS_AT_ONCE = 1 << 25


def can_resume(model: LinearModel) -> bool:
    """Whether it needs a stand-in for its earlier rows, and can use one. Least squares has its summary."""
    has_summary = model.summary is not None and model.spec.descent is None
    return model.rows > 0 and not has_summary and model.spec.loss.smoothness != "step" and model.status != "diverged"


def with_earlier_rows(model: LinearModel, source: Source[Block]) -> LinearModel:
    """With what `resumed` needs of its training rows."""
    if not can_resume(model):
        return model
    # A self-trained model has had more rows than these.
    balanced = partial(_balanced, model=model, always=source.shape.rows != model.rows)
    fits = _problems(model, source)
    return replace(model, earlier=[balanced(_measured(_at_scale(own, x, model), x), own, x) for own, x in fits])


def resumed(model: LinearModel, source: Source[Block]) -> LinearModel:
    """About the model that one fit to its own rows and these would give."""
    spec, shape, solutions, kept = model.spec, source.shape, [], []
    if not shape.weight > 0:
        return model
    after = replace(model, rows=model.rows + shape.rows, total_weight=model.total_weight + shape.weight)
    # A problem's loss is a mean over its own rows, so the penalty on all of them is scaled to match.
    share = shape.weight / after.total_weight
    penalty = spec.penalty(model.design.width, after.total_weight, model.units).times(1 / share)
    for place, (new, x) in enumerate(_problems(model, source)):
        earlier = model.earlier[place] if model.earlier else _imagined(new, x, model)
        prior = Prior(earlier, x, new.loss)
        problem = replace(new.at_scale(earlier.scale * new.loss.has_scale), penalty=penalty, prior=prior)
        found = _solved(problem, problem.x_penalty.clip(x))
        facts: Any = {"history": History(found.history.loss * share), "outcome": found.outcome._replace(resumed=True)}
        solutions.append(replace(found, **facts))
        kept.append(_balanced(_merged(prior, new.at_scale(earlier.scale), found.x), new, found.x, after))
    merged = assemble(Setup(replace(spec, scale="none"), source, model.design), solutions)
    facts = {name: getattr(merged, name) for name in ("outcome", "history", "solver")}
    return after.moved_to(model.design, merged.weights, earlier=kept, moments=model.moments, **facts)


def in_fixed_order(source: Source[Block], design: Design) -> Iterator[Source[Block]]:
    """The rows, some at a time, in a shuffled order that their contents alone decide."""
    shape, mix = source.shape, np.random.default_rng(0).normal(size=(1, design.width))
    lots = 1 + (shape.rows * shape.dense_width + shape.entries) // _CELLS_AT_ONCE

    def keys(block: Block) -> Array:
        sums = passes.predict(block, design, mix)[:, 0] + block.y * np.pi + block.row_weights
        return shuffled(sums.astype(np.float32).view(np.uint32), 1 << 32, "order")

    def drawn(lot: int, block: Block) -> Block:
        return block.pick(keys(block) % lots == lot).compact()

    for lot in range(lots):
        rows = Block.stack(source.gather(partial(drawn, lot)))
        yield MemorySource.of(rows.pick(np.argsort(keys(rows))).compact())


def _solved(problem: Problem, start: Array) -> Solution:
    """With no optimum, the weights stop where a faint penalty holds them, or each update would drive them on."""
    if not problem.may_run_away:
        return optimum.solve(problem, start, Tolerance())
    faint = _FAINT * problem.loss.usual_hessian(float(problem.label_means[0])) / problem.source.shape.rows
    sizes = np.r_[0, problem.moments()[1, 1 : 1 + problem.design.dense], np.ones(problem.design.sparse)]
    # From weights that had run away, a new row's loss can start too high for any step to be accurate.
    start = min(start, problem.constant(), key=lambda x: np.nan_to_num(problem.at(x).value, nan=np.inf))
    penalty = replace(problem.penalty, l2=faint * sizes)
    held = optimum.solve(replace(problem, penalty=penalty), start, Tolerance())
    freer = optimum.solve(replace(problem, penalty=penalty.times(1 / _FAINTER)), held.x, Tolerance())
    is_held = (np.abs(held.weights - freer.weights) * np.sqrt(sizes)).max() > _HELD
    return replace(held, outcome=Outcome("separable", "runaway")) if is_held else freer


def _problems(model: LinearModel, source: Source[Block]) -> Iterator[tuple[Problem, Array]]:
    """Each separate fit on these rows, with no penalty, and its weights."""
    fits, none = separate_fits(model.spec, source), Penalty.none(model.design.width)
    for (loss, rows), weights in zip(fits, np.split(model.weights, len(fits)), strict=True):
        yield Problem(rows, model.design, loss, none, model.spec.intercept), weights.ravel()


def _at_scale(problem: Problem, x: Array, model: LinearModel) -> Problem:
    """With Huber's scale fixed, or a kink smoothed, so that enough rows have curvature."""
    if not (problem.loss.has_scale or problem.loss.smoothness == "kinked"):
        return problem
    rows = problem.source.sample(_AVERAGED_ROWS)
    errors = np.abs(rows.y.ravel() - passes.predict(rows, problem.design, x[None])[:, 0])
    typical = 1.0 if problem.loss.margin else float(np.median(errors)) or float(errors.mean())
    return problem.at_scale(max(model.scale, _BANDWIDTH * typical, LEAST_SCALE))


def _balanced(
    earlier: EarlierRows, problem: Problem, x: Array, model: LinearModel, always: bool = False
) -> EarlierRows:
    """With the gradient that makes these weights the optimum, unless it was measured on the model's own loss."""
    if earlier.scale == model.scale and not always:
        return earlier
    penalty = model.spec.penalty(model.design.width, model.total_weight, model.units)
    penalty = penalty.take(np.tile(np.arange(model.design.width), problem.loss.outputs))
    return replace(earlier, gradient=-model.total_weight * (penalty.l2 * x + penalty.corners[0] * np.sign(x)))


def _imagined(new: Problem, x: Array, model: LinearModel) -> EarlierRows:
    """For a model that kept nothing: rows like the new ones, as many as it had, whose labels are as it predicts."""
    new, design, loss = _at_scale(new, x, model), new.design, new.loss

    def as_predicted(block: Block) -> Block:
        raw = passes.predict(block := block.compact(), design, x[None])
        return replace(block, labels=loss.link.inverse(raw[:, 0]))

    like = _measured(new if model.spec.classes else replace(new, source=new.source.map(as_predicted).keep()), x)
    # A few rows show little of the earlier ones, so the features' own spread holds each weight in place too.
    means, variances = new.moments() if model.moments is None else model.moments
    doubt, factor = design.width / (design.width + new.source.shape.rows), model.total_weight / new.total_weight
    usual = loss.usual_hessian(float(np.exp(inner(x, means))) if loss.has_log_link else 0.0) / (like.scale or 1.0)
    sums = usual * doubt * model.total_weight * np.array([means, variances + means**2])
    size = design.width - like.rest.shape[2]
    head = sums[0, :size, None] * means[:size] + np.diag((sums[1] - sums[0] * means)[:size])
    heads = head[None] if like.rest.size else np.kron(np.eye(loss.outputs), head)[None]
    if loss.has_log_link:  # the new rows' labels may be far from the usual ones
        factor = usual * model.total_weight / like.heads[0, 0]
    factor *= 1 - doubt
    rows = like.means and like.means._replace(weights=factor * like.means.weights)
    parts = factor * like.heads + triangles(heads), factor * like.rest + sums[:, None, size:]
    return _balanced(
        EarlierRows(model.loss * model.total_weight, x, *parts, like.scale, rows), new, x, model, always=True
    )


def _measured(problem: Problem, x: Array) -> EarlierRows:
    """A problem's rows, at these weights."""
    design, outputs, weight = problem.design, problem.loss.outputs, problem.total_weight
    few = problem
    if not design.sparse:  # a sample would miss rare levels and words
        few = replace(problem, source=problem.source.thinned(max(_CURVATURE_ROWS, _ROWS_PER_WEIGHT * len(x))).keep())
        few = few if few.total_weight > 0 else problem
    if len(x) <= WHOLE_LIMIT:
        point = few.at(x, Products.full(design, 0, outputs * (outputs + 1) // 2))
        heads, rest, means = hessian(few, point)[None] * weight, np.zeros((2, outputs, 0)), _mean_rows(few, x, weight)
    else:
        head = 1 + design.dense * (outputs * (1 + design.dense) ** 2 <= WHOLE_LIMIT**2 and design.sparse > 0)
        sums = (point := few.at(x, Products(head * (head > 1), moments=True, hessians=outputs))).sums
        heads = (sums.head if head > 1 else sums.moments[:, :1, :1]) * (weight / few.total_weight)
        rest, means = sums.moments[:, :, head:].transpose(1, 0, 2) * (weight / few.total_weight), None
    point = point if few.source.shape.rows == problem.source.shape.rows else problem.at(x)
    return EarlierRows(
        point.value * weight, point.gradient * weight, triangles(heads), rest.copy(), problem.loss.scale, means
    )


def _mean_rows(problem: Problem, x: Array, total: float) -> MeanRows | None:
    rows = problem.source.sample(_AVERAGED_ROWS).counted()
    if problem.loss.is_quadratic or problem.loss.margin or len(rows) < _ROWS_PER_MEAN:
        return None
    features = np.column_stack([np.ones(len(rows)), passes.written_out(rows, problem.design)])
    weights = rows.row_weights * (total / rows.row_weights.sum())
    # A class shifts the loss of its row by a straight line, which the expansion makes up for.
    labels = np.zeros(len(rows)) if problem.loss.probabilistic else rows.y.astype(np.float64).ravel()
    means = _pooled(
        MeanRows(features, labels, weights),
        problem.loss,
        x,
        min(len(rows) // _ROWS_PER_MEAN, _MEAN_ROWS * problem.loss.outputs),
        _ANONYMOUS,
    )
    return means if len(means.labels) else None


def _pooled(rows: MeanRows, loss: Loss, x: Array, most: int, fewest: int = 0) -> MeanRows:
    """The means of runs of rows on which the loss curves alike, less those that rest on fewer than `fewest`."""
    raw = rows.raw(x)
    keys = raw[:, 0] - rows.labels * loss.is_robust
    if loss.outputs > 1:  # the likeliest class, then its probability
        keys = raw.argmax(axis=1) + 1 / loss.probabilities(raw).sum(axis=1)
    order, count = np.argsort(keys, kind="stable"), most

    def curvatures(own: MeanRows) -> Array:
        """Weighted by these, a mean row curves no more than its rows did. A robust loss has none on its outliers."""
        if loss.is_robust:
            return np.ones(len(own.labels))
        return np.asarray(np.maximum(loss.at(own.raw(x), own.labels)[2][:, 0], _FLAT))

    starts, weights = np.arange(count) * len(order) // count, (rows.weights * curvatures(rows))[order]
    sums = np.add.reduceat(np.column_stack([rows.features, rows.labels])[order] * weights[:, None], starts)
    totals = np.add.reduceat(weights, starts)
    kept = totals >= fewest * np.maximum.reduceat(weights, starts)
    sums, totals = sums[kept], totals[kept]
    means = MeanRows(sums[:, :-1] / totals[:, None], sums[:, -1] / totals, totals)
    return means._replace(weights=totals / curvatures(means))


def _merged(prior: Prior, new: Problem, x: Array) -> EarlierRows:
    """The earlier rows and the new ones, at the weights that both led to."""
    old, own = prior.earlier, _measured(new, x)
    value, gradient = prior.at(x)
    heads, means = prior.heads_at(x), old.means or own.means
    if old.means and prior.rows:
        count = len(old.means.labels)
        means = _pooled(prior.rows, new.loss, x, count) if len(prior.rows.labels) > count else old.means
    if old.means and means and own.means:
        means = MeanRows(*map(np.concatenate, zip(means, own.means, strict=True)))
        if len(means.labels) > (most := _MEAN_ROWS * new.loss.outputs * (_FOR_ROBUST if new.loss.is_robust else 1)):
            means = _pooled(means, new.loss, x, most)
    return EarlierRows(
        value + own.value, gradient + own.gradient, heads + own.heads, old.rest + own.rest, old.scale, means
    )
