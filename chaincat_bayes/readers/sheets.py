"""Turn a CSV, TSV or xlsx file into a rectangle of cells, numbered as a spreadsheet shows them."""

import csv
import io
import itertools
import os
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from bs4 import UnicodeDammit

from ..data.errors import InputError, listed
from ..data.files import readable
from ..data.text import cell_text

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell.read_only import ReadOnlyCell

MAX_BYTES = 250_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000
HEAD_ROWS = 200  # the delimiter and the header are found in this many rows


def read_sheet(name: str) -> pd.DataFrame:
    """Every cell of a file. `book.xlsx#Sheet` names one sheet of a workbook."""
    in_workbook = re.fullmatch(r"(.+\.xls[xm])(?:#(.+))?", name, re.IGNORECASE)
    path = readable(os.path.expanduser(in_workbook[1] if in_workbook else name), "a table")
    try:
        _check_bytes(name, path.stat().st_size)
        if in_workbook:
            cells = _read_workbook(path, in_workbook[2])
        else:
            with path.open("rb") as file:
                cells = _read_delimited(name, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}. Check the path.") from None
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return cells


def _check_bytes(name: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES // 10**6} MB. Split it.")


def _check_shape(name: object, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows and {columns:,} columns; the limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Split it, or use one row an answer."
        )


def _read_delimited(name: str, data: bytes) -> pd.DataFrame:
    _check_bytes(name, len(data))
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{name} is not a text table. Save it as CSV UTF-8 or as .xlsx.")
    try:
        heads = {delimiter: _head(text, delimiter) for delimiter in "\t;,|"}
        delimiter = max(heads, key=lambda candidate: _regularity(heads[candidate]))
        width = max(map(len, heads[delimiter]), default=0) + 1
        _check_shape(name, max(text.count("\n"), text.count("\r")), width - 1)
        return pd.read_csv(
            io.StringIO(text, newline=None),
            sep=delimiter,
            names=range(width),
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        detail = str(error).split("C error: ")[-1].strip()
        raise InputError(
            f"{name} is not a regular table ({detail}). Look for a stray quote or delimiter."
        ) from None


def _head(text: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(
        io.StringIO(text[:5_000_000], None), delimiter=delimiter, skipinitialspace=True
    )
    try:
        return list(itertools.islice(rows, HEAD_ROWS))
    except csv.Error:  # an endless field: a wrong delimiter, or a quote that the parser will name
        return []


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows split into the commonest number of cells, and that number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _read_workbook(path: Path, wanted: str | None) -> pd.DataFrame:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_bytes(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        try:
            return _read_worksheet(path, book, wanted)
        finally:
            book.close()
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(
            f"{path} is not an Excel workbook. Save it again as .xlsx or CSV."
        ) from None


def _read_worksheet(path: Path, book: "Workbook", wanted: str | None) -> pd.DataFrame:
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some writers state a wrong size, which would cut the table short
    filled = [
        sheet.title
        for sheet in book.worksheets
        if any(any(row) for row in sheet.iter_rows(max_row=HEAD_ROWS, values_only=True))
    ]
    if not filled:
        return pd.DataFrame()
    if wanted not in filled and (wanted or len(filled) > 1):
        raise InputError(f"{path} has the sheets {listed(filled)}. Name one: {path}#{filled[0]}")
    rows = []
    for row in book[wanted or filled[0]].iter_rows():
        rows.append([_shown(cell) for cell in row])
        _check_shape(path, len(rows), len(row))
    return pd.DataFrame(itertools.zip_longest(*rows, fillvalue=""), dtype=object).T


def _shown(cell: "ReadOnlyCell") -> str:
    text = cell_text(cell.value)
    if text.isdigit() and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # the id 007, kept as 7 with a format
    return text
