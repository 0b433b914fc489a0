"""Linear models that are right by default and fast.

Names are imported when first used, so that the command line never pays for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steepest.api import Model as Model
    from steepest.api import fit as fit
    from steepest.api import load as load
    from steepest.api.exploring import cluster as cluster
    from steepest.api.exploring import reduce as reduce
    from steepest.errors import InputError as InputError
    from steepest.errors import TrainingWarning as TrainingWarning
    from steepest.estimators.bandit import LinearBandit as LinearBandit
    from steepest.estimators.cross_validated import ElasticNetCV as ElasticNetCV
    from steepest.estimators.cross_validated import LassoCV as LassoCV
    from steepest.estimators.cross_validated import LogisticRegressionCV as LogisticRegressionCV
    from steepest.estimators.cross_validated import RidgeCV as RidgeCV
    from steepest.estimators.descent import Adaline as Adaline
    from steepest.estimators.descent import Perceptron as Perceptron
    from steepest.estimators.descent import SGDClassifier as SGDClassifier
    from steepest.estimators.descent import SGDRegressor as SGDRegressor
    from steepest.estimators.kmeans import KMeans as KMeans
    from steepest.estimators.logistic import LogisticRegression as LogisticRegression
    from steepest.estimators.pca import PCA as PCA
    from steepest.estimators.polynomial import PolynomialFeatures as PolynomialFeatures
    from steepest.estimators.regressors import ElasticNet as ElasticNet
    from steepest.estimators.regressors import HuberRegressor as HuberRegressor
    from steepest.estimators.regressors import Lasso as Lasso
    from steepest.estimators.regressors import LinearRegression as LinearRegression
    from steepest.estimators.regressors import PoissonRegressor as PoissonRegressor
    from steepest.estimators.regressors import QuantileRegressor as QuantileRegressor
    from steepest.estimators.regressors import Ridge as Ridge
    from steepest.estimators.scalers import MinMaxScaler as MinMaxScaler
    from steepest.estimators.scalers import StandardScaler as StandardScaler
    from steepest.options.descent import GradientDescent as GradientDescent

__version__ = "0.1.0"

_MODULES = {
    "api": "Model fit load",
    "errors": "InputError TrainingWarning",
    "estimators.cross_validated": "ElasticNetCV LassoCV LogisticRegressionCV RidgeCV",
    "estimators.descent": "Adaline Perceptron SGDClassifier SGDRegressor",
    "estimators.logistic": "LogisticRegression",
    "estimators.regressors": (
        "ElasticNet HuberRegressor Lasso LinearRegression PoissonRegressor QuantileRegressor Ridge"
    ),
    "estimators.polynomial": "PolynomialFeatures",
    "estimators.scalers": "MinMaxScaler StandardScaler",
    "estimators.kmeans": "KMeans",
    "estimators.pca": "PCA",
    "estimators.bandit": "LinearBandit",
    "api.exploring": "cluster reduce",
    "options.descent": "GradientDescent",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("steepest.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'steepest' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"steepest.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plots"]
