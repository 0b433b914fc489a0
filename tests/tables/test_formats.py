import csv
import datetime as dt
import gzip
import io
import json
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from reading import columns_of, saved
from support import shared

from steepest.data.source import MemorySource
from steepest.errors import InputError
from steepest.tables.output import write_csv
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_cells_keep_their_types_and_digits(tmp_path):
    rows = [
        [], [None, "Report"], [], [None, "x", "day", "at", "ok", "code", 2020],
        [None, 0.123456789012345, dt.date(1970, 1, 2), dt.time(6, 30), True, "020", 1e-12],
        [],
        [None, "n/a", dt.datetime(1970, 1, 3, 12), dt.time(0, 0), False, "A7", "#DIV/0!"],
        [None, "Source: a survey"],
    ]  # fmt: skip
    table = read_table(workbook(tmp_path / "book.xlsx", Data=rows))
    assert columns_of(table) == {
        "x": [0.123456789012345, None],
        "day": [86400, 2.5 * 86400],
        "at": [23400, 0],
        "ok": ["true", "false"],
        "code": ["020", "A7"],
        "2020": [1e-12, None],
    }
    assert next(iter(table.batches)).place(1).endswith("book.xlsx, row 7")


def test_numbers_typed_as_text_in_a_workbook(tmp_path):
    rows = [["a", "b", "c"], ["1,5", "1.720", 1.234], ["2", "18", 2]]
    found = columns_of(read_table(workbook(tmp_path / "book.xlsx", Data=rows)))
    assert found == {"a": [1.5, 2], "b": [1720, 18], "c": [1.234, 2]}


def test_a_table_under_a_page_of_prose():
    table = read_table(shared("nist/Longley.dat"))
    assert (table.rows, table.names) == (16, ("y", "x1", "x2", "x3", "x4", "x5", "x6"))


def test_the_sheet_is_chosen_or_found(tmp_path):
    path = workbook(
        tmp_path / "b.xlsx", Empty=[], About=[["Notes"]], One=[["a", "b"], [1, 2]], Two=[["c", "d"], [3, 4]]
    )
    assert read_table(path).names == ("a", "b")
    assert "'One'" in read_table(path).notes[0]
    for options in ({"sheet": "two "}, {"sheet": 4}, {"expected": ("D",)}):
        assert read_table(path, ReadOptions(**options)).names == ("c", "d")
    with pytest.raises(InputError, match="no sheet 'Three'.*'About', 'One', 'Two'"):
        read_table(path, ReadOptions(sheet="Three"))


@pytest.mark.parametrize(
    "content",
    [
        '{"a": 1, "b": {"c": "x"}}\n\n{"b": {"c": "y"}, "d": true}\n{"a": 2.5}\n',
        '// made up\n{"a": "1", "b": {"c": "x"}}\n{"a": NaN, "b": {"c": "y"}, "d": true}\r\n{"a": 2.5, "b": null}',
        '[\n{"a": 1, "b": {"c": "x"}},\n{"b": {"c": "y"}, "d": true}, {"a": 2.5}]',
        '{"count": 3, "rows": [{"a": 1, "b": {"c": "x"}}, {"b": {"c": "y"}, "d": true}, {"a": 2.5}]}',
    ],
)
def test_json(tmp_path, content):
    found = columns_of(read_table(saved(tmp_path, content)))
    assert found == {"a": [1, None, 2.5], "b.c": ["x", "y", ""], "d": ["", "true", ""]}


def test_one_json_line_with_a_list_is_one_row(tmp_path):
    table = read_table(saved(tmp_path, '{"a": 1, "items": [{"b": 1}]}\n', "one.jsonl"))
    assert table.names == ("a", "items")


def test_libsvm(tmp_path):
    path = saved(tmp_path, "# made up\n+1 1:0.5 3:-2 \n-1\n\n-1 qid:7 2:1e2 # odd\n")
    table = read_table(path)
    assert columns_of(table) == {"1": [1, -1, -1], "2": [0.5, 0, 0], "3": [0, 0, 100], "4": [-2, 0, 0]}
    assert table.find("label") == "1"
    assert read_table(saved(tmp_path, "1 10:30\n2 11:45\n")).reading("2").form == "time"


def test_libsvm_pairs_may_be_unsorted_and_add_up(tmp_path):
    table = read_table(saved(tmp_path, "1 2:1 1:4 2:0.5\n0 1:3\n"))
    assert columns_of(table) == {"1": [1, 0], "2": [4, 3], "3": [1.5, 0]}


def test_frames_of_every_type():
    moment = dt.datetime(1970, 1, 2, 6)
    frame = pd.DataFrame(
        {
            "small": np.array([1, 2], np.int8),
            "gappy": pd.array([1, None], "Int64"),
            "mixed": ["1,5", 2],
            "level": pd.Categorical(["a", None]),
            "ok": pd.array([True, None], "boolean"),
            "when": pd.to_datetime([moment, None]).tz_localize("Asia/Tokyo"),
            "day": [moment.date(), None],
            "long": pd.to_timedelta([90, None], "s"),
            "money": [Decimal("1.25"), None],
            "text": ["x", None],
            7: [[1], [2]],
        }
    )
    wanted = {
        "small": [1, 2], "gappy": [1, None], "mixed": [1.5, 2], "level": ["a", ""], "ok": ["True", ""],
        "when": [108000, None], "day": [86400, None], "long": [90, None], "money": [1.25, None],
        "text": ["x", ""],
        "7": ["[1]", "[2]"],
    }  # fmt: skip
    assert columns_of(read_table(frame)) == wanted
    parts = MemorySource([(0, frame[:1]), (1, frame[:0]), (2, frame[1:])])
    assert columns_of(read_table(parts)) == wanted


def test_a_frame_s_numbers_are_not_copied():
    values = np.arange(5.0)
    table = read_table(pl.DataFrame({"x": values}))
    assert np.shares_memory(next(iter(table.batches)).column("x").values, values)


def test_globs_join_files_in_natural_order_and_by_name(tmp_path):
    saved(tmp_path, "x,y\n1,a\n", "part-2.csv")
    saved(tmp_path, gzip.compress(b"Y;X\nb;2\n"), "part-10.csv.gz")
    saved(tmp_path, "", "part-11.csv")
    saved(tmp_path, "x,y\n", "part-12.csv")
    pl.DataFrame({"y": ["c"], "x": [3]}).write_parquet(tmp_path / "part-13[a].parquet")
    table = read_table(str(tmp_path / "part-*"))
    assert columns_of(table) == {"x": [1, 2, 3], "y": ["a", "b", "c"]}
    assert len(table.paths) == 5
    saved(tmp_path, "x,z\n1,2\n", "part-14.csv")
    with pytest.raises(InputError, match="part-14.csv and .*part-2.csv have different columns.*'y', 'z'"):
        read_table(str(tmp_path / "part-*"))


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def parquet():
    pl.DataFrame({"x": range(1000)}).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"x,y\n1,2\n" * 99)[:-9], "cut short"),
        (parquet()[:-20], "cut short"),
        (zipped(a="x\n1\n")[:-9], "cut short"),
        (zipped(a="x\n1\n", b="y\n2\n"), "archive of 'a', 'b'"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "damaged"),
        ("x,y\n1,2\n".encode("utf-16")[:-1], "cut short"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "line 2: not valid JSON"),
        ('{"a": 1}\n[1]\n', "line 2: each line must be a JSON object"),
        ("1 1:2 2:3\n1 1:2 2:3\n1 1:x\n", "line 3: '1:x'"),
    ],
    ids=range(9),
)
def test_damaged_files_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_table(saved(tmp_path, content))


def test_what_is_not_a_file_is_named(tmp_path):
    cases = {
        tmp_path / "no.csv": "There is no file",
        tmp_path / "*.csv": "No file matches",
        tmp_path: "is a folder",
        3: "int",
    }
    for table, message in cases.items():
        with pytest.raises(InputError, match=message):
            read_table(table)


def test_standard_input_needs_no_heavy_import(tmp_path):
    workbook(tmp_path / "b.xlsx", One=[["a"], [1]])
    script = (
        "import sys; from steepest.tables.read import read_table; import steepest.workflow.cleaning;"
        "print(read_table('-').rows, read_table('b.xlsx').rows,"
        "{'pandas', 'pyarrow', 'numba'} & set(sys.modules))"
    )
    piped = gzip.compress("x,é\n1,2\n3,4\n".encode("utf-16"))
    done = subprocess.run([sys.executable, "-c", script], input=piped, cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"2 1 set()", done.stderr


def test_written_cells_stay_text_and_numbers_keep_their_digits():
    stream = io.BytesIO()
    parts = [
        [pl.Series(["=1+1", "-1,5", "@a"]), np.array([0.1 + 0.2, np.nan, -1e-300])],
        [np.array(["-a+b", 'x,"y"', ""], object), np.array([1, 2, 3])],
    ]
    assert write_csv(stream, ["=name", "=name"], parts) == 6
    assert stream.getvalue().decode().splitlines() == [
        "'=name,'=name (2)", "'=1+1,0.30000000000000004", '"-1,5",', "'@a,-1e-300",
        "'-a+b,1", '"x,""y""",2', ",3",
    ]  # fmt: skip


def test_stored_numbers_are_never_parsed_again(tmp_path):
    rows = [[f"{row},5", "-" if row == 5 else 1.125 + row] for row in range(24)]
    wanted = [None if row == 5 else 1.125 + row for row in range(24)]
    lines = "".join(json.dumps({"b": b, "c": c}) + "\n" for b, c in rows)
    book, frame = workbook(tmp_path / "book.xlsx", Data=[["b", "c"], *rows]), pd.DataFrame(rows, columns=["b", "c"])
    for table in (book, saved(tmp_path, lines, "rows.jsonl"), frame, frame.to_dict("list"), frame.to_dict("records")):
        assert columns_of(read_table(table))["c"] == wanted


@pytest.mark.parametrize("epoch", [dt.datetime(1899, 12, 30), dt.datetime(1904, 1, 1)])
def test_a_workbooks_durations_epoch_and_new_errors(epoch, tmp_path):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["day", "took", "x"])
    for row in range(3):
        book.active.append([dt.date(1970, 1, 2 + row), dt.timedelta(hours=20 * row + 1), row or "#SPILL!"])
    book.active["C2"].data_type = "e"
    book.save(path := tmp_path / "book.xlsx")
    wanted = {"day": [86400, 172800, 259200], "took": [3600, 75600, 147600], "x": [None, 1, 2]}
    assert columns_of(read_table(path)) == wanted


def test_parquet_keeps_its_partitions_and_drops_its_index(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "region": ["n/e", "s", "s"], "year": [2020, 2020, 2021]}, [7, 7, 3])
    frame.to_parquet(tmp_path / "hive", partition_cols=["region", "year"])
    for path in (tmp_path / "hive", f"{tmp_path}/hive/**/*.parquet"):
        assert columns_of(read_table(path)) == frame.to_dict("list")


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_parquet_periods_are_their_starts(frequency, tmp_path):
    periods = pd.period_range("2020-01-01", periods=5, freq=frequency)
    pd.DataFrame({"t": periods}).to_parquet(path := tmp_path / "periods.parquet")
    assert columns_of(read_table(path))["t"] == [own.start_time.timestamp() for own in periods]


@pytest.mark.parametrize("index", [range(4), list("pqrs")])
@pytest.mark.parametrize("orient", ["index", "columns"])
def test_json_objects_may_be_rows_or_columns(orient, index, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [5.5, 6, 7, 8]}, index)
    assert columns_of(read_table(saved(tmp_path, frame.to_json(orient=orient), "t.json"))) == frame.to_dict("list")


def test_a_json_array_may_be_one_line_of_any_length(tmp_path, monkeypatch):
    monkeypatch.setattr("steepest.tables.sniff._MAX_LINE", 1 << 16)
    assert read_table(saved(tmp_path, json.dumps([{"x": row} for row in range(30_000)]), "t.json")).rows == 30_000


def test_several_labels_on_a_libsvm_line_are_refused(tmp_path):
    with pytest.raises(InputError, match="line 2.*label"):
        read_table(saved(tmp_path, "1 1:1 2:2\n1,2 1:3 2:4\n2 1:5\n"))


def test_text_may_start_as_a_compressed_stream_does(tmp_path):
    assert columns_of(read_table(saved(tmp_path, "term,y\nx^2,1\nx^3,2\n"))) == {"term": ["x^2", "x^3"], "y": [1, 2]}


def test_a_file_has_one_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr("steepest.tables.text._JUDGED", 1000)
    with pytest.raises(InputError, match="not utf-8 text near .*--encoding"):
        read_table(saved(tmp_path, ("town,y\n" + "Zürich,1\n" * 500).encode() + b"K\xf6ln,1\n"))


@pytest.mark.parametrize("cell", ["£12", "€5", "25°C", "café", "µg"])
def test_a_few_western_signs_are_no_other_script(cell, tmp_path):
    table = read_table(saved(tmp_path, f"{cell},y\n1,2\n3,4\n".encode("cp1252")), ReadOptions(header=True))
    assert table.names == (cell, "y")


SURVEY = pd.DataFrame(
    {
        "pay": [1.125, -8, 3, 4],
        "sex": [1, 2, 2, 1],
        "mood": [1, 3, 98, 4],
        "day": [dt.date(1970, 1, 2)] * 4,
        "town": list("éüab"),
    }
)
LABELS = {"pay": {-8: "Refused"}, "sex": {1: "Man", 2: "Woman"}, "mood": {1: "Worst", 98: "Does not know"}}


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_stata_and_spss_files_keep_their_labels_and_lose_their_codes(write, tmp_path):
    write(SURVEY, path := tmp_path / "survey", variable_value_labels=LABELS)
    assert columns_of(read_table(path)) == {
        "pay": [1.125, None, 3, 4],
        "sex": ["Man", "Woman", "Woman", "Man"],
        "mood": [1, 3, None, 4],
        "day": [86400] * 4,
        "town": list("éüab"),
    }


def test_declared_missing_codes_and_sas_files(tmp_path):
    pyreadstat.write_sav(SURVEY, path := tmp_path / "survey", missing_ranges={"mood": [3]})
    assert columns_of(read_table(path))["mood"] == [1, None, 98, 4]
    pyreadstat.write_xport(SURVEY, path)
    assert columns_of(read_table(path))["pay"] == [1.125, -8, 3, 4]


def test_a_statistical_file_that_is_damaged_or_lacks_its_library_is_named(tmp_path, monkeypatch):
    pyreadstat.write_dta(SURVEY, path := tmp_path / "survey.dta")
    with pytest.raises(InputError, match=r"table\.csv is damaged"):
        read_table(saved(tmp_path, path.read_bytes()[:900]))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"survey\.dta .* extra `statistical`"):
        read_table(path)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("is_first", [True, False])
def test_no_separator_makes_a_formula_of_a_written_cell(separator, is_first):
    cells = pl.Series(["a;=1+1", "b\t@SUM(A1)", 'c";=2', "d\n=3", "g\r=5", "e,=4", "f;-1+cmd"])
    columns = [cells, np.zeros(7)] if is_first else [np.zeros(7), cells]
    write_csv(stream := io.BytesIO(), ["a", "b"], [columns])
    found = [
        cell for row in csv.reader(io.StringIO(stream.getvalue().decode(), ""), delimiter=separator) for cell in row
    ]
    assert not [cell for cell in found if cell.startswith(("=", "@", "-", "+"))]


def test_a_terminal_gets_no_escape_codes():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    for stream, is_raw in ((Terminal(), False), (io.BytesIO(), True)):
        write_csv(stream, ["x"], [[pl.Series(["\x1b[2Jred\x9b"])]])
        assert (b"\x1b" in stream.getvalue()) == ("\x9b".encode() in stream.getvalue()) == is_raw
