"""The coefficients of the lasso and the elastic net as their penalty weakens."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from steepest.errors import InputError
from steepest.estimators.base import FitWarning, positive_numbers
from steepest.estimators.regressors import ElasticNet
from steepest.linear import CROSSOVER, Setup, along_path, strongest_alpha, summarised
from steepest.native import Array
from steepest.objective import Gram
from steepest.options.declaration import COUNT, POSITIVE
from steepest.solvers import lasso

_WITHOUT_EFFECT = "precompute Xy copy_X coef_init verbose check_input tol max_iter random_state selection do_screening"


def alpha_grid(alphas: Any, eps: float, setup: Setup, l1_ratio: float, gram: Gram | None) -> Array:
    """From strong to weak: the given ones, or so many."""
    if not (alphas is None or isinstance(alphas, Integral)):
        return np.sort(positive_numbers("alphas", alphas))[::-1].copy()
    count = COUNT.check("alphas", 100 if alphas is None else alphas)
    return strongest_alpha(setup, l1_ratio, gram) * np.geomspace(1, POSITIVE.check("eps", eps), count)


def lasso_path(
    X: Any,
    y: Any,
    *,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = 100,
    positive: bool = False,
    return_n_iter: bool = False,
    sample_weight: Any = None,
    **others: Any,
) -> tuple[Any, ...]:
    """The optimum of `Lasso` with no intercept, at each of many alphas.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (rows, columns)
        Centre it and `y` first if they need it, since there is no intercept.
    y : array of shape (rows,)
        The labels.
    eps : float, default 0.001
        The ratio of the weakest alpha to the strongest.
    n_alphas : int, optional
        Another name for a count of `alphas`.
    alphas : int or sequence of float, default 100
        The strengths, or how many, down from the least that makes every coefficient zero.
    positive : bool, default False
        Keep the coefficients from going below zero.
    return_n_iter : bool, default False
        Also return a list of ones, since each alpha takes one solve.
    sample_weight : array of shape (rows,), optional
        A weight of k counts as k copies of a row.
    **others
        scikit-learn's settings of its solver, such as `tol`, `precompute` and `coef_init`. They have no effect.

    Returns
    -------
    alphas : ndarray of shape (alphas,)
        The strongest first.
    coefs : ndarray of shape (terms, alphas)
        The coefficients at each.
    dual_gaps : ndarray of shape (alphas,)
        How far each objective may at most be above its least.

    Examples
    --------
    >>> X, y = [[-1, 1], [0, -2], [1, 1]], [-2, 0, 2]
    >>> steepest.lasso_path(X, y, alphas=[2, 0.5])[1].round(2).tolist()
    [[0.0, 1.25], [0.0, 0.0]]
    """
    settings = {"eps": eps, "n_alphas": n_alphas, "alphas": alphas, "positive": positive, **others}
    return enet_path(X, y, l1_ratio=1.0, return_n_iter=return_n_iter, sample_weight=sample_weight, **settings)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = 100,
    positive: bool = False,
    return_n_iter: bool = False,
    sample_weight: Any = None,
    **others: Any,
) -> tuple[Any, ...]:
    """The optimum of `ElasticNet` with no intercept, at each of many alphas.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (rows, columns)
        Centre it and `y` first if they need it, since there is no intercept.
    y : array of shape (rows,)
        The labels.
    l1_ratio : float, default 0.5
        The L1 share of the penalty: 1 is a lasso's, and 0 a ridge's.
    eps : float, default 0.001
        The ratio of the weakest alpha to the strongest.
    n_alphas : int, optional
        Another name for a count of `alphas`.
    alphas : int or sequence of float, default 100
        The strengths, or how many, down from the least that makes every coefficient zero.
    positive : bool, default False
        Keep the coefficients from going below zero.
    return_n_iter : bool, default False
        Also return a list of ones, since each alpha takes one solve.
    sample_weight : array of shape (rows,), optional
        A weight of k counts as k copies of a row.
    **others
        scikit-learn's settings of its solver, such as `tol`, `precompute` and `coef_init`. They have no effect.

    Returns
    -------
    alphas : ndarray of shape (alphas,)
        The strongest first.
    coefs : ndarray of shape (terms, alphas)
        The coefficients at each.
    dual_gaps : ndarray of shape (alphas,)
        How far each objective may at most be above its least.

    Examples
    --------
    >>> X, y = [[-1, 1], [0, -2], [1, 1]], [-2, 0, 2]
    >>> steepest.enet_path(X, y, alphas=[2, 0.5])[1].round(2).tolist()
    [[0.2, 1.18], [0.0, 0.0]]
    """
    if unknown := sorted(others.keys() - _WITHOUT_EFFECT.split()):
        raise InputError(f"A path has no parameter {unknown[0]!r}.")
    estimator = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, positive=positive)
    columns, rows, _ = estimator._training_rows(X, y, sample_weight)
    if rows.shape.targets > 1:
        raise InputError(f"A path is for one target, and y has {rows.shape.targets}.")
    with estimator._working(columns, rows):
        setup = Setup(spec := estimator._spec(0), rows)
        problem = summarised(setup.problem(spec.loss), setup.label_shift, most=CROSSOVER)
        grid = alpha_grid(n_alphas or alphas if np.ndim(alphas) == 0 else alphas, eps, setup, l1_ratio, problem.gram)
        weights, gaps, converged = [], list[float](), True
        for stretch in along_path(spec, problem, grid, lasso.EXACT):
            weights.append(stretch.x[:, 1:])
            gaps += (gap() / 2 for gap in stretch.gaps)
            converged &= stretch.converged
    if not converged:
        warnings.warn("Some of the path's fits stopped short of the optimum; see the gaps.", FitWarning, stacklevel=2)
    return grid, np.concatenate(weights).T, np.array(gaps), *[[1] * len(grid)] * return_n_iter
