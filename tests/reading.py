"""Small tables for tests, and what was read from them as plain lists."""

import math
import pickle

import numpy as np

from steepest.kernels.block import Block
from steepest.sources.memory import MemorySource
from steepest.tables.options import ReadOptions
from steepest.tables.read import read_table
from steepest.workflow.cleaning import CleanOptions, prepare


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def columns_of(table):
    """Each column's numbers (seconds for dates, None for gaps), or its cells as written."""
    found = {name: [] for name in table.names}
    for batch in table.batches:
        for name, cells in found.items():
            reading = table.reading(name)
            if reading.form == "words":
                cells += [cell or "" for cell in batch.column(name).texts()]
            else:
                values = reading.numbers(batch.column(name))[0].values.tolist()
                cells += [None if math.isnan(value) else value for value in values]
    return found


def prepared(table, reading=None, **options):
    options = CleanOptions(**options)
    return prepare(read_table(table, options.for_reading(reading or ReadOptions())), options)


def matrix_of(blocks):
    """A source of blocks as one dense matrix with a column for each feature, and the labels."""
    block = Block.stack([block.compact() for block in blocks])
    columns = [np.asarray(column, float) for column in block.dense]
    for codes, levels in zip(block.codes, block.levels, strict=True):
        columns += [1.0 * (codes == level) for level in range(levels)]
    if block.sparse:
        starts, places, values, width = block.sparse
        scattered = np.zeros((width, len(block)))
        scattered[places, np.repeat(np.arange(len(block)), np.diff(starts))] = values
        columns += list(scattered)
    return np.array(columns).T, block.labels


def small_pieces(monkeypatch, size=2000):
    """Make small files read as large ones do: in many pieces, most of them spilled."""
    for module in ("sniff", "json_lines", "libsvm"):
        monkeypatch.setattr(f"steepest.tables.{module}.PIECE_BYTES", size)
    monkeypatch.setattr("steepest.tables.frames.PIECE_CELLS", 1)
    monkeypatch.setattr("steepest.sources.spill.BUDGET", 5 * size)


class Shipped(MemorySource):
    """Pickles what a cluster would."""

    def __init__(self, parts, chain=()):
        super().__init__(*pickle.loads(pickle.dumps((parts, chain))))

    def map(self, work):
        return Shipped(self._parts, (*self._chain, work))

    def reduce(self, work, *merge):
        return super().reduce(*pickle.loads(pickle.dumps((work, *merge))))

    def keep(self):
        return Shipped(list(self))
