import numpy as np
import polars as pl
import pytest

import steepest


def verdict(rows, width, label, **options):
    random = np.random.default_rng(0)
    columns = random.normal(size=(rows, width))
    frame = pl.DataFrame(columns).with_columns(y=label(columns[:, 0], random.normal(size=rows)))
    return steepest.fit(frame, label="y", improve=False, **options).verdict


@pytest.mark.parametrize(
    ("rows", "width", "label", "words"),
    [
        (2000, 3, lambda x, noise: 2 * x + noise, {"beats"}),
        (2000, 3, lambda x, noise: x + noise / 2 > 0, {"beats"}),
        (2000, 3, lambda x, noise: noise, {"not beat"}),
        (2000, 3, lambda x, noise: noise > 0, {"not beat"}),
        (20_000, 3, lambda x, noise: x * x + x / 2, {"beats", "underfits"}),
        (20_000, 3, lambda x, noise: x / 4 + noise, {"beats"}),
        (20_000, 3, lambda x, noise: x / 4 + noise > 0, {"beats"}),
        (2000, 3, lambda x, noise: x * x + noise > 1, {"not beat", "underfits"}),
        (100, 60, lambda x, noise: noise, {"not beat", "overfits"}),
        (1000, 400, lambda x, noise: 1.7 * x + noise, {"beats", "overfits"}),
    ],
)
def test_the_verdict_says_what_is_wrong_and_nothing_else(rows, width, label, words):
    text = verdict(rows, width, label)
    assert {word for word in ("beats", "not beat", "underfits", "overfits") if word in text} == words


def test_without_held_out_rows_small_tables_are_cross_validated():
    assert verdict(200, 2, np.add, test_size=0).startswith("In cross-validation the model beats")
    assert verdict(5000, 2, np.add, test_size=0).startswith("No rows were held out")


@pytest.mark.parametrize("rows", [200, 201, 202, 203, 204, 205])
def test_a_model_with_no_weights_is_the_baseline(rows):
    assert "does not beat the baseline of" in verdict(rows, 2, np.add, model="lasso", alpha=1e9)


def test_the_verdict_agrees_with_the_interval_of_r2():
    random, said = np.random.default_rng(0), set()
    for _ in range(40):
        x = random.normal(size=1500)
        frame = pl.DataFrame({"x": x, "y": x + random.standard_t(2.5, 1500)})
        model = steepest.fit(frame, label="y", improve=False, test_size=0.05)
        lower, baseline = model.scores.intervals["r2"][0], model.scores.baseline["r2"]
        if abs(lower - baseline) > 0.04:
            assert ("beats" in model.verdict) == (lower > baseline)
            said.add("beats" in model.verdict)
    assert said == {True, False}


@pytest.mark.parametrize("wish", ["group", "split_by"])
def test_two_held_out_years_give_an_interval_and_one_says_why_it_gives_none(wish):
    random = np.random.default_rng(0)
    x = random.normal(size=5000)
    frame = pl.DataFrame({"x": x, "y": 3 * x + random.normal(0, 0.3, 5000)})
    two, one = (
        steepest.fit(frame.with_columns(year=random.integers(0, years, 5000)), "y", improve=False, **{wish: "year"})
        for years in (10, 5)
    )
    assert "the model beats the baseline" in two.verdict
    assert two.scores.intervals["rmse"][0] < 0.3 < two.scores.intervals["rmse"][1]
    assert "removes 99" in one.verdict and "one row, group or period" in one.verdict and not one.scores.intervals
