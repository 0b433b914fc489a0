"""Going on training with new rows: exactly from a least-squares summary, otherwise by online steps."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np

from steepest.errors import InputError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.design import Design
from steepest.kernels.losses import Loss
from steepest.models.linear import LinearModel
from steepest.models.recipe import Recipe
from steepest.models.setup import Setup, penalties, separate_fits
from steepest.models.train import CROSSOVER, assemble, to_optimum
from steepest.solvers import approach, exact
from steepest.solvers.descent import GradientDescent
from steepest.solvers.gram import Gram
from steepest.solvers.loop import History, Outcome
from steepest.solvers.online import Online, OnlineRule
from steepest.solvers.problem import Problem, require_finite
from steepest.solvers.summarised import Summarised
from steepest.solvers.textbook import Textbook
from steepest.sources.source import Source

HISTORY_LIMIT = 10_000  # a stream's history keeps its latest losses
_LARGEST = 1e140


def begin(recipe: Recipe, source: Source[Block]) -> LinearModel:
    """A model that has learned nothing yet, for rows like these."""
    design = Setup(recipe, source).design
    weights = np.zeros((sum(loss.outputs for loss in recipe.losses()) * source.shape.targets, design.width))
    return LinearModel(recipe, design, weights, weights, "converged", "", History(np.zeros(0)), "online", "", 0, 0.0)


def is_exact(model: LinearModel) -> bool:
    """Whether `update` gives the model that one fit to all the rows would."""
    recipe = model.recipe
    if model.rows:
        return model.summary is not None and recipe.descent is None
    single = recipe.is_least_squares or len(model.weights) == 1
    return recipe.loss == "squared" and recipe.descent is None and single and model.design.width <= CROSSOVER + 1


def update(model: LinearModel, source: Source[Block], row_by_row: bool = False) -> LinearModel:
    """The model after learning from these rows too. The given one is left as it was.

    `row_by_row` makes a hand-set descent step after every row, whatever its batch size.
    """
    if not source.shape.weight > 0:
        return model
    setup = Setup(model.recipe, source, model.design)
    return _absorbed(model, setup) if is_exact(model) else _stepped(model, setup, row_by_row)


def _absorbed(model: LinearModel, setup: Setup) -> LinearModel:
    recipe, loss = model.recipe, Loss("squared")
    total = model.total_weight + setup.shape.weight
    units = model.units if model.rows or not recipe.alpha else setup.units
    l2, l1 = penalties(recipe, setup.design.width, total, units)
    problem = Problem(setup.source, setup.design, loss, l2, l1, recipe.intercept, recipe.positive)
    gram: Gram = exact.absorb(problem, setup.label_shift, model.summary)
    setup.design = setup.design.shifted_to(gram.origins[1 : 1 + setup.design.dense].copy())
    problem = replace(problem, design=setup.design)
    if recipe.is_least_squares:
        solution = exact.solve_summary(gram, problem)
    else:
        solution = to_optimum(recipe, Summarised.of(problem, gram), None)
    solution.reason = "the saved sums of products let least squares go on exactly"
    return replace(
        assemble(setup, [solution], gram), rows=model.rows + setup.shape.rows, total_weight=total, units=units
    )


def hand_settings(model: LinearModel) -> GradientDescent | None:
    """The textbook rule that online steps follow, if any."""
    settings = model.recipe.descent
    if settings is not None and not settings.by_hand:
        # An automatic perceptron that has been fitted goes on in the columns' scaling that it had.
        return (
            replace(settings, learning_rate=1.0, average=True)
            if model.rules and model.recipe.loss == "perceptron"
            else None
        )
    return settings


def starting_rules(model: LinearModel, fits: int) -> list[Textbook]:
    if model.rules:
        return copy.deepcopy(model.rules)
    terms, rules = model.design.dense, []
    for weights in np.split(model.design.moved(model.weights, 0.0), fits):
        rules.append(Textbook.start(np.zeros(terms), np.ones(terms), *weights.shape))
        rules[-1].weights = weights
    return rules


def starting_streams(model: LinearModel, fits: int, source: Source[Block]) -> list[Online]:
    design = model.design
    if model.streams:
        return [stream.copy() for stream in model.streams]
    if not model.rows:
        return [Online.start(design, len(model.weights) // fits) for _ in range(fits)]
    moments = model.moments
    if moments is None:
        moments = approach.moments(Problem(source, design, Loss("squared"), np.zeros(0)))
    if not model.recipe.intercept:
        moments = np.array([0 * moments[0], moments[1] + moments[0] ** 2])
    start = partial(
        Online.after, design, moments=moments, rows=model.rows, weight=model.total_weight, scale=model.scale
    )
    return [start(weights) for weights in np.split(model.weights, fits)]


def online_rule(model: LinearModel, loss: Loss) -> OnlineRule:
    recipe = model.recipe
    l2, l1 = penalties(recipe, model.design.width, 1.0, model.units)
    return OnlineRule(model.design, loss, l2, l1, recipe.summed, recipe.intercept)


def _largest(block: Block, design: Design) -> float:
    """The largest size of a term, a sparse value or a label; NaN if any is."""
    parts = [passes.extremes(block, design)] if design.dense and len(block) else []
    parts += [block.own(block.labels)] if block.labels is not None else []
    parts += [block.sparse.values] if block.sparse else []
    return float(np.max([np.abs(part, dtype=np.float64).max(initial=0) for part in parts], initial=0))


def _stepped(model: LinearModel, setup: Setup, row_by_row: bool) -> LinearModel:
    recipe, shape, settings = model.recipe, setup.shape, hand_settings(model)
    if recipe.positive:
        raise InputError("Online steps cannot keep the weights positive; fit all the rows at once instead.")
    require_finite(setup.source.reduce(partial(_largest, design=setup.design), np.maximum) * (1e308 / _LARGEST))
    fits = separate_fits(recipe, setup.source)
    grown = replace(model, rows=model.rows + shape.rows, total_weight=model.total_weight + shape.weight)
    if settings is None:
        streams, summed = [], 0.0
        for (loss, rows), state in zip(fits, starting_streams(model, len(fits), setup.source), strict=True):
            state, summed = rows.scan(online_rule(model, loss).through, (state, summed))
            streams.append(state)
        return with_streams(grown, streams, summed / shape.weight)
    l2, l1 = penalties(recipe, model.design.width, grown.total_weight, model.units)
    rules, before = [], 0.0
    settings = replace(settings, batch_size=1) if row_by_row else settings
    with np.errstate(all="ignore"):
        for (loss, rows), rule in zip(fits, starting_rules(model, len(fits)), strict=True):
            loss = replace(loss, scale=model.scale or 1.0) if loss.name == "huber" else loss
            problem = Problem(rows, model.design.shifted_to(rule.centres), loss, l2, l1, recipe.intercept)
            before += problem.at(rule.model(settings.average).ravel()).value
            rules.append(rule.epoch(problem, settings, None, 1.0))
    return with_rules(grown, rules, settings, before)


def _with_weights(model: LinearModel, design: Design, weights: Array, outcome: Outcome, loss: float) -> LinearModel:
    return replace(
        model, design=design, weights=weights, in_data_units=design.in_data_units(weights), status=outcome.status,
        diagnosis=outcome.diagnosis, history=History(np.append(model.history.loss[1 - HISTORY_LIMIT :], loss)),
        solver="online", reason="the new rows came without the old ones", summary=None, curvature=None, moments=None,
        collinear=[],
    )  # fmt: skip


def _online_outcome(model: LinearModel, loss: float) -> Outcome:
    return Outcome(
        "converged", f"Took online steps over {model.rows:,} rows; the latest had a loss of {loss:.4g} before learning."
    )


def with_streams(model: LinearModel, streams: list[Online], loss: float) -> LinearModel:
    designs, weights = zip(*(stream.model(model.design) for stream in streams), strict=True)
    stepped = _with_weights(model, designs[0], np.vstack(weights), _online_outcome(model, loss), loss)
    return replace(stepped, rules=[], streams=streams, scale=float(streams[0].counters[4]))


def with_rules(model: LinearModel, rules: list[Textbook], settings: GradientDescent, loss: float) -> LinearModel:
    with np.errstate(all="ignore"):
        weights = np.vstack([rule.model(settings.average) for rule in rules])
        first = model.history.loss[0] if len(model.history.loss) else loss
        ran_away = model.recipe.loss in ("squared", "poisson") and loss > 1e12 * first > 0
    if ran_away or not np.abs(weights).max() < 1e100:
        sentence = (
            f"At a rate of {settings.learning_rate:g} the weights grew without bound, so the latest rows were "
            'not learned: lower the rate, standardise the columns or use learning rate "auto".'
        )
        return replace(model, status="diverged", diagnosis=sentence)
    design = model.design.shifted_to(rules[0].centres)
    stepped = _with_weights(model, design, weights, _online_outcome(model, loss), loss)
    if model.recipe.loss == "perceptron":
        earlier = np.zeros(0) if model.history.mistakes is None else model.history.mistakes[1 - HISTORY_LIMIT :]
        mistakes = np.append(earlier, sum(rule.counters[1] for rule in rules)).astype(np.int64)
        stepped = replace(stepped, history=replace(stepped.history, mistakes=mistakes))
    return replace(stepped, rules=rules, streams=[])
