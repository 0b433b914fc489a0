"""A template, filled in and written as one HTML file that needs nothing else."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from steepest import __version__
from steepest.files import PathLike, replacing
from steepest.text import UNPRINTABLE, called, counted, cut, number
from steepest.workflow import wording

_LONGEST_TEXT = 2000  # with the limits on rows, this bounds a page's size


class Bar(NamedTuple):
    """One row of the `bars` macro."""

    name: str
    value: float
    text: str  # the value, for people
    band: tuple[float, ...] = ()  # its ends, if it has one


def bars(names: Sequence[str], values: Any) -> list[Bar]:
    return [
        Bar(name, float(value), "+" * bool(value > 0) + number(float(value), 3))
        for name, value in zip(names, values, strict=True)
    ]


def short(text: str, most: int = 60) -> str:
    """One printable line."""
    return UNPRINTABLE.sub(" ", cut(text, most, "…"))


def _bounded(value: Any) -> Any:
    return short(value, _LONGEST_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("steepest.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_bounded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(short=short, called=called, amount=wording.amount, number=number, counted=counted)
    made.globals["version"] = __version__
    return made


def write(path: PathLike, template: str, **context: Any) -> None:
    """`template` is a file in templates/ that extends base.html."""
    text = environment().get_template(template).render(context)
    with replacing(path) as stream:
        stream.write(text.encode(errors="replace"))
