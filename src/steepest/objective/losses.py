"""Every loss, written once, with all that other code needs to know of it. Nothing else looks at a loss's name.

A loss maps a raw prediction `z` and a label `y` to its value, gradient and Hessian in `z`. No value is negative. The
formulas are plain NumPy, with `np.where` for `if`, which the hot loops trace into vector code. Two classes are coded
0 and 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest.errors import InputError
from steepest.native import Array
from steepest.options.declaration import INNER_SHARE, NOT_NEGATIVE, POSITIVE, Limits

Derivatives = tuple[Any, Any, Any]
LOSSES: "dict[str, type[Loss]]" = {}
_NEXT_TO_NO_MEAN = 1e-12  # stands for a mean of zero, which no raw prediction gives
_SERIES_BELOW = 1e-4  # where a few terms of a series keep as many digits as a difference of exponentials does


class Link(NamedTuple):
    """Between the mean of a label and the raw prediction."""

    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    formula: str  # for people, of a label's name


def _log(means: Array) -> Array:
    return np.log(np.where(means > 0, means, _NEXT_TO_NO_MEAN))


def _logit(shares: Array) -> Array:
    return np.asarray(_log(shares) - _log(1 - shares))


def _sigmoid(z: Array) -> Array:
    odds = np.negative(z)
    np.exp(np.minimum(odds, 700, out=odds), out=odds)
    return np.reciprocal(np.add(odds, 1, out=odds), out=odds)


IDENTITY = Link(np.asarray, np.asarray, "{}")
LOG = Link(_log, np.exp, "log({})")
LOGIT = Link(_logit, _sigmoid, "the log odds of {}")


@dataclass(frozen=True)
class Loss:
    """A loss with its parameters. A subclass gives the formula and says how it differs from the traits below.

    The traits are plain attributes, so that one which depends on the parameter can be a property.
    """

    parameter: float = 0.0
    scale: float = 0.0  # Huber's, or the width over which a kink is smoothed
    outputs: int = 1
    event: int = -1  # for one class against the rest: the class that counts as 1

    name = ""  # in the model file and in the table of models
    title = "loss"  # of its mean, for people
    link = IDENTITY
    labels = Limits("a finite number", -math.inf)
    parameter_name, parameter_limits, usual_parameter = "epsilon", NOT_NEGATIVE, 0.0
    # "quadratic": one Hessian everywhere. "smooth". "piecewise": no Hessian on many rows. "kinked": a corner, which
    # the formula smooths over a width of `scale`. "step": only a gradient's sign, on mistakes.
    smoothness = "smooth"
    degree = 0  # labels in units k times as small make the loss k ** degree times as large; 0 if they have no units
    bounded = True  # whether the gradient has a bound, so that a descent cannot explode
    likelihood = False  # whether it is a negative log-likelihood, whose best constant is the link of the mean
    dispersed = False  # whether that likelihood's variance has a factor that the rows must tell
    margin = False  # whether it only asks classes to stay a distance apart, so that its optimum can be zero
    hinge_power = 0  # that to which it raises the shortfall of a margin, if that is all it does
    has_one_kink = False  # whether it is two straight lines, which `kink` describes
    is_signed = False  # whether it is least squares on the `signs` of classes
    has_scale = False  # whether `scale` is an unknown, unless it is given
    metric = "squared"  # the error by which predictions of numbers are judged: "squared", "absolute" or "pinball"
    threshold = 0.0  # the raw prediction that divides two classes
    probabilistic = False  # whether raw predictions of classes give probabilities
    separation = ""  # for people: why no optimum exists, when the weights grow forever

    def __init_subclass__(cls) -> None:
        LOSSES[cls.name] = cls

    @staticmethod
    def named(name: str, parameter: float | None = None) -> "Loss":
        if (kind := LOSSES.get(name)) is None:
            raise InputError(f"There is no loss called {name!r}.")
        return kind.of(kind.usual_parameter if parameter is None else parameter)

    @classmethod
    def of(cls, parameter: Any) -> "Loss":
        """With a parameter that a user gave."""
        return cls(float(cls.parameter_limits.check(cls.parameter_name, parameter)))

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        raise NotImplementedError

    def at(self, raw: Array, labels: Array) -> Derivatives:
        """For (rows, outputs) of raw predictions: a column of values, the gradients, and a column of Hessians."""
        value, gradient, hessian = self.formula(raw, labels.reshape(-1, 1), self.parameter, self.scale)
        return value, gradient, np.broadcast_to(hessian, raw.shape)

    def kink(self, labels: Array) -> Derivatives:
        """The raw prediction at which each row's loss turns, and how steeply it rises above that and below it."""
        raise NotImplementedError

    def signs(self, labels: Array) -> Array:
        """1 for each row of the class that counts as 1, and -1 for the others."""
        return np.asarray(2.0 * (labels if self.event < 0 else labels == self.event) - 1)

    def information(self, raw: Array) -> Array:
        """The Hessian where each label is as predicted. For a likelihood it is Fisher's, per unit of dispersion."""
        return np.asarray(self.at(raw, self.link.inverse(raw))[2])

    def deviation(self, means: Array) -> Array | float:
        """How far labels stray from these means, up to a common factor."""
        return 1.0

    def zero_rate(self, means: Array) -> Array | float:
        """Minus the log of the chance that a label is exactly zero, at a dispersion of one."""
        return math.inf

    def usual_hessian(self, mean: float) -> float:
        """That of a row, at most or about, among labels with this mean."""
        return float(self.information(self.link.forward(np.array([[mean]])))[0, 0]) if self.has_log_link else 2.0

    def probabilities(self, raw: Array) -> Array:
        """Of each class, from its own raw prediction. They need not add up to one."""
        return self.link.inverse(raw)

    @property
    def online(self) -> "Loss":
        """The loss that sizes online steps."""
        return self

    @property
    def is_quadratic(self) -> bool:
        return self.smoothness == "quadratic"

    @property
    def has_log_link(self) -> bool:
        """Whether it predicts a number by its logarithm. A softmax has that link too, but for classes."""
        return self.link is LOG and not self.probabilistic

    @property
    def is_patchy(self) -> bool:
        """Whether its Hessian comes from a few rows, and changes quickly."""
        return self.smoothness in ("piecewise", "kinked")

    @property
    def is_robust(self) -> bool:
        """Whether it is a loss of the residual that discounts outliers."""
        return self.bounded and self.degree > 0


class SquaredLoss(Loss):
    name, title, smoothness, degree, threshold = "squared", "mean squared error", "quadratic", 2, 0.5
    bounded, likelihood, dispersed = False, True, True

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        error = z - y
        return error * error, 2 * error, 2.0


class SignedSquaredLoss(Loss):
    """The squared error of two classes coded -1 and 1."""

    name, title, bounded, is_signed = "signed_squared", "mean squared error", False, True

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        return SquaredLoss.formula(z, 2 * y - 1, parameter, scale)


class LogisticLoss(Loss):
    name, title, link, likelihood, probabilistic = "logistic", "log loss", LOGIT, True, True
    separation = "Some rows are perfectly separable from the other classes"

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        sign = 1 - 2 * y
        wrongness = sign * z
        odds = np.exp(-np.abs(z))
        likelier = 1 / (1 + odds)
        gradient = sign * np.where(wrongness > 0, likelier, odds * likelier)
        return np.maximum(wrongness, 0.0) + np.log1p(odds), gradient, odds * likelier * likelier

    def usual_hessian(self, mean: float) -> float:
        return 0.25 if self.outputs == 1 else 0.5


class SoftmaxLoss(LogisticLoss):
    """It joins a row's outputs, so it has a loop of its own and no formula to trace."""

    name, link = "softmax", LOG

    def probabilities(self, raw: Array) -> Array:
        lowered: Array = raw - raw.max(axis=1, keepdims=True)
        return np.exp(lowered, out=lowered)

    def at(self, raw: Array, labels: Array) -> Derivatives:
        """The classes share one Hessian, the mean of theirs."""
        own, shares = (np.arange(len(labels)), labels.astype(np.intp)), self.probabilities(raw)
        totals = shares.sum(axis=1)
        shares /= totals[:, None]
        hessian = (shares * (1 - shares)).sum(axis=1, keepdims=True) / (self.outputs - 1)
        shares[own] -= 1
        return (np.log(totals) - (raw[own] - raw.max(axis=1)))[:, None], shares, hessian


def _exact_near_zero(value: Any, gap: Any, power: Any, information: Any = 1.0) -> Any:
    """Half a Tweedie deviance: the `value` from its formula, or its series where that formula's terms cancel.

    `gap` is log(label / mean). Without this, rounding would hide the last steps to an exact fit.
    """
    third = 3 - power
    fourth = 1 + (2 - power) * third
    rest = third * (1 / 6) + gap * (fourth * (1 / 24) + gap * (1 + (2 - power) * fourth) * (1 / 120))
    return np.where(np.abs(gap) < _SERIES_BELOW, information * gap * gap * (0.5 + gap * rest), value)


class PoissonLoss(Loss):
    name, title, link, bounded, likelihood = "poisson", "half Poisson deviance", LOG, False, True
    labels = Limits("a count, which cannot be negative", 0)
    separation = "Some rows with a count of zero are perfectly separable from the rest"

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        mean, gap = np.exp(z), np.log(np.maximum(y, 1e-300)) - z
        return _exact_near_zero(mean - y + y * gap, gap, 1.0, mean), mean - y, mean

    def zero_rate(self, means: Array) -> Array | float:
        return means

    def deviation(self, means: Array) -> Array | float:
        return np.sqrt(means)


class GammaLoss(Loss):
    name, title, link, labels = "gamma", "half Gamma deviance", LOG, POSITIVE
    bounded, likelihood, dispersed = False, True, True

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        gap = np.log(np.maximum(y, 1e-300)) - z
        ratio = np.exp(gap)
        return _exact_near_zero(ratio - 1 - gap, gap, 2.0), 1 - ratio, ratio

    def deviation(self, means: Array) -> Array | float:
        return means


def _nonzero(x: Any) -> Any:
    return np.where(x == 0, 1.0, x)


def _growth(rate: Any, span: Any, grown: Any) -> Any:
    """The integral of exp(rate * t) from 0 to `span`, given that exponential at its end."""
    x = rate * span
    return np.where(np.abs(x) < _SERIES_BELOW, span * (1 + x * (0.5 + x * (1 / 6))), (grown - 1) / _nonzero(rate))


class TweedieLoss(Loss):
    """For labels whose variance is in proportion to their mean to the power of `parameter`."""

    name, title, link = "tweedie", "half Tweedie deviance", LOG
    bounded, likelihood, dispersed = False, True, True
    parameter_name, parameter_limits, usual_parameter = "power", Limits("from -10 to 10", -10, 10), 1.5

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        low, high, size = 1 - parameter, 2 - parameter, np.abs(_nonzero(y))
        # Each power of the mean is one exponential, since a product of two could be of an overflow and a zero.
        log_size = np.log(size)
        over = z - log_size
        unit, rise, fall = np.exp(high * log_size), np.exp(high * over), np.exp(np.where(y == 0, 0.0, low * over))
        information, pull = unit * rise, unit * fall * (y / size)
        # The deviance's usual form divides by zero at the powers 1 and 2, and loses its digits near them.
        above_zero = unit * np.maximum(_growth(high, over, rise) - _growth(low, over, fall), 0.0)
        above_zero = _exact_near_zero(above_zero, -over, parameter, information)
        value = np.where(y > 0, above_zero, information / _nonzero(high) - pull / _nonzero(low))
        # Outside those powers, a positive label's loss is not convex, and Fisher's information stands in.
        hessian = np.where(np.minimum(low * high, y) > 0, information, high * information - low * pull)
        return value, information - pull, hessian

    @property
    def labels(self) -> Limits:  # type: ignore[override]
        return POSITIVE if self.parameter >= 2 else NOT_NEGATIVE if self.parameter > 0 else Loss.labels

    @property
    def separation(self) -> str:  # type: ignore[override]
        return "" if self.parameter >= 2 else "Some rows with no positive label are perfectly separable from the rest"

    def zero_rate(self, means: Array) -> Array | float:
        return np.asarray(means ** (2 - self.parameter) / (2 - self.parameter)) if 1 <= self.parameter < 2 else math.inf

    def deviation(self, means: Array) -> Array | float:
        return np.asarray(means ** (self.parameter / 2))


class HuberLoss(Loss):
    """With its concomitant scale, and convex in both."""

    name, title, smoothness, degree, has_scale, metric = "huber", "Huber loss", "piecewise", 1, True, "absolute"
    parameter_limits, usual_parameter = Limits("at least 1", 1), 1.35

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        error = (z - y) / scale
        clipped = np.minimum(np.maximum(error, -parameter), parameter)
        hessian = np.where(np.abs(error) <= parameter, 2 / scale, 0.0)
        return scale * (1 + clipped * (2 * error - clipped)), 2 * clipped, hessian


class FixedHuberLoss(Loss):
    """Half the squared error up to an error of `parameter`, and a straight line beyond."""

    name, smoothness, degree = "fixed_huber", "piecewise", 2

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        error = z - y
        clipped = np.minimum(np.maximum(error, -parameter), parameter)
        return clipped * (error - 0.5 * clipped), clipped, np.where(np.abs(error) <= parameter, 1.0, 0.0)


def _smooth_positive(x: Any, width: Any) -> Derivatives:
    """max(x, 0), smoothed as an interior-point barrier smooths it, which is what suits Newton's method."""
    width = np.maximum(width, 1e-150)
    size = np.sqrt(x * x + width * width)
    total = size + width
    absolute = size - width * (1 + np.log(total / (2 * width)))
    return 0.5 * (x + absolute), 0.5 * (1 + x / total), 0.5 * (width / (size * total))


class QuantileLoss(Loss):
    name, title, smoothness, degree, metric = "quantile", "smoothed pinball loss", "kinked", 1, "pinball"
    parameter_name, parameter_limits, usual_parameter = "quantile", INNER_SHARE, 0.5
    has_one_kink = True

    def kink(self, labels: Array) -> Derivatives:
        return labels, 1 - self.parameter, self.parameter

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        value, gradient, hessian = _smooth_positive(z - y, scale)
        return value - parameter * (z - y), gradient - parameter, hessian


class EpsilonInsensitiveLoss(Loss):
    name, smoothness, degree = "epsilon_insensitive", "kinked", 1

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        over, under = _smooth_positive(z - y - parameter, scale), _smooth_positive(y - z - parameter, scale)
        return over[0] + under[0], over[1] - under[1], over[2] + under[2]


class SquaredEpsilonInsensitiveLoss(Loss):
    name, smoothness, degree, bounded = "squared_epsilon_insensitive", "piecewise", 2, False

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        excess = z - y - np.minimum(np.maximum(z - y, -parameter), parameter)
        return excess * excess, 2 * excess, np.where(np.abs(z - y) > parameter, 2.0, 0.0)


class HingeLoss(Loss):
    name, smoothness, margin, hinge_power, has_one_kink = "hinge", "kinked", True, 1, True

    def kink(self, labels: Array) -> Derivatives:
        return (signs := self.signs(labels)), signs < 0, signs > 0

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        sign = 1 - 2 * y
        value, gradient, hessian = _smooth_positive(1 + sign * z, scale)
        return value, sign * gradient, hessian


class SquaredHingeLoss(Loss):
    name, smoothness, margin, bounded, hinge_power = "squared_hinge", "piecewise", True, False, 2

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        sign = 1 - 2 * y
        shortfall = np.maximum(1 + sign * z, 0.0)
        return shortfall * shortfall, 2 * sign * shortfall, np.where(shortfall > 0, 2.0, 0.0)


class ModifiedHuberLoss(Loss):
    name, smoothness, margin, probabilistic = "modified_huber", "piecewise", True, True

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        sign = 1 - 2 * y
        value, gradient, hessian = FixedHuberLoss.formula(np.maximum(1 + sign * z, 0.0), 0.0, 2.0, scale)
        return 2 * value, 2 * sign * gradient, np.where(gradient > 0, 2 * hessian, 0.0)

    def probabilities(self, raw: Array) -> Array:
        return np.asarray(np.clip((raw + 1) / 2, 1e-300, 1))


class PerceptronLoss(Loss):
    name, smoothness = "perceptron", "step"

    @staticmethod
    def formula(z: Any, y: Any, parameter: Any, scale: Any) -> Derivatives:
        mistake = np.where(z >= 0, 1.0, 0.0) - y
        return mistake * z, mistake, 0.0

    @property
    def online(self) -> Loss:
        # This loss is zero at the start, so it cannot size a step; the hinge has the same aim.
        return HingeLoss(event=self.event)
