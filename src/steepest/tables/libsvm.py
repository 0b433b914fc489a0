"""LIBSVM files: a label, then `index:value` pairs. The label is column 1, and index i is column i + 1."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from steepest.data import CSR
from steepest.errors import InputError
from steepest.native import Array
from steepest.tables.batch import Batch, Numbers, columns_of
from steepest.tables.judgement import Judgement
from steepest.tables.profile import Profile
from steepest.tables.reading import Reading
from steepest.tables.spans import PIECE_BYTES, Lines, Plan, Span
from steepest.tables.table import Table
from steepest.tables.text import checked
from steepest.text import shown

LABEL = "1"
DENSE_WIDTH = 300  # up to here, the columns are like any others
MAX_INDEX = 20_000_000
_LINE = re.compile(rb"(?:(?:[^\s:,;]+|\d+(?:,\d+)+)[ \t]+)?(?:qid:\d+[ \t]+)?(?:\d+:[-+.\d][-+.\deE]*(?:[ \t]+|$))+")


def name_of(index: int) -> str:
    return str(index + 1) if index else "0"


def is_libsvm(head: bytes) -> bool:
    lines = [line for raw in head.split(b"\n", 30)[:30] if (line := raw.partition(b"#")[0].strip())]
    paired = [line for line in lines if len(line.split()) > 1 or b":" in line]
    clocks = all(re.fullmatch(rb"(?:\S+\s+)?\d\d?:\d\d", line) for line in paired)
    is_headed = bool(lines) and b":" not in lines[0] and lines[0][:1].isalpha()
    fitting = [bool(_LINE.fullmatch(line)) for line in paired]
    return not clocks and not is_headed and fitting[0] and 2 * sum(fitting) >= len(paired)


@dataclass(frozen=True)
class PairsPiece(Lines):
    def read(self, as_words: frozenset[str]) -> Batch:
        lines = pl.Series(checked(self.span).removesuffix(b"\n").split(b"\n")).cast(pl.String)
        lines = lines.str.replace_all(r"#.*|qid:\S+", "").str.strip_chars()
        places = np.flatnonzero((lines != "").to_numpy())
        rows = lines.gather(places)
        labels = rows.str.extract(r"^([^\s:]+)(?:\s|$)")
        if (several := labels.str.contains(",")).any():
            row = several.arg_max() or 0
            raise InputError(
                f"{self.place(int(places[row]))}: {shown(labels[row])} is several labels. A model predicts one."
            )
        pairs = rows.str.replace(r"^[^\s:]+(?:\s|$)", "").str.extract_all(r"\S+")
        starts = np.concatenate([[0], np.cumsum(pairs.list.len().to_numpy(), dtype=np.int64)])
        tokens = pairs.explode().drop_nulls()
        left, right = tokens.str.splitn(":", 2).struct.unnest()
        indices = left.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
        values = right.cast(pl.Float64, strict=False).to_numpy()
        if (bad := (indices < 0) | (indices > MAX_INDEX) | ~np.isfinite(values)).any():
            entry = int(bad.argmax())
            line = int(places[np.searchsorted(starts, entry, "right") - 1])
            raise InputError(
                f"{self.place(line)}: {shown(tokens[entry])} is not an index "
                f"(at most {MAX_INDEX:,}), a colon and a finite number."
            )
        sparse = CSR(starts, indices.astype(np.int32), values, int(indices.max(initial=0)) + 1).without_repeats()
        columns = columns_of(labels.to_frame(), [LABEL], [] if LABEL in as_words else [0], ".")
        return Batch(len(rows), columns, self.span.name, "line", len(lines), places, sparse)


def plan(span: Span) -> Plan:
    pieces = [PairsPiece(piece, span) for piece in span.cut(PIECE_BYTES // 4)]
    return Plan(span.name, pieces, (LABEL,), has_header=False, label=LABEL)


def widened(table: Table) -> Table:
    """A narrow file's pairs as ordinary columns. Those that a model expects are zero where it has none."""
    sparse = table.options.sparse
    if sparse or (sparse is None and table.sparse_width > DENSE_WIDTH):
        return table
    used = table.batches.reduce(lambda batch: np.unique(cast(CSR, batch.csr).columns), np.union1d)
    expected = [max(int(name) - 1, 0) for name in table.options.expected if name.isdigit() and name != LABEL]
    indices = np.union1d(used, expected * (sparse is False)).astype(np.int64)
    names = list(map(name_of, (indices := indices[indices <= DENSE_WIDTH]).tolist()))
    return replace(
        table,
        names=(LABEL, *names),
        batches=table.batches.map(partial(_as_columns, indices=indices)).keep(),
        profiles={**table.profiles, **dict.fromkeys(names, Profile(table.rows, table.rows, table.rows, table.rows))},
        verdicts={**table.verdicts, **dict.fromkeys(names, Judgement(Reading("number")))},
        sparse_width=0,
    )


def _as_columns(batch: Batch, indices: Array) -> Batch:
    assert batch.csr
    rows, columns, values = batch.csr.owners, batch.csr.columns, batch.csr.values
    known = np.isin(columns, indices)
    matrix = np.zeros((len(indices), batch.rows))
    matrix[np.searchsorted(indices, columns[known]), rows[known]] = values[known]
    dense = {name_of(index): Numbers(row, 0) for index, row in zip(indices.tolist(), matrix, strict=True)}
    return replace(batch.with_columns(dense), csr=None)
