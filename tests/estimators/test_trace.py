"""`steepest.trace` against the textbook's arithmetic, and against the fit whose steps it shows."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import steepest
from steepest import GradientDescent, InputError

pytestmark = pytest.mark.filterwarnings("ignore::steepest.errors.TrainingWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal([1, -2], [1, 0.5], (11, 2))
Y = 4 + X @ [2, 0.5] + RANDOM.normal(0, 0.5, 11)
CLASSES = (np.median(Y) < Y + RANDOM.normal(0, 1, 11)).astype(int)
COUNTS = RANDOM.poisson(2, 11)


def descent(**settings):
    return GradientDescent(0.05, epochs=3, tol=None, **settings)


# The estimator, its labels, and by hand: the prediction from w.x, the labels' codes, the loss's slope, the ridge.
CASES = {
    "batch": (steepest.LinearRegression(solver=descent()), Y, lambda z: z, Y, lambda e: 2 * e, 0),
    "mini": (steepest.LinearRegression(solver=descent(batch_size=4)), Y, lambda z: z, Y, lambda e: 2 * e, 0),
    "decay": (steepest.LinearRegression(solver=descent(batch_size=1, decay=0.1)), Y, np.array, Y, lambda e: 2 * e, 0),
    "ridge": (steepest.Ridge(3, solver=descent(batch_size=3)), Y, lambda z: z, Y, lambda e: 2 * e, 6 / 11),
    "adaline": (steepest.Adaline(0.05, 3, 1), CLASSES, lambda z: z, CLASSES, lambda e: 2 * e, 0),
    "perceptron": (steepest.Perceptron(0.05, 3), CLASSES, lambda z: 1.0 * (z >= 0), CLASSES, lambda e: e, 0),
    "logistic": (
        steepest.LogisticRegression(solver=descent(batch_size=2, shuffle=False)),
        CLASSES, lambda z: 1 / (1 + np.exp(-z)), CLASSES, lambda e: e, 1 / 11,
    ),
    "poisson": (steepest.PoissonRegressor(alpha=0, solver=descent()), COUNTS, np.exp, COUNTS, lambda e: e, 0),
    "hinge": (
        steepest.SGDClassifier(learning_rate=0.05, max_iter=3, tol=None, alpha=0.1),
        CLASSES, lambda z: z, 2 * CLASSES - 1, None, 0.1,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_each_step_is_hand_arithmetic_and_each_epoch_ends_where_the_fits_does(case):
    estimator, y, predict, codes, slope, ridge = CASES[case]
    found, ones, weights = steepest.trace(estimator, X, y, steps=34), np.c_[X, np.ones(11)], np.zeros(3)
    assert len(found) == 34 and not hasattr(estimator, "n_features_in_")
    for step, rows in enumerate(found.rows):
        errors = predict(ones[rows] @ weights) - codes[rows]
        slopes = slope(errors) if slope else -codes[rows] * (codes[rows] * (ones[rows] @ weights) < 1)
        gradient = slopes @ ones[rows] / len(rows) + ridge * weights * [1, 1, 0]
        rate = 0.05 / (1 + 0.1 * step * (case == "decay"))
        weights = weights - rate * gradient
        shown = [found[name][step] for name in ("predictions", "errors", "gradient", "rate", "weights")]
        wanted = [errors + codes[rows], errors, gradient, rate, weights]
        np.testing.assert_allclose(np.hstack(shown), np.hstack(wanted), atol=1e-12)
    path = type(estimator)(**estimator.get_params(deep=False)).fit(X, y).history_.weights
    for epoch in (1, 2, 3):
        own = np.flatnonzero(found.epoch == epoch)
        assert sorted(np.concatenate([found.rows[step] for step in own])) == list(range(11))
        np.testing.assert_allclose(found.weights[own[-1]], path[epoch], atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_any_settings_and_layout_end_where_the_fit_does(seed):
    random = np.random.default_rng(seed)
    rows = [7, 300, 300, 70_000][seed % 4]
    x, y = random.normal(size=(rows, 9)).round(1), random.normal(size=rows)
    table = [np.asfortranarray(x), sparse.csr_array(x), pl.DataFrame({"a": x[:, 0], "b": (x[:, 1] > 0).astype(str)})]
    batch = [None, 2, 5][seed % 3] if rows < 1000 else 9000
    settings = {"batch_size": batch, "momentum": 0.5 * (seed % 2), "random_state": seed}
    model = steepest.ElasticNet(0.05, solver=descent(**settings), fit_intercept=seed % 5 > 0)
    model.set_params(degree=1 + (seed == 2))
    found = steepest.trace(model, table[seed % 3], y, steps=3 * -(-rows // (batch or rows)))
    model.fit(table[seed % 3], y)
    assert found.terms == [*model.terms_, "intercept"]
    np.testing.assert_allclose(found.weights[-1], [*model.coef_, model.intercept_], atol=1e-10)


def test_class_weights_multiply_the_rows_gradients():
    model = steepest.Adaline(0.05, 1, 2, class_weight={0: 1, 1: 4})
    found = steepest.trace(model, X, CLASSES, steps=6)
    np.testing.assert_allclose(np.cumsum(-0.05 * found.gradient, axis=0), found.weights, atol=1e-12)
    np.testing.assert_allclose(found.weights[-1], model.fit(X, CLASSES).history_.weights[1])


def test_a_warm_start_begins_at_weights_that_were_set_by_hand():
    model = steepest.LinearRegression(solver=descent(), warm_start=True).fit(X, Y)
    model.coef_, model.intercept_ = [1, 2], 3
    found = steepest.trace(model, X, Y, steps=1)
    np.testing.assert_allclose(found.start, [1, 2, 3])
    np.testing.assert_allclose(found.loss, [np.mean((X @ [1, 2] + 3 - Y) ** 2)])
    assert list(model.coef_) == [1, 2]


@pytest.mark.filterwarnings("error")
def test_it_ends_where_the_weights_overflow_and_shows_names_as_text():
    found = steepest.trace(steepest.Adaline(1e30), pl.DataFrame({"<b>\x1b": X[:, 0]}), CLASSES, steps=100)
    assert 5 < len(found) < 20 and np.isfinite(found.weights[:-1]).all()
    assert "<b>" not in found._repr_html_() and "\x1b" not in repr(found)
    assert pl.DataFrame(found.to_dict()).shape == (len(found), 9)


@pytest.mark.parametrize(
    ("estimator", "y", "steps", "message"),
    [
        (steepest.LinearRegression(), Y, 1, r"LinearRegression\(solver=steepest.GradientDescent\(0.1\)\)"),
        (steepest.Perceptron(), CLASSES, 1, r"Perceptron\(learning_rate=0.1\)"),
        (steepest.KMeans(), Y, 1, "a linear estimator"),
        (steepest.Adaline(0.1), COUNTS, 1, "classes"),
        (steepest.Ridge(solver=descent()), X, 1, "2 targets"),
        (steepest.Ridge(solver=descent(validation_fraction=0.3)), Y, 1, "holds some out"),
        (steepest.Adaline(0.1), CLASSES, 0, "steps must be"),
        (steepest.Ridge(solver=descent()), np.append(Y[1:], np.nan), 1, "row 10"),
    ],
)
def test_what_cannot_be_traced_is_named(estimator, y, steps, message):
    with pytest.raises(InputError, match=message):
        steepest.trace(estimator, X, y, steps)
