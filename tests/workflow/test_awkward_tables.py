"""A table in awkward spellings gives the clean table's model, and a model reads new tables as it read its own."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from reading import saved
from support import shared

import steepest
from steepest import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def plain(table, label="y", **options):
    return steepest.fit(table, label=label, improve=False, **options)


def written(folder, name="table.csv", **columns):
    return saved(folder, pd.DataFrame(columns).to_csv(index=False), name)


def swapped(text):
    return text.translate({ord("."): ",", ord(","): "."})


# From a whole number and a draw between 0 and 1 to a cell. Each is that number times the factor.
NUMBERS = [
    (1, lambda v, draw: f"{v:,}"),
    (0.01, lambda v, draw: f"{v / 100:,.2f}"),
    (1, lambda v, draw: f"{v} bhp" if draw > 0.05 else f"{v}"),
    (0.1, lambda v, draw: f"{v / 10}{'kg' if draw > 0.5 else ' KG'}"),
    (1, lambda v, draw: f"{abs(v):,.2f} {'DR' if v < 0 else 'CR'}"),
    (1, lambda v, draw: f"$ ({-v:,.2f})" if v < 0 else f"$ {v:,.2f}" if v else "$ -"),
    (1000, lambda v, draw: f"{v / 1000:.4f}M" if draw > 0.5 else f"{v}k"),
    (1, lambda v, draw: f"{'-' * (v < 0)}{abs(v) // 60}h {abs(v) % 60}m"),
]
GAPS = ["", ":", "---", "..", "n/a", "#SPILL!", "-999999999", "not recorded"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%Y-%m-%dT00:00:00+05:30"]


@pytest.mark.parametrize("seed", range(40))
def test_any_spelling_gives_the_clean_tables_model(seed, tmp_path):
    random = np.random.default_rng(seed)
    rows, has_commas = int(random.integers(60, 400)), random.random() < 0.3
    clean, awkward = {}, {}
    for name in ("a", "b", "c", "y"):
        factor, spell = NUMBERS[1 if name == "a" else random.integers(len(NUMBERS))]  # one must show the decimal mark
        values = random.integers(-3000, 9000, rows) * (random.random(rows) > 0.05)
        missing, gap = random.random(rows) < random.choice([0, 0.08]), random.choice(GAPS)
        cells = [spell(value, random.random()) for value in values.tolist()]
        clean[name] = np.where(missing, np.nan, factor * values)
        awkward[name] = np.where(missing, gap, list(map(swapped, cells)) if has_commas else cells)
    days = pd.Series(np.datetime64("1950-01-01") + random.integers(0, 20_000, rows)).where(random.random(rows) > 0.05)
    clean["born"], awkward["born"] = days, days.dt.strftime(DATES[random.integers(len(DATES))]).fillna("9999-12-31")
    clean["code"] = awkward["code"] = random.choice(["007", "012", "120"], rows)
    text = pd.DataFrame(awkward).to_csv(index=False, sep=",;\t"[random.integers(3)])
    path = saved(tmp_path, ("A title\n\n" * (seed % 3 == 0) + text).encode(random.choice(["utf-8", "utf-16"])))
    wanted, found = plain(pd.DataFrame(clean).astype({"code": "category"})), plain(path)
    assert found.to_dict()["rows"] == wanted.to_dict()["rows"]
    assert found.coefficients == pytest.approx(wanted.coefficients, rel=1e-6)
    assert_allclose(found.predict(path), wanted.predict(pd.DataFrame(clean)), rtol=1e-6)


def test_another_unit_or_a_limit_gets_a_slope_and_a_level_of_its_own(tmp_path):
    values = np.random.default_rng(0).integers(50, 300, 400)
    in_kw, is_low = np.arange(400) % 4 == 0, (values < 80) & (np.arange(400) % 4 > 0)
    cells = np.select([in_kw, is_low], [[f"{v} kW" for v in values], "<80 bhp"], [f"{v} bhp" for v in values])
    plain(written(tmp_path, power=cells, y=np.select([in_kw, is_low], [1.341 * values, 40], values))).save(
        path := tmp_path / "model.json"
    )
    model, new = steepest.load(path), ["100 bhp", "100", "100 kW", "<80 bhp"]
    assert_allclose(model.predict({"power": new}), [100, 100, 134.1, 40])
    assert_allclose([model.predict({"power": cell})[0] for cell in (*new, 100)], [100, 100, 134.1, 40, 100])
    with pytest.raises(InputError, match="column 'power': '100 ps' is not a number"):
        model.predict({"power": "100 ps"})


def test_a_unit_too_rare_to_learn_is_named():
    with pytest.warns(UserWarning, match="too few numbers in 'gb'"):
        model = plain({"x": [f"{v} MB" for v in range(100, 200)] + ["150 GB"], "y": [*range(100, 200), 150]})
    with pytest.warns(UserWarning, match="seldom or never"):
        model.predict({"x": "150 GB"})


@pytest.mark.parametrize(
    ("spell", "new", "wanted"),
    [
        (lambda v: f"{v // 60}h {v % 60}m", ["2h", "45m", "1 day"], [120, 45, 1440]),
        (lambda v: f"{v // 12}'{v % 12}\"", ["6'", "70 in"], [72, 70]),
        (lambda v: f"${v}.0M", ["$500k", "$1.2B", "7"], [0.5, 1200, 7]),
    ],
)
def test_a_new_cell_may_have_any_unit_of_its_family(spell, new, wanted):
    model = plain({"x": list(map(spell, range(61, 200))), "y": range(61, 200)})
    assert_allclose(model.predict({"x": new}), wanted)


@pytest.mark.parametrize(("spelling", "size"), [("{:02}:30", 3600), ("0:{:02}:30", 60)])
def test_a_label_of_clocks_is_in_seconds(spelling, size):
    model = plain({"x": range(24), "y": list(map(spelling.format, range(24)))})
    assert model.predict({"x": 2})[0] == pytest.approx(2.5 * size)


def test_a_named_zone_is_its_offset():
    hours = pd.date_range("2024-01-01", periods=200, freq="h")
    model = plain({"t": list(hours.strftime("%Y-%m-%d %H:%M:%S UTC")), "y": range(200)})
    same = ["2024-01-02 17:00:00 UTC", "2024-01-02 12:00:00 EST", "2024-01-02 18:00 CET"]
    assert_allclose(model.predict({"t": same}), 41)


def test_labelled_numbers_mean_in_a_new_file_what_they_meant_in_training(tmp_path):
    labels = {
        "mood": {1: "Not at all", 7: "Very much", 9: "Refused"},
        "pay": {0: "None", 1000: "Top"},
        "sex": {1: "M", 2: "F"},
    }

    def survey(mood, pay, sex, **more):
        frame = pd.DataFrame({"mood": mood, "pay": pay, "sex": sex, **more}, dtype=float)
        pyreadstat.write_sav(frame, tmp_path / "survey.sav", variable_value_labels=labels)
        return tmp_path / "survey.sav"

    random = np.random.default_rng(0)
    mood, pay, sex = (random.choice(own, 300) for own in ([*range(1, 8), 9], [0, 20, 35, 50, 1000], [1, 2]))
    model = plain(survey(mood, pay, sex, y=10 * np.where(mood == 9, 4, mood) + pay + sex))
    for row, wanted in (((7, 0, 1), 71), ((1, 1000, 2), 1012), ((9, 20, 2), 62)):
        assert model.predict(survey(*np.transpose([row])))[0] == pytest.approx(wanted)


def test_a_label_keeps_its_flagged_numbers_and_refuses_two_units():
    x = np.arange(100.0)
    model = plain({"x": x, "y": [f"{2 * v}{'*' * (v % 3 == 0)}" for v in x.tolist()]})
    assert model.predict({"x": 500})[0] == pytest.approx(1000)
    with pytest.raises(InputError, match="'y' has numbers in different units"):
        plain({"x": x, "y": [f"{v} {'kg' if v % 2 else 'lbs'}" for v in x]})


def test_a_sentinel_is_no_label_and_is_listed():
    x = np.random.default_rng(0).normal(15, 5, 400).round(1)
    gaps = np.arange(400) % 25 == 0
    with pytest.warns(UserWarning, match="columns 'z', 'y' holds '-999'"):
        model = plain({"x": x, "z": np.where(gaps[::-1], -999, x[::-1]), "y": np.where(gaps, -999, 2 * x)})
    assert model.predict({"x": 15, "z": -999})[0] == pytest.approx(30)
    assert "'-999' read as missing" in model.to_dict()["columns"]["z"]["done"]
    assert model.predict({"x": [-9999, None, 999], "z": [1, 1, 1]}) == pytest.approx([30, 30, 1998], rel=0.05)


def test_long_identifiers_stay_apart_as_classes(tmp_path):
    stores = 1234567890123456700 + np.arange(400) % 8
    for table in (written(tmp_path, store=stores, x=stores % 100), pd.DataFrame({"store": stores, "x": stores % 100})):
        model = plain(table, "store", task="classification", alpha=1e-3)
        assert model.predict(table).tolist() == stores.tolist()


def test_each_ticked_box_has_its_own_effect():
    ticks = np.random.default_rng(0).random((400, 5)) < 0.4
    ticks = ticks[ticks.any(axis=1) & ~ticks.all(axis=1)]
    cells = [",".join(map(str, np.flatnonzero(row) + 1)) for row in ticks]
    model = plain({"boxes": cells, "y": ticks @ [1.0, 2, 4, 8, 16]})
    assert_allclose(model.predict({"boxes": ["1,2,3,4,5", "2,4", "3"]}), [31, 10, 4])


@pytest.mark.parametrize("trained_on", ["frame", "text"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "UTC", "+05:30"])
def test_an_instant_predicts_the_same_in_any_zone(trained_on, zone, tmp_path):
    times = pd.date_range("2024-03-20", periods=600, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"t": times, "y": 10 * np.sin(times.hour / 24 * 2 * np.pi)})
    model, moved = (
        plain(table if trained_on == "frame" else written(tmp_path, **table)),
        table.assign(t=times.tz_convert(zone)),
    )
    moved.to_parquet(tmp_path / "moved.parquet")
    for new in (moved, pa.table(moved), tmp_path / "moved.parquet", written(tmp_path, **moved)):
        assert_allclose(model.predict(new), table["y"], atol=1e-6)


def test_a_new_row_has_the_training_tables_century():
    born = [dt.date(1940, 1, 1) + dt.timedelta(days) for days in range(0, 20_000, 97)]
    model = plain({"born": [f"{day:%d/%m/%y}" for day in born], "y": [(day - born[0]).days / 365.25 for day in born]})
    assert model.predict({"born": "01/01/50"})[0] == pytest.approx(10, abs=0.01)


def test_a_model_reads_its_own_training_file(tmp_path):
    values = list(range(1, 61))
    path = written(tmp_path, km=["0,000", "1,66,000", *(f"{v},000" for v in values)], y=[0, 166, *values])
    assert_allclose(plain(path, decimal="point").predict(path), [0, 166, *values], atol=1e-9)


@pytest.mark.parametrize("new", ["x;z\n1.250;1\n", "x\n1.250\n", "x\tz\n1.250\t1\n"])
@pytest.mark.parametrize(("mark", "wanted"), [(",", 1250), (".", 1.25)])
def test_the_training_tables_decimal_mark_settles_a_new_ones(new, mark, wanted, tmp_path):
    model = plain(saved(tmp_path, "x;y\n" + "".join(f"{v}{mark}5;{v}{mark}5\n" for v in range(30))))
    assert model.predict(saved(tmp_path, new))[0] == pytest.approx(wanted)


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r"])
def test_the_training_tables_encoding_settles_a_new_ones(encoding, tmp_path):
    towns = ["Москва", "Уфа", "Омск", "Казань"]
    text = "town,y\n" + "".join(f"{towns[row % 4]},{100 * (row % 4)}\n" for row in range(80))
    model = plain(saved(tmp_path, text.encode(encoding)), encoding=encoding if encoding == "koi8-r" else None)
    for own in (encoding, "utf-8", "utf-16"):
        assert model.predict(saved(tmp_path, "town,x\nУфа,0\n".encode(own)))[0] == pytest.approx(100)


def test_the_air_quality_file_needs_no_option_for_its_code():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found, told = (plain(shared("messy/AirQualityUCI.csv"), "CO(GT)", missing=own) for own in ((), ["-200"]))
    assert found.coefficients == pytest.approx(told.coefficients)
