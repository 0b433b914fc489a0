"""A fitted linear model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from steepest.data import Block, Design, polynomial_terms
from steepest.errors import InputError, require
from steepest.linear.spec import ModelSpec
from steepest.native import Array
from steepest.objective import EarlierRows, passes
from steepest.solvers import AdaptiveDescent, PlainDescent, Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel(Solution):
    """What the solver found, with what it was asked. Predictions use the design and its weights."""

    spec: ModelSpec
    in_data_units: Array  # the same model for columns as given: an intercept and coefficients per output
    rows: int
    total_weight: float
    units: Array | None = None  # of the dense terms, as the penalty saw them
    # For the standard errors of an unpenalised likelihood other than least squares:
    information: Array | None = None  # Fisher's, summed over the rows
    pearson: tuple[float, float] | None = None  # for a label that is a number: the chi-squared statistic, and its rows
    mean_weight: float | None = None  # for classes: that of the rows, weighted by itself
    earlier: list[EarlierRows] = field(default_factory=list)  # for each separate fit, what stands in for its rows

    def check(self) -> "LinearModel":
        """Refuse parts that do not belong together, as in a damaged file. The loops check no bounds."""
        design, width, outputs = self.design, self.design.width, len(self.weights)
        if self.weights.shape != (self.spec.outputs if self.spec.classes else outputs, width):
            raise ValueError("the weights do not match the features and the classes")
        require(np.isfinite(self.weights).all() and np.isfinite(design.shift).all(), "a weight is not finite")
        expected: list[Any] = [(own, (design.dense,)) for own in (self.units, design.shift)]
        expected += [(own, (outputs, width)) for own in (self.weights, self.in_data_units)]
        expected += [(self.spec.bounds, (2, width - 1)), (self.spec.penalty_factors, (width - 1,))]
        expected += [(self.moments, (2, width)), (self.information, (width, width))]
        if self.summary is not None:
            expected.append((self.summary.high[self.summary.width :], (outputs, width + outputs)))
        for state in self.states:
            fresh = self.first_state(self.weights[: outputs // len(self.states)], isinstance(state, PlainDescent))
            expected += [(getattr(state, name), getattr(fresh, name).shape) for name in state.__annotations__]
        if any(part is not None and (part.shape, part.dtype) != (shape, np.float64) for part, shape in expected):
            raise ValueError("the model's parts differ in size")
        each = self.spec.losses[0].outputs
        whole = len(self.earlier) * each in (0, outputs) and all(own.fits(each, width) for own in self.earlier)
        require(whole, "what stands in for its rows does not match the weights")
        return self

    def first_state(self, weights: Array, plain: bool, moments: Array | None = None) -> PlainDescent | AdaptiveDescent:
        """From which online steps go on, for the weights of one of its separate fits."""
        design = self.design
        if plain:
            return PlainDescent.at(design, weights, np.zeros(design.dense), np.ones(design.dense))
        means, variances = np.zeros((2, design.width)) if moments is None else moments
        moments = np.array([means, variances] if self.spec.intercept else [0 * means, variances + means**2])
        return AdaptiveDescent.at(design, weights, moments, self.rows, self.total_weight, self.scale)

    @property
    def coefficients(self) -> Array:
        return self.in_data_units[:, 1:]

    @property
    def intercepts(self) -> Array:
        return self.in_data_units[:, 0]

    @property
    def products(self) -> Array | None:
        """The weighted sums of the features' products on which its standard errors rest, if it keeps any."""
        return self.information if self.summary is None else self.summary.high

    def decision(self, block: Block) -> Array:
        """Raw predictions: (rows, outputs)."""
        return passes.predict(block, self.design, self.weights)

    def predict(self, block: Block) -> Array:
        return self.spec.predictions(self.decision(block))

    def moved_to(self, design: Design, weights: Array, **changes: Any) -> "LinearModel":
        """With other weights. What described the fitted ones is dropped, unless it is among the changes."""
        dropped: Any = {"summary": None, "information": None, "moments": None, "states": [], "earlier": []}
        dropped |= {"gaps": (), "steps": ()}
        return replace(
            self, design=design, weights=weights, in_data_units=design.in_data_units(weights), **dropped | changes
        )

    def with_coefficients(self, in_data_units: Array) -> "LinearModel":
        """With weights set by hand."""
        terms = self.design.terms and self.design.terms.uncentred()
        return self.moved_to(Design(np.zeros(self.design.dense), self.design.sparse, terms), in_data_units.copy())

    def widened(self, old_levels: Sequence[int], new_levels: Sequence[int]) -> "LinearModel":
        """With more levels at the end of its categories, each of weight zero."""
        if not (added := np.subtract(new_levels, old_levels)).any():
            return self
        # Counted from the end, so that they serve arrays of all the features and of the sparse ones alike.
        ends = np.repeat(np.cumsum(old_levels), added) - self.design.sparse

        def grown(values: Array) -> Array:
            return np.insert(values, ends + values.shape[-1], 0, axis=-1)

        return replace(
            self,
            design=replace(self.design, sparse=self.design.sparse + len(ends)),
            weights=grown(self.weights),
            in_data_units=grown(self.in_data_units),
            information=None,
            earlier=[],
            states=[own.widened(grown) for own in self.states],
            summary=self.summary and self.summary.relaid(grown(np.arange(1, self.design.width + 1)) - 1),
            moments=None if self.moments is None else grown(self.moments),
        )

    def for_rows(self, dense: int, sparse: int, columns: int, learning: bool = False) -> "LinearModel":
        """Fitted on a dense matrix, for rows that come sparse, or the other way round."""
        design = self.design
        if sparse == design.sparse:
            return self
        terms = polynomial_terms(columns, self.spec.degree) if dense and self.spec.degree > 1 else None
        new = Design.unshifted(dense, sparse, terms)
        if new.width != design.width or (learning and design.terms is not None and design.terms.centrings):
            raise InputError(
                "These rows are not laid out as the model's earlier ones: give all as dense, or all as sparse."
            )
        summary = self.summary if learning else None
        if summary is not None:
            summary = summary.about(np.where(np.arange(len(summary.origins)) < summary.width, 0.0, summary.origins))
        return self.moved_to(new, np.array(self.in_data_units), summary=summary)
