"""What the commands print for people, step by step."""

from collections.abc import Sequence
from dataclasses import astuple

from steepest.api.record import Result
from steepest.cli import terminal, weights
from steepest.cli.terminal import grid, heading, paragraph
from steepest.native import Array
from steepest.text import counted
from steepest.workflow import wording
from steepest.workflow.cleaning import Cleaning, Label
from steepest.workflow.fitted import Fitted
from steepest.workflow.testing.metrics import Scores
from steepest.workflow.testing.verdict import against_baseline
from steepest.workflow.wording import amount

MOST_COLUMNS = 100
_MOST_CLASSES = 12
_VERDICT_COLOURS = {"good": "green", "diverged": "red", "no_better": "red"}


def of_fit(fitted: Fitted) -> list[str]:
    return _steps(fitted, MOST_COLUMNS, weights.strongest(fitted))


def of_model(fitted: Fitted, everything: bool) -> list[str]:
    lines = _steps(fitted, len(fitted.cleaning.rules) if everything else MOST_COLUMNS, [])
    if fitted.updates:
        lines += heading("Updates")
        lines += [line for each in fitted.updates[-5:] for line in paragraph(wording.update_sentence(each))]
        lines += paragraph("The scores above are from before the first update.")
    if fitted.origin.warnings:
        lines += heading("Warnings")
        lines += [line for sentence in fitted.origin.warnings for line in paragraph(sentence, "yellow")]
    lines += [*heading("Command"), f"  {terminal.safe(fitted.origin.command)}"]
    return [*lines, *heading("Weights"), *weights.in_full(fitted, everything)]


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
        *weights.strongest(fitted),
    ]


def written(status: str, out: str | None, report: str | None) -> list[str]:
    saved = f"Saved the model to {out}." if out else "To keep the model, add --out MODEL.json."
    if status == "diverged":
        saved = "No model was saved."
    return ["", terminal.safe(saved + (f" The report is in {report}." if report else ""))]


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
        lines += paragraph(f"Status: {linear.status.replace('_', ' ')}. {fitted.diagnosis}", "red")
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
    if fitted.refitted:
        lines += paragraph("After this test, the model was trained again on every row.")
    return lines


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
    lines = paragraph(wording.improve_sentence(found))
    if found is None or not found.steps:
        return lines
    rows = [
        (name, f"{round(gain, 3) + 0.0:+.1%}", f"{noise:.1%}", "kept" if kept else "dropped", detail)
        for name, detail, _, gain, noise, kept in map(astuple, found.steps)
    ]
    return lines + grid(("step", "gain", "noise", "", "what was tried"), rows, "<>><<")
