"""How much each class's rows count in training."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.kernels.block import Block
from steepest.models.recipe import require
from steepest.sources.source import Source
from steepest.tables import cells
from steepest.tables.names import listed, shown
from steepest.workflow.cleaning import Label
from steepest.workflow.scoring import class_totals


def learn(wish: str | Mapping[Any, float] | None, label: Label, train: Source[Block]) -> tuple[float, ...]:
    """A weight for each class from "balanced", "A=2,B=1" or a mapping. Empty if there is no wish."""
    if wish is None:
        return ()
    if not label.classes:
        raise InputError(f"--class-weight is for classification, but the label {shown(label.name)} is a number.")
    if wish == "balanced":
        totals = class_totals(train, len(label.classes))
        share = totals.sum() / np.count_nonzero(totals)
        return tuple((share / np.where(totals > 0, totals, share)).tolist())
    weights = [1.0] * len(label.classes)
    for name, weight in (_parsed(wish) if isinstance(wish, str) else wish).items():
        require(f"--class-weight for {shown(name)}", weight, "a positive number", 1e-300)
        weights[_code(str(name), label)] = float(weight)
    return tuple(weights)


def _parsed(wish: str) -> dict[str, float]:
    try:
        return {name: float(weight) for name, weight in (pair.rsplit("=", 1) for pair in wish.split(","))}
    except ValueError:
        raise InputError(f"--class-weight takes balanced, or pairs such as yes=5,no=1, not {shown(wish)}.") from None


def _code(name: str, label: Label) -> int:
    key, *known = cells.keys_of([name, *label.classes])
    if key not in known:
        raise InputError(f"--class-weight: there is no class {shown(name)}, only {listed(label.classes)}.")
    return known.index(key)


def weighted(source: Source[Block], weights: tuple[float, ...]) -> Source[Block]:
    return source.map(partial(weigh, weights=weights)).keep() if weights else source


def weigh(block: Block, weights: tuple[float, ...]) -> Block:
    if not weights or block.labels is None:
        return block
    own = np.take(weights, block.labels)
    return replace(block, weights=own if block.weights is None else own * block.weights)
