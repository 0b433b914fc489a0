"""Classifiers that set each class against the rest and give no probabilities: `LinearSVC` and `RidgeClassifier`."""

from dataclasses import KW_ONLY
from typing import Any

from steepest.errors import InputError
from steepest.estimators.base import parameters
from steepest.estimators.families import Classifier
from steepest.estimators.regressors import Ridged, Solved
from steepest.options.declaration import POSITIVE


@parameters
class LinearSVC(Solved, Classifier):
    """A support vector machine. It minimises C * the summed loss + |w|^2 / 2, or + |w|_1.

    The intercept has no penalty. More than two classes are each set against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default "l2"
        Either goes with either loss.
    loss : {"squared_hinge", "hinge"}, default "squared_hinge"
        The hinge is how far a row's score falls short of 1, on its own class's side.
    C : float, default 1
        The inverse of the penalty's strength.
    multi_class : {"ovr"}, default "ovr"
        Each class against the rest is the only way.
    dual, intercept_scaling
        Without effect, since Steepest picks the solver and gives the intercept no penalty.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [4]], ["no", "no", "yes", "yes"]
    >>> model = steepest.LinearSVC(loss="hinge", C=10).fit(X, y)
    >>> model.coef_.round(3), model.intercept_.round(3)
    (array([[1.]]), array([-2.]))
    """

    _model_name = "linear"

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    multi_class: str = "ovr"
    class_weight: Any = None
    dual: Any = "auto"
    intercept_scaling: float = 1
    verbose: int = 0

    def _loss_name(self) -> str:
        return _one_of("loss", self.loss, "squared_hinge", "hinge")

    def _settings(self, classes: int) -> dict[str, Any]:
        _one_of("multi_class", self.multi_class, "ovr")
        l1_ratio = float(_one_of("penalty", self.penalty, "l2", "l1") == "l1")
        return {"alpha": 1 / POSITIVE.check("C", self.C), "l1_ratio": l1_ratio, "alpha_unit": 1.0}


def _one_of(name: str, value: Any, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
    return value


@parameters
class OnSigns(Classifier):
    """A classifier that is least squares on -1 and 1."""

    _: KW_ONLY
    class_weight: Any = None

    def _loss_name(self) -> str:
        return "signed_squared"


@parameters
class RidgeClassifier(Ridged, Solved, OnSigns):
    """Ridge on a target of 1 for a class and -1 for the rest. All the classes share one normal equation.

    Parameters
    ----------
    positive : bool, default False
        Keep the coefficients from going below zero.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = steepest.RidgeClassifier(alpha=3).fit(X, y)
    >>> model.coef_, model.predict([[2]]).tolist()
    (array([[0.5]]), ['yes'])
    """

    _: KW_ONLY
    positive: bool = False
    copy_X: bool = True
