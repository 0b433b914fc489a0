"""Each job against its best specialist, on correlated, power-law, float32 and real data.

Only a peer within 1% of the best objective sets the bar, and ours must be as low as its own.
adelie takes part if STEEPEST_ADELIE names the Python of an environment that has it.
"""

import atexit
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn import datasets, svm
from sklearn import linear_model as sk
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steepest
from benchmarks import data
from benchmarks.cases.optimum import fits
from benchmarks.harness import Case
from benchmarks.peers import peers

NEAR = 0.01


def adelie(X, y):
    """A job that returns its fitted weights. Its process holds the data already, in the order that it likes."""
    folder = tempfile.TemporaryDirectory()
    np.savez(path := Path(folder.name) / "data.npz", X=X, y=y)
    command = [os.environ["STEEPEST_ADELIE"], Path(__file__).parents[1] / "scripts" / "adelie_worker.py", path]
    worker = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    atexit.register(lambda: (worker.kill(), folder.cleanup()))

    def job():
        print(file=worker.stdin, flush=True)
        return SimpleNamespace(**{name: np.array(own) for name, own in json.loads(worker.stdout.readline()).items()})

    return job


def correlated(rows, columns):
    X = data.features(rows, columns, correlation=0.7)
    return X, data.labels(X, "values", used=50)


def lasso_search(rows, columns):
    X, y = correlated(rows, columns)

    def excess(model):
        """One more than its objective's share above the least, at the alpha that it chose."""
        objective = data.squared_objective(X, y, l1=2 * float(model.alpha_))
        return objective(model) / objective(sk.Lasso(float(model.alpha_), tol=1e-10, max_iter=100_000).fit(X, y))

    race = fits(steepest.LassoCV(eps=0.01), peers("lasso search"), X, y, excess)
    return race._replace(jobs=race.jobs | ({"adelie": adelie(X, y)} if "STEEPEST_ADELIE" in os.environ else {}))


def lasso(rows, columns, share):
    X, y = correlated(rows, columns)
    alpha = share * np.abs(X.T @ (y - y.mean())).max() / rows
    return fits(
        steepest.Lasso(alpha), peers("wide lasso", alpha=alpha), X, y, data.squared_objective(X, y, l1=2 * alpha)
    )


def softmax(X, y, solvers):
    others = {f"sklearn {solver}": sk.LogisticRegression(solver=solver, max_iter=1000) for solver in solvers}
    return fits(steepest.LogisticRegression(), others, X, y, data.logistic_objective(X, y))


def softmax_of_embeddings(rows, columns, classes):
    return softmax(*data.embeddings(rows, columns, classes), ["lbfgs", "newton-cg"])


def softmax_of_text():
    return softmax(*data.documents(100_000, 100_000, 20), ["lbfgs", "newton-cg"])


def many_targets():
    X = data.features(20_000, 1000, dtype=np.float32, correlation=0.7)
    y = (data.signal(X, 500) + np.random.default_rng(2).standard_normal((20_000, 500))).astype(np.float32)
    return fits(steepest.Ridge(), peers("ridge"), X, y, data.squared_objective(X, y, 1 / y.size))


def hinge_of_text(loss):
    X, y = data.documents(100_000, 100_000, 2)
    objective = data.margin_objective(X, y, 1 + (loss != "hinge"), 1 / len(y))
    others = {"liblinear": svm.LinearSVC(loss=loss), "liblinear, dual": svm.LinearSVC(loss=loss, dual=True)}
    return fits(steepest.LinearSVC(loss=loss), others | peers(loss), X, y, objective)


def hinge_by_descent():
    X, y = data.documents(100_000, 100_000, 2)
    others = {"liblinear": svm.LinearSVC(loss="hinge")}
    return fits(steepest.SGDClassifier(alpha=1e-5, tol=1e-6), others, X, y, data.margin_objective(X, y, 1, 1e-5))


def namesakes(name, table, **parameters):
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    ours, theirs = (getattr(module, name)(**parameters) for module in (steepest, sk))
    return fits(ours, {"sklearn": theirs}, X, y, lambda model: 1 - model.score(X, y))


def perceptrons(table):
    """scikit-learn's default stops far short on raw columns. With a scaler and as many epochs, it comes near."""
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    theirs = make_pipeline(StandardScaler(), sk.Perceptron(max_iter=50, tol=None))
    return fits(steepest.Perceptron(), {"sklearn, scaled, 50 epochs": theirs}, X, y, lambda own: 1 - own.score(X, y))


def cases():
    for shape in [(500, 20_000), (2000, 5000)]:
        yield Case("LassoCV {} x {}".format(*shape), 2, partial(lasso_search, *shape), NEAR)
        for share in (0.1, 0.01):
            yield Case("lasso {} x {} at {:.0%}".format(*shape, share), 2, partial(lasso, *shape, share), NEAR)
    for target, *shape in [(2, 20_000, 768, 50), (3, 15_000, 512, 20)]:
        yield Case(
            "softmax of embeddings {} x {}, {} classes".format(*shape),
            target,
            partial(softmax_of_embeddings, *shape),
            NEAR,
        )
    yield Case("ridge with 500 targets", 1.2, many_targets, NEAR)
    for loss in ("hinge", "squared_hinge"):
        yield Case(f"LinearSVC of text, {loss}", 2, partial(hinge_of_text, loss), NEAR)
    yield Case("SGDClassifier of text", 2, hinge_by_descent, NEAR)
    yield Case("softmax of text", 8, softmax_of_text, NEAR)
    for table in ("digits", "iris", "breast_cancer"):
        yield Case(f"SGDClassifier of {table}", 1, partial(namesakes, "SGDClassifier", table, random_state=0))
        yield Case(f"Perceptron of {table}", 1.5, partial(namesakes, "Perceptron", table, random_state=0))
        yield Case(f"Perceptron of {table}, as accurate", 1.5, partial(perceptrons, table))
    yield Case("Lasso of diabetes", 2, partial(namesakes, "Lasso", "diabetes", alpha=0.1))
    yield Case("RidgeCV of diabetes", 2, partial(namesakes, "RidgeCV", "diabetes"))
