"""An update is near one fit to all the rows, in whatever order they come."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import steepest
from benchmarks import updates
from steepest.linear import update
from steepest.objective.prior import Prior

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(name, rows, seed=0, levels=5):
    return updates.table(np.random.default_rng(seed), name, rows, levels)


def fit(name, rows, **options):
    return steepest.fit(rows, label="y", improve=False, test_size=0, **updates.MODELS[name][0] | options)


@pytest.mark.parametrize("order", ["by label", "drifted"])
@pytest.mark.parametrize("name", updates.MODELS)
def test_it_is_within_a_percent_of_one_fit(name, order):
    assert updates.ratio(name, order, seed=0, rows=3000) < 1.01


@pytest.mark.parametrize("name", ["logistic", "logistic, L1", "softmax", "poisson"])
def test_a_wide_model_is_too(name, monkeypatch):
    monkeypatch.setattr(update, "WHOLE_LIMIT", 50)
    assert updates.ratio(name, "many levels", seed=0, rows=1500) < 1.01


@pytest.mark.parametrize("name", [*updates.MODELS, "perceptron"])
def test_the_order_of_the_rows_changes_nothing_and_neither_does_a_file(name, tmp_path):
    rows = table("logistic" if name == "perceptron" else name, 900)
    first = fit("logistic", rows[:300], model=name) if name == "perceptron" else fit(name, rows[:300])
    first.save(path := tmp_path / "m.json")
    first.update(rows[300:])
    second = steepest.load(path).update(rows[300:].sort("y"))
    assert_allclose(second.fitted.linear.in_data_units, first.fitted.linear.in_data_units, atol=2e-5)
    assert first.fitted.linear.rows == 900


def test_a_perceptron_is_not_harmed_by_sorted_rows(monkeypatch):
    monkeypatch.setattr(update, "_CELLS_AT_ONCE", 5000)
    rows = table("logistic", 12_000).with_columns(y=pl.col("x0") + pl.col("x1") > 0)
    model = fit("logistic", rows[:300], model="perceptron").update(rows[300:4000].sort("y"))
    assert model.test(rows[4000:])["accuracy"] > 0.93 and model.fitted.linear.rows == 4000


@pytest.mark.parametrize("new", [1, 30, 3000])
@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson", "huber", "quantile"])
def test_a_model_that_kept_no_stand_in_is_not_harmed(name, new):
    """As one from the first release has not."""
    rows, loss = table(name, 26_000), updates.MODELS[name][2]
    model, fresh = fit(name, rows[:3000]), rows[6000:]
    model.fitted = replace(
        model.fitted, predictor=replace(model.fitted.predictor, linear=replace(model.fitted.linear, earlier=[]))
    )
    for part in filter(len, ((later := rows[3000:6000].sort("y"))[:new], later[new:])):
        model.update(part)
    assert loss(model, fresh) < 1.01 * loss(fit(name, rows[:6000]), fresh)


@pytest.mark.parametrize("name", ["poisson", "tweedie"])
def test_levels_with_no_optimum_do_not_run_away(name):
    rows = table(name, 3000, levels=400)
    model = fit(name, rows[:600], features=rows.columns[:-1])
    assert not model.fitted.linear.converged
    for part in rows[600:].iter_slices(600):
        model.update(part)
    assert np.abs(model.fitted.linear.weights).max() < 100
    assert model.test(rows)["r2"] > 0


@pytest.mark.parametrize("limit", [1000, 10])
@pytest.mark.parametrize("name", ["softmax", "gamma"])
def test_the_stand_ins_derivatives_are_its_own(name, limit, monkeypatch):
    monkeypatch.setattr(update, "WHOLE_LIMIT", limit)
    linear = fit(name, table(name, 600)).fitted.linear
    prior, random = Prior(linear.earlier[0], linear.x, linear.spec.losses[0]), np.random.default_rng(0)
    x, step = linear.x + 0.2 * random.normal(size=linear.x.size), 1e-5 * random.normal(size=linear.x.size)
    (above, rising), (below, falling) = prior.at(x + step), prior.at(x - step)
    assert (above - below) / 2 == pytest.approx(prior.at(x)[1] @ step, rel=1e-5)
    assert_allclose((rising - falling) / 2, prior.hessian(x) @ step, rtol=1e-5, atol=1e-10)
    assert_allclose(prior.hessian(x, some := np.arange(1, len(x), 2)), prior.hessian(x)[np.ix_(some, some)])


def test_no_row_can_be_read_from_the_stand_in():
    assert fit("gamma", table("gamma", 19)).fitted.linear.earlier[0].means is None
    assert len(fit("gamma", table("gamma", 100)).fitted.linear.earlier[0].means.labels) == 5


def test_threads_lose_no_update():
    rows = table("logistic", 2000)
    model = fit("logistic", rows[:400])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.update, rows[400:].iter_slices(200)))
    assert (len(model.to_dict()["updates"]), model.fitted.linear.rows) == (8, 2000)


def test_an_update_never_overwrites_another(tmp_path):
    rows, path = table("logistic", 900), tmp_path / "m.json"
    fit("logistic", rows[:300]).save(path)
    first, second, untouched = (steepest.load(path) for _ in range(3))
    first.update(rows[300:500]).save(path)
    first.update(rows[500:600]).save(path)
    with pytest.raises(steepest.InputError, match="another run has changed it"):
        second.update(rows[600:]).save(path)
    assert len(steepest.load(path).to_dict()["updates"]) == 2
    second.save(tmp_path / "other.json")
    untouched.save(path)  # going back to an earlier model is the user's own choice
    assert sorted(own.name for own in tmp_path.iterdir()) == ["m.json", "other.json"]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("logistic", steepest.LogisticRegression),
        ("softmax", steepest.LogisticRegression),
        ("poisson", steepest.PoissonRegressor),
    ],
)
def test_an_estimator_goes_on_from_a_fit_as_well(name, make):
    rows = table(name, 6000)
    model, once = (make().fit(own.drop("y"), own["y"]) for own in (rows[:2000], rows))
    for part in rows[2000:].sort("y").iter_slices(1000):
        model.partial_fit(part.drop("y"), part["y"])
    assert model.status_ == "converged"
    fresh, loss = table(name, 5000, seed=1), metrics.mean_poisson_deviance if name == "poisson" else metrics.log_loss
    predict = "predict" if name == "poisson" else "predict_proba"
    ours, best = (loss(fresh["y"], getattr(own, predict)(fresh.drop("y"))) for own in (model, once))
    assert ours < 1.01 * best


def test_many_small_updates_stay_at_the_optimum():
    rows = table("poisson", 3000)
    model = fit("poisson", rows[:200])
    assert {model.update(part).status for part in rows[200:].iter_slices(50)} == {"converged"}
    assert model.coefficients == pytest.approx(fit("poisson", rows).coefficients, abs=0.01)


@pytest.mark.parametrize("descending", [False, True])
def test_a_high_quantile_survives_files_that_are_sorted_by_the_label(descending):
    rows = table("quantile", 1500)
    model, once = fit("quantile", rows[:200], quantile=0.9), fit("quantile", rows, quantile=0.9)
    for part in rows[200:].sort("y", descending=descending).iter_slices(100):
        model.update(part)
    assert model.test(rows)["pinball"] < 1.02 * once.test(rows)["pinball"]
