"""Free text to words."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from steepest.native import Array
from steepest.tables.batch import Words
from steepest.tables.reading import Reading

# Scripts that leave no space between words count character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\w&&[^{_UNSPACED}]]+|[!?$€£%]|\p{{Emoji_Presentation}}"
_ASCII_WORD = r"[a-z0-9_]+|[!?$%]"
_STRETCH_BYTES = 2 << 20


def split(column: Words, reading: Reading) -> Iterator[tuple[Array, pl.Series]]:
    """Every word of every value, with the value that it is in. They come in stretches, to save memory."""
    places = np.flatnonzero(~reading.gaps(column))
    count = 1 + int(column.values.str.len_bytes().sum()) // _STRETCH_BYTES
    for stretch in np.array_split(places, count):
        texts = column.keys.gather(stretch)
        lists = texts.str.extract_all(_WORD if texts.str.contains("[^ -~]").any() else _ASCII_WORD)
        found = lists.explode().drop_nulls()
        # A long number is seldom seen twice, but its length tells a telephone number from a price.
        if texts.str.contains("[0-9]{5}").any() and len(long := found.str.contains("^[0-9]{5,}$").arg_true()):
            found = found.scatter(long, "(" + found.gather(long).str.len_bytes().cast(pl.String) + " digits)")
        yield np.repeat(stretch, lists.list.len().to_numpy()), found


def unspaced(texts: pl.Series) -> Array:
    """How many characters of each text are of a script that leaves no space between words."""
    sizes = texts.str.len_bytes().to_numpy()
    if sizes.max(initial=0) < 30 or not texts.str.contains("[^ -~]").any():
        return np.zeros_like(sizes)
    return np.where(sizes < 30, 0, texts.str.count_matches(f"[{_UNSPACED}]").to_numpy())


def once_each(owners: Array, places: Array, width: int) -> tuple[Array, Array]:
    """The different pairs of a value and a word, in order. A place of -1 is no word."""
    pairs = np.sort((owners * width + places)[places >= 0])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    owners = pairs // width
    return owners, (pairs - owners * width).astype(np.int32)
