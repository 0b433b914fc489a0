import pickle
import re
import shlex
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest

import steepest
from steepest.cli import main

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning", "error:Glyph"),
    pytest.mark.filterwarnings("ignore::steepest.errors.TrainingWarning", "ignore:.*training range"),
]
STEPS = ["1 Get", "2 Clean", "3 Train", "4 Test", "5 Improve"]


@pytest.fixture
def houses():
    random = np.random.default_rng(0)
    size, age = random.uniform(30, 200, 600), random.uniform(0, 80, 600)
    town = random.choice(["north", "south", "west"], 600)
    price = 500 + 3 * size + (age - 40) ** 2 / 8 + 60 * (town == "north") + random.normal(0, 5, 600)
    sold = np.where(size / 30 - age / 12 + random.logistic(size=600) > 1, "yes", "no")
    return pl.DataFrame({"size": size, "age": age, "town": town, "price": price, "sold": sold})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


def titles(page):
    return page.locator("figcaption b").all_inner_texts()


def cells(table):
    return [row.locator("th, td").all_inner_texts() for row in table.locator("tbody tr").all()]


def test_a_regression_opens_with_its_verdict_and_shows_the_five_steps(houses, path, view):
    model = steepest.fit(houses, "price", ignore="sold", report=path)
    page = view(path)
    assert page.locator("h2").all_inner_texts()[:7] == ["It beats the baseline", "What the model says", *STEPS]
    assert model.verdict in page.inner_text(".verdict")
    assert page.inner_text(".tiles .value") == f"{model.scores['r2']:.3f}"
    assert {"Predicted against actual", "Residuals", "size", "age", "town"} <= set(titles(page))
    assert ["town", "category", "0", "3 levels"] in cells(page.locator("#clean"))
    assert page.locator("#improve tr.step", has_text="Curves").locator(".kept").count() == 1


def test_a_classifier_shows_its_confusion_matrix(houses, path, view):
    train, test = houses[:400], houses[400:]
    model = steepest.fit(train, "sold", test=test, report=path)
    page, predicted, actual = view(path), model.predict(test), test["sold"].to_numpy()
    assert {"Confusion matrix", "ROC curve", "Calibration"} <= set(titles(page))
    counts = [[a, *(str(((actual == a) & (predicted == p)).sum()) for p in ("no", "yes"))] for a in ("no", "yes")]
    assert cells(page.locator(".confusion")) == counts


def test_a_text_model_shows_its_telling_words(path, view):
    random = np.random.default_rng(0)
    filler, good = ([f"word{letter}{other}" for letter in "abcdef" for other in "abcdef"], random.random(400) < 0.5)
    review = [" ".join([*random.choice(filler, 7), "superb" if liked else "awful"]) for liked in good]
    steepest.fit(pl.DataFrame({"review": review, "liked": good}), "liked", report=path)
    page = view(path)
    words = page.locator("[aria-label='review'] th").all_inner_texts()
    assert (words[0], words[-1]) == ("superb", "awful")


@pytest.mark.parametrize("rate", [0.1, 1e300])
def test_a_diverged_run_says_what_to_do_and_shows_no_scores(houses, path, view, rate):
    model = steepest.fit(houses, "price", features="size", learning_rate=rate, report=path)
    page = view(path)
    assert page.inner_text(".verdict h2") == "It diverged"
    assert model.diagnosis in page.inner_text(".verdict")
    assert {"Loss by epoch", "Other learning rates", "Column as given"} <= set(titles(page))
    assert page.locator(".tiles, #test table, #effects").count() == 0


@pytest.mark.parametrize("task", ["number", "class"])
def test_names_and_cells_stay_text(houses, tmp_path, path, view, task):
    names = ["<script>alert(1)</script>", r"$\frac{ cost $", '"><img src=x onerror=a()>', "价格 $a_$ {{7*7}}", "&lt;_"]
    levels = {"north": "</td><b>bold", "south": "$x^$ &amp;", "west": "_</svg>नमस्ते"}
    frame = houses.with_columns(pl.col("town").replace(levels)).rename(dict(zip(houses.columns, names, strict=True)))
    frame.write_csv(table := tmp_path / "a & b.csv")
    label = names[3] if task == "number" else names[2]
    steepest.fit(table, label, report=path)
    page = view(path)
    assert page.title() == f"Predicting {label}"
    assert [row[0] for row in cells(page.locator("#clean"))] == names
    drawn = set(page.locator("svg text").all_text_contents())
    assert ({names[1], names[3]} if task == "number" else set(levels.values())) <= drawn
    assert all(level in page.inner_text("main") for level in levels.values())


def test_a_page_stays_small_for_a_table_that_is_large_in_every_way(path, view):
    random, long = np.random.default_rng(0), "<&>" * 400
    columns = {f"{long}{at}": random.normal(size=3000) for at in range(450)}
    columns["kind"] = [f"{long}{code}" for code in random.integers(0, 60, 3000)]
    columns[long] = random.normal(size=3000)
    frame = pl.DataFrame(columns)
    steepest.fit(frame, long, kind={"kind": "category"}, improve=False, report=path)
    assert "columns are not listed" in view(path).inner_text("#clean")
    steepest.fit(frame[:, -4:], "kind", improve=False, report=path)
    assert "Commonest mistakes" in titles(view(path))


def test_the_command_on_the_page_makes_the_same_model(houses, tmp_path, path, view):
    houses.rename({"price": "it's $ price"}).write_csv(table := tmp_path / "my houses.csv")
    model = steepest.fit(table, "it's $ price", ignore=["sold"], seed=3, model="lasso", report=path)
    program, *arguments = shlex.split(view(path).inner_text("#again code"))
    assert program == "steepest"
    assert main([*arguments, "--out", str(tmp_path / "again.json")]) == 0
    assert steepest.load(tmp_path / "again.json").coefficients == model.coefficients


@pytest.mark.parametrize("label", ["price", "sold", "town"])
def test_a_loaded_model_writes_the_same_page(houses, tmp_path, path, label):
    steepest.fit(houses, label, out=tmp_path / "model.json", report=path)
    steepest.load(tmp_path / "model.json").report(tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == path.read_bytes()


def test_rows_kept_for_pictures_are_never_saved(houses, tmp_path, path):
    model = steepest.fit(houses, "sold", features="size,age", improve=False, out=tmp_path / "m.json", report=path)
    assert "Decision regions" in path.read_text("utf-8")
    saved, pickled = (tmp_path / "m.json").read_text("utf-8"), pickle.dumps(model)
    for size in houses["size"].sort()[100:120].to_numpy():
        assert str(size) not in saved and size.tobytes() not in pickled


@pytest.mark.parametrize(
    ("label", "options", "expected"),
    [
        ("price", {"features": "age"}, "Error by degree"),
        ("price", {"features": "size,age", "solver": "sgd", "improve": False}, "Standardised columns"),
        ("price", {"features": "town", "solver": "minibatch"}, "Loss by epoch"),
        ("price", {"model": "poisson", "solver": "batch", "improve": False}, "Batch, mini-batch"),
        ("price", {"model": "huber", "degree": 2, "weight": "size"}, "Residuals"),
        ("price", {"quantile": 0.9, "features": "size"}, "Pinball loss"),
        ("price", {"model": "lasso", "alpha": 1e9, "improve": False}, "It underfits"),
        ("price", {"test_size": 0, "improve": False}, "p-value"),
        ("price", {"refit": True, "improve": False}, "learned again from every row"),
        ("sold", {"model": "perceptron", "features": "size,age"}, "Mistakes by epoch"),
        ("sold", {"learning_rate": 0.5, "scale": "standard", "epochs": 1}, "Other learning rates"),
        ("town", {"model": "adaline", "features": "size,age", "degree": 2}, "Decision regions"),
        ("town", {"solver": "sgd", "weight": "age", "improve": False}, "against the average class"),
    ],
)
def test_every_kind_of_model_has_a_page(houses, path, label, options, expected):
    steepest.fit(houses, label, report=path, **options)
    text = path.read_text("utf-8")
    assert expected in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


@pytest.mark.parametrize(("unit", "offset", "rows"), [(1e-30, 0, 60), (1e60, 0, 60), (1, 1e12, 60), (1, 0, 6)])
def test_odd_sizes_have_a_page(houses, path, unit, offset, rows):
    frame = houses[:rows].select(pl.col("size", "price") * unit + offset)
    steepest.fit(frame, "price", solver="batch", report=path)
    assert not re.search(r"\b(nan|inf)\b", path.read_text("utf-8"))


def test_an_updated_model_says_that_its_scores_are_older(houses, path):
    steepest.fit(houses[:400], "price").update(houses[400:]).report(path)
    text = path.read_text("utf-8")
    assert "before the model was updated" in text and "Learned from 200 rows" in text


def test_the_users_matplotlib_settings_neither_matter_nor_change(houses, tmp_path, path):
    model = steepest.fit(houses, "sold", improve=False, report=path)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "savefig.bbox": "tight"}):
        before = matplotlib.rcParams.copy()
        model.report(tmp_path / "again.html")
        assert dict.__eq__(matplotlib.rcParams, before)
    assert (tmp_path / "again.html").read_bytes() == path.read_bytes()


def test_a_report_imports_nothing_slow(houses, tmp_path, path):
    houses.write_csv(table := tmp_path / "houses.csv")
    script = (
        "import sys, steepest; steepest.fit(sys.argv[1], 'sold', report=sys.argv[2]); "
        "print({'sklearn', 'pandas', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", script, table, path], capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == "set()" and path.exists()
