"""Whether `status_` is true, on seeded random problems: `python -m benchmarks.convergence`.

Each fit's objective is worked out from its `coef_` and `intercept_`, and set beside the least one, from `optima.py`.
"""

import argparse
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import sparse

import steepest
from benchmarks.optima import Objective

BY_HAND = 1e-2  # what it promises at a hand-set rate that has 99.9% of the optimum's gain over a constant
WITHIN = 1e-3  # of the least objective: what "converged" promises
AT_OPTIMUM = 1e-6  # of the least objective: so near it, no fit may warn
EXACT = 1e-9  # of a constant's objective: allowed on top, since no share of an exact fit's zero is within reach
ROUNDING = 1e-12  # of the labels' size: what a prediction in float64 may be off by
WARM = 0.2  # of the fits start from an earlier one
SHAPES = (
    "plain", "tall", "wide", "tiny", "collinear", "scaled", "tails", "spike", "rare", "weights", "sparse", "exact",
    "constant",
)  # fmt: skip


def columns(random, shape):
    rows, width = random.integers(30, 300), random.integers(1, 16)
    if shape == "tall":
        rows, width = random.integers(21_000, 30_000), random.integers(1, 6)
    elif shape == "wide":
        rows, width = random.integers(10, 50), random.choice([60, 110, 210])
    elif shape == "tiny":
        rows, width = random.integers(6, 12), random.integers(1, 6)
    X = random.standard_t(1.5, (rows, width)) if shape == "tails" else random.normal(size=(rows, width))
    if shape == "collinear":
        X = X * random.choice([1, 1e-2, 1e-4]) + X[:, :1]
        X = np.c_[X, X[:, 0], X[:, 0] - 2 * X[:, -1], np.ones(rows)]
    return X * (random.random(X.shape) < 0.25) if shape == "sparse" else X


def labels(random, shape, signal, kind):
    rows, exact = len(signal), shape == "exact"
    noise = 0 if exact else random.choice([0.05, 0.5, 2]) * random.standard_t(1.5 if shape == "tails" else 30, rows)
    if kind in (2, 3):
        ranks = (signal + noise).argsort().argsort()
        few = max(3, rows // 50)
        return np.minimum((rows - 1 - ranks) // few, kind - 1) if shape == "rare" else ranks * kind // rows
    if shape == "constant":
        return np.full(rows, random.choice([0.0, 7.3]) if kind == "numbers" else 3.0)
    if kind == "numbers":
        return (signal + noise + random.choice([0, 50])) * (10 ** random.uniform(-3, 4) if shape == "scaled" else 1)
    means = np.exp(np.clip(signal, -6, 6) - 3 * (shape == "rare"))
    if exact or kind == "amounts":
        return means * (1 if exact else random.gamma(2, 0.5, rows))
    return np.maximum(random.poisson(means), np.arange(rows) == 0) * 1.0


def rows_for(random, shape, kind):
    """X, y and the weights."""
    X = columns(random, shape)
    signal = X @ (random.normal(size=X.shape[1]) * (random.random(X.shape[1]) < 0.7))
    y, weights = labels(random, shape, signal / (signal.std() or 1), kind), None
    if shape == "scaled":
        X = (X + random.choice([0, 1, 1e3], X.shape[1])) * 10 ** random.uniform(-4, 5, X.shape[1])
    if shape == "spike" or (shape == "tall" and random.random() < 0.6):
        X[random.integers(len(X)), 0] = random.choice([-1, 1]) * 10 ** random.uniform(2, 7)
    if shape == "weights":
        weights = random.lognormal(0, 1.5, len(X)) * (random.random(len(X)) < 0.9) * random.choice([0.01, 1, 100])
    return X, y, weights


def settings(random):
    """For each estimator: its kind of label, and its default or a common setting."""

    def one(*choices):
        return choices[random.integers(len(choices))]

    def alpha(*others):
        return one({}, *({"alpha": value} for value in others))

    plain = one({}, {}, {}, {"fit_intercept": False}, {"positive": True})
    descent = {"solver": one("batch", "minibatch", "sgd")}
    penalty = one({}, {}, {"alpha": 0.01}, {"penalty": "l1"}, {"penalty": "elasticnet"}, {"tol": 1e-3})
    rate = {"learning_rate": one("constant", "invscaling"), "eta0": one(0.01, 0.001)}
    logistic = one({}, {"C": 100}, {"C": 0.01}, {"C": np.inf}, {"l1_ratio": 1}, {"class_weight": "balanced"})
    margins, errors = ("squared_hinge", "modified_huber"), ("epsilon_insensitive", "squared_epsilon_insensitive")
    by_hand = steepest.GradientDescent(one(0.01, 0.1), one(None, 32), momentum=one(0, 0.9))
    return [
        ("LinearRegression", "numbers", plain),
        ("Ridge", "numbers", alpha(1e-3, 100) | plain),
        ("Lasso", "numbers", alpha(0.1, 1e-3) | plain),
        ("ElasticNet", "numbers", alpha(0.1, 1e-3) | plain),
        ("HuberRegressor", "numbers", {}),
        ("HuberRegressor", "numbers", one({"alpha": 0}, {"alpha": 1}, {"epsilon": 2}, {"epsilon": 1.05})),
        ("QuantileRegressor", "numbers", alpha(0, 0.01) | {"quantile": one(0.5, 0.1, 0.95)}),
        ("PoissonRegressor", "counts", alpha(0, 1e-3)),
        ("GammaRegressor", "amounts", alpha(0, 1e-3)),
        ("TweedieRegressor", "counts", alpha(0, 1e-3) | {"power": one(0, 1.2, 1.5)}),
        ("LogisticRegression", 2, logistic),
        ("LogisticRegression", 3, logistic),
        ("SGDRegressor", "numbers", penalty),
        ("SGDRegressor", "numbers", penalty | {"loss": one("huber", *errors)}),
        ("SGDClassifier", 2, penalty),
        ("SGDClassifier", 2, penalty | {"loss": one("log_loss", *margins)}),
        ("Adaline", 2, {}),
        (one("RidgeCV", "LassoCV", "ElasticNetCV"), "numbers", {}),
        ("LogisticRegressionCV", 2, {"Cs": 4, "cv": 3}),
        (one("LinearRegression", "Ridge", "Lasso", "HuberRegressor", "QuantileRegressor"), "numbers", descent),
        one(("PoissonRegressor", "counts", descent), ("LogisticRegression", one(2, 3), descent | logistic)),
        one(("SGDRegressor", "numbers", rate), ("SGDClassifier", 2, rate), ("Ridge", "numbers", {"solver": by_hand})),
        one(("SGDRegressor", "numbers", {"early_stopping": True}), ("Adaline", 2, {"learning_rate": 0.1})),
        ("LinearSVC", 2, {"loss": one("hinge", "squared_hinge")} | one({}, {"C": 100}, {"C": 0.01}, {"penalty": "l1"})),
    ]


def objective_of(model, X, y, weights):
    """What the docs say that this estimator minimises, up to a factor."""
    name, own = type(model).__name__.removesuffix("CV"), model.get_params()
    weights = np.ones(len(y)) if weights is None else weights
    if own.get("class_weight"):
        totals = np.bincount(y, weights)
        weights = weights * (totals.mean() / totals)[y]
    total, alpha = weights.sum(), getattr(model, "alpha_", own.get("alpha", 0))
    loss, parameter, ratio = "squared", own.get("epsilon", 0), own.get("l1_ratio", 0)
    if name == "Ridge":
        alpha /= total
    elif name in ("Lasso", "QuantileRegressor"):
        ratio, loss, parameter = 1, "quantile" if "quantile" in own else loss, own.get("quantile", 0)
    elif name == "HuberRegressor":
        loss, alpha = "huber", 2 * alpha / total
    elif name == "LogisticRegression":
        loss = "softmax" if y.max() > 1 else "logistic"
        alpha = 1 / np.ravel(getattr(model, "C_", own.get("C")))[0] / total
    elif name == "LinearSVC":
        loss, alpha, ratio = model.loss, 1 / (model.C * total), model.penalty == "l1"
    elif name.startswith("SGD"):
        loss = {"squared_error": loss, "huber": "fixed_huber", "log_loss": "logistic"}.get(model.loss, model.loss)
        ratio, total = {"l2": 0, "l1": 1}.get(model.penalty, ratio), len(y)
    elif power := {"PoissonRegressor": 1, "GammaRegressor": 2}.get(name, own.get("power")):
        loss, parameter = "tweedie", power
    penalty = alpha * ratio, alpha * (1 - ratio)
    return Objective(X, y, weights / total, loss, parameter, *penalty, model.fit_intercept, own.get("positive", False))


class Trial(NamedTuple):
    seed: int
    shape: str
    model: object
    status: str
    excess: float  # over the least objective, as a share of it
    fault: str


def problem(seed):
    """Every shape meets every estimator in turn."""
    random = np.random.default_rng(seed)
    choices, shape = settings(random), SHAPES[seed % len(SHAPES)]
    name, kind, parameters = choices[seed % len(choices)]
    model, (X, y, weights) = getattr(steepest, name)(**parameters), rows_for(random, shape, kind)
    if random.random() < WARM:  # on the same rows, or on rows without their extremes
        with warnings.catch_warnings(action="ignore"):
            earlier = np.clip(X, *np.quantile(X, random.choice([(0, 1), (0.02, 0.98)]), axis=0))
            model.set_params(warm_start=True).fit(earlier, y)
    return shape, model, X, y, weights


def is_by_hand(model):
    own = model.get_params()
    return own.get("learning_rate", "auto") != "auto" or isinstance(own.get("solver"), steepest.GradientDescent)


def trial(seed):
    shape, model, X, y, weights = problem(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(sparse.csr_array(X) if shape == "sparse" else X, y, sample_weight=weights)
        except steepest.InputError as error:
            return Trial(seed, shape, model, "refused", np.nan, f"refused good rows: {error}")
    warned = any(issubclass(each.category, steepest.TrainingWarning) for each in caught)
    objective, status, fault = objective_of(model, X, y, weights), model.status_, ""
    if (separable := objective.is_separable()) or status == "separable":
        return Trial(
            seed, shape, model, status, np.nan, "wrong about separation" * (separable != (status == "separable"))
        )
    with np.errstate(all="ignore"):
        value = objective.value(model.coef_, model.intercept_, getattr(model, "scale_", 0.0))
    least, degree = objective.least(), 2 if "squared" in objective.loss or "fixed" in objective.loss else 1
    slack = EXACT * objective.constant() + (ROUNDING * (np.abs(y).max() or 1)) ** degree
    excess = np.sign(value - least) * max(abs(value - least) - slack, 0) / max(least, slack)
    own, by_hand = model.get_params(), is_by_hand(model)
    has_come_far = value - least <= WITHIN * (objective.constant() - least) + slack and excess <= BY_HAND
    if excess < -WITHIN / 10 and least > EXACT * (np.abs(y).max() or 1) ** degree:
        fault = "the reference is not the least"
    elif status == "converged" and not excess <= WITHIN and not (by_hand and has_come_far):
        fault = "converged short of the optimum"
    elif warned and value <= least * (1 + AT_OPTIMUM) + slack / 100:
        fault = "warned at the optimum"
    elif status != "converged" and not (by_hand or own.get("early_stopping")):
        fault = "did not reach the optimum"
    return Trial(seed, shape, model, status, excess, fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=6000)
    parser.add_argument("--first-seed", type=int, default=0)
    options, trials = parser.parse_args(), []
    for seed in range(options.first_seed, options.first_seed + options.problems):
        trials.append(found := trial(seed))
        if found.fault:
            model = " ".join(repr(found.model).split())
            print(f"{seed} {found.shape} {model}: {found.fault} ({found.status}, {found.excess:.2g})", flush=True)
    print("Statuses:", dict(Counter(each.status for each in trials).most_common()))
    print("Faults:", dict(Counter(each.fault for each in trials if each.fault)) or "none")
    for by_hand, rate in ((False, "no"), (True, "a")):
        own = np.array(
            [each.excess for each in trials if each.status == "converged" and is_by_hand(each.model) == by_hand]
        )
        beyond = f"{np.count_nonzero(own > WITHIN)} are over 0.1% above the least objective"
        worst = np.nanmax(own, initial=0)
        print(f'Of {len(own)} "converged" fits with {rate} hand-set rate, {beyond}; the worst is {worst:.3%}.')
    return any(each.fault for each in trials)


if __name__ == "__main__":
    raise SystemExit(main())
