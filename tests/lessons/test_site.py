"""What `steepest learn` writes, what it leaves alone, and the Python that its pages show."""

import json
import re
import shutil
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from support import shared

import steepest
from steepest import InputError, examples, plots
from steepest.cli import main
from steepest.lessons import material, pages
from steepest.lessons.catalogue import chapters, find
from steepest.lessons.loops import LOOPS
from steepest.native import store
from steepest.options.commands import SampleOptions
from steepest.report.colours import COLOURS

pytestmark = pytest.mark.filterwarnings("ignore")


def boards(html):
    return [json.loads(data) for data in re.findall(r'(?s)<script type="application/json">(.*?)</script>', html)]


@pytest.mark.parametrize("which", ["site", "own_site"])
def test_the_python_on_a_page_runs_alone_and_prints_what_the_page_says(which, request, monkeypatch, capsys):
    monkeypatch.chdir(folder := request.getfixturevalue(which))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 10_000_000
    random = np.random.default_rng(0)
    for chapter in chapters():
        html = (folder / chapter.file).read_text("utf-8")
        assert str(folder) not in html and len(boards(html)) == len(chapter.sections)
        for board in boards(html):
            parts, scenes = board["parts"], board["scenes"]
            for scene in random.choice(scenes, 4 if parts[scenes[0]["printed"]] else 1):
                capsys.readouterr()
                exec("\n".join(parts[line] for line in scene["code"]), {})
                printed = capsys.readouterr().out
                assert printed == parts[scene["printed"]] or (chapter.timed and printed.startswith("{50: "))


def test_the_tutorials_pictures_are_runs_of_the_lessons(site):
    def drawn(file, scene, plot, mark):
        board = boards((site / file).read_text("utf-8"))[0]
        return board["parts"][board["parts"][board["scenes"][scene]["plots"][plot]]["marks"][mark][1]]["y"]

    X, y = examples.flats()
    for place, axes in enumerate(plots.learning_rates(steepest.StandardScaler().fit_transform(X), y).axes):
        np.testing.assert_allclose(drawn("scaling.html", 6 + place, 2, 1), axes.lines[0].get_ydata(), rtol=1e-5)
    test_errors = plots.polynomial_degrees(*examples.wave(), degrees=(15,)).axes[1].lines[1].get_ydata()
    np.testing.assert_allclose(drawn("polynomials.html", 0, 1, 2), test_errors, rtol=1e-5)


def test_it_replaces_only_its_own_unchanged_files(site, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pages, "render", lambda chapter, rows: "new")
    shutil.copytree(site, folder := tmp_path / "lessons")
    (folder / "notes.txt").write_text("mine")
    assert main(["learn", "loss", "--out", str(folder)]) == 0
    assert "loss.html in a browser" in capsys.readouterr().out
    assert (folder / "notes.txt").read_text() == "mine" and (folder / "loss.html").read_text().startswith("new")
    monkeypatch.setattr(pages, "render", lambda chapter, rows: "newer")
    for name in ("online.html", "plotly.min.js"):
        for changed in (b"<p>mine", b"", b" " + (written := (folder / name).read_bytes())):
            (folder / name).write_bytes(changed)
            before = {path: path.read_bytes() for path in folder.iterdir()}
            assert main(["learn", "--out", str(folder)]) == 2
            assert f"{name} was not written by" in capsys.readouterr().err
            assert before == {path: path.read_bytes() for path in folder.iterdir()}
        (folder / name).write_bytes(written)
    assert main(["learn", "--out", str(folder / "notes.txt")]) == 2


@pytest.mark.parametrize(("is_terminal", "flags"), [(True, []), (True, ["--no-open"]), (False, [])])
def test_only_a_terminal_opens_a_browser(is_terminal, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pages, "render", lambda chapter, rows: "")
    monkeypatch.setattr("webbrowser.open", (urls := []).append)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    assert main(["learn", "The Gradient", *flags]) == 0
    assert urls == [(tmp_path / "steepest-lessons" / "gradient.html").as_uri()] * (is_terminal and not flags)


def test_listing_names_every_lesson_and_loads_nothing_of_them(tmp_path):
    code = (
        "import sys, steepest.cli as c; c.main(['learn', '--list']); assert not {'plotly', 'sklearn'} & {*sys.modules}"
    )
    listed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    names = [line.split()[0] for line in listed.stdout.splitlines()[1:]]
    assert len(names) == 12 and [find(name) for name in names] == chapters()[1:] and not list(tmp_path.iterdir())
    assert all(name in steepest.lesson.__doc__ for name in names)
    assert find("Learning_Rate") is find(4) is find("The learning rate") is find("learning-rate.html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gradiant"], "Did you mean 'gradient'?"),
        (["--table", "t.csv"], "need --label and --feature too"),
        (["--label", "y", "--feature", "x"], "need --table too"),
        (["--table", "t.csv", "--label", "y", "--feature", "x"], "There is no file t.csv"),
    ],
)
def test_a_bad_command_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["learn", *arguments]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="no lesson"):
        steepest.lesson("gradiant")


Z = np.random.default_rng(0).normal(size=(2, 400))
AWKWARD = {
    "an exact line on few rows": {"x": np.arange(12.0), "y": 2 * np.arange(12.0)},
    "extreme units": {"x": 1e-20 * Z[0], "y": 1e25 * Z.sum(axis=0)},
    "rare flags": {"x": 1 * (Z[0] > 1.8), "y": np.where(Z[1] > 2.2, "rare", "usual")},
    "two twins and a label of zeros": {
        "x": np.exp(3 * Z[0]),
        "w": 2 * np.exp(3 * Z[0]),
        "y": np.r_[np.zeros(398), 5, 9],
    },
}


@pytest.mark.parametrize("case", [*AWKWARD, "a real file"])
def test_awkward_columns_make_every_lesson(case):
    if case in AWKWARD:
        options = SampleOptions(table=AWKWARD[case], label="y", feature=[*AWKWARD[case]][:-1])
    else:
        table = shared("messy/WA_Fn-UseC_-Telco-Customer-Churn.csv")
        options = SampleOptions(table=table, label="churn", feature="tenure,TotalCharges")
    rows = material.chosen(options)
    for board in (
        own for each in chapters() if each.name != "reinforcement" for own in boards(pages.render(each, rows))
    ):
        plots = (board["parts"][place] for scene in board["scenes"] for place in scene["plots"])
        ranges = np.array([axis["range"] for plot in plots for axis in board["parts"][plot["axes"]]], float)
        assert (ranges[:, 0] < ranges[:, 1]).all()


def test_the_loops_that_are_compiled_ahead_are_those_that_the_lessons_call(tmp_path):
    code = (
        "from steepest.native import loader; from steepest.cli import main; load = loader.object_code\n"
        "loader.object_code = lambda loop: print(':'.join(filter(None, loop))) or load(loop); main(['learn'])"
    )
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert set(ran.stdout.splitlines()[:-1]) == set(f"{LOOPS} {store._USUAL}".split())


# Machado, Oliveira and Fernandes (2009), at full severity: protanopia, deuteranopia and tritanopia.
BLINDNESS = [
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
]


@pytest.mark.parametrize("matrix", BLINDNESS)
def test_series_differ_for_colour_blind_readers(matrix, site):
    """By CIE's distance for the three colours that name series, and always by their shapes too."""
    linear = ((np.array([list(bytes.fromhex(own[1:])) for own in COLOURS[:3]]) / 255 + 0.055) / 1.055) ** 2.4
    to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
    x, y, z = np.cbrt(to_xyz @ np.clip(matrix @ linear.T, 0, 1))
    seen = np.c_[116 * y, 500 * (x - y), 200 * (y - z)]
    assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 10
    for board in (own for chapter in chapters() for own in boards((site / chapter.file).read_text("utf-8"))):
        for plot in (board["parts"][place] for place in board["scenes"][-1]["plots"]):
            looks = {own["name"]: own for own in (board["parts"][mark[0]] for mark in plot["marks"]) if own["name"]}
            shapes = {re.sub(r'"(color|name)": "[^"]*"', "", json.dumps(own)) for own in looks.values()}
            assert len(shapes) == len(looks), plot["title"]
