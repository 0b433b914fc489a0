"""Prediction intervals widen where the errors are larger, and with the horizon of a forecast."""

import numpy as np
import polars as pl
import pytest

import steepest

pytestmark = pytest.mark.filterwarnings("ignore:.*training range")
NOISES = {
    "with the signal": lambda rows: 10 ** rows["a"],
    "with an idle column": lambda rows: 10 ** rows["idle"],
    "in the middle of a column": lambda rows: 10 ** (1 - 2 * (rows["b"] - 0.5).abs()),
    "with a category": lambda rows: 10 ** (rows["town"].replace_strict(dict(zip("vwxyz", range(5), strict=True))) / 4),
}


def table(count, seed, noise):
    random = np.random.default_rng(seed)
    rows = pl.DataFrame(random.random((count, 3)), schema=["a", "b", "idle"])
    rows = rows.with_columns(town=random.choice([*"vwxyz"], count))
    return rows.with_columns(y=20 * rows["a"] - 10 * rows["b"] + noise(rows) * random.normal(size=count))


@pytest.mark.parametrize("count", [2000, 20_000])
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_they_hold_the_quietest_and_the_noisiest_rows_alike(noise, count, tmp_path):
    steepest.fit(table(count, 0, noise), "y").save(tmp_path / "model.json")
    model, fresh = steepest.load(tmp_path / "model.json"), table(20_000, 1, noise)
    (lower, upper), y = np.asarray(model.predict_interval(fresh)).T, fresh["y"].to_numpy()
    fifths = ((lower <= y) & (y <= upper))[np.argsort(noise(fresh).to_numpy())].reshape(5, -1).mean(axis=1)
    assert fifths.min() > 0.9 and 0.93 < fifths.mean() < 0.97
    assert np.mean(upper - lower) < np.ptp(np.quantile(y - model.predict(fresh), [0.025, 0.975]))
    assert model.to_dict()["coverage"] == pytest.approx(0.95, abs=0.035)


def test_even_noise_gets_one_width():
    rows = table(3000, 0, lambda rows: 1)
    widths = np.diff(steepest.fit(rows, "y").predict_interval(rows))
    assert np.ptp(widths) < 1e-9 and widths.mean() == pytest.approx(2 * 1.96, rel=0.07)


def test_the_reported_coverage_is_that_of_the_held_out_rows():
    rows, noisier = table(2000, 0, lambda rows: 1), table(1000, 1, lambda rows: 2)
    model = steepest.fit(rows, "y", test=noisier)
    (lower, upper), y = np.asarray(model.predict_interval(noisier)).T, noisier["y"].to_numpy()
    assert model.to_dict()["coverage"] == pytest.approx(np.mean((lower <= y) & (y <= upper)))
    assert model.to_dict()["coverage"] < 0.75


def series(values):
    return pl.DataFrame({"day": np.datetime64("2020-01-01") + np.arange(len(values)), "y": values})


def test_a_forecasts_interval_widens_with_its_horizon():
    covered, growth = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        rows = series(random.normal(size=800).cumsum() + random.normal(size=800))
        lower, upper = np.asarray(steepest.fit(rows[:700], "y").predict_interval(rows[700:])).T
        assert (np.diff(upper - lower) > 0).all()
        covered.append(rows["y"][700:].is_between(pl.Series(lower), pl.Series(upper)).mean())
        growth.append((upper - lower)[-1] / (upper - lower)[0])
    assert np.mean(covered) > 0.88 and np.median(growth) > 1.2


def test_a_forecast_stands_beside_the_one_that_repeats_the_last_season(tmp_path, view):
    random, days = np.random.default_rng(0), np.arange(700)
    y = days / 50 + np.array([0, 1, 2, 3, 9, 12, 4])[days % 7] + random.normal(0, 0.3, 700)
    rows = series(y)
    model = steepest.fit(rows[:630], "y", test=rows[630:], split_by="day", refit=False, report=tmp_path / "page.html")
    found = model.to_dict()["forecast"]
    assert found["season"] == "week"
    assert found["naive_rmse"] == pytest.approx(np.sqrt(np.mean((np.tile(y[623:630], 10) - y[630:]) ** 2)))
    assert found["rmse"] == pytest.approx(model.scores["rmse"])
    assert "The forecast" in view(tmp_path / "page.html").locator("figcaption b").all_inner_texts()


def test_an_update_with_larger_errors_widens_them():
    model, noisier = steepest.fit(table(900, 0, lambda rows: 1), "y"), table(9000, 1, lambda rows: 5)
    lower, upper = np.asarray(model.update(noisier).predict_interval(noisier)).T
    assert noisier["y"].is_between(pl.Series(lower), pl.Series(upper)).mean() == pytest.approx(0.945, abs=0.015)
