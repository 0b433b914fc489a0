"""Weights are relative unless they are said to be counts, and every table of errors says what it rests on."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import steepest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PLAIN = {"label": "y", "improve": False}
KINDS = {
    "linear": ({}, lambda: steepest.LinearRegression()),
    "logistic": ({"alpha": 0}, lambda: steepest.LogisticRegression(C=np.inf)),
    "poisson": ({"model": "poisson"}, lambda: steepest.PoissonRegressor(alpha=0)),
    "gamma": ({"model": "gamma"}, lambda: steepest.GammaRegressor(alpha=0)),
}


def drawn(kind, rows=120, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2))
    labels = {
        "linear": x[:, 0] + random.normal(size=rows),
        "logistic": 1 * (x[:, 0] > random.logistic(size=rows)),
        "poisson": random.poisson(np.exp(1 + x[:, 0] / 2)),
        "gamma": random.gamma(2, np.exp(x[:, 0] / 2)),
    }
    return x, labels[kind], random.integers(1, 9, rows)


def frame(x, y, w):
    return pl.DataFrame(x).with_columns(y=y, w=w)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_an_estimators_errors_ignore_the_unit_and_counts_are_rows(kind, robust):
    (x, y, w), make = drawn(kind), KINDS[kind][1]

    def errors(x, y, w, **options):
        return make().fit(x, y, w).summary(x, y, robust, sample_weight=w, **options).std_error

    for other in (w * 500, w / w.sum()):
        assert_allclose(errors(x, y, other), errors(x, y, w), rtol=1e-5)
    assert_allclose(errors(x, y, w + 0.5 * (np.arange(120) == 0)), errors(x, y, w), rtol=0.02)
    assert_allclose(errors(x, y, w, counts=True), errors(x.repeat(w, axis=0), y.repeat(w), None), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tables_errors_and_intervals_ignore_the_unit(kind):
    x, y, w = drawn(kind)
    first, second = (steepest.fit(frame(x, y, own), weight="w", **PLAIN, **KINDS[kind][0]) for own in (w, w / 7e4))
    assert_allclose(first.summary().std_error, second.summary().std_error, rtol=1e-5)
    assert_allclose(list(first.scores.intervals.values()), list(second.scores.intervals.values()), rtol=1e-5)
    if kind != "logistic":
        assert_allclose(*(own.predict_interval(frame(x, y, w)) for own in (first, second)), rtol=1e-5)


@pytest.mark.parametrize("improve", [False, True])
def test_the_default_penalty_ignores_the_unit_too(improve):
    x, y, w = drawn("logistic")
    first, second = (steepest.fit(frame(x, y, own), label="y", weight="w", improve=improve) for own in (w, w / 7e4))
    assert first.coefficients == pytest.approx(second.coefficients, rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_counts_in_a_table_are_rows(kind):
    (x, y, w), options = drawn(kind, 40), PLAIN | KINDS[kind][0] | {"test_size": 0}
    table, repeated = frame(x, y, w), frame(x, y, w)[np.repeat(np.arange(40), w)]
    # A trace of noise keeps the repeated rows from being taken for copies.
    repeated = repeated.with_columns(pl.col("column_1") + 1e-9 * np.arange(len(repeated))).drop("w")
    counted, whole = steepest.fit(table, weight="w", counts=True, **options), steepest.fit(repeated, **options)
    assert_allclose(counted.summary().std_error, whole.summary().std_error, rtol=1e-5)
    assert f"count as {w.sum()}" in counted.summary().note
    ours, theirs = counted.test(table).intervals, whole.test(repeated).intervals
    assert_allclose(list(ours.values()), list(theirs.values()), rtol=1e-3 if kind != "logistic" else 0.05)


def test_counts_must_be_whole_and_need_a_column():
    x, y, w = drawn("linear")
    with pytest.raises(steepest.InputError, match=r"row 1, column 'w': a count of rows cannot be"):
        steepest.fit(frame(x, y, w + 0.5), weight="w", counts=True, **PLAIN)
    with pytest.raises(steepest.InputError, match="counts needs weight"):
        steepest.fit(frame(x, y, w), counts=True, **PLAIN)


def test_under_relative_weights_a_tables_errors_are_hc3_and_survive_an_update():
    x, y, w = drawn("linear")
    model = steepest.fit(frame(x, y, w), weight="w", test_size=0, **PLAIN)
    roots = np.sqrt(w)
    assert_allclose(model.summary().std_error, sm.OLS(y * roots, sm.add_constant(x) * roots[:, None]).fit().HC3_se)
    assert (model.summary().errors, model.summary(counts=True).errors) == ("robust", "classic")
    more = frame(*drawn("linear", 2000, 1))
    whole = steepest.fit(frame(x, y, w).vstack(more), weight="w", test_size=0, **PLAIN)
    assert_allclose(model.update(more).summary().std_error, whole.summary().std_error, rtol=0.02)


@pytest.mark.parametrize(("rows", "improve"), [(150, False), (3000, False), (600, True)])
def test_prediction_intervals_follow_the_weights(rows, improve):
    random = np.random.default_rng(0)
    x, w = random.normal(size=30_000), np.where(random.random(30_000) < 0.2, 100, 1)
    table = pl.DataFrame({"x": x, "w": w, "y": 4 * np.abs(x) + random.normal(size=30_000) * np.where(w > 1, 5, 1)})
    new, covered = table[-10_000:], []
    for part in table[: 6 * rows].iter_slices(rows):
        low, high = steepest.fit(part, label="y", weight="w", improve=improve).predict_interval(new).T
        covered.append(np.average(new["y"].is_between(pl.Series(low), pl.Series(high)), weights=new["w"]))
    assert 0.91 < np.mean(covered) < 0.98


def test_overdispersed_counts_give_honest_p_values():
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        x = random.normal(size=(300, 2))
        y = random.poisson(random.gamma(1, 50 * np.exp(x[:, 0] / 3)))
        table = steepest.fit(pl.DataFrame(x).with_columns(y=y), model="poisson", test_size=0, **PLAIN)
        found.append([own.summary().p_value[2] for own in (table, steepest.PoissonRegressor(alpha=0).fit(x, y))])
    assert (np.mean(np.array(found) < 0.05, axis=0) <= 0.11).all()


@pytest.mark.parametrize("kind", KINDS)
def test_robust_errors_take_only_the_training_rows(kind):
    (x, y, w), (other_x, other_y, other_w) = drawn(kind), drawn(kind, seed=1)
    model = KINDS[kind][1]().fit(x, y, w)
    table = steepest.fit(frame(x, y, w), weight="w", test_size=0, **PLAIN, **KINDS[kind][0])
    wanted = model.summary(x, y, True, sample_weight=w).std_error
    assert_allclose(model.summary(x[::-1], y[::-1], True, sample_weight=3 * w[::-1]).std_error, wanted)
    assert_allclose(table.summary(frame(x, y, w), robust=True).std_error, wanted, rtol=1e-5)
    for rows, cause in [
        ((x[:20], y[:20], w[:20]), "just the 120 training rows"),
        ((other_x, y, w), "other values or other weights"),
        ((x, y, other_w), "other values or other weights"),
        ((x, y, np.ones(120)), "other values or other weights"),
        ((x, other_y, w), "other labels"),
    ]:
        with pytest.raises(steepest.InputError, match=cause):
            model.summary(*rows[:2], robust=True, sample_weight=rows[2])
        with pytest.raises(steepest.InputError, match=cause):
            table.summary(frame(*rows), robust=True)


def test_the_rows_of_an_exact_fit_are_its_own():
    x = drawn("linear")[0] + 1e4
    y = x @ [1e3, -3] + 1e6
    assert_allclose(steepest.LinearRegression().fit(x, y).summary(x, y, robust=True).std_error[1:], 0, atol=1e-7)


def test_class_weights_and_unknown_kinds_are_refused():
    x, y, w = drawn("logistic")
    with pytest.raises(steepest.InputError, match="class_weight"):
        steepest.LogisticRegression(C=np.inf, class_weight="balanced").fit(x, y).summary(x, y, robust=True)
    with pytest.raises(steepest.InputError, match="robust must be True or False, not 'cluster'"):
        steepest.LinearRegression().fit(x, y).summary(x, y, robust="cluster")
    with pytest.raises(steepest.InputError, match="robust must be True or False, not 'HC3'"):
        steepest.fit(frame(x, y, w), alpha=0, **PLAIN).summary(frame(x, y, w), robust="HC3")


@pytest.mark.parametrize("size", [1, 1000])
def test_a_table_of_frequencies_is_split_as_the_rows_that_it_counts(size):
    shares = {"a": 0.65, "b": 0.6, "c": 0.35, "d": 0.1}
    cells = [
        (own, y, round(1000 * size * (share if y else 1 - share))) for own, share in shares.items() for y in (0, 1)
    ]
    table = pl.DataFrame(cells, schema=["school", "y", "n"], orient="row")
    model = steepest.fit(table, label="y", weight="n", counts=True)
    assert model.predict_proba({"school": list(shares)})[:, 1] == pytest.approx(list(shares.values()), abs=0.03)
    assert "model beats" in model.verdict and model.scores["accuracy"] == pytest.approx(0.7, abs=0.04)
    assert model.scores.confusion.sum() == pytest.approx(800 * size, rel=0.01)
    whole = steepest.fit(table, label="y", weight="n", counts=True, alpha=0, test_size=0, improve=False)
    assert_allclose(whole.summary(table, robust=True).std_error, whole.summary().std_error, rtol=1e-4)
