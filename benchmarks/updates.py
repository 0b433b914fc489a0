"""How near `update` comes to one fit to all the rows.

    python -m benchmarks.updates [--runs 10]

A model is fitted to a third of a table and updated with the rest, in four files. A figure is its loss on fresh rows
over that of one fit to the whole table, at worst over the seeded tables.
"""

import argparse
import warnings

import numpy as np
import polars as pl
from sklearn import metrics

import steepest

FILES = 4
FRESH = 20_000
NUMBERS = 5


def classes(count):
    def draw(random, z):
        return np.array(list("abcd"))[
            (np.outer(z, np.linspace(-1, 1, count)) + random.gumbel(size=(len(z), count))).argmax(1)
        ]

    return draw


def wild(random, z):
    return z + random.standard_t(3, len(z))


def log_loss(model, rows):
    return model.test(rows)["log_loss"]


def of_predictions(metric, **settings):
    return lambda model, rows: metric(rows["y"], model.predict(rows), **settings)


def deviance(power):
    return of_predictions(metrics.mean_tweedie_deviance, power=power)


# The options, how a label is drawn from a raw prediction, and the loss.
MODELS = {
    "logistic": ({}, classes(2), log_loss),
    "logistic, L1": ({"model": "logistic", "l1_ratio": 1, "alpha": 5}, classes(2), log_loss),
    "logistic by sgd": ({"solver": "sgd"}, classes(2), log_loss),
    "softmax": ({}, classes(4), log_loss),
    "adaline": ({"model": "adaline"}, classes(3), log_loss),
    "poisson": ({"model": "poisson"}, lambda random, z: random.poisson(np.exp(1 + z / 2)), deviance(1)),
    "gamma": ({"model": "gamma"}, lambda random, z: random.gamma(3, np.exp(z / 2)), deviance(2)),
    "tweedie": (
        {"power": 1.5},
        lambda random, z: random.gamma(random.poisson(np.exp(z / 4)), np.exp(z / 4)),
        deviance(1.5),
    ),
    "huber": ({"model": "huber"}, wild, of_predictions(metrics.mean_absolute_error)),
    "quantile": ({"quantile": 0.8}, wild, of_predictions(metrics.mean_pinball_loss, alpha=0.8)),
    "ridge by batch": ({"solver": "batch", "alpha": 3}, wild, deviance(0)),
}
ORDERS = ("as drawn", "by label", "by a column", "drifted", "many levels")


def table(random, name, rows, levels, drift=0.0):
    """The last two thirds of the rows drift."""
    x, town = random.normal(size=(rows, NUMBERS)), random.zipf(1.2, rows) % levels
    later = drift * (np.arange(rows) >= rows // 3)
    z = x[:, 0] - x[:, 1] / 2 + np.sin(3 * town) / 2 + later * (1 + x[:, 2])
    columns = {f"x{place}": own for place, own in enumerate(x.T)}
    return pl.DataFrame(columns | {"town": "t" + town.astype(str).astype(object), "y": MODELS[name][1](random, z)})


def ratio(name, order, seed, rows=6000):
    random, (options, _, loss) = np.random.default_rng(seed), MODELS[name]
    shape, rows = (5000 if "levels" in order else 5, 1.0 * (order == "drifted")), rows * (4 if "levels" in order else 1)
    whole, fresh = table(random, name, rows, *shape), table(random, name, FRESH, *shape)
    first, rest = whole[: rows // 3], whole[rows // 3 :]
    if "levels" in order:  # both models are to know the same levels, and to need a penalty for them
        rest, fresh = (own.filter(pl.col("town").is_in(first["town"].implode())) for own in (rest, fresh))
        alpha = (
            1e-3
            if options.get("model") in ("poisson", "gamma", "adaline") or options.keys() & {"power", "quantile"}
            else 3
        )
        options = {"features": first.columns[:-1], "alpha": alpha} | options
    by = {"by label": "y", "by a column": "x0"}.get(order)
    model, once = (
        steepest.fit(own, label="y", improve=False, test_size=0, **options) for own in (first, first.vstack(rest))
    )
    for part in (rest.sort(by) if by else rest).iter_slices(-(-len(rest) // FILES)):
        model.update(part)
    return loss(model, fresh) / loss(once, fresh)


def main():
    warnings.simplefilter("ignore")  # about new cells outside the training range
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=10, help="tables of each kind")
    runs = parser.parse_args().runs
    print(f"{'':18}" + "".join(f"{order:>14}" for order in ORDERS))
    for name in MODELS:
        worst = [max(ratio(name, order, seed) for seed in range(runs)) for order in ORDERS]
        print(f"{name:18}" + "".join(f"{own:14.4f}" for own in worst), flush=True)


if __name__ == "__main__":
    main()
