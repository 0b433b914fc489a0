"""A series is tested on its latest rows, refitted on them all, and forecast with its trend."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reading import small_pieces
from support import shared

import steepest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
START = np.datetime64("2020-01-01")


def walks(rows=600, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, rows)).cumsum(axis=1)
    return pl.DataFrame({"day": START + np.arange(rows), "x": x, "y": y})


def panel(years=30, firms=40):
    random = np.random.default_rng(0)
    y = 50 * random.normal(size=(firms, 1)) + random.normal(size=(firms, years)).cumsum(axis=1)
    firm, year = np.indices(y.shape).reshape(2, -1)
    return pl.DataFrame({"firm": [f"f{own}" for own in firm], "year": 1990 + year, "y": y.ravel()})


def hourly():
    """Days differ little, but each hour follows the last."""
    hours, random = np.arange(2400), np.random.default_rng(0)
    y = np.convolve(random.normal(size=2404), np.ones(5), "valid")
    return pl.DataFrame({"day": START + hours // 24, "at": [f"{hour % 24:02}:00" for hour in hours], "y": y})


def sales(rows=3000):
    random = np.random.default_rng(0)
    days, size = np.sort(random.integers(0, 700, rows)), random.uniform(30, 200, rows)
    return pl.DataFrame(
        {"day": START + days, "size": size, "y": 3 * size * (1 + days / 7000) + random.normal(0, 40, rows)}
    )


def split_of(table, **options):
    found = steepest.fit(table, label="y", improve=False, **options).to_dict()
    return found["split"], found["split_column"], found["refit"]


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (walks(), "day"),
        (walks().sample(fraction=1, shuffle=True, seed=0), "day"),
        (walks().with_columns(pl.col("day").dt.to_string("%d %b %Y")), "day"),
        (walks().with_columns(y=pl.col("y").diff(30).fill_null(0) > 0), "day"),
        (walks().with_columns(y=pl.col("y").exp()), "day"),
        (walks().with_columns(day=pl.int_range(600)).rename({"day": "Week"}), "Week"),
        (walks().with_columns(born=pl.col("day").shuffle(0)).select("born", "day", "x", "y"), "day"),
        (walks(60_000), "day"),
        (panel(), "year"),
        (hourly(), "day"),
    ],
)
def test_a_label_that_follows_its_neighbours_is_tested_on_the_latest_rows(table, column):
    assert split_of(table) == ("time", column, True)


@pytest.mark.parametrize(
    "table",
    [
        sales(),
        sales().sort("day", "y"),
        sales(300)[np.repeat(np.arange(300), 5)],
        walks().with_columns(pl.col("y").shuffle(0)),
        walks().drop("day"),
        sales(400).with_columns(y=pl.col("y") / 100 - pl.col("day").to_physical()).sample(400, shuffle=True, seed=0),
        sales().select(year=1990 + pl.col("size") // 6, y="y").sort("year"),  # of building, which many houses share
    ],
)
def test_a_table_that_merely_has_dates_is_split_at_random(table):
    assert split_of(table) == ("random", None, False)


def test_the_options_overrule_it():
    table = walks().with_columns(shop=pl.int_range(600) % 30)
    assert split_of(table, split="random") == ("random", None, False)
    assert split_of(table, group="shop") == ("group", "shop", False)
    assert split_of(table, refit=False) == split_of(table, split_by="day") == ("time", "day", False)
    assert split_of(table, ignore="day") == ("time", "day", True)
    with pytest.raises(steepest.InputError, match="not both"):
        split_of(table, split="random", split_by="day")


def test_it_says_so_and_how_to_overrule_it():
    text = steepest.fit(walks(), label="y")._repr_html_()
    assert "taken as a series" in text and "random" in text


def test_the_pieces_of_a_file_change_nothing(tmp_path, monkeypatch):
    walks(3000).write_csv(path := tmp_path / "walks.csv")
    monkeypatch.setattr("steepest.workflow.cleaning.series._ROWS", 500)
    whole = steepest.fit(path, label="y", improve=False)
    small_pieces(monkeypatch)
    assert whole.to_dict()["split"] == "time"
    assert steepest.fit(path, label="y", improve=False).scores == pytest.approx(whole.scores)


@pytest.mark.parametrize(
    ("name", "label", "split"),
    [
        ("messy/SeoulBikeData.csv", "Rented Bike Count", "time"),
        ("messy/AirQualityUCI.csv", "CO(GT)", "time"),
        ("classic/AmesHousing.csv", "SalePrice", "random"),
        ("messy/bank.csv", "y", "stratified"),
    ],
)
def test_real_tables(name, label, split):
    assert steepest.fit(shared(name), label=label, missing="-200", improve=False).to_dict()["split"] == split


def test_the_scores_are_the_tested_models_and_the_weights_those_of_every_row():
    table = walks()
    model, tested, whole = (steepest.fit(table, label="y", **own) for own in ({}, {"refit": False}, {"test_size": 0}))
    assert model.scores == tested.scores and model.scores["r2"] < 0.5
    assert model.coefficients == pytest.approx(whole.coefficients)
    assert model.coefficients != pytest.approx(tested.coefficients)


@pytest.mark.parametrize("apart", [False, True])
def test_a_refit_learns_the_cleaning_again(apart, tmp_path):
    """A month, a level and a gap that only the latest rows have; in a test table, spelt another way."""
    random, day = np.random.default_rng(0), START + np.arange(366 * 3) // 3
    late = day >= np.datetime64("2020-12-01")
    shop, x = (
        np.where(late & (random.random(len(day)) < 0.5), "new", random.choice(["a", "b"], len(day))),
        random.normal(size=len(day)),
    )
    gap = late & (random.random(len(day)) < 0.3)
    y = 50 * late + 20 * (shop == "new") + np.where(gap, 10, x) + random.normal(0, 0.1, len(day))
    table = pl.DataFrame({"day": day, "shop": shop, "x": np.where(gap, np.nan, x), "same": 1, "y": y}).fill_nan(None)
    options = {"split_by": "day"}
    if apart:
        table[900:].drop("same").rename(str.upper).write_csv(tmp_path / "late.csv", separator=";", decimal_comma=True)
        options = {"test": tmp_path / "late.csv"}
    model = steepest.fit(table[:900] if apart else table, label="y", refit=True, improve=False, **options)
    assert_allclose(model.predict(table), y, atol=0.5)
    assert model.scores["rmse"] > 20 and not any("same" in term for term in model.coefficients)


def test_a_refit_knows_a_class_that_only_the_latest_rows_have(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=500)
    kind = np.where((np.arange(500) > 450) & (x > 0.5), "b", np.where(x > 0, "c", "a"))
    model = steepest.fit({"when": np.arange(500), "x": x, "kind": kind}, label="kind", split_by="when", refit=True)
    assert model.classes.tolist() == ["a", "b", "c"]
    confusion = model.scores.confusion
    assert confusion.shape == (3, 3) and not confusion[1].any() and confusion.trace() > 0.9 * confusion.sum()
    model.save(tmp_path / "m.json")
    steepest.load(tmp_path / "m.json").report(tmp_path / "m.html")


def growth(time, rows=1300):
    steps = np.arange(rows)
    y = np.exp(steps / 250 + 0.05 * np.random.default_rng(0).normal(size=rows))
    return pl.DataFrame({time: START + steps if time == "day" else steps, "y": y})


@pytest.mark.parametrize(("time", "options"), [("day", {}), ("day", {"split": "random"}), ("week", {}), ("dose", {})])
def test_growth_goes_on_past_the_training_rows(time, options, tmp_path):
    table = growth(time)
    steepest.fit(table[:1000], label="y", **options).save(tmp_path / "m.json")
    model, later = steepest.load(tmp_path / "m.json"), table[1000:]
    low, high = model.predict_interval(later).T
    assert model.predict(later)[-1] == pytest.approx(np.exp(1299 / 250), rel=0.1)
    assert np.mean((low <= later["y"].to_numpy()) & (later["y"].to_numpy() <= high)) > 0.85
    assert_allclose(sum(model.explain(later).values()), model.predict(later))


def test_an_update_raises_the_ceiling_and_refuses_a_label_that_has_no_logarithm():
    random = np.random.default_rng(0)

    def rows(x):
        return pl.DataFrame({"x": x, "y": np.exp(x + 0.05 * random.normal(size=len(x)))})

    model = steepest.fit(rows(random.normal(size=900)), label="y").update(rows(random.normal(5, 1, 900)))
    assert model.to_dict()["label_transform"] == "log"
    assert model.predict({"x": [7.0]}) == pytest.approx(np.exp(7), rel=0.1)
    with pytest.raises(steepest.InputError, match=r"log\(y\).* as low as 0"):
        model.update({"x": [1.0, 2.0], "y": [0.0, 3.0]})


def test_a_trend_that_has_changed_goes_on_at_its_latest_slope():
    steps = np.arange(1200)
    line = 2.0 * np.maximum(steps - 400, 0) - steps / 2
    table = pl.DataFrame({"day": START + steps, "y": line + np.random.default_rng(0).normal(0, 10, 1200)})
    model = steepest.fit(table[:1000], label="y")
    assert any(term.endswith("and up]") for term in model.coefficients)
    assert_allclose(model.predict(table[1000:]), line[1000:], atol=25)


def test_a_mistyped_date_or_number_gives_a_finite_prediction():
    dated, counted = (steepest.fit(growth(time, 1000), label="y") for time in ("day", "dose"))
    assert np.isfinite(dated.predict({"day": ["2999-01-01"]}) ** 4).all()
    assert counted.predict({"dose": [1e6]}) < 1e8


def test_a_series_must_beat_its_latest_level_too():
    """It jumped once and stayed: a column that did the same is far better than the mean, and tells nothing new."""
    steps = np.arange(1000)
    y = 100 * (steps > 500) + np.random.default_rng(0).normal(size=1000)
    model = steepest.fit({"day": START + steps, "x": 1.0 * (steps > 500), "y": y}, label="y")
    assert model.scores["rmse"] < model.scores.baseline["rmse"] / 20
    assert "model beats" not in model.verdict and "latest training rows" in model.verdict


@pytest.mark.parametrize("turn", [500, 700])
def test_a_turn_that_only_the_latest_fold_can_learn_is_kept(turn):
    steps = np.arange(1100)
    line = 200 + steps / 10 - 0.3 * np.maximum(steps - turn, 0)
    table = pl.DataFrame({"day": START + steps, "y": line + np.random.default_rng(0).normal(0, 3, 1100)})
    assert_allclose(steepest.fit(table[:1000], label="y").predict(table[1000:]), line[1000:], atol=8)


@pytest.mark.parametrize("seed", range(5))
def test_a_clean_trend_beats_the_baseline_and_its_time_is_no_leak(seed):
    random, steps = np.random.default_rng(seed), np.arange(500)
    table = {"day": START + steps, "x": random.normal(size=500), "y": 0.3 * steps + random.normal(0, 3, 500)}
    model = steepest.fit(table, label="y")
    assert "model beats" in model.verdict and not model.to_dict()["warnings"]


def test_months_that_lie_within_one_block_of_time_get_honest_p_values():
    found, steps = [], np.arange(600)
    for seed in range(20):
        y = steps / 50 + np.random.default_rng(seed).normal(size=600)
        summary = steepest.fit({"day": START + steps, "y": y}, label="y", improve=False).summary()
        found += [p for term, p in zip(summary.term, summary.p_value, strict=True) if "month" in term]
    assert len(found) == 220 and np.mean(np.array(found) < 0.05) < 0.08
