"""A solver's facts as sentences: how training went and what to do, and why that solver ran."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from steepest.linear.model import LinearModel
from steepest.native import Array
from steepest.options.descent import GradientDescent
from steepest.solvers import History, Imbalance, Outcome
from steepest.text import counted

_SEPARATED = 1e-6  # of the first loss: with less left, every row is on its own side


def diagnosis(model: LinearModel, names: Sequence[str] = (), classes: Sequence[object] = ()) -> str:
    """`names` are the features'. Without the `classes`, one goes by its number."""
    outcome = model.outcome
    if outcome.recorded:
        return outcome.recorded[0]
    if outcome.part is None:
        return _of_fit(model, model.history, names, *model.steps[:1])
    place, history = outcome.part
    part = f"Class {classes[place] if classes else place}" if model.spec.classes else f"Target {place}"
    return f"{part}: {_of_fit(model, history, names)}"


def _of_fit(model: LinearModel, history: History, names: Sequence[str], steps: int = 0) -> str:
    """`steps` are the solver's, where the history is not."""
    steps, loss = steps or len(history.loss) - 1, history.loss[-1] if len(history.loss) else math.nan
    match model.outcome.basis:
        case "dual" if not model.spec.alpha:
            return "There are more features than rows, so many fits are equally good; this is the least-norm one."
        case "normal" | "dual":
            return "The normal equation gave the exact optimum."
        case "optimum" if model.converged and model.spec.descent and not model.outcome.resumed:
            return (
                f"Reached the optimum in {counted(steps, 'iteration')}, because the automatic rate preconditions each "
                "step by the loss's curvature, as Newton's method does: for plain descent, set a learning rate."
            )
        case "optimum" if model.converged:
            return f"Reached the optimum in {counted(steps, 'iteration')}."
        case "optimum":
            return f"Stopped short of the optimum after {steps} iterations; raise max_iter or the penalty."
        case "runaway":
            wholly = model.spec.classes and loss < _SEPARATED * history.loss[0]
            cause = "The classes are perfectly separable" if wholly else model.spec.loss.separation
            return (
                f"{cause}, so without a penalty the weights grow forever and no optimum exists; "
                "add a penalty (C or alpha)."
            )
        case "automatic":
            stands = f"After {counted(steps, 'epoch')} at the automatic rate, the loss is {loss:.6g}"
            advice = ': run more epochs, or use solver "auto"' * model.fell_short
            return f"{stands} and the optimum's {model.outcome.optimum:.6g}{advice}."
        case "finished":
            end = "reached the optimum" if model.converged else "came near the optimum"
            end = "stopped short of the optimum; raise the penalty" if model.fell_short else end
            return f"More epochs were the slow way, so after {counted(steps, 'epoch')} Newton's method {end}."
        case "validation":
            best = np.nanargmin(cast(Array, history.validation_loss))
            return f"The validation loss stopped falling, so the weights of epoch {best} were kept."
        case "mistakes" if not model.fell_short:
            mean = "" if model.converged else ", but the mean of its weights still makes some"
            return f"The perceptron made no mistakes in epoch {cast(Array, history.mistakes).argmin() + 1}{mean}."
        case "mistakes" if model.status == "too_slow":
            return (
                f"A line separates the classes, but the perceptron had not found it after {counted(steps, 'epoch')}: "
                "run more epochs, or use logistic regression."
            )
        case "mistakes":
            return (
                f"The perceptron found no separation in {counted(steps, 'epoch')}, and made "
                f"{counted(cast(Array, history.mistakes)[-1], 'mistake')} in the last: the classes may overlap, so use "
                "logistic regression, or try more epochs."
            )
        case "online" if not model.fell_short:
            return f"Took online steps over {model.rows:,} rows; the latest had a loss of {loss:.4g} before learning."
    return _of_fixed_rate(model.outcome, cast(GradientDescent, model.spec.descent), history.loss, names)


def _of_fixed_rate(outcome: Outcome, settings: GradientDescent, losses: Array, names: Sequence[str]) -> str:
    rate, stable = 1.0 if settings.learning_rate == "auto" else settings.learning_rate, outcome.stable_rate
    if outcome.basis == "online":
        return (
            f"At a rate of {rate:g} the weights grew without bound, so the latest rows were "
            'not learned: lower the rate, standardise the columns or use learning rate "auto".'
        )
    epochs, loss = len(losses) - 1, float(losses[-1])
    share = math.floor(max(outcome.share, 0) * 1000 + 1e-6) / 10
    reached = f"{share:g}% of what the optimum gains over a constant prediction"
    opening = f"After {counted(epochs, 'epoch')} at a rate of {rate:g}"
    limit = f" (the largest stable rate is about {_rounded_down(stable)})" if stable else ""
    advice = f'{limit} or use learning rate "auto"{_of_imbalance(outcome.imbalance, names)}.'
    if outcome.status == "converged":
        return f"{opening} the model has {reached}."
    if outcome.status == "approximate":
        return f"{opening} the model has {reached}: its loss is {loss:.6g} and the optimum's {outcome.optimum:.6g}."
    if outcome.status == "diverged":
        return f"At a rate of {rate:g} the loss grew without bound by epoch {epochs}: lower the rate{advice}"
    if outcome.status == "oscillating":
        change = "lower the rate or let it decay" if settings.batch_size else "lower the rate"
        return f"{opening} the weights bounce around, with {reached}: {change}{advice}"
    change = "run more epochs" if stable and rate > stable / 3 else "raise the rate, run more epochs"
    fallen = f", though its loss has fallen from {losses[0]:.4g} to {loss:.4g}" * bool(not share and loss < losses[0])
    return f"{opening} the model has only {reached}{fallen}: {change}{advice}"


def _rounded_down(value: float) -> str:
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return f"{math.floor(value / unit) * unit:.3g}"


def _of_imbalance(found: Imbalance | None, names: Sequence[str]) -> str:
    if found is None or not names:
        return ""
    cause = f"has values near {found.size:.3g} while {names[found.small]!r}"
    cause = f"lies near {found.mean:.3g} and" if found.large == found.small else cause
    return f"; column {names[found.large]!r} {cause} varies by {found.deviation:.3g}, so standardise the columns"


def reason(model: LinearModel) -> str:
    """Why its solver ran, as a clause."""
    outcome, spec, features = model.outcome, model.spec, model.design.width - 1
    if outcome.recorded:
        return outcome.recorded[1]
    if outcome.resumed and model.earlier:
        return "a summary of the earlier rows stood in for them"
    if outcome.resumed:
        return "the saved sums of products let least squares go on exactly"
    if outcome.basis == "online":
        return "the new rows came without the old ones"
    if outcome.basis == "dual":
        return f"{features:,} features but only {model.rows:,} rows: the rows' normal equation is the smaller"
    if spec.solver != "auto":
        return "the model is defined by it" if spec.descent and spec.kind.solver != "auto" else "you asked for it"
    if outcome.basis == "normal":
        return f"with {counted(features, 'feature')} the normal equation is fastest (up to {outcome.crossover:,})"
    if spec.is_least_squares:
        return f"with {features:,} features, iterating is faster than the normal equation (past {outcome.crossover:,})"
    if model.solver == "coordinate":
        return "coordinate descent finds the weights that are exactly zero"
    return "this loss has no closed form, and Newton steps need the fewest passes"


def recorded(model: LinearModel, names: Sequence[str], classes: Sequence[object] = ()) -> LinearModel:
    """With its sentences, as a model file keeps them."""
    return replace(model, outcome=model.outcome._replace(recorded=(diagnosis(model, names, classes), reason(model))))
