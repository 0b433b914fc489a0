"""Step 1, get: a file, a glob or a frame becomes a `Table`."""

import math
import operator
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from typing import Any

from msgspec import structs

from steepest import progress
from steepest.data import Source
from steepest.data.dask import is_dask, numbered_partitions
from steepest.data.spill import SpillSource
from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables import forks, formats, frames, libsvm
from steepest.tables.batch import Batch
from steepest.tables.judgement import Habits, Judgement, decide
from steepest.tables.names import Finder, check_width, fold, is_unnamed
from steepest.tables.profile import Profile
from steepest.tables.reading import ReadOptions, Saved
from steepest.tables.sentinels import Sentinels, found_in
from steepest.tables.spans import BadPiece, Piece, Plan
from steepest.tables.table import Table
from steepest.text import counted

Spread = Callable[[Sequence[Any]], Source[Any]]


def read_table(table: Any, options: ReadOptions | None = None, spread: Spread | None = None) -> Table:
    """Read a table, and work out how the cells of each of its columns are spelt.

    Parameters
    ----------
    table : path, glob, list of paths, "-" for standard input, or frame
        A frame that lives elsewhere comes as a `Source` of `(0, first part), (1, second part), ...`.
    options : ReadOptions, optional
        The reading options of `steepest.fit`.
    spread : callable, optional
        Turns a list of picklable tasks into a source of them, and so decides where the rows are read and kept. By
        default that is here, spilling to disk past a budget.

    Returns
    -------
    Table
        For `steepest.workflow.cleaning.prepare`. It has the columns' `names` and the count of `rows`.

    Examples
    --------
    >>> from steepest.tables.read import read_table
    >>> table = read_table({"Size": ["54,5", "80"], "Rent": [1900, 1700]})
    >>> table.names, table.rows
    (('Size', 'Rent'), 2)
    """
    forks.require_polars("Reading a table to fit, test, update or write")
    options = options or ReadOptions()
    progress.announce("Reading")
    table = numbered_partitions(table) if is_dask(table) else table
    if isinstance(table, Source):
        pieces = table.map(lambda numbered: (numbered[0], frames.FramePiece(numbered[1])))
        return _read([Plan(frames.NAME, [])], pieces, frames.NAME, options, None)
    if (paths := formats.paths_of(table)) is None:
        plan = frames.plan(table, abridged=options.abridged)
        tasks = (spread or partial(SpillSource, budget=math.inf))(list(enumerate(plan.pieces)))
        return _read([plan], tasks, plan.file, options, None)
    files, encoding = formats.open_all(paths, options)
    name = files[0].name if len(files) == 1 else str(table) if isinstance(table, str) else f"{len(files)} files"

    def read(plans: list[Plan]) -> Table:
        pieces = [piece for plan in plans for piece in plan.pieces]
        meter = None if spread else _Meter(sum(piece.size for piece in pieces))
        found = _read(plans, (spread or SpillSource)(list(enumerate(pieces))), name, options, meter)
        return replace(found, paths=tuple(paths), saved=structs.replace(found.saved, encoding=encoding))

    plans = formats.plan_all(files, options, careful=False)
    if options.label is not None and plans[0].names and len(plans[0].pieces) + len(plans) > 2 and not plans[0].label:
        Finder(plans[0].names, name).find(options.label, spelt("label"))
    try:
        return read(plans)
    except BadPiece:
        # Cuts are first made at any line break, which is quick, and wrong only inside a quoted cell.
        careful = formats.plan_all(files, options, careful=True)
        if [plan.pieces for plan in careful] == [plan.pieces for plan in plans]:
            raise
    return read(careful)


class _Meter:
    def __init__(self, total: int) -> None:
        self._total, self._lock = total, threading.Lock()
        self.rows = self.done = 0

    def add(self, rows: int, size: int) -> None:
        with self._lock:
            self.rows, self.done = self.rows + rows, self.done + size
            progress.rows(self.rows, self.done, self._total)


@dataclass
class _Summary:
    extents: list[tuple[int, int]]  # each batch's rows, and the lines that it covers
    profiles: dict[str, Profile]
    skipped: Counter[str]
    sparse_width: int

    def __add__(self, other: "_Summary") -> "_Summary":
        profiles = dict(self.profiles)
        for name, profile in other.profiles.items():
            profiles[name] = profiles[name] + profile if name in profiles else profile
        width = max(self.sparse_width, other.sparse_width)
        return _Summary(self.extents + other.extents, profiles, self.skipped + other.skipped, width)


def _parse(
    task: tuple[int, Piece], as_words: frozenset[str], missing: Sequence[str], meter: _Meter | None
) -> tuple[Batch, _Summary]:
    index, piece = task
    batch = replace(piece.read(as_words), index=index)
    profiles = {name: Profile.of(name, column, missing) for name, column in batch.columns.items()}
    for name in batch.categories:
        profiles[name] = replace(profiles[name], declared=profiles[name].filled)
    if meter:
        meter.add(batch.rows, piece.size)
    width = batch.csr.width if batch.csr else 0
    return batch, _Summary([(batch.rows, batch.span)], profiles, Counter(batch.skipped), width)


def _read(plans: list[Plan], pieces: Source[Any], name: str, options: ReadOptions, meter: _Meter | None) -> Table:
    """`pieces` come with their numbers."""
    worded = [column for column, kind in options.kinds.items() if kind in ("category", "text")]
    as_words = frozenset(map(fold, [*worded, *options.verbatim]))
    marks = frozenset().union(*(plan.marks for plan in plans))
    while True:
        parse = partial(_parse, as_words=as_words, missing=options.missing_keys, meter=meter)
        parsed = pieces.map(parse).keep()
        summary = parsed.reduce(operator.itemgetter(1))
        habits = Habits.of(summary.profiles, marks, options.usual_mark(plans[0].separator))
        finder = Finder(summary.profiles, name)
        kinds = {finder.get(column): kind for column, kind in options.kinds.items()}
        judged = cache(partial(decide, habits=habits, options=options))
        verdicts = {own: judged(profile, kind=kinds.get(own)) for own, profile in summary.profiles.items()}
        if (misread := _misread(plans, summary.profiles, verdicts)) <= as_words:
            break
        as_words |= misread
        del parsed
        if meter:
            meter.rows = meter.done = 0
    first_rows = [0, *accumulate(rows for rows, _ in summary.extents)]
    if not first_rows[-1]:
        raise InputError(f"{name} has no rows.")
    check_width(len(profiles := summary.profiles), name)
    # A column that has neither a name nor a cell is none.
    names = tuple(column for column, profile in profiles.items() if profile.written or not is_unnamed(column))
    lines, notes = _first_lines(plans, summary), _notes(plans, summary.skipped, name)
    rows = parsed.map(lambda own: replace(own[0], first_row=first_rows[own[0].index], first_line=lines[own[0].index]))
    table = Table(name, names, first_rows[-1], rows, profiles, verdicts, habits, options, plans[0].has_header, notes)
    saved = _saved(options, habits, plans[0])
    table = replace(table, label=plans[0].label, sparse_width=summary.sparse_width, saved=saved)
    return libsvm.widened(table) if table.label else replace(table, verdicts=verdicts | _unmasked(table, plans))


def _saved(options: ReadOptions, habits: Habits, plan: Plan) -> Saved:
    mark: Any = options.mark or (min(habits.marks) if len(habits.marks) == 1 else None)
    overruled = bool(options.mark and habits.marks - {mark})
    sheet = None if options.sheet is None else str(options.sheet)
    return Saved(None, mark, overruled, plan.separator, sheet, short_rows=options.bad_cells == "missing")


def _unmasked(table: Table, plans: list[Plan]) -> dict[str, Judgement]:
    """New verdicts for the columns that may have gaps in disguise. Only those are looked at again."""
    coded = {name for plan in plans for name in plan.codes}
    readings = ((name, own.reading) for name, own in table.verdicts.items())
    wary = {name: own for name, own in readings if own.wary and (table.profiles[name].suspects or name in coded)}
    if not wary or table.options.usual:
        return {}

    def seen(batch: Batch) -> list[Sentinels]:
        return [Sentinels.of(own.numbers(batch.column(name))[0].values, own.form) for name, own in wary.items()]

    found = found_in(table.batches.reduce(seen, lambda one, other: list(map(Sentinels.merged, one, other))))
    return {
        name: table.verdicts[name].with_sentinels(set(own).union(*(plan.codes.get(name, ()) for plan in plans)))
        for name, own in zip(wary, found, strict=True)
    }


def _notes(plans: list[Plan], skipped: Counter[str], table: str) -> tuple[str, ...]:
    notes = [note for plan in plans for note in plan.notes]
    if len(notes) > 6:
        notes[5:] = [f"Skipped lines in {len(notes) - 5:,} more places."]
    return (*notes, *(f"Skipped {counted(n, what)} in {table}." for what, n in skipped.items()))


def _first_lines(plans: list[Plan], summary: _Summary) -> list[int]:
    spans = (span for _, span in summary.extents)
    lines = []
    for plan in plans:
        own = [next(spans) for _ in plan.pieces or summary.extents]
        lines += list(accumulate(own[:-1], initial=plan.first_line))
    return lines


def _misread(plans: list[Plan], profiles: dict[str, Profile], verdicts: dict[str, Judgement]) -> frozenset[str]:
    """The columns of which some text was taken for numbers on sight, wrongly as it turns out."""
    marks = {plan.quick_mark for plan in plans if plan.quick_mark}
    readings = ((column, verdicts[column].reading) for column, profile in profiles.items() if profile.ready)
    return frozenset(
        fold(column)
        for column, reading in readings
        if marks and (reading.form == "words" or (reading.form == "number" and reading.mark not in marks))
    )
