"""Steepest on a GPU against the plain CuPy solution of each task: `python benchmarks/gpu.py`.

Prints whole calls, input checks included, and then each pass's share of the bandwidth of a plain copy.
"""

import time
from statistics import median

import cupy
import numpy as np

import steepest
from steepest.kernels import passes
from steepest.kernels.design import Design
from steepest.kernels.device.block import DeviceBlock
from steepest.kernels.losses import Loss
from steepest.kernels.passes import Products

SHAPES = [
    (40_000_000, 20, "C", "float64"),
    (10_000_000, 100, "C", "float64"),
    (10_000_000, 100, "F", "float64"),
    (10_000_000, 100, "C", "float32"),
    (500_000, 1000, "C", "float64"),
]
CLASSES = 4


def timed(work, repeats=3):
    """The median seconds after a first run, and the result."""
    seconds = []
    for _ in range(repeats + 1):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        result = work()
        cupy.cuda.Device().synchronize()
        seconds.append(time.perf_counter() - start)
    return median(seconds[1:]), result


def column_means(X):
    """As a product, which is far quicker than CuPy's `mean` down the columns."""
    return cupy.ones(len(X), X.dtype) @ X / len(X)


def plain_least_squares(X, y):
    centred = X - column_means(X)
    return cupy.linalg.solve(centred.T @ centred, centred.T @ (y - y.mean())).get()


def plain_logistic(X, y):
    """Newton's method on scikit-learn's objective with C = 1, as far as X's type allows."""
    X = cupy.hstack([cupy.ones((len(X), 1), X.dtype), X])
    weights, ridge = cupy.zeros(X.shape[1], X.dtype), (cupy.arange(X.shape[1]) > 0).astype(X.dtype)
    for _ in range(30):
        chances = 1 / (1 + cupy.exp(-(X @ weights)))
        hessian = (X * (chances * (1 - chances))[:, None]).T @ X + cupy.diag(ridge)
        step = cupy.linalg.solve(hessian, X.T @ (chances - y) + ridge * weights)
        weights -= step
        if abs(step).max() < 1e-3:  # the next step would be about its square
            break
    return weights[1:].get()


def plain_softmax(X, y):
    """SciPy's L-BFGS on the same objective."""
    from scipy.optimize import minimize

    chosen = (y == cupy.arange(CLASSES)[:, None]).astype(X.dtype)

    def objective(flat):
        weights = cupy.asarray(flat.reshape(CLASSES, -1), X.dtype)
        scores = weights[:, 1:] @ X.T + weights[:, :1]
        odds = cupy.exp(scores)
        totals = sum(odds)
        slopes = odds / totals - chosen
        value = cupy.log(totals).sum() - (scores * chosen).sum() + (weights[:, 1:] ** 2).sum() / 2
        gradient = cupy.c_[cupy.stack([row.sum() for row in slopes]), slopes @ X + weights[:, 1:]]
        return float(value) / len(X), gradient.get().ravel().astype(float) / len(X)

    start, options = np.zeros(CLASSES * (X.shape[1] + 1)), {"gtol": 1e-7, "ftol": 0}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    return found.reshape(CLASSES, -1)[:, 1:]


def plain_scaler(X):
    centred = X - column_means(X)
    return centred / cupy.sqrt(column_means(centred * centred))


def made(rows, columns, order, kind):
    random = cupy.random.default_rng(0)
    X = cupy.asarray(random.standard_normal((rows, columns), kind), order=order)
    signal = X @ random.standard_normal(columns, kind) * columns**-0.5
    return X, signal + random.standard_normal(rows, kind)


def compare_fits(X, y):
    events = (y > 0.5).astype(X.dtype)
    classes = cupy.digitize(y, cupy.linspace(-1, 1, CLASSES - 1))
    logistic = steepest.LogisticRegression()
    tasks = {
        "least squares": (lambda: steepest.LinearRegression().fit(X, y).coef_, lambda: plain_least_squares(X, y)),
        "logistic": (lambda: logistic.fit(X, events).coef_[0], lambda: plain_logistic(X, events)),
        "softmax": (lambda: logistic.fit(X, classes).coef_, lambda: plain_softmax(X, classes)),
        "standard scaler": (
            lambda: steepest.StandardScaler().fit_transform(X)[:100].get(),
            lambda: plain_scaler(X)[:100].get(),
        ),
    }
    for name, pair in tasks.items():
        (ours, found), (theirs, wanted) = map(timed, pair)
        print(
            f"  {name:16} {ours * 1e3:7.1f} ms, CuPy {theirs * 1e3:7.1f} ms, {theirs / ours:5.1f}x, "
            f"results differ by {np.abs(found - wanted).max():.0e}"
        )


def compare_passes(X, y, bandwidth):
    block, design = DeviceBlock(len(X), X, labels=(y > 0).astype(np.int32)), Design(np.zeros(X.shape[1]))
    weights = np.full((1, design.width), 0.01)
    tasks = {
        "gradient": lambda: passes.evaluate(block, design, Loss("logistic"), weights, Products()),
        "predict": lambda: passes.predict(block, design, weights),
        "moments": lambda: passes.add_up(block, design, Products(moments=True)),
        "Gram": lambda: passes.add_up(block, design, Products.full(design)),
    }
    shares = (f"{name} {X.nbytes / timed(work)[0] / bandwidth:.0%}" for name, work in tasks.items())
    print("  share of bandwidth:", ", ".join(shares))


def main():
    source, target = cupy.random.default_rng(0).random(1 << 28), cupy.empty(1 << 28)
    bandwidth = 2 * source.nbytes / timed(lambda: cupy.copyto(target, source))[0]
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}: a copy moves {bandwidth / 1e9:,.0f} GB/s")
    for rows, columns, order, kind in SHAPES:
        print(f"{rows:,} x {columns}, {order} order, {kind}", flush=True)
        X, y = made(rows, columns, order, kind)
        compare_passes(X, y, bandwidth)
        compare_fits(X, y)
        del X, y
        cupy.get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
