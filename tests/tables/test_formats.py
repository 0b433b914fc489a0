import datetime as dt
import gzip
import io
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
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
