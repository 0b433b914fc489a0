"""Training a model: from its spec and rows to problems, the choice of solver, and the separate fits put together."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

import numpy as np

from steepest import pool, solvers
from steepest.caching import cached_property
from steepest.data import Block, Design, MemorySource, Source, Terms, polynomial_terms
from steepest.errors import InputError
from steepest.linear.inference import with_information
from steepest.linear.model import LinearModel
from steepest.linear.spec import ModelSpec
from steepest.native import Array, inner
from steepest.objective import (
    EPSILON,
    Gram,
    Loss,
    Moments,
    Problem,
    SquaredLoss,
    glimpse,
    has_contiguous_rows,
    middle,
    passes,
    term_values,
)
from steepest.options.descent import GradientDescent
from steepest.solvers import History, PlainDescent, Solution, Status, Tolerance, direct, dual, optimum

# Features up to which "auto" takes the normal equation. docs/benchmarks.md has the measurement.
CROSSOVER = 2000
# A penalty makes iterating converge sooner, and on sparse columns a pass costs next to nothing.
_RIDGE_CROSSOVER, _SPARSE_RIDGE_CROSSOVER = 1500, 600
EXACT_LIMIT = 12_000
_LASSO_SUMMARY = 200  # features up to which a lasso takes the whole Gram matrix, not a working set's
_APART_FROM, _APART_TO = 20_000, 1 << 24  # cells between which separate fits run side by side
_COPIED_CELLS = 1 << 25  # up to which a descent takes a row-major copy of other columns
_ROUGH, _ROUGH_FROM = 1e-4, 200  # how near the optimal weights a rough fit of more than so many is
_SEEN = 1e-6  # of the objective: the most that rounding in a Gram matrix may hide
_TIGHTEST = 1e-14  # of the tolerance on the weights, below which rounding decides
_OF_HUGE, _OF_HUGE_ROUGH = 1e-7, 1e-5  # of the objective: what a huge model may leave to gain
_TINY = 20_000  # rows times weights: so few that further digits cost next to nothing
_WRITTEN_OUT_CELLS = 1 << 21  # up to which the dual form may make sparse rows dense


class Setup:
    """A spec's design, penalties and problems on a source."""

    def __init__(self, spec: ModelSpec, source: Source[Block], design: Design | None = None) -> None:
        """With a `design`, keep its terms."""
        self.spec, self.source, self.shape = spec, source, source.shape
        self.rows, self._scalings = glimpse(source), dict[str, tuple[Array, Array]]()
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
        if spec.intercept and not (spec.alpha or spec.is_bounded or spec.steps_plainly):
            # Powers of a column far from zero are all but collinear. Without a penalty, any origin fits alike.
            values = term_values(self.rows, None)
            centres = middle(values)
            centres[~(np.abs(centres) > values.max(axis=0) - values.min(axis=0).astype(float))] = 0
        return polynomial_terms(columns, spec.degree, centres)

    def scaling(self, scale: str) -> tuple[Array, Array]:
        """Each dense term's centre and unit."""
        if scale not in self._scalings:
            self._scalings[scale] = self._scaling(scale)
        return self._scalings[scale]

    def _scaling(self, scale: str) -> tuple[Array, Array]:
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
        if self.spec.reduction == "per_row":
            penalty = penalty.times(self.shape.rows / self.shape.weight)
        return Problem(source or self.source, self.design, loss, penalty, self.spec.intercept)


def separate_fits(spec: ModelSpec, source: Source[Block]) -> list[tuple[Loss, Source[Block]]]:
    """A loss and its rows for each target, or for each class that is fitted against the rest."""
    losses, targets = spec.losses, source.shape.targets
    if targets > 1:
        return [(losses[0], source.map(partial(of_targets, target))) for target in range(targets)]
    return [(loss, source) for loss in losses]


def of_targets(target: int | Array, block: Block) -> Block:
    return replace(block, labels=cast(Array, block.labels)[:, target])


def train(
    spec: ModelSpec,
    source: Source[Block],
    start: LinearModel | None = None,
    gram: Gram | None = None,
    rough: bool = False,
) -> LinearModel:
    """`start` is a model to start from, and `gram` the rows' summary, if one is at hand. A `rough` fit is quicker."""
    setup = Setup(spec, source)
    if spec.descent is None and spec.is_least_squares and len(spec.losses) == 1 and (found := _directly(setup)):
        return assemble(setup, [found])
    if spec.descent is None and spec.loss.is_signed:
        signed = Setup(*as_signs(spec, source))
        if signed.spec.is_least_squares and (found := _directly(signed)):
            return assemble(setup, [replace(found, summary=None)])
    fits = separate_fits(spec, _by_rows(source) if spec.descent and spec.descent.batch_size else source)
    starts = _starts(start, setup, len(fits))

    def fit(target: int) -> Solution:
        (loss, rows), x = fits[target], starts[target]
        problem, label_shift = setup.problem(loss, rows), setup.label_shift[target % setup.shape.targets, None]
        if x is not None and start is not None:
            x = problem.x_penalty.clip(np.append(x, [start.scale] * problem.fits_scale))
        if spec.descent is not None:
            return _by_descent(setup, spec.descent, problem, x, label_shift)
        if not loss.is_quadratic or problem.penalty.is_smooth:
            return to_optimum(spec, problem, x, rough)
        found = to_optimum(spec, problem := summarised(problem, label_shift, gram if len(fits) == 1 else None), x)
        if problem.gram and not (found.converged and _keeps_digits(problem.gram, found)):
            found = to_optimum(spec, problem := replace(problem, gram=None), None)
        is_known = found.gaps or (problem.gram and len(fits) == 1) or problem.penalty.l1 is None
        return found if is_known else replace(found, gaps=(problem.duality_gap(found.x),))

    cells = setup.shape.rows * setup.shape.dense_width + setup.shape.entries
    # Each fit of a middling table keeps one thread busy. A callback expects them one after another.
    is_middling = _APART_FROM < cells < _APART_TO and type(source) is MemorySource
    together = is_middling and not (spec.descent and spec.descent.callback)
    solutions = pool.run_all(fit, len(fits)) if together else list(map(fit, range(len(fits))))
    return with_information(assemble(setup, solutions), source)


def _starts(start: LinearModel | None, setup: Setup, fits: int) -> list[Any]:
    """The weights that each separate fit starts from, if the model has any that suit."""
    if start is None or not _can_start(start, setup, fits * setup.spec.losses[0].outputs):
        return [None] * fits
    return np.split(start.design.moved(start.weights, setup.design.shift), fits)


def first_steps(setup: Setup, start: LinearModel | None) -> tuple[Array, Iterator[solvers.DescentStep]]:
    """For a single fit at a fixed rate: the weights that `train` would start from, and the steps that it would take."""
    settings, problem = (
        cast(GradientDescent, setup.spec.descent),
        setup.problem(setup.spec.loss, _by_rows(setup.source)),
    )
    state, pace = _plain_start(setup, settings, problem, _starts(start, setup, 1)[0])
    return state.weights[0], solvers.plain_steps(problem, settings, state, pace)


def _keeps_digits(gram: Gram, found: Solution) -> bool:
    """Whether rounding in the products is far below the objective. Huge weights that cancel can put it above."""
    size = inner(np.abs(found.x[1:]), np.sqrt(gram.rough[1 : gram.width]))
    return EPSILON * size * size / gram.weight <= _SEEN * max(found.loss, solvers.EXACT_FIT * found.history.loss[0])


def _by_rows(source: Source[Block]) -> Source[Block]:
    """Steps take whole rows. Unless the table is very large, one copy costs less than gathering them in each epoch."""

    def copied(block: Block) -> Block:
        if block.dense_width < 2 or has_contiguous_rows(block.dense):
            return block
        dense = passes.expand(block, Design.unshifted(block.dense_width))
        return replace(replace(block, dense=()).compact(), dense=dense)

    is_affordable = source.shape.rows * source.shape.dense_width <= _COPIED_CELLS
    return source.map(copied).keep() if is_affordable and type(source) is MemorySource else source


def summarised(problem: Problem, label_shift: Array, gram: Gram | None = None, most: int = _LASSO_SUMMARY) -> Problem:
    """A lasso's problem with the rows' summary, if one is at hand or it has at most so many weights."""
    if gram is None and min(problem.source.shape.rows, most) >= problem.count:
        gram = Gram.of(problem.source, problem.design, label_shift)
    return replace(problem, gram=gram) if gram else problem


def as_signs(spec: ModelSpec, source: Source[Block]) -> tuple[ModelSpec, Source[Block]]:
    """A ridge classifier as the regression that it is: with a target of -1 and 1 for each separate fit."""
    return replace(spec, loss=SquaredLoss(), classes=0), source.map(partial(_signed, spec.losses)).keep()


def _signed(losses: list[Loss], block: Block) -> Block:
    return replace(block, labels=np.array([loss.signs(cast(Array, block.labels)) for loss in losses]).T)


def _can_start(start: LinearModel, setup: Setup, outputs: int) -> bool:
    old, new = start.design, setup.design
    same_terms = (old.terms and old.terms.terms) == (new.terms and new.terms.terms) and old.dense == new.dense
    same_kind = (type(start.spec.loss), start.spec.intercept) == (type(setup.spec.loss), setup.spec.intercept)
    # Weights that have run away leave no gradient to show that they still would.
    return same_terms and same_kind and start.weights.shape == (outputs, new.width) and start.status != "separable"


def _crossover(setup: Setup) -> int:
    if not setup.spec.alpha:
        return CROSSOVER
    mostly_sparse = setup.shape.sparse_width - sum(setup.shape.levels) > setup.design.width / 2
    return _SPARSE_RIDGE_CROSSOVER if mostly_sparse else _RIDGE_CROSSOVER


def _directly(setup: Setup) -> Solution | None:
    """By the normal equation of the rows or of the features, unless iterating is faster."""
    shape, features, asked = setup.shape, setup.design.width - 1, setup.spec.solver == "exact"
    problem, limit = setup.problem(setup.spec.loss), EXACT_LIMIT if asked else CROSSOVER
    if shape.rows < features > 100 and shape.rows <= 2 * limit:
        is_even = not problem.penalty.shrinks or problem.penalty.l2[1:].all()
        if is_even and (not shape.sparse_width or shape.rows * features <= _WRITTEN_OUT_CELLS):
            return dual.solve(problem)
    if features <= (limit if asked else _crossover(setup)):
        return direct.solve(problem, setup.label_shift)
    if asked:
        raise InputError(
            f'The exact solver takes at most {limit:,} features, and there are {features:,}; use solver "auto".'
        )
    return None


def to_optimum(spec: ModelSpec, problem: Problem, start: Array | None, rough: bool = False) -> Solution:
    # scikit-learn's tolerances measure other things, so one can only tighten ours.
    wanted = Tolerance().weights / (100 if problem.source.shape.rows * problem.count < _TINY else 1)
    wanted = _ROUGH if rough and problem.count > _ROUGH_FROM else wanted
    tolerance = Tolerance(wanted if spec.tol is None else max(min(spec.tol, wanted), _TIGHTEST))

    def run(own: Problem, x: Array | None) -> Solution:
        is_huge = spec.tol is None and own.count >= solvers.HUGE
        near = tolerance._replace(share=_OF_HUGE_ROUGH if rough else _OF_HUGE) if is_huge else tolerance
        return optimum.identified(own, optimum.solve(own, x, near, spec.max_iter or solvers.STEP_LIMIT))

    return (
        replace(run(problem, start), summary=problem.gram)
        if problem.gram
        else solvers.on_used_columns(problem, start, run)
    )


def _by_descent(
    setup: Setup, settings: GradientDescent, problem: Problem, start: Array | None, label_shift: Array
) -> Solution:
    if not setup.spec.steps_plainly:
        return solvers.on_used_columns(
            problem, start, partial(solvers.at_automatic_rate, settings=settings, label_shift=label_shift)
        )
    state, pace = _plain_start(setup, settings, problem, start)
    return solvers.at_fixed_rate(problem, settings, state, label_shift, pace)


def _plain_start(
    setup: Setup, settings: GradientDescent, problem: Problem, start: Array | None
) -> tuple[PlainDescent, float]:
    """The textbook rule's first state, and what its rate is multiplied by."""
    # What an automatic perceptron needs is columns of one size.
    scale = "standard" if setup.spec.scale == "none" and not settings.fixed_rate else setup.spec.scale
    weights = problem.weights_of(np.zeros(problem.count) if start is None else start)
    state = PlainDescent.at(problem.design, weights, *setup.scaling(scale))
    # A row's weight multiplies its step as it is given, or else in proportion to the mean weight.
    return state, setup.shape.weight / setup.shape.rows if setup.spec.reduction == "per_row" else 1.0


def assemble(setup: Setup, solutions: list[Solution]) -> LinearModel:
    """One model from the separate fits. Its outcome is the worst of theirs."""
    found = solutions[0]
    if len(solutions) > 1:
        worst = max(solutions, key=lambda solution: get_args(Status).index(solution.status))
        found = replace(
            found,
            weights=np.vstack([own.design.moved(own.weights, found.design.shift) for own in solutions]),
            outcome=worst.outcome._replace(part=(solutions.index(worst), worst.history)),
            history=_joined([own.history for own in solutions]),
            summary=None,
            gaps=tuple(gap for own in solutions for gap in own.gaps),
            steps=tuple(len(own.history.loss) - 1 for own in solutions),
            states=[state for own in solutions for state in own.states],
        )
    facts: Any = vars(found) | {"outcome": found.outcome._replace(crossover=_crossover(setup))}
    facts |= {"in_data_units": found.design.in_data_units(found.weights, found.low), "units": setup.units}
    return LinearModel(**facts, spec=setup.spec, rows=setup.shape.rows, total_weight=setup.shape.weight)


def _joined(histories: list[History]) -> History:
    """Separate fits' histories added up. One that stopped early stays where it ended."""

    def added(name: str) -> Array | None:
        parts = [getattr(history, name) for history in histories]
        if parts[0] is None:
            return None
        places = np.arange(max(map(len, parts)))
        return np.asarray(sum(part.take(places, mode="clip") for part in parts))

    with np.errstate(over="ignore"):
        losses = np.fmin(np.asarray(added("loss")), np.finfo(float).max)
    return History(losses, None, added("mistakes"), added("validation_loss"))
