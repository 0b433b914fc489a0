"""A model at the Python prompt and in a notebook."""

from html import escape

import numpy as np

from steepest.text import counted, html_table, number
from steepest.workflow import wording
from steepest.workflow.fitted import Fitted

_TERMS = 10


def _scored_on(fitted: Fitted) -> str:
    assessment = fitted.assessment
    rows = "held-out" if assessment.test else "cross-validated" if assessment.cross_validated else "training"
    return counted(assessment.best.rows, f"{rows} row")


def as_text(fitted: Fitted) -> str:
    metrics = list(fitted.assessment.best.values.items())[:3]
    scores = ", ".join(f"{wording.METRICS[name]} {wording.metric(name, value)}" for name, value in metrics)
    status = "" if fitted.linear.status == "converged" else f", {fitted.linear.status}"
    return (
        f"<steepest.Model: {wording.model_name(fitted)} of {fitted.label.name!r} on "
        f"{counted(len(fitted.features.names), 'term')}{status}; {scores} on {_scored_on(fitted)}>"
    )


def as_html(fitted: Fitted) -> str:
    linear = fitted.linear
    header, *metrics = wording.score_table(fitted.label, wording.named_scores(fitted.assessment))
    strongest = np.argsort(-fitted.features.influence(linear), kind="stable")[:_TERMS]
    outputs = fitted.label.classes[:_TERMS] if len(linear.weights) > 1 else ["weight"]
    weights = [
        [fitted.features.names[place], *map(number, linear.coefficients[: len(outputs), place])] for place in strongest
    ]
    sentences = [wording.model_sentence(fitted), wording.rows_sentence(fitted)]
    sentences += [fitted.diagnosis] * (linear.status != "converged")
    # Jupyter would read the text between two dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(fitted.verdict.text)}</strong></p><p>{escape(' '.join(sentences))}</p>"
        + html_table(header, metrics)
        + html_table(["strongest terms", *outputs], weights)
        + "</div>"
    )
