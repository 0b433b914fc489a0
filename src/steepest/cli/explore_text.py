"""What cluster and reduce print for people."""

from collections.abc import Sequence

from steepest.api.exploring import is_model_file
from steepest.cli import text
from steepest.cli.terminal import grid, heading, paragraph
from steepest.text import counted, safe
from steepest.workflow.explore import Clustering, Reduction

_MOST_LISTED, _SIDE_BY_SIDE = 30, 4
_COLOURS = {"good": "green", "fair": "yellow", "bad": "red"}


def of(found: Clustering | Reduction, everything: bool = False) -> list[str]:
    space = found.space
    most = max(len(space.names), len(space.cleaning.rules), space.rows.read) if everything else _MOST_LISTED
    return [
        *heading("Table"),
        *paragraph(f"{space.table}: {counted(space.rows.read, 'row')}."),
        *text.columns(space.cleaning, max(most, text.MOST_COLUMNS)),
        *paragraph(space.sentence),
        *(_clusters(found, most) if isinstance(found, Clustering) else _components(found, most)),
    ]


def _clusters(found: Clustering, most: int) -> list[str]:
    lines = [*heading("Clusters"), *paragraph(found.choice)]
    if found.tried:
        scores = ", ".join(f"{count}: {score:.2f}" for count, score in found.tried.items())
        lines += paragraph(f"Silhouettes: {scores}.")
    lines += ["", *grid(*found.size_table(most)), *text.more(len(found.sizes) - most, "cluster")]
    if found.profiles:
        lines += heading("Means and commonest levels")
        shown = range(min(len(found.sizes), most))
        for first in shown[::_SIDE_BY_SIDE]:
            lines += [""] * (first > 0) + grid(*found.profile_table(shown[first : first + _SIDE_BY_SIDE], most), 24)
        lines += text.more(len(found.profiles) - most, "column")
    grade, sentence = found.verdict
    return [*lines, *heading("Verdict"), *paragraph(sentence, _COLOURS[grade])]


def _components(found: Reduction, most: int) -> list[str]:
    listed = grid(*found.variance_table(most)) + text.more(len(found.outputs) - most, "component")
    return [*heading("Components"), *paragraph(found.choice), "", *listed]


def written(found: Clustering | Reduction, outs: Sequence[str], report: str | None) -> list[str]:
    what = "cluster" if isinstance(found, Clustering) else "components"
    models = [f"Saved the model to {out}." for out in outs if is_model_file(out)]
    rows = [f"Wrote each row's {what} to {out}." for out in outs if not is_model_file(out)]
    sentences = [
        *(rows or [f"To write each row's {what}, add --out FILE.csv."]),
        *(models or ["To keep the model, add --out MODEL.json."]),
        *([f"The report is in {report}."] if report else []),
    ]
    return ["", safe(" ".join(sentences))]
