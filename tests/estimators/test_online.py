import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from truth import flights, textbook

import steepest
from steepest import InputError, SGDClassifier, SGDRegressor

LEARNERS = [
    SGDRegressor(),
    SGDRegressor(learning_rate="invscaling", penalty="elasticnet"),
    SGDRegressor(degree=2),
    SGDClassifier(loss="log_loss"),
    steepest.LinearRegression(),
    steepest.LogisticRegression(),
    steepest.HuberRegressor(),
    steepest.Perceptron(0.5, average=True),
    steepest.Perceptron(),
    steepest.Adaline(0.01, batch_size=1),
]


def stream(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X @ [1, -2, 0.5, 1] + 0.5 * rng.normal(size=rows) + 3


@pytest.mark.parametrize("model", LEARNERS, ids=repr)
def test_rows_chunks_and_a_saved_model_all_learn_alike(model, tmp_path):
    X, y = stream(300)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.repeat(list("pqr"), 100))
    told = {"classes": [0, 1, 2]} if is_classifier(model) else {}
    y = np.digitize(y, [2, 4]) if told else y
    whole, by_row, resumed = clone(model).partial_fit(frame, y, **told), clone(model), clone(model)
    for row, label in zip(frame.to_dict("records"), y.tolist(), strict=True):
        by_row.learn_one(row, label, **told)
    assert by_row.predict_one(row) == pytest.approx(whole.predict(frame)[-1])
    for rows in np.split(np.arange(300), [1, 50, 170]):
        resumed.partial_fit(frame.iloc[rows], y[rows], **told).save(tmp_path / "model.json")
        resumed = steepest.load(tmp_path / "model.json")
    for other in (by_row, pickle.loads(pickle.dumps(by_row)), resumed):
        assert_allclose(other.coef_, whole.coef_, atol=1e-10)
        assert_allclose(other.intercept_, whole.intercept_, atol=1e-10)


def test_online_steps_at_a_numeric_rate_are_the_textbook_rule():
    X, y = stream(200)
    model = SGDRegressor(learning_rate=0.01, penalty=None)
    for row, label in zip(X, y, strict=True):
        model.learn_one(row, label)
    assert_allclose(np.r_[model.coef_, model.intercept_], textbook(X, y, 0.01, 1, 1), atol=1e-12)


@pytest.mark.parametrize(
    "trouble", ["none", "scales", "wild row", "constant until late", "jitter until late", "offset label"]
)
def test_one_pass_over_a_raw_stream_comes_near_the_optimum(trouble):
    X, y = stream(20_000)
    if trouble == "scales":
        X = X * [1e-6, 1, 1e9, 1] + [0, 1e9, 0, 0]
    elif trouble == "wild row":
        X[5000] *= 1e7
    elif "late" in trouble:
        y[:8000] -= X[:8000, 0]
        X[:8000, 0] *= 1e-9 * ("jitter" in trouble)
    elif trouble == "offset label":
        y = y + 1e9
    model = SGDRegressor(penalty=None).partial_fit(X, y)
    assert np.mean((model.predict(X[-5000:]) - y[-5000:]) ** 2) < 0.25 * 1.1


def test_one_pass_over_raw_flights():
    table = flights().sample(frac=1, random_state=0)
    X, y = table[["dep_delay", "distance", "air_time", "carrier", "origin"]], table.arr_delay
    assert SGDRegressor().partial_fit(X, y).score(X, y) > steepest.LinearRegression().fit(X, y).score(X, y) - 0.005


@pytest.mark.parametrize(
    "name", ["LogisticRegression", "PoissonRegressor", "QuantileRegressor", "HuberRegressor", "SGDClassifier"]
)
@pytest.mark.parametrize("fitted", [0, 10_000])
def test_other_losses_learn_online_from_nothing_or_from_a_fit(name, fitted):
    X, y = stream(20_000)
    X = X * [1, 100, 0.1, 1] + 50
    model = getattr(steepest, name)(**{"alpha": 0} if "Regressor" in name else {})
    told = {"classes": [False, True]} if is_classifier(model) else {}
    y = y > 4 if told else np.random.default_rng(1).poisson(np.exp(y / 3)) * 1000
    best = clone(model).fit(X, y).score(X, y)
    if fitted:
        assert model.fit(X[:fitted], y[:fitted]).partial_fit(X[-3:], y[-3:]).score(X, y) > best - 0.01
    assert model.partial_fit(X[fitted:], y[fitted:], **told).score(X, y) > best - 0.02


@pytest.mark.parametrize("model", [SGDClassifier(), steepest.Perceptron(1.0)], ids=repr)
def test_bad_rows_leave_the_model_as_it_was(model):
    X, y = stream(50)
    frame, row = pd.DataFrame(X, columns=list("abcd")), dict.fromkeys("abcd", 1.0)
    with pytest.raises(InputError, match="classes must be passed"):
        model.partial_fit(frame, y > 3)
    before = model.partial_fit(frame, y > 3, classes=[False, True]).learn_one(row, True).coef_.copy()
    for call, message in [
        (
            lambda: model.partial_fit(frame.assign(c=np.r_[X[1:, 0], np.nan]), y > 3),
            "'c' has a missing value .* row 49",
        ),
        (lambda: model.partial_fit(frame, np.arange(50)), "class 2 is not one"),
        (lambda: model.learn_one(row | {"b": np.inf}, True), "'b' has an infinite"),
        (lambda: model.learn_one(row | {"b": "tall"}, True), "'b' needs a number"),
        (lambda: model.learn_one({"a": 1.0}, True), "lacks the column 'b'"),
        (lambda: model.learn_one(row | {"e": 1.0}, True), "column 'e'"),
        (lambda: model.learn_one(row, "maybe"), "class 'maybe' is not one"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
        assert_array_equal(model.coef_, before)


def test_a_stream_that_diverges_says_so_and_stays_finite():
    X, y = stream(3000)
    with pytest.warns(steepest.TrainingWarning, match="grew without bound"):
        model = SGDRegressor(learning_rate=1.0).partial_fit(X * 100, y)
    assert model.status_ == "diverged"
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e3, 1e6])
@pytest.mark.parametrize("first", [[0, 0, 0], [1, 1, 1], [1e-9, 1, 3]])
def test_a_log_link_learns_online_in_any_units_and_from_any_first_labels(unit, first):
    X, y = stream(5000)
    y = np.r_[first, np.random.default_rng(1).poisson(np.exp(y[3:] / 3))] * unit
    model = steepest.PoissonRegressor(alpha=0)
    assert clone(model).partial_fit(X, y).score(X, y) > model.fit(X, y).score(X, y) - 0.01


@pytest.fixture
def restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("model", [steepest.Ridge(), SGDRegressor(), SGDRegressor(degree=2)], ids=repr)
def test_threads_that_predict_see_every_row_that_was_learned(model, restless_threads):
    X, y = stream(600)
    shared, alone = clone(model), clone(model)
    with ThreadPoolExecutor(4) as threads:
        for rows in np.split(np.arange(600), 30):
            for own, row in product((shared, alone), rows):
                own.learn_one(X[row], y[row])
            jobs = [threads.submit(*job) for job in [(shared.predict_one, X[0]), (shared.predict, X[:1])] * 2]
            assert_allclose(np.hstack([job.result() for job in jobs]), alone.predict(X[:1])[0], rtol=1e-10)


def test_threads_may_learn_while_others_predict(restless_threads):
    (X, y), model = stream(2000), steepest.LinearRegression()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: model.learn_one(X[row], y[row]).predict_one(X[0]), range(len(X))))
    assert_allclose(model.coef_, np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0][:-1])


@pytest.mark.filterwarnings("error::steepest.TrainingWarning")
@pytest.mark.parametrize("model", LEARNERS, ids=repr)
def test_online_steps_claim_no_optimum(model, tmp_path):
    (X, y), model = stream(40), clone(model)
    y, extras = (y > 3, {"classes": [False, True]}) if is_classifier(model) else (y, {})
    status = "converged" if isinstance(model, steepest.LinearRegression) else "learning"
    assert model.learn_one(X[0], y[0], **extras).status_ == status
    assert model.partial_fit(X, y).status_ == status
    model.save(tmp_path / "model.json")
    assert steepest.load(tmp_path / "model.json").status_ == status


@pytest.mark.filterwarnings("error::steepest.TrainingWarning")
def test_an_update_by_online_steps_is_no_failure():
    X, _ = stream(300)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] > X[:, 0].mean())
    model = steepest.fit(rows[:200], label="y", model="perceptron", improve=False).update(rows[200:])
    assert model.status == "learning"


STREAMS = {
    "steps": lambda: steepest.SGDRegressor(learning_rate=0.01, penalty=None),
    "exact": steepest.LinearRegression,
    "automatic": steepest.SGDRegressor,
}


@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_of_lone_rows_has_a_loss_curve(kind, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 2))
    y, model = x @ [3, -2] + random.normal(size=3000), STREAMS[kind]()
    for row, label in zip(x, y.tolist(), strict=True):
        model.learn_one(row, label)
    past, ones = model.history_, np.c_[x, np.ones(3000)]
    assert 30 < len(past.loss) == len(past.rows) < 300 and past.rows[-1] == 3000 and (np.diff(past.rows) > 0).all()
    if kind == "steps":
        weights, losses = np.zeros(3), []
        for row, label in zip(ones, y, strict=True):
            losses.append((error := row @ weights - label) ** 2)
            weights -= 0.01 * 2 * error * row
        np.testing.assert_allclose(past.loss, [np.mean(own) for own in np.split(losses, past.rows[:-1])])
    elif kind == "exact":
        least = [np.linalg.lstsq(ones[:rows], y[:rows])[1][0] / rows for rows in past.rows[5:]]
        np.testing.assert_allclose(past.loss[5:], least)
    else:
        assert past.loss[:3].mean() > 1.5 * past.loss[-10:].mean()
    model.save(tmp_path / "stream.json")
    curve = steepest.plots.loss_curve(steepest.load(tmp_path / "stream.json")).axes[0]
    np.testing.assert_array_equal(curve.lines[0].get_xydata().T, [past.rows, past.loss])


def test_a_streams_mistakes_add_up_however_often_it_is_looked_at():
    random = np.random.default_rng(0)
    x, model, wrong = random.normal(size=(400, 2)), steepest.Perceptron(learning_rate=1), 0
    for place, row in enumerate(x):
        label = int(row[0] + random.normal() > 0)
        wrong += label != (model.predict_one(row) if place else 1)
        model.learn_one(row, label, classes=[0, 1])
        assert place % 50 != 49 or model.history_.mistakes.sum() == wrong
    assert steepest.plots.loss_curve(model).axes[0].lines[0].get_ydata().max() <= 1
