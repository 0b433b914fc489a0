"""Training a recipe: choosing the solver, running it, and putting the model together."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from steepest.errors import InputError
from steepest.kernels.block import Array, Block
from steepest.models.linear import LinearModel
from steepest.models.recipe import Recipe
from steepest.models.setup import Setup, separate_fits
from steepest.solvers import approach, epochs, exact, optimum, wide
from steepest.solvers.gram import Gram
from steepest.solvers.loop import History
from steepest.solvers.narrowing import on_used_columns
from steepest.solvers.newton import Tolerance
from steepest.solvers.problem import Problem, Solution
from steepest.solvers.summarised import Summarised
from steepest.solvers.textbook import Textbook
from steepest.sources.source import Source

# Features up to which "auto" takes the normal equation. docs/benchmarks.md has the measurement.
CROSSOVER = 2000
# A penalty makes iterating converge sooner, and on sparse columns a pass costs next to nothing.
_RIDGE_CROSSOVER, _SPARSE_RIDGE_CROSSOVER = 1500, 600
EXACT_LIMIT = 12_000
_LASSO_SUMMARY = 200  # features up to which a lasso takes the whole Gram matrix, not a working set's
_TINY = 20_000  # rows times weights: so few that further digits cost next to nothing
_ROWS_EQUATION_CELLS = 1 << 26
_SEVERITY = ("converged", "too_slow", "not_separable", "oscillating", "diverged")


def train(
    recipe: Recipe, source: Source[Block], names: Sequence[str] | None = None, start: LinearModel | None = None
) -> LinearModel:
    """Fit a recipe. `names` are the features', for the diagnosis, and `start` is a model to start from."""
    setup = Setup(recipe, source)
    losses, descent = recipe.losses(), recipe.descent
    if descent is None and recipe.is_least_squares and len(losses) == 1:
        found = _by_normal_equation(setup, setup.problem(losses[0]))
        if found is not None:
            return assemble(setup, [found[0]], found[1])
    starts: list[Array | None] = [None] * max(len(losses), setup.shape.targets)
    if start is not None and _can_start(start, setup, len(starts) * losses[0].outputs):
        starts = list(np.split(start.design.moved(start.weights, setup.design.shift), len(starts)))
    solutions, gram = [], None
    for target, ((loss, rows), begin) in enumerate(zip(separate_fits(recipe, source), starts, strict=True)):
        problem, label_shift = (setup.problem(loss, rows), setup.label_shift[target % setup.shape.targets, None])
        x = None if begin is None or start is None else np.append(begin, [start.scale] * problem.fits_scale)
        if descent is not None:
            solutions.append(_by_descent(setup, problem, x, label_shift, names))
            continue
        if loss.name == "squared" and problem.kinked and min(setup.shape.rows, _LASSO_SUMMARY) >= problem.count:
            gram = Gram.of(rows, setup.design, label_shift)
            problem = Summarised.of(problem, gram)
        solutions.append(to_optimum(recipe, problem, x))
    return assemble(setup, solutions, gram if len(solutions) == 1 else None)


def from_summary(setup: Setup, gram: Gram) -> LinearModel:
    """A model with a squared loss and an L1 penalty or a constraint, from the setup's Gram summary."""
    problem = Summarised.of(setup.problem(setup.recipe.losses()[0]), gram)
    return assemble(setup, [to_optimum(setup.recipe, problem, None)], gram)


def _can_start(start: LinearModel, setup: Setup, outputs: int) -> bool:
    old, new = start.design, setup.design
    same_terms = (old.terms and old.terms.terms) == (new.terms and new.terms.terms) and old.dense == new.dense
    same_kind = (start.recipe.loss, start.recipe.intercept) == (setup.recipe.loss, setup.recipe.intercept)
    allowed = not setup.recipe.positive or bool((start.coefficients >= 0).all())
    return same_terms and same_kind and allowed and start.weights.shape == (outputs, new.width)


def _crossover(problem: Problem) -> int:
    shape = problem.source.shape
    if not problem.penalised:
        return CROSSOVER
    sparse = shape.scattered_width - sum(shape.levels) > problem.design.width / 2
    return _SPARSE_RIDGE_CROSSOVER if sparse else _RIDGE_CROSSOVER


def _by_normal_equation(setup: Setup, problem: Problem) -> tuple[Solution, Gram | None] | None:
    shape, features, asked = setup.shape, setup.design.width - 1, setup.recipe.solver == "exact"
    limit = EXACT_LIMIT if asked else CROSSOVER
    evenly_penalised = not problem.penalised or bool(problem.l2[1:].all())
    fits_memory = shape.rows * features <= (_ROWS_EQUATION_CELLS if not shape.scattered_width else 1 << 21)
    if (
        shape.rows < features > 100
        and shape.rows <= 2 * limit
        and evenly_penalised
        and (fits_memory or not shape.scattered_width)
    ):
        solution = wide.solve(problem)
        solution.reason = (
            f"{features:,} features but only {shape.rows:,} rows: the rows' normal equation is the smaller"
        )
        return solution, None
    if features <= (limit if asked else _crossover(problem)):
        solution, gram = exact.solve(problem, setup.label_shift)
        solution.reason = (
            "you asked for it"
            if asked
            else f"with {features:,} feature{'s' * (features != 1)} the normal equation is fastest "
            f"(up to {_crossover(problem):,})"
        )
        return solution, gram
    if asked:
        raise InputError(
            f'The exact solver takes at most {EXACT_LIMIT:,} features, and there are {features:,}; use solver "auto".'
        )
    return None


def to_optimum(recipe: Recipe, problem: Problem, start: Array | None) -> Solution:
    # scikit-learn's tolerances measure other things, so one can only tighten ours.
    wanted = Tolerance().weights / (100 if problem.source.shape.rows * problem.count < _TINY else 1)
    tolerance = Tolerance(wanted if recipe.tol is None else max(min(recipe.tol, wanted), 1e-14))
    limit = recipe.max_iter or approach.STEP_LIMIT
    solution = on_used_columns(problem, start, partial(optimum.minimise, tolerance=tolerance, limit=limit))
    if solution.solver == "coordinate":
        solution.reason = "coordinate descent finds the weights that are exactly zero"
    elif recipe.is_least_squares:
        features = problem.design.width - 1
        solution.reason = (
            f"with {features:,} features, iterating is faster than the normal equation (past {_crossover(problem):,})"
        )
    else:
        solution.reason = "this loss has no closed form, and Newton steps need the fewest passes"
    return solution


def _by_descent(
    setup: Setup, problem: Problem, start: Array | None, label_shift: Array, names: Sequence[str] | None
) -> Solution:
    recipe, settings = setup.recipe, setup.recipe.descent
    assert settings is not None
    scale = recipe.scale
    if recipe.loss == "perceptron" and not settings.by_hand:
        # The rate only rescales a perceptron that starts at zero. What it needs is columns of one size.
        scale = "standard" if scale == "none" else scale
    if settings.by_hand or recipe.loss == "perceptron":
        state = Textbook.start(*setup.scaling(scale), problem.loss.outputs, problem.design.width)
        if start is not None:
            state.weights = problem.design.moved(problem.weights_of(start), state.centres) * state.feature_units()
        solution = epochs.by_hand(problem, settings, state, label_shift, setup.names(names))
    else:
        solution = on_used_columns(problem, start, lambda own, x: epochs.automatic(own, settings, x, label_shift))
    solution.reason = "the model is defined by it" if recipe.model in ("perceptron", "adaline") else "you asked for it"
    return solution


def assemble(setup: Setup, solutions: list[Solution], summary: Gram | None = None) -> LinearModel:
    """One model from the separate fits. Its status is the worst of theirs."""
    first = solutions[0]
    design, weights = first.design or setup.design, first.weights
    worst = max(solutions, key=lambda solution: _SEVERITY.index(solution.outcome.status))
    status, diagnosis = worst.outcome
    if len(solutions) > 1:
        weights = np.vstack([(s.design or setup.design).moved(s.weights, design.shift) for s in solutions])
        diagnosis = f"{'Class' if setup.recipe.classes else 'Target'} {solutions.index(worst)}: {diagnosis}"
    return LinearModel(
        setup.recipe, design, np.ascontiguousarray(weights), design.in_data_units(weights, first.low), status,
        diagnosis, joined_history([s.history for s in solutions]), first.solver, first.reason,
        setup.shape.rows, setup.shape.weight, first.collinear, first.scale,
        setup.units if setup.recipe.alpha else None, summary, first.curvature, first.moments,
        [s.learner for s in solutions if s.learner is not None],
    )  # fmt: skip


def joined_history(histories: list[History]) -> History:
    """Separate fits' histories added up. One that stopped early stays where it ended."""
    if len(histories) == 1:
        return histories[0]

    def added(name: str) -> Array | None:
        parts = [getattr(history, name) for history in histories]
        if parts[0] is None:
            return None
        longest = max(map(len, parts))
        return np.asarray(sum(np.pad(part, (0, longest - len(part)), "edge") for part in parts))

    with np.errstate(over="ignore"):
        losses = np.nan_to_num(np.asarray(added("loss")))
    return History(losses, None, added("mistakes"), added("validation_loss"))
