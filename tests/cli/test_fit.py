import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import shared

import steepest
from steepest.cli import main

PRICE = "fit houses.csv --label price --features size,age"
SOLD = "fit houses.csv --label sold --features size,age"
IRIS = "--label 5 --features 1,3 --classes Iris-setosa,Iris-versicolor --test-size 0"


def weights(found):
    return [found["intercept"], *found["coefficients"].values()]


def with_ones(frame):
    return np.column_stack([np.ones(len(frame)), frame["size"], frame["age"]])


@pytest.mark.parametrize(
    ("name", "label", "rows", "metric", "least"),
    [
        ("classic/iris.data", "5", 150, "accuracy", 0.9),
        ("classic/wdbc.data", "2", 569, "accuracy", 0.94),
        ("classic/auto-mpg.data", "1", 398, "r2", 0.8),
        ("classic/winequality-red.csv", "quality", 1599, "r2", 0.25),
        ("classic/housing.csv", "median_house_value", 20640, "r2", 0.7),
        ("classic/AmesHousing.csv", "SalePrice", 2930, "r2", 0.8),
        ("classic/SMSSpamCollection", "1", 5574, "accuracy", 0.975),
        ("classic/Advertising.csv", "Sales", 200, "r2", 0.95),
        ("classic/heart_scale", "label", 270, "accuracy", 0.75),
        ("messy/AirQualityUCI.csv", "C6H6(GT)", 9357, "r2", 0.95),
        ("messy/bank.csv", "y", 4521, "auc", 0.85),
        ("messy/WA_Fn-UseC_-Telco-Customer-Churn.csv", "Churn", 7043, "auc", 0.8),
        ("messy/SeoulBikeData.csv", "Rented Bike Count", 8760, "r2", 0.7),
        ("messy/adult.data", "15", 32561, "auc", 0.9),
        ("messy/API_SP.DYN.LE00.IN_DS2_en_csv_v2.csv", "2014", 264, "r2", 0.9),
        ("messy/ENB2012_data.xlsx", "Y1", 768, "r2", 0.95),
        ("messy/world-data-2023.csv", "Life expectancy", 195, "r2", 0.75),
        ("messy/train.csv", "Survived", 891, "accuracy", 0.75),
    ],
)
def test_real_tables_fit_with_only_a_label(run, name, label, rows, metric, least):
    path = shared(name)
    found = run("fit", path, "--label", Path(label), "--json --out model.json" + " --missing=-200" * ("Air" in name))
    counts = found.json["rows"]
    assert counts["read"] == rows == counts["train"] + counts["test"] + counts["unlabelled"]
    assert found.json["status"] == "converged" and found.json["test"][metric] > least
    assert len(run("predict model.json", path).rows) == rows
    assert "beats the baseline" in run("show model.json").text


def test_json_has_the_promised_keys(run, houses):
    houses.with_columns(pl.when(pl.col("id") >= 7).then("size"), pl.when(pl.col("id") < 290).then("price")).write_csv(
        "gaps.csv"
    )
    found = run("fit gaps.csv --label PRICE --ignore sold --no-improve --json").json
    assert (found["task"], found["status"], found["label_transform"]) == ("regression", "converged", None)
    assert found["rows"].items() >= {"read": 300, "train": 232, "test": 58, "unlabelled": 10}.items()
    kinds = {name: (column["kind"], column["missing"]) for name, column in found["columns"].items()}
    assert kinds.items() >= {"id": ("ignored", 0), "size": ("number", 7), "town": ("category", 0)}.items()
    assert found["coefficients"]["size"] == pytest.approx(3, abs=0.1)
    assert set(found["test"]) == set(found["baseline"]) == {"r2", "rmse", "mae"}
    assert {"accuracy", "log_loss", "auc"} <= set(run(SOLD, "--json").json["test"])


@pytest.mark.parametrize("rows", ["--test-size 0", "--refit", "--refit --test-size 50%"])
def test_plain_least_squares_on_every_row(run, houses, rows):
    expected = np.linalg.lstsq(with_ones(houses), houses["price"])[0]
    found = run(PRICE, "--no-improve --json", rows).json
    assert weights(found) == pytest.approx(expected, rel=1e-11)
    assert (found["test"] is None) == (rows == "--test-size 0")


def test_a_test_table_is_scored_and_joins_a_refit(run, houses):
    houses[:200].write_csv("old.csv")
    houses[200:].write_csv("new.csv")
    command = "fit old.csv --label price --features size,age --no-improve --test new.csv --json"
    found = run(command).json
    errors = with_ones(houses[200:]) @ np.linalg.lstsq(with_ones(houses[:200]), houses["price"][:200])[0]
    errors -= houses["price"][200:].to_numpy()
    assert found["test"]["mae"] == pytest.approx(np.abs(errors).mean())
    assert found["baseline"]["mae"] == pytest.approx(
        (houses["price"][200:] - houses["price"][:200].mean()).abs().mean()
    )
    assert (found["rows"]["train"], found["rows"]["test"]) == (200, 100)
    refitted = run(command, "--refit").json
    assert refitted["test"] == found["test"]
    assert weights(refitted) == pytest.approx(np.linalg.lstsq(with_ones(houses), houses["price"])[0])


@pytest.mark.parametrize("options", ["", "--model lasso --no-improve", "--solver sgd"])
def test_held_out_labels_change_no_weight(run, houses, options):
    houses.with_columns(price=pl.when(pl.col("id") < 240).then("price").otherwise(1e4 - pl.col("price"))).write_csv(
        "changed.csv"
    )
    options = f"--label price --split-by id --json {options}".strip()
    first, second = (run("fit", name, options).json for name in ("houses.csv", "changed.csv"))
    assert weights(first) == weights(second)
    assert first["test"]["r2"] > 0.9 > second["test"]["r2"]


def test_a_count_of_k_is_k_copies(run, houses):
    houses = houses.with_columns(copies=pl.col("id") % 3 + 1)
    houses.write_csv("weighted.csv")
    houses[np.repeat(np.arange(300), houses["copies"])].write_csv("copied.csv")
    for label in ("price", "sold"):
        options = f"--label {label} --features size,age --test-size 0 --no-improve --json"
        weighted, copied = (
            run("fit weighted.csv --weight copies --counts", options).json,
            run("fit copied.csv", options).json,
        )
        assert weights(weighted) == pytest.approx(weights(copied), rel=1e-5)
        assert weighted["train"] == pytest.approx(copied["train"], rel=1e-5)


@pytest.mark.parametrize(("wish", "same"), [("balanced", "balanced"), ("YES=4", {"yes": 4, "no": 1})])
def test_class_weights_mean_what_they_do_in_scikit_learn(run, houses, wish, same):
    from sklearn.linear_model import LogisticRegression

    found = run(SOLD, "--no-improve --test-size 0 --scale none --alpha 2 --json --class-weight", wish).json
    peer = LogisticRegression(C=0.5, class_weight=same, solver="newton-cholesky", tol=1e-10)
    peer.fit(houses["size", "age"].to_numpy(), houses["sold"].to_numpy())
    assert weights(found) == pytest.approx([*peer.intercept_, *peer.coef_[0]], rel=1e-4)


def test_a_numeric_rate_is_the_textbook_rule_on_raw_columns(run, houses):
    features, labels, expected = with_ones(houses), houses["price"].to_numpy(), np.zeros(3)
    for _ in range(30):
        expected -= 1e-5 * 2 * features.T @ (features @ expected - labels) / 300
    found = run(PRICE, "--learning-rate 1e-5 --epochs 30 --test-size 0 --json").json
    assert weights(found) == pytest.approx(expected, rel=1e-10)
    assert found["improve"] is None and len(found["loss"]) == 31


def test_a_run_that_diverges_explains_itself_and_keeps_the_old_model(run, houses):
    Path("model.json").write_text("old")
    found = run(PRICE, "--learning-rate 0.1 --out model.json --report page.html --json", status=1)
    assert found.json["status"] == "diverged" and found.json["diagnosis"] in found.err
    assert Path("model.json").read_text() == "old" and "diverged" in Path("page.html").read_text("utf-8")
    assert "No model was saved" in run(PRICE, "--learning-rate 1e300", status=1).text


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--model adaline --learning-rate 0.1 --epochs 15", "diverged"),
        ("--model adaline --learning-rate 0.0001 --epochs 15", "too_slow"),
        ("--model adaline --learning-rate 0.5 --epochs 20 --scale standard", "converged"),
        ("--model perceptron --learning-rate 0.1 --epochs 10", "converged"),
    ],
)
def test_the_textbook_runs_on_iris(run, options, status):
    command = "fit", shared("classic/iris.data"), IRIS, options
    assert run(*command, "--json", status=int(status == "diverged")).json["status"] == status
    assert "+-----" in run(*command, status=int(status == "diverged")).out


@pytest.mark.parametrize("improve", ["", " --no-improve"])
@pytest.mark.parametrize(
    "options",
    [
        *(f"price --model {name}" for name in ("ridge", "lasso", "elasticnet", "huber", "quantile")),
        *(f"price --solver {name}" for name in ("exact", "batch", "minibatch", "sgd")),
        *(f"sold --model {name}" for name in ("logistic", "perceptron", "adaline")),
        *(f"town --model {name}" for name in ("logistic", "perceptron", "adaline")),
        "age --model poisson",
        "age --model tweedie",
        "price --degree 2 --scale minmax --alpha 0.01",
        "price --group age --batch-size 16",
        "sold --class-weight balanced --split-by id --positive no",
    ],
)
def test_every_model_survives_saving_and_goes_on_learning(run, houses, options, improve):
    found = run(f"fit houses.csv --json --out model.json --label {options}{improve}").json
    assert run("show model.json --json").json.items() >= found.items()
    scores = run("test model.json houses.csv --json").json
    assert scores["rows"]["test"] == 300
    assert scores["test"].get("r2", 1) > 0.8 and scores["test"].get("auc", 1) > 0.6
    assert run("update model.json houses.csv --out model.json --json").json["test"] == scores["test"]
    assert "Learned from 300 rows" in run("show model.json").text
    assert len(run("predict model.json houses.csv --explain").rows) == 300


def test_the_search_leaves_alone_what_the_user_set(run, houses):
    found = run(PRICE, "--model lasso --alpha 0.5 --degree 1 --json").json
    assert (found["model"], found["alpha"], list(found["coefficients"])) == ("lasso", 0.5, ["size", "age"])
    assert run(PRICE, "--model linear --json").json["alpha"] == 0


def test_more_terms_than_rows_get_a_penalty_unless_asked(run):
    random = np.random.default_rng(1)
    columns = random.normal(size=(60, 1)) + random.normal(size=(60, 80))
    pl.DataFrame(columns).write_csv("wide.csv")
    command = "fit wide.csv --label column_0 --no-improve --json"
    penalised, plain = run(command).json, run(command, "--model linear").json
    assert penalised["model"] == "ridge" and plain["train"]["r2"] == pytest.approx(1)
    assert penalised["cross_validation"]["rmse"] < plain["cross_validation"]["rmse"]
    assert "overfits" in plain["verdict"]


def test_the_saved_command_gives_the_same_model(run, houses, capsys):
    houses.rename({"size": "floor's size"}).write_csv("my houses.csv")
    model = steepest.fit(
        "my houses.csv", label="sold", features=["floor's size", "age"], kind={"age": "category"}, missing=-1,
        class_weight={"yes": 2}, improve=False, refit=True, header=True, seed=3,
    )  # fmt: skip
    assert main([*shlex.split(model.to_dict()["command"])[1:], "--out", "again.json"]) == 0
    assert steepest.load("again.json").coefficients == model.coefficients


def test_a_penalty_on_a_polynomial_says_how_to_see_the_overfitting(run):
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 30)
    pl.DataFrame({"x": x, "y": np.sin(2 * x) + random.normal(0, 0.25, 30)}).write_csv("wave.csv")
    assert "degree 15; to see it, pass --alpha 0." in run("fit wave.csv --label y --degree 15").text
    bare = run("fit wave.csv --label y --degree 15 --alpha 0").text
    assert "It overfits" in bare and "to see it" not in bare and "% in cross-validation" not in bare
