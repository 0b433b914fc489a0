"""Numbers with something attached, gaps in disguise, codes and times, as each column's cells are read."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from reading import columns_of, saved, small_pieces

from steepest.errors import InputError
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions

VALUES = np.random.default_rng(0).integers(100, 1000, 120).tolist()


def read(cells, **options):
    return read_table({"x": cells}, ReadOptions(**options))


def numbers(cells, **options):
    return columns_of(read(cells, **options))["x"]


# For a number and its row: the cell, and what it stands for.
SPELLINGS = {
    "a unit that one cell lacks": lambda v, row: (f"{v} bhp", v) if row else ("0", 0),
    "a unit with no number": lambda v, row: (f"{v} bhp", v) if row else (" bhp", None),
    "another unit": lambda v, row: (f"{v} {'kmpl' if row % 9 else 'km/kg'}", v),
    "flags": lambda v, row: (f"{v}{['', '*', '#', ' p', ' bp'][row % 5]}", v),
    "limits": lambda v, row: (f"{['', '<', '> ', 'under '][row % 4]}{v / 10}", v / 10),
    "at least": lambda v, row: (f"{v},000+", 1000 * v),
    "debits": lambda v, row: (f"{v}.50 DR", -v - 0.5) if row % 2 else (f"{v}.50 Cr", v + 0.5),
    "the accounting dash": lambda v, row: (f" $ {v}.00 ", v) if row % 4 else (" $ -   ", 0),
    "magnitudes": lambda v, row: [(f"€{v}K", 1e3 * v), (f"€{v / 100}M", 1e4 * v), ("€0", 0)][row % 3],
    "lakhs": lambda v, row: (f"{v / 100} Lakh", 1e3 * v) if row % 5 else (f"{v / 100} Cr", 1e5 * v),
    "metres": lambda v, row: (f"{v}m" if row else f"{v}", v),
    "hours and minutes": lambda v, row: (f"{v // 60}h {v % 60}m", v) if row % 3 else (f"{v // 60}h", v // 60 * 60),
    "a short duration": lambda v, row: (f"{v // 60}h{v % 60:02}", v),
    "an ISO duration": lambda v, row: (f"PT{v // 60}H{v % 60}M", v),
    "a clock past a day": lambda v, row: (f"{v // 10}:{v % 10:02}:30", v // 10 * 3600 + v % 10 * 60 + 30),
    "minutes beside hours": lambda v, row: (
        (f"{v // 10}:{v % 10:02}", v // 10 * 60 + v % 10) if v < 600 else ("1:00:05", 3605)
    ),
    "a unit with a digit": lambda v, row: (f"{v} {'m2' if row % 2 else 'l/100km'}", v),
    "padded ages": lambda v, row: (f"{v % 90:02}", v % 90),
    "pandas' durations": lambda v, row: (str(pd.Timedelta(hours=v - 300)), 3600 * (v - 300)),
    "feet and inches": lambda v, row: (f"{v // 100}'{v % 12}\"", v // 100 * 12 + v % 12),
    "a colon": lambda v, row: (f"{v} ", v) if row % 7 else (": ", None),
    "dashes in most rows": lambda v, row: ("---", None) if row % 4 else (f"{v}", v),
    "one word in many rows": lambda v, row: (f"{v}", v) if row % 4 else ("Varies with device", None),
    "a sentinel with the unit": lambda v, row: (f"{v} mm", v) if row % 25 else ("-9999 mm", None),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_column_of_numbers_stays_one(name):
    cells, wanted = zip(*map(SPELLINGS[name], VALUES, range(len(VALUES))), strict=True)
    assert numbers(cells) == pytest.approx(list(wanted))


@pytest.mark.parametrize(
    "levels",
    [
        ["1Story", "2Story", "1.5Fin", "2.5Unf", "SLvl"],
        ["1st", "2nd", "3rd"],
        ["0", "1", "2", "3+"],
        ["3+", "7+", "12+", "18+"],
        [f"{row}{seat}" for row in range(1, 20) for seat in "ABC"],
        ["7", "9", "11", "12", "14", "14A", "22", "23", "38", "38R", "40", "41", "55"],
        ["18-24", "25-34", "65+"],
        ["320i", "520d", "330", "X5"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["00501", "02134", "10001", "94103"],
        ["1", "2", "3", "1,2", "1,3", "2,3"],
        [str(1234567890123456700 + last) for last in range(8)],
    ],
)
def test_these_are_no_quantities(levels, tmp_path):
    path = saved(tmp_path, "x\ty\n" + "".join(f"{cell}\t1\n" for cell in levels * 30))
    assert columns_of(read_table(path))["x"] == levels * 30


def test_a_code_may_follow_a_space(tmp_path):
    assert read_table(saved(tmp_path, "y, zip\n" + "1, 02134\n2, 10001\n" * 9)).reading("zip").form == "words"


def test_halves_are_no_ticked_boxes():
    assert numbers(["1", "2", "1,5", "2,5", "5"] * 9)[:4] == [1, 2, 1.5, 2.5]
    assert numbers(["1", "2", "4", "1,2", "1,4"] * 9)[:5] == [1, 2, 4, 1.2, 1.4]


def test_a_timetable_holds_no_codes():
    clocks = [100 * hour + minute for hour in range(24) for minute in (0, 25, 50)] * 9
    assert numbers([f"{own:04}" for own in clocks]) == clocks


def test_a_first_row_of_limits_is_no_header(tmp_path):
    rows = "".join(f"s{v},{v / 10},{v / 100}\n" for v in VALUES)
    assert read_table(saved(tmp_path, "id,Pb,Cd\ns0,<0.5,<0.1\n" + rows)).rows == 121


@pytest.mark.parametrize(("usual", "odd"), [(10_000, "02134"), (1, "1234567890123456789")])
def test_a_late_code_keeps_its_digits(usual, odd, tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    cells = [odd if row == 1200 else str(usual + row % 50) for row in range(1500)]
    table = read_table(saved(tmp_path, "y,x\n" + "".join(f"1.5,{cell}\n" for cell in cells)))
    assert columns_of(table)["x"][1200] in (odd, pytest.approx(1.234567890123456789e18))
    assert (table.reading("x").form == "words") == (odd == "02134")


def test_mostly_numbers_that_cannot_be_read_are_named():
    verdict = read([f"{v} - {v + 9}" if row % 3 == 0 else str(v) for row, v in enumerate(VALUES)]).verdicts["x"]
    assert verdict.reading.form == "words" and "mostly numbers" in verdict.remark and "' - " not in verdict.remark
    assert f"'{min(VALUES[::3])} - " in verdict.remark


@pytest.mark.parametrize("as_cell", [float, "{:,}".format])
@pytest.mark.parametrize("code", [-999, -9999, 9999, 99999.9, -99.9, -998, 8888])
def test_a_repeated_code_far_from_the_rest_is_a_gap(code, as_cell):
    cells = list(map(as_cell, [code, *VALUES, code]))
    assert numbers(cells) == [None, *VALUES, None]
    assert numbers(cells, kind={"x": "number"}) == [code, *VALUES, code]


@pytest.mark.parametrize(
    "values",
    [
        [*VALUES, 9999],
        [*VALUES, 999, 999],
        [*VALUES, 25_000, 25_000, 1e6, 1e6],
        [*VALUES, *[0] * 100],
        [*VALUES, -100, -100, -100],
        [*(v - 550 for v in VALUES), -999, -999],
        [*[4.99, 9.99, 14.5, 19.99] * 20, 99.99, 99.99],
        [*[1, 2, 3] * 20, 9, 9],
    ],
)
def test_real_extremes_are_left_alone(values):
    assert numbers(list(map(float, values))) == values


def test_a_code_of_the_tables_own_is_one_that_stands_apart_in_two_columns():
    found = columns_of(read_table({"a": [-200, -200, *VALUES], "b": [*VALUES, -200, -200]}))
    assert found == {"a": [None, None, *VALUES], "b": [*VALUES, None, None]}


def test_the_pieces_of_a_file_change_no_gap(tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    low, wide = [row % 9 for row in range(1500)], list(range(1500))
    for column in (low, wide):
        column[5] = column[9] = 999
    found = columns_of(read_table(saved(tmp_path, pd.DataFrame({"low": low, "wide": wide}).to_csv(index=False))))
    assert found == {"low": [None if own == 999 else own for own in low], "wide": wide}


def seconds(day):
    return (day - dt.date(1970, 1, 1)).days * 86_400


@pytest.mark.parametrize("placeholder", ["9999-12-31", "0001-01-01", "1900-01-01", "2099-12-31"])
def test_a_placeholder_date_is_a_gap(placeholder):
    days = [dt.date(2018, 1, 1) + dt.timedelta(v) for v in VALUES]
    assert numbers([placeholder, placeholder, *map(str, days)]) == [None, None, *map(seconds, days)]


@pytest.mark.parametrize(("first", "years"), [(1945, 55), (1935, 75), (1995, 35), (2020, 10), (1958, 8)])
def test_years_of_two_digits_stay_together(first, years):
    days = [dt.date(first, 1, 1) + dt.timedelta(int(own)) for own in np.linspace(0, 365 * years, 300)]
    assert numbers([f"{day:%d/%m/%y}" for day in days]) == list(map(seconds, days))


def test_dates_in_both_orders_are_refused():
    cells = ["01/02/2020"] * 50 + ["25/03/2020", "05/28/2020"]
    with pytest.raises(InputError, match="column 'x' holds dates in both orders"):
        numbers(cells)
    assert numbers(cells, dates="day-first", bad_cells="missing")[-2:] == [seconds(dt.date(2020, 3, 25)), None]


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Toronto", "Australia/Melbourne", "Asia/Kolkata", "UTC"])
def test_written_offsets_keep_the_local_clock_through_summer_time(zone):
    times = pd.date_range("2024-01-01", periods=400, freq="23h", tz=zone)
    assert numbers(list(times.astype(str))) == [own.timestamp() for own in times.tz_localize(None)]
