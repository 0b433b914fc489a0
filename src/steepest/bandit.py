"""A contextual bandit: online least squares for each action, and a choice by what each might pay."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from steepest.data import MOST_ROWS
from steepest.errors import require
from steepest.native import Arms, Array, Cholesky, Kernel

_CHOOSE, _LEARN, _REFACTOR = Kernel("bandit.choose"), Kernel("bandit.learn"), Kernel("bandit.refactor")
_NORMALS = 256  # rounds of random numbers drawn at once


@dataclass(eq=False)
class Experience:
    """Centred sums over the features and then the reward: for each action, and last for them all."""

    weights: Array
    means: Array
    scatters: Array
    ridge: Array  # per feature; it follows the variances, so the contexts' units do not matter
    memories: Array  # per action: the share of its sums that forgetting has left since it was last played
    choices: int = 0  # with the seed, they set the random numbers to come
    seed: int = 0

    def __post_init__(self) -> None:
        count, size = len(self.memories) + 1, len(self.ridge) + 1
        shapes = self.weights.shape, self.means.shape, self.scatters.shape
        if shapes != ((count,), (count, size), (count, size, size)):
            raise ValueError("the sums do not match the actions and features")
        require(min(self.choices, self.seed, self.weights.min()) >= 0, "a count or the seed is negative")
        require(self.choices <= MOST_ROWS, "the count of choices is impossible")
        for name in ("weights", "means", "scatters", "ridge", "memories"):  # the loops write to them
            setattr(self, name, np.require(getattr(self, name), np.float64, ["C", "W"]))

    @staticmethod
    def none(actions: int, features: int, seed: int) -> "Experience":
        count, size = actions + 1, features + 1
        sums = np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
        return Experience(*sums, np.zeros(features), np.ones(actions), seed=seed)

    def widened(self, added: int) -> "Experience":
        """With more features after the last, which have been zero so far."""
        places = [len(self.ridge)] * added
        scatters = np.insert(np.insert(self.scatters, places, 0, axis=1), places, 0, axis=2)
        sums = (self.weights, np.insert(self.means, places, 0, axis=1), scatters, np.pad(self.ridge, (0, added)))
        return Experience(*sums, self.memories, self.choices, self.seed)


class Bandit:
    """Plays and learns, changing its experience in place. All else that it holds follows from that."""

    def __init__(self, known: Experience, exploration: float, thompson: bool, forgetting: float) -> None:
        known.__post_init__()  # unpickling skips it
        self._known, self._exploration, self._thompson, self._forgetting = (known, exploration, thompson, forgetting)
        actions, size = len(known.memories), len(known.ridge) + 1
        stride = (size + 15) & -8
        self._row, self._luck, self._normals = np.zeros(size), np.zeros(actions), (-1, np.zeros(0))
        factors, inverses = np.zeros((actions, size + 6, stride)), np.zeros((actions, size))
        sums = known.weights, known.means, known.scatters, known.ridge, known.memories
        self._arms = Arms(
            actions, size, stride, forgetting, *sums, factors, inverses, self._row, np.zeros((size, size))
        )
        # Packed once: on a few features, that is most of a round's time.
        self._choosing = _CHOOSE.pack(self._arms, self._luck)
        self._learning = _LEARN.pack(self._arms, 0)[:-8]
        _REFACTOR(self._arms)

    def __reduce__(self) -> tuple[Any, ...]:
        """Addresses do not travel."""
        return Bandit, (self._known, self._exploration, self._thompson, self._forgetting)

    @property
    def slopes(self) -> Array:
        """(actions, features)."""
        known, slopes = self._known, []
        for scatter in known.scatters[:-1]:
            slopes.append(Cholesky(scatter[:-1, :-1] + np.diag(known.ridge)).solve(scatter[-1, :-1]))
        return np.array(slopes)

    def expected(self, context: Array) -> Array:
        means = self._known.means[:-1]
        return np.asarray(means[:, -1] + ((context - means[:, :-1]) * self.slopes).sum(axis=1))

    def choose(self, row: Array) -> int:
        """`row` is the context, and a place for the reward."""
        known = self._known
        self._row[:] = row
        if self._thompson:
            self._luck[:] = self._next_normals()
        else:
            # The bound widens slowly, so that an action with an unlucky start is tried again.
            self._luck.fill(self._exploration * math.sqrt(math.log1p(known.weights[-1]) / 3))
        action = int(_CHOOSE.run(self._choosing))
        if action < 0:
            untried = np.flatnonzero(known.weights[:-1] == 0)
            action = int(np.random.default_rng([known.seed, known.choices, 1]).choice(untried))
        known.choices += 1
        return action

    def _next_normals(self) -> Array:
        batch, place = divmod(self._known.choices, _NORMALS)
        if batch != self._normals[0]:
            random = np.random.default_rng([self._known.seed, batch])
            self._normals = batch, random.normal(0, self._exploration, (_NORMALS, len(self._luck)))
        return np.asarray(self._normals[1][place])

    def learn(self, row: Array, action: int) -> None:
        """`row` is the context and then the reward."""
        self._row[:] = row
        _LEARN.run(self._learning + action.to_bytes(8, sys.byteorder))
