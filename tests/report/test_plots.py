import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier

import steepest
from steepest import InputError, plots

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::steepest.errors.TrainingWarning"),
]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal([5, -2], [1, 3], (80, 2))
Y = 4 + X @ [2, 0.5] + RANDOM.normal(0, 0.5, 80)
CLASSES = np.where(np.median(Y) < Y, "$high", "_low $")


def lines(figure):
    """The first line of each panel. The figure is drawn too, which is when bad text or limits fail."""
    assert isinstance(figure, Figure)
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return [axes.lines[0].get_ydata() for axes in figure.axes]


def textbook(x, y, rate, epochs):
    """The weights, intercept last, and the loss, at the start and after each step of batch descent."""
    ones = np.column_stack([x, np.ones(len(x))])
    path = [np.zeros(ones.shape[1])]
    for _ in range(epochs):
        path.append(path[-1] - rate * 2 * ones.T @ (ones @ path[-1] - y) / len(y))
    return np.array(path), ((np.array(path) @ ones.T - y) ** 2).mean(axis=1)


def test_chosen_rates_draw_the_textbooks_losses():
    found = lines(plots.learning_rates(X, Y, [1e-4, 1e-2], epochs=12))
    np.testing.assert_allclose(found, [textbook(X, Y, rate, 12)[1] for rate in (1e-4, 1e-2)], rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
def test_default_rates_are_too_low_right_and_too_high_at_any_scale(unit):
    low, right, high = lines(plots.learning_rates(X * unit, Y))
    assert low[-1] > 0.3 * low[0] and right[-1] < 0.1 * right[0] and high[-1] > 10 * high[0]


def test_smaller_batches_learn_more_in_an_epoch_and_end_noisier():
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    batch, mini, single = lines(plots.descent_variants(scaled, Y, 0.03, batch_size=16))
    np.testing.assert_allclose(batch, textbook(scaled, Y, 0.03, 30)[1], rtol=1e-9)
    assert single[1] < mini[1] < batch[1]
    assert (np.diff(batch) < 0).all() and (np.diff(single) > 0).any()


@pytest.mark.parametrize("columns", [1, 2])
def test_contours_have_equal_loss_under_the_textbooks_path(columns):
    raw = X[:, :columns]
    figure = plots.loss_surface(raw, Y, 0.01, epochs=10)
    lines(figure)
    for axes, x in zip(figure.axes, (raw, (raw - raw.mean(axis=0)) / raw.std(axis=0)), strict=True):
        *rings, path, _start, optimum = (line.get_xydata() for line in axes.lines)
        np.testing.assert_allclose(path, textbook(x, Y, 0.01, 10)[0][:, :2], atol=1e-9)
        ones = np.column_stack([x, np.ones(len(x))])
        np.testing.assert_allclose(optimum[0], np.linalg.lstsq(ones, Y)[0][:2])
        for ring in rings:
            errors = ring @ ones[:, :2].T - Y
            losses = (errors**2).mean(axis=1) if columns == 1 else errors.var(axis=1)
            np.testing.assert_allclose(losses, losses[0])


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("classifier", [steepest.Adaline, KNeighborsClassifier])
@pytest.mark.filterwarnings("error:X does not have valid feature names")
def test_regions_hold_the_points_that_the_model_gives_their_class(kind, classifier):
    table = X if kind is np.asarray else kind({"$a_$": X[:, 0], "b": X[:, 1]})
    model = classifier().fit(table, CLASSES)
    lines(figure := plots.decision_regions(model, table, CLASSES))
    axes = figure.axes[0]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["$high", "_low $"]
    for name, region, marks in zip(model.classes_, axes.collections, axes.lines, strict=True):
        np.testing.assert_array_equal(marks.get_xydata(), X[name == CLASSES])
        assert (region.get_paths()[0].contains_points(X) == (model.predict(table) == name)).mean() > 0.95


def test_a_model_of_a_table_can_be_drawn():
    frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "class": CLASSES})
    model = steepest.fit(frame, "class", solver="batch", improve=False)
    np.testing.assert_array_equal(lines(plots.loss_curve(model))[0], model.history.loss)
    assert plots.decision_regions(model, frame["a", "b"], frame["class"]).axes[0].get_xlabel() == "a"


def test_polynomials_and_their_errors_are_numpys():
    x = np.linspace(0, 3, 24)
    y = np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.2, 24)
    lines(figure := plots.polynomial_degrees(x, y, degrees=(1, 6)))
    training, test, _, sixth = (line.get_xydata().T for line in figure.axes[0].lines)
    assert (training.shape[1], test.shape[1]) == (17, 7)
    fits = [np.polynomial.Polynomial.fit(*training, degree) for degree in range(1, 7)]
    np.testing.assert_allclose(sixth[1], fits[-1](sixth[0]), atol=1e-8)
    for line, (inputs, labels) in zip(figure.axes[1].lines, (training, test), strict=True):
        np.testing.assert_allclose(line.get_ydata(), [np.sqrt(np.mean((f(inputs) - labels) ** 2)) for f in fits])


def test_loss_curves_stand_side_by_side_and_show_in_a_notebook():
    perceptron, wild = steepest.Perceptron().fit(X, CLASSES), steepest.Adaline(10.0).fit(X, CLASSES)
    figure = plots.loss_curve(perceptron, wild, steepest.LinearRegression().fit(X, Y))
    np.testing.assert_array_equal(lines(figure)[0], perceptron.history_.mistakes)
    assert figure.axes[1].get_title() == "Adaline, rate 10: diverged"
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.loss_curve(), "at least one"),
        (lambda: plots.loss_curve(KNeighborsClassifier()), "no history"),
        (lambda: plots.learning_rates(X, Y, [-1]), "learning_rate must be"),
        (lambda: plots.learning_rates(X, Y[1:]), "one value for each"),
        (lambda: plots.learning_rates(X, np.append(Y[1:], np.nan)), "row 79"),
        (lambda: plots.learning_rates(X, ["a", "b", "c", "d"] * 20), "two classes"),
        (lambda: plots.descent_variants(X, Y, batch_size=0), "batch_size must be"),
        (lambda: plots.descent_variants(pl.DataFrame({"a": CLASSES}), Y), "no categories"),
        (lambda: plots.loss_surface(np.hstack([X, X]), Y), "1 or 2 of X's columns, not 4"),
        (lambda: plots.loss_surface(np.ones(80), Y), "constant"),
        (lambda: plots.loss_surface(np.append(Y[1:], np.inf), Y), "row 79"),
        (lambda: plots.decision_regions(steepest.Ridge().fit(X, Y), X, Y), "fitted classifier"),
        (lambda: plots.polynomial_degrees(Y, Y, [0]), "from 1 to 30"),
        (lambda: plots.polynomial_degrees([1, 2], [1, 2]), "too few"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(InputError, match=message):
        draw()


@pytest.mark.parametrize("scaled", [False, True])
def test_a_rate_is_called_about_right_only_if_the_diagnosis_agrees(scaled):
    x, y = steepest.examples.flowers()
    x = steepest.StandardScaler().fit_transform(x) if scaled else x
    rate, name = plots.learning_rates(x, y).axes[1].get_title().removeprefix("Rate ").split(": ")
    status = steepest.Adaline(float(rate), 30).fit(x, y).status_
    assert (name, status == "too_slow") == (("about right", False) if scaled else ("best, yet too slow", True))


@pytest.mark.parametrize(
    ("scaler", "title"), [(None, "Columns as given"), ("MinMax", "Min-max scaled"), ("Standard", "Standardised")]
)
def test_a_surface_is_titled_by_the_scaling_that_it_has(scaler, title):
    x = getattr(steepest, f"{scaler}Scaler")().fit_transform(X) if scaler else X
    assert plots.loss_surface(x, Y).axes[0].get_title().startswith(title)


@pytest.mark.parametrize("unit", [1e-20, 1e14, 1e25])
def test_the_labels_unit_changes_no_rate(unit):
    titles = [[axes.get_title() for axes in plots.learning_rates(X, own * Y).axes] for own in (1, unit)]
    assert titles[0] == titles[1]
