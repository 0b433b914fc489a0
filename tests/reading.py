"""Small tables for tests, and what was read from them as plain lists."""

import math
import pickle

import cloudpickle
import numpy as np

from steepest.data.block import Block
from steepest.data.folds import Independence
from steepest.data.source import MemorySource
from steepest.tables.read import read_table
from steepest.tables.reading import ReadOptions
from steepest.workflow.cleaning import CleanOptions, prepare
from steepest.workflow.cleaning.apply import read_new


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
    return prepare(read_table(table, (reading or ReadOptions()).expecting(options)), options)


def cleaned(cleaning, table, options=None, keep=(), labelled=False):
    return read_new(cleaning, table, options or ReadOptions(), keep, labelled=Independence() if labelled else None)


def all_rows(found):
    return found.parts.map(lambda part: part.block)


def matrix_of(blocks):
    """A source of blocks as one dense matrix with a column for each feature, and the labels."""
    block = Block.stack([block.compact() for block in blocks])
    columns = [np.asarray(column, float) for column in block.dense]
    for codes, levels in zip(block.codes, block.levels, strict=True):
        columns += [1.0 * (codes == level) for level in range(levels)]
    if block.csr:
        starts, places, values, width = block.csr
        sparse = np.zeros((width, len(block)))
        sparse[places, np.repeat(np.arange(len(block)), np.diff(starts))] = values
        columns += list(sparse)
    return np.array(columns).T, block.labels


def small_pieces(monkeypatch, size=2000):
    """Make small files read as large ones do: in many pieces, most of them spilled."""
    for module in ("sniff", "json_lines", "libsvm"):
        monkeypatch.setattr(f"steepest.tables.{module}.PIECE_BYTES", size)
    monkeypatch.setattr("steepest.tables.frames.PIECE_CELLS", 1)
    monkeypatch.setattr("steepest.data.spill.BUDGET", 5 * size)


class Shipped(MemorySource):
    """Pickles what a cluster would."""

    def __init__(self, parts, chain=()):
        super().__init__(*pickle.loads(cloudpickle.dumps((parts, chain))))

    def map(self, work):
        return Shipped(self._parts, (*self._chain, work))

    def reduce(self, work, *merge):
        return super().reduce(*pickle.loads(cloudpickle.dumps((work, *merge))))

    def keep(self):
        return Shipped(list(self))
