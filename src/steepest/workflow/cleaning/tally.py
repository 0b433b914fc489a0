"""Counts of levels or words, which merge."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from steepest.kernels.block import Array

MOST = 500_000  # different spellings


@dataclass(frozen=True)
class Tally:
    """How many rows have each key in each spelling. Past `MOST` spellings the rarest are forgotten."""

    keys: pl.Series
    spellings: pl.Series
    counts: Array
    is_whole: bool = True
    merged: int = 0  # its length when equal spellings were last added up

    @staticmethod
    def of(keys: pl.Series, spellings: pl.Series, counts: Array) -> "Tally":
        used = counts > 0
        return (
            Tally(keys, spellings, counts)
            if used.all()
            else Tally(keys.filter(used), spellings.filter(used), counts[used])
        )

    def __add__(self, other: "Tally") -> "Tally":
        keys, spellings = pl.concat([self.keys, other.keys]), pl.concat([self.spellings, other.spellings])
        joined = Tally(
            keys,
            spellings,
            np.append(self.counts, other.counts),
            self.is_whole and other.is_whole,
            self.merged,
        )
        return joined.added_up() if len(keys) > 2 * self.merged + 10_000 else joined

    def added_up(self) -> "Tally":
        frame = pl.DataFrame({"key": self.keys, "spelling": self.spellings, "count": self.counts})
        frame = frame.group_by("spelling").agg(pl.col("key").first(), pl.col("count").sum())
        is_whole = self.is_whole and frame.height <= MOST
        if frame.height > MOST:
            frame = frame.filter(pl.col("count") > frame["count"].top_k(MOST // 2).min())
        return Tally(frame["key"], frame["spelling"], frame["count"].to_numpy(), is_whole, frame.height)

    def by_key(self) -> dict[str, tuple[int, str]]:
        """Each key's count and its commonest spelling."""
        whole = self.added_up() if len(self.keys) > 1000 else self
        spelt: dict[tuple[str, str], int] = {}
        for key, spelling, count in zip(
            whole.keys.to_list(), whole.spellings.to_list(), whole.counts.tolist(), strict=True
        ):
            pair = key, " ".join(spelling.split())
            spelt[pair] = spelt.get(pair, 0) + count
        found: dict[str, tuple[int, str]] = {}
        for (key, spelling), count in sorted(spelt.items(), key=lambda item: (-item[1], item[0])):
            total, usual = found.get(key, (0, spelling))
            found[key] = total + count, usual
        return found
