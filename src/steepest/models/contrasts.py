"""A model with each category's levels measured against its commonest one.

Every level has a weight, and a category's levels add up to the intercept's one. Only differences
between them are settled by the rows, so only those have standard errors.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest.kernels.block import Array, Block
from steepest.kernels.factor import Factor
from steepest.models.linear import LinearModel
from steepest.solvers import collinear
from steepest.solvers.gram import Gram


class Contrasts(NamedTuple):
    """A model without the reference levels. It is for inference only."""

    model: LinearModel
    names: list[str]  # of its features
    references: dict[int, int]  # for each category that has one, the level that was left out

    def recoded(self, block: Block) -> Block:
        """Rows as this model reads them."""
        codes, levels = list(block.codes), list(block.levels)
        for place, reference in self.references.items():
            own = codes[place]
            codes[place] = np.where(own == reference, -1, own - (own > reference)).astype(own.dtype)
            levels[place] -= 1
        return replace(block, codes=tuple(codes), levels=tuple(levels))


def against_commonest(model: LinearModel, names: Sequence[str], categories: Sequence[Sequence[object]]) -> Contrasts:
    """`categories` holds each category's levels."""
    matrix = model.curvature if model.summary is None else model.summary.high
    if matrix is None or model.recipe.alpha or len(model.weights) > 1 or not (categories and model.recipe.intercept):
        return Contrasts(model, list(names), {})
    weights, labels = np.array([model.weights, model.in_data_units]), ["", *names]
    kept, start = np.ones(model.design.width, bool), 1 + model.design.dense
    references = {}
    for number, category in enumerate(categories):
        own = range(start, start := start + len(category))
        if not np.isclose(matrix[0, own].sum(), matrix[0, 0], rtol=1e-10, atol=0):
            continue  # some rows have none of the levels, and they are the reference
        commonest = references[number] = int(matrix[0, own].argmax())
        reference = weights[:, :, own[commonest], None].copy()
        weights[:, :, :1] += reference
        weights[:, :, own] -= reference
        kept[own[commonest]] = False
        for place in own:
            labels[place] += f" (against {category[commonest]})"
    places = np.flatnonzero(kept)
    square = matrix[np.ix_(places, places)]
    # Least squares has judged with more digits, so only what it found is tried again. A Hessian can be
    # singular where the columns are not, so there every feature is.
    found = [feature for group in model.collinear for feature in group]
    suspects = np.flatnonzero(np.isin(places[1:] - 1, found) | (model.summary is None))
    reduced = replace(
        model,
        design=replace(model.design, scattered=len(places) - 1 - model.design.dense),
        weights=weights[0][:, places],
        in_data_units=weights[1][:, places],
        summary=model.summary and _only(model.summary, places),
        curvature=None if model.curvature is None else model.curvature[np.ix_(places, places)],
        collinear=_still_collinear(square, suspects),
    )
    return Contrasts(reduced, [labels[place] for place in places[1:]], references)


def _only(gram: Gram, features: Array) -> Gram:
    places = np.append(features, np.arange(gram.width, len(gram.origins)))
    square = np.ix_(places, places)
    return replace(
        gram,
        high=gram.high[square],
        low=None if gram.low is None else gram.low[square],
        origins=gram.origins[places],
        resolution=gram.resolution[places],
        rough=gram.rough[places],
        width=len(features),
    )


def _still_collinear(matrix: Array, suspects: Array) -> list[list[int]]:
    places = np.append(0, suspects + 1)
    square = matrix[np.ix_(places, places)]
    factor = Factor(square.copy(), 1e-11)
    if not len(factor.dependent):
        return []
    null = collinear.null_of_factor(factor, square, 1e-18 * square.diagonal())
    return [suspects[group].tolist() for group in collinear.groups(null)]
