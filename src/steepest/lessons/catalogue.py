"""The lessons' names and words, which are in lessons.toml. Nothing heavy is imported, so that listing them is quick."""

import difflib
import re
from functools import cache
from importlib.resources import files

import msgspec

from steepest.errors import InputError
from steepest.text import shown


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    heading: str
    text: str  # paragraphs of HTML, with a blank line between them
    formula: list[str]  # LaTeX
    board: str  # `module.function`, in boards/


class Chapter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    summary: str
    sections: list[Section]
    question: str
    answer: str
    timed: bool = False  # whether it measures time, and so is made last, when no compiler is at work any more

    @property
    def file(self) -> str:
        return f"{self.name}.html"


@cache
def chapters() -> list[Chapter]:
    """The front page, and then the lessons in their order."""
    text = files("steepest.lessons").joinpath("lessons.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Chapter]])["chapters"]


def _key(name: object) -> str:
    return re.sub(r"^the|\.html$|[\W_]", "", str(name).strip().lower())


def find(wanted: object) -> Chapter:
    """By its name, title or number, in any case."""
    known = {_key(own): each for each in chapters() for own in (each.name, each.title)}
    known |= {"playground": chapters()[0]}
    if str(wanted).isdecimal() and int(str(wanted)) < len(chapters()):
        return chapters()[int(str(wanted))]
    if (found := known.get(_key(wanted))) is not None:
        return found
    near = difflib.get_close_matches(_key(wanted), known, 1)
    advice = f"Did you mean {known[near[0]].name!r}? " if near else ""
    names = ", ".join(each.name for each in chapters()[1:])
    raise InputError(f"There is no lesson {shown(wanted)}. {advice}The lessons are {names}.")
