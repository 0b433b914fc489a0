"""`steepest cluster`: k-means on a table, described in the columns' own units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steepest import progress
from steepest.caching import cached_property
from steepest.data import Block, Source
from steepest.native import Array
from steepest.options.declaration import spelt
from steepest.text import Grid, called, counted, number
from steepest.unsupervised import kmeans, silhouette
from steepest.unsupervised.kmeans import Clusters
from steepest.workflow.cleaning.rules import Date
from steepest.workflow.explore.space import VIEW_ROWS, Projection, Space, plane

_TRIES, _FEW_ROWS = 10, 50_000
_TRAITS, _NOTABLE = 3, 0.15
_APART, _MARGIN = 0.5, 0.05  # silhouettes
_VERDICTS = {
    "good": "The clusters stand well apart",
    "fair": "The rows form groups, but the groups overlap",
    "bad": "The rows form no clear groups, so these clusters only divide them up",
}


class Typical(NamedTuple):
    """What is typical of each cluster, and last of all the rows, in one column."""

    name: str
    values: list[Any]  # a mean, a date, or the commonest level
    texts: list[str]


@dataclass(frozen=True, eq=False)
class Clustering:
    space: Space
    model: Clusters  # on the scaled features, the largest cluster first
    means: Array  # of each cluster's rows, likewise
    silhouette: float
    baseline: float  # the silhouette of as many clusters in rows that have no groups
    tried: dict[int, float]  # the silhouette of each number of clusters, if one was chosen

    def __post_init__(self) -> None:
        if not self.means.shape == self.model.centres.shape == (len(self.means), len(self.space.names)):
            raise ValueError("the centres do not match the columns")

    @staticmethod
    def of(space: Space, points: Source[Block], clusters: int | None, seed: int) -> "Clustering":
        judge = silhouette.Silhouette(points, seed)
        tried: dict[int, float] = {}
        if clusters is None:
            progress.announce("Choosing the number of clusters")
            start, tried = silhouette.search(points, judge, seed)
            settings = kmeans.Settings(len(start), start)
        else:
            settings = kmeans.Settings(clusters, tries=_TRIES if points.shape.rows <= _FEW_ROWS else 1, seed=seed)
        progress.announce("Clustering")
        model, means = kmeans.by_size(kmeans.fit(points, settings)[0], points)
        baseline = silhouette.without_groups(points, len(means), seed)
        return Clustering(space, model, means, judge(model), baseline, tried)

    def view(self, points: Source[Block], seed: int) -> Projection:
        rows = points.sample(VIEW_ROWS, seed)
        return Projection.of(rows, plane(points, seed), self.model.nearest(rows).labels)

    @property
    def outputs(self) -> list[str]:
        return ["cluster", "distance"]

    def columns(self, block: Block) -> list[Array]:
        """Each row's cluster, and its scaled distance from that centre."""
        found = self.model.nearest(self.space.scaled(block), with_distances=True)
        return [found.labels, np.sqrt(found.squared_distances)]

    @property
    def sizes(self) -> list[int]:
        return [round(weight) for weight in self.model.weights]

    @property
    def choice(self) -> str:
        count = counted(len(self.means), "cluster")
        if not self.tried:
            return f"{count}, as asked."
        return (
            f"{count}: of {min(self.tried)} to {max(self.tried)}, this number has the highest "
            "silhouette, which measures how much nearer rows lie to their own cluster than to the next. "
            f"{spelt('clusters', ...)} sets another."
        )

    @property
    def verdict(self) -> tuple[str, str]:
        """A grade (good, fair or bad) and a sentence."""
        grade = "good" if self.silhouette > _APART else "fair"
        grade = grade if self.silhouette > self.baseline + _MARGIN else "bad"
        unsettled = "" if self.model.converged else " The centres were still moving when k-means stopped."
        return grade, (
            f"{_VERDICTS[grade]}. The silhouette is {self.silhouette:.2f} of at most 1, "
            f"where rows with no groups would score {self.baseline:.2f}.{unsettled}"
        )

    @cached_property
    def _with_overall(self) -> Array:
        return np.vstack([self.means, np.average(self.means, axis=0, weights=self.model.weights)])

    @cached_property
    def _typical(self) -> Array:
        """Means in the columns' own units, of the cells that are not gaps. NaN where all are."""
        values, dense = self.space.in_own_units(self._with_overall), self.space.cleaning.dense
        for place, (feature, following) in enumerate(zip(dense, dense[1:], strict=False)):
            if following.role == "flag" and following.column == feature.column:
                present = 1 - values[:, place + 1]
                values[:, place] = feature.mean + (values[:, place] - feature.mean) / np.where(
                    present > 1e-12, present, np.nan
                )
        return values

    def _dense_profile(self, place: int) -> Typical:
        cleaning, values = self.space.cleaning, self._typical[:, place].tolist()
        feature = cleaning.dense[place]
        if feature.role == "flag":
            return Typical(feature.name, values, [f"{value:.0%}" for value in np.abs(values)])
        rule = next(rule for rule in cleaning.used if rule.name == feature.column) if feature.role == "trend" else None
        if isinstance(rule, Date) and rule.reading.form == "date":
            days = ["" if np.isnan(day) else str(np.datetime64(rule.origin + int(day // 1), "D")) for day in values]
            return Typical(feature.column, [day or None for day in days], days)
        return Typical(feature.name, values, [number(value) for value in values])

    @cached_property
    def profiles(self) -> list[Typical]:
        """One for each number and each category."""
        place = len(self.space.units)
        profiles = [self._dense_profile(index) for index in range(place)]
        for name, _, levels in self.space.cleaning.categories:
            shares = self._typical[:, place : (place := place + len(levels))]
            commonest = [levels[code] for code in shares.argmax(axis=1)]
            texts = [f"{level} ({share:.0%})" for level, share in zip(commonest, shares.max(axis=1), strict=True)]
            profiles.append(Typical(name, commonest, texts))
        return profiles

    def traits(self, cluster: int) -> str:
        """What most sets a cluster apart from the table as a whole."""
        gaps, dense = self._with_overall[cluster] - self._with_overall[-1], self.space.cleaning.dense
        strengths = np.concatenate([np.abs(gaps[: len(dense)]), gaps[len(dense) :]])
        phrases = []
        for place in np.argsort(-strengths, kind="stable")[:_TRAITS]:
            if strengths[place] <= _NOTABLE * strengths.max() or not strengths[place] > 1e-9:
                break
            if place < len(dense):
                name, _, texts = self.profiles[place]
                ends = ("early", "late") if dense[place].role == "trend" else ("low", "high")
                phrases.append(f"{ends[bool(gaps[place] > 0)]} {called(name)} ({texts[cluster]})")
            else:
                phrases.append(f"{self.space.names[place]} ({number(100 * self._typical[cluster, place], 3)}%)")
        return ", ".join(phrases) or "like the whole table"

    def size_table(self, most: int) -> Grid:
        total, sizes = sum(self.sizes), enumerate(self.sizes[:most])
        rows = [[str(index), f"{size:,}", f"{size / total:.1%}", self.traits(index)] for index, size in sizes]
        return Grid(["cluster", "rows", "share", "what stands out"], rows, ">>><")

    def profile_table(self, clusters: range, most: int) -> Grid:
        """Each column's mean or commonest level, in these clusters and in all the rows."""
        rows = [[name, *(texts[index] for index in clusters), texts[-1]] for name, _, texts in self.profiles[:most]]
        return Grid(["column", *(f"cluster {index}" for index in clusters), "all rows"], rows)

    def record(self) -> dict[str, Any]:
        centres = self.space.in_own_units(self.model.centres).tolist()
        clusters = [
            {
                "cluster": index,
                "rows": size,
                "description": self.traits(index),
                "typical": {profile.name: profile.values[index] for profile in self.profiles},
                "centre": dict(zip(self.space.names, centres[index], strict=True)),
            }
            for index, size in enumerate(self.sizes)
        ]
        return {
            "task": "clustering",
            "status": "converged" if self.model.converged else "too_slow",
            "k": len(clusters),
            "choice": self.choice,
            "verdict": self.verdict[1],
            "silhouette": self.silhouette,
            "silhouette_without_groups": self.baseline,
            "tried": {str(count): score for count, score in self.tried.items()},
            "inertia": self.model.inertia,
            "clusters": clusters,
        }
