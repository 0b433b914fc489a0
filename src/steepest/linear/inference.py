"""Standard errors, p-values and intervals for the unpenalised fit of a likelihood.

The classic covariance is the dispersion times the inverse of Fisher's information. A robust or clustered one is the
sandwich of that inverse around the summed squares of each row's or each cluster's scores. Weights are relative, so
their unit changes no error, unless they are said to be `counts` of identical rows.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple, cast

import numpy as np

from steepest.data import UNITS, Block, Independence, Source
from steepest.errors import InputError
from steepest.linear.distributions import critical_value, independent_blocks, serial_inflation, two_sided_tail
from steepest.linear.model import LinearModel
from steepest.linear.sentences import diagnosis
from steepest.native import Array, Cholesky, inner
from steepest.objective import Penalty, Problem, Products, Sums, passes
from steepest.options.declaration import INNER_SHARE
from steepest.solvers import TINY, collinear, direct, inverted
from steepest.text import Grid, aligned, counted, notebook

STANDARD_ERROR_LIMIT = 500  # features up to which a fit keeps its information, which grows as their square
COLUMNS = ("estimate", "std_error", "p_value", "lower", "upper")
_EXACT_FIT = 1e-29  # of the labels' sum of squares: what double-double sums leave of a fit with no errors
_CHUNK = 1 << 15  # rows whose predictions are held at once
DEPENDENT_INFORMATION = 1e-11  # of a feature's information: if the others leave less, its error would be all rounding
_EVERY_ROW = 1e-10  # how nearly a category's levels must weigh as much as all the rows, if each row has one
_ROWS_PER_WEIGHT = 100  # from which no row has the leverage to hide much of its own error
_SAME_SUMS, _SAME_OPTIMUM = 1e-6, 1e-2  # how far the training rows' products and scores can be from those of the fit
_ROUNDING = 1e-18  # of a feature's sum of squares: a smaller part in a dependence is none


@dataclass(frozen=True, eq=False)
class Summary:
    """Estimates with their standard errors: a row for each term, the intercept first. `summary()` gives one.

    A category's levels are measured against its commonest one, which has no row. Other collinear terms get NaN. A
    column is an attribute, or `summary[name]`.

    Attributes
    ----------
    term, estimate, std_error, p_value : ndarray of shape (terms,)
        Estimates are in the data's units. A p-value is two-sided, against zero.
    lower, upper : ndarray of shape (terms,)
        The ends of the confidence intervals.
    level : float
        Of those intervals.
    collinear : list of lists of str
        Groups of terms that the rows cannot tell apart.
    rows : int
        How many the estimates rest on.
    errors : str
        Their kind: "classic", "robust" or "clustered".
    note : str
        The same in sentences, with what the weights were taken for and any gaps that were filled.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [1.1, 2.9, 5.2, 6.8, 9.0]
    >>> summary = steepest.LinearRegression().fit(X, y).summary()
    >>> summary.term.tolist(), summary.estimate.round(2)
    (['intercept', 'x0'], array([1.06, 1.97]))
    """

    term: Array
    estimate: Array
    std_error: Array
    p_value: Array
    lower: Array
    upper: Array
    level: float
    collinear: list[list[str]]
    rows: int
    errors: str
    note: str

    def __getitem__(self, name: str) -> Array:
        if name not in ("term", *COLUMNS):
            raise KeyError(name)
        return np.asarray(getattr(self, name))

    def _grid(self) -> Grid:
        numbers = zip(*(self[name] for name in COLUMNS), strict=True)
        rows = [[str(term), *(f"{n:.5g}" for n in row)] for term, row in zip(self.term, numbers, strict=True)]
        return Grid(["term", *COLUMNS], rows)

    def _notes(self) -> list[str]:
        groups = (f"Collinear: {', '.join(group)}." for group in self.collinear)
        return [f"{self.level:.0%} intervals. {self.note}", *groups]

    def __repr__(self) -> str:
        return "\n".join([*aligned(self._grid()), *self._notes()])

    def _repr_html_(self) -> str:
        return notebook(self._grid(), " ".join(self._notes()))


def rank(model: LinearModel) -> int:
    """How many features are independent of the others and of the intercept."""
    features, intercept = model.design.width - 1, model.spec.intercept
    if model.summary is None or not model.collinear:
        return min(features, model.rows - intercept)
    return int(direct.regress(model.summary, np.zeros(features + 1), intercept)[1][1:].sum())


def why_no_inference(model: LinearModel) -> str | None:
    spec = model.spec
    if spec.alpha or spec.is_bounded:
        return "a penalty or a constraint biases the weights, so p-values would mislead; fit without one"
    if not spec.loss.likelihood or len(model.weights) > 1:
        return "they are for least squares with one target, two-class logistic, Poisson, Gamma and Tweedie regression"
    if not model.converged:
        return f"the fit did not converge. {diagnosis(model).rstrip('.')}"
    if model.summary is None and model.information is None:
        return (
            'they need one fit by solver "auto" or "exact", with more rows than features and, for other losses than '
            f"the squared one, at most {STANDARD_ERROR_LIMIT} features"
        )
    return None


def _unit_covariance(model: LinearModel, counts: bool) -> tuple[Array, float, float]:
    """The weights' classic covariance is the first times the second; the third is the degrees of freedom."""
    if (reason := why_no_inference(model)) is not None:
        raise InputError(f"No standard errors: {reason}.")
    width, intercept = model.design.width, model.spec.intercept
    if model.summary is None:
        assert model.information is not None
        matrix = model.information.copy()
        matrix[0, 0] *= intercept
        factor = Cholesky(matrix, DEPENDENT_INFORMATION)
        if model.pearson is None:
            # Uneven weights tell only as much as fewer rows would, by Kish's rule.
            unit = 1.0 if counts else model.mean_weight or model.total_weight / model.rows
            return factor.solve(np.eye(width)), unit, math.inf
        freedom = _freedom(model, model.total_weight if counts else model.pearson[1], width - len(factor.dependent))
        return factor.solve(np.eye(width)), model.pearson[0] / freedom, freedom
    (swept, _), kept, _ = direct.regress(model.summary, np.zeros(width), intercept)
    freedom = _freedom(model, model.total_weight if counts else model.summary.rows, kept.sum())
    left = swept[width, width] * (swept[width, width] > _EXACT_FIT * model.summary.high[width, width])
    return swept[:width, :width] * np.outer(kept, kept), left / freedom, freedom


def _freedom(model: LinearModel, rows: float, weights: int) -> float:
    if rows <= weights:
        raise InputError(f"No standard errors: {model.rows} rows leave nothing over after {weights} weights.")
    return float(rows - weights)


def with_information(model: LinearModel, source: Source[Block]) -> LinearModel:
    """With what standard errors need of the training rows, if they would be honest. Least squares has its summary."""
    spec, design, loss = model.spec, model.design, model.spec.loss
    at_optimum = model.converged and model.outcome.basis == "optimum" and not (spec.alpha or spec.is_bounded)
    is_small = len(model.weights) == 1 and design.width <= STANDARD_ERROR_LIMIT + 1
    if not (at_optimum and loss.likelihood and is_small) or loss.is_quadratic:
        return model
    if loss.probabilistic:  # with a canonical link, the information is the Hessian
        problem = Problem(source, design, loss, Penalty.none(design.width))
        information = problem.at(model.x, Products.full(design)).sums.head[0]
        return replace(model, information=information, mean_weight=_mean_weight(source))
    # Even counts get a dispersion, since real ones nearly always vary more than Poisson's law allows.
    total = _informed(model, source)
    return replace(model, information=total.head[0], pearson=(total.value, source.shape.weighted_rows))


def _mean_weight(source: Source[Block]) -> float:
    total = source.shape.weight
    return source.reduce(
        lambda own: len(own) / total if own.weights is None else inner(own.row_weights / total, own.row_weights)
    )


def _information(model: LinearModel, raw: Array) -> Array:
    """Each row's, in the units of `model.products`."""
    loss = model.spec.loss
    if loss.probabilistic:
        return np.asarray(loss.at(raw, np.zeros(len(raw)))[2][:, 0])
    return np.ones(len(raw)) if loss.is_quadratic else loss.information(raw)[:, 0]


def _scores(model: LinearModel, raw: Array, labels: Array) -> Array:
    """Each row's gradient, likewise."""
    return np.asarray(model.spec.loss.at(raw, labels)[1][:, 0] / (2 if model.spec.loss.is_quadratic else 1))


def _informed(model: LinearModel, source: Source[Block]) -> Sums:
    """Fisher's information, with Pearson's statistic as the value."""
    products = Products.full(model.design)

    def sums(block: Block) -> Sums:
        information = _information(model, raw := model.decision(block := block.compact()))
        found = passes.add_up(block.weighted(information), model.design, products)
        found.value = inner(_scores(model, raw, block.y) ** 2 / np.maximum(information, TINY), block.row_weights)
        return found

    return source.reduce(lambda block: reduce(operator.add, map(sums, block.stretches(_CHUNK))))


def _scored(block: Block, model: LinearModel) -> Block:
    """With each row's weight multiplied by its score."""
    return (block := block.compact()).weighted(_scores(model, model.decision(block), block.y))


def as_trained(model: LinearModel, source: Source[Block], counts: bool) -> Source[Block]:
    """Rows that are said to be the model's training rows, with their weights in its unit. Any others are refused."""
    shape, products = source.shape, cast(Array, model.products)[: model.design.width, : model.design.width]
    if shape.rows != model.rows and not (counts and shape.weight == model.total_weight):
        raise InputError(
            f"Robust errors need just the {model.rows:,} training rows, but these are {shape.rows:,}. "
            "If some were held out, fit with test_size=0 or refit=True."
        )
    if shape.weight != model.total_weight:
        source = source.map(partial(Block.weighted, factors=model.total_weight / max(shape.weight, TINY)))
    found, sizes = _informed(model, source), np.sqrt(products.diagonal())
    if not (np.abs(found.head[0] - products) <= _SAME_SUMS * np.outer(sizes, sizes)).all():
        raise InputError("Robust errors need the training rows, but these have other values or other weights.")
    # At the optimum, the training rows' scores add up to nothing. Those of other labels add up to about their spread.
    totals = source.reduce(lambda own: passes.add_up(_scored(own, model), model.design, Products(moments=True)).moments)
    rounding = _EXACT_FIT**0.5 * np.square(np.abs(model.weights[0]) @ sizes) * model.spec.loss.is_quadratic
    spread = sizes * math.sqrt((found.value + rounding + _EXACT_FIT * products[0, 0]) / model.rows)
    if not (np.abs(totals[0, 0]) <= _SAME_OPTIMUM * spread)[0 if model.spec.intercept else 1 :].all():
        raise InputError("Robust errors need the training rows, but these have other labels.")
    return source


def _root(inverse: Array) -> Array:
    """With `inverse` = R'R, this is R, and a row's leverage is its information times |R x|^2."""
    sizes = np.sqrt(np.maximum(inverse.diagonal(), TINY))
    values, vectors = np.linalg.eigh(inverse / np.outer(sizes, sizes))
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))).T * sizes)


def _leverages(block: Block, model: LinearModel, root: Array) -> Array:
    """Per unit of information and weight."""
    return passes.mixed_squares(block, model.design, root, np.ones((1, len(root))))[:, 0]


class Scatter(NamedTuple):
    """The middle of a sandwich: the summed squares of the scores of each independent unit."""

    matrix: Array
    clusters: int = 0  # zero if the units are the rows
    blocks: Array | None = None  # (clusters, width): their scores in order, if they are blocks of time
    leveraged: bool = False  # whether each row's score is that of a fit without it

    def fits(self, width: int) -> bool:
        return self.matrix.shape == (width, width) and (
            self.blocks is None or self.blocks.shape == (self.clusters, width)
        )

    @staticmethod
    def of_rows(model: LinearModel, source: Source[Block], counts: bool, cautious: bool = False) -> "Scatter":
        """If `cautious`, each score is divided by one less its row's leverage, where rows are few enough to matter."""
        rows = model.total_weight / (1.0 if counts else _mean_weight(source))
        root = (
            _root(_unit_covariance(model, counts)[0])
            if cautious and rows < _ROWS_PER_WEIGHT * model.design.width
            else None
        )

        def squares(block: Block) -> Array:
            raw = model.decision(block := block.compact())
            scores, each = _scores(model, raw, block.y), 1.0 if counts else block.row_weights
            if root is not None:
                left = 1 - each * _information(model, raw) * _leverages(block, model, root)
                scores *= inverted(left * (left > _SAME_SUMS))  # a row that has a level to itself shows no error
            return passes.products_of(block.weighted(scores**2 * each), model.design)

        return Scatter(
            source.reduce(lambda own: reduce(operator.add, map(squares, own.stretches(_CHUNK)))),
            leveraged=root is not None,
        )

    @staticmethod
    def of_clusters(model: LinearModel, source: Source[Block], independence: Independence) -> "Scatter":
        """The clusters come as one more category, whose products with the features are their scores."""
        width, count = model.design.width, 2 * UNITS
        design, dense = replace(model.design, sparse=model.design.sparse + count), 1 + model.design.dense
        first = dense + sum(source.shape.levels)
        products = Products(width, count, np.r_[dense:first, width : width + count, first:width])

        def sums(block: Block) -> Array:
            block = _scored(block, model)
            codes = cast(Array, independence.clusters(block)).astype(np.int32)
            block = replace(block, codes=(*block.codes, codes), levels=(*block.levels, count))
            scores = passes.add_up(block, design, products).tail[0]
            return np.column_stack([scores, np.bincount(codes, minlength=count)])

        found = source.reduce(sums)
        scores = found[found[:, -1] > 0, :-1]
        return Scatter(scores.T @ scores, len(scores), scores if independence.kind == "time" else None)


def summarise(
    model: LinearModel, names: Sequence[str], categories: Sequence[Sequence[object]], level: float = 0.95,
    scatter: Scatter | None = None, counts: bool = False, clustered_by: str = "",
) -> Summary:  # fmt: skip
    """`names` are the features', and `categories` hold each one's levels. With a `scatter`, the errors are robust.

    Those of rows are HC3 if it is leveraged, and else HC1 for a dispersed loss or HC0. Those of clusters are CR1.
    """
    model, names, places = against_commonest(model, names, categories)
    INNER_SHARE.check("level", level)
    inverse, variance, freedom = _unit_covariance(model, counts)
    to_data_units = model.design.in_data_units(np.eye(model.design.width))
    influences = inverse @ to_data_units  # of the scores on each estimate
    variances, kind = variance * (influences * to_data_units).sum(axis=0), "classic"
    inflation = np.ones(len(inverse))
    if scatter is not None:
        classic, kind = variances, "clustered" if scatter.clusters else "robust"
        variances = (scatter.matrix[np.ix_(places, places)] @ influences * influences).sum(axis=0)
        freedom = freedom if model.spec.loss.dispersed else math.inf
        if not scatter.leveraged:
            variances *= 1 + (np.count_nonzero(inverse.diagonal()) - bool(scatter.clusters)) / freedom
        if scatter.clusters:
            freedom = _freedom(model, scatter.clusters, 1)
            variances *= scatter.clusters / freedom
        if scatter.blocks is not None:
            # A month or a level that lies within a block or two has scores that cancel there.
            variances = np.maximum(variances, classic)
            # A fit to a wandering column hides how its scores persist, but blocks widen its error, and the residuals
            # show it.
            hidden = np.minimum(serial_inflation(scatter.blocks[:, 0]), variances * inverted(classic))
            inflation = np.maximum(serial_inflation(scatter.blocks[:, places] @ influences), hidden)
    errors = np.sqrt(np.maximum(variances, 0) * inflation)
    for group in model.collinear:
        errors[np.add(group, 1)] = np.nan
    if model.spec.intercept and _intercept_is_tied(model):
        errors[0] = np.nan
    shown = slice(0 if model.spec.intercept else 1, None)
    estimates, errors = model.in_data_units[0, shown].copy(), errors[shown]
    freedoms = [freedom if own == 1 else independent_blocks(freedom + 1, own) - 1 for own in inflation[shown].tolist()]
    with np.errstate(all="ignore"):
        p_values = np.array(list(map(two_sided_tail, (estimates / errors).tolist(), freedoms)))
    critical = {own: critical_value(level, own) for own in set(freedoms)}
    margin = np.array([critical[own] for own in freedoms]) * errors
    terms = np.array(["intercept", *names], dtype=object)[shown]
    groups = [[names[feature] for feature in group] for group in model.collinear]
    facts = level, groups, model.rows, kind, _note(model, kind, clustered_by, counts)
    return Summary(terms, estimates, errors, p_values, estimates - margin, estimates + margin, *facts)


def _note(model: LinearModel, kind: str, clustered_by: str, counts: bool) -> str:
    weights = f", which count as {model.total_weight:,.15g}" if counts else " with relative weights"
    how = {"robust": "robust to uneven variance", "clustered": f"clustered by {clustered_by}"}.get(kind, kind)
    if kind == "classic" and model.pearson:
        how += ", with the dispersion that the rows show"
    rows = counted(model.rows, "row") + weights * (model.total_weight != model.rows)
    return f"The estimates rest on {rows}. The errors are {how}."


def _intercept_is_tied(model: LinearModel) -> bool:
    """Whether some collinear group adds up to a constant other than zero, as a category's levels do."""
    matrix = cast(Array, model.products)
    shifts = np.append(0.0, model.design.origins)
    for group in model.collinear:
        places = np.add(group, 1)
        sums, weight = matrix[0, places], matrix[0, 0]
        raw_sums = sums + weight * shifts[places]
        raw = matrix[np.ix_(places, places)] + np.outer(shifts[places], sums) + np.outer(raw_sums, shifts[places])
        if (Cholesky(raw, DEPENDENT_INFORMATION).solve(raw_sums, half=True) ** 2).sum() > weight * (1 - 1e-9):
            return True
    return False


def prediction_interval(model: LinearModel, block: Block, level: float = 0.95, counts: bool = False) -> Array:
    """For each row, the lower and upper bound that a new label falls between with this chance: (rows, 2)."""
    INNER_SHARE.check("level", level)
    if not model.spec.loss.is_quadratic:
        raise InputError("Prediction intervals from a formula are for least squares only.")
    inverse, variance, freedom = _unit_covariance(model, counts)
    assert model.summary is not None
    leverages = _leverages(block, model, _root(inverse))
    own = 1.0 if counts else model.summary.rows / model.total_weight
    margin = critical_value(level, freedom) * np.sqrt(variance * (own + leverages))
    return np.asarray(model.decision(block) + np.outer(margin, [-1, 1]))


class Contrasts(NamedTuple):
    """A model with each category's levels measured against its commonest one. It is for inference only.

    Every level has a weight, and a category's levels add up to the intercept's one. Only differences between them are
    settled by the rows, so only those have standard errors.
    """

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
