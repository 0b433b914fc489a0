"""The reports of `steepest cluster` and `steepest reduce`."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from steepest.files import PathLike
from steepest.native import Array
from steepest.report import charts, page
from steepest.report.colours import BLUE, COLOURS, ORANGE
from steepest.workflow.explore import Clustering, Projection, Reduction

_MOST_CLUSTERS, _MOST_COLUMNS, _MOST_COMPONENTS = 40, 100, 50
_LOADING_CARDS, _LOADINGS = 6, 10


def write(found: Clustering | Reduction, view: Projection | None, path: PathLike) -> None:
    """A model that was loaded from a file keeps no rows, and so has no `view`."""
    context = _of_clusters(found) if isinstance(found, Clustering) else _of_components(found)
    if view is not None:
        caption = f"{len(view.points):,} rows on the two directions that hold {view.share:.0%} of the variance."
        context["cards"].insert(0, charts.chart("The rows in two dimensions", caption, partial(_draw_view, view=view)))
    page.write(path, "explore.html", command=found.space.command, space=found.space, **context)


def _of_clusters(found: Clustering) -> dict[str, Any]:
    cards, count = [], len(found.sizes)
    if found.tried:
        caption = f"The silhouette is highest with {count} clusters."
        cards.append(charts.chart("How many clusters", caption, partial(_draw_tried, tried=found.tried, chosen=count)))
    typical = found.profile_table(range(min(count, _MOST_CLUSTERS)), _MOST_COLUMNS)
    is_cut = count > _MOST_CLUSTERS or len(found.profiles) > _MOST_COLUMNS
    return {
        "title": "Clusters",
        "grade": found.verdict[0],
        "sentences": [found.verdict[1], found.choice],
        "cards": cards,
        "grids": {"The clusters": found.size_table(_MOST_CLUSTERS), "Means and commonest levels": typical},
        "is_cut": is_cut,
    }


def _of_components(found: Reduction) -> dict[str, Any]:
    shares = found.model.shares
    caption = "Each component's share, as a bar, and their running total."
    cards: list[Any] = [
        charts.chart("Explained variance", caption, partial(_draw_shares, shares=shares[:_MOST_COMPONENTS]))
    ]
    for index, share in enumerate(shares[:_LOADING_CARDS]):
        names, values = zip(*found.loadings(index, _LOADINGS), strict=True)
        caption = f"It holds {share:.1%} of the variance. These are its largest loadings."
        cards.append({"title": f"Component {index + 1}", "caption": caption, "bars": page.bars(names, values)})
    return {
        "title": "Principal components",
        "grade": "good",
        "sentences": [found.choice],
        "cards": cards,
        "grids": {"The components": found.variance_table(_MOST_COMPONENTS)},
        "is_cut": len(shares) > _MOST_COMPONENTS,
    }


def _draw_view(axes: Axes, view: Projection) -> None:
    groups, (x, y) = np.unique(view.groups).tolist(), view.points.T
    handles = [charts.dots(axes, x[view.groups == each], y[view.groups == each], each, len(x)) for each in groups]
    charts.name_axes(axes, "component 1", "component 2")
    if 1 < len(groups) <= len(COLOURS):
        charts.legend(axes, handles, [f"cluster {each}" for each in groups])


def _draw_tried(axes: Axes, tried: dict[int, float], chosen: int) -> None:
    axes.plot(list(tried), list(tried.values()), "o-", color=BLUE, ms=4)
    axes.plot([chosen], [tried.get(chosen, np.nan)], "o", color=ORANGE, ms=8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    charts.name_axes(axes, "clusters", "silhouette")


def _draw_shares(axes: Axes, shares: Array) -> None:
    numbers = np.arange(1, len(shares) + 1)
    axes.bar(numbers, shares, color=BLUE)
    axes.plot(numbers, shares.cumsum(), "o-", color=ORANGE, ms=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    charts.name_axes(axes, "component", "explained variance")
