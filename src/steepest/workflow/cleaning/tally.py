"""Counts of levels or words, which merge."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from steepest.native import Array

MOST = 300_000  # different spellings
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Tally:
    """How many rows have each key in each spelling. Past its limits, it forgets the rarest."""

    keys: pl.Series
    spellings: pl.Series
    counts: Array
    size: int  # bytes of spellings
    is_whole: bool = True
    settled: int = 0  # its size when equal spellings were last added up

    @staticmethod
    def of(keys: pl.Series, spellings: pl.Series, counts: Array) -> "Tally":
        if not (used := counts > 0).all():
            keys, spellings, counts = keys.filter(used), spellings.filter(used), counts[used]
        return Tally(keys, spellings, counts, _size(spellings))

    def __add__(self, other: "Tally") -> "Tally":
        keys, spellings = pl.concat([self.keys, other.keys]), pl.concat([self.spellings, other.spellings])
        counts, is_whole = np.append(self.counts, other.counts), self.is_whole and other.is_whole
        joined = Tally(keys, spellings, counts, self.size + other.size, is_whole, self.settled)
        return joined.added_up() if joined.size > 1.5 * self.settled + 100_000 else joined

    def added_up(self) -> "Tally":
        frame = pl.DataFrame({"key": self.keys, "spelling": self.spellings, "count": self.counts})
        frame = frame.group_by("spelling").agg(pl.col("key").first(), pl.col("count").sum())
        room = min(MOST, frame.height * _MOST_BYTES // max(_size(frame["spelling"]), 1))
        is_whole = self.is_whole and frame.height <= room
        if frame.height > room:
            frame = frame.filter(pl.col("count") > frame["count"].top_k(room // 2 + 1).min())
        size = _size(frame["spelling"])
        return Tally(frame["key"], frame["spelling"], frame["count"].to_numpy(), size, is_whole, size)

    def by_key(self, aliases: Mapping[str, str] | None = None) -> dict[str, tuple[int, str]]:
        """Each key's count and its commonest spelling. `aliases` make one key of several."""
        whole = self.added_up() if len(self.keys) > 1000 else self
        spelt, keys = Counter[tuple[str, str]](), whole.keys.replace(aliases) if aliases else whole.keys
        for key, spelling, count in zip(keys.to_list(), whole.spellings.to_list(), whole.counts.tolist(), strict=True):
            spelt[key, " ".join(spelling.split())] += count
        found: dict[str, tuple[int, str]] = {}
        for (key, spelling), count in sorted(spelt.items(), key=lambda item: (-item[1], item[0])):
            total, usual = found.get(key, (0, spelling))
            found[key] = total + count, usual
        return found


def _size(spellings: pl.Series) -> int:
    return int(spellings.str.len_bytes().to_numpy().sum()) + len(spellings)
