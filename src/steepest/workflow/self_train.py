"""Learning from rows that have no label, by trusting the model's most confident guesses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steepest.data import Block, Fold, Independence, Source, joined
from steepest.native import Array
from steepest.workflow.predictor import Predictor
from steepest.workflow.testing import ClassBaseline
from steepest.workflow.testing.scoring import score

ROUNDS = (0.2, 0.4, 0.6, 0.8)  # the share of each class's unlabelled rows that each round trusts
SAY = 2.0  # the most that all the guesses weigh against the true labels; more makes a model overconfident
_JUDGED_ROWS = 20_000

Learn = Callable[[Source[Block]], Predictor]


@dataclass(frozen=True)
class SelfTraining:
    """Scores are cross-validated on the labelled rows: without the guessed labels, and with them."""

    kept: bool
    guessed: int  # how many rows the model labelled for itself
    accuracy: tuple[float, float] | None  # None if there was nothing to try
    log_loss: tuple[float, float] | None


@dataclass(frozen=True)
class SelfTrainer:
    learn: Learn
    unlabelled: Source[Block]
    baseline: ClassBaseline
    independence: Independence

    def __call__(self, labelled: Source[Block]) -> Predictor:
        return self._rounds(labelled, self.learn(labelled))[0]

    def check(self, folds: list[Fold]) -> SelfTraining:
        """Whether self-training does no harm to accuracy or log loss on the labelled rows."""
        if not folds or not self.unlabelled.shape.rows:
            return SelfTraining(False, 0, None, None)
        plain = [(self.learn(outside), inside) for outside, inside in folds]
        taught = [self._rounds(outside, first) for (outside, _), (first, _) in zip(folds, plain, strict=True)]
        before = score(plain, self.baseline, self.independence).values
        runs = [(last, fold.validation) for (last, _), fold in zip(taught, folds, strict=True)]
        after = score(runs, self.baseline, self.independence).values
        accuracy, log_loss = ((before[name], after[name]) for name in ("accuracy", "log_loss"))
        kept = accuracy[1] >= accuracy[0] and log_loss[1] <= log_loss[0]
        return SelfTraining(kept, taught[0][1], accuracy, log_loss)

    def _rounds(self, labelled: Source[Block], predictor: Predictor) -> tuple[Predictor, int]:
        unlabelled = self.independence.no_later(self.unlabelled, labelled)
        for share in ROUNDS:
            guess = partial(_guessed, predictor=predictor, least=self._least_margins(unlabelled, predictor, share))
            guessed = unlabelled.map(guess).keep()
            trust = min(1.0, SAY * labelled.shape.weight / max(guessed.shape.weight, 1e-300))
            predictor = self.learn(joined(labelled, guessed.map(partial(Block.weighted, factors=trust))))
        return predictor, guessed.shape.rows

    def _least_margins(self, rows: Source[Block], predictor: Predictor, share: float) -> Array:
        """How sure a guess of each class must be. Classes keep their shares, or one would take all."""
        classes, margins = np.hstack(rows.thinned(_JUDGED_ROWS).gather(partial(_guesses, predictor=predictor)))
        least = np.full(len(self.baseline.shares), np.inf)
        for code, prior in enumerate(self.baseline.shares):
            own = np.sort(margins[classes == code])
            if wanted := min(round(share * prior * len(margins)), round(share * len(own))):
                least[code] = own[-wanted]
        return least


def _guesses(block: Block, predictor: Predictor) -> tuple[Array, Array]:
    """Each row's likeliest class, and how much likelier it is than the next on a log scale."""
    logs = np.log(np.maximum(predictor.probabilities(predictor.raw(block)), 1e-300))
    return logs.argmax(axis=1), np.diff(np.sort(logs, axis=1)[:, -2:], axis=1)[:, 0]


def _guessed(block: Block, predictor: Predictor, least: Array) -> Block:
    classes, margins = _guesses(block, predictor)
    labels = np.zeros(block.stored, np.int32)
    labels[block.own(np.arange(block.stored))] = classes
    return replace(block, labels=labels).pick(margins >= least[classes])
