"""How the size of a model's errors changes: with the columns, the prediction and a forecast's horizon."""

from dataclasses import dataclass, replace

import numpy as np

from steepest.data import Block, Design, Terms
from steepest.errors import require
from steepest.native import Array
from steepest.objective import passes
from steepest.workflow.improve import smooth_fit

_FEWEST_ROWS = 100
_MOST_COLUMNS, _MOST_LEVELS, _LEVELS_IN_ALL = 16, 60, 250
_ROWS_TO_CHOOSE, _MOST_PAIRS = 1000, 2
_FLOOR = 0.05  # of the typical error: keeps the logarithm of a tiny one from counting for much
_SURE = 12.0  # twice the log likelihood that a spread must gain, beyond twice its effective number of weights
_POWERS = {1: 8.0, 2: 3.0}  # of the horizon in the variance, and how many times it may double within those seen
_SLOWEST, _SLOWEST_DRIFT = 20.0, 0.5  # times the horizons that were seen: the variance doubles by then at the latest
_WORTH_GROWING = 0.03  # twice the log likelihood, for each row


@dataclass(frozen=True, eq=False)
class ErrorScale:
    """Its logarithm is a sum of curves in some columns, the prediction and their pairs, and of levels' weights."""

    dense: tuple[int, ...]
    categories: tuple[int, ...]
    terms: Terms  # of those dense columns and then the prediction
    weights: Array
    limits: tuple[float, float]  # of that logarithm, as it was seen

    def check(self, dense: int, levels: list[int]) -> None:
        are_known = all(0 <= at < dense for at in self.dense) and all(0 <= at < len(levels) for at in self.categories)
        require(
            are_known and self.terms.inputs <= (len(self.dense) + 1, 0) and not self.terms.inputs[1],
            "a spread has no column",
        )
        require(
            self.weights.shape == (1 + len(self.terms) + sum(levels[at] for at in self.categories),),
            "a spread's weights are amiss",
        )

    def at(self, block: Block, raw: Array) -> Array:
        rows = _narrowed(block, raw, self.dense, self.categories)
        design = Design.unshifted(0, rows.sparse_width, self.terms)
        return np.asarray(
            np.exp(passes.predict(rows, design, self.weights[None], check=False)[:, 0].clip(*self.limits))
        )

    @staticmethod
    def of(
        block: Block, raw: Array, errors: Array, clock: int | None, caution: float
    ) -> "tuple[ErrorScale, float] | None":
        """With its effective size, unless one scale serves all the rows. `caution` multiplies the proof asked for."""
        sizes = np.abs(errors) + _FLOOR * (np.median(np.abs(errors)) or np.abs(errors).mean())
        if len(block) < _FEWEST_ROWS or not sizes.all():
            return None
        dense, categories = _suspects(block, np.log(sizes), clock), _small_categories(block)
        rows = replace(
            _narrowed(block, raw, dense, categories),
            weights=block.weights if block.weights is None else block.row_weights,
        )
        working, logs = np.log(sizes), np.zeros(len(block))
        for most_pairs in (0, _MOST_PAIRS):
            design, weights, freedom = smooth_fit(replace(rows, labels=working), most_pairs)
            if (terms := design.terms) is None:
                return None
            logs, last = passes.predict(rows, design, weights)[:, 0], working
            proof = len(block) * np.log(last.var() / np.mean(np.square(last - logs)))
            # The first round's logarithms show about half of what the second can.
            if proof < caution * (2 * freedom + _SURE) / (1 if most_pairs else 2):
                return None
            # Fisher's scoring on the roots of the sizes, which tell more than their logarithms and bear wild ones.
            roots = np.sqrt(np.abs(errors) * np.exp(-logs))
            working = logs + 2 * (roots / roots.mean() - 1)
        weights[0, 0] -= logs.mean()
        limits = float(logs.min() - logs.mean()), float(logs.max() - logs.mean())
        assert terms is not None
        return ErrorScale(dense, categories, terms, weights[0], limits), freedom


def _narrowed(block: Block, raw: Array, dense: tuple[int, ...], categories: tuple[int, ...]) -> Block:
    codes = tuple(np.ascontiguousarray(block.own(block.codes[at])) for at in categories)
    columns = (*(block.column(at) for at in dense), np.nan_to_num(raw))
    return Block(len(block), columns, codes, tuple(block.levels[at] for at in categories))


def _suspects(block: Block, sizes: Array, clock: int | None) -> tuple[int, ...]:
    """The dense columns or, of too many, those towards whose ends the errors grow most."""
    scores = np.ones(block.dense_width)
    if block.dense_width > _MOST_COLUMNS:
        rows = np.arange(0, len(block), -(-len(block) // _ROWS_TO_CHOOSE))
        x = passes.expand(block.pick(rows), Design.unshifted(block.dense_width), check=False)
        for _ in range(2):
            x -= x.mean(axis=0)
            scores += np.abs(np.einsum("i,ij->j", sizes[rows], x)) / (x.std(axis=0) + 1e-300)
            x = np.abs(x)
    return tuple(sorted(at for at in np.argsort(-scores, kind="stable")[:_MOST_COLUMNS].tolist() if at != clock))


def _small_categories(block: Block) -> tuple[int, ...]:
    small = [at for at in np.argsort(block.levels, kind="stable").tolist() if block.levels[at] <= _MOST_LEVELS]
    return tuple(small[: np.cumsum([block.levels[at] for at in small]).searchsorted(_LEVELS_IN_ALL, "right")])


@dataclass(frozen=True)
class Horizon:
    """The variance of a forecast's error grows as 1 + (the time ahead / `doubling`) ** `power`."""

    clock: int  # the dense column that holds the time
    end: float  # of the training rows
    doubling: float
    power: int

    def __post_init__(self) -> None:
        require(self.doubling > 0 and self.power in _POWERS, "the growth of its intervals is amiss")

    def after(self, ahead: Array) -> Array:
        return np.asarray(np.sqrt(1 + (np.maximum(ahead, 0) / self.doubling) ** self.power))

    def at(self, block: Block) -> Array:
        return self.after(block.column(self.clock) - self.end)

    @staticmethod
    def of(clock: int, end: float, ahead: Array, errors: Array, is_drifting: bool) -> "Horizon | None":
        """As a random walk's or a missed trend's, whichever is likelier. It always grows, and soon if errors drift."""
        if not ((seen := float(ahead.max())) > 0 and errors.any()):
            return None
        slowest = Horizon(clock, end, seen * (_SLOWEST_DRIFT if is_drifting else _SLOWEST), 1)
        others = [
            Horizon(clock, end, doubling, power)
            for power, most in _POWERS.items()
            for doubling in np.geomspace(seen / most, min(3 * seen, slowest.doubling * power), 9).tolist()
        ]

        def cost(horizon: Horizon) -> float:
            variances = np.square(horizon.after(ahead))
            fit = np.log(np.mean(np.square(errors) / variances)) + np.log(variances).mean()
            return float(fit) + _WORTH_GROWING * horizon.power * (horizon is not slowest)

        return min([slowest, *others], key=cost)
