"""Learning and predicting one row at a time, with as little as possible between the caller and the loop."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest.kernels import streams
from steepest.kernels.block import Array, Block
from steepest.models import update
from steepest.models.linear import LinearModel
from steepest.models.setup import penalties
from steepest.solvers.textbook import RowRule
from steepest.sources.memory import MemorySource

_WAITING_ROWS = 1024


class RowLearner:
    """Goes on from a model that has seen at least one row. Rows are checked by the caller."""

    def __init__(self, model: LinearModel, columns: int, levels: tuple[int, ...]) -> None:
        self._model, self._levels = model, levels
        self._row, self._codes = np.zeros(columns + 2), np.zeros(len(levels), np.int32)
        self._put = partial(struct.Struct(f"{columns + 2}d").pack_into, self._row.data)
        self._waiting: list[tuple[Sequence[float], Sequence[int], float, float]] = []
        self._rows, self._weight, self._loss = 0, 0.0, 0.0
        self._settings = settings = update.hand_settings(model)
        self._calls: list[bytes] = []
        self._parts: list[Any] = []
        recipe = model.recipe
        # Rows wait for a flush where the loop needs more than their numbers, or is not the learner at all.
        if update.is_exact(model) or model.design.terms is not None or model.design.scattered != sum(levels):
            return
        if settings is not None and (settings.momentum and levels or (recipe.alpha and recipe.summed)):
            return
        codes = tuple(self._codes[place : place + 1] for place in range(len(levels)))
        block = Block(1, self._row[None, :-2], codes, levels, None, self._row[-2:-1], self._row[-1:])
        losses = recipe.losses()
        if settings is None:
            self._kernel = streams.FOLLOW
            for loss, state in zip(
                losses, update.starting_streams(model, len(losses), MemorySource([block])), strict=True
            ):
                online = update.online_rule(model, loss)
                self._add(streams.feed(block, online.stepped_loss), online.follower(state), state, None)
        else:
            l2, l1 = penalties(recipe, model.design.width, 1.0, model.units)
            for loss, before in zip(losses, update.starting_rules(model, len(losses)), strict=True):
                loss = replace(loss, scale=model.scale or 1.0) if loss.name == "huber" else loss
                by_hand = RowRule(model.design, loss, l2, l1, recipe.intercept, settings, 1.0)
                before.counters[1] = 0
                feed, rule = streams.feed(block, loss), by_hand.rule(before, 1)
                self._kernel = streams.epoch_kernel(feed.rows, rule, loss)
                self._add(feed, rule, before, by_hand)

    def _add(self, feed: streams.Feed, rule: Any, state: Any, by_hand: RowRule | None) -> None:
        self._calls.append(self._kernel.pack(feed.rows, feed.part, rule))
        self._parts.append((rule, state, by_hand, feed))

    def learn(self, values: Sequence[float], codes: Sequence[int], label: float, weight: float) -> bool:
        """Returns whether all is well; if not, `model()` has the diagnosis."""
        if not self._calls:
            self._waiting.append((values, codes, label, weight))
            return len(self._waiting) < _WAITING_ROWS or self.model().status != "diverged"
        self._put(0, *values, label, weight)
        if codes:
            self._codes[:] = codes
        loss = 0.0
        for call in self._calls:
            loss += self._kernel.run(call)
        self._rows, self._weight, self._loss = self._rows + 1, self._weight + weight, self._loss + loss
        return self._settings is None or loss < 1e200

    def decision(self, values: Sequence[float], codes: Sequence[int]) -> list[float] | None:
        """The raw predictions straight from the loop's state, or None if `model()` must give them."""
        if not self._calls or (self._settings is not None and self._settings.average):
            return None
        self._put(0, *values, 0.0, 0.0)
        row, terms, raw = self._row[:-2], len(values), []
        places = (
            [start + code for start, code in zip(np.cumsum((0, *self._levels)), codes, strict=False) if code >= 0]
            if codes
            else None
        )
        for rule, _, by_hand, _ in self._parts:
            if by_hand is None:
                dense = rule.average[:, :terms].dot(row - rule.means[:terms]) + rule.intercepts[len(rule.average) :]
            else:
                dense = (
                    rule.dense[:, :terms].dot((row - rule.shift[:terms]) * rule.scale[:terms]) + rule.dense[:, terms]
                )
            raw += (dense + rule.scattered[:, places].sum(axis=1) if places else dense).tolist()
        return raw

    def model(self) -> LinearModel:
        """The model with every row so far."""
        if self._waiting:
            self._flush()
        if self._rows:
            grown = replace(
                self._model, rows=self._model.rows + self._rows, total_weight=self._model.total_weight + self._weight
            )
            loss = self._loss / max(self._weight, math.ulp(0))
            if self._settings is None:
                self._model = update.with_streams(grown, [state.copy() for _, state, _, _ in self._parts], loss)
            else:
                rules = [by_hand.state(rule, state) for rule, state, by_hand, _ in self._parts]
                self._model = update.with_rules(grown, rules, self._settings, loss)
            self._rows, self._weight, self._loss = 0, 0.0, 0.0
        return self._model

    def _flush(self) -> None:
        values, codes, labels, weights = zip(*self._waiting, strict=True)
        columns: Array = np.array(codes, np.int32).reshape(len(labels), -1).T.copy()
        dense = np.array(values, np.float64).reshape(len(labels), -1)
        block = Block(
            len(labels), dense, tuple(columns), self._levels, None, np.array(labels, float), np.array(weights, float)
        )
        self._model, self._waiting = update.update(self._model, MemorySource([block]), row_by_row=True), []
