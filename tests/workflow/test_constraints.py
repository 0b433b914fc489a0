"""Monotone effects, no interactions and few terms: each holds for any row, however the model came about."""

import numpy as np
import polars as pl
import pytest

import steepest
from steepest.cli import main
from steepest.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Column .* cells? (is|are)", "ignore::steepest.errors.TrainingWarning")
WAYS = {"increasing": "up", "decreasing": ["down"]}


def table(rows=1500, seed=0, against=1.0):
    """The truth goes `against` both constraints in places, on its own and through interactions."""
    random = np.random.default_rng(seed)
    up, down, other = random.normal(size=(3, rows))
    town = random.choice(["a", "b", "c"], rows)
    y = 2 * np.tanh(up) - np.maximum(down, 0) * (1 + (other > 0)) + np.abs(other) + random.normal(0, 0.3, rows)
    y += against * (np.sin(3 * up) + np.cos(2 * down) + up * other - 2 * up * (town == "b"))
    labels = {
        "y": y,
        "skewed": np.exp(y / 2),
        "count": random.poisson(np.exp(y / 4)),
        "class": np.where(y > 0, "y", "n"),
    }
    gappy = pl.Series(np.where(random.random(rows) < 0.05, np.nan, up))
    return pl.DataFrame({"up": gappy, "down": down, "other": other, "town": town, **labels})


def fit(rows, label="y", **options):
    return steepest.fit(rows, label, features="up,down,other,town", **options)


def assert_monotone(model):
    """On rows like the table's, far outside it, with gaps and with a new level."""
    random, grid = np.random.default_rng(1), np.sinh(np.linspace(-5, 5, 81))
    numbers = random.normal(size=(3, 150)) * random.choice([1, 1, 30, np.nan], (3, 150))
    rows = dict(zip(["up", "down", "other"], numbers, strict=True)) | {"town": random.choice([*"abcz"], 150)}
    for column, sign in (("up", 1), ("down", -1)):
        swept = {name: np.repeat(own, len(grid)) for name, own in rows.items()} | {column: np.tile(grid, 150)}
        values = model.predict_proba(swept)[:, 1] if model.task == "classification" else model.predict(swept)
        values = np.reshape(values, (150, -1))
        assert (sign * np.diff(values) >= -1e-9 * (1 + np.abs(values[:, 1:]))).all(), column


def weights(model):
    return {name: weight for name, weight in model.coefficients.items() if weight}


def test_without_the_constraints_these_tables_break_them():
    with pytest.raises(AssertionError):
        assert_monotone(fit(table()))


@pytest.mark.parametrize(
    ("label", "options"),
    [
        ("y", {}),
        ("y", {"improve": False}),
        ("y", {"refit": True}),
        ("y", {"model": "lasso"}),
        ("y", {"model": "huber"}),
        ("y", {"quantile": 0.8}),
        ("y", {"solver": "batch"}),
        ("y", {"solver": "sgd"}),
        ("y", {"max_terms": 6}),
        ("skewed", {}),
        ("count", {"model": "poisson"}),
        ("class", {"positive": "y"}),
        ("class", {"positive": "y", "class_weight": "balanced"}),
    ],
)
def test_a_monotone_model_is_monotone_on_any_row(label, options):
    assert_monotone(fit(table(), label, **WAYS, **options))


@pytest.mark.parametrize("label", ["y", "class"])
def test_it_stays_so_when_it_is_saved_and_updated_with_rows_that_say_otherwise(label, tmp_path):
    fit(table(600), label, **WAYS).save(tmp_path / "model.json")
    model = steepest.load(tmp_path / "model.json")
    before = weights(model)
    model = model.update(table(4000, seed=1).with_columns(-pl.col("up", "down")))
    assert weights(model) != before
    assert_monotone(model)


def test_a_true_constraint_costs_nothing_and_keeps_curves_and_interactions():
    rows, fresh = table(against=0), table(5000, seed=2, against=0).drop_nans()
    bound, free = fit(rows, **WAYS), fit(rows)
    losses = [np.mean((model.predict(fresh) - fresh["y"].to_numpy()) ** 2) for model in (bound, free)]
    assert losses[0] < 1.1 * losses[1] and losses[0] < 0.15
    assert ("down", "other") in bound.effects() or ("other", "down") in bound.effects()


def test_the_plain_monotone_model_is_the_bounded_least_squares_optimum():
    from scipy.optimize import lsq_linear

    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3)) + random.normal(size=(200, 1))
    y = X @ [-1, -2, 3] + random.normal(size=200)
    rows = {"up": X[:, 0], "down": X[:, 1], "other": X[:, 2], "y": y}
    model = steepest.fit(rows, "y", test_size=0, improve=False, **WAYS)
    truth = lsq_linear(np.c_[X, np.ones(200)], y, ([0, *[-np.inf] * 3], [np.inf, 0, np.inf, np.inf]), tol=1e-14).x
    np.testing.assert_allclose(list(model.coefficients.values()), truth[:3], atol=1e-6)


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("y", {"increasing": "town"}, "'town': it is a category"),
        ("y", {"increasing": "note"}, "'note': it is text"),
        ("y", {"decreasing": "day"}, "'day': it is a date"),
        ("town", {"increasing": "up"}, "3 classes"),
        ("y", {"increasing": "y"}, "the label"),
        ("y", {"increasing": "upp"}, "upp"),
        ("y", {"increasing": "up", "decreasing": "UP"}, "cannot be in both"),
        ("y", {"increasing": "up", "degree": 2}, "polynomial"),
        ("y", {"interactions": False, "degree": 2}, "polynomial"),
        ("y", {"increasing": "up", "solver": "exact"}, "no bounds"),
        ("class", {"max_terms": 2, "model": "perceptron"}, "its own rule"),
        ("y", {"max_terms": 0}, "max_terms"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(label, options, message):
    random = np.random.default_rng(0)
    notes = [" ".join(random.choice(["red", "old", "big", "oak", "door", "roof", "wall"], 6)) for _ in range(300)]
    rows = table(300).with_columns(
        note=pl.Series(notes), day=np.datetime64("2020-01-01") + random.integers(0, 900, 300)
    )
    with pytest.raises(InputError, match=message):
        steepest.fit(rows, label, **options)


def test_without_interactions_each_column_has_one_effect():
    rows = table().drop_nans()
    model, shuffled = fit(rows, interactions=False), rows.with_columns(pl.col("other", "town").reverse())
    assert any("[" in name for name in weights(model)) and all(isinstance(key, str) for key in model.effects())
    moves = [model.predict(own.with_columns(up=1.0)) - model.predict(own) for own in (rows, shuffled)]
    np.testing.assert_allclose(*moves, atol=1e-9)


@pytest.mark.parametrize("most", [1, 4, 15])
@pytest.mark.parametrize(
    ("label", "rows", "options"),
    [("y", 1500, {}), ("class", 800, {}), ("y", 300, {"improve": False}), ("y", 12, {}), ("y", 300, {"degree": 3})],
)
def test_a_small_model_has_no_more_weights_than_it_may(label, rows, options, most):
    model = fit(table(rows), label, max_terms=most, **options)
    assert (rows > 20) <= len(weights(model)) <= most
    assert len(weights(model.update(table(500, seed=3)))) <= most


def test_a_small_model_finds_the_few_columns_levels_and_words_that_matter():
    random = np.random.default_rng(0)
    X, town = random.normal(size=(2000, 30)), random.choice([f"town {own}" for own in "abcdefghijkl"], 2000)
    notes = [" ".join(random.choice([f"w{own}{own}" for own in "abcdefghijklmnopqrst"], 6)) for _ in town]
    y = X[:, 3] - 2 * X[:, 17] + 2 * (town == "town c") + ["wkk" in own for own in notes] + random.normal(0, 0.3, 2000)
    rows = pl.DataFrame(X).with_columns(town=town, notes=pl.Series(notes), y=y)
    assert weights(steepest.fit(rows, "y", max_terms=4)).keys() == {
        "column_3",
        "column_17",
        "town=town c",
        "notes: wkk",
    }


def test_the_command_takes_them_all(tmp_path, capsys):
    table().select("up", "down", "other", "town", "y").write_csv(path := tmp_path / "rows.csv")
    flags = "--label y --increasing up --decreasing down --no-interactions --max-terms 5 --out"
    assert main(["fit", str(path), *flags.split(), str(tmp_path / "model.json")]) == 0
    model = steepest.load(tmp_path / "model.json")
    assert_monotone(model)
    assert len(weights(model)) <= 5 and not any("*" in name for name in weights(model))
    assert "fewer terms" in capsys.readouterr().out


def test_a_column_that_is_nearly_constant_lends_its_name_to_no_product():
    rows = table(against=0).with_columns(pl.when(pl.int_range(1500) > 3).then("other").alias("other"))
    assert not any("other (missing)" in name and "*" in name for name in fit(rows, **WAYS).coefficients)
