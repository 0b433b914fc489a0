import numpy as np
import polars as pl
import pytest

import steepest

pytestmark = pytest.mark.filterwarnings("ignore::steepest.api.session.TableWarning")

LABELS = {
    "normal": lambda signal, random: signal + random.normal(size=len(signal)),
    "even": lambda signal, random: signal + random.uniform(-2, 2, len(signal)),
    "wild": lambda signal, random: signal + random.standard_t(2, len(signal)),
    "skewed": lambda signal, random: np.exp(signal + random.normal(size=len(signal)) / 2),
    "curved": lambda signal, random: np.sin(2 * signal) + random.normal(size=len(signal)) / 3,
    "counts": lambda signal, random: random.poisson(np.exp(1 + signal / 2)),
    "amounts": lambda signal, random: random.gamma(2, 500 * np.exp(signal)),
    "claims": lambda signal, random: random.gamma(2 * random.poisson(5 * np.exp(signal / 2)), 80 * np.exp(signal / 2)),
}


@pytest.mark.parametrize("model", ["poisson", "tweedie"])
def test_rare_events_are_covered_in_the_rows_with_the_largest_means_too(model):
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    counts = random.poisson(means := np.exp(x / 2 - 1.5))
    table = pl.DataFrame({"x": x, "y": counts if model == "poisson" else random.gamma(counts, 900 * means)})
    lower, upper = steepest.fit(table, label="y", model=model, improve=False).predict_interval(table).T
    inside = table["y"].is_between(pl.Series(lower), pl.Series(upper)).to_numpy()
    assert 0.94 < inside.mean() < 0.96
    assert inside[x > 2].mean() > 0.9


def coverage(label, rows, repeats, **options):
    random = np.random.default_rng(0)

    def draw(rows):
        columns = random.normal(size=(rows, 4))
        return pl.DataFrame(columns).with_columns(y=LABELS[label](columns @ [0.8, 0.4, 0.2, 0], random))

    new, shares = draw(20_000), []
    for _ in range(repeats):
        lower, upper = steepest.fit(draw(rows), label="y", **options).predict_interval(new).T
        shares.append(np.mean((lower <= new["y"].to_numpy()) & (new["y"].to_numpy() <= upper)))
    return np.mean(shares)


@pytest.mark.parametrize(
    ("label", "rows", "repeats", "options"),
    [
        ("normal", 30, 100, {"improve": False}),
        ("normal", 150, 40, {"model": "ridge", "alpha": 30, "improve": False}),
        ("even", 5000, 2, {"improve": False}),
        ("wild", 5000, 2, {"model": "huber", "improve": False}),
        ("wild", 5000, 2, {"quantile": 0.9, "improve": False}),
        ("counts", 5000, 2, {"model": "poisson", "improve": False}),
        ("amounts", 5000, 2, {"model": "gamma"}),
        ("amounts", 300, 20, {"model": "gamma", "improve": False}),
        ("claims", 5000, 2, {"model": "tweedie"}),
        ("skewed", 5000, 2, {}),
        ("curved", 600, 12, {}),
    ],
)
def test_95_percent_intervals_cover_94_to_96(label, rows, repeats, options):
    assert 0.94 <= coverage(label, rows, repeats, **options) <= 0.96
