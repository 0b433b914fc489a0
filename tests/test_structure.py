"""Rules about the source itself. The order of the layers is checked by `lint-imports`."""

import ast
import graphlib
import importlib
from collections import Counter
from pathlib import Path

import grimp
import pytest

import steepest
from steepest.modelfile import schema
from steepest.objective.losses import LOSSES

SOURCE = Path(steepest.__file__).parent
TREES = {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}
CLASSES = [(node.name, name) for name, tree in TREES.items() for node in ast.walk(tree) if type(node) is ast.ClassDef]


def test_no_files_import_one_another_in_a_circle():
    """Imports inside functions, and those for type checkers only, count too."""
    graph = grimp.build_graph("steepest", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "steepest.cli.text" in imports["steepest.cli.commands"]
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(TREES)


def test_no_two_classes_share_a_name():
    assert [name for name, count in Counter(name for name, _ in CLASSES).items() if count > 1] == []


def compared_loss_names(tree):
    """The names of losses that are compared with anything, and any `loss.name` that is."""
    tests = (node for node in ast.walk(tree) if isinstance(node, ast.Compare | ast.MatchValue))
    parts = [part for node in tests for part in ast.walk(node)]
    literals = [part.value for part in parts if isinstance(part, ast.Constant) and part.value in LOSSES]
    return literals + [text for part in parts if (text := ast.unparse(part)).endswith("loss.name")]


def test_no_code_outside_the_losses_compares_a_loss_s_name():
    assert compared_loss_names(ast.parse('a in ("poisson", "x") or spec.loss.name == b')) == [
        "poisson",
        "spec.loss.name",
    ]
    found = {
        name: own
        for name, tree in TREES.items()
        if name != "objective/losses.py" and (own := compared_loss_names(tree))
    }
    assert found == {}


@pytest.mark.parametrize("record", schema.KEYS)
def test_each_record_of_the_model_file_still_has_its_class(record):
    """A class that is renamed must be renamed in the schema, where its keys stay."""
    module = importlib.import_module("steepest." + dict(CLASSES)[record].removesuffix(".py").replace("/", "."))
    assert isinstance(getattr(module, record), type)
