"""One small adapter per peer: unfitted estimators for each job, set to minimise the same objective."""

import os
from importlib import import_module
from importlib.util import find_spec


def scikit_learn(job, rows, alpha):
    from sklearn import linear_model as sk

    return {
        "linear": lambda: {"ridge, cholesky": sk.Ridge(alpha=1e-12, solver="cholesky")},
        "ridge": lambda: {"": sk.Ridge(alpha=alpha)},
        "logistic": lambda: {
            solver: sk.LogisticRegression(solver=solver, tol=1e-6, max_iter=1000)
            for solver in ("lbfgs", "newton-cholesky")
        },
        "wide logistic": lambda: {"lbfgs": sk.LogisticRegression(tol=1e-6, max_iter=1000)},
        "sparse logistic": lambda: {
            solver: sk.LogisticRegression(solver=solver, tol=tol, max_iter=1000)
            for solver, tol in (("lbfgs", 1e-7), ("newton-cg", 1e-7), ("liblinear", 1e-4))
        },
        "lasso": lambda: {"Gram": sk.Lasso(alpha, precompute=True, tol=1e-6), "": sk.Lasso(alpha, tol=1e-6)},
        "wide lasso": lambda: {"": sk.Lasso(alpha)},
        "lasso search": lambda: {"": sk.LassoCV(eps=0.01, n_jobs=-1)},
    }.get(job, dict)()


def intelex(job, rows, alpha):
    ex = import_module("sklearnex.linear_model")
    if job in ("logistic", "wide logistic"):
        return {"": ex.LogisticRegression(tol=1e-6, max_iter=1000)}
    return {"linear": {"": ex.LinearRegression()}, "ridge": {"": ex.Ridge(alpha=alpha)}}.get(job, {})


def glum(job, rows, alpha):
    model = import_module("glum").GeneralizedLinearRegressor
    if job == "categories logistic":
        return {"": model(family="binomial", alpha=1 / rows, l1_ratio=0)}
    if job == "categories ridge":
        return {"": model(alpha=alpha / rows, l1_ratio=0)}
    return glum("categories logistic", rows, alpha) if job == "logistic" else {}


def skglm(job, rows, alpha):
    if job in ("lasso", "wide lasso"):
        return {"": import_module("skglm").Lasso(alpha, tol=1e-6 if job == "lasso" else 1e-4)}
    return {}


def celer(job, rows, alpha):
    """Its LassoCV does not run with scikit-learn 1.9."""
    return {"": import_module("celer").Lasso(alpha)} if job == "wide lasso" else {}


def snapml(job, rows, alpha):
    if job not in ("hinge", "squared_hinge"):
        return {}
    machine = import_module("snapml").SupportVectorMachine
    return {"": machine(loss=job, fit_intercept=True, n_jobs=os.cpu_count())}


def deviance_peers(model):
    """The specialists for one of scikit-learn's estimators of a deviance; none for any other."""
    power = {"PoissonRegressor": 1, "GammaRegressor": 2}.get(type(model).__name__, getattr(model, "power", None))
    if power is None:
        return {}
    found = {"sklearn newton-cholesky": type(model)(**model.get_params() | {"solver": "newton-cholesky"})}
    if find_spec("glum"):
        glum = import_module("glum")
        settings = {"family": glum.TweedieDistribution(power), "link": "log", "alpha": model.alpha, "l1_ratio": 0}
        found["glum"] = glum.GeneralizedLinearRegressor(**settings)
    return found


_ADAPTERS = {
    "sklearn": scikit_learn,
    "sklearnex": intelex,
    "glum": glum,
    "skglm": skglm,
    "celer": celer,
    "snapml": snapml,
}


def peers(job, rows=0, alpha=1.0, without=()):
    """The installed peers' estimators for a job, by name."""
    return {
        f"{package} {variant}".strip(): estimator
        for package, adapter in _ADAPTERS.items()
        if package not in without and find_spec(package)
        for variant, estimator in adapter(job, rows, alpha).items()
    }
