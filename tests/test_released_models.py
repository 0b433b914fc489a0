"""Every model that a release has saved still opens, answers as it did, and goes on learning."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import FIXTURES, MAKERS, answers, learned, new_rows

import steepest
from steepest.api.fitting import RESTORERS
from steepest.cli import main
from steepest.modelfile.schema import VERSION

SAVED = sorted(FIXTURES.glob("version-*/*.model.json"))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def each(prefix=""):
    paths = [path for path in SAVED if path.name.startswith(prefix)]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def assert_answers(found, path, when="saved"):
    expected = json.loads(path.with_name(path.name.replace(".model.", ".answers.")).read_text())[when]
    assert expected
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(found[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
        else:
            assert found[name] == values, name


@each()
def test_it_answers_as_it_did_and_saves_again(path, tmp_path):
    steepest.load(path).save(again := tmp_path / "again.json")
    for saved in (path, again):
        assert_answers(answers(steepest.load(saved), new_rows(path.parent)), path)


@each("online_")
def test_a_stream_goes_on_from_its_saved_state(path):
    model, rows = steepest.load(path), new_rows(path.parent)
    assert_answers(answers(learned(model, rows), rows), path, "after learning")


@each("table_")
def test_the_command_shows_it_and_predicts(path, tmp_path):
    out, page = tmp_path / "out.csv", tmp_path / "page.html"
    assert main(["show", str(path), "--report", str(page)]) == 0
    assert main(["predict", str(path), str(path.parent / "rows.csv"), "--out", str(out)]) == 0
    assert len(out.read_text().splitlines()) == 1 + len(new_rows(path.parent))
    assert "<table" in page.read_text("utf-8")


def test_every_kind_has_a_fixture_in_the_current_version():
    """If not, add a maker to tests/released.py and run it."""
    paths = [FIXTURES / f"version-{VERSION}" / f"{name}.model.json" for name in MAKERS]
    documents = [json.loads(path.read_text("utf-8")) for path in paths]
    assert {document["version"] for document in documents} == {VERSION}
    assert {document["kind"] for document in documents} == set(RESTORERS)
    savable = {name for name in steepest.__all__ if hasattr(getattr(steepest, name), "save")}
    found = {type(steepest.load(path)).__name__ for path in paths}
    assert found == savable | {"ClusterModel", "ComponentModel"}
