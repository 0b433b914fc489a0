"""Self-training against the labelled rows alone: python -m benchmarks.self_training

Each table keeps 30% of its rows, truly labelled, for testing. Of the others, all but a few lose their labels.
"""

import argparse
import warnings

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.model_selection import train_test_split

import steepest
from benchmarks import data


def bundled(load):
    table = load()
    return pl.DataFrame(table.data).with_columns(label=table.target.astype(str))


def late_flights():
    flights = data.flights()
    columns = ["month", "hour", "dep_delay", "distance", "air_time", "carrier", "origin"]
    flown = flights.dropna(subset="arr_delay").sample(5000, random_state=0)
    return pl.from_pandas(flown[columns]).with_columns(label=np.where(flown["arr_delay"] > 15, "late", "on time"))


TABLES = {
    "digits": lambda: bundled(datasets.load_digits),
    "breast cancer": lambda: bundled(datasets.load_breast_cancer),
    "late flights": late_flights,
}


def trial(table, share, seed):
    """Accuracy and log loss without and with self-training, and whether it was kept."""
    labels = table["label"].to_numpy()
    train, test = train_test_split(np.arange(len(table)), test_size=0.3, random_state=seed, stratify=labels)
    known, _ = train_test_split(train, train_size=share, random_state=seed, stratify=labels[train])
    hidden = table[train].with_columns(pl.when(pl.Series(np.isin(train, known))).then("label"))
    plain, taught = (
        steepest.fit(hidden, label="label", task="classification", test=table[test], self_train=choice, seed=seed)
        for choice in (False, True)
    )
    scores = [model.scores[name] for name in ("accuracy", "log_loss") for model in (plain, taught)]
    return *scores, taught.fitted.self_training.kept


def change(before, after):
    """The mean before, and the mean change with its standard error."""
    gains = after - before
    return f"{before.mean():9.3f} {gains.mean():+8.3f} ± {gains.std(ddof=1) / np.sqrt(len(gains)):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    warnings.simplefilter("ignore", UserWarning)
    print(f"{'table':14} labels  accuracy   change          log loss   change          kept")
    for name, load in TABLES.items():
        table = load()
        for share in (0.02, 0.05):
            found = np.array([trial(table, share, seed) for seed in range(seeds)]).T
            kept = f"{found[4].sum():2.0f}/{seeds}"
            print(f"{name:14} {share:6.0%} {change(*found[:2])} {change(*found[2:4])}  {kept}")


if __name__ == "__main__":
    main()
