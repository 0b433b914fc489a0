import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading import Shipped, all_rows, cleaned, matrix_of, prepared, saved, small_pieces
from support import shared

import steepest
from steepest.errors import InputError
from steepest.modelfile import file
from steepest.tables.reading import ReadOptions
from steepest.workflow.cleaning import Cleaning

random = np.random.default_rng(0)
NOISE = random.normal(size=(3, 200))


def learned(columns, reading=None, **options):
    rows = len(next(iter(columns.values())))
    table = pl.DataFrame({"y": np.resize(NOISE[0], rows)} | columns)
    return prepared(table, reading, **{"label": "y", "test_size": 0} | options)


def features(found):
    return dict(zip(found.cleaning.feature_names, matrix_of(found.train)[0].T.tolist(), strict=True))


def kinds(found):
    return {column.name: column.kind for column in found.cleaning.columns}


def test_gaps_are_filled_and_flagged():
    found = learned({"x": [1.0, None, 5, float("inf")], "ticked": [1, None, 1, None], "same": [2] * 4})
    assert features(found) == {"x": [1, 3, 5, 3], "x (missing)": [0, 1, 0, 1], "ticked (missing)": [0, 1, 0, 1]}
    assert found.cleaning.columns[1] == ("x", "number", 2, "gaps filled with 3 and flagged")
    assert found.cleaning.dense[0] == ("x", "x", "number", 1, 5, 3)


def test_levels_are_folded_and_rare_ones_pooled():
    cells = ["WD", "wd ", "WD", "NA", "NA", "None", "None", "020", "20", None, "?", "once", "twice"]
    found = learned({"x": cells})
    block = next(iter(found.train))
    levels = found.cleaning.categories[0].levels
    assert [levels[code] for code in block.codes[0]] == [
        *["WD"] * 3, "NA", "NA", "None", "None", "020", "020", "(missing)", "(missing)", "(other)", "(other)",
    ]  # fmt: skip
    assert found.cleaning.columns[1].missing == 2


def test_a_category_that_first_appears_late_is_a_level(tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    path = saved(tmp_path, "x,y\n" + "".join(f"{'new' if row > 900 else 'ab'[row % 2]},{row}\n" for row in range(950)))
    assert prepared(path, label="y").cleaning.feature_names == ["x=a", "x=b", "x=new"]


def test_dates_give_a_trend_and_calendar_terms():
    moments = [dt.datetime(2023, 12, 30) + dt.timedelta(hours=31 * step) for step in range(300)]
    found = features(learned({"at": moments, "clock": [moment.time() for moment in moments]}))
    np.testing.assert_allclose(found["at (days since 2023-12-30)"], np.arange(300) * 31 / 24)
    assert found["at month=Feb"] == [moment.month == 2 for moment in moments]
    assert found["at weekday=Sun"] == [moment.weekday() == 6 for moment in moments]
    assert found["at hour=07"] == found["clock hour=07"] == [moment.hour == 7 for moment in moments]
    assert found["clock (hours)"] == [moment.hour for moment in moments]


def test_text_gives_words():
    texts = [f"Win {row} a PRIZE, prize! Call 0800{row:04}" if row % 2 else f"see you at {row}" for row in range(30)]
    found = features(learned({"a": texts, "b": texts[::-1]}))
    assert found["a: prize"] == found["a: (8 digits)"] == found["b: see"] == [row % 2 for row in range(30)]
    assert "a: 7" not in found


def test_only_a_name_makes_a_unique_number_an_identifier():
    names = ["year", "dose", "paid", "Number of staff", "id", "PassengerId", "order_no", "Unnamed: 0", "userid"]
    columns = dict.fromkeys(names, range(1900, 2000)) | {"shop_id": [1, 2] * 50, "code": [f"A-{n}" for n in range(100)]}
    used = [name for name, kind in kinds(learned(columns)).items() if kind != "ignored"]
    assert used == ["y", "year", "dose", "paid", "Number of staff", "shop_id"]
    assert kinds(learned({"tweet_id": range(2**62, 2**62 + 2000, 10), "x": NOISE[1]}))["tweet_id"] == "ignored"
    assert learned(columns, features=["ID"]).cleaning.feature_names == ["id"]


def test_a_no_beside_a_yes_is_no_identifier():
    found = kinds(learned(dict.fromkeys(["votes_yes", "Votes_No", "order_no"], range(1900, 2000))))
    assert (found["Votes_No"], found["order_no"]) == ("number", "ignored")


def test_options_choose_columns_and_kinds():
    columns = {"a": [1, 2, 1, 2], "b": [2020, 2021, 2022, 2020], "c": [5, 6, 7, 9], "d": ["1", "x", "3", "4"]}
    reading = ReadOptions(kind={"A": "category", "b": "date", "d": "number"}, bad_cells="missing")
    found = learned(columns, reading, ignore=["c"])
    assert found.cleaning.feature_names == ["b (days since 2020-01-01)", "d", "d (missing)", "a=1", "a=2"]
    assert learned(columns, features=["c, A"]).cleaning.feature_names == ["a", "c"]
    with pytest.raises(InputError, match="row 2, column 'd': 'x' is not a number"):
        learned(columns, ReadOptions(kind={"d": "number"}))


def test_a_frame_s_own_categories_stay_categories():
    table = pd.DataFrame({"x": pd.Categorical([1, 2, 1, 2]), "y": pd.Categorical([3, 1, 2, 3])})
    cleaning = prepared(table, label="y", test_size=0).cleaning
    assert (cleaning.feature_names, cleaning.label.values.tolist()) == (["x=1", "x=2"], [1, 2, 3])
    days = [dt.date(2024, 1, 1), dt.date(2024, 1, 2)] * 2
    found = learned({"x": days}, ReadOptions(kind={"x": "category"}))
    assert found.cleaning.feature_names == ["x=2024-01-01", "x=2024-01-02"]


def test_held_out_rows_teach_nothing():
    def table(spoil):
        return pl.DataFrame(
            {
                "x": np.where(spoil, 1e6, NOISE[1]),
                "level": np.where(spoil, "spoilt", np.where(NOISE[2] > 0, "a", "b")),
                "note": [f"{'spoilt' if bad else 'fine'} words {row} w{row % 9}" for row, bad in enumerate(spoil)],
                "y": np.where(spoil, -5.0, NOISE[0]),
            }
        )

    before = prepared(table(np.zeros(200, bool)), label="y")
    after = prepared(table(np.isin(NOISE[0], matrix_of(before.test)[1])), label="y")
    assert (matrix_of(after.test)[1] == -5).all()
    assert after.cleaning == before.cleaning
    np.testing.assert_array_equal(matrix_of(after.train)[0], matrix_of(before.train)[0])


@pytest.mark.parametrize(
    "options", [{"label": "y"}, {"label": "level"}, {"label": "y", "split_by": "day"}, {"group": "level"}]
)
def test_uneven_and_empty_parts_on_other_machines_change_nothing(options):
    table = pl.DataFrame(
        {
            "id": range(200),
            "x": [None, *NOISE[1, 1:].tolist()],
            "level": ["a", "b"] * 95 + ["c"] * 10,
            "day": [f"2024-01-{row % 28 + 1:02}" for row in range(200)],
            "note": [f"note {row} w{row % 9}" for row in range(200)],
            "y": NOISE[0],
        }
    )
    parts = Shipped(list(enumerate([table[:0], table[:1], table[1:190], table[:0], table[190:]])))
    found, wanted = prepared(parts, **options), prepared(table, **options)
    assert (found.rows, found.cleaning.feature_names) == (wanted.rows, wanted.cleaning.feature_names)
    np.testing.assert_allclose(matrix_of(found.train)[0], matrix_of(wanted.train)[0], rtol=1e-13)
    np.testing.assert_array_equal(matrix_of(all_rows(cleaned(found.cleaning, parts)))[0], matrix_of(all_rows(found))[0])


def test_clean_numbers_are_not_copied():
    block = next(iter(learned({"x": NOISE[1]}, test_size=0.2).train))
    assert np.shares_memory(block.dense[0], NOISE[1])


def test_giveaways_are_pointed_out():
    sign = np.where(NOISE[0] > 0, "up", "down")
    columns = {"fair": NOISE[0] + NOISE[1], "leak": 3 * NOISE[0] + NOISE[2] / 10, "noise": NOISE[2]}
    assert learned(columns).leaking_columns == ("leak",)
    columns = {
        "fair": columns["fair"],
        "leak": np.exp(NOISE[0]),
        "copy": sign,
        "gap": np.where(NOISE[0] > 0, NOISE[1], np.nan),
    }
    found = learned(columns | {"y": sign})
    assert set(found.leaking_columns) == {"leak", "copy", "gap"}
    assert "'leak', 'gap', 'copy' all but gives the label away" in found.warnings[0]


def test_a_wide_libsvm_file_stays_sparse(tmp_path):
    found = prepared(saved(tmp_path, "1 3:0.5 900000:2\n-1 3:1\n1 7:4\n"), label="1", test_size=0)
    assert features(found) == {"4": [0.5, 1, 0], "8": [0, 0, 4], "900001": [2, 0, 0]}
    new = cleaned(found.cleaning, saved(tmp_path, "0 2:9 7:1\n", "new"))
    assert matrix_of(all_rows(new))[0].tolist() == [[0, 1, 0]]


def test_no_label():
    found = prepared(pl.DataFrame({"x": [1, 2, 3]}), test_size=0)
    assert (found.rows.train, next(iter(found.train)).labels, found.cleaning.label) == (3, None, None)


def test_a_saved_cleaning_is_checked(tmp_path):
    cleaning = learned({"x": [1, 2, None, 4], "level": list("abab"), "y": list("pqpq")}).cleaning
    file.save(path := tmp_path / "cleaning.json", "cleaning", cleaning)
    saved = path.read_bytes()
    assert file.decode(file.read(path)[1], Cleaning) == cleaning
    for old, new in [
        (b'"high":4.0', b'"high":0'),
        (b'["a","b"]', b'["a"]'),
        (b'["p","q"]', b'["p"]'),
        (b'"level"', b'"x"'),
    ]:
        path.write_bytes(saved.replace(old, new, 1))
        with pytest.raises(InputError, match="damaged"), file.checking(path):
            file.decode(file.read(path)[1], Cleaning)


@pytest.mark.parametrize(
    ("name", "label", "rows", "columns", "some"),
    [
        ("classic/iris.data", "5", 150, 5, {"1": "number", "5": "category"}),
        ("classic/wdbc.data", "2", 569, 32, {"1": "ignored", "3": "number"}),
        ("classic/auto-mpg.data", "1", 398, 9, {"4": "number", "5": "number", "9": "text"}),
        ("classic/winequality-red.csv", "quality", 1599, 12, {"fixed acidity": "number"}),
        ("classic/housing.csv", "median_house_value", 20640, 10, {"ocean_proximity": "category"}),
        ("classic/AmesHousing.csv", "saleprice", 2930, 82,
         {"Order": "ignored", "PID": "ignored", "Alley": "category"}),
        ("classic/SMSSpamCollection", "1", 5574, 2, {"2": "text"}),
        ("classic/Advertising.csv", "Sales", 200, 5, {"(column 1)": "ignored"}),
        ("classic/heart_scale", "1", 270, 14, {"14": "number"}),
        ("messy/AirQualityUCI.csv", "CO(GT)", 9357, 15, {"Date": "date", "Time": "date", "AH": "number"}),
        ("messy/bank.csv", "y", 4521, 17, {"month": "category", "pdays": "number"}),
        ("messy/WA_Fn-UseC_-Telco-Customer-Churn.csv", "Churn", 7043, 21, {"TotalCharges": "number"}),
        ("messy/SeoulBikeData.csv", "Rented Bike Count", 8760, 14,
         {"Temperature(°C)": "number", "Date": "date"}),
        ("messy/adult.data", "15", 32561, 15, {"1": "number", "2": "category"}),
        ("messy/API_SP.DYN.LE00.IN_DS2_en_csv_v2.csv", "2014", 264, 61,
         {"1960": "number", "2016": "ignored"}),
        ("messy/ENB2012_data.xlsx", "Y1", 768, 10, {"X1": "number"}),
        ("messy/world-data-2023.csv", "Life expectancy", 195, 35,
         {"GDP": "number", "Density (P/Km2)": "number"}),
        ("messy/train.csv", "Survived", 891, 12, {"PassengerId": "ignored", "Name": "text", "Age": "number"}),
    ],
)  # fmt: skip
def test_real_tables(name, label, rows, columns, some):
    found = prepared(shared(name), label=label)
    assert found.rows.read == rows == found.train.shape.rows + found.test.shape.rows + found.rows.unlabelled
    assert len(found.cleaning.columns) == columns
    assert some.items() <= kinds(found).items()
    again = cleaned(found.cleaning, shared(name), labelled=True)
    for block, wanted in zip(again.labelled, found.labelled, strict=True):
        np.testing.assert_array_equal(
            [*block.dense, *block.codes, block.labels], [*wanted.dense, *wanted.codes, wanted.labels]
        )


def test_under_many_classes_rare_words_share_terms_and_still_tell_the_class(monkeypatch, tmp_path):
    monkeypatch.setattr("steepest.workflow.cleaning.learn._WORD_WEIGHTS", 6000)
    rng = np.random.default_rng(0)
    words, labels = ["".join(rng.choice(list("bcdfghklm"), 9)) for _ in range(600)], rng.integers(0, 20, 1500)
    texts = [" ".join(words[30 * own + k] for k in rng.integers(0, 30, 6)) + " often" * (own % 2) for own in labels]
    table = pl.DataFrame({"text": texts, "label": [f"c{own}" for own in labels]})
    model = steepest.fit(table, label="label", improve=False)
    (rule,) = model.fitted.cleaning.used
    assert (rule.words, rule.pools, len(rule.rare)) == (("often",), 299, 600)
    assert model.fitted.linear.weights.shape == (20, 301) and model.to_dict()["test"]["accuracy"] > 0.95
    model.save(tmp_path / "model.json")
    assert np.array_equal(steepest.load(tmp_path / "model.json").predict_proba(table), model.predict_proba(table))
