from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from support import shared


def numbers(ran, prefix):
    return np.array([[float(cell) for name, cell in row.items() if name.startswith(prefix)] for row in ran.rows])


def test_columns_match_by_name_and_every_row_comes_out_in_order(run, houses):
    found = run("fit houses.csv --label price --features size,age --no-improve --out m.json --json").json
    Path("new.csv").write_text("note;AGE;Size\n=1+1;10;100,5\n007;20;50\n")
    rows = run("predict m.json new.csv --keep note").rows
    assert [row["note"] for row in rows] == ["'=1+1", "007"]
    expected = found["intercept"] + np.array([[100.5, 10], [50, 20]]) @ list(found["coefficients"].values())
    assert [float(row["prediction"]) for row in rows] == pytest.approx(expected)
    assert run("predict m.json new.csv --keep note --out p.csv").out == ""
    assert Path("p.csv").read_text() == run("predict m.json new.csv --keep note").out


def test_a_threshold_moves_the_line_between_classes(run, houses):
    run("fit houses.csv --label sold --out m.json")
    for option, threshold in (("", 0.5), (" --threshold 0.9", 0.9)):
        found = run("predict m.json houses.csv" + option)
        assert list(found.rows[0]) == ["prediction", "probability_no", "probability_yes"]
        chances = numbers(found, "probability")
        assert chances.sum(axis=1) == pytest.approx(1)
        assert [row["prediction"] == "yes" for row in found.rows] == (chances[:, 1] >= threshold).tolist()


@pytest.mark.parametrize("options", ["price", "price --degree 3", "age --model poisson", "skewed --ignore price"])
def test_shares_add_up_to_the_prediction(run, houses, options):
    houses.with_columns(skewed=(pl.col("price") / 100).exp()).write_csv("houses.csv")
    run("fit houses.csv --out m.json --label", options)
    found = run("predict m.json houses.csv --explain")
    total = numbers(found, ("base", "share_")).sum(axis=1)
    assert total == pytest.approx(numbers(found, "prediction")[:, 0], rel=1e-8, abs=1e-8)


def test_a_share_is_the_weight_times_the_distance_from_the_mean(run, houses):
    fit = "fit houses.csv --label sold --features size,age --no-improve --test-size 0 --out m.json --json"
    weight = run(fit).json["coefficients"]["age"]
    found = run("predict m.json houses.csv --explain")
    assert numbers(found, "share_age")[:, 0] == pytest.approx(weight * (houses["age"] - houses["age"].mean()))
    no, yes = numbers(found, "probability").T
    assert numbers(found, ("base", "share_")).sum(axis=1) == pytest.approx(np.log(yes / no))


def test_shares_of_many_classes_explain_the_predicted_one(run, houses):
    run("fit houses.csv --label town --out m.json")
    found = run("predict m.json houses.csv --explain")
    logs = np.log(numbers(found, "probability"))
    assert numbers(found, ("base", "share_")).sum(axis=1) == pytest.approx(logs.max(axis=1) - logs.mean(axis=1))


def test_small_least_squares_gives_the_textbook_errors_and_intervals(run, houses):
    houses[:40].write_csv("few.csv")
    run("fit few.csv --label price --features size,age --no-improve --test-size 0 --out m.json")
    peer = sm.OLS(houses["price"][:40].to_numpy(), sm.add_constant(houses["size", "age"][:40].to_numpy())).fit()
    summary = run("show m.json --json").json["summary"]
    assert [term["std_error"] for term in summary.values()] == pytest.approx(peer.bse)
    assert "p-value" in run("show m.json").text
    for option, outside in (("--interval", 0.05), ("--interval 80%", 0.2)):
        found = numbers(run("predict m.json", option, "few.csv"), ("lower", "upper"))
        assert found == pytest.approx(peer.get_prediction().conf_int(obs=True, alpha=outside))


@pytest.mark.parametrize(("options", "why"), [("--alpha 1 --no-improve", "penalty"), ("--seed 0", "improve step")])
def test_no_p_values_where_they_would_mislead(run, houses, options, why):
    houses.with_columns(price=pl.col("price") + (pl.col("age") - 40) ** 2).write_csv("curved.csv")
    run("fit curved.csv --label price --out m.json", options)
    assert run("show m.json --json").json["summary"] is None
    assert why in run("show m.json").text.split("No standard errors or p-values")[1]


@pytest.mark.parametrize("label", ["price", "sold"])
def test_levels_have_p_values_against_the_commonest(run, houses, label):
    houses = houses.with_columns(roof=np.where(houses["id"] % 3, "tile", "slate"))
    houses.write_csv("houses.csv")
    run(f"fit houses.csv --label {label} --features age,town,roof", "--no-improve --alpha 0 --test-size 0 --out m.json")
    commonest = houses["town"].mode()[0]
    others = sorted({"north", "south", "west"} - {commonest})
    design = np.column_stack(
        [np.ones(300), houses["age"], *(houses["town"] == town for town in others), houses["roof"] == "slate"]
    )
    peer = (
        sm.OLS(houses["price"].to_numpy(), design)
        if label == "price"
        else sm.GLM((houses["sold"] == "yes").to_numpy(), design, sm.families.Binomial())
    )
    found = run("show m.json --json").json
    assert found["collinear"] == [] and f"town={others[0]} (against {commonest})" in found["summary"]
    assert [term["estimate"] for term in found["summary"].values()] == pytest.approx(peer.fit().params, rel=1e-4)
    assert [term["std_error"] for term in found["summary"].values()] == pytest.approx(peer.fit().bse, rel=1e-4)


@pytest.mark.parametrize("label", ["price", "sold"])
def test_collinear_terms_are_named_and_get_no_p_value(run, houses, label):
    houses.with_columns(feet=pl.col("size") * 10).write_csv("twice.csv")
    run(f"fit twice.csv --label {label} --features size,feet,age,town --no-improve --alpha 0 --out m.json")
    found = run("show m.json --json").json
    assert found["collinear"] == [["size", "feet"]]
    assert [name for name, term in found["summary"].items() if term["p_value"] is None] == ["size", "feet"]
    assert "Collinear: 'size', 'feet'" in run("show m.json").text


def test_levels_that_repeat_one_another_get_no_p_value(run):
    path = shared("messy/WA_Fn-UseC_-Telco-Customer-Churn.csv")
    run("fit", path, "--label Churn --ignore TotalCharges --alpha 0 --no-improve --out m.json")
    summary = run("show m.json --json").json["summary"]
    assert {term["p_value"] for name, term in summary.items() if "=No internet service" in name} == {None}
    assert summary["tenure"]["p_value"] < 1e-4


def test_what_training_never_saw_is_counted(run, houses):
    run("fit houses.csv --label price --features size,town --out m.json")
    Path("new.csv").write_text("size,town\n9999,east\nbig,north\n")
    assert "line 3" in run("predict m.json new.csv", status=2).err
    found = run("predict m.json new.csv --bad-cells missing")
    assert len(found.rows) == 2 and "outside the training range" in found.err and "'town'" in found.err


def test_an_update_of_least_squares_is_one_fit_to_all_rows(run, houses):
    houses[:100].write_csv("old.csv")
    houses[100:].write_csv("new.csv")
    options = "--label price --ignore sold --no-improve --test-size 0 --json --out m.json"
    whole = run("fit houses.csv", options).json
    run("fit old.csv", options)
    before = run("test m.json new.csv --json").json["test"]
    updated = run("update m.json new.csv --out n.json --json").json
    assert updated["exact"] and updated["test"] == before
    assert updated["coefficients"] == pytest.approx(whole["coefficients"], rel=1e-10)
    assert numbers(run("predict n.json old.csv --explain"), "share_size").mean() == pytest.approx(0, abs=1e-9)


def test_an_update_says_when_it_takes_online_steps_and_refuses_new_classes(run, houses):
    run("fit houses.csv --label sold --out m.json")
    assert "close to those of one fit" in run("update m.json houses.csv --out n.json").text
    run("fit houses.csv --label sold --model perceptron --out p.json")
    assert "online steps" in run("update p.json houses.csv --out n.json").text
    houses.with_columns(sold=pl.col("sold").replace("no", "maybe")).write_csv("new.csv")
    saved = Path("m.json").read_bytes()
    assert "does not know" in run("update m.json new.csv --out m.json", status=2).err
    assert Path("m.json").read_bytes() == saved
    assert "left out of the scores" in run("test m.json new.csv").err
