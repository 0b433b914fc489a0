"""Principal components over any source: from the Gram matrix, or by a truncated method for wide rows."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from steepest.data import MOST_ROWS, Block, Design, Source
from steepest.errors import InputError, require
from steepest.native import Array, Kernel
from steepest.objective import Moments, Sweep, centred_design, passes, require_finite
from steepest.unsupervised import eigen
from steepest.unsupervised.distances import ADD_SPARSE, lane_table
from steepest.unsupervised.scaling import near_zero

Wanted = int | float | str | None  # a number of components, a share of the variance, "mle", or all

GRAM_LIMIT = 10_000  # features
VALUE_LIMIT = 20_000_000  # of the components that the truncated method can find
_TRUNCATED_FROM = 500  # features
_FEATURES_PER_VECTOR = 50  # from which passes with a few vectors cost less than the Gram matrix
_NARROW, _TALL = 1000, 10  # features, and rows to each, whose whole matrix is always worth its cost
_FIRST_GUESS = 16


@dataclass(frozen=True, eq=False)
class Components:
    rows: int
    moments: Moments
    vectors: Array  # (components, features), orthonormal
    variances: Array  # along each of them, with n - 1 as the divisor
    covariance: Array | None  # of the features, with n as the divisor, where the method made it
    single: bool = False  # whether the rows were float32

    def __post_init__(self) -> None:
        features = len(self.moments.origins)
        square = self.covariance is None or self.covariance.shape == (features, features)
        if self.variances.ndim != 1 or self.vectors.shape != (len(self.variances), features) or not square:
            raise ValueError("the components do not match the features")
        require(0 < len(self.variances) <= features and 0 < self.rows <= MOST_ROWS, "a count is impossible")

    @property
    def total_variance(self) -> float:
        return float(self.moments.variances.sum()) * self.rows / max(self.rows - 1, 1)

    @property
    def shares(self) -> Array:
        return self.variances / (self.total_variance or 1.0)

    @property
    def noise_variance(self) -> float:
        """The mean variance along the components that were left out."""
        others = min(self.rows, self.vectors.shape[1]) - len(self.variances)
        return max(self.total_variance - float(self.variances.sum()), 0) / others if others > 0 else 0.0


def fit(source: Source[Block], wanted: Wanted, method: str = "auto", seed: int = 0) -> Components:
    """`method` is "exact", "truncated", "converged" (truncated, to every digit) or "auto"."""
    near, origins = near_zero(source)
    model = _fit(near, wanted, method, seed)
    return model if near is source else replace(model, moments=model.moments.moved(origins))


def _fit(source: Source[Block], wanted: Wanted, method: str, seed: int) -> Components:
    design, rows = centred_design(source), source.shape.rows
    features = design.width - 1
    count = _count(wanted, rows, features)
    few = isinstance(wanted, Integral) and features >= max(_TRUNCATED_FROM, _FEATURES_PER_VECTOR * (count + 4))
    if method == "auto" and not design.sparse and features <= _NARROW and rows >= _TALL * features:
        method = "exact"
    if not design.sparse and rows < features and features > _TRUNCATED_FROM // 5:
        if not few or rows < _TRUNCATED_FROM or method == "exact":
            return _from_rows(source, design, wanted, count)
    elif features <= GRAM_LIMIT and (not few or method == "exact"):
        return _from_covariance(rows, *_covariance(source, design), wanted, source.shape.single)
    settle = method == "truncated" or (method == "auto" and not design.sparse)
    return _truncated(source, design, wanted, count, seed, settle)


def update(model: Components | None, source: Source[Block], wanted: Wanted) -> Components:
    """The components of the earlier rows and these together, exactly."""
    design, rows = centred_design(source), source.shape.rows
    if model is not None and model.covariance is None:
        raise InputError(
            "This model was fitted by a method for wide data, which keeps no covariance to add rows to. "
            "Use partial_fit from the first rows on."
        )
    if design.width - 1 > GRAM_LIMIT:
        raise InputError(f"partial_fit takes up to {GRAM_LIMIT:,} features, and there are {design.width - 1:,}.")
    _count(wanted, design.width, design.width - 1)  # rows may yet come
    near, origins = near_zero(source)
    moments, covariance = _covariance(near, design)
    moments = moments.moved(origins)
    if model is not None:
        share, gap = rows / (rows + model.rows), model.moments.gap_to(moments)
        covariance = (1 - share) * (model.covariance + share * np.outer(gap, gap)) + share * covariance
        rows, moments = rows + model.rows, model.moments + moments
    return _from_covariance(rows, moments, covariance, wanted, source.shape.single)


def project(block: Block, means: Array, vectors: Array) -> Array:
    """Each row less the means, times each of the vectors: (rows, vectors)."""
    design = Design(np.ascontiguousarray(means[: block.dense_width], np.float64), block.sparse_width)
    return passes.predict(block, design, _centring(vectors, means - design.origins))


def _centring(vectors: Array, offsets: Array) -> Array:
    """Weights that multiply the features, less the offsets, by the vectors."""
    weights = np.empty((len(vectors), 1 + len(offsets)))
    weights[:, 0], weights[:, 1:] = -np.einsum("ij,j->i", vectors, offsets), vectors
    return weights


def _count(wanted: Wanted, rows: int, features: int) -> int:
    """The most components that the wish may come to."""
    most = min(rows, features)
    if rows < 2:
        raise InputError("Principal components need at least 2 rows, and there is 1 sample.")
    if isinstance(wanted, Integral) and wanted > most:
        what = f"{features:,} feature(s)" if features <= rows else f"{rows:,} rows"
        raise InputError(f"Cannot find {wanted:,} components in {what}: the most is {most:,}.")
    if isinstance(wanted, Integral) and wanted >= 1:
        return int(wanted)
    if isinstance(wanted, str) and wanted == "mle":
        if not features <= min(rows, GRAM_LIMIT):
            raise InputError(f'"mle" components need at most {GRAM_LIMIT:,} features, and no fewer rows.')
        return most
    if wanted is None or (isinstance(wanted, Real) and 0 < wanted < 1):
        return most
    raise InputError(
        f"The components must be a whole number from 1, or a share of the variance between 0 and 1, not {wanted!r}."
    )


def _covariance(source: Source[Block], design: Design) -> tuple[Moments, Array]:
    weight = source.shape.weight
    sums = source.reduce(partial(passes.products_of, design=design))
    require_finite(sums.diagonal())
    offsets = sums[0, 1:] / weight
    covariance = sums[1:, 1:] / weight
    covariance -= np.outer(offsets, offsets)
    return Moments(weight, design.origins, offsets, np.maximum(covariance.diagonal(), 0)), covariance


def _from_covariance(rows: int, moments: Moments, covariance: Array, wanted: Wanted, single: bool) -> Components:
    count = int(wanted) if isinstance(wanted, Integral) else min(rows, len(covariance))
    return _kept(rows, moments, eigen.of_matrix(covariance, count), count, wanted, covariance, single)


def _from_rows(source: Source[Block], design: Design, wanted: Wanted, count: int) -> Components:
    moments, rows = Moments.of(source, design), source.shape.rows
    centred = passes.written_out(source.sample(rows), design)
    centred -= moments.offsets
    values, vectors = eigen.of_rows(centred, count)
    return _kept(rows, moments, (values / rows, vectors), count, wanted, None, source.shape.single)


def _truncated(source: Source[Block], design: Design, wanted: Wanted, most: int, seed: int, settle: bool) -> Components:
    moments, features = Moments.of(source, design), design.width - 1

    def times(vectors: Array) -> Array:
        sums = source.reduce(partial(gram_times, design=design, vectors=_centring(vectors, moments.offsets)))
        return np.asarray((sums[:, 1:] - sums[:, :1] * moments.offsets) / moments.weight)

    share = wanted if isinstance(wanted, float | np.floating) else None
    count = min(most, _FIRST_GUESS) if share else most
    while True:
        if count * features > VALUE_LIMIT:
            raise InputError(
                f"{count:,} components of {features:,} features are too large for memory; "
                f"ask for at most {VALUE_LIMIT // features:,}."
            )
        spectrum = eigen.of_operator(times, features, count, seed, settle)
        if not share or count == most or spectrum[0].sum() > share * moments.variances.sum():
            return _kept(source.shape.rows, moments, spectrum, count, wanted, None, source.shape.single)
        count = min(most, 2 * count)


def _kept(
    rows: int, moments: Moments, spectrum: eigen.Spectrum, count: int, wanted: Wanted,
    covariance: Array | None, single: bool,
) -> Components:  # fmt: skip
    values, vectors = spectrum
    if isinstance(wanted, str):
        count = min(count, eigen.likeliest_rank(values, rows))
    elif wanted is not None and not isinstance(wanted, Integral):
        count = min(count, 1 + int(np.cumsum(values).searchsorted(wanted * moments.variances.sum(), "right")))
    vectors = vectors[:count]
    # A vector's sign is arbitrary: make its largest loading positive.
    signs = np.sign(vectors[np.arange(count), np.abs(vectors).argmax(axis=1)])
    variances = values[:count] * (rows / max(rows - 1, 1))
    return Components(rows, moments, np.ascontiguousarray(vectors * signs[:, None]), variances, covariance, single)


_PREDICT, _WEIGH = Kernel("dense.predict"), Kernel("centres.weigh_predictions")
_GRADIENT, _GRADIENT_SPARSE = Kernel("dense.gradient"), Kernel("centres.sparse_gradient")


def gram_times(block: Block, design: Design, vectors: Array) -> Array:
    """The weighted sum of each row's features times its products with the vectors: (vectors, width)."""
    count, dense = len(vectors), 1 + design.dense
    sweep = Sweep(block, design, passes.NO_LABELS, count, products=True)
    opening = _PREDICT.stage(vectors, design.width)
    table = lane_table(design.sparse, count)
    table[:, :count] = vectors[:, dense:].T
    if design.sparse:
        opening += ADD_SPARSE.stage(sweep.part, table, table.shape[1], None)

    def piece(start: int, stop: int) -> Array:
        sums, sparse = np.zeros((count, dense)), lane_table(design.sparse, count)
        stages = opening + _WEIGH.stage() + _GRADIENT.stage(sums, dense)
        if design.sparse:
            stages += _GRADIENT_SPARSE.stage(sweep.part, sparse, table.shape[1])
        sweep.run(stages, start, stop)
        return np.concatenate([sums.T, sparse[:, :count]])

    return np.ascontiguousarray(sweep.reduce(piece, operator.iadd, vectors.size).T)
