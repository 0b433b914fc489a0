"""`--model gamma` and `--model tweedie`, through every command."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import TweedieRegressor

MODELS = [("--model gamma", 2), ("--model tweedie", 1.5), ("--power 1.2", 1.2)]


@pytest.fixture
def claims(run):
    random = np.random.default_rng(0)
    age, town = random.uniform(18, 80, 600).round(), random.choice(["north", "south"], 600)
    cost = random.gamma(4, 500 * np.exp(age / 40 + (town == "south")))
    table = pl.DataFrame({"age": age, "town": town, "cost": cost.round(2)})
    table.write_csv("claims.csv")
    return table


@pytest.mark.parametrize(("model", "power"), MODELS)
def test_predictions_are_scikit_learns_and_their_shares_add_up(run, claims, model, power):
    run("fit claims.csv --label cost --no-improve --test-size 0 --out m.json", model)
    X = np.c_[claims["age"], claims["town"] == "south"]
    peer = TweedieRegressor(power=power, alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, claims["cost"])
    found = pl.DataFrame(run("predict m.json claims.csv --explain --interval").rows).cast(pl.Float64, strict=False)
    assert found["prediction"].to_numpy() == pytest.approx(peer.predict(X), rel=1e-6)
    assert found.select(pl.sum_horizontal("^(base|share_.*)$"))[:, 0].to_numpy() == pytest.approx(peer.predict(X))
    assert found["lower"].min() > 0 if power == 2 else found["lower"].min() >= 0
    assert 0.93 < claims["cost"].is_between(found["lower"], found["upper"]).mean() < 0.97


@pytest.mark.parametrize("model", [model for model, _ in MODELS])
@pytest.mark.parametrize(
    "options", ["--seed 1", "--solver sgd", "--group age --no-improve", "--split-by age --degree 2"]
)
def test_they_are_saved_shown_tested_updated_and_reported(run, claims, model, options):
    found = run("fit claims.csv --label cost --json --out m.json --report page.html", model, options).json
    assert found["status"] == "converged"
    assert "log(cost)" in run("show m.json").text
    assert "log(cost)" in Path("page.html").read_text()
    before = run("test m.json claims.csv --json").json["test"]["r2"]
    run("update m.json claims.csv --out m.json")
    assert run("test m.json claims.csv --json").json["test"]["r2"] > before - 0.03 > 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model gamma", "Gamma regression needs each label to be a positive number, but 'cost' is as low as 0"),
        ("--power 2", "a positive number"),
        ("--power 0.5", "--power must be from 1 to 10"),
        ("--model gamma --power 2", "--power is for --model tweedie"),
    ],
)
def test_labels_and_powers_that_they_cannot_take_are_refused(run, claims, options, message):
    claims.with_columns(cost=pl.col("cost") * (pl.col("age") > 25)).write_csv("claims.csv")
    assert message in run("fit claims.csv --label cost", options, status=2).err
