"""One value says which rows are independent. The split, every fold and every interval follow it."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from reading import matrix_of, prepared

import steepest
from steepest.solvers.sgd import epochs
from steepest.workflow.improve.fitting import FoldFit
from steepest.workflow.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def series(rows):
    """In a shuffled file, with the time as its first feature."""
    random = np.random.default_rng(0)
    when, x = random.permutation(rows) * 1.0, random.uniform(-2, 2, rows)
    y = np.abs(x) + when / rows + 0.2 * random.normal(size=rows)
    kind = np.where(random.random(rows) < 0.3, None, np.where(y > 1.5, "high", "low"))
    return pl.DataFrame({"when": when, "x": x, "y": y, "kind": kind.tolist()})


@pytest.fixture
def validations(monkeypatch):
    """For each time that a fit met labelled rows other than its own: its latest time, and their earliest."""
    found, trained_on = [], {}
    train, raw, decisions, hold_out = Predictor.trained, Predictor.raw, FoldFit.decisions, epochs.hold_out

    def times(blocks):
        return {time for block in blocks for time in block.column(0).tolist()}

    def note(own, met):
        if others := met - own:
            found.append((max(own), min(others)))

    def trained(spec, transform, source):
        predictor = train(spec, transform, source)
        trained_on[predictor.linear] = times(source)
        return predictor

    def predicted(self, block):
        if block.labels is not None and self.linear in trained_on:
            note(trained_on[self.linear], times([block]))
        return raw(self, block)

    def decided(self, block):
        note(times([self.fold.train]), times([block]))
        return decisions(self, block)

    def held_out(*arguments):
        note(*map(times, fold := hold_out(*arguments)))
        return fold

    monkeypatch.setattr(Predictor, "trained", trained)
    monkeypatch.setattr(Predictor, "raw", predicted)
    monkeypatch.setattr(FoldFit, "decisions", decided)
    monkeypatch.setattr(epochs, "hold_out", held_out)
    return found


EARLY_STOPPING = steepest.GradientDescent(batch_size=8, validation_fraction=0.2, epochs=20)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (200, {}),
        (3000, {}),
        (200, {"improve": False}),
        (200, {"improve": False, "test_size": 0}),
        (1500, {"improve": False, "degree": 7}),  # too few rows for each weight, so the intervals need folds
        (400, {"improve": False, "model": "lasso"}),
        (400, {"improve": False, "solver": EARLY_STOPPING}),
        (400, {"label": "kind"}),
        (400, {"label": "kind", "self_train": True, "improve": False}),
    ],
)
def test_with_a_split_by_time_no_fold_trains_on_later_rows(validations, rows, options):
    steepest.fit(series(rows), **{"label": "y", "features": "when,x", "split_by": "when"} | options)
    assert len(validations) >= 3
    assert all(latest < earliest for latest, earliest in validations)


def test_the_same_watch_sees_random_folds_train_on_later_rows(validations):
    steepest.fit(series(200), label="y", features="when,x")
    assert all(latest > earliest for latest, earliest in validations)


def shops(seed, count=40, rows=25):
    """Each shop has a size and a luck of its own, so its rows tell little more than one of them does."""
    random, shop = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    size, day = random.normal(size=count)[shop], random.normal(size=len(shop))
    sales = size + day + random.normal(size=count)[shop] + 0.3 * random.normal(size=len(shop))
    return pl.DataFrame({"shop": [f"s{each}" for each in shop], "size": size, "day": day, "sales": sales})


@pytest.mark.parametrize("model", ["linear", "logistic", "poisson"])
def test_errors_by_group_are_the_clustered_sandwich(model, tmp_path):
    table = shops(0)
    X, sales = sm.add_constant(table["size", "day"].to_numpy()), table["sales"].to_numpy()
    y = {"linear": sales, "logistic": 1 * (sales > 0), "poisson": np.round(np.exp(sales / 2))}[model]
    options = {"model": model, "alpha": 0, "improve": False, "test_size": 0, "out": tmp_path / "model.json"}
    found = steepest.fit(table.with_columns(sales=y), label="sales", group="shop", **options).summary()
    peer = {"linear": sm.OLS, "logistic": sm.Logit, "poisson": sm.Poisson}[model](y, X)
    groups = np.unique(table["shop"].to_numpy(), return_inverse=True)[1]
    wanted = peer.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True, disp=0)
    # Libraries differ in whether a likelihood's errors get the factor for the weights, which is 1.001 here.
    assert_allclose(found.std_error, wanted.bse, rtol=1e-9 if model == "linear" else 2e-3)
    assert_allclose(found.p_value, wanted.pvalues, rtol=1e-6 if model == "linear" else 0.1)
    assert "clustered by groups of shop" in repr(found)
    assert_allclose(steepest.load(options["out"]).summary().std_error, found.std_error, rtol=1e-12)


def test_intervals_by_group_cover_the_truth_where_those_by_row_do_not():
    covered = np.zeros((2, 2))
    for seed in range(100):
        for by_group in (0, 1):
            wishes = {"group": "shop"} if by_group else {"ignore": "shop"}
            model = steepest.fit(shops(seed, 100, 10), label="sales", improve=False, test_size=0.5, **wishes)
            summary, (low, high) = model.summary(), model.scores.intervals["rmse"]
            true_rmse = np.sqrt(1.09 + np.sum((summary.estimate - [0, 1, 1]) ** 2))
            covered[by_group] += summary.lower[1] < 1 < summary.upper[1], low < true_rmse < high
    assert covered[0].max() < 75 and covered[1].min() >= 88


def test_copies_stay_on_one_side_and_add_no_evidence():
    random = np.random.default_rng(0)
    once = pl.DataFrame({"x": random.normal(size=200), "y": random.normal(size=200)})
    thrice = pl.concat([once] * 3).sample(fraction=1, shuffle=True, seed=0)
    found = prepared(thrice, label="y")
    pairs = [(found.train, found.test), *found.independence.folds(found.train)]
    assert len(pairs) == 6 and found.independence.kind == "copies"
    assert not any(set(matrix_of(one)[1]) & set(matrix_of(other)[1]) for one, other in pairs)
    plain, copied = (steepest.fit(table, label="y", improve=False, test_size=0) for table in (once, thrice))
    assert_allclose(copied.summary().std_error, plain.summary(once, robust=True).std_error, rtol=0.01)
