"""What `fit` says about a model is so. The simulations are those of `benchmarks/`, with fewer runs."""

import numpy as np
import polars as pl
import pytest
from reading import matrix_of, prepared

import steepest
from benchmarks import claims, harm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("task", claims.TASKS)
@pytest.mark.parametrize("process", claims.PROCESSES)
def test_noise_seldom_beats_the_baseline(process, task):
    assert claims.wins(process, task, 30, 300, improve=False) <= 0.1  # 6%, and room for so few runs


@pytest.mark.parametrize("task", claims.TASKS)
@pytest.mark.parametrize("process", claims.STATIONARY)
def test_a_clear_signal_does(process, task):
    assert claims.wins(process, task, 5, 3000, signal=3) == 1


@pytest.mark.parametrize("task", claims.TASKS)
@pytest.mark.parametrize("process", claims.STATIONARY)
def test_the_metrics_intervals_cover(process, task):
    assert np.mean(list(claims.coverage(process, task, 30, improve=False).values())) >= 0.87


@pytest.mark.parametrize("process", claims.STATIONARY)
def test_the_weights_intervals_cover(process):
    assert claims.error_coverage(process, 50) >= 0.86


def test_step_5_does_no_harm_where_a_line_is_right():
    assert np.mean([harm.ratios(name, 100, 2).mean() for name in harm.KINDS]) < 1.02
    skewed = harm.ratios("proportional_noise", 100, 24)
    assert skewed.mean() < 1.05 and skewed.max() < 1.5


def test_step_5_still_finds_a_steep_curve_in_a_few_skewed_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(5100, 2))
    table = pl.DataFrame(x).with_columns(y=np.exp(1.5 * x[:, 0] + 0.1 * random.normal(size=len(x))))
    searched, plain = (steepest.fit(table[:100], label="y", improve=own).test(table[100:]) for own in (True, False))
    assert searched["mae"] < plain["mae"] / 3


@pytest.mark.parametrize("model", [None, "poisson", "huber"])
@pytest.mark.parametrize("apart", [1e-2, 1e-5])
def test_near_twin_columns_get_tame_weights(model, apart):
    random = np.random.default_rng(0)
    for _ in range(8):
        x = random.normal(size=(60, 3))
        y = random.poisson(np.exp(2 + x[:, 0] / 2))
        table = pl.DataFrame(x).with_columns(twin=x[:, 2] + apart * random.normal(size=60), y=y)
        weights = steepest.fit(table, label="y", model=model).coefficients
        assert abs(weights["twin"]) < 6 * abs(weights["column_0"])


def test_twins_whose_difference_is_the_signal_keep_their_weights():
    random = np.random.default_rng(0)
    gross, tare = (own := random.normal(0, 100, 200)) + random.normal(size=200), own
    table = {"gross": gross, "tare": tare, "y": gross - tare + random.normal(0, 0.3, 200)}
    assert steepest.fit(table, label="y").coefficients == pytest.approx({"gross": 1, "tare": -1}, abs=0.06)


@pytest.mark.parametrize(("originals", "code"), [(20, False), (60, False), (60, True)])
def test_copies_stay_on_one_side_however_few_and_whatever_their_codes(originals, code):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(originals, 4))).with_columns(y=random.integers(0, 2, originals))
    table = table[random.permutation(np.repeat(np.arange(originals), 5))]
    table = table.with_columns(ticket=np.array([f"T{n}" for n in range(len(table))])) if code else table
    found = prepared(table, label="y")
    train, test = (set(matrix_of(side)[0][:, 0]) for side in (found.train, found.test))
    assert test and not train & test


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_the_positive_class_moves_no_row(classes):
    random = np.random.default_rng(0)
    table = pl.DataFrame({"x": random.normal(size=300), "y": random.choice(list(classes), 300)})
    sides = {tuple(matrix_of(prepared(table, label="y", positive=own).test)[0][:, 0]) for own in (None, *classes)}
    assert len(sides) == 1


@pytest.mark.parametrize(
    ("label", "named"),
    [
        (lambda a, b, c: a + b, "ab"),
        (lambda a, b, c: a - b + c, "abc"),
        (lambda a, b, c: np.round((a + b + c) / 3), "abc"),
        (lambda a, b, c: 12 * a + 7.5 * c, "ac"),
        (lambda a, b, c: a + b + 30 * np.sin(c), ""),
        (lambda a, b, c: 2 * a + b + np.sin(c), ""),
    ],
)
def test_a_sum_of_columns_that_gives_the_label_away_is_named(label, named):
    columns = dict(zip("abc", np.random.default_rng(0).integers(0, 200, (3, 300)), strict=True))
    found = prepared(pl.DataFrame(columns | {"y": label(**columns)}), label="y")
    assert found.leaking_columns == tuple(named)
    assert ["sum of the columns" in sentence for sentence in found.warnings] == [True] * bool(named)


@pytest.mark.parametrize("improve", [True, False])
def test_the_true_model_of_a_noisy_label_does_not_underfit(improve):
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 2))
    table = pl.DataFrame(x).with_columns(y=random.poisson(np.exp(-2 + 0.3 * x[:, 0])))
    assert "underfits" not in steepest.fit(table, label="y", model="poisson", improve=improve).verdict


def test_a_penalty_that_is_far_too_strong_does():
    x = np.random.default_rng(0).normal(size=(3000, 3))
    table = pl.DataFrame(x[:, 1:]).with_columns(y=x.sum(axis=1))
    assert "underfits" in steepest.fit(table, label="y", alpha=1e5, improve=False).verdict


@pytest.mark.parametrize(
    ("options", "metric", "name"),
    [
        ({}, "rmse", "RMSE"),
        ({"model": "huber"}, "mae", "MAE"),
        ({"quantile": 0.9}, "pinball", "pinball loss"),
        ({"label": "high"}, "log_loss", "log loss"),
    ],
)
def test_a_verdict_quotes_the_metric_that_it_rests_on(options, metric, name):
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    model = steepest.fit({"x": x, "y": x + noise, "high": x + noise > 2}, features="x", **{"label": "y"} | options)
    own, trivial = (float(word.strip(",")) for word in model.verdict.split(f"its {name} is ")[1].split()[:3:2])
    assert (own, trivial) == pytest.approx((model.scores[metric], model.scores.baseline[metric]), rel=1e-3)


@pytest.mark.parametrize(("levels", "rows"), [(1100, 4), (6000, 2)])
def test_a_column_named_in_features_keeps_every_level(levels, rows):
    random = np.random.default_rng(0)
    route = np.repeat(np.arange(levels), rows)
    level = random.normal(size=levels)[route]
    x = level + random.normal(size=len(route))
    table = {"route": [f"r{own}" for own in route], "x": x, "y": x - 4 * level + 0.1 * random.normal(size=len(x))}
    model = steepest.fit(table, label="y", features=["x", "route"], improve=False, test_size=0)
    assert len(model.coefficients) == 1 + levels
    assert model.coefficients["x"] == pytest.approx(1, abs=0.02)
