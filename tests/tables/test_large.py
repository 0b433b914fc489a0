"""Files of many pieces."""

import gzip

import pytest
from reading import Shipped, columns_of, saved, small_pieces

from steepest import progress
from steepest.errors import InputError
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions

ROWS = 1500


@pytest.fixture(autouse=True)
def _many_pieces(monkeypatch):
    small_pieces(monkeypatch)


def late(folder, usual, odd, separator=","):
    """A file whose row 1,200, far past what is sampled, is odd."""
    rows = [f"{row}{separator}{odd if row == 1200 else usual(row)}\n" for row in range(ROWS)]
    return saved(folder, f"row{separator}x\n" + "".join(rows))


def test_a_late_decimal_is_kept(tmp_path):
    assert columns_of(read_table(late(tmp_path, str, "0.25")))["x"][1199:1202] == [1199, 0.25, 1201]


def test_a_late_word_makes_a_category_of_cells_as_they_were_written(tmp_path):
    found = columns_of(read_table(late(tmp_path, lambda row: ("01", "NA", "2")[row % 3], "other")))["x"]
    assert found[:3] == ["01", "NA", "2"]
    assert found[1200] == "other"


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_late_decimal_comma_makes_earlier_points_thousands(tmp_path, separator):
    found = columns_of(read_table(late(tmp_path, lambda row: "1.234", "2,5", separator)))["x"]
    assert (found[0], found[1200]) == (1234, 2.5)


def test_a_late_thousands_point_among_decimal_commas(tmp_path):
    assert columns_of(read_table(late(tmp_path, lambda row: "2,5", "1.234", ";")))["x"][1200] == 1234


def test_a_late_date_settles_the_order_of_all(tmp_path):
    assert columns_of(read_table(late(tmp_path, lambda row: "01/02/1970", "01/13/1970")))["x"][0] == 86400


def test_a_late_byte_of_another_encoding(tmp_path):
    path = late(tmp_path, lambda row: "a", "é")
    path.write_bytes(path.read_text("utf-8").encode("cp1252"))
    assert columns_of(read_table(path))["x"][1200] == "é"


def test_quoted_line_breaks_survive_any_cut(tmp_path):
    notes = ["plain" if row < 700 else f"one,\n{row},x\n" * (row % 9) + "end" for row in range(ROWS)]
    table = read_table(saved(tmp_path, "row,x\n" + "".join(f'{row},"{note}"\n' for row, note in enumerate(notes))))
    assert columns_of(table) == {"row": list(range(ROWS)), "x": notes}
    last = list(table.batches)[-1]
    assert last.first_row + len(last) == ROWS
    assert last.line(len(last) - 1) == 2 + sum(note.count("\n") + 1 for note in notes[:-1])


@pytest.mark.parametrize("odd", ["1,2", "1\n7"])
def test_a_deep_bad_row_has_its_line(tmp_path, odd):
    with pytest.raises(InputError, match=f"line {1202 + odd.count(chr(10)):,}: "):
        read_table(late(tmp_path, str, odd))


@pytest.fixture
def calls(monkeypatch):
    """What reading has reported of its progress."""
    calls = []
    monkeypatch.setattr(progress, "rows", lambda *call: calls.append(call))
    return calls


def test_a_mistyped_label_is_refused_before_any_row_is_read(tmp_path, calls):
    with pytest.raises(InputError, match="no column 'rows'.*Did you mean 'row'"):
        read_table(late(tmp_path, str, "1"), ReadOptions(label="rows"))
    assert not calls


def test_json_keys_may_first_appear_late(tmp_path):
    lines = [f'{{"a": {row}, "b": 2}}' if row == 1200 else f'{{"a": {row}}}' for row in range(ROWS)]
    found = columns_of(read_table(saved(tmp_path, "\n".join(lines))))
    assert found["b"] == [2 if row == 1200 else None for row in range(ROWS)]


def test_pieces_can_be_read_elsewhere(tmp_path):
    path = late(tmp_path, lambda row: "ab"[row % 2], "c")
    saved(tmp_path, gzip.compress(path.read_bytes()), "table.gz")
    pattern = str(tmp_path / "table.*")
    assert columns_of(read_table(pattern, spread=Shipped)) == columns_of(read_table(pattern))


def test_progress_reaches_the_end(tmp_path, calls):
    read_table(late(tmp_path, str, "1"))
    assert len(calls) > 3
    assert calls == sorted(calls)
    assert calls[-1] == (ROWS, calls[0][2], calls[0][2])
