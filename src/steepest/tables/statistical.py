"""The files of Stata, SPSS and SAS, with their value labels and missing codes."""

import io
import re
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from steepest.errors import InputError
from steepest.options.declaration import spelt
from steepest.tables import frames
from steepest.tables.names import distinct, fold, numbered
from steepest.tables.reading import ReadOptions
from steepest.tables.spans import Plan, Span

_READERS = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "read_dta",
    rb"\$FL[23]@\(#\)": "read_sav",
    rb"\x00{12}\xc2\xea\x81\x60": "read_sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "read_xport",
}


def reader_of(start: bytes) -> str | None:
    """The name of pyreadstat's function for a file that starts like this, if it has one."""
    return next((name for magic, name in _READERS.items() if re.match(magic, start)), None)


def plan(span: Span, reader: str, options: ReadOptions) -> Plan:
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(
            f"{span.name} is a Stata, SPSS or SAS file. To read it, install Steepest with its extra `statistical`."
        ) from error
    try:
        # Codes that the file declares as missing come as gaps.
        frame, about = getattr(pyreadstat, reader)(
            io.BytesIO(span.read()), encoding=options.encoding, output_format="polars"
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{span.name} is damaged, or needs {spelt('encoding', ...)}: {error}.") from error
    names = dict(zip(frame.columns, distinct(frame.columns, span.name), strict=True))
    kinds, codes = {fold(name): kind for name, kind in options.kinds.items()}, {}
    for name, labels in about.variable_value_labels.items():
        values, kind = set(frame[name].drop_nulls().unique()), kinds.get(fold(name))
        if kind in ("category", "text") or not frame[name].dtype.is_numeric() or (not kind and values <= labels.keys()):
            named = dict(zip(labels, numbered(list(labels.values())), strict=True))
            cells = {value: named.get(value) or frames.as_text(value) for value in values}
            frame = frame.with_columns(frame[name].replace_strict(cells, default=None, return_dtype=pl.String))
        elif not kind:
            codes[names[name]] = _codes(values, labels)
    return replace(frames.plan(frame, span.name), names=tuple(names.values()), codes=codes)


def _codes(values: set[float], labels: Collection[float]) -> tuple[float, ...]:
    """The labelled numbers that stand for gaps, as -8 or 98 for "refused" does. The ends of a scale have labels too."""
    low, high = min(plain := values.difference(labels)), max(plain)
    apart = (value for value in values - plain if value < 0 <= low or value > high + 1)
    return tuple(float(value) for value in apart if value < 0 or re.fullmatch(r"[89]|9+[5-9]|77+|88+", f"{value:.15g}"))
