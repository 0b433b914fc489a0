"""What people hand to `steepest.fit` from Python, and the types that they get back."""

import numpy as np
import pandas as pd
import pytest

import steepest


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size, town = random.uniform(1, 9, 400), random.choice(["east", "north", "south"], 400, p=[0.2, 0.5, 0.3])
    price = 3 * size + 4 * (town == "north") + size * random.normal(size=400)
    return pd.DataFrame({"size": size, "town": town, "price": price})


@pytest.mark.parametrize("values", [(0, 1), (0.0, 1.0), (-1, 1), (0.5, 2.5), (False, True), ("no", "yes")])
@pytest.mark.parametrize("positive", [0, 1])
def test_predicted_classes_compare_equal_to_the_labels(table, values, positive):
    table["price"] = np.array(values)[1 * (table["price"] > 15)]
    model = steepest.fit(table, label="price", positive=values[positive], improve=False, test_size=0)
    assert np.mean(model.predict(table) == table["price"]) == model.test(table)["accuracy"] > 0.7


@pytest.mark.parametrize("option", [{"self_train": True}, {"model": "logistic"}, {"task": "classification"}])
def test_a_quantity_is_never_taken_for_classes(table, option):
    with pytest.raises(steepest.InputError, match="fractions, so it is a quantity"):
        steepest.fit(table.round(1).assign(price=table["size"].round(1)), label="price", **option)


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"model": "logistic", "alpha": 0}], ids=str)
def test_robust_errors_are_the_sandwich(table, options):
    if is_logistic := "model" in options:
        table["price"] = 1 * (table["price"] > 15)
    model = steepest.fit(table, label="price", improve=False, test_size=0, **options)
    found = model.summary(table, robust=True)
    powers = [table["size"] ** power for power in range(options.get("degree", 1) + 1)]
    X = np.column_stack([*powers, table["town"] == "east", table["town"] == "south"])
    fitted = model.predict_proba(table)[:, 1] if is_logistic else model.predict(table)
    bread = np.linalg.inv(X.T * (fitted * (1 - fitted) if is_logistic else 1) @ X)
    covariance = bread @ (X.T * (table["price"].to_numpy() - fitted) ** 2 @ X) @ bread
    covariance *= 1 if is_logistic else len(X) / (len(X) - X.shape[1])
    np.testing.assert_allclose(found.std_error, np.sqrt(covariance.diagonal()), rtol=1e-4)


def test_robust_errors_refuse_other_rows(table):
    model = steepest.fit(table, label="price", improve=False)
    with pytest.raises(steepest.InputError, match="just the 320 training rows"):
        model.summary(table, robust=True)
    with pytest.raises(steepest.InputError, match="keeps its rows"):
        model.summary(robust=True)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_every_layout_of_json_that_pandas_writes(table, tmp_path, orient, indent):
    table = table.round(6)
    table.to_json(path := tmp_path / "table.json", orient=orient, indent=indent)
    expected = steepest.fit(table, label="price", improve=False).coefficients
    assert steepest.fit(path, label="price", improve=False).coefficients == pytest.approx(expected)


def test_one_row_as_a_series_or_a_json_object(table, tmp_path):
    model = steepest.fit(table, label="price", improve=False)
    table.iloc[3].to_json(path := tmp_path / "row.json", double_precision=15)
    for row in (table.iloc[3], path):
        assert model.predict(row) == pytest.approx(model.predict(table)[3:4])


def test_options_of_the_wrong_type_are_named(table):
    with pytest.raises(steepest.InputError, match="^label takes one name"):
        steepest.fit(table.drop(columns="price"), label=table["price"])
    with pytest.raises(steepest.InputError, match="^test_size must be"):
        steepest.fit(table, label="price", test_size="0.2")


def test_testing_on_the_training_file_warns(table, tmp_path):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    with pytest.warns(UserWarning, match="was trained on too"):
        steepest.fit(path, label="price", improve=False, test=path)


def test_several_giveaways_share_one_warning(table):
    table = table.assign(near=table["price"] + table["size"] / 4, double=2 * table["price"])
    with pytest.warns(UserWarning, match="columns 'double', 'near' all but gives") as caught:
        steepest.fit(table, label="price", improve=False)
    assert len(caught) == 1


@pytest.mark.parametrize("by_table", [False, True])
def test_a_class_that_only_held_out_rows_have_changes_no_weight(table, by_table):
    def fit(rows):
        if by_table:
            return steepest.fit(rows[:320], label="price", test=rows[320:])
        return steepest.fit(rows.assign(day=range(400)), label="price", split_by="day")

    table["price"] = np.where(table["price"] > 15, "high", "low")
    expected = fit(table).coefficients
    table.loc[390:, "price"] = "absurd"
    with pytest.warns(UserWarning, match="10 of the .* left out of the scores"):
        model = fit(table)
    assert model.coefficients == expected
    assert model.to_dict()["rows"]["set_aside"] == {"another class": 10}
