"""Seeded simulations of what `steepest.fit` says about a model, against what is so.

    python -m benchmarks.claims [--runs 300] [verdicts | intervals | errors ...]

Each table is invented, so the truth is known: noise holds nothing to learn, and a model's real scores are those on many
fresh rows from the same process. The tests run the same functions with fewer runs.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import polars as pl

import steepest

WIDTH = 3
FRESH = 30_000  # rows that give a model's real scores
TASKS = ("regression", "classes")


def table(x, y, **columns):
    return pl.DataFrame({f"x{place}": own for place, own in enumerate(x.T)} | {"y": y} | columns)


def labelled(x, noise, signal, task, **columns):
    y = signal * (x[:, 0] - x[:, 1] / 2) + noise
    return table(x, y if task == "regression" else np.where(y > 0, "yes", "no"), **columns)


def autoregression(random, shape, persistence):
    """Along the last axis, with a variance of one. A persistence of one is a random walk."""
    steps = random.normal(size=shape)
    if persistence == 1:
        return steps.cumsum(axis=-1)
    for at in range(1, shape[-1]):
        steps[..., at] = persistence * steps[..., at - 1] + np.sqrt(1 - persistence**2) * steps[..., at]
    return steps


# Each process gives `repeats` unrelated tables of `rows` rows, end to end.


def independent(random, rows, repeats, **label):
    return labelled(random.normal(size=(rows * repeats, WIDTH)), random.normal(size=rows * repeats), **label)


def copied(random, rows, repeats, **label):
    originals = independent(random, rows // 4, repeats, **label)
    return originals[random.permutation(np.repeat(np.arange(len(originals)), random.integers(1, 8, len(originals))))]


def grouped(random, rows, repeats, **label):
    count = rows * repeats // 10
    group = np.repeat(np.arange(count), random.integers(3, 18, count))
    x = 0.9 * random.normal(size=(count, WIDTH))[group] + 0.4 * random.normal(size=(len(group), WIDTH))
    return labelled(x, 0.9 * random.normal(size=count)[group] + 0.4 * random.normal(size=len(group)), **label, g=group)


def weighted(random, rows, repeats, **label):
    return independent(random, rows, repeats, **label).with_columns(w=np.ceil(random.lognormal(5, 1, rows * repeats)))


def series(random, rows, repeats, persistence, **label):
    *x, noise = autoregression(random, (WIDTH + 1, repeats, rows), persistence).reshape(WIDTH + 1, -1)
    day = np.tile(np.datetime64("2020-01-01") + np.arange(rows), repeats)
    return labelled(np.column_stack(x), noise, **label, day=day)


PROCESSES = {
    "independent": (independent, {}),
    "copied": (copied, {}),
    "grouped": (grouped, {"group": "g"}),
    "weighted": (weighted, {"weight": "w"}),
    "series 0.5": (partial(series, persistence=0.5), {}),
    "series 0.9": (partial(series, persistence=0.9), {}),
    "random walk": (partial(series, persistence=1), {}),
}
STATIONARY = [name for name in PROCESSES if name != "random walk"]  # a walk's scores have no long-run value


def fits(process, task, signal, runs, rows, **more):
    """A model of each of so many tables, less those that happen to have one class to train on."""
    draw, options = PROCESSES[process]
    for run in range(runs):
        rows_drawn = draw(np.random.default_rng([run, rows]), rows, 1, signal=signal, task=task)
        try:
            yield steepest.fit(rows_drawn, label="y", **options, **more)
        except steepest.InputError as error:
            if "class" not in str(error):
                raise


def wins(process, task, runs, rows=600, signal=0.0, **options):
    """How often the verdict is that the model beats the baseline."""
    models = fits(process, task, signal, runs, rows, refit=False, **options)
    return np.mean(["model beats" in model.verdict for model in models])


def coverage(process, task, runs, rows=600, **options):
    """For each metric, how often its interval holds its value on fresh rows."""
    draw, timed = PROCESSES[process][0], process.startswith("series")
    fresh = draw(np.random.default_rng(rows), rows, FRESH // rows * (5 if timed else 1), signal=1.0, task=task)
    latest = fresh.filter(pl.col("day") >= pl.col("day").min() + pl.duration(days=rows * 4 // 5)) if timed else None
    hits = {}
    for model in fits(process, task, 1.0, runs, rows, refit=False, **options):
        real = model.test(latest if model.to_dict()["split"] == "time" else fresh)
        for name, (lower, upper) in model.scores.intervals.items():
            hits.setdefault(name, []).append(lower <= real[name] <= upper)
    return {name: np.mean(own) for name, own in hits.items()}


def error_coverage(process, runs, rows=300):
    """How often the interval of a least-squares weight holds the true one."""
    models = fits(process, "regression", 1.0, runs, rows, improve=False, test_size=0, features="x0,x1,x2")
    return np.mean([(own := model.summary()).lower[1] <= 1 <= own.upper[1] for model in models])


def print_verdicts(runs):
    print("Runs in which the model beats the baseline: noise at 150 and 600 rows, then a real signal at 600")
    for process in PROCESSES:
        for task in TASKS:
            shares = [
                wins(process, task, runs, 150),
                wins(process, task, runs),
                wins(process, task, runs // 5, signal=1),
            ]
            print(f"  {process:14}{task:12}" + "".join(f"{share:8.1%}" for share in shares), flush=True)


def print_intervals(runs):
    print("Coverage of the metrics' 95% intervals")
    for process in STATIONARY:
        for task in TASKS:
            found = coverage(process, task, runs).items()
            print(f"  {process:14}" + "".join(f"{name:>11} {share:5.1%}" for name, share in found), flush=True)


def print_errors(runs):
    print("Coverage of a weight's 95% interval")
    for process in PROCESSES:
        print(f"  {process:14}{error_coverage(process, runs):8.1%}", flush=True)


def main():
    warnings.simplefilter("ignore")  # about fresh cells outside the training range
    parts = {"verdicts": print_verdicts, "intervals": print_intervals, "errors": print_errors}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=300, help="tables of each kind")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.runs)


if __name__ == "__main__":
    main()
