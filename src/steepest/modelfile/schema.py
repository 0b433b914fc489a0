"""What a model file holds: each kind of record with its keys, which are released and never follow an inner name.

A key is `key` or `key=attribute`, and its type is the attribute's annotation. docs/model-file.md describes them all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from steepest.linear import LinearModel, ModelSpec, diagnosis, reason
from steepest.native import COLUMN, FALL, LEVEL, RAMP
from steepest.objective import Loss
from steepest.solvers import AdaptiveDescent, Outcome, PlainDescent, Status

VERSION = 2

_RULE, _NUMBER = "name missing", "name missing reading low high mean gap_share"
KEYS = {
    "LinearModel": "recipe=spec design weights in_data_units history solver rows total_weight collinear scale units "
    "summary curvature=information pearson mean_weight moments earlier gaps steps",
    "ModelSpec": "model classes alpha l1_ratio alpha_unit scale penalty_factors intercept positive bounds degree terms "
    "solver tol max_iter seed",
    "GradientDescent": "learning_rate batch_size epochs shuffle tol random_state decay power momentum average "
    "validation_fraction patience callback",
    "Design": "shift scattered=sparse terms",
    "History": "loss weights mistakes validation_loss rows",
    "Gram": "high low origins resolution rough width rows",
    "EarlierRows": "value gradient heads rest scale means",
    "MeanRows": "features labels weights",
    "PlainDescent": "centres units weights velocity lag counters",
    "AdaptiveDescent": "counters means variances streaks intercepts dense average scattered=sparse largest appearances",
    # Estimators
    "Columns": "count names levels sparse keys",
    "LinearState": "model labels search",
    "Labels": "classes type matrix",
    "Moments": "weight origins offsets variances",
    "Ranges": "rows lowest highest",
    "Expansion": "columns lowest highest interaction_only bias",
    "Components": "rows moments vectors variances covariance single",
    "Clusters": "centres weights inertia iterations converged single origins",
    "Experience": "weights means scatters ridge memories choices seed",
    # Tables
    "Fitted": "origin cleaning predictor features sketch assessment baseline band=conformal improvement alpha_searched "
    "class_weights self_training refitted updates scatter latest",
    "Origin": "table command rows independence test_table task_reason warnings only_classes",
    "Independence": "kind column inferred counts",
    "Rows": "read train test set_aside",
    "Cleaning": "rules label weight has_header saved",
    "Saved": "encoding mark overruled separator sheet short_rows",
    "Label": "name task reading classes keys is_truth against_rest",
    "Weight": "name reading counts",
    "Reading": "form mark day_first percent scale unit forgiving missing"
    " factors affixes sentinels wary first_year zone",
    "Ignored": f"{_RULE} reason",
    "Number": f"{_NUMBER} affixes",
    "Affix": "name share mean",
    "Date": f"{_NUMBER} origin calendar",
    "Category": f"{_RULE} reading keys levels pooled is_truth",
    "Text": f"{_RULE} reading words separator pools rare",
    "Pairs": f"{_RULE} indices",
    "Predictor": "linear transform sharpness=inverse_temperature",
    "LabelTransform": "name shift ceiling correction stops trends",
    "Features": "names columns means spreads",
    "Sketch": "profiles importances twins",
    "EffectProfile": "name column changes points levels errors partner",
    "Partner": "name column points levels",
    "Assessment": "train test cross_validated folds actual predicted headroom coverage forecast",
    "Forecast": "past ahead season rmse naive_rmse",
    "Scores": "rows values intervals baseline gain gain_margin confusion roc calibration over_latest",
    "RegressionBaseline": "centre spread quantile robust",
    "ClassBaseline": "shares event balanced",
    "ConformalInterval": "errors scale horizon",
    "ErrorScale": "dense categories terms weights limits",
    "Horizon": "clock end doubling power",
    "Improvement": "recipe=spec names columns transform steps measure start_loss loss rows",
    "Step": "name detail loss gain noise kept",
    "SelfTraining": "kept guessed accuracy log_loss",
    "Update": "table rows before exact online",
    "Scatter": "matrix clusters blocks leveraged",
    "Space": "table command rows warnings cleaning scale origins units",
    "Clustering": "space model means silhouette baseline tried",
    "Reduction": "space model reason",
}
# The `kind` of each record that may stand where others may.
TAGS = {"Ignored": "ignored", "Number": "number", "Date": "date", "Category": "category", "Text": "text"}
TAGS |= {"Pairs": "pairs", "RegressionBaseline": "mean", "ClassBaseline": "classes"}
# Keys that are left out where they have these values, as most columns' have.
USUAL: dict[str, dict[str, Any]] = {
    "Reading": {
        "mark": ".", "day_first": None, "percent": False, "scale": 1.0, "unit": "", "forgiving": False, "missing": (),
        "factors": {}, "affixes": (), "sentinels": (), "wary": False, "first_year": 1970, "zone": "",
    },
    "LinearModel": {"gaps": (), "steps": ()},
    "Text": {"pools": 0, "rare": ()},
}  # fmt: skip
SIGNED = ("origin", "seed")  # the keys whose whole numbers count nothing
FACTOR_KINDS = {COLUMN: "column", RAMP: "ramp", FALL: "fall", LEVEL: "level"}


def _model_keys(model: LinearModel) -> dict[str, Any]:
    rules = [state for state in model.states if isinstance(state, PlainDescent)]
    more = {"status": model.status, "rules": rules, "streams": [] if rules else model.states}
    return more | {"diagnosis": diagnosis(model), "reason": reason(model)}


def _model(
    status: Status, diagnosis: str, reason: str, rules: list[PlainDescent], streams: list[AdaptiveDescent], **rest: Any
) -> LinearModel:
    outcome = Outcome(status, "optimum", recorded=(diagnosis, reason))
    return LinearModel(outcome=outcome, states=[*(rules or streams)], **rest).check()


def _spec_keys(spec: ModelSpec) -> dict[str, Any]:
    return {"loss": spec.loss.name, "shape": spec.loss.parameter, "summed": spec.reduction == "sum"}


def _spec(loss: str, shape: float, summed: bool, **rest: Any) -> ModelSpec:
    return ModelSpec.named(loss=Loss.named(loss, shape), reduction="sum" if summed else "mean", **rest)


# For records whose keys are not all attributes: what gives the others, and what makes the object from them all.
CONVERSIONS: dict[str, tuple[Callable[[Any], dict[str, Any]], Callable[..., Any]]] = {
    "LinearModel": (_model_keys, _model),
    "ModelSpec": (_spec_keys, _spec),
}


def from_version_1(record: Any) -> None:
    """Bring decoded JSON up to version 2, in place."""
    for part in record.values() if isinstance(record, dict) else ():
        from_version_1(part)
    match record:
        case {"streams": list(streams), "design": {"shift": {"shape": [terms]}}}:
            for array in (own[key] for own in streams for key in ("means", "variances", "streaks", "dense", "average")):
                unpadded = np.reshape(array["values"], array["shape"])[..., :terms]
                array.update(shape=unpadded.shape, values=unpadded.ravel().tolist())
        case {"split": str(split), "split_column": column, "task_reason": _}:
            del record["split"], record["split_column"]
            record["independence"] = {"kind": {"time": "time", "group": "groups"}.get(split, "rows"), "column": column}
        case {"features": {"typical_shares": dict(shares)} as features, "sketch": dict(sketch)}:
            del features["typical_shares"]
            sketch["importances"] = {name: float(share) ** 2 for name, share in shares.items()}
    match record:
        case {"start_loss": _, "residuals": _}:
            del record["residuals"]
        case {"rough": _, "counts": _}:
            del record["counts"]
        case {"rules": _, "weight": [name, reading]}:
            record["weight"] = {"name": name, "reading": reading}
        case {"mean_baseline": mean, "class_baseline": classes, "predictor": _}:
            del record["mean_baseline"], record["class_baseline"]
            record["baseline"] = {"kind": "classes", **classes} if classes else {"kind": "mean", **mean}
