"""What step 5 costs on small tables where a line is right, or nearly so.

    python -m benchmarks.harm [--runs 40] [KIND ...]

A figure is the loss on fresh rows of the default model over that of `improve=False`, averaged over seeded tables of 40,
100 and 300 rows. The loss is the mean squared error or the log loss.
"""

import argparse
import warnings

import numpy as np
import polars as pl

import steepest

SIZES = (40, 100, 300)
FRESH = 10_000
KINDS = {}


def kind(draw):
    """Register a function from a generator and a number of rows to a matrix, a label and any further columns."""
    KINDS[draw.__name__] = draw
    return draw


def line(x):
    return x @ (1 / np.arange(1, x.shape[1] + 1))


def noisy(random, x, spread=1.0):
    return x, line(x) + spread * random.normal(size=len(x))


def coin(random, x, sharpness=1.5):
    return x, sharpness * line(x) + random.logistic(size=len(x)) > 0


KINDS |= {
    "one_column": lambda random, rows: noisy(random, random.normal(size=(rows, 1))),
    "three_columns": lambda random, rows: noisy(random, random.normal(size=(rows, 3))),
    "twelve_columns": lambda random, rows: noisy(random, random.normal(size=(rows, 12))),
    "precise": lambda random, rows: noisy(random, random.uniform(0, 10, (rows, 3)), 0.05),
    "faint": lambda random, rows: noisy(random, random.normal(size=(rows, 4)), 4),
    "skewed_columns": lambda random, rows: noisy(random, random.lognormal(0, 1, (rows, 3))),
    "long_tailed_columns": lambda random, rows: noisy(random, random.standard_t(3, (rows, 3))),
    "ratings": lambda random, rows: noisy(random, 1.0 * random.integers(1, 8, (rows, 5))),
    "correlated": lambda random, rows: noisy(random, random.normal(size=(rows, 1)) + random.normal(0, 0.3, (rows, 5))),
    "two_classes": lambda random, rows: coin(random, random.normal(size=(rows, 4))),
    "clear_classes": lambda random, rows: coin(random, random.normal(size=(rows, 2)), 5),
    "faint_classes": lambda random, rows: coin(random, random.normal(size=(rows, 6)), 0.5),
    "classes_by_skewed_columns": lambda random, rows: coin(random, random.lognormal(0, 1, (rows, 3)) - 1.3, 1),
}


@kind
def proportional_noise(random, rows):
    x = np.column_stack([random.lognormal(0, 1, rows), random.normal(size=rows)])
    return x, 10 * x[:, 0] * np.exp(0.2 * random.normal(size=rows))


@kind
def prices(random, rows):
    x = np.column_stack([random.lognormal(4.5, 0.5, rows), random.uniform(0, 50, rows), random.integers(1, 6, rows)])
    return x, (x @ [3, -1, 10] + 60) * random.gamma(30, 1 / 30, rows)


@kind
def budgets(random, rows):
    x = random.exponential(1, (rows, 3))
    return x, 5 + 4 * line(x) + random.normal(size=rows)


@kind
def counts(random, rows):
    x = random.gamma(2, 1, (rows, 2))
    return x, 1.0 * random.poisson(1 + 3 * line(x))


@kind
def skewed_noise(random, rows):
    x = random.uniform(0, 3, (rows, 3))
    return x, line(x) + random.lognormal(0, 0.8, rows)


@kind
def outliers(random, rows):
    x = random.normal(size=(rows, 3))
    return x, 2 * line(x) + random.standard_t(3, rows)


@kind
def fan(random, rows):
    x = random.uniform(1, 10, (rows, 2))
    return x, line(x) + 0.3 * x[:, 0] * random.normal(size=rows)


@kind
def slight_bend(random, rows):
    x, y = noisy(random, random.normal(size=(rows, 3)))
    return x, y + 0.1 * x[:, 0] ** 2


@kind
def slight_product(random, rows):
    x, y = noisy(random, random.normal(size=(rows, 3)))
    return x, y + 0.15 * x[:, 0] * x[:, 1]


@kind
def towns(random, rows):
    (x, y), town = noisy(random, random.normal(size=(rows, 2))), random.integers(0, 6, rows)
    return x, y + np.sin(2 * town), {"town": np.array(list("abcdef"))[town]}


@kind
def gaps(random, rows):
    x, y = noisy(random, random.normal(size=(rows, 4)))
    return np.where(random.random(x.shape) < 0.1, np.nan, x), y


@kind
def three_classes(random, rows):
    x = random.normal(size=(rows, 4))
    return x, np.array(list("abc"))[(1.5 * x[:, :3] + random.gumbel(size=(rows, 3))).argmax(axis=1)]


@kind
def rare_class(random, rows):
    x = random.normal(size=(rows, 3))
    return x, (1.5 * line(x) + random.logistic(size=rows) > 2.5) | (np.arange(rows) < 2)


def frame(name, random, rows):
    x, y, *more = KINDS[name](random, rows)
    return pl.DataFrame({f"x{place}": own for place, own in enumerate(x.T)} | dict(*more) | {"y": y})


def ratios(name, rows, runs, first=0):
    """For each table, the default model's loss over the plain one's."""
    fresh, found = frame(name, np.random.default_rng(rows), FRESH), []
    for run in range(first, first + runs):
        own = frame(name, np.random.default_rng([run, rows]), rows)
        scores = [steepest.fit(own, label="y", improve=improve).test(fresh) for improve in (True, False)]
        searched, plain = (each["rmse"] ** 2 if "rmse" in each else each["log_loss"] for each in scores)
        found.append(searched / plain)
    return np.array(found)


def main():
    warnings.simplefilter("ignore")  # about fresh cells outside the training range
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", help="names of kinds of table; all by default")
    parser.add_argument("--runs", type=int, default=40, help="tables of each kind and size")
    parser.add_argument("--first", type=int, default=0, help="the first table's seed")
    options, means = parser.parse_args(), {}
    print(f"{'':28}" + "".join(f"{f'{rows} rows':>10}" for rows in SIZES) + f"{'all':>8}{'worst':>8}")
    for name in options.kinds or KINDS:
        found = np.array([ratios(name, rows, options.runs, options.first) for rows in SIZES])
        means[name] = found.mean()
        figures = "".join(f"{own:10.3f}" for own in found.mean(axis=1))
        print(f"{name:28}{figures}{found.mean():8.3f}{found.max():8.2f}", flush=True)
    worst = max(means, key=means.get)
    print(f"mean of {len(means)} kinds {np.mean(list(means.values())):.3f}; worst {worst}, {means[worst]:.3f}")


if __name__ == "__main__":
    main()
