"""What is shown of clusters and components, as text that the terminal and the report both lay out."""

from typing import NamedTuple

from steepest.workflow.explore.clustering import Clustering
from steepest.workflow.explore.reduction import Reduction


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    align: str  # "<" or ">" for each column


def sizes(found: Clustering, most: int) -> Grid:
    total = sum(found.sizes)
    rows = [
        [str(index), f"{size:,}", f"{size / total:.1%}", found.traits(index)]
        for index, size in enumerate(found.sizes[:most])
    ]
    return Grid(["cluster", "rows", "share", "what stands out"], rows, ">>><")


def profiles(found: Clustering, clusters: range, most: int) -> Grid:
    """Each column's mean or commonest level, in these clusters and in all the rows."""
    rows = [[name, *(texts[index] for index in clusters), texts[-1]] for name, _, texts in found.profiles[:most]]
    header = ["column", *(f"cluster {index}" for index in clusters), "all rows"]
    return Grid(header, rows, "<" + ">" * (len(clusters) + 1))


def variances(found: Reduction, most: int) -> Grid:
    shares = found.model.shares[:most]
    rows = [
        [
            str(index + 1),
            f"{share:.1%}",
            f"{total:.1%}",
            ", ".join(f"{name} {value:+.2f}" for name, value in found.loadings(index, 4)),
        ]
        for index, (share, total) in enumerate(zip(shares, shares.cumsum(), strict=True))
    ]
    return Grid(["component", "variance", "so far", "largest loadings"], rows, ">>><")
