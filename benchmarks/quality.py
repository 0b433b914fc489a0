"""Held-out loss of `steepest.fit` beside LightGBM, CatBoost and the explainable boosting machine (EBM).

    python -m benchmarks.quality [--contest NAME] [--cache FOLDER] [--tuned] [TABLE ...]

All get the same training and held-out rows, and the peers run at their defaults. The loss is the mean squared error or
the log loss. The search's settings were chosen on the "tuned" tables; docs/benchmarks.md says more.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import cases

SMALL_MODEL = 15  # weights
MATTERS = 0.05  # of all the importance


def split(case, frame, seed):
    from sklearn.model_selection import train_test_split

    strata = frame[case.label] if case.classes else None
    return train_test_split(frame, test_size=0.25, random_state=seed, stratify=strata)


def seeds(frame, peers=()):
    """Small tables are split more often, since one split says little of them. The EBM takes too long for that."""
    if any("EBM" in name for name in peers):
        return range(1)
    return range(3 if len(frame) < 1500 else 2 if len(frame) < 5000 else 1)


def loss(case, labels, predictions):
    """For classes, `predictions` has a column of probabilities per class, in sorted order."""
    if not case.classes:
        return float(np.mean((labels.to_numpy() - predictions) ** 2))
    codes = np.unique(labels.to_numpy(str), return_inverse=True)[1]
    return float(-np.mean(np.log(np.maximum(predictions[np.arange(len(codes)), codes], 1e-15))))


def for_peers(case, train, test):
    """Numbers and categories, with a text as its commonest words, under plain names."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    both = pd.concat([train, test]).drop(columns=case.label).reset_index(drop=True)
    if case.text:
        words = TfidfVectorizer(max_features=200).fit(train[case.text])
        both = both.join(pd.DataFrame(words.transform(both.pop(case.text)).toarray()).add_prefix("word"))
    for name in both.select_dtypes(exclude="number"):
        both[name] = both[name].astype(object).fillna("(gap)").astype(str).astype("category")
    both.columns = [f"c{place}" for place in range(both.shape[1])]
    return both[: len(train)], both[len(train) :]


def lightgbm(case, X, columns, monotone=False):
    from lightgbm import LGBMClassifier, LGBMRegressor

    ways = [(name in case.rising) - (name in case.falling) for name in columns] if monotone else None
    return (LGBMClassifier if case.classes else LGBMRegressor)(verbose=-1, monotone_constraints=ways)


def catboost(case, X, columns):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if case.classes else CatBoostRegressor
    return kind(cat_features=list(X.select_dtypes("category")), verbose=False, allow_writing_files=False)


def ebm(case, X, columns, **settings):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    return (ExplainableBoostingClassifier if case.classes else ExplainableBoostingRegressor)(n_jobs=-1, **settings)


class SmallLasso:
    """The weakest L1 penalty on a path that leaves at most so many weights."""

    def __init__(self, case, X, columns):
        from sklearn.compose import make_column_transformer
        from sklearn.impute import SimpleImputer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        coded = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", drop="if_binary"), list(X.select_dtypes("category"))),
            remainder=SimpleImputer(add_indicator=True),
            sparse_threshold=0,
        )
        self.classes, self.features = case.classes, make_pipeline(coded, StandardScaler())

    def fit(self, X, y):
        import steepest

        X = self.features.fit_transform(X)
        for alpha in np.geomspace(1, 1e-3, 60):
            lasso = steepest.LogisticRegression(C=2 / alpha / len(y), l1_ratio=1) if self.classes else None
            lasso = (lasso or steepest.Lasso(alpha * y.std())).fit(X, y)
            if np.count_nonzero(lasso.coef_) > SMALL_MODEL:
                break
            self.model = lasso
        return self

    def predict(self, X):
        return (self.model.predict_proba if self.classes else self.model.predict)(self.features.transform(X))

    predict_proba = predict


# Each contest's options for Steepest, and its peers.
CONTESTS = {
    "trees": (lambda case: {}, {"LightGBM": lightgbm, "CatBoost": catboost}),
    "ebm": (lambda case: {}, {"EBM": ebm}),
    "additive": (lambda case: {"interactions": False}, {"additive EBM": partial(ebm, interactions=0)}),
    "monotone": (
        lambda case: {"increasing": case.rising, "decreasing": case.falling},
        {"monotone LightGBM": partial(lightgbm, monotone=True)},
    ),
    "small": (lambda case: {"max_terms": SMALL_MODEL}, {"lasso": SmallLasso}),
}


def of_peer(name, make, case, frame, seed, cache=None):
    """Its loss, and the seconds that its fit took."""
    kept = cache and cache / f"{case.name} {seed} {name}.json"
    if kept and kept.exists():
        return json.loads(kept.read_text())
    train, test = split(case, frame, seed)
    X, new = for_peers(case, train, test)
    peer, start = make(case, X, train.columns.drop(case.label)), time.perf_counter()
    peer.fit(X, train[case.label].to_numpy())
    seconds = time.perf_counter() - start
    found = loss(case, test[case.label], (peer.predict_proba if case.classes else peer.predict)(new)), seconds
    if kept:
        cache.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(found))
    return found


def fitted(case, rows, seed, **options):
    import steepest

    task = "classification" if case.classes else "regression"
    return steepest.fit(rows, label=case.label, task=task, test_size=0, split="random", seed=seed, **options)


def of_steepest(case, frame, seed, **options):
    (train, test), start = split(case, frame, seed), time.perf_counter()
    model = fitted(case, train, seed, **options)
    seconds = time.perf_counter() - start
    if not case.classes:
        return loss(case, test[case.label], np.asarray(model.predict(test))), seconds
    order = np.argsort([str(name) for name in model.classes])
    return loss(case, test[case.label], np.asarray(model.predict_proba(test))[:, order]), seconds


def contest(name, chosen, cache):
    options, peers = CONTESTS[name]
    print(
        f"{name:<16}    rows      loss  seconds" + "".join(f"{'/ ' + peer:>20}" for peer in peers) + "  times as fast"
    )
    for aside in (False, True):
        ratios, speeds = [], []
        for case in (case for case in chosen if case.aside == aside):
            if name == "monotone" and not case.rising + case.falling:
                continue
            frame = case.frame()
            runs = [
                partial(of_steepest, **options(case)),
                *(partial(of_peer, *own, cache=cache) for own in peers.items()),
            ]
            losses, seconds = np.mean(
                [[run(case, frame, seed) for run in runs] for seed in seeds(frame, peers)], axis=0
            ).T
            ratios.append(losses[0] / losses[1:])
            speeds.append(seconds[-1] / seconds[0])
            figures = "".join(f"{ratio:>20.3f}" for ratio in ratios[-1]) + f"{speeds[-1]:>15.1f}"
            print(f"{case.name:<16}{len(frame):>8}{losses[0]:>10.4g}{seconds[0]:>9.2f}{figures}", flush=True)
        for title, summary, slowest in (("geometric mean", geometric_mean, geometric_mean), ("worst", np.max, np.min)):
            if ratios:
                figures = "".join(f"{ratio:>20.3f}" for ratio in summary(ratios, axis=0)) + f"{slowest(speeds):>15.1f}"
                print(f"{f'{title} of {len(ratios)} ' + ('aside' if aside else 'tuned'):<43}{figures}")


def agreement(case, frame):
    """For each column that matters, how its effects correlate between two fits on different 95% of the rows."""
    models = [fitted(case, frame.sample(frac=0.95, random_state=seed), 0) for seed in (1, 2)]
    (first, second), importances = (model.effects() for model in models), models[0].importances
    for name in (name for name, size in importances.items() if size >= MATTERS * sum(importances.values())):
        if name not in first or name not in second:
            yield name, 0.0
            continue
        one, other = first[name], second[name]
        own, others = (each.values if each.unit == "difference" else np.log(each.values) for each in (one, other))
        if one.grid.dtype == object:
            _, here, there = np.intersect1d(one.grid, other.grid, return_indices=True)
            own, others = own[here], others[there]
        else:
            grids = one.grid.astype(float), other.grid.astype(float)
            others = np.apply_along_axis(partial(np.interp, *grids), 0, others)
        yield name, np.nan_to_num(np.corrcoef(*((each - each.mean(axis=0)).ravel() for each in (own, others)))[0, 1])


def steadiness(chosen):
    print("steady           columns  lowest correlation")
    for aside in (False, True):
        every = []
        for case in (case for case in chosen if case.aside == aside):
            found = dict(agreement(case, case.frame()))
            worst = min(found, key=found.get)
            every += found.values()
            print(f"{case.name:<16}{len(found):>8}{found[worst]:>8.3f}  {worst}", flush=True)
        if every:
            print(f"{np.sum(np.array(every) >= 0.95)} of {len(every)} reach 0.95; the median is {np.median(every):.3f}")


def geometric_mean(values, axis=None):
    return np.exp(np.mean(np.log(values), axis=axis))


def main():
    warnings.simplefilter("ignore")  # about held-out cells outside the training range, and the peers' solvers
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help="names of tables; all by default")
    parser.add_argument("--contest", choices=[*CONTESTS, "steady"], action="append", help="all by default")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results between runs")
    parser.add_argument("--tuned", action="store_true", help="leave out the tables that are aside")
    options = parser.parse_args()
    chosen = [case for case in cases() if case.name in options.tables or not options.tables]
    chosen = [case for case in chosen if not (options.tuned and case.aside)]
    for name in options.contest or [*CONTESTS, "steady"]:
        if name == "steady":
            steadiness(chosen)
        else:
            contest(name, chosen, options.cache)


if __name__ == "__main__":
    main()
