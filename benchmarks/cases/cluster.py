"""Fits on a Dask cluster of worker processes, each with one thread, whose rows are already on the workers."""

from contextlib import ExitStack
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import steepest
from benchmarks import data
from benchmarks.harness import OURS, Case, Race

PARTITIONS = 8
_running = ExitStack()  # the clusters of the latest case


def _part(rows, columns, classes, block_id):
    """A partition's rows, with their class in one more column."""
    X = np.random.default_rng(block_id[0]).standard_normal((rows, columns), np.float32).astype(float)
    X[:, 1:] += 0.3 * X[:, :-1]
    return np.c_[X, data.labels(X, "classes", outputs=1 if classes == 2 else classes)]


def on_cluster(workers, rows, columns, classes):
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    client = _running.enter_context(Client(_running.enter_context(cluster)))
    size = rows // PARTITIONS
    make = partial(_part, size, columns, classes)
    table = da.map_blocks(make, chunks=((size,) * PARTITIONS, (columns + 1,)), meta=np.empty((0, 0)))
    X, y = table[:, :-1].map_blocks(np.ascontiguousarray), table[:, -1].astype(int)
    wait(persisted := client.persist([X, y]))
    return client, *persisted


def fit(model, client, X, y):
    with client.as_current():
        return model.fit(X, y)


def against_dask_ml(rows, columns):
    from dask_ml.linear_model import LogisticRegression

    _running.close()
    client, X, y = where = on_cluster(2, rows, columns, 2)
    models = {OURS: steepest.LogisticRegression()}
    models |= {f"dask-ml {solver}": LogisticRegression(solver=solver) for solver in ("lbfgs", "newton")}
    objective = data.logistic_objective(*client.gather(client.compute([X, y])))
    return Race({name: partial(fit, model, *where) for name, model in models.items()}, objective)


def against_one_worker(rows, columns, classes):
    _running.close()
    return Race(
        {
            name: partial(fit, steepest.LogisticRegression(), *on_cluster(workers, rows, columns, classes))
            for name, workers in ((OURS, 2), ("steepest, one worker", 1))
        }
    )


def cases():
    try:
        yield Case("Dask logistic 2000000 x 50", 4, partial(against_dask_ml, 2_000_000, 50))
        for rows, columns, classes in [(16_000_000, 30, 2), (4_000_000, 50, 10)]:
            make = partial(against_one_worker, rows, columns, classes)
            yield Case(f"two workers, {classes} classes, {rows} x {columns}", 1.7, make)
    finally:
        _running.close()
