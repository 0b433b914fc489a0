"""Free text to words."""

import numpy as np
import polars as pl

from steepest.kernels.block import Array
from steepest.tables.batch import Words
from steepest.tables.reading import Reading

# Scripts that leave no space between words count character by character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\w&&[^{_UNSPACED}]]{{1,40}}|[!?$€£%]|\p{{Emoji_Presentation}}"
_ASCII_WORD = r"[a-z0-9_]{1,40}|[!?$%]"


def split(column: Words, reading: Reading) -> tuple[Array, pl.Series]:
    """Every word of every value, with the value that it is in."""
    texts = column.keys
    lists = texts.str.extract_all(_WORD if texts.str.contains("[^ -~]").any() else _ASCII_WORD)
    owners = np.repeat(np.arange(len(texts)), lists.list.len().to_numpy())
    found = lists.explode().drop_nulls()
    # A long number is seldom seen twice, but its length tells a telephone number from a price.
    long = found.str.contains("^[0-9]{5,}$")
    if long.any():
        places = long.arg_true()
        found = found.scatter(places, "(" + found.gather(places).str.len_bytes().cast(pl.String) + " digits)")
    written = ~reading.gaps(column)[owners]
    return (owners, found) if written.all() else (owners[written], found.filter(written))


def unspaced(texts: pl.Series) -> Array:
    """How many characters of each text are of a script that leaves no space between words."""
    sizes = texts.str.len_bytes().to_numpy()
    if sizes.max(initial=0) < 30 or not texts.str.contains("[^ -~]").any():
        return np.zeros_like(sizes)
    return np.where(sizes < 30, 0, texts.str.count_matches(f"[{_UNSPACED}]").to_numpy())


def once_each(owners: Array, places: Array, width: int) -> tuple[Array, Array]:
    """The different pairs, in order."""
    pairs = np.sort(owners * width + places)
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)
