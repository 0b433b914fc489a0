"""From a spec and its rows to the problems that solvers take."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from steepest.caching import cached_property
from steepest.data import Block, Design, Source, Terms, polynomial_terms
from steepest.linear.spec import ModelSpec
from steepest.native import Array
from steepest.objective import Loss, Moments, Problem, glimpse, middle, passes, term_values


class Setup:
    """A spec's design, penalties and problems on a source."""

    def __init__(self, spec: ModelSpec, source: Source[Block], design: Design | None = None) -> None:
        """With a `design`, keep its terms."""
        self.spec, self.source, self.shape = spec, source, source.shape
        self.rows = glimpse(source)
        terms = self._terms() if design is None else design.terms
        self.design = Design.unshifted(self.shape.dense_width, self.shape.sparse_width, terms)
        self.label_shift = np.zeros(self.shape.targets)
        if spec.intercept:
            self.design = self.design.shifted_to(middle(term_values(self.rows, terms)))
            if self.rows.labels is not None:
                self.label_shift = middle(self.rows.labels.reshape(len(self.rows), -1))

    def _terms(self) -> Terms | None:
        spec, columns = self.spec, self.shape.dense_width
        if spec.terms is not None or spec.degree == 1 or not columns:
            return spec.terms
        centres = None
        if spec.intercept and not (spec.alpha or spec.positive or spec.steps_plainly):
            # Powers of a column far from zero are all but collinear. Without a penalty, any origin fits alike.
            values = term_values(self.rows, None)
            centres = middle(values)
            centres[~(np.abs(centres) > values.max(axis=0) - values.min(axis=0).astype(float))] = 0
        return polynomial_terms(columns, spec.degree, centres)

    def scaling(self, scale: str) -> tuple[Array, Array]:
        """Each dense term's centre and unit."""
        design = self.design
        if scale == "none" or not design.dense:
            return np.zeros(design.dense), np.ones(design.dense)
        if scale == "standard":
            moments = Moments.of(self.source, replace(design, sparse=0))
            centres, units = moments.offsets, np.sqrt(moments.variances)
        else:
            centres, highest = passes.ranges(self.source, design)
            units = highest - centres
        return (design.shift + centres) * self.spec.intercept, np.where(units > 0, units, 1.0)

    @cached_property
    def units(self) -> Array | None:
        """Each dense term's unit, as the penalty sees it."""
        return self.scaling(self.spec.scale)[1] if self.spec.scale != "none" and self.spec.alpha else None

    def problem(self, loss: Loss, source: Source[Block] | None = None) -> Problem:
        penalty = self.spec.penalty(self.design.width, self.shape.weight, self.units)
        return Problem(source or self.source, self.design, loss, penalty, self.spec.intercept)


def separate_fits(spec: ModelSpec, source: Source[Block]) -> list[tuple[Loss, Source[Block]]]:
    """A loss and its rows for each target, or for each class that is fitted against the rest."""
    losses, targets = spec.losses, source.shape.targets
    if targets > 1:
        return [(losses[0], source.map(partial(_one_target, target))) for target in range(targets)]
    return [(loss, source) for loss in losses]


def _one_target(target: int, block: Block) -> Block:
    return replace(block, labels=cast(Array, block.labels)[:, target])
