"""What a model says of its columns, against the truth that made the table."""

import numpy as np
import polars as pl
import pytest

import steepest
from steepest.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*training range")


def houses(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    size, age, idle = random.uniform(30, 200, rows), random.uniform(0, 80, rows), random.normal(size=rows)
    town = random.choice(["north", "south", "west"], rows)
    price = 500 + 3 * size + (age - 40) ** 2 / 8 + 60 * (town == "north") + random.normal(0, 5, rows)
    return pl.DataFrame({"size": size, "age": age, "town": town, "idle": idle, "price": price})


def test_effects_follow_the_truth_even_where_columns_go_together():
    rows = houses()
    rows = rows.with_columns(near=rows["size"] + np.random.default_rng(1).normal(0, 15, len(rows)))
    effects = steepest.fit(rows, "price").effects()
    age, size, town = effects["age"], effects["size"], effects["town"]
    bowl = (rows["age"].to_numpy() - 40) ** 2 / 8
    np.testing.assert_allclose(age.values, (age.grid - 40) ** 2 / 8 - bowl.mean(), atol=6)
    np.testing.assert_allclose(size.values, 3 * (size.grid - rows["size"].mean()), atol=10)
    np.testing.assert_allclose(effects["near"].values, 0, atol=5)
    np.testing.assert_allclose(town.values - town.values[1], [60, 0, 0], atol=2)
    assert age.unit == "difference" and "dips to" in age.sentence and size.sentence.startswith("Rises")


def test_a_plain_models_band_is_that_of_robust_least_squares():
    import statsmodels.api as sm

    rows = houses(800).select("size", "age", "price")
    effect = steepest.fit(rows, "price", improve=False, test_size=0).effects()["size"]
    truth = sm.OLS(rows["price"].to_numpy(), sm.add_constant(rows.drop("price").to_numpy())).fit(cov_type="HC1")
    distance = effect.values / truth.params[1]
    np.testing.assert_allclose(distance, effect.grid - rows["size"].mean(), atol=0.1)
    np.testing.assert_allclose(effect.upper - effect.values, 1.96 * truth.bse[1] * np.abs(distance), rtol=1e-3)


def test_classes_get_odds_ratios_and_counts_get_multipliers():
    random = np.random.default_rng(0)
    x, town = random.normal(size=20_000), random.choice(["a", "b"], 20_000)
    score = 0.5 * x + np.log(2) * (town == "b")
    for y, options, unit in [
        (np.where(score + random.logistic(size=len(x)) > 0, "yes", "no"), {}, "odds ratio"),
        (random.poisson(np.exp(score)), {"model": "poisson"}, "multiplier"),
    ]:
        effects = steepest.fit({"x": x, "town": town, "y": y}, "y", **options).effects()
        assert effects["town"].unit == unit
        assert effects["town"].values[1] / effects["town"].values[0] == pytest.approx(2, rel=0.08)
        np.testing.assert_allclose(np.log(effects["x"].values), 0.5 * effects["x"].grid, atol=0.1)
        assert (effects["x"].lower <= effects["x"].values).all() and (effects["x"].values <= effects["x"].upper).all()


def test_an_interaction_is_found_under_its_two_columns():
    random = np.random.default_rng(0)
    dose, town = random.uniform(0, 10, 3000), random.choice(["a", "b"], 3000)
    y = dose * np.where(town == "a", 1, 3) + random.normal(size=3000)
    effect = steepest.fit({"town": town, "dose": dose, "y": y}, "y").effects()["dose", "town"]
    slopes = np.polyfit(effect.grid[0], effect.values, 1)[0]
    assert dict(zip(effect.grid[1], slopes, strict=True)) == pytest.approx({"a": 1, "b": 3}, abs=0.1)


def test_twins_are_named_and_share_one_effect():
    rows = houses()
    rows = rows.with_columns(feet=rows["size"] * -10.76 + np.random.default_rng(1).normal(0, 0.15, len(rows)))
    for options in ({}, {"improve": False}):
        model = steepest.fit(rows, "price", **options)
        size, feet = (model.effects()[name] for name in ("size", "feet"))
        assert (size.twins, feet.twins, feet.names) == (("feet",), ("size",), ("size",))
        np.testing.assert_allclose(size.values, 3 * (size.grid - rows["size"].mean()), atol=15)
        assert model.importances["size"] == model.importances["feet"] > model.importances["age"]


@pytest.mark.parametrize("classes", [False, True])
def test_importance_is_what_shuffling_a_column_would_cost(classes):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(random.normal(size=(8000, 4)), schema=list("abcd"))
    a, b, c, _ = rows.to_numpy().T
    town = random.choice(["x", "y", "z"], 8000)
    y = 1.5 * a * b + 0.6 * b + 0.6 * c + 2 * (town == "x") + random.logistic(size=8000)
    rows = rows.with_columns(town=town)
    model = steepest.fit(rows.with_columns(y=y > 0 if classes else y), "y")

    def loss(rows):
        if classes:
            return -np.log(model.predict_proba(rows)[np.arange(8000), (y > 0).astype(int)]).mean()
        return np.mean((model.predict(rows) - y) ** 2)

    costs = {name: loss(rows.with_columns(pl.col(name).shuffle(0))) - loss(rows) for name in rows.columns}
    assert list(model.importances) == sorted(costs, key=costs.get, reverse=True)
    assert model.importances == pytest.approx(costs, rel=0.25, abs=0.02)


def test_a_date_has_its_trend_on_dates_and_text_has_its_words():
    random = np.random.default_rng(0)
    days = random.integers(0, 1000, 1500)
    notes = [" ".join(random.choice(["red", "old", "big", "oak", "door", "roof", "wall", "sea"], 5)) for _ in days]
    y = days / 100 + 5 * np.array(["sea" in own for own in notes]) + random.normal(size=1500)
    rows = {"day": np.datetime64("2020-01-01") + days, "notes": notes, "y": y}
    effects = steepest.fit(rows, "y", split="random").effects()
    ahead = (effects["day"].grid - np.datetime64("2020-01-01")) / np.timedelta64(1, "D")
    np.testing.assert_allclose(effects["day"].values, (ahead - days.mean()) / 100, atol=0.4)
    assert " at 2020-01-" in effects["day"].sentence
    assert effects["notes"].grid[effects["notes"].values.argmax()] == "sea"


def test_the_page_the_terminal_and_a_saved_model_say_the_same(tmp_path, capsys, view):
    houses().write_csv(tmp_path / "houses.csv")
    paths = [str(tmp_path / name) for name in ("houses.csv", "model.json", "page.html")]
    assert main(["fit", paths[0], "--label", "price", "--out", paths[1], "--report", paths[2]]) == 0
    said, page = " ".join(capsys.readouterr().out.split()), view(tmp_path / "page.html")
    effects = steepest.load(paths[1]).effects()
    for name in ("size", "age", "town"):
        assert effects[name].sentence in said and effects[name].sentence in page.inner_text("#effects")
        assert effects[name].sentence in repr(effects[name])


def test_two_samples_of_a_table_give_the_same_effects():
    first, second = (steepest.fit(houses().sample(fraction=0.95, seed=seed), "price").effects() for seed in (1, 2))
    for name in ("size", "age"):
        other = np.interp(first[name].grid, second[name].grid, second[name].values)
        assert np.corrcoef(first[name].values, other)[0, 1] > 0.99


def test_a_column_that_is_mostly_zeros_shows_its_curve():
    random = np.random.default_rng(0)
    gain = random.uniform(1, 9, 4000) * (random.random(4000) < 0.06)
    effect = steepest.fit({"gain": gain, "y": 5 * np.sin(gain) + random.normal(0, 0.3, 4000)}, "y").effects()["gain"]
    assert len(effect.grid) > 12
    np.testing.assert_allclose(effect.values - effect.values[0], 5 * np.sin(effect.grid), atol=0.7)


@pytest.mark.parametrize("improve", [True, False])
def test_a_gap_has_an_effect_of_its_own(improve):
    random = np.random.default_rng(0)
    income, is_gap = random.uniform(0, 10, 3000), random.random(3000) < 0.3
    y = np.where(is_gap, 20, (income - 5) ** 2) + random.normal(size=3000)
    rows = {"income": np.where(is_gap, np.nan, income), "y": y}
    model = steepest.fit(rows, "y", improve=improve)
    for own in (model.effects(), model.update(rows).effects()):
        assert own["income (missing)"].grid.tolist() == ["a value", "a gap"]
        assert np.diff(own["income (missing)"].values) == pytest.approx(20 - 25 / 3, abs=0.5)


def test_a_number_that_only_marks_rows_has_the_effect_of_its_gaps():
    random = np.random.default_rng(0)
    size, is_marked = random.normal(size=500), random.random(500) < 0.4
    y = 3 * size + 2 * is_marked + random.normal(0, 0.1, 500)
    effect = steepest.fit({"size": size, "mark": np.where(is_marked, 7, np.nan), "y": y}, "y").effects()["mark"]
    assert abs(np.diff(effect.values)) == pytest.approx(2, abs=0.05)


def test_sentences_keep_close_values_apart_and_make_nothing_of_noise():
    random = np.random.default_rng(0)
    close, year, idle = random.uniform(0, 0.1, 2000), random.integers(2000, 2004, 2000), random.normal(size=2000)
    rows = {"close": 1e6 + close, "year": year, "idle": idle, "y": 100 * close + year + random.normal(0, 0.01, 2000)}
    effects = steepest.fit(rows, "y", split="random").effects()
    assert "at 1,000,000.09" in effects["close"].sentence and effects["year"].sentence.endswith(" at 2003.")
    assert effects["idle"].sentence == "Next to no effect." and len(effects) == 3


def test_the_notes_name_the_constraints(tmp_path):
    steepest.fit(houses(), "price", increasing="size", decreasing="age", report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8").replace("&#39;", "")
    assert "never falls with size" in page and "never rises with age" in page
