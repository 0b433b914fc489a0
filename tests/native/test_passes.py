"""Every pass against NumPy, on shapes that straddle vectors, tiles and pieces."""

import weakref

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

from steepest.data.block import CSR, Block
from steepest.data.design import Design, Terms, column, fall, level, ramp
from steepest.errors import NotFiniteError
from steepest.native.linalg import Cholesky
from steepest.objective import copy_columns, passes, pulls, streams
from steepest.objective.losses import LOSSES, SoftmaxLoss
from steepest.objective.passes import Products

LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: np.asfortranarray(X, np.int32),
    lambda X: tuple(c.astype(kind) for c, kind in zip(X.T, [np.int64, np.uint8, np.float32] * 99, strict=False)),
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(1, 700), st.integers(1, 140), st.sampled_from(LAYOUTS), st.integers(1, 9), st.integers(0, 99))
def test_passes_equal_numpy(rows, columns, layout, outputs, seed):
    rng = np.random.default_rng(seed)
    X, codes = rng.integers(0, 9, (rows, columns)).astype(float), rng.integers(-1, 3, rows).astype(np.int32)
    extra = sparse.random_array((rows, 4), density=0.3, rng=rng, format="csr")
    part = CSR(extra.indptr.astype(np.int64), extra.indices.astype(np.int32), extra.data, 4)
    block = Block(rows, layout(X), (codes,), (3,), part, rng.normal(size=rows), rng.random(rows))
    kept = [np.arange(rows), rng.permutation(rows)[: 1 + rows // 2], np.r_[rows // 2 : rows, : rows // 3]][seed % 3]
    block, design = block.pick(kept) if seed % 3 else block, Design(rng.normal(size=columns), 7)
    A = np.c_[np.ones(rows), X - design.shift, codes[:, None] == np.arange(3), extra.toarray()][kept]
    weights, y, w = rng.normal(size=(outputs, design.width)), block.labels[kept], block.weights[kept]

    assert_allclose(passes.predict(block, design, weights), A @ weights.T, atol=1e-10)
    assert_allclose(passes.expand(block, design), A[:, 1 : 1 + columns])
    assert_allclose(passes.extremes(block, design), np.sort(A[:, 1 : 1 + columns], axis=0)[[0, -1]])
    sums = passes.evaluate(
        block, design, LOSSES["squared"](), weights[:1], Products.full(design)._replace(moments=True)
    )
    errors = A @ weights[0] - y
    assert sums.value == pytest.approx(w @ errors**2)
    assert_allclose(sums.gradient[0], 2 * (w * errors) @ A, atol=1e-7)
    assert_allclose(sums.head[0], 2 * A.T @ (A * w[:, None]), atol=1e-8)
    assert_allclose(sums.moments[0], [2 * w @ A, 2 * w @ A**2], atol=1e-8)


def test_terms():
    X, codes = np.random.default_rng(0).normal(size=(45, 2)), (np.arange(45) % 3).astype(np.int32)
    terms = Terms([(column(0, 1.0), column(1)), (ramp(0, -1, 0.5),), (fall(1, 0, 1), level(0, 2))])
    expected = np.c_[(X[:, 0] - 1) * X[:, 1], X[:, 0].clip(-1, 0.5) + 1, (1 - X[:, 1].clip(0, 1)) * (codes == 2)]
    assert_allclose(passes.expand(Block(45, X, (codes,), (3,)), Design.unshifted(2, 3, terms)), expected)


def compiled(loss, z, y):
    """The loss's stage on one row."""
    design = Design(np.zeros(0))
    products = Products.full(design, hessians=loss.outputs * (loss.outputs + 1) // 2)
    sums = passes.evaluate(Block(1, labels=np.array([y])), design, loss, np.reshape(z, (-1, 1)), products)
    return sums.value, sums.gradient[:, 0], sums.head[:, 0, 0]


@pytest.mark.parametrize("name", [name for name in LOSSES if name != "softmax"])
def test_a_losss_derivatives_are_its_numerical_ones_and_its_stage_agrees(name):
    z, step = np.linspace(-4, 4, 37) + 0.0123, 1e-6
    loss = LOSSES[name](1.3 if name == "tweedie" else 0.7, 0.4)
    for y in (0.0 if loss.labels.low <= 0 else 0.2, 1.0):
        here, above, below = (
            np.broadcast_arrays(*loss.formula(z + h, y, loss.parameter, 0.4)) for h in (0, step, -step)
        )
        for order in (0, 1):
            assert_allclose((above[order] - below[order]) / (2 * step), here[order + 1], rtol=1e-6, atol=1e-8)
        staged = [np.hstack(compiled(loss, value, y)) for value in z]
        assert_allclose(np.transpose(staged), here, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("power", [-1, 0, 0.5, 1, 1 + 1e-12, 1.0001, 1.5, 1.999, 2 - 1e-12, 2, 2 + 1e-6, 3])
def test_the_tweedie_loss_is_the_integral_that_defines_it_at_every_power(power):
    loss = LOSSES["tweedie"](power)
    for y, z in [(3.0, 0.2), (3.0, 1.0986), (0.01, 2.0), (4e6, 13.0)]:
        with mpmath.workprec(100):
            wanted = mpmath.quad(lambda t, y=y: (y - mpmath.exp(t)) * mpmath.exp((1 - power) * t), [z, mpmath.log(y)])
        size = np.exp((2 - power) * z)
        assert compiled(loss, z, y)[0] == pytest.approx(float(wanted), rel=1e-9, abs=1e-14 * size)
        assert loss.information(np.array([[z]]))[0, 0] == pytest.approx(size)


def test_softmax_derivatives():
    z, loss = np.array([0.3, -2.0, 1.5, 1.5]), SoftmaxLoss(outputs=4)
    value, slopes, curves = compiled(loss, z, 1.0)
    assert value == pytest.approx(np.log(np.exp(z).sum()) - z[1])
    nudged = [(compiled(loss, z + step, 1.0), compiled(loss, z - step, 1.0)) for step in 1e-6 * np.eye(4)]
    assert_allclose([(above[0] - below[0]) / 2e-6 for above, below in nudged], slopes, atol=1e-8)
    hessian = np.array([(above[1] - below[1]) / 2e-6 for above, below in nudged])
    assert_allclose(np.r_[hessian.diagonal(), hessian[np.triu_indices(4, 1)]], curves, atol=1e-8)


def test_the_vector_exp_and_log_keep_their_digits():
    for z in np.r_[-np.geomspace(1e-9, 700, 150), np.geomspace(1e-9, 700, 150)]:
        with mpmath.workprec(120):
            assert compiled(LOSSES["logistic"](), z, 0.0)[0] == pytest.approx(
                float(mpmath.log1p(mpmath.exp(z))), rel=1e-15, abs=0
            )


@pytest.mark.parametrize("size", [1, 3, 8, 9, 61, 130])
def test_the_factor_solves_and_steps_over_dependent_columns(size):
    X = np.random.default_rng(size).normal(size=(3 * size, size + 1))
    X[:, size // 2 + 1] = 2 * X[:, 0]
    factor = Cholesky(X.T @ X, 1e-10)
    assert list(factor.dependent) == [size // 2 + 1]
    assert_allclose(X @ factor.solve(X.T @ X.sum(axis=1)), X.sum(axis=1), atol=1e-10)


def test_permutations_are_uniform():
    counts = np.unique([streams.permutation(4, seed) for seed in range(12_000)], axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert np.abs(counts - 500).max() < 90


@pytest.mark.parametrize("columns", [4, 16, 19, 41])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_long_columns_are_predicted_where_they_lie(columns, dtype):
    rng = np.random.default_rng(0)
    X, weights = np.asfortranarray(rng.normal(size=(70_003, columns)), dtype), rng.normal(size=(1, 1 + columns))
    design = Design(rng.normal(size=columns))
    expected = (X - design.shift) @ weights[0, 1:] + weights[0, 0]
    assert_allclose(passes.predict(Block(len(X), X), design, weights)[:, 0], expected, atol=1e-12)
    X[-1, -1] = np.inf
    with pytest.raises(NotFiniteError):
        passes.predict(Block(len(X), tuple(X.T)), design, weights)


@pytest.mark.parametrize("width", [3, 2000])
def test_a_pass_keeps_its_program_when_another_thread_replaces_it(width):
    X, terms = np.random.default_rng(0).normal(size=(40, width)), Terms([(column(2),), (column(0), column(1))])
    summing = passes.Summing(Block(40, X), Design.unshifted(width, 0, terms), Products(moments=True))
    steps = weakref.ref((terms.narrowed[1] if width > 3 else terms.program).steps)
    vars(terms).pop("narrowed" if width > 3 else "program")
    assert steps() is not None
    assert_allclose(summing().moments[0, 0, 1:], [X[:, 2].sum(), X[:, 0] @ X[:, 1]])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(8, 300), st.integers(1, 30), st.integers(3, 70), st.integers(0, 99))
def test_a_softmax_of_many_classes_equals_numpy(rows, columns, classes, seed):
    rng = np.random.default_rng(seed)
    X, codes = rng.normal(size=(rows, columns)), rng.integers(-1, 3, rows).astype(np.int32)
    extra = sparse.random_array((rows, 5), density=0.4, rng=rng, format="csr")
    part = CSR(extra.indptr.astype(np.int64), extra.indices.astype(np.int32), extra.data, 5)
    y, w, kept = rng.integers(0, classes, rows), rng.random(rows), rng.permutation(rows)[: rows - seed % 2]
    block, design = Block(rows, X, (codes,), (3,), part, y, w).pick(kept), Design(rng.normal(size=columns), 8)
    A = np.c_[np.ones(rows), X - design.shift, codes[:, None] == np.arange(3), extra.toarray()][kept]
    weights = rng.normal(size=(classes, design.width)) / 4
    sums = passes.evaluate(
        block, design, SoftmaxLoss(outputs=classes), weights, Products(moments=True, hessians=classes)
    )
    shares = special.softmax(A @ weights.T, axis=1).T
    hessians = w[kept] * shares * (1 - shares)
    assert_allclose(sums.gradient, w[kept] * (shares - np.eye(classes)[:, y[kept]]) @ A, atol=1e-9)
    assert_allclose(sums.moments, np.stack([hessians @ A, hessians @ A**2], axis=1), atol=1e-9)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 600), st.integers(2, 290), st.sampled_from(LAYOUTS), st.integers(1, 9), st.integers(0, 99))
def test_the_passes_for_wide_tables_equal_numpy(rows, columns, layout, count, seed):
    rng = np.random.default_rng(seed)
    X, y, w = rng.integers(0, 9, (rows, columns)).astype(float), rng.normal(size=(rows, count)), rng.random(rows)
    kept, design = rng.permutation(rows)[: 1 + rows // 2], Design(rng.normal(size=columns))
    block, A = Block(rows, layout(X), labels=y, weights=w).pick(kept), (X - design.shift)[kept]
    assert_allclose(pulls(block, design, y[kept].T), y[kept].T @ A, atol=1e-9)
    copy_columns(block, design, np.array([1, 0]), out := np.zeros((3, len(kept) + 2)), np.array([0, 2]), 2)
    assert_allclose(out[:, 2:], [A[:, 1], 0 * kept, A[:, 0]])
    head = passes.add_up(block, design, Products.full(design, count)._replace(single=True), np.zeros(count)).head[0]
    whole = (A := np.c_[np.ones(len(kept)), A, y[kept]]).T * w[kept] @ A
    assert_allclose(head[: columns + 1], whole[: columns + 1], atol=1e-6 * whole.max())
    assert_allclose(head.diagonal(), whole.diagonal(), rtol=1e-6)
