"""A clean table, saved again in any form, gives the same split, cleaning and blocks."""

import csv
import datetime as dt
import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlwt
from reading import cleaned, matrix_of, prepared, saved, small_pieces

ROWS = 240


def clean():
    random = np.random.default_rng(0)
    words = ["late", "again", "fine", "café", "parcel", "lost", "quick", "wet"]
    return {
        "order id": list(range(1001, 1001 + ROWS)),
        "day": [dt.date(2023, 1, 1) + dt.timedelta(int(days)) for days in random.integers(0, 400, ROWS)],
        "town": random.choice(["Zürich", "New York", "None", "Oslo"], ROWS).tolist(),
        "amount": random.uniform(-3000, 9000, ROWS).round(2).tolist(),
        "share": [None if row % 11 == 3 else round(random.uniform(0, 100), 1) for row in range(ROWS)],
        "paid": (random.random(ROWS) < 0.5).tolist(),
        "note": [", ".join(random.choice(words, 4).tolist()) for _ in range(ROWS)],
        "y": random.normal(size=ROWS).round(4).tolist(),
    }


CLEAN = clean()


def text(separator=",", line_end="\n", quoting=csv.QUOTE_MINIMAL, gap="", names=CLEAN, **spellings):
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerow(names)
    for row in zip(*CLEAN.values(), strict=True):
        pairs = zip(CLEAN, row, strict=True)
        writer.writerow(gap if cell is None else spellings.get(name, str)(cell) for name, cell in pairs)
    return stream.getvalue()


def german(value):
    return f"{value:,}".translate({ord("."): ",", ord(","): "."})


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def old_workbook(stream):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for place, (name, cells) in enumerate(CLEAN.items()):
        style = xlwt.easyxf(num_format_str="D/M/YYYY" if name == "day" else "General")
        sheet.write(0, place, name)
        for row, cell in enumerate(cells, 1):
            sheet.write(row, place, cell, style)
    book.save(stream)


FORMS = {
    "csv": text,
    "semicolons, decimal commas": lambda: text(";", "\r\n", amount=german, share=german, y=german),
    "tabs": lambda: text("\t", gap="NA"),
    "bars": lambda: text("|", gap="null"),
    "spaces": lambda: text(" ", gap="?"),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL, gap=" "),
    "gzip": lambda: gzip.compress(text().encode()),
    "byte-order mark": lambda: text().encode("utf-8-sig"),
    "Windows": lambda: text(line_end="\r\n").encode("cp1252"),
    "UTF-16": lambda: text("\t", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda: text().encode("utf-16-be"),
    "titles and notes": lambda: "Orders\nAs of,2024-02-05\n\n" + text() + "\nSource: made up\n",
    "padded names": lambda: text(names=[f" {name.upper()} " for name in CLEAN]),
    "index": lambda: pd.DataFrame(CLEAN).to_csv(),
    "money": lambda: text(amount=lambda v: f"${v:,.2f} " if v > 0 else f"(${-v:,.2f})", share="{}%".format),
    "yes and no": lambda: text(paid=lambda paid: "Yes" if paid else "no", town=lambda town: f" {town.upper()}"),
    "day first": lambda: text(day="{:%d/%m/%Y}".format),
    "month first": lambda: text(day=lambda day: f"{day.month}/{day.day}/{day:%y}"),
    "month names": lambda: text(day="{:%B %d, %Y}".format),
    "parquet": lambda: written(pl.DataFrame(CLEAN).write_parquet),
    "arrow file": lambda: written(pl.DataFrame(CLEAN).write_ipc),
    "xlsx": lambda: written(lambda stream: pd.DataFrame(CLEAN).to_excel(stream, index=False)),
    "xls": lambda: written(old_workbook),
    "json lines": lambda: "\n".join(json.dumps(row, default=str) for row in pl.DataFrame(CLEAN).to_dicts()),
    "pandas": lambda: pd.DataFrame(CLEAN),
    "arrow": lambda: pa.table(CLEAN),
}


@pytest.fixture(scope="module")
def reference():
    return prepared(pl.DataFrame(CLEAN), label="y")


def test_the_clean_table_s_kinds(reference):
    kinds = [column.kind for column in reference.cleaning.columns]
    assert kinds == ["ignored", "date", "category", "number", "number", "category", "text", "number"]


@pytest.mark.parametrize("pieces", ["whole", "in pieces"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_blocks(tmp_path, monkeypatch, reference, form, pieces):
    if pieces != "whole":
        small_pieces(monkeypatch, 5000)
    table = FORMS[form]()
    table = saved(tmp_path, table, "table") if isinstance(table, str | bytes) else table
    found = prepared(table, label="Y")
    assert found.rows == reference.rows
    new = cleaned(reference.cleaning, table, labelled=True)
    pairs = [(found.train, reference.train), (found.test, reference.test), (new.labelled, reference.labelled)]
    for blocks, wanted in pairs:
        for values, wanted_values in zip(matrix_of(blocks), matrix_of(wanted), strict=True):
            np.testing.assert_allclose(values, wanted_values, rtol=1e-14)
