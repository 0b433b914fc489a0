"""How often 95% prediction intervals hold fresh rows, where the noise varies tenfold and where they are forecasts.

python -m benchmarks.intervals [--runs N]
"""

import argparse
import warnings

import numpy as np
import polars as pl

import steepest

NOISES = {
    "with the signal": lambda rows: 10 ** rows["a"],
    "with an idle column": lambda rows: 10 ** rows["idle"],
    "mid-column": lambda rows: 10 ** (1 - 2 * (rows["b"] - 0.5).abs()),
    "with a category": lambda rows: 10 ** (rows["town"].replace_strict(dict(zip("vwxyz", range(5), strict=True))) / 4),
    "in a corner": lambda rows: 1 + 9 * ((rows["a"] > 0.5) & (rows["idle"] > 0.5)).cast(float),
}
DAYS, AHEAD = 700, 100


def follows(random, share):
    values = random.normal(size=DAYS + AHEAD)
    for day in range(1, len(values)):
        values[day] += share * values[day - 1]
    return values


SERIES = {
    "a trend and a week": lambda random, day: day / 50 + day % 7 + follows(random, 0.3),
    "autocorrelation 0.9": lambda random, day: day / 50 + follows(random, 0.9),
    "growth": lambda random, day: np.exp(day / 300 + follows(random, 0.5) / 10),
    "a random walk": lambda random, day: follows(random, 1) + follows(random, 0),
}


def table(count, random, noise):
    rows = pl.DataFrame(random.random((count, 3)), schema=["a", "b", "idle"])
    rows = rows.with_columns(town=random.choice([*"vwxyz"], count))
    return rows.with_columns(y=20 * rows["a"] - 10 * rows["b"] + noise(rows) * random.normal(size=count))


def held(model, rows):
    """Whether each row lies in its interval, and that interval's width."""
    (lower, upper), y = np.asarray(model.predict_interval(rows)).T, rows["y"].to_numpy()
    return (lower <= y) & (y <= upper), upper - lower


def under_noise(noise, count, random):
    model, fresh = steepest.fit(table(count, random, noise), "y"), table(10_000, random, noise)
    inside, widths = held(model, fresh)
    fifths = inside[np.argsort(noise(fresh).to_numpy())].reshape(5, -1).mean(axis=1)
    one_width = np.ptp(np.quantile(fresh["y"].to_numpy() - model.predict(fresh), [0.025, 0.975]))
    return fifths[0], fifths[-1], inside.mean(), widths.mean() / one_width


def as_forecast(series, random):
    day = np.arange(DAYS + AHEAD)
    rows = pl.DataFrame({"day": np.datetime64("2020-01-01") + day, "y": series(random, day)})
    inside, widths = held(steepest.fit(rows[:DAYS], "y"), rows[DAYS:])
    return inside[:20].mean(), inside[-20:].mean(), inside.mean(), widths[-20:].mean() / widths[:20].mean()


def main():
    warnings.simplefilter("ignore")  # about cells outside the training range
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=20, help="tables of each kind, and five times as many series")
    runs, random = parser.parse_args().runs, np.random.default_rng(0)

    def show(title, figures):
        print(f"{title:<30}" + "".join(f"{own:>12.3f}" for own in np.mean(figures, axis=0)), flush=True)

    print(f"{'noise':<30}    quietest    noisiest         all / one width")
    for name, noise in NOISES.items():
        for count in (500, 5000):
            show(f"{name}, {count} rows", [under_noise(noise, count, random) for _ in range(runs)])
    print(f"{'series':<30}  first days   last days         all    widening")
    for name, series in SERIES.items():
        show(name, [as_forecast(series, random) for _ in range(5 * runs)])


if __name__ == "__main__":
    main()
