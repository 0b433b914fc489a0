import os
from pathlib import Path

import pytest

FIT = "fit houses.csv --label price"


def assert_one_message(ran, *words):
    errors = [line for line in ran.err.splitlines() if not line.startswith(("Warning: ", "Compiling"))]
    assert ran.out == "" and len(errors) == 1 and errors[0].startswith("Error: ")
    assert all(word in errors[0] for word in words), errors[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--label prise", "Did you mean 'price'"),
        ("--seed 1", "--label"),
        ("--label price --features sise", "'sise'"),
        ("--label price --lable x", "--lable"),
        ("--label price --learning-rate -1", "--learning-rate"),
        ("--label price --learning-rate nan", "--learning-rate"),
        ("--label price --learning-rate fast", "'fast'"),
        ("--label price --batch-size 0", "--batch-size"),
        ("--label price --epochs 0", "--epochs"),
        ("--label price --seed -1", "--seed"),
        ("--label price --alpha -1", "--alpha"),
        ("--label price --alpha inf", "--alpha"),
        ("--label price --alpha 1 --model linear", "no penalty"),
        ("--label price --quantile 1", "--quantile"),
        ("--label price --degree 400", "limit"),
        ("--label price --model forest", "'forest'"),
        ("--label price --model logistic", "too many"),
        ("--label price --model logistic --task regression", "is for classification"),
        ("--label price --model huber --solver exact", "exact"),
        ("--label price --model lasso --solver exact", "exact"),
        ("--label price --solver exact --epochs 5", "--epochs"),
        ("--label price --model poisson", "as low as -"),
        ("--label price --test-size 1", "--test-size"),
        ("--label price --test-size nan", "--test-size"),
        ("--label price --test-size 0.3 --test houses.csv", "not both"),
        ("--label price --test nowhere.csv", "nowhere.csv"),
        ("--label price --kind age", "COLUMN=KIND"),
        ("--label price --kind age=colour", "'colour'"),
        ("--label price --self-train", "classification"),
        ("--label price --class-weight balanced", "classification"),
        ("--label town --model ridge", "needs a number"),
        ("--label sold --classes yes", "two classes"),
        ("--label sold --class-weight maybe=2", "'maybe'"),
        ("--label sold --class-weight even", "balanced"),
        ("--label sold --class-weight yes=-1", "positive"),
        ("--label sold --group sold", "one class"),
        ("--label sold --weight price", "weight cannot be -"),
    ],
)
def test_bad_options(run, houses, options, cause):
    houses.with_columns(price=houses["price"] - 100).write_csv("houses.csv")
    Path("m.json").write_text("old")
    assert_one_message(run("fit houses.csv --out m.json", options, status=2), cause)
    assert Path("m.json").read_text() == "old" and sorted(os.listdir()) == ["houses.csv", "m.json"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"x,y\n", "no rows"),
        (b"x,y\n1,2\n", "at least 2"),
        (b"x,y\n1,2\n2,3\n3,4,5\n4,5\n", "line 4"),
        (b"x,y\n1,a\n2,a\n3,a\n", "two classes"),
        (bytes(range(256)) * 9, "bad.csv"),
    ],
)
def test_bad_tables(run, content, cause):
    Path("bad.csv").write_bytes(content)
    assert_one_message(run("fit bad.csv --label y", status=2), "bad.csv", cause)


@pytest.mark.parametrize("command", ["show m.json", "predict m.json houses.csv", "test m.json houses.csv"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"version":2', '"version":99'), "newer"),
        (lambda text: text.replace('"kind":"table"', '"kind":"tree"'), "'tree'"),
        (lambda text: text.replace('"names":["size",', '"names":['), "damaged"),
        (lambda text: text.replace('"scattered":', '"scattered":1'), "damaged"),
        (lambda text: "[]", "not a Steepest model"),
    ],
)
def test_bad_model_files(run, houses, command, damage, cause):
    run(FIT, "--no-improve --out m.json")
    Path("m.json").write_text(damage(Path("m.json").read_text()))
    assert_one_message(run(command, status=2), "m.json", cause)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{FIT} --out houses.csv", "overwrite"),
        (f"{FIT} --report ./houses.csv", "overwrite"),
        ("fit h*.csv --label price --out houses.csv", "overwrite"),
        (f"{FIT} --test other.csv --out other.csv", "overwrite"),
        (f"{FIT} --out same --report same", "own file"),
        (f"{FIT} --out .", "folder"),
        ("fit houses.csv --label unread --out nowhere/m.json", "no folder nowhere"),
        ("predict m.json houses.csv --out houses.csv", "overwrite"),
        ("predict m.json houses.csv --out m.json", "overwrite"),
        ("predict m.json other.csv --out p.csv", "'age'"),
        ("predict m.json houses.csv --keep nothing --out p.csv", "'nothing'"),
        ("predict m.json houses.csv --threshold 0.3 --out p.csv", "two classes"),
        ("predict m.json houses.csv --interval 95 --out p.csv", "0.95"),
        ("predict houses.csv m.json", "houses.csv"),
        ("predict nothing.json houses.csv", "nothing.json"),
        ("update m.json houses.csv --out houses.csv", "overwrite"),
        ("update m.json houses.csv", "--out"),
        ("show m.json --report m.json", "overwrite"),
        ("fly", "fly"),
    ],
)
def test_a_failure_changes_no_file(run, houses, command, cause):
    run(FIT, "--no-improve --out m.json")
    houses.drop("age").write_csv("other.csv")
    Path("p.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert_one_message(run(command, status=2), cause)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_another_name_for_an_input_is_not_overwritten(run, houses):
    os.link("houses.csv", "alias.csv")
    assert_one_message(run(FIT, "--out alias.csv", status=2), "overwrite")
