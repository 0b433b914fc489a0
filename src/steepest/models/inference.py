"""Standard errors, p-values and intervals for unpenalised least-squares, logistic and Poisson fits."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steepest.errors import InputError
from steepest.kernels import passes
from steepest.kernels.block import Array, Block
from steepest.kernels.factor import Factor
from steepest.kernels.losses import ROW_LOSSES
from steepest.kernels.passes import Products
from steepest.models.distributions import critical_value, two_sided_tail
from steepest.models.linear import LinearModel
from steepest.models.recipe import require
from steepest.solvers import exact
from steepest.solvers.optimum import STANDARD_ERROR_LIMIT
from steepest.sources.source import Source

_COLUMNS = ("estimate", "std_error", "p_value", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Summary:
    """A row per term, the intercept first. Collinear terms have no standard error of their own: NaN."""

    term: Array
    estimate: Array
    std_error: Array
    p_value: Array
    lower: Array
    upper: Array
    level: float
    collinear: list[list[str]]

    def __getitem__(self, name: str) -> Array:
        if name not in ("term", *_COLUMNS):
            raise KeyError(name)
        column: Array = getattr(self, name)
        return column

    def _cells(self) -> list[list[str]]:
        numbers = zip(*(self[name] for name in _COLUMNS), strict=True)
        rows = [[str(term), *(f"{n:.5g}" for n in row)] for term, row in zip(self.term, numbers, strict=True)]
        return [["term", *_COLUMNS], *rows]

    def _notes(self) -> list[str]:
        return [f"{self.level:.0%} intervals."] + [f"Collinear: {', '.join(group)}." for group in self.collinear]

    def __repr__(self) -> str:
        cells = self._cells()
        width = max(len(row[0]) for row in cells)
        return "\n".join([row[0].ljust(width) + "".join(c.rjust(13) for c in row[1:]) for row in cells] + self._notes())

    def _repr_html_(self) -> str:
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th"] + ["td"] * len(self.term), self._cells(), strict=True)
        )
        return f"<table>{rows}</table><p>{html.escape(' '.join(self._notes()))}</p>"


def rank(model: LinearModel) -> int:
    """How many features are independent of the others and of the intercept."""
    features, intercept = model.design.width - 1, model.recipe.intercept
    if model.summary is None or not model.collinear:
        return min(features, model.rows - intercept)
    return int(exact.regress(model.summary, np.zeros(features + 1), intercept)[1][1:].sum())


def why_no_inference(model: LinearModel) -> str | None:
    recipe = model.recipe
    if recipe.alpha or recipe.positive:
        return "a penalty or a constraint biases the weights, so p-values would mislead; fit without one"
    if recipe.loss not in ("squared", "logistic", "poisson") or len(model.weights) > 1:
        return "they are for least squares with one target, logistic regression with two classes, and Poisson"
    if model.status != "converged":
        return f"the fit did not converge. {model.diagnosis.rstrip('.')}"
    if model.summary is None and model.curvature is None:
        return (
            'they need one fit by solver "auto" or "exact", with more rows than features and, for logistic and '
            f"Poisson models, at most {STANDARD_ERROR_LIMIT} features"
        )
    return None


def _unit_covariance(model: LinearModel) -> tuple[Array, float, float]:
    """The weights' covariance is the first times the second; the third is the degrees of freedom."""
    if (reason := why_no_inference(model)) is not None:
        raise InputError(f"No standard errors: {reason}.")
    width, intercept = model.design.width, model.recipe.intercept
    if model.summary is None:
        assert model.curvature is not None
        matrix = model.curvature.copy()
        matrix[0, 0] *= intercept
        return Factor(matrix, 1e-11).solve(np.eye(width)), 1.0, math.inf
    (swept, _), kept, _ = exact.regress(model.summary, np.zeros(width), intercept)
    # A weight of k counts as k rows, unless the weights cannot be counts: then only their ratios matter.
    count = model.total_weight if model.summary.counts else model.summary.rows
    freedom = count - kept.sum()
    if freedom <= 0:
        raise InputError(f"No standard errors: {model.rows} rows leave nothing over after {kept.sum()} weights.")
    # An exact fit leaves only the rounding of double-double sums.
    left = swept[width, width] * (swept[width, width] > 1e-29 * model.summary.high[width, width])
    return swept[:width, :width] * np.outer(kept, kept), left / freedom, float(freedom)


def _squared_scores(block: Block, model: LinearModel) -> Array:
    block = block.compact()
    assert block.labels is not None
    slopes = ROW_LOSSES[model.recipe.loss](model.decision(block)[:, 0], np.ravel(block.labels), 0.0, 0.0)[1]
    squares = (slopes / 2 if model.summary is not None else slopes) ** 2
    if block.weights is not None:
        squares *= block.weights if model.summary is None or model.summary.counts else block.weights**2
    products: Array = passes.add_up(replace(block, weights=squares), model.design, Products.full(model.design)).head[0]
    return products


def summarise(
    model: LinearModel, names: Sequence[str], source: Source[Block] | None = None, robust: bool = False,
    level: float = 0.95,
) -> Summary:  # fmt: skip
    """`names` are the features'. Robust errors (HC1 for least squares, else HC0) need the training rows."""
    require("level", level, "between 0 and 1, exclusive", 1e-300, 1 - 1e-16)
    inverse, variance, freedom = _unit_covariance(model)
    covariance = inverse * variance
    if robust:
        if source is None:
            raise InputError("No model keeps its rows, so robust errors need them again: summary(X, y, robust=True).")
        covariance = inverse @ source.reduce(partial(_squared_scores, model=model)) @ inverse
        covariance *= 1 + np.count_nonzero(inverse.diagonal()) / freedom
    to_data_units = model.design.in_data_units(np.eye(model.design.width))
    errors = np.sqrt(np.maximum(((covariance @ to_data_units) * to_data_units).sum(axis=0), 0))
    for group in model.collinear:
        errors[np.add(group, 1)] = np.nan
    if model.recipe.intercept and _intercept_is_tied(model):
        errors[0] = np.nan
    shown = slice(0 if model.recipe.intercept else 1, None)
    estimates, errors = model.in_data_units[0, shown].copy(), errors[shown]
    with np.errstate(all="ignore"):
        p_values = np.array([two_sided_tail(t, freedom) for t in (estimates / errors).tolist()])
    reach = critical_value(level, freedom) * errors
    terms = np.array(["intercept", *names], dtype=object)[shown]
    groups = [[names[feature] for feature in group] for group in model.collinear]
    return Summary(terms, estimates, errors, p_values, estimates - reach, estimates + reach, level, groups)


def _intercept_is_tied(model: LinearModel) -> bool:
    """Whether some collinear group adds up to a constant other than zero, as a category's levels do."""
    matrix = model.curvature if model.summary is None else model.summary.high
    assert matrix is not None
    shifts = np.concatenate([[0.0], model.design.shift, np.zeros(model.design.scattered)])
    for group in model.collinear:
        places = np.add(group, 1)
        sums, weight = matrix[0, places], matrix[0, 0]
        raw_sums = sums + weight * shifts[places]
        raw = matrix[np.ix_(places, places)] + np.outer(shifts[places], sums) + np.outer(raw_sums, shifts[places])
        if (Factor(raw, 1e-11).solve(raw_sums, half=True) ** 2).sum() > weight * (1 - 1e-9):
            return True
    return False


def prediction_interval(model: LinearModel, block: Block, level: float = 0.95) -> Array:
    """For each row, the lower and upper bound that a new label falls between with this chance: (rows, 2)."""
    require("level", level, "between 0 and 1, exclusive", 1e-300, 1 - 1e-16)
    if model.recipe.loss != "squared":
        raise InputError("Prediction intervals from a formula are for least squares only.")
    inverse, variance, freedom = _unit_covariance(model)
    assert model.summary is not None
    # With inverse = R'R, a row's leverage is |R x|^2.
    sizes = np.sqrt(np.maximum(inverse.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(inverse / np.outer(sizes, sizes))
    root = np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))).T * sizes)
    leverages = passes.mixed_squares(block, model.design, root, np.ones((1, len(root))))[:, 0]
    own = 1.0 if model.summary.counts else model.summary.rows / model.total_weight
    reach = critical_value(level, freedom) * np.sqrt(variance * (own + leverages))
    return np.asarray(model.decision(block) + np.outer(reach, [-1, 1]))
