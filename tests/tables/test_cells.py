import datetime as dt
import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steepest.tables import cells, dates, numbers
from steepest.tables.batch import Words
from steepest.tables.judgement import Habits, decide
from steepest.tables.profile import Profile
from steepest.tables.reading import ReadOptions

fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def series(*texts):
    return pl.Series(texts, dtype=pl.String)


def seconds(*fields):
    return dt.datetime(*fields, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("3504.", ".", 3504), (".5", ".", 0.5), ("+1E3", ".", 1000), ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234), ("1.234,5", ".", 1234.5), ("1,234.5", ",", 1234.5), ("-200,0", ",", -200),
        ("$19,101,353,833 ", ".", 19101353833), ("58.10%", ".", 58.1), ("12,5 %", ",", 12.5),
        ("(1,200.50)", ".", -1200.5), ("($5)", ".", -5), ("$ (5.00)", ".", -5), ("-$5", ".", -5),
        ("$-5", ".", -5),
        ("−3.5", ".", -3.5), ("120-", ".", -120), ("1\u00a0234,50 €", ",", 1234.5), ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567), ("EUR 12", ".", 12), ("R$ 1.200,00", ",", 1200), ("1,5e-3", ",", 0.0015),
        ("１２．５", ".", 12.5), ("0,123", ".", 0.123), ("1234,567", ".", 1234.567),
    ],
)  # fmt: skip
def test_numbers(cell, mark, value):
    assert numbers.parse(series(cell), mark)[0] == value


@pytest.mark.parametrize(
    "cell",
    ["", "-", "1,2,3", "1.2.3", "12-34", "555 1234", "1/2", "e5", "1e", "--1", "(1", "0x10", "inf", "1e999", "10²"],
)
def test_other_cells_are_not_numbers(cell):
    assert all(math.isnan(numbers.parse(series(cell), mark)[0]) for mark in ".,")


@fuzz
@given(
    st.decimals(0, 10**12, places=2),
    st.sampled_from([(".", ""), (".", ","), (".", " "), (".", "'"), (",", ""), (",", "."), (",", "\u202f")]),
    st.sampled_from(["{}", " {} ", "${}", "{} €", "£ {}", "{}%", "{} usd"]),
    st.sampled_from(["{}", "-{}", "({})", "−{}"]),
)
def test_any_spelling_of_a_number_gives_its_value(value, marks, dress, sign):
    digits = f"{value:,.2f}".translate({ord("."): marks[0], ord(","): marks[1]})
    cell = sign.format(dress.format(digits).strip() if sign != "{}" else dress.format(digits))
    assert numbers.parse(series(cell), marks[0])[0] == float(value if sign == "{}" else -value)
    assert marks[0] in numbers.marks_of(cell)


@pytest.mark.parametrize(
    ("cell", "fields"),
    [
        ("2024-03-05", (2024, 3, 5)), ("2024/3/5", (2024, 3, 5)), ("05/03/2024", (2024, 3, 5)),
        ("5.3.24", (2024, 3, 5)), ("5 March 2024", (2024, 3, 5)), ("March 5th, 2024", (2024, 3, 5)),
        ("05-Mar-24", (2024, 3, 5)), ("05MAR2024", (2024, 3, 5)), ("Tue, 5 Mar 2024", (2024, 3, 5)),
        ("Sept. 5, 2024", (2024, 9, 5)), ("20240305", (2024, 3, 5)), ("2024-03", (2024, 3, 1)),
        ("Mar 2024", (2024, 3, 1)), ("September 2024", (2024, 9, 1)), ("2024Q2", (2024, 4, 1)),
        ("2024-03-05T14:30:15Z", (2024, 3, 5, 14, 30, 15)),
        ("2024-03-05 14:30:15+02:00", (2024, 3, 5, 14, 30, 15)),
        ("2024-03-05T14:30:15.250-0500", (2024, 3, 5, 14, 30, 15, 250000)),
        ("5/3/2024 2:30 PM", (2024, 3, 5, 14, 30)),
        ("2024-03-05 14:30:15 UTC", (2024, 3, 5, 14, 30, 15)), ("5/3/2024 12:05:00 am", (2024, 3, 5, 0, 5)),
        ("20240305T143015", (2024, 3, 5, 14, 30, 15)), ("1899-12-31", (1899, 12, 31)),
        ("5. 3. 2024", (2024, 3, 5)),
        ("Tue Mar 05 14:30:15 +0000 2024", (2024, 3, 5, 14, 30, 15)), ("2024年3月5日", (2024, 3, 5)),
    ],
)  # fmt: skip
def test_dates(cell, fields):
    assert dates.parse(series(cell), day_first=True)[0] == seconds(*fields)
    assert dates.is_date(cell) or cell.isdigit()


@pytest.mark.parametrize("cell", ["2024-02-30", "31/31/2024", "1.2.3", "10.0.0.1", "may", "123-45-6789", "Room 5 2024"])
def test_other_cells_are_not_dates(cell):
    assert math.isnan(dates.parse(series(cell), day_first=True)[0])


@fuzz
@given(
    st.lists(
        st.tuples(
            st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
            st.sampled_from(["%Y-%m-%d", "%m/%d/%Y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d-%b-%Y"]),
            st.sampled_from([" %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.000", " %H:%M:%S +0100"]),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_spellings_of_dates_may_be_mixed(moments):
    found = dates.parse(series(*(moment.strftime(day + clock) for moment, day, clock in moments)), day_first=False)
    assert found.tolist() == [seconds(*moment.timetuple()[:6]) for moment, _, _ in moments]


def test_times_of_day():
    found = dates.parse_times(series("18.00.00", "6:30 PM", "12:15 am", "00:00:01.5", "12:00pm", "7:61", "18.30"))
    np.testing.assert_array_equal(found, [64800, 66600, 900, 1.5, 43200, np.nan, np.nan])


def test_numbers_that_stand_for_dates():
    day = seconds(2024, 3, 5)
    found = dates.from_numbers(np.array([45356, 20240305, day, day * 1000, 2024, 20241399, np.nan]))
    np.testing.assert_array_equal(found, [day, day, day, day, seconds(2024, 1, 1), np.nan, np.nan])


def test_keys_fold_case_padding_and_zeros():
    same = [
        ("WD ", "wd"),
        ("020", "20"),
        ("20.0", "+20"),
        ("1.50", "1.5"),
        ("000", "0"),
        ("New\u00a0 York", "new york"),
    ]
    same.append(("Zu\u0308rich", "ZÜRICH"))
    different = [("NA", ""), ("None", "NA"), ("100", "1"), ("1.05", "1.5"), ("-1", "1"), ("A01", "A1")]
    assert all(len(set(cells.keys_of(pair))) == 1 for pair in same)
    assert all(len(set(cells.keys_of(pair))) == 2 for pair in different)


@fuzz
@given(st.from_regex(r"[+-]?[0-9]{1,6}(\.[0-9]{0,4})?", fullmatch=True))
def test_a_key_keeps_a_number_s_value(cell):
    assert Decimal(cells.keys_of([cell])[0]) == Decimal(cell)


SCRAPS = [*"0123456789.,-+/: %$€()eETZ−'\u00a0\n", "12", "2024", "000", "Jan", "may", "pm", "kg", "NA", "٣", "５"]


@fuzz
@given(
    st.lists(st.lists(st.sampled_from(SCRAPS), max_size=9).map("".join) | st.text(max_size=12), min_size=1, max_size=6)
)
def test_no_cell_breaks_a_parser_and_a_column_reads_as_it_was_judged(texts):
    for mark in ".,":
        assert not np.isinf(numbers.parse(series(*texts), mark)).any()
    assert len(dates.parse(series(*texts), True)) == len(dates.parse_times(series(*texts))) == len(texts)
    column = Words.of(series(*texts))
    profile = Profile.of("x", column, ())
    reading = decide(profile, Habits.of({"x": profile}, frozenset(), "."), ReadOptions()).reading
    if reading.form != "words":
        assert reading.numbers(column)[1] is None
