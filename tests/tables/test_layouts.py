import pytest
from reading import columns_of, saved

from steepest.errors import InputError
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions

HEADER, ROWS = "town,size,price\n", "Bern,1,2.5\nNew York,3,4\nBern,5,6\nOslo,7,8.25\n"
PLAIN = HEADER + ROWS
WANTED = {"town": ["Bern", "New York", "Bern", "Oslo"], "size": [1, 3, 5, 7], "price": [2.5, 4, 6, 8.25]}


def read(folder, content, **options):
    return read_table(saved(folder, content), ReadOptions(**options))


SAME = {
    "no last line break": PLAIN.rstrip(),
    "CR": PLAIN.replace("\n", "\r"),
    "CR CR LF": PLAIN.replace("\n", "\r\r\n"),
    "empty lines": "\n\n" + PLAIN.replace("\n", "\n\n"),
    "empty rows": PLAIN.replace("4\n", "4\n,,\n , ,\n") + ",,\n" * 400,
    "sep line": "sep=|\n" + PLAIN.replace(",", "|"),
    "title": "House prices\n" + PLAIN,
    "title with a comma": "Prices, by town\nYear:,2024\n\n" + PLAIN,
    "padded titles": "Prices,,\nMade,2024-01-31,\n,,\n" + PLAIN,
    "two-level header": ",Measures,\n" + PLAIN,
    "comments": "# made by a logger, v2, today\n# 1,2,3\n" + PLAIN.replace("4\n", "4\n# a pause\n"),
    "commented header": "# " + PLAIN,
    "units": HEADER + ",m2,$\n" + ROWS,
    "dashes for units": HEADER + ",-,-\n" + ROWS,
    "long description": "".join("Some words" + ", 1" * (n % 6) + "\n" for n in range(30)) + PLAIN,
    "footnotes": PLAIN + "=====\nEstimates\nMore\n",
    "ARFF": "% a, b\n@relation r\n@attribute town {a,b,c}\n@attribute 'size' real\n@ATTRIBUTE price real\n\n"
    + ("@data\n" + ROWS + "%\n%\n"),
    "units in brackets": HEADER + "(name),(m2),($)\n" + ROWS,
    "footer": PLAIN + "\nSource: the land registry, 2024\nAll rights reserved\n",
    "padded footer": PLAIN + ",,\nPrices are in millions,,\n",
    "total": PLAIN + "Total,16,20.75\n",
    "row count": PLAIN + "(4 rows)\n",
    "end-of-file mark": PLAIN + "\x1a",
    "repeated header": PLAIN.replace("4\n", "4\n" + HEADER),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in the rows only": HEADER + ROWS.replace("\n", ",\n"),
    "trailing separators in the header only": HEADER.replace("\n", ",,\n") + ROWS,
    "a trailing separator in one row": PLAIN.replace("4\n", "4,\n"),
    "empty first column": "".join("," + line for line in PLAIN.splitlines(True)),
    "padded names": ' town ,"size\n",\u00a0price\n' + ROWS,
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "single quotes": "".join("'" + line.replace(",", "','") + "'\n" for line in PLAIN.splitlines()),
    "quotes after a space": "".join('"' + line.replace(",", '", "') + '"\n' for line in PLAIN.splitlines()),
    "whole lines quoted": "".join(f'"{line}"\n' for line in PLAIN.splitlines()),
    "spaces": PLAIN.replace("New York", '"New York"').replace(",", "  "),
    "aligned": "town      size  price\nBern         1    2.5\nNew York     3      4\nBern         5      6\n"
    "Oslo         7   8.25\n",
    "markdown": "```\n|town|size|price|\n|---|--:|--:|\n"
    + "".join(f"|{line.replace(',', '|')}|\n" for line in ROWS.splitlines())
    + "```\n",
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": PLAIN.replace("2.5", '"2,5"').replace("8.25", '"8,25"'),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("expected", [(), ("Price",)])
def test_layouts_give_the_plain_table(tmp_path, form, expected):
    assert columns_of(read(tmp_path, SAME[form], expected=expected)) == WANTED


def test_what_is_skipped_is_said(tmp_path):
    notes = read(tmp_path, "Prices\n" + HEADER + ",m2,$\n" + ROWS + "Total,16,20.75\n").notes
    assert [note.partition(": ")[2] for note in notes] == ["'Prices'.", "'m2 $'.", "'Total 16 20.75'."]


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("1,2\n3,4\n", {"1": [1, 3], "2": [2, 4]}),
        ("1 2\n3 4\n", {"1": [1, 3], "2": [2, 4]}),
        ("1,5;2,5\n3,5;4,5\n", {"1": [1.5, 3.5], "2": [2.5, 4.5]}),
        ("1,2,3\n4,5,6\n7,8,9\n", {"1": [1, 4, 7], "2": [2, 5, 8], "3": [3, 6, 9]}),
        ("?,a\n1,b\n2,a\n", {"1": [None, 1, 2], "2": ["a", "b", "a"]}),
        ("a,x\nb,y\na,y\n", {"1": ["a", "b", "a"], "2": ["x", "y", "y"]}),
        ("kind,side\nb,y\na,y\n", {"kind": ["b", "a"], "side": ["y", "y"]}),
        ("x\n1,5\n2\n", {"x": [1.5, 2]}),
        ("1\n2\n3\n", {"1": [1, 2, 3]}),
        ("town\nNew York\nSan Jose\n", {"town": ["New York", "San Jose"]}),
        ("note\nfine\nlate, again\nlost\nok\n", {"note": ["fine", "late, again", "lost", "ok"]}),
        ("x,y\n1,2\n", {"x": [1], "y": [2]}),
        ("x,y\n1,\n", {"x": [1], "y": [None]}),
        ("x,y,z\n,,a\n1,2,b\n", {"x": [None, 1], "y": [None, 2], "z": ["a", "b"]}),
        ("x,y\nNA,NA\n1,2\n", {"x": [None, 1], "y": [None, 2]}),
        ("0,1,2\n.5,7,1\n2,1,9\n", {"0": [0.5, 2], "1": [7, 1], "2": [1, 9]}),
        ("land,2019,2020\na,5,7\nb,1,3\n", {"land": ["a", "b"], "2019": [5, 1], "2020": [7, 3]}),
        ("id,10,25,50\n1,5,7,2\n2,1,3,1\n", {"id": [1, 2], "10": [5, 1], "25": [7, 3], "50": [2, 1]}),
        ("x,x,X\n1,2,3\n", {"x": [1], "x (2)": [2], "X": [3]}),
        (",x\n0,5\n1,6\n", {"(column 1)": [0, 1], "x": [5, 6]}),
        ('"x" "y"\n"1" 5 7\n"2" 6 8\n', {"(column 1)": [1, 2], "x": [5, 6], "y": [7, 8]}),
        ("#,x\n1,5\n2,6\n", {"#": [1, 2], "x": [5, 6]}),
        ("colour,x\n#fff,5\n#000,6\n", {"colour": ["#fff", "#000"], "x": [5, 6]}),
        ("kind,x\nTotal,1\nPart,2\nTotal,3\n", {"kind": ["Total", "Part", "Total"], "x": [1, 2, 3]}),
        ("grade,x\nGood,1\nPoor,2\nAverage,3\n", {"grade": ["Good", "Poor", "Average"], "x": [1, 2, 3]}),
        ("town,x\nBern,1\nOslo,2\nNew York,\n", {"town": ["Bern", "Oslo", "New York"], "x": [1, 2, None]}),
        ('item,x\n5" disk,1\nplain,2\n3" disk,3\n', {"item": ['5" disk', "plain", '3" disk'], "x": [1, 2, 3]}),
        ('x,note\n1,"open\n2,plain\n3,shut"\n', {"x": [1, 2, 3], "note": ['"open', "plain", 'shut"']}),
        ('x,note\n1,"a\nb, c"\n2,"say ""hi"""\n', {"x": [1, 2], "note": ["a\nb, c", 'say "hi"']}),
        ('x,note\n1,"say \\"hi\\", then"\n2,b\n', {"x": [1, 2], "note": ['say "hi", then', "b"]}),
        ('x,note\n1,"a\n2, b"\n3,"c\n, d"\n', {"x": [1, 3], "note": ["a\n2, b", "c\n, d"]}),
        (",a\n1,b\n,c\n2,d\n", {"1": [None, 1, None, 2], "2": ["a", "b", "c", "d"]}),
        ("x,note\n1,'tis\n2,dogs'\n", {"x": [1, 2], "note": ["'tis", "dogs'"]}),
        ("x\ty\n1\ta, b\n2\tc, d\n", {"x": [1, 2], "y": ["a, b", "c, d"]}),
        ("x;y\n1.234;2,5\n950;1\n", {"x": [1234, 950], "y": [2.5, 1]}),
        ("x;y\n1.234;2.5\n950;1\n", {"x": [1.234, 950], "y": [2.5, 1]}),
        ('x,y\n"1,234",1\n950,2\n', {"x": [1234, 950], "y": [1, 2]}),
        ("x,y\n12 kg,inf\n3.5kg,1\n,nan\n", {"x": [12, 3.5, None], "y": [None, 1, None]}),
        ("x,y\n5k,1\n800,2\n", {"x": [5000, 800], "y": [1, 2]}),
        ("date,y\n19700102,1\n19700103,2\n", {"date": [86400, 172800], "y": [1, 2]}),
        ("day,y\n01/02/1970,1\n01/13/1970,2\n", {"day": [86400, 12 * 86400], "y": [1, 2]}),
        ("x,y\n\u00b0C,1\n\u00e9,2\n".encode("cp1252"), {"x": ["°C", "é"], "y": [1, 2]}),
        ("x,y\n€5 – Größe,1\nnaïve,2\n".encode("cp1252"), {"x": ["€5 – Größe", "naïve"], "y": [1, 2]}),
    ],
)
def test_small_tables(tmp_path, content, wanted):
    assert columns_of(read(tmp_path, content)) == wanted


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["город", "Москва", "Казань", "Новосибирск"]),
        ("gb18030", ["城市名称", "北京市", "上海市", "广州市"]),
        ("cp932", ["都市の名前", "東京都", "大阪府", "さいたま市"]),
        ("cp949", ["도시 이름", "서울특별시", "부산광역시", "대구광역시"]),
        ("cp1252", ["Größe (°C)", "São Paulo", "Besançon", "Åre"]),
        ("utf-8", ["città", "Łódź", "北京市", "�"]),
    ],
)
def test_encodings(tmp_path, encoding, words):
    content = f"{words[0]},x\n" + "".join(f"{word},{n}\n" for n, word in enumerate(words[1:] * 5))
    assert columns_of(read(tmp_path, content.encode(encoding)))[words[0]] == words[1:] * 5


def test_options_settle_what_cannot_be_told(tmp_path):
    assert read(tmp_path, "a,10,7\nb,5,7\n", expected=("a",)).names == ("a", "10", "7")
    assert read(tmp_path, "3,1\n5,7\n", header=True).names == ("3", "1")
    assert read(tmp_path, "a,x\nb,y\n", header=False).rows == 2
    assert read(tmp_path, "x:y\n1:2\n", separator=":").names == ("x", "y")
    assert read(tmp_path, "город,x\nКазань,1\n".encode("cp1251"), encoding="cp1251").names == ("город", "x")
    assert columns_of(read(tmp_path, "x;y\n1,234;1\n", decimal="comma"))["x"] == [1.234]
    assert columns_of(read(tmp_path, "x,y\n1.234,1\n", decimal="comma"))["x"] == [1234]
    assert columns_of(read(tmp_path, "x,y\n01/02/1970,1\n", dates="month-first"))["x"] == [86400]
    assert columns_of(read(tmp_path, "x,y\n1,2\n3\n4,5\n", bad_cells="missing"))["y"] == [2, None, 5]
    assert columns_of(read(tmp_path, "x;y\n-200,0;gone\n1,5;2\n", missing=("-200", "Gone"))) == {
        "x": [None, 1.5],
        "y": [None, 2],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv is empty"),
        (" \n\n", "is empty"),
        ("x,y\n", "has no rows"),
        ("x,y\n1,2\n3\n4,5\n", "table.csv, line 3: 1 of 2 cells: column 'y'"),
        ('x,y\n1,"a\nb"\n\n3,c,d\n4,e\n', "line 5: 3 cells, not 2: 'd' has no column"),
        ("1,2\n3,4,5\n6,7,8\n9,1,2\n", "line 1: 2 of 3 cells"),
        ("a,b,c,d\n1,2,3\n4,5,6\n", "line 1: the header has 4 cells"),
        (PLAIN[:-7], "line 5: .* cut short"),
        (PLAIN + "New York", "line 6: .* cut short"),
        ('x,y\n1,"a"\n2,"b', "line 3: a quote is never closed"),
        ("x;y\n1,234;1\n2,500;2\n", "column 'x' holds numbers such as '1,234'.* decimal='comma'"),
        ("x;y\n1.234;1\n950;2\n", "column 'x' holds numbers such as '1.234'.* decimal='comma'"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "column 'x' holds dates such as '01/02/2024'.* dates='day-first'"),
        (bytes(range(256)) * 9, "binary"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(500), "binary"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ("x,y\n1," + "a" * 1_100_000 + "\n", "line 2: the cell in column 'y' is over the limit"),
        ("1," * 100_001 + "\n", "100,002 columns. The limit"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_text_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        columns_of(read(tmp_path, content))


def test_a_few_words_among_numbers_are_gaps_and_said_to_be(tmp_path):
    table = read(tmp_path, "x,n\n" + "".join(f"{i}.5,{i % 3}\n" for i in range(50)) + "<LOD,3+\n1,1\n")
    assert columns_of(table)["x"][-3:] == [49.5, None, 1]
    assert "'<lod'" in table.verdicts["x"].remark
    assert table.reading("n").form == "words"


def test_columns_are_found_whatever_their_case_or_padding(tmp_path):
    table = read(tmp_path, 'Sale Price,"a, b",x,X\n1,2,3,4\n')
    assert table.find_all([" sale  PRICE,a, b", "X"], "") == ["Sale Price", "a, b", "X"]
    with pytest.raises(InputError, match=r"no column 'sale prize' \(--label\). Did you mean 'Sale Price'"):
        table.find("sale prize", "--label")


def test_a_comment_with_too_few_words_is_no_header(tmp_path):
    comments = "# A monthly record\n#             decimal    monthly\n#             date       mean value\n"
    table = read(
        tmp_path, comments + "".join(f" 1990  {row:3}   {1990 + row / 12:.3f}   300.{row}\n" for row in range(9))
    )
    assert (table.names, table.rows) == (("1", "2", "3", "4"), 9)


def test_a_weather_record_with_units_flags_and_remarks(tmp_path):
    suns = [f"{row}.5{'#' * (row > 200)}" if row > 30 else "---" for row in range(400)]
    rows = "".join(f"  {1950 + row // 12}  {sun}{'  Provisional' * (row > 395)}\n" for row, sun in enumerate(suns))
    table = read(tmp_path, "  yyyy  sun\n  years  (hours)\n" + rows)
    assert columns_of(table)["sun"] == [row + 0.5 if row > 30 else None for row in range(400)]
    assert "Skipped 4 trailing remarks" in table.notes[-1]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            "Start,Q1,Q2\nStart,How was it?,Will you return?\n{'Id': 'start'},{'Id': 'QID1'},{'Id': 'QID2'}\n",
            "Start,Q1,Q2",
        ),
        ("Price,Close,Close\nTicker,AAPL,MSFT\nDate,,\n", "Date,Close AAPL,Close MSFT"),
        ("Price,Close,High\nTicker,AAPL,AAPL\nDate,,\n", "Date,Close,High"),
        (",Rate us,Rate us\n,Speed,Price\n", "(column 1),Rate us Speed,Rate us Price"),
    ],
)
def test_a_header_of_several_rows(header, names, tmp_path):
    table = read(tmp_path, header + "".join(f"2024-05-01 10:{row:02}:00,{row % 7},{row % 5}\n" for row in range(40)))
    assert (",".join(table.names), table.rows) == (names, 40)
