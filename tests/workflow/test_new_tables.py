import polars as pl
import pytest
from reading import all_rows, cleaned, matrix_of, prepared, saved

from steepest.errors import InputError
from steepest.tables.reading import ReadOptions

TRAINING = "id,x,code,y\n1,1.5,020,a\n2,2.5,A1,b\n3,3.5,020,a\n4,4.5,A1,b\n"


@pytest.fixture
def apply(tmp_path):
    def apply(new, training=TRAINING, label="y", learning=None, **options):
        cleaning = prepared(saved(tmp_path, training), learning, label=label, test_size=0).cleaning
        return cleaned(cleaning, saved(tmp_path, new, "new.csv") if isinstance(new, str) else new, **options)

    return apply


def rows(new):
    return matrix_of(all_rows(new))[0].tolist()


def test_columns_match_by_name_and_codes_by_value(apply):
    assert rows(apply("CODE;extra; X\n20;u;2,5\n")) == [[2.5, 1, 0]]
    assert rows(apply(pl.DataFrame({"code": [20.0], "x": ["2.5"]}))) == [[2.5, 1, 0]]
    assert rows(apply({"code": "a1", "x": 2})) == rows(apply([{"code": "a1", "x": 2}])) == [[2, 0, 1]]


def test_what_training_never_saw_is_counted(apply):
    new = apply("x,code\n9,B2\n,A1\n0,\noops,A1\n", options=ReadOptions(bad_cells="missing"))
    assert rows(new) == [[9, 0, 0], [3, 0, 1], [0, 0, 0], [3, 0, 1]]
    assert new.checks == {"x": (0, 2, 2, 1), "code": (1, 1, 0, 0)}
    assert len(new.warnings) == 2


def test_kept_columns_are_as_written(apply):
    new = apply('ID,x,code,"a,b"\n007,1.50,A1,NA\n12345678901234567890,2,A1,\n', keep=["id,x", "a,b"])
    assert new.kept == ("ID", "x", "a,b")
    kept = [column.to_list() for column in next(iter(new.parts)).kept]
    assert kept == [["007", "12345678901234567890"], ["1.50", "2"], ["NA", ""]]
    assert rows(new)[0][0] == 1.5


def test_labels_of_a_new_table(apply):
    new = apply("x,code,y\n1,A1,B\n2,A1,\n3,A1,c\n", labelled=True)
    assert (new.rows.read, new.rows.test, new.rows.set_aside) == (3, 1, {"no label": 1, "another class": 1})
    assert matrix_of(new.labelled)[1].tolist() == [1]


def test_without_a_header_the_label_may_be_left_out(apply):
    training = "a,1.5,020\nb,2.5,A1\na,3.5,020\nb,4.5,A1\n"
    for new in ("a,2,20\n", "2,020\n", "size,code\n2,20\n"):
        assert rows(apply(new, training, "1")) == [[2, 1, 0]]
    with pytest.raises(InputError, match="new.csv has 4 columns"):
        apply("1,2,3,4\n", training, "1")


def test_without_a_header_columns_may_be_named_by_number(apply):
    training = "1,2,4,a\n2,3,1,b\n5,1,2,a\n"
    assert rows(apply("1,2,3\n7,8,9\n", training, "4")) == rows(apply("3,1,2\n9,7,8\n", training, "4")) == [[7, 8, 9]]


def test_each_line_of_a_file_of_text_is_a_row(apply):
    messages = "".join(f"{'ab'[n % 2]}\tsome {('hot', 'cold')[n % 2]} words {n}\n" for n in range(30))
    for new in ("hot tea\ncold tea\n", "2\nhot tea\ncold tea\n", "a\thot tea\nb\tcold tea\n"):
        assert rows(apply(new, messages, "1")) == [[0, 1], [1, 0]]
    assert rows(apply("text\nhot, cold\n", "y\ttext\n" + messages)) == [[1, 1]]


def test_a_narrow_libsvm_file_may_lack_columns(apply):
    assert rows(apply("2:5 900:1\n", "1 1:1 3:2\n-1 2:1\n1 1:3\n", "1")) == [[0, 5, 0]]


def test_a_model_remembers_how_its_table_was_spelt(apply):
    training = "x;day;y\n1.000,5;13/01/2024;1\n-200;02/01/2024;2\n3,5;03/01/2024;4\n"
    learning = ReadOptions(missing=("-200",))
    assert rows(apply("x;day\n1.234;01/02/2024\n-200;02/01/2024\n", training, learning=learning)) == [
        [1234, 0, 30],
        [502, 1, 0],
    ]
    assert rows(apply("x,day\n1.25,01/22/2024\n", training, learning=learning)) == [[1.25, 0, 20]]
    # A program that writes commas between cells does not put points between thousands.
    assert rows(apply("x,day\n1.234,2024-01-02\n", training, learning=learning)) == [[1.234, 0, 0]]


def test_percentages_match_the_fractions_that_a_spreadsheet_holds(apply):
    percents, fractions = "x,y\n20%,1\n50%,2\n80%,4\n", "x,y\n0.2,1\n0.5,2\n0.8,4\n"
    assert rows(apply("x\n0.25\n", percents)) == rows(apply("x\n25\n", percents)) == [[25]]
    assert rows(apply("x\n25%\n", fractions)) == [[0.25]]
    assert "as percentages" in apply("x\n0.25\n", percents).warnings[0]


def test_truths_match_in_any_spelling(apply):
    assert rows(apply("x\nTRUE\nno\n", "x,y\n0,1\n1,2\n1,4\n")) == [[1], [0]]
    assert rows(apply("x\n1\nFALSE\n", "x,y\nNo,1\nYes,2\nYes,4\n")) == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ("x,code\n1,A1\n\nlots,A1\n", {}, "new.csv, line 4, column 'x': 'lots' is not a number.*bad_cells='missing'"),
        ("x,code\nlots,\n1,A1\n2,A1\n", {}, "line 2, column 'x': 'lots'"),
        ("x,code\n1,A1\n2,A1\nlots,\n", {}, "line 4, column 'x': 'lots'"),
        ("x,cod\n1,A1\n", {}, "new.csv has no column 'code'.*Did you mean 'cod'"),
        ("a,b\n1,2\n", {}, "lacks columns that the model needs: 'x', 'code'"),
        ("1,2\n3,4\n", {}, "no header"),
        ("x,code\n1,A1\n", {"labelled": True}, r"no column 'y' \(the label\)"),
        ("x,code,y\n1,A1,z\n", {"labelled": True}, "No row .* one of 'a', 'b'"),
        ("x,code\n1,A1\n", {"keep": ["name"]}, r"no column 'name' \(keep\)"),
        ("x;code\n1,234;A1\n", {}, "decimal='comma'"),
        ("day\n01/02/2024\n", {"training": "day,y\n2024-01-02,1\n2024-03-04,2\n2024-03-09,4\n"}, "dates='day-first'"),
    ],
)
def test_bad_new_tables_are_named(apply, new, options, message):
    with pytest.raises(InputError, match=message):
        apply(new, **options)
