"""Scalers, polynomial features, principal components and k-means."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy import sparse

import steepest
from benchmarks.data import features, sparse_features
from benchmarks.harness import OURS, Case, Race

TALL = [(2_000_000, 3), (1_000_000, 20), (300_000, 100)]
OTHER = [(100, 3), (100, 50), (100, 2000), (10_000, 3), (10_000, 50), (10_000, 2000)]


def contenders(module, name, *arguments, **settings):
    homes = {OURS: steepest, "sklearn": import_module(f"sklearn.{module}")}
    if module != "preprocessing" and find_spec("sklearnex"):
        homes["sklearnex"] = import_module(f"sklearnex.{module}")
    return {who: getattr(home, name)(*arguments, **settings) for who, home in homes.items()}


def preprocessing(name, method, rows, columns, **form):
    X = features(rows, columns, **form)
    models = contenders("preprocessing", name)
    return Race({who: partial(getattr(model.fit(X), method), X) for who, model in models.items()})


def pca(components, make):
    X = make()
    models = contenders("decomposition", "PCA", components, random_state=0)
    return Race(
        {who: partial(model.fit, X) for who, model in models.items()},
        lambda model: 1 - model.explained_variance_ratio_.sum(),
    )


def blobs(rows, columns, clusters, **form):
    """Clusters that overlap, so that Lloyd's iterations have work to do."""
    X, rng = features(rows, columns, **form), np.random.default_rng(1)
    X += rng.normal(0, 4 / columns**0.5, (clusters, columns))[rng.integers(0, clusters, rows)]
    return X


def kmeans(clusters, make, same_start):
    X = make()
    start = X[:clusters].toarray() if sparse.issparse(X) else X[:clusters]
    settings = {"init": start, "max_iter": 20, "tol": 0} if same_start else {"random_state": 0}
    models = contenders("cluster", "KMeans", clusters, **settings)
    return Race({who: partial(model.fit, X) for who, model in models.items()}, lambda model: model.inertia_)


def cases():
    for rows, columns in TALL + OTHER:
        shape, tall = f"{rows:,} x {columns}", (rows, columns) in TALL
        for name in ("StandardScaler", "MinMaxScaler"):
            for method in ("fit", "transform"):
                make = partial(preprocessing, name, method, rows, columns)
                yield Case(f"{name}.{method} {shape}", 3 if tall else 1, make)
        for components in (2, None):
            make = partial(pca, components, partial(features, rows, columns))
            yield Case(f"PCA({components}) {shape}", 2 if tall else 1, make)
        for start in ("same start", "own start"):
            make = partial(kmeans, 8, partial(blobs, rows, columns, 8), start == "same start")
            yield Case(f"KMeans(8), {start}, {shape}", 2 if tall else 1, make)
    make = partial(preprocessing, "StandardScaler", "fit_transform", 1_000_000, 20, order="F", dtype=np.float32)
    yield Case("StandardScaler.fit_transform, float32 columns", 3, make)
    for rows, columns in ((100, 3), (10_000, 50), (500_000, 10)):
        make = partial(preprocessing, "PolynomialFeatures", "fit_transform", rows, columns)
        yield Case(f"PolynomialFeatures {rows:,} x {columns}", 1, make)
    yield Case("KMeans(100), same start, 200,000 x 20", 2, partial(kmeans, 100, partial(blobs, 200_000, 20, 100), True))
    yield Case("PCA(10) 50,000 x 1000", 1, partial(pca, 10, partial(features, 50_000, 1000)))
    for name, form in (("columns", {"order": "F"}), ("float32", {"dtype": np.float32})):
        make = partial(blobs, 500_000, 30, 12, **form)
        yield Case(f"KMeans(12), same start, {name}", 2, partial(kmeans, 12, make, True))
        yield Case(f"PCA(3), {name}", 2, partial(pca, 3, make))
    sparse = partial(sparse_features, 100_000, 5000, 20)
    yield Case("KMeans(8), sparse", 1, partial(kmeans, 8, sparse, True))
    yield Case("PCA(5), sparse", 1, partial(pca, 5, sparse))
