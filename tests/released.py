"""Models that a release has saved, and what they must go on answering.

`python tests/released.py` saves those that the current format version lacks. It never rewrites one.
"""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import steepest
from steepest.modelfile.schema import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
NUMBERS = ["size", "age"]
QUESTIONS = "predict", "predict_proba", "decision_function", "transform"


def houses(rows, seed):
    random = np.random.default_rng(seed)
    size, age = random.uniform(0, 4, rows).round(2), random.normal(0, 1, rows).round(2)
    town, view = random.choice(["north", "south", "west"], rows), random.random(rows) < 0.5
    words = ["quiet", "old", "bright", "small", "garden", "roof", "road", "shops", "school", "park"]
    notes = [" ".join([*random.choice(words, 4), "sea view" if seen else "no view"]) for seen in view]
    worth = 2 * np.abs(size - 2) + age * (town == "north") + view + random.normal(0, 0.2, rows)
    return pl.DataFrame(
        {
            "size": size,
            "age": age,
            "town": town,
            "garden": [None if gap else float(n) for gap, n in random.integers(0, [2, 90], (rows, 2))],
            "sold": (np.datetime64("2020-01-01") + random.integers(0, 900, rows)).astype(str),
            "notes": notes,
            "worth": worth.round(3),
            "price": np.exp(worth / 2).round(3),
            "dear": np.where(worth > 2.5, "yes", "no"),
            "band": np.array(["low", "middle", "high"])[np.digitize(worth, [1.8, 3.2])],
        }
    )


def fitted(name, label, table, columns=(*NUMBERS, "town"), **parameters):
    model = getattr(steepest, name)(**parameters)
    return model.fit(table.select(columns), None if label is None else table[label].to_numpy())


def streamed(name, label, table, **parameters):
    model = getattr(steepest, name)(**parameters)
    classes = {"classes": sorted(set(table[label]))} if table[label].dtype == pl.String else {}
    for row, y in zip(table.select(*NUMBERS, "town").iter_rows(named=True), table[label], strict=True):
        model.learn_one(row, y, **classes)
    return model


def bandit(table):
    model = steepest.LinearBandit(actions=["sell", "wait"], strategy="thompson", random_state=0)
    for row, price in zip(table.select(*NUMBERS, "town").iter_rows(named=True), table["price"], strict=True):
        action = model.choose(row)
        model.learn(row, action, price if action == "sell" else 4.0)
    return model


def from_table(label, table, features="size,age,town,garden,sold,notes", **options):
    return steepest.fit(table, label=label, features=features, **options)


def uneven(table):
    """A series whose noise grows with a column."""
    table = pl.concat([table] * 5)
    random, day = np.random.default_rng(0), np.arange(len(table))
    worth = day / 20 + table["age"] + table["size"] ** 2 / 8 * random.normal(size=len(table))
    dated = table.with_columns(worth=worth, sold=np.datetime64("2020-01-01") + day)
    return from_table("worth", dated, "size,age,sold", split_by="sold")


def updated(table):
    return from_table("worth", table[:100], "size,age,town", improve=False).update(table[100:])


_REGRESSORS = "LinearRegression Ridge HuberRegressor PoissonRegressor GammaRegressor SGDRegressor RidgeCV"
MAKERS = {
    **{name: partial(fitted, name, "price") for name in _REGRESSORS.split()},
    **{name: partial(fitted, name, "price", alpha=0.01) for name in ("Lasso", "ElasticNet", "QuantileRegressor")},
    **{name: partial(fitted, name, "price", alphas=4) for name in ("LassoCV", "ElasticNetCV")},
    **{name: partial(fitted, name, "dear") for name in ("Perceptron", "Adaline", "SGDClassifier")},
    **{name: partial(fitted, name, "band") for name in ("LinearSVC", "RidgeClassifier", "RidgeClassifierCV")},
    "TweedieRegressor": partial(fitted, "TweedieRegressor", "price", power=1.4, alpha=0),
    "LogisticRegression": partial(fitted, "LogisticRegression", "band", degree=2),
    "LogisticRegressionCV": partial(fitted, "LogisticRegressionCV", "dear", Cs=3),
    **{
        name: partial(fitted, name, None, columns=NUMBERS)
        for name in ("StandardScaler", "MinMaxScaler", "PolynomialFeatures")
    },
    "PCA": partial(fitted, "PCA", None, n_components=2),
    "KMeans": partial(fitted, "KMeans", None, n_clusters=3),
    "LinearBandit": bandit,
    "online_exact": partial(streamed, "Ridge", "price"),
    "online_automatic": partial(streamed, "LogisticRegression", "band"),
    "online_by_hand": partial(
        streamed, "LinearRegression", "price", solver=steepest.GradientDescent(0.01, 1, momentum=0.5)
    ),
    "table_regression": partial(from_table, "price"),
    "table_classification": partial(from_table, "dear"),
    "table_three_classes": partial(from_table, "band", features="size,age,town", improve=False),
    "table_perceptron": partial(from_table, "dear", features="size,age", model="perceptron"),
    "table_tweedie": partial(from_table, "price", features="size,age,town", power=1.7, improve=False),
    "table_constrained": partial(from_table, "worth", increasing="age", max_terms=6),
    "table_uneven_series": uneven,
    "table_updated": updated,
    "table_clusters": partial(steepest.cluster, clusters=3, features="size,age,town"),
    "table_components": partial(steepest.reduce, components=2, features="size,age,town"),
}


def new_rows(folder):
    return pl.read_csv(folder / "rows.csv")


def answers(model, rows):
    """Everything that a model says of the rows, as lists."""
    if isinstance(model, steepest.LinearBandit):
        contexts = rows.select(*NUMBERS, "town").to_dicts()
        return {
            "rewards": [list(model.expected_rewards(row).values()) for row in contexts],
            "choices": [model.choose(row) for row in contexts],
        }
    if hasattr(model, "feature_names_in_"):
        rows = rows.select(*model.feature_names_in_)
    questions = [name for name in QUESTIONS if hasattr(model, name)]
    if getattr(model, "task", None) == "regression":
        questions = ["predict", "predict_interval"]
    return {name: np.asarray(getattr(model, name)(rows)).tolist() for name in questions}


def learned(model, rows):
    label = "band" if hasattr(model, "classes_") else "price"
    return model.partial_fit(rows.select(*model.feature_names_in_), rows[label].to_numpy())


def save_missing(folder):
    folder.mkdir(exist_ok=True)
    if not (folder / "rows.csv").exists():
        houses(6, seed=1).write_csv(folder / "rows.csv")
    rows = new_rows(folder)
    for name, make in MAKERS.items():
        if not (path := folder / f"{name}.model.json").exists():
            model = make(houses(240, seed=0))
            model.save(path)
            expected = {"saved": answers(model, rows)}
            if name.startswith("online_"):
                expected["after learning"] = answers(learned(model, rows), rows)
            (folder / f"{name}.answers.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    save_missing(FIXTURES / f"version-{VERSION}")
