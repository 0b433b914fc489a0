"""A lesson as HTML: its words, its boards' data, and the player."""

import warnings
from functools import cache
from importlib import import_module
from typing import Any

import jinja2
import msgspec
from latex2mathml.converter import convert
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from steepest.lessons.board import packed
from steepest.lessons.catalogue import Chapter, Section, chapters
from steepest.lessons.material import Material
from steepest.report import page

LIBRARY = "plotly.min.js"


def library() -> str:
    return str(get_plotlyjs())


@cache
def _environment() -> jinja2.Environment:
    shared = page.environment()
    loaders: Any = [jinja2.PackageLoader("steepest.lessons"), shared.loader]
    return shared.overlay(loader=jinja2.ChoiceLoader(loaders))


def _section(section: Section, material: Material) -> dict[str, Any]:
    module, _, function = section.board.partition(".")
    # Runs that go wrong are the point, and the page shows their diagnoses.
    with warnings.catch_warnings(action="ignore"):
        board = getattr(import_module(f"steepest.lessons.boards.{module}"), function)(material)
        # Inside a script, only `<` could end it or open a comment.
        data = msgspec.json.encode(packed(board)).decode().replace("<", "\\u003c")
    formulas = [Markup(convert(own, display="block")) for own in section.formula]
    paragraphs = map(Markup, section.text.strip().split("\n\n"))
    words = {"heading": section.heading, "paragraphs": paragraphs, "formulas": formulas}
    return {**words, "controls": board.controls, "data": Markup(data)}


def render(chapter: Chapter, material: Material, alone: bool = False) -> str:
    """A page that is `alone` holds the plotting library itself, and has no links to the others."""
    return _environment().get_template("lesson.html").render(
        chapter=chapter,
        chapters=[] if alone else chapters(),
        sections=[_section(section, material) for section in chapter.sections],
        source=material.source,
        library=Markup(library().replace("</script", "<\\/script")) if alone else None,
        library_file=LIBRARY,
    )  # fmt: skip
