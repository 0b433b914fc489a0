"""What the commands print for people: the five steps, and a model's weights."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np

from steepest.api.record import Result
from steepest.cli import terminal
from steepest.cli.terminal import grid, heading, paragraph
from steepest.errors import InputError
from steepest.linear import Summary
from steepest.native import Array
from steepest.text import counted, number, safe
from steepest.workflow import wording
from steepest.workflow.cleaning import Cleaning, Label
from steepest.workflow.effects.reading import SHOWN_COLUMNS, SHOWN_PAIRS, Findings
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing import Scores, against_baseline
from steepest.workflow.wording import amount

MOST_COLUMNS = 100
_MOST_CLASSES = 12
_VERDICT_COLOURS = {"good": "green", "diverged": "red", "no_better": "red"}
if TYPE_CHECKING:
    from steepest.api.served import Served

AFTER_FIT, AFTER_SHOW = 15, 200  # the most terms that are listed
_SIDE_BY_SIDE = 6  # classes


def of_fit(fitted: Fitted) -> list[str]:
    return _steps(fitted, MOST_COLUMNS, strongest_weights(fitted))


def of_model(fitted: Fitted, everything: bool) -> list[str]:
    lines = _steps(fitted, len(fitted.cleaning.rules) if everything else MOST_COLUMNS, [])
    if fitted.updates:
        lines += heading("Updates")
        lines += [line for each in fitted.updates[-5:] for line in paragraph(wording.update_sentence(each))]
        lines += paragraph("The scores above are from before the first update.")
    if fitted.origin.warnings:
        lines += heading("Warnings")
        lines += [line for sentence in fitted.origin.warnings for line in paragraph(sentence, "yellow")]
    lines += [*heading("Command"), f"  {safe(fitted.origin.command)}"]
    return [*lines, *heading("Weights"), *all_weights(fitted, everything)]


def of_test(result: Result) -> list[str]:
    rows = ", ".join([f"{result.rows.test:,} scored", *wording.set_aside(result.rows)])
    return [
        *paragraph(f"{counted(result.rows.read, 'row')}: {rows}."),
        "",
        *_scores(result.label, {"model": result.scores}),
        "",
        *paragraph(result.verdict),
    ]


def of_update(fitted: Fitted) -> list[str]:
    update = fitted.updates[-1]
    return [
        *heading("Test, before learning"),
        *_scores(fitted.label, {"new rows": update.before}),
        *paragraph(against_baseline(update.before, fitted.baseline, "On the new rows").text),
        *heading("Train"),
        *paragraph(f"{wording.update_sentence(update)} The model has now seen {fitted.linear.rows:,} rows."),
        "",
        *strongest_weights(fitted),
    ]


def written(status: str, out: str | None, report: str | None) -> list[str]:
    saved = f"Saved the model to {out}." if out else "To keep the model, add --out MODEL.json."
    if status == "diverged":
        saved = "No model was saved."
    return ["", safe(saved + (f" The report is in {report}." if report else ""))]


def _steps(fitted: Fitted, most_columns: int, terms: list[str]) -> list[str]:
    verdict = fitted.verdict
    return [
        *heading("1. Get"),
        *paragraph(fitted.origin.table),
        *paragraph(wording.rows_sentence(fitted)),
        *heading("2. Clean"),
        *columns(fitted.cleaning, most_columns),
        *heading("3. Train"),
        *_training(fitted),
        *(["", *terms] if terms else []),
        *heading("4. Test"),
        *_testing(fitted),
        *heading("5. Improve"),
        *_improving(fitted),
        *_findings(fitted),
        *heading("Verdict"),
        *paragraph(verdict.text, _VERDICT_COLOURS.get(verdict.kind, "yellow")),
    ]


def columns(cleaning: Cleaning, most: int = MOST_COLUMNS) -> list[str]:
    """Each column's kind, gaps and cleaning. Of very many, those to which something was done come first."""
    every = listed = cleaning.columns
    if len(every) > most:
        listed = sorted(every, key=lambda column: column.kind == "number" and not column.missing)[: most // 2]
    rows = [(column.name, column.kind, f"{column.missing:,}", column.done) for column in listed]
    lines = grid(("column", "kind", "missing", "what was done"), rows, "<<><", 36)
    return lines + more(len(every) - len(listed))


def more(count: int, noun: str = "") -> list[str]:
    what = counted(count, f"more {noun}") if noun else f"{count:,} more"
    return paragraph(f"... and {what}, which --json and `show --all` list.") if count > 0 else []


def _training(fitted: Fitted) -> list[str]:
    linear = fitted.linear
    lines = paragraph(wording.task_sentence(fitted)) + paragraph(wording.model_sentence(fitted))
    lines += paragraph(wording.solver_sentence(fitted))
    if linear.status != "converged":
        lines += paragraph(f"Status: {linear.status.replace('_', ' ')}. {fitted.diagnosis}", "red" * linear.fell_short)
    elif linear.solver != "exact":
        lines += paragraph(fitted.diagnosis)
    if linear.spec.descent is not None and not fitted.updates:
        loss, mistakes = linear.history.loss.tolist(), linear.history.mistakes
        drawn = terminal.curve(loss) if mistakes is None else terminal.curve(mistakes.tolist(), "mistakes", 1)
        lines += ["", *drawn] if drawn else []
    if fitted.self_training:
        lines += paragraph(wording.self_training_sentence(fitted.self_training))
    return lines


def _testing(fitted: Fitted) -> list[str]:
    if fitted.linear.status == "diverged":
        return paragraph("There is nothing to test.")
    lines = _scores(fitted.label, wording.named_scores(fitted.assessment))
    lines += [line for sentence in wording.interval_sentences(fitted) for line in paragraph(sentence)]
    return lines + (paragraph(wording.refit_sentence(fitted)) if fitted.refitted else [])


def _scores(label: Label, named: dict[str, Scores]) -> list[str]:
    lines, confusion = grid(*wording.score_table(label, named), 30), next(iter(named.values())).confusion
    return lines if confusion is None else [*lines, "", *_confusion(label.classes, confusion)]


def _confusion(classes: Sequence[str], weights: Array) -> list[str]:
    if len(classes) <= _MOST_CLASSES and sum(max(min(len(name), 20), 5) + 2 for name in classes) < 85:
        rows = [(name, *map(amount, row)) for name, row in zip(classes, weights, strict=True)]
        return grid(("actual \\ predicted", *classes), rows, most=20)
    worst = [(*pair, amount(weight)) for *pair, weight in wording.worst_slips(classes, weights, 8)]
    return grid(("most confused: actual", "predicted", "rows"), worst, "<<>") if worst else []


def _improving(fitted: Fitted) -> list[str]:
    found = fitted.improvement
    lines = paragraph(wording.improve_sentence(fitted))
    if found is None or not found.steps:
        return lines
    rows = [
        (name, f"{round(gain, 3) + 0.0:+.1%}", f"{noise:.1%}", "kept" if kept else "dropped", detail)
        for name, detail, _, gain, noise, kept in map(astuple, found.steps)
    ]
    return lines + grid(("step", "gain", "noise", "", "what was tried"), rows, "<>><<")


def strongest_weights(fitted: Fitted) -> list[str]:
    if fitted.linear.status == "diverged":
        return []
    if fitted.linear.design.terms is not None and np.count_nonzero(fitted.linear.coefficients.any(axis=0)) > AFTER_FIT:
        return paragraph("`steepest show` lists the weights.") + _collinear(fitted)
    many = len(fitted.linear.weights) > _SIDE_BY_SIDE
    lines = _for_each_class(fitted) if many else _listed_weights(fitted, AFTER_FIT)
    lines += _weights_note(fitted, 0 if many else AFTER_FIT, "`steepest show` lists more")
    return lines + _collinear(fitted)


def all_weights(fitted: Fitted, everything: bool) -> list[str]:
    try:
        # Inference needs few enough terms that all can be listed.
        most, lines, closing = 0, _errors(fitted.summary()), []
    except InputError as reason:
        most = len(fitted.features.names) if everything else AFTER_SHOW
        lines, closing = _listed_weights(fitted, most), paragraph(str(reason))
    return lines + _weights_note(fitted, most, "--all lists every one") + _collinear(fitted, AFTER_SHOW) + closing


def of_estimator(served: "Served", everything: bool) -> list[str]:
    estimator = served.estimator
    lines = terminal.heading(" ".join(repr(estimator).split()))
    lines += paragraph(f"Solver: {estimator.solver_}. {estimator.diagnosis_}") + terminal.heading("Weights")
    try:
        return lines + _errors(estimator.summary())
    except InputError as reason:
        closing = paragraph(str(reason))
    if len(places := range(len(terms := estimator.terms_))[: None if everything else AFTER_SHOW]) < len(terms):
        closing += paragraph(f"These are the first {len(places)} terms; --all lists every one.")
    return lines + grid(*wording.weight_table(terms, served.outputs, served.weights, places)) + closing


def _errors(summary: Summary) -> list[str]:
    return grid(*wording.error_table(summary, range(len(summary.term))), 56) + paragraph(summary.note)


def _findings(fitted: Fitted) -> list[str]:
    findings = Findings(fitted)
    if fitted.linear.status == "diverged" or not (shares := findings.shares):
        return []
    by_title, rows = {findings.title(name): share for name, share in shares.items()}, []
    for title, effect in findings.strongest(SHOWN_COLUMNS):
        rows.append((title, f"{by_title[title]:.1%}" if title in by_title else "", effect.sentence))
    rows += [(" and ".join(own.names), "", own.sentence) for own in [*findings.of_pairs().values()][:SHOWN_PAIRS]]
    notes = findings.notes + [f"These are the {SHOWN_COLUMNS} strongest of {len(shares):,} columns."] * (
        len(shares) > SHOWN_COLUMNS
    )
    table = grid(("column", "importance", "effect"), rows, "<><", 36) if rows else []
    return [*heading("What the model says"), *table, *paragraph(" ".join(notes))]


def _weights_note(fitted: Fitted, listed: int, more: str) -> list[str]:
    count, zeros = len(fitted.coded[0]), int((~fitted.linear.coefficients.any(axis=0)).sum())
    sentence = wording.weights_sentence(fitted)
    if zeros and fitted.linear.spec.l1_ratio:
        sentence += f" The penalty set {zeros:,} to zero."
    count -= zeros * (fitted.linear.spec.bounds is not None)
    if 0 < listed < count:
        sentence += f" These are the {listed} strongest of {count:,} terms; {more}."
    return paragraph(sentence)


def _listed_weights(fitted: Fitted, most: int) -> list[str]:
    (header, rows, _), influence = wording.listed_weights(fitted, most)
    if len(fitted.linear.weights) > 1:
        return grid(header, rows)
    influence = np.nan_to_num(influence)
    bars = ["", *(terminal.bar(share) for share in influence / max(influence.max(initial=0), 1e-300))]
    return grid((*header, "effect"), [[*row, bar] for row, bar in zip(rows, bars, strict=True)], "<><", 80)


def _for_each_class(fitted: Fitted) -> list[str]:
    linear, names = fitted.linear, fitted.features.names
    pulls = linear.weights[:AFTER_FIT, 1:] * fitted.features.spreads
    rows = [
        (name, ", ".join(f"{names[place]} ({number(own[place])})" for place in np.argsort(-pull)[:3]))
        for name, own, pull in zip(fitted.label.classes, linear.coefficients, pulls, strict=False)
    ]
    return grid(("class", "terms that speak most for it (weight)"), rows, "<<")


def _collinear(fitted: Fitted, most: int = 3) -> list[str]:
    sentences = wording.collinear_sentences(fitted.collinear, most)
    return [line for sentence in sentences for line in paragraph(sentence, "yellow")]
