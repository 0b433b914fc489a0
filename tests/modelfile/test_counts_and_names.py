"""An estimator's file whose counts or names are impossible is refused when it is opened."""

import json

import numpy as np
import pytest
from released import FIXTURES
from scipy import sparse

import steepest
from steepest import InputError
from steepest.modelfile.schema import VERSION

DOCUMENTS = {
    path.name: json.loads(path.read_text("utf-8")) for path in FIXTURES.glob(f"version-{VERSION}/*.model.json")
}
ESTIMATORS = sorted(name for name, document in DOCUMENTS.items() if document["kind"] == "estimator")
COUNTS = {"count", "rows", "classes", "scattered", "width", "degree", "columns", "lowest", "highest"}
COUNTS |= {"iterations", "choices"}
EXACT = {"count", "classes", "scattered", "width", "columns"}  # which the arrays settle


def damages(record):
    """Each key of a record or of its parts, with a value that it cannot have."""
    for key, value in record.items():
        wrong = []
        if key in COUNTS and type(value) is int:
            wrong = [-1, 2**62, *[value + 1] * (key in EXACT)]
        elif key in ("total_weight", "weight"):
            wrong = [-1.0, "inf"]
        elif key in ("names", "classes") and value:
            wrong = [value[1:], [*value, "more"], [value[1], *value[1:]], [None, *value[1:]]]
        elif key == "levels" and value:
            place, own = next(iter(value.items()))
            wrong = [{"99": own}, {"-1": own}, {place: []}, {place: own[1:]}, {place: [own[1], *own[1:]]}]
        elif key == "collinear":
            wrong = [[[-1]], [[10**6]]]
        yield from ((record, key, own) for own in wrong)
        if isinstance(value, dict) and key != "parameters":
            yield from damages(value)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_it_is_refused(name, tmp_path):
    document, path, opened = DOCUMENTS[name], tmp_path / name, []
    cases = list(damages(document["model"]))
    for record, key, wrong in cases:
        right, record[key] = record[key], wrong
        path.write_text(json.dumps(document))
        record[key] = right
        try:
            steepest.load(path)
            opened.append((key, wrong))
        except InputError as error:
            assert "is damaged" in str(error)
    assert len(cases) > 3 and opened == []


@pytest.mark.parametrize("degree", [1, 2])
def test_a_model_that_has_had_sparse_and_dense_rows_opens(degree, tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = steepest.SGDRegressor(degree=degree).fit(sparse.csr_array(X), X[:, 0]).learn_one(X[0], 1.0)
    model.save(tmp_path / "model.json")
    assert steepest.load(tmp_path / "model.json").predict(X) == pytest.approx(model.predict(X))
