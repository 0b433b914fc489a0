"""A model with each category's levels measured against its commonest one.

Every level has a weight, and a category's levels add up to the intercept's one. Only differences
between them are settled by the rows, so only those have standard errors.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steepest.linear.model import LinearModel
from steepest.native import Array, Cholesky
from steepest.solvers import collinear

DEPENDENT_INFORMATION = 1e-11  # of a feature's information: if the others leave less, its error would be all rounding
_EVERY_ROW = 1e-10  # how nearly a category's levels must weigh as much as all the rows, if each row has one
_ROUNDING = 1e-18  # of a feature's sum of squares: a smaller part in a dependence is none


class Contrasts(NamedTuple):
    """A model without the reference levels. It is for inference only."""

    model: LinearModel
    names: list[str]  # of its features
    places: Array  # of its weights among those of the whole model


def against_commonest(model: LinearModel, names: Sequence[str], categories: Sequence[Sequence[object]]) -> Contrasts:
    """`categories` holds each category's levels."""
    matrix = model.products
    if matrix is None or model.spec.alpha or len(model.weights) > 1 or not (categories and model.spec.intercept):
        return Contrasts(model, list(names), np.arange(model.design.width))
    weights, labels = np.array([model.weights, model.in_data_units]), ["", *names]
    kept = np.ones(model.design.width, bool)
    for category, span in zip(categories, model.design.level_places(list(map(len, categories))), strict=True):
        own = range(span.start, span.stop)
        if not np.isclose(matrix[0, own].sum(), matrix[0, 0], rtol=_EVERY_ROW, atol=0):
            continue  # some rows have none of the levels, and they are the reference
        commonest = int(matrix[0, own].argmax())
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
        design=replace(model.design, sparse=len(places) - 1 - model.design.dense),
        weights=weights[0][:, places],
        in_data_units=weights[1][:, places],
        summary=model.summary and model.summary.relaid(places),
        information=None if model.information is None else square,
        collinear=_still_collinear(square, suspects),
    )
    return Contrasts(reduced, [labels[place] for place in places[1:]], places)


def _still_collinear(matrix: Array, suspects: Array) -> list[list[int]]:
    places = np.append(0, suspects + 1)
    square = matrix[np.ix_(places, places)]
    factor = Cholesky(square, DEPENDENT_INFORMATION)
    if not len(factor.dependent):
        return []
    null = collinear.null_of_factor(factor, square, _ROUNDING * square.diagonal())
    return [suspects[group].tolist() for group in collinear.groups(null)]
