import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import steepest
from steepest import InputError
from steepest.linear.distributions import critical_value, two_sided_tail


def table(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X * [1, 50, 0.1] + [0, 200, 1], X @ [0.5, -0.02, 0.3], rng


@pytest.mark.parametrize("rows", [40, 50_000])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("kind", ["squares", "weighted", "logistic", "poisson"])
def test_summaries_match_statsmodels(kind, robust, rows):
    X, z, rng = table(rows)
    A, weights, covariance = sm.add_constant(X), None, "HC0"
    if kind == "logistic":
        y, model = 1 * (z > rng.logistic(size=rows)), steepest.LogisticRegression(penalty=None)
        theirs = sm.Logit(y, A)
    elif kind == "poisson":
        y, model = rng.poisson(np.exp(z)), steepest.PoissonRegressor(alpha=0)
        theirs = sm.Poisson(y, A)
    else:
        y, model, covariance = z + rng.normal(size=rows) * np.exp(z), steepest.LinearRegression(), "HC1"
        weights = rng.random(rows) if kind == "weighted" else None
        theirs = sm.WLS(y, A, 1.0 if weights is None else weights)
    options = {"use_t": True} if covariance == "HC1" else {"disp": False}
    if kind == "poisson" and not robust:
        theirs, options = sm.GLM(y, A, sm.families.Poisson()), {"scale": "X2", "use_t": True, "tol": 1e-13}
    expected = theirs.fit(cov_type=covariance if robust else "nonrobust", **options)
    summary = model.fit(X, y, weights).summary(X, y, robust, sample_weight=weights)
    assert list(summary.term) == ["intercept", "x0", "x1", "x2"]
    assert_allclose(summary.std_error, expected.bse, rtol=1e-6)
    assert_allclose(summary.p_value, expected.pvalues, rtol=1e-3, atol=1e-200)
    assert_allclose(np.c_[summary.lower, summary.upper], expected.conf_int(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_levels_are_measured_against_the_commonest(robust):
    X, z, rng = table(200)
    frame = pd.DataFrame({"x": X[:, 0], "kind": rng.choice(list("abbbc"), 200)})
    y, coded = z + rng.normal(size=200), np.c_[np.ones(200), frame.x, frame.kind == "a", frame.kind == "c"]
    expected = sm.OLS(y, coded).fit(cov_type="HC1" if robust else "nonrobust")
    summary = steepest.LinearRegression().fit(frame, y).summary(frame, y, robust)
    assert list(summary.term) == ["intercept", "x", "kind=a (against b)", "kind=c (against b)"]
    assert_allclose([summary.estimate, summary.std_error], [expected.params, expected.bse])


def test_prediction_intervals_match_statsmodels():
    X, z, rng = table(25)
    y = z + rng.normal(size=25)
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(2 * X)).conf_int(obs=True, alpha=0.1)
    assert_allclose(steepest.LinearRegression().fit(X, y).predict_interval(2 * X, level=0.9), expected)


def test_intervals_cover_what_they_promise():
    X, z, rng = table(13)
    truth, hits = steepest.LinearRegression().fit(X, z).summary().estimate, np.zeros(2)
    for y in z + rng.normal(size=(4000, 13)):
        model = steepest.LinearRegression().fit(X[1:], y[1:])
        summary, ((lower, upper),) = model.summary(), model.predict_interval(X[:1])
        hits += np.mean((summary.lower < truth) & (truth < summary.upper)), lower < y[0] < upper
    assert ((hits > 0.94 * 4000) & (hits < 0.96 * 4000)).all()


def test_a_penalty_gives_no_p_values():
    X, z, _ = table(30)
    for model in (steepest.Ridge(), steepest.LassoCV(), steepest.LogisticRegression()):
        with pytest.raises(InputError, match="penalty"):
            model.fit(X, z > 0).summary()


@pytest.mark.parametrize("freedom", [1, 2, 7.5, 100, 5000, 1e7, np.inf])
def test_the_t_distribution(freedom):
    statistics = [0, 1e-6, 0.3, 1.7, 1.96, 5, 30]
    assert_allclose([two_sided_tail(t, freedom) for t in statistics], 2 * stats.t.sf(statistics, freedom), rtol=1e-8)
    assert critical_value(0.99, freedom) == pytest.approx(stats.t.ppf(0.995, freedom), rel=1e-8)
