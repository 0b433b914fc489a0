"""The public names, for type checkers and editors. `__init__.py` reads them from here."""

from . import examples as examples
from . import plots as plots
from .api import Model as Model
from .api import fit as fit
from .api import load as load
from .api.exploring import cluster as cluster
from .api.exploring import reduce as reduce
from .errors import InputError as InputError
from .errors import TrainingWarning as TrainingWarning
from .estimators.bandit import LinearBandit as LinearBandit
from .estimators.cross_validated import ElasticNetCV as ElasticNetCV
from .estimators.cross_validated import LassoCV as LassoCV
from .estimators.cross_validated import LogisticRegressionCV as LogisticRegressionCV
from .estimators.cross_validated import RidgeClassifierCV as RidgeClassifierCV
from .estimators.cross_validated import RidgeCV as RidgeCV
from .estimators.descent import Adaline as Adaline
from .estimators.descent import Perceptron as Perceptron
from .estimators.descent import SGDClassifier as SGDClassifier
from .estimators.descent import SGDRegressor as SGDRegressor
from .estimators.kmeans import KMeans as KMeans
from .estimators.logistic import LogisticRegression as LogisticRegression
from .estimators.margins import LinearSVC as LinearSVC
from .estimators.margins import RidgeClassifier as RidgeClassifier
from .estimators.paths import enet_path as enet_path
from .estimators.paths import lasso_path as lasso_path
from .estimators.pca import PCA as PCA
from .estimators.polynomial import PolynomialFeatures as PolynomialFeatures
from .estimators.regressors import ElasticNet as ElasticNet
from .estimators.regressors import GammaRegressor as GammaRegressor
from .estimators.regressors import HuberRegressor as HuberRegressor
from .estimators.regressors import Lasso as Lasso
from .estimators.regressors import LinearRegression as LinearRegression
from .estimators.regressors import PoissonRegressor as PoissonRegressor
from .estimators.regressors import QuantileRegressor as QuantileRegressor
from .estimators.regressors import Ridge as Ridge
from .estimators.regressors import TweedieRegressor as TweedieRegressor
from .estimators.scalers import MinMaxScaler as MinMaxScaler
from .estimators.scalers import StandardScaler as StandardScaler
from .estimators.tracing import trace as trace
from .lessons.notebook import lesson as lesson
from .options.descent import GradientDescent as GradientDescent
from .table_estimators import TableClassifier as TableClassifier
from .table_estimators import TableRegressor as TableRegressor

__version__: str
__all__: list[str]
