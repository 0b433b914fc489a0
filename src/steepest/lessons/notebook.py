"""`steepest.lesson`: one lesson, whole, for a notebook."""

from dataclasses import dataclass
from html import escape
from typing import Any

from steepest.lessons import catalogue, material, pages
from steepest.options.commands import SampleOptions


@dataclass(frozen=True, repr=False)
class Lesson:
    """One lesson, which a notebook shows when it is a cell's last value. `steepest.lesson` gives one.

    Attributes
    ----------
    name, title : str
        As `steepest learn --list` has them.
    html : str
        A page of about 5 MB that needs nothing else.

    Examples
    --------
    >>> steepest.lesson("polynomials").html[:15]
    '<!DOCTYPE html>'
    """

    name: str
    title: str
    html: str

    def __repr__(self) -> str:
        return f"<Lesson {self.title!r}. A notebook shows it; elsewhere, `steepest learn` writes it as a page.>"

    def _repr_html_(self) -> str:
        """In a frame of its own, so that the notebook's styles and scripts and ours leave each other alone."""
        style = "width: 100%; height: 60rem; border: 0"
        return f'<iframe title="{escape(self.title)}" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def lesson(name: str | int, table: Any = None, label: Any = None, feature: Any = None, **options: Any) -> Lesson:
    """One of the lessons of `steepest learn`, to show in a notebook. It needs no network.

    Parameters
    ----------
    name : str or int
        One of kinds, loss, gradient, learning-rate, batches, scaling, normal-equation, polynomials, perceptron, online,
        few-labels and reinforcement; or its title or number. "index" is the playground.
    table, label, feature : optional
        Your own rows, as for `steepest.examples.sample`.
    **options
        `classes`, and the options for reading, as for `steepest.fit`.

    Returns
    -------
    Lesson

    Raises
    ------
    InputError
        For an unknown lesson, or a column that cannot be used.

    Examples
    --------
    >>> steepest.lesson("gradient").title
    'The gradient'
    """
    chapter = catalogue.find(name)
    rows = material.chosen(SampleOptions(table=table, label=label, feature=feature, **options))
    return Lesson(chapter.name, chapter.title, pages.render(chapter, rows, alone=True))
