"""Going on training with new rows, many or one at a time: exactly from a least-squares summary, or by online steps."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from steepest.data import LARGEST, Block, Design, MemorySource, Source
from steepest.errors import InputError
from steepest.linear.model import LinearModel
from steepest.linear.spec import ModelSpec
from steepest.linear.training import CROSSOVER, Setup, assemble, separate_fits, to_optimum
from steepest.native import Array
from steepest.objective import Penalty, Problem, passes, require_finite, streams
from steepest.solvers import TINY, AdaptiveRule, History, Outcome, PlainDescent, PlainRule, direct, perceptron_settings

HISTORY_LIMIT = 10_000  # a stream's history keeps its latest losses
_WAITING_ROWS = 1024  # lone rows that are learned together, where a step needs more than a row's numbers
# A stream's curve gets a point whenever lone rows have added one part in so many. Waiting rows cost a call each time.
_FINE, _COARSE = 32, 4
_WIDEST = CROSSOVER + 1  # weights whose summary a stream keeps
_RUNAWAY_LOSS, _RUNAWAY_WEIGHT = 1e12, 1e100  # times the first loss, and in size: past these a fixed rate has diverged


def untrained(spec: ModelSpec, source: Source[Block]) -> LinearModel:
    """A model that has learned nothing yet, for rows like these."""
    design = Setup(spec, source).design
    weights, outcome = np.zeros((spec.outputs * source.shape.targets, design.width)), Outcome("learning", "online")
    history = History(np.zeros(0))
    return LinearModel(
        design, weights, outcome, history, "online", spec=spec, in_data_units=weights, rows=0, total_weight=0.0
    )


class _Stretch(NamedTuple):
    """The rows of a stream that make one point of its curve."""

    rows: int
    weight: float
    loss: float
    mistakes: float = 0.0


def _continued(model: LinearModel, stretches: Sequence[_Stretch], with_mistakes: bool = False) -> History:
    """The model's history with a point for each of these."""
    past, (rows, _, losses, mistakes) = model.history, zip(*stretches, strict=True)

    def latest(earlier: Array | None, new: Any, kind: type) -> Array:
        return np.append(() if earlier is None else earlier, new)[-HISTORY_LIMIT:].astype(kind)

    seen = np.full(len(past.loss), model.rows) if past.rows is None else past.rows
    return History(
        latest(past.loss, losses, np.float64),
        mistakes=latest(past.mistakes, mistakes, np.int64) if with_mistakes else None,
        rows=latest(seen, model.rows + np.cumsum(rows), np.int64),
    )


class OnlineLearner:
    """A model that goes on learning. The model that it was given is left as it was.

    Lone rows step the states where the loops hold them, with as little as possible in between, and `model` takes
    those in when it is asked for.
    """

    def __init__(self, model: LinearModel, levels: tuple[int, ...] = ()) -> None:
        self._model, self._levels, spec = model, levels, model.spec
        self._starts = tuple(accumulate(levels, initial=0))  # of each category's levels among the sparse features
        if model.rows:
            self.is_exact = model.summary is not None and spec.descent is None
        else:
            single = spec.is_least_squares or len(model.weights) == 1
            self.is_exact = spec.loss.is_quadratic and not spec.descent and single and model.design.width <= _WIDEST
        # An automatic perceptron that has been fitted goes on in the columns' scaling that it had.
        fitted = any(isinstance(state, PlainDescent) for state in model.states)
        plain = spec.descent and (spec.descent.fixed_rate or (fitted and spec.steps_plainly))
        self._settings = perceptron_settings(spec.descent) if spec.descent and plain else None
        self._waiting: list[tuple[Sequence[float], Sequence[int], float, float]] = []
        self._bound: list[tuple[Any, Any, Any, streams.Feed]] = []  # each fit's rule, state, record and row
        self._calls: list[Callable[[], float]] = []
        self._stretches: list[_Stretch] = []  # that the records have had since `model` took them in
        self._rows, self._weight, self._loss = 0, 0.0, 0.0  # of the stretch that is still open
        self._seen = model.rows  # before that one

    @property
    def model(self) -> LinearModel:
        """With every row so far."""
        if self._waiting:
            rows, self._waiting = self._waiting, []
            self.learn(MemorySource.of(self._block(rows)), batch_size=1)
        if self._rows:
            self._end_stretch()
        if self._stretches:
            states = [rule.state(record, state) for rule, state, record, _ in self._bound]
            self._take([rule for rule, *_ in self._bound], states, self._stretches)
            self._stretches = []
        return self._model

    def _end_stretch(self) -> None:
        mistakes = 0.0
        for _, _, record, _ in self._bound if self._settings else ():
            mistakes, record.counters[1] = mistakes + record.counters[1], 0
        self._stretches.append(_Stretch(self._rows, self._weight, self._loss / max(self._weight, TINY), mistakes))
        self._seen, self._rows, self._weight, self._loss = self._seen + self._rows, 0, 0.0, 0.0

    def learn(self, source: Source[Block], batch_size: int | None = None) -> LinearModel:
        """`batch_size` overrules that of a fixed rate."""
        model, shape = self.model, source.shape
        self._bound, self._calls = [], []
        if shape.weight > 0 and self.is_exact:
            self._model = _absorbed(model, Setup(model.spec, source, model.design))
        elif shape.weight > 0:
            require_finite(source.reduce(partial(_largest, design=model.design), np.maximum) * (1e308 / LARGEST))
            rules, states, sources = self._rules(source, batch_size)
            with np.errstate(all="ignore"):
                ends = [rule.learn(*own) for rule, *own in zip(rules, states, sources, strict=True)]
            states, losses = zip(*ends, strict=True)
            mistakes = sum(state.counters[1] for state in states)
            self._take(rules, list(states), [_Stretch(shape.rows, shape.weight, sum(losses), mistakes)])
        self._seen = self._model.rows
        return self._model

    def learn_row(self, values: Sequence[float], codes: Sequence[int], label: float, weight: float) -> bool:
        """A row that the caller has checked. Returns whether all is well; if not, `model` has the outcome."""
        if not (self._calls or self._bind((values, codes, label, weight))):
            self._waiting.append((values, codes, label, weight))
            return len(self._waiting) < min(self._seen / _COARSE, _WAITING_ROWS) or self.model.status != "diverged"
        self._put(0, *values, label, weight)
        if codes:
            self._codes[:] = codes
        loss = 0.0
        for call in self._calls:
            loss += call()
        self._rows, self._weight, self._loss = self._rows + 1, self._weight + weight, self._loss + loss
        if self._rows * _FINE > self._seen:
            self._end_stretch()
        return self._settings is None or loss < _RUNAWAY_WEIGHT**2

    def decide_row(self, values: Sequence[float], codes: Sequence[int]) -> Array | None:
        """Its raw predictions straight from the loops' records, or None if `model` must give them."""
        row, raw = np.array(values, np.float64), []
        places = codes and [at + code for at, code in zip(self._starts, codes, strict=False) if code >= 0]
        for rule, _, record, _ in self._bound:
            if (dense := rule.dense_part(record, row)) is None:
                return None
            raw.append(dense + record.sparse[:, places].sum(axis=1) if places else dense)
        return (raw[0] if len(raw) == 1 else np.concatenate(raw))[None] if raw else None

    def _rules(self, source: Source[Block], batch_size: int | None) -> tuple[Any, Any, Any]:
        """The rule, the state and the rows of each separate fit."""
        model, spec, settings = self._model, self._model.spec, self._settings
        if spec.is_bounded:
            raise InputError("Online steps cannot keep the weights positive; fit all the rows at once instead.")
        losses, sources = zip(*separate_fits(spec, source), strict=True)
        states = [own for own in model.states if isinstance(own, PlainDescent) == bool(settings)]
        if not states:
            moments = model.moments
            if moments is None and model.rows and not settings:
                moments = Problem(source, model.design, spec.loss, Penalty.none(0)).moments()
            states = [model.first_state(own, bool(settings), moments) for own in np.split(model.weights, len(losses))]
        design, total = model.design, model.total_weight + source.shape.weight if settings else 1.0
        penalty, intercept = spec.penalty(design.width, total, model.units), spec.intercept
        if settings is None:
            sums = spec.reduction != "mean", spec.reduction == "per_row"
            return [AdaptiveRule(design, own.online, penalty, intercept, *sums) for own in losses], states, sources
        settings = replace(settings, batch_size=batch_size) if batch_size else settings
        scaled = (replace(loss, scale=(model.scale or 1.0) * loss.has_scale) for loss in losses)
        return [PlainRule(design, loss, penalty, intercept, settings) for loss in scaled], states, sources

    def _block(self, rows: Sequence[tuple[Any, ...]]) -> Block:
        values, codes, labels, weights = (np.array(column, np.float64) for column in zip(*rows, strict=True))
        return Block(len(rows), values, tuple(codes.T.astype(np.int32, order="C")), self._levels, None, labels, weights)

    def _bind(self, first: tuple[Any, ...]) -> bool:
        """Pack each loop's arguments once, around a row that is overwritten. Returns whether that can be done."""
        model, spec, settings = self._model, self._model.spec, self._settings
        if self.is_exact or model.design.terms is not None or model.design.sparse != sum(self._levels):
            return False
        if settings is not None and (settings.momentum and self._levels or (spec.alpha and spec.reduction == "sum")):
            return False
        row, self._codes = np.zeros(len(first[0]) + 2), np.zeros(len(self._levels), np.int32)
        self._put = partial(struct.Struct(f"{len(row)}d").pack_into, row.data)
        block = Block(1, row[None, :-2], tuple(self._codes[:, None]), self._levels, None, row[-2:-1], row[-1:])
        for rule, state, _ in zip(*self._rules(MemorySource.of(self._block([(*first[:-1], 1.0)])), 1), strict=True):
            feed, record = streams.feed(block, rule.loss), rule.record(state)
            if settings:
                record.counters[1] = 0
            loop = rule.loop(feed.rows, record)
            self._bound.append((rule, state, record, feed))
            self._calls.append(partial(loop.run, loop.pack(feed.rows, feed.part, record)))
        return True

    @np.errstate(all="ignore")
    def _take(self, rules: Any, states: list[Any], stretches: Sequence[_Stretch]) -> None:
        """Make the model that of these states, which have had these further rows."""
        before, rows, weight = self._model, sum(own.rows for own in stretches), sum(own.weight for own in stretches)
        model = replace(before, rows=before.rows + rows, total_weight=before.total_weight + weight)
        past, loss = model.history, sum(own.loss * own.weight for own in stretches) / max(weight, TINY)
        shifts, parts = zip(*(rule.weights(state) for rule, state in zip(rules, states, strict=True)), strict=True)
        weights = np.vstack(parts)
        ran_away = not model.spec.loss.bounded and loss > _RUNAWAY_LOSS * (past.loss[0] if len(past.loss) else loss) > 0
        if self._settings and (ran_away or not np.abs(weights).max() < _RUNAWAY_WEIGHT):
            self._model = replace(model, outcome=Outcome("diverged", "online"))
            return
        history = _continued(before, stretches, bool(self._settings) and model.spec.loss.smoothness == "step")
        self._model = model.moved_to(
            model.design.shifted_to(shifts[0]), weights, outcome=Outcome("learning", "online"), solver="online",
            history=history, collinear=[], states=states,
            scale=model.scale if self._settings else float(states[0].counters[4]),
        )  # fmt: skip


def _absorbed(model: LinearModel, setup: Setup) -> LinearModel:
    spec, total = model.spec, model.total_weight + setup.shape.weight
    units = model.units if model.rows else setup.units
    penalty = spec.penalty(setup.design.width, total, units)
    problem = Problem(setup.source, setup.design, spec.loss, penalty, spec.intercept)
    gram = direct.absorb(problem, setup.label_shift, model.summary)
    problem = replace(problem, design=setup.design.shifted_to(gram.origins[1 : 1 + setup.design.dense].copy()))
    problem = replace(problem, gram=gram)
    found = direct.solve_summary(gram, problem) if spec.is_least_squares else to_optimum(spec, problem, None)
    merged = assemble(setup, [replace(found, outcome=found.outcome._replace(resumed=True))])
    start = model if model.rows else replace(model, history=History(found.history.loss[:1]))
    history = _continued(start, [_Stretch(setup.shape.rows, setup.shape.weight, found.loss)])
    rows, steps = model.rows + setup.shape.rows, (len(found.history.loss) - 1,) * len(merged.weights)
    return replace(merged, rows=rows, total_weight=total, units=units, history=history, steps=steps)


def _largest(block: Block, design: Design) -> float:
    """The largest size of a term, a sparse value or a label; NaN if any is."""
    parts = [block.y, *([passes.extremes(block, design)] if design.dense and len(block) else [])]
    parts += [block.csr.values] if block.csr else []
    return float(np.max([np.abs(part, dtype=np.float64).max(initial=0) for part in parts]))
