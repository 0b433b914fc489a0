"""Tables of thousands of columns are parsed and searched in other ways, to the same results."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reading import Shipped, columns_of, saved, small_pieces

import steepest
from steepest.errors import InputError
from steepest.tables import wide
from steepest.tables.read import read_table
from steepest.workflow.improve import fitting

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows=40, columns=600):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)).round(2)
    y = 3 * x[:, 0] + random.normal(0, 0.1, rows)
    x[:, 5:][random.random((rows, columns - 5)) < 0.02] = np.nan
    x[:2, 1] = -999
    return pd.DataFrame(x).add_prefix("g").assign(kind=random.choice(["a, b", "c; d"], rows), y=y.round(3))


@pytest.fixture
def parsed(monkeypatch):
    """Whether each piece was parsed as one column."""
    found, parse = [], wide.parse
    monkeypatch.setattr(wide, "LEAST_WIDTH", 500)
    monkeypatch.setattr(wide, "_CELLS_AT_ONCE", 5000)
    monkeypatch.setattr(wide, "parse", lambda *arguments: found.append(parse(*arguments)) or found[-1])
    return found


@pytest.mark.parametrize("pieces", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ",", "lineterminator": "\r\n"},
        {"na_rep": "NA", "quoting": csv.QUOTE_ALL},
        {"sep": "\t"},
    ],
)
def test_a_wide_file_is_its_frame(options, pieces, parsed, tmp_path, monkeypatch):
    frame = table()
    wanted = frame.replace(-999, np.nan).astype(object).where(lambda own: own.notna(), None).to_dict("list")
    if pieces:
        small_pieces(monkeypatch, 10_000)
    path = saved(tmp_path, frame.to_csv(index=False, **options))
    assert columns_of(read_table(path, spread=Shipped)) == columns_of(read_table(frame)) == wanted
    assert parsed and all(parsed)


def test_odd_lines_of_a_wide_file(parsed, tmp_path):
    lines = table().to_csv(index=False).splitlines(keepends=True)
    wanted = columns_of(read_table(saved(tmp_path, "".join(lines))))
    for odd in ("\n", "," * 601 + "\n", lines[0], "# a pause\n"):
        assert columns_of(read_table(saved(tmp_path, "".join([*lines[:20], odd, *lines[20:]])))) == wanted
    lines[20], lines[21] = "1," + lines[20], lines[21].partition(",")[2]
    with pytest.raises(InputError, match="line 21: 603 cells, not 602"):
        read_table(saved(tmp_path, "".join(lines)))


def test_packing_changes_no_model(monkeypatch):
    packed = steepest.fit(table(), label="y", improve=False, alpha=5)
    monkeypatch.setattr("steepest.tables.batch.WIDE", 10_000)
    monkeypatch.setattr("steepest.workflow.cleaning.cleaning.WIDE", 10_000)
    apart = steepest.fit(table(), label="y", improve=False, alpha=5)
    assert packed.coefficients == pytest.approx(apart.coefficients, abs=1e-9)
    assert packed.to_dict()["columns"] == apart.to_dict()["columns"]


@pytest.mark.parametrize("as_classes", [False, True])
def test_a_fold_fitted_in_the_span_of_its_rows_is_at_the_optimum(as_classes, monkeypatch):
    refit, excess = fitting.Learner.refit, []

    def checked(learner, fit, tuning):
        found = refit(learner, fit, tuning)
        penalty = learner.penalty(fit.fold, fit.terms, tuning)
        if fit.strengths is not None:
            penalty = fitting.replace(penalty, l2=fit.strengths / fit.fold.source.shape.weight)
        problem = fitting.Problem(fit.fold.source, fit.design, learner.loss, penalty, True)
        best = fitting.optimum.solve(problem, found.weights.ravel(), fitting.Tolerance(1e-8)).weights
        value, least, start = (problem.at(x).value for x in (found.weights.ravel(), best.ravel(), problem.constant()))
        excess.append(((value - least) / start, len(fit.terms)))
        whole = fitting.passes.predict(fit.fold.valid, fit.design, found.weights)
        assert_allclose(found.decisions(fit.fold.valid), whole, atol=1e-9)
        return found

    monkeypatch.setattr(fitting.Learner, "refit", checked)
    frame = table(60, 700)
    model = steepest.fit(frame.assign(y=frame["y"] > 0) if as_classes else frame, label="y")
    assert max(excess)[0] < 0.005
    assert as_classes or (any(terms for _, terms in excess) and model.scores["r2"] > 0.8)


def test_shares_are_the_same_among_few_columns_or_many(monkeypatch):
    frame = table(300, 8).assign(note=[f"word{row % 7} and word{row % 11} in row {row}" for row in range(300)])
    model = steepest.fit(frame.assign(y=frame["y"] + 3 * frame["g2"] * frame["g3"]), label="y")
    few = model.explain(frame)
    monkeypatch.setattr("steepest.workflow.explain._FEW_COLUMNS", 0)
    assert_allclose(pd.DataFrame(model.explain(frame)), pd.DataFrame(few), atol=1e-9)
    assert any(columns[1:] for columns in model.fitted.features.columns)
