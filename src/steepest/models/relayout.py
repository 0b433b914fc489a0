"""The same model over another layout of features: more levels, or sparse columns in place of dense ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steepest.errors import InputError
from steepest.kernels.block import Array
from steepest.kernels.design import Design
from steepest.models.linear import LinearModel
from steepest.models.setup import polynomial_terms


def widened(model: LinearModel, old_levels: Sequence[int], new_levels: Sequence[int]) -> LinearModel:
    """The same model with more levels at the end of its categories, each of weight zero."""
    added = np.subtract(new_levels, old_levels)
    if not added.any():
        return model
    dense = 1 + model.design.dense
    ends = np.repeat(dense + np.cumsum(old_levels), added)

    def grown(values: Array, first: int = 0) -> Array:
        return np.insert(values, ends - first, 0.0, axis=-1)

    design = replace(model.design, scattered=model.design.scattered + len(ends))
    places = np.flatnonzero(grown(np.ones(model.design.width)))
    return replace(
        model, design=design, weights=grown(model.weights), in_data_units=grown(model.in_data_units), curvature=None,
        summary=model.summary and model.summary.widened(places, design.width),
        moments=None if model.moments is None else grown(model.moments),
        rules=[replace(r, weights=grown(r.weights), velocity=grown(r.velocity), lag=grown(r.lag)) for r in model.rules],
        streams=[
            replace(s, **{name: grown(getattr(s, name), dense) for name in ("scattered", "largest", "appearances")})
            for s in model.streams
        ],
    )  # fmt: skip


def for_block(model: LinearModel, dense: int, scattered: int, columns: int, learning: bool = False) -> LinearModel:
    """A model fitted on a dense matrix for rows that come sparse, or the other way round."""
    design = model.design
    if scattered == design.scattered:
        return model
    terms = polynomial_terms(columns, model.recipe.degree) if dense and model.recipe.degree > 1 else None
    new = Design.unshifted(dense, scattered, terms)
    if new.width != design.width or (learning and design.terms is not None and design.terms.centrings):
        raise InputError(
            "These rows are not laid out as the model's earlier ones: give all as dense, or all as sparse."
        )
    summary = model.summary if learning else None
    if summary is not None:
        summary = summary.about(np.where(np.arange(len(summary.origins)) < summary.width, 0.0, summary.origins))
    weights = np.array(model.in_data_units)
    return replace(model, design=new, weights=weights, summary=summary, moments=None, rules=[], streams=[])
